//! Tasks that borrow from the caller's stack.
//!
//! The scope owns each closure, and what goes through the pool is a ticket for it. So nothing that
//! a queue or a policy does with a task can make a borrow outlive the scope.

mod handle;
mod owner;
#[allow(unsafe_code)]
mod slab;
mod ticket;

use std::fmt;
use std::panic::{Location, resume_unwind};
use std::sync::Arc;

pub use handle::ScopedHandle;
pub use slab::Scope;

use crate::sync::Mutex;
use crate::{JoinError, PoolHandle, Rejected, Task, TaskHandle, TaskInfo, ext, unwind};
use owner::Shared;
use slab::{Place, Ticket};

impl PoolHandle {
    /// Calls `body` with a [`Scope`] whose tasks may borrow local variables, and returns once they
    /// have all ended and been dropped.
    ///
    /// ```
    /// # fn run(pool: &pool_core::PoolHandle) -> Result<(), pool_core::JoinError> {
    /// let mut pixels = vec![100_u8; 4096];
    /// pool.scope(|scope| {
    ///     for row in pixels.chunks_mut(64) {
    ///         scope.spawn(|| row.iter_mut().for_each(|pixel| *pixel /= 2));
    ///     }
    /// })?;
    /// # Ok(()) }
    /// ```
    ///
    /// `body` runs on this thread. If that is one of the pool's workers, it then runs the scope's
    /// queued tasks, and no others, so scopes nest on a pool of any size.
    ///
    /// # Errors
    ///
    /// The first failure that no [`ScopedHandle::join`] returned: a task panicked, or never ran
    /// because it was rejected, discarded or shut down. One failure does not stop the other tasks.
    ///
    /// # Panics
    ///
    /// If `body` does, once the tasks have ended.
    ///
    /// # What does not compile
    ///
    /// A task cannot borrow what the body owns:
    ///
    /// ```compile_fail,E0373
    /// # fn run(pool: &pool_core::PoolHandle) {
    /// let _ = pool.scope(|scope| {
    ///     let short_lived = 1;
    ///     scope.spawn(|| assert_eq!(short_lived, 1));
    /// });
    /// # }
    /// ```
    ///
    /// Two tasks cannot change the same variable:
    ///
    /// ```compile_fail,E0499
    /// # fn run(pool: &pool_core::PoolHandle) {
    /// let mut total = 0;
    /// let _ = pool.scope(|scope| {
    ///     scope.spawn(|| total += 1);
    ///     scope.spawn(|| total += 1);
    /// });
    /// # }
    /// ```
    ///
    /// What a task captures must be `Send`:
    ///
    /// ```compile_fail,E0277
    /// # fn run(pool: &pool_core::PoolHandle) {
    /// let counter = std::cell::Cell::new(0);
    /// let _ = pool.scope(|scope| scope.spawn(|| counter.set(1)));
    /// # }
    /// ```
    ///
    /// Neither the scope nor a handle can get out:
    ///
    /// ```compile_fail,E0521
    /// # fn run(pool: &pool_core::PoolHandle) {
    /// let mut kept = None;
    /// let _ = pool.scope(|scope| kept = Some(scope));
    /// # }
    /// ```
    ///
    /// ```compile_fail,E0521
    /// # fn run(pool: &pool_core::PoolHandle) {
    /// let mut kept = None;
    /// let _ = pool.scope(|scope| kept = scope.submit(|| 1).ok());
    /// # }
    /// ```
    ///
    /// ```compile_fail,E0521
    /// # fn run(pool: &pool_core::PoolHandle) {
    /// let _ = pool.scope(|scope| pool.execute(move || scope.spawn(|| ())));
    /// # }
    /// ```
    #[track_caller]
    pub fn scope<'env, R>(
        &self,
        body: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> R,
    ) -> Result<R, JoinError> {
        let shared: Arc<Shared> = Arc::new(Shared::new(self, Location::caller()));
        let outcome: std::thread::Result<R> = Scope::enter(&shared, body, || shared.wait());
        match (outcome, shared.take_failure()) {
            (Ok(value), None) => Ok(value),
            (Ok(_), Some(failure)) => Err(failure),
            (Err(payload), failure) => {
                unwind::contain(|| drop(failure));
                resume_unwind(payload)
            }
        }
    }
}

impl<'scope> Scope<'scope, '_> {
    /// Runs `code` on the pool. It may spawn more tasks in this scope.
    ///
    /// It meets the pool's queue and policy as any task does. If it is rejected or panics,
    /// [`PoolHandle::scope`] returns the error.
    #[inline]
    #[track_caller]
    pub fn spawn(&'scope self, code: impl FnOnce() + Send + 'scope) {
        let shared: &Shared = self.shared();
        let info: TaskInfo = shared.pool.describe();
        let ticket: Ticket = self.store(code, info.clone());
        // A worker runs its own scope's tasks, and only a task with a handle can leave the queue
        // out of turn.
        let outcome: Result<(), Rejected> = if shared.is_owned_by_worker {
            (self.submit_ticket(ticket, info)).map(|handle| shared.adopt(handle))
        } else {
            let place: Place = ticket.place();
            self.offer(ext::carrier(info, ticket::carried(ticket)), place)
        };
        if let Err(rejected) = outcome {
            shared.fail(rejected.into());
        }
    }

    /// Runs `code` on the pool, and returns a handle to its result, which may borrow too.
    ///
    /// # Errors
    ///
    /// [`Rejected`] if the task was not accepted. `code` has been dropped by then, since it must
    /// not leave the scope, and the task in the error does nothing.
    #[track_caller]
    pub fn submit<T: Send + 'scope>(
        &'scope self,
        code: impl FnOnce() -> T + Send + 'scope,
    ) -> Result<ScopedHandle<'scope, T>, Rejected> {
        let value: Arc<Mutex<Option<T>>> = Arc::new(Mutex::new(None));
        let place: Arc<Mutex<Option<T>>> = Arc::clone(&value);
        let code = move || {
            let value: T = code();
            *place.lock() = Some(value);
        };
        let info: TaskInfo = self.shared().pool.describe();
        let handle: TaskHandle<()> = self.submit_ticket(self.store(code, info.clone()), info)?;
        Ok(ScopedHandle::new(self.shared(), handle, value))
    }

    #[inline(never)]
    fn submit_ticket(&self, ticket: Ticket, info: TaskInfo) -> Result<TaskHandle<()>, Rejected> {
        let shared: &Shared = self.shared();
        let place: Place = ticket.place();
        let (task, handle) = Task::shared(ticket::handled(ticket), info, shared.pool.home());
        self.offer(task, place)?;
        shared.note_queued(handle.cell());
        Ok(handle)
    }

    #[inline(always)]
    fn offer(&self, task: Task, place: Place) -> Result<(), Rejected> {
        let shared: &Shared = self.shared();
        (shared.pool.engine.execute(task, None)).inspect_err(|_| shared.slab.withdraw(place))
    }
}

impl fmt::Debug for Scope<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope")
            .field("pool", &self.shared().pool.name())
            .finish_non_exhaustive()
    }
}
