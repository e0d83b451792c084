//! The pool's one timer thread, which fires even when every worker is stuck.

use std::collections::BTreeMap;
use std::fmt;
use std::io;
use std::sync::Arc;
use std::time::Instant;

use super::Engine;
use crate::sync::{self, Mutex, Thread};
use crate::{Canceller, RunState, unwind};

/// What an alarm does.
pub(crate) enum Callback {
    /// A task's deadline has come.
    Expire(Canceller),
    Call(Box<dyn FnOnce() + Send>),
}

/// The time, if there is one, and a serial number. `Err` sorts last.
type Key = (Result<Instant, Never>, u64);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Never;

/// A callback that is waiting for its time. Dropping it calls the callback off, unless the timer
/// has already taken it up.
#[must_use = "dropping an alarm cancels it"]
pub struct Alarm {
    timer: Arc<Timer>,
    key: Key,
}

#[derive(Default)]
pub(super) struct Timer(Mutex<State>);

#[derive(Default)]
struct State {
    alarms: BTreeMap<Key, Callback>,
    serial: u64,
    is_started: bool,
    is_stopped: bool,
    /// The thread while it sleeps, and until when.
    sleeper: Option<(Thread, Option<Instant>)>,
}

impl Engine {
    /// Calls `callback` on the timer thread at `time`. If the pool terminates first, as it always
    /// does where there is no time, the callback is dropped.
    pub(crate) fn set_alarm(&self, time: Option<Instant>, callback: Callback) -> io::Result<Alarm> {
        let mut state = self.timer.0.lock();
        if state.is_stopped {
            return Err(io::Error::other("the pool has terminated"));
        }
        if time.is_some() && !state.is_started {
            let mut roster = self.roster.lock();
            if self.ctl.load().state() >= RunState::Tidying {
                return Err(io::Error::other("the pool has terminated"));
            }
            let builder = std::thread::Builder::new().name(format!("{}-timer", self.name));
            self.launch(&mut roster, builder, |engine| engine.timer.run())?;
            state.is_started = true;
        }
        state.serial += 1;
        let key: Key = (time.ok_or(Never), state.serial);
        state.alarms.insert(key, callback);
        let oversleeps = |(_, until): &mut (Thread, Option<Instant>)| key.0 < until.ok_or(Never);
        let sleeper = state.sleeper.take_if(oversleeps);
        drop(state);
        if let Some((thread, _)) = sleeper {
            thread.unpark();
        }
        let timer: Arc<Timer> = Arc::clone(&self.timer);
        Ok(Alarm { timer, key })
    }
}

impl Timer {
    /// Ends the thread, and drops the callbacks that are left.
    pub(super) fn stop(&self) {
        let mut state = self.0.lock();
        state.is_stopped = true;
        let (alarms, sleeper) = (std::mem::take(&mut state.alarms), state.sleeper.take());
        drop(state);
        if let Some((thread, _)) = sleeper {
            thread.unpark();
        }
        for callback in alarms.into_values() {
            unwind::contain(|| drop(callback));
        }
    }

    fn run(&self) {
        loop {
            let mut state = self.0.lock();
            state.sleeper = None;
            if state.is_stopped {
                return;
            }
            let next: Option<Instant> = state.alarms.keys().next().and_then(|key| key.0.ok());
            if sync::has_passed(next) {
                let (_, callback) = state.alarms.pop_first().expect("it was just seen");
                drop(state);
                unwind::contain(|| match callback {
                    Callback::Expire(task) => task.expire(),
                    Callback::Call(code) => code(),
                });
            } else {
                state.sleeper = Some((sync::current(), next));
                drop(state);
                sync::park_until(next);
            }
        }
    }
}

impl Drop for Alarm {
    fn drop(&mut self) {
        let callback: Option<Callback> = self.timer.0.lock().alarms.remove(&self.key);
        drop(callback);
    }
}

impl fmt::Debug for Alarm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Alarm").field(&self.key.0.ok()).finish()
    }
}
