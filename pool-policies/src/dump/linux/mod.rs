//! Other threads' stacks on Linux x86_64, read through `/proc` while they stay blocked.
//!
//! A signal would reach running threads too, but it makes timed socket reads fail with `EINTR`.

#[allow(unsafe_code)]
mod modules;
mod names;
mod prologue;
mod sample;
mod unwind;

use std::time::Duration;
use std::{io, thread};

use pool_core::{PoolHandle, WorkerInfo};

use super::Stack;
use names::Names;
use sample::{Memory, Sample};
use unwind::{Trace, Unwinder};

/// How often, and how far apart, threads that are not blocked are looked at.
const TRIES: usize = 3;
const PAUSE: Duration = Duration::from_millis(1);

/// The stack of each of `workers`.
pub(super) fn stacks(pool: &PoolHandle, workers: &[WorkerInfo]) -> Vec<Stack> {
    let undecided = |worker: &WorkerInfo| match worker.is_active {
        true => Stack::Running,
        false => Stack::Idle,
    };
    let mut stacks: Vec<Stack> = workers.iter().map(undecided).collect();
    match Memory::open() {
        Ok(memory) => {
            // Naming is slow, so it waits until every thread has been seen.
            let traces: Vec<(usize, Trace)> = trace_all(pool, workers, &memory, &mut stacks);
            let mut names: Names = Names::default();
            for (index, trace) in traces {
                stacks[index] = names.stack(&trace);
            }
        }
        Err(error) => (stacks.iter_mut())
            .filter(|stack| **stack == Stack::Running)
            .for_each(|stack| *stack = unreadable(&error)),
    }
    stacks
}

fn trace_all(
    pool: &PoolHandle,
    workers: &[WorkerInfo],
    memory: &Memory,
    stacks: &mut [Stack],
) -> Vec<(usize, Trace)> {
    let mut unwinder: Unwinder<'_> = Unwinder::new(memory);
    let mut traces: Vec<(usize, Trace)> = Vec::new();
    let mut pending: Vec<usize> = (0..workers.len()).collect();
    pending.retain(|&index| workers[index].is_active);
    for round in 0..TRIES {
        if round > 0 && !pending.is_empty() {
            thread::sleep(PAUSE);
        }
        pending.retain(|&index| {
            match Sample::take(memory, &workers[index]) {
                Ok(None) => return true,
                Ok(Some(sample)) => traces.push((index, unwinder.trace(&sample))),
                Err(error) => stacks[index] = unreadable(&error),
            }
            false
        });
    }
    // A later task's stack must not be shown under this one's name.
    let mut later: Vec<WorkerInfo> = pool.workers();
    later.sort_by_key(|worker| worker.os_thread_id);
    traces.retain(|&(index, _)| {
        let worker: &WorkerInfo = &workers[index];
        (later.binary_search_by_key(&worker.os_thread_id, |it| it.os_thread_id))
            .is_ok_and(|at| later[at].is_active && later[at].task == worker.task)
    });
    traces
}

fn unreadable(error: &io::Error) -> Stack {
    Stack::Unavailable(format!("cannot read the thread in /proc: {error}"))
}
