//! Results in completion order.

use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use futures_lite::future::{block_on, poll_once};
use pool_executors::{JoinError, PoolHandle, TaskGroup, TaskHandle};
use pool_testkit::{Latch, Probe, eventually};

use crate::support::*;

fn held(pool: &PoolHandle, value: usize) -> (Latch, TaskHandle<usize>) {
    let latch = Latch::new(1);
    let waits = latch.clone();
    let task = move || {
        waits.wait();
        value
    };
    (latch, pool.submit(task).unwrap())
}

#[test]
fn results_come_as_tasks_finish_by_blocking_and_by_awaiting() {
    let _test = begin();
    let pool = fixed(4);
    let runtime = tokio::runtime::Builder::new_current_thread().build();
    let runtime = runtime.unwrap();
    let (latches, mut group): (Vec<_>, TaskGroup<_>) = (0..4).map(|n| held(&pool, n * 10)).unzip();
    for number in [2, 0, 3, 1] {
        assert!(group.join_next_timeout(Duration::ZERO).is_none());
        assert!(block_on(poll_once(group.join_next_async())).is_none());
        latches[number].count_down();
        let next = match number {
            0 => group.join_next(),
            1 => group.join_next_timeout(Duration::MAX),
            2 => block_on(group.join_next_async()),
            _ => runtime.block_on(group.join_next_async()),
        };
        assert_matches!(next, Some((n, Ok(value))) if (n, value) == (number, number * 10));
    }
    assert!(group.is_empty());
}

#[test]
fn an_empty_group_answers_at_once() {
    let _test = begin();
    let mut group = TaskGroup::<()>::new();
    assert!(group.join_next().is_none());
    assert!(group.join_next_timeout(Duration::from_secs(3600)).is_none());
    assert!(block_on(group.join_next_async()).is_none());
    group.cancel_and_wait().unwrap();
}

#[test]
fn a_time_out_is_never_early_and_leaves_the_task_alone() {
    let _test = begin();
    let pool = fixed(1);
    let (latch, handle) = held(&pool, 7);
    let (mut group, start) = (TaskGroup::from_iter([handle]), Instant::now());
    assert!(group.join_next_timeout(BRIEF).is_none());
    assert!(start.elapsed() >= BRIEF);
    latch.count_down();
    assert_matches!(group.join_next(), Some((0, Ok(7))));
}

#[test]
fn each_task_of_several_pools_is_given_once_whenever_it_finishes() {
    let _test = begin();
    let pools = [fixed(1), fixed(2)];
    let mut group = TaskGroup::new();
    let mut seen = Vec::new();
    for n in 0..5000 {
        let handle = pools[n % 2].submit(move || n).unwrap();
        let canceller = handle.canceller();
        assert_eq!(group.push(handle), n);
        if n % 7 == 0 {
            canceller.cancel();
        }
        if n % 3 == 0 {
            seen.extend(group.join_next());
        }
    }
    seen.extend(group);
    seen.sort_by_key(|(number, _)| *number);
    assert_eq!(seen.len(), 5000);
    for (index, (number, result)) in seen.into_iter().enumerate() {
        assert_eq!(index, number);
        assert!(result.map_or(number % 7 == 0, |value| value == number));
    }
}

#[test]
fn a_cancelled_task_appears_at_once_and_its_body_can_be_waited_for() {
    let _test = begin();
    let (pool, probe, started) = (fixed(1), Probe::new(), Latch::new(1));
    let (token, starts) = (probe.token(), started.clone());
    let running = pool.submit(move || {
        starts.count_down();
        until_cancelled();
        thread::sleep(BRIEF);
        token.ran();
    });
    let queued = pool.submit(probe.task()).unwrap();
    let canceller = queued.canceller();
    let mut group = TaskGroup::from_iter([running.unwrap(), queued]);
    started.wait();
    canceller.cancel();
    let next = group.join_next_timeout(Duration::ZERO);
    assert_matches!(next, Some((1, Err(JoinError::Cancelled))));
    group.cancel_and_wait().unwrap();
    assert_eq!(probe.counts(), (1, 2));
}

#[test]
fn shutdown_now_resolves_every_queued_member_for_a_waiter() {
    let _test = begin();
    let (pool, probe) = (fixed(1), Probe::new());
    let _gate = gate(&pool);
    let group: TaskGroup<()> = (0..10)
        .map(|_| pool.submit(probe.task()).unwrap())
        .collect();
    let waiter = thread::spawn(|| {
        (group.filter(|(_, result)| matches!(result, Err(JoinError::ShutDown)))).count()
    });
    thread::sleep(BRIEF);
    pool.shutdown_now();
    assert_eq!((waiter.join().unwrap(), probe.counts()), (10, (0, 10)));
}

#[test]
fn dropping_the_group_leaves_its_tasks_to_run() {
    let _test = begin();
    let (pool, probe) = (fixed(1), Probe::new());
    let gate = gate(&pool);
    drop(TaskGroup::from_iter(pool.submit(probe.task())));
    drop(gate);
    eventually(|| probe.counts() == (1, 1));
}

#[test]
fn a_worker_runs_only_members_and_skips_those_of_other_pools() {
    let _test = begin();
    let (pool, other, stranger) = (fixed(1), fixed(1), Probe::new());
    let (latch, foreign) = held(&other, 0);
    let order = on_worker(&pool, move |pool| {
        pool.execute(stranger.task()).unwrap();
        let mut group = TaskGroup::from_iter([foreign]);
        group.extend((1..4).map(|n| pool.submit(move || n).unwrap()));
        assert!(group.join_next_timeout(BRIEF).is_none());
        let mut order: Vec<_> = group.by_ref().take(3).map(|it| it.1.unwrap()).collect();
        latch.count_down();
        order.extend(group.map(|it| it.1.unwrap()));
        assert_eq!(stranger.counts(), (0, 0));
        order
    });
    assert_eq!(order, [1, 2, 3, 0]);
}

#[test]
fn a_task_that_waits_for_itself_through_a_group_gets_an_error() {
    let _test = begin();
    let pool = fixed(2);
    let (give, own_handle) = mpsc::channel::<TaskHandle<()>>();
    let (report, reported) = mpsc::channel();
    let task = pool.task().name("loop").submit(move || {
        let mut group = TaskGroup::from_iter(own_handle.recv());
        report.send(group.join_next()).unwrap();
    });
    give.send(task.unwrap()).unwrap();
    let next = reported.recv().unwrap();
    assert_matches!(next, Some((0, Err(JoinError::Deadlock(it)))) if it.to_string().contains("loop"));
}
