//! The wake protocol: no task waits beside a sleeping worker, and few tasks cost a wake-up.
//!
//! # States
//!
//! A worker is *working* (running user code, or fetching the next task), *searching* or *sleeping*.
//! One word counts the searchers and the sleepers. The sleepers form a stack, so the warmest is
//! woken first and the coldest reach their keep-alive.
//!
//! A searcher is awake and runs no user code. It may be spinning, about to retire, or *standing by*
//! (see [`pace`](super::pace)), which leaves the queue to the others only while they keep draining
//! it. So each searcher soon takes one of the two steps below. To call wakers, it stops searching.
//!
//! # Steps
//!
//! | who | writes | then, after `fence(SeqCst)`, reads | and if need be |
//! |---|---|---|---|
//! | a submitter | the task, to a queue | the word | wakes a sleeper, if no one is searching |
//! | a searcher that lies down | the word: now sleeping | the queues, if it was the last | searches again |
//! | a searcher that has a task, or retires | the word: not searching | the queues, if it was the last and someone sleeps | wakes a sleeper |
//!
//! Whoever wakes a sleeper counts it as searching at once, so later submitters wake no one more.
//! There is one exception. The system may put that worker behind a busy thread for a whole time
//! slice, so a submitter that comes before it has run wakes a second.
//!
//! A worker that has stood by may lie down with tasks in the queue, by the same step. Where the queue
//! shares its ends, the tail's lock stands in for the submitter's fence: see
//! [`express`](super::express).
//!
//! # Why no wake-up is lost
//!
//! Call the word *unwatched* if it has a sleeper and no searcher. Only then can a task be stranded:
//! with no sleeper there is no one to wake, and a searcher has a step still to take.
//!
//! Every write to the word is a read-modify-write, so they form one order and each writer knows
//! the value that it leaves. Only the two searchers' steps can leave the word unwatched, and those
//! are exactly the cases in which they read the queues. A step that leaves another searcher, or no
//! sleeper, need not look or fence.
//!
//! A submitter that reads an unwatched word wakes a sleeper, unless someone just has. If it reads
//! any other, the next step that leaves the word unwatched comes after the value that it read. That
//! puts the submitter's fence before that step's, so the step sees the task, whatever orderings the
//! queue uses. Its worker either goes on searching or passes the duty to a sleeper, and does so
//! before it runs its own task, which may block for ever.
//!
//! A stopped pool's queue counts as empty here, since `shutdown_now` drains it.
//!
//! # Parking
//!
//! Tasks share their thread's park token, and may take it or leave one. So the token carries no
//! meaning: a sleeper reads its flag, the state and the settings before each park, and runs no user
//! code in between.

use std::collections::VecDeque;
use std::sync::Arc;

use super::Slot;
use super::sentry::Post;
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use crate::sync::atomic::{AtomicBool, AtomicU64, fence};
use crate::sync::{self, Mutex};

const SLEEPER: u64 = 1;
const SEARCHER: u64 = 1 << 32;

#[derive(Default)]
pub(super) struct Idle {
    counts: AtomicU64,
    /// The only searcher has been woken and has yet to run. Only a hint, so it needs no ordering.
    is_waking: AtomicBool,
    pub(super) post: Post,
    /// Warmest last. The count of sleepers changes only under this lock.
    sleepers: Mutex<VecDeque<Arc<Slot>>>,
}

#[derive(Clone, Copy)]
pub(super) struct Counts(u64);

impl Counts {
    pub(super) fn searching(self) -> u64 {
        self.0 / SEARCHER
    }

    pub(super) fn sleeping(self) -> usize {
        (self.0 % SEARCHER) as usize
    }

    #[inline]
    fn needs_wake(self) -> bool {
        (SLEEPER..SEARCHER).contains(&self.0)
    }
}

impl Idle {
    /// The submitter's step, after its fence.
    #[inline]
    pub(super) fn notify(&self) {
        if self.needs_wake() {
            self.wake_one();
        }
    }

    /// Whether a submitter has someone to wake.
    #[inline]
    pub(super) fn needs_wake(&self) -> bool {
        Counts(self.counts.load(Relaxed)).needs_wake() || self.is_waking()
    }

    /// A sleeper is running again.
    pub(super) fn note_awake(&self) {
        if self.is_waking() {
            self.is_waking.store(false, Relaxed);
        }
    }

    #[inline]
    fn is_waking(&self) -> bool {
        sync::SPINS && self.is_waking.load(Relaxed)
    }

    pub(super) fn start_searching(&self) {
        self.counts.fetch_add(SEARCHER, Relaxed);
    }

    /// The step of a searcher that has a task, or retires.
    pub(super) fn stop_searching(&self, has_work: impl FnOnce() -> bool) {
        let after: Counts = Counts(self.counts.fetch_sub(SEARCHER, Relaxed) - SEARCHER);
        if after.needs_wake() {
            fence(SeqCst);
            if has_work() {
                self.wake_one();
            }
        }
    }

    pub(super) fn searchers(&self) -> u64 {
        Counts(self.counts.load(Relaxed)).searching()
    }

    /// The step of a searcher that gives up. It must look at the queues again afterwards, unless
    /// it leaves another searcher behind.
    pub(super) fn lie_down(&self, slot: &Arc<Slot>) -> Counts {
        let mut sleepers = self.sleepers.lock();
        slot.is_asleep.store(true, Relaxed);
        sleepers.push_back(Arc::clone(slot));
        let step: u64 = SEARCHER - SLEEPER;
        let after: Counts = Counts(self.counts.fetch_sub(step, Relaxed) - step);
        drop(sleepers);
        fence(SeqCst);
        after
    }

    /// Makes a sleeper a searcher again, unless someone has just done so.
    pub(super) fn get_up(&self, slot: &Arc<Slot>) {
        let mut sleepers = self.sleepers.lock();
        if slot.is_asleep.load(Acquire) {
            // It has either just lain down or timed out, so it is near one end.
            let index: usize = (0..sleepers.len())
                .flat_map(|step| [sleepers.len() - 1 - step, step])
                .find(|&index| Arc::ptr_eq(&sleepers[index], slot))
                .expect("a sleeper is on the stack");
            sleepers.remove(index);
            self.rouse(slot);
        } else {
            self.note_awake();
        }
    }

    /// Has every sleeper reread the state and the settings, keeping its place on the stack.
    pub(super) fn nudge_all(&self) {
        for slot in self.sleepers.lock().iter() {
            slot.thread.unpark();
        }
    }

    /// Calls `look` with the number of sleepers, none of which can get up meanwhile.
    pub(super) fn with_sleepers<R>(&self, look: impl FnOnce(usize) -> R) -> R {
        let sleepers = self.sleepers.lock();
        look(sleepers.len())
    }

    #[cold]
    fn wake_one(&self) {
        let mut sleepers = self.sleepers.lock();
        let is_first: bool = Counts(self.counts.load(Relaxed)).needs_wake();
        let is_second: bool = self.is_waking();
        if sync::SPINS {
            (self.is_waking).store(is_first && sleepers.len() > 1, Relaxed);
        }
        if (is_first || is_second)
            && let Some(slot) = sleepers.pop_back()
        {
            self.rouse(&slot);
            drop(sleepers);
            slot.thread.unpark();
        }
    }

    fn rouse(&self, slot: &Slot) {
        self.counts.fetch_add(SEARCHER - SLEEPER, Relaxed);
        slot.is_asleep.store(false, Release);
    }
}
