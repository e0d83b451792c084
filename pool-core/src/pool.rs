//! The owner of a pool.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use crate::engine::{Closing, NotStarted, Policy};
use crate::{
    ConfigError, PoolBuilder, PoolHandle, RejectionPolicy, Settings, Task, ThreadFactory,
    Unfinished, WorkQueue,
};

/// A pool of worker threads.
///
/// The owner tunes the pool and shuts it down. It submits and observes through [`PoolHandle`],
/// whose methods it has.
///
/// # Dropping
///
/// Dropping the pool shuts it down and waits, so accepted work is not lost when `main` returns.
/// From then on submits fail, those from running tasks too: call
/// [`wait_idle`](PoolHandle::wait_idle) first to let a tree of tasks finish. On one of the pool's
/// own threads, or in its hooks, it does not wait. During a panic it first sends every task the
/// cancel signal. [`detach`](Self::detach) and [`shutdown_timeout`](Self::shutdown_timeout) are the
/// other ways to let go.
///
/// # Forking
///
/// A child process can build pools of its own, if the parent's were idle at the fork. It inherits
/// none of the parent's threads, so it must not use or drop an inherited pool: tasks would never
/// run and the drop would never return. `detach` it.
pub struct ThreadPool {
    handle: PoolHandle,
    is_detached: bool,
}

impl ThreadPool {
    /// Starts describing a pool whose tasks wait in `queue`.
    pub fn builder(queue: impl WorkQueue) -> PoolBuilder {
        PoolBuilder::new(Box::new(queue))
    }

    /// A handle that submits and observes, and does not keep the pool running.
    pub fn handle(&self) -> PoolHandle {
        self.handle.clone()
    }

    /// Starts idle workers until the pool has `workers` or its core size, whichever is less.
    /// Returns how many it started.
    ///
    /// # Errors
    ///
    /// Why a thread could not start. Those started before it stay.
    pub fn prestart(&self, workers: usize) -> io::Result<usize> {
        let mut started: usize = 0;
        // A bound on the starts as well: with core time-out, workers may retire as fast.
        while started < workers.min(self.settings().core_size) {
            match self
                .engine
                .add_idle_worker(workers.min(self.settings().core_size))
            {
                Ok(()) => started += 1,
                Err(NotStarted::NotAllowed) => break,
                Err(NotStarted::Failed(error)) => return Err(error),
            }
        }
        Ok(started)
    }

    /// Sets the core size and the max size in one step.
    ///
    /// A larger core starts workers for the tasks already queued. Workers beyond a smaller core
    /// retire once idle for the keep-alive, and those beyond a smaller max after their task.
    ///
    /// # Errors
    ///
    /// Names a size that is impossible, and changes nothing.
    pub fn resize(&self, core_size: usize, max_size: usize) -> Result<(), ConfigError> {
        self.tune(|settings| (settings.core_size, settings.max_size) = (core_size, max_size))
    }

    /// Changes any of the [`Settings`] in one step. `change` is called again if another thread
    /// changes them meanwhile.
    ///
    /// ```
    /// # fn relax(pool: &pool_core::ThreadPool) -> Result<(), pool_core::ConfigError> {
    /// pool.tune(|settings| {
    ///     settings.keep_alive = std::time::Duration::from_secs(5);
    ///     settings.queue_capacity = Some(10_000);
    /// })
    /// # }
    /// ```
    ///
    /// # Errors
    ///
    /// Names a setting that is impossible or cannot change, and changes nothing.
    pub fn tune(&self, mut change: impl FnMut(&mut Settings)) -> Result<(), ConfigError> {
        self.engine.tune(&mut change)
    }

    /// Replaces the policy. Submitters that are already waiting for room go on waiting.
    pub fn set_policy(&self, policy: impl RejectionPolicy) {
        self.engine.set_policy(Policy::new(policy));
    }

    /// Replaces the factory, for threads that start from now on.
    pub fn set_thread_factory(&self, factory: impl ThreadFactory) {
        self.engine.set_factory(Arc::new(factory));
    }

    /// Refuses new tasks, and lets the running and queued ones finish. It does not wait.
    pub fn shutdown(&self) {
        self.engine.shutdown(Closing::Shutdown);
    }

    /// Refuses new tasks, empties the queue, and sends running tasks the cancel signal. It does not
    /// wait.
    ///
    /// Queued tasks that have a handle are dropped, and the handle says
    /// [`ShutDown`](crate::JoinError::ShutDown). The others are returned, in the queue's order.
    pub fn shutdown_now(&self) -> Vec<Task> {
        self.engine.shutdown_now()
    }

    /// Shuts down and waits at most `limit`. If that is not enough, it calls
    /// [`shutdown_now`](Self::shutdown_now) and leaves the running tasks to end by themselves.
    ///
    /// # Errors
    ///
    /// [`Unfinished`] if the time ran out, with the tasks that never ran.
    pub fn shutdown_timeout(mut self, limit: Duration) -> Result<(), Unfinished> {
        self.is_detached = true;
        self.shutdown();
        match self.await_termination(limit) {
            true => Ok(()),
            false => Err(Unfinished {
                unrun: self.shutdown_now(),
            }),
        }
    }

    /// Lets go of the pool without shutting it down or waiting. It serves its handles until the
    /// process ends. To shut down without waiting, call [`shutdown`](Self::shutdown) first.
    pub fn detach(mut self) {
        self.is_detached = true;
    }

    pub(crate) fn new(handle: PoolHandle) -> Self {
        let is_detached: bool = false;
        Self {
            handle,
            is_detached,
        }
    }
}

impl Deref for ThreadPool {
    type Target = PoolHandle;

    #[inline]
    fn deref(&self) -> &PoolHandle {
        &self.handle
    }
}

impl Drop for ThreadPool {
    fn drop(&mut self) {
        if self.is_detached {
            return;
        }
        if std::thread::panicking() {
            self.engine.signal_all();
        }
        self.engine.shutdown(Closing::Drop);
        self.engine.await_termination(None);
    }
}

impl fmt::Debug for ThreadPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ThreadPool").field(&self.handle).finish()
    }
}
