use std::io;
use std::sync::{Arc, Mutex, RwLock};
use std::time::Duration;

use pool_executors::policies::{Abort, Block, CallerRuns, Discard, DiscardOldest, NewThreadRuns};
use pool_executors::queues::{ArrayQueue, LinkedQueue, PriorityQueue, SynchronousQueue};
use pool_executors::{
    Hooks, ManualClock, NewThread, Outcome, PoolBuilder, PoolHandle, RejectionPolicy, Scheduler,
    TaskInfo, ThreadFactory, ThreadPool, WorkQueue, builders,
};
use pool_testkit::{Latch, watchdog};

pub(crate) const HOUR: Duration = Duration::from_secs(3600);

/// The allocator counts for the whole process, so a test of memory runs alone.
static HEAP: RwLock<()> = RwLock::new(());

#[track_caller]
pub(crate) fn start() -> impl Sized {
    (HEAP.read(), watchdog())
}

#[track_caller]
pub(crate) fn start_alone() -> impl Sized {
    (HEAP.write(), watchdog())
}

pub(crate) fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// A scheduler on a manual clock.
pub(crate) struct Rig {
    pub(crate) pool: ThreadPool,
    pub(crate) clock: ManualClock,
    pub(crate) scheduler: Scheduler,
}

impl Rig {
    pub(crate) fn new(workers: usize) -> Self {
        Self::on(builders::fixed(workers))
    }

    pub(crate) fn on(builder: PoolBuilder) -> Self {
        let (pool, clock) = (builder.build().unwrap(), ManualClock::new());
        let scheduler = Scheduler::with_clock(&pool, &clock);
        Self {
            pool,
            clock,
            scheduler,
        }
    }

    /// Moves the clock, and lets what came due run.
    pub(crate) fn pass(&self, time: Duration) {
        self.clock.advance(time);
        self.pool.wait_idle();
    }
}

/// What has happened, in order.
#[derive(Clone)]
pub(crate) struct Log<T>(Arc<Mutex<Vec<T>>>);

impl<T: Clone + Send + 'static> Log<T> {
    pub(crate) fn new() -> Self {
        Self(Arc::default())
    }

    pub(crate) fn push(&self, entry: T) {
        self.0.lock().unwrap().push(entry);
    }

    pub(crate) fn task(&self, entry: T) -> impl Fn() + Send + use<T> {
        let log = self.clone();
        move || log.push(entry.clone())
    }

    pub(crate) fn entries(&self) -> Vec<T> {
        self.0.lock().unwrap().clone()
    }
}

/// Logs each run's name, and whether it panicked.
impl Hooks for Log<(String, bool)> {
    fn after(&self, task: &TaskInfo, outcome: &Outcome<'_>) {
        self.push((
            task.name().unwrap_or("").to_owned(),
            outcome.panic.is_some(),
        ));
    }
}

/// Keeps a task running until it is dropped.
pub(crate) struct Gate(Latch);

impl Gate {
    /// Returns once the task that `submit` is given has started.
    pub(crate) fn new<R>(submit: impl FnOnce(Box<dyn Fn() + Send>) -> R) -> Self {
        Self::with_result(submit).0
    }

    pub(crate) fn with_result<R>(submit: impl FnOnce(Box<dyn Fn() + Send>) -> R) -> (Self, R) {
        let (started, open) = (Latch::new(1), Latch::new(1));
        let (arrive, gate) = (started.clone(), Self(open.clone()));
        let result = submit(Box::new(move || {
            arrive.count_down();
            open.wait();
        }));
        started.wait();
        (gate, result)
    }

    pub(crate) fn on(pool: &PoolHandle) -> Self {
        Self::new(|task| pool.execute(task).unwrap())
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        self.0.count_down();
    }
}

pub(crate) struct NoThreads;

impl ThreadFactory for NoThreads {
    fn configure(&self, _: &NewThread<'_>) -> io::Result<std::thread::Builder> {
        Err(io::Error::other("out of threads"))
    }
}

/// Two-worker pools with every queue and every policy, and next to no room.
pub(crate) fn every_pool() -> impl Iterator<Item = PoolBuilder> {
    let queues: [fn() -> Box<dyn WorkQueue>; 5] = [
        || Box::new(LinkedQueue::unbounded()),
        || Box::new(LinkedQueue::bounded(1)),
        || Box::new(ArrayQueue::new(1)),
        || Box::new(PriorityQueue::bounded(1)),
        || Box::new(SynchronousQueue::new()),
    ];
    let policies: [fn() -> Arc<dyn RejectionPolicy>; 6] = [
        || Arc::new(Abort),
        || Arc::new(Block::new()),
        || Arc::new(CallerRuns),
        || Arc::new(Discard),
        || Arc::new(DiscardOldest),
        || Arc::new(NewThreadRuns::new()),
    ];
    queues.into_iter().flat_map(move |queue| {
        policies.map(|policy| ThreadPool::builder(queue()).core_size(2).policy(policy()))
    })
}
