//! Tasks that run in order by key.

mod admit;
mod dispatch;
mod lane;
mod line;
mod lock;
mod rota;
mod store;
mod table;

use std::fmt;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use pool_core::__private::ext;
use pool_core::{ConfigError, PoolHandle, Rejected, Task, TaskHandle};

use crate::{BACKLOG, TaskPlan};
use admit::Offer;
use dispatch::Dispatcher;
use table::Limits;

/// Runs tasks on a pool: those with equal keys one at a time and in the order they were submitted,
/// and the others in parallel.
///
/// ```
/// use pool_executors::Lanes;
///
/// let pool = pool_executors::fixed(4)?;
/// let accounts = Lanes::new(&pool);
/// accounts.execute("ada", || println!("deposit"))?;
/// accounts.execute("bob", || println!("at any time"))?;
/// let balance = accounts.submit("ada", || "after the deposit")?;
/// assert_eq!(balance.join()?, "after the deposit");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// Keys take turns, one task each, so a slow key costs one worker and a busy key starves no other.
/// A key takes memory only while it has a task. A task that panics, is cancelled or expires does
/// not stop its lane.
///
/// # When full
///
/// The lanes have [bounds of their own](Self::bounded), and the pool's bound and policy do not
/// apply. At a bound, a submit waits for room; [`task`](Self::task) has the ways to fail or to await
/// instead. Where that wait could be for the submitter itself, as when a task submits to its own
/// lane, the task is accepted past the bound.
///
/// # Ending
///
/// It is cheap to clone, and like a [`PoolHandle`] owns nothing. The pool's `wait_idle`, `shutdown`,
/// `shutdown_now` and drop treat the lanes' tasks as they do those in its queue.
pub struct Lanes<K> {
    dispatcher: Arc<Dispatcher<K>>,
}

/// Marks a [`TaskPlan`] for [`Lanes`].
#[derive(Debug)]
pub struct Keyed<'a, K> {
    lanes: &'a Lanes<K>,
    key: K,
}

impl<K: Hash + Eq + Send + 'static> Lanes<K> {
    /// Lanes on `pool` in which [`BACKLOG`] tasks can wait, a quarter of them for any one key.
    pub fn new(pool: &PoolHandle) -> Self {
        Self::with_limits(pool, BACKLOG / 4, BACKLOG)
    }

    /// Lanes on `pool` in which `per_key` tasks can wait for one key, and `total` for all keys.
    /// Running tasks do not count. With `per_key` well below `total`, a key that is stuck leaves room
    /// for the others. `usize::MAX` is no bound.
    ///
    /// # Errors
    ///
    /// Names a bound that is 0.
    pub fn bounded(pool: &PoolHandle, per_key: usize, total: usize) -> Result<Self, ConfigError> {
        match (per_key, total) {
            (0, _) => Err(ConfigError::new("per_key", "must be at least 1")),
            (_, 0) => Err(ConfigError::new("total", "must be at least 1")),
            _ => Ok(Self::with_limits(pool, per_key, total)),
        }
    }

    /// Runs `code` after the tasks already submitted with `key`.
    ///
    /// # Errors
    ///
    /// [`Rejected`] gives back a task that was not accepted.
    #[inline]
    #[track_caller]
    pub fn execute(&self, key: K, code: impl FnOnce() + Send + 'static) -> Result<(), Rejected> {
        self.task(key).execute(code)
    }

    /// As [`execute`](Self::execute), and returns a handle to the result.
    ///
    /// A worker that joins the task runs it itself if it is its lane's next. Otherwise it waits, and
    /// gets [`Deadlock`](pool_core::JoinError::Deadlock) if that could never end.
    ///
    /// # Errors
    ///
    /// [`Rejected`] gives back a task that was not accepted.
    #[inline]
    #[track_caller]
    pub fn submit<T: Send + 'static>(
        &self,
        key: K,
        code: impl FnOnce() -> T + Send + 'static,
    ) -> Result<TaskHandle<T>, Rejected> {
        self.task(key).submit(code)
    }

    /// Starts describing a task for `key`, to give it options or to submit it without blocking.
    #[inline]
    #[track_caller]
    pub fn task(&self, key: K) -> TaskPlan<'_, Keyed<'_, K>> {
        let to: Keyed<'_, K> = Keyed { lanes: self, key };
        TaskPlan::new(self.dispatcher.pool.task(), Duration::ZERO, to)
    }

    /// How many tasks are waiting.
    pub fn pending(&self) -> usize {
        self.dispatcher.state.lock().table.waiting()
    }

    /// How many keys have a task waiting or running.
    pub fn active_keys(&self) -> usize {
        self.dispatcher.state.lock().table.keys()
    }

    fn with_limits(pool: &PoolHandle, per_key: usize, total: usize) -> Self {
        let dispatcher: Arc<Dispatcher<K>> = Dispatcher::new(pool, Limits { per_key, total });
        Self { dispatcher }
    }
}

impl<'a, K: Hash + Eq + Send + 'static> TaskPlan<'a, Keyed<'a, K>> {
    /// As [`Lanes::execute`], with these options.
    ///
    /// # Errors
    ///
    /// [`Rejected`] gives back a task that was not accepted.
    #[inline]
    pub fn execute(self, code: impl FnOnce() + Send + 'static) -> Result<(), Rejected> {
        self.offer(code)?.or_wait()
    }

    /// As [`Lanes::submit`], with these options.
    ///
    /// # Errors
    ///
    /// [`Rejected`] gives back a task that was not accepted.
    #[inline]
    pub fn submit<T: Send + 'static>(
        self,
        code: impl FnOnce() -> T + Send + 'static,
    ) -> Result<TaskHandle<T>, Rejected> {
        let (offer, handle) = self.offer_with_handle(code)?;
        offer.or_wait().map(|()| handle)
    }

    /// As [`execute`](Self::execute), but it never waits for room and never passes a bound.
    ///
    /// # Errors
    ///
    /// [`Rejected`] gives back a task that was not accepted.
    pub fn try_execute(self, code: impl FnOnce() + Send + 'static) -> Result<(), Rejected> {
        self.offer(code)?.or_fail()
    }

    /// As [`submit`](Self::submit), but it never waits for room and never passes a bound.
    ///
    /// # Errors
    ///
    /// [`Rejected`] gives back a task that was not accepted.
    pub fn try_submit<T: Send + 'static>(
        self,
        code: impl FnOnce() -> T + Send + 'static,
    ) -> Result<TaskHandle<T>, Rejected> {
        let (offer, handle) = self.offer_with_handle(code)?;
        offer.or_fail().map(|()| handle)
    }

    /// As [`submit`](Self::submit), for async code on any runtime: it awaits room. The task has its
    /// place in the lane once the future is ready, and dropping that sooner drops the task unrun.
    ///
    /// # Errors
    ///
    /// [`Rejected`] gives back a task that was not accepted.
    pub async fn submit_async<T: Send + 'static>(
        self,
        code: impl FnOnce() -> T + Send + 'static,
    ) -> Result<TaskHandle<T>, Rejected> {
        let (offer, handle) = self.offer_with_handle(code)?;
        offer.or_await().await.map(|()| handle)
    }

    #[inline]
    fn offer(self, code: impl FnOnce() + Send + 'static) -> Result<Offer<'a, K>, Rejected> {
        // The timer finds an expired task's place as a handle would.
        if self.has_deadline {
            return Ok(self.offer_with_handle(code)?.0);
        }
        let Keyed { lanes, key } = self.to;
        let task: Task = ext::task(self.options, code)?;
        Ok(Offer::new(&lanes.dispatcher, key, task))
    }

    #[inline]
    fn offer_with_handle<T: Send + 'static>(
        self,
        code: impl FnOnce() -> T + Send + 'static,
    ) -> Result<(Offer<'a, K>, TaskHandle<T>), Rejected> {
        let Keyed { lanes, key } = self.to;
        let backlog: Arc<Dispatcher<K>> = Arc::clone(&lanes.dispatcher);
        let (task, handle) = ext::task_with_handle(self.options, backlog, code)?;
        Ok((Offer::new(&lanes.dispatcher, key, task), handle))
    }
}

impl<K> Clone for Lanes<K> {
    fn clone(&self) -> Self {
        let dispatcher: Arc<Dispatcher<K>> = Arc::clone(&self.dispatcher);
        Self { dispatcher }
    }
}

impl<K> fmt::Debug for Lanes<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lanes")
            .field("pool", &self.dispatcher.pool.name())
            .field("per_key", &self.dispatcher.limits.per_key)
            .field("total", &self.dispatcher.limits.total)
            .finish_non_exhaustive()
    }
}
