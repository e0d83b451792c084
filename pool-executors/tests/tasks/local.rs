//! Per-worker state.

use std::collections::HashSet;
use std::rc::Rc;
use std::sync::{Arc, Barrier, Mutex};
use std::thread::ThreadId;

use pool_executors::{WorkerLocal, builders};
use pool_testkit::{PATIENCE, Probe, eventually};

use crate::support::*;

/// The threads on which each value was made and dropped, and how often it was used.
type Log = Arc<Mutex<Vec<(ThreadId, ThreadId, usize)>>>;

struct Connection {
    made_on: Rc<ThreadId>,
    uses: usize,
    log: Log,
}

impl Drop for Connection {
    fn drop(&mut self) {
        let entry = (*self.made_on, here(), self.uses);
        self.log.lock().unwrap().push(entry);
    }
}

fn connections() -> (WorkerLocal<Connection>, Log) {
    let log = Log::default();
    let shared = log.clone();
    let local = WorkerLocal::new(move || Connection {
        made_on: Rc::new(here()),
        uses: 0,
        log: shared.clone(),
    });
    (local, log)
}

fn use_once(local: &WorkerLocal<Connection>) -> usize {
    local.with(|connection| {
        connection.uses += 1;
        connection.uses
    })
}

#[test]
fn each_worker_makes_one_value_keeps_it_and_drops_it_as_it_ends() {
    let _test = begin();
    let ((local, log), pool, barrier) = (connections(), fixed(3), Barrier::new(3));
    let task = || {
        barrier.wait();
        use_once(&local);
    };
    pool.scope(|s| (0..30).for_each(|_| s.spawn(task))).unwrap();
    assert!(log.lock().unwrap().is_empty());
    drop(pool);
    let log = log.lock().unwrap();
    assert!((log.iter()).all(|&(made, dropped, uses)| made == dropped && uses == 10));
    assert_eq!(log.iter().map(|it| it.0).collect::<HashSet<_>>().len(), 3);
}

#[test]
fn a_worker_that_retires_drops_its_value() {
    let _test = begin();
    let pool = builders::fixed(1).keep_alive(BRIEF).core_timeout(true);
    let ((local, log), pool) = (connections(), pool.build().unwrap());
    for round in 1..=2 {
        let local = local.clone();
        assert_eq!(on_worker(&pool, move |_| use_once(&local)), 1);
        eventually(|| log.lock().unwrap().len() == round);
    }
}

#[test]
fn a_task_run_inline_gets_a_value_of_its_own() {
    let _test = begin();
    let ((local, log), pool) = (connections(), fixed(1));
    for round in 1..=3 {
        let local = local.clone();
        let uses = on_worker(&pool, move |pool| {
            local.with(|outer| {
                outer.uses += 100;
                let inner = pool.scope(|scope| scope.submit(|| use_once(&local))?.join());
                (outer.uses, inner.unwrap().unwrap())
            })
        });
        assert_eq!(uses, (100 * round, round));
    }
    drop(pool);
    assert_eq!(log.lock().unwrap().len(), 2);
}

#[test]
fn a_thread_that_is_no_worker_keeps_nothing() {
    let _test = begin();
    let (local, log) = connections();
    assert_eq!((use_once(&local), use_once(&local)), (1, 1));
    assert_eq!(*log.lock().unwrap(), [(here(), here(), 1); 2]);
}

#[test]
fn a_panic_drops_the_value_and_the_next_task_gets_a_new_one() {
    let _test = begin();
    let ((local, log), pool) = (connections(), fixed(1));
    let mut uses = 0;
    let outcome = pool.scope(|scope| {
        scope.spawn(|| _ = use_once(&local));
        scope.spawn(|| local.with(|_| blow_up("in use")));
        scope.spawn(|| uses = use_once(&local));
    });
    outcome.unwrap_err();
    assert_eq!((uses, log.lock().unwrap().len()), (1, 1));
}

#[test]
fn panics_in_making_and_dropping_cost_no_worker_and_no_other_value() {
    let _test = begin();
    let ((local, log), pool) = (connections(), fixed(1));
    let unmakable = WorkerLocal::new(|| blow_up::<()>("make"));
    let bombs = [WorkerLocal::new(|| Bomb), WorkerLocal::new(|| Bomb)];
    let outcome = pool.scope(|scope| {
        scope.spawn(|| unmakable.with(|()| ()));
        scope.spawn(|| bombs.iter().for_each(|bomb| bomb.with(|_| ())));
        scope.spawn(|| _ = use_once(&local));
    });
    outcome.unwrap_err();
    pool.shutdown();
    assert!(pool.await_termination(PATIENCE));
    assert_eq!((log.lock().unwrap().len(), pool.stats().completed), (1, 3));
}

#[test]
fn values_of_dropped_locals_do_not_pile_up() {
    let _test = begin();
    let (pool, probe) = (fixed(1), Probe::new());
    for _ in 0..100 {
        let probe = probe.clone();
        let local = WorkerLocal::new(move || probe.token());
        on_worker(&pool, move |_| local.with(|token| token.ran()));
    }
    assert_eq!(probe.counts(), (100, 99));
}
