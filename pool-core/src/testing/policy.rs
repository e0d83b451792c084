//! Checks a policy in a pool of one worker and a full queue.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use super::Rule;
use super::ledger::{Entry, Fate, Ledger, id_of, small_pool};
use super::rule::require;
use super::trial::{Trial, Verdict, until};
use crate::{Abort, PoolHandle, RejectionPolicy, RunState, Stats, ThreadPool, unwind};

type Make<'a> = &'a dyn Fn() -> Arc<dyn RejectionPolicy>;
type Scene = fn(&Trial, &Stage) -> Verdict;

/// How long a policy is left with the pool full, in case it waits.
const GRACE: Duration = Duration::from_millis(10);

pub(super) fn check(trial: &Trial, make: Make<'_>) -> Verdict {
    let scenes: [(Scene, Rule, &str); 7] = [
        (
            room_appears,
            Rule::Returns,
            "a submit to a full pool that then got room",
        ),
        (
            after_shutdown,
            Rule::Returns,
            "a submit to a pool that was shut down",
        ),
        (
            shutdown_meanwhile,
            Rule::Returns,
            "a submit to a full pool that was then shut down",
        ),
        (
            stop_meanwhile,
            Rule::Returns,
            "a submit to a full pool that then had `shutdown_now`",
        ),
        (
            from_the_worker,
            Rule::SparesTheWorker,
            "a submit by the pool's only worker",
        ),
        (
            from_its_task,
            Rule::IsReentrant,
            "a submit by a task that the policy had decided on",
        ),
        (
            from_many_threads,
            Rule::Returns,
            "submits from several threads at once",
        ),
    ];
    for (scene, rule, doing) in scenes {
        trial.begin(Rule::Returns, "making the policy");
        let policy: Arc<dyn RejectionPolicy> = make();
        let tracks_tasks: bool = policy.tracks_tasks();
        let stage: Stage = Stage::new(Arc::clone(&policy));
        trial.begin(rule, doing);
        trial.guard(|| scene(trial, &stage))?;
        require!(
            policy.tracks_tasks() == tracks_tasks,
            TracksSteadily,
            "the answer changed after {doing}"
        );

        trial.begin(
            Rule::LeaksNoTask,
            "the wait for its tasks, once it and its pool were dropped",
        );
        let ledger: Ledger = stage.submitter.ledger.clone();
        // A task that the policy keeps may hold a handle, and so the pool, and so the policy.
        stage.pool.set_policy(Abort);
        drop((stage, policy));
        until(|| ledger.find(Fate::Pending).is_none());
    }
    Ok(())
}

/// A pool whose worker is held, and whose queue is full.
struct Stage {
    /// Before the pool, which waits for the worker when it is dropped.
    hold: mpsc::Sender<Box<dyn FnOnce() + Send>>,
    pool: ThreadPool,
    submitter: Submitter,
}

#[derive(Clone)]
struct Submitter {
    pool: PoolHandle,
    ledger: Ledger,
}

impl Stage {
    fn new(policy: Arc<dyn RejectionPolicy>) -> Self {
        let pool: ThreadPool = small_pool();
        pool.set_policy(policy);
        let (hold, errands) = mpsc::channel::<Box<dyn FnOnce() + Send>>();
        let held = move || errands.recv().map_or((), |errand| errand());
        pool.try_execute(held).expect("the pool is empty");
        while pool.try_execute(|| {}).is_ok() {}
        let submitter: Submitter = Submitter {
            pool: pool.handle(),
            ledger: Ledger::default(),
        };
        Self {
            hold,
            pool,
            submitter,
        }
    }

    /// Has the worker run `errand`, and then get on with the queue.
    fn release(&self, errand: impl FnOnce() + Send + 'static) {
        let _ = self.hold.send(Box::new(errand));
    }

    /// Runs `submit`, and `event` when that has returned or seems to be waiting.
    fn interrupt(
        &self,
        trial: &Trial,
        submit: impl Fn() -> Verdict + Sync,
        event: impl Fn() + Sync,
    ) -> Verdict {
        let has_returned: AtomicBool = AtomicBool::new(false);
        trial.race(2, |number| {
            if number == 0 {
                return submit().inspect(|()| has_returned.store(true, SeqCst));
            }
            let start: Instant = Instant::now();
            until(|| has_returned.load(SeqCst) || start.elapsed() > GRACE);
            event();
            Ok(())
        })
    }
}

impl Submitter {
    /// Submits a task of each priority, with and without a handle.
    fn submit_all(&self) -> Verdict {
        (0..14).try_for_each(|_| self.submit(|| {}))
    }

    fn submit(&self, code: impl FnOnce() + Send + 'static) -> Verdict {
        let entry: Entry = self.ledger.entry();
        let (id, options) = (entry.id, entry.options(&self.pool));
        let task = || {
            entry.run();
            code();
        };
        let discarded: u64 = self.pool.stats().discarded;
        let outcome = match id % 2 {
            0 => options.execute(task),
            _ => options.submit(task).map(drop),
        };
        let fate: Fate = self.ledger.fate(id);
        if let Err(rejected) = outcome {
            require!(
                id_of(rejected.task()) == Some(id) && fate == Fate::Pending,
                GivesBackTheSameTask,
                "the submit of task {id} failed with {:?}, and its fate was {fate:?}",
                rejected.task()
            );
        } else {
            let stats: Stats = self.pool.stats();
            // `shutdown_now` may have dropped a task that had been queued.
            let is_explained: bool = stats.discarded > discarded || self.is_stopped();
            require!(
                fate != Fate::Dropped || is_explained,
                NoSilentLoss,
                "a submit succeeded, but its task was dropped and the pool knew nothing of it"
            );
        }
        Ok(())
    }

    fn is_stopped(&self) -> bool {
        self.pool.state() >= RunState::Stop
    }
}

fn room_appears(trial: &Trial, stage: &Stage) -> Verdict {
    stage.interrupt(
        trial,
        || stage.submitter.submit_all(),
        || stage.release(|| {}),
    )
}

fn after_shutdown(_: &Trial, stage: &Stage) -> Verdict {
    stage.pool.shutdown();
    stage.submitter.submit_all()
}

fn shutdown_meanwhile(trial: &Trial, stage: &Stage) -> Verdict {
    stage.interrupt(
        trial,
        || stage.submitter.submit_all(),
        || stage.pool.shutdown(),
    )
}

fn stop_meanwhile(trial: &Trial, stage: &Stage) -> Verdict {
    let stop = || drop(stage.pool.shutdown_now());
    stage.interrupt(trial, || stage.submitter.submit_all(), stop)
}

fn from_the_worker(_: &Trial, stage: &Stage) -> Verdict {
    let (submitter, (report, outcome)) = (stage.submitter.clone(), mpsc::channel());
    stage.release(move || drop(report.send(unwind::catch(|| submitter.submit_all()))));
    let outcome = outcome.recv().expect("the worker reports");
    outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

fn from_its_task(trial: &Trial, stage: &Stage) -> Verdict {
    let submit = |_| {
        let pool: PoolHandle = stage.pool.handle();
        stage.submitter.submit(move || drop(pool.execute(|| {})))
    };
    stage.interrupt(
        trial,
        || (0..7).try_for_each(submit),
        || stage.release(|| {}),
    )
}

fn from_many_threads(trial: &Trial, stage: &Stage) -> Verdict {
    let started: AtomicUsize = AtomicUsize::new(0);
    trial.race(4, |_| {
        if started.fetch_add(1, SeqCst) == 3 {
            stage.release(|| {});
        }
        (0..50).try_for_each(|_| {
            trial.advance();
            stage.submitter.submit(thread::yield_now)
        })
    })
}
