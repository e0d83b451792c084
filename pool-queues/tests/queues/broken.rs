//! The kit catches a queue that breaks any one rule, and names the rule.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;
use std::{mem, thread};

use pool_core::testing::{Checker, Rule, check_queue};
use pool_core::{ConfigError, Task, TaskKey, WorkQueue};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Flaw {
    None,
    WaitsWhenFull,
    DeadlocksInClose,
    PanicsWhenEmpty,
    GivesBackTheOldest,
    DropsTheOldestWhenFull,
    ClearsOnClose,
    RunsOnClose,
    StopsPollingOnClose,
    GivesOutAStandIn,
    ForgetsToCountRemovals,
    NeverLooksEmpty,
    HoldsOneTooMany,
    HoldsOneTooFew,
    ChecksRoomOutsideTheLock,
    IgnoresClose,
    ExceedsAfterClose,
    ChecksClosedOutsideTheLock,
    RemovesTheNewest,
    IgnoresNewCapacity,
    FailsItsOwnCheck,
}

/// A correct queue, but for its flaw.
struct Flawed(Flaw, Mutex<State>);

#[derive(Default)]
struct State {
    tasks: VecDeque<Task>,
    capacity: Option<usize>,
    removed: usize,
    is_closed: bool,
}

impl Flawed {
    fn new(flaw: Flaw) -> Self {
        let state = State {
            capacity: Some(4),
            ..State::default()
        };
        Self(flaw, Mutex::new(state))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.1.lock().unwrap()
    }

    fn is_full(&self, state: &State) -> bool {
        state.capacity.is_some_and(|capacity| match self.0 {
            Flaw::HoldsOneTooMany => state.tasks.len() > capacity,
            Flaw::HoldsOneTooFew => state.tasks.len() + 1 >= capacity,
            _ => state.tasks.len() >= capacity,
        })
    }
}

impl WorkQueue for Flawed {
    fn offer(&self, task: Task) -> Result<(), Task> {
        let mut state = self.state();
        let (mut is_full, mut is_closed) = (self.is_full(&state), state.is_closed);
        if let Flaw::ChecksRoomOutsideTheLock | Flaw::ChecksClosedOutsideTheLock = self.0 {
            drop(state);
            thread::sleep(Duration::from_micros(50));
            state = self.state();
            match self.0 {
                Flaw::ChecksRoomOutsideTheLock => is_closed = state.is_closed,
                _ => is_full = self.is_full(&state),
            }
        }
        match self.0 {
            _ if is_closed => return Err(task),
            _ if !is_full => {}
            Flaw::WaitsWhenFull => loop {
                thread::park();
            },
            Flaw::GivesBackTheOldest => return Err(mem::replace(&mut state.tasks[0], task)),
            Flaw::DropsTheOldestWhenFull => drop(state.tasks.pop_front()),
            _ => return Err(task),
        }
        state.tasks.push_back(task);
        Ok(())
    }

    fn offer_past_bound(&self, task: Task) -> Result<(), Task> {
        let mut state = self.state();
        if state.is_closed && self.0 != Flaw::ExceedsAfterClose {
            return Err(task);
        }
        state.tasks.push_back(task);
        Ok(())
    }

    fn poll(&self) -> Option<Task> {
        let mut state = self.state();
        match self.0 {
            Flaw::PanicsWhenEmpty => Some(state.tasks.pop_front().expect("not empty")),
            Flaw::StopsPollingOnClose if state.is_closed => None,
            Flaw::GivesOutAStandIn => state.tasks.pop_front().map(|it| Task::new(|| it.run())),
            _ => state.tasks.pop_front(),
        }
    }

    fn remove(&self, key: TaskKey<'_>) -> Option<Task> {
        let mut state = self.state();
        let index = state.tasks.iter().position(|task| key.matches(task))?;
        state.removed += 1;
        match self.0 {
            Flaw::RemovesTheNewest => state.tasks.pop_back(),
            _ => state.tasks.remove(index),
        }
    }

    fn close(&self) {
        let mut state = self.state();
        state.is_closed = self.0 != Flaw::IgnoresClose;
        match self.0 {
            Flaw::ClearsOnClose => state.tasks.clear(),
            Flaw::RunsOnClose => state.tasks.drain(..).for_each(Task::run),
            Flaw::DeadlocksInClose => drop(self.state()),
            _ => {}
        }
    }

    fn len(&self) -> usize {
        let state = self.state();
        match self.0 {
            Flaw::ForgetsToCountRemovals => state.tasks.len() + state.removed,
            _ => state.tasks.len(),
        }
    }

    fn is_empty(&self) -> bool {
        self.0 != Flaw::NeverLooksEmpty && self.len() == 0
    }

    fn capacity(&self) -> Option<usize> {
        self.state().capacity
    }

    fn set_capacity(&self, capacity: Option<usize>) -> Result<(), ConfigError> {
        if self.0 != Flaw::IgnoresNewCapacity {
            self.state().capacity = capacity;
        }
        Ok(())
    }

    fn check(&self) -> Result<(), ConfigError> {
        match self.0 {
            Flaw::FailsItsOwnCheck => Err(ConfigError::new("shards", "must be at least 1")),
            _ => Ok(()),
        }
    }
}

#[track_caller]
fn assert_caught(checker: Checker, flaw: Flaw, rule: Rule, detail: &str) {
    let violation = checker
        .check_queue(move || Flawed::new(flaw))
        .expect_err(&format!("{flaw:?}"));
    assert_eq!(violation.rule(), rule, "{flaw:?}: {violation}");
    let message = violation.to_string();
    for part in [&format!("{rule:?}"), &rule.to_string(), detail] {
        assert!(message.contains(part), "{flaw:?}: {message}");
    }
}

#[test]
fn without_a_flaw_the_queue_passes() {
    check_queue(|| Flawed::new(Flaw::None)).unwrap();
}

#[test]
fn each_flaw_is_reported_under_its_rule() {
    let cases = [
        (
            Flaw::PanicsWhenEmpty,
            Rule::NeverPanics,
            "`poll`: not empty",
        ),
        (
            Flaw::GivesBackTheOldest,
            Rule::GivesBackTheSameTask,
            "refused task 4",
        ),
        (Flaw::ClearsOnClose, Rule::LeavesTasksAlone, "Dropped"),
        (Flaw::RunsOnClose, Rule::LeavesTasksAlone, "Ran"),
        (
            Flaw::StopsPollingOnClose,
            Rule::GivesEveryTaskOut,
            "closed queue",
        ),
        (
            Flaw::GivesOutAStandIn,
            Rule::GivesEveryTaskOut,
            "not a task that it was given",
        ),
        (
            Flaw::ForgetsToCountRemovals,
            Rule::CountsItsTasks,
            "after `remove`",
        ),
        (
            Flaw::NeverLooksEmpty,
            Rule::CountsItsTasks,
            "`is_empty` false",
        ),
        (
            Flaw::DropsTheOldestWhenFull,
            Rule::KeepsItsBound,
            "accepted",
        ),
        (
            Flaw::HoldsOneTooMany,
            Rule::KeepsItsBound,
            "accepted a task while it held 4",
        ),
        (
            Flaw::HoldsOneTooFew,
            Rule::KeepsItsBound,
            "refused a task while it held 3",
        ),
        (Flaw::IgnoresClose, Rule::StaysClosed, "accepted"),
        (
            Flaw::ExceedsAfterClose,
            Rule::StaysClosed,
            "`offer_past_bound`",
        ),
        (
            Flaw::RemovesTheNewest,
            Rule::RemovesTheRightTask,
            "asked for task",
        ),
        (Flaw::IgnoresNewCapacity, Rule::ResizesOrRefuses, "Some(4)"),
        (Flaw::FailsItsOwnCheck, Rule::ServesAPool, "shards"),
    ];
    for (flaw, rule, detail) in cases {
        assert_caught(Checker::new(), flaw, rule, detail);
    }
}

#[test]
fn a_bound_that_only_racing_offers_break_is_caught() {
    assert_caught(
        Checker::new(),
        Flaw::ChecksRoomOutsideTheLock,
        Rule::KeepsItsBound,
        "racing",
    );
}

#[test]
fn an_offer_that_slips_past_close_is_caught() {
    let flaw = Flaw::ChecksClosedOutsideTheLock;
    assert_caught(Checker::new(), flaw, Rule::StaysClosed, "got in after");
}

#[test]
fn a_queue_that_hangs_fails_and_the_call_is_named() {
    let checker = Checker::new().patience(Duration::from_secs(2));
    thread::scope(|scope| {
        scope.spawn(|| assert_caught(checker, Flaw::WaitsWhenFull, Rule::NeverWaits, "`offer`"));
        assert_caught(checker, Flaw::DeadlocksInClose, Rule::NeverWaits, "`close`");
    });
}
