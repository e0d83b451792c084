//! This workspace's pool, through its public API.

mod features;

use std::cell::Cell;
use std::hint::black_box;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::Result;
use metrics_exporter_prometheus::PrometheusBuilder;
use pool_executors::policies::{
    Abort, AbortWithReport, Block, CallerRuns, Discard, DiscardOldest, NewThreadRuns, PolicyExt,
};
use pool_executors::queues::{ArrayQueue, LinkedQueue, PriorityQueue, SynchronousQueue};
use pool_executors::{
    ConfigError, Executor, PoolBuilder, PoolHandle, Rejected, TaskHandle, ThreadPool, builders,
    unbounded,
};
use pool_monitor::Monitor;

use crate::contender::Contender;
use crate::job::{Job, Shape, Via};
use crate::work::{self, Round};

pub(crate) fn prepare(job: Job) -> Result<Round> {
    Ok(features::prepare(job)?.unwrap_or_else(|| match job.via {
        Via::Usual | Via::Monitored => work::prepare::<Usual>(job),
        _ => work::prepare::<Varied>(job),
    }))
}

/// Builds the pool that a job asks for.
pub(crate) fn pool(job: &Job) -> ThreadPool {
    let build = |builder: PoolBuilder| match job.via {
        Via::Monitored => monitor().watch(builder),
        _ => builder.build(),
    };
    builder(job)
        .and_then(build)
        .expect("the job's sizes are valid")
}

fn monitor() -> &'static Monitor {
    static MONITOR: LazyLock<Monitor> = LazyLock::new(|| {
        PrometheusBuilder::new()
            .install_recorder()
            .expect("it is the only recorder");
        Monitor::new().expect("its thread starts")
    });
    &MONITOR
}

fn builder(job: &Job) -> Result<PoolBuilder, ConfigError> {
    let sized = |builder: PoolBuilder| builder.core_size(job.workers);
    let bounded = || sized(ThreadPool::builder(LinkedQueue::bounded(job.slots)));
    Ok(match (job.via, job.shape) {
        (Via::Array, _) => {
            sized(ThreadPool::builder(ArrayQueue::new(job.slots))).policy(Block::new())
        }
        (Via::Priority | Via::Priorities, _) => {
            sized(ThreadPool::builder(PriorityQueue::unbounded()))
        }
        (Via::Synchronous, _) => {
            sized(ThreadPool::builder(SynchronousQueue::new())).policy(Block::new())
        }
        (Via::Block, _) => bounded().policy(Block::new()),
        (Via::AbortWithReport, _) => bounded().policy(AbortWithReport::new()),
        (Via::Discard, _) => bounded().policy(Discard),
        (Via::DiscardOldest, _) => bounded().policy(DiscardOldest),
        (Via::NewThreadRuns, _) => bounded().policy(NewThreadRuns::new().or_else(Block::new())),
        (Via::Single, _) => builders::single(),
        (Via::CpuBound, _) => builders::cpu_bound(),
        (Via::IoBound, _) => builders::io_bound(9.0)?,
        (Via::UnboundedCached, _) => unbounded::builders::cached(),
        (_, Shape::Unbounded) => unbounded::builders::fixed(job.workers),
        (_, Shape::CallerRuns) => bounded().policy(CallerRuns),
        (_, Shape::Waits) => builders::fixed(job.workers),
        (_, Shape::Sheds) => bounded().policy(Abort),
        (_, Shape::Cached) => builders::cached(),
    })
}

/// The pool as the main table times it.
struct Usual(ThreadPool);

impl Contender for Usual {
    type Handle = TaskHandle<u64>;

    fn build(job: &Job) -> Self {
        Usual(pool(job))
    }

    fn execute(&self, task: impl FnOnce() + Send + 'static) {
        self.0.execute(task).expect("the pool accepts the task");
    }

    fn submit(&self, task: impl FnOnce() -> u64 + Send + 'static) -> Self::Handle {
        self.0.submit(task).expect("the pool accepts the task")
    }

    fn join(handle: Self::Handle) -> u64 {
        handle.join().expect("the task ran")
    }
}

/// The pool through its other calls, at the cost of a branch.
struct Varied {
    usual: Usual,
    handle: PoolHandle,
    job: Job,
}

impl Contender for Varied {
    type Handle = TaskHandle<u64>;

    fn build(job: &Job) -> Self {
        let usual: Usual = Usual::build(job);
        Varied {
            handle: usual.0.handle(),
            usual,
            job: *job,
        }
    }

    fn execute(&self, task: impl FnOnce() + Send + 'static) {
        let pool: &ThreadPool = &self.usual.0;
        let result: Result<(), Rejected> = match self.job.via {
            Via::Handle => self.handle.execute(task),
            Via::Dyn => black_box::<&dyn Executor>(pool).execute(task),
            Via::TryExecute => pool.try_execute(task),
            Via::Submit => pool.submit(task).map(drop),
            Via::Sites if turn().is_multiple_of(2) => pool.execute(task),
            Via::Priorities => pool
                .task()
                .priority(i32::from(turn()) * 5 % 8)
                .execute(task),
            Via::Named => pool.task().name("bench").execute(task),
            Via::Deadline => pool.task().timeout(Duration::from_secs(60)).execute(task),
            _ => pool.execute(task),
        };
        if self.job.shape != Shape::Sheds {
            result.expect("the pool accepts the task");
        }
    }

    fn submit(&self, task: impl FnOnce() -> u64 + Send + 'static) -> Self::Handle {
        self.usual.submit(task)
    }

    fn join(handle: Self::Handle) -> u64 {
        Usual::join(handle)
    }
}

/// Counts this thread's calls, and wraps.
fn turn() -> u8 {
    thread_local!(static TURN: Cell<u8> = const { Cell::new(0) });
    TURN.replace(TURN.get().wrapping_add(1))
}
