//! Whoever removes the last obstacle ends the pool, once, and no thread outlasts the wait for it.

use std::sync::Arc;
use std::time::Duration;

use pool_core::__private::sync::control::threads_alive;
use pool_executors::{PoolBuilder, PoolHandle, ThreadPool};

use crate::tools::*;

models! {
    shutdown_against_falling_asleep: 2,
    two_workers_leave_together: 1,
    shutdown_against_shutdown_now: 2,
    shutdown_against_time_out: 2,
    shutdown_against_a_failing_start: 3,
    shutdown_against_prestart: 2,
    shutdown_against_cancel: 2,
    shutdown_against_the_timer_starting: 2,
    two_waiters: 2,
    async_waiter: 2,
    drop_on_a_worker: 3,
}

fn shutdown_against_falling_asleep() {
    end_while_busy(1);
}

fn two_workers_leave_together() {
    end_while_busy(2);
}

fn shutdown_against_shutdown_now() {
    let (builder, ends) = counted(fixed(1));
    let pool: Arc<ThreadPool> = asleep(builder, 1);
    shut_down_beside(&pool, &ends, |pool| drop(pool.shutdown_now()));
}

fn shutdown_against_time_out() {
    let (builder, ends) = counted(fixed(0));
    let pool: Arc<ThreadPool> = asleep(builder, 1);
    advance(TICK);
    pool.shutdown();
    await_the_end(&pool, &ends);
}

fn shutdown_against_a_failing_start() {
    let (builder, ends) = counted(fixed(1).thread_factory(refusing(1..2)));
    shut_down_beside(&cold(builder), &ends, |pool| {
        pool.execute(|| ()).unwrap_err();
    });
}

fn shutdown_against_prestart() {
    let (builder, ends) = counted(fixed(1));
    shut_down_beside(&cold(builder), &ends, |pool| {
        both_ways("started", pool.prestart(1).unwrap() == 1);
    });
}

fn shutdown_against_cancel() {
    let (builder, ends) = counted(fixed(1));
    let (pool, gate) = busy(builder, 1);
    let handle = prepare(|| pool.submit(|| ()).unwrap());
    gate.count_down();
    shut_down_beside(&pool, &ends, move |_| {
        both_ways("cancelled", handle.cancel());
    });
}

fn shutdown_against_the_timer_starting() {
    let (builder, ends) = counted(fixed(1));
    shut_down_beside(&cold(builder), &ends, |pool| {
        both_ways("accepted", pool.task().timeout(TICK).execute(|| ()).is_ok());
    });
}

fn two_waiters() {
    let (pool, gate) = busy(fixed(1), 1);
    prepare(|| pool.shutdown());
    let wait = |pool: Arc<ThreadPool>| {
        assert!(pool.await_termination(Duration::MAX));
        threads_alive()
    };
    let other = beside(&pool, wait);
    gate.count_down();
    assert!(wait(pool.clone()) <= 2);
    assert_eq!(other.outcome(), 2);
}

fn async_waiter() {
    let (pool, gate) = busy(fixed(1), 1);
    gate.count_down();
    pool.shutdown();
    block_on(pool.terminated());
    assert_eq!(threads_alive(), 1);
    conclude();
}

fn drop_on_a_worker() {
    let (builder, ends) = counted(fixed(1));
    let pool: Arc<ThreadPool> = cold(builder);
    let handle: PoolHandle = pool.handle();
    handle.execute(|| drop(pool)).unwrap();
    await_the_end(&handle, &ends);
}

fn counted(builder: PoolBuilder) -> (PoolBuilder, Count) {
    let ends: Count = Count::default();
    let count: Count = ends.clone();
    (builder.hooks(AtEnd(move || _ = count.raise())), ends)
}

fn end_while_busy(workers: usize) {
    let (builder, ends) = counted(fixed(workers));
    let (pool, gate) = busy(builder, workers);
    gate.count_down();
    pool.shutdown();
    await_the_end(&pool, &ends);
}

fn shut_down_beside(
    pool: &Arc<ThreadPool>,
    ends: &Count,
    code: impl FnOnce(Arc<ThreadPool>) + Send + 'static,
) {
    let other: Other<()> = beside(pool, code);
    pool.shutdown();
    other.outcome();
    assert_ends(pool);
    assert_eq!(ends.get(), 1);
}

#[track_caller]
fn await_the_end(pool: &PoolHandle, ends: &Count) {
    assert!(pool.await_termination(Duration::MAX));
    assert_eq!((ends.get(), threads_alive()), (1, 1));
    assert_ends(pool);
}
