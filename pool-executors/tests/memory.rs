//! What tasks allocate, and that memory comes back. The counts cover the whole process.

use std::hint::black_box;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use pool_executors::queues::{ArrayQueue, LinkedQueue, PriorityQueue};
use pool_executors::*;
use pool_testkit::{COUNTING, Counting, Latch, allocations, eventually, live_bytes, watchdog};

#[global_allocator]
static HEAP: Counting = COUNTING;

/// What the test harness, a few threads and a queue's spare segments may hold.
const SLACK: usize = 256 << 10;

fn alone() -> impl Sized {
    static TURN: Mutex<()> = Mutex::new(());
    (
        TURN.lock().unwrap_or_else(PoisonError::into_inner),
        watchdog(),
    )
}

fn one_worker(queue: impl WorkQueue) -> ThreadPool {
    ThreadPool::builder(queue).core_size(1).build().unwrap()
}

/// Holds the pool's only worker while `meanwhile` runs, and returns what that does.
fn while_held<T>(pool: &ThreadPool, meanwhile: impl FnOnce() -> T) -> T {
    let (started, gate) = (Latch::new(1), Latch::new(1));
    let (announce, wait) = (started.clone(), gate.clone());
    pool.execute(move || {
        announce.count_down();
        wait.wait();
    })
    .unwrap();
    started.wait();
    let result = meanwhile();
    gate.count_down();
    result
}

/// The mean number of allocations for a call of `submit`, and for running its task.
fn allocations_per_task(pool: &ThreadPool, submit: impl Fn(&ThreadPool)) -> f64 {
    const TASKS: u32 = 30_000;

    let before = allocations();
    (0..TASKS).for_each(|_| submit(pool));
    pool.wait_idle();
    (allocations() - before) as f64 / f64::from(TASKS)
}

fn fifo_pools() -> [ThreadPool; 3] {
    let array = one_worker(ArrayQueue::new(1 << 16));
    [fixed(2).unwrap(), unbounded::single().unwrap(), array]
}

#[test]
fn executing_up_to_24_bytes_of_captures_allocates_nothing_and_more_at_most_once() {
    fn execute<const WORDS: usize>(pool: &ThreadPool) {
        let captures = [1_u64; WORDS];
        pool.execute(move || _ = black_box(captures)).unwrap();
    }

    let _alone = alone();
    for pool in fifo_pools() {
        // A linked queue takes a segment for every few hundred tasks of its backlog.
        assert!(allocations_per_task(&pool, execute::<0>) < 0.02);
        assert!(allocations_per_task(&pool, execute::<3>) < 0.02);
        assert!(allocations_per_task(&pool, |it| it.try_execute(|| {}).unwrap()) < 0.02);
        assert!(allocations_per_task(&pool, execute::<4>) < 1.02);
        assert!((1.0..1.02).contains(&allocations_per_task(&pool, execute::<33>)));
    }
}

#[test]
fn submitting_allocates_at_most_once_whatever_the_size() {
    fn submit<const WORDS: usize>(pool: &ThreadPool) {
        let captures = [1_u64; WORDS];
        drop(pool.submit(move || captures).unwrap());
    }

    let _alone = alone();
    for pool in fifo_pools() {
        assert!(allocations_per_task(&pool, submit::<1>) < 1.02);
        assert!(allocations_per_task(&pool, submit::<64>) < 1.02);
    }
}

#[test]
fn a_drained_queue_gives_its_memory_back() {
    let _alone = alone();
    let linked = one_worker(LinkedQueue::unbounded());
    for (pool, tasks) in [
        (linked, 1_000_000),
        (one_worker(PriorityQueue::unbounded()), 100_000),
    ] {
        let baseline = live_bytes();
        let peak = while_held(&pool, || {
            (0..tasks).for_each(|_| pool.execute(|| {}).unwrap());
            live_bytes()
        });
        assert!(peak > baseline + 8 * tasks);
        eventually(|| pool.wait_idle() && live_bytes() < baseline + SLACK);
    }
}

#[test]
fn cancelling_frees_a_queued_tasks_data_at_once() {
    let _alone = alone();
    let pools = [
        (one_worker(LinkedQueue::bounded(1000)), 0),
        (one_worker(PriorityQueue::bounded(1000)), 0),
        (one_worker(ArrayQueue::new(1000)), 1000),
    ];
    for (pool, husks) in pools {
        let baseline = live_bytes();
        let (held, queued) = while_held(&pool, || {
            let submit = |data: Vec<u8>| {
                let sleeper = move || (cancel::sleep(Duration::from_secs(3600)), data);
                pool.submit(sleeper).unwrap()
            };
            let tasks: Vec<_> = (0..1000).map(|_| submit(vec![0; 64 << 10])).collect();
            tasks.iter().for_each(|task| _ = task.cancel());
            (live_bytes(), pool.stats().queued)
        });
        // The handles are alive, and each keeps a small cell.
        assert!(held < baseline + SLACK + 1000 * 256);
        assert_eq!(queued, husks);
    }
}

#[test]
fn submitting_and_cancelling_without_end_needs_constant_memory() {
    let _alone = alone();
    for pool in [fixed(1).unwrap(), one_worker(PriorityQueue::unbounded())] {
        let baseline = live_bytes();
        let held = while_held(&pool, || {
            for n in 0..100_000 {
                let task = pool.submit(|| {}).unwrap();
                // A few stay, and must not each keep a whole segment.
                (n % 1000 != 0).then(|| task.cancel());
            }
            live_bytes()
        });
        assert!(held < baseline + SLACK);
    }
}

#[test]
fn a_submitter_that_outruns_a_preset_needs_constant_memory() {
    let _alone = alone();
    let (pool, baseline) = (fixed(1).unwrap(), live_bytes());
    for n in 0..8 * BACKLOG {
        pool.execute(|| (0..20).for_each(|n| _ = black_box(n)))
            .unwrap();
        if n % 4096 == 0 {
            assert!(live_bytes() < baseline + BACKLOG * size_of::<Task>() + SLACK);
        }
    }
}

#[test]
fn retired_threads_and_ended_pools_leave_nothing_behind() {
    let _alone = alone();
    let baseline = live_bytes();
    let pool = builders::cached()
        .keep_alive(Duration::ZERO)
        .build()
        .unwrap();
    for _ in 0..500 {
        pool.submit(|| {}).unwrap().join().unwrap();
        eventually(|| pool.stats().pool_size == 0);
    }
    eventually(|| live_bytes() < baseline + (16 << 10));
    for _ in 0..200 {
        let pool = fixed(2).unwrap();
        (0..4).for_each(|_| drop(pool.submit(|| vec![0_u8; 1000])));
    }
    eventually(|| live_bytes() < baseline + (16 << 10));
}
