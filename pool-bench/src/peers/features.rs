//! The peers and baselines of scopes, async, ordered maps, lanes and timers.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use anyhow::Result;
use pariter::IteratorExt;
use scheduled_thread_pool::{JobHandle, OnPoolDropBehavior, ScheduledThreadPool};

use super::ChannelPool;
use crate::contender::{Contender, Keyed, Scheduler};
use crate::job::{Body, Job, Work};
use crate::work::{Round, answer, checksum, groups, lanes, run, timers};

/// `None` if the job is one for a general pool.
pub(super) fn prepare(name: &str, job: Job) -> Result<Option<Round>> {
    let Job { body, .. } = job;
    Ok(Some(match (name, job.work) {
        ("scheduled-thread-pool", _) => timers::prepare::<ScheduledThreadPool>(job),
        ("shards", _) => lanes::prepare::<Shards>(job),
        ("pariter", _) => {
            let (window, batch) = (job.batch as usize, job.tasks);
            groups::each_batch(Job { batch, ..job }, move |ids| {
                let results = ids.clone().parallel_map_custom(
                    |options| options.threads(job.workers).buffer_size(window),
                    move |id| answer(body, id),
                );
                groups::in_order(ids, results)
            })
        }
        ("rayon", Work::Checksum) => checksum::prepare("checksum-rayon", job)?,
        ("rayon", Work::Scope) => {
            let pool: rayon::ThreadPool = Contender::build(&job);
            groups::each_batch(job, move |ids| {
                let body: &Body = &body;
                pool.scope(|scope| ids.for_each(|id| scope.spawn(move |_| run(*body, id))));
                Ok(())
            })
        }
        ("tokio", Work::Await) => groups::awaiting(job, async move |id| {
            Ok(tokio::task::spawn_blocking(move || answer(body, id)))
        }),
        _ => return Ok(None),
    }))
}

impl Scheduler for ScheduledThreadPool {
    type Timer = JobHandle;

    fn build(job: &Job) -> Self {
        ScheduledThreadPool::builder()
            .num_threads(job.workers)
            .on_drop_behavior(OnPoolDropBehavior::DiscardPendingScheduled)
            .build()
    }

    fn schedule(&self, delay: Duration, task: impl FnOnce() + Send + 'static) -> JobHandle {
        self.execute_after(delay, task)
    }

    fn cancel(timer: JobHandle) {
        timer.cancel();
    }
}

/// The usual way to order by key: a one-thread pool for each worker, chosen by the key's hash. It
/// keeps no state for a key, and a slow key holds up every key of its shard.
struct Shards(Vec<ChannelPool>, RandomState);

impl Keyed for Shards {
    fn build(job: &Job) -> Self {
        let shard = |_| ChannelPool::build(&Job { workers: 1, ..*job });
        Shards((0..job.workers).map(shard).collect(), RandomState::new())
    }

    fn execute(&self, key: u64, task: impl FnOnce() + Send + 'static) {
        self.0[self.1.hash_one(key) as usize % self.0.len()].execute(task);
    }
}
