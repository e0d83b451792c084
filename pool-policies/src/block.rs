//! Back-pressure.

use std::time::Duration;

use pool_core::{Decision, Reason, RejectionPolicy, Saturation, Task};

/// Makes the submitter wait for room. A freed slot goes to whoever is quickest, not in turn.
///
/// Shutdown ends the wait and hands the task back. A worker that submits to its own pool waits too,
/// unless every other worker is also waiting for this pool; then it gets
/// [`WouldDeadlock`](Reason::WouldDeadlock). Async code should call
/// [`submit_async`](pool_core::PoolHandle::submit_async), which does not block its thread.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct Block {
    limit: Option<Duration>,
    exceeds: bool,
}

impl Block {
    /// Waits for as long as it takes.
    pub const fn new() -> Self {
        Self {
            limit: None,
            exceeds: false,
        }
    }

    /// Waits at most `limit`, and then fails with [`TimedOut`](Reason::TimedOut). Zero tries once
    /// more, and `Duration::MAX` is no limit.
    pub const fn timeout(limit: Duration) -> Self {
        Self {
            limit: Some(limit),
            exceeds: false,
        }
    }

    /// Where a worker's wait would deadlock, queues its task past the bound instead, so that
    /// recursive work does not fail only on large inputs. The presets do this.
    pub const fn exceed_on_deadlock(mut self) -> Self {
        self.exceeds = true;
        self
    }
}

impl RejectionPolicy for Block {
    fn decide(&self, task: Task, saturation: &mut Saturation<'_>) -> Decision {
        let limit: Option<Duration> = self.limit;
        if !self.exceeds {
            return Decision::Wait { task, limit };
        }
        // Past the bound already, the workers would only take turns to stall.
        let task: Task = match saturation.is_past_bound() {
            true => match saturation.attempt(Decision::Exceed(task)) {
                Ok(()) => return Decision::Taken,
                Err(task) => task,
            },
            false => task,
        };
        match saturation.attempt(Decision::Wait { task, limit }) {
            Ok(()) => Decision::Taken,
            Err(task) if saturation.reason() == Reason::WouldDeadlock => Decision::Exceed(task),
            Err(task) => Decision::Reject(task),
        }
    }
}
