//! The one place where a caller's thread goes to sleep.

use std::sync::Arc;
use std::task::{Wake, Waker};
use std::time::Instant;

use super::graph::{self, Deadlock, Obstacle};
use crate::TaskInfo;
use crate::sync::atomic::AtomicBool;
use crate::sync::atomic::Ordering::{AcqRel, Acquire};
use crate::sync::{self, Thread};

/// What one look at the awaited condition found.
pub(crate) enum Step<'a, T> {
    Done(T),
    /// Not yet. The waker has been left where it will be woken.
    Wait(Wait<'a>),
}

/// What a thread waits for, as far as finding deadlocks goes. The default takes no part in that.
#[derive(Default)]
pub(crate) struct Wait<'a> {
    /// The id of the pool that has to make progress for the wait to end.
    pub(crate) pool: Option<usize>,
    /// The token (a task's id, or a lane's) whose holder is waited for, and the task behind it.
    pub(crate) target: Option<(usize, &'a TaskInfo)>,
    /// Set if the wait needs a free worker, and so must fail when all of them are waiting.
    pub(crate) obstacle: Option<Obstacle>,
    /// When to look again without being woken.
    pub(crate) retry_at: Option<Instant>,
    /// The thread cannot give up, as a scope's owner cannot, so another in its cycle has to.
    pub(crate) is_binding: bool,
}

pub(crate) enum Interruption {
    TimedOut,
    Deadlock(Deadlock),
}

/// The waker of a blocked thread.
pub(super) struct Signal {
    thread: Thread,
    is_raised: AtomicBool,
}

/// Calls `look` until it is done, sleeping in between. It looks at least once.
pub(crate) fn block<'a, T>(
    deadline: Option<Instant>,
    mut look: impl FnMut(&Waker) -> Step<'a, T>,
) -> Result<T, Interruption> {
    let signal: Arc<Signal> = Arc::new(Signal {
        thread: sync::current(),
        is_raised: AtomicBool::new(false),
    });
    let waker: Waker = Waker::from(Arc::clone(&signal));
    loop {
        let wait: Wait<'a> = match look(&waker) {
            Step::Done(value) => return Ok(value),
            Step::Wait(wait) => wait,
        };
        if sync::has_passed(deadline) {
            return Err(Interruption::TimedOut);
        }
        let _entry = graph::enter(&wait, &signal).map_err(Interruption::Deadlock)?;
        let until: Option<Instant> = deadline.into_iter().chain(wait.retry_at).min();
        while !signal.is_raised() && !sync::has_passed(until) {
            sync::park_until(until);
        }
        drop(_entry);
        signal.is_raised.swap(false, AcqRel);
    }
}

impl Signal {
    pub(super) fn is_raised(&self) -> bool {
        self.is_raised.load(Acquire)
    }

    pub(super) fn raise(&self) {
        if !self.is_raised.swap(true, AcqRel) {
            self.thread.unpark();
        }
    }
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.raise();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.raise();
    }
}
