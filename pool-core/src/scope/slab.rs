//! Where a scope keeps its closures, and why they may borrow.
//!
//! # Who may touch what
//!
//! Closures sit in chunks of slots, with their lifetimes erased. A chunk is reused only when no
//! ticket for it is left. Until then each slot goes through these steps once:
//!
//! 1. [`Scope::store`] fills it under the slab's lock. Only then is there a [`Ticket`] for it.
//! 2. The thread that sets its `claimed` bit gets the only [`Claim`].
//! 3. The `Claim` runs or drops the closure, and then counts the slot as finished.
//!
//! [`Scope::enter`] does not return until every filled slot is finished. So a ticket that outlives
//! its scope finds the bit set, and keeps nothing alive but an empty chunk.

use std::collections::{BTreeMap, VecDeque};
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::sync::Arc;

use super::Shared;
use crate::TaskInfo;
use crate::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use crate::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, fence};
use crate::sync::{self, BriefMutex, UnsafeCell};
use crate::task::closure::Closure;
use crate::unwind::{self, Defer};
use crate::wait::WaitList;

/// Slots in a chunk, at most one for each `claimed` bit. A model checker needs it small.
const SLOTS: u32 = if cfg!(loom) { 2 } else { 64 };
/// Finished chunks that are kept for reuse.
const SPARES: usize = 8;
/// The unit of the upper half of [`Chunk::progress`].
const GOAL: u32 = 1 << 16;

/// Starts tasks that borrow from the caller's stack. Made by
/// [`PoolHandle::scope`](crate::PoolHandle::scope).
///
/// `'scope` is the time during which its tasks may run, and `'env` that of what they borrow.
pub struct Scope<'scope, 'env: 'scope> {
    shared: Arc<Shared>,
    /// Invariant, or `'scope` could shrink to that of a local inside the scope.
    _lifetimes: PhantomData<(&'scope mut &'scope (), &'env mut &'env ())>,
}

/// A scope's chunks that have, or may yet have, an unfinished slot.
#[derive(Default)]
pub(super) struct Slab {
    chunks: BriefMutex<Chunks>,
    /// The body has returned and every slot is finished.
    is_done: AtomicBool,
    /// Where the owner sleeps.
    pub(super) changed: WaitList,
}

/// The right to try for one slot's closure.
pub(super) struct Ticket {
    chunk: Arc<Chunk>,
    slot: u32,
}

/// Names a slot, at less cost than a second ticket.
#[derive(Clone, Copy)]
pub(super) struct Place {
    chunk: u64,
    slot: u32,
}

/// The sole right to run or drop a closure. Dropping it finishes the slot.
pub(super) struct Claim<'a> {
    chunk: &'a Chunk,
    /// `None` once the closure has left it.
    slot: Option<&'a Slot>,
}

#[derive(Default)]
struct Chunks {
    /// The chunk being filled, and how many of its slots are.
    open: Option<(Arc<Chunk>, u32)>,
    full: BTreeMap<u64, Arc<Chunk>>,
    /// Finished chunks, oldest first.
    spares: VecDeque<Arc<Chunk>>,
    made: u64,
    /// The body has returned, so only unfinished tasks can add more.
    is_closing: bool,
    is_revoked: bool,
}

#[repr(C)]
struct Chunk {
    owner: Arc<Shared>,
    id: u64,
    claimed: AtomicU64,
    /// How many slots are finished, and in units of `GOAL`, the count at which to tell the slab.
    /// Counting here, and not in the slab, keeps workers off the lock that spawners take.
    progress: AtomicU32,
    slots: [Slot; SLOTS as usize],
}

type Slot = UnsafeCell<MaybeUninit<Job<'static>>>;

struct Job<'a> {
    closure: Closure<'a>,
    info: TaskInfo,
}

// SAFETY: a job is `Send`, and the steps above give each slot to one thread at a time.
unsafe impl Sync for Chunk {}

impl<'scope, 'env> Scope<'scope, 'env> {
    /// Runs `body`, and then `wait`, which must not return before the slab is done.
    pub(super) fn enter<R>(
        shared: &Arc<Shared>,
        body: impl for<'any> FnOnce(&'any Scope<'any, 'env>) -> R,
        wait: impl FnOnce(),
    ) -> std::thread::Result<R> {
        let scope: Scope<'_, 'env> = Scope {
            shared: Arc::clone(shared),
            _lifetimes: PhantomData,
        };
        let _check = Defer(|| {
            if !shared.slab.is_done() {
                std::process::abort();
            }
        });
        let outcome: std::thread::Result<R> = unwind::catch(|| body(&scope));
        shared.slab.close();
        wait();
        outcome
    }

    #[inline]
    pub(super) fn shared(&self) -> &Shared {
        &self.shared
    }

    /// It takes `code` itself, since copying a `Closure` that was just made stalls the processor.
    #[inline(always)]
    pub(super) fn store(&self, code: impl FnOnce() + Send + 'scope, info: TaskInfo) -> Ticket {
        let slab: &Slab = &self.shared.slab;
        let mut chunks = sync::lock_in_turns(&slab.chunks);
        let (chunk, filled): &mut (Arc<Chunk>, u32) = match &mut chunks.open {
            Some(open) => open,
            None => chunks.open_another(&self.shared),
        };
        chunk.slots[*filled as usize].with_mut(|slot| {
            let closure: Closure<'scope> = Closure::new::<false, _>(code);
            // SAFETY: the slot has no ticket yet, and the lock keeps other spawners from it. The
            // lifetime is erased, but `enter` outlasts every use of the closure.
            unsafe { slot.cast::<Job<'scope>>().write(Job { closure, info }) };
        });
        let ticket: Ticket = Ticket::new(chunk, *filled);
        *filled += 1;
        if *filled == SLOTS {
            chunks.retire_open();
        }
        if chunks.is_revoked {
            drop(chunks);
            slab.changed.notify_all();
        }
        ticket
    }
}

impl Slab {
    #[inline]
    pub(super) fn is_done(&self) -> bool {
        self.is_done.load(Acquire)
    }

    /// Drops a slot's closure, unless it has been claimed.
    #[cold]
    pub(super) fn withdraw(&self, place: Place) {
        if let Some(ticket) = self.find(place) {
            drop(ticket.claim());
        }
    }

    /// Another ticket for a slot, unless its whole chunk is finished.
    fn find(&self, place: Place) -> Option<Ticket> {
        let chunks = self.chunks.lock();
        let open = chunks.open.as_ref().filter(|it| it.0.id == place.chunk);
        let chunk = open.map(|it| &it.0).or(chunks.full.get(&place.chunk))?;
        Some(Ticket::new(chunk, place.slot))
    }

    /// Tickets for the slots that no one has claimed. From now on each new slot wakes the owner.
    pub(super) fn revoke(&self) -> Vec<Ticket> {
        let mut chunks = self.chunks.lock();
        chunks.is_revoked = true;
        let full = chunks.full.values().map(|chunk| (chunk, SLOTS));
        full.chain(chunks.open.iter().map(|(chunk, filled)| (chunk, *filled)))
            .flat_map(|(chunk, filled)| {
                let claimed: u64 = chunk.claimed.load(Relaxed);
                (0..filled)
                    .filter(move |slot| claimed & (1 << slot) == 0)
                    .map(|slot| Ticket::new(chunk, slot))
            })
            .collect()
    }

    fn close(&self) {
        self.update(|chunks| chunks.is_closing = true);
    }

    /// Makes a change, and sees whether the slab is done. If not, it is sure to be called again:
    /// each full chunk reports its end, and the open one is given a goal once it is alone.
    #[inline(never)]
    fn update(&self, change: impl FnOnce(&mut Chunks)) {
        let mut chunks = self.chunks.lock();
        change(&mut chunks);
        if chunks.is_closing
            && chunks.full.is_empty()
            && (chunks.open.as_ref()).is_none_or(|(chunk, filled)| chunk.aim_for(*filled))
        {
            // A chunk keeps its owner alive.
            chunks.open = None;
            chunks.spares.clear();
            drop(chunks);
            self.is_done.store(true, Release);
            fence(SeqCst);
            self.changed.notify_all();
        }
    }
}

impl Chunks {
    #[cold]
    fn open_another(&mut self, owner: &Arc<Shared>) -> &mut (Arc<Chunk>, u32) {
        self.made += 1;
        let (id, claimed, progress) = (self.made, AtomicU64::new(0), AtomicU32::new(0));
        let mut spare: Option<Arc<Chunk>> = self.spares.pop_front();
        match spare.as_mut().and_then(Arc::get_mut) {
            Some(chunk) => (chunk.id, chunk.claimed, chunk.progress) = (id, claimed, progress),
            None => {
                spare = Some(Arc::new(Chunk {
                    owner: Arc::clone(owner),
                    id,
                    claimed,
                    progress,
                    slots: std::array::from_fn(|_| UnsafeCell::new(MaybeUninit::uninit())),
                }));
            }
        }
        let chunk: Arc<Chunk> = spare.expect("it was reused or made");
        // A scope that has filled one chunk is likely to fill this one.
        if id > 1 {
            sync::prefetch_to_write(chunk.slots.as_ptr(), SLOTS as usize);
        }
        self.open.insert((chunk, 0))
    }

    fn release(&mut self, id: u64) {
        let chunk: Option<Arc<Chunk>> = self.full.remove(&id);
        if self.spares.len() < SPARES {
            self.spares.extend(chunk);
        }
    }

    #[cold]
    fn retire_open(&mut self) {
        if let Some((chunk, _)) = self.open.take() {
            self.full.insert(chunk.id, chunk);
        }
    }
}

impl Chunk {
    /// Sets the goal, and says whether it has been reached already.
    fn aim_for(&self, goal: u32) -> bool {
        let aim = |word: u32| Some(word % GOAL + goal * GOAL);
        (self.progress.fetch_update(AcqRel, Acquire, aim)).is_ok_and(|word| word % GOAL == goal)
    }

    #[inline]
    fn finish_one(&self) {
        let word: u32 = self.progress.fetch_add(1, AcqRel) + 1;
        if word % GOAL == SLOTS {
            self.owner.slab.update(|chunks| chunks.release(self.id));
        } else if word % GOAL == word / GOAL {
            self.owner.slab.update(|_| {});
        }
    }
}

impl Ticket {
    #[inline]
    fn new(chunk: &Arc<Chunk>, slot: u32) -> Self {
        let chunk: Arc<Chunk> = Arc::clone(chunk);
        Self { chunk, slot }
    }

    #[inline]
    pub(super) fn scope(&self) -> &Shared {
        &self.chunk.owner
    }

    #[inline]
    pub(super) fn place(&self) -> Place {
        let (chunk, slot): (u64, u32) = (self.chunk.id, self.slot);
        Place { chunk, slot }
    }

    /// Takes charge of the closure, unless someone else has.
    #[inline(always)]
    pub(super) fn claim(&self) -> Option<Claim<'_>> {
        let (chunk, bit): (&Chunk, u64) = (&self.chunk, 1 << self.slot);
        if self.slot == 0 && chunk.id > 1 {
            sync::prefetch(chunk.slots.as_ptr(), SLOTS as usize);
        }
        let slot: Option<&Slot> = Some(&chunk.slots[self.slot as usize]);
        (chunk.claimed.fetch_or(bit, AcqRel) & bit == 0).then(|| Claim { chunk, slot })
    }
}

impl Claim<'_> {
    /// Passes the closure to `run`, which cannot keep it. Returns `None` after the first call.
    #[inline(always)]
    pub(super) fn run<R>(
        &mut self,
        run: impl for<'any> FnOnce(Closure<'any>, TaskInfo) -> R,
    ) -> Option<R> {
        let slot: &Slot = self.slot.take()?;
        // SAFETY: a slot with a ticket has been filled, and its only claim reads it only once.
        let job: Job<'_> = slot.with_mut(|job| unsafe { job.read().assume_init() });
        Some(run(job.closure, job.info))
    }

    #[cold]
    fn drop_unrun(&mut self) {
        unwind::contain(|| _ = self.run(|closure, _| drop(closure)));
    }
}

impl Drop for Claim<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.slot.is_some() {
            self.drop_unrun();
        }
        self.chunk.finish_one();
    }
}
