//! A lane runs its tasks one at a time and in order, holds up no other lane, and loses none.

use std::sync::Arc;

use pool_executors::{Lanes, PoolHandle, Task, ThreadPool};

use super::shutdown::{graceful, is_accepted};
use crate::tools::*;

models! {
    one_key_keeps_its_order: 3,
    two_keys_meet: 3,
    submit_against_the_end_of_a_turn: 3,
    submit_against_last_time_out: 3,
    submit_against_shutdown: 2,
    submit_against_shutdown_now: 2,
    waiter_against_room_in_its_lane: 3,
    waiter_against_room_in_all: 3,
    waiter_against_shutdown: 3,
    cancel_against_a_worker: 3,
    joining_worker_against_another_worker: 2,
    wait_idle_against_a_turn: 2,
}

fn one_key_keeps_its_order() {
    let (pool, steps): (Arc<ThreadPool>, Count) = (asleep(fixed(2), 2), Count::default());
    let lanes: Lanes<u8> = Lanes::new(&pool);
    for number in 0..2 {
        let (handle, steps): (PoolHandle, Count) = (pool.handle(), steps.clone());
        let task = move || {
            assert_eq!(steps.raise(), 2 * number);
            // A point at which the other threads can get ahead.
            handle.settings();
            assert_eq!(steps.raise(), 2 * number + 1);
        };
        lanes.execute(0, task).unwrap();
    }
    conclude();
    assert_eq!((steps.get(), lanes.active_keys()), (4, 0));
}

fn two_keys_meet() {
    let (pool, latch) = (asleep(fixed(2), 2), Latch::new(2));
    let lanes: Lanes<u8> = Lanes::new(&pool);
    (0..2).for_each(|key| lanes.execute(key, latch.meeting()).unwrap());
    conclude();
    latch.wait();
}

fn submit_against_the_end_of_a_turn() {
    let (_pool, lanes, gate) = in_a_turn(8, 8);
    let probe: Probe = Probe::default();
    gate.count_down();
    lanes.execute(0, probe.task()).unwrap();
    conclude();
    probe.assert(true, 1);
}

fn submit_against_last_time_out() {
    let (pool, probe) = (asleep(fixed(0), 1), Probe::default());
    let lanes: Lanes<u8> = Lanes::new(&pool);
    advance(TICK);
    lanes.execute(0, probe.task()).unwrap();
    conclude();
    probe.assert(true, 1);
}

fn submit_against_shutdown() {
    race(graceful);
}

fn submit_against_shutdown_now() {
    race(ThreadPool::shutdown_now);
}

fn waiter_against_room_in_its_lane() {
    wait_for_room(1, 8);
}

fn waiter_against_room_in_all() {
    wait_for_room(8, 1);
}

fn waiter_against_shutdown() {
    let (pool, lanes, gate) = in_a_turn(1, 8);
    prepare(|| lanes.execute(0, || ()).unwrap());
    let other = beside(&pool, |pool| pool.shutdown());
    lanes.execute(0, || ()).unwrap_err();
    other.outcome();
    gate.count_down();
    assert_ends(&pool);
}

fn cancel_against_a_worker() {
    let (_pool, lanes, gate) = in_a_turn(8, 8);
    let (first, second): (Probe, Probe) = Default::default();
    let handle = prepare(|| lanes.submit(0, first.task()).unwrap());
    prepare(|| lanes.execute(0, second.task()).unwrap());
    gate.count_down();
    both_ways("cancelled", handle.cancel());
    conclude();
    first.assert(both_ways("started", first.runs.get() > 0), 1);
    second.assert(true, 1);
    assert_eq!((lanes.pending(), lanes.active_keys()), (0, 0));
}

fn joining_worker_against_another_worker() {
    let (pool, probe) = (asleep(fixed(2), 2), Probe::default());
    let (lanes, child) = (Lanes::new(&pool), probe.task());
    let parent = pool.submit(move || lanes.submit(0, child).unwrap().join());
    conclude();
    parent.unwrap().join().unwrap().unwrap();
    probe.assert(true, 1);
}

fn wait_idle_against_a_turn() {
    let (pool, probe) = (asleep(fixed(1), 1), Probe::default());
    let lanes: Lanes<u8> = Lanes::new(&pool);
    let other = beside(&lanes, |lanes| lanes.execute(0, || ()).unwrap());
    lanes.execute(0, probe.task()).unwrap();
    assert!(pool.wait_idle());
    probe.assert(true, 1);
    other.outcome();
}

fn race(stop: fn(&ThreadPool) -> Vec<Task>) {
    let (pool, probe) = (asleep(fixed(1), 1), Probe::default());
    let lanes: Lanes<u8> = Lanes::new(&pool);
    let other = beside(&pool, move |pool| stop(&pool).len());
    let is_accepted: bool = is_accepted(lanes.execute(0, probe.task()));
    let returned: usize = other.outcome();
    assert_ends(&pool);
    probe.assert(usize::from(is_accepted) - returned, 1);
}

fn wait_for_room(per_key: usize, total: usize) {
    let (_pool, lanes, gate) = in_a_turn(per_key, total);
    let (stuck, probe): (Latch, Probe) = (Latch::new(1), Probe::default());
    prepare(|| lanes.execute(0, stuck.waiting()).unwrap());
    gate.count_down();
    lanes.execute(0, probe.task()).unwrap();
    conclude();
    stuck.count_down();
    settle();
    probe.assert(true, 1);
}

/// Lanes on one worker, which is in a task of key 0 until the latch opens.
fn in_a_turn(per_key: usize, total: usize) -> (Arc<ThreadPool>, Lanes<u8>, Latch) {
    let (pool, gate) = (cold(fixed(1)), Latch::new(1));
    let lanes: Lanes<u8> = Lanes::bounded(&pool, per_key, total).unwrap();
    prepare(|| lanes.execute(0, gate.waiting()).unwrap());
    (pool, lanes, gate)
}
