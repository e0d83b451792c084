//! Failing: on a broken check, on a panic that was not injected, and on a hang.

use std::fmt;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;

use crate::ledger::{self, Entry, Mark};
use crate::plan::Plan;
use crate::round::Round;

static PLAN: Mutex<Option<Plan>> = Mutex::new(None);
static PHASE: Mutex<&str> = Mutex::new("starting");

/// Ends the process with a report. It does not panic, since the pool would contain that.
macro_rules! fail {
    ($($message:tt)*) => { $crate::watch::report(format_args!($($message)*)) };
}

macro_rules! ensure {
    ($holds:expr, $($message:tt)*) => {
        if !$holds {
            $crate::watch::fail!($($message)*)
        }
    };
}

pub(crate) use {ensure, fail};

/// Fails the run on a panic, and when no task is submitted or dropped for `patience`.
pub(crate) fn start(patience: Duration) {
    std::panic::set_hook(Box::new(|panic| fail!("{panic}")));
    thread::spawn(move || {
        let progress = || {
            let round: Option<u64> = PLAN.lock().as_ref().map(|plan| plan.round);
            let phase: &str = *PHASE.lock();
            (round, phase, ledger::issued(), undropped().count())
        };
        let mut last = progress();
        // Counted in ticks, so that time for which the whole process was stopped counts as one.
        let mut still: Duration = Duration::ZERO;
        const TICK: Duration = Duration::from_millis(250);
        loop {
            thread::sleep(TICK);
            let now = progress();
            still = if now == last {
                still + TICK
            } else {
                Duration::ZERO
            };
            ensure!(
                still <= patience,
                "hang: nothing has moved for {patience:?}"
            );
            last = now;
        }
    });
}

pub(crate) fn begin_round(plan: &Plan) {
    *PLAN.lock() = Some(plan.clone());
}

pub(crate) fn phase(name: &'static str) {
    *PHASE.lock() = name;
}

pub(crate) fn report(message: fmt::Arguments<'_>) -> ! {
    static HAS_FAILED: AtomicBool = AtomicBool::new(false);
    while HAS_FAILED.swap(true, Relaxed) {
        thread::park();
    }
    eprintln!("FAILED: {message}\nwhile {}", PHASE.lock());
    if let Some(plan) = PLAN.lock().as_ref() {
        let (seed, round): (u64, u64) = (plan.seed, plan.round);
        eprintln!("replay: cargo xtask stress --seed {seed} --round {round}\n{plan:?}");
    }
    // On a thread of its own, since the pool's locks may be held for ever.
    thread::spawn(|| {
        describe_pool();
        std::process::exit(1)
    });
    thread::sleep(Duration::from_secs(5));
    eprintln!("the pool does not answer");
    std::process::exit(1)
}

fn describe_pool() {
    eprintln!(
        "{} of {} tasks are not dropped",
        undropped().count(),
        ledger::issued()
    );
    for entry in undropped().take(12) {
        eprintln!("  {entry}");
    }
    let Some(round) = Round::try_current() else {
        return;
    };
    eprintln!("{:?}\n{:?}", round.calls(), round.pool.settings());
    eprintln!("pool: {}", round.pool.stats());
    for worker in round.pool.workers() {
        let state: &str = if worker.is_active { "active" } else { "idle" };
        eprintln!("  {}: {state}", worker.thread_name.unwrap_or_default());
    }
}

fn undropped() -> impl Iterator<Item = Entry> {
    ledger::entries().filter(|entry| !entry.has(Mark::Dropped))
}
