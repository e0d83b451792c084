//! Runs checks on other threads, and turns their panics and hangs into violations.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Barrier};
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;

use super::{Rule, Violation};
use crate::unwind;

pub(super) type Verdict<T = ()> = Result<T, Violation>;

/// What the checks tell the thread that watches them.
pub(super) struct Trial {
    steps: AtomicUsize,
    /// The rule that a hang would break now, and what is going on.
    doing: Mutex<(Rule, &'static str)>,
    /// The first verdict stands, since the other threads may never end.
    verdicts: Sender<Verdict>,
}

pub(super) fn run(
    patience: Duration,
    checks: impl FnOnce(&Trial) -> Verdict + Send + 'static,
) -> Verdict {
    let (verdicts, verdict) = mpsc::channel::<Verdict>();
    let trial: Arc<Trial> = Arc::new(Trial {
        steps: AtomicUsize::new(0),
        doing: Mutex::new((Rule::NeverWaits, "making the plug-in")),
        verdicts,
    });
    let watched: Arc<Trial> = trial.clone();
    thread::spawn(move || {
        if trial.guard(|| checks(&trial)).is_ok() {
            let _ = trial.verdicts.send(Ok(()));
        }
    });
    loop {
        let steps: usize = watched.steps.load(Relaxed);
        if let Ok(verdict) = verdict.recv_timeout(patience) {
            return verdict;
        }
        if watched.steps.load(Relaxed) == steps {
            let (rule, doing): (Rule, &str) = *watched.doing.lock();
            return Err(rule.broken(format_args!("it hung for {patience:?} in {doing}")));
        }
    }
}

impl Trial {
    /// Says what comes next, and which rule is broken if that hangs.
    pub(super) fn begin(&self, rule: Rule, doing: &'static str) {
        *self.doing.lock() = (rule, doing);
        self.advance();
    }

    /// Notes progress. A loop that could go on for ever must not call this.
    pub(super) fn advance(&self) {
        self.steps.fetch_add(1, Relaxed);
    }

    /// Runs one thread's part of a check. A failure is reported before anything is waited for.
    pub(super) fn guard<T>(&self, part: impl FnOnce() -> Verdict<T>) -> Verdict<T> {
        let verdict: Verdict<T> = unwind::catch(part).unwrap_or_else(|payload| {
            let doing: &str = self.doing.lock().1;
            let message: &str = unwind::message(&*payload).unwrap_or("no message");
            Err(Rule::NeverPanics.broken(format_args!("it panicked in {doing}: {message}")))
        });
        verdict.inspect_err(|violation| drop(self.verdicts.send(Err(violation.clone()))))
    }

    /// Runs `part` on `threads` threads that start together, and passes each its number.
    pub(super) fn race(&self, threads: usize, part: impl Fn(usize) -> Verdict + Sync) -> Verdict {
        let (start, part) = (&Barrier::new(threads), &part);
        thread::scope(|scope| {
            let racer = |number: usize| {
                scope.spawn(move || {
                    start.wait();
                    self.guard(|| part(number))
                })
            };
            let racers: Vec<_> = (0..threads).map(racer).collect();
            (racers.into_iter()).try_for_each(|it| it.join().expect("its panics are caught"))
        })
    }
}

/// Waits for as long as it takes. The watching thread sets the limit.
pub(super) fn until(mut is_so: impl FnMut() -> bool) {
    while !is_so() {
        thread::sleep(Duration::from_micros(200));
    }
}
