//! The engine relies on no ordering of a queue's. `LinkedQueue`'s locks would hide it if it did.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use pool_core::__private::sync::atomic::AtomicUsize;
use pool_executors::policies::Block;
use pool_executors::{PoolBuilder, Task, ThreadPool, WorkQueue};

use super::{idle, retire, shutdown};
use crate::tools::*;

models! {
    submit_against_shutdown: 2,
    submit_against_shutdown_now: 2,
    submit_against_last_time_out: 3,
    wait_idle_against_a_queued_task: 3,
    waiter_against_a_worker_waking: 3,
}

const CLOSED: usize = 1 << 8;

/// A queue of one slot, of which loom sees only relaxed operations on one word.
#[derive(Default)]
struct Loose {
    /// The length, and `CLOSED`.
    word: AtomicUsize,
    tasks: Mutex<VecDeque<Task>>,
}

fn submit_against_shutdown() {
    shutdown::race(&asleep(loose(1), 1), shutdown::graceful);
}

fn submit_against_shutdown_now() {
    shutdown::race(&asleep(loose(1), 1), ThreadPool::shutdown_now);
}

fn submit_against_last_time_out() {
    retire::submit_while_retiring(loose(0));
}

fn wait_idle_against_a_queued_task() {
    idle::submit_and_wait(&asleep(loose(1), 1));
}

fn waiter_against_a_worker_waking() {
    let stuck: Latch = Latch::new(1);
    let pool: Arc<ThreadPool> = asleep(loose(1).policy(Block::new()), 1);
    pool.execute(stuck.waiting()).unwrap();
    pool.execute(|| ()).unwrap();
    conclude();
    stuck.count_down();
}

fn loose(workers: usize) -> PoolBuilder {
    sized(ThreadPool::builder(Loose::default()), workers)
}

impl WorkQueue for Loose {
    fn offer(&self, task: Task) -> Result<(), Task> {
        if self.word.compare_exchange(0, 1, Relaxed, Relaxed).is_err() {
            return Err(task);
        }
        self.tasks.lock().unwrap().push_back(task);
        Ok(())
    }

    fn poll(&self) -> Option<Task> {
        let take = |word: usize| (word & !CLOSED > 0).then(|| word - 1);
        self.word.fetch_update(Relaxed, Relaxed, take).ok()?;
        self.tasks.lock().unwrap().pop_front()
    }

    fn close(&self) {
        self.word.fetch_or(CLOSED, Relaxed);
    }

    fn len(&self) -> usize {
        self.word.load(Relaxed) % CLOSED
    }

    fn capacity(&self) -> Option<usize> {
        Some(1)
    }
}
