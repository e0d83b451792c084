//! A scheduler's jobs, and how they get from there to a worker.
//!
//! A job waits in the timetable, for which the agenda keeps one alarm on the pool's timer. Once due
//! it moves to the due list. While that is not empty, one carrier is in the pool's queue: it takes
//! the first job, queues the next carrier, and runs the job. So a job stays within reach of cancel
//! and shutdown until it starts, and the pool's bound and policy never see it.
//!
//! Waking the timer and then a worker would make every job late by two wake-ups. So the alarm is
//! set a little early, and the carrier is sent to meet the job. The worker usually gets there just
//! after the time; if it is early, it spins for what is left.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;
use std::ops::DerefMut;
use std::sync::Arc;
use std::time::{Duration, Instant};

use pool_core::__private::ext::{self, Alarm, Backlog, Closing, Help, Hold, Tenant};
use pool_core::__private::sync::{self, BriefMutex};
use pool_core::{PoolHandle, Reason, Rejected, RunState, Task, TaskKey};

use super::Keep;
use super::clock::Clock;
use super::job::Job;
use super::timetable::Timetable;

/// Positions from here up are in the due list, and those below in the timetable.
const DUE: u64 = 1 << 63;
/// How often a worker that joins a task looks at a manual clock, which cannot wake it.
const GLANCE: Duration = Duration::from_millis(1);
/// Nanoseconds that a sleeping worker takes to wake, and so the longest that one spins for a job.
const AHEAD: u64 = if sync::SPINS { 70_000 } else { 0 };
/// Nanoseconds that Linux adds to every timed sleep, by default.
const OVERSLEEP: u64 = if sync::SPINS && cfg!(target_os = "linux") {
    50_000
} else {
    0
};
/// The soonest that an early alarm is set for, so that the timer thread does sleep.
const NAP: u64 = AHEAD / 10;

pub(super) struct Agenda {
    pub(super) pool: PoolHandle,
    pub(super) clock: Clock,
    state: BriefMutex<State>,
}

struct State {
    timetable: Timetable<Job>,
    /// By priority, and then by position.
    due: BTreeMap<(Reverse<i32>, u64), Job>,
    next_due_position: u64,
    /// Set for no later than the first job. It keeps the agenda alive.
    alarm: Option<(u64, Alarm)>,
    has_carrier: bool,
    /// The first job is about to come due, and a carrier should go to meet it.
    is_expecting: bool,
    keep: Keep,
    /// The pool's owner is gone, so nothing is kept whatever `keep` says.
    is_abandoned: bool,
    /// Held while a pool that is shut down has jobs to wait for.
    hold: Option<Hold>,
}

/// The lock, held.
trait Guard: DerefMut<Target = State> {}

impl<G: DerefMut<Target = State>> Guard for G {}

impl Agenda {
    pub(super) fn new(pool: &PoolHandle, clock: Clock) -> Arc<Self> {
        let agenda: Arc<Self> = Arc::new(Self {
            pool: pool.clone(),
            clock,
            state: BriefMutex::new(State {
                timetable: Timetable::new(),
                due: BTreeMap::new(),
                next_due_position: DUE,
                alarm: None,
                has_carrier: false,
                is_expecting: false,
                keep: Keep::default(),
                is_abandoned: false,
                hold: None,
            }),
        });
        ext::register(pool, Arc::<Self>::downgrade(&agenda));
        agenda
    }

    pub(super) fn len(&self) -> usize {
        self.state.lock().len()
    }

    #[inline]
    pub(super) fn add(self: &Arc<Self>, due: u64, now: u64, job: Job) -> Result<(), Rejected> {
        if let Err(cause) = ext::ensure_worker(&self.pool) {
            return Err(self.reject(job, Some(cause)));
        }
        let mut state = self.state.lock();
        let refusal: Option<Option<io::Error>> = match self.pool.state() {
            RunState::Running => self.wake_by(&mut state, due, now).err().map(Some),
            _ => Some(None),
        };
        if let Some(cause) = refusal {
            drop(state);
            return Err(self.reject(job, cause));
        }
        self.insert(state, due, now, job);
        Ok(())
    }

    /// Takes a series back after a run, unless shutdown has ended it meanwhile.
    pub(super) fn add_again(self: &Arc<Self>, due: u64, now: u64, job: Job) {
        let mut state = self.state.lock();
        let goes_on: bool = match self.pool.state() {
            RunState::Running => true,
            RunState::Shutdown => state.kept().covers(&job),
            _ => false,
        };
        if goes_on && self.wake_by(&mut state, due, now).is_ok() {
            return self.insert(state, due, now, job);
        }
        drop(state);
        job.into_ticket().shut_down();
    }

    /// The time has moved on.
    pub(super) fn tick(self: &Arc<Self>) {
        let mut state = self.state.lock();
        let now: u64 = self.clock.now();
        let next: Option<u64> = state.release(now);
        state.alarm = None;
        if let Some(due) = next {
            // The timer has started if this time needs it, and runs while the agenda has jobs.
            let _ = self.wake_by(&mut state, due, now);
        }
        state.is_expecting = next.is_some_and(|due| self.is_imminent(due, now));
        self.unlock(state);
    }

    pub(super) fn set_keep(self: &Arc<Self>, keep: Keep) {
        let mut state = self.state.lock();
        state.keep = keep;
        if self.pool.state() == RunState::Shutdown {
            self.sweep(state);
        }
    }

    #[inline]
    fn insert(self: &Arc<Self>, mut state: impl Guard, due: u64, mut now: u64, job: Job) {
        // It may have been cancelled or have expired on its way, when there was nothing to remove.
        if job.ticket().is_spent() {
            return drop((state, job));
        }
        job.ticket().set_position(state.timetable.next_position());
        state.timetable.insert(due, job);
        if self.clock.is_manual() {
            now = self.clock.now();
        }
        if due <= now {
            state.release(now);
        }
        self.unlock(state);
    }

    /// Sees to it that the agenda is looked at when `due` comes.
    #[inline]
    fn wake_by(self: &Arc<Self>, state: &mut State, due: u64, now: u64) -> io::Result<()> {
        match &state.alarm {
            Some((time, _)) if *time <= due => Ok(()),
            _ if due <= now => Ok(()),
            _ => self.set_alarm(state, due, now),
        }
    }

    #[cold]
    fn set_alarm(self: &Arc<Self>, state: &mut State, due: u64, now: u64) -> io::Result<()> {
        let agenda: Arc<Self> = Arc::clone(self);
        let early: u64 = (due.saturating_sub(AHEAD + OVERSLEEP)).max(now.saturating_add(NAP));
        let time: Option<Instant> = self.clock.instant_of(due).and(self.clock.instant_of(early));
        state.alarm = Some((due, ext::alarm(&self.pool, time, move || agenda.tick())?));
        Ok(())
    }

    /// Brings the hold and the carrier in line with the jobs, and lets go of the lock.
    #[inline]
    fn unlock(self: &Arc<Self>, mut state: impl Guard) {
        if state.len() == 0 {
            return release_if_empty(state);
        }
        if state.hold.is_none() && self.pool.state() != RunState::Running {
            state.hold = Some(Hold::new(&self.pool));
        }
        if !state.has_carrier && (state.is_expecting || !state.due.is_empty()) {
            self.send_carrier(state);
        }
    }

    #[inline(never)]
    fn send_carrier(self: &Arc<Self>, mut state: impl Guard) {
        let agenda: Arc<Self> = Arc::clone(self);
        state.has_carrier = true;
        ext::resume(&self.pool, move || agenda.serve(), state);
    }

    fn is_imminent(&self, due: u64, now: u64) -> bool {
        !self.clock.is_manual() && due.saturating_sub(now) <= AHEAD
    }

    fn serve(self: &Arc<Self>) {
        let mut state = self.state.lock();
        if state.due.is_empty() {
            state.is_expecting = false;
            let now: u64 = self.clock.now();
            let next: Option<u64> = state.release(now).filter(|_| state.due.is_empty());
            if let Some(due) = next.filter(|due| self.is_imminent(*due, now)) {
                drop(state);
                while self.clock.now() < due {
                    sync::spin_loop();
                }
                state = self.state.lock();
                state.release(due);
            }
        }
        state.has_carrier = false;
        if self.pool.state() < RunState::Stop
            && let Some((_, job)) = state.due.pop_first()
        {
            self.unlock(state);
            job.run(self);
        }
    }

    /// Ends the jobs that are not to outlast a shutdown.
    fn sweep(self: &Arc<Self>, mut state: impl Guard) {
        state.release(self.clock.now());
        let keep: Keep = state.kept();
        let mut ended: Vec<Job> = state.timetable.extract(|job| !keep.covers(job));
        for (key, job) in std::mem::take(&mut state.due) {
            match job.is_periodic() && !keep.covers(&job) {
                true => ended.push(job),
                false => drop(state.due.insert(key, job)),
            }
        }
        // So that the pool does not terminate before their handles are settled.
        let _hold: Option<Hold> = (!ended.is_empty()).then(|| Hold::new(&self.pool));
        self.unlock(state);
        for job in ended {
            job.into_ticket().shut_down();
        }
    }

    #[cold]
    fn reject(&self, job: Job, cause: Option<io::Error>) -> Rejected {
        let reason: Reason = match self.pool.state() {
            RunState::Running => Reason::NoThread,
            _ => Reason::ShutDown,
        };
        ext::reject(&self.pool, job.into_ticket().into_task(), reason, cause)
    }
}

impl Backlog for Agenda {
    fn pool(&self) -> &PoolHandle {
        &self.pool
    }

    fn remove(&self, key: TaskKey<'_>) -> Option<Task> {
        let mut state = self.state.lock();
        let job: Job = match key.position() {
            position @ ..DUE => state.timetable.remove(position)?,
            position => (state.due).remove(&(Reverse(key.info().priority()), position))?,
        };
        release_if_empty(state);
        // Only its husk is left, which is cheaper to drop as it is.
        drop(job);
        None
    }

    fn help(&self, key: TaskKey<'_>) -> Help {
        let state = self.state.lock();
        let due: Option<u64> = state.timetable.due(key.position());
        drop(state);
        match due.filter(|due| *due > self.clock.now()) {
            None => Help::as_if_queued(&self.pool),
            Some(_) if self.clock.is_manual() => Help::NotBefore(sync::deadline_after(GLANCE)),
            Some(due) => Help::NotBefore(self.clock.instant_of(due)),
        }
    }
}

impl Tenant for Agenda {
    fn close(self: Arc<Self>, closing: Closing) {
        let mut state = self.state.lock();
        state.is_abandoned |= closing == Closing::Drop;
        if self.pool.state() == RunState::Shutdown {
            self.sweep(state);
        }
    }

    fn stop(self: Arc<Self>) -> Vec<Task> {
        let mut state = self.state.lock();
        let mut jobs: Vec<Job> = std::mem::take(&mut state.due).into_values().collect();
        jobs.extend(state.timetable.extract(|_| true));
        release_if_empty(state);
        let mut unrun: Vec<Task> = Vec::new();
        for job in jobs {
            match job {
                Job::Once(ticket) => unrun.push(ticket.into_task()),
                periodic => periodic.into_ticket().shut_down(),
            }
        }
        unrun
    }
}

impl State {
    #[inline]
    fn len(&self) -> usize {
        self.timetable.len() + self.due.len()
    }

    fn kept(&self) -> Keep {
        match self.is_abandoned {
            true => Keep::Nothing,
            false => self.keep,
        }
    }

    /// Moves what is due to the due list. Returns the time of the first job that is left.
    #[inline(never)]
    fn release(&mut self, now: u64) -> Option<u64> {
        loop {
            let (due, position) = self.timetable.first()?;
            if due > now {
                return Some(due);
            }
            let job: Job = self.timetable.remove(position)?;
            let position: u64 = self.next_due_position;
            self.next_due_position += 1;
            job.ticket().set_position(position);
            let priority: i32 = job.ticket().info().priority();
            self.due.insert((Reverse(priority), position), job);
        }
    }
}

/// Lets go of the lock, and then of a pool that has no more jobs to wait for.
#[inline]
fn release_if_empty(mut state: impl Guard) {
    let is_empty: bool = state.len() == 0;
    let hold: Option<Hold> = state.hold.take_if(|_| is_empty);
    drop(state);
    drop(hold);
}
