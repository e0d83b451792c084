//! What the soak, the comparison with Java and the state-machine test have in common.

#![forbid(unsafe_code)]

mod queue;
mod seed;

pub use queue::QueueKind;
pub use seed::{case_rng, pick};
