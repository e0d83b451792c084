//! The submitter's end of a scoped task.

use std::fmt;
use std::sync::Arc;

use super::owner::Shared;
use crate::sync::Mutex;
use crate::{JoinError, TaskHandle};

/// The result of a task from [`Scope::submit`](crate::Scope::submit).
///
/// The scope waits for the task whatever becomes of the handle. If the handle is dropped, a failure
/// of the task becomes the scope's.
pub struct ScopedHandle<'scope, T> {
    scope: &'scope Shared,
    /// That of the ticket. `None` once joined.
    handle: Option<TaskHandle<()>>,
    /// Apart from the ticket, which may outlive what the value borrows.
    value: Arc<Mutex<Option<T>>>,
}

impl<'scope, T> ScopedHandle<'scope, T> {
    /// As [`TaskHandle::join`].
    ///
    /// # Errors
    ///
    /// [`JoinError`] says why there is no value.
    pub fn join(mut self) -> Result<T, JoinError> {
        self.handle.take().map_or(Ok(()), TaskHandle::join)?;
        // A ticket that was run to no effect had been revoked when the pool terminated.
        self.value.lock().take().ok_or(JoinError::ShutDown)
    }

    /// Whether `join` would return at once.
    pub fn is_done(&self) -> bool {
        self.handle.as_ref().is_none_or(TaskHandle::is_done)
    }

    /// As [`TaskHandle::cancel`]. The scope still waits for a running task's body, and does not
    /// count the cancellation as a failure.
    pub fn cancel(&self) -> bool {
        self.handle.as_ref().is_some_and(TaskHandle::cancel)
    }

    pub(super) fn new(
        scope: &'scope Shared,
        handle: TaskHandle<()>,
        value: Arc<Mutex<Option<T>>>,
    ) -> Self {
        Self {
            scope,
            handle: Some(handle),
            value,
        }
    }
}

impl<T> Drop for ScopedHandle<'_, T> {
    fn drop(&mut self) {
        if let Some(handle) = self.handle.take() {
            self.scope.adopt(handle);
        }
    }
}

impl<T> fmt::Debug for ScopedHandle<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ScopedHandle")
            .field("is_done", &self.is_done())
            .finish_non_exhaustive()
    }
}
