//! The state word of a task cell: flags, the fate, and a reference count.

use crate::sync::atomic::AtomicU32;
use crate::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

/// Someone has taken charge of the closure, to run it or to drop it.
const CLAIMED: u32 = 1;
/// The claimer has passed the outcome to the handle.
const STORED: u32 = 1 << 1;
/// The closure and its captures are gone.
const FINISHED: u32 = 1 << 2;
/// The cancel signal.
const SIGNALLED: u32 = 1 << 3;
/// The handle exists.
const HANDLE: u32 = 1 << 4;
/// The handle has left a waker at some time.
const AWAITED: u32 = 1 << 5;
const FATE_SHIFT: u32 = 6;
const FATE: u32 = 0b111 << FATE_SHIFT;
const REFERENCE: u32 = 1 << 9;

/// How a task ended, as its handle sees it. Set once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fate {
    /// It returned or panicked.
    Ran = 1,
    Cancelled = 2,
    Discarded = 3,
    ShutDown = 4,
    Expired = 5,
}

pub(super) struct State(AtomicU32);

/// One reading of the word. Transitions return the reading from before they took effect.
#[derive(Clone, Copy)]
pub(crate) struct Snapshot(u32);

impl State {
    /// A cell with a handle and a ticket.
    #[inline]
    pub(super) fn new() -> Self {
        Self(AtomicU32::new(HANDLE | (2 * REFERENCE)))
    }

    #[inline]
    pub(super) fn load(&self) -> Snapshot {
        Snapshot(self.0.load(Acquire))
    }

    /// Takes charge of the closure, unless someone else has.
    #[inline]
    pub(super) fn claim(&self) -> bool {
        self.0.fetch_or(CLAIMED, AcqRel) & CLAIMED == 0
    }

    /// Claims the closure and a reference if it is free, settles the task as `fate` and raises the
    /// signal. Fails once the outcome is decided.
    #[inline]
    pub(super) fn cancel(&self, fate: Fate) -> Option<Snapshot> {
        self.update(|now| {
            let added: u32 = if now.is_claimed() { 0 } else { REFERENCE };
            (now.0 & (FATE | STORED) == 0)
                .then(|| (now.settled_as(fate) | CLAIMED | SIGNALLED) + added)
        })
    }

    /// Undoes a claim whose closure is untouched. Fails if the task has been cancelled meanwhile.
    pub(super) fn release(&self) -> bool {
        self.update(|now| (!now.is_settled()).then_some(now.0 & !CLAIMED))
            .is_some()
    }

    pub(super) fn signal(&self) {
        self.0.fetch_or(SIGNALLED, AcqRel);
    }

    /// Passes the outcome to the handle, if the handle still wants it.
    pub(super) fn store(&self) -> bool {
        self.update(|now| now.wants_outcome().then_some(now.0 | STORED))
            .is_some()
    }

    /// [`store`](Self::store) and [`finish`](Self::finish) in one step, or neither.
    #[inline]
    pub(super) fn store_and_finish(&self) -> Option<Snapshot> {
        self.update(|now| {
            now.wants_outcome()
                .then(|| now.finished(Fate::Ran) | STORED)
        })
    }

    /// Ends the claim, and settles the task unless it is settled. Also gives up the claimer's
    /// reference, unless the cell is awaited and the claimer has yet to fetch the waker.
    pub(super) fn finish(&self, fate: Fate) -> Snapshot {
        self.update(|now| Some(now.finished(fate)))
            .expect("the step always applies")
    }

    pub(super) fn mark_awaited(&self) -> Snapshot {
        Snapshot(self.0.fetch_or(AWAITED, AcqRel))
    }

    pub(super) fn drop_handle(&self) -> Snapshot {
        Snapshot(self.0.fetch_and(!HANDLE, AcqRel))
    }

    /// Drops the handle and its reference in one step, if the handle has nothing to clear away
    /// and the reference is not the last.
    #[inline]
    pub(super) fn leave(&self) -> bool {
        self.update(|now| {
            let is_clear: bool = now.0 & (STORED | AWAITED) == 0 && !now.is_unique();
            is_clear.then(|| (now.0 & !HANDLE) - REFERENCE)
        })
        .is_some()
    }

    /// The count must not wrap, so a caller that can add any number checks
    /// [`is_crowded`](Snapshot::is_crowded).
    pub(super) fn add_reference(&self) -> Snapshot {
        Snapshot(self.0.fetch_add(REFERENCE, Relaxed))
    }

    /// Gives up a reference, and says whether it was the last.
    #[inline]
    pub(super) fn drop_reference(&self) -> bool {
        // Only an owner of a reference can add one, so a sole owner has no one to race with.
        self.load().is_unique() || Snapshot(self.0.fetch_sub(REFERENCE, AcqRel)).is_unique()
    }

    #[inline]
    fn update(&self, step: impl Fn(Snapshot) -> Option<u32>) -> Option<Snapshot> {
        self.0
            .fetch_update(AcqRel, Acquire, |word| step(Snapshot(word)))
            .ok()
            .map(Snapshot)
    }
}

impl Snapshot {
    #[inline]
    pub(crate) fn fate(self) -> Option<Fate> {
        match (self.0 & FATE) >> FATE_SHIFT {
            0 => None,
            1 => Some(Fate::Ran),
            2 => Some(Fate::Cancelled),
            3 => Some(Fate::Discarded),
            4 => Some(Fate::ShutDown),
            _ => Some(Fate::Expired),
        }
    }

    #[inline]
    pub(crate) fn is_settled(self) -> bool {
        self.0 & FATE != 0
    }

    #[inline]
    pub(super) fn has_run(self) -> bool {
        self.0 & FATE == (Fate::Ran as u32) << FATE_SHIFT
    }

    /// Then it is claimed for good.
    #[inline]
    pub(super) fn is_cancelled(self) -> bool {
        self.fate() == Some(Fate::Cancelled)
    }

    #[inline]
    pub(crate) fn is_claimed(self) -> bool {
        self.0 & CLAIMED != 0
    }

    #[inline]
    pub(crate) fn is_finished(self) -> bool {
        self.0 & FINISHED != 0
    }

    pub(crate) fn is_signalled(self) -> bool {
        self.0 & SIGNALLED != 0
    }

    pub(crate) fn has_handle(self) -> bool {
        self.0 & HANDLE != 0
    }

    #[inline]
    pub(super) fn is_stored(self) -> bool {
        self.0 & STORED != 0
    }

    #[inline]
    pub(super) fn is_awaited(self) -> bool {
        self.0 & AWAITED != 0
    }

    #[inline]
    pub(super) fn is_unique(self) -> bool {
        self.0 < 2 * REFERENCE
    }

    /// Half of the count is used up. The other half is more than racing threads can add.
    #[inline]
    pub(super) fn is_crowded(self) -> bool {
        self.0 > u32::MAX / 2
    }

    #[inline]
    fn wants_outcome(self) -> bool {
        self.0 & (HANDLE | FATE) == HANDLE
    }

    #[inline]
    fn settled_as(self, fate: Fate) -> u32 {
        match self.is_settled() {
            true => self.0,
            false => self.0 | (fate as u32) << FATE_SHIFT,
        }
    }

    #[inline]
    fn finished(self, fate: Fate) -> u32 {
        let released: u32 = if self.is_awaited() { 0 } else { REFERENCE };
        (self.settled_as(fate) | FINISHED) - released
    }
}
