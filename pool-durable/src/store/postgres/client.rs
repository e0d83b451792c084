//! A blocking PostgreSQL client on which every call has a time limit.
//!
//! The `postgres` crate would wait for ever on a server that has stopped answering, so this
//! drives `tokio-postgres` itself. It must stay on our own threads: it panics in async code.
//! No statement is named and no setting outlives a transaction, so a pooler can sit between.

use std::{
    error::Error as _,
    future, io,
    time::{Duration, Instant},
};

use tokio::{
    io::{AsyncRead, AsyncWrite},
    runtime::{self, Runtime},
};
use tokio_postgres::{
    AsyncMessage, Connection, NoTls, Socket,
    error::SqlState,
    types::{ToSql, Type},
};

use super::Server;
use crate::{Error, ErrorKind, error::Result, handler::describe};

/// A connection that has been silent for this long is tested before it is trusted with a commit.
const TRUSTED_FOR: Duration = Duration::from_millis(100);

pub(super) type Typed<'a> = (&'a (dyn ToSql + Sync), Type);

/// Something that sends a statement: a [`Client`], or the caller's transaction.
pub(super) trait Wire {
    fn send(&mut self, sql: &str, params: &[Typed<'_>]) -> Result<Vec<tokio_postgres::Row>>;
}

pub(super) struct Client {
    client: tokio_postgres::Client,
    driver: Driver,
}

impl Client {
    /// Connects. `notified` is called for each notification that arrives during a call.
    pub(super) fn connect(server: &Server, notified: Box<dyn Fn() + Send>) -> Result<Self> {
        let runtime: Runtime = runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .map_err(|cause| Error::io(&server.label, cause))?;
        let mut driver: Driver = Driver {
            runtime,
            label: server.label.clone(),
            timeout: server.timeout,
            heard_at: Some(Instant::now()),
        };
        #[cfg(feature = "tls")]
        if let Some(tls) = &server.tls {
            let connected = driver.run(server.config.connect(tls.clone()))?;
            return Ok(Self::start(driver, connected, notified));
        }
        let connected = driver.run(server.config.connect(NoTls))?;
        Ok(Self::start(driver, connected, notified))
    }

    fn start<S: AsyncRead + AsyncWrite + Unpin + Send + 'static>(
        driver: Driver,
        (client, mut connection): (tokio_postgres::Client, Connection<Socket, S>),
        notified: Box<dyn Fn() + Send>,
    ) -> Self {
        driver.runtime.spawn(async move {
            while let Some(Ok(message)) = future::poll_fn(|cx| connection.poll_message(cx)).await {
                if let AsyncMessage::Notification(_) = message {
                    notified();
                }
            }
        });
        Self { client, driver }
    }

    pub(super) fn timeout(&self) -> Duration {
        self.driver.timeout
    }

    pub(super) fn script(&mut self, sql: &str) -> Result<()> {
        self.driver.run(self.client.batch_execute(sql))
    }

    pub(super) fn is_usable(&mut self) -> bool {
        let recent = |heard_at: Instant| heard_at.elapsed() < TRUSTED_FOR;
        self.driver.heard_at.is_some_and(recent) || self.script("").is_ok()
    }

    /// Receives notifications until `done`, or for `duration`.
    pub(super) fn listen(&mut self, duration: Duration, done: impl Future) {
        let wait = async { tokio::time::timeout(duration, done).await };
        let _ = self.driver.runtime.block_on(wait);
    }
}

impl Wire for Client {
    fn send(&mut self, sql: &str, params: &[Typed<'_>]) -> Result<Vec<tokio_postgres::Row>> {
        self.driver.run(self.client.query_typed(sql, params))
    }
}

impl Wire for postgres::Transaction<'_> {
    fn send(&mut self, sql: &str, params: &[Typed<'_>]) -> Result<Vec<tokio_postgres::Row>> {
        self.query_typed(sql, params)
            .map_err(|cause| convert("PostgreSQL", &cause))
    }
}

struct Driver {
    runtime: Runtime,
    label: String,
    timeout: Duration,
    /// When the server last answered; `None` once the connection has failed.
    heard_at: Option<Instant>,
}

impl Driver {
    fn run<T>(
        &mut self,
        call: impl Future<Output = Result<T, tokio_postgres::Error>>,
    ) -> Result<T> {
        if self.heard_at.is_none() {
            let message: String = format!("{}: the connection is lost", self.label);
            return Err(Error::new(ErrorKind::Unreachable, message));
        }
        let limited = async { tokio::time::timeout(self.timeout, call).await };
        let result: Result<T> = match self.runtime.block_on(limited) {
            Ok(result) => result.map_err(|cause| convert(&self.label, &cause)),
            Err(_) => {
                let message: String = format!("{}: no answer in {:?}", self.label, self.timeout);
                Err(Error::new(ErrorKind::Unreachable, message))
            }
        };
        let lost: bool = matches!(&result, Err(error) if error.kind() == ErrorKind::Unreachable);
        self.heard_at = (!lost).then(Instant::now);
        result
    }
}

fn convert(label: &str, cause: &tokio_postgres::Error) -> Error {
    let Some(refusal) = cause.as_db_error() else {
        // A certificate that is refused comes as invalid data, and waiting would not mend it.
        let io: Option<&io::Error> = cause.source().and_then(|it| it.downcast_ref());
        let broken: bool =
            cause.is_closed() || io.is_some_and(|it| it.kind() != io::ErrorKind::InvalidData);
        let kind: ErrorKind = if broken {
            ErrorKind::Unreachable
        } else {
            ErrorKind::Other
        };
        return Error::new(kind, format!("{label}: {}", describe(cause)));
    };
    let kind: ErrorKind = match *refusal.code() {
        SqlState::DISK_FULL => ErrorKind::Full,
        SqlState::DATA_CORRUPTED | SqlState::INDEX_CORRUPTED => ErrorKind::Corrupt,
        SqlState::LOCK_NOT_AVAILABLE
        | SqlState::T_R_DEADLOCK_DETECTED
        | SqlState::T_R_SERIALIZATION_FAILURE => ErrorKind::Locked,
        // A read-only server is a primary that has been demoted: connect again.
        SqlState::READ_ONLY_SQL_TRANSACTION
        | SqlState::TOO_MANY_CONNECTIONS
        | SqlState::IDLE_IN_TRANSACTION_SESSION_TIMEOUT => ErrorKind::Unreachable,
        // Connection exceptions, and a server that is stopping or starting.
        ref code if code.code().starts_with("08") || code.code().starts_with("57P") => {
            ErrorKind::Unreachable
        }
        _ => ErrorKind::Other,
    };
    // The detail is left out, since it can quote a whole row.
    Error::new(kind, format!("{label}: {}", refusal.message()))
}
