//! Code that runs many times behind one handle.
//!
//! The handle belongs to a task that owns the code, so whatever drops that task frees the captures.
//! Each run claims the task, lends the code to a task of its own, which is the one that hooks and
//! stats see, and releases the claim. Only after the last run is the handle's task itself run, to
//! pass on the value or the panic.

use std::fmt;
use std::panic::resume_unwind;
use std::sync::{Arc, Weak};

use super::{Backlog, Ticket};
use crate::context::{self, Role};
use crate::sync::{self, Mutex};
use crate::task::Home;
use crate::task::cell::{CellRef, Claim};
use crate::task::state::Fate;
use crate::unwind::Payload;
use crate::{JoinError, PoolHandle, Rejected, Task, TaskBuilder, TaskHandle};

/// Code to run again and again, until it returns `Some`, panics, or its handle is cancelled.
pub struct Series {
    ticket: Ticket,
    code: Weak<dyn Repeat>,
}

enum Stage<F, T> {
    Waiting(F),
    Lent,
    Ended(Result<T, Payload>),
}

trait Repeat: Send + Sync {
    /// Runs the code for the series whose task is `cell`, and says whether there is more to do.
    fn run(&self, pool: &PoolHandle, cell: CellRef) -> bool;
}

impl Series {
    /// Makes a series with the builder's options. Its handle will look for it in `backlog`.
    ///
    /// # Errors
    ///
    /// If it has a deadline and the pool's timer cannot start.
    pub fn new<T, F>(
        options: TaskBuilder<'_>,
        backlog: Arc<dyn Backlog>,
        code: F,
    ) -> Result<(Self, TaskHandle<T>), Rejected>
    where
        T: Send + 'static,
        F: FnMut() -> Option<T> + Send + 'static,
    {
        let stage: Arc<Mutex<Stage<F, T>>> = Arc::new(Mutex::new(Stage::Waiting(code)));
        let code: Weak<Mutex<Stage<F, T>>> = Arc::downgrade(&stage);
        let conclude = move || {
            let stage: Stage<F, T> = std::mem::replace(&mut *stage.lock(), Stage::Lent);
            match stage {
                Stage::Ended(Ok(value)) => value,
                Stage::Ended(Err(payload)) => resume_unwind(payload),
                // It was handed back unstarted, and is being run by whoever got it. There is no
                // handle, so the unwinding is seen by no one and only stands in for a value.
                Stage::Waiting(mut code) => code().unwrap_or_else(|| resume_unwind(Box::new(()))),
                Stage::Lent => unreachable!("a run gives the code back or ends the series"),
            }
        };
        let (task, handle) = super::task_with_handle(options, backlog, conclude)?;
        let ticket: Ticket = Ticket::new(task);
        Ok((Self { ticket, code }, handle))
    }

    /// Runs the code once, as [`run`](super::run) would. Gives the series back unless it has ended.
    pub fn run(self, pool: &PoolHandle) -> Option<Self> {
        let Self { ticket, code } = self.unless_expired()?;
        let cell: CellRef = ticket.0.cell().clone();
        let mut claim: Claim = ticket.0.claim()?;
        if !code.upgrade().is_some_and(|code| code.run(pool, cell)) {
            claim.run();
            claim.finish();
            return None;
        }
        let released = claim.release().map_err(|it| it.abandon(Fate::Cancelled));
        let ticket: Ticket = Ticket(released.ok()?);
        // A deadline that came during the run found the task claimed, and only signalled it.
        Self { ticket, code }.unless_expired()
    }

    /// The task that the handle belongs to.
    pub fn ticket(&self) -> &Ticket {
        &self.ticket
    }

    /// Ends the series. Running what is left runs the code once.
    pub fn into_ticket(self) -> Ticket {
        self.ticket
    }

    fn unless_expired(self) -> Option<Self> {
        if sync::has_passed(self.ticket.info().deadline()) {
            self.ticket.into_task().abandon(Fate::Expired);
            return None;
        }
        Some(self)
    }
}

impl<T, F> Repeat for Mutex<Stage<F, T>>
where
    T: Send + 'static,
    F: FnMut() -> Option<T> + Send + 'static,
{
    fn run(&self, pool: &PoolHandle, cell: CellRef) -> bool {
        let Stage::Waiting(mut code) = std::mem::replace(&mut *self.lock(), Stage::Lent) else {
            unreachable!("runs do not overlap, and none follows the last")
        };
        // The deadline stays with the series, whose cancel signal the run takes for its own.
        let mut options: TaskBuilder<'_> =
            TaskBuilder::new(pool, cell.info.site()).priority(cell.info.priority());
        if let Some(name) = cell.info.name() {
            options = options.name(name.to_owned());
        }
        let once = move || match context::enter(Role::Task(&cell), &mut code) {
            Some(value) => Stage::Ended(Ok(value)),
            None => Stage::Waiting(code),
        };
        let (task, handle) = Task::shared(once, options.into_info(), Home::NOWHERE);
        super::run(pool, task);
        let stage: Stage<F, T> = handle.join().unwrap_or_else(|error| match error {
            JoinError::Panicked(panic) => Stage::Ended(Err(panic.into_payload())),
            _ => unreachable!("no one else can reach the run"),
        });
        let goes_on: bool = matches!(stage, Stage::Waiting(_));
        *self.lock() = stage;
        goes_on
    }
}

impl fmt::Debug for Series {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Series").field(self.ticket.info()).finish()
    }
}
