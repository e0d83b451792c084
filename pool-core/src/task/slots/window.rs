//! A *window* on the first or the last run takes or gives its next few tasks in a handful of
//! instructions. The pool opens one only while nothing else needs checking for each task.

use std::mem::ManuallyDrop;

use super::{HEADER, Run, STRIDE, Slots, is_same, vtable_of};
use crate::task::closure::{Closure, VTable};
use crate::task::info::Plain;
use crate::{Task, TaskInfo};

/// A copy of a run's header, which is nearer at hand.
#[derive(Default)]
pub(super) struct Window {
    vtable: Option<&'static VTable>,
    info: Option<Plain>,
    width: u16,
}

impl Slots {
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
