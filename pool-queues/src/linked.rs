//! Submitters append to the tail's open segment under one lock, and workers pop from the head's
//! segment under another. Full segments wait in the middle, so the two sides share cache lines once
//! per segment and not once per task. Only a head that finds the middle empty goes to the tail.
//!
//! The pool shares the two [`Ends`], and calls the queue only when a segment is used up.
//!
//! Locks are taken in the order head, tail, middle.

use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fmt, mem};

use crossbeam_utils::CachePadded;
use pool_core::__private::sync::atomic::Ordering::Relaxed;
use pool_core::__private::sync::atomic::{AtomicBool, AtomicUsize};
use pool_core::__private::sync::{self, BriefGuard, BriefMutex};
use pool_core::__private::{Ends, Segment, Slots, Tail};
use pool_core::{ConfigError, Task, TaskKey, WorkQueue};

use crate::SEGMENT;
use crate::sealed::Sealed;

/// Emptied segments that are kept for reuse.
const SPARES: usize = 4;

/// A submitter that finds less room than this, while a task leaves in each `FAST`, dallies.
const SCARCE: usize = 32;
const FAST: Duration = Duration::from_nanos(150);
const DALLY: Duration = Duration::from_micros(3);

/// A FIFO queue of linked segments, with an optional bound that can change while the pool runs.
///
/// It takes memory as it fills, and gives it back as it drains. A task takes its captures, and up
/// to 32 bytes more. This is the fastest queue here, and the one that the presets use.
pub struct LinkedQueue {
    ends: Arc<Ends>,
    middle: CachePadded<Middle>,
    bound: CachePadded<Bound>,
}

/// What the tail's room is worked out from. It changes only under the tail's lock.
struct Bound {
    is_bounded: AtomicBool,
    /// `usize::MAX` if there is no bound.
    capacity: AtomicUsize,
    is_closed: AtomicBool,
    /// The head's count when room was last scarce, and when it was last seen to move on.
    seen_leaving: AtomicUsize,
    seen_at: BriefMutex<Option<Instant>>,
}

#[derive(Default)]
struct Middle {
    /// Whether `sealed` has a segment. It becomes true only under the tail's lock as well.
    is_occupied: AtomicBool,
    inner: BriefMutex<Segments>,
}

#[derive(Default)]
struct Segments {
    sealed: Sealed,
    spares: Vec<Slots>,
}

impl LinkedQueue {
    /// A queue for at most `capacity` tasks, which must be at least 1.
    pub fn bounded(capacity: usize) -> Self {
        Self::new(Some(capacity))
    }

    /// A queue that grows as long as memory lasts.
    pub fn unbounded() -> Self {
        Self::new(None)
    }

    fn new(capacity: Option<usize>) -> Self {
        Self {
            ends: Arc::default(),
            middle: CachePadded::default(),
            bound: CachePadded::new(Bound {
                is_bounded: AtomicBool::new(capacity.is_some()),
                capacity: AtomicUsize::new(capacity.unwrap_or(usize::MAX)),
                is_closed: AtomicBool::new(false),
                seen_leaving: AtomicUsize::new(0),
                seen_at: BriefMutex::new(None),
            }),
        }
    }

    /// How many more tasks fit now.
    fn find_room(&self) -> usize {
        if self.bound.is_closed.load(Relaxed) {
            return 0;
        }
        let capacity: usize = self.bound.capacity.load(Relaxed);
        let room = || capacity.saturating_sub(self.len());
        match room() {
            ..SCARCE if capacity >= 8 * SCARCE && self.is_draining_fast() => {
                sync::dally(DALLY);
                room()
            }
            room => room,
        }
    }

    /// Whether workers are making room so fast that looking for it again and again, in the cache
    /// line that they work in, is what holds them up.
    fn is_draining_fast(&self) -> bool {
        let left: usize = self.ends.head.count();
        let gone: usize = left.wrapping_sub(self.bound.seen_leaving.load(Relaxed));
        self.bound.seen_leaving.store(left, Relaxed);
        if gone < 2 {
            return false;
        }
        let now: Instant = sync::now();
        let before: Option<Instant> = self.bound.seen_at.lock().replace(now);
        before.is_some_and(|before| now - before < FAST * gone.min(1 << 10) as u32)
    }

    #[inline(always)]
    fn push(&self, tail: &mut Tail, task: Task) {
        if !tail.has_space() {
            self.seal(tail);
        }
        self.ends.push(tail, task);
    }

    /// Moves the open segment to the middle, and opens another.
    #[cold]
    fn seal(&self, tail: &mut Tail) {
        let full: Segment = tail.replace_open(Slots::default());
        let spare: Option<Slots> = self.middle.edit(|segments| {
            segments.sealed.push(full);
            segments.spares.pop()
        });
        tail.open.tasks = spare.unwrap_or_else(|| Slots::new(SEGMENT));
    }

    /// Gives an empty head the oldest segment.
    #[inline(never)]
    fn take_over(&self, head: &mut Segment) {
        head.tasks.rewind();
        if !self.middle.is_occupied() {
            if self.is_empty() {
                return;
            }
            let mut tail: BriefGuard<'_, Tail> = self.ends.tail.lock();
            if !self.middle.is_occupied() {
                *head = tail.replace_open(mem::take(&mut head.tasks));
                return;
            }
        }
        // Only the holder of the head's lock takes segments out, so the one that was seen is there.
        let surplus: Option<Slots> = self.middle.edit(|segments| {
            let emptied: Slots = mem::replace(head, segments.sealed.pop()?).tasks;
            if segments.spares.len() >= SPARES || emptied.capacity() < SEGMENT {
                return Some(emptied);
            }
            segments.spares.push(emptied);
            None
        });
        drop(surplus);
    }
}

impl Middle {
    fn is_occupied(&self) -> bool {
        self.is_occupied.load(Relaxed)
    }

    fn edit<R>(&self, change: impl FnOnce(&mut Segments) -> R) -> R {
        let mut segments = self.inner.lock();
        let result: R = change(&mut segments);
        self.is_occupied.store(!segments.sealed.is_empty(), Relaxed);
        result
    }
}

impl WorkQueue for LinkedQueue {
    fn offer(&self, task: Task) -> Result<(), Task> {
        let mut tail: BriefGuard<'_, Tail> = self.ends.tail.lock_in_turns();
        if tail.room() == 0 {
            tail.set_room(self.find_room());
        }
        if tail.room() == 0 {
            return Err(task);
        }
        self.push(&mut tail, task);
        Ok(())
    }

    fn offer_past_bound(&self, task: Task) -> Result<(), Task> {
        let mut tail: BriefGuard<'_, Tail> = self.ends.tail.lock_in_turns();
        if self.bound.is_closed.load(Relaxed) {
            return Err(task);
        }
        self.push(&mut tail, task);
        Ok(())
    }

    fn poll(&self) -> Option<Task> {
        let mut head: BriefGuard<'_, Segment> = self.ends.head.lock();
        if head.tasks.is_empty() {
            self.take_over(&mut head);
        }
        self.ends.pop(&mut head)
    }

    fn remove(&self, key: TaskKey<'_>) -> Option<Task> {
        let mut head: BriefGuard<'_, Segment> = self.ends.head.lock();
        let task: Task = if key.position() == head.id {
            head.tasks.remove(key)?
        } else {
            let mut tail: BriefGuard<'_, Tail> = self.ends.tail.lock();
            match key.position() == tail.open.id {
                true => tail.open.tasks.remove(key)?,
                false => self.middle.edit(|segments| segments.sealed.remove(key))?,
            }
        };
        self.ends.head.count_one();
        Some(task)
    }

    fn close(&self) {
        let mut tail: BriefGuard<'_, Tail> = self.ends.tail.lock();
        self.bound.is_closed.store(true, Relaxed);
        tail.set_room(0);
    }

    fn len(&self) -> usize {
        self.ends.queued()
    }

    fn capacity(&self) -> Option<usize> {
        let capacity: usize = self.bound.capacity.load(Relaxed);
        (capacity < usize::MAX || self.bound.is_bounded.load(Relaxed)).then_some(capacity)
    }

    fn set_capacity(&self, capacity: Option<usize>) -> Result<(), ConfigError> {
        crate::check_bound(capacity)?;
        let mut tail: BriefGuard<'_, Tail> = self.ends.tail.lock();
        self.bound.is_bounded.store(capacity.is_some(), Relaxed);
        (self.bound.capacity).store(capacity.unwrap_or(usize::MAX), Relaxed);
        tail.set_room(0);
        Ok(())
    }

    fn ends(&self) -> Option<Arc<Ends>> {
        Some(Arc::clone(&self.ends))
    }

    fn check(&self) -> Result<(), ConfigError> {
        crate::check_bound(self.capacity())
    }
}

impl fmt::Debug for LinkedQueue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        crate::describe("LinkedQueue", self, f)
    }
}
