//! Knowing whether a worker is free, for hand-off queues and threads-first growth.
//!
//! `credits` is the number of workers minus the number of tasks in the pool, queued or running. A
//! submitter that takes a credit has a worker to itself, and so does not need a slot in the queue.
//! A worker has to take one too before it retires, so it never leaves a task that counts on it.

use super::side_queue::SideQueue;
use crate::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use crate::sync::atomic::{AtomicBool, AtomicIsize};

#[derive(Default)]
pub(super) struct HandOff {
    credits: AtomicIsize,
    /// A worker is between taking its credit and leaving the ctl count. Set under the roster lock.
    retiring: AtomicBool,
    /// Tasks that have a credit, and whose worker has yet to pick them up.
    pub(super) tasks: SideQueue,
}

impl HandOff {
    /// Takes a credit if there is one.
    pub(super) fn try_take(&self) -> bool {
        self.try_take_beyond(0)
    }

    /// Takes a credit if there are more than `kept`.
    pub(super) fn try_take_beyond(&self, kept: usize) -> bool {
        self.credits
            .fetch_update(AcqRel, Acquire, |free| {
                (free > kept as isize).then(|| free - 1)
            })
            .is_ok()
    }

    /// Takes a credit that may not be there, for a task that will wait in a queue.
    pub(super) fn borrow(&self) {
        self.credits.fetch_sub(1, AcqRel);
    }

    pub(super) fn give(&self) {
        self.credits.fetch_add(1, AcqRel);
    }

    /// Whether there are more tasks than workers.
    pub(super) fn is_overdrawn(&self) -> bool {
        self.credits.load(Acquire) < 0
    }

    pub(super) fn is_retiring(&self) -> bool {
        self.retiring.load(Acquire)
    }

    pub(super) fn set_retiring(&self, retiring: bool) {
        self.retiring.store(retiring, Release);
    }
}
