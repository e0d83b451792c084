//! Tasks packed into a buffer that is filled at one end and drained at the other.
//!
//! What a queued task costs is mostly the bytes that must cross from the submitter's core to the
//! worker's. Neighbours tend to come from the same line of code, so the buffer holds *runs*: one
//! header for what they share, and then only each task's captures, or its ticket.
//!
//! # Invariants
//!
//! - The words `first..end` are a whole number of runs, the last of which starts at `last`.
//! - A run is a [`Run`], and then entries of `width` words up to its end. An entry is a closure's
//!   storage, its captures if they are wide, or an `Option<Ticket>` that is `None` once it has been
//!   removed.
//! - `next` is an entry of the first run, or its end. The buffer owns the entries from there on,
//!   and `len` counts those that are not `None`.
//! - If `next < readable`, `next` is an entry.
//! - If `next < poppable`, `next` is an entry of a run of inline closures that `window` describes.
//! - If `end < pushable`, `window` describes the last run, and there is room for three words after.
//! - A run whose info is not plain has one entry, which owns that info. Wide runs are plain.
//! - Every entry is followed by enough of the buffer to be copied as three words.

mod tickets;
mod wide;
mod window;

use std::mem::ManuallyDrop;
use std::{fmt, ptr};

use super::cell::Ticket;
use super::closure::{Closure, VTable, Word};
use super::{Body, Task, TaskInfo};
use crate::sync;
use window::Window;

const HEADER: u16 = 3;
/// The most words that one task takes.
const WIDEST: u16 = HEADER + 3;
const _: () = assert!(size_of::<Run>() <= HEADER as usize * size_of::<Word>());

/// How many words the cache is asked for at a time. It is not asked for the first line,
/// so that a task that comes alone does not pay for it.
const STRIDE: u16 = 128;
/// The words in a cache line.
const LINE: u16 = 8;

/// A FIFO buffer of a fixed size. What `pop` frees is not used again until [`rewind`].
///
/// [`rewind`]: Self::rewind
// In this order, all that a push or a pop writes shares a cache line with the lock.
#[derive(Default)]
#[repr(C)]
pub struct Slots {
    len: u16,
    last: u16,
    end: u16,
    pushable: u16,
    first: u16,
    next: u16,
    poppable: u16,
    readable: u16,
    /// How far the cache has been asked for words to write, and for words to read.
    asked_to_write: u16,
    asked_to_read: u16,
    /// The words that wide captures have taken since the last rewind.
    bulk: u16,
    is_too_small: bool,
    words: Box<[Word]>,
    window: Window,
}

struct Run {
    /// `None` for tickets.
    vtable: Option<&'static VTable>,
    info: ManuallyDrop<TaskInfo>,
    /// Set when the next run starts, since a store here for each task is slow: see `end_of`.
    end: u16,
    width: u16,
}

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
        self.is_too_small || (self.end + WIDEST) as usize > self.words.len()
    }

    /// Whether [`shrink_to_fit`](Self::shrink_to_fit) would save half of the memory.
    pub fn is_sparse(&self) -> bool {
        (self.len() * usize::from(WIDEST) + usize::from(self.bulk)) * 2 <= self.words.len()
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
            self.continue_run(vtable_of(&task), &task.info);
            self.append(&task, position, self.run(self.last).width);
        }
        if self.end >= self.asked_to_write {
            self.ask_to_write();
        }
    }

    /// Asks the cache for the buffer's first line.
    #[inline]
    pub(super) fn prefetch_start(&self) {
        sync::prefetch(self.word(0), 1);
    }

    /// Takes the oldest task.
    #[inline(always)]
    pub fn pop(&mut self) -> Option<Task> {
        loop {
            if self.next >= self.readable && !self.find_next() {
                return None;
            }
            // SAFETY: `next` is an entry of the first run, and the buffer owns it until `next`
            // moves on.
            unsafe {
                let run: &Run = self.run(self.first);
                let body: Option<Body> = match run.vtable {
                    Some(vtable) => Some(Body::Plain(
                        (vtable.rebox(self.word(self.next)))
                            .unwrap_or_else(|| self.closure(vtable)),
                    )),
                    None => {
                        (self.word(self.next).cast::<Option<Ticket>>().read()).map(Body::Shared)
                    }
                };
                if let Some(body) = body {
                    let info: TaskInfo = ptr::read(&*run.info);
                    (self.next, self.len) = (self.next + run.width, self.len - 1);
                    return Some(Task { body, info });
                }
            }
            self.readable = 0;
        }
    }

    /// Makes the whole of an empty buffer usable again.
    #[inline]
    pub fn rewind(&mut self) {
        if self.is_empty() {
            // An open window would reach beyond the new ends.
            self.close();
            (self.bulk, self.is_too_small) = (0, false);
            (self.last, self.end, self.asked_to_write) = (0, 0, 0);
            (self.first, self.next, self.readable, self.asked_to_read) = (0, 0, 0, 0);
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

    /// The run that `next` is an entry of, unless the buffer is empty.
    #[inline(always)]
    fn next_run(&mut self) -> Option<&Run> {
        // SAFETY: `next` is an entry, so there is a first run.
        (self.next < self.readable || self.find_next()).then(|| unsafe { self.run(self.first) })
    }

    /// # Safety
    ///
    /// `next` must be an entry of a run with this `vtable`, and the caller must move it on.
    #[inline(always)]
    unsafe fn closure(&self, vtable: &'static VTable) -> Closure<'static> {
        // SAFETY: by the caller's promise. Volatile only keeps the words apart, in registers.
        unsafe {
            let word = |index: usize| self.word(self.next).add(index).read_volatile();
            Closure::from_parts([word(0), word(1), word(2)], vtable)
        }
    }

    /// Starts a run, unless the last one is for such tasks.
    ///
    /// # Safety
    ///
    /// There must be room for a header. The caller must append an entry next, and forget `info`.
    #[inline(always)]
    unsafe fn continue_run(&mut self, vtable: Option<&'static VTable>, info: &TaskInfo) {
        if self.end == 0 {
            (self.next, self.asked_to_write) = (HEADER, LINE);
        } else {
            // SAFETY: a buffer that has words has a last run.
            let last: &Run = unsafe { self.run(self.last) };
            if is_same(vtable, last.vtable) && info.is_copy_of(last.info.plain()) {
                return;
            }
            // SAFETY: as above.
            unsafe { (*self.word_mut(self.last).cast::<Run>()).end = self.end };
        }
        (self.last, self.end, self.pushable) = (self.end, self.end + HEADER, 0);
        // SAFETY: by the caller's promise there is room, and the info is given up.
        unsafe {
            let run: Run = Run {
                vtable,
                info: ManuallyDrop::new(ptr::read(info)),
                end: 0,
                width: vtable.map_or(1, VTable::words),
            };
            self.word_mut(self.last).cast::<Run>().write(run);
        }
    }

    /// Reads the task where it lies, a word at a time. Moving it would take wide loads of words
    /// that were just stored one by one, and that stalls the processor.
    ///
    /// # Safety
    ///
    /// The last run must be one for `task`, of this `width` and with room for three words after it.
    /// The caller must forget `task`.
    #[inline(always)]
    unsafe fn append(&mut self, task: &Task, position: u64, width: u16) {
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
        }
        self.count_entry(width);
    }

    /// Takes in the entry that has just been written after the last run.
    #[inline(always)]
    fn count_entry(&mut self, width: u16) {
        (self.end, self.len) = (self.end + width, self.len + 1);
    }

    /// Moves `next` to a task and `readable` past it, if there is one.
    #[inline(never)]
    fn find_next(&mut self) -> bool {
        if self.is_empty() {
            return false;
        }
        self.readable = loop {
            // SAFETY: a task is left, so there is a first run.
            let run: &Run = unsafe { self.run(self.first) };
            // SAFETY: as above.
            let end: u16 = unsafe { self.end_of(self.first) };
            if self.next == end {
                (self.first, self.next) = (self.next, self.next + HEADER);
            } else if run.vtable.is_some() {
                break end.min(self.next + STRIDE);
            } else if let Some(limit) = self.find_tickets() {
                break limit;
            }
        };
        // Between one and two strides ahead.
        let asked: u16 = self.asked_to_read.max(LINE);
        if asked < self.end.min(self.next + STRIDE + LINE) {
            let to: u16 = self.end.min(self.next + 2 * STRIDE);
            sync::prefetch(self.word(asked), (to - asked) as usize);
            self.asked_to_read = to;
        }
        true
    }

    /// Takes the next cache lines from the worker that read them last, all at once. It takes a store
    /// to each: processors ignore a prefetch of a line that they have a copy of.
    #[inline(never)]
    fn ask_to_write(&mut self) {
        self.asked_to_write = self.end + 4 * self.end.min(STRIDE / 2);
        let limit: u16 = (self.asked_to_write + LINE).min(self.words.len() as u16);
        for at in (self.end..limit).step_by(LINE.into()) {
            // SAFETY: the word is in the buffer, and from `end` on nothing is stored.
            unsafe { self.word_mut(at).write_volatile(Word::new(0)) };
        }
    }

    /// # Safety
    ///
    /// A run must start at `at`.
    #[inline(always)]
    unsafe fn run(&self, at: u16) -> &Run {
        // SAFETY: by the caller's promise.
        unsafe { &*self.word(at).cast() }
    }

    /// # Safety
    ///
    /// A run must start at `at`.
    #[inline(always)]
    unsafe fn end_of(&self, at: u16) -> u16 {
        match at == self.last {
            true => self.end,
            // SAFETY: by the caller's promise.
            false => unsafe { self.run(at) }.end,
        }
    }

    #[inline(always)]
    fn word(&self, at: u16) -> *const Word {
        self.words.as_ptr().wrapping_add(at as usize)
    }

    #[inline(always)]
    fn word_mut(&mut self, at: u16) -> *mut Word {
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

#[inline(always)]
fn is_same(one: Option<&VTable>, other: Option<&VTable>) -> bool {
    one.map(ptr::from_ref) == other.map(ptr::from_ref)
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
