//! Getting a task into its lane, and what its submitter does when there is no room.

use std::hash::{BuildHasher, Hash};
use std::io;

use pool_core::__private::ext::{self, Room};
use pool_core::{Reason, Rejected, RunState, Task, TaskInfo};

use super::dispatch::Dispatcher;
use super::table::{Full, Limits};

const NO_LIMITS: Limits = Limits {
    per_key: usize::MAX,
    total: usize::MAX,
};

/// A task on its way in. What the table does not take is dropped with this, outside the lock.
pub(super) struct Offer<'a, K> {
    to: &'a Dispatcher<K>,
    tag: u32,
    key: Option<K>,
    task: Option<Task>,
}

enum Refusal {
    Full(Full),
    Final(Reason, Option<io::Error>),
}

type Answer = Result<(), Refusal>;

impl<'a, K: Hash + Eq + Send + 'static> Offer<'a, K> {
    #[inline]
    pub(super) fn new(to: &'a Dispatcher<K>, key: K, task: Task) -> Self {
        let hash: u64 = to.hasher.hash_one(&key);
        Self {
            to,
            tag: (hash ^ hash >> 32) as u32,
            key: Some(key),
            task: Some(task),
        }
    }

    #[inline]
    pub(super) fn or_fail(mut self) -> Result<(), Rejected> {
        self.attempt(self.to.limits)
            .map_err(|refusal| self.reject(refusal))
    }

    #[inline]
    pub(super) fn or_wait(mut self) -> Result<(), Rejected> {
        self.attempt(self.to.limits)
            .or_else(|refusal| self.wait(refusal))
    }

    pub(super) async fn or_await(mut self) -> Result<(), Rejected> {
        let to: &Dispatcher<K> = self.to;
        let mut answer: Answer = self.attempt(to.limits);
        while let Err(Refusal::Full(full)) = answer {
            let (room, info): (&Room, TaskInfo) = (full.room(to), self.info());
            let waited: Result<Answer, Reason> = match full.is_up_to_me(to) {
                true => Err(Reason::WouldDeadlock),
                false => room.wait_async(&to.pool, &info, || self.retry(room)).await,
            };
            answer = self.conclude(waited);
        }
        answer.map_err(|refusal| self.reject(refusal))
    }

    #[cold]
    fn wait(&mut self, refusal: Refusal) -> Result<(), Rejected> {
        let to: &Dispatcher<K> = self.to;
        let mut answer: Answer = Err(refusal);
        while let Err(Refusal::Full(full)) = answer {
            let (room, info): (&Room, TaskInfo) = (full.room(to), self.info());
            let waited: Result<Answer, Reason> = match full.is_up_to_me(to) {
                true => Err(Reason::WouldDeadlock),
                false => room.wait(&to.pool, &info, Some(full.token(to)), || self.retry(room)),
            };
            answer = self.conclude(waited);
        }
        answer.map_err(|refusal| self.reject(refusal))
    }

    #[inline]
    fn attempt(&mut self, limits: Limits) -> Answer {
        let to: &Dispatcher<K> = self.to;
        ext::ensure_worker(&to.pool)
            .map_err(|cause| Refusal::Final(Reason::NoThread, Some(cause)))?;
        let mut state = to.state.lock_in_turn();
        if to.pool.state() != RunState::Running {
            return Err(Refusal::Final(Reason::ShutDown, None));
        }
        // Its deadline has passed on the way, when there was nothing to remove.
        if self.task.as_ref().is_some_and(ext::is_spent) {
            return Ok(());
        }
        (state.table)
            .push(self.tag, &mut self.key, &mut self.task, limits)
            .map_err(Refusal::Full)?;
        to.unlock(state);
        Ok(())
    }

    /// An attempt from the line for `room`. `None` means to stay in that line.
    fn retry(&mut self, room: &Room) -> Option<Answer> {
        let answer: Answer = match self.task.as_ref().is_some_and(ext::is_spent) {
            true => Err(Refusal::Final(Reason::TimedOut, None)),
            false => self.attempt(self.to.limits),
        };
        match &answer {
            Err(Refusal::Full(full)) if std::ptr::eq(full.room(self.to), room) => return None,
            // The place that it may have been woken for is still free.
            _ if self.task.is_some() => room.notify_one(),
            _ => {}
        }
        Some(answer)
    }

    fn conclude(&mut self, waited: Result<Answer, Reason>) -> Answer {
        waited.unwrap_or_else(|reason| match reason {
            Reason::WouldDeadlock => self.attempt(NO_LIMITS),
            reason => Err(Refusal::Final(reason, None)),
        })
    }

    fn info(&self) -> TaskInfo {
        self.task.as_ref().expect("it was refused").info().clone()
    }

    #[cold]
    fn reject(&mut self, refusal: Refusal) -> Rejected {
        let task: Task = self.task.take().expect("it was refused");
        match refusal {
            Refusal::Full(_) => ext::reject(&self.to.pool, task, Reason::Full, None),
            Refusal::Final(reason, cause) => ext::reject(&self.to.pool, task, reason, cause),
        }
    }
}

impl Full {
    fn room<'a, K>(&'a self, lanes: &'a Dispatcher<K>) -> &'a Room {
        match self {
            Self::Lane(_, room) => room,
            Self::Total => &lanes.room,
        }
    }

    /// The token that is held by the tasks which those in the way may be behind.
    fn token<K: Eq + Send + 'static>(&self, lanes: &Dispatcher<K>) -> usize {
        match self {
            Self::Lane(lane, _) => lane.token(),
            Self::Total => lanes.token(),
        }
    }

    /// Whether the tasks that are in the way may all be behind the one that this thread is running.
    fn is_up_to_me<K: Eq + Send + 'static>(&self, lanes: &Dispatcher<K>) -> bool {
        ext::holds(self.token(lanes))
    }
}
