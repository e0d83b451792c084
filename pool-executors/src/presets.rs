//! Pools for the common cases.

use pool_core::{ConfigError, ThreadPool};

use crate::{ScheduledPool, builders};

/// How many tasks a preset queues before submitters wait.
pub const BACKLOG: usize = 65_536;

/// The most threads that [`cached`] starts, and that [`io_bound`] starts on up to that many cores.
pub const MAX_THREADS: usize = 512;

/// A pool of `workers` threads.
///
/// With [`BACKLOG`] tasks queued, a submit waits for room, so a loop that submits without end runs
/// in constant memory. Async code should call
/// [`submit_async`](pool_core::PoolHandle::submit_async), which awaits room instead. Tasks that
/// submit tasks go past the bound where waiting would deadlock. The other presets do the same.
///
/// # Errors
///
/// If `workers` is 0 or over [`MAX_SIZE`](pool_core::MAX_SIZE).
pub fn fixed(workers: usize) -> Result<ThreadPool, ConfigError> {
    builders::fixed(workers).build()
}

/// One thread that runs tasks in the order they were submitted. When full, it behaves as [`fixed`]
/// does, and async code should call [`submit_async`](pool_core::PoolHandle::submit_async).
///
/// # Errors
///
/// None today. It returns a `Result` as every preset does.
pub fn single() -> Result<ThreadPool, ConfigError> {
    builders::single().build()
}

/// A thread for every task, reused while it is needed and retired after 60 idle seconds.
///
/// With [`MAX_THREADS`] tasks running, a submit waits. Async code should call
/// [`submit_async`](pool_core::PoolHandle::submit_async).
///
/// # Errors
///
/// None today. It returns a `Result` as every preset does.
pub fn cached() -> Result<ThreadPool, ConfigError> {
    builders::cached().build()
}

/// A [`fixed`] pool with a thread for each core that this process may use.
///
/// # Errors
///
/// None today. It returns a `Result` as every preset does.
pub fn cpu_bound() -> Result<ThreadPool, ConfigError> {
    builders::cpu_bound().build()
}

/// A pool for tasks that wait `wait_to_compute` times as long as they compute.
///
/// It keeps a thread for each core, and grows before it queues, to `cores × (1 + wait_to_compute)`
/// threads or [`MAX_THREADS`]. A task that computes for 2 ms and waits 18 ms has a ratio of 9.
///
/// # Errors
///
/// If the ratio is negative or not a number.
pub fn io_bound(wait_to_compute: f64) -> Result<ThreadPool, ConfigError> {
    builders::io_bound(wait_to_compute)?.build()
}

/// A [`fixed`] pool with a [`Scheduler`](crate::Scheduler), for delayed and periodic tasks.
///
/// # Errors
///
/// If `workers` is 0 or over [`MAX_SIZE`](pool_core::MAX_SIZE).
pub fn scheduled(workers: usize) -> Result<ScheduledPool, ConfigError> {
    fixed(workers).map(ScheduledPool::new)
}
