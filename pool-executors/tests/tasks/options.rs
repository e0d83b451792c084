//! A task's name, priority and deadline.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use pool_executors::policies::{Block, CallerRuns};
use pool_executors::queues::PriorityQueue;
use pool_executors::{JoinError, Reason, ThreadPool, cancel};
use pool_testkit::{PATIENCE, Probe, eventually};

use crate::support::*;

#[test]
fn the_handle_and_the_error_describe_the_task() {
    let _test = begin();
    let (pool, deadline) = (fixed(1), Instant::now() + PATIENCE);
    let (options, line) = (pool.task(), line!());
    let options = options.name("a\n\"b\"").priority(-3).deadline(deadline);
    let handle = options.clone().submit(|| ()).unwrap();
    let info = handle.info();
    assert_eq!((info.name(), info.priority()), (Some("a\n\"b\""), -3));
    assert_eq!(
        (info.deadline(), info.site().line()),
        (Some(deadline), line)
    );
    pool.shutdown();
    let rejected = options.execute(|| ()).unwrap_err();
    assert_eq!(rejected.reason(), Reason::ShutDown);
    let task = format!(r#""a\n\"b\"" (submitted at {}:{line}:"#, file!());
    assert!(rejected.to_string().contains(&task), "{rejected}");
}

#[test]
fn higher_priority_runs_first_and_ties_keep_their_order() {
    let _test = begin();
    let pool = ThreadPool::builder(PriorityQueue::unbounded()).core_size(1);
    let (pool, (log, logged)) = (pool.build().unwrap(), mpsc::channel());
    let gate = gate(&pool);
    for (index, priority) in [0, i32::MIN, 5, i32::MAX, 5, 0].into_iter().enumerate() {
        let (options, log) = (pool.task().priority(priority), log.clone());
        let task = move || log.send(index).unwrap();
        match index % 2 {
            0 => options.execute(task).unwrap(),
            _ => drop(options.submit(task).unwrap()),
        }
    }
    drop((gate, log));
    assert!(logged.iter().eq([3, 2, 4, 0, 5, 1]));
}

#[test]
fn a_deadline_expires_a_queued_task_while_every_worker_is_stuck() {
    let _test = begin();
    for pool in every_queue(1).take(3) {
        let (pool, probe) = (pool.build().unwrap(), Probe::new());
        let (gate, deadline) = (gate(&pool), Instant::now() + BRIEF);
        let options = pool.task().deadline(deadline);
        options.clone().execute(probe.task()).unwrap();
        let handle = options.submit(probe.task()).unwrap();
        assert_matches!(handle.join(), Err(JoinError::Expired));
        assert!(Instant::now() >= deadline);
        eventually(|| probe.counts() == (0, 2));
        drop(gate);
        pool.wait_idle();
        assert_eq!((probe.counts(), pool.stats().completed), ((0, 2), 1));
    }
}

#[test]
fn an_expired_task_frees_its_slot() {
    let _test = begin();
    let pool = narrow(1).build().unwrap();
    let _gate = gate(&pool);
    // At zero the timer races with the submit.
    for limit in [BRIEF].into_iter().chain([Duration::ZERO; 500]) {
        let handle = pool.task().timeout(limit).submit(|| ()).unwrap();
        assert_matches!(handle.join(), Err(JoinError::Expired));
        assert_eq!(pool.stats().queued, 0);
    }
}

#[test]
fn a_running_task_gets_the_signal_keeps_its_result_and_the_next_task_is_spared() {
    let _test = begin();
    let pool = fixed(1);
    let task = || cancel::sleep(Duration::MAX).is_err();
    // On a loaded machine the task may not start within a short limit.
    let limits = (0..).map(|doublings| BRIEF * (1 << doublings));
    let mut outcomes = limits.map(|it| pool.task().timeout(it).submit(task).unwrap().join());
    let outcome = outcomes.find(|it| !matches!(it, Err(JoinError::Expired)));
    assert_matches!(outcome, Some(Ok(true)));
    assert!(!on_worker(&pool, |_| cancel::is_requested()));
}

#[test]
fn a_deadline_that_has_passed_runs_nothing_on_a_worker_or_a_caller() {
    let _test = begin();
    let (pool, probe) = (narrow(1).policy(CallerRuns).build().unwrap(), Probe::new());
    let submit = || pool.task().timeout(Duration::ZERO).submit(probe.task());
    assert_matches!(submit().unwrap().join(), Err(JoinError::Expired));
    pool.wait_idle();
    let _gate = gate(&pool);
    pool.execute(|| ()).unwrap();
    assert_matches!(submit().unwrap().join(), Err(JoinError::Expired));
    assert_eq!(probe.counts(), (0, 2));
}

#[test]
fn a_huge_limit_works_and_does_not_delay_termination() {
    let _test = begin();
    let pool = fixed(1);
    for limit in [Duration::MAX, Duration::from_secs(1 << 62)] {
        let handle = pool.task().timeout(limit).submit(|| 7).unwrap();
        assert_matches!(handle.join_timeout(limit), Ok(Ok(7)));
    }
    pool.shutdown();
    assert!(pool.await_termination(PATIENCE));
}

#[test]
fn a_deadline_ends_the_wait_for_room() {
    let _test = begin();
    let (pool, probe) = (narrow(1).policy(Block::new()), Probe::new());
    let pool = pool.build().unwrap();
    let _gate = gate(&pool);
    pool.execute(|| ()).unwrap();
    let rejected = pool.task().timeout(BRIEF).submit(probe.task()).unwrap_err();
    assert_eq!(rejected.reason(), Reason::TimedOut);
    rejected.into_task().run();
    eventually(|| probe.counts() == (0, 1));
}

#[test]
fn deadlines_still_fire_during_a_graceful_shutdown() {
    let _test = begin();
    let pool = fixed(1);
    let _gate = gate(&pool);
    let handle = pool.task().timeout(BRIEF).submit(|| ()).unwrap();
    pool.shutdown();
    assert_matches!(handle.join(), Err(JoinError::Expired));
}

#[test]
fn racing_its_deadline_a_task_either_runs_or_expires() {
    let _test = begin();
    let (pool, probe) = (fixed(2), Probe::new());
    let mut runs = 0;
    for micros in 0..2000 {
        let options = pool.task().timeout(Duration::from_micros(micros % 100));
        match options.submit(probe.task()).unwrap().join() {
            Ok(()) => runs += 1,
            outcome => assert_matches!(outcome, Err(JoinError::Expired)),
        }
    }
    assert_eq!(probe.counts(), (runs, 2000));
}

#[test]
fn among_many_deadlines_each_task_expires_at_its_own() {
    let _test = begin();
    let (pool, start) = (fixed(1), Instant::now());
    let gate = gate(&pool);
    // Tasks share alarms by the dozen. Some of these come due while they do, and some long after.
    let deadline = |index: u32| match index % 50 {
        7 => start + BRIEF * (index % 9),
        _ => start + PATIENCE * 100,
    };
    let submit = |index| pool.task().deadline(deadline(index)).submit(|| ()).unwrap();
    let (soon, late): (Vec<_>, Vec<_>) = (0..1000)
        .map(|index| (index, submit(index)))
        .partition(|(index, _)| index % 50 == 7);
    for (index, handle) in soon {
        assert_matches!(handle.join(), Err(JoinError::Expired));
        assert!(Instant::now() >= deadline(index));
    }
    assert_eq!(pool.stats().queued, late.len());
    drop(gate);
    assert!(late.into_iter().all(|(_, handle)| handle.join().is_ok()));
}
