//! What a model can do that a program cannot.

use std::fmt::Write;
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::atomic::Atomic;
use super::atomic::Ordering::Relaxed;
use super::thread::{self, Thread};
pub use super::thread::{settle, start, threads_alive};
use super::world::{self, World};

/// Loom operations in one execution, past which a thread is taken to be spinning for ever.
const MAX_BRANCHES: usize = 30_000;

/// How far an execution may stray from the plainest one.
#[derive(Clone, Copy, Debug)]
pub struct Bounds {
    /// Switches away from a thread that could have gone on.
    pub preemptions: usize,
    /// Loads that see an older write than the newest.
    pub stale_reads: usize,
}

/// Runs `model` once for each execution within `bounds`.
///
/// # Panics
///
/// If it deadlocks, spins for ever, has a data race, or leaves a thread behind.
pub fn explore(bounds: Bounds, model: impl Fn() + Send + Sync + 'static) {
    let mut builder: loom::model::Builder = loom::model::Builder::new();
    builder.preemption_bound = Some(bounds.preemptions);
    builder.max_branches = MAX_BRANCHES;
    // Loom's environment variables could end the search early, and it would pass.
    (builder.max_duration, builder.max_permutations) = (None, None);
    let epoch: Instant = Instant::now();
    builder.check(move || {
        let fresh: World = World {
            clock: Some(Rc::new(Atomic::new(epoch))),
            is_exploring: true,
            stale_reads: bounds.stale_reads,
            ..World::default()
        };
        world::with(|world| *world = fresh);
        Thread::enrol();
        model();
        conclude();
        assert_eq!(threads_alive(), 1, "a thread was left behind");
    });
}

/// Sets the scene: runs `code` in one order only, and lets the other threads [`settle`].
#[track_caller]
pub fn prepare<R>(code: impl FnOnce() -> R) -> R {
    world::unexplored(|| {
        let result: R = code();
        settle();
        result
    })
}

/// Ends the race: lets the other threads [`settle`], and runs what follows in one order only.
#[track_caller]
pub fn conclude() {
    settle();
    world::set_exploring(false);
}

/// Moves the clock, which ends the timed parks that are due. Nothing else does, so a time-out
/// cannot hide a lost wake-up.
#[track_caller]
pub fn advance(time: Duration) {
    let later: Result<Instant, Instant> =
        world::clock().fetch_update(Relaxed, Relaxed, |now| Some(now + time));
    thread::wake_those_due(later.expect("the step always applies") + time);
}

/// The steps of the present execution, one to a line.
pub fn account() -> String {
    let mut text: String = String::new();
    world::with(|world| {
        for step in &world.steps {
            let value: String = step
                .value
                .map_or_else(String::new, |it| format!(" {it:#x}"));
            let (indent, thread): (usize, usize) = (step.thread * 4, step.thread);
            let (action, site) = (step.action, step.site);
            let _ = writeln!(text, "{:indent$}{thread}: {action}{value} at {site}", "");
        }
    });
    text
}
