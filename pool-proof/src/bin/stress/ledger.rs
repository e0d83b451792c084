//! One word for each task of the round, with a bit for everything that can happen to it. Nothing
//! may happen twice.
//!
//! Every access is relaxed, so that the ledger lends the pool no ordering that it lacks.

use std::fmt;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use crate::watch::ensure;

const CAPACITY: usize = 1 << 22;

static ENTRIES: [AtomicU32; CAPACITY] = [const { AtomicU32::new(0) }; CAPACITY];
static ISSUED: AtomicU32 = AtomicU32::new(0);

macro_rules! marks {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Mark { $($(#[$doc])* $name,)* }

        const MARKS: &[Mark] = &[$(Mark::$name,)*];
    };
}

marks! {
    /// The submit returned `Ok`.
    Accepted,
    /// The submit returned `Err`.
    Refused,
    /// The submit panicked, or was an async one that was dropped half-way.
    Abandoned,
    /// It went to a call that takes many tasks.
    InBatch,
    /// It is a scheduler's, and of a kind that a plain shutdown ends.
    MayBeSwept,
    /// Its deadline is near enough to pass.
    MayExpire,
    /// It was submitted by a hook, a waker, a factory or a destructor.
    Reentrant,
    /// Its body started.
    Ran,
    /// Its body ended without a panic.
    Finished,
    /// It saw the cancel signal.
    Signalled,
    /// Its captures were dropped.
    Dropped,
    /// It came back in a `Rejected`, or from `shutdown_now`.
    Recovered,
    ValueMade,
    ValueDropped,
    /// A `cancel` returned true.
    CancelWon,
    /// Its handle was dropped unread.
    Unread,
    SaidValue,
    SaidPanicked,
    SaidCancelled,
    SaidDiscarded,
    SaidShutDown,
    SaidExpired,
}

/// A task's line in the ledger.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Id(pub(crate) u32);

/// One reading of a line.
#[derive(Clone, Copy)]
pub(crate) struct Entry(Id, u32);

pub(crate) fn issue() -> Id {
    Id(ISSUED.fetch_add(1, Relaxed))
}

pub(crate) fn issued() -> u32 {
    ISSUED.load(Relaxed)
}

pub(crate) fn entries() -> impl Iterator<Item = Entry> {
    (0..issued()).map(|id| Id(id).read())
}

pub(crate) fn clear() {
    for entry in &ENTRIES[..ISSUED.swap(0, Relaxed) as usize] {
        entry.store(0, Relaxed);
    }
}

impl Id {
    pub(crate) fn mark(self, mark: Mark) {
        let word: u32 = ENTRIES[self.0 as usize].fetch_or(1 << mark as u32, Relaxed);
        let before: Entry = Entry(self, word);
        ensure!(!before.has(mark), "{mark:?} twice: {before}");
    }

    pub(crate) fn read(self) -> Entry {
        Entry(self, ENTRIES[self.0 as usize].load(Relaxed))
    }
}

impl Entry {
    pub(crate) fn has(self, mark: Mark) -> bool {
        self.1 & 1 << mark as u32 != 0
    }

    pub(crate) fn count(self, marks: &[Mark]) -> usize {
        marks.iter().filter(|mark| self.has(**mark)).count()
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "task {} ", self.0.0)?;
        let marks = MARKS.iter().filter(|mark| self.has(**mark));
        f.debug_list().entries(marks).finish()
    }
}
