//! Metrics, alarms, a watchdog, sizing advice and live settings for thread pools.
//!
//! ```
//! use pool_core::ThreadPool;
//! use pool_monitor::Monitor;
//! use pool_queues::LinkedQueue;
//!
//! let monitor = Monitor::builder().on_alarm(|alarm| eprintln!("{alarm}")).start()?;
//! let pool = monitor.watch(ThreadPool::builder(LinkedQueue::bounded(1024)).name("api"))?;
//! assert_eq!(pool.submit(|| 6 * 7)?.join()?, 42);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A [`Monitor`] publishes each pool's figures through the `metrics` facade, carries `tracing`
//! spans to the workers, raises [`Alarms`] and gives sizing [`Advice`]. [`LivePools`] builds watched
//! pools from a TOML file, and follows its changes.

#![forbid(unsafe_code)]

mod advice;
mod alarm;
mod export;
mod history;
mod latency;
mod live;
mod meter;
mod monitor;
mod span;
mod ticker;
mod watched;

pub use advice::{Advice, Load};
pub use alarm::{Alarm, Alarms, Cause};
pub use latency::Latency;
pub use live::{Change, LivePools, LivePoolsBuilder, SettingsError};
pub use monitor::{Monitor, MonitorBuilder};
pub use span::CarrySpans;
pub use watched::{Reading, Watched};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
