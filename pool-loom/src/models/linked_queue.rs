//! `LinkedQueue` by itself. Its segments hold two tasks here, so that a model reaches the seams.

use std::sync::{Arc, Mutex};

use pool_executors::queues::LinkedQueue;
use pool_executors::{Task, TaskKey, ThreadPool, WorkQueue};

use crate::tools::*;

models! {
    order_holds_across_segments: 4,
    two_consumers_share_the_tasks: 4,
    two_producers_share_the_last_slot: 4,
    offer_against_poll_at_the_bound: 4,
    offer_against_close: 4,
    offer_against_lower_capacity: 4,
    len_against_offer_and_poll: 4,
    remove_against_poll: 4,
}

/// A queue of numbered tasks.
#[derive(Clone)]
struct Numbers {
    queue: Arc<LinkedQueue>,
    /// The tasks that have run, in order.
    log: Arc<Mutex<Vec<usize>>>,
}

fn order_holds_across_segments() {
    let numbers: Numbers = Numbers::new(8, 1);
    let producer = beside(&numbers, |it| (1..5).all(|number| it.offer(number)));
    assert!(numbers.poll());
    both_ways("found", numbers.poll());
    numbers.poll();
    assert!(producer.outcome());
    assert_eq!(numbers.drain(), [0, 1, 2, 3, 4]);
}

fn two_consumers_share_the_tasks() {
    let numbers: Numbers = Numbers::new(8, 3);
    let consumers = [(); 2].map(|()| beside(&numbers, |it| it.poll()));
    assert!(numbers.offer(3) && numbers.poll());
    assert_eq!(consumers.map(Other::outcome), [true; 2]);
    assert_eq!(numbers.queue.len(), 1);
    assert_eq!(numbers.drain(), [0, 1, 2, 3]);
}

fn two_producers_share_the_last_slot() {
    let numbers: Numbers = Numbers::new(2, 1);
    let other = beside(&numbers, |it| it.offer(1));
    assert_ne!(both_ways("won", numbers.offer(1)), other.outcome());
    assert_eq!(numbers.drain(), [0, 1]);
}

fn offer_against_poll_at_the_bound() {
    let numbers: Numbers = Numbers::new(1, 1);
    let consumer = beside(&numbers, |it| it.poll());
    let accepted: usize = (0..2).filter(|_| numbers.offer(1)).count();
    assert!(consumer.outcome() && accepted <= 1);
    assert_eq!(numbers.offer(1), !both_ways("accepted", accepted == 1));
    assert_eq!(numbers.drain(), [0, 1]);
}

fn offer_against_close() {
    let numbers: Numbers = Numbers::new(8, 1);
    let producer = beside(&numbers, |it| it.offer(1));
    numbers.queue.close();
    let last_len: usize = numbers.queue.len();
    let is_accepted: bool = both_ways("accepted", producer.outcome());
    assert_eq!(last_len, 1 + usize::from(is_accepted));
    assert_eq!(numbers.drain().len(), last_len);
}

fn offer_against_lower_capacity() {
    let numbers: Numbers = Numbers::new(8, 1);
    let producer = beside(&numbers, |it| it.offer(1));
    numbers.queue.set_capacity(Some(1)).unwrap();
    let last_len: usize = numbers.queue.len();
    both_ways("accepted", producer.outcome());
    assert_eq!(numbers.drain().len(), last_len);
}

fn len_against_offer_and_poll() {
    let numbers: Numbers = Numbers::new(8, 0);
    beside(&numbers, |it| it.offer(0));
    beside(&numbers, |it| it.poll());
    let len: usize = numbers.queue.len();
    assert!(len <= 1, "{len}");
    both_ways("empty", len == 0);
}

/// The task to be removed passes from the open segment to a sealed one and to the head.
fn remove_against_poll() {
    let numbers: Numbers = Numbers::new(8, 2);
    let pool: Arc<ThreadPool> = cold(ThreadPool::builder(Lent(numbers.clone())).core_size(1));
    let gate: Latch = Latch::new(1);
    prepare(|| pool.execute(gate.waiting()).unwrap());
    let handle = prepare(|| pool.submit(|| ()).unwrap());
    let other = beside(&numbers, |it| {
        it.offer(2) && it.offer(3) && (0..3).all(|_| it.poll())
    });
    let is_cancelled: bool = both_ways("cancelled", handle.cancel());
    assert!(other.outcome());
    assert_eq!(handle.join().is_err(), is_cancelled);
    assert!(matches!(numbers.queue.len(), 1 | 2));
    assert_eq!(numbers.drain(), [0, 1, 2, 3]);
    gate.count_down();
}

impl Numbers {
    fn new(capacity: usize, len: usize) -> Self {
        let numbers: Self = Self {
            queue: Arc::new(LinkedQueue::bounded(capacity)),
            log: Arc::default(),
        };
        assert!(prepare(|| (0..len).all(|number| numbers.offer(number))));
        numbers
    }

    fn offer(&self, number: usize) -> bool {
        let log: Arc<Mutex<Vec<usize>>> = self.log.clone();
        let task: Task = Task::new(move || log.lock().unwrap().push(number));
        self.queue.offer(task).is_ok()
    }

    /// No thread switch comes between taking a task and logging it.
    fn poll(&self) -> bool {
        self.queue.poll().map(Task::run).is_some()
    }

    fn drain(&self) -> Vec<usize> {
        while self.poll() {}
        assert!(self.queue.is_empty());
        self.log.lock().unwrap().clone()
    }
}

/// Lets a pool use the queue too, since only a pool can make the key that `remove` takes.
struct Lent(Numbers);

impl WorkQueue for Lent {
    fn offer(&self, task: Task) -> Result<(), Task> {
        self.0.queue.offer(task)
    }

    fn poll(&self) -> Option<Task> {
        self.0.queue.poll()
    }

    fn remove(&self, key: TaskKey<'_>) -> Option<Task> {
        let found: Option<Task> = self.0.queue.remove(key);
        // One that was not found must have been polled, and so must the two ahead of it.
        assert!(found.is_some() || self.0.log.lock().unwrap().len() == 2);
        found
    }

    fn close(&self) {
        self.0.queue.close();
    }

    fn len(&self) -> usize {
        self.0.queue.len()
    }

    fn capacity(&self) -> Option<usize> {
        self.0.queue.capacity()
    }
}
