//! Tasks packed into a buffer that is filled at one end and drained at the other.
//!
//! What a queued task costs is mostly the bytes that must cross from the submitter's core to the
//! worker's. Neighbours tend to come from the same line of code, so the buffer holds *runs*: one
//! header for what they share, and then only each task's captures, or its ticket.
//!
//! A *window* on the first or the last run takes or gives its next few tasks in a handful of
//! instructions. The pool opens one only while nothing else needs checking for each task.
//!
//! # Invariants
//!
//! - The words `first..end` are a whole number of runs, the last of which starts at `last`.
//! - A run is a [`Run`], and then entries of `width` words up to its `end`. An entry is a closure's
//!   storage, its captures if they are [`Wide`], or an `Option<Ticket>` that is `None` once it has been removed.
//! - `next` is an entry of the first run, or its end. The buffer owns the entries from there on,
//!   and `len` counts those that are not `None`.
//! - If `next < readable`, `next` is an entry.
//! - If `next < poppable`, `next` is an entry of a run of inline closures that `window` describes.
//! - If `end < pushable`, `window` describes the last run, and there is room for three words after.
//! - A run with detailed info has one entry, which owns that info. Other info is a plain reference.
//! - Every entry is followed by enough of the buffer to be copied as three words.

use std::mem::{ManuallyDrop, MaybeUninit};

use std::{fmt, ptr};

use super::cell::Ticket;
use super::closure::{Buffer, Closure, VTable, Wide, Word};
use super::info::Plain;
use super::{Body, Task, TaskInfo, TaskKey};
use crate::sync;

const HEADER: u16 = 3;
/// The most words that one task takes.
const WIDEST: u16 = HEADER + 3;
const _: () = assert!(size_of::<Run>() <= HEADER as usize * size_of::<Word>());
const _: () = assert!(size_of::<Entry>() == size_of::<Word>());

/// How many words, and how many tasks' cells, the cache is asked for at a time. It is not asked
/// for the first line, so that a task that comes alone does not pay for it.
const STRIDE: u16 = 128;
const CELL_STRIDE: u16 = 16;
/// The words in a cache line.
const LINE: u16 = 8;

/// A FIFO buffer of a fixed size. What `pop` frees is not used again until [`rewind`].
///
/// [`rewind`]: Self::rewind
#[derive(Default)]
#[repr(C)]
pub struct Slots {
    words: Box<[Word]>,
    window: Window,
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
}

/// A copy of a run's header, which is nearer at hand.
#[derive(Default)]
struct Window {
    vtable: Option<&'static VTable>,
    info: Option<Plain>,
    width: u16,
}

struct Run {
    /// `None` for tickets.
    vtable: Option<&'static VTable>,
    info: ManuallyDrop<TaskInfo>,
    end: u16,
    width: u16,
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

    /// Appends a closure's wide captures, and says whether they fit. If not, the buffer is full.
    #[inline]
    pub(crate) fn push_wide(&mut self, wide: Wide<'_>, info: Plain) -> bool {
        let width: u16 = wide.vtable().words();
        if usize::from(self.end + HEADER + width) > self.words.len() {
            self.is_too_small = true;
            return false;
        }
        // SAFETY: there is room for a header and the captures, and a plain info owns nothing.
        unsafe {
            self.continue_run(Some(wide.vtable()), &info.into());
            wide.move_to(self.word_mut(self.end));
            self.count_entry(width);
        }
        (self.bulk, self.pushable) = (self.bulk + width, 0);
        if self.end >= self.asked_to_write {
            self.ask_to_write();
        }
        true
    }

    /// Opens a window for at most `tasks` more like the last two, if those are alike.
    #[inline]
    pub fn open_to_push(&mut self, tasks: usize) {
        if self.end == 0 {
            return;
        }
        // SAFETY: a buffer that has words has a last run.
        let run: &Run = unsafe { self.run(self.last) };
        if self.end > self.last + HEADER + run.width
            && let Some(window) = Window::on(run)
        {
            let words: u16 = tasks.min(STRIDE.into()) as u16 * window.width;
            let limit: u16 = self.asked_to_write.min(self.words.len() as u16 - 2);
            (self.window, self.pushable, self.poppable) = (window, limit.min(self.end + words), 0);
        }
    }

    /// Opens a window for the next few tasks if they are the user's inline closures, with a plain
    /// info. Says whether it did.
    #[inline(always)]
    pub fn open_to_pop(&mut self) -> bool {
        let is_inline = |it: &VTable| !it.is_carrier() && !it.is_wide();
        let run: Option<&Run> = self
            .next_run()
            .filter(|it| it.vtable.is_some_and(is_inline));
        let Some(window) = run.and_then(Window::on) else {
            return false;
        };
        (self.window, self.pushable, self.poppable) = (window, 0, self.readable);
        true
    }

    /// Asks the cache for the buffer's first line.
    #[inline]
    pub(super) fn prefetch_start(&self) {
        sync::prefetch(self.word(0), 1);
    }

    /// Closes the window, if one is open.
    #[inline]
    pub fn close(&mut self) {
        (self.pushable, self.poppable) = (0, 0);
    }

    /// Whether a window is open for `task`.
    #[inline(always)]
    pub fn can_push_quickly(&self, task: &Task) -> bool {
        self.end < self.pushable
            && is_same(vtable_of(task), self.window.vtable)
            && task.info.is_copy_of(self.window.info)
    }

    /// As [`push`](Self::push), through the window.
    ///
    /// # Panics
    ///
    /// Unless one [is open](Self::can_push_quickly).
    #[inline(always)]
    pub fn push_quickly(&mut self, task: Task, position: u64) {
        let task: ManuallyDrop<Task> = ManuallyDrop::new(task);
        assert!(self.can_push_quickly(&task));
        // SAFETY: the last run is one for `task`, below `pushable` there is room, and `task` is
        // never dropped.
        unsafe { self.append(&task, position, self.window.width) };
    }

    /// Whether a window is open for the oldest task.
    #[inline(always)]
    pub fn can_pop_quickly(&self) -> bool {
        self.next < self.poppable
    }

    /// Takes the oldest task's closure and info through the window.
    ///
    /// # Panics
    ///
    /// Unless one [is open](Self::can_pop_quickly).
    #[inline(always)]
    pub(crate) fn pop_quickly(&mut self) -> (Closure<'static>, TaskInfo) {
        assert!(self.can_pop_quickly());
        // SAFETY: below `poppable` the window has a vtable and an info, and describes the entry.
        unsafe {
            let closure: Closure<'static> = self.closure(self.window.vtable.unwrap_unchecked());
            (self.next, self.len) = (self.next + self.window.width, self.len - 1);
            (closure, self.window.info.unwrap_unchecked().into())
        }
    }

    /// [`pop`](Self::pop) through the window, if one is open.
    pub fn pop_if_open(&mut self) -> Option<Task> {
        let (closure, info): (Closure<'static>, TaskInfo) =
            self.can_pop_quickly().then(|| self.pop_quickly())?;
        Some(Task::from_closure(closure, info))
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

    /// Whether the oldest task has wide captures.
    #[inline(always)]
    pub(crate) fn is_wide_next(&mut self) -> bool {
        (self.next_run()).is_some_and(|run| run.vtable.is_some_and(VTable::is_wide))
    }

    /// Takes the oldest task if it has wide captures, which move to `buffer` and so need no box.
    #[inline]
    pub(crate) fn pop_wide<'a>(
        &mut self,
        buffer: &'a mut Buffer,
    ) -> Option<(Closure<'a>, TaskInfo)> {
        // SAFETY: `next` is an entry of the first run, which has a vtable and a plain info.
        self.is_wide_next().then(|| unsafe {
            let run: &Run = self.run(self.first);
            let closure: Closure<'a> =
                buffer.fill(self.word(self.next), run.vtable.unwrap_unchecked());
            let info: TaskInfo = ptr::read(&*run.info);
            (self.next, self.len) = (self.next + run.width, self.len - 1);
            (closure, info)
        })
    }

    /// Takes out the task that `key` names.
    pub fn remove(&mut self, key: TaskKey<'_>) -> Option<Task> {
        let (mut before, mut at): (Option<u16>, u16) = (None, self.first);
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
                let entry: u16 = run.end - (tickets.len() - index) as u16;
                // SAFETY: the buffer owns this ticket, and with it the info if that is detailed.
                let task: Task = unsafe {
                    let info: TaskInfo = ptr::read(&*run.info);
                    let ticket = self.word_mut(entry).cast::<Option<Ticket>>().replace(None);
                    let body: Body = Body::Shared(ticket.unwrap_unchecked());
                    Task { body, info }
                };
                (self.len, self.readable) = (self.len - 1, 0);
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
        }
        (self.last, self.end, self.pushable) = (self.end, self.end + HEADER, 0);
        // SAFETY: by the caller's promise there is room, and the info is given up.
        unsafe {
            let run: Run = Run {
                vtable,
                info: ManuallyDrop::new(ptr::read(info)),
                end: self.end,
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
            self.count_entry(width);
        }
    }

    /// # Safety
    ///
    /// There must be a last run of this `width`, with an entry just written after it.
    #[inline(always)]
    unsafe fn count_entry(&mut self, width: u16) {
        (self.end, self.len) = (self.end + width, self.len + 1);
        // SAFETY: by the caller's promise.
        unsafe { (*self.word_mut(self.last).cast::<Run>()).end = self.end };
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
            if self.next == run.end {
                (self.first, self.next) = (self.next, self.next + HEADER);
            } else if run.vtable.is_some() {
                break run.end.min(self.next + STRIDE);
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

    /// `find_next` in a run of tickets, of which `next` is an entry. It moves past a gap, or else
    /// returns how far the cells have been asked for.
    #[inline(never)]
    fn find_tickets(&mut self) -> Option<u16> {
        // SAFETY: `next` is an entry, so there is a first run.
        let tickets: &[Entry] = unsafe { self.tickets(self.first) };
        if tickets[0].0.is_none() {
            self.next += 1;
            return None;
        }
        // One stride ahead.
        let stride: usize = CELL_STRIDE.into();
        let asked: usize = if self.next == self.readable {
            stride
        } else {
            1
        };
        for ticket in (tickets.iter().take(2 * stride).skip(asked)).flat_map(|it| &it.0) {
            ticket.cell().prefetch();
        }
        Some(self.next + tickets.len().min(stride) as u16)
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

    /// Forgets the last entry, a ticket that was removed, and its run if that leaves it empty. A
    /// worker that submits a task and joins it would otherwise fill the buffer with gaps.
    fn drop_last_ticket(&mut self, run_before: Option<u16>) {
        (self.end, self.pushable) = (self.end - 1, 0);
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
    unsafe fn run(&self, at: u16) -> &Run {
        // SAFETY: by the caller's promise.
        unsafe { &*self.word(at).cast() }
    }

    /// The entries of a run that the buffer owns, or none if they are closures.
    ///
    /// # Safety
    ///
    /// A run must start at `at`, and not before the first.
    unsafe fn tickets(&self, at: u16) -> &[Entry] {
        let from: u16 = self.next.max(at + HEADER);
        // SAFETY: by the caller's promise, and the invariants of a run.
        unsafe {
            let run: &Run = self.run(at);
            let count: u16 = run.vtable.map_or(run.end - from, |_| 0);
            std::slice::from_raw_parts(self.word(from).cast(), count as usize)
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

impl Window {
    /// `None` unless the run's info is plain.
    #[inline(always)]
    fn on(run: &Run) -> Option<Self> {
        Some(Self {
            vtable: run.vtable,
            info: Some(run.info.plain()?),
            width: run.width,
        })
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
