use std::sync::Arc;
use std::time::Duration;

use crate::{Saturation, Task};

/// Decides what becomes of a task that the pool has no place for.
///
/// It runs on the submitter's thread with no lock held, and the pool carries out what it returns.
/// Any closure of the right shape is a policy:
///
/// ```
/// use pool_core::{Decision, RejectionPolicy, Saturation, Task};
///
/// /// Sheds background work, and makes the submitters of everything else do it themselves.
/// fn shed() -> impl RejectionPolicy {
///     |task: Task, _: &mut Saturation<'_>| match task.info().priority() {
///         ..0 => Decision::Discard(task),
///         0.. => Decision::RunHere(task),
///     }
/// }
/// ```
///
/// It is also asked after shutdown. Every decision but [`Taken`](Decision::Taken) then hands the
/// task back as [`ShutDown`](crate::Reason::ShutDown), so no policy has to check. It is not asked
/// when the pool has no worker and cannot start one: that error always reaches the submitter.
pub trait RejectionPolicy: Send + Sync + 'static {
    /// Says what to do with `task`. A panic here reaches the submitter.
    fn decide(&self, task: Task, saturation: &mut Saturation<'_>) -> Decision;

    /// Whether [`PoolHandle::workers`](crate::PoolHandle::workers) should show what each worker is
    /// running while this is the pool's policy. It costs a clock read for each task. The answer
    /// must not change.
    fn tracks_tasks(&self) -> bool {
        false
    }
}

/// What a [`RejectionPolicy`] wants done. If it cannot be done, the submit fails with the task.
#[derive(Debug)]
#[non_exhaustive]
#[must_use = "dropping a decision drops its task"]
pub enum Decision {
    /// Fail the submit, and give the task back.
    Reject(Task),
    /// Drop the task, settle its handle as discarded, and let the submit succeed.
    Discard(Task),
    /// Discard the task that the queue picks, and take its place. Fails if it picks none.
    EvictOldest(Task),
    /// Run the task on the submitter's thread, without hooks.
    RunHere(Task),
    /// Wait for room. Fails with [`WouldDeadlock`](crate::Reason::WouldDeadlock) if the submitter
    /// is a worker of this pool and all the others are waiting for the pool too.
    Wait {
        /// The task.
        task: Task,
        /// When to fail with [`TimedOut`](crate::Reason::TimedOut).
        limit: Option<Duration>,
    },
    /// Queue the task past the bound. Fails unless the submitter is a worker of this pool.
    Exceed(Task),
    /// Run the task on a thread of its own, from the pool's factory. Termination waits for it.
    Overflow {
        /// The task.
        task: Task,
        /// Fail if the pool has this many such threads already.
        max_threads: usize,
    },
    /// The policy has seen to the task, say by passing it to another pool. The submit succeeds.
    Taken,
}

/// Fails the submit and gives the task back. The default policy.
#[derive(Clone, Copy, Debug, Default)]
pub struct Abort;

impl RejectionPolicy for Abort {
    fn decide(&self, task: Task, _: &mut Saturation<'_>) -> Decision {
        Decision::Reject(task)
    }
}

impl<F> RejectionPolicy for F
where
    F: Fn(Task, &mut Saturation<'_>) -> Decision + Send + Sync + 'static,
{
    fn decide(&self, task: Task, saturation: &mut Saturation<'_>) -> Decision {
        self(task, saturation)
    }
}

/// For a policy that is shared, or chosen at run time.
impl<P: RejectionPolicy + ?Sized> RejectionPolicy for Arc<P> {
    fn decide(&self, task: Task, saturation: &mut Saturation<'_>) -> Decision {
        (**self).decide(task, saturation)
    }

    fn tracks_tasks(&self) -> bool {
        (**self).tracks_tasks()
    }
}
