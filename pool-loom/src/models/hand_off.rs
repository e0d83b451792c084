//! Credits: a pool that hands tasks over, or grows before it queues, knows which workers are free.

use std::sync::Arc;

use pool_executors::policies::Block;
use pool_executors::{Growth, PoolBuilder, Reason, ThreadPool};

use super::{retire, wake};
use crate::tools::*;

models! {
    submit_after_join_is_never_refused: 2,
    two_submitters_share_one_free_worker: 3,
    submit_against_time_out: 3,
    two_tasks_meet: 2,
    waiter_against_the_end_of_a_task: 2,
    waiter_against_the_end_of_a_task_and_retirement: 2,
    submit_against_lower_max: 2,
    threads_first_submit_against_time_out: 3,
    threads_first_tasks_meet_against_time_out: 2,
    threads_first_cancel_returns_one_credit: 3,
}

fn submit_after_join_is_never_refused() {
    let pool: Arc<ThreadPool> = cold(hand_off(1));
    for number in 0..2 {
        assert_eq!(pool.submit(move || number).unwrap().join().unwrap(), number);
    }
    conclude();
}

fn two_submitters_share_one_free_worker() {
    let shared: (Arc<ThreadPool>, Latch) = (asleep(hand_off(1), 1), Latch::new(1));
    let refusal = |(pool, gate): (Arc<ThreadPool>, Latch)| {
        pool.execute(gate.waiting()).err().map(|it| it.reason())
    };
    let other = beside(&shared, refusal);
    let (mine, theirs) = (refusal(shared.clone()), other.outcome());
    assert_eq!(mine.xor(theirs), Some(Reason::Full));
    assert_eq!(shared.0.stats().active, 1);
    both_ways("this one lost", mine.is_some());
    shared.1.count_down();
}

fn submit_against_time_out() {
    retire::submit_while_retiring(hand_off(1));
}

fn two_tasks_meet() {
    wake::meet(&asleep(hand_off(2), 2), 2);
}

fn waiter_against_the_end_of_a_task() {
    wait_for_the_worker(hand_off(1));
}

fn waiter_against_the_end_of_a_task_and_retirement() {
    wait_for_the_worker(hand_off(1).keep_alive(std::time::Duration::ZERO));
}

fn submit_against_lower_max() {
    let (pool, probe) = (asleep(hand_off(2), 2), Probe::default());
    pool.resize(0, 1).unwrap();
    pool.execute(probe.task()).unwrap();
    conclude();
    probe.assert(true, 1);
    assert_eq!(pool.stats().pool_size, 1);
}

fn threads_first_submit_against_time_out() {
    retire::submit_while_retiring(threads_first(1));
}

fn threads_first_tasks_meet_against_time_out() {
    let pool: Arc<ThreadPool> = asleep(threads_first(2), 1);
    advance(TICK);
    wake::meet(&pool, 2);
}

/// With a credit too few the worker could not retire. With one too many the pool would not grow.
fn threads_first_cancel_returns_one_credit() {
    let (pool, gate) = busy(threads_first(1), 1);
    let handle = prepare(|| pool.submit(|| ()).unwrap());
    gate.count_down();
    both_ways("cancelled", handle.cancel());
    conclude();
    advance(TICK);
    settle();
    assert_eq!(pool.stats().pool_size, 0);
    pool.resize(0, 2).unwrap();
    wake::meet(&pool, 2);
}

fn threads_first(max_size: usize) -> PoolBuilder {
    fixed(0).max_size(max_size).growth(Growth::ThreadsFirst)
}

fn wait_for_the_worker(builder: PoolBuilder) {
    let ((pool, gate), probe) = (busy(builder.policy(Block::new()), 1), Probe::default());
    gate.count_down();
    pool.execute(probe.task()).unwrap();
    conclude();
    probe.assert(true, 1);
}
