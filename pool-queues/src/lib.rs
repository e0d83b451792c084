//! The queues in which a pool's tasks wait.
//!
//! | queue | order | bound | cancel frees the slot | choose it for |
//! |---|---|---|---|---|
//! | [`LinkedQueue`] | FIFO | optional, can change live | yes | almost everything |
//! | [`ArrayQueue`] | FIFO | fixed, allocated up front | when it is reached | no allocation after start-up |
//! | [`SynchronousQueue`] | none | 0 | holds nothing | a thread for every task, at once |
//! | [`PriorityQueue`] | priority, then FIFO | optional, can change live | yes | urgent work first |
//!
//! An impossible capacity is reported when the pool is built.

#![forbid(unsafe_code)]

mod array;
mod linked;
mod priority;
mod sealed;
mod synchronous;

pub use array::ArrayQueue;
pub use linked::LinkedQueue;
pub use priority::PriorityQueue;
pub use synchronous::SynchronousQueue;

use std::fmt;

use pool_core::{ConfigError, WorkQueue};

/// The fewest tasks in a full segment, of 8 KiB. A model checker needs it small to reach the seams.
const SEGMENT: usize = if cfg!(loom) { 1 } else { 170 };

/// Refuses a bound of 0, which only the hand-off queue has.
fn check_bound(capacity: Option<usize>) -> Result<(), ConfigError> {
    match capacity {
        Some(0) => Err(ConfigError::new(
            "queue_capacity",
            "must be at least 1; SynchronousQueue is the queue that holds nothing",
        )),
        _ => Ok(()),
    }
}

fn describe(name: &str, queue: &dyn WorkQueue, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    f.debug_struct(name)
        .field("len", &queue.len())
        .field("capacity", &queue.capacity())
        .finish()
}

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
