//! Scopes whose owner is one of the pool's workers.

use std::sync::{Arc, Barrier, mpsc};
use std::time::Duration;

use pool_executors::{JoinError, MAX_INLINE_DEPTH, PoolHandle, TaskHandle};
use pool_testkit::{Latch, Probe};

use crate::support::*;

fn sum(pool: &PoolHandle, numbers: &[u64]) -> u64 {
    if let [only] = numbers {
        return *only;
    }
    let (left, right) = numbers.split_at(numbers.len() / 2);
    let (mut first, mut second) = (0, 0);
    let halves = pool.scope(|scope| {
        scope.spawn(|| first = sum(pool, left));
        scope.spawn(|| second = sum(pool, right));
    });
    halves.unwrap();
    first + second
}

fn nest(pool: &PoolHandle, levels: usize) -> Result<(), JoinError> {
    let mut inner = Ok(());
    if levels > 0 {
        pool.scope(|scope| scope.spawn(|| inner = nest(pool, levels - 1)))?;
    }
    inner
}

#[test]
fn scopes_nest_on_a_pool_of_any_size_queue_and_policy() {
    let _test = begin();
    let numbers: Vec<u64> = (1..=300).collect();
    for pool in (1..=3).flat_map(lossless_pools) {
        assert_eq!(sum(&pool, &numbers), 45_150, "{}", pool.name());
    }
}

#[test]
fn the_owner_runs_its_own_tasks_and_no_others() {
    let _test = begin();
    let (pool, probe) = (fixed(1), Probe::new());
    let stranger = probe.clone();
    let seen = on_worker(&pool, move |pool| {
        pool.execute(stranger.task()).unwrap();
        let mut ran_on = None;
        pool.scope(|s| s.spawn(|| ran_on = Some(here()))).unwrap();
        (ran_on == Some(here()), stranger.counts())
    });
    assert_eq!(seen, (true, (0, 0)));
    pool.wait_idle();
    assert_eq!((probe.counts(), pool.stats().completed), ((1, 1), 3));
}

#[test]
fn a_task_that_the_owner_runs_frees_its_slot() {
    let _test = begin();
    let runs = on_worker(&narrow(1).build().unwrap(), |pool| {
        let mut runs = 0;
        for _ in 0..100 {
            pool.scope(|scope| scope.spawn(|| runs += 1)).unwrap();
        }
        runs
    });
    assert_eq!(runs, 100);
}

#[test]
fn a_sleeping_owner_wakes_to_run_a_task_that_is_spawned_later() {
    let _test = begin();
    let met = on_worker(&fixed(2), |pool| {
        let (started, barrier, mut met) = (Latch::new(1), Barrier::new(2), false);
        let outcome = pool.scope(|scope| {
            scope.spawn(|| {
                started.count_down();
                std::thread::sleep(BRIEF);
                scope.spawn(|| _ = barrier.wait());
                barrier.wait();
                met = true;
            });
            started.wait();
        });
        outcome.map(|()| met)
    });
    assert!(met.unwrap());
}

#[test]
fn the_owner_runs_a_task_whose_ticket_a_policy_keeps() {
    let _test = begin();
    let ((policy, kept), probe) = (keeper(), Probe::new());
    let pool = narrow(1).policy(policy).build().unwrap();
    let tasks = [(); 3].map(|()| probe.task());
    let outcome = on_worker(&pool, |pool| {
        pool.scope(|scope| tasks.into_iter().for_each(|task| scope.spawn(task)))
    });
    outcome.unwrap();
    assert_eq!(kept.lock().unwrap().drain(..).map(|it| it.run()).count(), 2);
    assert_eq!(probe.counts(), (3, 3));
}

#[test]
fn shutdown_now_releases_an_owner_whose_tickets_are_out_of_reach() {
    let _test = begin();
    let ((policy, _kept), probe) = (keeper(), Probe::new());
    let pool = Arc::new(narrow(1).policy(policy).build().unwrap());
    let (owner, tasks) = (pool.clone(), [(); 3].map(|()| probe.task()));
    let outcome = on_worker(&pool, move |pool| {
        pool.scope(|scope| {
            tasks.into_iter().for_each(|task| scope.spawn(task));
            assert!(owner.shutdown_now().is_empty());
        })
    });
    assert_matches!(outcome, Err(JoinError::ShutDown));
    assert_eq!(probe.counts(), (0, 3));
}

#[test]
fn a_panic_in_a_task_that_the_owner_runs_is_the_scopes_error() {
    let _test = begin();
    let pool = fixed(1);
    let outcome = on_worker(&pool, |it| it.scope(|s| s.spawn(|| blow_up("inline"))));
    assert_matches!(outcome, Err(JoinError::Panicked(it)) if it.message() == Some("inline"));
    assert_eq!(pool.stats().panicked, 1);
}

#[test]
fn an_ordered_pool_refuses_rather_than_run_a_scope_out_of_turn() {
    let _test = begin();
    let (pool, probe) = (pool_executors::single().unwrap(), Probe::new());
    let task = probe.task();
    let outcome = on_worker(&pool, |pool| pool.scope(|scope| scope.spawn(task)));
    assert_matches!(outcome, Err(JoinError::Deadlock(it)) if it.to_string().contains("order"));
    pool.wait_idle();
    assert_eq!(probe.counts(), (0, 1));
}

#[test]
fn nesting_to_the_limit_fits_the_default_stack_and_past_it_is_an_error() {
    let _test = begin();
    let pool = fixed(1);
    on_worker(&pool, |pool| nest(pool, MAX_INLINE_DEPTH)).unwrap();
    let too_deep = on_worker(&pool, |pool| nest(pool, MAX_INLINE_DEPTH + 1));
    assert_matches!(too_deep, Err(JoinError::Deadlock(it)) if it.to_string().contains("deep"));
}

#[test]
fn a_task_that_joins_its_scopes_owner_gets_an_error_whichever_sleeps_first() {
    let _test = begin();
    for (owner_delay, task_delay) in [(BRIEF, Duration::ZERO), (Duration::ZERO, BRIEF)] {
        let pool = fixed(2);
        let (give, own_handle) = mpsc::channel::<TaskHandle<()>>();
        let (report, reported) = mpsc::channel();
        let (handle, started) = (pool.handle(), Latch::new(1));
        let owner = pool.task().name("owner").submit(move || {
            let (own_handle, started) = (own_handle.recv().unwrap(), &started);
            let outcome = handle.scope(|scope| {
                scope.spawn(move || {
                    started.count_down();
                    std::thread::sleep(task_delay);
                    report.send(own_handle.join()).unwrap();
                });
                started.wait();
                std::thread::sleep(owner_delay);
            });
            outcome.unwrap();
        });
        give.send(owner.unwrap()).unwrap();
        let joined = reported.recv().unwrap();
        assert_matches!(joined, Err(JoinError::Deadlock(it)) if it.to_string().contains("owner"));
        pool.wait_idle();
        assert_eq!(pool.stats().panicked, 0);
    }
}
