//! A submitter that waits for room gets it as soon as there is some, or hears of the shutdown.

use std::pin::pin;
use std::sync::Arc;

use pool_executors::policies::Block;
use pool_executors::{Reason, TaskHandle, ThreadPool};

use crate::tools::*;

models! {
    waiter_against_a_worker_taking_a_task: 3,
    async_waiter_against_a_worker_taking_a_task: 3,
    waiter_against_cancel: 3,
    waiter_against_higher_capacity: 3,
    waiter_against_higher_max: 2,
    waiter_against_shutdown: 3,
    waiter_against_shutdown_now: 2,
    two_waiters_against_two_slots: 2,
    waiter_that_times_out_passes_the_room_on: 3,
    dropped_future_passes_the_room_on: 3,
}

/// A pool whose worker is stuck and whose slot is taken. The queued task will get stuck too, so
/// that a missed notification is not made good when the worker goes idle.
struct Full {
    pool: Arc<ThreadPool>,
    running: Latch,
    queued: Latch,
    handle: TaskHandle<()>,
    late: Probe,
}

fn waiter_against_a_worker_taking_a_task() {
    let full: Full = Full::new();
    full.running.count_down();
    full.pool.execute(full.late.task()).unwrap();
    full.drain(1, 1);
}

fn async_waiter_against_a_worker_taking_a_task() {
    let full: Full = Full::new();
    full.running.count_down();
    block_on(full.pool.submit_async(full.late.task())).unwrap();
    full.drain(1, 1);
}

fn waiter_against_cancel() {
    let full: Full = Full::new();
    let other = beside(&full.handle.canceller(), |it| it.cancel());
    full.pool.execute(full.late.task()).unwrap();
    assert!(other.outcome());
    full.drain(1, 1);
}

fn waiter_against_higher_capacity() {
    wait_against(|pool| pool.tune(|it| it.queue_capacity = Some(2)).unwrap());
}

fn waiter_against_higher_max() {
    wait_against(|pool| pool.resize(1, 2).unwrap());
}

fn waiter_against_shutdown() {
    let full: Full = Full::new();
    let other = beside(&full.pool, |pool| pool.shutdown());
    let reason: Reason = full.pool.execute(full.late.task()).unwrap_err().reason();
    assert_eq!(reason, Reason::ShutDown);
    other.outcome();
    full.drain(0, 1);
}

fn waiter_against_shutdown_now() {
    let full: Full = Full::new();
    let other = beside(&full.pool, |pool| pool.shutdown_now().len());
    let reason: Reason = full.pool.execute(full.late.task()).unwrap_err().reason();
    assert_eq!((reason, other.outcome()), (Reason::ShutDown, 0));
    full.drain(0, 1);
}

fn two_waiters_against_two_slots() {
    let full: Full = Full::new();
    let second: TaskHandle<()> = prepare(|| {
        full.pool.tune(|it| it.queue_capacity = Some(2)).unwrap();
        full.pool.submit(|| ()).unwrap()
    });
    let waiters: [Other<bool>; 2] = [prepare(|| full.waiter()), full.waiter()];
    assert!(full.handle.cancel() && second.cancel());
    assert_eq!(waiters.map(Other::outcome), [true; 2]);
    full.drain(2, 2);
}

fn waiter_that_times_out_passes_the_room_on() {
    let full: Full = Full::new();
    let impatient = prepare(|| {
        beside(&full.pool, |pool| {
            let handle = pool.task().policy(&Block::timeout(TICK)).submit(|| ());
            // It gives back a slot that it won, so the other waiter always gets in.
            handle.is_ok_and(|handle| handle.cancel())
        })
    });
    let patient: Other<bool> = prepare(|| full.waiter());
    advance(TICK);
    full.handle.cancel();
    conclude();
    assert!(patient.outcome());
    full.drain(1, 1);
    both_ways("it got in", impatient.outcome());
}

fn dropped_future_passes_the_room_on() {
    let full: Full = Full::new();
    let (patient, canceller) = {
        let future = pin!(full.pool.submit_async(|| ()));
        assert!(prepare(|| poll_once(future).0.is_pending()));
        let patient: Other<bool> = prepare(|| full.waiter());
        (patient, beside(&full.handle.canceller(), |it| it.cancel()))
    };
    assert!(canceller.outcome() && patient.outcome());
    full.drain(1, 1);
}

fn wait_against(change: fn(Arc<ThreadPool>)) {
    let full: Full = Full::new();
    let other = beside(&full.pool, change);
    full.pool.execute(full.late.task()).unwrap();
    other.outcome();
    full.drain(1, 1);
}

impl Full {
    fn new() -> Self {
        let (pool, running) = busy(one_slot(1).policy(Block::new()), 1);
        let queued: Latch = Latch::new(1);
        Self {
            handle: prepare(|| pool.submit(queued.waiting()).unwrap()),
            pool,
            running,
            queued,
            late: Probe::default(),
        }
    }

    fn waiter(&self) -> Other<bool> {
        let task = self.late.task();
        beside(&self.pool, |pool| pool.execute(task).is_ok())
    }

    #[track_caller]
    fn drain(&self, runs: usize, drops: usize) {
        conclude();
        self.running.count_down();
        self.queued.count_down();
        settle();
        self.late.assert(runs, drops);
    }
}
