//! What wide captures, labels and the reuse of cells save and keep. The counts cover the whole
//! process.

use std::hint::black_box;
use std::sync::{Mutex, PoisonError};
use std::thread;

use pool_executors::{PoolHandle, TaskHandle, fixed};
use pool_testkit::{COUNTING, Counting, Latch, allocations, eventually, live_bytes, watchdog};

#[global_allocator]
static HEAP: Counting = COUNTING;

const TASKS: usize = 10_000;
/// What a thread may keep of cells, what the depot may, and what the test harness and a pool hold.
const STOCK: usize = 144 << 10;
const DEPOT: usize = 70 << 10;
const SLACK: usize = 64 << 10;

fn alone() -> impl Sized {
    static TURN: Mutex<()> = Mutex::new(());
    (
        TURN.lock().unwrap_or_else(PoisonError::into_inner),
        watchdog(),
    )
}

/// The mean number of allocations to queue a task behind a busy worker, and to run it.
fn allocations_per_task(submit: impl Fn(&PoolHandle)) -> f64 {
    let (pool, gate) = (fixed(1).unwrap(), Latch::new(1));
    let opened = gate.clone();
    pool.execute(move || opened.wait()).unwrap();
    let before = allocations();
    (0..TASKS).for_each(|_| submit(&pool));
    gate.count_down();
    pool.wait_idle();
    (allocations() - before) as f64 / TASKS as f64
}

fn execute<const BYTES: usize>(pool: &PoolHandle) {
    let captures = [1_u8; BYTES];
    pool.execute(move || _ = black_box(captures)).unwrap();
}

fn submit_all(pool: &PoolHandle) -> Vec<TaskHandle<usize>> {
    Vec::from_iter((0..TASKS).map(|number| pool.submit(move || number).unwrap()))
}

#[test]
fn executing_up_to_256_bytes_of_captures_allocates_only_with_each_segment() {
    let _alone = alone();
    // A segment has 8 KiB, and the task that opens one is boxed.
    assert!(allocations_per_task(execute::<25>) < 0.02);
    assert!(allocations_per_task(execute::<64>) < 0.03);
    assert!(allocations_per_task(execute::<256>) < 0.08);
    assert!((1.0..1.02).contains(&allocations_per_task(execute::<257>)));
}

#[test]
fn a_literal_name_and_a_small_priority_allocate_nothing() {
    let _alone = alone();
    let labelled = |pool: &PoolHandle| pool.task().name("a").priority(7).execute(|| {}).unwrap();
    assert!(allocations_per_task(labelled) < 0.02);
}

#[test]
fn a_thread_that_joins_its_batches_keeps_a_bounded_stock_until_it_ends() {
    let _alone = alone();
    let baseline = live_bytes();
    let submitter = thread::spawn(move || {
        for _ in 0..3 {
            let pool = fixed(1).unwrap();
            let joined = submit_all(&pool).into_iter().map(|it| it.join().unwrap());
            assert!(joined.eq(0..TASKS));
            drop(pool);
            eventually(|| live_bytes() < baseline + STOCK + DEPOT + SLACK);
        }
    });
    submitter.join().unwrap();
    eventually(|| live_bytes() < baseline + DEPOT + SLACK);
}

#[test]
fn handles_dropped_on_another_thread_after_their_pool_leave_only_the_depot() {
    let _alone = alone();
    let baseline = live_bytes();
    for _ in 0..4 {
        let submitter = thread::spawn(|| submit_all(&fixed(1).unwrap()));
        let handles = submitter.join().unwrap();
        assert!(live_bytes() > baseline + 64 * TASKS);
        drop(handles);
        eventually(|| live_bytes() < baseline + DEPOT + SLACK);
    }
}

#[test]
fn workers_that_free_the_cells_of_dropped_handles_do_not_hoard_them() {
    let _alone = alone();
    let (baseline, pool) = (live_bytes(), fixed(2).unwrap());
    for _ in 0..4 {
        let gate = Latch::new(1);
        for opened in [gate.clone(), gate.clone()] {
            pool.execute(move || opened.wait()).unwrap();
        }
        drop(submit_all(&pool));
        gate.count_down();
        pool.wait_idle();
        eventually(|| live_bytes() < baseline + DEPOT + 2 * SLACK);
    }
}

#[test]
fn a_thread_remembers_only_the_last_of_the_pools_that_it_has_used() {
    let _alone = alone();
    let baseline = live_bytes();
    for _ in 0..300 {
        let pool = fixed(1).unwrap();
        let handles = [(); 4].map(|()| pool.submit(|| ()).unwrap());
        drop(pool);
        assert!(handles.into_iter().all(|it| it.join().is_ok()));
    }
    eventually(|| live_bytes() < baseline + SLACK);
}
