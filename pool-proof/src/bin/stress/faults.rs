//! User code that misbehaves in every way that the pool allows: factories, hooks, policies, wakers.

use std::cell::Cell;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Builder, Thread, ThreadId};
use std::time::Duration;

use pool_executors::policies::{
    Abort, AbortWithReport, Block, CallerRuns, Discard, DiscardOldest, NewThreadRuns, PolicyExt,
};
use pool_executors::{
    Decision, Hooks, NewThread, Outcome, Rejected, RejectionPolicy, Saturation, Task, TaskContext,
    TaskInfo, ThreadFactory, Wants,
};

use crate::job::{Act, Job};
use crate::ledger::Mark;
use crate::ops::{self, Origin};
use crate::round::Round;
use crate::watch::ensure;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    /// Some threads fail to start.
    ThreadStart,
    /// Nearly all do.
    ThreadDrought,
    TaskPanic,
    HookPanic,
    PolicyPanic,
    WakerPanic,
    DropPanic,
    /// Hooks, wakers, factories, policies and destructors call back into the pool.
    Reentry,
    /// They give up the CPU, which widens the window that they run in.
    Dawdle,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PolicyKind {
    Abort,
    CallerRuns,
    Discard,
    DiscardOldest,
    Block,
    BlockBriefly,
    BlockOrExceed,
    NewThreadRuns,
    AbortWithReport,
    /// Three policies, each the fallback of the last.
    Chain,
    /// Another of these for each task.
    Erratic,
}

/// What the pool's plug-ins have been called for in this round.
#[derive(Debug, Default)]
pub(crate) struct Calls {
    pub(crate) failed_starts: AtomicU64,
    pub(crate) on_start: AtomicU64,
    pub(crate) on_stop: AtomicU64,
    /// Threads whose thread-local destructors have run.
    pub(crate) gone: AtomicU64,
    /// The most threads that had started and not gone.
    pub(crate) most_threads: AtomicU64,
    pub(crate) before: AtomicU64,
    pub(crate) after: AtomicU64,
    pub(crate) entered: AtomicU64,
    pub(crate) exited: AtomicU64,
    pub(crate) rejected: AtomicU64,
    pub(crate) terminated: AtomicU64,
    /// Worker states that have been made and not dropped.
    pub(crate) locals: AtomicU64,
    /// Runs of periodic tasks before their last, which are not on the ledger.
    pub(crate) uncounted_runs: AtomicU64,
}

/// Decides when a fault strikes. It is the pool's factory and its hooks.
#[derive(Clone)]
pub(crate) struct Saboteur(pub(crate) Arc<Sabotage>);

pub(crate) struct Sabotage {
    faults: u32,
    wants: Wants,
    is_calm: AtomicBool,
    pub(crate) calls: Calls,
}

pub(crate) struct Policy {
    kind: PolicyKind,
    /// The one policy that has state.
    reporter: Option<AbortWithReport>,
    saboteur: Saboteur,
}

/// A worker's own state.
pub(crate) struct Local {
    thread: ThreadId,
    saboteur: Saboteur,
}

/// The payload of every injected panic. Some panic again when they are dropped.
struct Injected {
    is_armed: bool,
}

struct Farewell(Saboteur);

struct Alert {
    thread: Thread,
    is_raised: AtomicBool,
    saboteur: Saboteur,
}

/// Panics without calling the panic hook, which takes any panic that it sees for the pool's own.
pub(crate) fn explode() -> ! {
    let is_armed: bool = fastrand::u32(..8) == 0;
    resume_unwind(Box::new(Injected { is_armed }))
}

/// Runs code that an injected panic may come out of.
pub(crate) fn shielded<T>(code: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(code))
        .map_err(|payload| _ = shielded_drop(payload))
        .ok()
}

fn shielded_drop(payload: Box<dyn std::any::Any + Send>) -> thread::Result<()> {
    catch_unwind(AssertUnwindSafe(|| drop(payload)))
}

/// Calls back into the pool, in ways that take each of its locks and never wait.
pub(crate) fn reenter() {
    let round: Arc<Round> = Round::current();
    let _ = (round.pool.stats(), round.pool.workers());
    let job: Job = Job::new(&round, Act::Nothing);
    job.id.mark(Mark::Reentrant);
    ops::offer(&round, Origin::Impatient, job, |job| {
        round.pool.try_execute(|| job.work())
    });
}

impl Fault {
    pub(crate) const ALL: &[Self] = &[
        Self::ThreadStart,
        Self::ThreadDrought,
        Self::TaskPanic,
        Self::HookPanic,
        Self::PolicyPanic,
        Self::WakerPanic,
        Self::DropPanic,
        Self::Reentry,
        Self::Dawdle,
    ];

    /// How often it strikes, in 256. Each re-entry makes a task, so that one must stay rare.
    fn odds(self) -> u8 {
        match self {
            Self::ThreadDrought => 230,
            Self::ThreadStart | Self::WakerPanic | Self::Dawdle => 64,
            Self::TaskPanic | Self::PolicyPanic | Self::DropPanic | Self::HookPanic => 16,
            Self::Reentry => 8,
        }
    }
}

impl PolicyKind {
    pub(crate) const ALL: &[Self] = &[
        Self::Abort,
        Self::CallerRuns,
        Self::Discard,
        Self::DiscardOldest,
        Self::Block,
        Self::Block,
        Self::BlockBriefly,
        Self::BlockOrExceed,
        Self::BlockOrExceed,
        Self::NewThreadRuns,
        Self::AbortWithReport,
        Self::Chain,
        Self::Erratic,
    ];

    pub(crate) fn discards(self) -> bool {
        matches!(self, Self::Discard | Self::DiscardOldest | Self::Erratic)
    }

    pub(crate) fn runs_elsewhere(self) -> bool {
        matches!(
            self,
            Self::CallerRuns | Self::NewThreadRuns | Self::Chain | Self::Erratic
        )
    }

    pub(crate) fn waits_for_ever(self) -> bool {
        matches!(self, Self::Block | Self::BlockOrExceed)
    }

    fn decide(self, task: Task, saturation: &mut Saturation<'_>) -> Decision {
        match self {
            Self::Abort | Self::AbortWithReport => Abort.decide(task, saturation),
            Self::CallerRuns => CallerRuns.decide(task, saturation),
            Self::Discard => Discard.decide(task, saturation),
            Self::DiscardOldest => DiscardOldest.decide(task, saturation),
            Self::Block => Block::new().decide(task, saturation),
            Self::BlockBriefly => Block::timeout(ops::a_moment()).decide(task, saturation),
            Self::BlockOrExceed => Block::new().exceed_on_deadlock().decide(task, saturation),
            Self::NewThreadRuns => NewThreadRuns::capped(4).decide(task, saturation),
            Self::Chain => Block::timeout(ops::a_moment())
                .or_else(NewThreadRuns::capped(1))
                .or_else(CallerRuns)
                .observe(|_, saturation| _ = saturation.pool().stats())
                .decide(task, saturation),
            Self::Erratic => Self::ALL[fastrand::usize(..Self::ALL.len())].decide(task, saturation),
        }
    }
}

impl Saboteur {
    pub(crate) fn new(faults: &[Fault], wants: Wants) -> Self {
        Self(Arc::new(Sabotage {
            faults: faults.iter().map(|fault| 1 << *fault as u32).sum(),
            wants,
            is_calm: AtomicBool::new(false),
            calls: Calls::default(),
        }))
    }

    pub(crate) fn strikes(&self, fault: Fault) -> bool {
        self.0.faults & 1 << fault as u32 != 0
            && fastrand::u8(..) < fault.odds()
            // A flood is for volume, so its faults thin out.
            && (crate::ledger::issued() < 4096 || fastrand::u8(..) == 0)
            && !self.0.is_calm.load(Relaxed)
    }

    pub(crate) fn set_calm(&self, is_calm: bool) {
        self.0.is_calm.store(is_calm, Relaxed);
    }

    /// Drives a future, and polls it only when it has been woken. Drops it if it is still pending
    /// after `polls`.
    pub(crate) fn block_on<T>(&self, polls: usize, future: impl Future<Output = T>) -> Option<T> {
        let mut future = pin!(future);
        for poll in 1..=polls {
            // A new waker each time, since only the latest may be relied on.
            let alert: Arc<Alert> = Arc::new(Alert {
                thread: thread::current(),
                is_raised: AtomicBool::new(false),
                saboteur: self.clone(),
            });
            let waker: Waker = Waker::from(Arc::clone(&alert));
            if let Poll::Ready(value) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
                return Some(value);
            }
            while poll < polls && !alert.is_raised.load(Acquire) {
                thread::park();
            }
        }
        thread::yield_now();
        None
    }

    fn misbehave(&self, panic: Fault) {
        if self.strikes(Fault::Dawdle) {
            thread::yield_now();
        }
        if self.strikes(Fault::Reentry) {
            reenter();
        }
        if self.strikes(panic) && !thread::panicking() {
            explode();
        }
    }

    fn hook(&self, counter: impl FnOnce(&Calls) -> &AtomicU64) {
        counter(&self.0.calls).fetch_add(1, Relaxed);
        self.misbehave(Fault::HookPanic);
    }
}

impl ThreadFactory for Saboteur {
    fn configure(&self, thread: &NewThread<'_>) -> io::Result<Builder> {
        let fails: bool = self.strikes(Fault::ThreadStart) || self.strikes(Fault::ThreadDrought);
        if self.strikes(Fault::Dawdle) {
            thread::sleep(Duration::from_micros(20));
        }
        if !fails {
            if self.strikes(Fault::Reentry) {
                reenter();
            }
            return Ok(thread.builder());
        }
        self.0.calls.failed_starts.fetch_add(1, Relaxed);
        match fastrand::u32(..3) {
            0 => Err(io::Error::other("injected")),
            1 => explode(),
            // The system itself refuses this one.
            _ => Ok(thread.builder().stack_size(usize::MAX / 4)),
        }
    }

    fn on_start(&self) {
        thread_local!(static FAREWELL: Cell<Option<Farewell>> = const { Cell::new(None) });
        FAREWELL.set(Some(Farewell(self.clone())));
        let calls: &Calls = &self.0.calls;
        let others: u64 = (calls.on_start.load(Relaxed)).saturating_sub(calls.gone.load(Relaxed));
        calls.most_threads.fetch_max(others + 1, Relaxed);
        self.hook(|calls| &calls.on_start);
    }

    fn on_stop(&self) {
        self.hook(|calls| &calls.on_stop);
    }
}

impl Hooks for Saboteur {
    fn before(&self, _: &TaskInfo) {
        self.hook(|calls| &calls.before);
    }

    fn after(&self, _: &TaskInfo, _: &Outcome<'_>) {
        self.hook(|calls| &calls.after);
    }

    fn rejected(&self, _: &Rejected) {
        self.hook(|calls| &calls.rejected);
    }

    fn terminated(&self) {
        self.hook(|calls| &calls.terminated);
    }

    fn capture(&self) -> Option<Box<dyn TaskContext>> {
        self.misbehave(Fault::HookPanic);
        Some(Box::new(self.clone()))
    }

    fn wants(&self) -> Wants {
        self.0.wants
    }
}

/// These also run around a task that is being recovered, which a re-entry would be mistaken for.
impl TaskContext for Saboteur {
    fn enter(&self) {
        self.0.calls.entered.fetch_add(1, Relaxed);
        if self.strikes(Fault::HookPanic) {
            explode();
        }
    }

    fn exit(&self) {
        self.0.calls.exited.fetch_add(1, Relaxed);
    }
}

impl Policy {
    pub(crate) fn new(kind: PolicyKind, saboteur: Saboteur) -> Self {
        let reporter: Option<AbortWithReport> = (kind == PolicyKind::AbortWithReport).then(|| {
            let often: Duration = Duration::from_millis(1);
            AbortWithReport::new()
                .log_every(often)
                .dump_every(often)
                .listener(|_| explode())
        });
        Self {
            kind,
            reporter,
            saboteur,
        }
    }
}

impl RejectionPolicy for Policy {
    fn decide(&self, task: Task, saturation: &mut Saturation<'_>) -> Decision {
        self.saboteur.misbehave(Fault::PolicyPanic);
        match &self.reporter {
            Some(reporter) => reporter.decide(task, saturation),
            None => self.kind.decide(task, saturation),
        }
    }

    fn tracks_tasks(&self) -> bool {
        self.reporter.is_some()
    }
}

impl Local {
    pub(crate) fn new(saboteur: &Saboteur) -> Self {
        saboteur.0.calls.locals.fetch_add(1, Relaxed);
        Self {
            thread: thread::current().id(),
            saboteur: saboteur.clone(),
        }
    }

    pub(crate) fn lend(&mut self) {
        ensure!(
            self.thread == thread::current().id(),
            "a worker's state changed threads"
        );
        self.saboteur.misbehave(Fault::TaskPanic);
    }
}

impl Drop for Local {
    fn drop(&mut self) {
        ensure!(
            self.thread == thread::current().id(),
            "a worker's state was dropped elsewhere"
        );
        self.saboteur.0.calls.locals.fetch_sub(1, Relaxed);
        self.saboteur.misbehave(Fault::DropPanic);
    }
}

impl Wake for Alert {
    fn wake(self: Arc<Self>) {
        self.is_raised.store(true, Release);
        self.thread.unpark();
        self.saboteur.misbehave(Fault::WakerPanic);
    }
}

impl Drop for Injected {
    fn drop(&mut self) {
        if self.is_armed && !thread::panicking() {
            resume_unwind(Box::new(Self { is_armed: false }));
        }
    }
}

impl Drop for Farewell {
    fn drop(&mut self) {
        if self.0.strikes(Fault::Dawdle) {
            thread::sleep(Duration::from_micros(100));
        }
        self.0.0.calls.gone.fetch_add(1, Relaxed);
    }
}
