//! Submitting through keyed lanes and the scheduler, which keep tasks outside the pool's queue.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use pool_executors::{Every, Lanes, Scheduler, TaskHandle};
use pool_proof::pick;

use crate::faults::Saboteur;
use crate::job::{self, Act, Job, Value};
use crate::ledger::{Id, Mark};
use crate::ops::{self, Op, Origin, Submitter};
use crate::plan::Ending;
use crate::round::Round;
use crate::turns::{LANES, Turn};
use crate::watch::ensure;

/// Made on first use, which may be during the shutdown.
pub(crate) fn lanes(round: &Round) -> &Lanes<u32> {
    round.lanes.get_or_init(|| {
        let bounds: [(usize, usize); 4] = [(1, 1), (1, 8), (4, 6), (1000, 4000)];
        let (per_key, total): (usize, usize) = bounds[round.plan.round as usize % bounds.len()];
        Lanes::bounded(&round.pool, per_key, total).expect("no bound is 0")
    })
}

fn scheduler(round: &Round) -> &Scheduler {
    round.scheduler.get_or_init(|| Scheduler::new(&round.pool))
}

impl Submitter<'_> {
    pub(crate) fn submit_to_lane(&mut self) {
        let round: &Round = self.round;
        let is_parent: bool =
            round.plan.ops.contains(&Op::Family) && self.rng.u32(..8) == 0 && !round.plan.is_flood;
        let mut job: Job = self.job(if is_parent {
            Act::Parent(1)
        } else {
            Act::Nothing
        });
        let id: Id = job.id;
        // One of a few hot keys, or a key of its own.
        let lane: u8 = self.rng.u8(..=LANES);
        job.turn = (lane < LANES).then(|| Turn::in_lane(lane, self.number));
        let key: u32 = if lane < LANES { lane.into() } else { !id.0 };
        let mut plan = lanes(round).task(key);
        if round.plan.ops.contains(&Op::Deadline) && self.rng.u32(..4) == 0 {
            id.mark(Mark::MayExpire);
            plan = plan.timeout(ops::a_moment());
        }
        if round.plan.ops.contains(&Op::Options) {
            plan = plan.priority(self.rng.i32(-1..=1));
        }
        let handle: Option<TaskHandle<Value>> = match self.rng.u32(..8) {
            0..4 => {
                ops::offer(round, Origin::Patient, job, |job| {
                    plan.execute(|| job.work())
                });
                None
            }
            4 => ops::offer(round, Origin::Impatient, job, |job| {
                plan.try_submit(|| job.run())
            }),
            5 => {
                let polls: usize = pick(&mut self.rng, &[1, 2, usize::MAX]);
                ops::offer_or_give_up(round, Origin::Patient, job, |job| {
                    round
                        .saboteur
                        .block_on(polls, plan.submit_async(|| job.run()))
                })
            }
            _ => ops::offer(round, Origin::Patient, job, |job| plan.submit(|| job.run())),
        };
        self.follow_up(id, handle);
    }

    pub(crate) fn schedule(&mut self) {
        let round: &Round = self.round;
        let job: Job = self.timed_job(round.plan.ending == Ending::Drop);
        let id: Id = job.id;
        let is_distant: bool = self.rng.u32(..4) == 0;
        let delay: Duration = match is_distant {
            true => pick(&mut self.rng, &[Duration::from_secs(86_400), Duration::MAX]),
            false => ops::a_moment(),
        };
        let start: Instant = Instant::now();
        let handle: Option<TaskHandle<Value>> = ops::offer(round, Origin::Patient, job, |job| {
            scheduler(round).after(delay).submit(move || {
                let is_due: bool = start.elapsed() >= delay || job::is_recovering();
                ensure!(is_due, "{} started early", id.read());
                job.run()
            })
        });
        if is_distant && handle.as_ref().is_some_and(TaskHandle::cancel) {
            id.mark(Mark::CancelWon);
        }
        self.follow_up(id, handle);
    }

    /// A periodic task, of which the last run is the one on the ledger.
    pub(crate) fn repeat(&mut self) {
        let round: &Round = self.round;
        let job: Job = self.timed_job(true);
        let id: Id = job.id;
        let rules = [
            Every::fixed_rate,
            Every::fixed_rate_catching_up,
            Every::fixed_delay,
        ];
        let period: Duration = ops::a_moment().max(Duration::from_nanos(1));
        let every: Every = pick(&mut self.rng, &rules)(period).expect("it is not zero");
        let mut runs_left: u32 = self.rng.u32(..4);
        let saboteur: Saboteur = round.saboteur.clone();
        let handle: Option<TaskHandle<Value>> = ops::offer(round, Origin::Patient, job, |job| {
            let mut job: Option<Job> = Some(job);
            let plan = scheduler(round).after(ops::a_moment());
            plan.repeat_until(every, move || {
                if runs_left == 0 || job::is_recovering() {
                    return Some(job.take().expect("a series ran after its end").run());
                }
                runs_left -= 1;
                saboteur.0.calls.uncounted_runs.fetch_add(1, Relaxed);
                None
            })
        });
        self.follow_up(id, handle);
    }

    fn timed_job(&self, may_be_swept: bool) -> Job {
        let mut job: Job = self.job(Act::Nothing);
        job.turn = None;
        if may_be_swept {
            job.id.mark(Mark::MayBeSwept);
        }
        job
    }

    fn follow_up(&mut self, id: Id, handle: Option<TaskHandle<Value>>) {
        let Some(handle) = handle else { return };
        let uses: [Op; 5] = [
            Op::RoundTrip,
            Op::JoinTimeout,
            Op::Cancel,
            Op::CancelOthers,
            Op::Await,
        ];
        let op: Op = pick(&mut self.rng, &uses);
        let is_planned: bool = self.round.plan.ops.contains(&op) && !self.round.plan.is_flood;
        self.use_handle(if is_planned { op } else { Op::Submit }, id, handle);
    }
}
