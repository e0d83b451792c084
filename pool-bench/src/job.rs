//! What a round does, and on what kind of pool. The Java driver reads the same fields.

use serde::{Deserialize, Serialize};

/// A workload with all its sizes.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Job {
    pub(crate) work: Work,
    pub(crate) body: Body,
    pub(crate) shape: Shape,
    pub(crate) via: Via,
    pub(crate) workers: usize,
    /// The queue's bound, for the shapes that have one.
    pub(crate) slots: usize,
    pub(crate) submitters: u64,
    /// Tasks in one round.
    pub(crate) tasks: u64,
    /// Tasks submitted before each wait, for the workloads that repeat.
    pub(crate) batch: u64,
    /// Bytes that each task of a burst captures, or that each file holds.
    pub(crate) capture: usize,
    /// Microseconds between submits, or between timers' due times.
    pub(crate) gap: u64,
    /// Distinct keys, for [`Work::Lanes`].
    pub(crate) keys: u64,
}

/// How tasks are submitted and awaited.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Work {
    /// Submit everything at once.
    Burst,
    /// Submit a batch, join every handle, repeat.
    Handles,
    /// A binary tree of tasks that submit tasks.
    Nested,
    /// Submit a batch, wait for its last task, repeat.
    Waves,
    /// Hold the workers, queue a batch, let them go, repeat.
    Backlog,
    /// Submit at a steady rate, and time each submit and each start.
    Paced,
    /// Hold the workers, and see how much memory the queued tasks take.
    Memory,
    /// Many submitters compete for a full queue.
    Contest,
    /// Hold the workers, fill the queue, and time the submits that do not fit.
    Overflow,
    /// Build a pool, run a task on it, and end it.
    Lifecycle,
    /// From async code: submit a batch, await every result, repeat.
    Await,
    /// Spawn a batch that borrows from the stack, leave the scope, repeat.
    Scope,
    /// Read results in order, with at most a batch under way.
    Map,
    /// Submit a batch, take the first result and cancel the rest, repeat.
    Race,
    /// Submit everything at once, to run in order within each key.
    Lanes,
    /// Schedule a batch far ahead, cancel it, repeat.
    Timers,
    /// Schedule everything, and time how late each task starts.
    Lateness,
    /// Run a program that hashes a tree of files.
    Checksum,
}

/// What each task does before it counts itself.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Body {
    Empty,
    /// Arithmetic for about 0.85 µs.
    Short,
    /// A sleep of 1 ms.
    Sleep,
    /// Mostly empty; one in 16 is short, and one in 1,024 takes about 85 µs.
    Mixed,
}

/// The kind of pool.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Shape {
    Unbounded,
    /// When the queue is full the submitter runs the task.
    CallerRuns,
    /// When the queue is full the submitter waits.
    Waits,
    /// When the queue is full a task is dropped.
    Sheds,
    /// Threads start on demand, up to the pool's own default limit.
    Cached,
}

/// The part of our API that a job goes through. Peers have one way, and ignore this.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Via {
    /// `execute`, on the usual pool for the job's shape.
    Usual,
    // Other calls.
    Handle,
    Dyn,
    TryExecute,
    Submit,
    Sites,
    Named,
    Deadline,
    InvokeAll,
    Completion,
    // Other queues.
    Array,
    Priority,
    Priorities,
    Synchronous,
    // Other policies.
    Abort,
    AbortWithReport,
    Block,
    Discard,
    DiscardOldest,
    NewThreadRuns,
    // Other presets.
    Single,
    CpuBound,
    IoBound,
    UnboundedCached,
    /// Watched by a monitor that feeds a Prometheus recorder.
    Monitored,
}
