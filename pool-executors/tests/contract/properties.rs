//! Every queue with every policy, on seeded random scripts.

use std::cmp::Reverse;
use std::thread;
use std::time::Duration;

use pool_executors::*;
use pool_testkit::{Probe, watchdog};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::support::*;

fn for_every_pair<S: Strategy>(cases: u32, scripts: S, check: impl Fn(Queue, Policy, S::Value)) {
    for (seed, (queue, policy)) in pairs().enumerate() {
        let mut runner = TestRunner::new(Config {
            cases,
            rng_seed: RngSeed::Fixed(seed as u64),
            failure_persistence: None,
            ..Config::default()
        });
        let outcome = runner.run(&scripts, |script| {
            check(queue, policy, script);
            Ok(())
        });
        outcome.unwrap_or_else(|error| panic!("{queue:?} with {policy:?}: {error}"));
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fate {
    Ran,
    Rejected(Reason),
    Discarded,
    Cancelled,
    ShutDown,
}

type Submitted = Result<TaskHandle<()>, Reason>;

/// For a pool that has terminated.
fn fate(submitted: Submitted) -> Fate {
    match submitted.map(|task| task.join_timeout(Duration::ZERO).expect("it is unsettled")) {
        Err(reason) => Fate::Rejected(reason),
        Ok(Ok(()) | Err(JoinError::Panicked(_))) => Fate::Ran,
        Ok(Err(JoinError::Discarded)) => Fate::Discarded,
        Ok(Err(JoinError::Cancelled)) => Fate::Cancelled,
        Ok(Err(JoinError::ShutDown)) => Fate::ShutDown,
        Ok(Err(other)) => panic!("{other}"),
    }
}

#[derive(Clone, Debug)]
enum Step {
    Submit { priority: i32, panics: bool },
    Cancel(Index),
    Resize(usize, usize),
    Shutdown,
    ShutdownNow,
}

fn steps(longest: usize) -> impl Strategy<Value = Vec<Step>> {
    let submit = (-1..=1, prop::bool::weighted(0.1));
    let step = prop_oneof![
        60 => submit.prop_map(|(priority, panics)| Step::Submit { priority, panics }),
        15 => any::<Index>().prop_map(Step::Cancel),
        5 => (0..3_usize, 1..3_usize).prop_map(|(core, extra)| Step::Resize(core, core + extra)),
        1 => Just(Step::Shutdown),
        1 => Just(Step::ShutdownNow),
    ];
    vec(step, 0..longest)
}

/// What a pool whose only worker is held should do.
struct Model {
    queue: Queue,
    policy: Policy,
    capacity: usize,
    is_shut_down: bool,
    /// Ids and priorities, in the order of running.
    queued: Vec<(usize, i32)>,
    /// `Ran` for a queued task too, until something else befalls it.
    fates: Vec<Fate>,
}

impl Model {
    fn is_full(&self) -> bool {
        self.queued.len() >= self.queue.holds(self.capacity)
    }

    fn submit(&mut self, priority: i32) {
        let priority = if self.queue == Queue::Priority {
            priority
        } else {
            0
        };
        let policy = self.policy;
        let fate = match policy {
            _ if self.is_shut_down => Fate::Rejected(Reason::ShutDown),
            _ if !self.is_full() => self.enqueue(priority),
            Policy::DiscardOldest if self.evict_for(priority) => self.enqueue(priority),
            Policy::CallerRuns | Policy::NewThreadRuns => Fate::Ran,
            Policy::Discard => Fate::Discarded,
            Policy::BlockBriefly => Fate::Rejected(Reason::TimedOut),
            _ => Fate::Rejected(Reason::Full),
        };
        self.fates.push(fate);
    }

    fn enqueue(&mut self, priority: i32) -> Fate {
        self.queued.push((self.fates.len(), priority));
        self.queued.sort_by_key(|it| Reverse(it.1));
        Fate::Ran
    }

    fn evict_for(&mut self, priority: i32) -> bool {
        let least = self.queued.iter().enumerate().min_by_key(|(_, it)| it.1);
        let Some((at, _)) = least.filter(|(_, it)| it.1 <= priority) else {
            return false;
        };
        let (victim, _) = self.queued.remove(at);
        self.settle(victim, Fate::Discarded);
        true
    }

    fn cancel(&mut self, id: usize) -> bool {
        let is_queued = self.queued.iter().any(|it| it.0 == id);
        if self.queue != Queue::Array {
            self.queued.retain(|it| it.0 != id);
        }
        is_queued && self.settle(id, Fate::Cancelled)
    }

    fn settle(&mut self, id: usize, fate: Fate) -> bool {
        let is_open = self.fates[id] == Fate::Ran;
        if is_open {
            self.fates[id] = fate;
        }
        is_open
    }
}

#[test]
fn behind_a_held_worker_each_task_meets_the_fate_and_the_order_that_a_model_predicts() {
    let _watchdog = watchdog();
    for_every_pair(
        16,
        (1..6_usize, steps(40)),
        |queue, policy, (capacity, steps)| {
            let pool = queue
                .pool(1, 1, capacity)
                .policy(policy.make())
                .build()
                .unwrap();
            let (gate, probe, log) = (Gate::hold(&pool, 1), Probe::new(), Log::new());
            let mut tasks: Vec<Submitted> = Vec::new();
            let mut model = Model {
                queue,
                policy,
                capacity,
                is_shut_down: false,
                queued: Vec::new(),
                fates: Vec::new(),
            };
            for step in steps {
                match step {
                    Step::Submit { .. } if policy == Policy::Block && model.is_full() => {}
                    Step::Submit { priority, .. } => {
                        let (count, note) = (probe.task(), log.task(tasks.len()));
                        let overflowed = pool.stats().overflowed;
                        let mut task = pool.task().priority(priority).submit(|| {
                            count();
                            note();
                        });
                        if pool.stats().overflowed > overflowed {
                            task.as_mut().unwrap().wait_for_exit().unwrap();
                        }
                        tasks.push(task.map_err(|it| it.reason()));
                        model.submit(priority);
                    }
                    Step::Cancel(which) if !tasks.is_empty() => {
                        let id = which.index(tasks.len());
                        assert_eq!(
                            tasks[id].as_ref().is_ok_and(|it| it.cancel()),
                            model.cancel(id)
                        );
                    }
                    Step::Cancel(_) | Step::Resize(..) => {}
                    Step::Shutdown => {
                        pool.shutdown();
                        model.is_shut_down = true;
                    }
                    Step::ShutdownNow => {
                        assert!(pool.shutdown_now().is_empty());
                        model.is_shut_down = true;
                        for (id, _) in std::mem::take(&mut model.queued) {
                            model.settle(id, Fate::ShutDown);
                        }
                    }
                }
                assert_eq!(shape(&pool), (1, model.queued.len()));
            }
            let ran_early = log.events().len();
            gate.open();
            finish(&pool);

            let runs = |id: &usize| model.fates[*id] == Fate::Ran;
            let order: Vec<_> = model.queued.iter().map(|it| it.0).filter(runs).collect();
            assert_eq!(log.events()[ran_early..], order);
            assert_eq!(
                probe.counts(),
                ((0..tasks.len()).filter(runs).count(), tasks.len())
            );
            assert_eq!(tasks.into_iter().map(fate).collect::<Vec<_>>(), model.fates);
        },
    );
}

fn play(pool: &ThreadPool, steps: &[Step]) -> Vec<(Submitted, Probe)> {
    let mut tasks: Vec<(Submitted, Probe)> = Vec::new();
    for step in steps {
        match *step {
            Step::Submit { priority, panics } => {
                let probe = Probe::new();
                let count = probe.task();
                let task = pool.task().priority(priority).submit(move || {
                    count();
                    panics.then(fail);
                });
                tasks.push((task.map_err(|it| it.reason()), probe));
            }
            Step::Cancel(which) if !tasks.is_empty() => {
                tasks[which.index(tasks.len())]
                    .0
                    .iter()
                    .for_each(|it| _ = it.cancel());
            }
            Step::Cancel(_) => {}
            Step::Resize(core, max) => pool.resize(core, max).unwrap(),
            Step::Shutdown => pool.shutdown(),
            Step::ShutdownNow => assert!(pool.shutdown_now().is_empty()),
        }
    }
    tasks
}

#[test]
fn under_racing_scripts_each_task_has_one_fate_and_the_stats_agree() {
    let _watchdog = watchdog();
    let growth = prop_oneof![Just(Growth::QueueFirst), Just(Growth::ThreadsFirst)];
    let keep_alive = prop_oneof![Just(Duration::ZERO), Just(HOUR)];
    let scripts = (
        0..3_usize,
        1..5_usize,
        growth,
        keep_alive,
        vec(steps(40), 3),
    );
    for_every_pair(
        12,
        scripts,
        |queue, policy, (core, capacity, growth, keep_alive, scripts)| {
            let builder = queue
                .pool(core, 2, capacity)
                .growth(growth)
                .keep_alive(keep_alive);
            let pool = builder.policy(policy.make()).build().unwrap();
            let tasks: Vec<_> = thread::scope(|scope| {
                let players: Vec<_> = scripts
                    .iter()
                    .map(|it| scope.spawn(|| play(&pool, it)))
                    .collect();
                players
                    .into_iter()
                    .flat_map(|it| it.join().unwrap())
                    .collect()
            });
            finish(&pool);

            let (mut ran, mut rejected, mut discarded, mut cancelled) = (0, 0, 0, 0);
            for (task, probe) in tasks {
                let (fate, (runs, drops)) = (fate(task), probe.counts());
                assert_eq!(drops, 1);
                assert!(
                    fate == Fate::Cancelled || runs == usize::from(fate == Fate::Ran),
                    "{fate:?}"
                );
                match (fate, policy) {
                    (Fate::Ran | Fate::ShutDown, _) => {}
                    (Fate::Cancelled, _) => cancelled += 1,
                    (Fate::Discarded, Policy::Discard | Policy::DiscardOldest) => discarded += 1,
                    (Fate::Rejected(Reason::ShutDown), _)
                    | (Fate::Rejected(Reason::TimedOut), Policy::BlockBriefly)
                    | (
                        Fate::Rejected(Reason::Full),
                        Policy::Abort
                        | Policy::AbortWithReport
                        | Policy::DiscardOldest
                        | Policy::NewThreadRuns,
                    ) => rejected += 1,
                    _ => panic!("this policy cannot lead to {fate:?}"),
                }
                ran += runs as u64;
            }
            let stats = pool.stats();
            assert_eq!(
                (stats.completed + stats.ran_on_caller, stats.rejected),
                (ran, rejected)
            );
            // A cancel can overtake an eviction that has been counted.
            assert!((discarded..=discarded + cancelled).contains(&stats.discarded));
            assert!(stats.largest_pool_size <= 4);
        },
    );
}
