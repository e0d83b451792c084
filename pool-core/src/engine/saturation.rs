//! What happens to a task that found no place: the policy decides, and this carries it out.

use std::fmt;
use std::future::poll_fn;
use std::io;
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use super::admit::Refusal;
use super::lifecycle::Guest;
use super::{Engine, Policy};
use crate::context::{self, Role};
use crate::sync::atomic::Ordering::Relaxed;
use crate::task::state::Fate;
use crate::wait::{self, Interruption, Listener, Obstacle, Step, Wait};
use crate::{Decision, PoolHandle, Reason, Rejected, RejectionPolicy, Task, sync};

/// How many queued tasks one submit may evict while other submitters keep taking the slot.
const MAX_EVICTIONS: usize = 64;

/// About the least time in which a slot comes free, and the most slots that a nap waits for.
const NAP_PER_SLOT: Duration = Duration::from_nanos(8);
const MAX_NAP_SLOTS: usize = 32_768;
/// Systems do not time a shorter sleep.
const SHORTEST_NAP: Duration = Duration::from_micros(60);

/// What a [`RejectionPolicy`] knows about the submit that it decides on.
pub struct Saturation<'a> {
    engine: &'a Engine,
    reason: Reason,
    cause: Option<io::Error>,
}

impl Saturation<'_> {
    /// Why the task has no place: [`Full`](Reason::Full), [`ShutDown`](Reason::ShutDown) or
    /// [`NoThread`](Reason::NoThread) at first, and later why the last [`attempt`](Self::attempt)
    /// failed.
    pub fn reason(&self) -> Reason {
        self.reason
    }

    /// The pool.
    pub fn pool(&self) -> PoolHandle {
        self.engine.handle()
    }

    /// Tells this pool from every other, past or present, without the cost of [`pool`](Self::pool).
    pub fn pool_id(&self) -> usize {
        self.engine.serial
    }

    /// Whether more tasks are queued than the bound allows, as after [`Decision::Exceed`].
    pub fn is_past_bound(&self) -> bool {
        (self.engine.queue.capacity()).is_some_and(|bound| self.engine.queued() > bound)
    }

    /// Carries out `decision` now, so that a policy can try something else if it fails. After a
    /// success the policy returns [`Decision::Taken`].
    ///
    /// # Errors
    ///
    /// Gives back a task that still has no place.
    pub fn attempt(&mut self, decision: Decision) -> Result<(), Task> {
        self.engine
            .carry_out(decision, self.reason)
            .map_err(|refusal| {
                self.reason = refusal.reason;
                self.cause = refusal.cause.or(self.cause.take());
                refusal.task
            })
    }
}

impl fmt::Debug for Saturation<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Saturation")
            .field("pool", &self.engine.name)
            .field("reason", &self.reason)
            .finish()
    }
}

impl Engine {
    pub(super) fn saturate(
        &self,
        refusal: Refusal,
        policy: Option<&dyn RejectionPolicy>,
    ) -> Result<(), Rejected> {
        // With no worker, waiting or evicting cannot help, and the caller must hear of it.
        if self.is_hopeless(&refusal) && refusal.reason != Reason::ShutDown {
            return Err(self.hand_back(refusal));
        }
        self.consult(refusal.task, refusal.reason, refusal.cause, policy)
    }

    /// Leaves the task to `policy`, or else to the pool's own.
    #[inline(always)]
    pub(super) fn consult(
        &self,
        task: Task,
        reason: Reason,
        cause: Option<io::Error>,
        policy: Option<&dyn RejectionPolicy>,
    ) -> Result<(), Rejected> {
        let mut saturation: Saturation<'_> = Saturation {
            engine: self,
            reason,
            cause,
        };
        let decision: Decision = match policy {
            Some(policy) => policy.decide(task, &mut saturation),
            None => {
                let policy: Policy = self.policy.lock().clone();
                policy.decide(task, &mut saturation)
            }
        };
        let task: Task = match decision {
            Decision::Reject(task) => task,
            decision => match saturation.attempt(decision) {
                Ok(()) => return Ok(()),
                Err(task) => task,
            },
        };
        Err(self.reject(task, saturation.reason, saturation.cause))
    }

    /// Admits a task, awaiting room for as long as its deadline allows.
    pub(crate) async fn execute_async(&self, task: Task) -> Result<(), Rejected> {
        let refusal: Refusal = match self.admit(task) {
            Ok(()) => return Ok(()),
            Err(refusal) => refusal,
        };
        let deadline: Option<Instant> = refusal.task.info.deadline();
        let mut waiter: RoomWaiter<'_> = RoomWaiter::new(self, refusal.task);
        poll_fn(|cx| {
            if let Poll::Ready(outcome) = waiter.poll(cx.waker()) {
                return Poll::Ready(outcome);
            }
            // The timer expires the task at its deadline, which wakes whoever awaits its cell.
            let cell = waiter.task.as_ref().and_then(Task::header);
            match deadline.and(cell) {
                Some(cell) if cell.register(cx.waker()).is_settled() => {
                    Poll::Ready(Err(waiter.give_up(Reason::TimedOut)))
                }
                _ => Poll::Pending,
            }
        })
        .await
        .map_err(|refusal| self.hand_back(refusal))
    }

    /// Counts and reports a rejection.
    #[inline]
    pub(crate) fn reject(&self, task: Task, reason: Reason, cause: Option<io::Error>) -> Rejected {
        self.tally.rejected.fetch_add(1, Relaxed);
        let rejected: Rejected = Rejected::by(self, task, reason, cause);
        self.hooks.each(self, |hooks| hooks.rejected(&rejected));
        rejected
    }

    fn hand_back(&self, refusal: Refusal) -> Rejected {
        self.reject(refusal.task, refusal.reason, refusal.cause)
    }

    fn is_hopeless(&self, refusal: &Refusal) -> bool {
        match refusal.reason {
            Reason::NoThread => self.alive.load(Relaxed) == 0,
            reason => reason == Reason::ShutDown,
        }
    }

    fn carry_out(&self, decision: Decision, reason: Reason) -> Result<(), Refusal> {
        let task: Task = match decision {
            Decision::Taken => return Ok(()),
            Decision::Reject(task) => task,
            Decision::Discard(task) if self.ctl.load().is_running() => {
                self.discard(task);
                return Ok(());
            }
            Decision::Discard(task) => return Err(Refusal::new(task, Reason::ShutDown)),
            Decision::EvictOldest(task) => return self.evict_for(task),
            Decision::RunHere(task) => return self.run_on_caller(task),
            Decision::Wait { task, limit } => {
                return self.wait_for_room(task, limit.and_then(sync::deadline_after));
            }
            Decision::Exceed(task) => return self.exceed_bound(task, reason),
            Decision::Overflow { task, max_threads } => {
                return self.start_overflow_thread(task, max_threads);
            }
        };
        Err(Refusal::new(task, reason))
    }

    fn discard(&self, task: Task) {
        if !task.is_spent() {
            self.tally.discarded.fetch_add(1, Relaxed);
        }
        task.abandon(Fate::Discarded);
    }

    fn evict_for(&self, mut task: Task) -> Result<(), Refusal> {
        // A queue that is past its bound, as after that was lowered, has to come down to it first.
        let bound: usize = self.queue.capacity().unwrap_or(usize::MAX);
        for _ in 0..MAX_EVICTIONS + self.queue.len().saturating_sub(bound) {
            // As a guest, so that the pool does not end between the victim's leaving and its fate.
            let Some(_guest) = Guest::while_running(self) else {
                return Err(Refusal::new(task, Reason::ShutDown));
            };
            let victim: Option<Task> = self.queue.evict(&task);
            if victim.is_some() {
                self.vacate();
            }
            let outcome: Result<(), Refusal> = self.admit(task);
            let Some(victim) = victim else { return outcome };
            context::enter(Role::Inside(self), || self.discard(victim));
            match outcome {
                Err(refusal) if !self.is_hopeless(&refusal) => task = refusal.task,
                outcome => return outcome,
            }
        }
        Err(self.refuse(task, Reason::Full, None))
    }

    fn run_on_caller(&self, task: Task) -> Result<(), Refusal> {
        let Some(_guest) = Guest::while_running(self) else {
            return Err(Refusal::new(task, Reason::ShutDown));
        };
        self.tally.ran_on_caller.fetch_add(1, Relaxed);
        context::enter(Role::Caller(self), || task.run());
        Ok(())
    }

    fn wait_for_room(&self, task: Task, limit: Option<Instant>) -> Result<(), Refusal> {
        let deadline: Option<Instant> = limit.into_iter().chain(task.info.deadline()).min();
        let task: Task = match self.admit_after_nap(task, deadline) {
            Ok(()) => return Ok(()),
            Err(task) => task,
        };
        let mut waiter: RoomWaiter<'_> = RoomWaiter::new(self, task);
        let waited = wait::block(deadline, |waker| match waiter.poll(waker) {
            Poll::Ready(outcome) => Step::Done(outcome),
            Poll::Pending => Step::Wait(Wait {
                pool: Some(self.id()),
                obstacle: Some(Obstacle::Room),
                ..Wait::default()
            }),
        });
        waited.unwrap_or_else(|why| {
            Err(waiter.give_up(match why {
                Interruption::TimedOut => Reason::TimedOut,
                Interruption::Deadlock(_) => Reason::WouldDeadlock,
            }))
        })
    }

    /// A submitter that is woken for each free slot costs a worker more than a short task does. If
    /// the queue is so long that it cannot run dry meanwhile, a nap lets many slots come free.
    fn admit_after_nap(&self, task: Task, deadline: Option<Instant>) -> Result<(), Task> {
        let slots: usize = self.queue.capacity().unwrap_or(0);
        let nap: Duration = NAP_PER_SLOT * slots.min(MAX_NAP_SLOTS) as u32;
        if nap < SHORTEST_NAP || context::with_worker_of(self, |_| ()).is_some() {
            return Err(task);
        }
        sync::park_until(deadline.into_iter().chain(sync::deadline_after(nap)).min());
        self.admit(task).map_err(|refusal| refusal.task)
    }

    fn exceed_bound(&self, task: Task, reason: Reason) -> Result<(), Refusal> {
        // Only a worker is sure to be there afterwards, and only its submit can deadlock.
        if context::with_worker_of(self, |_| ()).is_none() {
            return Err(Refusal::new(task, reason));
        }
        self.enqueue(task, |task| self.queue.offer_past_bound(task))
            .or_else(|task| match self.refuse(task, reason, None) {
                refusal if refusal.reason == Reason::ShutDown => Err(refusal),
                refusal => self
                    .resume(refusal.task)
                    .map_err(|task| Refusal::new(task, Reason::ShutDown)),
            })
    }
}

/// A submitter in line for room.
struct RoomWaiter<'a> {
    engine: &'a Engine,
    listener: Listener<'a>,
    task: Option<Task>,
}

impl<'a> RoomWaiter<'a> {
    fn new(engine: &'a Engine, task: Task) -> Self {
        Self {
            engine,
            listener: engine.room.listener(),
            task: Some(task),
        }
    }

    fn poll(&mut self, waker: &Waker) -> Poll<Result<(), Refusal>> {
        self.listener.register(waker);
        self.engine.alert_head();
        match self.engine.admit(self.task.take().expect("it is waiting")) {
            Err(refusal) if !self.engine.is_hopeless(&refusal) => {
                self.task = Some(refusal.task);
                Poll::Pending
            }
            outcome => Poll::Ready(outcome),
        }
    }

    fn give_up(&mut self, reason: Reason) -> Refusal {
        Refusal::new(self.task.take().expect("it is waiting"), reason)
    }
}
