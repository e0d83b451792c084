//! Tasks as they are read back.

use std::{
    collections::BTreeMap,
    fmt,
    str::FromStr,
    time::{Duration, SystemTime},
};

use serde::de::DeserializeOwned;

use crate::{Error, ErrorKind, TaskId, error::Result};

/// Where a task is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum State {
    /// Waiting out a delay or a retry's backoff.
    Scheduled,
    /// Waiting for a runner.
    Ready,
    /// Its process died while holding it. Each runner re-runs such tasks one at a time.
    Interrupted,
    /// Claimed by a runner: in its pool's queue, or running.
    Running,
    /// Its handler succeeded.
    Done,
    /// Out of attempts, failed for good, or set aside after three crashes.
    Dead,
    /// Cancelled before it finished.
    Cancelled,
}

/// A stored task.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Record {
    /// The task's number.
    pub id: TaskId,
    /// The name of its [`Kind`](crate::Kind).
    pub kind: String,
    /// Its unique key.
    pub key: Option<String>,
    /// Its payload, as JSON.
    pub payload: String,
    /// Its priority.
    pub priority: i32,
    /// Its state.
    pub state: State,
    /// When it entered that state or, if it is scheduled, when it is due.
    pub state_at: SystemTime,
    /// When it was submitted.
    pub created_at: SystemTime,
    /// How many runs have ended in success or failure.
    pub attempts: u32,
    /// How many times in a row a process has died while holding it.
    pub crashes: u32,
    /// The fencing token of its latest claim; 0 if it was never claimed.
    pub token: u64,
    /// The name of the runner that holds it.
    pub runner: Option<String>,
    /// What its handler returned, as JSON; `None` for `()`.
    pub output: Option<String>,
    /// Its last ten errors, oldest first.
    pub errors: Vec<String>,
}

/// How many tasks are in each state. Every state has an entry.
pub type Counts = BTreeMap<State, u64>;

/// Which tasks [`Queue::list`](crate::Queue::list) returns.
#[derive(Clone, Debug)]
pub struct Filter {
    /// Only tasks in this state.
    pub state: Option<State>,
    /// Only tasks of this kind.
    pub kind: Option<String>,
    /// Only tasks with a higher id: pass the last id of one page to get the next.
    pub after: Option<TaskId>,
    /// At most this many. The default is 100.
    pub limit: u32,
}

impl State {
    /// Every state, in the order of a task's life.
    pub const ALL: [Self; 7] = [
        Self::Scheduled,
        Self::Ready,
        Self::Interrupted,
        Self::Running,
        Self::Done,
        Self::Dead,
        Self::Cancelled,
    ];

    /// Whether the task is done, dead or cancelled.
    pub fn is_finished(self) -> bool {
        matches!(self, Self::Done | Self::Dead | Self::Cancelled)
    }

    /// The name that the database and the command line use.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Scheduled => "scheduled",
            Self::Ready => "ready",
            Self::Interrupted => "interrupted",
            Self::Running => "running",
            Self::Done => "done",
            Self::Dead => "dead",
            Self::Cancelled => "cancelled",
        }
    }

    /// The state of a task that may run after `delay`.
    pub(crate) fn waiting(delay: Duration) -> Self {
        if delay.is_zero() {
            Self::Ready
        } else {
            Self::Scheduled
        }
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl FromStr for State {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let state: Option<Self> = Self::ALL.into_iter().find(|state| state.as_str() == name);
        state.ok_or_else(|| {
            let known: String = Self::ALL.map(Self::as_str).join(", ");
            Error::invalid(format!("{name:?} is not a state ({known})"))
        })
    }
}

impl Record {
    /// Decodes what the handler returned. Fails unless the task is done.
    pub fn output<R: DeserializeOwned>(&self) -> Result<R> {
        if self.state != State::Done {
            return Err(self.wrong_state("done"));
        }
        serde_json::from_str(self.output.as_deref().unwrap_or("null")).map_err(|cause| {
            Error::invalid(format!(
                "task {}'s output does not decode: {cause}",
                self.id
            ))
        })
    }

    pub(crate) fn wrong_state(&self, wanted: &str) -> Error {
        let mut message: String = format!("task {} is {}, not {wanted}", self.id, self.state);
        if let (State::Dead, Some(error)) = (self.state, self.errors.last()) {
            message = format!("{message}: {error}");
        }
        Error::new(ErrorKind::WrongState, message)
    }
}

impl Default for Filter {
    fn default() -> Self {
        Self {
            state: None,
            kind: None,
            after: None,
            limit: 100,
        }
    }
}
