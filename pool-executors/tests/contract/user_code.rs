//! At every place where the pool calls user code, that code may use the pool, drop it, or panic.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Mutex};

use pool_core::__private::ext;
use pool_executors::policies::{Abort, CallerRuns, Discard, DiscardOldest};
use pool_executors::*;
use pool_testkit::{Latch, PATIENCE, Probe, watchdog};

use crate::support::*;

/// Code that runs the first time that any clone is fired.
#[derive(Clone, Default)]
struct Trap(Arc<Mutex<Option<Code>>>);

type Code = Box<dyn FnOnce() + Send>;

impl Trap {
    fn fire(&self) {
        let code = self.0.lock().unwrap().take();
        if let Some(code) = code {
            code();
        }
    }

    fn code(&self) -> impl Fn() + Send + Sync + use<> {
        let trap = self.clone();
        move || trap.fire()
    }

    fn on_drop(&self) -> OnDrop {
        OnDrop::new(self.code())
    }
}

/// Fires its trap in the method that it names.
#[derive(Clone)]
struct Plugin(&'static str, Trap);

impl Plugin {
    fn at(&self, method: &str) {
        if self.0 == method {
            self.1.fire();
        }
    }
}

impl Hooks for Plugin {
    fn before(&self, _: &TaskInfo) {
        self.at("before");
    }

    fn after(&self, _: &TaskInfo, _: &Outcome<'_>) {
        self.at("after");
    }

    fn rejected(&self, _: &Rejected) {
        self.at("rejected");
    }

    fn terminated(&self) {
        self.at("terminated");
    }

    fn capture(&self) -> Option<Box<dyn TaskContext>> {
        self.at("capture");
        let plugin = self.clone();
        let on_drop = OnDrop::new(move || plugin.at("drop context"));
        Some(Box::new(Carried(self.clone(), on_drop)))
    }

    fn wants(&self) -> Wants {
        Wants {
            context: self.0.contains("context") || self.0 == "capture",
            ..Wants::default()
        }
    }
}

struct Carried(Plugin, #[expect(dead_code)] OnDrop);

impl TaskContext for Carried {
    fn enter(&self) {
        self.0.at("enter context");
    }

    fn exit(&self) {
        self.0.at("exit context");
    }
}

impl ThreadFactory for Plugin {
    fn configure(&self, thread: &NewThread<'_>) -> std::io::Result<std::thread::Builder> {
        self.at("configure");
        Ok(thread.builder())
    }

    fn on_start(&self) {
        self.at("on_start");
    }

    fn on_stop(&self) {
        self.at("on_stop");
    }
}

/// Makes the pool, which has one worker and one slot, fire the trap. Submits can fail, since the
/// trap may have shut the pool down.
type Provoke = fn(&PoolHandle, &Trap);

fn run_a_task(pool: &PoolHandle, _: &Trap) {
    drop(pool.submit(|| {}).map(TaskHandle::join));
}

/// Has the trap's task queued behind a held worker while `meanwhile` runs.
fn queued_during(pool: &PoolHandle, trap: &Trap, meanwhile: impl FnOnce(TaskHandle<()>)) {
    let _gate = Gate::hold(pool, 1);
    meanwhile(pool.submit(trap.on_drop().task()).unwrap());
}

fn with_a_full_pool(pool: &PoolHandle, meanwhile: impl FnOnce()) {
    let _gate = Gate::hold(pool, 1);
    pool.execute(|| {}).unwrap();
    meanwhile();
}

/// Places on the pool's own threads, or in its hooks.
const INSIDE: &[(&str, Provoke)] = &[
    ("configure", run_a_task),
    ("on_start", run_a_task),
    ("before", run_a_task),
    ("after", run_a_task),
    ("capture", run_a_task),
    ("enter context", run_a_task),
    ("exit context", run_a_task),
    ("drop context", run_a_task),
    ("rejected", |pool, _| {
        with_a_full_pool(pool, || drop(pool.execute(|| {})));
    }),
    ("executed task", |pool, trap| {
        pool.execute(trap.code()).unwrap()
    }),
    ("submitted task", |pool, trap| {
        drop(pool.submit(trap.code()).unwrap().join())
    }),
    ("unwanted value", |pool, trap| {
        let (_gate, value) = (Gate::hold(pool, 1), trap.on_drop());
        drop(pool.submit(|| value).unwrap());
    }),
    ("panic payload", |pool, trap| {
        let payload = Box::new(trap.on_drop());
        pool.execute(|| resume_unwind(payload)).unwrap();
    }),
    ("evicted task", |pool, trap| {
        queued_during(pool, trap, |task| {
            drop(pool.task().policy(&DiscardOldest).execute(|| {}));
            assert!(matches!(task.join(), Err(JoinError::Discarded)));
        });
    }),
    ("expired task", |pool, trap| {
        let _gate = Gate::hold(pool, 1);
        let task = pool.task().timeout(MS).submit(trap.on_drop().task());
        // On a slow machine the trap fires before the submit has ended, and may make it fail.
        if let Ok(task) = task {
            assert!(matches!(task.join(), Err(JoinError::Expired)));
        }
    }),
    ("task on its caller", |pool, trap| {
        let options = pool.task().policy(&CallerRuns);
        with_a_full_pool(pool, || drop(options.submit(trap.code())));
    }),
    ("waker of a handle", |pool, trap| {
        let gate = Gate::new();
        let mut task = pool.submit(gate.task()).unwrap();
        assert!(poll_with(&mut task, trap.code()).is_pending());
        gate.open();
        pool.wait_idle();
    }),
    ("waker of a submit", |pool, trap| {
        let mut submit = Box::pin(pool.submit_async(|| {}));
        with_a_full_pool(pool, || {
            assert!(poll_with(&mut submit, trap.code()).is_pending())
        });
        pool.wait_idle();
    }),
];

/// Places on the thread of whoever called the pool, where it is free to wait for the pool.
const OUTSIDE: &[(&str, Provoke)] = &[
    ("cancelled task", |pool, trap| {
        queued_during(pool, trap, |task| {
            assert!(task.cancel());
            assert!(matches!(task.join(), Err(JoinError::Cancelled)));
        });
    }),
    ("discarded task", |pool, trap| {
        let options = pool.task().policy(&Discard);
        with_a_full_pool(pool, || options.execute(trap.on_drop().task()).unwrap());
    }),
    ("policy", |pool, trap| {
        let fire = trap.code();
        let policy = move |task: Task, _: &mut Saturation<'_>| {
            fire();
            Decision::Reject(task)
        };
        let submit = AssertUnwindSafe(|| pool.task().policy(&policy).submit(|| {}));
        // A policy's panic is the one that reaches the submitter.
        with_a_full_pool(pool, || drop(catch_unwind(submit)));
    }),
];

/// Places that only the end of the pool reaches.
const AT_THE_END: &[(&str, Provoke)] = &[("on_stop", run_a_task), ("terminated", run_a_task)];

fn pool_for(place: &'static str, trap: &Trap) -> ThreadPool {
    let plugin = Plugin(place, trap.clone());
    let builder = linked(1, 1, 1).name(place).hooks(plugin.clone());
    builder.thread_factory(plugin).build().unwrap()
}

/// Sets the trap, and returns a latch that opens once its code has returned or panicked.
fn set(trap: &Trap, code: impl FnOnce() + Send + 'static) -> Latch {
    let done = Latch::new(1);
    let announce = done.clone();
    *trap.0.lock().unwrap() = Some(Box::new(move || {
        let _announce = OnDrop::new(move || announce.count_down());
        code();
    }));
    done
}

/// Calls everything that takes one of the pool's locks.
fn use_the_pool(pool: &ThreadPool) {
    assert!(!format!("{pool:?} {:?}", pool.workers()).is_empty());
    pool.tune(|it| it.keep_alive += MS).unwrap();
    pool.set_policy(Abort);
    pool.set_thread_factory(Threads::new());
    pool.prestart(1).unwrap();
    drop(pool.try_submit(|| {}).map(|task| task.cancel()));
    drop(pool.task().timeout(HOUR).policy(&Abort).execute(|| {}));
    pool.await_termination(std::time::Duration::ZERO);
}

/// Runs `code` at each place. The pool must then be as good as new, and able to end.
fn at_every_place(code: fn(&ThreadPool)) {
    for &(place, provoke) in [INSIDE, OUTSIDE, AT_THE_END].concat().iter() {
        let (trap, probe) = (Trap::default(), Probe::new());
        let pool = Arc::new(pool_for(place, &trap));
        let own = Arc::clone(&pool);
        let done = set(&trap, move || code(&own));
        provoke(&pool, &trap);
        pool.wait_idle();
        if pool.state() == RunState::Running {
            let before = pool.stats().completed;
            pool.submit(probe.task()).unwrap().join().unwrap();
            let stats = pool.stats();
            assert_eq!(probe.counts(), (1, 1), "{place}");
            assert_eq!((stats.pool_size, stats.active), (1, 0), "{place}");
            assert_eq!(stats.completed, before + 1, "{place}");
        }
        finish(&pool);
        assert!(done.is_open(), "{place} was not reached");
    }
}

#[test]
fn user_code_may_use_the_pool() {
    static RETURNS: Mutex<usize> = Mutex::new(0);

    let _watchdog = watchdog();
    at_every_place(|pool| {
        use_the_pool(pool);
        *RETURNS.lock().unwrap() += 1;
    });
    // The pool contains panics, so only this shows that no call failed.
    assert_eq!(
        *RETURNS.lock().unwrap(),
        INSIDE.len() + OUTSIDE.len() + AT_THE_END.len()
    );
}

#[test]
fn user_code_may_shut_the_pool_down() {
    let _watchdog = watchdog();
    at_every_place(ThreadPool::shutdown);
    at_every_place(|pool| drop(pool.shutdown_now()));
}

#[test]
fn user_code_may_panic() {
    let _watchdog = watchdog();
    at_every_place(|_| fail());
}

#[test]
fn user_code_may_panic_with_a_payload_that_panics_when_dropped() {
    let _watchdog = watchdog();
    // These give the payload to the caller, whose own it then is to drop.
    let is_passed_on = |place| ["submitted task", "task on its caller", "policy"].contains(&place);
    for &(place, provoke) in [INSIDE, OUTSIDE, AT_THE_END].concat().iter() {
        if !is_passed_on(place) {
            let trap = Trap::default();
            let pool = pool_for(place, &trap);
            let done = set(&trap, || resume_unwind(Box::new(OnDrop::new(fail))));
            provoke(&pool, &trap);
            finish(&pool);
            assert!(done.is_open(), "{place} was not reached");
        }
    }
}

#[test]
fn user_code_inside_the_pool_may_drop_it_and_does_not_wait() {
    let _watchdog = watchdog();
    for &(place, provoke) in INSIDE {
        let (trap, log) = (Trap::default(), Log::new());
        let pool = pool_for(place, &trap);
        let (handle, answers) = (pool.handle(), log.clone());
        set(&trap, move || answers.push(pool.wait_idle()));
        provoke(&handle, &trap);
        assert!(handle.await_termination(PATIENCE), "{place}");
        assert_eq!(log.events(), [false], "{place}");
    }
}

#[test]
fn every_hook_can_find_its_pool_and_is_not_left_waiting_for_it() {
    let _watchdog = watchdog();
    let hooks = [
        "on_start",
        "before",
        "after",
        "capture",
        "rejected",
        "on_stop",
        "terminated",
    ];
    for &(place, provoke) in INSIDE
        .iter()
        .chain(AT_THE_END)
        .filter(|it| hooks.contains(&it.0))
    {
        let (trap, log) = (Trap::default(), Log::new());
        let (pool, answers) = (pool_for(place, &trap), log.clone());
        set(&trap, move || {
            let pool = PoolHandle::current().unwrap();
            answers.push((pool.name().to_owned(), pool.await_termination(HOUR)));
        });
        provoke(&pool, &trap);
        finish(&pool);
        assert_eq!(log.events(), [(place.to_owned(), false)]);
    }
}

#[test]
fn a_thread_local_destructor_may_use_the_pool_and_drop_it() {
    let _watchdog = watchdog();
    let (pool, probe) = (
        builders::cached().keep_alive(MS).build().unwrap(),
        Probe::new(),
    );
    let (handle, task) = (pool.handle(), probe.task());
    let last_words = move || pool.submit(task).unwrap().join().unwrap();
    handle.execute(|| at_thread_exit(last_words)).unwrap();
    assert!(handle.await_termination(PATIENCE));
    assert_eq!(probe.counts(), (1, 1));
}

#[test]
fn destructors_of_the_backlog_may_use_the_pool_and_panic_during_shutdown_now() {
    let _watchdog = watchdog();
    let (pool, probe) = (Arc::new(fixed(1).unwrap()), Probe::new());
    let gate = Gate::hold(&pool, 1);
    let tasks = [(); 3].map(|()| {
        let (own, count) = (Arc::clone(&pool), probe.task());
        let destructor = OnDrop::new(move || {
            use_the_pool(&own);
            assert!(own.shutdown_now().is_empty());
            count();
            fail();
        });
        pool.submit(destructor.task()).unwrap()
    });
    pool.execute(|| {}).unwrap();
    assert_eq!(pool.shutdown_now().len(), 1);
    assert!(
        tasks
            .into_iter()
            .all(|it| matches!(it.join(), Err(JoinError::ShutDown)))
    );
    gate.open();
    finish(&pool);
    assert_eq!(probe.counts(), (3, 3));
}

#[test]
fn a_replaced_plug_in_and_a_change_of_settings_may_use_the_pool() {
    let _watchdog = watchdog();
    let (pool, probe) = (Arc::new(fixed(1).unwrap()), Probe::new());
    let destructor = || {
        let (own, count) = (Arc::clone(&pool), probe.task());
        Mutex::new(OnDrop::new(move || {
            use_the_pool(&own);
            count();
        }))
    };
    let (in_policy, in_factory) = (destructor(), destructor());
    pool.set_policy(move |task: Task, _: &mut Saturation<'_>| {
        let _owned = &in_policy;
        Decision::Reject(task)
    });
    pool.set_policy(Abort);
    pool.wait_idle();
    pool.set_thread_factory(Threads::new().on_stop(move || drop(in_factory.lock())));
    pool.set_thread_factory(Threads::new());
    assert_eq!(probe.counts(), (2, 2));

    pool.tune(|it| it.max_size = pool.stats().core_size + 1)
        .unwrap();
    assert!(catch_unwind(AssertUnwindSafe(|| pool.tune(|_| fail()))).is_err());
    assert_eq!(pool.settings().max_size, 2);
    finish(&pool);
}

#[test]
fn a_backlog_that_only_a_deadline_kept_alive_may_panic_when_dropped() {
    struct Brittle(PoolHandle);

    impl ext::Backlog for Brittle {
        fn pool(&self) -> &PoolHandle {
            &self.0
        }

        fn remove(&self, _: TaskKey<'_>) -> Option<Task> {
            None
        }

        fn help(&self, _: TaskKey<'_>) -> ext::Help {
            ext::Help::RunIt
        }
    }

    impl Drop for Brittle {
        fn drop(&mut self) {
            fail();
        }
    }

    let _watchdog = watchdog();
    let (pool, probe) = (fixed(1).unwrap(), Probe::new());
    let make = || {
        let (options, backlog) = (pool.task().timeout(PATIENCE), Brittle(pool.handle()));
        (ext::task_with_handle(options, Arc::new(backlog), probe.task()).unwrap()).0
    };
    make().run();
    drop(make());
    let worker = || pool.submit(|| std::thread::current().id()).unwrap().join();
    let before = worker().unwrap();
    pool.execute_task(make()).unwrap();
    assert_eq!(worker().unwrap(), before);
    finish(&pool);
    assert_eq!(probe.counts(), (2, 3));
}
