//! The overload policies and the dump, through the public API.

mod compose;
#[cfg(feature = "report")]
mod report;
#[cfg(all(feature = "stacks", target_os = "linux", target_arch = "x86_64"))]
mod stacks;

use std::ops::Deref;

use pool_core::{PoolBuilder, RejectionPolicy, ThreadPool};
use pool_queues::LinkedQueue;
use pool_testkit::Latch;

/// A pool whose one worker is held and whose one slot is taken, until it is dropped.
struct Full {
    pool: ThreadPool,
    gate: Latch,
}

impl Full {
    fn new(name: &str, policy: impl RejectionPolicy) -> Self {
        Self::with(|pool| pool.name(name).policy(policy))
    }

    fn with(describe: impl FnOnce(PoolBuilder) -> PoolBuilder) -> Self {
        let pool = describe(ThreadPool::builder(LinkedQueue::bounded(1)).core_size(1));
        let (pool, gate, started) = (pool.build().unwrap(), Latch::new(1), Latch::new(1));
        let (held, starting) = (gate.clone(), started.clone());
        let hold = move || {
            starting.count_down();
            held.wait();
        };
        pool.task().name("holder").execute(hold).unwrap();
        started.wait();
        pool.execute(|| ()).unwrap();
        Self { pool, gate }
    }
}

impl Deref for Full {
    type Target = ThreadPool;

    fn deref(&self) -> &ThreadPool {
        &self.pool
    }
}

impl Drop for Full {
    fn drop(&mut self) {
        self.gate.count_down();
    }
}
