//! Getting a task in: a core thread, the queue, an extra thread.

use std::io;

use super::Engine;
use super::handoff::HandOff;
use super::spawn::NotStarted;
use crate::sync::atomic::Ordering::{Relaxed, SeqCst};
use crate::sync::atomic::fence;
use crate::wait::{self, Step, Wait};
use crate::{Reason, Rejected, RejectionPolicy, Task, TaskKey, context};

/// A task that found no place, before any policy has seen it.
pub(super) struct Refusal {
    pub(super) task: Task,
    pub(super) reason: Reason,
    /// Why no thread could start.
    pub(super) cause: Option<io::Error>,
}

impl Refusal {
    pub(super) fn new(task: Task, reason: Reason) -> Self {
        let cause: Option<io::Error> = None;
        Self {
            task,
            reason,
            cause,
        }
    }
}

impl Engine {
    /// [`execute`](Self::execute), for any queue.
    #[inline(always)]
    pub(super) fn execute_by_queue(
        &self,
        task: Task,
        policy: Option<&dyn RejectionPolicy>,
    ) -> Result<(), Rejected> {
        // A pool with all its core threads needs only the second step. A closed queue refuses, so
        // the state need not be read either.
        if self.handoff.is_some() || self.is_short_of_workers() {
            return self.execute_slowly(task, policy);
        }
        match self.queue.offer(task) {
            Ok(()) => {
                fence(SeqCst);
                self.announce();
                Ok(())
            }
            Err(task) => self.execute_unqueued(task, policy),
        }
    }

    /// Lets accepted work back in, past the bound and the policy, until the pool stops.
    pub(crate) fn resume(&self, task: Task) -> Result<(), Task> {
        self.resume_and_unlock(task, ())
    }

    /// Frees the slot of a task that will not be fetched, if the queue can.
    pub(crate) fn remove(&self, key: TaskKey<'_>) {
        if let Some(husk) = self.queue.remove(key) {
            drop(husk);
            self.vacate();
        }
    }

    #[inline(never)]
    fn execute_slowly(
        &self,
        task: Task,
        policy: Option<&dyn RejectionPolicy>,
    ) -> Result<(), Rejected> {
        self.admit(task)
            .or_else(|refusal| self.saturate(refusal, policy))
    }

    #[inline(never)]
    fn execute_unqueued(
        &self,
        task: Task,
        policy: Option<&dyn RejectionPolicy>,
    ) -> Result<(), Rejected> {
        // An overloaded pool takes this way for every task, so it is kept short.
        if self.ctl.load().count() >= self.max.load(Relaxed) {
            return self.consult(task, self.unless_shut_down(Reason::Full), None, policy);
        }
        self.admit_on_extra_thread(task, None)
            .or_else(|refusal| self.saturate(refusal, policy))
    }

    /// Java's three steps, in full.
    pub(super) fn admit(&self, mut task: Task) -> Result<(), Refusal> {
        let mut cause: Option<io::Error> = None;
        loop {
            // Step 1, a core thread. The first worker always starts this way, so that if it
            // cannot, the task is still here to be given back.
            let mut bound: usize = self.wanted.load(Relaxed);
            if let Some(handoff) = &self.handoff
                && self.ctl.load().count() >= bound
            {
                // Threads first: a free worker, or else a new one, comes before the queue.
                if self.take_credit(handoff) {
                    return self.hand_over(task);
                }
                self.let_retirement_end();
                bound = self.max.load(Relaxed);
            }
            match self.add_worker_for(task, bound) {
                Ok(()) => return Ok(()),
                Err((back, NotStarted::Failed(error))) => (task, cause) = (back, Some(error)),
                Err((back, NotStarted::NotAllowed)) => task = back,
            }
            if !self.ctl.load().is_running() {
                return Err(Refusal::new(task, Reason::ShutDown));
            }
            if self.alive.load(Relaxed) > 0 {
                break;
            }
            // Another thread is starting the only worker, and may fail. The factory that it calls
            // cannot wait for that.
            if cause.is_some() || context::is_starting_thread(self) {
                return Err(self.refuse(task, Reason::NoThread, cause));
            }
            self.await_first_worker();
        }
        if self.handoff.as_ref().is_some_and(|it| self.take_credit(it)) {
            return self.hand_over(task);
        }
        // Step 2, the queue; step 3, an extra thread.
        self.enqueue(task, |task| self.queue.offer(task))
            .or_else(|task| self.admit_on_extra_thread(task, cause))
    }

    /// Claims a free worker, but none that a lowered max size has told to retire.
    fn take_credit(&self, handoff: &HandOff) -> bool {
        let surplus = || (self.alive.load(Relaxed)).saturating_sub(self.max.load(Relaxed));
        if surplus() == 0 {
            return handoff.try_take();
        }
        // The lock waits out a retirement, which changes the two counts one after the other.
        let _roster = self.roster.lock();
        handoff.try_take_beyond(surplus())
    }

    fn admit_on_extra_thread(&self, task: Task, cause: Option<io::Error>) -> Result<(), Refusal> {
        if cause.is_some() {
            return Err(self.refuse(task, Reason::NoThread, cause));
        }
        self.add_worker_for(task, self.max.load(Relaxed))
            .map_err(|(task, why)| match why {
                NotStarted::Failed(error) => self.refuse(task, Reason::NoThread, Some(error)),
                NotStarted::NotAllowed => self.refuse(task, Reason::Full, None),
            })
    }

    /// A refusal for `reason`, unless the pool turns out to be shut down.
    pub(super) fn refuse(&self, task: Task, reason: Reason, cause: Option<io::Error>) -> Refusal {
        let reason: Reason = self.unless_shut_down(reason);
        Refusal {
            task,
            reason,
            cause: cause.filter(|_| reason != Reason::ShutDown),
        }
    }

    #[inline]
    fn unless_shut_down(&self, reason: Reason) -> Reason {
        // Shutdown changes the state before it closes the queue.
        fence(SeqCst);
        match self.ctl.load().is_running() {
            true => reason,
            false => Reason::ShutDown,
        }
    }

    /// Gives the task to the worker whose credit has been taken.
    fn hand_over(&self, task: Task) -> Result<(), Refusal> {
        let handoff = self.handoff.as_ref().expect("a credit was taken");
        match handoff.tasks.push(task) {
            Ok(()) => {
                fence(SeqCst);
                self.idle.notify();
                Ok(())
            }
            Err(task) => {
                handoff.give();
                Err(Refusal::new(task, Reason::ShutDown))
            }
        }
    }

    #[inline]
    pub(super) fn enqueue(
        &self,
        task: Task,
        offer: impl FnOnce(Task) -> Result<(), Task>,
    ) -> Result<(), Task> {
        offer(task)?;
        if let Some(handoff) = &self.handoff {
            handoff.borrow();
        }
        fence(SeqCst);
        self.announce();
        // At the max size the credits do not matter, unless a worker is about to leave the count.
        let may_grow = |it: &HandOff| it.is_retiring() || self.ctl.load().count() < self.max_size();
        if (self.handoff.as_ref()).is_some_and(|it| may_grow(it) && it.is_overdrawn()) {
            self.grow_for_backlog();
        }
        Ok(())
    }

    /// After a task has been queued, and a fence: wakes a worker, and makes the second check.
    #[inline(always)]
    pub(super) fn announce(&self) {
        if self.idle.needs_wake() || self.is_short_of_workers() {
            self.find_worker();
        }
    }

    #[cold]
    fn find_worker(&self) {
        self.idle.notify();
        if self.is_short_of_workers() {
            self.ensure_worker();
        }
    }

    /// After a task has left the queue without a worker taking it.
    pub(super) fn vacate(&self) {
        if let Some(handoff) = &self.handoff {
            handoff.give();
        }
        fence(SeqCst);
        self.room.notify_one();
        self.progress.notify_all();
        if self.is_sealed() {
            self.try_terminate();
        }
    }

    #[inline]
    pub(super) fn is_short_of_workers(&self) -> bool {
        self.alive.load(Relaxed) < self.wanted.load(Relaxed)
    }

    /// Waits until a worker is alive, or none is being started.
    pub(super) fn await_first_worker(&self) {
        let mut listener = self.progress.listener();
        let _ = wait::block(None, |waker| {
            listener.register(waker);
            // The lock waits out a retirement, which changes the two counts one after the other.
            let _roster = self.roster.lock();
            match self.alive.load(Relaxed) > 0 || self.ctl.load().count() == 0 {
                true => Step::Done(()),
                false => Step::Wait(Wait::default()),
            }
        });
    }
}
