//! A plain queue for the tasks that bypass the pool's own.

use std::collections::VecDeque;

use crate::Task;
use crate::sync::Mutex;
use crate::sync::atomic::AtomicUsize;
use crate::sync::atomic::Ordering::Relaxed;

/// Slots that an empty queue may keep.
const KEPT: usize = 256;

#[derive(Default)]
pub(super) struct SideQueue {
    len: AtomicUsize,
    inner: Mutex<Inner>,
}

#[derive(Default)]
struct Inner {
    tasks: VecDeque<Task>,
    is_closed: bool,
}

impl SideQueue {
    pub(super) fn push(&self, task: Task) -> Result<(), Task> {
        let mut inner = self.inner.lock();
        if inner.is_closed {
            return Err(task);
        }
        inner.tasks.push_back(task);
        self.len.store(inner.tasks.len(), Relaxed);
        Ok(())
    }

    #[inline]
    pub(super) fn pop(&self) -> Option<Task> {
        if self.is_empty() {
            return None;
        }
        self.pop_locked()
    }

    fn pop_locked(&self) -> Option<Task> {
        let mut inner = self.inner.lock();
        let task: Option<Task> = inner.tasks.pop_front();
        self.len.store(inner.tasks.len(), Relaxed);
        if inner.tasks.is_empty() {
            inner.tasks.shrink_to(KEPT);
        }
        task
    }

    pub(super) fn len(&self) -> usize {
        self.len.load(Relaxed)
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.len.load(Relaxed) == 0
    }

    pub(super) fn close(&self) {
        self.inner.lock().is_closed = true;
    }

    /// Closes the queue if it is empty, and says whether it was.
    pub(super) fn close_if_empty(&self) -> bool {
        let mut inner = self.inner.lock();
        inner.is_closed |= inner.tasks.is_empty();
        inner.tasks.is_empty()
    }
}
