//! Shutting down, terminating, and waiting for either or for idleness.

use std::future::poll_fn;
use std::task::Poll;
use std::time::Instant;

use super::{Closing, Engine};
use crate::context::{self, Role};
use crate::sync::atomic::Ordering::{AcqRel, Acquire, Release, SeqCst};
use crate::sync::atomic::fence;
use crate::sync::{self, JoinHandle};
use crate::wait::{self, Step, Wait, WaitList};
use crate::{RunState, Task};

/// Holds off termination and idleness for work that no worker accounts for: a task on its caller
/// or on an overflow thread, or tasks on their way out of the queue.
pub(super) struct Guest<'a>(&'a Engine);

impl<'a> Guest<'a> {
    pub(super) fn new(engine: &'a Engine) -> Self {
        engine.tally.guests.fetch_add(1, AcqRel);
        fence(SeqCst);
        Self(engine)
    }

    pub(super) fn while_running(engine: &'a Engine) -> Option<Self> {
        let guest: Self = Self::new(engine);
        engine.ctl.load().is_running().then_some(guest)
    }

    /// Leaves the count to another thread, which takes it up with `passed_on`.
    pub(super) fn pass_on(self) {
        std::mem::forget(self);
    }

    pub(super) fn passed_on(engine: &'a Engine) -> Self {
        Self(engine)
    }
}

impl Drop for Guest<'_> {
    fn drop(&mut self) {
        if self.0.tally.guests.fetch_sub(1, AcqRel) == 1 {
            fence(SeqCst);
            self.0.progress.notify_all();
            if self.0.is_sealed() {
                self.0.try_terminate();
            }
        }
    }
}

impl Engine {
    pub(crate) fn shutdown(&self, closing: Closing) {
        // The last guest to leave tries to terminate the pool.
        let _guest: Guest<'_> = Guest::new(self);
        self.seal(RunState::Shutdown);
        self.close_tenants(closing);
    }

    pub(crate) fn shutdown_now(&self) -> Vec<Task> {
        let _guest: Guest<'_> = Guest::new(self);
        // A tenant may live only by its carrier, and must outlast that to give its tasks up.
        let _tenants = self.tenants.alive();
        self.seal(RunState::Stop);
        self.resumed.close();
        self.signal_all();
        let mut queued: Vec<Task> = Vec::new();
        // A queue may come up empty-handed while it is being polled elsewhere.
        while !self.queue.is_empty() || !self.resumed.is_empty() {
            match self.queue.poll().or_else(|| self.resumed.pop()) {
                Some(task) => queued.push(task),
                None => sync::yield_now(),
            }
        }
        context::enter(Role::Inside(self), || {
            for tenant in self.tenants.alive() {
                crate::unwind::contain(|| queued.extend(tenant.stop()));
            }
            queued.into_iter().filter_map(Task::shut_down).collect()
        })
    }

    /// Raises the cancel signal of every task, now and from now on.
    pub(crate) fn signal_all(&self) {
        self.signal_all.store(true, Release);
        for slot in self.slots() {
            slot.thread.unpark();
        }
        crate::cancel::wake_sleeper(self.id());
    }

    pub(crate) fn has_signalled_all(&self) -> bool {
        self.signal_all.load(Acquire)
    }

    /// The queues decide the race with submitters: after this, a task is in one or never will be.
    fn seal(&self, state: RunState) {
        self.ctl.advance(state);
        fence(SeqCst);
        self.alert_head();
        self.queue.close();
        if let Some(handoff) = &self.handoff {
            handoff.tasks.close();
        }
        self.sealed.store(true, Release);
        fence(SeqCst);
        self.idle.nudge_all();
        self.room.notify_all();
    }

    /// Called after anything that may have been the last obstacle to termination.
    pub(super) fn try_terminate(&self) {
        fence(SeqCst);
        // A guest arrives before it takes a task out, so the queues are read first.
        if !self.is_sealed() || self.ctl.load().count() > 0 || self.has_work() {
            return;
        }
        fence(SeqCst);
        if self.tally.guests.load(Acquire) > 0
            || self.ctl.load().count() > 0
            || !self.resumed.close_if_empty()
            || !self.ctl.begin_tidying()
        {
            return;
        }
        context::enter(Role::Inside(self), || self.timer.stop());
        self.deadlines.clear();
        self.hooks.each(self, |hooks| hooks.terminated());
        self.ctl.advance(RunState::Terminated);
        fence(SeqCst);
        self.ended.notify_all();
    }

    /// Returns false, at once, where the wait could never end.
    pub(crate) fn wait_idle(&self) -> bool {
        self.wait_until(&self.progress, None, || {
            // No worker starts meanwhile, so a guest cannot hand its work to one that the count
            // missed and be gone before the guests are read.
            let _roster = self.roster.lock();
            self.idle.with_sleepers(|sleeping| {
                // A task may be taken after the first look, and leave another before the second.
                !self.has_work() && {
                    fence(SeqCst);
                    self.ctl.load().count() == sleeping
                        && self.tally.guests.load(Acquire) == 0
                        && !self.has_work()
                }
            })
        })
    }

    pub(crate) fn await_termination(&self, deadline: Option<Instant>) -> bool {
        // Idle workers are gone sooner than this thread could sleep and be woken.
        let may_spin: bool =
            self.is_sealed() && !sync::has_passed(deadline) && !context::is_within(self);
        (may_spin && wait::spin_as_guest(|| self.join_threads()))
            || self.wait_until(&self.ended, deadline, || self.join_threads())
    }

    pub(crate) async fn terminated(&self) {
        let mut listener = self.ended.listener();
        poll_fn(|cx| {
            listener.register(cx.waker());
            match !context::is_within(self) && self.join_threads() {
                true => Poll::Ready(()),
                false => Poll::Pending,
            }
        })
        .await;
    }

    fn wait_until(
        &self,
        list: &WaitList,
        deadline: Option<Instant>,
        is_so: impl Fn() -> bool,
    ) -> bool {
        if context::is_within(self) {
            return false;
        }
        let mut listener = list.listener();
        wait::block(deadline, |waker| {
            listener.register(waker);
            match is_so() {
                true => Step::Done(()),
                false => Step::Wait(Wait::default()),
            }
        })
        .is_ok()
    }

    /// Says whether the pool has terminated and all its threads are joined. Does not wait for user
    /// code: a thread is joined only once it has run its thread-local destructors.
    fn join_threads(&self) -> bool {
        if self.ctl.load().state() != RunState::Terminated {
            return false;
        }
        let mut roster = self.roster.lock();
        if roster.unfinished > 0 {
            return false;
        }
        let last: Option<JoinHandle<()>> = roster.last_out.take();
        let Some(last) = last else { return true };
        // Other waiters must not get ahead of this join.
        roster.unfinished += 1;
        drop(roster);
        let _ = last.join();
        self.thread_finished();
        true
    }

    pub(super) fn thread_finished(&self) {
        self.roster.lock().unfinished -= 1;
        fence(SeqCst);
        if self.is_sealed() {
            self.ended.notify_all();
        }
    }
}
