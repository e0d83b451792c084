//! What submitters do to the pool, and what tasks do to it from inside.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use pool_executors::{Canceller, Reason, Rejected, Stats, TaskBuilder, TaskHandle};
use pool_proof::pick;

use crate::faults::{self, Policy, PolicyKind};
use crate::job::{self, Act, Job, Value};
use crate::ledger::{Id, Mark};
use crate::plan::{Plan, Sizes};
use crate::round::Round;
use crate::turns::Turn;
use crate::watch::ensure;
use crate::{batch, tenants};

/// How long a round goes on submitting, however slow its pool is.
const TIME_LIMIT: Duration = Duration::from_millis(500);
/// Handles that a submitter keeps before it reads the oldest.
const WINDOW: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Op {
    Execute,
    /// Captures too large to be stored inline.
    ExecuteLarge,
    TryExecute,
    Submit,
    /// Submits and joins.
    RoundTrip,
    JoinTimeout,
    DropHandle,
    /// Gives a task a name and a priority.
    Options,
    Deadline,
    SlowTask,
    Cancel,
    /// Cancels a task whose handle another submitter has.
    CancelOthers,
    /// Cancels a task that ends no other way.
    Interrupt,
    Await,
    SubmitAsync,
    /// A task that submits and joins tasks.
    Family,
    /// A task that uses a `WorkerLocal`.
    UseLocal,
    Scope,
    InvokeAll,
    InvokeAny,
    Map,
    Group,
    Lane,
    Schedule,
    Repeat,
    Resize,
    SetCapacity,
    SwapPolicy,
    Prestart,
    Observe,
    WaitIdle,
    /// Lets workers fall asleep or retire.
    Pause,
}

/// Who submits, which decides what refusals it may get.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    Submitter,
    Task,
    /// A submit that skips the policy.
    Impatient,
    /// A submit that waits for room whatever the policy.
    Patient,
}

pub(crate) struct Submitter<'a> {
    pub(crate) round: &'a Round,
    pub(crate) rng: Rng,
    pub(crate) number: u8,
    pending: VecDeque<(Id, TaskHandle<Value>)>,
}

/// A time so short that it races with whatever it limits.
pub(crate) fn a_moment() -> Duration {
    Duration::from_micros([0, 1, 20, 200][fastrand::usize(..4)])
}

/// Makes one submit, and writes down and checks its answer.
pub(crate) fn offer<T>(
    round: &Round,
    origin: Origin,
    job: Job,
    submit: impl FnOnce(Job) -> Result<T, Rejected>,
) -> Option<T> {
    offer_or_give_up(round, origin, job, |job| Some(submit(job)))
}

/// As [`offer`], for a submit that may be dropped half-way.
pub(crate) fn offer_or_give_up<T>(
    round: &Round,
    origin: Origin,
    job: Job,
    submit: impl FnOnce(Job) -> Option<Result<T, Rejected>>,
) -> Option<T> {
    let id: Id = job.id;
    let was_closed: bool = round.has_ended.load(Acquire);
    match faults::shielded(|| submit(job)).flatten() {
        Some(Ok(accepted)) => {
            ensure!(!was_closed, "{} was accepted after shutdown", id.read());
            id.mark(Mark::Accepted);
            return Some(accepted);
        }
        Some(Err(rejected)) => {
            id.mark(Mark::Refused);
            let is_fair: bool = is_fair(round, origin, id, rejected.reason());
            ensure!(is_fair, "{} had no cause to fail: {rejected}", id.read());
            job::recover(rejected.into_task());
        }
        None => id.mark(Mark::Abandoned),
    }
    None
}

fn is_fair(round: &Round, origin: Origin, id: Id, reason: Reason) -> bool {
    let plan: &Plan = &round.plan;
    let may_give_up: bool = match origin {
        Origin::Submitter | Origin::Task => plan.may_use(|policy| !policy.waits_for_ever()),
        Origin::Impatient => true,
        Origin::Patient => false,
    };
    match reason {
        Reason::ShutDown => round.is_ending.load(Acquire),
        Reason::NoThread => {
            // A factory cannot wait for the thread that it is being asked about.
            round.calls().failed_starts.load(Relaxed) > 0 || id.read().has(Mark::Reentrant)
        }
        Reason::Full => {
            let gains_bound = |op: &Op| matches!(op, Op::SetCapacity | Op::Lane);
            may_give_up && (plan.queue.capacity().is_some() || plan.ops.iter().any(gains_bound))
        }
        Reason::TimedOut => may_give_up || id.read().has(Mark::MayExpire),
        Reason::WouldDeadlock => {
            origin == Origin::Task && plan.may_use(|policy| policy != PolicyKind::BlockOrExceed)
        }
        _ => false,
    }
}

/// The body of [`Act::Parent`].
pub(crate) fn raise_children(round: &Round, depth: u8) {
    let op: Op = round.plan.ops[fastrand::usize(..round.plan.ops.len())];
    if batch::OPS.contains(&op) {
        return batch::run(round, op, Origin::Task, depth);
    }
    let mut children: Vec<(Id, TaskHandle<Value>)> = Vec::new();
    for _ in 0..fastrand::u32(1..=3) {
        let job: Job = Job::new(
            round,
            depth.checked_sub(1).map_or(Act::Nothing, Act::Parent),
        );
        let id: Id = job.id;
        if fastrand::u32(..4) == 0 {
            offer(round, Origin::Task, job, |job| {
                round.pool.execute(|| job.work())
            });
        } else if op == Op::Lane {
            let key: u32 = fastrand::u32(..6);
            let submit = |job: Job| tenants::lanes(round).submit(key, || job.run());
            children.extend(offer(round, Origin::Patient, job, submit).map(|handle| (id, handle)));
        } else {
            let submit = |job: Job| round.pool.submit(|| job.run());
            children.extend(offer(round, Origin::Task, job, submit).map(|handle| (id, handle)));
        }
    }
    for (id, handle) in children {
        if round.plan.ops.contains(&Op::Cancel) && fastrand::u32(..4) == 0 && handle.cancel() {
            id.mark(Mark::CancelWon);
        }
        job::record_for(Origin::Task, id, handle.join());
    }
}

impl Op {
    pub(crate) const ALL: &[Self] = &[
        Self::Execute,
        Self::ExecuteLarge,
        Self::TryExecute,
        Self::Submit,
        Self::RoundTrip,
        Self::JoinTimeout,
        Self::DropHandle,
        Self::Options,
        Self::Deadline,
        Self::SlowTask,
        Self::Cancel,
        Self::CancelOthers,
        Self::Interrupt,
        Self::Await,
        Self::SubmitAsync,
        Self::Family,
        Self::UseLocal,
        Self::Scope,
        Self::InvokeAll,
        Self::InvokeAny,
        Self::Map,
        Self::Group,
        Self::Lane,
        Self::Lane,
        Self::Schedule,
        Self::Repeat,
        Self::Resize,
        Self::SetCapacity,
        Self::SwapPolicy,
        Self::Prestart,
        Self::Observe,
        Self::WaitIdle,
        Self::Pause,
    ];
}

impl<'a> Submitter<'a> {
    pub(crate) fn new(round: &'a Round, number: u8, rng: Rng) -> Self {
        Self {
            round,
            rng,
            number,
            pending: VecDeque::new(),
        }
    }

    pub(crate) fn play(mut self) {
        let plan: &Plan = &self.round.plan;
        fastrand::seed(self.rng.u64(..));
        let other: Op = if plan.ops.contains(&Op::Lane) {
            Op::Lane
        } else {
            Op::Execute
        };
        let plain: Op = pick(&mut self.rng, &[Op::Execute, other, Op::Submit]);
        let start: Instant = Instant::now();
        let mut ends_at: Option<usize> = plan.ends_at.filter(|_| self.number == 0);
        let mut refusals_left: u32 = 16;
        for step in 0..plan.steps {
            if ends_at.take_if(|at| *at == step).is_some() {
                self.end_pool();
            }
            let op: Op = match self.rng.u32(..plan.op_every) {
                0 => pick(&mut self.rng, &plan.ops),
                _ => plain,
            };
            self.step(op);
            refusals_left -= u32::from(self.round.has_ended.load(Relaxed));
            if refusals_left == 0 || (step % 64 == 63 && start.elapsed() > TIME_LIMIT) {
                break;
            }
        }
        if ends_at.is_some() {
            self.end_pool();
        }
        for (id, handle) in self.pending {
            job::record(id, handle.join());
        }
    }

    pub(crate) fn job(&self, act: Act) -> Job {
        let mut job: Job = Job::new(self.round, act);
        job.is_root = true;
        job.turn = self.round.keeps_order.then(|| Turn::in_pool(self.number));
        job
    }

    fn step(&mut self, op: Op) {
        let round: &Round = self.round;
        match op {
            Op::Execute => self.execute(Act::Nothing),
            Op::ExecuteLarge => {
                let ballast: [u64; 8] = [self.rng.u64(..); 8];
                offer(round, Origin::Submitter, self.job(Act::Nothing), |job| {
                    round.pool.execute(move || {
                        ensure!(ballast == [ballast[0]; 8], "captures were damaged");
                        job.work();
                    })
                });
            }
            Op::TryExecute => {
                offer(round, Origin::Impatient, self.job(Act::Nothing), |job| {
                    round.pool.try_execute(|| job.work())
                });
            }
            Op::SlowTask => {
                let act: Act = pick(&mut self.rng, &[Act::Yield, Act::Nap]);
                self.execute(act);
            }
            Op::Family => self.execute(Act::Parent(fastrand::u8(..3))),
            Op::UseLocal => self.execute(Act::UseLocal),
            Op::Scope | Op::InvokeAll | Op::InvokeAny | Op::Map | Op::Group => {
                let depth: u8 = u8::from(round.plan.ops.contains(&Op::Family) && self.rng.bool());
                batch::run(round, op, Origin::Submitter, depth);
            }
            Op::Lane => self.submit_to_lane(),
            Op::Schedule => self.schedule(),
            Op::Repeat => self.repeat(),
            Op::Options => {
                let priority: i32 = pick(&mut self.rng, &[i32::MIN, -1, 0, 1, i32::MAX]);
                let options: TaskBuilder<'_> = round.pool.task().name("job").priority(priority);
                self.submit_with(options, self.job(Act::Nothing));
            }
            Op::Deadline => {
                let act: Act = pick(&mut self.rng, &[Act::Nothing, Act::Nap]);
                let job: Job = self.job(act);
                let options: TaskBuilder<'_> = self.with_deadline(&job);
                match self.rng.bool() {
                    true => self.submit_with(options, job),
                    false => {
                        let execute = |job: Job| options.execute(|| job.work());
                        offer(round, Origin::Submitter, job, execute);
                    }
                }
            }
            // With no thread to be had, a submitter may have to run its own task.
            Op::Interrupt if round.plan.fails_starts() => self.execute(Act::Nap),
            Op::Interrupt => self.interrupt(),
            Op::SubmitAsync => self.submit_async(),
            Op::Resize | Op::SetCapacity | Op::SwapPolicy | Op::Prestart => self.tune(op),
            Op::Observe => self.observe(),
            Op::WaitIdle => {
                if self.rng.u32(..16) == 0 {
                    ensure!(round.pool.wait_idle(), "wait_idle refused a submitter");
                }
            }
            Op::Pause => thread::sleep(a_moment()),
            Op::Submit
            | Op::RoundTrip
            | Op::JoinTimeout
            | Op::DropHandle
            | Op::Cancel
            | Op::CancelOthers
            | Op::Await => {
                let job: Job = self.job(Act::Nothing);
                let id: Id = job.id;
                let submit = |job: Job| round.pool.submit(|| job.run());
                if let Some(handle) = offer(round, Origin::Submitter, job, submit) {
                    self.use_handle(op, id, handle);
                }
            }
        }
    }

    pub(crate) fn use_handle(&mut self, op: Op, id: Id, handle: TaskHandle<Value>) {
        match op {
            Op::RoundTrip => job::record(id, handle.join()),
            Op::JoinTimeout => match handle.join_timeout(a_moment()) {
                Ok(outcome) => job::record(id, outcome),
                Err(handle) => self.keep(id, handle),
            },
            Op::DropHandle => {
                id.mark(Mark::Unread);
                faults::shielded(|| drop(handle));
            }
            Op::Cancel => {
                self.keep(id, handle);
                let (id, handle) = &self.pending[self.rng.usize(..self.pending.len())];
                if handle.cancel() {
                    id.mark(Mark::CancelWon);
                    ensure!(handle.is_done(), "{} is not done", id.read());
                }
            }
            Op::CancelOthers => {
                let mine: (Id, Canceller) = (id, handle.canceller());
                let other: Option<(Id, Canceller)> = self.round.victim.lock().replace(mine);
                if let Some((id, _)) = other.filter(|(_, canceller)| canceller.cancel()) {
                    id.mark(Mark::CancelWon);
                }
                job::record(id, handle.join());
            }
            Op::Await => {
                let outcome = self.round.saboteur.block_on(usize::MAX, handle);
                job::record(id, outcome.expect("it has no limit"));
            }
            _ => self.keep(id, handle),
        }
    }

    fn execute(&self, act: Act) {
        offer(self.round, Origin::Submitter, self.job(act), |job| {
            self.round.pool.execute(|| job.work())
        });
    }

    fn submit_with(&mut self, options: TaskBuilder<'_>, job: Job) {
        let id: Id = job.id;
        let submit = |job: Job| options.submit(|| job.run());
        if let Some(handle) = offer(self.round, Origin::Submitter, job, submit) {
            self.keep(id, handle);
        }
    }

    fn keep(&mut self, id: Id, handle: TaskHandle<Value>) {
        if self.pending.len() == WINDOW {
            let (id, oldest) = self.pending.pop_front().expect("it is full");
            job::record(id, oldest.join());
        }
        self.pending.push_back((id, handle));
    }

    fn with_deadline(&mut self, job: &Job) -> TaskBuilder<'a> {
        let options: TaskBuilder<'a> = self.round.pool.task();
        if self.rng.u32(..4) == 0 {
            return options.timeout(Duration::from_secs(86_400));
        }
        job.id.mark(Mark::MayExpire);
        options.timeout(a_moment())
    }

    fn interrupt(&mut self) {
        let job: Job = self.job(Act::AwaitSignal);
        let id: Id = job.id;
        let submit = |job: Job| self.round.pool.try_submit(|| job.run());
        let Some(mut handle) = offer(self.round, Origin::Impatient, job, submit) else {
            return;
        };
        thread::yield_now();
        if handle.cancel() {
            id.mark(Mark::CancelWon);
        }
        let is_gone: bool = handle.wait_for_exit().is_ok() && id.read().has(Mark::Dropped);
        ensure!(is_gone, "wait_for_exit did not wait for {}", id.read());
        job::record(id, handle.join());
    }

    fn submit_async(&mut self) {
        let round: &Round = self.round;
        let job: Job = self.job(Act::Nothing);
        let id: Id = job.id;
        let options: TaskBuilder<'_> = match round.plan.ops.contains(&Op::Deadline) {
            true => self.with_deadline(&job),
            false => round.pool.task(),
        };
        let polls: usize = pick(&mut self.rng, &[1, 2, usize::MAX, usize::MAX]);
        let submit =
            |job: Job| (round.saboteur).block_on(polls, options.submit_async(|| job.run()));
        if let Some(handle) = offer_or_give_up(round, Origin::Patient, job, submit) {
            self.keep(id, handle);
        }
    }

    fn tune(&mut self, op: Op) {
        let round: &Round = self.round;
        let Some(pool) = round.owner() else { return };
        match op {
            // A draw that is impossible is refused, and the next checks see that nothing changed.
            Op::Resize => {
                let sizes: Sizes = Sizes::random(&mut self.rng, round.plan.is_ordered);
                round.largest_max.fetch_max(sizes.max, Relaxed);
                let _ = pool.tune(|settings| {
                    (settings.core_size, settings.max_size) = (sizes.core, sizes.max);
                    settings.keep_alive = sizes.keep_alive;
                    settings.core_timeout = sizes.core_timeout;
                });
            }
            Op::SetCapacity => {
                let capacity: Option<usize> =
                    pick(&mut self.rng, &[Some(1), Some(3), Some(500), None]);
                let _ = pool.tune(|settings| settings.queue_capacity = capacity);
            }
            Op::SwapPolicy => {
                let kind: PolicyKind = pick(&mut self.rng, PolicyKind::ALL);
                pool.set_policy(Policy::new(kind, round.saboteur.clone()));
            }
            _ => _ = pool.prestart(self.rng.usize(..8)),
        }
    }

    fn observe(&self) {
        let pool = &self.round.pool;
        let before: Stats = pool.stats();
        let _tracking = pool.track_tasks();
        let _ = pool.workers();
        let after: Stats = pool.stats();
        let has_risen: bool = before.completed <= after.completed
            && before.panicked <= after.panicked
            && before.rejected <= after.rejected
            && before.state <= after.state;
        ensure!(has_risen, "a figure fell: from {before}; to {after}");
    }

    /// Half the time from a task, with this thread making sure of it afterwards.
    fn end_pool(&mut self) {
        if self.rng.bool() {
            self.execute(Act::End);
            thread::yield_now();
        }
        self.round.end();
    }
}
