//! What becomes of a claimed task. Every way out of `running` is decided here, for both stores.

use std::time::Duration;

use crate::{Retry, State, TaskId};

/// A task is set aside when this many processes in a row have died holding it.
const CRASH_LIMIT: u32 = 3;
const ERRORS_KEPT: usize = 10;
const ERROR_CHARS_KEPT: usize = 2_000;

/// The right to run a task and record the result, for as long as `token` is the row's.
#[derive(Clone, Debug)]
pub(crate) struct Claim {
    pub(crate) id: TaskId,
    pub(crate) token: i64,
    pub(crate) attempts: u32,
    pub(crate) crashes: u32,
    pub(crate) errors: Vec<String>,
}

/// How a claim ended.
#[derive(Debug)]
pub(crate) enum Outcome {
    Succeeded {
        output: Option<String>,
    },
    Failed {
        error: String,
        retry: Retry,
    },
    /// The handler did not run, or stopped because it was asked to.
    Released,
    /// The claim's process died.
    Crashed,
}

/// The row's new values. A store writes them only if the claim is still held.
#[derive(Debug)]
pub(crate) struct Change {
    pub(crate) id: TaskId,
    pub(crate) token: i64,
    pub(crate) state: State,
    pub(crate) delay: Duration,
    pub(crate) attempts: u32,
    pub(crate) crashes: u32,
    pub(crate) output: Option<String>,
    /// A JSON array, in which NUL is escaped; `None` keeps the row's errors.
    pub(crate) errors: Option<String>,
}

/// Whether one more crash would set the task aside. It then runs with no other task, so that the
/// crash cannot be a neighbour's.
pub(crate) fn must_run_alone(crashes: u32) -> bool {
    crashes >= CRASH_LIMIT - 1
}

impl Claim {
    pub(crate) fn key(&self) -> (TaskId, i64) {
        (self.id, self.token)
    }

    pub(crate) fn end(&self, outcome: Outcome) -> Change {
        // A run that reaches its end clears the task of the crashes before it.
        let ran: Change = Change {
            id: self.id,
            token: self.token,
            state: State::Done,
            delay: Duration::ZERO,
            attempts: self.attempts.saturating_add(1),
            crashes: 0,
            output: None,
            errors: None,
        };
        let unrun = |state: State, crashes: u32, errors: Option<String>| Change {
            state,
            attempts: self.attempts,
            crashes,
            output: None,
            errors,
            ..ran
        };
        match outcome {
            Outcome::Succeeded { output } => Change { output, ..ran },
            Outcome::Failed { error, retry } => {
                let wait: Option<Duration> = retry.wait_after(ran.attempts);
                Change {
                    state: wait.map_or(State::Dead, State::waiting),
                    delay: wait.unwrap_or_default(),
                    errors: Some(self.errors_with(&error)),
                    ..ran
                }
            }
            Outcome::Released if self.crashes == 0 => unrun(State::Ready, 0, None),
            Outcome::Released => unrun(State::Interrupted, self.crashes, None),
            Outcome::Crashed if must_run_alone(self.crashes) => {
                let error: String = format!("set aside: its process died {CRASH_LIMIT} times");
                unrun(State::Dead, CRASH_LIMIT, Some(self.errors_with(&error)))
            }
            Outcome::Crashed => unrun(State::Interrupted, self.crashes + 1, None),
        }
    }

    fn errors_with(&self, error: &str) -> String {
        let newest: String = error.chars().take(ERROR_CHARS_KEPT).collect();
        let dropped: usize = self.errors.len().saturating_sub(ERRORS_KEPT - 1);
        let kept = self.errors[dropped..].iter().cloned().chain([newest]);
        serde_json::Value::from_iter(kept).to_string()
    }
}

impl Change {
    pub(crate) fn key(&self) -> (TaskId, i64) {
        (self.id, self.token)
    }
}
