//! The two ends of a segmented FIFO queue, which the queue shares with its pool.
//!
//! While the tail has room the pool appends to it, and while the head has tasks the pool takes
//! them, without calling the queue. All else is the queue's: the bound, closing, removal, and
//! getting segments from the tail to the head.

use std::{mem, ptr};

use crossbeam_utils::CachePadded;

use super::cell::Header;
use super::closure::Wide;
use super::info::Plain;
use super::slots::Slots;
use super::{Task, block};
use crate::sync::atomic::AtomicUsize;
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::sync::{self, BriefGuard, BriefMutex};

/// A head and a tail, each with a lock of its own. The head's is taken first.
#[derive(Debug)]
pub struct Ends {
    /// The oldest tasks.
    pub head: CachePadded<End<Segment>>,
    /// The newest tasks.
    pub tail: CachePadded<End<Tail>>,
}

/// One end.
#[derive(Debug)]
#[repr(C)]
pub struct End<T> {
    /// Tasks that have ever left, or ever come. It wraps, and is written under the lock.
    count: AtomicUsize,
    inner: BriefMutex<T>,
}

/// What the tail's lock guards.
#[derive(Debug)]
#[repr(C)]
pub struct Tail {
    /// How many more tasks surely fit, so that most offers need not read the head's count.
    room: usize,
    /// The address of the last cell that came outside a window, as a hint for the cache.
    cell: usize,
    /// Where tasks are appended.
    pub open: Segment,
}

/// A stretch of the queue.
#[derive(Debug, Default)]
#[repr(C)]
pub struct Segment {
    /// Oldest first.
    pub tasks: Slots,
    /// Rises from each segment to the next. It is the position of the tasks in it.
    pub id: u64,
}

impl Ends {
    /// The number of tasks in the whole queue.
    #[inline]
    pub fn queued(&self) -> usize {
        // In this order, so that the second count includes every task that the first does.
        let left: usize = self.head.count();
        self.tail.count().wrapping_sub(left)
    }

    /// Appends a task, whatever the room.
    ///
    /// # Panics
    ///
    /// Unless [`has_space`](Tail::has_space) has just said yes.
    #[inline(always)]
    pub fn push(&self, tail: &mut Tail, task: Task) {
        tail.cell = task.header().map_or(0, Header::id);
        tail.open.tasks.push(task, tail.open.id);
        tail.room = tail.room.saturating_sub(1);
        self.tail.count_one();
    }

    /// As [`push`](Self::push), for a task that the window is open for.
    #[inline(always)]
    pub(crate) fn push_quickly(&self, tail: &mut Tail, task: Task) {
        tail.open.tasks.push_quickly(task, tail.open.id);
        tail.room -= 1;
        self.tail.count_one();
    }

    /// Appends a closure's wide captures within the room, and says whether they fit.
    #[inline(always)]
    pub(crate) fn push_wide(&self, tail: &mut Tail, wide: Wide<'_>, info: Plain) -> bool {
        let fits: bool = tail.room > 0 && tail.has_space() && tail.open.tasks.push_wide(wide, info);
        if fits {
            tail.room -= 1;
            self.tail.count_one();
        }
        fits
    }

    /// Takes the head's first task.
    #[inline(always)]
    pub fn pop(&self, head: &mut Segment) -> Option<Task> {
        let task: Task = head.tasks.pop()?;
        self.head.count_one();
        Some(task)
    }
}

impl Default for Ends {
    fn default() -> Self {
        let open: Segment = Segment {
            id: 1,
            tasks: Slots::default(),
        };
        Self {
            head: End::new(Segment::default()),
            tail: End::new(Tail {
                room: 0,
                cell: 0,
                open,
            }),
        }
    }
}

impl<T> End<T> {
    /// Waits for the lock.
    #[inline]
    pub fn lock(&self) -> BriefGuard<'_, T> {
        self.inner.lock()
    }

    /// As [`lock`](Self::lock), for a thread that may be doing little else.
    #[inline]
    pub fn lock_in_turns(&self) -> BriefGuard<'_, T> {
        sync::lock_in_turns(&self.inner, &self.count)
    }

    /// How many tasks have passed this end. It wraps.
    #[inline]
    pub fn count(&self) -> usize {
        self.count.load(Acquire)
    }

    /// Counts a task. The caller holds the lock.
    #[inline]
    pub fn count_one(&self) {
        let count: usize = self.count.load(Relaxed);
        self.count.store(count.wrapping_add(1), Release);
    }

    #[inline]
    pub(crate) fn try_lock(&self) -> Option<BriefGuard<'_, T>> {
        self.inner.try_lock()
    }

    fn new(inner: T) -> CachePadded<Self> {
        CachePadded::new(Self {
            count: AtomicUsize::new(0),
            inner: BriefMutex::new(inner),
        })
    }
}

impl Tail {
    /// How many more tasks surely fit.
    #[inline]
    pub fn room(&self) -> usize {
        self.room
    }

    /// Replaces the [`room`](Self::room).
    #[inline]
    pub fn set_room(&mut self, room: usize) {
        self.room = room;
        self.open.tasks.close();
    }

    /// Whether the open segment can hold another task.
    #[inline]
    pub fn has_space(&mut self) -> bool {
        self.open.tasks.rewind();
        !self.open.tasks.is_full()
    }

    /// Returns the open segment, and opens one with `tasks`.
    #[inline]
    pub fn replace_open(&mut self, tasks: Slots) -> Segment {
        // A worker that takes a lone task would otherwise miss the cache three times in a row.
        self.open.tasks.prefetch_start();
        if self.cell != 0 {
            block::prefetch(ptr::without_provenance(self.cell));
        }
        self.open.tasks.close();
        let id: u64 = self.open.id + 1;
        mem::replace(&mut self.open, Segment { id, tasks })
    }

    /// Opens the window, within the room.
    #[inline]
    pub(crate) fn open_window(&mut self) {
        self.open.tasks.open_to_push(self.room);
    }
}
