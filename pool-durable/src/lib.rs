#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

// The unit tests share a file with the integration tests.
#[cfg(test)]
extern crate self as pool_durable;

mod admin;
mod claims;
mod database;
mod error;
mod feeder;
mod handler;
mod json;
mod lifecycle;
mod queue;
mod record;
mod retry;
mod runner;
mod store;
mod task;
mod time;
mod transaction;
mod waiters;
mod writer;

#[cfg(feature = "postgres")]
pub use postgres;
pub use rusqlite;

pub use crate::{
    database::Database,
    error::{Error, ErrorKind},
    handler::{Context, Failure},
    queue::Queue,
    record::{Counts, Filter, Record, State},
    retry::Retry,
    runner::{Runner, RunnerBuilder},
    task::{Kind, MAX_BATCH_BYTES, MAX_NAME_BYTES, MAX_PAYLOAD_BYTES, NewTask, Submitted, TaskId},
    transaction::Transaction,
};
