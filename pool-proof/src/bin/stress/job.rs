//! The tasks of the soak, which write their own lines in the ledger.

use std::cell::Cell;
use std::thread;
use std::time::Duration;

use pool_executors::{JoinError, Task, cancel};

use crate::faults::{self, Fault};
use crate::ledger::{self, Id, Mark};
use crate::ops::{self, Op, Origin};
use crate::plan::Plan;
use crate::round::Round;
use crate::turns::{Taken, Turn};
use crate::watch::{ensure, fail};

thread_local! {
    /// The next job that this thread runs or drops is one that the pool gave back.
    static IS_RECOVERING: Cell<bool> = const { Cell::new(false) };
}

/// What a task captures.
pub(crate) struct Job {
    pub(crate) id: Id,
    act: Act,
    on_drop: OnDrop,
    /// Its place, where it has been promised an order.
    pub(crate) turn: Option<Turn>,
    /// No task was running where this was submitted, so any signal it sees must be its own.
    pub(crate) is_root: bool,
}

/// What a task returns.
pub(crate) struct Value(Id, OnDrop);

#[derive(Clone, Copy)]
pub(crate) enum Act {
    Nothing,
    Yield,
    Nap,
    Panic,
    /// Sleeps until it gets the cancel signal.
    AwaitSignal,
    /// Uses the pool, down to this many generations of children.
    Parent(u8),
    /// Uses its worker's own state.
    UseLocal,
    /// Carries out the round's ending.
    End,
}

#[derive(Clone, Copy)]
enum OnDrop {
    Nothing,
    Panic,
    Reenter,
}

/// Runs or drops a task that the pool gave back, to learn which one it is.
pub(crate) fn recover(task: Task) {
    IS_RECOVERING.set(true);
    faults::shielded(|| {
        if fastrand::bool() {
            task.run()
        } else {
            drop(task)
        }
    });
    IS_RECOVERING.set(false);
}

pub(crate) fn is_recovering() -> bool {
    IS_RECOVERING.get()
}

/// As [`record`], for a wait that a task may have made.
pub(crate) fn record_for(origin: Origin, id: Id, outcome: Result<Value, JoinError>) {
    // Only a promised order keeps a worker from running the task that it waits for.
    let has_order = |plan: &Plan| plan.is_ordered || plan.ops.contains(&Op::Lane);
    match outcome {
        Err(JoinError::Deadlock(_))
            if origin == Origin::Task && has_order(&Round::current().plan) =>
        {
            id.mark(Mark::Unread);
        }
        outcome => record(id, outcome),
    }
}

/// Writes down what a handle said.
pub(crate) fn record(id: Id, outcome: Result<Value, JoinError>) {
    id.mark(match &outcome {
        Ok(Value(of, _)) => {
            ensure!(*of == id, "{} got the value of {}", id.read(), of.read());
            Mark::SaidValue
        }
        Err(JoinError::Panicked(_)) => Mark::SaidPanicked,
        Err(JoinError::Cancelled) => Mark::SaidCancelled,
        Err(JoinError::Discarded) => Mark::SaidDiscarded,
        Err(JoinError::ShutDown) => Mark::SaidShutDown,
        Err(JoinError::Expired) => Mark::SaidExpired,
        Err(error) => fail!("{}: {error}", id.read()),
    });
    faults::shielded(|| drop(outcome));
}

impl Job {
    pub(crate) fn new(round: &Round, act: Act) -> Self {
        let on_drop: OnDrop = if round.strikes(Fault::DropPanic) {
            OnDrop::Panic
        } else if round.strikes(Fault::Reentry) {
            OnDrop::Reenter
        } else {
            OnDrop::Nothing
        };
        Self {
            id: ledger::issue(),
            act: match act {
                Act::Nothing if round.strikes(Fault::TaskPanic) => Act::Panic,
                act => act,
            },
            on_drop,
            turn: None,
            is_root: false,
        }
    }

    /// The body of a task without a handle.
    pub(crate) fn work(self) {
        self.work_around(|| {});
    }

    /// As [`work`](Self::work), with `more` as part of the body.
    pub(crate) fn work_around(self, more: impl FnOnce()) {
        if IS_RECOVERING.get() {
            return;
        }
        let id: Id = self.id;
        id.mark(Mark::Ran);
        if self.is_root && cancel::is_requested() {
            id.mark(Mark::Signalled);
        }
        let turn: Option<Taken> = self.turn.map(|turn| turn.take(id));
        more();
        match self.act {
            Act::Nothing => {}
            Act::Yield => thread::yield_now(),
            Act::Nap => _ = cancel::sleep(Duration::from_micros(50)),
            Act::Panic => faults::explode(),
            Act::AwaitSignal => _ = cancel::sleep(Duration::MAX),
            Act::Parent(depth) => ops::raise_children(&Round::current(), depth),
            Act::UseLocal => Round::current().local.with(|local| local.lend()),
            Act::End => Round::current().end(),
        }
        drop(turn);
        drop(self);
        id.mark(Mark::Finished);
    }

    /// The body of a task with a handle.
    pub(crate) fn run(mut self) -> Value {
        let id: Id = self.id;
        // Half of the faults move from the captures to the value.
        let on_drop: OnDrop = match id.0 % 2 {
            0 => std::mem::replace(&mut self.on_drop, OnDrop::Nothing),
            _ => OnDrop::Nothing,
        };
        self.work();
        id.mark(Mark::ValueMade);
        Value(id, on_drop)
    }
}

impl OnDrop {
    fn happen(self) {
        match self {
            Self::Panic if !thread::panicking() => faults::explode(),
            Self::Reenter => faults::reenter(),
            Self::Nothing | Self::Panic => {}
        }
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        if IS_RECOVERING.replace(false) {
            self.id.mark(Mark::Recovered);
        }
        self.id.mark(Mark::Dropped);
        self.on_drop.happen();
    }
}

impl Drop for Value {
    fn drop(&mut self) {
        self.0.mark(Mark::ValueDropped);
        self.1.happen();
    }
}
