//! What a pool must offer to run the common workloads.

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
