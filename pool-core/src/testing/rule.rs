//! The rules, and the error that names one.

use std::fmt;

/// A rule of a plug-in's contract. It displays as a sentence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Rule {
    /// No method of a queue or a policy panics.
    NeverPanics,
    /// A task that is given back is the one that was passed in, and has not run.
    GivesBackTheSameTask,
    /// No method of a queue waits for another call.
    NeverWaits,
    /// A queue neither runs nor drops a task.
    LeavesTasksAlone,
    /// Each task that a queue accepted comes out, also after `close`.
    GivesEveryTaskOut,
    /// `len` and `is_empty` count the tasks that a queue holds.
    CountsItsTasks,
    /// An open queue accepts a task if, and only if, it holds fewer than its `capacity`.
    KeepsItsBound,
    /// Once `close` has returned, no task enters a queue.
    StaysClosed,
    /// `remove` takes out the task that was asked for, or none.
    RemovesTheRightTask,
    /// `set_capacity` takes effect, or fails and changes nothing.
    ResizesOrRefuses,
    /// A queue passes its own `check`, and a pool can run on it.
    ServesAPool,
    /// A policy returns once the pool has room or is shut down.
    Returns,
    /// A policy does not make a pool's only worker wait for itself.
    SparesTheWorker,
    /// A policy can be called again by a task that it is running.
    IsReentrant,
    /// A policy drops a task only by deciding to discard it.
    NoSilentLoss,
    /// A task that a policy has taken is run or dropped, at the latest when the policy is dropped.
    LeaksNoTask,
    /// A policy's `tracks_tasks` always gives the same answer.
    TracksSteadily,
}

/// A plug-in broke a rule. Its message names the rule and says what was seen.
#[derive(Clone, thiserror::Error)]
#[error("broken rule {rule:?} ({rule}): {seen}")]
pub struct Violation {
    rule: Rule,
    seen: String,
}

impl Violation {
    /// The rule that was broken.
    pub fn rule(&self) -> Rule {
        self.rule
    }
}

impl Rule {
    pub(super) fn broken(self, seen: impl fmt::Display) -> Violation {
        let seen: String = seen.to_string();
        Violation { rule: self, seen }
    }
}

/// Returns a [`Violation`] of the rule unless the condition holds.
macro_rules! require {
    ($condition:expr, $rule:ident, $($seen:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::testing::Rule::$rule.broken(format_args!($($seen)+)));
        }
    };
}
pub(super) use require;

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::NeverPanics => "no method panics",
            Self::GivesBackTheSameTask => "the task given back is the one passed in, unrun",
            Self::NeverWaits => "no method of a queue waits for another call",
            Self::LeavesTasksAlone => "a queue neither runs nor drops a task",
            Self::GivesEveryTaskOut => "each accepted task comes out, also after `close`",
            Self::CountsItsTasks => "`len` and `is_empty` count the tasks held",
            Self::KeepsItsBound => "an open queue refuses exactly when it is at its `capacity`",
            Self::StaysClosed => "no task enters once `close` has returned",
            Self::RemovesTheRightTask => "`remove` takes out the task asked for, or none",
            Self::ResizesOrRefuses => "`set_capacity` takes effect, or fails and changes nothing",
            Self::ServesAPool => "a pool can be built on the queue, and runs its tasks",
            Self::Returns => "a policy returns once the pool has room or is shut down",
            Self::SparesTheWorker => "a policy does not make the only worker wait for itself",
            Self::IsReentrant => "a task that a policy runs can call the policy again",
            Self::NoSilentLoss => "a policy drops a task only through `Decision::Discard`",
            Self::LeaksNoTask => "a task that was taken is run or dropped in the end",
            Self::TracksSteadily => "`tracks_tasks` always gives the same answer",
        })
    }
}

/// As `Display`, since this is what a test that unwraps or returns the error prints.
impl fmt::Debug for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
