//! `wait_idle` returns, and not before the work submitted earlier, and its offspring, is done.

use std::sync::Arc;

use pool_executors::policies::CallerRuns;
use pool_executors::{PoolHandle, ThreadPool};

use crate::tools::*;

models! {
    against_the_first_task: 3,
    against_a_queued_task: 3,
    against_a_handed_over_task: 3,
    against_a_task_that_submits: 2,
    against_a_worker_that_retires: 3,
    against_two_workers_falling_asleep: 2,
    against_a_task_on_its_caller: 3,
    against_a_task_on_its_caller_that_starts_a_worker: 2,
    against_cancel: 2,
    against_shutdown: 2,
}

fn against_the_first_task() {
    submit_and_wait(&cold(fixed(1)));
}

fn against_a_queued_task() {
    submit_and_wait(&asleep(fixed(1), 1));
}

fn against_a_handed_over_task() {
    submit_and_wait(&asleep(hand_off(1), 1));
}

fn against_a_task_that_submits() {
    let (pool, probe): (Arc<ThreadPool>, Probe) = (asleep(fixed(2), 2), Probe::default());
    let (handle, child) = (pool.handle(), probe.task());
    pool.execute(move || handle.execute(child).unwrap())
        .unwrap();
    assert_idle_after(&pool, &probe);
}

fn against_a_worker_that_retires() {
    submit_and_wait(&cold(fixed(0).keep_alive(std::time::Duration::ZERO)));
}

fn against_two_workers_falling_asleep() {
    let (pool, gate) = busy(fixed(2), 2);
    gate.count_down();
    assert!(pool.wait_idle());
    assert_eq!((pool.stats().active, pool.stats().completed), (0, 2));
    conclude();
}

fn against_a_task_on_its_caller() {
    let (pool, gate) = busy(hand_off(1).policy(CallerRuns), 1);
    let (held, probe): (Latch, Probe) = (Latch::new(1), Probe::default());
    let task = probe.around(held.waiting());
    prepare(|| beside(&pool, |pool| pool.execute(task).unwrap()));
    prepare(|| gate.count_down());
    held.count_down();
    assert_idle_after(&pool, &probe);
}

fn against_a_task_on_its_caller_that_starts_a_worker() {
    let fleeting = hand_off(1).core_size(1).core_timeout(true);
    let (pool, gate) = busy(fleeting.policy(CallerRuns), 1);
    let (held, probe): (Latch, Probe) = (Latch::new(1), Probe::default());
    let (handle, wait, child) = (pool.handle(), held.waiting(), probe.task());
    let parent = move || {
        wait();
        handle.execute(child).unwrap();
    };
    prepare(|| beside(&pool, |pool| pool.execute(parent).unwrap()));
    prepare(|| gate.count_down());
    prepare(|| advance(TICK));
    assert_eq!(pool.stats().pool_size, 0);
    held.count_down();
    assert_idle_after(&pool, &probe);
}

fn against_cancel() {
    let (pool, gate) = busy(fixed(1), 1);
    let handle = prepare(|| pool.submit(|| ()).unwrap());
    let other = beside(&pool, |pool| pool.wait_idle());
    gate.count_down();
    both_ways("cancelled", handle.cancel());
    assert!(other.outcome());
}

fn against_shutdown() {
    let (pool, probe): (Arc<ThreadPool>, Probe) = (asleep(fixed(1), 1), Probe::default());
    pool.execute(probe.task()).unwrap();
    beside(&pool, |pool| pool.shutdown());
    assert_idle_after(&pool, &probe);
}

pub(super) fn submit_and_wait(pool: &PoolHandle) {
    let probe: Probe = Probe::default();
    pool.execute(probe.task()).unwrap();
    assert_idle_after(pool, &probe);
}

#[track_caller]
fn assert_idle_after(pool: &PoolHandle, probe: &Probe) {
    assert!(pool.wait_idle());
    probe.assert(true, 1);
    conclude();
}
