//! A scope returns, and not before each of its closures has been run or dropped. Its chunks hold
//! two closures here, so that a model reaches the seams.

use std::sync::{Arc, Mutex};

use pool_core::__private::sync::UnsafeCell;
use pool_executors::{Decision, JoinError, PoolHandle, Saturation, Task, ThreadPool};

use crate::tools::*;

models! {
    owner_sees_what_the_task_wrote: 3,
    nested_spawns_against_the_owner: 3,
    two_workers_finish_together: 1,
    spawn_against_shutdown_now: 2,
    cancel_against_a_worker: 3,
    owning_worker_against_another_worker: 2,
    kept_ticket_against_termination: 2,
}

fn owner_sees_what_the_task_wrote() {
    let pool: Arc<ThreadPool> = asleep(fixed(1), 1);
    let mut borrowed: UnsafeCell<()> = UnsafeCell::new(());
    let lent: &mut UnsafeCell<()> = &mut borrowed;
    let write = move || {
        let lent: &mut UnsafeCell<()> = lent;
        lent.with_mut(|_| ());
    };
    pool.scope(|scope| scope.spawn(write)).unwrap();
    borrowed.with_mut(|_| ());
    conclude();
}

fn nested_spawns_against_the_owner() {
    let (pool, probe) = (asleep(fixed(1), 1), Probe::default());
    let outcome: Result<(), JoinError> = pool.scope(|scope| {
        scope.spawn(probe.around(|| scope.spawn(probe.around(|| scope.spawn(probe.task())))));
    });
    probe.assert(3_usize, 3);
    outcome.unwrap();
    conclude();
}

fn two_workers_finish_together() {
    let (pool, probe) = (asleep(fixed(2), 2), Probe::default());
    let outcome = pool.scope(|scope| (0..3).for_each(|_| scope.spawn(probe.task())));
    probe.assert(3_usize, 3);
    outcome.unwrap();
    conclude();
}

fn spawn_against_shutdown_now() {
    let (pool, probe) = (asleep(fixed(1), 1), Probe::default());
    let other = beside(&pool, |pool| pool.shutdown_now().len());
    let outcome: Result<(), JoinError> = pool.scope(|scope| scope.spawn(probe.task()));
    probe.assert(both_ways("ran", outcome.is_ok()), 1);
    assert_eq!(other.outcome(), 0);
    assert_ends(&pool);
}

fn cancel_against_a_worker() {
    let (pool, probe) = (asleep(fixed(1), 1), Probe::default());
    let outcome = pool.scope(|scope| scope.submit(probe.task()).unwrap().cancel());
    probe.assert(both_ways("started", probe.runs.get() > 0), 1);
    both_ways("cancelled", outcome.unwrap());
    conclude();
}

fn owning_worker_against_another_worker() {
    let (pool, probe) = (asleep(fixed(2), 2), Probe::default());
    let handle: PoolHandle = pool.handle();
    let owner = pool.submit(move || {
        let outcome = handle.scope(|scope| scope.spawn(probe.around(|| scope.spawn(probe.task()))));
        probe.assert(2_usize, 2);
        outcome
    });
    conclude();
    owner.unwrap().join().unwrap().unwrap();
}

/// A policy keeps the ticket, and runs it while termination revokes it.
fn kept_ticket_against_termination() {
    let (kept, probe): (Arc<Mutex<Option<Task>>>, Probe) = Default::default();
    let place: Arc<Mutex<Option<Task>>> = kept.clone();
    let keep = move |task: Task, _: &mut Saturation<'_>| {
        *place.lock().unwrap() = Some(task);
        Decision::Taken
    };
    let (pool, gate) = busy(hand_off(1).policy(keep), 1);
    let outcome: Result<(), JoinError> = pool.scope(|scope| {
        prepare(|| scope.spawn(probe.task()));
        prepare(|| pool.shutdown());
        let ticket: Task = kept.lock().unwrap().take().unwrap();
        gate.count_down();
        start(|| ticket.run());
    });
    probe.assert(both_ways("ran", outcome.is_ok()), 1);
    assert_ends(&pool);
}
