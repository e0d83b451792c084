//! Where a task goes: a core thread, the queue, an extra thread.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

use pool_executors::queues::{LinkedQueue, PriorityQueue};
use pool_executors::*;
use pool_testkit::{Latch, Probe, eventually, watchdog};

use crate::support::*;

#[test]
fn below_the_core_size_each_task_starts_a_worker_even_if_others_are_idle() {
    let _watchdog = watchdog();
    for queue in Queue::ALL {
        let pool = queue.pool(3, 5, 4).build().unwrap();
        for workers in [1, 2, 3, 3, 3] {
            pool.submit(|| {}).unwrap().join().unwrap();
            pool.wait_idle();
            assert_eq!(pool.stats().pool_size, workers, "{queue:?}");
        }
    }
}

#[test]
fn tasks_fill_the_core_then_the_queue_then_the_extra_threads() {
    let _watchdog = watchdog();
    fills_in_order(
        |builder| builder,
        [(1, 0), (2, 0), (2, 1), (2, 2), (3, 2), (4, 2)],
    );
}

#[test]
fn threads_first_growth_fills_the_extra_threads_before_the_queue() {
    let _watchdog = watchdog();
    fills_in_order(
        |builder| builder.growth(Growth::ThreadsFirst),
        [(1, 0), (2, 0), (3, 0), (4, 0), (4, 1), (4, 2)],
    );
}

/// Fills a pool of 2 to 4 workers and 2 slots, checking its workers and queue after each task.
fn fills_in_order(adjust: fn(PoolBuilder) -> PoolBuilder, shapes: [(usize, usize); 6]) {
    for queue in Queue::STORING {
        let (pool, probe) = (adjust(queue.pool(2, 4, 2)).build().unwrap(), Probe::new());
        let gate = Gate::new();
        for expected in shapes {
            pool.execute(gate.announced(probe.task()).0).unwrap();
            assert_eq!(shape(&pool), expected, "{queue:?}");
        }
        assert_eq!(reason(pool.execute(probe.task())), Reason::Full);
        gate.open();
        finish(&pool);
        assert_eq!(probe.counts(), (6, 7));
    }
}

#[test]
fn threads_first_growth_prefers_a_free_worker_to_a_new_one() {
    let _watchdog = watchdog();
    let pool = linked(1, 8, 8)
        .growth(Growth::ThreadsFirst)
        .build()
        .unwrap();
    for _ in 0..1000 {
        pool.submit(|| {}).unwrap().join().unwrap();
    }
    assert_eq!(pool.stats().largest_pool_size, 1);
}

#[test]
fn the_task_that_starts_an_extra_thread_overtakes_the_queue() {
    let _watchdog = watchdog();
    let (pool, log) = (linked(1, 2, 2).build().unwrap(), Log::new());
    let _gate = Gate::hold(&pool, 1);
    (1..=3).for_each(|n| pool.execute(log.task(n)).unwrap());
    eventually(|| log.events().len() == 3);
    assert_eq!(log.events(), [3, 1, 2]);
}

#[test]
fn with_no_core_one_worker_serves_an_unbounded_backlog() {
    let _watchdog = watchdog();
    let builder = ThreadPool::builder(LinkedQueue::unbounded()).core_size(0);
    let (pool, probe) = (builder.build().unwrap(), Probe::new());
    let gate = Gate::hold(&pool, 1);
    (0..1000).for_each(|_| pool.execute(probe.task()).unwrap());
    assert_eq!(shape(&pool), (1, 1000));
    gate.open();
    finish(&pool);
    assert_eq!(probe.counts(), (1000, 1000));
}

#[test]
fn a_task_and_its_joiner_see_each_others_writes() {
    let _watchdog = watchdog();
    for queue in Queue::ALL {
        let pool = queue.pool(2, 2, 4).build().unwrap();
        let shared = Arc::new(AtomicUsize::new(0));
        for round in 1..500 {
            shared.store(round, Relaxed);
            let theirs = Arc::clone(&shared);
            let task = pool.submit(move || {
                assert_eq!(theirs.load(Relaxed), round);
                theirs.store(!round, Relaxed);
            });
            task.unwrap().join().unwrap();
            assert_eq!(shared.load(Relaxed), !round);
        }
    }
}

#[test]
fn tasks_of_equal_priority_run_in_the_order_they_came() {
    let _watchdog = watchdog();
    for queue in Queue::STORING {
        let (pool, log) = (queue.pool(1, 1, 1000).build().unwrap(), Log::new());
        let gate = Gate::hold(&pool, 1);
        (0..1000).for_each(|n| pool.execute(log.task(n)).unwrap());
        gate.open();
        finish(&pool);
        assert_eq!(log.events(), Vec::from_iter(0..1000), "{queue:?}");
    }
}

#[test]
fn a_priority_queue_orders_executed_and_submitted_tasks_alike() {
    let _watchdog = watchdog();
    let builder = ThreadPool::builder(PriorityQueue::unbounded()).core_size(1);
    let (pool, log) = (builder.build().unwrap(), Log::new());
    let gate = Gate::hold(&pool, 1);
    for (n, priority) in [0, i32::MIN, 5, i32::MAX, 5, 0].into_iter().enumerate() {
        match n % 2 {
            0 => pool.task().priority(priority).execute(log.task(n)).unwrap(),
            _ => drop(pool.task().priority(priority).submit(log.task(n)).unwrap()),
        }
    }
    gate.open();
    finish(&pool);
    assert_eq!(log.events(), [3, 2, 4, 0, 5, 1]);
}

#[test]
fn a_hand_off_needs_a_free_worker_and_never_shows_a_backlog() {
    let _watchdog = watchdog();
    let pool = Queue::Synchronous.pool(0, 2, 0).build().unwrap();
    let gate = Gate::hold(&pool, 2);
    assert_eq!(reason(pool.execute(|| {})), Reason::Full);
    assert_eq!(shape(&pool), (2, 0));
    gate.open();
    pool.wait_idle();
    let _gate = Gate::hold(&pool, 2);
    assert_eq!((shape(&pool), pool.stats().largest_pool_size), ((2, 0), 2));
}

#[test]
fn no_task_waits_behind_one_that_blocks_while_a_worker_sleeps() {
    let _watchdog = watchdog();
    for queue in Queue::ALL {
        let pool = queue.pool(6, 6, 6).build().unwrap();
        pool.prestart(6).unwrap();
        for _ in 0..100 {
            pool.wait_idle();
            let all = Latch::new(6);
            (0..6).for_each(|_| pool.execute(meet(&all)).unwrap());
            all.wait();
        }
    }
}

#[test]
fn a_task_that_blocks_does_not_keep_the_task_that_it_submitted() {
    let _watchdog = watchdog();
    let pool = fixed(2).unwrap();
    for _ in 0..500 {
        let (handle, both) = (pool.handle(), Latch::new(2));
        let parent = pool.submit(move || {
            handle.execute(meet(&both)).unwrap();
            meet(&both)();
        });
        parent.unwrap().join().unwrap();
    }
}

#[test]
fn stats_add_up_at_rest_and_keep_the_counts_of_retired_workers() {
    let _watchdog = watchdog();
    let pool = linked(1, 3, 2).keep_alive(MS).build().unwrap();
    let gate = Gate::hold(&pool, 1);
    pool.execute(fail).unwrap();
    let cancelled = pool.submit(|| {}).unwrap();
    (0..2).for_each(|_| gate.run(&pool, || {}));
    assert_eq!(reason(pool.execute(|| {})), Reason::Full);
    let stats = pool.stats();
    assert_eq!((stats.active, stats.queued, stats.completed), (3, 2, 0));
    assert_eq!(pool.workers().iter().filter(|it| it.is_active).count(), 3);
    cancelled.cancel();
    assert_eq!(pool.stats().queued, 1);
    gate.open();
    pool.wait_idle();
    eventually(|| pool.stats().pool_size == 1);
    finish(&pool);
    let stats = pool.stats();
    assert_eq!((stats.completed, stats.panicked, stats.rejected), (4, 1, 1));
    assert_eq!((stats.largest_pool_size, pool.workers().len()), (3, 0));
}

#[test]
fn the_completed_count_never_falls_while_workers_come_and_go() {
    let _watchdog = watchdog();
    let builder = builders::cached().keep_alive(std::time::Duration::ZERO);
    let pool = builder.build().unwrap();
    thread::scope(|scope| {
        scope.spawn(|| (0..500).for_each(|_| pool.execute(|| {}).unwrap()));
        let mut seen = 0;
        while seen < 500 {
            let completed = pool.stats().completed;
            assert!((seen..=500).contains(&completed));
            seen = completed;
            thread::yield_now();
        }
    });
}

#[test]
fn wait_idle_covers_the_tasks_that_tasks_submit() {
    fn tree(pool: PoolHandle, probe: Probe, depth: u32) {
        probe.task()();
        for _ in 0..2 * depth.min(1) {
            let (handle, probe) = (pool.clone(), probe.clone());
            pool.execute(move || tree(handle, probe, depth - 1))
                .unwrap();
        }
    }

    let _watchdog = watchdog();
    for pool in [fixed(3), single(), cached()].map(Result::unwrap) {
        assert!(pool.wait_idle(), "an unused pool is idle");
        for _ in 0..20 {
            let probe = Probe::new();
            tree(pool.handle(), probe.clone(), 5);
            assert!(pool.wait_idle());
            assert_eq!(probe.counts(), (63, 63));
        }
    }
}
