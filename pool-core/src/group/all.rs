//! Running every task of a batch, with the results in input order.

use std::collections::VecDeque;
use std::time::Duration;

use super::batch::Batch;
use crate::{JoinError, PoolHandle, Reason, Rejected, TaskHandle};

/// How many joins ahead the cache is asked for a cell.
const AHEAD: usize = 12;

/// Handles in input order. Dropping it cancels their tasks.
pub(super) struct InOrder<T>(pub(super) VecDeque<TaskHandle<T>>);

impl PoolHandle {
    /// Runs all the tasks, waits for them, and returns their results in input order. One failure
    /// does not stop the others.
    ///
    /// ```
    /// # fn run(pool: &pool_core::PoolHandle) -> Result<(), Box<dyn std::error::Error>> {
    /// let squares = pool.invoke_all((1..=3).map(|n| move || n * n))?;
    /// assert_eq!(squares.into_iter().collect::<Result<Vec<_>, _>>()?, [1, 4, 9]);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// [`Rejected`] if a task was not accepted. Those before it are cancelled.
    #[track_caller]
    pub fn invoke_all<T: Send + 'static>(
        &self,
        tasks: impl IntoIterator<Item = impl FnOnce() -> T + Send + 'static>,
    ) -> Result<Vec<Result<T, JoinError>>, Rejected> {
        self.invoke_all_timeout(tasks, Duration::MAX)
    }

    /// As [`invoke_all`](Self::invoke_all), for at most `limit`. Tasks that are unfinished by then
    /// are cancelled, and their results say [`Cancelled`](JoinError::Cancelled).
    ///
    /// To keep to the limit it never runs a task on this thread, and it skips the policy and waits
    /// for room instead. Zero submits nothing, and `Duration::MAX` is `invoke_all`.
    ///
    /// # Errors
    ///
    /// As for `invoke_all`. Running out of time is not an error.
    #[track_caller]
    pub fn invoke_all_timeout<T: Send + 'static>(
        &self,
        tasks: impl IntoIterator<Item = impl FnOnce() -> T + Send + 'static>,
        limit: Duration,
    ) -> Result<Vec<Result<T, JoinError>>, Rejected> {
        let batch: Batch<'_> = Batch::new(self, limit);
        let mut handles: InOrder<T> = InOrder(VecDeque::new());
        let mut tasks = tasks.into_iter().fuse();
        let mut unsubmitted: usize = 0;
        while !batch.has_expired()
            && let Some(code) = tasks.next()
        {
            let (task, handle) = batch.make(code);
            match batch.submit(task) {
                Ok(()) => handles.0.push_back(handle),
                Err(rejected) if rejected.reason() == Reason::TimedOut && batch.has_expired() => {
                    unsubmitted += 1;
                }
                Err(rejected) => {
                    // Rust leaks a value that is being returned if a local's destructor panics.
                    drop((tasks, handles));
                    return Err(rejected);
                }
            }
        }
        let mut results: Vec<Result<T, JoinError>> = Vec::with_capacity(handles.0.len());
        while let Some(handle) = handles.0.pop_front() {
            handles.foresee();
            if handle.is_done() || batch.deadline.is_none() {
                results.push(join_or_cancel(handle));
                continue;
            }
            results.push(
                handle
                    .join_timeout(batch.time_left())
                    .unwrap_or_else(|late| {
                        handles.cancel();
                        late.cancel();
                        late.join()
                    }),
            );
        }
        let cancelled = std::iter::repeat_with(|| Err(JoinError::Cancelled));
        results.extend(cancelled.take(unsubmitted + tasks.count()));
        Ok(results)
    }
}

/// Joins a task that no one else can reach, and so must not run after its failure is reported.
#[inline]
pub(super) fn join_or_cancel<T>(mut handle: TaskHandle<T>) -> Result<T, JoinError> {
    if !handle.is_done()
        && let Err(deadlock) = handle.wait_for_exit()
        && handle.cancel()
    {
        return Err(deadlock);
    }
    handle.join()
}

impl<T> InOrder<T> {
    /// Asks the cache for a cell that will soon be joined.
    #[inline]
    fn foresee(&self) {
        self.0.get(AHEAD).inspect(|it| it.cell().prefetch());
    }

    /// Last first, so that a worker that one cancel frees does not start the next task.
    fn cancel(&self) {
        for handle in self.0.iter().rev() {
            handle.cancel();
        }
    }
}

impl<T> Drop for InOrder<T> {
    fn drop(&mut self) {
        self.cancel();
    }
}
