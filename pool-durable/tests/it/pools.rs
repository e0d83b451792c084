//! How a runner shares a pool, and how it stops.

use std::{
    sync::{Arc, Mutex, mpsc},
    thread,
};

use pool_core::{Hooks, TaskContext, ThreadPool, Wants};
use pool_durable::{Error, ErrorKind, Queue, Runner, State, Submitted, TaskId};
use pool_policies::{Abort, Block, CallerRuns, Discard, DiscardOldest};
use pool_queues::{LinkedQueue, SynchronousQueue};

use crate::support::*;

on_every_store!(
    every_task_runs_once_on_a_crowded_pool_under_every_policy,
    an_evicted_claim_goes_back_at_no_cost,
    shutdown_now_releases_running_and_queued_claims_at_no_cost,
    shutdown_records_running_tasks_and_releases_the_rest,
    shutdown_timeout_signals_and_releases_running_tasks,
    a_task_that_ignores_the_signal_is_released_and_its_result_refused,
    a_handler_can_drop_its_own_runner,
    slow_tasks_are_not_hoarded,
);

/// Occupies one of the pool's threads until the result is dropped.
fn occupy(pool: &ThreadPool) -> mpsc::Sender<()> {
    let ((release, released), (start, started)) = (mpsc::channel(), mpsc::channel());
    pool.execute(move || {
        start.send(()).unwrap();
        let _ = released.recv();
    })
    .unwrap();
    started.recv().unwrap();
    release
}

#[track_caller]
fn assert_released(queue: &Queue, id: TaskId) {
    let record = get(queue, id);
    assert_eq!(
        (record.state, record.attempts, record.crashes),
        (State::Ready, 0, 0)
    );
    assert!(record.token > 0 && record.errors.is_empty(), "{record:?}");
}

fn every_task_runs_once_on_a_crowded_pool_under_every_policy(place: &Place) {
    let queue = place.open();
    let small = || ThreadPool::builder(LinkedQueue::bounded(2)).core_size(2);
    for pool in [
        small().policy(Abort),
        small().policy(Block::default()),
        small().policy(CallerRuns),
        small().policy(Discard),
        small().policy(DiscardOldest),
        ThreadPool::builder(SynchronousQueue::new())
            .core_size(0)
            .max_size(2),
    ] {
        let (pool, runs) = (pool.name("crowded").build().unwrap(), Runs::default());
        let record = runs.handler();
        let on_the_pool = move |n, run: &_| {
            assert!(thread::current().name().unwrap().starts_with("crowded"));
            record(n, run)
        };
        let _runner = runner(&queue, &pool)
            .handler(NUMBER, on_the_pool)
            .start()
            .unwrap();
        let ids = submit_numbers(&queue, 0..30);
        for _ in 0..30 {
            let _ = pool.try_execute(|| thread::sleep(ms(1)));
            thread::sleep(ms(1));
        }
        for id in ids {
            assert_eq!(ends(&queue, id, State::Done).attempts, 1);
        }
        assert_eq!(runs.sorted(), Vec::from_iter(0..30));
    }
}

fn an_evicted_claim_goes_back_at_no_cost(place: &Place) {
    let (queue, runs) = (place.open(), Runs::default());
    let pool = ThreadPool::builder(LinkedQueue::bounded(1))
        .core_size(1)
        .policy(DiscardOldest)
        .build()
        .unwrap();
    let occupied = occupy(&pool);
    let _runner = runs.start(queue.runner(pool.handle()).poll_interval(HOUR));
    let id = submit(&queue, number(1));
    eventually(|| pool.stats().queued == 1);
    pool.execute(|| ()).unwrap();
    eventually(|| get(&queue, id).state == State::Ready);
    assert_released(&queue, id);
    drop(occupied);
    assert_eq!(ends(&queue, id, State::Done).attempts, 1);
    assert_eq!(runs.in_order(), [1]);
}

/// Leaves one task running and one in the pool's queue.
fn one_running_one_queued(
    queue: &Queue,
    pool: &ThreadPool,
) -> (Runner, Held, [TaskId; 2], mpsc::Sender<()>) {
    let occupied = occupy(pool);
    let (runner, gate) = Gate::start(runner(queue, pool));
    let running = submit(queue, number(0));
    let held = gate.next();
    let queued = submit(queue, number(1));
    eventually(|| pool.stats().queued == 1);
    (runner, held, [running, queued], occupied)
}

fn shutdown_now_releases_running_and_queued_claims_at_no_cost(place: &Place) {
    let (queue, pool) = (place.open(), pool(2));
    let (_runner, held, ids, _occupied) = one_running_one_queued(&queue, &pool);
    drop(pool.shutdown_now());
    held.await_signal();
    eventually(|| count(&queue, State::Running) == 0);
    ids.into_iter().for_each(|id| assert_released(&queue, id));
}

fn shutdown_records_running_tasks_and_releases_the_rest(place: &Place) {
    let (queue, pool) = (place.open(), pool(2));
    let (runner, held, [running, queued], _occupied) = one_running_one_queued(&queue, &pool);
    let shutdown = thread::spawn(|| runner.shutdown());
    eventually(|| get(&queue, queued).state == State::Ready);
    assert!(!shutdown.is_finished());
    drop(held);
    shutdown.join().unwrap().unwrap();
    assert_eq!(get(&queue, running).state, State::Done);
    assert_released(&queue, queued);
    assert_eq!(place.raw().int("SELECT count(*) FROM durable_owners"), 0);
}

fn shutdown_timeout_signals_and_releases_running_tasks(place: &Place) {
    let (queue, pool) = (place.open(), pool(2));
    let (runner, held, ids, _occupied) = one_running_one_queued(&queue, &pool);
    runner.shutdown_timeout(ms(10)).unwrap();
    held.await_signal();
    ids.into_iter().for_each(|id| assert_released(&queue, id));
}

fn a_task_that_ignores_the_signal_is_released_and_its_result_refused(place: &Place) {
    let (queue, pool) = (place.open(), pool(2));
    let (start, started) = mpsc::channel();
    let deaf = move |_, _: &_| {
        let (release, released) = mpsc::channel::<()>();
        start.send(release)?;
        Ok(released.recv().is_err())
    };
    let first = runner(&queue, &pool).handler(NUMBER, deaf).start().unwrap();
    let id = submit(&queue, number(7));
    let release = started.recv().unwrap();
    fails(
        first.shutdown_timeout(ms(0)),
        ErrorKind::TimedOut,
        "ignored the cancel signal",
    );
    assert_released(&queue, id);

    let (_second, gate) = Gate::start(runner(&queue, &pool));
    let held = gate.next();
    drop(release);
    eventually(|| pool.stats().active == 1);
    drop(held);
    assert_eq!(ends(&queue, id, State::Done).output(), Ok(7));
}

fn a_handler_can_drop_its_own_runner(place: &Place) {
    let (queue, pool) = (place.open(), pool(1));
    let slot = Arc::new(Mutex::new(None));
    let inner = slot.clone();
    let stop = move |_, _: &_| Ok(inner.lock().unwrap().take().is_some());
    *slot.lock().unwrap() = Some(runner(&queue, &pool).handler(NUMBER, stop).start().unwrap());
    assert_eq!(
        ends(&queue, submit(&queue, number(0)), State::Done).output(),
        Ok(true)
    );
    eventually(|| place.raw().int("SELECT count(*) FROM durable_owners") == 0);
}

fn slow_tasks_are_not_hoarded(place: &Place) {
    let (queue, pool) = (place.open(), pool(2));
    submit_numbers(&queue, 0..1_000);
    let handler = |n, _: &_| {
        Ok(pool_core::cancel::sleep(if n < 300 {
            ms(0)
        } else {
            HOUR
        })?)
    };
    let runner = runner(&queue, &pool)
        .handler(NUMBER, handler)
        .start()
        .unwrap();
    eventually(|| count(&queue, State::Done) == 300 && count(&queue, State::Running) <= 5);
    runner.shutdown_timeout(ms(0)).unwrap();
    assert_eq!(count(&queue, State::Ready), 700);
}

#[test]
fn a_hook_that_would_make_the_queue_wait_for_itself_gets_an_error() {
    struct Submits(Queue, mpsc::Sender<Result<Submitted, Error>>);
    impl Hooks for Submits {
        fn wants(&self) -> Wants {
            Wants {
                context: true,
                ..Wants::default()
            }
        }
        fn capture(&self) -> Option<Box<dyn TaskContext>> {
            self.1.send(self.0.submit(number(2))).unwrap();
            None
        }
    }
    let (place, (report, results)) = (Place::sqlite(), mpsc::channel());
    let queue = place.open();
    let hooks = Submits(queue.clone(), report);
    let pool = ThreadPool::builder(LinkedQueue::bounded(4))
        .hooks(hooks)
        .build()
        .unwrap();
    let _runner = Runs::default().start(runner(&queue, &pool));
    ends(&queue, submit(&queue, number(1)), State::Done);
    fails(
        results.recv().unwrap(),
        ErrorKind::Invalid,
        "wait for itself",
    );
}
