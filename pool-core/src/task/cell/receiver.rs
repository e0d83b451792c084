//! The handle's end of a cell.

use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;
use std::task::Waker;

use super::{CellRef, Header};
use crate::task::Home;
use crate::task::state::Snapshot;
use crate::unwind::Payload;

/// The end that gets the outcome.
pub(crate) struct Receiver<T> {
    pub(super) cell: ManuallyDrop<CellRef>,
    pub(super) _outcome: PhantomData<fn() -> T>,
}

impl<T> Receiver<T> {
    #[inline]
    pub(in crate::task) fn cell(&self) -> &CellRef {
        &self.cell
    }

    #[inline]
    pub(in crate::task) fn home(&self) -> &Home {
        // SAFETY: only the receiver's `drop` and `redeem` change it.
        unsafe { &*self.cell.home.get() }
    }

    /// The outcome, if it has been stored and not yet taken.
    #[inline]
    pub(in crate::task) fn take(&mut self) -> Option<Result<T, Payload>> {
        let mut outcome: Option<Result<T, Payload>> = None;
        if self.cell.state().is_stored() {
            // SAFETY: the stage is the receiver's, and `new` made the cell for this `T`.
            unsafe { (self.cell.vtable.take)(self.cell.0, (&raw mut outcome).cast()) };
        }
        outcome
    }

    /// As [`take`](Self::take) and then dropping it, if no one else has the cell any more.
    #[inline]
    pub(in crate::task) fn redeem(self) -> Result<Option<Result<T, Payload>>, Self> {
        let state: Snapshot = self.cell.state();
        if !state.is_stored() || !state.is_unique() {
            return Err(self);
        }
        let header: NonNull<Header> = ManuallyDrop::new(self).cell.0;
        let mut outcome: Option<Result<T, Payload>> = None;
        // SAFETY: this was the last reference, and the receiver's, which has the stage and the
        // home. `new` made the cell for this `T`.
        unsafe { (header.as_ref().vtable.redeem)(header, (&raw mut outcome).cast()) };
        Ok(outcome)
    }
}

impl<T> Drop for Receiver<T> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the home is the receiver's, which is not used again.
        let home: Home = unsafe { ManuallyDrop::take(&mut *self.cell.home.get()) };
        if !self.cell.state.leave() {
            self.clear_away();
        }
        home.release();
    }
}

impl<T> Receiver<T> {
    /// The rest of `drop`.
    #[inline(never)]
    fn clear_away(&mut self) {
        // A copy, which gives up the receiver's reference also if the outcome's destructor panics.
        let _reference: CellRef = CellRef(self.cell.0);
        let mut state: Snapshot = self.cell.state();
        if !state.is_finished() {
            state = self.cell.state.drop_handle();
        }
        if state.is_stored() {
            drop(self.take());
        }
        if state.is_awaited() {
            let waker: Option<Waker> = self.cell.waker.lock().take();
            drop(waker);
        }
    }
}
