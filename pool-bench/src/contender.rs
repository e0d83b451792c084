//! What a pool must offer to run each family of workloads.

use std::time::Duration;

use crate::job::Job;

/// A pool under test. A pool that refuses or loses a task panics, which fails the run.
pub(crate) trait Contender: Sync + Sized + 'static {
    type Handle;

    /// Builds a pool of the job's shape and size.
    fn build(job: &Job) -> Self;

    fn execute(&self, task: impl FnOnce() + Send + 'static);

    fn submit(&self, task: impl FnOnce() -> u64 + Send + 'static) -> Self::Handle;

    fn join(handle: Self::Handle) -> u64;

    /// Ends the pool, and waits for its threads if it has a way to.
    fn end(self) {}
}

/// A pool that runs tasks after a delay.
pub(crate) trait Scheduler: Sized + 'static {
    type Timer;

    /// Builds one that discards its timers when it is dropped.
    fn build(job: &Job) -> Self;

    fn schedule(&self, delay: Duration, task: impl FnOnce() + Send + 'static) -> Self::Timer;

    fn cancel(timer: Self::Timer);
}

/// A pool that runs the tasks of one key in order.
pub(crate) trait Keyed: Sized + 'static {
    fn build(job: &Job) -> Self;

    fn execute(&self, key: u64, task: impl FnOnce() + Send + 'static);
}
