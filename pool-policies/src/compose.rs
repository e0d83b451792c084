//! Policies made of policies.

use std::fmt;

use pool_core::{Decision, RejectionPolicy, Saturation, Task, TaskInfo};

/// Combinators for every [`RejectionPolicy`].
///
/// ```
/// use std::time::Duration;
/// use pool_policies::{Block, CallerRuns, NewThreadRuns, PolicyExt};
///
/// let policy = Block::timeout(Duration::from_millis(50))
///     .or_else(NewThreadRuns::capped(8))
///     .or_else(CallerRuns)
///     .observe(|task, saturation| eprintln!("no room for {task}: {}", saturation.reason()));
/// ```
pub trait PolicyExt: RejectionPolicy + Sized {
    /// Asks `fallback` about a task that this policy would hand back.
    fn or_else<P: RejectionPolicy>(self, fallback: P) -> OrElse<Self, P> {
        OrElse(self, fallback)
    }

    /// Shows `observer` each task that this policy is about to decide on, on the submitter's
    /// thread. To see only the tasks that are handed back in the end, use
    /// [`Hooks::rejected`](pool_core::Hooks::rejected).
    fn observe<F>(self, observer: F) -> Observe<Self, F>
    where
        F: Fn(&TaskInfo, &Saturation<'_>) + Send + Sync + 'static,
    {
        Observe(self, observer)
    }
}

/// Made by [`PolicyExt::or_else`].
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct OrElse<A, B>(A, B);

/// Made by [`PolicyExt::observe`].
#[derive(Clone, Copy)]
#[must_use]
pub struct Observe<P, F>(P, F);

impl<P: RejectionPolicy> PolicyExt for P {}

impl<A: RejectionPolicy, B: RejectionPolicy> RejectionPolicy for OrElse<A, B> {
    fn decide(&self, task: Task, saturation: &mut Saturation<'_>) -> Decision {
        let first: Decision = self.0.decide(task, saturation);
        match saturation.attempt(first) {
            Ok(()) => Decision::Taken,
            Err(task) => self.1.decide(task, saturation),
        }
    }

    fn tracks_tasks(&self) -> bool {
        self.0.tracks_tasks() || self.1.tracks_tasks()
    }
}

impl<P, F> RejectionPolicy for Observe<P, F>
where
    P: RejectionPolicy,
    F: Fn(&TaskInfo, &Saturation<'_>) + Send + Sync + 'static,
{
    fn decide(&self, task: Task, saturation: &mut Saturation<'_>) -> Decision {
        (self.1)(task.info(), saturation);
        self.0.decide(task, saturation)
    }

    fn tracks_tasks(&self) -> bool {
        self.0.tracks_tasks()
    }
}

impl<P: fmt::Debug, F> fmt::Debug for Observe<P, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Observe")
            .field(&self.0)
            .finish_non_exhaustive()
    }
}
