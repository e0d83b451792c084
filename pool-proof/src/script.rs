//! The steps that can be taken on a pool of gated tasks, and what can be seen after each.

use pool_executors::{Growth, RunState};

use crate::QueueKind;

/// The pool that a script runs on.
#[derive(Clone, Copy, Debug)]
pub struct Setup {
    /// The queue.
    pub queue: QueueKind,
    /// The core size.
    pub core: usize,
    /// The max size.
    pub max: usize,
    /// Whether the keep-alive is a day. If not it is zero, so that no step depends on the clock.
    pub lingers: bool,
    /// The growth order.
    pub growth: Growth,
    /// The policy.
    pub policy: PolicyKind,
}

/// One of the built-in policies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each has the name of its policy")]
pub enum PolicyKind {
    Abort,
    CallerRuns,
    Discard,
    DiscardOldest,
    Block,
}

/// Tasks are numbered from 0, in the order of their steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Executes a task of this priority, which waits at its gate once it starts.
    Execute(i32),
    /// The same, with a handle.
    Submit(i32),
    /// Lets this running task return.
    Release(usize),
    /// Makes this running task panic.
    Panic(usize),
    /// Cancels this task, which has a handle.
    Cancel(usize),
    /// Sets the core size and the max size.
    Resize(usize, usize),
    /// Sets the queue's bound.
    SetCapacity(Option<usize>),
    /// Starts all core workers.
    Prestart,
    /// Calls `shutdown`.
    Shutdown,
    /// Calls `shutdown_now`.
    ShutdownNow,
}

/// What the call of a step returned.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    /// Nothing that the tasks' fates do not show.
    Nothing,
    /// Whether a cancel or a change of settings took effect.
    Took(bool),
    /// How many workers started.
    Started(usize),
    /// The tasks without a handle that came back, in order.
    Returned(Vec<usize>),
}

/// A pool that has settled after a step.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct View {
    /// What the step returned.
    pub answer: Answer,
    /// The run state.
    pub state: RunState,
    /// The pool size.
    pub workers: usize,
    /// The largest pool size so far.
    pub largest: usize,
    /// Workers in a task.
    pub active: usize,
    /// The queue's length.
    pub queued: usize,
    /// Tasks that workers have run.
    pub completed: u64,
    /// Every task so far.
    pub tasks: Vec<Fate>,
}

/// What has become of a task, and what its handle says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fate(pub Body, pub Handle);

/// What has become of a task's closure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Body {
    /// Its submitter waits for room.
    Blocked,
    /// It was accepted, and has neither started nor been dropped.
    Queued,
    /// It waits at its gate.
    Running,
    /// It ended on a worker.
    Ran,
    /// It ended on a worker, with the cancel signal raised.
    RanSignalled,
    /// It ran on its submitter's thread.
    RanOnCaller,
    /// Its submit failed.
    Refused,
    /// `shutdown_now` returned it.
    Returned,
    /// It was accepted, and dropped unrun.
    Dropped,
}

/// What a task's handle says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Handle {
    /// There is none.
    Absent,
    /// It is not done.
    Open,
    /// The task returned.
    Value,
    /// The task panicked.
    Panicked,
    /// The task was cancelled.
    Cancelled,
    /// A policy discarded the task.
    Discarded,
    /// `shutdown_now` dropped the task.
    ShutDown,
}

impl View {
    /// The numbers of the tasks for which `is_so` holds.
    pub fn tasks_where(&self, is_so: impl Fn(Fate) -> bool) -> Vec<usize> {
        (0..self.tasks.len())
            .filter(|&task| is_so(self.tasks[task]))
            .collect()
    }
}
