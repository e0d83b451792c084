//! The workloads, for a library that runs on tokio and sqlx.

use std::{
    thread,
    time::{Duration, Instant},
};

use anyhow::ensure;
use sqlx::{
    PgPool, SqlitePool,
    postgres::PgPoolOptions,
    sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous},
};
use tokio::{runtime::Runtime, task::JoinHandle};

use crate::{
    place::{Place, Store},
    workload::{self, BACKLOG, BULK, SUBMIT_TIME, Workload},
};

/// How many tasks a peer fetches at once: twice pool-durable's default.
pub const BATCH: usize = 2_000;

#[derive(Clone)]
pub enum Pool {
    Sqlite(SqlitePool),
    Postgres(PgPool),
}

pub trait Peer: Clone + Send + 'static {
    /// The table of tasks, and the condition on those that are done.
    fn table(store: Store) -> (&'static str, &'static str);

    /// How many tasks it drains from SQLite.
    const SQLITE_BACKLOG: u64 = BACKLOG;

    async fn migrate(pool: &Pool) -> anyhow::Result<()>;

    fn new(pool: &Pool) -> anyhow::Result<Self>;

    /// Stores `count` tasks in one call.
    fn submit(&mut self, count: u64) -> impl Future<Output = anyhow::Result<()>> + Send;

    /// Runs tasks until the runtime is dropped.
    fn work(self) -> impl Future<Output = anyhow::Result<()>> + Send;
}

pub fn measure<P: Peer>(place: &Place, workload: Workload) -> anyhow::Result<f64> {
    let runtime: Runtime = Runtime::new()?;
    let mut peer: P = runtime.block_on(async {
        // On connections of its own, since apalis turns `synchronous` off on one of them.
        P::migrate(&connect(place, 1).await?).await?;
        // SQLite has one write lock, which more connections would only fight over.
        let connections: u32 = if place.store == Store::Sqlite { 1 } else { 16 };
        P::new(&connect(place, connections).await?)
    })?;
    let (table, done) = P::table(place.store);

    let Some((submitters, per_call)) = workload.submitters() else {
        let backlog: u64 = match place.store {
            Store::Sqlite => P::SQLITE_BACKLOG,
            Store::Postgres => BACKLOG,
        };
        for _ in 0..backlog / BULK {
            runtime.block_on(peer.submit(BULK))?;
        }
        place.analyze()?;
        let mut count = place.counter()?;
        let started: Instant = Instant::now();
        let worker: JoinHandle<anyhow::Result<()>> = runtime.spawn(peer.work());
        workload::await_runs(backlog)?;
        loop {
            // Read first, so that the peer is not charged for the last count.
            let rate: f64 = workload::rate(backlog, started);
            if count(&format!("{table} WHERE {done}"))? == backlog {
                return Ok(rate);
            }
            ensure!(
                !worker.is_finished(),
                "the worker ended: {:?}",
                runtime.block_on(worker)
            );
            thread::sleep(Duration::from_millis(20));
        }
    };
    let started: Instant = Instant::now();
    let submitter = |mut peer: P| async move {
        let mut tasks: u64 = 0;
        while started.elapsed() < SUBMIT_TIME {
            peer.submit(per_call).await?;
            tasks += per_call;
        }
        anyhow::Ok(tasks)
    };
    let spawned = (0..submitters).map(|_| runtime.spawn(submitter(peer.clone())));
    let counts: Vec<anyhow::Result<u64>> =
        runtime.block_on(futures::future::try_join_all(spawned))?;
    let tasks: u64 = counts.into_iter().sum::<anyhow::Result<u64>>()?;
    let rate: f64 = workload::rate(tasks, started);
    place.expect(tasks, table)?;
    Ok(rate)
}

/// Opens every connection now, so that none is made during the run.
async fn connect(place: &Place, connections: u32) -> anyhow::Result<Pool> {
    Ok(match place.store {
        Store::Sqlite => {
            let file: SqliteConnectOptions = SqliteConnectOptions::new()
                .filename(&place.address)
                .create_if_missing(true)
                .journal_mode(SqliteJournalMode::Wal)
                .synchronous(SqliteSynchronous::Full)
                .pragma("fullfsync", "1")
                .pragma("temp_store", "MEMORY")
                .pragma("cache_size", "64000")
                .busy_timeout(Duration::from_secs(30));
            let pool: SqlitePoolOptions = SqlitePoolOptions::new().test_before_acquire(false);
            Pool::Sqlite(
                pool.min_connections(connections)
                    .max_connections(connections)
                    .connect_with(file)
                    .await?,
            )
        }
        Store::Postgres => {
            let pool: PgPoolOptions = PgPoolOptions::new().test_before_acquire(false);
            Pool::Postgres(
                pool.min_connections(connections)
                    .max_connections(connections)
                    .connect(&place.address)
                    .await?,
            )
        }
    })
}
