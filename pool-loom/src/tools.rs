//! What the models are made of.
//!
//! Counts are kept in std's atomics, which loom cannot see. So checking them adds no ordering that
//! could hide a fault.

use std::io;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use pool_core::__private::sync::atomic::Atomic;
pub(crate) use pool_core::__private::sync::control::{advance, conclude, prepare, settle, start};
use pool_core::__private::sync::{self, JoinHandle, Thread, control};
use pool_executors::queues::{LinkedQueue, SynchronousQueue};
use pool_executors::{
    Hooks, NewThread, PoolBuilder, PoolHandle, RunState, ThreadFactory, ThreadPool,
};

pub(crate) use crate::runner::both_ways;

/// The keep-alive of every pool here, and every other time limit.
pub(crate) const TICK: Duration = Duration::from_secs(60);

/// A pool of `workers` on an unbounded queue. With 0 it has one worker, which retires when idle.
pub(crate) fn fixed(workers: usize) -> PoolBuilder {
    sized(ThreadPool::builder(LinkedQueue::unbounded()), workers)
}

/// A pool of `workers` whose queue has one slot.
pub(crate) fn one_slot(workers: usize) -> PoolBuilder {
    sized(ThreadPool::builder(LinkedQueue::bounded(1)), workers)
}

/// A pool of up to `workers` that queues nothing.
pub(crate) fn hand_off(workers: usize) -> PoolBuilder {
    sized(ThreadPool::builder(SynchronousQueue::new()), 0).max_size(workers)
}

/// Sets the core size, and the keep-alive.
pub(crate) fn sized(builder: PoolBuilder, core_size: usize) -> PoolBuilder {
    builder.core_size(core_size).keep_alive(TICK)
}

/// Builds a pool that has no thread yet.
pub(crate) fn cold(builder: PoolBuilder) -> Arc<ThreadPool> {
    Arc::new(builder.build().unwrap())
}

/// Builds a pool in which `workers` workers have each run a task and are asleep.
pub(crate) fn asleep(builder: PoolBuilder, workers: usize) -> Arc<ThreadPool> {
    let (pool, gate): (Arc<ThreadPool>, Latch) = busy(builder, workers);
    prepare(|| gate.count_down());
    pool
}

/// Builds a pool that has been given `tasks` tasks, each of which waits for the latch.
pub(crate) fn busy(builder: PoolBuilder, tasks: usize) -> (Arc<ThreadPool>, Latch) {
    let (pool, gate): (Arc<ThreadPool>, Latch) = (cold(builder), Latch::new(1));
    for _ in 0..tasks {
        prepare(|| pool.execute(gate.waiting()).unwrap());
    }
    (pool, gate)
}

/// Runs `code` on another thread.
#[track_caller]
pub(crate) fn beside<S: Clone + Send + 'static, T: Send + 'static>(
    shared: &S,
    code: impl FnOnce(S) -> T + Send + 'static,
) -> Other<T> {
    let shared: S = shared.clone();
    Other(start(|| code(shared)))
}

/// A thread of the model's own.
pub(crate) struct Other<T>(JoinHandle<T>);

impl<T> Other<T> {
    /// Ends the race, and returns what the thread did.
    #[track_caller]
    pub(crate) fn outcome(self) -> T {
        conclude();
        self.join()
    }

    /// Waits for this thread alone, while the others race on.
    #[track_caller]
    pub(crate) fn join(self) -> T {
        self.0.join().unwrap()
    }
}

/// Waits for the end of a pool that has been shut down, and checks that nothing is left of it.
#[track_caller]
pub(crate) fn assert_ends(pool: &PoolHandle) {
    conclude();
    // Before any other call, which might itself finish what the race left undone.
    assert_eq!(pool.state(), RunState::Terminated);
    assert!(pool.await_termination(Duration::ZERO));
    assert_eq!(control::threads_alive(), 1);
    assert_eq!((pool.stats().pool_size, pool.stats().queued), (0, 0));
}

/// A number that loom cannot see.
#[derive(Clone, Default)]
pub(crate) struct Count(Arc<AtomicUsize>);

impl Count {
    /// Returns the number before.
    pub(crate) fn raise(&self) -> usize {
        self.0.fetch_add(1, Relaxed)
    }

    pub(crate) fn get(&self) -> usize {
        self.0.load(Relaxed)
    }

    /// A value that raises the count when it is dropped.
    pub(crate) fn on_drop(&self) -> OnDrop {
        OnDrop(self.clone())
    }
}

pub(crate) struct OnDrop(Count);

impl Drop for OnDrop {
    fn drop(&mut self) {
        self.0.raise();
    }
}

/// Counts the runs and the drops of tasks.
#[derive(Clone, Default)]
pub(crate) struct Probe {
    pub(crate) runs: Count,
    pub(crate) drops: Count,
}

impl Probe {
    pub(crate) fn task(&self) -> impl FnOnce() + Send + use<> {
        self.around(|| ())
    }

    pub(crate) fn around<T, F: FnOnce() -> T + Send>(
        &self,
        code: F,
    ) -> impl FnOnce() -> T + Send + use<T, F> {
        let (runs, capture): (Count, OnDrop) = (self.runs.clone(), self.drops.on_drop());
        move || {
            let _capture: OnDrop = capture;
            runs.raise();
            code()
        }
    }

    #[track_caller]
    pub(crate) fn assert(&self, runs: impl Into<usize>, drops: usize) {
        let seen: (usize, usize) = (self.runs.get(), self.drops.get());
        assert_eq!(seen, (runs.into(), drops), "runs and drops");
    }
}

/// Hooks that call a closure when the pool terminates.
pub(crate) struct AtEnd<F>(pub(crate) F);

impl<F: Fn() + Send + Sync + 'static> Hooks for AtEnd<F> {
    fn terminated(&self) {
        self.0();
    }
}

/// A factory that refuses the threads whose numbers, from 1, are in `refused`.
pub(crate) fn refusing(refused: std::ops::Range<u64>) -> impl ThreadFactory {
    move |thread: &NewThread<'_>| match refused.contains(&thread.number) {
        true => Err(io::Error::other("refused")),
        false => Ok(thread.builder()),
    }
}

/// Opens once it has been counted down to zero, and stays open.
#[derive(Clone)]
pub(crate) struct Latch(Arc<(Atomic<isize>, std::sync::Mutex<Vec<Thread>>)>);

impl Latch {
    pub(crate) fn new(count: usize) -> Self {
        Self(Arc::new((Atomic::new(count as isize), Default::default())))
    }

    #[track_caller]
    pub(crate) fn count_down(&self) {
        if self.0.0.fetch_sub(1, Release) == 1 {
            let waiters: Vec<Thread> = std::mem::take(&mut self.0.1.lock().unwrap());
            waiters.iter().for_each(Thread::unpark);
        }
    }

    #[track_caller]
    pub(crate) fn wait(&self) {
        // Read by writing, so that no stale read is spent on the latch.
        while self.0.0.fetch_add(0, Acquire) > 0 {
            self.0.1.lock().unwrap().push(sync::current());
            sync::park_until(None);
        }
    }

    /// A task that waits for the latch.
    pub(crate) fn waiting(&self) -> impl FnOnce() + Send + use<> {
        let latch: Self = self.clone();
        move || latch.wait()
    }

    /// A task that counts down and waits, and so needs the others to run at the same time.
    pub(crate) fn meeting(&self) -> impl FnOnce() + Send + use<> {
        let latch: Self = self.clone();
        move || {
            latch.count_down();
            latch.wait();
        }
    }
}

/// Polls `future` once, and returns a latch that only its waker opens.
pub(crate) fn poll_once<F: Future>(future: Pin<&mut F>) -> (Poll<F::Output>, Latch) {
    struct Opener(Latch);

    impl Wake for Opener {
        fn wake(self: Arc<Self>) {
            self.0.count_down();
        }
    }

    let woken: Latch = Latch::new(1);
    let waker: Waker = Arc::new(Opener(woken.clone())).into();
    (future.poll(&mut Context::from_waker(&waker)), woken)
}

/// Awaits `future` with a new waker for each poll, as a runtime may.
#[track_caller]
pub(crate) fn block_on<F: Future>(future: F) -> F::Output {
    let mut future: Pin<&mut F> = pin!(future);
    loop {
        match poll_once(future.as_mut()) {
            (Poll::Ready(value), _) => return value,
            (Poll::Pending, woken) => woken.wait(),
        }
    }
}
