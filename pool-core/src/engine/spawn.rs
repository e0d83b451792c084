//! Starting threads: workers, overflow threads and the timer.

use std::io;
use std::sync::Arc;
use std::thread::Builder;
use std::time::Duration;

use super::admit::Refusal;
use super::lifecycle::Guest;
use super::roster::Roster;
use super::{Engine, Slot, Worker};
use crate::context::{self, Role};
use crate::sync::atomic::Ordering::{Relaxed, SeqCst};
use crate::sync::atomic::fence;
use crate::sync::{self, JoinHandle, Mutex};
use crate::{NewThread, Reason, RunState, Settings, Task, ThreadFactory, unwind, wait};

/// How often, and how far apart, a submitter tries to start a worker for a task already queued.
const RESCUE_TRIES: u32 = 4;
const RESCUE_PAUSE: Duration = Duration::from_millis(2);

pub(crate) enum NotStarted {
    /// The size or the state forbids another thread.
    NotAllowed,
    Failed(io::Error),
}

/// What a new thread is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Duty {
    /// It is in the ctl count, and fetches tasks until it retires.
    Worker,
    /// It runs one task, as a guest.
    Overflow,
}

impl Engine {
    /// Starts a worker whose first task is `task`, if there are fewer than `bound`.
    #[inline]
    pub(super) fn add_worker_for(
        &self,
        task: Task,
        bound: usize,
    ) -> Result<(), (Task, NotStarted)> {
        if !self.ctl.reserve(bound, RunState::Running) {
            return Err((task, NotStarted::NotAllowed));
        }
        let mut first: Option<Task> = Some(task);
        self.start_reserved(&mut first, RunState::Running)
            .map_err(|why| {
                (
                    first.expect("a thread that did not start took nothing"),
                    why,
                )
            })
    }

    /// Starts a worker with no task, if there are fewer than `bound`.
    pub(crate) fn add_idle_worker(&self, bound: usize) -> Result<(), NotStarted> {
        let latest: RunState = match self.has_work() {
            true => RunState::Shutdown,
            false => RunState::Running,
        };
        if !self.ctl.reserve(bound, latest) {
            return Err(NotStarted::NotAllowed);
        }
        self.start_reserved(&mut None, latest)
    }

    /// The second check found too few workers: one retired while the task went in.
    #[cold]
    pub(super) fn ensure_worker(&self) {
        let mut failures: u32 = 0;
        while failures < RESCUE_TRIES {
            drop(self.roster.lock());
            if !self.has_work() || self.ctl.load().is_stopped() {
                return;
            }
            let outcome: Result<(), NotStarted> = self.add_idle_worker(self.wanted.load(Relaxed));
            if outcome.is_ok() || self.alive.load(Relaxed) > 0 {
                return;
            }
            if matches!(outcome, Err(NotStarted::NotAllowed)) && !context::is_starting_thread(self)
            {
                self.await_first_worker();
            } else {
                failures += 1;
                if sync::SPINS {
                    sync::park_until(sync::deadline_after(RESCUE_PAUSE));
                }
            }
        }
        // The task is accepted and cannot be told from others in the queue, so it cannot be given
        // back. Doing the work here is the only way not to lose it.
        let _guest: Guest<'_> = Guest::new(self);
        self.tally.overflow_threads.fetch_add(1, Relaxed);
        self.serve(|worker| worker.stand_in());
        self.release_overflow_thread();
    }

    /// Under threads-first growth, a task waits only if the pool is at its max size.
    pub(super) fn grow_for_backlog(&self) {
        self.let_retirement_end();
        let _ = self.add_idle_worker(self.max.load(Relaxed));
    }

    /// A retiring worker gives up its credit before its place in the count. A submitter that saw
    /// the one must not be refused for the other.
    pub(super) fn let_retirement_end(&self) {
        if self.handoff.as_ref().is_some_and(|it| it.is_retiring()) {
            drop(self.roster.lock());
        }
    }

    pub(super) fn start_overflow_thread(&self, task: Task, cap: usize) -> Result<(), Refusal> {
        let Some(guest) = Guest::while_running(self) else {
            return Err(Refusal::new(task, Reason::ShutDown));
        };
        let reserve = |threads: usize| (threads < cap).then_some(threads + 1);
        let overflow_threads = &self.tally.overflow_threads;
        if overflow_threads
            .fetch_update(Relaxed, Relaxed, reserve)
            .is_err()
        {
            return Err(Refusal::new(task, Reason::Full));
        }
        let mut first: Option<Task> = Some(task);
        let Err(why) = self.start_thread(Duty::Overflow, &mut first, RunState::Running) else {
            guest.pass_on();
            return Ok(());
        };
        self.release_overflow_thread();
        let task: Task = first.expect("a thread that did not start took nothing");
        Err(match why {
            NotStarted::Failed(error) => self.refuse(task, Reason::NoThread, Some(error)),
            NotStarted::NotAllowed => Refusal::new(task, Reason::ShutDown),
        })
    }

    fn release_overflow_thread(&self) {
        self.tally.overflow_threads.fetch_sub(1, Relaxed);
        wait::recheck_stall(self);
    }

    fn start_reserved(&self, first: &mut Option<Task>, latest: RunState) -> Result<(), NotStarted> {
        let outcome: Result<(), NotStarted> = self.start_thread(Duty::Worker, first, latest);
        if outcome.is_ok() {
            fence(SeqCst);
            self.progress.notify_all();
            if self.handoff.is_some() {
                self.room.notify_one();
            }
        } else {
            self.ctl.release();
            self.after_departure();
            self.try_terminate();
        }
        outcome
    }

    /// Tells everyone whose wait depends on the number of workers that it has fallen.
    pub(super) fn after_departure(&self) {
        fence(SeqCst);
        self.progress.notify_all();
        wait::recheck_stall(self);
    }

    /// Asks the factory, checks the state again, and starts the thread. Takes `first` on success.
    fn start_thread(
        &self,
        duty: Duty,
        first: &mut Option<Task>,
        latest: RunState,
    ) -> Result<(), NotStarted> {
        let factory: Arc<dyn ThreadFactory> = Arc::clone(&self.config.lock().factory);
        context::enter(Role::Starting(self), || {
            let outcome: Result<(), NotStarted> = self.start_from(&factory, duty, first, latest);
            // If the factory has been replaced, this runs its destructor, with the place still held.
            unwind::contain(|| drop(factory));
            outcome
        })
    }

    fn start_from(
        &self,
        factory: &Arc<dyn ThreadFactory>,
        duty: Duty,
        first: &mut Option<Task>,
        latest: RunState,
    ) -> Result<(), NotStarted> {
        let number: u64 = self.roster.lock().next_number();
        let thread: NewThread<'_> = NewThread::new(&self.name, number);
        let builder: Builder = unwind::catch(|| factory.configure(&thread))
            .unwrap_or_else(|payload| Err(panic_as_error(payload)))
            .map_err(NotStarted::Failed)?;

        let has_task: bool = first.is_some();
        let parcel: Arc<Mutex<Option<Task>>> = Arc::new(Mutex::new(first.take()));
        let main = {
            let (parcel, factory) = (Arc::clone(&parcel), Arc::clone(factory));
            move |engine: &Self| {
                let first: Option<Task> = parcel.lock().take();
                engine.thread_main(duty, factory, first);
            }
        };
        let mut roster = self.roster.lock();
        let outcome: Result<(), NotStarted> = match self.ctl.load().state() <= latest {
            true => self
                .launch(&mut roster, builder, main)
                .map_err(NotStarted::Failed),
            false => Err(NotStarted::NotAllowed),
        };
        if outcome.is_err() {
            *first = parcel.lock().take();
        } else if duty == Duty::Overflow {
            self.tally.overflowed.fetch_add(1, Relaxed);
        } else {
            let alive: usize = self.alive.fetch_add(1, Relaxed) + 1;
            roster.largest = roster.largest.max(alive);
            // By the settings' lock, this sees a lower max size or `tune` sees this worker.
            let settings: Settings = self.settings();
            if alive > settings.max_size {
                self.alert_head();
            }
            if alive == settings.core_size + 1 {
                // Those who fell asleep while the pool was within its core size have no time limit.
                self.idle.nudge_all();
            }
            if let Some(handoff) = self.handoff.as_ref().filter(|_| !has_task) {
                handoff.give();
            }
        }
        outcome
    }

    /// Starts a thread that termination will join.
    pub(super) fn launch(
        &self,
        roster: &mut Roster,
        builder: Builder,
        main: impl FnOnce(&Self) + Send + 'static,
    ) -> io::Result<()> {
        let key: u64 = roster.next_key();
        let (engine, leaver): (Arc<Self>, Arc<Self>) = (self.handle().engine, self.handle().engine);
        let main = move || {
            context::adopt(&engine);
            unwind::contain(|| main(&engine));
            let mut roster = engine.roster.lock();
            // Only a thread that waits for no other is left to be joined. In a chain of joins they
            // would end one by one, more slowly than a busy pool can start them.
            while let Some(previous) = roster.last_out.take() {
                drop(roster);
                let _ = previous.join();
                roster = engine.roster.lock();
            }
            roster.last_out = roster.running.remove(&key);
        };
        let last = move || {
            leaver.thread_finished();
            // This may be the last reference, and a panic in a thread-local destructor aborts.
            unwind::contain(|| drop(leaver));
        };
        // A name with a NUL in it makes `spawn` panic.
        let handle: JoinHandle<()> = unwind::catch(|| sync::spawn(builder, main, last))
            .unwrap_or_else(|payload| Err(panic_as_error(payload)))?;
        roster.running.insert(key, handle);
        roster.unfinished += 1;
        Ok(())
    }

    fn thread_main(&self, duty: Duty, factory: Arc<dyn ThreadFactory>, first: Option<Task>) {
        self.serve(|worker| {
            // As part of the worker, so that a hook that submits is seen to be one.
            unwind::contain(|| factory.on_start());
            match (duty, first) {
                (Duty::Overflow, Some(task)) => worker.run_as_guest(task),
                (_, first) => worker.work(first),
            }
        });
        if duty == Duty::Overflow {
            self.release_overflow_thread();
        } else {
            self.after_departure();
            self.room.notify_all();
        }
        context::enter(Role::Inside(self), || unwind::contain(|| factory.on_stop()));
        unwind::contain(|| drop(factory));
        match duty {
            Duty::Overflow => drop(Guest::passed_on(self)),
            Duty::Worker => self.try_terminate(),
        }
    }

    /// Puts this thread on the roster while `work` runs.
    fn serve(&self, work: impl FnOnce(&Worker<'_>)) {
        let worker: Worker<'_> = Worker::new(self, Slot::for_this_thread());
        let key: u64 = {
            let mut roster = self.roster.lock();
            let key: u64 = roster.next_key();
            roster.slots.insert(key, Arc::clone(&worker.slot));
            key
        };
        context::enter(Role::Worker(&worker), || work(&worker));
        let (completed, panicked): (u64, u64) = worker.slot.own.counts();
        let mut roster = self.roster.lock();
        roster.slots.remove(&key);
        roster.completed += completed;
        roster.panicked += panicked;
    }
}

fn panic_as_error(payload: unwind::Payload) -> io::Error {
    let text: &str = unwind::message(&*payload).unwrap_or("no message");
    let error: io::Error = io::Error::other(format!("the thread factory panicked: {text}"));
    unwind::dispose(payload);
    error
}
