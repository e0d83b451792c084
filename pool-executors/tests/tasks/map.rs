//! The lazy, ordered map.

use std::cell::Cell;
use std::sync::{Arc, Barrier};

use pool_executors::policies::Discard;
use pool_executors::{JoinError, PoolHandle, Reason};
use pool_testkit::{Latch, Probe};

use crate::support::*;

#[test]
fn it_equals_a_plain_map_for_any_window_queue_and_policy() {
    let _test = begin();
    let check = |pool: &PoolHandle| {
        for window in [0, 1, 3, 1000, usize::MAX] {
            for len in [0, 1, 40] {
                let results = pool.map(0..len, |n| n * 3).window(window);
                assert_eq!(results.size_hint(), (len, Some(len)));
                assert!(results.map(Result::unwrap).eq((0..len).map(|n| n * 3)));
            }
        }
    };
    for pool in (1..=2).flat_map(lossless_pools) {
        check(&pool);
        on_worker(&pool, check);
    }
}

#[test]
fn a_slow_first_item_still_comes_first() {
    let _test = begin();
    let others = Latch::new(3);
    let results = fixed(2);
    let results = results.map(0..4, move |n| {
        match n {
            0 => others.wait(),
            _ => others.count_down(),
        }
        n
    });
    assert!(results.map(Result::unwrap).eq(0..4));
}

#[test]
fn it_reads_nothing_until_asked_and_then_a_window_ahead() {
    let _test = begin();
    let (pool, read) = (fixed(2), Cell::new(0));
    let items = (0..).inspect(|_| read.set(read.get() + 1));
    let mut results = pool.map(items, |n: usize| n).window(5);
    assert_eq!(read.get(), 0);
    for taken in 0..100 {
        assert_eq!(results.next().unwrap().unwrap(), taken);
        assert_eq!(read.get(), taken + 5);
    }
}

#[test]
fn the_whole_window_runs_at_once() {
    let _test = begin();
    let (pool, barrier) = (fixed(4), Arc::new(Barrier::new(4)));
    let leaders = pool.map(0..40, move |_| barrier.wait().is_leader());
    assert_eq!(
        leaders
            .window(4)
            .filter(|it| matches!(it, Ok(true)))
            .count(),
        10
    );
}

#[test]
fn a_panic_takes_its_items_place_and_the_rest_go_on() {
    let _test = begin();
    let pool = fixed(2);
    let results = pool.map(0..3, |n| if n == 1 { blow_up("one") } else { n });
    let results: Vec<_> = results.collect();
    assert_matches!(&results[..], [Ok(0), Err(JoinError::Panicked(_)), Ok(2)]);
}

#[test]
fn dropping_it_cancels_the_items_in_flight() {
    let _test = begin();
    let (pool, probe) = (fixed(1), Probe::new());
    let items = (0..).map(|n| (n, probe.token()));
    let results = pool.map(items, |(n, token)| match n {
        0 => token.ran(),
        1 => until_cancelled(),
        _ => token.ran(),
    });
    results.window(10).next().unwrap().unwrap();
    pool.wait_idle();
    assert_eq!(probe.counts(), (1, 10));
}

#[test]
fn a_window_larger_than_a_rejecting_queue_loses_nothing() {
    let _test = begin();
    for pool in every_queue(2) {
        let pool = pool.build().unwrap();
        let results = pool.map(0..300, |n| n).window(50);
        assert!(results.map(Result::unwrap).eq(0..300), "{}", pool.name());
    }
}

#[test]
fn an_item_that_cannot_run_says_why() {
    let _test = begin();
    let pool = narrow(1).policy(Discard).build().unwrap();
    let _gate = gate(&pool);
    pool.execute(|| ()).unwrap();
    let discarded: Vec<_> = pool.map(0..1, |n| n).collect();
    assert_matches!(&discarded[..], [Err(JoinError::Discarded)]);
    pool.shutdown();
    let reasons = pool.map(0..3, |n| n).map(|result| match result {
        Err(JoinError::Rejected(rejected)) => Some(rejected.reason()),
        _ => None,
    });
    assert!(reasons.eq([Some(Reason::ShutDown); 3]));
}

#[test]
fn maps_chain_on_one_worker() {
    let _test = begin();
    let pool = fixed(1);
    let doubled = pool.map(1..=100, |n| n * 2).map(Result::unwrap);
    let total: Result<u32, _> = pool.map(doubled, |n| n + 1).sum();
    assert_eq!(total.unwrap(), 10_200);
}
