//! Where a task waits for its turn, so that its handle can take it out again.

use std::sync::{Arc, Weak};

use super::cell::{CellRef, Header};
use super::{TaskKey, stock};
use crate::engine::Engine;
use crate::ext::Backlog;

#[derive(Clone)]
pub(crate) enum Home {
    /// A pool's queue. The reference is weak so that a thread can keep it for its next submit, and
    /// it dangles if it is not known whose queue that is.
    Pool(Weak<Engine>),
    Backlog(Arc<dyn Backlog>),
}

impl Home {
    pub(crate) const NOWHERE: Self = Self::Pool(Weak::new());

    #[inline]
    pub(crate) fn of(engine: &Engine) -> Self {
        Self::Pool(stock::refer_to(&engine.me))
    }

    /// The [id](Engine::id) of the pool that will run the task.
    #[inline]
    pub(crate) fn pool_id(&self) -> Option<usize> {
        match self {
            Self::Pool(engine) => (!engine.ptr_eq(&Weak::new())).then(|| engine.as_ptr().addr()),
            Self::Backlog(backlog) => Some(backlog.pool().engine.id()),
        }
    }

    /// Frees the slot of a task whose closure has been claimed.
    pub(super) fn remove(&self, cell: &Header) {
        match self {
            Self::Pool(engine) => drop(engine.upgrade().inspect(|it| it.remove(TaskKey(cell)))),
            Self::Backlog(backlog) => drop(backlog.remove(TaskKey(cell))),
        }
    }

    #[inline]
    pub(super) fn cancel(&self, cell: &CellRef) -> bool {
        cell.cancel(|| self.remove(cell))
    }

    /// Drops it, or keeps it for this thread's next submit.
    #[inline(always)]
    pub(super) fn release(self) {
        if let Self::Pool(engine) = self {
            stock::keep_reference(engine);
        }
    }
}
