//! Results in the order in which their tasks finish.

use std::fmt;
use std::future::poll_fn;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use super::inbox::Inbox;
use super::members::Members;
use crate::context::{self, Role};
use crate::wait::{self, Interruption, Step, Wait};
use crate::{JoinError, TaskHandle, sync, task};

/// Gives the results of tasks in the order in which they finish, to blocking or async code.
///
/// It takes any [`TaskHandle`], so its tasks can have options and can come from several pools. Each
/// result comes with its task's number, which counts the pushes from 0. As an [`Iterator`] it blocks
/// for each result. Dropping the group leaves the tasks to run, as dropping their handles would.
///
/// ```
/// use pool_core::TaskGroup;
///
/// # fn run(pool: &pool_core::PoolHandle) -> Result<(), Box<dyn std::error::Error>> {
/// let mut group = TaskGroup::new();
/// for n in 0..10 {
///     group.push(pool.submit(move || n * n)?);
/// }
/// for (n, square) in group {
///     assert_eq!(square?, n * n);
/// }
/// # Ok(()) }
/// ```
pub struct TaskGroup<T> {
    members: Members<TaskHandle<T>>,
    pushed: usize,
    inbox: Inbox,
    /// The pool whose worker last waited here, and the first member that it might have to run.
    helper: (usize, usize),
}

type Finished<T> = (usize, Result<T, JoinError>);

impl<T> TaskGroup<T> {
    /// An empty group.
    pub fn new() -> Self {
        Self {
            members: Members::new(),
            pushed: 0,
            inbox: Inbox::default(),
            helper: (0, 0),
        }
    }

    /// Adds a task, and returns its number.
    pub fn push(&mut self, handle: TaskHandle<T>) -> usize {
        let number: usize = self.pushed;
        self.pushed += 1;
        if handle.is_done() || (handle.cell().leave_waker(self.inbox.waker(number))).is_settled() {
            self.inbox.post(number);
        }
        self.members.push(number, handle);
        number
    }

    /// How many results have yet to be taken.
    pub fn len(&self) -> usize {
        self.members.len()
    }

    /// Whether every result has been taken.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Waits for the next task to finish. Returns `None`, at once, if the group is empty.
    ///
    /// A worker runs a queued member of its own pool meanwhile, as in [`TaskHandle::join`]. A member
    /// that it could never get is cancelled, and its result is [`JoinError::Deadlock`].
    pub fn join_next(&mut self) -> Option<(usize, Result<T, JoinError>)> {
        self.wait(None)
    }

    /// As [`join_next`](Self::join_next), but also returns `None` once `limit` has passed, and never
    /// runs a task on this thread. Zero looks once, and `Duration::MAX` is `join_next`.
    pub fn join_next_timeout(&mut self, limit: Duration) -> Option<(usize, Result<T, JoinError>)> {
        self.take()
            .or_else(|| self.wait(sync::deadline_after(limit)))
    }

    /// As [`join_next`](Self::join_next), for async code on any runtime. Dropping the future loses
    /// no result.
    pub async fn join_next_async(&mut self) -> Option<(usize, Result<T, JoinError>)> {
        poll_fn(|cx| self.poll_join_next(cx)).await
    }

    /// Polls for the next result, as a `Stream` does.
    pub fn poll_join_next(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<Option<(usize, Result<T, JoinError>)>> {
        loop {
            let next: Option<Finished<T>> = self.take();
            if next.is_some() || self.is_empty() {
                return Poll::Ready(next);
            }
            if !self.inbox.register(cx.waker()) {
                return Poll::Pending;
            }
        }
    }

    /// Cancels every task that is not done. Their results stay to be taken.
    pub fn cancel_all(&self) {
        // Last first, so that a worker that one cancel frees does not start the next task.
        for (_, handle) in self.members.since(0).rev() {
            handle.cancel();
        }
    }

    /// Cancels every task that is not done, and waits until each closure has ended and been dropped.
    /// The results that have not been taken are dropped too.
    ///
    /// # Errors
    ///
    /// [`JoinError::Deadlock`], as for [`TaskHandle::wait_for_exit`].
    pub fn cancel_and_wait(self) -> Result<(), JoinError> {
        self.cancel_all();
        (self.members.into_values()).try_for_each(|mut handle| handle.wait_for_exit())
    }

    fn take(&mut self) -> Option<Finished<T>> {
        loop {
            let number: usize = self.inbox.next()?;
            if let Some(handle) = self.members.remove(number) {
                return Some((number, handle.join()));
            }
        }
    }

    fn wait(&mut self, deadline: Option<Instant>) -> Option<Finished<T>> {
        loop {
            let next: Option<Finished<T>> = self.take();
            if next.is_some() || self.is_empty() {
                return next;
            }
            let mut waiter: Waiter<'_, T> = Waiter {
                members: &self.members,
                inbox: &self.inbox,
                helper: &mut self.helper,
                awaited: 0,
            };
            match waiter.wait(deadline) {
                Ok(()) => {}
                Err(Interruption::TimedOut) => return None,
                Err(Interruption::Deadlock(deadlock)) => {
                    let number: usize = waiter.awaited;
                    let awaited: Option<(usize, &TaskHandle<T>)> =
                        self.members.since(number).next();
                    if awaited.is_some_and(|(_, handle)| handle.cancel()) {
                        self.members.remove(number);
                        return Some((number, Err(JoinError::Deadlock(deadlock))));
                    }
                }
            }
        }
    }
}

/// One wait for mail, in a group that has members.
struct Waiter<'a, T> {
    members: &'a Members<TaskHandle<T>>,
    inbox: &'a Inbox,
    helper: &'a mut (usize, usize),
    /// The member that a deadlock is blamed on.
    awaited: usize,
}

impl<'a, T> Waiter<'a, T> {
    fn wait(&mut self, deadline: Option<Instant>) -> Result<(), Interruption> {
        let inbox: &Inbox = self.inbox;
        // A timed wait must not overrun by a whole task, and cannot be part of a deadlock.
        let mut prepare = || deadline.map_or_else(|| self.help(), |_| Wait::default());
        prepare();
        if inbox.has_mail() {
            return Ok(());
        }
        if sync::has_passed(deadline) {
            return Err(Interruption::TimedOut);
        }
        if wait::spin_as_guest(|| inbox.has_mail()) {
            return Ok(());
        }
        wait::block(deadline, |waker| {
            let wait: Wait<'a> = prepare();
            match inbox.register(waker) {
                true => Step::Done(()),
                false => Step::Wait(wait),
            }
        })
    }

    /// Runs a member here if this thread should. Returns what is left to wait for.
    fn help(&mut self) -> Wait<'a> {
        let served: Option<usize> = context::with_roles(|mut roles| {
            roles.find_map(|role| match role {
                Role::Worker(worker) => Some(worker.engine.id()),
                _ => None,
            })
        });
        let mut retry_at: Option<Instant> = None;
        if let Some(pool) = served {
            if self.helper.0 != pool {
                *self.helper = (pool, 0);
            }
            let mut is_first: bool = true;
            for (number, handle) in self.members.since(self.helper.1) {
                if self.inbox.has_mail() {
                    return Wait::default();
                }
                if handle.home().pool_id() == Some(pool) {
                    let wait: Wait<'a> = task::help(handle.cell(), handle.home());
                    if !handle.cell().state().is_claimed() {
                        if wait.obstacle.is_some() {
                            self.awaited = number;
                            return wait;
                        }
                        retry_at = retry_at.into_iter().chain(wait.retry_at).min();
                        is_first = false;
                    }
                }
                if is_first {
                    self.helper.1 = number + 1;
                }
            }
        }
        let (number, first) = self.members.since(0).next().expect("it has members");
        self.awaited = number;
        Wait {
            // A member that is not yet due will end the wait without any other worker's help.
            pool: first.home().pool_id().filter(|_| retry_at.is_none()),
            // Any member ends the wait, so a cycle through one matters only if it is the last.
            target: (self.members.len() == 1).then(|| (first.cell().id(), first.info())),
            retry_at,
            ..Wait::default()
        }
    }
}

impl<T> Default for TaskGroup<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Iterator for TaskGroup<T> {
    type Item = (usize, Result<T, JoinError>);

    fn next(&mut self) -> Option<Self::Item> {
        self.join_next()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.len(), Some(self.len()))
    }
}

impl<T> Extend<TaskHandle<T>> for TaskGroup<T> {
    fn extend<I: IntoIterator<Item = TaskHandle<T>>>(&mut self, handles: I) {
        for handle in handles {
            self.push(handle);
        }
    }
}

impl<T> FromIterator<TaskHandle<T>> for TaskGroup<T> {
    fn from_iter<I: IntoIterator<Item = TaskHandle<T>>>(handles: I) -> Self {
        let mut group: Self = Self::new();
        group.extend(handles);
        group
    }
}

impl<T> fmt::Debug for TaskGroup<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TaskGroup")
            .field("len", &self.len())
            .finish_non_exhaustive()
    }
}
