//! The paths that `cargo xtask bench --check` counts.
//!
//! Each submits to a pool whose one worker is held, and then waits while that worker drains the
//! queue. Only one thread runs at a time, so the counts do not depend on the scheduler.

use std::cell::Cell;
use std::hint::black_box;
use std::time::Duration;

use anyhow::{Result, ensure};
use pool_executors::policies::CallerRuns;
use pool_executors::queues::{ArrayQueue, LinkedQueue, PriorityQueue};
use pool_executors::{
    BACKLOG, Executor, Lanes, PoolBuilder, Scheduler, TaskHandle, ThreadPool, builders,
};
use serde::Serialize;

use crate::Held;

/// Every path.
#[rustfmt::skip] // A table reads best with one path on a line.
pub const PATHS: [Path; 15] = [
    path("execute", unbounded, execute::<2>),
    path("execute, 24 bytes", unbounded, execute::<3>),
    path("execute, 64 bytes", unbounded, execute::<8>),
    path("execute, 512 bytes", unbounded, execute::<64>),
    path("execute, two sites", unbounded, |rig, id| if id % 2 == 0 { execute::<1>(rig, id) } else { execute::<2>(rig, id) }),
    path("execute, dyn", unbounded, |rig, _| black_box::<&dyn Executor>(&rig.pool).execute(task::<2>()).ok().and(None)),
    path("execute, named", unbounded, |rig, _| rig.pool.task().name("task").execute(task::<2>()).ok().and(None)),
    path("execute, fixed()", || builders::fixed(1), execute::<2>),
    path("execute, array queue", || ThreadPool::builder(ArrayQueue::new(BACKLOG)), execute::<2>),
    path("execute, priority queue", || ThreadPool::builder(PriorityQueue::unbounded()), execute::<2>),
    path("submit and join", unbounded, |rig, _| rig.pool.submit(task::<2>()).ok()),
    path("lanes, 10 keys", unbounded, |rig, id| rig.lanes.execute(id % 10, task::<2>()).ok().and(None)),
    path("caller runs", || one_slot().policy(CallerRuns), execute::<2>),
    // The first task finds the one slot free.
    Path { runs: Some(1), ..path("abort", one_slot, execute::<2>) },
    Path { runs: Some(0), ..path("schedule and cancel", unbounded, schedule_and_cancel) },
];

/// One way to submit, on one kind of pool.
#[derive(Debug)]
pub struct Path {
    /// Its name in the baseline.
    pub name: &'static str,
    pool: fn() -> PoolBuilder,
    submit: Submit,
    /// How many tasks run, if not all.
    runs: Option<u32>,
}

/// A path's use of the heap. It is 0 in a program without the counting allocator.
#[derive(Debug, Serialize)]
pub struct PerTask {
    allocations: f64,
    bytes: f64,
}

impl Path {
    /// Sends this many tasks down the path.
    ///
    /// # Errors
    ///
    /// If the wrong number of them ran.
    pub fn run(&self, tasks: u32) -> Result<PerTask> {
        let pool: ThreadPool = (self.pool)().core_size(1).build()?;
        let rig: Rig = Rig {
            lanes: Lanes::new(&pool),
            scheduler: Scheduler::new(&pool),
            pool,
        };
        let mut handles: Vec<TaskHandle<()>> = Vec::with_capacity(tasks as usize);
        let held: Held = Held::new(1, |task| rig.pool.execute(task).expect("a worker starts"));

        let (allocations, bytes) = (pool_testkit::allocations(), pool_testkit::live_bytes());
        handles.extend((0..tasks).filter_map(|id| (self.submit)(&rig, id)));
        let bytes: usize = pool_testkit::live_bytes().saturating_sub(bytes);
        drop(held);
        rig.pool.wait_idle();
        handles.into_iter().try_for_each(TaskHandle::join)?;
        let allocations: usize = pool_testkit::allocations() - allocations;

        let ran: u32 = RAN.take() + rig.pool.submit(|| RAN.take())?.join()?;
        let expected: u32 = self.runs.unwrap_or(tasks);
        ensure!(
            ran == expected,
            "{}: {ran} tasks ran, not {expected}",
            self.name
        );
        Ok(PerTask {
            allocations: allocations as f64 / f64::from(tasks),
            bytes: bytes as f64 / f64::from(tasks),
        })
    }
}

/// Submits the task with this id, and gives its handle if that is to be joined.
type Submit = fn(&Rig, u32) -> Option<TaskHandle<()>>;

struct Rig {
    pool: ThreadPool,
    lanes: Lanes<u32>,
    scheduler: Scheduler,
}

thread_local! {
    static RAN: Cell<u32> = const { Cell::new(0) };
}

const fn path(name: &'static str, pool: fn() -> PoolBuilder, submit: Submit) -> Path {
    Path {
        name,
        pool,
        submit,
        runs: None,
    }
}

fn unbounded() -> PoolBuilder {
    ThreadPool::builder(LinkedQueue::unbounded())
}

fn one_slot() -> PoolBuilder {
    ThreadPool::builder(LinkedQueue::bounded(1))
}

fn execute<const WORDS: usize>(rig: &Rig, _: u32) -> Option<TaskHandle<()>> {
    rig.pool.execute(task::<WORDS>()).ok().and(None)
}

/// The first timer stays, and is due before the others, so that they do not wake the timer thread.
fn schedule_and_cancel(rig: &Rig, id: u32) -> Option<TaskHandle<()>> {
    let delay: Duration = Duration::from_secs(if id == 0 { 3600 } else { 7200 });
    let timer = rig.scheduler.after(delay).submit(task::<2>());
    let timer: TaskHandle<()> = timer.expect("the scheduler accepts the task");
    assert!(id == 0 || timer.cancel());
    None
}

fn task<const WORDS: usize>() -> impl FnOnce() + Send {
    let words: [u64; WORDS] = black_box([0; WORDS]);
    move || {
        black_box(&words);
        RAN.set(RAN.get() + 1);
    }
}
