//! apalis, tuned for throughput: large batches, and no lock statement for each task.

use apalis::prelude::*;
use apalis_postgres::PostgresStorage;
use apalis_sqlite::SqliteStorage;

use crate::{
    peer::{BATCH, Peer, Pool},
    place::Store,
    workload::{self, Payload},
};

#[derive(Clone)]
pub enum Apalis {
    Sqlite(Box<SqliteStorage<Payload>>),
    Postgres(Box<PostgresStorage<Payload>>),
}

/// The two storages have the same methods, under bounds too long to repeat.
macro_rules! on_either {
    ($apalis:expr, $storage:ident => $body:expr) => {
        match $apalis {
            Apalis::Sqlite($storage) => $body,
            Apalis::Postgres($storage) => $body,
        }
    };
}

impl Peer for Apalis {
    /// Each acknowledgement scans every task that the worker has ever held, so the time grows
    /// with the square of the backlog. The smaller one is in its favour.
    const SQLITE_BACKLOG: u64 = 5_000;

    fn table(store: Store) -> (&'static str, &'static str) {
        let table: &str = if store == Store::Sqlite {
            "Jobs"
        } else {
            "apalis.jobs"
        };
        (table, "status = 'Done'")
    }

    async fn migrate(pool: &Pool) -> anyhow::Result<()> {
        match pool {
            Pool::Sqlite(pool) => SqliteStorage::setup(pool).await?,
            Pool::Postgres(pool) => PostgresStorage::setup(pool).await?,
        }
        Ok(())
    }

    fn new(pool: &Pool) -> anyhow::Result<Self> {
        Ok(match pool {
            Pool::Sqlite(pool) => {
                let config = apalis_sqlite::Config::default()
                    .batch_size(500)
                    .lock_tasks(false);
                Self::Sqlite(Box::new(SqliteStorage::new(pool).with_config(config)))
            }
            Pool::Postgres(pool) => {
                let config = apalis_postgres::Config::default()
                    .batch_size(BATCH)
                    .lock_tasks(false);
                Self::Postgres(Box::new(PostgresStorage::new(pool).with_config(config)))
            }
        })
    }

    async fn submit(&mut self, count: u64) -> anyhow::Result<()> {
        on_either!(self, storage => match count {
            1 => storage.push(Payload { n: 0 }).await?,
            _ => storage.push_bulk(workload::payloads(count).collect()).await?,
        });
        Ok(())
    }

    async fn work(self) -> anyhow::Result<()> {
        on_either!(self, storage => {
            let backend = storage.poll_with_interval(std::time::Duration::from_millis(1));
            WorkerBuilder::new("bench").backend(backend).build(run).run().await?
        });
        Ok(())
    }
}

async fn run(_: Payload) -> Result<(), BoxDynError> {
    workload::run_task();
    Ok(())
}
