//! The submit that most tasks get: straight into the tail of a queue that shares its [`Ends`].
//!
//! # Locks in place of fences
//!
//! A submitter that has queued a task, and a worker that has taken one, each go on to read what
//! another thread may have just written: that it sleeps, or that it waits for room. With any other
//! queue both sides put a `fence(SeqCst)` between the write and the read. That costs as much as a
//! lock does, so at the ends the lock stands in for it.
//!
//! The side that every task takes has no fence. The other side writes, *alerts* that end by passing
//! through its lock, and only then looks at the queue. Whichever of the two had the lock first, the
//! second sees its write.
//!
//! # Windows in place of reads
//!
//! Most tasks skip those reads too. A thread that finds under the lock that none of them calls for
//! anything opens a [window](crate::task::slots) at that end, and an alert closes it.
//!
//! | end | a window is open only while | alerted by |
//! |---|---|---|
//! | tail | no sleeper needs waking | a searcher that leaves none to search |
//! | | the pool has its core workers | a worker that retires; `tune` |
//! | head | the pool has not stopped | shutdown |
//! | | no worker is surplus | `tune`; a start that passes the max size |
//! | | no resumed work waits | `resume` |
//! | | no submitter waits for room | that submitter |
//! | | nothing watches tasks | a tracker; a new policy |

use super::Engine;
use crate::sync::BriefGuard;
use crate::task::Body;
use crate::task::cell::Ticket;
use crate::task::closure::{Closure, Wide};
use crate::task::ends::{Ends, Tail};
use crate::task::info::Site;
use crate::{Rejected, RejectionPolicy, Task, TaskInfo};

/// Which policy a submit is under. It has no size, and so takes no register.
pub(crate) trait Under: Copy {
    fn policy(self) -> Option<&'static dyn RejectionPolicy>;
}

/// The pool's own policy.
#[derive(Clone, Copy)]
pub(crate) struct OwnPolicy;

impl Under for OwnPolicy {
    #[inline]
    fn policy(self) -> Option<&'static dyn RejectionPolicy> {
        None
    }
}

impl Under for crate::Abort {
    #[inline]
    fn policy(self) -> Option<&'static dyn RejectionPolicy> {
        Some(&Self)
    }
}

impl Engine {
    /// Admits a task, or leaves it to `policy` or else to the pool's own.
    #[inline(never)]
    pub(crate) fn execute(
        &self,
        task: Task,
        policy: Option<&dyn RejectionPolicy>,
    ) -> Result<(), Rejected> {
        self.express(task, policy)
    }

    /// As [`execute`](Self::execute), for a task with no options. Small captures travel in
    /// registers and wide ones without a box, and next to no code is left at the call site.
    #[inline(always)]
    pub(crate) fn execute_code(
        &self,
        code: impl FnOnce() + Send + 'static,
        site: Site,
        under: impl Under,
    ) -> Result<(), Rejected> {
        let Some(code) = Wide::offer(code, |wide| self.append_wide(wide, site)) else {
            return Ok(());
        };
        Closure::new::<false, _>(code).pass(self, site, move |engine, closure, site| {
            if let Some(ends) = engine
                .ends
                .as_deref()
                .filter(|_| !engine.hooks.watch_submits())
            {
                let task: Task = Task::from_closure(closure, TaskInfo::at(site));
                return engine.express_to(ends, task, under.policy());
            }
            closure.pass(engine, site, move |engine, closure, site| {
                let task: Task = Task::from_closure(closure, engine.describe(site));
                engine.express(task, under.policy())
            })
        })
    }

    /// As [`execute`](Self::execute), for a task with a handle.
    #[inline(never)]
    pub(crate) fn execute_ticket(
        &self,
        ticket: Ticket,
        info: TaskInfo,
        under: impl Under,
    ) -> Result<(), Rejected> {
        let body: Body = Body::Shared(ticket);
        self.express(Task { body, info }, under.policy())
    }

    /// Follows a write that submitters must heed. Any that missed it has queued its task by now.
    pub(super) fn alert_tail(&self) {
        if let Some(ends) = &self.ends {
            ends.tail.lock().open.tasks.close();
        }
    }

    /// Follows a write that workers must heed. Each that has missed it has taken its task by now.
    pub(crate) fn alert_head(&self) {
        if let Some(ends) = &self.ends {
            ends.head.lock().tasks.close();
        }
    }

    #[inline(always)]
    fn express(&self, task: Task, policy: Option<&dyn RejectionPolicy>) -> Result<(), Rejected> {
        match &self.ends {
            Some(ends) => self.express_to(ends, task, policy),
            None => self.execute_by_queue(task, policy),
        }
    }

    #[inline(always)]
    fn express_to(
        &self,
        ends: &Ends,
        task: Task,
        policy: Option<&dyn RejectionPolicy>,
    ) -> Result<(), Rejected> {
        match ends.tail.try_lock() {
            Some(mut tail) if tail.open.tasks.can_push_quickly(&task) => {
                ends.push_quickly(&mut tail, task);
                Ok(())
            }
            tail => self.append(ends, tail, task, policy),
        }
    }

    #[inline(never)]
    fn append(
        &self,
        ends: &Ends,
        tail: Option<BriefGuard<'_, Tail>>,
        task: Task,
        policy: Option<&dyn RejectionPolicy>,
    ) -> Result<(), Rejected> {
        let mut tail: BriefGuard<'_, Tail> = tail.unwrap_or_else(|| ends.tail.lock_in_turns());
        // A closed queue has no room, so the state need not be read.
        if tail.room() == 0 || self.is_short_of_workers() || !tail.has_space() {
            drop(tail);
            return self.execute_by_queue(task, policy);
        }
        ends.push(&mut tail, task);
        // A task that comes alone may be awaited, so it leaves the lock before it reads the word.
        if tail.open.tasks.len() > 1 && !self.idle.needs_wake() {
            tail.open_window();
            return Ok(());
        }
        drop(tail);
        self.announce();
        Ok(())
    }

    /// Leaves the captures where they are unless this is all that their submit takes.
    #[inline(never)]
    fn append_wide(&self, wide: Wide<'_>, site: Site) {
        if let Some(ends) = &self.ends
            && !self.hooks.watch_submits()
            && !self.is_short_of_workers()
            && ends.push_wide(&mut ends.tail.lock_in_turns(), wide, site.into())
        {
            self.announce();
        }
    }
}
