//! A row of tasks that is filled at one end and drained at the other.
//!
//! It differs from a `VecDeque` only in speed: it copies a task word by word, since a wide load of
//! words that were just stored one by one stalls the processor, and it tells the cache what is
//! coming.

use std::fmt;
use std::mem::{ManuallyDrop, MaybeUninit};

use super::Task;
use crate::sync;

/// How many slots, and how many tasks' cells, the cache is asked for at a time.
const SLOT_STRIDE: usize = 32;
const CELL_STRIDE: usize = 16;

type Word = MaybeUninit<usize>;
const WORDS: usize = size_of::<Task>() / size_of::<Word>();
const _: () = assert!(size_of::<Task>() == WORDS * size_of::<Word>());

/// A fixed number of slots. Those that `pop` empties are not used again until [`rewind`].
///
/// [`rewind`]: Self::rewind
// Invariant: `start <= end <= slots.len()`, and exactly `slots[start..end]` hold tasks.
#[derive(Default)]
pub struct Slots {
    slots: Box<[MaybeUninit<Task>]>,
    start: usize,
    end: usize,
}

impl Slots {
    /// Allocates `count` slots.
    pub fn new(count: usize) -> Self {
        Self {
            slots: Box::new_uninit_slice(count),
            start: 0,
            end: 0,
        }
    }

    /// The number of slots, used or not.
    #[inline]
    pub fn capacity(&self) -> usize {
        self.slots.len()
    }

    /// The number of tasks.
    #[inline]
    pub fn len(&self) -> usize {
        self.end - self.start
    }

    /// Whether there is no task.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.start == self.end
    }

    /// Whether the last slot has been used.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.end >= self.slots.len()
    }

    /// Appends a task.
    ///
    /// # Panics
    ///
    /// If the row [is full](Self::is_full).
    #[inline]
    pub fn push(&mut self, task: Task) {
        let task: ManuallyDrop<Task> = ManuallyDrop::new(task);
        let from: *const Word = (&raw const task).cast();
        let to: *mut Word = self.slots[self.end].as_mut_ptr().cast();
        for word in 0..WORDS {
            // SAFETY: both places are a whole number of aligned words, and a `Word` can hold any
            // bytes. The write is volatile only so that the compiler does not merge the copies.
            unsafe { to.add(word).write_volatile(from.add(word).read()) };
        }
        self.end += 1;
        // Not at the first slot, so that a task that comes alone does not pay for it.
        if self.end % SLOT_STRIDE == 2 {
            self.prepare_to_push();
        }
    }

    /// Takes the oldest task.
    #[inline]
    pub fn pop(&mut self) -> Option<Task> {
        if self.is_empty() {
            return None;
        }
        if self.start % CELL_STRIDE == 1 {
            self.prepare_to_pop();
        }
        self.start += 1;
        // SAFETY: the slot was in `start..end`, and no longer is.
        Some(unsafe { self.slots.get_unchecked(self.start - 1).assume_init_read() })
    }

    /// Takes out a task that `is_it`. The first and the last ones are the quickest to find.
    pub fn remove(&mut self, is_it: impl Fn(&Task) -> bool) -> Option<Task> {
        let tasks: &[Task] = self.tasks();
        let index: usize = match tasks.first().is_some_and(&is_it) {
            true => return self.pop(),
            false => self.start + tasks.iter().rposition(is_it)?,
        };
        self.slots[index..self.end].rotate_left(1);
        self.end -= 1;
        // SAFETY: the task was rotated to the last slot of `start..end`, which has just left it.
        Some(unsafe { self.slots[self.end].assume_init_read() })
    }

    /// Makes every slot of an empty row usable again.
    #[inline]
    pub fn rewind(&mut self) {
        if self.is_empty() {
            (self.start, self.end) = (0, 0);
        }
    }

    /// Gives back the memory of the slots that hold no task.
    pub fn shrink_to_fit(&mut self) {
        let mut fitted: Self = Self::new(self.len());
        while let Some(task) = self.pop() {
            fitted.push(task);
        }
        *self = fitted;
    }

    fn tasks(&self) -> &[Task] {
        // SAFETY: by the invariant these slots are in bounds and hold tasks.
        unsafe {
            std::slice::from_raw_parts(self.slots.as_ptr().add(self.start).cast(), self.len())
        }
    }

    #[inline(never)]
    fn prepare_to_push(&self) {
        let ahead: &[MaybeUninit<Task>] = &self.slots[self.end..];
        sync::prefetch_to_write(ahead.as_ptr(), ahead.len().min(SLOT_STRIDE + 2));
    }

    #[inline(never)]
    fn prepare_to_pop(&self) {
        let tasks: &[Task] = self.tasks();
        // The second pop asks for what is near too. From then on each call extends the lead.
        let from: usize = if self.start == 1 { 0 } else { SLOT_STRIDE };
        if let Some(ahead) = tasks.get(from..tasks.len().min(SLOT_STRIDE + CELL_STRIDE)) {
            sync::prefetch(ahead.as_ptr(), ahead.len());
        }
        for cell in tasks.iter().take(CELL_STRIDE).map_while(Task::header) {
            sync::prefetch_to_write(cell, 1);
        }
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
        f.debug_list().entries(self.tasks()).finish()
    }
}
