//! pool-durable, with its default settings.

use std::{thread, time::Instant};

use pool_core::ThreadPool;
use pool_durable::{Database, Kind, NewTask, Queue, Runner};
use pool_queues::LinkedQueue;

use crate::{
    place::Place,
    workload::{self, BACKLOG, BULK, Payload, SUBMIT_TIME, Workload},
};

const EMPTY: Kind<Payload> = Kind::new("empty");

pub fn measure(place: &Place, workload: Workload) -> anyhow::Result<f64> {
    let queue: Queue = open(&place.address)?;
    let Some((submitters, per_call)) = workload.submitters() else {
        fill(&queue, BACKLOG)?;
        let rate: f64 = drain(&queue, BACKLOG)?;
        place.expect(BACKLOG, "durable_tasks WHERE state = 'done'")?;
        return Ok(rate);
    };
    let started: Instant = Instant::now();
    let submitter = || {
        let mut tasks: u64 = 0;
        while started.elapsed() < SUBMIT_TIME {
            submit(&queue, per_call)?;
            tasks += per_call;
        }
        anyhow::Ok(tasks)
    };
    let tasks: u64 = thread::scope(|scope| {
        let threads: Vec<_> = (0..submitters).map(|_| scope.spawn(submitter)).collect();
        threads
            .into_iter()
            .map(|thread| thread.join().expect("a submitter panicked"))
            .sum::<anyhow::Result<u64>>()
    })?;
    let rate: f64 = workload::rate(tasks, started);
    place.expect(tasks, "durable_tasks")?;
    Ok(rate)
}

pub fn open(address: &str) -> anyhow::Result<Queue> {
    let on_postgres: bool = address.starts_with("postgres://");
    Ok(Queue::open(if on_postgres {
        Database::postgres(address)
    } else {
        Database::sqlite(address)
    })?)
}

pub fn fill(queue: &Queue, tasks: u64) -> anyhow::Result<()> {
    (0..tasks)
        .step_by(BULK as usize)
        .try_for_each(|stored| submit(queue, BULK.min(tasks - stored)))
}

/// Runs `tasks` tasks on a thread for each core, and returns the rate.
pub fn drain(queue: &Queue, tasks: u64) -> anyhow::Result<f64> {
    let pool: ThreadPool = ThreadPool::builder(LinkedQueue::bounded(65_536)).build()?;
    let started: Instant = Instant::now();
    let handler = |_: Payload, _: &_| {
        workload::run_task();
        Ok(())
    };
    let runner: Runner = queue
        .runner(pool.handle())
        .handler(EMPTY, handler)
        .start()?;
    workload::await_runs(tasks)?;
    // This returns once every result is committed.
    runner.shutdown()?;
    Ok(workload::rate(tasks, started))
}

fn submit(queue: &Queue, count: u64) -> anyhow::Result<()> {
    let tasks: Vec<NewTask> = workload::payloads(count)
        .map(|payload| EMPTY.task(&payload))
        .collect::<Result<_, _>>()?;
    queue.submit_many(tasks)?;
    Ok(())
}
