//! Each priority's tasks are packed into segments in the order they came. The segments start small
//! and grow, so a priority with one task costs little more than that task.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::collections::btree_map::{Entry, OccupiedEntry};
use std::{fmt, mem};

use pool_core::__private::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use pool_core::__private::sync::{BriefGuard, TurnMutex};
use pool_core::__private::{Segment, Slots};
use pool_core::{ConfigError, Task, TaskKey, WorkQueue};

use crate::SEGMENT;
use crate::sealed::{Sealed, compact};

/// A queue that gives out the task of highest [priority](pool_core::TaskBuilder::priority) first,
/// and equal ones in the order they came.
///
/// Only queued tasks are ordered: one that starts a new worker runs at once. To make room it evicts
/// the oldest of its least urgent tasks, and never one more urgent than the newcomer.
pub struct PriorityQueue {
    inner: TurnMutex<Inner>,
    len: AtomicUsize,
}

struct Inner {
    /// None is empty.
    levels: BTreeMap<Reverse<i32>, Level>,
    len: usize,
    capacity: Option<usize>,
    is_closed: bool,
}

/// The tasks of one priority.
struct Level {
    sealed: Sealed,
    open: Segment,
}

type LevelEntry<'a> = OccupiedEntry<'a, Reverse<i32>, Level>;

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
            levels: BTreeMap::new(),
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
        let level: &mut Level = self.levels.entry(priority).or_insert_with(Level::new);
        if level.open.tasks.is_full() {
            level.seal();
        }
        level.open.tasks.push(task, level.open.id);
        Ok(())
    }

    /// Takes out what `take` picks, from the level that `find` picks.
    #[inline(always)]
    fn take(
        &mut self,
        find: impl FnOnce(&mut BTreeMap<Reverse<i32>, Level>) -> Option<LevelEntry<'_>>,
        take: impl FnOnce(&mut Level) -> Option<Task>,
    ) -> Option<Task> {
        let mut level: LevelEntry<'_> = find(&mut self.levels)?;
        let task: Task = take(level.get_mut())?;
        self.len -= 1;
        if level.get().sealed.is_empty() && level.get().open.tasks.is_empty() {
            level.remove();
        }
        Some(task)
    }
}

impl Level {
    fn new() -> Self {
        let tasks: Slots = Slots::new(1);
        Self {
            sealed: Sealed::default(),
            open: Segment { tasks, id: 1 },
        }
    }

    #[cold]
    fn seal(&mut self) {
        let tasks: Slots = Slots::new((2 * self.open.tasks.len()).clamp(1, SEGMENT));
        let id: u64 = self.open.id + 1;
        (self.sealed).push(mem::replace(&mut self.open, Segment { tasks, id }));
    }

    #[inline(always)]
    fn pop(&mut self) -> Option<Task> {
        match self.sealed.is_empty() {
            true => self.open.tasks.pop(),
            false => self.sealed.pop_task(),
        }
    }

    fn remove(&mut self, key: TaskKey<'_>) -> Option<Task> {
        if key.position() != self.open.id {
            return self.sealed.remove(key);
        }
        let task: Task = self.open.tasks.remove(key)?;
        compact(&mut self.open);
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
        self.edit(|inner| inner.take(BTreeMap::first_entry, Level::pop))
    }

    fn remove(&self, key: TaskKey<'_>) -> Option<Task> {
        self.edit(|inner| {
            inner.take(
                |levels| match levels.entry(Reverse(key.info().priority())) {
                    Entry::Occupied(level) => Some(level),
                    Entry::Vacant(_) => None,
                },
                |level| level.remove(key),
            )
        })
    }

    fn evict(&self, newcomer: &Task) -> Option<Task> {
        let gives_way = |level: &LevelEntry<'_>| level.key().0 <= newcomer.info().priority();
        self.edit(|inner| inner.take(|levels| levels.last_entry().filter(gives_way), Level::pop))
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
