//! Waiting for a task, and running it instead when the waiter is one of its pool's workers.

use std::task::Waker;
use std::time::{Duration, Instant};

use super::cell::CellRef;
use super::state::Snapshot;
use super::{Home, TaskKey};
use crate::engine::Worker;
use crate::ext::Help;
use crate::wait::{self, Interruption, Obstacle, Step, Wait};
use crate::{context, sync};

/// How many joined tasks a worker will run inside one another.
///
/// A join past this depth waits for another worker, and fails with
/// [`JoinError::Deadlock`](crate::JoinError::Deadlock) if every other worker is waiting too.
pub const MAX_INLINE_DEPTH: usize = 128;

/// The head start that a joiner gives the workers, for each task that it has yet to join.
const LEAD: Duration = Duration::from_nanos(20);

#[derive(Clone, Copy)]
pub(crate) enum Goal {
    /// The handle has its answer.
    Settled,
    /// The closure has ended and been dropped.
    Finished,
}

impl Goal {
    fn is_met(self, state: Snapshot) -> bool {
        match self {
            Self::Settled => state.is_settled(),
            Self::Finished => state.is_finished(),
        }
    }
}

/// `followers` is the number of tasks that this thread has submitted since, and may join next.
pub(crate) fn wait(
    cell: &CellRef,
    home: &Home,
    goal: Goal,
    deadline: Option<Instant>,
    followers: usize,
) -> Result<(), Interruption> {
    // A timed wait must not overrun by a whole task, and cannot be part of a deadlock.
    let prepare = || match deadline {
        Some(_) => Wait::default(),
        None => help(cell, home),
    };
    prepare();
    let is_met = || goal.is_met(cell.state());
    if is_met() {
        return Ok(());
    }
    if sync::has_passed(deadline) {
        return Err(Interruption::TimedOut);
    }
    // Right behind a worker, a joiner takes each cell from its cache just as it is needed there.
    if followers >= 16 {
        sync::dally(LEAD * followers.min(256) as u32);
    }
    if wait::spin_as_guest(is_met) {
        return Ok(());
    }
    wait::block(deadline, |waker: &Waker| {
        let wait: Wait<'_> = prepare();
        match is_met() || goal.is_met(cell.register(waker)) {
            true => Step::Done(()),
            false => Step::Wait(wait),
        }
    })
}

/// Runs the task here if this thread should. Returns what is left to wait for, if it is not done.
pub(crate) fn help<'a>(cell: &'a CellRef, home: &'a Home) -> Wait<'a> {
    let mut wait: Wait<'a> = Wait {
        pool: home.pool_id(),
        target: Some((cell.id(), &cell.info)),
        ..Wait::default()
    };
    if let Some(pool) = wait.pool {
        context::with_worker_in(pool, |worker| {
            while !cell.state().is_claimed() && try_inline(worker, cell, home, &mut wait) {}
        });
    }
    wait
}

/// Returns whether to look at the task again. If not, notes in `wait` what is in the way.
fn try_inline<'a>(
    worker: &Worker<'_>,
    cell: &'a CellRef,
    home: &Home,
    wait: &mut Wait<'a>,
) -> bool {
    if !worker.may_nest() {
        wait.obstacle = Some(Obstacle::Depth);
        return false;
    }
    let help: Help = match home {
        Home::Backlog(backlog) => backlog.help(TaskKey(cell)),
        _ if worker.engine.ordered => Help::Behind(worker.engine.id()),
        _ => Help::RunIt,
    };
    match help {
        // A stopped pool starts nothing more: `shutdown_now` is about to settle the task.
        Help::RunIt if worker.engine.ctl.load().is_stopped() && !worker.engine.hands_off() => {
            return false;
        }
        Help::RunIt => {
            if let Some(claim) = cell.claim() {
                crate::unwind::contain(|| home.remove(cell));
                worker.run_joined(claim);
            }
        }
        Help::AskAgain => {}
        Help::NotBefore(time) => {
            wait.retry_at = time;
            wait.pool = None;
            return false;
        }
        Help::Behind(token) => {
            wait.target = Some((token, &cell.info));
            wait.obstacle = Some(Obstacle::Order);
            return false;
        }
    }
    true
}
