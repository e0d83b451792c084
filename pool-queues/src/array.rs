use std::fmt;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

use crossbeam_utils::{Backoff, CachePadded};
use pool_core::{ConfigError, Task, WorkQueue};

const CLOSED: usize = 1;
const OFFER: usize = 2;

/// A lock-free FIFO ring whose memory, 48 bytes a slot, is allocated up front.
///
/// It cannot take a task out of the middle. A cancelled task's captures are freed at once, but its
/// slot stays taken until a worker reaches it.
pub struct ArrayQueue {
    ring: crossbeam_queue::ArrayQueue<Task>,
    capacity: usize,
    /// The ring cannot be closed, so this counts the offers in progress and holds `CLOSED`.
    gate: CachePadded<AtomicUsize>,
}

impl ArrayQueue {
    /// The largest capacity, 2<sup>24</sup> tasks.
    pub const MAX_CAPACITY: usize = 1 << 24;

    /// A queue for `capacity` tasks, from 1 to [`MAX_CAPACITY`](Self::MAX_CAPACITY).
    pub fn new(capacity: usize) -> Self {
        let is_possible: bool = (1..=Self::MAX_CAPACITY).contains(&capacity);
        Self {
            ring: crossbeam_queue::ArrayQueue::new(if is_possible { capacity } else { 1 }),
            capacity,
            gate: CachePadded::default(),
        }
    }
}

impl WorkQueue for ArrayQueue {
    fn offer(&self, task: Task) -> Result<(), Task> {
        let enter = |gate: usize| (gate & CLOSED == 0).then_some(gate + OFFER);
        if self.gate.fetch_update(AcqRel, Acquire, enter).is_err() {
            return Err(task);
        }
        let outcome: Result<(), Task> = self.ring.push(task);
        self.gate.fetch_sub(OFFER, Release);
        outcome
    }

    fn poll(&self) -> Option<Task> {
        self.ring.pop()
    }

    fn close(&self) {
        self.gate.fetch_or(CLOSED, AcqRel);
        let backoff: Backoff = Backoff::new();
        while self.gate.load(Acquire) != CLOSED {
            backoff.snooze();
        }
    }

    fn len(&self) -> usize {
        self.ring.len()
    }

    fn is_empty(&self) -> bool {
        self.ring.is_empty()
    }

    fn capacity(&self) -> Option<usize> {
        Some(self.capacity)
    }

    fn check(&self) -> Result<(), ConfigError> {
        if self.capacity > Self::MAX_CAPACITY {
            let (capacity, limit): (usize, usize) = (self.capacity, Self::MAX_CAPACITY);
            let problem: String = format!(
                "{capacity} is over ArrayQueue's limit of {limit}; LinkedQueue allocates as it fills"
            );
            return Err(ConfigError::new("queue_capacity", problem));
        }
        crate::check_bound(self.capacity())
    }
}

impl fmt::Debug for ArrayQueue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        crate::describe("ArrayQueue", self, f)
    }
}
