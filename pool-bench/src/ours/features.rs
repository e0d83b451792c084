//! Our scopes, async submit, groups, ordered map, lanes and scheduler.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Result, ensure};
use pool_executors::{Lanes, ScheduledPool, TaskGroup, TaskHandle, ThreadPool};

use super::pool;
use crate::contender::{Keyed, Scheduler};
use crate::job::{Body, Job, Via, Work};
use crate::work::{Round, answer, checksum, groups, lanes, run, timers};

/// `None` if the job is one for a general pool.
pub(super) fn prepare(job: Job) -> Result<Option<Round>> {
    let Job { body, .. } = job;
    Ok(Some(match (job.work, job.via) {
        (Work::Checksum, _) => checksum::prepare("checksum-ours", job)?,
        (Work::Timers | Work::Lateness, _) => timers::prepare::<ScheduledPool>(job),
        (Work::Lanes, _) => lanes::prepare::<Lanes<u64>>(job),
        (Work::Scope, _) => {
            let pool: &ThreadPool = leaked(&job);
            groups::each_batch(job, move |ids| {
                let body: &Body = &body;
                Ok(pool.scope(|scope| ids.for_each(|id| scope.spawn(move || run(*body, id))))?)
            })
        }
        (Work::Await, _) => {
            let pool: &ThreadPool = leaked(&job);
            groups::awaiting(job, async move |id| {
                Ok(pool.submit_async(move || answer(body, id)).await?)
            })
        }
        (Work::Map, _) => {
            let (pool, window, batch) = (leaked(&job), job.batch as usize, job.tasks);
            groups::each_batch(Job { batch, ..job }, move |ids| {
                let results = pool.map(ids.clone(), move |id| answer(body, id));
                groups::in_order(ids, results.window(window).map_while(Result::ok))
            })
        }
        (Work::Race, _) => {
            let pool: &ThreadPool = leaked(&job);
            groups::races(job, move |ids| {
                Ok(pool.invoke_any(ids.map(|id| move || Ok::<u64, Infallible>(id)))?)
            })
        }
        (_, Via::InvokeAll) => {
            let pool: &ThreadPool = leaked(&job);
            groups::each_batch(job, move |ids| {
                let results = pool.invoke_all(ids.clone().map(|id| move || answer(body, id)))?;
                groups::in_order(ids, results.into_iter().map_while(Result::ok))
            })
        }
        (_, Via::Completion) => {
            let pool: &ThreadPool = leaked(&job);
            groups::each_batch(job, move |ids| {
                let handles = ids.clone().map(|id| pool.submit(move || answer(body, id)));
                for (place, result) in handles.collect::<Result<TaskGroup<u64>, _>>()? {
                    ensure!(
                        result? == ids.start + place as u64,
                        "a result is out of place"
                    );
                }
                Ok(())
            })
        }
        _ => return Ok(None),
    }))
}

impl Scheduler for ScheduledPool {
    type Timer = TaskHandle<()>;

    fn build(job: &Job) -> Self {
        pool_executors::scheduled(job.workers).expect("the job's sizes are valid")
    }

    fn schedule(&self, delay: Duration, task: impl FnOnce() + Send + 'static) -> Self::Timer {
        self.after(delay)
            .submit(task)
            .expect("the scheduler accepts the task")
    }

    fn cancel(timer: Self::Timer) {
        timer.cancel();
    }
}

impl Keyed for Lanes<u64> {
    fn build(job: &Job) -> Self {
        Lanes::new(leaked(job))
    }

    fn execute(&self, key: u64, task: impl FnOnce() + Send + 'static) {
        self.execute(key, task).expect("the lane accepts the task");
    }
}

fn leaked(job: &Job) -> &'static ThreadPool {
    Box::leak(Box::new(pool(job)))
}
