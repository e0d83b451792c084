use std::panic::resume_unwind;
use std::sync::{Arc, Mutex, PoisonError, RwLock};
use std::thread::{self, ThreadId};
use std::time::Duration;

use pool_executors::policies::{Block, CallerRuns};
use pool_executors::queues::{ArrayQueue, LinkedQueue, PriorityQueue, SynchronousQueue};
use pool_executors::{
    Decision, PoolBuilder, PoolHandle, RejectionPolicy, Saturation, Task, ThreadPool, WorkQueue,
    cancel,
};
use pool_testkit::{Latch, watchdog};

/// A limit that a test expects to run out.
pub(crate) const BRIEF: Duration = Duration::from_millis(20);

static PROCESS: RwLock<()> = RwLock::new(());

/// Starts a test, with a watchdog.
#[track_caller]
pub(crate) fn begin() -> impl Sized {
    let turn = PROCESS.read().unwrap_or_else(PoisonError::into_inner);
    (turn, watchdog())
}

/// Starts a test that counts memory, and so needs the process to itself.
#[track_caller]
pub(crate) fn begin_alone() -> impl Sized {
    let turn = PROCESS.write().unwrap_or_else(PoisonError::into_inner);
    (turn, watchdog())
}

pub(crate) fn fixed(workers: usize) -> ThreadPool {
    pool_executors::fixed(workers).unwrap()
}

/// One worker and a queue of `capacity`.
pub(crate) fn narrow(capacity: usize) -> PoolBuilder {
    ThreadPool::builder(LinkedQueue::bounded(capacity)).core_size(1)
}

/// Small pools with every queue, under each policy that loses no task.
pub(crate) fn lossless_pools(workers: usize) -> impl Iterator<Item = ThreadPool> {
    let policies: [Arc<dyn RejectionPolicy>; 2] = [
        Arc::new(Block::new().exceed_on_deadlock()),
        Arc::new(CallerRuns),
    ];
    (policies.into_iter()).flat_map(move |policy| {
        every_queue(workers).map(move |pool| pool.policy(policy.clone()).build().unwrap())
    })
}

pub(crate) fn every_queue(workers: usize) -> impl Iterator<Item = PoolBuilder> {
    let queues: [(&str, Box<dyn WorkQueue>); 4] = [
        ("linked", Box::new(LinkedQueue::bounded(4))),
        ("array", Box::new(ArrayQueue::new(4))),
        ("priority", Box::new(PriorityQueue::bounded(4))),
        ("synchronous", Box::new(SynchronousQueue::new())),
    ];
    (queues.into_iter())
        .map(move |(name, it)| ThreadPool::builder(it).name(name).core_size(workers))
}

/// Opens a latch when it is dropped, so that a failed assertion does not hang its test.
pub(crate) struct Gate(pub(crate) Latch);

/// Keeps a worker busy until the gate is dropped.
pub(crate) fn gate(pool: &PoolHandle) -> Gate {
    let (started, open) = (Latch::new(1), Latch::new(1));
    let (starts, opens) = (started.clone(), open.clone());
    let task = move || {
        starts.count_down();
        opens.wait();
    };
    pool.execute(task).unwrap();
    started.wait();
    Gate(open)
}

impl Drop for Gate {
    fn drop(&mut self) {
        self.0.count_down();
    }
}

/// A policy that keeps the tasks it is given, and the place where it keeps them.
pub(crate) fn keeper() -> (impl RejectionPolicy, Arc<Mutex<Vec<Task>>>) {
    let kept = Arc::new(Mutex::new(Vec::new()));
    let place = Arc::clone(&kept);
    let policy = move |task: Task, _: &mut Saturation<'_>| {
        place.lock().unwrap().push(task);
        Decision::Taken
    };
    (policy, kept)
}

/// Runs `code` in a task, and returns its result.
pub(crate) fn on_worker<T: Send + 'static>(
    pool: &PoolHandle,
    code: impl FnOnce(&PoolHandle) -> T + Send + 'static,
) -> T {
    let handle = pool.clone();
    pool.submit(move || code(&handle)).unwrap().join().unwrap()
}

pub(crate) fn until_cancelled() {
    cancel::sleep(Duration::MAX).unwrap_err();
}

/// Panics without the noise.
pub(crate) fn blow_up<T>(message: &'static str) -> T {
    resume_unwind(Box::new(message))
}

/// Panics when it is dropped.
pub(crate) struct Bomb;

impl Drop for Bomb {
    fn drop(&mut self) {
        blow_up("destructor")
    }
}

pub(crate) fn here() -> ThreadId {
    thread::current().id()
}

pub(crate) type Job<T> = Box<dyn FnOnce() -> T + Send>;

macro_rules! assert_matches {
    ($value:expr, $pattern:pat $(if $guard:expr)?) => {
        match $value {
            $pattern $(if $guard)? => {}
            other => panic!("{other:?} is not {}", stringify!($pattern $(if $guard)?)),
        }
    };
}
pub(crate) use assert_matches;
