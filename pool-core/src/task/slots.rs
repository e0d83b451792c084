//! Tasks packed into a buffer that is filled at one end and drained at the other.
//!
//! What a queued task costs is mostly the bytes that must cross from the submitter's core to the
//! worker's. Neighbours tend to come from the same line of code, so the buffer holds *runs*: one
//! header for what they share, and then only each task's captures, or its ticket.
//!
//! # Invariants
//!
//! - The words `first..end` are a whole number of runs, the last of which starts at `last`.
//! - A run is a [`Run`], and then `count` entries of `width` words.
//! - The buffer owns every entry but the first `taken` of the first run. An entry is a closure's
//!   storage, or an `Option<Ticket>` that is `None` once it has been removed. `len` counts the
//!   owned entries that are not `None`.
//! - A run with detailed info has one entry, which owns that info. Other info is a plain reference.
//! - Two words follow `end`, so that any entry can be copied as three.

use std::mem::ManuallyDrop;

use std::{fmt, ptr};

use super::cell::Ticket;
use super::closure::{Closure, Storage, VTable, Word};
use super::{Body, Task, TaskInfo, TaskKey};
use crate::sync;

const HEADER: usize = 3;
/// The most words that one task takes.
const WIDEST: usize = HEADER + 3;
const _: () = assert!(size_of::<Run>() <= HEADER * size_of::<Word>());
const _: () = assert!(size_of::<Option<Ticket>>() <= size_of::<Word>());

/// How many words, and how many tasks' cells, the cache is asked for at a time. It is not asked
/// for the first few words, so that a task that comes alone does not pay for it.
const STRIDE: usize = 128;
const CELL_STRIDE: usize = 16;
const UNASKED: u32 = 8;

/// A FIFO buffer of a fixed size. What `pop` frees is not used again until [`rewind`].
///
/// [`rewind`]: Self::rewind
#[derive(Default)]
pub struct Slots {
    words: Box<[Word]>,
    first: u32,
    taken: u32,
    last: u32,
    end: u32,
    len: u32,
    /// How far the cache has been asked for words to write, and for words to read.
    writable: u32,
    readable: u32,
}

struct Run {
    /// `None` for tickets.
    vtable: Option<&'static VTable>,
    info: ManuallyDrop<TaskInfo>,
    count: u32,
    width: u32,
}

impl Slots {
    /// A buffer that holds at least `tasks` tasks, and up to six times as many small ones.
    ///
    /// # Panics
    ///
    /// If `tasks` is over 10,000.
    pub fn new(tasks: usize) -> Self {
        assert!(tasks <= 10_000, "a buffer is meant to be small");
        let mut slots: Self = Self::default();
        slots.words = Box::new_uninit_slice(tasks * WIDEST);
        slots.rewind();
        slots
    }

    /// What was passed to [`new`](Self::new).
    #[inline]
    pub fn capacity(&self) -> usize {
        self.words.len() / WIDEST
    }

    /// The number of tasks.
    #[inline]
    pub fn len(&self) -> usize {
        self.len as usize
    }

    /// Whether there is no task.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Whether another task might not fit.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.end as usize + WIDEST > self.words.len()
    }

    /// Appends a task, and [notes](Task::set_position) its `position`.
    ///
    /// # Panics
    ///
    /// If the buffer [is full](Self::is_full).
    #[inline(always)]
    pub fn push(&mut self, task: Task, position: u64) {
        // The task is read where it lies, a word at a time. Moving it would take wide loads of
        // words that were just stored one by one, and that stalls the processor.
        let task: ManuallyDrop<Task> = ManuallyDrop::new(task);
        assert!(!self.is_full());
        // SAFETY: `task` is never dropped, so each of its parts moves once. `append` leaves room
        // for three words.
        unsafe {
            let info: ManuallyDrop<TaskInfo> = ManuallyDrop::new(ptr::read(&task.info));
            match &task.body {
                Body::Plain(closure) => {
                    let (storage, vtable): (&Storage, &'static VTable) = closure.parts();
                    let entry: *mut Word = self.append(Some(vtable), info);
                    for (index, word) in storage.iter().enumerate() {
                        entry.add(index).write_volatile(*word);
                    }
                }
                Body::Shared(ticket) => {
                    let ticket: Ticket = ptr::read(ticket);
                    ticket.cell().set_position(position);
                    (self.append(None, info).cast::<Option<Ticket>>()).write(Some(ticket));
                }
            }
        }
        if self.end > self.writable {
            self.prepare_to_write();
        }
    }

    /// Takes the oldest task.
    #[inline(always)]
    pub fn pop(&mut self) -> Option<Task> {
        while !self.is_empty() {
            // SAFETY: a task is left, so there is a first run.
            let run: &Run = unsafe { self.run(self.first) };
            let (vtable, entry) = (run.vtable, self.first + run.offset(self.taken));
            if self.taken == run.count {
                (self.first, self.taken) = (entry, 0);
                continue;
            }
            self.taken += 1;
            if entry > self.readable {
                self.prepare_to_read(entry);
            }
            let body: Body = match vtable {
                // SAFETY: the buffer owned the entry until `taken` passed it.
                Some(vtable) => Body::Plain(unsafe {
                    let word = |index: usize| self.word(entry).add(index).read_volatile();
                    Closure::from_parts([word(0), word(1), word(2)], vtable)
                }),
                // SAFETY: as above.
                None => match unsafe { self.word(entry).cast::<Option<Ticket>>().read() } {
                    Some(ticket) => Body::Shared(ticket),
                    None => continue,
                },
            };
            if vtable.is_none() && self.taken as usize % CELL_STRIDE == 2 {
                self.prepare_cells();
            }
            // SAFETY: the entry has just left the first run.
            return Some(unsafe { self.release(self.first, body) });
        }
        None
    }

    /// Takes out the task that `key` names.
    pub fn remove(&mut self, key: TaskKey<'_>) -> Option<Task> {
        let is_it = |entry: &Option<Ticket>| entry.as_ref().is_some_and(|it| key.is(it.cell()));
        let (mut before, mut at, mut skipped): (Option<u32>, u32, u32) =
            (None, self.first, self.taken);
        while at < self.end {
            // SAFETY: `at` has moved on from the first run by whole runs.
            let run: &Run = unsafe { self.run(at) };
            let count: u32 = run.count;
            let next: u32 = at + run.offset(count);
            // SAFETY: as above.
            let ticket = |index: u32| unsafe { self.ticket(at, index) }.is_some_and(is_it);
            if at == self.first && skipped < count && ticket(skipped) {
                return self.pop();
            }
            if run.vtable.is_none()
                && let Some(index) = (skipped..count).rev().find(|&index| ticket(index))
            {
                let entry: u32 = at + run.offset(index);
                let entry: *mut Option<Ticket> = self.word_mut(entry).cast();
                // SAFETY: the buffer owns this entry, and it is a ticket, of the run at `at`.
                let task: Task = unsafe { self.release(at, Body::Shared((*entry).take()?)) };
                // A worker that submits a task and joins it must not fill the buffer with gaps.
                if at == self.last && index + 1 == count {
                    self.drop_last_entry(before);
                }
                return Some(task);
            }
            (before, at, skipped) = (Some(at), next, 0);
        }
        None
    }

    /// Makes the whole of an empty buffer usable again.
    #[inline]
    pub fn rewind(&mut self) {
        if self.is_empty() {
            (self.first, self.taken, self.last, self.end) = (0, 0, 0, 0);
            (self.writable, self.readable) = (UNASKED, UNASKED);
        }
    }

    /// Moves the tasks to the smallest buffer that is sure to hold them.
    pub fn shrink_to_fit(&mut self, position: u64) {
        let mut fitted: Self = Self::new(self.len());
        while let Some(task) = self.pop() {
            fitted.push(task, position);
        }
        *self = fitted;
    }

    /// Counts one more entry, and returns its place. The buffer must not be full, and the caller
    /// must write the entry.
    #[inline(always)]
    fn append(
        &mut self,
        vtable: Option<&'static VTable>,
        info: ManuallyDrop<TaskInfo>,
    ) -> *mut Word {
        let address = |vtable: Option<&VTable>| vtable.map(ptr::from_ref);
        // SAFETY: unless the buffer is at its start, there is a last run.
        let last: Option<&Run> = (self.end > 0).then(|| unsafe { self.run(self.last) });
        if !last.is_some_and(|run| {
            address(run.vtable) == address(vtable) && info.is_plain_copy_of(&run.info)
        }) {
            let width: u32 = vtable.map_or(1, VTable::words);
            let run: Run = Run {
                vtable,
                info,
                count: 0,
                width,
            };
            // SAFETY: the buffer is not full.
            unsafe { self.word_mut(self.end).cast::<Run>().write(run) };
            (self.last, self.end) = (self.end, self.end + HEADER as u32);
        }
        // SAFETY: there is a last run now.
        let run: &mut Run = unsafe { &mut *self.word_mut(self.last).cast() };
        run.count += 1;
        let (entry, width): (u32, u32) = (self.end, run.width);
        (self.end, self.len) = (entry + width, self.len + 1);
        self.word_mut(entry)
    }

    /// Forgets the last entry, which has been removed, and its run if that leaves it empty.
    fn drop_last_entry(&mut self, run_before: Option<u32>) {
        // SAFETY: there is a last entry, so there is a last run.
        let run: &mut Run = unsafe { &mut *self.word_mut(self.last).cast() };
        run.count -= 1;
        self.end -= run.width;
        if let Some(before) = run_before.filter(|_| run.count == 0) {
            (self.last, self.end) = (before, self.last);
        }
    }

    /// Makes a task of an entry.
    ///
    /// # Safety
    ///
    /// `body` must have just been taken from the run at `at`.
    #[inline(always)]
    unsafe fn release(&mut self, at: u32, body: Body) -> Task {
        self.len -= 1;
        // SAFETY: the info is either a plain reference or this one entry's.
        let info: TaskInfo = unsafe { ptr::read(&*self.run(at).info) };
        Task { body, info }
    }

    /// # Safety
    ///
    /// A run must start at `at`.
    #[inline(always)]
    unsafe fn run(&self, at: u32) -> &Run {
        // SAFETY: by the caller's promise.
        unsafe { &*self.word(at).cast() }
    }

    /// An entry, if the run has it and is one of tickets.
    ///
    /// # Safety
    ///
    /// A run must start at `at`, and the entry must not have been taken.
    #[inline]
    unsafe fn ticket(&self, at: u32, index: u32) -> Option<&Option<Ticket>> {
        // SAFETY: by the caller's promise, and the invariants of a run.
        unsafe {
            let run: &Run = self.run(at);
            (run.vtable.is_none() && index < run.count)
                .then(|| &*self.word(at + run.offset(index)).cast())
        }
    }

    #[inline(always)]
    fn word(&self, at: u32) -> *const Word {
        self.words.as_ptr().wrapping_add(at as usize)
    }

    #[inline(always)]
    fn word_mut(&mut self, at: u32) -> *mut Word {
        self.words.as_mut_ptr().wrapping_add(at as usize)
    }

    #[inline(never)]
    fn prepare_to_write(&mut self) {
        let ahead: usize = (self.words.len() - self.end as usize).min(STRIDE + 8);
        sync::prefetch_to_write(self.word(self.end), ahead);
        self.writable = self.end + STRIDE as u32;
    }

    /// Keeps between one and two strides ahead.
    #[inline(never)]
    fn prepare_to_read(&mut self, entry: u32) {
        let from: u32 = if self.readable == UNASKED {
            entry
        } else {
            entry + STRIDE as u32
        };
        let to: u32 = self.end.min(entry + 2 * STRIDE as u32 + 8);
        sync::prefetch(self.word(from), to.saturating_sub(from) as usize);
        self.readable = entry + STRIDE as u32;
    }

    #[inline(never)]
    fn prepare_cells(&self) {
        for index in (self.taken..).take(CELL_STRIDE) {
            // SAFETY: the first run has just been popped from, and these entries are not taken.
            if let Some(Some(ticket)) = unsafe { self.ticket(self.first, index) } {
                ticket.cell().prefetch();
            }
        }
    }
}

impl Run {
    /// Where an entry is, from the start of the run.
    #[inline(always)]
    fn offset(&self, index: u32) -> u32 {
        HEADER as u32 + index * self.width
    }
}

impl Drop for Slots {
    fn drop(&mut self) {
        while let Some(task) = self.pop() {
            drop(task);
        }
    }
}

impl fmt::Debug for Slots {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Slots").field("len", &self.len).finish()
    }
}
