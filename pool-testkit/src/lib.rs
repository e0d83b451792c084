//! Tools shared by the workspace's tests.

#![forbid(unsafe_code)]

mod heap;
mod latch;
mod probe;
mod watchdog;

pub use heap::{COUNTING, Counting, allocations, live_bytes};
pub use latch::Latch;
pub use probe::{Probe, Token};
pub use watchdog::{PATIENCE, eventually, watchdog};
