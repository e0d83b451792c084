//! Checks a queue between threads, and under a pool.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;
use std::{iter, thread};

use super::Rule;
use super::ledger::{Entry, Fate, Ledger, small_pool};
use super::queue::Make;
use super::rule::require;
use super::trial::{Trial, Verdict};
use crate::{Decision, Saturation, Task, TaskHandle, TaskKey, ThreadPool, WorkQueue};

const THREADS: usize = 4;

pub(super) fn check(trial: &Trial, make: Make<'_>) -> Verdict {
    let pool: ThreadPool = small_pool();
    trial.begin(Rule::NeverWaits, "calls from several threads at once");
    mixed_calls(trial, &*make(), &pool)?;
    for round in 0..50 {
        trial.begin(Rule::NeverWaits, "`offer` from several threads at once");
        racing_offers(trial, &*make(), &pool)?;
        trial.begin(Rule::NeverWaits, "`offer` racing `close`");
        racing_close(trial, &*make(), &pool, round)?;
    }
    trial.begin(Rule::ServesAPool, "a pool of two workers");
    under_a_pool(trial, make())
}

/// Each task that comes out is run, so in the end all must have been.
fn mixed_calls(trial: &Trial, queue: &dyn WorkQueue, pool: &ThreadPool) -> Verdict {
    let ledger: Ledger = Ledger::default();
    trial.race(THREADS, |_| {
        for _ in 0..1000 {
            let (id, task, handle) = ledger.task(pool);
            queue.offer(task).unwrap_or_else(Task::run);
            let taken: Option<Task> = match (id % 5, &handle) {
                (0 | 1, _) => queue.poll(),
                (2, Some(handle)) => queue.remove(TaskKey(handle.cell())),
                (3, _) => queue.evict(&Task::new(|| {})),
                _ => None,
            };
            taken.into_iter().for_each(Task::run);
            trial.advance();
        }
        Ok(())
    })?;
    let len: usize = queue.len();
    let left: usize = drain(queue);
    let (dropped, lost) = (ledger.find(Fate::Dropped), ledger.find(Fate::Pending));
    require!(
        dropped.is_none(),
        LeavesTasksAlone,
        "racing calls dropped a task"
    );
    require!(
        lost.is_none(),
        GivesEveryTaskOut,
        "racing calls lost a task"
    );
    require!(
        len == left,
        CountsItsTasks,
        "after racing calls `len` gave {len}, and {left} came out"
    );
    Ok(())
}

/// Several threads go for the last slot.
fn racing_offers(trial: &Trial, queue: &dyn WorkQueue, pool: &ThreadPool) -> Verdict {
    let Some(capacity @ 1..=1000) = queue.capacity() else {
        return Ok(());
    };
    let ledger: Ledger = Ledger::default();
    (1..capacity).for_each(|_| drop(queue.offer(ledger.task(pool).1)));
    trial.race(THREADS, |_| {
        drop(queue.offer(ledger.task(pool).1));
        Ok(())
    })?;
    let held: usize = drain(queue);
    require!(
        held == capacity,
        KeepsItsBound,
        "racing offers filled it to {held}, with a capacity of {capacity}"
    );
    Ok(())
}

/// What is in the queue when `close` returns is all that there will be.
fn racing_close(trial: &Trial, queue: &dyn WorkQueue, pool: &ThreadPool, round: usize) -> Verdict {
    let ledger: Ledger = Ledger::default();
    let (offers, is_closed) = (AtomicUsize::new(0), AtomicBool::new(false));
    trial.race(THREADS, |number| {
        if number == 0 {
            while offers.load(SeqCst) <= round % 8 {
                thread::yield_now();
            }
            queue.close();
            // A poll may come up empty-handed while another is under way.
            while drain(queue) > 0 || !queue.is_empty() {}
            is_closed.store(true, SeqCst);
            return Ok(());
        }
        for _ in (0..200).take_while(|_| !is_closed.load(SeqCst)) {
            let task: Task = ledger.task(pool).1;
            offers.fetch_add(1, SeqCst);
            // Making room, so that it is not the bound that refuses.
            if queue.offer(task).is_err() {
                drop(queue.poll());
            }
        }
        Ok(())
    })?;
    let late: usize = drain(queue);
    require!(
        late == 0,
        StaysClosed,
        "{late} got in after it was closed and emptied"
    );
    Ok(())
}

fn under_a_pool(trial: &Trial, queue: Box<dyn WorkQueue>) -> Verdict {
    let wait = |task: Task, _: &mut Saturation<'_>| Decision::Wait { task, limit: None };
    let built = ThreadPool::builder(queue).core_size(2).policy(wait).build();
    let pool: ThreadPool = built.map_err(|error| Rule::ServesAPool.broken(error))?;
    let ledger: Ledger = Ledger::default();
    trial.race(THREADS, |_| {
        for _ in 0..50 {
            let submit = |entry: Entry| entry.options(&pool).submit(|| entry.run());
            let batch: Vec<TaskHandle<()>> = (0..8)
                .map(|_| submit(ledger.entry()).map_err(|error| Rule::ServesAPool.broken(error)))
                .collect::<Verdict<_>>()?;
            batch[5].cancel();
            for (index, task) in batch.into_iter().enumerate() {
                let outcome = task.join();
                require!(
                    outcome.is_ok() || index == 5,
                    ServesAPool,
                    "a task gave {outcome:?}"
                );
            }
            trial.advance();
        }
        Ok(())
    })?;
    pool.shutdown();
    pool.await_termination(Duration::MAX);
    Ok(())
}

/// Runs what is in the queue, and counts it.
fn drain(queue: &dyn WorkQueue) -> usize {
    iter::from_fn(|| queue.poll()).map(Task::run).count()
}
