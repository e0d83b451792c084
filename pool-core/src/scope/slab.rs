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

/// Slots in a scope's first chunk. Each chunk is four times the last, up to `MOST_SLOTS`: a tiny
/// scope stays cheap, and a large one seldom pays the cache misses of passing a chunk on. A model
/// checker needs them small.
const FIRST_SLOTS: u32 = if cfg!(loom) { 2 } else { 16 };
const MOST_SLOTS: u32 = if cfg!(loom) { 2 } else { 1024 };
/// Slots that are fetched into the cache together.
const STRIDE: u32 = 16;
/// Finished chunks that are kept for reuse.
const SPARES: usize = 2;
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
    open: Option<Open>,
    full: BTreeMap<u64, Arc<Chunk>>,
    /// Finished chunks, oldest first.
    spares: VecDeque<Arc<Chunk>>,
    made: u64,
    /// The body has returned, so only unfinished tasks can add more.
    is_closing: bool,
    is_revoked: bool,
}

/// The chunk being filled.
struct Open {
    chunk: Arc<Chunk>,
    filled: u32,
    /// For the next tickets. Workers write the count too, so it is cheaper to raise it in runs.
    references: Vec<Arc<Chunk>>,
}

/// What workers write comes first, beside the reference count and apart from what spawners read.
#[repr(C)]
struct Chunk {
    /// How many slots are finished, and in units of `GOAL`, the count at which to tell the slab.
    /// Counting here, and not in the slab, keeps workers off the lock that spawners take.
    progress: AtomicU32,
    claimed: Bits,
    owner: Arc<Shared>,
    id: u64,
    slots: Box<[Slot]>,
}

type Bits = [AtomicU64; MOST_SLOTS.div_ceil(u64::BITS) as usize];
type Slot = UnsafeCell<MaybeUninit<Job<'static>>>;

struct Job<'a> {
    closure: Closure<'a>,
    info: TaskInfo,
}

// SAFETY: a job is `Send`, and the steps above give each slot to one thread at a time.
unsafe impl Sync for Chunk {}

impl<'scope, 'env> Scope<'scope, 'env> {
    /// Runs `body`, and then `wait`, which must not return before the slab is done. `shared` must
    /// be new: a slab is done only once, so it cannot vouch for a second scope.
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
        let mut chunks = slab.chunks.lock();
        let open: &mut Open = match &mut chunks.open {
            Some(open) => open,
            None => chunks.open_another(&self.shared),
        };
        let (chunk, slot): (Arc<Chunk>, u32) = (open.reference(), open.filled);
        if let Some(upcoming) = chunk.upcoming(slot) {
            sync::prefetch_to_write(upcoming, STRIDE as usize);
        }
        chunk.slots[slot as usize].with_mut(|place| {
            let closure: Closure<'scope> = Closure::new::<false, _>(code);
            // SAFETY: the slot has no ticket yet, and the lock keeps other spawners from it. The
            // lifetime is erased, but `enter` outlasts every use of the closure.
            unsafe { place.cast::<Job<'scope>>().write(Job { closure, info }) };
        });
        open.filled += 1;
        if open.filled == chunk.len() {
            chunks.retire_open();
        }
        if chunks.is_revoked {
            drop(chunks);
            slab.changed.notify_all();
        }
        Ticket { chunk, slot }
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
        let open: Option<&Arc<Chunk>> = chunks.open.as_ref().map(|open| &open.chunk);
        let chunk: &Arc<Chunk> =
            (open.filter(|it| it.id == place.chunk)).or(chunks.full.get(&place.chunk))?;
        Some(Ticket::new(chunk, place.slot))
    }

    /// Tickets for the slots that no one has claimed. From now on each new slot wakes the owner.
    pub(super) fn revoke(&self) -> Vec<Ticket> {
        let mut chunks = self.chunks.lock();
        chunks.is_revoked = true;
        let full = chunks.full.values().map(|chunk| (chunk, chunk.len()));
        full.chain(chunks.open.iter().map(|open| (&open.chunk, open.filled)))
            .flat_map(|(chunk, filled)| {
                (0..filled)
                    .filter(|&slot| {
                        let (word, bit): (&AtomicU64, u64) = chunk.bit(slot);
                        word.load(Relaxed) & bit == 0
                    })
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
            && (chunks.open.as_ref()).is_none_or(|open| open.chunk.aim_for(open.filled))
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
    fn open_another(&mut self, owner: &Arc<Shared>) -> &mut Open {
        let id: u64 = self.made;
        self.made += 1;
        let reused: Option<Arc<Chunk>> = self.spares.pop_front().and_then(|mut spare| {
            let chunk: &mut Chunk = Arc::get_mut(&mut spare)?;
            (chunk.id, chunk.progress, chunk.claimed) = (id, AtomicU32::new(0), unclaimed());
            Some(spare)
        });
        let chunk: Arc<Chunk> = reused.unwrap_or_else(|| {
            let len: u32 = (FIRST_SLOTS << (2 * id.min(8))).min(MOST_SLOTS);
            let empty = |_| UnsafeCell::new(MaybeUninit::uninit());
            Arc::new(Chunk {
                progress: AtomicU32::new(0),
                claimed: unclaimed(),
                owner: Arc::clone(owner),
                id,
                slots: (0..len).map(empty).collect(),
            })
        });
        self.open.insert(Open {
            chunk,
            filled: 0,
            references: Vec::new(),
        })
    }

    fn release(&mut self, id: u64) {
        let chunk: Option<Arc<Chunk>> = self.full.remove(&id);
        if self.spares.len() < SPARES {
            self.spares
                .extend(chunk.filter(|it| it.len() == MOST_SLOTS));
        }
    }

    #[cold]
    fn retire_open(&mut self) {
        if let Some(Open { chunk, .. }) = self.open.take() {
            self.full.insert(chunk.id, chunk);
        }
    }
}

impl Open {
    #[inline]
    fn reference(&mut self) -> Arc<Chunk> {
        self.references.pop().unwrap_or_else(|| self.restock())
    }

    #[inline(never)]
    fn restock(&mut self) -> Arc<Chunk> {
        let more: u32 = (self.chunk.len() / STRIDE).saturating_sub(1);
        self.references
            .extend((0..more).map(|_| Arc::clone(&self.chunk)));
        Arc::clone(&self.chunk)
    }
}

fn unclaimed() -> Bits {
    std::array::from_fn(|_| AtomicU64::new(0))
}

impl Chunk {
    #[inline]
    fn len(&self) -> u32 {
        self.slots.len() as u32
    }

    #[inline]
    fn bit(&self, slot: u32) -> (&AtomicU64, u64) {
        (
            &self.claimed[(slot / u64::BITS) as usize],
            1 << (slot % u64::BITS),
        )
    }

    /// The slots to fetch on reaching `slot`, so that they are there in time.
    #[inline]
    fn upcoming(&self, slot: u32) -> Option<*const Slot> {
        let next: u32 = slot + STRIDE;
        (slot.is_multiple_of(STRIDE) && next < self.len())
            .then(|| self.slots[next as usize..].as_ptr())
    }

    /// Sets the goal, and says whether it has been reached already.
    fn aim_for(&self, goal: u32) -> bool {
        let aim = |word: u32| Some(word % GOAL + goal * GOAL);
        (self.progress.fetch_update(AcqRel, Acquire, aim)).is_ok_and(|word| word % GOAL == goal)
    }

    #[inline]
    fn finish_one(&self) {
        let word: u32 = self.progress.fetch_add(1, AcqRel) + 1;
        if word % GOAL == self.len() {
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
        let chunk: &Chunk = &self.chunk;
        if let Some(upcoming) = chunk.upcoming(self.slot) {
            sync::prefetch(upcoming, STRIDE as usize);
        }
        let (word, bit): (&AtomicU64, u64) = chunk.bit(self.slot);
        let slot: Option<&Slot> = Some(&chunk.slots[self.slot as usize]);
        (word.fetch_or(bit, AcqRel) & bit == 0).then(|| Claim { chunk, slot })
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
        // SAFETY: a slot with a ticket has been filled, and its only claim reads it only once. What
        // the closure borrows lasts until the claim is dropped, and `run` cannot keep the closure.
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
