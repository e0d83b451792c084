//! The cancel signal, which takes the place of Java's interrupt.
//!
//! A thread cannot be stopped from outside, so a long task should look for the signal and return.
//! It is raised by [`TaskHandle::cancel`](crate::TaskHandle::cancel), by a task's deadline, by
//! [`RunningTask::signal`](crate::RunningTask::signal), and for all of a pool's tasks by
//! [`shutdown_now`](crate::ThreadPool::shutdown_now), also those that run on their submitter. It
//! belongs to one task and never reaches the next.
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
    /// The threads in [`sleep`], by the id of a task or pool that can signal them, and then by an
    /// address in their stack. Keeping them here keeps cells small.
    static SLEEPERS: Mutex<BTreeMap<(usize, usize), Thread>> = Mutex::new(BTreeMap::new());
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
                Role::Caller(engine) if engine.has_signalled_all() => return true,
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
    let me: usize = (&raw const deadline).addr();
    // A pool knows its own threads, but not the submitters that run its tasks.
    let _registrations: Vec<_> = context::with_roles(|roles| {
        let signallers = roles.filter_map(|role| match role {
            Role::Task(task) => Some(task.id()),
            Role::Caller(engine) => Some(engine.id()),
            _ => None,
        });
        let register = |id: usize| {
            SLEEPERS.lock().insert((id, me), sync::current());
            Defer(move || drop(SLEEPERS.lock().remove(&(id, me))))
        };
        signallers.map(register).collect()
    });
    while !is_requested() {
        if sync::has_passed(deadline) {
            return Ok(());
        }
        sync::park_until(deadline);
    }
    Err(Cancelled)
}

/// Wakes whoever is in [`sleep`] for the task or pool with this id. Its signal must be raised first.
pub(crate) fn wake_sleeper(id: usize) {
    for (_, thread) in SLEEPERS.lock().range((id, 0)..=(id, usize::MAX)) {
        thread.unpark();
    }
}
