//! Per-task options, for the executors that keep tasks themselves.

use std::borrow::Cow;
use std::time::{Duration, Instant};

use pool_core::TaskBuilder;

/// One task on its way to a [`Scheduler`](crate::Scheduler) or to [`Lanes`](crate::Lanes), with the
/// options of [`TaskBuilder`]. It has no `policy`, since neither of them asks one.
#[must_use = "nothing is submitted until the plan is given its code"]
#[derive(Debug)]
pub struct TaskPlan<'a, To> {
    pub(crate) options: TaskBuilder<'a>,
    pub(crate) has_deadline: bool,
    pub(crate) to: To,
    delay: Duration,
}

impl<'a, To> TaskPlan<'a, To> {
    /// Names the task, for errors, hooks and reports.
    pub fn name(mut self, name: impl Into<Cow<'static, str>>) -> Self {
        self.options = self.options.name(name);
        self
    }

    /// Sets the priority. Higher runs first; the default is 0.
    ///
    /// It orders a scheduler's tasks that are due, and the tasks at the front of different lanes,
    /// whatever the pool's queue. It never reorders a lane.
    pub fn priority(mut self, priority: i32) -> Self {
        self.options = self.options.priority(priority);
        self
    }

    /// Sets a deadline, as [`TaskBuilder::deadline`] does. It ends a periodic task for good.
    pub fn deadline(mut self, deadline: Instant) -> Self {
        (self.options, self.has_deadline) = (self.options.deadline(deadline), true);
        self
    }

    /// Sets the [`deadline`](Self::deadline) to `limit` from now or, for a delayed task, from when
    /// it is first due. `Duration::MAX` means none.
    pub fn timeout(mut self, limit: Duration) -> Self {
        let limit: Duration = limit.saturating_add(self.delay);
        (self.options, self.has_deadline) = (self.options.timeout(limit), true);
        self
    }

    #[inline]
    pub(crate) fn new(options: TaskBuilder<'a>, delay: Duration, to: To) -> Self {
        Self {
            options: pool_core::__private::ext::delayed(options, delay),
            has_deadline: false,
            to,
            delay,
        }
    }
}
