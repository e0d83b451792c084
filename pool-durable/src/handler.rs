//! What a handler is given, and what it gives back.

use std::{cell::Cell, error::Error as StdError, iter};

use serde::{Serialize, de::DeserializeOwned};

use crate::{
    Retry, TaskId, json,
    lifecycle::{Claim, Outcome},
};

/// The run that a handler is called for.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Context {
    /// The task. It is the same on every run, so it serves as an idempotency key.
    pub id: TaskId,
    /// 1, plus the number of earlier runs that failed.
    pub attempt: u32,
    /// How many times in a row a process has died while holding this task.
    pub crashes: u32,
    /// A fencing token that grows with each claim of this task. A system that refuses a token
    /// below the highest it has seen for the task is safe from a run that has lost its claim.
    pub token: u64,
}

/// A handler's error. `?` makes one from any error or string, and the task is then retried.
#[derive(Debug)]
pub struct Failure {
    message: String,
    permanent: bool,
}

impl Failure {
    /// A failure that no retry can mend: the task is dead at once.
    pub fn permanent(error: impl Into<Self>) -> Self {
        Self {
            permanent: true,
            ..error.into()
        }
    }
}

impl<E: Into<Box<dyn StdError + Send + Sync>>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self {
            message: describe(&*error.into()),
            permanent: false,
        }
    }
}

/// An error and its causes on one line.
pub(crate) fn describe(error: &dyn StdError) -> String {
    let causes = iter::successors(error.source(), |&cause| cause.source());
    causes.fold(error.to_string(), |text, cause| format!("{text}: {cause}"))
}

thread_local! {
    static RUNNING: Cell<bool> = const { Cell::new(false) };
}

/// Whether this thread is inside a handler.
pub(crate) fn is_running_here() -> bool {
    RUNNING.try_with(Cell::get).unwrap_or(false)
}

/// Puts the earlier value back, also when the handler panics.
struct Running(bool);

impl Drop for Running {
    fn drop(&mut self) {
        RUNNING.set(self.0);
    }
}

type Erased = dyn Fn(&str, &Context) -> Result<Option<String>, Failure> + Send + Sync;

/// A registered function, from JSON to JSON.
pub(crate) struct Handler {
    pub(crate) retry: Retry,
    function: Box<Erased>,
}

impl Handler {
    pub(crate) fn new<P: DeserializeOwned, R: Serialize>(
        retry: Retry,
        function: impl Fn(P, &Context) -> Result<R, Failure> + Send + Sync + 'static,
    ) -> Self {
        let function: Box<Erased> = Box::new(move |payload, context| {
            let payload: P = serde_json::from_str(payload).map_err(|cause| {
                Failure::permanent(format!("the payload does not decode: {cause}"))
            })?;
            let output: R = function(payload, context)?;
            let json: String = json::encode("output", &output).map_err(Failure::permanent)?;
            Ok(Some(json).filter(|json| json != "null"))
        });
        Self { retry, function }
    }

    pub(crate) fn run(&self, claim: &Claim, payload: &str) -> Outcome {
        let context: Context = Context {
            id: claim.id,
            attempt: claim.attempts.saturating_add(1),
            crashes: claim.crashes,
            token: claim.token.unsigned_abs(),
        };
        let _running: Running = Running(RUNNING.replace(true));
        match (self.function)(payload, &context) {
            Ok(output) => Outcome::Succeeded { output },
            Err(Failure { message, permanent }) => Outcome::Failed {
                error: message,
                retry: if permanent {
                    Retry::attempts(1)
                } else {
                    self.retry
                },
            },
        }
    }
}
