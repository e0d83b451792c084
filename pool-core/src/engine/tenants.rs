//! Executors that keep accepted tasks outside the pool's queue, and what the engine does for them.

use std::sync::{Arc, Weak};
use std::{fmt, io};

use super::lifecycle::Guest;
use super::{Engine, NotStarted};
use crate::context::{self, Role};
use crate::sync::Mutex;
use crate::sync::atomic::Ordering::Relaxed;
use crate::{PoolHandle, Task, unwind};

/// An executor that keeps tasks for a pool, and so has to hear of its shutdown.
///
/// The pool's state has changed before either call, and it does not terminate during one. So a
/// tenant that checks the state under its own lock before it accepts a task never strands one.
pub trait Tenant: Send + Sync + 'static {
    /// The pool accepts no more tasks. This may be called more than once.
    fn close(self: Arc<Self>, closing: Closing);

    /// The pool starts no more tasks. Returns those that are left, for `shutdown_now`.
    fn stop(self: Arc<Self>) -> Vec<Task>;
}

/// Why a pool accepts no more tasks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Closing {
    /// [`ThreadPool::shutdown`](crate::ThreadPool::shutdown) was called.
    Shutdown,
    /// Its owner is being dropped, and is about to wait for it.
    Drop,
}

/// While this lives, its pool is not idle and does not terminate.
#[must_use = "the hold ends when this is dropped"]
pub struct Hold(PoolHandle);

#[derive(Default)]
pub(super) struct Tenants(Mutex<Vec<Weak<dyn Tenant>>>);

impl Hold {
    /// Holds a pool that has not terminated.
    pub fn new(pool: &PoolHandle) -> Self {
        Guest::new(&pool.engine).pass_on();
        Self(pool.clone())
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        drop(Guest::passed_on(&self.0.engine));
    }
}

impl fmt::Debug for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Hold").field(&self.0.name()).finish()
    }
}

impl Tenants {
    pub(super) fn alive(&self) -> Vec<Arc<dyn Tenant>> {
        self.0.lock().iter().filter_map(Weak::upgrade).collect()
    }
}

impl Engine {
    pub(crate) fn add_tenant(&self, tenant: Weak<dyn Tenant>) {
        let mut tenants = self.tenants.0.lock();
        if tenants.len() == tenants.capacity() {
            tenants.retain(|tenant| tenant.strong_count() > 0);
            // Room for as many again, so that sweeps stay rare.
            let alive: usize = tenants.len();
            tenants.reserve(alive);
        }
        tenants.push(tenant);
    }

    pub(super) fn close_tenants(&self, closing: Closing) {
        for tenant in self.tenants.alive() {
            context::enter(Role::Inside(self), || {
                unwind::contain(|| tenant.close(closing));
            });
        }
    }

    /// As `resume`, but drops `lock` between queueing the task and finding a worker for it.
    pub(crate) fn resume_and_unlock(&self, task: Task, lock: impl Sized) -> Result<(), Task> {
        self.enqueue(task, |task| {
            let outcome: Result<(), Task> = self.resumed.push(task);
            drop(lock);
            self.alert_head();
            outcome
        })
    }

    /// Starts a first worker, while a task can still be handed back if there is none to be had.
    #[inline]
    pub(crate) fn ensure_first_worker(&self) -> io::Result<()> {
        if self.alive.load(Relaxed) > 0 {
            return Ok(());
        }
        match self.add_idle_worker(1) {
            Err(NotStarted::Failed(error)) => Err(error),
            Ok(()) | Err(NotStarted::NotAllowed) => Ok(()),
        }
    }
}
