//! riverqueue, tuned for throughput.

use std::{convert::Infallible, time::Duration};

use riverqueue::{
    Client, ClientBuilder, Job, QueueConfig, WorkContext, WorkOutcome, Workers,
    migrate::{PostgresMigrator, SqliteMigrator},
};

use crate::{
    peer::{BATCH, Peer, Pool},
    place::Store,
    workload::{self, Payload},
};

#[derive(Clone)]
pub struct River(Client);

impl Peer for River {
    fn table(_: Store) -> (&'static str, &'static str) {
        ("river_job", "state = 'completed'")
    }

    async fn migrate(pool: &Pool) -> anyhow::Result<()> {
        match pool.clone() {
            Pool::Sqlite(pool) => drop(SqliteMigrator::new(pool).migrate_up().await?),
            Pool::Postgres(pool) => drop(PostgresMigrator::new(pool).migrate_up().await?),
        }
        Ok(())
    }

    fn new(pool: &Pool) -> anyhow::Result<Self> {
        let builder: ClientBuilder = match pool.clone() {
            Pool::Sqlite(pool) => Client::builder(pool),
            Pool::Postgres(pool) => Client::builder(pool),
        };
        let mut workers: Workers = Workers::new();
        workers.add_fn(run)?;
        let queue: QueueConfig = QueueConfig::new(BATCH)
            .with_fetch_cooldown(Duration::from_millis(1))
            .with_fetch_poll_interval(Duration::from_millis(10));
        Ok(Self(
            builder.workers(workers).queue("default", queue).build()?,
        ))
    }

    async fn submit(&mut self, count: u64) -> anyhow::Result<()> {
        match count {
            1 => drop(self.0.insert(Payload { n: 0 }).await?),
            _ => drop(self.0.insert_many(workload::payloads(count)).await?),
        }
        Ok(())
    }

    async fn work(self) -> anyhow::Result<()> {
        let _running = self.0.start()?;
        std::future::pending().await
    }
}

async fn run(_: WorkContext, _: Job<Payload>) -> Result<WorkOutcome, Infallible> {
    workload::run_task();
    Ok(WorkOutcome::Complete)
}
