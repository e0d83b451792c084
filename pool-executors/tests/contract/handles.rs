//! Joining and cancelling.

use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use pool_executors::*;
use pool_testkit::{Latch, PATIENCE, Probe, eventually, watchdog};

use crate::support::*;

#[test]
fn a_task_whose_handle_was_dropped_still_runs_and_its_value_is_dropped() {
    let _watchdog = watchdog();
    let (pool, probe, values) = (fixed(1).unwrap(), Probe::new(), Probe::new());
    let returning = || {
        let (task, value) = (probe.task(), values.token());
        move || (task(), value)
    };
    let gate = Gate::hold(&pool, 1);
    drop(pool.submit(returning()).unwrap());
    let kept = pool.submit(returning()).unwrap();
    gate.open();
    finish(&pool);
    assert_eq!((probe.counts(), values.counts()), ((2, 2), (0, 1)));
    drop(kept);
    assert_eq!(values.counts(), (0, 2));
}

#[test]
fn a_timed_join_gives_the_handle_back_and_leaves_the_task_alone() {
    let _watchdog = watchdog();
    let (pool, gate) = (fixed(1).unwrap(), Gate::new());
    let task = pool.submit(gate.announced(cancel::is_requested).0).unwrap();
    let start = Instant::now();
    let task = task.join_timeout(Duration::ZERO).unwrap_err();
    let task = task.join_timeout(20 * MS).unwrap_err();
    assert!(start.elapsed() >= 20 * MS && !task.is_done());
    gate.open();
    assert!(!task.join_timeout(PATIENCE).unwrap().unwrap());
}

#[test]
fn a_task_that_is_done_never_times_out_and_cannot_be_cancelled() {
    let _watchdog = watchdog();
    let pool = fixed(1).unwrap();
    for _ in 0..200 {
        let task = pool.submit(|| 42).unwrap();
        while !task.is_done() {
            thread::yield_now();
        }
        assert!(!task.cancel());
        assert_eq!(task.join_timeout(Duration::ZERO).unwrap().unwrap(), 42);
    }
}

#[test]
fn cancelling_a_queued_task_frees_its_captures_and_where_possible_its_slot() {
    let _watchdog = watchdog();
    for queue in Queue::STORING {
        let (pool, probe) = (queue.pool(1, 1, 1).build().unwrap(), Probe::new());
        let gate = Gate::hold(&pool, 1);
        let task = pool.submit(probe.task()).unwrap();
        assert_eq!(
            [task.cancel(), task.cancel(), task.is_done()],
            [true, false, true]
        );
        assert_eq!(probe.counts(), (0, 1));
        assert_eq!(pool.execute(|| {}).is_ok(), queue != Queue::Array);
        assert!(matches!(task.join(), Err(JoinError::Cancelled)));
        gate.open();
        finish(&pool);
        assert_eq!(probe.counts(), (0, 1));
    }
}

#[test]
fn cancelling_takes_out_that_task_alone() {
    let _watchdog = watchdog();
    for queue in Queue::STORING {
        let (pool, log) = (queue.pool(1, 1, 1000).build().unwrap(), Log::new());
        let gate = Gate::hold(&pool, 1);
        let tasks: Vec<_> = (0..1000)
            .map(|n| pool.submit(log.task(n)).unwrap())
            .collect();
        let is_kept = |n: &usize| n.is_multiple_of(7) && !(200..600).contains(n);
        assert!((0..1000).filter(|n| !is_kept(n)).all(|n| tasks[n].cancel()));
        gate.open();
        finish(&pool);
        assert_eq!(log.events(), Vec::from_iter((0..1000).filter(is_kept)));
    }
}

#[test]
fn cancelling_a_running_task_releases_its_joiner_at_once_and_drops_its_value() {
    let _watchdog = watchdog();
    let (pool, gate, values) = (fixed(1).unwrap(), Gate::new(), Probe::new());
    let value = values.token();
    let (code, has_started) = gate.announced(move || value);
    let task = pool.submit(code).unwrap();
    has_started.wait();
    let canceller = task.canceller();
    let joiner = thread::spawn(|| task.join());
    assert_eq!([canceller.cancel(), canceller.cancel()], [true, false]);
    assert!(matches!(joiner.join().unwrap(), Err(JoinError::Cancelled)));
    assert_eq!((pool.stats().active, values.counts()), (1, (0, 0)));
    gate.open();
    finish(&pool);
    assert_eq!((pool.stats().completed, values.counts()), (1, (0, 1)));
}

#[test]
fn a_cancelled_task_wakes_from_its_sleep_and_its_exit_can_be_waited_for() {
    let _watchdog = watchdog();
    let pool = fixed(1).unwrap();
    for _ in 0..100 {
        let (probe, has_started) = (Probe::new(), Latch::new(1));
        let (count, announce) = (probe.task(), has_started.clone());
        let sleeper = move || {
            announce.count_down();
            cancel::sleep(HOUR).unwrap_err();
            assert!(cancel::is_requested());
            count();
        };
        let mut task = pool.submit(sleeper).unwrap();
        has_started.wait();
        assert!(task.cancel());
        task.wait_for_exit().unwrap();
        assert_eq!(probe.counts(), (1, 1));
    }
}

#[test]
fn the_cancel_signal_never_reaches_the_next_task() {
    let _watchdog = watchdog();
    let pool = fixed(1).unwrap();
    for round in 0..2000 {
        let target = pool.submit(thread::yield_now).unwrap();
        let (report, signalled) = mpsc::channel();
        let next = move || report.send(cancel::sleep(Duration::ZERO)).unwrap();
        match round % 2 {
            0 => pool.execute(next).unwrap(),
            _ => drop(pool.submit(next).unwrap()),
        }
        (0..round % 3).for_each(|_| thread::yield_now());
        target.cancel();
        assert_eq!(signalled.recv().unwrap(), Ok(()));
    }
}

#[test]
fn an_unsignalled_sleep_lasts_its_whole_time_in_a_task_and_outside() {
    let _watchdog = watchdog();
    let sleep = || {
        let start = Instant::now();
        thread::current().unpark();
        cancel::sleep(10 * MS).unwrap();
        start.elapsed()
    };
    assert!(sleep() >= 10 * MS);
    assert!(fixed(1).unwrap().submit(sleep).unwrap().join().unwrap() >= 10 * MS);
}

#[test]
fn of_several_cancels_that_race_a_run_at_most_one_succeeds_and_the_handle_agrees() {
    let _watchdog = watchdog();
    let (pool, cancellers) = (fixed(1).unwrap(), fixed(2).unwrap());
    for _ in 0..1000 {
        let probe = Probe::new();
        let mut task = pool.submit(probe.task()).unwrap();
        let attempts = [task.canceller(), task.canceller()]
            .map(|canceller| cancellers.submit(move || canceller.cancel()).unwrap());
        let successes: usize = attempts
            .map(|it| usize::from(it.join().unwrap()))
            .iter()
            .sum();
        task.wait_for_exit().unwrap();
        match (successes, task.join(), probe.counts()) {
            (0, Ok(()), (1, 1)) | (1, Err(JoinError::Cancelled), (0 | 1, 1)) => {}
            other => panic!("{other:?}"),
        }
    }
}

#[test]
fn whoever_drops_an_unrun_task_settles_its_handle() {
    let _watchdog = watchdog();
    let probe = Probe::new();
    let (task, handle) = Task::with_handle(probe.task());
    let joiner = thread::spawn(|| handle.join());
    drop(task);
    assert!(matches!(joiner.join().unwrap(), Err(JoinError::Discarded)));

    let (task, handle) = Task::with_handle(probe.task());
    handle.cancel();
    task.run();
    assert!(matches!(handle.join(), Err(JoinError::Cancelled)));
    assert_eq!(probe.counts(), (0, 2));
}

#[test]
fn the_waker_is_called_once_whichever_way_the_task_settles() {
    type Settle = fn(Task, &TaskHandle<()>);

    let _watchdog = watchdog();
    let ways: [Settle; 3] = [
        |task, _| task.run(),
        |task, _| drop(task),
        |_, handle| assert!(handle.cancel()),
    ];
    for settle in ways {
        let ((task, mut handle), log) = (Task::with_handle(|| {}), Log::new());
        for waker in ["replaced", "latest"] {
            let log = log.clone();
            assert!(poll_with(&mut handle, move || log.push(waker)).is_pending());
        }
        settle(task, &handle);
        eventually(|| handle.is_done());
        assert_eq!(log.events(), ["latest"]);
    }
}

#[test]
fn too_many_cancellers_are_a_panic_that_leaves_the_task_usable() {
    let _watchdog = watchdog();
    let probe = Probe::new();
    let (task, handle) = Task::with_handle(probe.task());
    let mut kept = Vec::new();
    let flood = std::panic::AssertUnwindSafe(|| {
        (0..1 << 23).for_each(|_| kept.push(handle.canceller()));
    });
    let panic = std::panic::catch_unwind(flood).unwrap_err();
    assert!(panic.downcast_ref::<&str>().unwrap().contains("Canceller"));
    assert!(kept.len() > 4_000_000);
    assert!(kept[0].cancel());
    drop((kept, task));
    assert!(matches!(handle.join(), Err(JoinError::Cancelled)));
    assert_eq!(probe.counts(), (0, 1));
}
