//! Runs of tickets, which can be taken out of turn and leave gaps.

use std::mem::MaybeUninit;
use std::ptr;

use super::{HEADER, Run, Slots};
use crate::task::Body;
use crate::task::cell::Ticket;
use crate::task::closure::Word;
use crate::{Task, TaskInfo, TaskKey};

/// How many tasks' cells the cache is asked for at a time.
const CELL_STRIDE: u16 = 16;

/// An entry of a run of tickets. It is one `Word` also where pointers are smaller.
#[repr(C)]
struct Entry(
    Option<Ticket>,
    MaybeUninit<[u8; size_of::<Word>() - size_of::<Ticket>()]>,
);

const _: () = assert!(size_of::<Entry>() == size_of::<Word>());

impl Slots {
    /// Takes out the task that `key` names.
    pub fn remove(&mut self, key: TaskKey<'_>) -> Option<Task> {
        let (mut before, mut at): (Option<u16>, u16) = (None, self.first);
        while at < self.end {
            // SAFETY: `at` has moved on from the first run by whole runs.
            let (run, end): (&Run, u16) = unsafe { (self.run(at), self.end_of(at)) };
            // SAFETY: as above.
            let tickets: &[Entry] = unsafe { self.tickets(at) };
            let is_it = |entry: &Entry| entry.0.as_ref().is_some_and(|it| key.is(it.cell()));
            // Tasks are mostly cancelled oldest first, and joined newest first.
            if at == self.first && tickets.first().is_some_and(is_it) {
                return self.pop();
            }
            if let Some(index) = tickets.iter().rposition(is_it) {
                let entry: u16 = end - (tickets.len() - index) as u16;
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
            (before, at) = (Some(at), end);
        }
        None
    }

    /// Forgets the last entry, a ticket that was removed, and its run if that leaves it empty. A
    /// worker that submits a task and joins it would otherwise fill the buffer with gaps.
    fn drop_last_ticket(&mut self, run_before: Option<u16>) {
        (self.end, self.pushable) = (self.end - 1, 0);
        if let Some(before) = run_before.filter(|_| self.end == self.last + HEADER) {
            (self.last, self.end) = (before, self.last);
        }
    }

    /// `find_next` in a run of tickets, of which `next` is an entry. It moves past a gap, or else
    /// returns how far the cells have been asked for.
    #[inline(never)]
    pub(super) fn find_tickets(&mut self) -> Option<u16> {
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
            let count: u16 = run.vtable.map_or(self.end_of(at) - from, |_| 0);
            std::slice::from_raw_parts(self.word(from).cast(), count as usize)
        }
    }
}
