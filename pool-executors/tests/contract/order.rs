//! The promise of an ordered pool.

use std::sync::mpsc;

use pool_executors::queues::LinkedQueue;
use pool_executors::{Growth, Task, ThreadPool, WorkQueue};
use pool_testkit::{Latch, watchdog};

/// Holds a worker at the start of its first poll.
struct Held {
    queue: LinkedQueue,
    polling: Latch,
    gate: Latch,
}

impl WorkQueue for Held {
    fn offer(&self, task: Task) -> Result<(), Task> {
        self.queue.offer(task)
    }

    fn poll(&self) -> Option<Task> {
        self.polling.count_down();
        self.gate.wait();
        self.queue.poll()
    }

    fn close(&self) {
        self.queue.close();
    }

    fn len(&self) -> usize {
        self.queue.len()
    }

    fn is_empty(&self) -> bool {
        self.polling.is_open() && self.queue.is_empty()
    }

    fn capacity(&self) -> Option<usize> {
        self.queue.capacity()
    }
}

#[test]
fn tasks_that_come_while_the_worker_looks_keep_their_order() {
    let _watchdog = watchdog();
    for growth in [Growth::QueueFirst, Growth::ThreadsFirst] {
        let (polling, gate) = (Latch::new(1), Latch::new(1));
        let queue = Held {
            queue: LinkedQueue::bounded(8),
            polling: polling.clone(),
            gate: gate.clone(),
        };
        let pool = ThreadPool::builder(queue)
            .ordered()
            .growth(growth)
            .build()
            .unwrap();
        pool.execute(|| ()).unwrap();
        polling.wait();
        let (sender, order) = mpsc::channel();
        for number in 0..2 {
            let sender = sender.clone();
            pool.execute(move || sender.send(number).unwrap()).unwrap();
        }
        gate.count_down();
        drop((pool, sender));
        assert_eq!(order.iter().collect::<Vec<_>>(), [0, 1], "{growth:?}");
    }
}
