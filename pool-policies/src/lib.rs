//! What a pool does with a task that it has no place for.
//!
//! | policy | the task | the submit |
//! |---|---|---|
//! | [`Abort`] | is handed back | fails |
//! | [`Block`] | is queued once there is room | waits |
//! | [`CallerRuns`] | runs on the submitter's thread | takes as long as the task |
//! | [`Discard`] | is dropped | succeeds |
//! | [`DiscardOldest`] | takes the place of a queued task | succeeds |
//!
//! After shutdown every policy hands the task back. The handle of a dropped task says
//! [`Discarded`](pool_core::JoinError::Discarded).

#![deny(unsafe_code)]

mod basic;
mod block;

pub use basic::{CallerRuns, Discard, DiscardOldest};
pub use block::Block;
pub use pool_core::Abort;
