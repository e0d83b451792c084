//! The one door to locks, atomics, parking, spawning, spinning and the clock.
//!
//! Built with `--cfg loom`, the same names come from the model checker, so the models run the
//! code that ships.

#[cfg_attr(loom, path = "model.rs")]
#[cfg_attr(not(loom), path = "native.rs")]
mod backend;
#[allow(unsafe_code)]
mod cache;

use std::time::{Duration, Instant};

pub use backend::*;
pub use cache::{prefetch, prefetch_to_write};

/// The moment `limit` from now, or `None` if that is too far away to represent.
pub fn deadline_after(limit: Duration) -> Option<Instant> {
    now().checked_add(limit)
}
