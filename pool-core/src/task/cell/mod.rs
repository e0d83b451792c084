//! The one allocation that a task with a handle shares with that handle.
//!
//! # Who may touch what
//!
//! The header is shared, and lives while any [`CellRef`] does. The stage holds the closure and
//! later the outcome, and has at most one owner:
//!
//! 1. No one, until a thread wins the `CLAIMED` flag. That thread gets the only [`Claim`].
//! 2. The `Claim`, until it sets `STORED` or `FINISHED`, or clears `CLAIMED` and so goes back to 1.
//!    It sets `STORED` only while the handle exists and the task is unsettled; otherwise it empties
//!    the stage first.
//! 3. The [`Receiver`], of which there is one, once it has seen `STORED`.
//!
//! The header's home belongs to the `Receiver` throughout. It is there only so that a handle is one
//! word, which travels in a register.
//!
//! So the stage is empty by the time the last reference goes, and a plug-in that keeps a
//! [`Ticket`] keeps only a header alive.

mod claim;
mod receiver;

use std::any::Any;
use std::marker::PhantomData;
use std::mem::{self, ManuallyDrop};
use std::ops::Deref;
use std::ptr::NonNull;
use std::task::Waker;

pub(crate) use claim::{Claim, Ticket};
pub(crate) use receiver::Receiver;

use super::state::{Fate, Snapshot, State};
use super::stock::{self, Serial};
use super::{Home, TaskInfo};
use crate::sync::atomic::AtomicU64;
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::{BriefMutex, UnsafeCell};
use crate::unwind::{self, Payload};

/// Makes a cell, and returns its two ends.
#[inline(always)]
pub(crate) fn new<F, T>(code: F, info: TaskInfo, home: Home) -> (Ticket, Receiver<T>)
where
    F: FnOnce() -> T + Send + 'static,
    T: Send + 'static,
{
    // With nothing to drop on the way, it stays in registers.
    let home: ManuallyDrop<Home> = ManuallyDrop::new(home);
    let (block, serial): (NonNull<Cell<F, T>>, Serial) = stock::allocate();
    let cell: *mut Cell<F, T> = block.as_ptr();
    // SAFETY: the block was just allocated for this type, and every field is written. One by one,
    // they are not put together on the stack and copied.
    unsafe {
        (&raw mut (*cell).header.waker).write(BriefMutex::new(None));
        (&raw mut (*cell).header.home).write(home.into());
        (&raw mut (*cell).header.position).write(AtomicU64::new(0));
        (&raw mut (*cell).header.state).write(State::new());
        (&raw mut (*cell).header.serial).write(serial);
        (&raw mut (*cell).header.vtable).write(&Cell::<F, T>::VTABLE);
        (&raw mut (*cell).header.info).write(info);
        (&raw mut (*cell).stage).write(UnsafeCell::new(Stage::Waiting(code)));
    }
    let header: NonNull<Header> = block.cast();
    let receiver: Receiver<T> = Receiver {
        cell: ManuallyDrop::new(CellRef(header)),
        _outcome: PhantomData,
    };
    (Ticket(ManuallyDrop::new(CellRef(header))), receiver)
}

/// The part of a cell that does not depend on the closure's type.
// What a worker needs comes last, beside the stage. `new` must write every field.
#[repr(C)]
pub(crate) struct Header {
    waker: BriefMutex<Option<Waker>>,
    home: std::cell::UnsafeCell<ManuallyDrop<Home>>,
    /// Where the queue put the task. Only the queue gives it a meaning.
    pub(super) position: AtomicU64,
    state: State,
    pub(super) serial: Serial,
    vtable: &'static VTable,
    pub(crate) info: TaskInfo,
}

/// A counted reference to a cell.
pub(crate) struct CellRef(NonNull<Header>);

#[repr(C)]
struct Cell<F, T> {
    header: Header,
    stage: UnsafeCell<Stage<F, T>>,
}

enum Stage<F, T> {
    Waiting(F),
    Returned(T),
    Panicked(Payload),
    Empty,
}

/// Each function needs a live cell of the type it was made for. The caller of `free` must have given
/// up the last reference, and the caller of any other must own the stage.
struct VTable {
    /// Runs the closure. Returns the payload of its panic, which stays in the stage.
    run: unsafe fn(NonNull<Header>) -> Option<NonNull<dyn Any + Send>>,
    clear: unsafe fn(NonNull<Header>),
    /// Moves the outcome to an `Option<Result<T, Payload>>`.
    take: unsafe fn(NonNull<Header>, *mut ()),
    free: unsafe fn(NonNull<Header>),
    /// `take` and `free`, for a caller that owns the home too.
    redeem: unsafe fn(NonNull<Header>, *mut ()),
}

// SAFETY: all but the home is `Sync`, and that is the receiver's, and `Send` and `Sync` itself.
unsafe impl Sync for Header where Home: Send + Sync {}
// SAFETY: the header is `Sync`, and `new` demands that what the stage holds is `Send`.
unsafe impl Send for CellRef {}
// SAFETY: a shared reference reaches the stage only by winning a claim, as any thread may.
unsafe impl Sync for CellRef {}

impl Header {
    #[inline]
    pub(crate) fn state(&self) -> Snapshot {
        self.state.load()
    }

    #[inline]
    pub(crate) fn set_position(&self, position: u64) {
        self.position.store(position, Relaxed);
    }

    /// Tells this task from every other that is alive.
    pub(crate) fn id(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    /// Raises the cancel signal and leaves the outcome open.
    pub(crate) fn signal(&self) {
        self.state.signal();
        crate::cancel::wake_sleeper(self.id());
    }

    /// Has `waker` woken when the task settles and when it finishes. Returns the state after.
    pub(crate) fn register(&self, waker: &Waker) -> Snapshot {
        // Cloning and dropping a waker are user code, so both happen outside the lock.
        self.leave_waker(waker.clone())
    }

    /// As [`register`](Self::register), for a waker that need not be cloned.
    #[inline]
    pub(crate) fn leave_waker(&self, waker: Waker) -> Snapshot {
        let previous: Option<Waker> = self.waker.lock().replace(waker);
        drop(previous);
        self.state.mark_awaited()
    }

    #[cold]
    fn wake(&self) {
        let waker: Option<Waker> = self.waker.lock().take();
        if let Some(waker) = waker {
            unwind::contain(|| waker.wake());
        }
    }
}

impl CellRef {
    /// Asks the cache for the cell, without touching it.
    #[inline]
    pub(crate) fn prefetch(&self) {
        super::block::prefetch(self.0.as_ptr().cast());
    }

    #[inline]
    pub(crate) fn claim(&self) -> Option<Claim> {
        self.state.claim().then(|| self.won_claim())
    }

    /// Settles the task as cancelled unless its outcome is decided, and says whether it did.
    /// If the task had not started, `unqueue` is called and the closure is dropped.
    #[inline]
    pub(crate) fn cancel(&self, unqueue: impl FnOnce()) -> bool {
        let Some(before) = self.state.cancel(Fate::Cancelled) else {
            return false;
        };
        if before.is_claimed() {
            crate::cancel::wake_sleeper(self.id());
            self.wake();
        } else {
            // Cancelling has added the claim's reference.
            let claim: Claim = Claim::won(Self(self.0));
            unwind::contain(unqueue);
            claim.abandon(Fate::Cancelled);
        }
        true
    }

    /// Unlike `clone` it cannot panic and lose the claim. There is one claim, so it needs no limit.
    #[inline]
    fn won_claim(&self) -> Claim {
        self.state.add_reference();
        Claim::won(Self(self.0))
    }
}

impl Deref for CellRef {
    type Target = Header;

    #[inline]
    fn deref(&self) -> &Header {
        // SAFETY: the reference that `self` counts keeps the cell alive.
        unsafe { self.0.as_ref() }
    }
}

impl Clone for CellRef {
    fn clone(&self) -> Self {
        if self.state.add_reference().is_crowded() {
            drop(Self(self.0));
            panic!("a task cannot have more than four million Cancellers at once");
        }
        Self(self.0)
    }
}

impl Drop for CellRef {
    #[inline]
    fn drop(&mut self) {
        if self.state.drop_reference() {
            // SAFETY: that was the last reference.
            unsafe { (self.vtable.free)(self.0) }
        }
    }
}

impl<F: FnOnce() -> T, T> Cell<F, T> {
    const VTABLE: VTable = VTable {
        run: Self::run,
        // SAFETY: the caller owns the stage.
        clear: |header| drop(unsafe { Self::replace(header, Stage::Empty) }),
        take: Self::take,
        free: Self::free,
        // SAFETY: the caller has all that these need, and nothing uses the home afterwards.
        redeem: |header, into| unsafe {
            Self::take(header, into);
            let home: Home = ManuallyDrop::take(&mut *header.as_ref().home.get());
            Self::free(header);
            home.release();
        },
    };

    #[inline]
    unsafe fn free(header: NonNull<Header>) {
        // SAFETY: the cell came from the stock, and the caller had the last reference.
        unsafe {
            let has_run: bool = header.as_ref().state().has_run();
            header.cast::<Self>().drop_in_place();
            stock::release(header.cast::<Self>(), has_run);
        }
    }

    unsafe fn run(header: NonNull<Header>) -> Option<NonNull<dyn Any + Send>> {
        // SAFETY: the caller owns the stage, here and below.
        let Stage::Waiting(code) = (unsafe { Self::replace(header, Stage::Empty) }) else {
            unreachable!("a claim is run once")
        };
        let outcome: Stage<F, T> =
            unwind::catch(code).map_or_else(Stage::Panicked, Stage::Returned);
        // SAFETY: as above.
        unsafe {
            Self::with_stage(header, |stage| {
                // The stage is empty, so there is nothing to drop.
                mem::forget(mem::replace(stage, outcome));
                match stage {
                    Stage::Panicked(payload) => Some(NonNull::from(&**payload)),
                    _ => None,
                }
            })
        }
    }

    #[inline]
    unsafe fn take(header: NonNull<Header>, into: *mut ()) {
        // SAFETY: the caller owns the stage.
        let outcome: Result<T, Payload> = match unsafe { Self::replace(header, Stage::Empty) } {
            Stage::Returned(value) => Ok(value),
            Stage::Panicked(payload) => Err(payload),
            Stage::Waiting(_) | Stage::Empty => return,
        };
        // SAFETY: the caller passes a place of this type.
        unsafe {
            into.cast::<Option<Result<T, Payload>>>()
                .write(Some(outcome))
        }
    }

    unsafe fn replace(header: NonNull<Header>, next: Stage<F, T>) -> Stage<F, T> {
        // SAFETY: the caller owns the stage.
        unsafe { Self::with_stage(header, |stage| mem::replace(stage, next)) }
    }

    unsafe fn with_stage<R>(
        header: NonNull<Header>,
        access: impl FnOnce(&mut Stage<F, T>) -> R,
    ) -> R {
        // SAFETY: the header is the first field of a live cell of this type, and the caller owns
        // its stage.
        unsafe {
            let cell: &Self = header.cast::<Self>().as_ref();
            cell.stage.with_mut(|stage| access(&mut *stage))
        }
    }
}
