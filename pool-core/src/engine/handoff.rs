//! Knowing whether a worker is free, for hand-off queues and threads-first growth.
//!
//! The *credits* are the number of workers minus the number of tasks in the pool, queued or
//! running. A submitter that takes one has a worker to itself, and so needs no slot in the queue.
//! A worker has to take one too before it retires, so it never leaves a task that counts on it.
//!
//! Credits given and credits taken are counted apart, so that workers write one cache line and
//! submitters the other. Both counts only rise, and wrap.

use crossbeam_utils::CachePadded;

use super::side_queue::SideQueue;
use crate::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use crate::sync::atomic::{AtomicBool, AtomicUsize};

#[derive(Default)]
pub(super) struct HandOff {
    given: CachePadded<AtomicUsize>,
    taken: CachePadded<AtomicUsize>,
    /// A worker is between taking its credit and leaving the ctl count. Set under the roster lock.
    retiring: AtomicBool,
    /// Tasks that have a credit, and whose worker has yet to pick them up.
    pub(super) tasks: CachePadded<SideQueue>,
}

impl HandOff {
    /// Takes a credit if there is one.
    pub(super) fn try_take(&self) -> bool {
        self.try_take_beyond(0)
    }

    /// Takes a credit if there are more than `kept`.
    pub(super) fn try_take_beyond(&self, kept: usize) -> bool {
        let take = |taken: usize| (self.left(taken) > kept as isize).then(|| taken.wrapping_add(1));
        self.taken.fetch_update(AcqRel, Acquire, take).is_ok()
    }

    /// Takes a credit that may not be there, for a task that will wait in a queue.
    pub(super) fn borrow(&self) {
        self.taken.fetch_add(1, AcqRel);
    }

    pub(super) fn give(&self) {
        self.given.fetch_add(1, AcqRel);
    }

    /// Whether there are more tasks than workers.
    pub(super) fn is_overdrawn(&self) -> bool {
        self.left(self.taken.load(Acquire)) < 0
    }

    pub(super) fn is_retiring(&self) -> bool {
        self.retiring.load(Acquire)
    }

    pub(super) fn set_retiring(&self, retiring: bool) {
        self.retiring.store(retiring, Release);
    }

    fn left(&self, taken: usize) -> isize {
        self.given.load(Acquire).wrapping_sub(taken) as isize
    }
}
