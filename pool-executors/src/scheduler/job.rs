//! What an agenda keeps: a task to run once, or a series.

use std::sync::Arc;

use pool_core::__private::ext::{self, Backlog, Help, Series, Ticket};
use pool_core::{PoolHandle, Task, TaskKey};

use super::Every;
use super::agenda::Agenda;

pub(super) enum Job {
    Once(Ticket),
    Periodic(Box<Periodic>),
}

pub(super) struct Periodic {
    pub(super) series: Series,
    pub(super) every: Every,
    pub(super) due: u64,
}

/// An agenda, as the handle of a series sees it.
pub(super) struct SeriesBacklog(pub(super) Arc<Agenda>);

impl Job {
    #[inline]
    pub(super) fn ticket(&self) -> &Ticket {
        match self {
            Self::Once(ticket) => ticket,
            Self::Periodic(periodic) => periodic.series.ticket(),
        }
    }

    #[inline]
    pub(super) fn into_ticket(self) -> Ticket {
        match self {
            Self::Once(ticket) => ticket,
            Self::Periodic(periodic) => periodic.series.into_ticket(),
        }
    }

    pub(super) fn is_periodic(&self) -> bool {
        matches!(self, Self::Periodic(_))
    }

    pub(super) fn run(self, agenda: &Arc<Agenda>) {
        let mut periodic: Box<Periodic> = match self {
            Self::Once(ticket) => return ext::run(&agenda.pool, ticket.into_task()),
            Self::Periodic(periodic) => periodic,
        };
        let start: u64 = agenda.clock.now();
        let Some(series) = periodic.series.run(&agenda.pool) else {
            return;
        };
        let end: u64 = agenda.clock.now();
        periodic.series = series;
        periodic.due = periodic.every.next(periodic.due, start, end);
        agenda.add_again(periodic.due, end, Self::Periodic(periodic));
    }
}

impl Backlog for SeriesBacklog {
    fn pool(&self) -> &PoolHandle {
        &self.0.pool
    }

    fn remove(&self, key: TaskKey<'_>) -> Option<Task> {
        self.0.remove(key)
    }

    /// Only a free worker can run a series, so a join that leaves the pool none has to fail.
    fn help(&self, _: TaskKey<'_>) -> Help {
        Help::Behind(std::ptr::from_ref(self).addr())
    }
}
