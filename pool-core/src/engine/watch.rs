//! What surrounds a run when hooks, contexts or a tracker take part in it.

use std::any::Any;
use std::time::Instant;

use super::Worker;
use super::roster::Tracked;
use crate::sync::atomic::Ordering::Relaxed;
use crate::{Outcome, TaskContext, TaskInfo, sync, unwind};

/// One such run.
pub(super) struct Watch {
    info: TaskInfo,
    contexts: Vec<Box<dyn TaskContext>>,
    started: Option<Instant>,
    is_tracked: bool,
    /// What the slot showed before, when this run is inside another.
    outer: Option<Tracked>,
}

impl Watch {
    // Both are inlined because moving a `Watch` between frames costs more than they do.
    #[inline(always)]
    pub(super) fn begin(worker: &Worker<'_>, info: &TaskInfo) -> Self {
        let wants_times: bool = worker.engine.hooks.wants_times();
        let is_tracked: bool = worker.engine.trackers.load(Relaxed) > 0;
        let is_passed_over: bool = wants_times && info.details().is_none_or(|it| it.is_passed_over);
        let started: Option<Instant> = (is_tracked && !is_passed_over).then(sync::now);
        let mut outer: Option<Tracked> = None;
        if is_tracked {
            let (info, run): (TaskInfo, u64) = (info.clone(), worker.runs.get());
            outer = (worker.slot.own.tracked.lock()).replace(Tracked { info, started, run });
        }
        let contexts: Vec<Box<dyn TaskContext>> = match info.attachments() {
            Some(_) => enter_contexts(info),
            None => Vec::new(),
        };
        worker.engine.hooks.each_here(|hooks| hooks.before(info));
        Self {
            info: info.clone(),
            contexts,
            started,
            is_tracked,
            outer,
        }
    }

    #[inline(always)]
    pub(super) fn end(self, worker: &Worker<'_>, panic: Option<&(dyn Any + Send)>) {
        let timed: Option<Instant> = self.started.filter(|_| worker.engine.hooks.wants_times());
        let submitted: Option<Instant> = self.info.details().and_then(|it| it.submitted);
        let outcome: Outcome<'_> = Outcome {
            panic,
            queue_wait: timed.zip(submitted).map(|(start, submit)| start - submit),
            run_time: timed.map(|start| sync::now() - start),
        };
        let hooks = &worker.engine.hooks;
        hooks.each_here(|hooks| hooks.after(&self.info, &outcome));
        if !self.contexts.is_empty() {
            exit_contexts(self.contexts);
        }
        if self.is_tracked {
            // `self.info` outlives this, so no destructor of the user's runs under the lock.
            *worker.slot.own.tracked.lock() = self.outer;
        }
    }
}

#[inline]
pub(super) fn enter_contexts(info: &TaskInfo) -> Vec<Box<dyn TaskContext>> {
    let Some(attachments) = info.attachments() else {
        return Vec::new();
    };
    let contexts: Vec<Box<dyn TaskContext>> = std::mem::take(&mut attachments.lock().contexts);
    for context in &contexts {
        unwind::contain(|| context.enter());
    }
    contexts
}

#[inline]
pub(super) fn exit_contexts(contexts: Vec<Box<dyn TaskContext>>) {
    for context in contexts.into_iter().rev() {
        unwind::contain(|| context.exit());
        unwind::contain(|| drop(context));
    }
}
