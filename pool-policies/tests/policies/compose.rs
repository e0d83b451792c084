use std::sync::mpsc;
use std::time::Duration;
use std::{io, thread};

use pool_core::{NewThread, Reason};
use pool_policies::dump::Dump;
use pool_policies::{Abort, Block, CallerRuns, NewThreadRuns, PolicyExt};
use pool_testkit::{Latch, PATIENCE, Probe, eventually, watchdog};

use crate::Full;

fn hold(pool: &Full, gate: &Latch, tasks: usize) {
    for _ in 0..tasks {
        let gate = gate.clone();
        pool.execute(move || gate.wait()).unwrap();
    }
}

#[test]
fn overflow_threads_come_from_the_factory_and_are_counted() {
    let _watchdog = watchdog();
    let pool = Full::new("api", NewThreadRuns::new());
    let name = pool.submit(|| thread::current().name().map(String::from));
    assert_eq!(name.unwrap().join().unwrap().unwrap(), "api-thread-2");
    let stats = pool.stats();
    assert_eq!((stats.overflowed, stats.completed), (1, 1));
    assert_eq!((stats.pool_size, stats.rejected), (1, 0));
}

#[test]
fn the_default_cap_hands_the_task_back_until_a_thread_ends() {
    let _watchdog = watchdog();
    let (pool, gate) = (Full::new("api", NewThreadRuns::new()), Latch::new(1));
    hold(&pool, &gate, NewThreadRuns::DEFAULT_CAP);
    let probe = Probe::new();
    let rejected = pool.execute(probe.task()).unwrap_err();
    assert_eq!((rejected.reason(), probe.counts()), (Reason::Full, (0, 0)));
    gate.count_down();
    eventually(|| pool.stats().overflow_threads == 0);
    pool.submit(probe.task()).unwrap().join().unwrap();
    assert_eq!(probe.counts(), (1, 1));
}

#[test]
fn termination_awaits_uncapped_overflow_threads() {
    let _watchdog = watchdog();
    let (pool, gate) = (Full::new("api", NewThreadRuns::uncapped()), Latch::new(1));
    hold(&pool, &gate, 100);
    assert_eq!(pool.stats().overflow_threads, 100);
    pool.shutdown();
    assert_eq!(pool.execute(|| ()).unwrap_err().reason(), Reason::ShutDown);
    pool.gate.count_down();
    eventually(|| pool.stats().pool_size == 0);
    assert!(!pool.await_termination(Duration::from_millis(10)));
    gate.count_down();
    assert!(pool.await_termination(PATIENCE));
    assert_eq!(pool.stats().completed, 102);
}

#[test]
fn the_task_comes_back_if_no_thread_can_start() {
    let _watchdog = watchdog();
    let (pool, probe) = (Full::new("api", NewThreadRuns::new()), Probe::new());
    pool.set_thread_factory(|_: &NewThread<'_>| Err(io::Error::other("no more")));
    let rejected = pool.execute(probe.task()).unwrap_err();
    assert_eq!(rejected.reason(), Reason::NoThread);
    assert_eq!(pool.stats().overflow_threads, 0);
    rejected.into_task().run();
    assert_eq!(probe.counts(), (1, 1));
}

#[test]
fn a_fallback_gets_only_what_the_first_policy_hands_back() {
    let _watchdog = watchdog();
    let pool = Full::new("api", NewThreadRuns::capped(1).or_else(CallerRuns));
    hold(&pool, &pool.gate, 1);
    let ran_on = pool.submit(|| thread::current().id()).unwrap();
    assert_eq!(ran_on.join().unwrap(), thread::current().id());
    let stats = pool.stats();
    assert_eq!((stats.overflowed, stats.ran_on_caller), (1, 1));
    assert_eq!(stats.rejected, 0);
}

#[test]
fn an_observer_sees_the_task_and_why_the_last_policy_failed() {
    let _watchdog = watchdog();
    let (seen, sightings) = mpsc::channel();
    let last = Abort.observe(move |task, saturation| {
        let name = task.name().unwrap().to_owned();
        seen.send((name, saturation.reason())).unwrap();
    });
    let pool = Full::new("api", Block::timeout(Duration::ZERO).or_else(last));
    let rejected = pool.task().name("late").execute(|| ()).unwrap_err();
    assert_eq!(rejected.reason(), Reason::TimedOut);
    let sightings: Vec<_> = sightings.try_iter().collect();
    assert_eq!(sightings, [("late".to_owned(), Reason::TimedOut)]);
    assert_eq!(pool.stats().rejected, 1);
}

#[test]
fn a_dump_of_an_untracked_pool_lists_its_threads() {
    let _watchdog = watchdog();
    let dump = Dump::of(&Full::new("api", Abort));
    assert_eq!(dump.workers.len(), 1);
    assert!(dump.workers[0].task.is_none());
    assert!(dump.to_string().contains("thread \"api-thread-1\""));
}
