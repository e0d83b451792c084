//! Tasks packed into a buffer that is filled at one end and drained at the other.
//!
//! What a queued task costs is mostly the bytes that must cross from the submitter's core to the
//! worker's. Neighbours tend to come from the same line of code, so the buffer holds *runs*: one
//! header for what they share, and then only each task's captures, or its ticket.
//!
//! # Invariants
//!
//! - The words `first..end` are a whole number of runs, the last of which starts at `last`.
//! - A run is a [`Run`], and then entries of `width` words up to its `end`. An entry is a closure's
//!   storage, or an `Option<Ticket>` that is `None` once it has been removed.
//! - `next` is an entry of the first run, or its end. The buffer owns the entries from there on,
//!   and `len` counts those that are not `None`.
//! - If `next < poppable`, `next` is an entry.
//! - If `end < pushable`, there is a last run, and room for three words after it.
//! - A run with detailed info has one entry, which owns that info. Other info is a plain reference.
//! - Every entry is followed by enough of the buffer to be copied as three words.

use std::mem::{ManuallyDrop, MaybeUninit};

use std::{fmt, ptr};

use super::cell::Ticket;
use super::closure::{Closure, VTable, Word};
use super::{Body, Task, TaskInfo, TaskKey};
use crate::sync;

const HEADER: u32 = 3;
/// The most words that one task takes.
const WIDEST: u32 = HEADER + 3;
const _: () = assert!(size_of::<Run>() <= HEADER as usize * size_of::<Word>());
const _: () = assert!(size_of::<Entry>() == size_of::<Word>());

/// How many words, and how many tasks' cells, the cache is asked for at a time. It is not asked
/// for the first line, so that a task that comes alone does not pay for it.
const STRIDE: u32 = 128;
const CELL_STRIDE: u32 = 16;
const UNASKED: u32 = 8;

/// A FIFO buffer of a fixed size. What `pop` frees is not used again until [`rewind`].
///
/// [`rewind`]: Self::rewind
#[derive(Default)]
#[repr(C)]
pub struct Slots {
    words: Box<[Word]>,
    len: u32,
    last: u32,
    end: u32,
    pushable: u32,
    first: u32,
    next: u32,
    poppable: u32,
    /// How far the cache has been asked for words to write, and for words to read.
    asked_to_write: u16,
    asked_to_read: u16,
}

struct Run {
    /// `None` for tickets.
    vtable: Option<&'static VTable>,
    info: ManuallyDrop<TaskInfo>,
    end: u32,
    width: u32,
}

/// An entry of a run of tickets. It is one `Word` also where pointers are smaller.
#[repr(C)]
struct Entry(
    Option<Ticket>,
    MaybeUninit<[u8; size_of::<Word>() - size_of::<Ticket>()]>,
);

impl Slots {
    /// A buffer that holds at least `tasks` tasks, and up to six times as many small ones.
    ///
    /// # Panics
    ///
    /// If `tasks` is over 10,000.
    pub fn new(tasks: usize) -> Self {
        assert!(tasks <= 10_000, "a position must fit in 16 bits");
        let mut slots: Self = Self::default();
        slots.words = Box::new_uninit_slice(tasks * WIDEST as usize);
        slots
    }

    /// What was passed to [`new`](Self::new).
    pub fn capacity(&self) -> usize {
        self.words.len() / WIDEST as usize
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
        (self.end + WIDEST) as usize > self.words.len()
    }

    /// Appends a task, and [notes](Task::set_position) its `position`.
    ///
    /// # Panics
    ///
    /// If the buffer [is full](Self::is_full).
    #[inline]
    pub fn push(&mut self, task: Task, position: u64) {
        assert!(!self.is_full());
        let task: ManuallyDrop<Task> = ManuallyDrop::new(task);
        // SAFETY: the buffer has room for a header and three words, and `task` is never dropped.
        unsafe {
            if self.end == 0 || !self.belongs_in_last_run(&task) {
                self.start_run(&task);
            }
            self.append(&task, position);
        }
        if self.end >= self.asked_to_write.into() {
            self.ask_to_write();
        }
        self.pushable = u32::from(self.asked_to_write).min(self.words.len() as u32 - 2);
    }

    /// Whether appending `task` takes only a few instructions and no call.
    #[inline(always)]
    pub fn can_push_quickly(&self, task: &Task) -> bool {
        // SAFETY: below `pushable` there is a last run.
        self.end < self.pushable && unsafe { self.belongs_in_last_run(task) }
    }

    /// As [`push`](Self::push).
    ///
    /// # Panics
    ///
    /// Unless it [can be done quickly](Self::can_push_quickly).
    #[inline(always)]
    pub fn push_quickly(&mut self, task: Task, position: u64) {
        let task: ManuallyDrop<Task> = ManuallyDrop::new(task);
        assert!(self.can_push_quickly(&task));
        // SAFETY: the last run is one for `task`, below `pushable` there is room, and `task` is
        // never dropped.
        unsafe { self.append(&task, position) };
    }

    /// Takes the oldest task.
    #[inline]
    pub fn pop(&mut self) -> Option<Task> {
        if !self.is_empty() {
            self.find_next();
        }
        self.pop_quickly()
    }

    /// [`pop`](Self::pop), if that takes only a few instructions and no call.
    #[inline(always)]
    pub fn pop_quickly(&mut self) -> Option<Task> {
        if self.next >= self.poppable {
            return None;
        }
        // SAFETY: `next` is an entry of the first run, and the buffer owns it until `next` moves
        // on. Volatile only keeps the words apart, so that they stay in registers.
        unsafe {
            let (run, entry): (&Run, *const Word) = (self.run(self.first), self.word(self.next));
            let word = |index: usize| entry.add(index).read_volatile();
            let body: Body = match run.vtable {
                Some(vtable) => {
                    Body::Plain(Closure::from_parts([word(0), word(1), word(2)], vtable))
                }
                None => Body::Shared(entry.cast::<Option<Ticket>>().read()?),
            };
            let info: TaskInfo = ptr::read(&*run.info);
            (self.next, self.len) = (self.next + run.width, self.len - 1);
            Some(Task { body, info })
        }
    }

    /// Takes out the task that `key` names.
    pub fn remove(&mut self, key: TaskKey<'_>) -> Option<Task> {
        let (mut before, mut at): (Option<u32>, u32) = (None, self.first);
        while at < self.end {
            // SAFETY: `at` has moved on from the first run by whole runs.
            let run: &Run = unsafe { self.run(at) };
            // SAFETY: as above.
            let tickets: &[Entry] = unsafe { self.tickets(at) };
            let is_it = |entry: &Entry| entry.0.as_ref().is_some_and(|it| key.is(it.cell()));
            // Tasks are mostly cancelled oldest first, and joined newest first.
            if at == self.first && tickets.first().is_some_and(is_it) {
                return self.pop();
            }
            if let Some(index) = tickets.iter().rposition(is_it) {
                let entry: u32 = run.end - (tickets.len() - index) as u32;
                // SAFETY: the buffer owns this ticket, and with it the info if that is detailed.
                let task: Task = unsafe {
                    let info: TaskInfo = ptr::read(&*run.info);
                    let ticket = self.word_mut(entry).cast::<Option<Ticket>>().replace(None);
                    let body: Body = Body::Shared(ticket.unwrap_unchecked());
                    Task { body, info }
                };
                (self.len, self.poppable) = (self.len - 1, 0);
                if entry + 1 == self.end {
                    self.drop_last_ticket(before);
                }
                return Some(task);
            }
            (before, at) = (Some(at), run.end);
        }
        None
    }

    /// Makes the whole of an empty buffer usable again.
    #[inline]
    pub fn rewind(&mut self) {
        if self.is_empty() {
            (self.last, self.end, self.pushable, self.asked_to_write) = (0, 0, 0, 0);
            (self.first, self.next, self.poppable, self.asked_to_read) = (0, 0, 0, 0);
        }
    }

    /// Moves the tasks to the smallest buffer that is sure to hold them.
    ///
    /// # Panics
    ///
    /// As [`new`](Self::new) does for their number.
    pub fn shrink_to_fit(&mut self, position: u64) {
        let mut fitted: Self = Self::new(self.len());
        while let Some(task) = self.pop() {
            fitted.push(task, position);
        }
        *self = fitted;
    }

    /// # Safety
    ///
    /// There must be a last run.
    #[inline(always)]
    unsafe fn belongs_in_last_run(&self, task: &Task) -> bool {
        // SAFETY: by the caller's promise.
        let run: &Run = unsafe { self.run(self.last) };
        vtable_of(task).map(ptr::from_ref) == run.vtable.map(ptr::from_ref)
            && task.info.is_plain_copy_of(&run.info)
    }

    /// # Safety
    ///
    /// There must be room for a header, and `task` must be appended next.
    #[inline(always)]
    unsafe fn start_run(&mut self, task: &Task) {
        if self.end == 0 {
            (self.next, self.asked_to_write) = (HEADER, UNASKED as u16);
        }
        (self.last, self.end) = (self.end, self.end + HEADER);
        // SAFETY: by the caller's promise there is room, and the info is given up.
        unsafe {
            let run: Run = Run {
                vtable: vtable_of(task),
                info: ManuallyDrop::new(ptr::read(&task.info)),
                end: self.end,
                width: vtable_of(task).map_or(1, VTable::words),
            };
            self.word_mut(self.last).cast::<Run>().write(run);
        }
    }

    /// Reads the task where it lies, a word at a time. Moving it would take wide loads of words
    /// that were just stored one by one, and that stalls the processor.
    ///
    /// # Safety
    ///
    /// The last run must be one for `task`, with room for three words after it, and the caller
    /// must forget `task`.
    #[inline(always)]
    unsafe fn append(&mut self, task: &Task, position: u64) {
        let entry: *mut Word = self.word_mut(self.end);
        // SAFETY: by the caller's promise.
        unsafe {
            match &task.body {
                Body::Plain(closure) => {
                    for (index, word) in closure.parts().0.iter().enumerate() {
                        entry.add(index).write_volatile(*word);
                    }
                }
                Body::Shared(ticket) => {
                    ticket.cell().set_position(position);
                    (entry.cast::<Option<Ticket>>()).write(Some(ptr::read(ticket)));
                }
            }
            let run: *mut Run = self.word_mut(self.last).cast();
            (self.end, self.len) = (self.end + (*run).width, self.len + 1);
            (*run).end = self.end;
        }
    }

    /// Moves `next` to a task, of which there must be one, and `poppable` past it.
    #[inline(never)]
    fn find_next(&mut self) {
        let (end, tickets): (u32, &[Entry]) = loop {
            // SAFETY: a task is left, so there is a first run.
            let (run, tickets) = unsafe { (self.run(self.first), self.tickets(self.first)) };
            match tickets.first() {
                _ if self.next == run.end => {
                    (self.first, self.next) = (self.next, self.next + HEADER)
                }
                Some(Entry(None, ..)) => self.next += 1,
                _ => break (run.end, tickets),
            }
        };
        let mut stride: u32 = STRIDE;
        if tickets.len() > 1 {
            stride = CELL_STRIDE;
            for ticket in tickets.iter().take(stride as usize).flat_map(|it| &it.0) {
                ticket.cell().prefetch();
            }
        }
        self.poppable = end.min(self.next + stride);
        // Between one and two strides ahead.
        let asked: u32 = u32::from(self.asked_to_read).max(UNASKED);
        if asked < self.end.min(self.next + STRIDE + UNASKED) {
            let to: u32 = self.end.min(self.next + 2 * STRIDE);
            sync::prefetch(self.word(asked), (to - asked) as usize);
            self.asked_to_read = to as u16;
        }
    }

    #[inline(never)]
    fn ask_to_write(&mut self) {
        let ahead: usize = self.words.len() - self.end as usize;
        sync::prefetch_to_write(self.word(self.end), ahead.min((STRIDE + UNASKED) as usize));
        self.asked_to_write = (self.end + STRIDE) as u16;
    }

    /// Forgets the last entry, a ticket that was removed, and its run if that leaves it empty. A
    /// worker that submits a task and joins it would otherwise fill the buffer with gaps.
    fn drop_last_ticket(&mut self, run_before: Option<u32>) {
        self.end -= 1;
        // SAFETY: there was a last entry, so there is a last run.
        unsafe { (*self.word_mut(self.last).cast::<Run>()).end = self.end };
        if let Some(before) = run_before.filter(|_| self.end == self.last + HEADER) {
            (self.last, self.end) = (before, self.last);
        }
    }

    /// # Safety
    ///
    /// A run must start at `at`.
    #[inline(always)]
    unsafe fn run(&self, at: u32) -> &Run {
        // SAFETY: by the caller's promise.
        unsafe { &*self.word(at).cast() }
    }

    /// The entries of a run that the buffer owns, or none if they are closures.
    ///
    /// # Safety
    ///
    /// A run must start at `at`, and not before the first.
    unsafe fn tickets(&self, at: u32) -> &[Entry] {
        let from: u32 = self.next.max(at + HEADER);
        // SAFETY: by the caller's promise, and the invariants of a run.
        unsafe {
            let run: &Run = self.run(at);
            let count: u32 = run.vtable.map_or(run.end - from, |_| 0);
            std::slice::from_raw_parts(self.word(from).cast(), count as usize)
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
}

#[inline(always)]
fn vtable_of(task: &Task) -> Option<&'static VTable> {
    match &task.body {
        Body::Plain(closure) => Some(closure.parts().1),
        Body::Shared(_) => None,
    }
}

impl Drop for Slots {
    fn drop(&mut self) {
        while let Some(task) = self.pop() {
            // If its destructor panics, the rest must still go, and settle their handles.
            let rest: Self = std::mem::take(self);
            drop(task);
            *self = rest;
        }
    }
}

impl fmt::Debug for Slots {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Slots").field("len", &self.len).finish()
    }
}
