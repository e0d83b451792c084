//! Proof that every task ran once, counted per thread so that the count is not what gets timed.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use crossbeam_utils::CachePadded;
use parking_lot::Mutex;

/// How long a round may take before its missing tasks count as lost.
const PATIENCE: Duration = Duration::from_secs(30);

/// Records that the task with this id has run on this thread.
#[inline]
pub(crate) fn done(id: u64) {
    let slot: &Slot = MINE.get().unwrap_or_else(enrol);
    // Only this thread writes the slot, so a load and a store do.
    let ids: u64 = slot.ids.load(Ordering::Relaxed);
    slot.ids.store(ids.wrapping_add(id), Ordering::Relaxed);
    let count: u64 = slot.count.load(Ordering::Relaxed);
    slot.count.store(count + 1, Ordering::Release);
}

/// The sum of the ids `0..tasks`.
pub(crate) fn ids_below(tasks: u64) -> u64 {
    tasks * tasks.saturating_sub(1) / 2
}

/// The totals of all threads at one moment.
#[derive(Clone, Copy, Default)]
pub(crate) struct Tally {
    count: u64,
    ids: u64,
}

impl Tally {
    pub(crate) fn now() -> Tally {
        let mut total: Tally = Tally::default();
        for slot in SLOTS.lock().iter() {
            total.count += slot.count.load(Ordering::Acquire);
            total.ids = total.ids.wrapping_add(slot.ids.load(Ordering::Relaxed));
        }
        total
    }

    /// Waits until the tasks numbered `0..tasks` have run since this tally was taken.
    pub(crate) fn wait(self, tasks: u64) -> Result<()> {
        self.wait_for_ids(tasks, ids_below(tasks))
    }

    /// Waits until `tasks` tasks have run, and checks that their ids add up to `ids`.
    pub(crate) fn wait_for_ids(self, tasks: u64, ids: u64) -> Result<()> {
        let start: Instant = Instant::now();
        let mut now: Tally = Tally::now();
        while now.count - self.count < tasks && start.elapsed() < PATIENCE {
            // A spinning waiter would take a core from the workers.
            thread::sleep(Duration::from_micros(50));
            now = Tally::now();
        }
        let ran: u64 = now.count - self.count;
        ensure!(ran == tasks, "{ran} tasks ran, of {tasks} submitted");
        ensure!(
            now.ids.wrapping_sub(self.ids) == ids,
            "a task ran twice, and another not at all"
        );
        Ok(())
    }
}

#[derive(Default)]
struct Slot {
    count: AtomicU64,
    ids: AtomicU64,
}

static SLOTS: Mutex<Vec<&'static Slot>> = Mutex::new(Vec::new());

thread_local! {
    static MINE: Cell<Option<&'static Slot>> = const { Cell::new(None) };
}

#[cold]
fn enrol() -> &'static Slot {
    let slot: &'static CachePadded<Slot> = Box::leak(Box::default());
    SLOTS.lock().push(slot);
    MINE.set(Some(slot));
    slot
}
