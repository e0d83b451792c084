//! Java's policies, other than the default.

use pool_core::{Decision, RejectionPolicy, Saturation, Task};

/// Runs the task on the submitter's thread, which slows the submitter to the pool's pace.
///
/// The task overtakes queued ones, and hooks do not see it. A panic in a task from `execute`
/// reaches the submitter; one in a task from `submit` reaches its handle.
#[derive(Clone, Copy, Debug, Default)]
pub struct CallerRuns;

/// Drops the new task, and lets the submit succeed.
#[derive(Clone, Copy, Debug, Default)]
pub struct Discard;

/// Drops the oldest queued task to make room for the new one.
///
/// The queue picks the victim: a priority queue gives up the oldest of its least urgent tasks.
/// Where there is none, as in a hand-off queue or among more urgent tasks, the new task is handed
/// back.
#[derive(Clone, Copy, Debug, Default)]
pub struct DiscardOldest;

impl RejectionPolicy for CallerRuns {
    fn decide(&self, task: Task, _: &mut Saturation<'_>) -> Decision {
        Decision::RunHere(task)
    }
}

impl RejectionPolicy for Discard {
    fn decide(&self, task: Task, _: &mut Saturation<'_>) -> Decision {
        Decision::Discard(task)
    }
}

impl RejectionPolicy for DiscardOldest {
    fn decide(&self, task: Task, _: &mut Saturation<'_>) -> Decision {
        Decision::EvictOldest(task)
    }
}
