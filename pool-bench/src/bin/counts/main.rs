//! The paths that `cargo xtask bench --check` counts.
//!
//! Each submits to a pool whose one worker is held, and then waits while that worker drains the
//! queue. Only one thread runs at a time, so the counts do not depend on the scheduler.

#![deny(unsafe_code)]

#[allow(unsafe_code)]
mod heap;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::hint::black_box;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use pool_bench::Held;
use pool_executors::policies::CallerRuns;
use pool_executors::queues::{ArrayQueue, LinkedQueue, PriorityQueue};
use pool_executors::{BACKLOG, Executor, PoolBuilder, TaskHandle, ThreadPool, builders};
use serde::Serialize;

/// Figures that do not depend on timing.
#[derive(Parser)]
enum Command {
    /// Prints each path's allocations and bytes per task, as JSON.
    Heap,
    /// Runs one path, for callgrind to count.
    Run { path: String, tasks: u32 },
}

struct Path {
    name: &'static str,
    pool: fn() -> PoolBuilder,
    /// Submits one task, and gives its handle if it has one.
    submit: fn(&ThreadPool) -> Option<TaskHandle<()>>,
    fate: Fate,
}

#[derive(PartialEq)]
enum Fate {
    Runs,
    Rejected,
}

#[derive(Serialize)]
struct PerTask {
    allocations: f64,
    bytes: f64,
}

#[rustfmt::skip] // A table reads best with one path on a line.
const PATHS: [Path; 11] = {
    const fn path(name: &'static str, pool: fn() -> PoolBuilder, submit: fn(&ThreadPool) -> Option<TaskHandle<()>>) -> Path {
        Path { name, pool, submit, fate: Fate::Runs }
    }
    [
        path("execute", unbounded, execute::<2>),
        path("execute, 24 bytes", unbounded, execute::<3>),
        path("execute, 64 bytes", unbounded, execute::<8>),
        path("execute, dyn", unbounded, |pool| black_box::<&dyn Executor>(pool).execute(task::<2>()).ok().and(None)),
        path("execute, named", unbounded, |pool| pool.task().name("task").execute(task::<2>()).ok().and(None)),
        path("execute, fixed()", || builders::fixed(1), execute::<2>),
        path("execute, array queue", || ThreadPool::builder(ArrayQueue::new(BACKLOG)), execute::<2>),
        path("execute, priority queue", || ThreadPool::builder(PriorityQueue::unbounded()), execute::<2>),
        path("submit and join", unbounded, |pool| pool.submit(task::<2>()).ok()),
        path("caller runs", || one_slot().policy(CallerRuns), execute::<2>),
        Path { fate: Fate::Rejected, ..path("abort", one_slot, execute::<2>) },
    ]
};

thread_local! {
    static RAN: Cell<u32> = const { Cell::new(0) };
}

fn main() -> Result<()> {
    match Command::parse() {
        Command::Heap => {
            heap::start_counting();
            let mut figures: BTreeMap<&str, PerTask> = BTreeMap::new();
            for path in &PATHS {
                figures.insert(path.name, path.run(50_000)?);
            }
            println!("{}", serde_json::to_string(&figures)?);
        }
        Command::Run { path, tasks } => {
            let found: Option<&Path> = PATHS.iter().find(|known| known.name == path);
            found
                .with_context(|| format!("no path is called {path:?}"))?
                .run(tasks)?;
        }
    }
    Ok(())
}

impl Path {
    fn run(&self, tasks: u32) -> Result<PerTask> {
        let pool: ThreadPool = (self.pool)().core_size(1).build()?;
        let mut handles: Vec<TaskHandle<()>> = Vec::with_capacity(tasks as usize);
        let held: Held = Held::new(1, |task| pool.execute(task).expect("a worker starts"));

        let (allocations, bytes) = (heap::allocations(), heap::bytes());
        for _ in 0..tasks {
            if let Some(handle) = (self.submit)(&pool) {
                handles.push(handle);
            }
        }
        let bytes: f64 = heap::bytes() - bytes;
        drop(held);
        pool.wait_idle();
        handles.into_iter().try_for_each(TaskHandle::join)?;
        let allocations: f64 = heap::allocations() - allocations;

        let ran: u32 = RAN.take() + pool.submit(|| RAN.take())?.join()?;
        // The first task of a pool that rejects finds the one slot free.
        let expected: u32 = if self.fate == Fate::Runs { tasks } else { 1 };
        ensure!(
            ran == expected,
            "{}: {ran} tasks ran, not {expected}",
            self.name
        );
        Ok(PerTask {
            allocations: allocations / f64::from(tasks),
            bytes: bytes / f64::from(tasks),
        })
    }
}

fn unbounded() -> PoolBuilder {
    ThreadPool::builder(LinkedQueue::unbounded())
}

fn one_slot() -> PoolBuilder {
    ThreadPool::builder(LinkedQueue::bounded(1))
}

fn execute<const WORDS: usize>(pool: &ThreadPool) -> Option<TaskHandle<()>> {
    pool.execute(task::<WORDS>()).ok().and(None)
}

fn task<const WORDS: usize>() -> impl FnOnce() + Send {
    let words: [u64; WORDS] = black_box([0; WORDS]);
    move || {
        black_box(&words);
        RAN.set(RAN.get() + 1);
    }
}
