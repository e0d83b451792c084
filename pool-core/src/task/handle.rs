//! The submitter's end of a task.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use super::cell::{CellRef, Header, Receiver};
use super::join::{self, Goal};
use super::state::Fate;
use super::{Home, TaskInfo};
use crate::unwind::Payload;
use crate::wait::Interruption;
use crate::{JoinError, Panic, sync};

/// The result of a submitted task: join it, await it on any runtime, or cancel it.
///
/// Dropping the handle does not stop the task. A handle never hangs on a task that will not run:
/// whoever drops the task settles the handle with the reason.
pub struct TaskHandle<T> {
    receiver: Receiver<T>,
}

/// Cancels a task from elsewhere while its [`TaskHandle`] is being joined or awaited.
#[derive(Clone)]
pub struct Canceller {
    cell: CellRef,
    home: Home,
}

impl<T> TaskHandle<T> {
    /// Waits for the task, and returns its result.
    ///
    /// A worker that joins a task still queued in its own pool runs that task itself, and no
    /// other, so tasks can wait for their children on a pool of any size.
    ///
    /// # Errors
    ///
    /// [`JoinError`] says why there is no value. It is [`Deadlock`](JoinError::Deadlock) where
    /// the wait could never end.
    #[inline]
    pub fn join(self) -> Result<T, JoinError> {
        if !self.is_done() {
            self.wait(Goal::Settled)?;
        }
        self.cell().serial.foresee();
        match self.receiver.redeem() {
            Ok(Some(outcome)) => outcome.map_err(panicked),
            Ok(None) => already_taken(),
            Err(receiver) => Self::new(receiver).into_outcome(),
        }
    }

    /// Waits at most `limit` for the task. It never runs the task on this thread.
    ///
    /// # Errors
    ///
    /// Gives the handle back if the time runs out. The task is left alone.
    pub fn join_timeout(mut self, limit: Duration) -> Result<Result<T, JoinError>, Self> {
        let Some(deadline) = sync::deadline_after(limit) else {
            return Ok(self.join());
        };
        match join::wait(
            self.cell(),
            self.receiver.home(),
            Goal::Settled,
            Some(deadline),
            0,
        ) {
            Ok(()) => Ok(self.outcome()),
            Err(_) => Err(self),
        }
    }

    /// Whether `join` would return at once.
    #[inline]
    pub fn is_done(&self) -> bool {
        self.cell().state().is_settled()
    }

    /// Cancels the task, unless it is already done, and says whether it did.
    ///
    /// A queued task is dropped now, and gives up its slot if the queue can remove. A running task
    /// gets the [cancel signal](crate::cancel), and what it returns is dropped. Either way the
    /// handle is done at once; [`wait_for_exit`](Self::wait_for_exit) waits for the body.
    pub fn cancel(&self) -> bool {
        self.receiver.home().cancel(self.cell())
    }

    /// Something that can cancel this task without the handle.
    ///
    /// # Panics
    ///
    /// If the task already has over four million cancellers, and so does cloning one. To have
    /// more, share one in an `Arc`.
    pub fn canceller(&self) -> Canceller {
        Canceller {
            cell: self.cell().clone(),
            home: self.receiver.home().clone(),
        }
    }

    /// Waits until the task's closure has ended and been dropped, even if it was cancelled.
    ///
    /// # Errors
    ///
    /// [`JoinError::Deadlock`], as for [`join`](Self::join).
    pub fn wait_for_exit(&mut self) -> Result<(), JoinError> {
        self.wait(Goal::Finished)
    }

    /// The task's name, priority, deadline and submit site.
    pub fn info(&self) -> &TaskInfo {
        &self.cell().info
    }

    #[inline]
    pub(crate) fn new(receiver: Receiver<T>) -> Self {
        Self { receiver }
    }

    #[inline]
    pub(crate) fn cell(&self) -> &CellRef {
        self.receiver.cell()
    }

    pub(crate) fn home(&self) -> &Home {
        self.receiver.home()
    }

    fn wait(&self, goal: Goal) -> Result<(), JoinError> {
        let followers: usize = self.cell().serial.followers::<Header>(&**self.cell());
        join::wait(self.cell(), self.receiver.home(), goal, None, followers).map_err(
            |why| match why {
                Interruption::Deadlock(deadlock) => JoinError::Deadlock(deadlock),
                Interruption::TimedOut => unreachable!("the wait has no time limit"),
            },
        )
    }

    #[inline(never)]
    fn into_outcome(mut self) -> Result<T, JoinError> {
        self.outcome()
    }

    #[inline]
    fn outcome(&mut self) -> Result<T, JoinError> {
        match self.receiver.take() {
            Some(outcome) => outcome.map_err(panicked),
            None => Err(failure(self.cell())),
        }
    }
}

#[cold]
fn failure(cell: &Header) -> JoinError {
    match cell.state().fate() {
        Some(Fate::Cancelled) => JoinError::Cancelled,
        Some(Fate::Discarded) => JoinError::Discarded,
        Some(Fate::ShutDown) => JoinError::ShutDown,
        Some(Fate::Expired) => JoinError::Expired,
        Some(Fate::Ran) | None => already_taken(),
    }
}

#[cold]
fn panicked(payload: Payload) -> JoinError {
    JoinError::Panicked(Panic::new(payload))
}

#[cold]
fn already_taken() -> ! {
    panic!("a TaskHandle was used after it gave its result")
}

impl<T> Future for TaskHandle<T> {
    type Output = Result<T, JoinError>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        if self.is_done() || self.cell().register(cx.waker()).is_settled() {
            Poll::Ready(self.outcome())
        } else {
            Poll::Pending
        }
    }
}

impl Canceller {
    /// As [`TaskHandle::cancel`].
    pub fn cancel(&self) -> bool {
        self.home.cancel(&self.cell)
    }

    pub(crate) fn info(&self) -> &TaskInfo {
        &self.cell.info
    }

    #[inline]
    pub(crate) fn is_finished(&self) -> bool {
        self.cell.state().is_finished()
    }

    #[inline]
    pub(crate) fn is_in_pool_queue(&self) -> bool {
        matches!(self.home, Home::Pool(_))
    }

    /// The deadline has come: a queued task never runs, and a running one gets the signal.
    pub(crate) fn expire(&self) {
        match self.cell.claim() {
            Some(claim) => {
                crate::unwind::contain(|| self.home.remove(&self.cell));
                claim.abandon(Fate::Expired);
            }
            None => self.cell.signal(),
        }
    }
}

impl<T> fmt::Debug for TaskHandle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TaskHandle")
            .field("info", self.info())
            .field("is_done", &self.is_done())
            .finish()
    }
}

impl fmt::Debug for Canceller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Canceller").field(&self.cell.info).finish()
    }
}
