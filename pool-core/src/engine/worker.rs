//! A worker's loop: fetch a task, or search, sleep and at last retire.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Instant;

use super::idle::Counts;
use super::pace::{Pace, Rate};
use super::sentry::Sentry;
use super::{Engine, Slot};
use crate::local::Locals;
use crate::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use crate::sync::atomic::fence;
use crate::{Settings, Task, TaskInfo, sync, unwind};

/// The part of a worker that only its own thread sees.
pub(crate) struct Worker<'a> {
    pub(crate) engine: &'a Engine,
    pub(super) slot: Arc<Slot>,
    /// How many runs it has started.
    pub(super) runs: Cell<u64>,
    /// How many joined tasks are running inside one another.
    pub(super) depth: Cell<usize>,
    /// The task in progress, if it has no cell that names it.
    pub(super) plain_task: Cell<Option<TaskInfo>>,
    /// The task in progress holds a hand-off credit.
    pub(super) holds_credit: Cell<bool>,
    /// Which of the queue and the resumed work is looked at first. They take turns.
    resumed_first: Cell<bool>,
    pub(crate) locals: Locals,
}

/// Why a worker would retire.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Leave {
    /// There are more workers than the max size.
    Surplus,
    /// It has been idle for the keep-alive.
    TimedOut,
    /// The pool is shut down and has nothing for it.
    Drained,
}

impl<'a> Worker<'a> {
    pub(super) fn new(engine: &'a Engine, slot: Slot) -> Self {
        Self {
            engine,
            slot: Arc::new(slot),
            runs: Cell::new(0),
            depth: Cell::new(0),
            plain_task: Cell::new(None),
            holds_credit: Cell::new(false),
            resumed_first: Cell::new(false),
            locals: Locals::default(),
        }
    }

    /// Runs tasks until the worker has retired.
    #[inline(never)]
    pub(super) fn work(&self, first: Option<Task>) {
        if let Some(task) = first {
            self.run_accepted(task);
        }
        // Only a queue that breaks its contract can panic here. The worker outlives that too.
        while let Err(payload) = unwind::catch(|| self.run_until_retired()) {
            unwind::dispose(payload);
        }
    }

    /// Serves the queue on a submitter's thread, for as long as no worker does.
    pub(super) fn stand_in(&self) {
        while self.engine.alive.load(Relaxed) == 0
            && let Some(task) = self.fetch()
        {
            self.run_polled(task);
        }
    }

    fn run_until_retired(&self) {
        let mut pace: Pace = Pace::new();
        let mut crowding: Option<Rate> = None;
        loop {
            let mut left: u32 = pace.beat();
            while left > 0 {
                if crowding.is_none() {
                    left = self.run_from_queue(left);
                }
                if left > 0 {
                    if !self.run_next(&mut pace, crowding.take()) {
                        return;
                    }
                    left -= 1;
                }
            }
            crowding = pace.end_beat(self.engine);
        }
    }

    /// Finds a task and runs it, or retires and returns false.
    #[inline(never)]
    fn run_next(&self, pace: &mut Pace, crowding: Option<Rate>) -> bool {
        let should_fetch: bool =
            crowding.is_none() && !self.engine.has_surplus() && self.may_fetch();
        let fetched: Option<Task> = should_fetch.then(|| self.fetch()).flatten();
        let Some(task) = fetched.or_else(|| self.search(pace, crowding)) else {
            return false;
        };
        self.run_polled(task);
        true
    }

    fn fetch(&self) -> Option<Task> {
        let engine: &Engine = self.engine;
        // A task that was handed over is as good as running, so it runs even after `shutdown_now`.
        if let Some(task) = engine.handoff.as_ref().and_then(|it| it.tasks.pop()) {
            return Some(task);
        }
        if engine.ctl.load().is_stopped() {
            return None;
        }
        if engine.resumed.is_empty() {
            return engine.queue.poll();
        }
        match self.resumed_first.replace(!self.resumed_first.get()) {
            true => engine.resumed.pop().or_else(|| engine.queue.poll()),
            false => engine.queue.poll().or_else(|| engine.resumed.pop()),
        }
    }

    /// Whether `fetch` might find a task.
    fn may_fetch(&self) -> bool {
        match self.engine.ctl.load().is_stopped() {
            true => (self.engine.handoff.as_ref()).is_some_and(|it| !it.tasks.is_empty()),
            false => self.engine.has_work(),
        }
    }

    /// As `may_fetch`, after a write and a fence that must not both be missed by a submitter.
    fn sees_work(&self) -> bool {
        self.engine.alert_tail();
        self.may_fetch()
    }

    /// Waits for a task as a searcher and a sleeper. `None` means that the worker has retired.
    #[inline(never)]
    fn search(&self, pace: &mut Pace, crowding: Option<Rate>) -> Option<Task> {
        let engine: &Engine = self.engine;
        engine.idle.start_searching();
        let _stop = unwind::Defer(|| engine.idle.stop_searching(|| self.sees_work()));
        let mut is_spare: bool = crowding.is_some_and(|rate| pace.stand_by(engine, rate));
        let has_news = || self.may_fetch() || engine.is_sealed();
        let mut idle_since: Option<Instant> = None;
        loop {
            if self.engine.has_surplus() && self.retire(Leave::Surplus) {
                return None;
            }
            // Read before looking: once sealed, an empty queue stays empty.
            let is_sealed: bool = engine.is_sealed();
            let was_spare: bool = std::mem::take(&mut is_spare) && !is_sealed;
            if !was_spare && self.may_fetch() {
                match self.fetch() {
                    Some(task) => return Some(task),
                    None => sync::yield_now(),
                }
            } else if is_sealed {
                if self.retire(Leave::Drained) {
                    return None;
                }
            } else if was_spare || idle_since.is_some() || !pace.spin(engine, has_news) {
                let since: Instant = *idle_since.get_or_insert_with(sync::now);
                match self.sleep(since, !was_spare) {
                    Some(why) if self.retire(why) => return None,
                    // What kept it, such as a task on its way, is in another thread's hands.
                    Some(_) => sync::yield_now(),
                    None => {}
                }
            }
        }
    }

    /// Sleeps until there is reason to search again, or to leave.
    fn sleep(&self, idle_since: Instant, may_doubt: bool) -> Option<Leave> {
        let engine: &Engine = self.engine;
        // Wakers are user code, so they run while someone else can still be woken for new work.
        if engine.room.is_occupied() {
            // A waiter that was told of room and never came must not keep it from the others.
            engine.idle.stop_searching(|| self.sees_work());
            engine.room.notify_all();
            engine.idle.start_searching();
        }
        let after: Counts = engine.idle.lie_down(&self.slot);
        let _get_up = unwind::Defer(|| {
            if self.slot.is_asleep.load(Acquire) {
                engine.idle.get_up(&self.slot);
            } else {
                engine.idle.note_awake();
            }
        });
        if after.searching() == 0 && self.sees_work() {
            return None;
        }
        if after.sleeping() >= engine.ctl.load().count() {
            engine.progress.notify_all();
        }
        let mut sentry: Option<Sentry<'_>> = (may_doubt && after.searching() > 0)
            .then(|| engine.idle.post.take())
            .flatten();
        while self.slot.is_asleep.load(Acquire) && !engine.is_sealed() {
            if let Some(due) = sentry.take_if(|it| it.next_look <= sync::now()) {
                if self.may_fetch() {
                    return None;
                }
                sentry = due.stay().filter(|_| engine.idle.searchers() > 0);
            }
            if self.engine.has_surplus() {
                return Some(Leave::Surplus);
            }
            let settings: Settings = engine.settings();
            let deadline: Option<Instant> = (engine.alive.load(Relaxed) > settings.floor())
                .then(|| idle_since.checked_add(settings.keep_alive))
                .flatten();
            if sync::has_passed(deadline) {
                return Some(Leave::TimedOut);
            }
            let next_look: Option<Instant> = sentry.as_ref().map(|it| it.next_look);
            sync::park_until(deadline.into_iter().chain(next_look).min());
        }
        None
    }

    /// Leaves the counts, unless the pool needs this worker after all.
    fn retire(&self, why: Leave) -> bool {
        let engine: &Engine = self.engine;
        let _roster = engine.roster.lock();
        let alive: usize = engine.alive.load(Relaxed);
        let floor: usize = match why {
            Leave::Surplus => engine.max.load(Relaxed),
            Leave::TimedOut => engine.settings().floor(),
            Leave::Drained => 0,
        };
        if alive <= floor {
            return false;
        }
        let handoff = engine.handoff.as_ref();
        handoff.inspect(|it| it.set_retiring(true));
        let _done = unwind::Defer(|| _ = handoff.inspect(|it| it.set_retiring(false)));
        if let Some(handoff) = handoff
            && !handoff.try_take()
        {
            // A task counts on this worker, unless it is one of a backlog.
            if why == Leave::TimedOut || (why == Leave::Surplus && engine.queue.is_empty()) {
                return false;
            }
            handoff.borrow();
        }
        // Either this sees a task that has just been queued, or its submitter's second check sees
        // that the worker has gone.
        engine.alive.store(alive - 1, Relaxed);
        fence(SeqCst);
        engine.alert_tail();
        if why != Leave::Surplus && self.may_fetch() {
            engine.alive.store(alive, Relaxed);
            handoff.inspect(|it| it.give());
            // A sleeper that saw the lower count may have taken it for the core size.
            engine.idle.nudge_all();
            return false;
        }
        engine.ctl.release();
        true
    }
}
