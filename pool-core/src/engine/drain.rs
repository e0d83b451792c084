//! A worker's short way: task after task from the queue, while nothing else claims it.
//!
//! At a queue's head, the lock and the window stand in for a fence and for most checks: see
//! [`express`](super::express).

use std::mem;

use super::roster::Own;
use super::run::Afterwards;
use super::{Engine, Worker};
use crate::sync::BriefGuard;
use crate::sync::atomic::Ordering::SeqCst;
use crate::sync::atomic::fence;
use crate::task::Body;
use crate::task::closure::{Buffer, Closure};
use crate::task::ends::{Ends, Segment};
use crate::unwind::{self, Payload};
use crate::{Task, TaskInfo};

impl Worker<'_> {
    /// Runs up to `left` tasks, for as long as `fetch` would do no more than poll the queue.
    /// Returns how many are left.
    pub(super) fn run_from_queue(&self, mut left: u32) -> u32 {
        while left > 0 && self.only_polls() {
            if let Some(ends) = &self.engine.ends {
                left = self.run_from_head(ends, left);
                if left == 0 || !self.only_polls() {
                    break;
                }
            }
            if !self.poll_and_run() {
                break;
            }
            left -= 1;
        }
        left
    }

    /// Whether `fetch` would do no more than poll the queue.
    #[inline(always)]
    fn only_polls(&self) -> bool {
        let engine: &Engine = self.engine;
        engine.handoff.is_none()
            && engine.resumed.is_empty()
            && !engine.ctl.load().is_stopped()
            && !engine.has_surplus()
    }

    /// Runs up to `left` tasks from the head's segment, and returns how many are left.
    #[inline(never)]
    fn run_from_head(&self, ends: &Ends, mut left: u32) -> u32 {
        let own: &Own = &self.slot.own;
        while left > 0 {
            let mut head: BriefGuard<'_, Segment> = ends.head.lock();
            if !head.tasks.can_pop_quickly() {
                if !self.only_polls() {
                    break;
                }
                if !(self.is_calm() && head.tasks.open_to_pop()) {
                    if !self.pop_and_run(ends, head) {
                        break;
                    }
                    left -= 1;
                    continue;
                }
            }
            let (closure, info): (Closure<'_>, TaskInfo) = head.tasks.pop_quickly();
            ends.head.count_one();
            drop(head);
            self.run_bare(own, closure, info);
            left -= 1;
        }
        left
    }

    /// Runs the queue's next task, if there is one.
    #[inline(always)]
    fn poll_and_run(&self) -> bool {
        let Some(task) = self.engine.queue.poll() else {
            return false;
        };
        fence(SeqCst);
        match task {
            Task {
                body: Body::Plain(closure),
                info,
            } if info.is_plain() && !closure.is_carrier() && self.is_calm() => {
                self.run_bare(&self.slot.own, closure, info);
            }
            task => self.run_taken(task),
        }
        true
    }

    /// Whether a task that leaves the queue concerns no one else.
    #[inline(always)]
    fn is_calm(&self) -> bool {
        !self.engine.watches_tasks() && !self.engine.room.is_occupied()
    }

    /// [`run_plain`](Self::run_plain), for a plain info in a calm pool with no hand-off.
    #[inline(always)]
    fn run_bare(&self, own: &Own, closure: Closure<'_>, info: TaskInfo) {
        self.begin(own);
        // There is no outer task, and a plain info needs no drop.
        mem::forget(self.plain_task.replace(Some(info)));
        let panic: Option<Payload> = unwind::catch(|| closure.call()).err();
        mem::forget(self.plain_task.take());
        own.end_run(0, panic.map(unwind::dispose).is_some());
    }

    /// [`run_accepted`](Self::run_accepted), for a pool with no hand-off.
    #[inline(always)]
    fn run_taken(&self, task: Task) {
        match task {
            Task {
                body: Body::Shared(ticket),
                info,
            } if info.is_plain() => {
                self.engine.room.notify_one();
                self.run_ticket(ticket, None, Afterwards::Free);
            }
            task => self.run_accepted(task),
        }
    }

    /// Runs the head's next task, if it has one.
    #[inline(always)]
    fn pop_and_run(&self, ends: &Ends, mut head: BriefGuard<'_, Segment>) -> bool {
        if head.tasks.is_wide_next() {
            self.pop_and_run_wide(ends, head);
            return true;
        }
        let Some(task) = ends.pop(&mut head) else {
            return false;
        };
        drop(head);
        self.run_taken(task);
        true
    }

    #[inline(never)]
    fn pop_and_run_wide(&self, ends: &Ends, mut head: BriefGuard<'_, Segment>) {
        let mut buffer: Buffer = Buffer::new();
        let (closure, info) = head.tasks.pop_wide(&mut buffer).expect("it was just seen");
        ends.head.count_one();
        drop(head);
        if self.is_calm() {
            return self.run_bare(&self.slot.own, closure, info);
        }
        self.engine.room.notify_one();
        self.run_plain(closure, info, unwind::dispose);
    }
}
