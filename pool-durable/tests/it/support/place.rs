//! An empty database for one test. The crate's unit tests use this file too.

use std::{path::PathBuf, time::Duration};

use pool_durable::{Database, Queue, rusqlite};

/// Runs each function, which takes a `&Place`, on SQLite, on PostgreSQL, and through PgBouncer.
macro_rules! on_every_store {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[test]
            fn on_sqlite() {
                super::$test(&super::Place::sqlite());
            }

            #[cfg(feature = "postgres")]
            #[test]
            #[ignore = "needs PostgreSQL: cargo xtask test"]
            fn on_postgres() {
                super::$test(&super::Place::postgres());
            }

            #[cfg(feature = "postgres")]
            #[test]
            #[ignore = "needs PgBouncer: cargo xtask test"]
            fn on_postgres_through_pgbouncer() {
                super::$test(&super::Place::pgbouncer());
            }
        }
    )*};
}

pub(crate) struct Place {
    /// A path or a URL.
    pub(crate) address: String,
    pub(crate) folder: tempfile::TempDir,
    _guards: Vec<Box<dyn Send + Sync>>,
}

/// A connection that goes round the crate.
pub(crate) enum Raw {
    Sqlite(rusqlite::Connection),
    #[cfg(feature = "postgres")]
    Postgres(Box<postgres::Client>),
}

impl Place {
    pub(crate) fn sqlite() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self {
            address: folder.path().join("tasks.db").display().to_string(),
            folder,
            _guards: vec![Box::new(pool_testkit::watchdog())],
        }
    }

    #[cfg(feature = "postgres")]
    pub(crate) fn postgres() -> Self {
        let server = std::env::var("POOL_DURABLE_TEST_POSTGRES").expect("run by cargo xtask test");
        let name = format!("test_{}", fastrand::u64(..));
        Raw::open(&server).run(&format!("CREATE DATABASE {name}"));
        let address = format!("{}/{name}", server.rsplit_once('/').unwrap().0);
        let mut place = Self {
            address,
            ..Self::sqlite()
        };
        place._guards.push(Box::new(Created { server, name }));
        place
    }

    #[cfg(feature = "postgres")]
    pub(crate) fn pgbouncer() -> Self {
        let port = std::env::var("POOL_DURABLE_TEST_PGBOUNCER").expect("run by cargo xtask test");
        let place = Self::postgres();
        Self {
            address: place.address_at(port.parse().unwrap()),
            ..place
        }
    }

    /// The URL with another port.
    #[cfg(feature = "postgres")]
    pub(crate) fn address_at(&self, port: u16) -> String {
        let (server, name) = self.address.rsplit_once('/').unwrap();
        format!("{}:{port}/{name}", server.rsplit_once(':').unwrap().0)
    }

    pub(crate) fn is_sqlite(&self) -> bool {
        !is_url(&self.address)
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(crate) fn database(&self) -> Database {
        database(&self.address)
    }

    pub(crate) fn open(&self) -> Queue {
        Queue::open(self.database()).unwrap()
    }

    pub(crate) fn raw(&self) -> Raw {
        Raw::open(&self.address)
    }
}

/// Each database takes several megabytes.
#[cfg(feature = "postgres")]
struct Created {
    server: String,
    name: String,
}

#[cfg(feature = "postgres")]
impl Drop for Created {
    fn drop(&mut self) {
        let _ = postgres::Client::connect(&self.server, postgres::NoTls).and_then(|mut client| {
            client.batch_execute(&format!("DROP DATABASE {} (FORCE)", self.name))
        });
    }
}

impl Raw {
    fn open(address: &str) -> Self {
        #[cfg(feature = "postgres")]
        if is_url(address) {
            let client = postgres::Client::connect(address, postgres::NoTls).unwrap();
            return Self::Postgres(Box::new(client));
        }
        let connection = rusqlite::Connection::open(address).unwrap();
        connection.busy_timeout(Duration::from_secs(60)).unwrap();
        Self::Sqlite(connection)
    }

    pub(crate) fn run(&mut self, sql: &str) {
        match self {
            Self::Sqlite(connection) => connection.execute_batch(sql).unwrap(),
            #[cfg(feature = "postgres")]
            Self::Postgres(client) => client.batch_execute(sql).unwrap(),
        }
    }

    pub(crate) fn int(&mut self, sql: &str) -> i64 {
        match self {
            Self::Sqlite(connection) => connection.query_one(sql, [], |row| row.get(0)).unwrap(),
            #[cfg(feature = "postgres")]
            Self::Postgres(client) => client.query_typed_one(sql, &[]).unwrap().get(0),
        }
    }
}

pub(crate) fn database(address: &str) -> Database {
    #[cfg(feature = "postgres")]
    if is_url(address) {
        return Database::postgres(address);
    }
    Database::sqlite(address)
}

fn is_url(address: &str) -> bool {
    address.starts_with("postgres://")
}
