//! Hooks, and what a panicking task costs.

use std::thread::{self, ThreadId};

use pool_executors::policies::CallerRuns;
use pool_executors::*;
use pool_testkit::{Latch, Probe, watchdog};

use crate::support::*;

/// Logs every call with its thread.
#[derive(Clone)]
struct Recorder(Log<(String, ThreadId)>);

impl Recorder {
    fn note(&self, event: impl Into<String>) {
        self.0.push((event.into(), thread::current().id()));
    }

    fn events(&self) -> Vec<String> {
        self.0.events().into_iter().map(|it| it.0).collect()
    }
}

impl Hooks for Recorder {
    fn before(&self, task: &TaskInfo) {
        self.note(format!("before {}", task.name().unwrap_or("-")));
    }

    fn after(&self, task: &TaskInfo, outcome: &Outcome<'_>) {
        let panic = outcome.panic.map(|it| it.downcast_ref::<&str>().unwrap());
        self.note(format!("after {} {panic:?}", task.name().unwrap_or("-")));
    }

    fn rejected(&self, rejected: &Rejected) {
        self.note(format!("rejected {}", rejected.reason()));
    }

    fn terminated(&self) {
        let stats = PoolHandle::current().unwrap().stats();
        self.note(format!("{} with {} workers", stats.state, stats.pool_size));
    }
}

fn recorded(builder: PoolBuilder) -> (ThreadPool, Recorder) {
    let recorder = Recorder(Log::new());
    (builder.hooks(recorder.clone()).build().unwrap(), recorder)
}

#[test]
fn hooks_surround_each_task_on_its_worker_and_end_before_the_handle_settles() {
    let _watchdog = watchdog();
    let (pool, recorder) = recorded(linked(1, 1, 1));
    let inside = recorder.clone();
    let task = pool.task().name("job").submit(move || inside.note("job"));
    task.unwrap().join().unwrap();
    assert_eq!(recorder.events(), ["before job", "job", "after job None"]);
    let stats = pool.stats();
    assert_eq!((stats.completed, stats.active), (1, 0));
    let threads: Vec<_> = recorder.0.events().iter().map(|it| it.1).collect();
    assert_eq!(threads, [threads[1]; 3]);
    assert_ne!(threads[1], thread::current().id());
}

#[test]
fn a_panic_reaches_the_hooks_and_the_counters_however_the_task_was_submitted() {
    let _watchdog = watchdog();
    let (pool, recorder) = recorded(linked(1, 1, 4));
    pool.execute(fail).unwrap();
    drop(pool.submit(fail).unwrap());
    let error = pool.submit(fail).unwrap().join().unwrap_err();
    assert_eq!(error.to_string(), "the task panicked: on purpose");
    let each = ["before -", "after - Some(\"on purpose\")"];
    assert_eq!(recorder.events(), each.repeat(3));
    assert_eq!((pool.stats().completed, pool.stats().panicked), (3, 3));
    let worker = recorder.0.events()[0].1;
    assert!(recorder.0.events().iter().all(|it| it.1 == worker));
}

#[test]
fn panics_do_not_use_up_the_workers() {
    let _watchdog = watchdog();
    let pool = fixed(2).unwrap();
    let throw = |n: usize| move || std::panic::resume_unwind(Box::new(n));
    let tasks: Vec<TaskHandle<()>> = (0..100).map(|n| pool.submit(throw(n)).unwrap()).collect();
    for (n, task) in tasks.into_iter().enumerate() {
        let Err(JoinError::Panicked(panic)) = task.join() else {
            panic!("task {n} did not panic");
        };
        assert_eq!(panic.message(), None);
        assert_eq!(panic.into_payload().downcast_ref(), Some(&n));
    }
    let both = Latch::new(2);
    (0..2).for_each(|_| pool.execute(meet(&both)).unwrap());
    both.wait();
    assert_eq!((pool.stats().panicked, pool.stats().pool_size), (100, 2));
}

#[test]
fn a_panicking_hook_skips_neither_the_task_nor_the_other_hooks() {
    struct Faulty;

    impl Hooks for Faulty {
        fn before(&self, _: &TaskInfo) {
            fail();
        }

        fn after(&self, _: &TaskInfo, _: &Outcome<'_>) {
            fail();
        }
    }

    let _watchdog = watchdog();
    let ((pool, recorder), probe) = (recorded(linked(1, 1, 4).hooks(Faulty)), Probe::new());
    pool.execute(probe.task()).unwrap();
    pool.submit(probe.task()).unwrap().join().unwrap();
    assert_eq!(recorder.events(), ["before -", "after - None"].repeat(2));
    assert_eq!((probe.counts(), pool.stats().panicked), ((2, 2), 0));
}

#[test]
fn hooks_see_nothing_of_tasks_that_were_cancelled_or_ran_on_their_caller() {
    let _watchdog = watchdog();
    for queue in Queue::STORING {
        let (pool, recorder) = recorded(queue.pool(1, 1, 1).policy(CallerRuns));
        let gate = Gate::hold(&pool, 1);
        let queued = pool.submit(|| {}).unwrap();
        pool.execute(|| {}).unwrap();
        queued.cancel();
        gate.open();
        pool.wait_idle();
        assert_eq!(recorder.events(), ["before -", "after - None"]);
        assert_eq!(pool.stats().completed, 1);
    }
}

#[test]
fn the_terminated_hook_runs_once_while_tidying_after_every_other() {
    let _watchdog = watchdog();
    for _ in 0..50 {
        let (pool, recorder) = recorded(linked(3, 3, 8));
        (0..8).for_each(|_| pool.execute(|| {}).unwrap());
        finish(&pool);
        pool.shutdown_now();
        assert_eq!(recorder.events()[16..], ["tidying with 0 workers"]);
    }
}

#[test]
fn with_no_workers_the_caller_of_shutdown_runs_the_terminated_hook() {
    let _watchdog = watchdog();
    let (pool, recorder) = recorded(linked(3, 3, 8));
    pool.shutdown();
    assert_eq!(pool.state(), RunState::Terminated);
    assert_eq!(reason(pool.execute(|| {})), Reason::ShutDown);
    let here = |event: &str| (event.to_owned(), thread::current().id());
    let expected = ["tidying with 0 workers", "rejected shut down"].map(here);
    assert_eq!(recorder.0.events(), expected);
}

#[test]
fn waiters_are_released_only_after_the_terminated_hook() {
    struct Slow(Box<dyn Fn() + Send + Sync>);

    impl Hooks for Slow {
        fn terminated(&self) {
            self.0();
        }
    }

    let _watchdog = watchdog();
    let gate = Gate::new();
    let pool = linked(1, 1, 1).hooks(Slow(Box::new(gate.task())));
    let pool = pool.build().unwrap();
    let busy = Gate::hold(&pool, 1);
    pool.shutdown();
    busy.open();
    pool_testkit::eventually(|| pool.state() == RunState::Tidying);
    let has_ended = pool.await_termination(10 * MS);
    gate.open();
    assert!(!has_ended);
    finish(&pool);
}

/// Logs whether each run was timed, and each context that is entered and left.
#[derive(Clone)]
struct Curious(Wants, Log<&'static str>);

impl Hooks for Curious {
    fn after(&self, _: &TaskInfo, outcome: &Outcome<'_>) {
        self.1.push(match (outcome.queue_wait, outcome.run_time) {
            (Some(_), Some(_)) => "timed",
            (None, None) => "untimed",
            _ => "half timed",
        });
    }

    fn capture(&self) -> Option<Box<dyn TaskContext>> {
        Some(Box::new(self.clone()))
    }

    fn wants(&self) -> Wants {
        self.0
    }
}

impl TaskContext for Curious {
    fn enter(&self) {
        self.1.push("enter");
    }

    fn exit(&self) {
        self.1.push("exit");
    }
}

#[test]
fn times_and_contexts_are_taken_when_asked_for_and_only_then_however_the_task_came() {
    let _watchdog = watchdog();
    let submits: [fn(&ThreadPool); 6] = [
        |pool| pool.execute(|| {}).unwrap(),
        |pool| drop(pool.try_submit(|| {}).unwrap()),
        |pool| (pool as &dyn Executor).execute(|| {}).unwrap(),
        |pool| drop((pool as &dyn Executor).submit(|| {}).unwrap()),
        |pool| pool.execute_task(Task::new(|| {})).unwrap(),
        |pool| pool.execute_task(Task::with_handle(|| {}).0).unwrap(),
    ];
    let cases: [(bool, &[&str]); 2] = [(false, &["untimed"]), (true, &["enter", "timed", "exit"])];
    for (is_wanted, expected) in cases {
        for (way, submit) in submits.iter().enumerate() {
            let wants = Wants {
                times: is_wanted,
                context: is_wanted,
            };
            let log = Log::new();
            let pool = linked(1, 1, 1)
                .hooks(Curious(wants, log.clone()))
                .build()
                .unwrap();
            submit(&pool);
            finish(&pool);
            assert_eq!(log.events(), expected, "way {way}");
        }
    }
}

#[test]
fn workers_note_their_task_only_while_someone_is_tracking() {
    let _watchdog = watchdog();
    let pool = fixed(1).unwrap();
    let is_noted = || {
        let _gate = Gate::hold(&pool, 1);
        pool.workers()[0].task.is_some()
    };
    assert!(!is_noted());
    let tracking = pool.track_tasks();
    assert!(is_noted());
    drop(tracking);
    assert!(!is_noted());
}
