//! Changing a live pool.

use std::sync::Arc;

use super::{Engine, Policy};
use crate::sync::atomic::Ordering::{Relaxed, SeqCst};
use crate::sync::atomic::fence;
use crate::{ConfigError, Settings, ThreadFactory};

impl Engine {
    pub(crate) fn settings(&self) -> Settings {
        self.config.lock().settings
    }

    /// Applies all of `change` or none of it.
    pub(crate) fn tune(&self, change: &mut dyn FnMut(&mut Settings)) -> Result<(), ConfigError> {
        let (old, new): (Settings, Settings) = loop {
            // `change` is user code, so it works on a copy, and again if the copy went stale.
            let old: Settings = self.settings();
            let mut new: Settings = old;
            change(&mut new);
            new.check_change_from(&old, self.ordered)?;
            let mut config = self.config.lock();
            if config.settings != old {
                continue;
            }
            if new.queue_capacity != old.queue_capacity {
                self.queue.set_capacity(new.queue_capacity)?;
            }
            config.settings = new;
            self.wanted.store(new.core_size.max(1), Relaxed);
            self.max.store(new.max_size, Relaxed);
            break (old, new);
        };
        if new != old {
            fence(SeqCst);
            self.alert_tail();
            self.alert_head();
            self.idle.nudge_all();
            // A worker that is retiring by the old max size must have left the counts before they
            // decide whether a task gets a new one.
            drop(self.roster.lock());
            self.start_for_backlog(&old, &new);
            self.room.notify_all();
        }
        Ok(())
    }

    pub(crate) fn set_policy(&self, policy: Policy) {
        self.trackers
            .fetch_add(usize::from(policy.tracks_tasks()), Relaxed);
        self.alert_head();
        let old: Policy = std::mem::replace(&mut *self.policy.lock(), policy);
        self.trackers
            .fetch_sub(usize::from(old.tracks_tasks()), Relaxed);
    }

    pub(crate) fn set_factory(&self, factory: Arc<dyn ThreadFactory>) {
        let old: Arc<dyn ThreadFactory> =
            std::mem::replace(&mut self.config.lock().factory, factory);
        drop(old);
    }

    /// Starts the workers that the new sizes would have started for the tasks already queued.
    fn start_for_backlog(&self, old: &Settings, new: &Settings) {
        let raised: usize = new.core_size.saturating_sub(old.core_size);
        for _ in 0..raised.min(self.queued()) {
            if !self.has_work() || self.add_idle_worker(new.core_size).is_err() {
                break;
            }
        }
        while self.handoff.as_ref().is_some_and(|it| it.is_overdrawn())
            && self.add_idle_worker(self.max.load(Relaxed)).is_ok()
        {}
    }
}
