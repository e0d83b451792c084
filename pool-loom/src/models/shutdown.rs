//! A task that races a shutdown meets exactly one fate, and the pool still ends.

use std::sync::Arc;

use pool_executors::__private::ext;
use pool_executors::policies::{CallerRuns, DiscardOldest};
use pool_executors::{
    Decision, JoinError, PoolBuilder, Reason, Rejected, RejectionPolicy, Saturation, Task,
    ThreadPool, cancel,
};

use crate::tools::*;

models! {
    first_submit_against_shutdown: 2,
    submit_against_shutdown: 2,
    hand_over_against_shutdown: 2,
    resume_against_shutdown: 2,
    first_submit_against_shutdown_now: 2,
    submit_against_shutdown_now: 2,
    hand_over_against_shutdown_now: 2,
    handle_against_shutdown_now: 2,
    sleeping_task_against_shutdown_now: 3,
    caller_runs_against_shutdown: 2,
    overflow_thread_against_shutdown: 2,
    eviction_against_shutdown: 2,
}

fn first_submit_against_shutdown() {
    race(&cold(fixed(1)), graceful);
}

fn submit_against_shutdown() {
    race(&asleep(fixed(1), 1), graceful);
}

fn hand_over_against_shutdown() {
    race(&asleep(hand_off(1), 1), graceful);
}

fn resume_against_shutdown() {
    let (pool, probe) = (asleep(fixed(1), 1), Probe::default());
    let other = beside(&pool, |pool| pool.shutdown());
    ext::resume(&pool, probe.task(), ());
    other.outcome();
    assert_ends(&pool);
    probe.assert(both_ways("ran", probe.runs.get() > 0), 1);
}

fn first_submit_against_shutdown_now() {
    race(&cold(fixed(1)), ThreadPool::shutdown_now);
}

fn submit_against_shutdown_now() {
    let returned: usize = race(&asleep(fixed(1), 1), ThreadPool::shutdown_now);
    both_ways("returned", returned > 0);
}

fn hand_over_against_shutdown_now() {
    race(&asleep(hand_off(1), 1), ThreadPool::shutdown_now);
}

fn handle_against_shutdown_now() {
    let ((pool, gate), probe) = (busy(fixed(1), 1), Probe::default());
    let handle = prepare(|| pool.submit(probe.task()).unwrap());
    gate.count_down();
    assert!(pool.shutdown_now().is_empty());
    let outcome: Result<(), JoinError> = handle.join();
    assert!(matches!(outcome, Ok(()) | Err(JoinError::ShutDown)));
    probe.assert(both_ways("ran", outcome.is_ok()), 1);
    assert_ends(&pool);
}

fn sleeping_task_against_shutdown_now() {
    let pool: Arc<ThreadPool> = cold(fixed(1));
    let handle = pool.submit(|| cancel::sleep(TICK)).unwrap();
    pool.shutdown_now();
    assert_ends(&pool);
    assert!(handle.join().unwrap().is_err());
}

fn caller_runs_against_shutdown() {
    saturated_race(CallerRuns);
}

fn overflow_thread_against_shutdown() {
    saturated_race(|task: Task, _: &mut Saturation<'_>| Decision::Overflow {
        task,
        max_threads: 1,
    });
}

fn eviction_against_shutdown() {
    saturated_race(DiscardOldest);
}

pub(super) fn graceful(pool: &ThreadPool) -> Vec<Task> {
    pool.shutdown();
    Vec::new()
}

/// Submits while another thread calls `stop`. Returns how many tasks that gave back.
pub(super) fn race(pool: &Arc<ThreadPool>, stop: fn(&ThreadPool) -> Vec<Task>) -> usize {
    let probe: Probe = Probe::default();
    let other = beside(pool, move |pool| stop(&pool).len());
    let is_accepted: bool = is_accepted(pool.execute(probe.task()));
    let returned: usize = other.outcome();
    assert_ends(pool);
    probe.assert(usize::from(is_accepted) - returned, 1);
    returned
}

/// Says whether a submit succeeded. It may fail only because of the shutdown.
pub(super) fn is_accepted(outcome: Result<(), Rejected>) -> bool {
    let reason: Option<Reason> = outcome.err().map(|rejected| rejected.reason());
    assert!(
        matches!(reason, None | Some(Reason::ShutDown)),
        "{reason:?}"
    );
    both_ways("accepted", reason.is_none())
}

/// Whatever `policy` does with a task, it is over before the pool terminates.
fn saturated_race(policy: impl RejectionPolicy) {
    let (ended, queued, late): (Count, Probe, Probe) = Default::default();
    let (count, drops): (Count, Count) = (ended.clone(), queued.drops.clone());
    let builder: PoolBuilder = one_slot(1).policy(policy).hooks(AtEnd(move || {
        assert_eq!((count.raise(), drops.get()), (0, 1));
    }));
    let (pool, gate) = busy(builder, 1);
    prepare(|| pool.execute(queued.task()).unwrap());
    let other = beside(&pool, move |pool| {
        pool.shutdown();
        gate.count_down();
    });
    let (handle, count) = (pool.handle(), ended.clone());
    let task = late.around(move || {
        // A point at which the other threads can get ahead.
        handle.state();
        assert_eq!(count.get(), 0, "a task outlived the pool");
    });
    let is_accepted: bool = is_accepted(pool.execute(task));
    other.outcome();
    assert_ends(&pool);
    late.assert(is_accepted, 1);
    assert_eq!(ended.get(), 1);
}
