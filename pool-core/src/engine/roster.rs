//! The record of a pool's threads.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use crossbeam_utils::CachePadded;

use crate::TaskInfo;
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::sync::atomic::{AtomicBool, AtomicU64};
use crate::sync::{self, BriefMutex, JoinHandle, Thread};

#[derive(Default)]
pub(super) struct Roster {
    /// The threads that serve tasks, oldest first.
    pub(super) slots: BTreeMap<u64, Arc<Slot>>,
    /// The threads that are still in their main function.
    pub(super) running: BTreeMap<u64, JoinHandle<()>>,
    /// The thread that left its main function last. Each joins whichever it finds here before it
    /// takes the place, so joining this one accounts for them all, and at most one is ever kept.
    pub(super) last_out: Option<JoinHandle<()>>,
    /// Threads that have yet to finish their thread-local destructors.
    pub(super) unfinished: usize,
    /// The last number given to a thread's name.
    numbered: u64,
    /// The last key given out for `slots` and `running`.
    keyed: u64,
    pub(super) largest: usize,
    /// The counts of the threads that have left.
    pub(super) completed: u64,
    pub(super) panicked: u64,
}

/// What other threads can see of a thread that serves tasks.
pub(crate) struct Slot {
    pub(crate) thread: Thread,
    pub(crate) os_id: Option<u32>,
    /// An address in the thread's stack, above the frames of every task.
    pub(crate) stack_top: usize,
    pub(super) is_asleep: AtomicBool,
    /// The run that has the cancel signal.
    pub(crate) signalled: AtomicU64,
    pub(crate) own: CachePadded<Own>,
}

/// Written by the slot's thread alone, so counting a task needs no atomic operation.
#[derive(Default)]
pub(crate) struct Own {
    /// The number of the run in progress, or 0.
    pub(crate) run: AtomicU64,
    pub(super) completed: AtomicU64,
    pub(super) panicked: AtomicU64,
    /// The run in progress, while tasks are tracked.
    pub(crate) tracked: BriefMutex<Option<Tracked>>,
}

impl Roster {
    pub(super) fn next_number(&mut self) -> u64 {
        self.numbered += 1;
        self.numbered
    }

    pub(super) fn next_key(&mut self) -> u64 {
        self.keyed += 1;
        self.keyed
    }
}

impl Slot {
    #[inline(always)]
    pub(super) fn for_this_thread() -> Self {
        let on_stack: u8 = 0;
        Self {
            thread: sync::current(),
            os_id: sync::os_thread_id(),
            stack_top: (&raw const on_stack).addr(),
            is_asleep: AtomicBool::new(false),
            signalled: AtomicU64::new(u64::MAX),
            own: CachePadded::default(),
        }
    }
}

/// A run as other threads see it.
#[derive(Clone)]
pub(crate) struct Tracked {
    pub(crate) info: TaskInfo,
    /// If the worker did not read the clock, the first observer does.
    pub(crate) started: Option<Instant>,
    pub(crate) run: u64,
}

impl Own {
    /// Counts the run in progress, and goes back to the one that it was inside, or to 0.
    #[inline]
    pub(super) fn end_run(&self, outer_run: u64, has_panicked: bool) {
        self.run.store(outer_run, Relaxed);
        if has_panicked {
            self.panicked
                .store(self.panicked.load(Relaxed) + 1, Release);
        }
        self.completed
            .store(self.completed.load(Relaxed) + 1, Release);
    }

    /// Completed and panicked.
    pub(super) fn counts(&self) -> (u64, u64) {
        (self.completed.load(Acquire), self.panicked.load(Acquire))
    }
}
