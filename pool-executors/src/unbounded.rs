//! Java's presets exactly. They never make a submitter wait, so a submitter that outruns the pool
//! uses up memory or threads.

use pool_core::{ConfigError, ThreadPool};

/// `Executors.newFixedThreadPool`: `workers` threads and a queue with no bound.
///
/// # Errors
///
/// If `workers` is 0 or over [`MAX_SIZE`](pool_core::MAX_SIZE).
pub fn fixed(workers: usize) -> Result<ThreadPool, ConfigError> {
    builders::fixed(workers).build()
}

/// `Executors.newSingleThreadExecutor`: one thread, tasks in order, and a queue with no bound.
///
/// # Errors
///
/// None today. It returns a `Result` as every preset does.
pub fn single() -> Result<ThreadPool, ConfigError> {
    builders::single().build()
}

/// `Executors.newCachedThreadPool`: as many threads as there are tasks, each retired after 60 idle
/// seconds.
///
/// # Errors
///
/// None today. It returns a `Result` as every preset does.
pub fn cached() -> Result<ThreadPool, ConfigError> {
    builders::cached().build()
}

/// Java's presets as builders, to adjust before building.
pub mod builders {
    use std::time::Duration;

    use pool_core::{MAX_SIZE, PoolBuilder, ThreadPool};
    use pool_queues::{LinkedQueue, SynchronousQueue};

    /// The builder of [`fixed`](super::fixed).
    pub fn fixed(workers: usize) -> PoolBuilder {
        ThreadPool::builder(LinkedQueue::unbounded())
            .core_size(workers)
            .max_size(workers)
            .keep_alive(Duration::ZERO)
    }

    /// The builder of [`single`](super::single).
    pub fn single() -> PoolBuilder {
        fixed(1).ordered()
    }

    /// The builder of [`cached`](super::cached).
    pub fn cached() -> PoolBuilder {
        ThreadPool::builder(SynchronousQueue::new())
            .core_size(0)
            .max_size(MAX_SIZE)
    }
}
