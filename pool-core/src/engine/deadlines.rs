//! Getting the timer to expire a task at its deadline.
//!
//! Most tasks end long before theirs, and an alarm that a submitter sets and a worker calls off
//! costs many times what the rest of a task does. So new tasks share an alarm, a page at a time,
//! and only those that are unfinished when it rings get their own. Submitters throw away the pages
//! whose tasks have ended, and so free what they allocated themselves.

use std::collections::VecDeque;
use std::io;
use std::sync::Weak;
use std::time::{Duration, Instant};

use super::{Alarm, Callback, Engine};
use crate::Canceller;
use crate::sync::{self, Mutex};

const PAGE: usize = 32;
/// The longest that a full page keeps the cells of tasks that have ended.
const GRACE: Duration = Duration::from_millis(50);

#[derive(Default)]
pub(super) struct Deadlines(Mutex<Pages>);

#[derive(Default)]
struct Pages {
    /// Oldest first. Only the last takes more tasks.
    pages: VecDeque<Page>,
    opened: u64,
}

struct Page {
    number: u64,
    tasks: Vec<Canceller>,
    /// No task's deadline comes before this.
    due: Instant,
    _alarm: Alarm,
}

impl Engine {
    /// Sees to it that `task` expires at `deadline`.
    pub(crate) fn expire_at(&self, deadline: Instant, task: Canceller) -> io::Result<()> {
        // A page would keep a backlog alive, and tasks there are likely to wait for long anyway.
        if !task.is_in_pool_queue() {
            return self.give_alarm(deadline, task);
        }
        let mut ended: [Option<Page>; 2] = [None, None];
        let mut all = self.deadlines.0.lock();
        match all.pages.back_mut() {
            Some(open) if open.tasks.len() < PAGE => self.ring_by(open, deadline)?,
            full => {
                if let Some((page, time)) = full.zip(sync::deadline_after(GRACE)) {
                    self.ring_by(page, time)?;
                }
                all.opened += 1;
                let page: Page = self.open_page(all.opened, deadline)?;
                ended.fill_with(|| all.pop_ended());
                all.pages.push_back(page);
            }
        }
        all.pages.back_mut().expect("one is open").tasks.push(task);
        drop(all);
        Ok(())
    }

    fn open_page(&self, number: u64, due: Instant) -> io::Result<Page> {
        Ok(Page {
            number,
            tasks: Vec::with_capacity(PAGE),
            due,
            _alarm: self.page_alarm(number, due)?,
        })
    }

    fn ring_by(&self, page: &mut Page, time: Instant) -> io::Result<()> {
        if time < page.due {
            (page._alarm, page.due) = (self.page_alarm(page.number, time)?, time);
        }
        Ok(())
    }

    fn page_alarm(&self, number: u64, time: Instant) -> io::Result<Alarm> {
        let me: Weak<Self> = self.me.clone();
        let ring = move || drop(me.upgrade().inspect(|engine| engine.break_up(number)));
        self.set_alarm(Some(time), Callback::Call(Box::new(ring)))
    }

    /// A page's alarm has rung.
    fn break_up(&self, number: u64) {
        let page: Option<Page> = self.deadlines.0.lock().remove(number);
        for task in page.into_iter().flat_map(|page| page.tasks) {
            if let Some(deadline) = task.info().deadline().filter(|_| !task.is_finished()) {
                // It fails only if the pool has terminated, and then no alarm rings anyway.
                let _ = self.give_alarm(deadline, task);
            }
        }
    }

    /// The task calls the alarm off when it ends.
    fn give_alarm(&self, deadline: Instant, task: Canceller) -> io::Result<()> {
        let alarm: Alarm = self.set_alarm(Some(deadline), Callback::Expire(task.clone()))?;
        task.info().attach(alarm);
        Ok(())
    }
}

impl Deadlines {
    /// Once the timer has stopped, no page can ring or be opened.
    pub(super) fn clear(&self) {
        let pages: VecDeque<Page> = std::mem::take(&mut self.0.lock().pages);
        drop(pages);
    }
}

impl Pages {
    fn pop_ended(&mut self) -> Option<Page> {
        let oldest: &Page = self.pages.front()?;
        // The newest task is the likeliest to be unfinished.
        let has_ended: bool = oldest.tasks.iter().rev().all(Canceller::is_finished);
        has_ended.then(|| self.pages.pop_front())?
    }

    fn remove(&mut self, number: u64) -> Option<Page> {
        let index: usize = (self.pages.binary_search_by_key(&number, |it| it.number)).ok()?;
        let page: Option<Page> = self.pages.remove(index);
        if self.pages.capacity() > 8 * (self.pages.len() + 1) {
            self.pages.shrink_to(2 * self.pages.len());
        }
        page
    }
}
