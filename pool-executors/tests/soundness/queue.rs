//! The linked queue's rows of slots, and its lock.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};
use std::thread;

use pool_executors::queues::LinkedQueue;
use pool_executors::{Task, WorkQueue};
use pool_testkit::{Probe, watchdog};

use crate::{Bomb, stuck};

/// Enough to fill several segments.
const TASKS: usize = 900;

#[test]
fn removing_from_every_part_of_the_queue_keeps_the_rest_in_order() {
    let _watch = watchdog();
    for step in [2, 9, 300] {
        let ((pool, gate), log) = (stuck(), Arc::new(Mutex::new(Vec::new())));
        let submit = |number: usize| {
            let log = log.clone();
            pool.submit(move || log.lock().unwrap().push(number))
        };
        let handles: Vec<_> = (0..TASKS).map(|number| submit(number).unwrap()).collect();
        // A stride that reaches every task, in no order.
        for number in (0..TASKS).map(|index| index * 7 % TASKS) {
            assert!(number % step == 0 || handles[number].cancel());
        }
        gate.count_down();
        drop(pool);
        assert_eq!(
            *log.lock().unwrap(),
            Vec::from_iter((0..TASKS).step_by(step))
        );
    }
}

#[test]
fn producers_and_consumers_pass_each_task_once() {
    let _watch = watchdog();
    let (queue, probe) = (LinkedQueue::unbounded(), Probe::new());
    thread::scope(|threads| {
        for _ in 0..3 {
            threads
                .spawn(|| (0..TASKS).for_each(|_| queue.offer(Task::new(probe.task())).unwrap()));
            threads.spawn(|| {
                let tasks = std::iter::repeat_with(|| queue.poll()).flatten();
                tasks.take(TASKS).for_each(Task::run);
            });
        }
    });
    assert_eq!(probe.counts(), (3 * TASKS, 3 * TASKS));
}

#[test]
fn a_dropped_queue_drops_each_task_once_although_one_panics() {
    let (queue, probe) = (LinkedQueue::unbounded(), Probe::new());
    for number in 0..TASKS {
        let (token, bomb) = (probe.token(), (number == 20).then(|| Bomb(())));
        queue.offer(Task::new(|| drop((token, bomb)))).unwrap();
    }
    (0..10).for_each(|_| drop(queue.poll()));
    assert!(catch_unwind(AssertUnwindSafe(|| drop(queue))).is_err());
    assert_eq!(probe.counts(), (0, TASKS));
}
