use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;

use pool_core::__private::sync::Mutex;
use pool_core::__private::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use pool_core::{ConfigError, Task, TaskKey, WorkQueue};

/// A queue that gives out the task of highest [priority](pool_core::TaskBuilder::priority) first,
/// and equal ones in the order they came.
///
/// Only queued tasks are ordered: one that starts a new worker runs at once. To make room it evicts
/// the oldest of its least urgent tasks, and never one more urgent than the newcomer.
pub struct PriorityQueue {
    inner: Mutex<Inner>,
    len: AtomicUsize,
}

struct Inner {
    /// By priority and then arrival.
    tasks: BTreeMap<(Reverse<i32>, u64), Task>,
    arrivals: u64,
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
            tasks: BTreeMap::new(),
            arrivals: 0,
            capacity,
            is_closed: false,
        };
        Self {
            inner: Mutex::new(inner),
            len: AtomicUsize::new(0),
        }
    }

    fn edit<R>(&self, change: impl FnOnce(&mut Inner) -> R) -> R {
        let mut inner = self.inner.lock();
        let result: R = change(&mut inner);
        self.len.store(inner.tasks.len(), Relaxed);
        result
    }
}

impl Inner {
    fn push(&mut self, task: Task, bound: Option<usize>) -> Result<(), Task> {
        if self.is_closed || bound.is_some_and(|bound| self.tasks.len() >= bound) {
            return Err(task);
        }
        self.arrivals += 1;
        task.set_position(self.arrivals);
        let priority: i32 = task.info().priority();
        self.tasks.insert((Reverse(priority), self.arrivals), task);
        Ok(())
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
        self.edit(|inner| Some(inner.tasks.pop_first()?.1))
    }

    fn remove(&self, key: TaskKey<'_>) -> Option<Task> {
        self.edit(|inner| {
            let place: (Reverse<i32>, u64) = (Reverse(key.info().priority()), key.position());
            inner.tasks.get(&place).filter(|task| key.matches(task))?;
            inner.tasks.remove(&place)
        })
    }

    fn evict(&self, newcomer: &Task) -> Option<Task> {
        self.edit(|inner| {
            let (Reverse(least), _) = *inner.tasks.last_key_value()?.0;
            if least > newcomer.info().priority() {
                return None;
            }
            let oldest: (Reverse<i32>, u64) = *inner.tasks.range((Reverse(least), 0)..).next()?.0;
            inner.tasks.remove(&oldest)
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
