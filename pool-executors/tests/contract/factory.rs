//! Starting threads, and failing to.

use std::error::Error;
use std::sync::{Arc, Mutex};
use std::{io, thread};

use pool_executors::*;
use pool_testkit::{Latch, Probe, eventually, watchdog};

use crate::support::*;

fn thread_name(pool: &PoolHandle) -> String {
    let name = pool.submit(|| thread::current().name().map(String::from));
    name.unwrap().join().unwrap().unwrap()
}

#[test]
fn threads_are_named_after_their_pool_and_numbered_from_one() {
    let _watchdog = watchdog();
    let (first, second) = (fixed(2).unwrap(), fixed(2).unwrap());
    assert_ne!(first.name(), second.name());
    assert!(first.name()["pool-".len()..].parse::<u64>().unwrap() >= 1);
    for number in 1..=2 {
        assert_eq!(
            thread_name(&first),
            format!("{}-thread-{number}", first.name())
        );
    }
    let named = builders::fixed(1).name("größe {} %s").build().unwrap();
    assert_eq!(thread_name(&named), "größe {} %s-thread-1");
}

#[test]
fn a_new_factory_makes_the_threads_that_start_afterwards() {
    let _watchdog = watchdog();
    let pool = builders::fixed(2).name("old").build().unwrap();
    assert_eq!(thread_name(&pool), "old-thread-1");
    pool.set_thread_factory(|_: &NewThread<'_>| Ok(thread::Builder::new().name("new".into())));
    assert_eq!(thread_name(&pool), "new");
}

#[test]
fn the_stack_size_is_honoured() {
    let _watchdog = watchdog();
    let builder = builders::fixed(1).thread_factory(Threads::new().stack_size(64 << 20));
    let pool = builder.build().unwrap();
    let task = pool.submit(|| std::hint::black_box(&[1_u8; 12 << 20].clone()).len());
    assert_eq!(task.unwrap().join().unwrap(), 12 << 20);
}

#[test]
fn start_and_stop_hooks_surround_a_threads_tasks() {
    let _watchdog = watchdog();
    let log = Log::new();
    let note = |event| {
        let log = log.clone();
        move || log.push((event, thread::current().id()))
    };
    let threads = Threads::new().on_start(note("start")).on_stop(note("stop"));
    let pool = linked(1, 1, 4).thread_factory(threads).build().unwrap();
    (0..2).for_each(|_| pool.execute(note("task")).unwrap());
    finish(&pool);
    let worker = log.events()[1].1;
    assert_eq!(
        log.events(),
        ["start", "task", "task", "stop"].map(|it| (it, worker))
    );
}

#[test]
fn prestart_adds_idle_workers_up_to_the_core_size() {
    let _watchdog = watchdog();
    for queue in Queue::ALL {
        let pool = queue.pool(3, 5, 1).build().unwrap();
        let started = [0, 1, 1, usize::MAX, usize::MAX].map(|it| pool.prestart(it).unwrap());
        assert_eq!(started, [0, 1, 0, 2, 0]);
        let _gate = Gate::hold(&pool, 3);
        assert_eq!(shape(&pool), (3, 0));
    }
}

#[test]
fn no_worker_starts_in_a_pool_that_is_shut_down_and_has_no_backlog() {
    let _watchdog = watchdog();
    let pool = linked(3, 3, 1).build().unwrap();
    let _gate = Gate::hold(&pool, 1);
    pool.shutdown();
    assert_eq!(pool.prestart(3).unwrap(), 0);
    pool.shutdown_now();
    assert_eq!(pool.prestart(3).unwrap(), 0);
    assert_eq!(pool.stats().largest_pool_size, 1);
}

#[test]
fn with_no_worker_a_failed_start_hands_the_task_back_whatever_the_policy() {
    let _watchdog = watchdog();
    for ((queue, policy), core) in pairs().flat_map(|pair| [(pair, 0), (pair, 2)]) {
        let (factory, probe) = (Flaky::default(), Probe::new());
        let builder = queue.pool(core, 2, 4).thread_factory(factory.clone());
        let pool = builder.policy(policy.make()).build().unwrap();
        factory.set_failing(true);
        let rejected = pool.execute(probe.task()).unwrap_err();
        assert_eq!(rejected.reason(), Reason::NoThread, "{queue:?} {policy:?}");
        assert_eq!(rejected.source().unwrap().to_string(), "out of threads");
        assert_eq!((shape(&pool), probe.counts()), ((0, 0), (0, 0)));
        drop(rejected);
        factory.set_failing(false);
        pool.execute(probe.task()).unwrap();
        finish(&pool);
        assert_eq!(probe.counts(), (1, 2));
    }
}

#[test]
fn with_a_live_worker_a_failed_start_queues_the_task_and_growth_resumes() {
    let _watchdog = watchdog();
    for queue in Queue::STORING {
        for (core, growth) in [(3, Growth::QueueFirst), (1, Growth::ThreadsFirst)] {
            let (factory, probe) = (Flaky::default(), Probe::new());
            let builder = queue.pool(core, 3, 1).thread_factory(factory.clone());
            let pool = builder.growth(growth).build().unwrap();
            let gate = Gate::hold(&pool, 1);
            factory.set_failing(true);
            pool.execute(probe.task()).unwrap();
            assert_eq!(reason(pool.execute(probe.task())), Reason::NoThread);
            assert_eq!(shape(&pool), (1, 1));
            gate.open();
            pool.wait_idle();
            assert_eq!(probe.counts(), (1, 2));

            factory.set_failing(false);
            let all = Latch::new(3);
            (0..3).for_each(|_| pool.execute(meet(&all)).unwrap());
            all.wait();
        }
    }
}

#[test]
fn a_factory_that_panics_or_asks_the_impossible_is_a_failed_start() {
    let _watchdog = watchdog();
    let factories: [fn(&NewThread<'_>) -> io::Result<thread::Builder>; 3] = [
        |_| panic!("no threads today"),
        |_| Ok(thread::Builder::new().name("nul\0".into())),
        |_| Ok(thread::Builder::new().stack_size(usize::MAX - (1 << 20))),
    ];
    for factory in factories {
        let pool = linked(1, 1, 1).thread_factory(factory).build().unwrap();
        let probe = Probe::new();
        assert_eq!(reason(pool.submit(probe.task())), Reason::NoThread);
        assert!(pool.prestart(1).is_err());
        finish(&pool);
        assert_eq!(probe.counts(), (0, 1));
    }
}

#[test]
fn a_shutdown_during_the_factory_call_hands_the_task_back_and_terminates() {
    let _watchdog = watchdog();
    let (gate, asked, probe) = (Gate::new(), Latch::new(1), Probe::new());
    let (wait, announce) = (gate.task(), asked.clone());
    let factory = move |thread: &NewThread<'_>| {
        announce.count_down();
        wait();
        Ok(thread.builder())
    };
    let pool = linked(1, 1, 1).thread_factory(factory).build().unwrap();
    thread::scope(|scope| {
        let submitter = scope.spawn(|| pool.execute(probe.task()));
        asked.wait();
        pool.shutdown();
        gate.open();
        assert_eq!(reason(submitter.join().unwrap()), Reason::ShutDown);
    });
    finish(&pool);
    assert_eq!(probe.counts(), (0, 1));
}

#[test]
fn no_task_is_stranded_behind_a_first_worker_that_then_fails_to_start() {
    let _watchdog = watchdog();
    for queue in Queue::ALL {
        let slow_failure = |_: &NewThread<'_>| {
            thread::yield_now();
            Err(io::Error::other("out of threads"))
        };
        let builder = queue.pool(1, 1, 4).thread_factory(slow_failure);
        let (pool, probe) = (builder.build().unwrap(), Probe::new());
        let submit = || assert_eq!(reason(pool.execute(probe.task())), Reason::NoThread);
        thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| (0..50).for_each(|_| submit()));
            }
        });
        finish(&pool);
        assert_eq!(probe.counts(), (0, 200));
    }
}

#[test]
fn retired_threads_end_while_the_pool_runs() {
    let _watchdog = watchdog();
    let pool = builders::cached().keep_alive(MS).build().unwrap();
    let (gate, ended) = (Gate::new(), Probe::new());
    for _ in 0..8 {
        let count = ended.task();
        gate.run(&pool, || at_thread_exit(count));
    }
    gate.open();
    eventually(|| ended.counts() == (8, 8));
    assert_eq!((pool.state(), shape(&pool)), (RunState::Running, (0, 0)));
}

#[test]
fn a_blocked_submitter_is_not_left_waiting_for_a_worker_that_has_retired() {
    let _watchdog = watchdog();
    for _ in 0..50 {
        let (factory, probe) = (Flaky::default(), Probe::new());
        let builder = Queue::Synchronous
            .pool(0, 1, 0)
            .thread_factory(factory.clone());
        let pool = builder
            .keep_alive(std::time::Duration::ZERO)
            .build()
            .unwrap();
        let gate = Gate::hold(&pool, 1);
        factory.set_failing(true);
        let submitters = [(); 3].map(|()| blocked(&pool, probe.task()));
        gate.open();
        let refusals = submitters
            .into_iter()
            .filter_map(|it| it.join().unwrap().err());
        let reasons: Vec<_> = refusals.map(|it| it.reason()).collect();
        assert!(reasons.iter().all(|&it| it == Reason::NoThread));
        finish(&pool);
        assert_eq!(probe.counts(), (3 - reasons.len(), 3));
    }
}

/// A pool whose factory replaces itself and fails, so that the failed start is what drops it.
fn with_outgoing_factory(on_drop: impl FnOnce(PoolHandle) + Send + 'static) -> Arc<ThreadPool> {
    let pool = Arc::new(fixed(1).unwrap());
    let (owner, handle) = (Arc::downgrade(&pool), pool.handle());
    let capture = Mutex::new(OnDrop::new(move || on_drop(handle)));
    pool.set_thread_factory(move |_: &NewThread<'_>| {
        let _capture = &capture;
        (owner.upgrade().unwrap()).set_thread_factory(Flaky::default());
        Err(io::Error::other("out of threads"))
    });
    pool
}

#[test]
fn a_failed_factory_whose_destructor_panics_costs_no_worker() {
    let _watchdog = watchdog();
    let pool = with_outgoing_factory(|_| fail());
    assert_eq!(reason(pool.execute(|| {})), Reason::NoThread);
    assert_eq!(pool.submit(|| 7).unwrap().join().unwrap(), 7);
    finish(&pool);
}

#[test]
fn a_failed_factory_whose_destructor_submits_does_not_wait_for_itself() {
    let _watchdog = watchdog();
    let log = Log::new();
    let reasons = log.clone();
    let pool = with_outgoing_factory(move |pool| reasons.push(reason(pool.execute(|| {}))));
    assert_eq!(reason(pool.execute(|| {})), Reason::NoThread);
    assert_eq!(log.events(), [Reason::NoThread]);
    finish(&pool);
}
