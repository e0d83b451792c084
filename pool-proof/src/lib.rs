//! What the soak, the comparison with Java and the state-machine test have in common.

#![forbid(unsafe_code)]

mod queue;
mod quiescence;
mod rig;
mod script;
mod seed;

pub use queue::QueueKind;
pub use rig::Rig;
pub use script::{Answer, Body, Fate, Handle, PolicyKind, Setup, Step, View};
pub use seed::{case_rng, pick};
