//! A pool comes to rest at the size that its settings ask for, whatever they raced with.

use std::sync::Arc;

use pool_executors::{Growth, NewThread, PoolBuilder, ThreadPool};

use crate::tools::*;

models! {
    two_time_outs_stop_at_the_core_size: 3,
    higher_core_against_time_out: 3,
    lower_core_against_falling_asleep: 3,
    lower_core_against_time_out: 2,
    lower_max_against_falling_asleep: 2,
    higher_max_against_a_surplus_worker_retiring: 2,
    shorter_keep_alive_against_falling_asleep: 3,
    extra_worker_against_falling_asleep: 3,
    time_out_called_off_against_another: 2,
    two_extra_workers_start_together: 2,
    higher_core_against_submit: 2,
    higher_max_against_threads_first_submit: 2,
}

fn two_time_outs_stop_at_the_core_size() {
    let pool: Arc<ThreadPool> = asleep(elastic(1), 2);
    advance(TICK);
    assert_rests_at(&pool, 1);
}

fn higher_core_against_time_out() {
    let pool: Arc<ThreadPool> = asleep(fixed(0), 1);
    advance(TICK);
    pool.resize(1, 1).unwrap();
    // Whoever is still here once the core size has risen stays.
    let handle = pool.submit(|| ()).unwrap();
    assert_rests_at(&pool, 1);
    assert!(handle.is_done());
}

fn lower_core_against_falling_asleep() {
    let (pool, gate) = busy(fixed(1), 1);
    gate.count_down();
    pool.resize(0, 1).unwrap();
    assert_rests_at(&pool, 0);
}

fn lower_core_against_time_out() {
    let pool: Arc<ThreadPool> = asleep(elastic(1), 2);
    advance(TICK);
    pool.resize(0, 2).unwrap();
    assert_rests_at(&pool, 0);
}

fn lower_max_against_falling_asleep() {
    let (pool, gate) = busy(fixed(2), 2);
    gate.count_down();
    pool.resize(1, 1).unwrap();
    conclude();
    assert_eq!(pool.stats().pool_size, 1);
}

/// The second task needs a second worker, be it the old one or a new one.
fn higher_max_against_a_surplus_worker_retiring() {
    let (pool, latch): (Arc<ThreadPool>, Latch) = (cold(fixed(2)), Latch::new(2));
    prepare(|| pool.execute(latch.meeting()).unwrap());
    prepare(|| pool.execute(|| ()).unwrap());
    pool.resize(1, 1).unwrap();
    pool.resize(2, 2).unwrap();
    pool.execute(latch.meeting()).unwrap();
    conclude();
    latch.wait();
}

fn shorter_keep_alive_against_falling_asleep() {
    let (pool, gate) = busy(fixed(0).keep_alive(TICK * 100), 1);
    gate.count_down();
    pool.tune(|settings| settings.keep_alive = TICK).unwrap();
    assert_rests_at(&pool, 0);
}

/// The first worker lies down within the core size, and must retire as the second stays busy.
fn extra_worker_against_falling_asleep() {
    let ((pool, gate), stuck) = (busy(elastic(1), 1), Latch::new(1));
    gate.count_down();
    pool.execute(stuck.waiting()).unwrap();
    conclude();
    both_ways("it grew", pool.stats().pool_size == 2);
    assert_rests_at(&pool, 1);
    stuck.count_down();
}

/// One worker half leaves and stays for a task. The other must not take that for the core size.
fn time_out_called_off_against_another() {
    let (pool, stuck) = (asleep(elastic(1), 2), Latch::new(1));
    advance(TICK);
    pool.execute(stuck.waiting()).unwrap();
    assert_rests_at(&pool, 1);
    stuck.count_down();
}

/// The size goes past the core size by two at once, and the first worker must still hear of it.
fn two_extra_workers_start_together() {
    let ((pool, gate), go, stuck) = (
        busy(elastic(1).max_size(3), 1),
        Latch::new(1),
        Latch::new(1),
    );
    // The first worker falls asleep while both submitters are in the factory.
    pool.set_thread_factory(move |thread: &NewThread<'_>| {
        if thread.number == 3 {
            prepare(|| gate.count_down());
            go.count_down();
        }
        go.wait();
        Ok(thread.builder())
    });
    let task = stuck.waiting();
    let other = prepare(|| beside(&pool, |pool| pool.execute(task).unwrap()));
    pool.execute(stuck.waiting()).unwrap();
    other.outcome();
    assert_rests_at(&pool, 2);
    stuck.count_down();
}

fn higher_core_against_submit() {
    grow_while_submitting(fixed(1), 2);
}

fn higher_max_against_threads_first_submit() {
    grow_while_submitting(elastic(1).max_size(1), 1);
}

/// The one worker is stuck, so the task runs only if one of the two threads starts another.
fn grow_while_submitting(builder: PoolBuilder, core_size: usize) {
    let ((pool, gate), probe) = (busy(builder, 1), Probe::default());
    let other = beside(&pool, move |pool| pool.resize(core_size, 2).unwrap());
    pool.execute(probe.task()).unwrap();
    other.outcome();
    probe.assert(true, 1);
    gate.count_down();
}

fn elastic(core_size: usize) -> PoolBuilder {
    fixed(core_size).max_size(2).growth(Growth::ThreadsFirst)
}

#[track_caller]
fn assert_rests_at(pool: &ThreadPool, workers: usize) {
    conclude();
    advance(TICK);
    settle();
    assert_eq!(pool.stats().pool_size, workers);
}
