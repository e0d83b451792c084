//! Delayed and periodic tasks.

mod agenda;
mod clock;
mod every;
mod job;
mod timetable;

use std::convert::Infallible;
use std::fmt;
use std::ops::Deref;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use clock::ManualClock;
pub use every::Every;
use pool_core::__private::ext::{self, Backlog, Series, Ticket};
use pool_core::__private::sync;
use pool_core::{PoolHandle, Rejected, TaskBuilder, TaskHandle, ThreadPool};

use crate::TaskPlan;
use agenda::Agenda;
use clock::Clock;
use job::{Job, Periodic, SeriesBacklog};

/// Runs tasks on a pool later, or periodically.
///
/// ```
/// use std::time::Duration;
/// use pool_executors::{Every, Scheduler};
///
/// let pool = pool_executors::fixed(2)?;
/// let scheduler = Scheduler::new(&pool);
///
/// let every = Every::fixed_rate(Duration::from_millis(10))?;
/// let pulse = scheduler.after(Duration::ZERO).name("pulse").repeat(every, || println!("beat"))?;
/// let answer = scheduler.after(Duration::from_millis(35)).submit(|| 6 * 7)?;
/// assert_eq!(answer.join()?, 42);
/// pulse.cancel();
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// No task starts early, and tasks due at the same time start in the order they were scheduled. The
/// number of tasks has no bound, and the pool's bound and policy do not apply to them.
///
/// It is cheap to clone, and like a [`PoolHandle`] owns nothing: its tasks last as long as the pool.
/// Dropping the pool cancels those that are not yet due, and [`Keep`] says what
/// [`shutdown`](ThreadPool::shutdown) does.
#[derive(Clone)]
pub struct Scheduler {
    agenda: Arc<Agenda>,
}

/// A [`Scheduler`] that owns its pool. Made by [`scheduled`](crate::scheduled).
///
/// Dropping it cancels the tasks that are not yet due, and waits for the others.
#[derive(Debug)]
pub struct ScheduledPool {
    pool: ThreadPool,
    scheduler: Scheduler,
}

/// Which of a scheduler's tasks go on after [`shutdown`](ThreadPool::shutdown). The pool does not
/// terminate before they end. The handles of the others say
/// [`ShutDown`](pool_core::JoinError::ShutDown).
///
/// A run in progress always finishes, and a delayed task that is already due always runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Keep {
    /// None, as when the pool is dropped.
    Nothing,
    /// Those that run once, as in Java.
    #[default]
    Delayed,
    /// The periodic ones.
    Periodic,
    /// Both kinds.
    Everything,
}

/// Marks a [`TaskPlan`] for a [`Scheduler`].
#[derive(Debug)]
pub struct Timed<'a> {
    scheduler: &'a Scheduler,
    due: u64,
    now: u64,
}

impl Scheduler {
    /// A scheduler that runs its tasks on `pool`.
    pub fn new(pool: &PoolHandle) -> Self {
        let start: Instant = sync::now();
        let agenda: Arc<Agenda> = Agenda::new(pool, Clock::Real { start });
        Self { agenda }
    }

    /// As [`new`](Self::new), but its time passes only when `clock` is advanced.
    pub fn with_clock(pool: &PoolHandle, clock: &ManualClock) -> Self {
        let agenda: Arc<Agenda> = Agenda::new(pool, Clock::Manual(clock.clone()));
        clock.drive(Arc::downgrade(&agenda));
        Self { agenda }
    }

    /// Starts describing a task that is due `delay` from now. `Duration::MAX` means never.
    #[inline]
    #[track_caller]
    pub fn after(&self, delay: Duration) -> TaskPlan<'_, Timed<'_>> {
        let now: u64 = self.agenda.clock.now();
        self.plan(now.saturating_add(clock::nanos(delay)), now, delay)
    }

    /// Starts describing a task that is due at `time`, or now if that has passed.
    #[track_caller]
    pub fn at(&self, time: Instant) -> TaskPlan<'_, Timed<'_>> {
        let now: u64 = self.agenda.clock.now();
        let due: u64 = self.agenda.clock.time_of(time).max(now);
        self.plan(due, now, Duration::from_nanos(due - now))
    }

    /// Chooses what goes on after the pool's `shutdown`. The default is [`Keep::Delayed`]. Called
    /// after that, it at once ends what is no longer kept.
    pub fn keep_after_shutdown(&self, keep: Keep) {
        self.agenda.set_keep(keep);
    }

    /// How many tasks are waiting, due or not.
    pub fn pending(&self) -> usize {
        self.agenda.len()
    }

    #[inline]
    #[track_caller]
    fn plan(&self, due: u64, now: u64, delay: Duration) -> TaskPlan<'_, Timed<'_>> {
        let to: Timed<'_> = Timed {
            scheduler: self,
            due,
            now,
        };
        TaskPlan::new(self.agenda.pool.task(), delay, to)
    }
}

impl TaskPlan<'_, Timed<'_>> {
    /// Runs `code` once, when it is due.
    ///
    /// # Errors
    ///
    /// [`Rejected`] gives back a task that was not accepted.
    pub fn execute(self, code: impl FnOnce() + Send + 'static) -> Result<(), Rejected> {
        let (job, handle) = self.to.job(self.options, code)?;
        // First, or `shutdown_now` could tell this handle instead of returning the task.
        drop(handle);
        self.to.add(job)
    }

    /// Runs `code` once, when it is due, and returns a handle to its result. Cancelling frees the
    /// task's place and its captures at once.
    ///
    /// # Errors
    ///
    /// [`Rejected`] gives back a task that was not accepted.
    #[inline]
    pub fn submit<T: Send + 'static>(
        self,
        code: impl FnOnce() -> T + Send + 'static,
    ) -> Result<TaskHandle<T>, Rejected> {
        let (job, handle) = self.to.job(self.options, code)?;
        self.to.add(job).map(|()| handle)
    }

    /// Runs `code` when it is due, and from then on as `every` says.
    ///
    /// It goes on if the handle is dropped. A run that panics is the last: the panic is counted, and
    /// reaches the hooks and the handle. Cancelling also sends a run in progress the
    /// [cancel signal](pool_core::cancel).
    ///
    /// # Errors
    ///
    /// [`Rejected`] gives back a task that runs `code` once.
    pub fn repeat(
        self,
        every: Every,
        mut code: impl FnMut() + Send + 'static,
    ) -> Result<TaskHandle<Infallible>, Rejected> {
        self.repeat_until(every, move || {
            code();
            None
        })
    }

    /// As [`repeat`](Self::repeat), until `code` returns `Some`. The handle gets that value.
    ///
    /// # Errors
    ///
    /// [`Rejected`] gives back a task that runs `code` once.
    pub fn repeat_until<T: Send + 'static>(
        self,
        every: Every,
        code: impl FnMut() -> Option<T> + Send + 'static,
    ) -> Result<TaskHandle<T>, Rejected> {
        let agenda: Arc<Agenda> = Arc::clone(&self.to.scheduler.agenda);
        let backlog: Arc<dyn Backlog> = Arc::new(SeriesBacklog(agenda));
        let (series, handle) = Series::new(self.options, backlog, code)?;
        let due: u64 = self.to.due;
        let job: Job = Job::Periodic(Box::new(Periodic { series, every, due }));
        self.to.add(job).map(|()| handle)
    }
}

impl ScheduledPool {
    /// The pool, to submit to, observe, tune or shut down.
    pub fn pool(&self) -> &ThreadPool {
        &self.pool
    }

    pub(crate) fn new(pool: ThreadPool) -> Self {
        let scheduler: Scheduler = Scheduler::new(&pool);
        Self { pool, scheduler }
    }
}

impl Deref for ScheduledPool {
    type Target = Scheduler;

    #[inline]
    fn deref(&self) -> &Scheduler {
        &self.scheduler
    }
}

impl Keep {
    fn covers(self, job: &Job) -> bool {
        match self {
            Self::Nothing => false,
            Self::Delayed => !job.is_periodic(),
            Self::Periodic => job.is_periodic(),
            Self::Everything => true,
        }
    }
}

impl Timed<'_> {
    #[inline]
    fn job<T: Send + 'static>(
        &self,
        options: TaskBuilder<'_>,
        code: impl FnOnce() -> T + Send + 'static,
    ) -> Result<(Job, TaskHandle<T>), Rejected> {
        let backlog: Arc<Agenda> = Arc::clone(&self.scheduler.agenda);
        let (task, handle) = ext::task_with_handle(options, backlog, code)?;
        Ok((Job::Once(Ticket::new(task)), handle))
    }

    #[inline]
    fn add(&self, job: Job) -> Result<(), Rejected> {
        self.scheduler.agenda.add(self.due, self.now, job)
    }
}

impl fmt::Debug for Scheduler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scheduler")
            .field("pool", &self.agenda.pool.name())
            .field("pending", &self.pending())
            .finish()
    }
}
