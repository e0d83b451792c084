//! Entries that hold a closure's wide captures, and so save it a box.

use std::ptr;

use super::{HEADER, Run, Slots};
use crate::TaskInfo;
use crate::task::closure::{Buffer, Closure, VTable, Wide};
use crate::task::info::Plain;

impl Slots {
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
        }
        self.count_entry(width);
        (self.bulk, self.pushable) = (self.bulk + width, 0);
        if self.end >= self.asked_to_write {
            self.ask_to_write();
        }
        true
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
}
