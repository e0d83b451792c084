//! How threads and futures wait for a pool: spinning, blocking, wait lists, deadlock detection.

mod block;
mod graph;
mod list;
mod spin;

pub(crate) use block::{Interruption, Step, Wait, block};
pub use graph::Deadlock;
pub(crate) use graph::{Obstacle, recheck_stall};
pub(crate) use list::{Listener, WaitList};
pub(crate) use spin::{Reluctance, Spinner, spin_as_guest};
