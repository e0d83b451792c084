//! Where tasks are stored.

use std::{fmt, path::PathBuf, time::Duration};

use crate::{
    Error,
    error::Result,
    store::{self, Backend},
    time,
};

/// The database behind a [`Queue`](crate::Queue), and how to reach it.
#[derive(Clone)]
#[must_use]
pub struct Database {
    location: Location,
    pub(crate) timeout: Duration,
    pub(crate) if_missing: IfMissing,
}

impl Database {
    /// A SQLite file on a local disk, in WAL mode with an fsync for each commit.
    ///
    /// Several processes may share it, and it may hold your own tables too.
    pub fn sqlite(path: impl Into<PathBuf>) -> Self {
        Self::at(Location::Sqlite(path.into()))
    }

    /// A PostgreSQL database, as a `postgres://` URL or `key=value` pairs.
    ///
    /// With the `tls` feature, `sslmode=require`, `verify-ca` and `verify-full` all encrypt the
    /// connection, and verify the server's certificate and name against the system's roots.
    #[cfg(feature = "postgres")]
    pub fn postgres(url: impl Into<String>) -> Self {
        Self::at(Location::Postgres(store::postgres::Options::new(
            url.into(),
        )))
    }

    /// Requires TLS to PostgreSQL, and trusts these PEM certificates in place of the system's.
    #[cfg(feature = "tls")]
    pub fn root_certificates(mut self, pem: impl Into<Vec<u8>>) -> Self {
        if let Location::Postgres(options) = &mut self.location {
            options.roots = Some(pem.into());
        }
        self
    }

    /// Uses neither `LISTEN` nor `NOTIFY` on PostgreSQL, so other processes' tasks are found by
    /// polling alone. Behind a pooler in transaction mode that is so anyway, and this keeps stray
    /// notifications off the pooler's connections.
    #[cfg(feature = "postgres")]
    pub fn without_notifications(mut self) -> Self {
        if let Location::Postgres(options) = &mut self.location {
            options.notify = false;
        }
        self
    }

    /// How long an operation waits for a locked or unreachable database. The default is 15 s.
    pub fn timeout(self, timeout: Duration) -> Self {
        let timeout: Duration = timeout.min(time::FOREVER);
        Self { timeout, ..self }
    }

    /// Fails to open, instead of creating the file and the tables, if there is no queue yet.
    pub fn must_exist(self) -> Self {
        Self {
            if_missing: IfMissing::Fail,
            ..self
        }
    }

    fn at(location: Location) -> Self {
        Self {
            location,
            timeout: Duration::from_secs(15),
            if_missing: IfMissing::Create,
        }
    }

    pub(crate) fn backend(&self) -> Result<Box<dyn Backend>> {
        if self.timeout.is_zero() {
            return Err(Error::invalid("the timeout must be above zero"));
        }
        Ok(match &self.location {
            Location::Sqlite(path) => Box::new(store::sqlite::File::new(path)?),
            #[cfg(feature = "postgres")]
            Location::Postgres(options) => {
                Box::new(store::postgres::Server::new(options, self.timeout)?)
            }
        })
    }
}

impl fmt::Debug for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut database: fmt::DebugStruct<'_, '_> = f.debug_struct("Database");
        match &self.location {
            Location::Sqlite(path) => database.field("sqlite", path),
            #[cfg(feature = "postgres")]
            Location::Postgres(_) => database.field("postgres", &"<hidden>"),
        };
        database.finish_non_exhaustive()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum IfMissing {
    Create,
    Fail,
}

#[derive(Clone)]
enum Location {
    Sqlite(PathBuf),
    #[cfg(feature = "postgres")]
    Postgres(store::postgres::Options),
}
