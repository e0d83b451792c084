//! What a pool does with a task that it has no place for.
//!
//! | policy | the task | the submit |
//! |---|---|---|
//! | [`Abort`] | is handed back | fails |
//! | `AbortWithReport` | is handed back; the log shows what each worker is stuck on | fails |
//! | [`Block`] | is queued once there is room | waits |
//! | [`CallerRuns`] | runs on the submitter's thread | takes as long as the task |
//! | [`Discard`] | is dropped | succeeds |
//! | [`DiscardOldest`] | takes the place of a queued task | succeeds |
//! | [`NewThreadRuns`] | runs on a thread of its own | succeeds, up to a cap |
//!
//! [`PolicyExt`] chains and observes policies. After shutdown every policy hands the task back. The
//! handle of a dropped task says [`Discarded`](pool_core::JoinError::Discarded).
//!
//! # Features
//!
//! - `report`: `AbortWithReport`, which logs through `tracing`.
//! - `stacks`: that, and stack frames in each [`Dump`](dump::Dump) on Linux x86_64.

#![deny(unsafe_code)]

mod basic;
mod block;
mod compose;
pub mod dump;
mod new_thread;
#[cfg(feature = "report")]
mod report;

pub use basic::{CallerRuns, Discard, DiscardOldest};
pub use block::Block;
pub use compose::{Observe, OrElse, PolicyExt};
pub use new_thread::NewThreadRuns;
pub use pool_core::Abort;
#[cfg(feature = "report")]
pub use report::{AbortWithReport, Report};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
