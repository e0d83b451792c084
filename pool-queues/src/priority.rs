//! Tasks of one priority are packed into segments in the order they came, and only the segments
//! are kept sorted. A priority's segments start small and grow, so any number of priorities is cheap.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::Bound::{Excluded, Unbounded};

use pool_core::__private::Slots;
use pool_core::__private::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use pool_core::__private::sync::{BriefGuard, TurnMutex};
use pool_core::{ConfigError, Task, TaskKey, WorkQueue};

/// How much larger than the last a priority's next segment is.
const GROWTH: usize = 4;

/// A queue that gives out the task of highest [priority](pool_core::TaskBuilder::priority) first,
/// and equal ones in the order they came.
///
/// Only queued tasks are ordered: one that starts a new worker runs at once. To make room it evicts
/// the oldest of its least urgent tasks, and never one more urgent than the newcomer.
pub struct PriorityQueue {
    inner: TurnMutex<Inner>,
    len: AtomicUsize,
}

/// A priority, and a number that rises from each segment to the next. That is its tasks' position.
type Place = (Reverse<i32>, u64);

struct Inner {
    /// None is empty.
    segments: BTreeMap<Place, Slots>,
    /// The last one that was emptied.
    spare: Option<Slots>,
    opened: u64,
    len: usize,
    capacity: Option<usize>,
    is_closed: bool,
}

impl PriorityQueue {
    /// A queue for at most `capacity` tasks, which must be at least 1.
    pub fn bounded(capacity: usize) -> Self {
        Self::new(Some(capacity))
    }

    /// A queue that grows as long as memory lasts.
    pub fn unbounded() -> Self {
        Self::new(None)
    }

    fn new(capacity: Option<usize>) -> Self {
        let inner: Inner = Inner {
            segments: BTreeMap::new(),
            spare: None,
            opened: 0,
            len: 0,
            capacity,
            is_closed: false,
        };
        Self {
            inner: TurnMutex::new(inner),
            len: AtomicUsize::new(0),
        }
    }

    #[inline(always)]
    fn edit<R>(&self, change: impl FnOnce(&mut Inner) -> R) -> R {
        let mut inner: BriefGuard<'_, Inner> = self.inner.lock_in_turn();
        let result: R = change(&mut inner);
        self.len.store(inner.len, Relaxed);
        result
    }
}

impl Inner {
    #[inline(always)]
    fn push(&mut self, task: Task, bound: Option<usize>) -> Result<(), Task> {
        if self.is_closed || bound.is_some_and(|bound| self.len >= bound) {
            return Err(task);
        }
        self.len += 1;
        let priority: Reverse<i32> = Reverse(task.info().priority());
        let after = (Unbounded, Excluded((priority, u64::MAX)));
        match (self.segments.range_mut(after).next_back()).filter(|(at, _)| at.0 == priority) {
            Some((place, last)) if !last.is_full() => last.push(task, place.1),
            last => {
                let size: usize = last.map_or(1, |(_, it)| it.capacity() * GROWTH);
                self.open(priority, size.min(crate::SEGMENT), task);
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn open(&mut self, priority: Reverse<i32>, size: usize, task: Task) {
        let spare: Option<Slots> = self.spare.take().filter(|it| it.capacity() == size);
        let mut tasks: Slots = spare.unwrap_or_else(|| Slots::new(size));
        self.opened += 1;
        tasks.push(task, self.opened);
        self.segments.insert((priority, self.opened), tasks);
    }

    #[inline(always)]
    fn pop(&mut self) -> Option<Task> {
        let mut first = self.segments.first_entry()?;
        let task: Option<Task> = first.get_mut().pop();
        self.len -= 1;
        if first.get().is_empty() {
            self.spare.insert(first.remove()).rewind();
        }
        task
    }

    /// Takes a task out of turn.
    fn take(
        &mut self,
        place: Place,
        take: impl FnOnce(&mut Slots) -> Option<Task>,
    ) -> Option<Task> {
        let tasks: &mut Slots = self.segments.get_mut(&place)?;
        let task: Task = take(tasks)?;
        self.len -= 1;
        if tasks.is_empty() {
            self.segments.remove(&place);
        } else if tasks.is_sparse() {
            tasks.shrink_to_fit(place.1);
        }
        Some(task)
    }
}

impl WorkQueue for PriorityQueue {
    fn offer(&self, task: Task) -> Result<(), Task> {
        self.edit(|inner| inner.push(task, inner.capacity))
    }

    fn offer_past_bound(&self, task: Task) -> Result<(), Task> {
        self.edit(|inner| inner.push(task, None))
    }

    fn poll(&self) -> Option<Task> {
        self.edit(Inner::pop)
    }

    fn remove(&self, key: TaskKey<'_>) -> Option<Task> {
        let place: Place = (Reverse(key.info().priority()), key.position());
        self.edit(|inner| inner.take(place, |tasks| tasks.remove(key)))
    }

    fn evict(&self, newcomer: &Task) -> Option<Task> {
        self.edit(|inner| {
            let (least, _): Place = *inner.segments.last_key_value()?.0;
            if least.0 > newcomer.info().priority() {
                return None;
            }
            let oldest: Place = *inner.segments.range((least, 0)..).next()?.0;
            inner.take(oldest, Slots::pop)
        })
    }

    fn close(&self) {
        self.inner.lock().is_closed = true;
    }

    fn len(&self) -> usize {
        self.len.load(Relaxed)
    }

    fn capacity(&self) -> Option<usize> {
        self.inner.lock().capacity
    }

    fn set_capacity(&self, capacity: Option<usize>) -> Result<(), ConfigError> {
        crate::check_bound(capacity)?;
        self.inner.lock().capacity = capacity;
        Ok(())
    }

    fn check(&self) -> Result<(), ConfigError> {
        crate::check_bound(self.capacity())
    }
}

impl fmt::Debug for PriorityQueue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        crate::describe("PriorityQueue", self, f)
    }
}
