//! No number panics.

use std::error::Error;
use std::time::{Duration, Instant};

use pool_executors::policies::{Abort, Block};
use pool_executors::*;
use pool_testkit::{Probe, eventually, watchdog};

use crate::support::*;

/// `MAX`, and others on either side of what an `Instant` or a count of nanoseconds can hold.
const HUGE: [Duration; 6] = [
    Duration::MAX,
    Duration::from_secs(u64::MAX),
    Duration::from_secs(i64::MAX as u64),
    Duration::from_secs(i64::MAX as u64 - (1 << 32)),
    Duration::from_nanos(u64::MAX),
    Duration::from_nanos(1 << 63),
];

/// Lets `wait` go to sleep before `release` is called.
fn outlasts<T: Send>(wait: impl FnOnce() -> T + Send, release: impl FnOnce()) -> T {
    std::thread::scope(|scope| {
        let waiter = scope.spawn(wait);
        std::thread::sleep(5 * MS);
        release();
        waiter.join().unwrap()
    })
}

#[test]
fn a_huge_keep_alive_keeps_the_worker() {
    let _watchdog = watchdog();
    for time in HUGE {
        let pool = linked(1, 1, 1).keep_alive(time).core_timeout(true);
        let pool = pool.build().unwrap();
        pool.submit(|| {}).unwrap().join().unwrap();
        pool.wait_idle();
        std::thread::sleep(2 * MS);
        assert_eq!(pool.stats().pool_size, 1);
        pool.tune(|it| it.keep_alive = Duration::from_nanos(1))
            .unwrap();
        eventually(|| pool.stats().pool_size == 0);
    }
}

#[test]
fn a_huge_limit_on_any_wait_is_no_limit() {
    let _watchdog = watchdog();
    for limit in HUGE {
        let (pool, gate) = saturated(Queue::Linked, Block::timeout(limit), &Probe::new());
        outlasts(|| pool.execute(|| {}), || gate.open()).unwrap();

        let gate = Gate::new();
        let task = pool
            .task()
            .timeout(limit)
            .submit(gate.announced(cancel::is_requested).0);
        let joined = outlasts(|| task.unwrap().join_timeout(limit), || gate.open());
        assert!(!joined.unwrap().unwrap());

        let sleeper = pool.submit(move || cancel::sleep(limit)).unwrap();
        eventually(|| pool.stats().active == 1);
        assert!(outlasts(
            || pool.await_termination(limit),
            || drop(pool.shutdown_now())
        ));
        assert_eq!(sleeper.join().unwrap(), Err(cancel::Cancelled));

        let pool = fixed(1).unwrap();
        let gate = Gate::hold(&pool, 1);
        outlasts(|| pool.shutdown_timeout(limit), || gate.open()).unwrap();
    }
}

#[test]
fn a_zero_limit_on_any_wait_looks_once() {
    let _watchdog = watchdog();
    let probe = Probe::new();
    let (pool, _gate) = saturated(Queue::Linked, Block::timeout(Duration::ZERO), &probe);
    assert_eq!(reason(pool.execute(probe.task())), Reason::TimedOut);
    assert!(!pool.await_termination(Duration::ZERO));
    assert_eq!(cancel::sleep(Duration::ZERO), Ok(()));
    assert_eq!(
        pool.shutdown_timeout(Duration::ZERO)
            .unwrap_err()
            .unrun
            .len(),
        1
    );
    assert_eq!(probe.counts(), (0, 2));
    fixed(1).unwrap().shutdown_timeout(Duration::ZERO).unwrap();
}

#[test]
fn a_task_with_no_time_left_expires_unrun() {
    let _watchdog = watchdog();
    let (pool, probe) = (fixed(1).unwrap(), Probe::new());
    for options in [
        pool.task().timeout(Duration::ZERO),
        pool.task().deadline(Instant::now()),
    ] {
        let task = options.submit(probe.task()).unwrap();
        assert!(matches!(task.join(), Err(JoinError::Expired)));
    }
    finish(&pool);
    assert_eq!(probe.counts(), (0, 2));
}

#[test]
fn the_largest_sizes_work() {
    let _watchdog = watchdog();
    let builders = [
        linked(MAX_SIZE, MAX_SIZE, usize::MAX),
        linked(0, MAX_SIZE, usize::MAX).growth(Growth::ThreadsFirst),
        Queue::Priority.pool(1, 1, usize::MAX),
        Queue::Synchronous.pool(0, MAX_SIZE, 0),
    ];
    for builder in builders {
        let (pool, probe) = (builder.policy(Abort).build().unwrap(), Probe::new());
        (0..4).for_each(|_| pool.execute(probe.task()).unwrap());
        pool.resize(MAX_SIZE, MAX_SIZE).unwrap();
        finish(&pool);
        assert_eq!(probe.counts(), (4, 4));
    }
}

#[test]
fn a_preset_of_an_impossible_size_is_refused() {
    let _watchdog = watchdog();
    for workers in [0, MAX_SIZE + 1, usize::MAX] {
        for outcome in [fixed(workers), unbounded::fixed(workers)] {
            assert!(outcome.unwrap_err().setting().ends_with("_size"));
        }
    }
}

#[test]
fn the_smallest_stack_works_and_the_largest_is_named() {
    let _watchdog = watchdog();
    let with_stack = |bytes| {
        let builder = builders::fixed(1).thread_factory(Threads::new().stack_size(bytes));
        builder.build().unwrap().submit(|| 42)
    };
    assert_eq!(with_stack(0).unwrap().join().unwrap(), 42);
    let rejected = with_stack(usize::MAX).unwrap_err();
    assert_eq!(rejected.reason(), Reason::NoThread);
    assert!(
        rejected
            .source()
            .unwrap()
            .to_string()
            .contains("stack_size")
    );
}
