//! Racing the tasks of a batch for the first success.

use std::error::Error;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::TaskGroup;
use super::batch::Batch;
use crate::sync::Mutex;
use crate::unwind::Defer;
use crate::{Canceller, JoinError, PoolHandle, Reason, Rejected};

/// Why [`PoolHandle::invoke_any`] has no value.
#[derive(Debug)]
#[non_exhaustive]
pub enum NoSuccess<E> {
    /// It was given no tasks.
    Empty,
    /// Every task failed. The failures are in input order.
    AllFailed(Vec<Failure<E>>),
    /// The time ran out. It has a failure for each task that was submitted, in input order:
    /// [`Cancelled`](JoinError::Cancelled) for those that were unfinished.
    TimedOut(Vec<Failure<E>>),
    /// A task was not accepted.
    Rejected(Rejected),
}

/// How one task of [`PoolHandle::invoke_any`] failed.
#[derive(Debug)]
pub enum Failure<E> {
    /// It returned this error.
    Returned(E),
    /// It gave no result.
    Lost(JoinError),
}

/// The tasks that a winner has to cancel, or `None` once the race is over.
///
/// The winner does it, because the caller may be busy running a loser.
struct Race(Mutex<Option<Vec<Canceller>>>);

impl PoolHandle {
    /// Runs the tasks until one returns `Ok`, returns that value, and cancels the rest. It stops
    /// submitting as soon as there is a winner.
    ///
    /// ```
    /// # fn ask(mirror: &str) -> std::io::Result<String> { Ok(mirror.into()) }
    /// # fn run(pool: &pool_core::PoolHandle) -> Result<(), Box<dyn std::error::Error>> {
    /// let answer = pool.invoke_any(["east", "west"].map(|mirror| move || ask(mirror)))?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// [`NoSuccess`], which has every task's failure. Unfinished tasks are cancelled then too.
    #[track_caller]
    pub fn invoke_any<T: Send + 'static, E: Send + 'static>(
        &self,
        tasks: impl IntoIterator<Item = impl FnOnce() -> Result<T, E> + Send + 'static>,
    ) -> Result<T, NoSuccess<E>> {
        self.invoke_any_timeout(tasks, Duration::MAX)
    }

    /// As [`invoke_any`](Self::invoke_any), for at most `limit`.
    ///
    /// To keep to the limit it never runs a task on this thread, and it skips the policy and waits
    /// for room instead. Zero submits one task and looks once, and `Duration::MAX` is `invoke_any`.
    ///
    /// # Errors
    ///
    /// As for `invoke_any`, or [`NoSuccess::TimedOut`].
    #[track_caller]
    pub fn invoke_any_timeout<T: Send + 'static, E: Send + 'static>(
        &self,
        tasks: impl IntoIterator<Item = impl FnOnce() -> Result<T, E> + Send + 'static>,
        limit: Duration,
    ) -> Result<T, NoSuccess<E>> {
        let batch: Batch<'_> = Batch::new(self, limit);
        let race: Arc<Race> = Arc::new(Race(Mutex::new(Some(Vec::new()))));
        let _end = Defer(|| race.end(None));
        let mut group: TaskGroup<Result<T, E>> = TaskGroup::new();
        let mut rejection: Option<Rejected> = None;
        let mut has_timed_out: bool = false;
        for (index, code) in tasks.into_iter().enumerate() {
            if index > 0 && batch.has_expired() {
                has_timed_out = true;
                break;
            }
            let shared: Arc<Race> = Arc::clone(&race);
            let (task, handle) = batch.make(move || code().inspect(|_| shared.end(Some(index))));
            if !race.enter(handle.canceller()) {
                break;
            }
            match batch.submit(task) {
                Ok(()) => _ = group.push(handle),
                Err(rejected) => {
                    has_timed_out = rejected.reason() == Reason::TimedOut && batch.has_expired();
                    rejection = Some(rejected);
                    break;
                }
            }
        }
        if rejection.is_some() {
            race.end(None);
        }
        let mut failures: Vec<(usize, Failure<E>)> = Vec::new();
        while !group.is_empty() {
            match group.join_next_timeout(batch.time_left()) {
                Some((_, Ok(Ok(value)))) => {
                    // Rust leaks a value that is being returned if a local's destructor panics.
                    drop((failures, rejection, group));
                    return Ok(value);
                }
                Some((index, Ok(Err(error)))) => failures.push((index, Failure::Returned(error))),
                Some((index, Err(error))) => failures.push((index, Failure::Lost(error))),
                None => {
                    has_timed_out = true;
                    group.cancel_all();
                }
            }
        }
        failures.sort_by_key(|(index, _)| *index);
        let failures: Vec<Failure<E>> = failures.into_iter().map(|(_, it)| it).collect();
        Err(match rejection {
            _ if has_timed_out => NoSuccess::TimedOut(failures),
            Some(rejected) => NoSuccess::Rejected(rejected),
            None if failures.is_empty() => NoSuccess::Empty,
            None => NoSuccess::AllFailed(failures),
        })
    }
}

impl Race {
    /// Says whether the race is still on.
    fn enter(&self, task: Canceller) -> bool {
        self.0.lock().as_mut().map(|all| all.push(task)).is_some()
    }

    fn end(&self, winner: Option<usize>) {
        let tasks: Vec<Canceller> = self.0.lock().take().unwrap_or_default();
        // Last first, so that a worker that one cancel frees does not start the next task.
        for (index, task) in tasks.iter().enumerate().rev() {
            if Some(index) != winner {
                task.cancel();
            }
        }
    }
}

impl<E: fmt::Display> fmt::Display for NoSuccess<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        /// A message lists no more failures than this.
        const SHOWN: usize = 8;

        let (headline, failures): (&str, &[Failure<E>]) = match self {
            Self::Empty => return f.write_str("invoke_any needs at least one task"),
            Self::Rejected(rejected) => return rejected.fmt(f),
            Self::AllFailed(failures) => ("every task failed", failures),
            Self::TimedOut(failures) => ("no task succeeded in time", failures),
        };
        f.write_str(headline)?;
        for (index, failure) in failures.iter().enumerate().take(SHOWN) {
            write!(f, "; task {index}: {failure}")?;
        }
        match failures.len().saturating_sub(SHOWN) {
            0 => Ok(()),
            more => write!(f, "; and {more} more"),
        }
    }
}

impl<E: fmt::Debug + fmt::Display> Error for NoSuccess<E> {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        match self {
            Self::Rejected(rejected) => rejected.source(),
            _ => None,
        }
    }
}

impl<E: fmt::Display> fmt::Display for Failure<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Returned(error) => error.fmt(f),
            Self::Lost(error) => error.fmt(f),
        }
    }
}

impl<E: fmt::Debug + fmt::Display> Error for Failure<E> {}
