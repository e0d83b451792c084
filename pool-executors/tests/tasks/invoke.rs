//! `invoke_all` and `invoke_any`.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread;
use std::time::{Duration, Instant};

use pool_executors::policies::{Block, CallerRuns, Discard};
use pool_executors::{Failure, JoinError, NoSuccess, Reason};
use pool_testkit::{Latch, PATIENCE, Probe, eventually};

use crate::support::*;

type Attempt = Job<Result<u32, &'static str>>;

fn counted(probe: &Probe, tasks: usize) -> impl Iterator<Item = impl FnOnce() + Send + use<>> {
    (0..tasks).map(|_| probe.task())
}

fn failing(probe: &Probe) -> Attempt {
    let token = probe.token();
    Box::new(move || {
        token.ran();
        Err("no")
    })
}

fn stuck() -> Attempt {
    Box::new(|| {
        until_cancelled();
        Err("cancelled")
    })
}

#[test]
fn all_results_come_in_input_order_from_a_caller_and_from_a_worker() {
    let _test = begin();
    let squares = |pool: &pool_executors::PoolHandle| {
        let results = pool.invoke_all((0..50).map(|n| move || n * n)).unwrap();
        assert!((results.into_iter().map(Result::unwrap)).eq((0..50).map(|n| n * n)));
    };
    for pool in (1..=2).flat_map(lossless_pools) {
        squares(&pool);
        on_worker(&pool, squares);
    }
}

#[test]
fn one_failure_does_not_stop_the_others() {
    let _test = begin();
    let tasks: [Job<u32>; 3] = [Box::new(|| 1), Box::new(|| blow_up("2")), Box::new(|| 3)];
    let results = fixed(1).invoke_all(tasks).unwrap();
    assert_matches!(&results[..], [Ok(1), Err(JoinError::Panicked(_)), Ok(3)]);
}

#[test]
fn no_tasks_give_no_results_or_a_clear_error() {
    let _test = begin();
    let pool = fixed(1);
    for limit in [Duration::ZERO, PATIENCE, Duration::MAX] {
        let results = pool.invoke_all_timeout(Vec::<Attempt>::new(), limit);
        assert!(results.unwrap().is_empty());
        let error = pool.invoke_any_timeout(Vec::<Attempt>::new(), limit);
        let error = error.unwrap_err();
        assert_matches!(&error, NoSuccess::Empty);
        assert_eq!(error.to_string(), "invoke_any needs at least one task");
    }
}

#[test]
fn huge_limits_work() {
    let _test = begin();
    let pool = fixed(1);
    for limit in [Duration::from_secs(1 << 62), Duration::MAX] {
        let results = pool.invoke_all_timeout([|| thread::sleep(BRIEF)], limit);
        assert_matches!(&results.unwrap()[..], [Ok(())]);
        let winner = pool.invoke_any_timeout([|| Ok::<_, ()>(7)], limit);
        assert_eq!(winner.unwrap(), 7);
    }
}

#[test]
fn the_time_limit_cancels_the_unfinished_and_keeps_the_finished() {
    let _test = begin();
    let (pool, probe) = (fixed(1), Probe::new());
    // On a loaded machine even the first task may miss a short limit.
    let mut limits = (0..).map(|doublings| BRIEF * (1 << doublings));
    let results = limits.find_map(|limit| {
        let (tasks, start) = (
            [Box::new(|| Ok(1)), stuck(), failing(&probe)],
            Instant::now(),
        );
        let results = pool.invoke_all_timeout(tasks, limit).unwrap();
        assert!(start.elapsed() >= limit);
        results[0].is_ok().then_some(results)
    });
    let results = results.unwrap();
    use JoinError::Cancelled;
    assert_matches!(&results[..], [Ok(Ok(1)), Err(Cancelled), Err(Cancelled)]);
    pool.wait_idle();
    assert_matches!(probe.counts(), (0, 1..));
}

#[test]
fn a_limit_of_zero_submits_nothing_for_all_and_one_task_for_any() {
    let _test = begin();
    let (pool, probe) = (fixed(1), Probe::new());
    let results = pool.invoke_all_timeout(counted(&probe, 2), Duration::ZERO);
    use JoinError::Cancelled;
    assert_matches!(&results.unwrap()[..], [Err(Cancelled), Err(Cancelled)]);
    assert_eq!((probe.counts(), pool.stats().pool_size), ((0, 2), 0));
    let outcome = pool.invoke_any_timeout([stuck(), stuck()], Duration::ZERO);
    assert_matches!(outcome, Err(NoSuccess::TimedOut(failures)) if failures.len() == 1);
}

#[test]
fn a_timed_call_neither_runs_a_task_inline_nor_waits_past_its_limit_for_room() {
    let _test = begin();
    for pool in [narrow(1).policy(CallerRuns), narrow(1).policy(Block::new())] {
        let (pool, probe) = (pool.build().unwrap(), Probe::new());
        let inner = probe.clone();
        let timed_calls = move |pool: &pool_executors::PoolHandle| {
            let results = pool.invoke_all_timeout(counted(&inner, 1), BRIEF).unwrap();
            assert_matches!(&results[..], [Err(JoinError::Cancelled)]);
            let outcome = pool.invoke_any_timeout([failing(&inner)], BRIEF);
            assert_matches!(outcome, Err(NoSuccess::TimedOut(_)));
        };
        on_worker(&pool, timed_calls.clone());
        let _gate = gate(&pool);
        pool.execute(|| ()).unwrap();
        timed_calls(&pool);
        assert_eq!(probe.counts(), (0, 4));
    }
}

#[test]
fn a_rejection_cancels_the_tasks_before_it() {
    let _test = begin();
    let (pool, probe) = (narrow(2).build().unwrap(), Probe::new());
    let _gate = gate(&pool);
    let rejected = pool.invoke_all(counted(&probe, 5)).unwrap_err();
    assert_eq!(rejected.reason(), Reason::Full);
    assert_eq!(rejected.task().info().site().file(), file!());
    assert_eq!((probe.counts(), pool.stats().queued), ((0, 2), 0));
    let probe = Probe::new();
    let outcome = pool.invoke_any((0..5).map(|_| failing(&probe)));
    assert_matches!(outcome, Err(NoSuccess::Rejected(it)) if it.reason() == Reason::Full);
    assert_eq!((probe.counts(), pool.stats().queued), ((0, 3), 0));
}

#[test]
fn a_panic_in_the_input_cancels_the_tasks_before_it() {
    let _test = begin();
    let (pool, probe) = (fixed(1), Probe::new());
    let _gate = gate(&pool);
    let tasks = || (0..3).map(|n| if n < 2 { failing(&probe) } else { blow_up("") });
    catch_unwind(AssertUnwindSafe(|| pool.invoke_all(tasks()))).unwrap_err();
    catch_unwind(AssertUnwindSafe(|| pool.invoke_any(tasks()))).unwrap_err();
    assert_eq!((probe.counts(), pool.stats().queued), ((0, 4), 0));
}

#[test]
fn discarded_tasks_do_not_hang_the_call() {
    let _test = begin();
    let (pool, probe) = (narrow(1).policy(Discard).build().unwrap(), Probe::new());
    let _gate = gate(&pool);
    pool.execute(|| ()).unwrap();
    let results = pool.invoke_all(counted(&probe, 1)).unwrap();
    assert_matches!(&results[..], [Err(JoinError::Discarded)]);
    let error = pool.invoke_any([failing(&probe)]).unwrap_err();
    assert!(error.to_string().contains("discarded"), "{error}");
}

#[test]
fn shutdown_now_releases_the_callers() {
    let _test = begin();
    let (pool, probe) = (fixed(1), Probe::new());
    let _gate = gate(&pool);
    thread::scope(|threads| {
        let all = threads.spawn(|| pool.invoke_all(counted(&probe, 10)).unwrap());
        let any = threads.spawn(|| pool.invoke_any((0..10).map(|_| failing(&probe))));
        eventually(|| pool.stats().queued == 20);
        pool.shutdown_now();
        let results = all.join().unwrap();
        let shut_down = (results.iter()).filter(|it| matches!(it, Err(JoinError::ShutDown)));
        assert_eq!(shut_down.count(), 10);
        assert_matches!(any.join().unwrap(), Err(NoSuccess::AllFailed(it)) if it.len() == 10);
    });
    assert_eq!(probe.counts(), (0, 20));
}

#[test]
fn the_first_success_wins_and_the_rest_are_cancelled() {
    let _test = begin();
    let (pool, probe) = (fixed(2), Probe::new());
    let tasks = [stuck(), failing(&probe), Box::new(|| Ok(7)), stuck()];
    assert_eq!(pool.invoke_any(tasks).unwrap(), 7);
    pool.wait_idle();
    assert_eq!(probe.counts(), (1, 1));
}

#[test]
fn a_winner_ends_an_endless_input_on_every_queue_and_policy() {
    let _test = begin();
    let search = |pool: &pool_executors::PoolHandle| {
        let tasks = (0_u64..).map(|n| move || if n == 40 { Ok(n) } else { Err(n) });
        pool.invoke_any(tasks).unwrap()
    };
    for pool in lossless_pools(2) {
        assert_eq!(search(&pool), 40);
    }
}

#[test]
fn every_failure_is_returned_in_input_order() {
    let _test = begin();
    let second_done = Latch::new(1);
    let opens = second_done.clone();
    let first = move || {
        second_done.wait();
        Err("slow")
    };
    let second = move || {
        opens.count_down();
        blow_up("bang")
    };
    let tasks: [Attempt; 2] = [Box::new(first), Box::new(second)];
    let error = fixed(2).invoke_any(tasks).unwrap_err();
    let text = "every task failed; task 0: slow; task 1: the task panicked: bang";
    assert_eq!(error.to_string(), text);
    assert_matches!(&error, NoSuccess::AllFailed(it) if matches!(it[0], Failure::Returned("slow")));
    assert_eq!(anyhow::Error::from(error).to_string(), text);
    let many = fixed(1).invoke_any((0..100).map(|n| move || Err::<(), _>(n)));
    assert!(many.unwrap_err().to_string().ends_with("7; and 92 more"));
}

#[test]
fn a_winner_frees_a_worker_that_is_running_a_loser_of_its_own_call() {
    let _test = begin();
    let pool = fixed(2);
    let gate = gate(&pool);
    let loser: Attempt = Box::new(move || {
        drop(gate);
        stuck()()
    });
    let winner = on_worker(&pool, |pool| pool.invoke_any([loser, Box::new(|| Ok(7))]));
    assert_eq!(winner.unwrap(), 7);
}

#[test]
fn a_lone_worker_tries_the_tasks_in_order_and_stops_at_the_winner() {
    let _test = begin();
    let probe = Probe::new();
    let tasks = [failing(&probe), Box::new(|| Ok(7)), failing(&probe)];
    let winner = on_worker(&fixed(1), |pool| pool.invoke_any(tasks));
    assert_eq!((winner.unwrap(), probe.counts()), (7, (1, 2)));
}

#[test]
fn on_an_ordered_pool_a_worker_gets_errors_and_the_tasks_never_run() {
    let _test = begin();
    let (pool, probe) = (pool_executors::single().unwrap(), Probe::new());
    let tasks = [failing(&probe), failing(&probe)];
    let results = on_worker(&pool, |pool| pool.invoke_all(tasks)).unwrap();
    use JoinError::Deadlock;
    assert_matches!(&results[..], [Err(Deadlock(_)), Err(Deadlock(_))]);
    let tasks = [failing(&probe), failing(&probe)];
    let error = on_worker(&pool, |pool| pool.invoke_any(tasks)).unwrap_err();
    assert_eq!(error.to_string().matches("out of order").count(), 2);
    pool.wait_idle();
    assert_eq!(probe.counts(), (0, 4));
}
