//! Exhausts a pool whose tasks wait for a database, and shows what its operator would see.

use std::sync::{Arc, Barrier, RwLock, mpsc};
use std::thread;
use std::time::Duration;

use pool_core::{Rejected, ThreadPool};
use pool_policies::AbortWithReport;
use pool_queues::LinkedQueue;

const WORKERS: usize = 4;
const BACKLOG: usize = 8;

/// A migration holds this for writing.
static DATABASE: RwLock<u64> = RwLock::new(42);

#[inline(never)]
fn wait_for_database() -> u64 {
    DATABASE.read().map_or(0, |rows| *rows)
}

#[inline(never)]
fn handle_order(order: usize) {
    let rows: u64 = wait_for_database();
    tracing::debug!("order {order} read {rows} rows");
}

fn main() -> anyhow::Result<()> {
    tracing_subscriber::fmt().with_target(false).init();
    let (dumped, dump) = mpsc::channel::<()>();
    let pool: ThreadPool = ThreadPool::builder(LinkedQueue::bounded(BACKLOG))
        .name("orders")
        .core_size(WORKERS)
        .policy(AbortWithReport::new().listener(move |_| _ = dumped.send(())))
        .build()?;
    let submit = |order: usize, started: Option<Arc<Barrier>>| -> Result<(), Rejected> {
        pool.task().name(format!("order {order}")).execute(move || {
            started.map(|it| it.wait());
            handle_order(order);
        })
    };

    let migration = DATABASE.write();
    let started: Arc<Barrier> = Arc::new(Barrier::new(WORKERS + 1));
    (0..WORKERS).try_for_each(|order| submit(order, Some(Arc::clone(&started))))?;
    started.wait();
    thread::sleep(Duration::from_millis(300));
    let rejected: usize = (WORKERS..100_000)
        .filter(|&it| submit(it, None).is_err())
        .count();

    dump.recv()?;
    drop(migration);
    pool.wait_idle();
    println!(
        "The migration is over, after {rejected} rejections: {}",
        pool.stats()
    );
    Ok(())
}
