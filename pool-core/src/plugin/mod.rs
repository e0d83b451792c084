//! The traits through which a pool can be extended.

mod executor;
mod factory;
mod hooks;
mod policy;
mod queue;

pub use executor::Executor;
pub use factory::{NewThread, ThreadFactory, Threads};
pub use hooks::{Hooks, Outcome, TaskContext, Wants};
pub use policy::{Abort, Decision, RejectionPolicy};
pub use queue::WorkQueue;
