//! Running one task: counters, panics, and the order in which its end is made known.

use std::any::Any;

use super::Worker;
use super::roster::Own;
use super::watch::{Watch, enter_contexts, exit_contexts};
use crate::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use crate::sync::atomic::fence;
use crate::task::Body;
use crate::task::cell::{Claim, Ticket};
use crate::task::closure::Closure;
use crate::task::state::Fate;
use crate::unwind::{self, Defer, Payload};
use crate::{MAX_INLINE_DEPTH, Task, TaskContext, TaskInfo, sync};

/// Whether the worker is free once a task has run, or has more on its stack.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Afterwards {
    Free,
    Busy,
}

impl Worker<'_> {
    #[inline(never)]
    pub(super) fn run_ticket(
        &self,
        ticket: Ticket,
        queued: Option<&TaskInfo>,
        afterwards: Afterwards,
    ) {
        if let Some(claim) = ticket.claim() {
            self.run_claimed(claim, queued, afterwards);
        }
    }

    /// Runs a task that has just left a queue, after telling a blocked submitter of its slot.
    #[inline(always)]
    pub(super) fn run_polled(&self, task: Task) {
        fence(SeqCst);
        self.run_accepted(task);
    }

    /// Runs a task that came from a queue, or that the worker was started with.
    #[inline(never)]
    pub(super) fn run_accepted(&self, task: Task) {
        self.engine.room.notify_one();
        self.holds_credit.set(self.engine.handoff.is_some());
        self.run(task, Afterwards::Free);
        self.return_credit();
    }

    pub(super) fn run_as_guest(&self, task: Task) {
        self.run(task, Afterwards::Busy);
    }

    /// Runs a task that the task in progress is waiting for.
    #[inline(never)]
    pub(crate) fn run_joined(&self, claim: Claim) {
        self.nested(|| self.run_claimed(claim, None, Afterwards::Busy));
    }

    /// Runs a task on behalf of a carrier, or of a join.
    pub(crate) fn run_carried(&self, task: Task) {
        match self.slot.own.run.load(Relaxed) {
            0 => self.run(task, Afterwards::Busy),
            _ => self.nested(|| self.run(task, Afterwards::Busy)),
        }
    }

    /// Runs a scope's task on behalf of its carrier, and returns its panic.
    #[inline]
    pub(crate) fn run_scoped(&self, closure: Closure<'_>, info: TaskInfo) -> Option<Payload> {
        let panic: Option<Payload> = self.run_plain(closure, info, std::convert::identity);
        // The scope's owner may submit again at once, and must find this worker free.
        if self.slot.own.run.load(Relaxed) == 0 {
            self.return_credit();
        }
        panic
    }

    pub(crate) fn may_nest(&self) -> bool {
        self.depth.get() < MAX_INLINE_DEPTH
    }

    pub(crate) fn plain_task(&self) -> Option<TaskInfo> {
        let task: Option<TaskInfo> = self.plain_task.take();
        self.plain_task.set(task.clone());
        task
    }

    pub(crate) fn is_signalled(&self) -> bool {
        self.engine.signal_all.load(Acquire)
            || self.slot.signalled.load(Acquire) == self.slot.own.run.load(Relaxed)
    }

    fn nested(&self, run: impl FnOnce()) {
        self.depth.set(self.depth.get() + 1);
        run();
        self.depth.set(self.depth.get() - 1);
    }

    #[inline(always)]
    fn run(&self, task: Task, afterwards: Afterwards) {
        match task.body {
            Body::Plain(closure) if closure.is_carrier() => unwind::contain(|| closure.call()),
            Body::Plain(closure) => _ = self.run_plain(closure, task.info, unwind::dispose),
            Body::Shared(ticket) => self.run_ticket(ticket, Some(&task.info), afterwards),
        }
    }

    #[inline]
    pub(super) fn run_plain<P>(
        &self,
        closure: Closure<'_>,
        info: TaskInfo,
        on_panic: impl FnOnce(Payload) -> P,
    ) -> Option<P> {
        let outer_run: u64 = self.begin(&self.slot.own);
        let panic: Option<Payload> = match self.is_watched(&info) {
            true => self.call_watched(closure, info),
            false => self.call(closure, info),
        };
        let panic: Option<P> = panic.map(on_panic);
        self.slot.own.end_run(outer_run, panic.is_some());
        panic
    }

    #[inline(always)]
    fn call(&self, closure: Closure<'_>, info: TaskInfo) -> Option<Payload> {
        let outer_task: Option<TaskInfo> = self.plain_task.replace(Some(info));
        let panic: Option<Payload> = unwind::catch(|| closure.call()).err();
        self.plain_task.set(outer_task);
        panic
    }

    /// `queued` knows more than the cell does if the task was made away from the pool.
    #[inline(always)]
    fn run_claimed(&self, mut claim: Claim, queued: Option<&TaskInfo>, afterwards: Afterwards) {
        if has_expired(&claim.header().info) {
            return claim.abandon(Fate::Expired);
        }
        let outer_run: u64 = self.begin(&self.slot.own);
        let has_panicked: bool = match self.is_watched(queued.unwrap_or(&claim.header().info)) {
            true => self.run_watched(&mut claim, queued),
            false => claim.run().is_some(),
        };
        self.slot.own.end_run(outer_run, has_panicked);
        // The joiner may submit again at once, and must find this worker free.
        if afterwards == Afterwards::Free && self.holds_credit.get() {
            claim.deliver();
            self.return_credit();
        }
        claim.finish();
    }

    #[inline(never)]
    fn call_watched(&self, closure: Closure<'_>, info: TaskInfo) -> Option<Payload> {
        let watch: Watch = Watch::begin(self, &info);
        let panic: Option<Payload> = self.call(closure, info);
        watch.end(self, panic.as_deref());
        panic
    }

    /// Returns whether the task panicked.
    #[inline(never)]
    fn run_watched(&self, claim: &mut Claim, queued: Option<&TaskInfo>) -> bool {
        let watch: Watch = Watch::begin(self, queued.unwrap_or(&claim.header().info));
        let panic: Option<&(dyn Any + Send)> = claim.run();
        watch.end(self, panic);
        panic.is_some()
    }

    #[inline]
    pub(super) fn begin(&self, own: &Own) -> u64 {
        let outer_run: u64 = own.run.load(Relaxed);
        self.runs.set(self.runs.get() + 1);
        own.run.store(self.runs.get(), Relaxed);
        outer_run
    }

    #[inline]
    fn return_credit(&self) {
        if self.holds_credit.replace(false)
            && let Some(handoff) = &self.engine.handoff
        {
            handoff.give();
            fence(SeqCst);
            self.engine.room.notify_one();
        }
    }

    #[inline]
    fn is_watched(&self, info: &TaskInfo) -> bool {
        self.engine.watches_tasks() || info.attachments().is_some()
    }
}

/// Runs a task on a thread that is not serving a pool.
#[inline]
pub(crate) fn run_unobserved(task: Task) {
    match task.body {
        Body::Plain(closure) => {
            let mut contexts: Vec<Box<dyn TaskContext>> = enter_contexts(&task.info);
            let _exit = Defer(|| exit_contexts(std::mem::take(&mut contexts)));
            closure.call();
        }
        Body::Shared(ticket) => run_ticket_unobserved(ticket),
    }
}

fn run_ticket_unobserved(ticket: Ticket) {
    let Some(mut claim) = ticket.claim() else {
        return;
    };
    if has_expired(&claim.header().info) {
        return claim.abandon(Fate::Expired);
    }
    let contexts: Vec<Box<dyn TaskContext>> = enter_contexts(&claim.header().info);
    claim.run();
    exit_contexts(contexts);
    claim.finish();
}

/// The timer may be late, and a task must not start after its deadline.
#[inline]
fn has_expired(info: &TaskInfo) -> bool {
    sync::has_passed(info.deadline())
}
