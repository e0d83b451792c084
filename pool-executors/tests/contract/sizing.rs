//! Retiring workers, and changing a live pool.

use std::thread;
use std::time::{Duration, Instant};

use pool_executors::policies::Discard;
use pool_executors::*;
use pool_testkit::{Latch, Probe, eventually, watchdog};

use crate::support::*;

/// A pool of the given core size that has just had `workers` busy at once.
fn grown(builder: PoolBuilder, core: usize, workers: usize) -> ThreadPool {
    let pool = builder.core_size(core).max_size(workers).build().unwrap();
    let gate = Gate::new();
    while pool.try_execute(gate.task()).is_ok() || pool.stats().pool_size < workers {}
    assert_eq!(pool.stats().pool_size, workers);
    gate.open();
    pool
}

/// Each way in which a pool grows.
fn builders() -> impl Iterator<Item = PoolBuilder> {
    let threads_first = linked(0, 1, 1).growth(Growth::ThreadsFirst);
    let queue_first = Queue::ALL.map(|queue| queue.pool(0, 1, 1));
    queue_first.into_iter().chain([threads_first])
}

/// A wrong retirement is an event that never comes, so all that a test can do is give it time.
#[track_caller]
fn assert_settles_at(pool: &ThreadPool, workers: usize) {
    eventually(|| pool.stats().pool_size <= workers && pool.workers().len() <= workers);
    thread::sleep(20 * MS);
    assert_eq!(pool.stats().pool_size, workers);
}

#[test]
fn workers_that_time_out_together_leave_exactly_the_core() {
    let _watchdog = watchdog();
    for keep_alive in [Duration::ZERO, 2 * MS] {
        for builder in builders() {
            assert_settles_at(&grown(builder.keep_alive(keep_alive), 3, 12), 3);
        }
    }
}

#[test]
fn an_extra_worker_stays_for_the_whole_keep_alive() {
    let _watchdog = watchdog();
    let start = Instant::now();
    let pool = grown(linked(0, 1, 1).keep_alive(100 * MS), 1, 2);
    eventually(|| pool.stats().pool_size == 1);
    assert!(start.elapsed() >= 100 * MS);
}

#[test]
fn a_trickle_of_work_does_not_keep_extra_workers_alive() {
    let _watchdog = watchdog();
    for builder in builders() {
        let pool = grown(builder.keep_alive(100 * MS), 2, 16);
        pool.wait_idle();
        eventually(|| {
            pool.submit(|| {}).unwrap().join().unwrap();
            pool.stats().pool_size <= 2
        });
        assert_settles_at(&pool, 2);
    }
}

#[test]
fn tuning_more_often_than_the_keep_alive_does_not_stop_the_shrinking() {
    let _watchdog = watchdog();
    let pool = grown(linked(0, 1, 1).keep_alive(100 * MS), 1, 4);
    let mut max = 4;
    eventually(|| {
        max += 1;
        pool.resize(1, max).unwrap();
        pool.stats().pool_size == 1
    });
}

#[test]
fn with_core_timeout_the_pool_shrinks_to_nothing_and_grows_again() {
    let _watchdog = watchdog();
    for builder in builders() {
        let pool = grown(builder.keep_alive(MS), 3, 3);
        assert_settles_at(&pool, 3);
        pool.tune(|it| it.core_timeout = true).unwrap();
        eventually(|| pool.stats().pool_size == 0);
        assert_eq!(pool.submit(|| 42).unwrap().join().unwrap(), 42);
    }
}

#[test]
fn the_last_worker_does_not_retire_from_a_backlog() {
    let _watchdog = watchdog();
    let factory = Flaky::default();
    let builder = linked(0, 1, 100).thread_factory(factory.clone());
    let pool = builder.keep_alive(Duration::ZERO).build().unwrap();
    let (gate, probe) = (Gate::hold(&pool, 1), Probe::new());
    factory.set_failing(true);
    (0..100).for_each(|_| pool.execute(probe.task()).unwrap());
    gate.open();
    eventually(|| pool.stats().pool_size == 0);
    assert_eq!(probe.counts(), (100, 100));
}

#[test]
fn one_resize_moves_both_sizes_in_either_direction() {
    let _watchdog = watchdog();
    let pool = linked(2, 4, 8).build().unwrap();
    let sizes = || (pool.stats().core_size, pool.stats().max_size);
    for (core, max) in [(10, 20), (1, 1)] {
        pool.resize(core, max).unwrap();
        assert_eq!(sizes(), (core, max));
    }
    assert_eq!(pool.resize(5, 3).unwrap_err().setting(), "max_size");
    assert_eq!(sizes(), (1, 1));
}

#[test]
fn a_change_that_is_refused_changes_nothing() {
    type Change = fn(&mut Settings);

    let _watchdog = watchdog();
    let cases: [(Queue, Change, &str); 8] = [
        (Queue::Linked, |it| it.max_size = 0, "max_size"),
        (Queue::Linked, |it| it.core_size = !0, "core_size"),
        (
            Queue::Linked,
            |it| it.keep_alive = Duration::ZERO,
            "keep_alive",
        ),
        (
            Queue::Linked,
            |it| it.growth = Growth::ThreadsFirst,
            "growth",
        ),
        (
            Queue::Linked,
            |it| it.queue_capacity = Some(0),
            "queue_capacity",
        ),
        (
            Queue::Priority,
            |it| it.queue_capacity = Some(0),
            "queue_capacity",
        ),
        (
            Queue::Array,
            |it| it.queue_capacity = Some(9),
            "queue_capacity",
        ),
        (
            Queue::Synchronous,
            |it| it.queue_capacity = Some(9),
            "queue_capacity",
        ),
    ];
    for (queue, change, setting) in cases {
        let pool = queue.pool(1, 1, 1).core_timeout(true).build().unwrap();
        let before = pool.settings();
        let outcome = pool.tune(|settings| {
            (settings.core_size, settings.max_size) = (2, 2);
            change(settings);
        });
        assert_eq!(outcome.unwrap_err().setting(), setting);
        assert_eq!(pool.settings(), before);
        let gate = Gate::hold(&pool, 1);
        let room = (0..9).filter(|_| pool.execute(gate.task()).is_ok()).count();
        assert_eq!(room, queue.holds(1));
    }
    let pool = unbounded::fixed(1).unwrap();
    let error = pool.tune(|it| it.core_timeout = true).unwrap_err();
    assert_eq!(error.setting(), "keep_alive");
}

#[test]
fn a_larger_core_starts_workers_for_the_backlog_and_no_more() {
    let _watchdog = watchdog();
    for (backlog, core, expected) in [(2, 8, (3, 0)), (5, 3, (3, 3)), (0, 8, (1, 0))] {
        let pool = linked(1, 8, 8).build().unwrap();
        let gate = Gate::hold(&pool, 1);
        (0..backlog).for_each(|_| pool.execute(gate.task()).unwrap());
        pool.resize(core, 8).unwrap();
        eventually(|| pool.stats().active == expected.0);
        assert_eq!(shape(&pool), expected);
    }
}

#[test]
fn a_larger_core_still_below_the_pools_size_starts_nothing() {
    let _watchdog = watchdog();
    let pool = linked(1, 8, 2).build().unwrap();
    let gate = Gate::new();
    (0..5).for_each(|_| pool.execute(gate.task()).unwrap());
    pool.resize(2, 8).unwrap();
    assert_eq!(shape(&pool), (3, 2));
}

#[test]
fn a_larger_max_starts_workers_only_under_threads_first_growth() {
    let _watchdog = watchdog();
    for (growth, expected) in [(Growth::QueueFirst, (1, 3)), (Growth::ThreadsFirst, (4, 0))] {
        let pool = linked(1, 1, 8).growth(growth).build().unwrap();
        let gate = Gate::hold(&pool, 1);
        (0..3).for_each(|_| pool.execute(gate.task()).unwrap());
        pool.resize(1, 8).unwrap();
        eventually(|| pool.stats().active == expected.0);
        assert_eq!(shape(&pool), expected);
    }
}

#[test]
fn below_a_smaller_core_workers_wait_out_the_keep_alive_until_that_is_shortened() {
    let _watchdog = watchdog();
    for builder in builders() {
        let pool = grown(builder.keep_alive(HOUR), 4, 4);
        pool.wait_idle();
        pool.resize(1, 4).unwrap();
        assert_settles_at(&pool, 4);
        pool.tune(|it| it.keep_alive = MS).unwrap();
        assert_settles_at(&pool, 1);
    }
}

#[test]
fn idle_workers_beyond_a_smaller_max_leave_at_once() {
    let _watchdog = watchdog();
    for builder in builders() {
        let pool = grown(builder.keep_alive(HOUR), 6, 6);
        pool.wait_idle();
        pool.resize(1, 2).unwrap();
        assert_settles_at(&pool, 2);
    }
}

#[test]
fn busy_workers_beyond_a_smaller_max_leave_after_their_task_despite_a_backlog() {
    let _watchdog = watchdog();
    for growth in [Growth::QueueFirst, Growth::ThreadsFirst] {
        let (pool, probe) = (
            linked(4, 4, 8).growth(growth).build().unwrap(),
            Probe::new(),
        );
        let (first, second) = (Gate::hold(&pool, 4), Gate::new());
        (0..8).for_each(|_| pool.execute(second.announced(probe.task()).0).unwrap());
        pool.resize(1, 1).unwrap();
        assert_eq!(shape(&pool), (4, 8));
        first.open();
        eventually(|| shape(&pool) == (1, 7));
        second.open();
        finish(&pool);
        assert_eq!(probe.counts(), (8, 8));
    }
}

#[test]
fn a_smaller_capacity_keeps_the_queued_tasks_and_admits_no_more() {
    let _watchdog = watchdog();
    for queue in [Queue::Linked, Queue::Priority] {
        let (pool, probe) = (queue.pool(1, 1, 8).build().unwrap(), Probe::new());
        let gate = Gate::hold(&pool, 1);
        (0..4).for_each(|_| pool.execute(probe.task()).unwrap());
        pool.tune(|it| it.queue_capacity = Some(2)).unwrap();
        assert_eq!(reason(pool.execute(probe.task())), Reason::Full);
        pool.tune(|it| it.queue_capacity = None).unwrap();
        (0..20).for_each(|_| pool.execute(probe.task()).unwrap());
        gate.open();
        finish(&pool);
        assert_eq!(probe.counts(), (24, 25));
    }
}

#[test]
fn a_new_policy_applies_to_the_next_submit() {
    let _watchdog = watchdog();
    let pool = Queue::Synchronous.pool(1, 1, 0).build().unwrap();
    let (_gate, probe) = (Gate::hold(&pool, 1), Probe::new());
    assert_eq!(reason(pool.execute(probe.task())), Reason::Full);
    pool.set_policy(Discard);
    pool.execute(probe.task()).unwrap();
    assert_eq!(probe.counts(), (0, 2));
}

#[test]
fn changes_from_many_threads_are_all_applied() {
    let _watchdog = watchdog();
    let (pool, start) = (linked(1, 1, 1).build().unwrap(), Latch::new(4));
    let grow = |settings: &mut Settings| {
        thread::yield_now();
        settings.max_size += 1;
    };
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                meet(&start)();
                (0..25).for_each(|_| pool.tune(grow).unwrap());
            });
        }
    });
    assert_eq!(pool.settings().max_size, 101);
}
