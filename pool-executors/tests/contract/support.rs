//! What the topics share.

use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{io, panic};

use pool_executors::policies::{
    Abort, AbortWithReport, Block, CallerRuns, Discard, DiscardOldest, NewThreadRuns,
};
use pool_executors::queues::{ArrayQueue, LinkedQueue, PriorityQueue, SynchronousQueue};
use pool_executors::{
    NewThread, PoolBuilder, PoolHandle, Reason, Rejected, RejectionPolicy, RunState, Saturation,
    Task, ThreadFactory, ThreadPool, WorkQueue,
};
use pool_testkit::{Latch, PATIENCE, Probe};

pub(crate) const MS: Duration = Duration::from_millis(1);
pub(crate) const HOUR: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Queue {
    Linked,
    Array,
    Priority,
    Synchronous,
}

impl Queue {
    pub(crate) const STORING: [Self; 3] = [Self::Linked, Self::Array, Self::Priority];
    pub(crate) const ALL: [Self; 4] =
        [Self::Linked, Self::Array, Self::Priority, Self::Synchronous];

    /// A pool on such a queue. The hand-off queue ignores `capacity`.
    pub(crate) fn pool(self, core: usize, max: usize, capacity: usize) -> PoolBuilder {
        let queue: Box<dyn WorkQueue> = match self {
            Self::Linked => Box::new(LinkedQueue::bounded(capacity)),
            Self::Array => Box::new(ArrayQueue::new(capacity)),
            Self::Priority => Box::new(PriorityQueue::bounded(capacity)),
            Self::Synchronous => Box::new(SynchronousQueue::new()),
        };
        ThreadPool::builder(queue).core_size(core).max_size(max)
    }

    pub(crate) fn holds(self, capacity: usize) -> usize {
        if self == Self::Synchronous {
            0
        } else {
            capacity
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Policy {
    Abort,
    CallerRuns,
    Discard,
    DiscardOldest,
    Block,
    BlockBriefly,
    AbortWithReport,
    NewThreadRuns,
}

impl Policy {
    pub(crate) const ALL: &[Self] = &[
        Self::Abort,
        Self::CallerRuns,
        Self::Discard,
        Self::DiscardOldest,
        Self::Block,
        Self::BlockBriefly,
        Self::AbortWithReport,
        Self::NewThreadRuns,
    ];

    pub(crate) fn make(self) -> Arc<dyn RejectionPolicy> {
        match self {
            Self::Abort => Arc::new(Abort),
            Self::CallerRuns => Arc::new(CallerRuns),
            Self::Discard => Arc::new(Discard),
            Self::DiscardOldest => Arc::new(DiscardOldest),
            Self::Block => Arc::new(Block::new()),
            Self::BlockBriefly => Arc::new(Block::timeout(Duration::from_micros(50))),
            Self::AbortWithReport => Arc::new(AbortWithReport::new()),
            Self::NewThreadRuns => Arc::new(NewThreadRuns::new()),
        }
    }
}

/// Every queue with every policy.
pub(crate) fn pairs() -> impl Iterator<Item = (Queue, Policy)> {
    (Queue::ALL.into_iter()).flat_map(|queue| Policy::ALL.iter().map(move |&it| (queue, it)))
}

pub(crate) fn linked(core: usize, max: usize, capacity: usize) -> PoolBuilder {
    Queue::Linked.pool(core, max, capacity)
}

/// Holds tasks until it is dropped, so that a failed assertion does not hang the pool's drop.
pub(crate) struct Gate(Latch);

impl Gate {
    pub(crate) fn new() -> Self {
        Self(Latch::new(1))
    }

    /// Occupies `workers` workers of `pool`, one after another.
    pub(crate) fn hold(pool: &PoolHandle, workers: usize) -> Self {
        let gate = Self::new();
        for _ in 0..workers {
            gate.run(pool, || {});
        }
        gate
    }

    /// Returns once a worker is in the task, which does `then` when the gate opens.
    pub(crate) fn run(&self, pool: &PoolHandle, then: impl FnOnce() + Send + 'static) {
        let (task, started) = self.announced(then);
        pool.execute(task).unwrap();
        started.wait();
    }

    /// A task that waits at the gate, and a latch that opens when it has started.
    pub(crate) fn announced<T, F: FnOnce() -> T + Send>(
        &self,
        then: F,
    ) -> (impl FnOnce() -> T + Send + use<T, F>, Latch) {
        let (started, wait) = (Latch::new(1), self.task());
        let announce = started.clone();
        let task = move || {
            announce.count_down();
            wait();
            then()
        };
        (task, started)
    }

    pub(crate) fn task(&self) -> impl Fn() + Send + Sync + use<> {
        let latch = self.0.clone();
        move || latch.wait()
    }

    pub(crate) fn open(self) {}
}

impl Drop for Gate {
    fn drop(&mut self) {
        self.0.count_down();
    }
}

/// A pool of one held worker and a queue of one, filled with a task of `queued`'s.
pub(crate) fn saturated(
    queue: Queue,
    policy: impl RejectionPolicy,
    queued: &Probe,
) -> (ThreadPool, Gate) {
    let pool = queue.pool(1, 1, 1).policy(policy).build().unwrap();
    let gate = Gate::hold(&pool, 1);
    for _ in 0..queue.holds(1) {
        pool.execute(queued.task()).unwrap();
    }
    (pool, gate)
}

/// Submits from another thread under [`Block`], and returns once that has found the pool full.
pub(crate) fn blocked(
    pool: &PoolHandle,
    task: impl FnOnce() + Send + 'static,
) -> JoinHandle<Result<(), Rejected>> {
    let (pool, asked) = (pool.clone(), Latch::new(1));
    let announce = asked.clone();
    let submitter = thread::spawn(move || {
        let policy = move |task: Task, saturation: &mut Saturation<'_>| {
            announce.count_down();
            Block::new().decide(task, saturation)
        };
        pool.task().policy(&policy).execute(task)
    });
    asked.wait();
    submitter
}

/// A task that ends only when as many as the latch counts are running at once.
pub(crate) fn meet(latch: &Latch) -> impl FnOnce() + Send + use<> {
    let latch = latch.clone();
    move || {
        latch.count_down();
        latch.wait();
    }
}

#[track_caller]
pub(crate) fn finish(pool: &ThreadPool) {
    pool.shutdown();
    assert!(pool.await_termination(PATIENCE), "{pool:?}");
    let stats = pool.stats();
    let left = (stats.state, stats.pool_size, stats.active, stats.queued);
    assert_eq!(left, (RunState::Terminated, 0, 0, 0));
}

#[track_caller]
pub(crate) fn reason<T: std::fmt::Debug>(outcome: Result<T, Rejected>) -> Reason {
    outcome.unwrap_err().reason()
}

/// Workers and queued tasks.
pub(crate) fn shape(pool: &PoolHandle) -> (usize, usize) {
    let stats = pool.stats();
    (stats.pool_size, stats.queued)
}

/// Panics without the panic hook's message.
pub(crate) fn fail() {
    panic::resume_unwind(Box::new("on purpose"));
}

/// Events in the order they happened.
#[derive(Clone)]
pub(crate) struct Log<T>(Arc<Mutex<Vec<T>>>);

impl<T: Clone + Send> Log<T> {
    pub(crate) fn new() -> Self {
        Self(Arc::default())
    }

    pub(crate) fn push(&self, event: T) {
        self.0.lock().unwrap().push(event);
    }

    pub(crate) fn task(&self, event: T) -> impl FnOnce() + Send + use<T> {
        let log = self.clone();
        move || log.push(event)
    }

    pub(crate) fn events(&self) -> Vec<T> {
        self.0.lock().unwrap().clone()
    }
}

pub(crate) struct OnDrop(Option<Box<dyn FnOnce() + Send>>);

impl OnDrop {
    pub(crate) fn new(code: impl FnOnce() + Send + 'static) -> Self {
        Self(Some(Box::new(code)))
    }

    /// A task that does nothing but own this.
    pub(crate) fn task(self) -> impl FnOnce() + Send {
        move || drop(self)
    }
}

impl Drop for OnDrop {
    fn drop(&mut self) {
        self.0.take().unwrap()();
    }
}

/// Has `code` run when this thread's thread-locals are destroyed.
pub(crate) fn at_thread_exit(code: impl FnOnce() + Send + 'static) {
    thread_local!(static AT_EXIT: Mutex<Vec<OnDrop>> = const { Mutex::new(Vec::new()) });
    AT_EXIT.with(|all| all.lock().unwrap().push(OnDrop::new(code)));
}

/// A thread factory that fails on demand.
#[derive(Clone, Default)]
pub(crate) struct Flaky(Arc<AtomicBool>);

impl Flaky {
    pub(crate) fn set_failing(&self, is_failing: bool) {
        self.0.store(is_failing, SeqCst);
    }
}

impl ThreadFactory for Flaky {
    fn configure(&self, thread: &NewThread<'_>) -> io::Result<thread::Builder> {
        match self.0.load(SeqCst) {
            true => Err(io::Error::other("out of threads")),
            false => Ok(thread.builder()),
        }
    }
}

/// Polls once, with a waker that calls `on_wake`.
pub(crate) fn poll_with<F: Future + Unpin>(
    future: &mut F,
    on_wake: impl Fn() + Send + Sync + 'static,
) -> Poll<F::Output> {
    struct Call<F>(F);

    impl<F: Fn()> Wake for Call<F> {
        fn wake(self: Arc<Self>) {
            self.0();
        }
    }

    let waker = Waker::from(Arc::new(Call(on_wake)));
    Pin::new(future).poll(&mut Context::from_waker(&waker))
}
