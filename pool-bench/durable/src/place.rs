//! A fresh database for each run.

use std::{
    env, process,
    sync::atomic::{AtomicU32, Ordering},
};

use anyhow::{Context, ensure};
use pool_durable::{postgres, rusqlite};
use tempfile::TempDir;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Store {
    Sqlite,
    Postgres,
}

type Counter = Box<dyn FnMut(&str) -> anyhow::Result<u64>>;

pub struct Place {
    pub store: Store,
    /// A path or a URL.
    pub address: String,
    name: String,
    _folder: TempDir,
}

/// The URL of the server that `cargo xtask` started.
pub fn server() -> anyhow::Result<String> {
    env::var("POOL_DURABLE_BENCH_POSTGRES").context("there is no PostgreSQL server")
}

impl Place {
    pub fn new(store: Store) -> anyhow::Result<Self> {
        static MADE: AtomicU32 = AtomicU32::new(0);
        let name: String = format!(
            "bench_{}_{}",
            process::id(),
            MADE.fetch_add(1, Ordering::Relaxed)
        );
        // Beside the program, since the system's temporary folder may be in memory.
        let folder: TempDir = TempDir::new_in(env::current_exe()?.with_file_name("."))?;
        let address: String = match store {
            Store::Sqlite => folder.path().join(&name).display().to_string(),
            Store::Postgres => {
                let server: String = server()?;
                let mut client: postgres::Client = connect(&server)?;
                for setting in ["fsync", "synchronous_commit"] {
                    let value: String = client
                        .query_one("SELECT current_setting($1)", &[&setting])?
                        .get(0);
                    ensure!(value == "on", "the server has {setting} {value}");
                }
                client.batch_execute(&format!("CREATE DATABASE {name}"))?;
                format!(
                    "{}/{name}",
                    server.rsplit_once('/').context("no database in the URL")?.0
                )
            }
        };
        Ok(Self {
            store,
            address,
            name,
            _folder: folder,
        })
    }

    /// A function that counts, on a connection of its own, the rows `FROM` a table and condition.
    pub fn counter(&self) -> anyhow::Result<Counter> {
        let query = |rows: &str| format!("SELECT count(*) FROM {rows}");
        Ok(match self.store {
            Store::Sqlite => {
                let connection: rusqlite::Connection = rusqlite::Connection::open(&self.address)?;
                Box::new(move |rows| {
                    Ok(connection
                        .query_one(&query(rows), [], |row| row.get::<_, i64>(0))?
                        .try_into()?)
                })
            }
            Store::Postgres => {
                let mut client: postgres::Client = connect(&self.address)?;
                Box::new(move |rows| {
                    Ok(client
                        .query_one(&query(rows), &[])?
                        .get::<_, i64>(0)
                        .try_into()?)
                })
            }
        })
    }

    /// Gives a server the statistics that it would gather by itself in time.
    pub fn analyze(&self) -> anyhow::Result<()> {
        if self.store == Store::Postgres {
            connect(&self.address)?.batch_execute("ANALYZE")?;
        }
        Ok(())
    }

    /// Fails unless there are `expected` of `rows`.
    pub fn expect(&self, expected: u64, rows: &str) -> anyhow::Result<()> {
        let found: u64 = self.counter()?(rows)?;
        ensure!(found == expected, "{found} rows, not {expected}, in {rows}");
        Ok(())
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        // Otherwise its vacuum would run during the next library's turn.
        let remove = || {
            anyhow::Ok(
                connect(&server()?)?
                    .batch_execute(&format!("DROP DATABASE {} (FORCE)", self.name))?,
            )
        };
        if self.store == Store::Postgres
            && let Err(error) = remove()
        {
            eprintln!("could not drop {}: {error:#}", self.name);
        }
    }
}

fn connect(url: &str) -> anyhow::Result<postgres::Client> {
    Ok(postgres::Client::connect(url, postgres::NoTls)?)
}
