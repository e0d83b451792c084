use std::any::Any;
use std::time::Duration;

use crate::{Rejected, TaskInfo};

/// Code that runs around each task, and at other points in a pool's life.
///
/// Each method is called once for its event, with no lock held. It may use the pool, which
/// [`PoolHandle::current`](crate::PoolHandle::current) finds. A panic in one is contained: the task
/// still runs, and the other hooks are still called.
///
/// ```
/// use pool_core::{Hooks, Outcome, TaskInfo};
///
/// struct LogPanics;
///
/// impl Hooks for LogPanics {
///     fn after(&self, task: &TaskInfo, outcome: &Outcome<'_>) {
///         if outcome.panic.is_some() {
///             eprintln!("{task} panicked");
///         }
///     }
/// }
/// ```
#[expect(unused_variables, reason = "the names document the arguments")]
pub trait Hooks: Send + Sync + 'static {
    /// On the worker, just before the task.
    fn before(&self, task: &TaskInfo) {}

    /// On the worker, after the task and before its handle is settled.
    fn after(&self, task: &TaskInfo, outcome: &Outcome<'_>) {}

    /// On the submitter's thread, when a task is about to be handed back.
    fn rejected(&self, rejected: &Rejected) {}

    /// In [`Tidying`](crate::RunState::Tidying), on the thread that ends the pool, before anyone
    /// who awaits termination is released.
    fn terminated(&self) {}

    /// On the submitter's thread, if [`Wants::context`] is set: something to carry to the thread
    /// that runs the task, such as a tracing span.
    fn capture(&self) -> Option<Box<dyn TaskContext>> {
        None
    }

    /// On the submitter's thread, if [`Wants::times`] is set: whether to time this task. Timing
    /// costs more than a tiny task does, so hooks may want only a sample of a flood.
    fn times_next(&self) -> bool {
        true
    }

    /// The costlier things that these hooks need. Asked when the pool is built.
    fn wants(&self) -> Wants {
        Wants::default()
    }
}

/// What [`Hooks`] can ask for. A task that is timed, or has a context, costs an allocation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Wants {
    /// Fill in the times of each [`Outcome`], and show running tasks in
    /// [`PoolHandle::workers`](crate::PoolHandle::workers).
    pub times: bool,
    /// Call [`Hooks::capture`].
    pub context: bool,
}

/// How a run went.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Outcome<'a> {
    /// What the task panicked with.
    pub panic: Option<&'a (dyn Any + Send)>,
    /// From submit to start, if [`Wants::times`] is set and the task was
    /// [timed](Hooks::times_next).
    pub queue_wait: Option<Duration>,
    /// From start to end, if [`Wants::times`] is set and the task was
    /// [timed](Hooks::times_next).
    pub run_time: Option<Duration>,
}

/// Something of the submitter's that is in force while its task runs. See [`Hooks::capture`].
pub trait TaskContext: Send + 'static {
    /// Called on the thread that runs the task, before [`Hooks::before`].
    fn enter(&self);

    /// Called on the same thread, after [`Hooks::after`].
    fn exit(&self);
}
