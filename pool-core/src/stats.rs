//! What can be seen of a pool from outside.

use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use crate::engine::{Engine, Slot};
use crate::sync::atomic::Ordering::{Relaxed, Release};
use crate::{RunState, TaskInfo, sync};

/// A pool's figures. They are read one after another, so they add up only while the pool is at
/// rest. The counts never fall.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Where the pool is in its life.
    pub state: RunState,
    /// Workers now.
    pub pool_size: usize,
    /// The most workers there have been at once.
    pub largest_pool_size: usize,
    /// The core size.
    pub core_size: usize,
    /// The max size.
    pub max_size: usize,
    /// Threads that a policy has started beyond the workers, now.
    pub overflow_threads: usize,
    /// Workers and overflow threads that are in a task or its hooks.
    pub active: usize,
    /// Tasks waiting for a worker.
    pub queued: usize,
    /// The queue's bound.
    pub queue_capacity: Option<usize>,
    /// Tasks that the pool's threads have run, including those that panicked. A task is counted
    /// before its handle gets the result.
    pub completed: u64,
    /// Completed tasks that panicked.
    pub panicked: u64,
    /// Tasks that were handed back in a [`Rejected`](crate::Rejected).
    pub rejected: u64,
    /// Tasks that a policy had discarded or evicted.
    pub discarded: u64,
    /// Tasks that a policy had run on their submitter's thread.
    pub ran_on_caller: u64,
    /// Tasks that a policy had run on an overflow thread.
    pub overflowed: u64,
}

/// One of a pool's threads, as [`PoolHandle::workers`](crate::PoolHandle::workers) saw it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct WorkerInfo {
    /// The thread's name.
    pub thread_name: Option<String>,
    /// The kernel's id of the thread, on Linux.
    pub os_thread_id: Option<u32>,
    /// An address in the thread's stack, above the frames of its task.
    pub stack_top: usize,
    /// Whether it is in a task or its hooks.
    pub is_active: bool,
    /// That task, if tasks were being tracked when it started.
    pub task: Option<RunningTask>,
}

/// One run of a task. Two are equal if they are the same run.
#[derive(Clone)]
#[non_exhaustive]
pub struct RunningTask {
    /// The task.
    pub info: TaskInfo,
    /// When it started. If hooks declined to [time](crate::Hooks::times_next) it, this is when it
    /// was first seen.
    pub started: Instant,
    slot: Arc<Slot>,
    run: u64,
}

/// While this lives, workers note which task they run and since when. Made by
/// [`PoolHandle::track_tasks`](crate::PoolHandle::track_tasks).
#[must_use = "tracking ends when this is dropped"]
pub struct Tracking(Arc<Engine>);

impl WorkerInfo {
    pub(crate) fn of(slot: Arc<Slot>) -> Self {
        let now: Instant = sync::now();
        let tracked: Option<(TaskInfo, Instant, u64)> = (slot.own.tracked.lock().as_mut())
            .map(|it| (it.info.clone(), *it.started.get_or_insert(now), it.run));
        Self {
            thread_name: slot.thread.name().map(String::from),
            os_thread_id: slot.os_id,
            stack_top: slot.stack_top,
            is_active: tracked.is_some() || slot.own.run.load(Relaxed) != 0,
            task: tracked.map(|(info, started, run)| RunningTask {
                info,
                started,
                slot,
                run,
            }),
        }
    }
}

impl RunningTask {
    /// Sends this run the [cancel signal](crate::cancel). It never reaches a later task, and the
    /// task's handle still gets what the task returns.
    pub fn signal(&self) {
        // Under the lock, so that a signal for a run that is over cannot replace a later one.
        let tracked = self.slot.own.tracked.lock();
        if tracked.as_ref().is_some_and(|it| it.run >= self.run) {
            self.slot.signalled.store(self.run, Release);
            drop(tracked);
            self.slot.thread.unpark();
        }
    }
}

impl PartialEq for RunningTask {
    fn eq(&self, other: &Self) -> bool {
        self.run == other.run && Arc::ptr_eq(&self.slot, &other.slot)
    }
}

impl Eq for RunningTask {}

impl Tracking {
    pub(crate) fn new(engine: Arc<Engine>) -> Self {
        engine.trackers.fetch_add(1, Relaxed);
        engine.alert_head();
        Self(engine)
    }
}

impl Drop for Tracking {
    fn drop(&mut self) {
        self.0.trackers.fetch_sub(1, Relaxed);
    }
}

impl fmt::Display for Stats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}, {} workers (core {}, max {}, largest {}), {} active, {} queued",
            self.state,
            self.pool_size,
            self.core_size,
            self.max_size,
            self.largest_pool_size,
            self.active,
            self.queued,
        )?;
        if let Some(capacity) = self.queue_capacity {
            write!(f, " of {capacity}")?;
        }
        write!(
            f,
            ", {} completed, {} panicked, {} rejected",
            self.completed, self.panicked, self.rejected
        )?;
        let rarer: [(u64, &str); 3] = [
            (self.discarded, "discarded"),
            (self.ran_on_caller, "ran on caller"),
            (self.overflowed, "overflowed"),
        ];
        for (count, what) in rarer.into_iter().filter(|(count, _)| *count > 0) {
            write!(f, ", {count} {what}")?;
        }
        Ok(())
    }
}

impl fmt::Debug for RunningTask {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RunningTask")
            .field("info", &self.info)
            .field("started", &self.started)
            .finish()
    }
}

impl fmt::Debug for Tracking {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Tracking").field(&self.0.name).finish()
    }
}
