//! Work of any length in constant memory.

use std::sync::mpsc;

use futures_lite::future::{block_on, poll_once};
use pool_executors::policies::Block;
use pool_executors::{PoolHandle, TaskGroup};
use pool_testkit::{Latch, PATIENCE, allocations, eventually, live_bytes};

use crate::support::*;

const STEPS: usize = 10_000;
/// Under 16 bytes a step, and room for a scope to hold a few more chunks at one time than another.
const SLACK: usize = 150 << 10;

#[track_caller]
fn assert_flat(mut step: impl FnMut()) {
    (0..2000).for_each(|_| step());
    let before = live_bytes();
    (0..STEPS).for_each(|_| step());
    let growth = live_bytes().saturating_sub(before);
    assert!(growth < SLACK, "it grew by {growth} bytes");
}

#[test]
fn a_long_lived_scope_does_not_grow_even_behind_a_task_that_never_ends() {
    let _test = begin_alone();
    let serve = |pool: &PoolHandle| {
        let (end, (done, finished)) = (Latch::new(1), mpsc::sync_channel(0));
        let outcome = pool.scope(|scope| {
            scope.spawn(|| end.wait());
            let _end = Gate(end.clone());
            assert_flat(|| {
                scope.spawn(|| ());
                drop(scope.submit(|| done.send(()).unwrap()));
                finished.recv().unwrap();
            });
        });
        outcome.unwrap();
    };
    let pool = fixed(3);
    serve(&pool);
    on_worker(&pool, serve);
}

#[test]
fn scopes_leave_nothing_behind() {
    let _test = begin_alone();
    let pool = fixed(1);
    assert_flat(|| pool.scope(|scope| scope.spawn(|| ())).unwrap());
    on_worker(&pool, |pool| {
        assert_flat(|| pool.scope(|scope| scope.spawn(|| ())).unwrap());
    });
    pool.shutdown();
    assert_flat(|| _ = pool.scope(|scope| scope.spawn(|| ())).unwrap_err());
}

#[test]
fn a_small_scoped_task_has_no_allocation_of_its_own() {
    let _test = begin_alone();
    let (pool, mut numbers) = (fixed(2), vec![0_u8; STEPS]);
    let before = allocations();
    let outcome = pool.scope(|s| numbers.iter_mut().for_each(|it| s.spawn(|| *it = 1)));
    outcome.unwrap();
    assert!(allocations() - before < STEPS / 10);
}

#[test]
fn an_endless_map_does_not_grow() {
    let _test = begin_alone();
    let pool = fixed(2);
    let mut results = pool.map(0_u64.., |n| vec![n; 16]);
    assert_flat(|| _ = results.next().unwrap().unwrap());
}

#[test]
fn a_long_lived_group_does_not_grow() {
    let _test = begin_alone();
    let (pool, mut group) = (fixed(2), TaskGroup::new());
    let end = Latch::new(1);
    let _end = Gate(end.clone());
    group.push(pool.submit(move || end.wait()).unwrap());
    assert_flat(|| {
        group.push(pool.submit(|| ()).unwrap());
        group.join_next().unwrap().1.unwrap();
    });
}

#[test]
fn deadlines_that_never_come_are_not_kept() {
    let _test = begin_alone();
    let pool = fixed(1);
    let submit = || pool.task().timeout(PATIENCE * 100).submit(|| ()).unwrap();
    assert_flat(|| submit().join().unwrap());
    let _gate = gate(&pool);
    assert_flat(|| assert!(submit().cancel()));
}

#[test]
fn abandoned_futures_are_not_kept() {
    let _test = begin_alone();
    let pool = narrow(1).policy(Block::new()).build().unwrap();
    let _gate = gate(&pool);
    pool.execute(|| ()).unwrap();
    assert_flat(|| {
        assert!(block_on(poll_once(pool.submit_async(|| ()))).is_none());
        assert!(block_on(poll_once(pool.terminated())).is_none());
    });
}

#[test]
fn a_backlog_with_distant_deadlines_is_freed_once_it_has_run() {
    let _test = begin_alone();
    let pool = fixed(1);
    let submit = || pool.task().timeout(PATIENCE * 100).execute(|| ()).unwrap();
    (0..2000).for_each(|_| submit());
    pool.wait_idle();
    let (before, gate) = (live_bytes(), gate(&pool));
    (0..STEPS).for_each(|_| submit());
    assert!(live_bytes() > before + 4 * SLACK);
    drop(gate);
    pool.wait_idle();
    eventually(|| live_bytes() < before + SLACK);
}
