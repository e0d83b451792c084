//! Submitters append to the tail's open segment under one lock, and workers pop from the head's
//! segment under another. Full segments wait in the middle, so the two sides share cache lines once
//! per segment and not once per task. Only a head that finds the middle empty goes to the tail.
//!
//! Locks are taken in the order head, tail, middle.

use std::collections::VecDeque;
use std::time::{Duration, Instant};
use std::{fmt, mem};

use crossbeam_utils::CachePadded;
use pool_core::__private::Slots;
use pool_core::__private::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use pool_core::__private::sync::atomic::{AtomicBool, AtomicUsize};
use pool_core::__private::sync::{self, BriefGuard, BriefMutex};
use pool_core::{ConfigError, Task, TaskKey, WorkQueue};

/// The fewest tasks in a full segment, of 8 KiB. A model checker needs it small to reach the seams.
const SEGMENT: usize = if cfg!(loom) { 1 } else { 170 };
/// Emptied segments that are kept for reuse.
const SPARES: usize = 4;

/// A submitter that finds less room than this, while a task leaves in each `FAST`, dallies.
const SCARCE: usize = 32;
const FAST: Duration = Duration::from_nanos(150);
const DALLY: Duration = Duration::from_micros(3);

/// A FIFO queue of linked segments, with an optional bound that can change while the pool runs.
///
/// It takes memory as it fills, from 8 to 48 bytes a task, and gives it back as it drains. This is the
/// fastest queue here, and the one that the presets use.
pub struct LinkedQueue {
    head: CachePadded<End<Segment>>,
    tail: CachePadded<End<Tail>>,
    middle: CachePadded<Middle>,
}

// In this order, all that most offers touch is in one cache line.
#[repr(C)]
struct End<T> {
    /// Tasks that have ever left, or ever come. It wraps, and is written under the lock.
    count: AtomicUsize,
    inner: BriefMutex<T>,
}

#[repr(C)]
struct Tail {
    /// How many more tasks surely fit, so that most offers need not read the head's count.
    room: usize,
    open: Segment,
    capacity: Option<usize>,
    is_closed: bool,
    /// The head's count when room was last scarce, and when it was last seen to move on.
    seen_leaving: usize,
    seen_at: Option<Instant>,
}

#[derive(Default)]
struct Middle {
    /// Whether `sealed` has a segment. It becomes true only under the tail's lock as well.
    is_occupied: AtomicBool,
    inner: BriefMutex<Segments>,
}

#[derive(Default)]
struct Segments {
    /// Oldest first. None is empty.
    sealed: VecDeque<Segment>,
    spares: Vec<Slots>,
}

#[derive(Default)]
#[repr(C)]
struct Segment {
    /// Rises from each segment to the next. It is the position of the tasks in it.
    id: u64,
    tasks: Slots,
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
        let tasks: Slots = Slots::default();
        let tail: Tail = Tail {
            open: Segment { id: 1, tasks },
            room: 0,
            capacity,
            is_closed: false,
            seen_leaving: 0,
            seen_at: None,
        };
        Self {
            head: End::new(Segment::default()),
            tail: End::new(tail),
            middle: CachePadded::default(),
        }
    }

    fn lock_tail(&self) -> BriefGuard<'_, Tail> {
        sync::lock_in_turns(&self.tail.inner, &self.tail.count)
    }

    #[inline(never)]
    fn offer_slowly(&self, tail: Option<BriefGuard<'_, Tail>>, task: Task) -> Result<(), Task> {
        let mut tail: BriefGuard<'_, Tail> = tail.unwrap_or_else(|| self.lock_tail());
        if tail.room == 0 && !self.find_room(&mut tail) {
            return Err(task);
        }
        tail.room -= 1;
        self.push(&mut tail, task);
        Ok(())
    }

    #[inline(never)]
    fn poll_slowly(&self, head: Option<BriefGuard<'_, Segment>>) -> Option<Task> {
        let mut head: BriefGuard<'_, Segment> = head.unwrap_or_else(|| self.head.inner.lock());
        if head.tasks.is_empty() {
            self.take_over(&mut head);
        }
        if !head.tasks.is_empty() {
            self.head.count_one();
        }
        head.tasks.pop()
    }

    /// Works out how much room there is now, and says whether there is any.
    #[cold]
    fn find_room(&self, tail: &mut Tail) -> bool {
        if !tail.is_closed {
            let capacity: usize = tail.capacity.unwrap_or(usize::MAX);
            tail.room = capacity.saturating_sub(self.len());
            if tail.room < SCARCE && capacity >= 8 * SCARCE && self.is_draining_fast(tail) {
                sync::dally(DALLY);
                tail.room = capacity.saturating_sub(self.len());
            }
        }
        tail.room > 0
    }

    /// Whether workers are making room so fast that looking for it again and again, in the cache
    /// line that they work in, is what holds them up.
    fn is_draining_fast(&self, tail: &mut Tail) -> bool {
        let left: usize = self.head.count.load(Relaxed);
        let gone: usize = left.wrapping_sub(mem::replace(&mut tail.seen_leaving, left));
        if gone < 2 {
            return false;
        }
        let now: Instant = sync::now();
        let before: Option<Instant> = tail.seen_at.replace(now);
        before.is_some_and(|before| now - before < FAST * gone.min(1 << 10) as u32)
    }

    /// Moves the open segment to the middle, and opens another.
    #[cold]
    fn seal(&self, tail: &mut Tail) {
        let mut full: Segment = tail.replace_open(Slots::default());
        full.compact();
        let spare: Option<Slots> = self.middle.edit(|segments| {
            if !full.tasks.is_empty() {
                segments.sealed.push_back(full);
            }
            segments.spares.pop()
        });
        tail.open.tasks = spare.unwrap_or_else(|| Slots::new(SEGMENT));
    }

    #[inline(always)]
    fn push(&self, tail: &mut Tail, task: Task) {
        tail.open.tasks.rewind();
        if tail.open.tasks.is_full() {
            self.seal(tail);
        }
        tail.open.tasks.push(task, tail.open.id);
        self.tail.count_one();
    }

    /// Gives an empty head the oldest segment.
    #[inline(never)]
    fn take_over(&self, head: &mut Segment) {
        head.tasks.rewind();
        if !self.middle.is_occupied() {
            if self.is_empty() {
                return;
            }
            let mut tail = self.tail.inner.lock();
            if !self.middle.is_occupied() {
                *head = tail.replace_open(mem::take(&mut head.tasks));
                return;
            }
        }
        // Only the holder of the head's lock takes segments out, so the one that was seen is there.
        let surplus: Option<Slots> = self.middle.edit(|segments| {
            let emptied: Slots = mem::replace(head, segments.sealed.pop_front()?).tasks;
            if segments.spares.len() >= SPARES || emptied.capacity() < SEGMENT {
                return Some(emptied);
            }
            segments.spares.push(emptied);
            None
        });
        drop(surplus);
    }
}

impl<T> End<T> {
    fn new(inner: T) -> CachePadded<Self> {
        CachePadded::new(Self {
            count: AtomicUsize::new(0),
            inner: BriefMutex::new(inner),
        })
    }

    #[inline]
    fn count_one(&self) {
        let count: usize = self.count.load(Relaxed);
        self.count.store(count.wrapping_add(1), Release);
    }
}

impl Tail {
    fn replace_open(&mut self, tasks: Slots) -> Segment {
        let id: u64 = self.open.id + 1;
        mem::replace(&mut self.open, Segment { id, tasks })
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
        if segments.sealed.is_empty() {
            segments.sealed.shrink_to(2 * SPARES);
        }
        result
    }
}

impl Segments {
    fn remove(&mut self, key: TaskKey<'_>) -> Option<Task> {
        let sealed: &mut VecDeque<Segment> = &mut self.sealed;
        let index: usize = (sealed.binary_search_by_key(&key.position(), |it| it.id)).ok()?;
        let task: Task = sealed[index].remove(key)?;
        match sealed[index].tasks.is_empty() {
            true => drop(sealed.remove(index)),
            false => sealed[index].compact(),
        }
        Some(task)
    }
}

impl Segment {
    fn remove(&mut self, key: TaskKey<'_>) -> Option<Task> {
        self.tasks.remove(key)
    }

    /// Keeps a few tasks from holding on to a whole segment's memory.
    fn compact(&mut self) {
        if self.tasks.len() * 2 <= self.tasks.capacity() {
            self.tasks.shrink_to_fit(self.id);
        }
    }
}

impl WorkQueue for LinkedQueue {
    fn offer(&self, task: Task) -> Result<(), Task> {
        // The usual case makes no call, and so saves no registers.
        let mut guard: Option<BriefGuard<'_, Tail>> = self.tail.inner.try_lock();
        if let Some(tail) = guard.as_deref_mut()
            && tail.room > 0
            && tail.open.tasks.can_push_quickly(&task)
        {
            tail.open.tasks.push_quickly(task, tail.open.id);
            tail.room -= 1;
            self.tail.count_one();
            return Ok(());
        }
        self.offer_slowly(guard, task)
    }

    fn offer_past_bound(&self, task: Task) -> Result<(), Task> {
        let mut tail = self.lock_tail();
        if tail.is_closed {
            return Err(task);
        }
        tail.room = tail.room.saturating_sub(1);
        self.push(&mut tail, task);
        Ok(())
    }

    fn poll(&self) -> Option<Task> {
        // As in `offer`.
        let mut head: Option<BriefGuard<'_, Segment>> = self.head.inner.try_lock();
        let Some(task) = head.as_mut().and_then(|head| head.tasks.pop_quickly()) else {
            return self.poll_slowly(head);
        };
        self.head.count_one();
        Some(task)
    }

    fn remove(&self, key: TaskKey<'_>) -> Option<Task> {
        let mut head = self.head.inner.lock();
        let task: Task = if key.position() == head.id {
            head.remove(key)?
        } else {
            let mut tail = self.tail.inner.lock();
            match key.position() == tail.open.id {
                true => tail.open.remove(key)?,
                false => self.middle.edit(|segments| segments.remove(key))?,
            }
        };
        self.head.count_one();
        Some(task)
    }

    fn close(&self) {
        let mut tail = self.tail.inner.lock();
        (tail.is_closed, tail.room) = (true, 0);
    }

    fn len(&self) -> usize {
        // In this order, so that the second count includes every task that the first does.
        let left: usize = self.head.count.load(Acquire);
        self.tail.count.load(Acquire).wrapping_sub(left)
    }

    fn capacity(&self) -> Option<usize> {
        self.tail.inner.lock().capacity
    }

    fn set_capacity(&self, capacity: Option<usize>) -> Result<(), ConfigError> {
        crate::check_bound(capacity)?;
        let mut tail = self.tail.inner.lock();
        (tail.capacity, tail.room) = (capacity, 0);
        Ok(())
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
