//! Submitters append to the tail's open segment under one lock, and workers pop from the head's
//! segment under another. The two sides meet only when the head runs out and takes over the oldest
//! segment, so they share cache lines once per segment and not once per task.
//!
//! Where both locks are held, the head's is taken first.

use std::collections::VecDeque;
use std::{fmt, mem};

use crossbeam_utils::CachePadded;
use pool_core::__private::sync::Mutex;
use pool_core::__private::sync::atomic::AtomicUsize;
use pool_core::__private::sync::atomic::Ordering::{Acquire, Relaxed, Release};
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

struct Side<T> {
    inner: Mutex<T>,
    /// Tasks that have ever left, or ever come. It wraps, and is written under the lock.
    count: AtomicUsize,
}

#[derive(Default)]
struct Segment {
    /// Rises from each segment to the next. It is the position of the tasks in it.
    id: u64,
    tasks: VecDeque<Task>,
}

struct Tail {
    open: Segment,
    /// How many more tasks surely fit, so that most offers need not read the head's count.
    room: usize,
    capacity: Option<usize>,
    is_closed: bool,
    /// Segments between the head's and the open one. None is empty.
    sealed: VecDeque<Segment>,
    spares: Vec<VecDeque<Task>>,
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
                tasks: VecDeque::new(),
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

    /// Works out how much room there is now, and says whether there is any.
    #[cold]
    fn find_room(&self, tail: &mut Tail) -> bool {
        if !tail.is_closed {
            tail.room = tail
                .capacity
                .unwrap_or(usize::MAX)
                .saturating_sub(self.len());
        }
        tail.room > 0
    }

    #[inline]
    fn push(&self, tail: &mut Tail, task: Task) {
        if tail.open.tasks.len() == tail.open.tasks.capacity() {
            tail.make_space();
        }
        task.set_position(tail.open.id);
        tail.open.tasks.push_back(task);
        self.tail.count_one();
    }

    /// Gives an empty head the oldest segment.
    #[inline(never)]
    fn take_over(&self, head: &mut Segment) {
        if self.is_empty() {
            return;
        }
        let mut tail = self.tail.inner.lock();
        let emptied: VecDeque<Task> = mem::take(&mut head.tasks);
        let Some(oldest) = tail.sealed.pop_front() else {
            *head = tail.replace_open(emptied);
            return;
        };
        *head = oldest;
        if tail.sealed.is_empty() {
            tail.sealed.shrink_to(SPARES);
        }
        if tail.spares.len() < SPARES && emptied.capacity() >= SEGMENT {
            tail.spares.push(emptied);
        } else {
            drop(tail);
            drop(emptied);
        }
    }
}

impl<T> Side<T> {
    fn new(inner: T) -> CachePadded<Self> {
        CachePadded::new(Self {
            inner: Mutex::new(inner),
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
        // From the back, where the child that a worker joins is.
        let index: usize = self.tasks.iter().rposition(|task| key.matches(task))?;
        self.tasks.remove(index)
    }
}

impl Tail {
    #[cold]
    fn make_space(&mut self) {
        if self.open.tasks.len() >= SEGMENT {
            let buffer: VecDeque<Task> = self.spares.pop().unwrap_or_default();
            let full: Segment = self.replace_open(buffer);
            self.sealed.push_back(full);
        }
        self.open
            .tasks
            .reserve_exact(SEGMENT - self.open.tasks.len());
    }

    fn replace_open(&mut self, mut tasks: VecDeque<Task>) -> Segment {
        // Starts again at the front of the buffer, which is the part most likely to be cached.
        tasks.clear();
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
        // Otherwise a few tasks could keep many segments' worth of memory.
        if segment.tasks.is_empty() {
            self.sealed.remove(index);
            if self.sealed.is_empty() {
                self.sealed.shrink_to(SPARES);
            }
        } else if segment.tasks.len() * 4 <= segment.tasks.capacity() {
            segment.tasks.shrink_to_fit();
        }
        Some(task)
    }
}

impl WorkQueue for LinkedQueue {
    fn offer(&self, task: Task) -> Result<(), Task> {
        let mut tail = self.tail.inner.lock();
        if tail.room == 0 && !self.find_room(&mut tail) {
            return Err(task);
        }
        tail.room -= 1;
        self.push(&mut tail, task);
        Ok(())
    }

    fn offer_past_bound(&self, task: Task) -> Result<(), Task> {
        let mut tail = self.tail.inner.lock();
        if tail.is_closed {
            return Err(task);
        }
        tail.room = tail.room.saturating_sub(1);
        self.push(&mut tail, task);
        Ok(())
    }

    fn poll(&self) -> Option<Task> {
        let mut head = self.head.inner.lock();
        if head.tasks.is_empty() {
            self.take_over(&mut head);
        }
        let task: Task = head.tasks.pop_front()?;
        self.head.count_one();
        Some(task)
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
