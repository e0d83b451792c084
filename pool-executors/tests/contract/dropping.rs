//! Letting go of a pool.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use pool_executors::*;
use pool_testkit::{PATIENCE, Probe, eventually, watchdog};

use crate::support::*;

#[test]
fn dropping_the_pool_finishes_accepted_work_and_joins_its_threads() {
    let _watchdog = watchdog();
    for pool in [fixed(3), single(), cached()].map(Result::unwrap) {
        let (handle, probe) = (pool.handle(), Probe::new());
        (0..200).for_each(|_| pool.execute(probe.task()).unwrap());
        let at_exit = probe.task();
        pool.execute(|| at_thread_exit(at_exit)).unwrap();
        drop(pool);
        assert_eq!(
            (handle.state(), probe.counts()),
            (RunState::Terminated, (201, 201))
        );
        assert_eq!(reason(handle.execute(|| {})), Reason::ShutDown);
    }
}

#[test]
fn a_task_that_submits_while_the_pool_is_dropped_is_told_that_it_is_shut_down() {
    let _watchdog = watchdog();
    let pool = fixed(2).unwrap();
    let handle = pool.handle();
    let task = pool.submit(move || {
        eventually(|| handle.state() == RunState::Shutdown);
        (reason(handle.execute(|| {})), cancel::is_requested())
    });
    drop(pool);
    assert_eq!(task.unwrap().join().unwrap(), (Reason::ShutDown, false));
}

#[test]
fn a_pool_dropped_by_its_own_task_still_runs_its_backlog_and_ends() {
    let _watchdog = watchdog();
    let (pool, probe, gate) = (Arc::new(fixed(1).unwrap()), Probe::new(), Gate::new());
    let (handle, last) = (pool.handle(), Arc::clone(&pool));
    gate.run(&pool, move || drop(last));
    (0..5).for_each(|_| pool.execute(probe.task()).unwrap());
    drop(pool);
    gate.open();
    assert!(handle.await_termination(PATIENCE));
    assert_eq!((probe.counts(), handle.stats().panicked), ((5, 5), 0));
}

#[test]
fn a_pool_dropped_during_a_panic_signals_its_tasks_and_loses_none() {
    let _watchdog = watchdog();
    let (pool, probe) = (fixed(1).unwrap(), Probe::new());
    let sleeper = pool.submit(|| cancel::sleep(HOUR)).unwrap();
    pool.execute(probe.task()).unwrap();
    let unwinding = AssertUnwindSafe(move || {
        let _pool = pool;
        fail();
    });
    assert!(catch_unwind(unwinding).is_err());
    assert_eq!(probe.counts(), (1, 1));
    assert_eq!(sleeper.join().unwrap(), Err(cancel::Cancelled));
}

#[test]
fn a_detached_pool_is_not_waited_for_and_goes_on_serving_its_handles() {
    let _watchdog = watchdog();
    let pool = builders::fixed(1).keep_alive(MS).core_timeout(true);
    let pool = pool.build().unwrap();
    let (handle, gate) = (pool.handle(), Gate::hold(&pool, 1));
    pool.detach();
    let task = handle.submit(|| 42).unwrap();
    gate.open();
    assert_eq!(
        (task.join().unwrap(), handle.state()),
        (42, RunState::Running)
    );
}

#[test]
fn shutdown_timeout_drains_the_pool_if_there_is_time() {
    let _watchdog = watchdog();
    let (pool, probe) = (fixed(2).unwrap(), Probe::new());
    (0..100).for_each(|_| pool.execute(probe.task()).unwrap());
    pool.shutdown_timeout(PATIENCE).unwrap();
    assert_eq!(probe.counts(), (100, 100));
}

#[test]
fn shutdown_timeout_leaves_a_stuck_task_behind_and_returns_the_backlog() {
    let _watchdog = watchdog();
    let (pool, probe) = (fixed(1).unwrap(), Probe::new());
    let (handle, gate) = (pool.handle(), Gate::new());
    let stuck = pool.submit(gate.announced(cancel::is_requested).0).unwrap();
    pool.execute(probe.task()).unwrap();
    let queued = pool.submit(probe.task()).unwrap();
    assert_eq!(pool.shutdown_timeout(5 * MS).unwrap_err().unrun.len(), 1);
    assert!(matches!(queued.join(), Err(JoinError::ShutDown)));
    gate.open();
    assert!(stuck.join().unwrap() && handle.await_termination(PATIENCE));
    assert_eq!(probe.counts(), (0, 2));
}

#[test]
fn the_plug_ins_are_dropped_with_the_last_handle() {
    struct Owner(#[expect(dead_code)] pool_testkit::Token);

    impl Hooks for Owner {}

    let _watchdog = watchdog();
    let probe = Probe::new();
    let (in_policy, in_factory) = (probe.token(), probe.token());
    let builder = builders::fixed(2)
        .hooks(Owner(probe.token()))
        .thread_factory(Threads::new().on_stop(move || in_factory.ran()))
        .policy(move |task: Task, _: &mut Saturation<'_>| {
            in_policy.ran();
            Decision::Reject(task)
        });
    let pool = builder.build().unwrap();
    let task = pool.task().timeout(HOUR).submit(|| 42).unwrap();
    drop(pool);
    assert_eq!(task.join().unwrap(), 42);
    assert_eq!(probe.counts(), (1, 3));
}
