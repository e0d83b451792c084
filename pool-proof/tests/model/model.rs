//! The pool as its documentation describes it, with no threads.

use pool_executors::{Growth, RunState};
use pool_proof::{Answer, Body, Fate, Handle, PolicyKind, QueueKind, Setup, Step, View};

/// Each further blocked submitter multiplies the orders in which they might get in.
const MAX_WAITERS: usize = 3;

#[derive(Clone, Debug)]
pub(crate) struct Model {
    setup: Setup,
    capacity: Option<usize>,
    state: RunState,
    workers: usize,
    largest: usize,
    completed: u64,
    answer: Answer,
    tasks: Vec<Task>,
    /// In the order in which they will be taken. An `ArrayQueue` keeps cancelled tasks too.
    queue: Vec<usize>,
    waiters: Vec<usize>,
}

#[derive(Clone, Debug)]
struct Task {
    fate: Fate,
    priority: i32,
    has_handle: bool,
}

impl Model {
    pub(crate) fn new(setup: Setup) -> Self {
        Self {
            setup,
            capacity: setup.queue.capacity(),
            state: RunState::Running,
            workers: 0,
            largest: 0,
            completed: 0,
            answer: Answer::Nothing,
            tasks: Vec::new(),
            queue: Vec::new(),
            waiters: Vec::new(),
        }
    }

    pub(crate) fn view(&self) -> View {
        View {
            answer: self.answer.clone(),
            state: self.state,
            workers: self.workers,
            largest: self.largest,
            active: self.active(),
            queued: self.queue.len(),
            completed: self.completed,
            tasks: self.tasks.iter().map(|task| task.fate).collect(),
        }
    }

    /// Whether the step sets off threads whose race decides more than who gets in first.
    pub(crate) fn is_racy(&self, step: Step) -> bool {
        let Setup {
            core,
            max,
            queue,
            policy,
            lingers,
            ..
        } = self.setup;
        match step {
            Step::Execute(_) | Step::Submit(_) => self.waiters.len() == MAX_WAITERS,
            // Workers started for the backlog race with waiters, and with each other over husks.
            Step::Resize(new_core, new_max) => {
                let has_husks = self.queue.iter().any(|&task| self.is_husk(task));
                (new_core > core || (new_max > max && self.is_threads_first()))
                    && (has_husks || (!self.waiters.is_empty() && !self.queue.is_empty()))
            }
            // A worker that finds only a husk may retire before a waiter arrives, or not.
            Step::Cancel(_) => !queue.is_elastic() && policy == PolicyKind::Block && !lingers,
            _ => false,
        }
    }

    /// The states that the step may lead to. The first is the one where waiters keep their order.
    pub(crate) fn after(&self, step: Step) -> Vec<Self> {
        let mut next = self.clone();
        next.answer = next.call(step);
        // One freed slot goes to the first waiter. Where several are woken at once, they race.
        let wakes_one = matches!(step, Step::Release(_) | Step::Panic(_) | Step::Cancel(_))
            && self.setup.queue.is_elastic()
            && !self.is_threads_first();
        let orders = match wakes_one {
            true => vec![self.waiters.clone()],
            false => permutations(&next.waiters),
        };
        let settle = |waiters| {
            Self {
                waiters,
                ..next.clone()
            }
            .settled()
        };
        orders.into_iter().map(settle).collect()
    }

    fn call(&mut self, step: Step) -> Answer {
        match step {
            Step::Execute(priority) | Step::Submit(priority) => {
                self.tasks.push(Task {
                    fate: Fate(Body::Blocked, Handle::Absent),
                    priority,
                    has_handle: matches!(step, Step::Submit(_)),
                });
                let task = self.tasks.len() - 1;
                if !self.admit(task) {
                    self.saturate(task);
                }
            }
            Step::Release(task) => self.finish(task, Handle::Value),
            Step::Panic(task) => self.finish(task, Handle::Panicked),
            Step::Cancel(task) => {
                let Fate(body, handle) = &mut self.tasks[task].fate;
                *handle = Handle::Cancelled;
                if *body == Body::Queued {
                    *body = Body::Dropped;
                    if self.setup.queue.is_elastic() {
                        self.queue.retain(|&other| other != task);
                    }
                }
                return Answer::Took(true);
            }
            Step::Resize(core, max) => {
                if !self.is_possible(core, max, self.capacity) {
                    return Answer::Took(false);
                }
                let wanted = core.saturating_sub(self.setup.core).min(self.queue.len());
                self.add_workers(wanted.min(core.saturating_sub(self.workers)));
                (self.setup.core, self.setup.max) = (core, max);
                return Answer::Took(true);
            }
            Step::SetCapacity(bound) => {
                let can =
                    bound == self.capacity || (self.setup.queue.is_elastic() && bound != Some(0));
                let took = can && self.is_possible(self.setup.core, self.setup.max, bound);
                if took {
                    self.capacity = bound;
                }
                return Answer::Took(took);
            }
            Step::Prestart => {
                let is_needed = self.state == RunState::Running || !self.queue.is_empty();
                let missing = self.setup.core.saturating_sub(self.workers) * usize::from(is_needed);
                self.add_workers(missing);
                return Answer::Started(missing);
            }
            Step::Shutdown => self.state = self.state.max(RunState::Shutdown),
            Step::ShutdownNow => {
                self.state = self.state.max(RunState::Stop);
                let mut returned = Vec::new();
                for task in std::mem::take(&mut self.queue) {
                    if self.tasks[task].has_handle {
                        self.drop_queued(task, Handle::ShutDown);
                    } else {
                        self.tasks[task].fate.0 = Body::Returned;
                        returned.push(task);
                    }
                }
                return Answer::Returned(returned);
            }
        }
        Answer::Nothing
    }

    /// Says whether the submit is over.
    fn admit(&mut self, task: usize) -> bool {
        let hands_off = self.is_threads_first() || self.capacity == Some(0);
        let has_room = self.capacity.is_none_or(|bound| self.queue.len() < bound);
        if self.state != RunState::Running {
            self.tasks[task].fate.0 = Body::Refused;
        } else if self.workers < self.setup.core.max(1) {
            self.add_workers(1);
            self.accept(task, Body::Running, Handle::Open);
        } else if self.workers > self.active() {
            self.accept(task, Body::Running, Handle::Open);
        } else if self.workers < self.setup.max && (hands_off || !has_room) {
            self.add_workers(1);
            self.accept(task, Body::Running, Handle::Open);
        } else if has_room {
            let place = self
                .queue
                .partition_point(|&other| self.rank(other) >= self.rank(task));
            self.queue.insert(place, task);
            self.accept(task, Body::Queued, Handle::Open);
        } else {
            return false;
        }
        true
    }

    fn saturate(&mut self, task: usize) {
        match self.setup.policy {
            PolicyKind::Abort => self.tasks[task].fate.0 = Body::Refused,
            PolicyKind::CallerRuns => self.accept(task, Body::RanOnCaller, Handle::Value),
            PolicyKind::Discard => self.accept(task, Body::Dropped, Handle::Discarded),
            PolicyKind::Block => self.waiters.push(task),
            PolicyKind::DiscardOldest => {
                while !self.admit(task) {
                    let victim = self.queue.iter().copied().min_by_key(|&it| self.rank(it));
                    let Some(victim) = victim.filter(|&it| self.rank(it) <= self.rank(task)) else {
                        self.tasks[task].fate.0 = Body::Refused;
                        return;
                    };
                    self.queue.retain(|&other| other != victim);
                    self.drop_queued(victim, Handle::Discarded);
                }
            }
        }
    }

    /// Lets workers and waiters move until none can.
    fn settled(mut self) -> Self {
        self.workers = self.workers.min(self.setup.max.max(self.active()));
        loop {
            if !self.queue.is_empty() && self.workers > self.active() {
                let task = self.queue.remove(0);
                if !self.is_husk(task) {
                    self.tasks[task].fate.0 = Body::Running;
                }
            } else if !self.queue.is_empty()
                && self.is_threads_first()
                && self.workers < self.setup.max
            {
                self.add_workers(1);
            } else if !self.waiters.is_empty() && self.admit(self.waiters[0]) {
                self.waiters.remove(0);
            } else {
                break;
            }
        }
        self.waiters.sort_unstable();
        if self.state != RunState::Running {
            self.workers = self.active();
            if self.workers == 0 {
                self.state = RunState::Terminated;
            }
        } else if !self.setup.lingers {
            self.workers = self.workers.min(self.setup.core.max(self.active()));
        }
        self
    }

    fn accept(&mut self, task: usize, body: Body, handle: Handle) {
        let task = &mut self.tasks[task];
        task.fate = Fate(
            body,
            if task.has_handle {
                handle
            } else {
                Handle::Absent
            },
        );
    }

    fn finish(&mut self, task: usize, outcome: Handle) {
        let is_signalled =
            self.tasks[task].fate.1 == Handle::Cancelled || self.state == RunState::Stop;
        self.end(
            task,
            if is_signalled {
                Body::RanSignalled
            } else {
                Body::Ran
            },
            outcome,
        );
        self.completed += 1;
    }

    fn drop_queued(&mut self, task: usize, why: Handle) {
        self.end(task, Body::Dropped, why);
    }

    fn end(&mut self, task: usize, body: Body, outcome: Handle) {
        let fate = &mut self.tasks[task].fate;
        *fate = Fate(
            body,
            if fate.1 == Handle::Open {
                outcome
            } else {
                fate.1
            },
        );
    }

    fn add_workers(&mut self, count: usize) {
        self.workers += count;
        self.largest = self.largest.max(self.workers);
    }

    fn is_possible(&self, core: usize, max: usize, capacity: Option<usize>) -> bool {
        let is_reachable = self.is_threads_first() || capacity.is_some() || max <= core.max(1);
        max >= core.max(1) && is_reachable
    }

    fn rank(&self, task: usize) -> i32 {
        match self.setup.queue {
            QueueKind::Priority(_) => self.tasks[task].priority,
            _ => 0,
        }
    }

    fn active(&self) -> usize {
        self.tasks
            .iter()
            .filter(|task| task.fate.0 == Body::Running)
            .count()
    }

    fn is_husk(&self, task: usize) -> bool {
        self.tasks[task].fate.0 == Body::Dropped
    }

    fn is_threads_first(&self) -> bool {
        self.setup.growth == Growth::ThreadsFirst
    }
}

fn permutations(items: &[usize]) -> Vec<Vec<usize>> {
    if items.is_empty() {
        return vec![Vec::new()];
    }
    let mut all = Vec::new();
    for first in 0..items.len() {
        let rest = [&items[..first], &items[first + 1..]].concat();
        all.extend(
            permutations(&rest)
                .iter()
                .map(|rest| [&[items[first]], &rest[..]].concat()),
        );
    }
    all
}
