//! Tasks in PostgreSQL.

mod client;
mod connection;
mod heartbeat;
mod insert;
mod server;
#[cfg(feature = "tls")]
mod tls;

pub(crate) use self::server::{Options, Server};
