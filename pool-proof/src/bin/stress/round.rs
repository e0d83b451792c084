//! One pool, from its building to the audit.

use std::sync::atomic::Ordering::Release;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Barrier, OnceLock};
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use parking_lot::{Mutex, RwLock};
use pool_executors::{
    Canceller, Growth, Lanes, PoolBuilder, PoolHandle, Scheduler, ThreadPool, Wants, WorkQueue,
    WorkerLocal,
};
use pool_proof::{QueueKind, case_rng};

use crate::audit::{self, Totals};
use crate::faults::{Calls, Fault, Local, Policy, PolicyKind, Saboteur};
use crate::ledger::{self, Id};
use crate::ops::Submitter;
use crate::plan::{Ending, Plan};
use crate::plant::{Plant, Planted};
use crate::turns::Lines;
use crate::watch::{self, ensure};
use crate::{job, rest};

/// How tasks and destructors find the round, without capturing more than fits inline.
static CURRENT: RwLock<Option<Arc<Round>>> = RwLock::new(None);

pub(crate) struct Round {
    pub(crate) plan: Plan,
    pub(crate) pool: PoolHandle,
    pub(crate) saboteur: Saboteur,
    /// A shutdown may have begun.
    pub(crate) is_ending: AtomicBool,
    /// A shutdown has returned.
    pub(crate) has_ended: AtomicBool,
    pub(crate) largest_max: AtomicUsize,
    /// A task for any submitter to cancel.
    pub(crate) victim: Mutex<Option<(Id, Canceller)>>,
    /// Tasks must run one at a time, and each submitter's in the order it submitted them.
    pub(crate) keeps_order: bool,
    pub(crate) lines: Lines,
    pub(crate) lanes: OnceLock<Lanes<u32>>,
    pub(crate) scheduler: OnceLock<Scheduler>,
    pub(crate) local: WorkerLocal<Local>,
    owner: Mutex<Option<Arc<ThreadPool>>>,
}

pub(crate) fn play(plan: Plan, plant: Option<Plant>, totals: &mut Totals) {
    watch::begin_round(&plan);
    ledger::clear();
    let rng: &mut Rng = &mut case_rng(!plan.seed, plan.round);
    let round: Arc<Round> = Arc::new(Round::new(plan, plant, rng));
    *CURRENT.write() = Some(Arc::clone(&round));

    watch::phase("submitting");
    let start: Barrier = Barrier::new(round.plan.submitters);
    thread::scope(|scope| {
        for number in 0..round.plan.submitters {
            let submitter: Submitter<'_> = Submitter::new(&round, number as u8, rng.fork());
            let start: &Barrier = &start;
            let builder: thread::Builder = thread::Builder::new().name("submitter".into());
            let play = move || {
                start.wait();
                submitter.play();
            };
            builder
                .spawn_scoped(scope, play)
                .expect("a submitter starts");
        }
    });
    round.victim.lock().take();
    if round.plan.ends_at.is_none() {
        rest::examine(&round);
        watch::phase("shutting down");
        round.end();
    }

    watch::phase("awaiting termination");
    let has_terminated: bool = match rng.bool() {
        true => round.pool.await_termination(Duration::MAX),
        false => (round.saboteur.block_on(usize::MAX, round.pool.terminated())).is_some(),
    };
    ensure!(has_terminated, "await_termination gave up");
    audit::check(&round, totals);

    *CURRENT.write() = None;
    let saboteur: Saboteur = round.saboteur.clone();
    drop(round);
    // A thread that reports rejections is not the pool's, and may hold it for a moment more.
    watch::phase("waiting for the pool to let go of its plug-ins and wakers");
    while Arc::strong_count(&saboteur.0) > 1 {
        thread::sleep(Duration::from_micros(50));
    }
}

impl Round {
    pub(crate) fn current() -> Arc<Self> {
        Self::try_current().expect("user code ran after its pool had terminated")
    }

    pub(crate) fn try_current() -> Option<Arc<Self>> {
        CURRENT.read().clone()
    }

    pub(crate) fn owner(&self) -> Option<Arc<ThreadPool>> {
        self.owner.lock().clone()
    }

    pub(crate) fn strikes(&self, fault: Fault) -> bool {
        self.saboteur.strikes(fault)
    }

    pub(crate) fn calls(&self) -> &Calls {
        &self.saboteur.0.calls
    }

    /// Carries out the plan's ending. Several threads may do so at once.
    pub(crate) fn end(&self) {
        self.is_ending.store(true, Release);
        if self.plan.ending == Ending::Drop {
            // Whoever lets go last drops the pool.
            let owner: Option<Arc<ThreadPool>> = self.owner.lock().take();
            return drop(owner);
        }
        let pool: Arc<ThreadPool> = self.owner().expect("only dropping takes it");
        if self.plan.ending != Ending::ShutdownNow {
            pool.shutdown();
        }
        if self.plan.stops() {
            pool.shutdown_now().into_iter().for_each(job::recover);
        }
        self.has_ended.store(true, Release);
    }

    fn new(plan: Plan, plant: Option<Plant>, rng: &mut Rng) -> Self {
        let wants: Wants = Wants {
            times: rng.u32(..4) == 0,
            context: rng.u32(..4) == 0,
        };
        let saboteur: Saboteur = Saboteur::new(&plan.faults, wants);
        // In other rounds a planted fault would nearly always show as a hang.
        let is_plain: bool = plan.growth == Growth::QueueFirst && plan.ends_at.is_some();
        let queue: Box<dyn WorkQueue> = match plant.filter(|_| is_plain) {
            Some(plant) => Box::new(Planted::new(plant, plan.queue.build())),
            None => plan.queue.build(),
        };
        let mut builder: PoolBuilder = ThreadPool::builder(queue)
            .name("soak")
            .core_size(plan.sizes.core)
            .max_size(plan.sizes.max)
            .keep_alive(plan.sizes.keep_alive)
            .core_timeout(plan.sizes.core_timeout)
            .growth(plan.growth)
            .policy(Policy::new(plan.policy, saboteur.clone()))
            .thread_factory(saboteur.clone());
        if plan.is_ordered {
            builder = builder.ordered();
        }
        if plan.has_hooks {
            builder = builder.hooks(saboteur.clone());
        }
        let pool: ThreadPool = builder.build().expect("the plan is possible");
        let maker: Saboteur = saboteur.clone();
        let local: WorkerLocal<Local> = WorkerLocal::new(move || Local::new(&maker));
        Self {
            pool: pool.handle(),
            saboteur,
            is_ending: AtomicBool::new(false),
            has_ended: AtomicBool::new(false),
            largest_max: AtomicUsize::new(plan.sizes.max),
            victim: Mutex::new(None),
            keeps_order: plan.is_ordered
                && !matches!(plan.queue, QueueKind::Priority(_))
                && !plan.may_use(PolicyKind::runs_elsewhere),
            owner: Mutex::new(Some(Arc::new(pool))),
            lines: Lines::default(),
            lanes: OnceLock::new(),
            scheduler: OnceLock::new(),
            local,
            plan,
        }
    }
}
