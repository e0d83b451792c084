//! The tasks of the soak, which write their own lines in the ledger.

use std::cell::Cell;
use std::thread;
use std::time::Duration;

use pool_executors::{JoinError, Task, cancel};

use crate::faults::{self, Fault};
use crate::ledger::{self, Id, Mark};
use crate::round::Round;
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
    /// The submitter, where the pool has promised to keep its tasks in order.
    pub(crate) in_order_of: Option<u8>,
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
        // A task that joins its child would have it overtake.
        Err(JoinError::Deadlock(_)) if Round::current().plan.is_ordered => Mark::Unread,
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
            in_order_of: None,
            is_root: false,
        }
    }

    /// The body of a task without a handle.
    pub(crate) fn work(self) {
        if IS_RECOVERING.get() {
            return;
        }
        let id: Id = self.id;
        id.mark(Mark::Ran);
        if self.is_root && cancel::is_requested() {
            id.mark(Mark::Signalled);
        }
        if let Some(submitter) = self.in_order_of {
            Round::current().check_turn(submitter, id);
        }
        match self.act {
            Act::Nothing => {}
            Act::Yield => thread::yield_now(),
            Act::Nap => _ = cancel::sleep(Duration::from_micros(50)),
            Act::Panic => faults::explode(),
            Act::AwaitSignal => _ = cancel::sleep(Duration::MAX),
            Act::Parent(depth) => crate::ops::raise_children(&Round::current(), depth),
            Act::End => Round::current().end(),
        }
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
