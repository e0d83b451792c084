//! Calling hooks, and reading a pool's figures.

use std::sync::Arc;

use super::{Engine, Slot};
use crate::context::{self, Role};
use crate::sync::atomic::Ordering::Relaxed;
use crate::{Hooks, Settings, Stats, TaskContext, Wants, unwind};

/// A pool's hooks, and what they have asked for.
pub(crate) struct HookSet {
    all: Box<[(Box<dyn Hooks>, Wants)]>,
    wants_times: bool,
    watch_submits: bool,
}

/// What hooks give a task as it is submitted.
#[derive(Default)]
pub(crate) struct Luggage {
    pub(crate) is_timed: bool,
    pub(crate) contexts: Vec<Box<dyn TaskContext>>,
}

impl Luggage {
    #[inline]
    fn pack(&mut self, hooks: &dyn Hooks, wants: Wants) {
        self.is_timed |= wants.times && hooks.times_next();
        if wants.context
            && let Some(context) = hooks.capture()
        {
            self.contexts.push(context);
        }
    }
}

impl HookSet {
    pub(crate) fn new(all: Vec<Box<dyn Hooks>>) -> Self {
        let wants: Vec<Wants> = all.iter().map(|hooks| hooks.wants()).collect();
        Self {
            wants_times: wants.iter().any(|wants| wants.times),
            watch_submits: wants.iter().any(|wants| wants.times || wants.context),
            all: all.into_iter().zip(wants).collect(),
        }
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    #[inline]
    pub(crate) fn wants_times(&self) -> bool {
        self.wants_times
    }

    /// Whether [`on_submit`](Self::on_submit) has anything to do.
    #[inline]
    pub(crate) fn watch_submits(&self) -> bool {
        self.watch_submits
    }

    /// What a new task carries.
    #[inline]
    pub(crate) fn on_submit(&self, engine: &Engine) -> Luggage {
        let mut luggage: Luggage = Luggage::default();
        if self.watch_submits() {
            context::enter(Role::Inside(engine), || {
                for (hooks, wants) in &self.all {
                    unwind::contain(|| luggage.pack(&**hooks, *wants));
                }
            });
        }
        luggage
    }

    /// Calls each hook, on a thread that may not be the pool's.
    pub(super) fn each(&self, engine: &Engine, call: impl FnMut(&dyn Hooks)) {
        if !self.is_empty() {
            context::enter(Role::Inside(engine), || self.each_here(call));
        }
    }

    #[inline]
    pub(super) fn each_here(&self, mut call: impl FnMut(&dyn Hooks)) {
        for (hooks, _) in &self.all {
            unwind::contain(|| call(&**hooks));
        }
    }
}

impl Engine {
    /// Whether hooks or a tracker take part in every run.
    #[inline]
    pub(super) fn watches_tasks(&self) -> bool {
        !self.hooks.is_empty() || self.trackers.load(Relaxed) > 0
    }

    pub(crate) fn stats(&self) -> Stats {
        let settings: Settings = self.settings();
        let queued: usize = self.queued();
        let roster = self.roster.lock();
        let (mut completed, mut panicked): (u64, u64) = (roster.completed, roster.panicked);
        let mut active: usize = 0;
        for slot in roster.slots.values() {
            let counts: (u64, u64) = slot.own.counts();
            completed += counts.0;
            panicked += counts.1;
            active += usize::from(slot.own.run.load(Relaxed) != 0);
        }
        Stats {
            state: self.ctl.load().state(),
            pool_size: self.pool_size(),
            largest_pool_size: roster.largest,
            core_size: settings.core_size,
            max_size: settings.max_size,
            overflow_threads: self.tally.overflow_threads.load(Relaxed),
            active,
            queued,
            queue_capacity: settings.queue_capacity,
            completed,
            panicked,
            rejected: self.tally.rejected.load(Relaxed),
            discarded: self.tally.discarded.load(Relaxed),
            ran_on_caller: self.tally.ran_on_caller.load(Relaxed),
            overflowed: self.tally.overflowed.load(Relaxed),
        }
    }

    pub(crate) fn pool_size(&self) -> usize {
        self.alive.load(Relaxed)
    }

    pub(crate) fn max_size(&self) -> usize {
        self.max.load(Relaxed)
    }

    pub(crate) fn queued(&self) -> usize {
        self.queue.len().saturating_add(self.resumed.len())
    }

    pub(crate) fn slots(&self) -> Vec<Arc<Slot>> {
        self.roster.lock().slots.values().cloned().collect()
    }
}
