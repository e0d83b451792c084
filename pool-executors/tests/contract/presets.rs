//! The ready-made pools.

use std::thread;
use std::time::Duration;

use pool_executors::*;
use pool_testkit::{Probe, watchdog};

use crate::support::*;

fn sizes(pool: Result<ThreadPool, ConfigError>) -> (usize, usize, Option<usize>) {
    let settings = pool.unwrap().settings();
    (
        settings.core_size,
        settings.max_size,
        settings.queue_capacity,
    )
}

#[test]
fn the_presets_are_bounded() {
    let _watchdog = watchdog();
    let cores = thread::available_parallelism().unwrap().get();
    assert_eq!(sizes(fixed(3)), (3, 3, Some(65_536)));
    assert_eq!(sizes(single()), (1, 1, Some(65_536)));
    assert_eq!(sizes(cached()), (0, 512, Some(0)));
    assert_eq!(sizes(cpu_bound()), (cores, cores, Some(65_536)));
    assert_eq!(
        cached().unwrap().settings().keep_alive,
        Duration::from_secs(60)
    );
}

#[test]
fn the_unbounded_presets_are_javas() {
    let _watchdog = watchdog();
    assert_eq!(sizes(unbounded::fixed(3)), (3, 3, None));
    assert_eq!(sizes(unbounded::single()), (1, 1, None));
    assert_eq!(sizes(unbounded::cached()), (0, MAX_SIZE, Some(0)));
    let keep_alives = [unbounded::fixed(3), unbounded::cached()];
    let keep_alives = keep_alives.map(|pool| pool.unwrap().settings().keep_alive.as_secs());
    assert_eq!(keep_alives, [0, 60]);
}

#[test]
fn the_io_preset_grows_with_the_share_of_waiting() {
    let _watchdog = watchdog();
    let cores = thread::available_parallelism().unwrap().get();
    for (ratio, threads) in [(0.0, cores), (1.0, 2 * cores), (f64::INFINITY, 512)] {
        assert_eq!(sizes(io_bound(ratio)).1, threads.min(512).max(cores));
    }
    for ratio in [-0.5, f64::NAN, f64::NEG_INFINITY] {
        assert_eq!(io_bound(ratio).unwrap_err().setting(), "wait_to_compute");
    }
    let pool = io_bound(1.0).unwrap();
    let _gate = Gate::hold(&pool, pool.settings().max_size);
    assert_eq!(pool.stats().queued, 0);
}

#[test]
fn a_full_preset_makes_the_submitter_wait() {
    let _watchdog = watchdog();
    for (pool, backlog) in [(fixed(2), BACKLOG), (single(), BACKLOG), (cached(), 0)] {
        let (pool, probe) = (pool.unwrap(), Probe::new());
        let gate = Gate::new();
        (0..pool.settings().max_size).for_each(|_| pool.execute(gate.task()).unwrap());
        (0..backlog).for_each(|_| pool.execute(probe.task()).unwrap());
        assert_eq!(reason(pool.try_execute(|| {})), Reason::Full);
        thread::scope(|scope| {
            let submitter = scope.spawn(|| pool.execute(probe.task()));
            thread::sleep(20 * MS);
            let has_waited = !submitter.is_finished();
            gate.open();
            submitter.join().unwrap().unwrap();
            assert!(has_waited);
        });
        finish(&pool);
        assert_eq!(probe.counts(), (backlog + 1, backlog + 1));
    }
}

#[test]
fn tasks_of_a_preset_can_submit_past_its_bound() {
    let _watchdog = watchdog();
    let small = |builder: PoolBuilder| {
        let pool = builder.build().unwrap();
        pool.tune(|it| it.queue_capacity = Some(4)).unwrap();
        pool
    };
    let hand_off = builders::cached().max_size(3).build().unwrap();
    let io = builders::io_bound(1.0).unwrap();
    for pool in [
        small(builders::fixed(3)),
        small(builders::single()),
        small(io),
        hand_off,
    ] {
        let probe = Probe::new();
        for _ in 0..8 {
            let (handle, probe) = (pool.handle(), probe.clone());
            pool.execute(move || (0..200).for_each(|_| handle.execute(probe.task()).unwrap()))
                .unwrap();
        }
        pool.wait_idle();
        assert_eq!((probe.counts(), pool.stats().rejected), ((1600, 1600), 0));
    }
}

#[test]
fn a_single_thread_keeps_its_order_through_panics_and_past_its_bound() {
    let _watchdog = watchdog();
    for pool in [single(), unbounded::single()].map(Result::unwrap) {
        let (handle, log) = (pool.handle(), Log::new());
        let inner = log.clone();
        pool.execute(move || {
            for n in 0..BACKLOG + 500 {
                handle.execute(inner.task(n)).unwrap();
                if n % 10_000 == 0 {
                    handle.execute(fail).unwrap();
                }
            }
        })
        .unwrap();
        pool.wait_idle();
        assert!(log.events().into_iter().eq(0..BACKLOG + 500));
        assert_eq!(
            (pool.stats().panicked, pool.stats().largest_pool_size),
            (7, 1)
        );
    }
}

#[test]
fn a_single_thread_cannot_be_given_company() {
    let _watchdog = watchdog();
    for pool in [single(), unbounded::single()].map(Result::unwrap) {
        assert_eq!(pool.resize(2, 2).unwrap_err().setting(), "max_size");
        assert_eq!(pool.settings().max_size, 1);
    }
}
