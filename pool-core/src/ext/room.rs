//! Waiting for room in a backlog.

use std::fmt;
use std::future::poll_fn;
use std::task::{Poll, Waker};
use std::time::Instant;

use super::Alarm;
use crate::wait::{self, Interruption, Obstacle, Step, Wait, WaitList};
use crate::{PoolHandle, Reason, TaskInfo, sync};

/// Submitters in line for room in a backlog.
///
/// Whoever makes room does so under a lock that the waiters' `attempt` takes too, and notifies
/// after letting go of it.
#[derive(Default)]
pub struct Room(WaitList);

impl Room {
    /// Whether anyone is waiting.
    #[inline]
    pub fn is_occupied(&self) -> bool {
        self.0.is_occupied()
    }

    /// Wakes the waiter that came first.
    #[inline]
    pub fn notify_one(&self) {
        self.0.notify_one();
    }

    /// Wakes every waiter.
    pub fn notify_all(&self) {
        self.0.notify_all();
    }

    /// Calls `attempt` for `task` until it returns `Some`, sleeping in between. `token` is for a
    /// wait that only the thread [`holding`](super::holding) it can end.
    ///
    /// # Errors
    ///
    /// [`TimedOut`](Reason::TimedOut) at the task's deadline, and
    /// [`WouldDeadlock`](Reason::WouldDeadlock) if the wait could never end.
    pub fn wait<T>(
        &self,
        pool: &PoolHandle,
        task: &TaskInfo,
        token: Option<usize>,
        mut attempt: impl FnMut() -> Option<T>,
    ) -> Result<T, Reason> {
        let mut listener = self.0.listener();
        wait::block(task.deadline(), |waker| {
            listener.register(waker);
            match attempt() {
                Some(outcome) => Step::Done(outcome),
                None => Step::Wait(Wait {
                    pool: Some(pool.engine.id()),
                    target: token.map(|token| (token, task)),
                    obstacle: Some(Obstacle::Room),
                    ..Wait::default()
                }),
            }
        })
        .map_err(|why| match why {
            Interruption::TimedOut => Reason::TimedOut,
            Interruption::Deadlock(_) => Reason::WouldDeadlock,
        })
    }

    /// As [`wait`](Self::wait), for async code.
    ///
    /// # Errors
    ///
    /// [`TimedOut`](Reason::TimedOut) at the task's deadline.
    pub async fn wait_async<T>(
        &self,
        pool: &PoolHandle,
        task: &TaskInfo,
        mut attempt: impl FnMut() -> Option<T>,
    ) -> Result<T, Reason> {
        let mut listener = self.0.listener();
        let mut _alarm: Option<Alarm> = None;
        poll_fn(|cx| {
            listener.register(cx.waker());
            if let Some(outcome) = attempt() {
                return Poll::Ready(Ok(outcome));
            }
            if let Some(deadline) = task.deadline() {
                if deadline <= sync::now() {
                    return Poll::Ready(Err(Reason::TimedOut));
                }
                _alarm = wake_at(pool, deadline, cx.waker().clone());
            }
            Poll::Pending
        })
        .await
    }
}

/// The task's deadline has started the timer, so this fails only after a shutdown, which has woken
/// the waiter already.
fn wake_at(pool: &PoolHandle, time: Instant, waker: Waker) -> Option<Alarm> {
    super::alarm(pool, Some(time), || waker.wake()).ok()
}

impl fmt::Debug for Room {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Room").finish_non_exhaustive()
    }
}
