//! Tasks, their handles and their options.

#[allow(unsafe_code)]
mod block;
mod builder;
#[allow(unsafe_code)]
pub(crate) mod cell;
#[allow(unsafe_code)]
pub(crate) mod closure;
pub(crate) mod ends;
mod handle;
mod home;
#[allow(unsafe_code)]
pub(crate) mod info;
mod join;
mod label;
mod options;
#[allow(unsafe_code)]
pub(crate) mod slots;
pub(crate) mod state;
#[allow(unsafe_code)]
mod stock;

use std::fmt;
use std::panic::Location;

pub use builder::TaskBuilder;
pub use handle::{Canceller, TaskHandle};
pub(crate) use home::Home;
pub use info::TaskInfo;
pub use join::MAX_INLINE_DEPTH;
pub(crate) use join::help;

use crate::sync::atomic::Ordering::Relaxed;
use cell::{Header, Ticket};
use closure::Closure;
use state::Fate;

/// A unit of work that has not run yet: what queues hold, policies decide on and errors give back.
///
/// It is 40 bytes, and captures of up to 24 bytes live inside it. Dropping it drops the closure
/// and settles its handle, if it has one, as [`Discarded`](crate::JoinError::Discarded).
#[repr(C)]
pub struct Task {
    pub(crate) body: Body,
    pub(crate) info: TaskInfo,
}

pub(crate) enum Body {
    Plain(Closure<'static>),
    Shared(Ticket),
}

/// Identifies the task that [`WorkQueue::remove`](crate::WorkQueue::remove) should take out.
#[derive(Clone, Copy)]
pub struct TaskKey<'a>(pub(crate) &'a Header);

impl Task {
    /// Wraps a closure, and records the caller as its submit site.
    #[inline]
    #[track_caller]
    pub fn new(code: impl FnOnce() + Send + 'static) -> Self {
        Self::plain(code, TaskInfo::at(Location::caller()))
    }

    /// Wraps a closure, and returns a handle to its result.
    #[track_caller]
    pub fn with_handle<T: Send + 'static>(
        code: impl FnOnce() -> T + Send + 'static,
    ) -> (Self, TaskHandle<T>) {
        Self::shared(code, TaskInfo::at(Location::caller()), Home::NOWHERE)
    }

    /// Runs the task on this thread, without any pool's hooks or counters. Does nothing if it was
    /// cancelled, or if its deadline has passed.
    ///
    /// # Panics
    ///
    /// If the task panics and was made without a handle.
    #[inline]
    pub fn run(self) {
        crate::engine::run_unobserved(self);
    }

    /// The task's name, priority, deadline and submit site.
    #[inline]
    pub fn info(&self) -> &TaskInfo {
        &self.info
    }

    /// Lets a queue note where it put the task. [`TaskKey::position`] gives the note back, so that
    /// `remove` need not search.
    #[inline]
    pub fn set_position(&self, position: u64) {
        if let Some(header) = self.header() {
            header.set_position(position);
        }
    }

    #[inline]
    pub(crate) fn plain(code: impl FnOnce() + Send + 'static, info: TaskInfo) -> Self {
        Self::from_closure(Closure::new::<false, _>(code), info)
    }

    #[inline(always)]
    pub(crate) fn from_closure(closure: Closure<'static>, info: TaskInfo) -> Self {
        let body: Body = Body::Plain(closure);
        Self { body, info }
    }

    #[inline(always)]
    pub(crate) fn shared<T: Send + 'static>(
        code: impl FnOnce() -> T + Send + 'static,
        info: TaskInfo,
        home: Home,
    ) -> (Self, TaskHandle<T>) {
        let (ticket, receiver) = cell::new(code, info.clone(), home);
        let body: Body = Body::Shared(ticket);
        (Self { body, info }, TaskHandle::new(receiver))
    }

    #[inline]
    pub(crate) fn header(&self) -> Option<&Header> {
        match &self.body {
            Body::Plain(_) => None,
            Body::Shared(ticket) => Some(ticket.cell()),
        }
    }

    /// Whether only the husk is left of a task that was cancelled, or run by its joiner.
    pub(crate) fn is_spent(&self) -> bool {
        self.header().is_some_and(|cell| cell.state().is_claimed())
    }

    /// Drops the task unrun, and tells its handle why. Never panics.
    pub(crate) fn abandon(self, fate: Fate) {
        match self.body {
            Body::Plain(closure) => crate::unwind::contain(|| drop(closure)),
            Body::Shared(ticket) => {
                if let Some(claim) = ticket.claim() {
                    claim.abandon(fate);
                }
            }
        }
    }

    /// Settles the task as shut down, or returns it if there is no handle to tell.
    pub(crate) fn shut_down(self) -> Option<Self> {
        let is_returned: bool = match &self.body {
            Body::Plain(closure) => !closure.is_carrier(),
            Body::Shared(ticket) => !ticket.cell().state().has_handle() && !self.is_spent(),
        };
        if is_returned {
            return Some(self);
        }
        self.abandon(Fate::ShutDown);
        None
    }
}

impl TaskKey<'_> {
    /// Whether `task` is the one.
    #[inline]
    pub fn matches(&self, task: &Task) -> bool {
        task.header().is_some_and(|cell| self.is(cell))
    }

    /// What was last passed to [`Task::set_position`], or 0. It is a hint: the task may have left
    /// since, so confirm with [`matches`](Self::matches).
    pub fn position(&self) -> u64 {
        self.0.position.load(Relaxed)
    }

    /// The task's name, priority, deadline and submit site.
    pub fn info(&self) -> &TaskInfo {
        &self.0.info
    }

    #[inline]
    fn is(&self, cell: &Header) -> bool {
        std::ptr::eq(cell, self.0)
    }
}

impl fmt::Debug for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Task").field(&self.info).finish()
    }
}

impl fmt::Debug for TaskKey<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TaskKey").field(self.info()).finish()
    }
}

#[cfg(target_pointer_width = "64")]
const _: () = assert!(size_of::<Option<Task>>() == 40);
