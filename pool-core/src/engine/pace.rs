//! Keeps workers out of each other's way, and the submitter's, when tasks are tiny.
//!
//! Moving a cache line between cores costs more than a tiny task does. So a second worker at the
//! head of the queue can slow the pool down, and so can a worker that takes each task as soon as
//! it is written. Every few tasks a worker looks at the pool's rate, and if that is brisk it tries
//! one of two things:
//!
//! - It *stands by* while the others do at least as well without it. It counts as searching
//!   meanwhile, and is back within one [`WATCH`] if they slow down or block.
//! - Alone and nearly out of tasks, it *dallies* so that the submitter can write a batch.
//!
//! A trial that does not pay is repeated less and less often. None of this decides whether a task
//! runs, only when, so the counter needs no ordering and the models leave it out.

use std::time::{Duration, Instant};

use super::Engine;
use crate::sync;
use crate::sync::atomic::AtomicU64;
use crate::sync::atomic::Ordering::Relaxed;
use crate::wait::{Reluctance, Spinner};

/// Tasks between two looks at the rate.
const BEAT: u32 = 32;
/// The same for a worker that is alone, which ends a beat with the backlog that it knows of.
const SHORTEST_BEAT: u32 = 16;
const LONGEST_BEAT: u32 = 128;
/// Nanoseconds for each task, over the whole pool, below which the rate is brisk.
const BRISK: u64 = 400;
/// And below which no number of workers could take tasks from one queue any faster.
const FLAT_OUT: u64 = 40;
/// Searchers beyond these go to sleep at once.
const MAX_SPINNERS: u64 = 2;
/// How long a worker spins after a brisk beat, when the next batch is likely to be near.
const WARM_SPIN: Duration = Duration::from_micros(80);
/// The time between two looks of a worker that stands by.
const WATCH: Duration = Duration::from_micros(12);
/// How long a worker dallies, and the backlog below which it does.
const DALLY: Duration = Duration::from_micros(5);
const BATCH: usize = 192;
/// A queue with less room than this might fill up during a dally.
const ROOMY: usize = 1024;

/// Tasks that the pool's workers have reported, in the high half, and how often one of them has
/// stood by, in the low half. Both wrap.
#[derive(Default)]
pub(super) struct Pulse(AtomicU64);

#[derive(Clone, Copy)]
struct Reading {
    pulse: u64,
    time: Instant,
}

/// Tasks done in a time.
#[derive(Clone, Copy)]
pub(super) struct Rate {
    tasks: u64,
    nanos: u64,
}

/// One worker's measurements.
pub(super) struct Pace {
    last: Reading,
    /// The length of the beat in progress.
    beat: u32,
    /// Tasks that are known to be queued, so that the queue need not be asked.
    backlog: usize,
    to_stand_by: Reluctance,
    to_dally: Reluctance,
    /// Whether the last beat was brisk, and no spin has failed since.
    is_warm: bool,
    /// Whether tasks have been coming in batches.
    has_gathered: bool,
    spinner: Spinner,
    warm_spinner: Spinner,
}

impl Pulse {
    fn read(&self) -> Reading {
        Reading {
            pulse: self.0.load(Relaxed),
            time: sync::now(),
        }
    }

    fn report(&self, tasks: u32) -> Reading {
        let step: u64 = u64::from(tasks) << 32;
        Reading {
            pulse: self.0.fetch_add(step, Relaxed).wrapping_add(step),
            time: sync::now(),
        }
    }
}

impl Reading {
    fn since(self, earlier: Self) -> Rate {
        Rate {
            tasks: self.pulse.wrapping_sub(earlier.pulse) >> 32,
            nanos: (self.time - earlier.time).as_nanos() as u64,
        }
    }
}

impl Rate {
    fn is_under(self, nanos_each: u64) -> bool {
        self.nanos < self.tasks.saturating_mul(nanos_each)
    }

    fn is_at_least(self, other: Self) -> bool {
        self.tasks.saturating_mul(other.nanos) >= other.tasks.saturating_mul(self.nanos)
    }
}

impl Pace {
    pub(super) fn new() -> Self {
        let time: Instant = sync::now();
        Self {
            last: Reading { pulse: 0, time },
            beat: BEAT,
            backlog: 0,
            to_stand_by: Reluctance::NONE,
            to_dally: Reluctance::NONE,
            is_warm: false,
            has_gathered: false,
            spinner: Spinner::NEW,
            warm_spinner: Spinner::with_budget(WARM_SPIN),
        }
    }

    /// How many tasks to run before calling [`end_beat`](Self::end_beat).
    pub(super) fn beat(&self) -> u32 {
        self.beat
    }

    /// Returns the pool's rate if this worker should try to [`stand_by`](Self::stand_by).
    #[inline(never)]
    pub(super) fn end_beat(&mut self, engine: &Engine) -> Option<Rate> {
        if !sync::SPINS {
            return None;
        }
        let done: u32 = std::mem::replace(&mut self.beat, BEAT);
        let now: Reading = engine.pulse.report(done);
        let before: Reading = std::mem::replace(&mut self.last, now);
        let rate: Rate = now.since(before);
        self.backlog = self.backlog.saturating_sub(rate.tasks as usize);
        self.is_warm = rate.is_under(BRISK);
        if !self.is_warm {
            return None;
        }
        if rate.tasks == u64::from(done) {
            self.gather(engine);
            return None;
        }
        // One at a time: the rate says nothing if another worker has stepped back during it.
        let is_first = || {
            let next: u64 = now.pulse.wrapping_add(1);
            now.pulse as u32 == before.pulse as u32
                && (engine
                    .pulse
                    .0
                    .compare_exchange(now.pulse, next, Relaxed, Relaxed))
                .is_ok()
        };
        (self.to_stand_by.is_overcome() && is_first()).then_some(rate)
    }

    /// Watches for as long as the others keep up `rate`. Returns true, with the others still
    /// keeping it up, if another searcher can take over the watch.
    pub(super) fn stand_by(&mut self, engine: &Engine, rate: Rate) -> bool {
        let mut has_paid: bool = false;
        let is_relieved: bool = loop {
            let before: Reading = self.last;
            while sync::now() - before.time < WATCH {
                sync::yield_now();
                sync::dally(WATCH / 8);
            }
            self.last = engine.pulse.read();
            let without: Rate = self.last.since(before);
            if !without.is_at_least(rate) && !without.is_under(FLAT_OUT) {
                break false;
            }
            has_paid = true;
            if engine.idle.searchers() > MAX_SPINNERS {
                break true;
            }
        };
        self.to_stand_by.learn(has_paid);
        is_relieved
    }

    /// Spins as a searcher, and says whether work turned up.
    pub(super) fn spin(&mut self, engine: &Engine, has_work: impl Fn() -> bool) -> bool {
        let last: &mut Reading = &mut self.last;
        let mut has_been_busy = || {
            let before: Reading = std::mem::replace(last, engine.pulse.read());
            last.since(before).tasks > 0 || engine.queue.len() >= BEAT as usize
        };
        if engine.idle.searchers() > MAX_SPINNERS {
            return false;
        }
        self.is_warm = self.is_warm && self.warm_spinner.spin(&has_work, &mut has_been_busy);
        let is_found: bool = self.is_warm || self.spinner.spin(&has_work, has_been_busy);
        if self.is_warm && self.has_gathered {
            // The first task of a stream is likely to be followed by another batch.
            self.has_gathered = self.dally(engine, 1);
        }
        is_found
    }

    fn gather(&mut self, engine: &Engine) {
        if self.backlog < SHORTEST_BEAT as usize && self.to_dally.is_overcome() {
            self.backlog = engine.queue.len();
            if self.backlog <= BATCH {
                let has_paid: bool = self.dally(engine, self.backlog);
                self.to_dally.learn(has_paid);
                self.has_gathered |= has_paid;
            }
        }
        self.beat = (self.backlog).clamp(SHORTEST_BEAT as usize, LONGEST_BEAT as usize) as u32;
    }

    /// Says whether the queue has grown well beyond `queued` meanwhile.
    fn dally(&mut self, engine: &Engine, queued: usize) -> bool {
        if engine.queue.capacity().is_some_and(|slots| slots < ROOMY) {
            return false;
        }
        sync::dally(DALLY);
        self.backlog = engine.queue.len();
        self.backlog >= queued + SHORTEST_BEAT as usize
    }
}
