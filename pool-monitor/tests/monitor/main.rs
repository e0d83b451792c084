//! The monitor and live settings, through the public API.

mod advice;
mod alarms;
mod live;
mod metrics;

use std::time::Duration;

use pool_core::{PoolBuilder, PoolHandle, ThreadPool};
use pool_monitor::{Monitor, MonitorBuilder};
use pool_queues::LinkedQueue;
use pool_testkit::Latch;

/// Keeps workers busy until it is dropped.
struct Hold(Latch);

impl Hold {
    fn new(pool: &PoolHandle, workers: usize) -> Self {
        let (gate, started) = (Latch::new(1), Latch::new(workers));
        for _ in 0..workers {
            let (gate, started) = (gate.clone(), started.clone());
            let hold = move || {
                started.count_down();
                gate.wait();
            };
            pool.task().name("holder").execute(hold).unwrap();
        }
        started.wait();
        Self(gate)
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.0.count_down();
    }
}

/// A monitor that makes rounds only when told to.
fn manual() -> MonitorBuilder {
    Monitor::builder().period(Duration::MAX)
}

fn api(workers: usize, capacity: usize) -> PoolBuilder {
    let builder = ThreadPool::builder(LinkedQueue::bounded(capacity));
    builder.name("api").core_size(workers)
}
