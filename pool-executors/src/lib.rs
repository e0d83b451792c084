//! A fast thread pool with core and max sizes, a choice of queue, rejection policies and futures.
//!
//! ```
//! let pool = pool_executors::fixed(4)?;
//! let answer = pool.submit(|| 6 * 7)?;
//! assert_eq!(answer.join()?, 42);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Start from a preset ([`fixed`], [`single`], [`cached`], [`cpu_bound`], [`io_bound`]), adjust one
//! through [`builders`], or choose everything:
//!
//! ```
//! use std::time::Duration;
//! use pool_executors::{Growth, ThreadPool, policies::CallerRuns, queues::LinkedQueue};
//!
//! let pool = ThreadPool::builder(LinkedQueue::bounded(1024))
//!     .name("api")
//!     .core_size(4)
//!     .max_size(16)
//!     .keep_alive(Duration::from_secs(60))
//!     .growth(Growth::ThreadsFirst)
//!     .policy(CallerRuns)
//!     .build()?;
//! pool.execute(|| println!("hi"))?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! [`PoolHandle`] has the ways to submit, and [`ThreadPool`] those to tune and to shut down. On any
//! pool, a [`Scheduler`] runs tasks later or periodically, and [`Lanes`] run them in order by key.

#![forbid(unsafe_code)]

pub mod builders;
mod lanes;
mod plan;
mod presets;
mod scheduler;
pub mod unbounded;

pub use lanes::{Keyed, Lanes};
pub use plan::TaskPlan;
pub use pool_core::*;
#[doc(inline)]
pub use pool_policies as policies;
#[doc(inline)]
pub use pool_queues as queues;
pub use presets::{BACKLOG, MAX_THREADS, cached, cpu_bound, fixed, io_bound, scheduled, single};
pub use scheduler::{Every, Keep, ManualClock, ScheduledPool, Scheduler, Timed};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
