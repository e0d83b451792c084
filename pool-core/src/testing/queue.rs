//! Checks a queue from one thread, comparing it with a model after every call.

use std::collections::{BTreeMap, BTreeSet};

use super::Rule;
use super::ledger::{Fate, Ledger, id_of, small_pool};
use super::rule::require;
use super::trial::{Trial, Verdict};
use crate::{Task, TaskHandle, TaskKey, ThreadPool, WorkQueue};

pub(super) type Make<'a> = &'a (dyn Fn() -> Box<dyn WorkQueue> + Sync);

/// The most tasks that a queue is given at once.
const FILL: usize = 1000;

pub(super) fn check(trial: &Trial, make: Make<'_>) -> Verdict {
    let mut subject: Subject<'_> = Subject::new(trial, make)?;
    for _ in 0..2 {
        subject.fill()?;
        subject.drain()?;
    }
    for seed in 1..=8 {
        let mut subject: Subject<'_> = Subject::new(trial, make)?;
        let mut dice: Dice = Dice(seed);
        subject.mix(&mut dice, 400)?;
        // Closed while empty, full and in between.
        match seed % 3 {
            0 => subject.drain()?,
            1 => subject.fill()?,
            _ => {}
        }
        subject.close()?;
        subject.mix(&mut dice, 50)?;
        subject.close()?;
        subject.drain()?;
    }
    Ok(())
}

/// A queue, beside what it should hold.
struct Subject<'a> {
    trial: &'a Trial,
    queue: Box<dyn WorkQueue>,
    held: BTreeSet<usize>,
    capacity: Option<usize>,
    is_closed: bool,
    ledger: Ledger,
    handles: BTreeMap<usize, TaskHandle<()>>,
    /// Only makes tasks.
    pool: ThreadPool,
}

/// A small seeded generator, so that a failure repeats.
struct Dice(u64);

impl<'a> Subject<'a> {
    fn new(trial: &'a Trial, make: Make<'_>) -> Verdict<Self> {
        trial.begin(Rule::NeverWaits, "making the queue");
        let queue: Box<dyn WorkQueue> = make();
        queue
            .check()
            .map_err(|error| Rule::ServesAPool.broken(error))?;
        let subject: Self = Self {
            trial,
            capacity: queue.capacity(),
            queue,
            held: BTreeSet::new(),
            is_closed: false,
            ledger: Ledger::default(),
            handles: BTreeMap::new(),
            pool: small_pool(),
        };
        subject.audit("making it").map(|()| subject)
    }

    fn fill(&mut self) -> Verdict {
        let room: usize = self.capacity.unwrap_or(FILL).min(FILL);
        (0..room + 2).try_for_each(|_| self.offer())
    }

    fn drain(&mut self) -> Verdict {
        (0..self.held.len() + 2).try_for_each(|_| self.poll())
    }

    fn mix(&mut self, dice: &mut Dice, calls: usize) -> Verdict {
        (0..calls).try_for_each(|_| match dice.roll(32) {
            ..14 => self.offer(),
            14..21 => self.poll(),
            21..27 => self.remove(dice),
            27..29 => self.evict(),
            29..31 => self.offer_past_bound(),
            _ => self.set_capacity([Some(1), Some(5), Some(300), None][dice.roll(4)]),
        })
    }

    fn offer(&mut self) -> Verdict {
        let (held, capacity): (usize, Option<usize>) = (self.held.len(), self.capacity);
        let has_room: bool = capacity.is_none_or(|capacity| held < capacity);
        let is_accepted: bool = self.put("`offer`", WorkQueue::offer)?;
        require!(
            self.is_closed || is_accepted == has_room,
            KeepsItsBound,
            "`offer` {} a task while it held {held}, with a capacity of {capacity:?}",
            if is_accepted { "accepted" } else { "refused" }
        );
        self.audit("`offer`")
    }

    fn offer_past_bound(&mut self) -> Verdict {
        self.put("`offer_past_bound`", WorkQueue::offer_past_bound)?;
        self.audit("`offer_past_bound`")
    }

    fn poll(&mut self) -> Verdict {
        let task: Option<Task> = self.call("`poll`").poll();
        let held: usize = self.held.len();
        require!(
            task.is_some() || held == 0,
            GivesEveryTaskOut,
            "`poll` gave nothing while {held} were left in the {} queue",
            if self.is_closed { "closed" } else { "open" }
        );
        self.took("`poll`", task)
    }

    /// Asks for one of the latest tasks, which may have left or never have got in.
    fn remove(&mut self, dice: &mut Dice) -> Verdict {
        let recent: usize = [4, 64][dice.roll(2)];
        let Some((&id, handle)) = self.handles.iter().nth_back(dice.roll(recent)) else {
            return Ok(());
        };
        let task: Option<Task> = self.call("`remove`").remove(TaskKey(handle.cell()));
        require!(
            task.as_ref().is_none_or(|task| id_of(task) == Some(id)),
            RemovesTheRightTask,
            "asked for task {id}, it took out {task:?}"
        );
        self.took("`remove`", task)
    }

    fn evict(&mut self) -> Verdict {
        let (_, newcomer, _) = self.ledger.task(&self.pool);
        let task: Option<Task> = self.call("`evict`").evict(&newcomer);
        self.took("`evict`", task)
    }

    fn set_capacity(&mut self, wanted: Option<usize>) -> Verdict {
        // A pool never changes the capacity of a hand-off queue.
        if self.capacity == Some(0) {
            return Ok(());
        }
        let outcome = self.call("`set_capacity`").set_capacity(wanted);
        if outcome.is_ok() {
            self.capacity = wanted;
        }
        let now: Option<usize> = self.queue.capacity();
        require!(
            now == self.capacity,
            ResizesOrRefuses,
            "`set_capacity({wanted:?})` gave {outcome:?}, and then `capacity` gave {now:?}"
        );
        self.audit("`set_capacity`")
    }

    fn close(&mut self) -> Verdict {
        self.call("`close`").close();
        self.is_closed = true;
        self.audit("`close`")
    }

    fn call(&self, method: &'static str) -> &(dyn WorkQueue + 'static) {
        self.trial.begin(Rule::NeverWaits, method);
        &*self.queue
    }

    /// Offers a new task, and says whether it was accepted.
    fn put(
        &mut self,
        method: &'static str,
        offer: impl FnOnce(&(dyn WorkQueue + 'static), Task) -> Result<(), Task>,
    ) -> Verdict<bool> {
        let (id, task, handle) = self.ledger.task(&self.pool);
        self.handles.extend(handle.map(|handle| (id, handle)));
        let Err(back) = offer(self.call(method), task) else {
            require!(!self.is_closed, StaysClosed, "{method} accepted a task");
            self.held.insert(id);
            return Ok(true);
        };
        require!(
            id_of(&back) == Some(id),
            GivesBackTheSameTask,
            "{method} refused task {id}, and gave back {back:?}"
        );
        Ok(false)
    }

    fn took(&mut self, method: &str, task: Option<Task>) -> Verdict {
        if let Some(task) = &task {
            require!(
                id_of(task).is_some_and(|id| self.held.remove(&id)),
                GivesEveryTaskOut,
                "{method} gave out {task:?}, which is not a task that it was given"
            );
        }
        self.audit(method)
    }

    fn audit(&self, after: &str) -> Verdict {
        // All of a long queue only now and then, or the check would take quadratic time.
        let held: usize = self.held.len();
        let looks: usize = if held.is_multiple_of(64) { held } else { 32 };
        for &id in self.held.iter().rev().take(looks) {
            let fate: Fate = self.ledger.fate(id);
            require!(
                fate == Fate::Pending,
                LeavesTasksAlone,
                "after {after}, accepted task {id} had the fate {fate:?} without coming out"
            );
        }
        let len: usize = self.call("`len`").len();
        let is_empty: bool = self.call("`is_empty`").is_empty();
        require!(
            (len, is_empty) == (held, held == 0),
            CountsItsTasks,
            "after {after} it should hold {held}, but `len` gave {len} and `is_empty` {is_empty}"
        );
        Ok(())
    }
}

impl Dice {
    fn roll(&mut self, sides: usize) -> usize {
        // Knuth's linear congruential step, whose high bits are the good ones.
        self.0 = (self.0.wrapping_mul(6_364_136_223_846_793_005)).wrapping_add(1);
        (self.0 >> 33) as usize % sides
    }
}
