//! What `invoke_all` and `invoke_any` have in common: submitting under a time limit.

use std::panic::Location;
use std::time::{Duration, Instant};

use crate::{Decision, PoolHandle, Rejected, Saturation, Task, TaskHandle, sync};

/// One call's pool, place in the source and time limit.
pub(super) struct Batch<'a> {
    pool: &'a PoolHandle,
    site: &'static Location<'static>,
    pub(super) deadline: Option<Instant>,
}

impl<'a> Batch<'a> {
    #[track_caller]
    pub(super) fn new(pool: &'a PoolHandle, limit: Duration) -> Self {
        Self {
            pool,
            site: Location::caller(),
            deadline: sync::deadline_after(limit),
        }
    }

    #[inline]
    pub(super) fn has_expired(&self) -> bool {
        sync::has_passed(self.deadline)
    }

    pub(super) fn time_left(&self) -> Duration {
        let left = |deadline: Instant| deadline.saturating_duration_since(sync::now());
        self.deadline.map_or(Duration::MAX, left)
    }

    #[inline(always)]
    pub(super) fn make<T: Send + 'static>(
        &self,
        code: impl FnOnce() -> T + Send + 'static,
    ) -> (Task, TaskHandle<T>) {
        Task::shared(code, self.pool.engine.describe(self.site), self.pool.home())
    }

    /// Under a time limit it skips the policy, which might run the task here or wait too long.
    #[inline(always)]
    pub(super) fn submit(&self, task: Task) -> Result<(), Rejected> {
        match self.deadline {
            Some(deadline) => self.submit_by(task, deadline),
            None => self.pool.engine.execute(task, None),
        }
    }

    fn submit_by(&self, task: Task, deadline: Instant) -> Result<(), Rejected> {
        let wait = move |task: Task, _: &mut Saturation<'_>| Decision::Wait {
            task,
            limit: Some(deadline.saturating_duration_since(sync::now())),
        };
        self.pool.engine.execute(task, Some(&wait))
    }
}
