//! Netty's policy.

use pool_core::{Decision, RejectionPolicy, Saturation, Task};

/// Runs the task on a thread of its own, which ends with the task.
///
/// The thread comes from the pool's factory, runs its hooks, shows in its stats as an overflow
/// thread, and is awaited at termination. At the cap, or if no thread can start, the task is handed
/// back.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct NewThreadRuns {
    max_threads: usize,
}

impl NewThreadRuns {
    /// The cap of [`new`](Self::new).
    pub const DEFAULT_CAP: usize = 64;

    /// Allows each pool [`DEFAULT_CAP`](Self::DEFAULT_CAP) such threads at once.
    pub const fn new() -> Self {
        Self::capped(Self::DEFAULT_CAP)
    }

    /// Allows each pool `max_threads` such threads at once.
    pub const fn capped(max_threads: usize) -> Self {
        Self { max_threads }
    }

    /// Starts threads until the system refuses, as Netty does.
    pub const fn uncapped() -> Self {
        Self::capped(usize::MAX)
    }
}

impl Default for NewThreadRuns {
    fn default() -> Self {
        Self::new()
    }
}

impl RejectionPolicy for NewThreadRuns {
    fn decide(&self, task: Task, _: &mut Saturation<'_>) -> Decision {
        let max_threads: usize = self.max_threads;
        Decision::Overflow { task, max_threads }
    }
}
