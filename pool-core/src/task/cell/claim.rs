//! The pool's end of a cell: the ticket that is queued, and the claim that it becomes.

use std::any::Any;
use std::mem::{self, ManuallyDrop};

use super::{CellRef, Header, VTable};
use crate::task::state::{Fate, Snapshot};
use crate::unwind;

/// The end that is queued. Dropping it unused settles the task as discarded.
pub(crate) struct Ticket(pub(super) ManuallyDrop<CellRef>);

/// The sole right to run or drop the closure. Its owner must end it with `finish` or `abandon`.
#[must_use]
pub(crate) struct Claim {
    cell: CellRef,
    owns_stage: bool,
}

impl Ticket {
    #[inline]
    pub(crate) fn cell(&self) -> &CellRef {
        &self.0
    }

    /// Fails if the task was cancelled, or was run by a worker that joined it.
    #[inline]
    pub(crate) fn claim(self) -> Option<Claim> {
        // SAFETY: `self` is never dropped or used again.
        unsafe { ManuallyDrop::new(self).redeem() }
    }

    /// # Safety
    ///
    /// The ticket must not be used afterwards.
    #[inline]
    unsafe fn redeem(&mut self) -> Option<Claim> {
        // SAFETY: by the caller's promise this is the only time the reference is taken.
        let cell: CellRef = unsafe { ManuallyDrop::take(&mut self.0) };
        cell.state.claim().then(|| Claim::won(cell))
    }
}

impl Drop for Ticket {
    #[inline]
    fn drop(&mut self) {
        if self.0.state().is_cancelled() {
            // SAFETY: the ticket is being dropped.
            return unsafe { ManuallyDrop::drop(&mut self.0) };
        }
        // SAFETY: the ticket is being dropped.
        if let Some(claim) = unsafe { self.redeem() } {
            claim.abandon(Fate::Discarded);
        }
    }
}

impl Claim {
    #[inline]
    pub(super) fn won(cell: CellRef) -> Self {
        Self {
            cell,
            owns_stage: true,
        }
    }

    #[inline]
    pub(crate) fn header(&self) -> &Header {
        &self.cell
    }

    /// Runs the closure, with this task's cancel signal as the thread's. Returns its panic.
    #[inline]
    pub(crate) fn run(&mut self) -> Option<&(dyn Any + Send)> {
        assert!(self.owns_stage);
        let cell: &CellRef = &self.cell;
        // SAFETY: the claim owns the stage, and no one can empty it while `self` is borrowed.
        crate::context::enter(crate::context::Role::Task(cell), || unsafe {
            (cell.vtable.run)(cell.0).map(|payload| payload.as_ref())
        })
    }

    /// Passes the outcome on or drops it, so that `finish` runs no destructor of the task's.
    pub(crate) fn deliver(&mut self) {
        if self.owns_stage && !self.cell.state.store() {
            self.clear();
        }
        self.owns_stage = false;
    }

    /// Settles the handle with the outcome of `run`.
    #[inline]
    pub(crate) fn finish(self) {
        self.cell.info.detach();
        let cell: ManuallyDrop<CellRef> = match self.owns_stage {
            true => ManuallyDrop::new(self.cell),
            false => return self.end(Fate::Ran),
        };
        // Read first: the step may give up the reference.
        let vtable: &'static VTable = cell.vtable;
        match cell.state.store_and_finish() {
            Some(before) => Self::after_finish(cell, vtable, before),
            None => Self::won(ManuallyDrop::into_inner(cell)).end(Fate::Ran),
        }
    }

    /// Instead of `run`: leaves the stage to the next claim, unless the task has been cancelled.
    pub(crate) fn release(self) -> Result<Ticket, Self> {
        assert!(self.owns_stage);
        match self.cell.state.release() {
            true => Ok(Ticket(ManuallyDrop::new(self.cell))),
            false => Err(self),
        }
    }

    /// Drops the closure unrun and settles the handle.
    pub(crate) fn abandon(self, fate: Fate) {
        self.cell.info.detach();
        self.end(fate);
    }

    fn end(mut self, fate: Fate) {
        self.clear();
        let cell: ManuallyDrop<CellRef> = ManuallyDrop::new(self.cell);
        let vtable: &'static VTable = cell.vtable;
        let before: Snapshot = cell.state.finish(fate);
        Self::after_finish(cell, vtable, before);
    }

    #[inline]
    fn after_finish(cell: ManuallyDrop<CellRef>, vtable: &VTable, before: Snapshot) {
        if before.is_awaited() {
            ManuallyDrop::into_inner(cell).wake();
        } else if before.is_unique() {
            // SAFETY: finishing gave up the last reference.
            unsafe { (vtable.free)(cell.0) }
        }
    }

    fn clear(&mut self) {
        if mem::take(&mut self.owns_stage) {
            // SAFETY: the claim owned the stage until now, and has not yet passed it on.
            unwind::contain(|| unsafe { (self.cell.vtable.clear)(self.cell.0) });
        }
    }
}
