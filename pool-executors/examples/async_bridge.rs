//! An async service hands its CPU work to a small bounded pool. A burst of requests awaits room in
//! the queue, and the runtime's one thread goes on ticking meanwhile.
//!
//! ```text
//! cargo run --release -p pool-executors --example async_bridge
//! ```

use std::time::Duration;

use pool_executors::queues::LinkedQueue;
use pool_executors::{PoolHandle, TaskHandle, ThreadPool};
use sha2::{Digest, Sha256};
use tokio::task::JoinSet;
use tokio::time::Interval;

const REQUESTS: u32 = 24;
const ROUNDS: u32 = 3000;
const TIME_LIMIT: Duration = Duration::from_secs(30);

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let pool: ThreadPool = ThreadPool::builder(LinkedQueue::bounded(4))
        .name("hashing")
        .core_size(2)
        .build()?;

    let mut requests: JoinSet<anyhow::Result<String>> = JoinSet::new();
    for id in 0..REQUESTS {
        requests.spawn(serve(pool.handle(), id));
    }

    let mut heartbeat: Interval = tokio::time::interval(Duration::from_millis(1));
    let mut beats: u32 = 0;
    while !requests.is_empty() {
        tokio::select! {
            Some(response) = requests.join_next() => println!("{}", response??),
            _ = heartbeat.tick() => beats += 1,
        }
    }

    // Dropping a pool that has not terminated would block this thread until it had.
    pool.shutdown();
    pool.terminated().await;
    let served: u64 = pool.stats().completed;
    println!("served {served} requests, and the runtime ticked {beats} times meanwhile");
    Ok(())
}

async fn serve(pool: PoolHandle, id: u32) -> anyhow::Result<String> {
    let task: TaskHandle<[u8; 32]> = pool
        .task()
        .name(format!("request {id}"))
        .timeout(TIME_LIMIT)
        .submit_async(move || hash_chain(&id.to_be_bytes()))
        .await?;
    let [a, b, c, d, ..] = task.await?;
    Ok(format!(
        "request {id:2}: {:08x}",
        u32::from_be_bytes([a, b, c, d])
    ))
}

fn hash_chain(seed: &[u8]) -> [u8; 32] {
    let first: [u8; 32] = Sha256::digest(seed).into();
    (1..ROUNDS).fold(first, |hash, _| Sha256::digest(hash).into())
}
