//! pool-durable's tests. Those that need PostgreSQL are ignored unless `cargo xtask test`, which
//! starts a server, runs them.

#![forbid(unsafe_code)]

#[macro_use]
mod support;

mod admin;
mod bad_input;
#[cfg(feature = "cli")]
mod cli;
#[cfg(unix)]
mod crashes;
mod faults;
mod pools;
#[cfg(feature = "postgres")]
mod postgres;
mod retries;
mod schema;
mod sqlite;
mod submitting;
