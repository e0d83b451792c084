//! The state that a pool, its handles and its threads share. Each submodule adds one job to it.

mod admit;
mod deadlines;
mod drain;
mod express;
mod handoff;
mod idle;
mod lifecycle;
mod observe;
mod pace;
mod policy;
mod roster;
mod run;
mod saturation;
mod sentry;
mod side_queue;
mod spawn;
mod tenants;
mod timer;
mod tuning;
mod watch;
mod worker;

use std::sync::{Arc, Weak};

use crossbeam_utils::CachePadded;

pub(crate) use express::{OwnPolicy, Under};
pub(crate) use observe::{HookSet, Luggage};
pub(crate) use policy::Policy;
pub(crate) use roster::Slot;
pub(crate) use run::run_unobserved;
pub use saturation::Saturation;
pub(crate) use spawn::NotStarted;
pub use tenants::{Closing, Hold, Tenant};
pub use timer::Alarm;
pub(crate) use timer::Callback;
pub(crate) use worker::Worker;

use crate::ctl::Ctl;
use crate::sync::atomic::Ordering::{Acquire, Relaxed};
use crate::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use crate::sync::{BriefMutex, Mutex};
use crate::task::ends::Ends;
use crate::wait::WaitList;
use crate::{Growth, PoolHandle, Settings, ThreadFactory, WorkQueue};
use deadlines::Deadlines;
use handoff::HandOff;
use idle::Idle;
use pace::Pulse;
use roster::Roster;
use side_queue::SideQueue;
use tenants::Tenants;
use timer::Timer;

/// Fields that are written often have a cache line of their own. The rest are read on every task
/// and change only when a thread starts or ends, or a setting does.
pub(crate) struct Engine {
    pub(crate) name: Arc<str>,
    /// Unlike the [`id`](Self::id), it is never used again.
    serial: usize,
    pub(crate) ctl: Ctl,
    pub(crate) queue: Box<dyn WorkQueue>,
    /// The queue's ends, if it shares them and the pool has no hand-off.
    ends: Option<Arc<Ends>>,
    pub(crate) hooks: HookSet,
    /// The pool promises to run tasks one at a time, in order.
    pub(crate) ordered: bool,
    pub(crate) me: Weak<Self>,
    /// Workers whose thread has started and that have not retired. Changed under `roster`.
    alive: AtomicUsize,
    /// The core size, and at least 1.
    wanted: AtomicUsize,
    max: AtomicUsize,
    /// Shutdown has closed the queues: whatever they hold now is all there will be.
    sealed: AtomicBool,
    /// Every task has the cancel signal.
    signal_all: AtomicBool,
    /// How many askers want to know what each worker is running.
    pub(crate) trackers: AtomicUsize,
    /// Present where admission must know whether a worker is free.
    handoff: Option<HandOff>,
    /// Accepted work that came back for another turn.
    resumed: CachePadded<SideQueue>,
    idle: CachePadded<Idle>,
    pulse: CachePadded<Pulse>,
    /// Submitters waiting for room.
    room: CachePadded<WaitList>,
    /// Waiters for termination.
    ended: WaitList,
    /// Threads that wait for idleness, or for a thread that is starting. No user's waker is here.
    progress: CachePadded<WaitList>,
    tally: CachePadded<Tally>,
    roster: CachePadded<Mutex<Roster>>,
    config: CachePadded<Mutex<Config>>,
    policy: CachePadded<BriefMutex<Policy>>,
    timer: Arc<Timer>,
    deadlines: CachePadded<Deadlines>,
    tenants: Tenants,
}

/// What can be changed on a live pool.
pub(crate) struct Config {
    pub(crate) settings: Settings,
    pub(crate) factory: Arc<dyn ThreadFactory>,
}

/// Counters that only a saturated pool touches.
#[derive(Default)]
struct Tally {
    /// Work outside the workers that termination has to wait for: see [`lifecycle::Guest`].
    guests: AtomicUsize,
    /// Threads that serve the pool without being in the ctl count.
    overflow_threads: AtomicUsize,
    rejected: AtomicU64,
    discarded: AtomicU64,
    ran_on_caller: AtomicU64,
    overflowed: AtomicU64,
}

impl Engine {
    pub(crate) fn new(
        name: Arc<str>,
        queue: Box<dyn WorkQueue>,
        hooks: HookSet,
        ordered: bool,
        config: Config,
        policy: Policy,
    ) -> Arc<Self> {
        let settings: Settings = config.settings;
        // A task that is handed over and one that is queued can pass each other. With its one
        // worker, an ordered pool has no threads to put first anyway.
        let hands_off: bool = (settings.growth == Growth::ThreadsFirst && !ordered)
            || settings.queue_capacity == Some(0);
        let trackers: usize = usize::from(hooks.wants_times()) + usize::from(policy.tracks_tasks());
        static POOLS: std::sync::atomic::AtomicUsize = std::sync::atomic::AtomicUsize::new(0);
        Arc::new_cyclic(|me| Self {
            name,
            serial: POOLS.fetch_add(1, std::sync::atomic::Ordering::Relaxed),
            ctl: Ctl::default(),
            ends: queue.ends().filter(|_| !hands_off),
            queue,
            hooks,
            ordered,
            me: me.clone(),
            alive: AtomicUsize::new(0),
            wanted: AtomicUsize::new(settings.core_size.max(1)),
            max: AtomicUsize::new(settings.max_size),
            sealed: AtomicBool::new(false),
            signal_all: AtomicBool::new(false),
            trackers: AtomicUsize::new(trackers),
            handoff: hands_off.then(HandOff::default),
            resumed: CachePadded::default(),
            idle: CachePadded::default(),
            pulse: CachePadded::default(),
            room: CachePadded::default(),
            ended: WaitList::default(),
            progress: CachePadded::default(),
            tally: CachePadded::default(),
            roster: CachePadded::default(),
            config: CachePadded::new(Mutex::new(config)),
            policy: CachePadded::new(BriefMutex::new(policy)),
            timer: Arc::default(),
            deadlines: CachePadded::default(),
            tenants: Tenants::default(),
        })
    }

    /// Tells this pool from every other that is alive.
    #[inline]
    pub(crate) fn id(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    pub(crate) fn handle(&self) -> PoolHandle {
        let engine: Arc<Self> = self.me.upgrade().expect("the caller holds a reference");
        PoolHandle { engine }
    }

    pub(crate) fn hands_off(&self) -> bool {
        self.handoff.is_some()
    }

    /// Workers, including those being started, and overflow threads.
    pub(crate) fn threads_serving(&self) -> usize {
        self.ctl.load().count() + self.tally.overflow_threads.load(Relaxed)
    }

    /// Whether any task waits for a worker.
    #[inline]
    fn has_work(&self) -> bool {
        self.handoff.as_ref().is_some_and(|it| !it.tasks.is_empty())
            || match &self.ends {
                Some(ends) => ends.queued() > 0,
                None => !self.queue.is_empty(),
            }
            || !self.resumed.is_empty()
    }

    /// Whether there are more workers than the max size.
    #[inline]
    fn has_surplus(&self) -> bool {
        self.alive.load(Relaxed) > self.max.load(Relaxed)
    }

    #[inline]
    fn is_sealed(&self) -> bool {
        self.sealed.load(Acquire)
    }
}
