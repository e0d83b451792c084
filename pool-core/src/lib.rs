//! The thread pool engine: admission, workers, tasks and their handles, and the traits that queues
//! and policies implement.
//!
//! Most programs should depend on `pool-executors`, which re-exports this crate with queues,
//! policies and presets. Depend on this one alone to write a [`WorkQueue`] or a
//! [`RejectionPolicy`], or to take a [`PoolHandle`] or an [`Executor`] from your caller.
//!
//! # Guarantees
//!
//! - A task runs once, or is handed back, or is dropped with its handle told why.
//! - No task waits in the queue beside a sleeping worker, even if other tasks block for ever.
//! - Tasks, hooks, policies, factories, wakers and destructors run with no lock held. They may call
//!   back into the pool, and their panics cost no worker.
//! - Once a pool has terminated, [`PoolHandle::await_termination`] has joined all its threads.
//! - An idle pool uses no CPU, and shrinks to its core size.
//! - Every size and `Duration` either works or is refused with the name of the setting.

#![deny(unsafe_code)]

// First, so that rustdoc lists `execute` and `submit` before the methods that other modules add.
mod handle;

mod builder;
pub mod cancel;
#[allow(unsafe_code)]
mod context;
mod ctl;
mod engine;
mod error;
mod ext;
mod group;
mod local;
mod plugin;
mod pool;
mod scope;
mod settings;
mod stats;
mod sync;
mod task;
#[cfg(feature = "testing")]
pub mod testing;
mod unwind;
mod wait;

pub use builder::PoolBuilder;
pub use ctl::{MAX_SIZE, RunState};
pub use engine::Saturation;
pub use error::{ConfigError, JoinError, Panic, Reason, Rejected, Unfinished};
pub use group::{Failure, Map, NoSuccess, TaskGroup};
pub use handle::PoolHandle;
pub use local::WorkerLocal;
pub use plugin::{
    Abort, Decision, Executor, Hooks, NewThread, Outcome, RejectionPolicy, TaskContext,
    ThreadFactory, Threads, Wants, WorkQueue,
};
pub use pool::ThreadPool;
pub use scope::{Scope, ScopedHandle};
pub use settings::{Growth, Settings};
pub use stats::{RunningTask, Stats, Tracking, WorkerInfo};
pub use task::{Canceller, MAX_INLINE_DEPTH, Task, TaskBuilder, TaskHandle, TaskInfo, TaskKey};
pub use wait::Deadlock;

/// For this workspace's other crates, which pin this one's version. It can change in any release.
#[doc(hidden)]
pub mod __private {
    pub use crate::ctl::{Ctl, Snapshot};
    pub use crate::task::ends::{End, Ends, Segment, Tail};
    pub use crate::task::slots::Slots;

    pub mod ext {
        pub use crate::ext::*;
    }

    pub mod sync {
        pub use crate::sync::*;
    }
}

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
