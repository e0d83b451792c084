//! The presets as builders, to adjust before building.
//!
//! ```
//! let pool = pool_executors::builders::fixed(4).name("images").build()?;
//! # Ok::<(), pool_executors::ConfigError>(())
//! ```

use std::num::NonZero;

use pool_core::{ConfigError, Growth, PoolBuilder, ThreadPool};
use pool_policies::Block;
use pool_queues::{LinkedQueue, SynchronousQueue};

use crate::{BACKLOG, MAX_THREADS};

const WAIT_WHEN_FULL: Block = Block::new().exceed_on_deadlock();

/// The builder of [`fixed`](crate::fixed). It sets both the core size and the max size.
pub fn fixed(workers: usize) -> PoolBuilder {
    cpu_bound().core_size(workers).max_size(workers)
}

/// The builder of [`single`](crate::single).
pub fn single() -> PoolBuilder {
    fixed(1).ordered()
}

/// The builder of [`cached`](crate::cached).
pub fn cached() -> PoolBuilder {
    ThreadPool::builder(SynchronousQueue::new())
        .core_size(0)
        .max_size(MAX_THREADS)
        .policy(WAIT_WHEN_FULL)
}

/// The builder of [`cpu_bound`](crate::cpu_bound).
pub fn cpu_bound() -> PoolBuilder {
    ThreadPool::builder(LinkedQueue::bounded(BACKLOG)).policy(WAIT_WHEN_FULL)
}

/// The builder of [`io_bound`](crate::io_bound).
///
/// # Errors
///
/// If the ratio is negative or not a number.
pub fn io_bound(wait_to_compute: f64) -> Result<PoolBuilder, ConfigError> {
    if wait_to_compute.is_nan() || wait_to_compute < 0.0 {
        let problem: String = format!("must be 0 or more, not {wait_to_compute}");
        return Err(ConfigError::new("wait_to_compute", problem));
    }
    let cores: usize = std::thread::available_parallelism().map_or(1, NonZero::get);
    let threads: usize = (cores as f64 * (1.0 + wait_to_compute)).ceil() as usize;
    Ok(cpu_bound()
        .max_size(threads.min(MAX_THREADS).max(cores))
        .growth(Growth::ThreadsFirst))
}
