//! Races on one task cell, and on the details that it shares.

use std::pin::pin;
use std::sync::{Arc, Barrier};
use std::task::{Context, Waker};
use std::thread;
use std::time::Duration;

use futures_lite::future::block_on;
use pool_executors::{Every, JoinError, Task, TaskHandle, fixed, scheduled};
use pool_testkit::{Probe, Token, watchdog};

use crate::{ROUNDS, stuck};

/// Races `finish` with the task's end and with a cancel. It says whether it got the value.
fn race(end: fn(Task), finish: fn(TaskHandle<Box<Token>>) -> Option<bool>) {
    let _watch = watchdog();
    for round in 0..ROUNDS {
        let (probe, start) = (Probe::new(), Barrier::new(3));
        let token = probe.token();
        let (task, handle) = Task::with_handle(|| Box::new(token));
        let canceller = handle.canceller();
        thread::scope(|threads| {
            threads.spawn(|| {
                start.wait();
                end(task);
            });
            let cancel = threads.spawn(|| {
                start.wait();
                let canceller = canceller;
                round % 4 != 0 && canceller.cancel()
            });
            start.wait();
            let got_value = finish(handle);
            assert!(!(cancel.join().unwrap() && got_value == Some(true)));
        });
        assert_eq!(probe.counts().1, 1);
    }
}

#[test]
fn join_races_run_and_cancel() {
    race(Task::run, |handle| Some(handle.join().is_ok()));
}

#[test]
fn await_races_discard_and_cancel() {
    race(drop, |handle| Some(block_on(handle).is_ok()));
}

#[test]
fn dropping_the_handle_races_run_and_cancel() {
    race(Task::run, |_| None);
}

#[test]
fn dropping_a_polled_handle_races_run_and_cancel() {
    race(Task::run, |handle| {
        let _ = pin!(handle).poll(&mut Context::from_waker(Waker::noop()));
        None
    });
}

#[test]
fn a_deadline_races_the_worker() {
    let _watch = watchdog();
    let (pool, probe) = (fixed(2).unwrap(), Probe::new());
    let mut values = 0;
    for round in 0..ROUNDS {
        let limit = Duration::from_micros(round as u64 % 100);
        let task = pool.task().name(format!("round {round}")).timeout(limit);
        match task.submit(probe.task()).unwrap().join() {
            Ok(()) => values += 1,
            Err(error) => assert!(matches!(error, JoinError::Expired)),
        }
    }
    assert_eq!(probe.counts(), (values, ROUNDS));
}

#[test]
fn cancel_races_the_runs_of_a_series() {
    let _watch = watchdog();
    let scheduler = scheduled(2).unwrap();
    let every = Every::fixed_rate_catching_up(Duration::from_nanos(1)).unwrap();
    for _ in 0..ROUNDS {
        let (alive, mut log) = (Arc::new(()), Vec::new());
        let kept = alive.clone();
        let run = move || log.push(kept.clone());
        let mut handle = scheduler.after(Duration::ZERO).repeat(every, run).unwrap();
        thread::yield_now();
        assert!(handle.cancel());
        handle.wait_for_exit().unwrap();
        assert_eq!(Arc::strong_count(&alive), 1);
    }
}

#[test]
fn a_cancelled_task_can_be_kept_and_run_after_its_handle_has_gone() {
    let probe = Probe::new();
    let (task, handle) = Task::with_handle(probe.task());
    let canceller = handle.canceller();
    assert!(handle.cancel());
    drop(handle);
    assert_eq!(probe.counts(), (0, 1));
    task.run();
    assert!(!canceller.cancel());
    assert_eq!(probe.counts(), (0, 1));
}

#[test]
fn details_outlive_their_task_and_pool_on_other_threads() {
    let _watch = watchdog();
    let (pool, gate) = stuck();
    let named = pool.task().name(String::from("owned")).priority(3);
    let handles = [named.submit(|| ()).unwrap(), pool.submit(|| ()).unwrap()];
    let infos = handles.each_ref().map(|handle| handle.info().clone());
    let readers = [infos.clone(), infos]
        .map(|infos| thread::spawn(move || (0..ROUNDS).fold(infos, |infos, _| infos.clone())));
    gate.count_down();
    drop((handles, pool));
    for [named, plain] in readers.map(|reader| reader.join().unwrap()) {
        assert_eq!((named.name(), named.priority()), (Some("owned"), 3));
        assert_eq!((plain.name(), plain.site().file()), (None, file!()));
    }
}
