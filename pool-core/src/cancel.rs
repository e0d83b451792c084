//! The cancel signal, which takes the place of Java's interrupt.
//!
//! A thread cannot be stopped from outside, so a long task should look for the signal and return.
//! It is raised by [`TaskHandle::cancel`](crate::TaskHandle::cancel), by a task's deadline, by
//! [`RunningTask::signal`](crate::RunningTask::signal), and for all of a pool's tasks by
//! [`shutdown_now`](crate::ThreadPool::shutdown_now). It belongs to one task and never reaches the
//! next.
//!
//! ```
//! use std::time::Duration;
//! use pool_core::cancel::{self, Cancelled};
//!
//! fn poll_until_ready(ready: impl Fn() -> bool) -> Result<(), Cancelled> {
//!     while !ready() {
//!         cancel::sleep(Duration::from_millis(100))?;
//!     }
//!     Ok(())
//! }
//! ```

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::context::{self, Role};
use crate::sync::{self, Mutex, Thread};
use crate::unwind::Defer;

/// The running task has the cancel signal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the task was asked to stop")]
pub struct Cancelled;

sync::global! {
    /// The threads in [`sleep`], by the id of their task. Keeping them here keeps cells small.
    static SLEEPERS: Mutex<BTreeMap<usize, Thread>> = Mutex::new(BTreeMap::new());
}

/// Whether the task that this thread is running has been asked to stop. False outside a task.
pub fn is_requested() -> bool {
    context::with_roles(|roles| {
        let mut innermost: bool = true;
        for role in roles {
            match role {
                Role::Task(task) if innermost && task.state().is_signalled() => return true,
                Role::Task(_) => innermost = false,
                Role::Worker(worker) => return worker.is_signalled(),
                _ => {}
            }
        }
        false
    })
}

/// Sleeps for `time`, or until the running task is asked to stop.
///
/// # Errors
///
/// [`Cancelled`], at once, if the signal is or becomes raised.
pub fn sleep(time: Duration) -> Result<(), Cancelled> {
    let deadline: Option<Instant> = sync::deadline_after(time);
    let task: Option<usize> = context::with_roles(|mut roles| {
        roles.find_map(|role| match role {
            Role::Task(task) => Some(task.id()),
            _ => None,
        })
    });
    let _registration = task.map(|task| {
        SLEEPERS.lock().insert(task, sync::current());
        Defer(move || drop(SLEEPERS.lock().remove(&task)))
    });
    while !is_requested() {
        if deadline.is_some_and(|deadline| deadline <= sync::now()) {
            return Ok(());
        }
        sync::park_until(deadline);
    }
    Err(Cancelled)
}

/// Wakes the task if it is in [`sleep`]. Its signal must be raised first.
pub(crate) fn wake_sleeper(task: usize) {
    if let Some(thread) = SLEEPERS.lock().get(&task) {
        thread.unpark();
    }
}
