use std::hint::black_box;

use pool_executors::{Lanes, fixed, scheduled};
use pool_testkit::{COUNTING, Counting, PATIENCE, allocations, live_bytes};

use crate::periodic::each_second;
use crate::support::{Gate, HOUR, start_alone};

#[global_allocator]
static HEAP: Counting = COUNTING;

/// For a pool's threads, and for the test harness as it starts other tests.
const SLACK: usize = 128 << 10;

#[track_caller]
fn assert_within(baseline: usize, allowed: usize) {
    let used = live_bytes().saturating_sub(baseline);
    assert!(used < allowed + SLACK, "{used} bytes are in use");
}

#[test]
fn cancelling_one_hour_tasks_frees_their_data_and_shutdown_is_prompt() {
    let _test = start_alone();
    let (scheduler, baseline) = (scheduled(2).unwrap(), live_bytes());
    let (mut delayed, mut periodic) = (Vec::new(), Vec::new());
    for _ in 0..1000 {
        let data = vec![1u8; 64 << 10];
        delayed.push(scheduler.after(HOUR).submit(move || data.len()).unwrap());
    }
    for _ in 0..100 {
        let data = vec![1u8; 64 << 10];
        periodic.push(
            scheduler
                .after(HOUR)
                .repeat(each_second(), move || _ = black_box(&data))
                .unwrap(),
        );
    }
    assert!(live_bytes() > baseline + (64 << 20));
    assert!(delayed.iter().all(|task| task.cancel()) && periodic.iter().all(|task| task.cancel()));
    assert_within(baseline, 1100 * 200);
    drop((delayed, periodic));
    assert_within(baseline, 0);
    assert_eq!(scheduler.pending(), 0);
    scheduler.pool().shutdown();
    assert!(scheduler.pool().await_termination(PATIENCE));
}

#[test]
fn timers_cost_one_allocation_and_a_few_survivors_keep_little() {
    const TIMERS: usize = 128_000;
    let _test = start_alone();
    let (scheduler, baseline) = (scheduled(1).unwrap(), live_bytes());
    let (mut tasks, before) = (Vec::with_capacity(TIMERS), allocations());
    tasks.extend((0..TIMERS).map(|_| scheduler.after(HOUR).submit(|| ()).unwrap()));
    assert!(allocations() - before < TIMERS + TIMERS / 20);
    for (index, task) in tasks.into_iter().enumerate() {
        assert!(index % 64 == 0 || task.cancel());
    }
    assert_within(baseline, TIMERS / 64 * 600);
    assert_eq!(scheduler.pool().shutdown_now().len(), TIMERS / 64);
    assert_within(baseline, 0);
}

#[test]
fn idle_keys_cost_nothing_even_beside_a_busy_one() {
    let _test = start_alone();
    let pool = fixed(2).unwrap();
    let (lanes, baseline) = (Lanes::new(&pool), live_bytes());
    let _busy = Gate::new(|task| lanes.execute(String::new(), task).unwrap());
    let gate = Gate::on(&pool);
    (0..40_000).for_each(|key| lanes.execute(key.to_string(), || ()).unwrap());
    (0..16_000).for_each(|_| lanes.execute("long".to_owned(), || ()).unwrap());
    assert!(live_bytes() > baseline + (2 << 20));
    drop(gate);
    pool_testkit::eventually(|| lanes.active_keys() == 1);
    assert_within(baseline, 0);
}

#[test]
fn submitting_and_cancelling_on_a_stuck_pool_leaves_nothing_behind() {
    let _test = start_alone();
    let scheduler = scheduled(1).unwrap();
    let (lanes, _gate) = (Lanes::new(scheduler.pool()), Gate::on(scheduler.pool()));
    lanes.execute(0, || ()).unwrap();
    let baseline = live_bytes();
    for key in 0..40_000 {
        assert!(lanes.submit(key, || ()).unwrap().cancel());
        assert!(lanes.submit(0, || ()).unwrap().cancel());
        assert!(
            scheduler
                .after(std::time::Duration::ZERO)
                .submit(|| ())
                .unwrap()
                .cancel()
        );
    }
    assert_within(baseline, 0);
}
