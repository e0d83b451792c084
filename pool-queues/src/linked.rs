//! Submitters append to the tail's open segment under one lock, and workers pop from the head's
//! segment under another. The two sides meet only when the head runs out and takes over the oldest
//! segment, so they share cache lines once per segment and not once per task.
//!
//! Where both locks are held, the head's is taken first.

use std::collections::VecDeque;
use std::{fmt, mem};

use crossbeam_utils::CachePadded;
use pool_core::__private::sync::atomic::AtomicUsize;
use pool_core::__private::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use pool_core::__private::Slots;
use pool_core::__private::sync::{self, BriefMutex};
use pool_core::{ConfigError, Task, TaskKey, WorkQueue};

/// Tasks in a full segment. A model checker needs it small to reach the seams.
const SEGMENT: usize = if cfg!(loom) { 2 } else { 256 };
/// Emptied segments that are kept for reuse.
const SPARES: usize = 4;

/// A FIFO queue of linked segments, with an optional bound that can change while the pool runs.
///
/// It takes memory as it fills, 40 bytes a task, and gives it back as it drains. This is the
/// fastest queue here, and the one that the presets use.
pub struct LinkedQueue {
    head: CachePadded<Side<Segment>>,
    tail: CachePadded<Side<Tail>>,
}

// In this order, all that an offer or a poll touches is in one cache line.
#[repr(C)]
struct Side<T> {
    /// Tasks that have ever left, or ever come. It wraps, and is written under the lock.
    count: AtomicUsize,
    inner: BriefMutex<T>,
}

#[derive(Default)]
struct Segment {
    /// Rises from each segment to the next. It is the position of the tasks in it.
    id: u64,
    tasks: Slots,
}

#[repr(C)]
struct Tail {
    open: Segment,
    /// How many more tasks surely fit, so that most offers need not read the head's count.
    room: usize,
    capacity: Option<usize>,
    is_closed: bool,
    /// Segments between the head's and the open one. None is empty.
    sealed: VecDeque<Segment>,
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
        let tail: Tail = Tail {
            open: Segment {
                id: 1,
                tasks: Slots::default(),
            },
            room: 0,
            capacity,
            is_closed: false,
            sealed: VecDeque::new(),
            spares: Vec::new(),
        };
        Self {
            head: Side::new(Segment::default()),
            tail: Side::new(tail),
        }
    }

    /// Makes sure of a slot for the next task, unless the queue is full or closed.
    #[cold]
    fn find_slot(&self, tail: &mut Tail) -> bool {
        if tail.room == 0 && !tail.is_closed {
            tail.room = tail.capacity.unwrap_or(usize::MAX).saturating_sub(self.len());
        }
        if tail.room > 0 {
            tail.make_space();
        }
        tail.room > 0
    }

    #[inline(always)]
    fn push(&self, tail: &mut Tail, task: Task) {
        task.set_position(tail.open.id);
        tail.open.tasks.push(task);
        self.tail.count_one();
    }

    /// Gives an empty head the oldest segment.
    #[inline(never)]
    fn take_over(&self, head: &mut Segment) {
        if self.is_empty() {
            return;
        }
        let mut tail = self.tail.inner.lock();
        let emptied: Slots = mem::take(&mut head.tasks);
        let mut surplus: Option<Slots> = None;
        if tail.sealed.is_empty() {
            *head = tail.replace_open(emptied);
        } else {
            *head = tail.sealed.pop_front().expect("it is not empty");
            if tail.sealed.is_empty() {
                tail.sealed.shrink_to(SPARES);
            }
            match tail.spares.len() < SPARES && emptied.capacity() >= SEGMENT {
                true => tail.spares.push(emptied),
                false => surplus = Some(emptied),
            }
        }
        drop(tail);
        drop(surplus);
    }
}

impl<T> Side<T> {
    fn new(inner: T) -> CachePadded<Self> {
        CachePadded::new(Self {
            inner: BriefMutex::new(inner),
            count: AtomicUsize::new(0),
        })
    }

    #[inline]
    fn count_one(&self) {
        self.count
            .store(self.count.load(Relaxed).wrapping_add(1), Release);
    }
}

impl Segment {
    fn remove(&mut self, key: TaskKey<'_>) -> Option<Task> {
        self.tasks.remove(|task| key.matches(task))
    }

    /// Keeps a few tasks from holding on to a whole segment's memory.
    fn compact(&mut self) {
        if self.tasks.len() * 4 <= self.tasks.capacity() {
            self.tasks.shrink_to_fit();
        }
    }
}

impl Tail {
    fn make_space(&mut self) {
        self.open.tasks.rewind();
        if self.open.tasks.is_full() {
            let tasks: Slots = self.spares.pop().unwrap_or_else(|| Slots::new(SEGMENT));
            let mut full: Segment = self.replace_open(tasks);
            if !full.tasks.is_empty() {
                full.compact();
                self.sealed.push_back(full);
            }
        }
    }

    fn replace_open(&mut self, mut tasks: Slots) -> Segment {
        tasks.rewind();
        let id: u64 = self.open.id + 1;
        mem::replace(&mut self.open, Segment { id, tasks })
    }

    fn remove(&mut self, key: TaskKey<'_>) -> Option<Task> {
        if key.position() == self.open.id {
            return self.open.remove(key);
        }
        let by_id = |segment: &Segment| segment.id;
        let index: usize = self
            .sealed
            .binary_search_by_key(&key.position(), by_id)
            .ok()?;
        let segment: &mut Segment = &mut self.sealed[index];
        let task: Task = segment.remove(key)?;
        if segment.tasks.is_empty() {
            self.sealed.remove(index);
            if self.sealed.is_empty() {
                self.sealed.shrink_to(SPARES);
            }
        } else {
            segment.compact();
        }
        Some(task)
    }
}

impl WorkQueue for LinkedQueue {
    fn offer(&self, task: Task) -> Result<(), Task> {
        let mut tail = sync::lock_in_turns(&self.tail.inner);
        if (tail.room == 0 || tail.open.tasks.is_full()) && !self.find_slot(&mut tail) {
            return Err(task);
        }
        tail.room -= 1;
        self.push(&mut tail, task);
        Ok(())
    }

    fn offer_past_bound(&self, task: Task) -> Result<(), Task> {
        let mut tail = sync::lock_in_turns(&self.tail.inner);
        if tail.is_closed {
            return Err(task);
        }
        tail.room = tail.room.saturating_sub(1);
        tail.make_space();
        self.push(&mut tail, task);
        Ok(())
    }

    fn poll(&self) -> Option<Task> {
        let mut head = self.head.inner.lock();
        if head.tasks.is_empty() {
            self.take_over(&mut head);
        }
        if !head.tasks.is_empty() {
            self.head.count_one();
        }
        head.tasks.pop()
    }

    fn remove(&self, key: TaskKey<'_>) -> Option<Task> {
        let mut head = self.head.inner.lock();
        let task: Task = match key.position() == head.id {
            true => head.remove(key)?,
            false => self.tail.inner.lock().remove(key)?,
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
