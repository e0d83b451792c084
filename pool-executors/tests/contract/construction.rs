//! Building a pool: defaults, checks, and the shape of the API.

use std::error::Error;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use pool_executors::queues::{ArrayQueue, LinkedQueue, PriorityQueue};
use pool_executors::*;
use pool_testkit::{Latch, Probe, watchdog};

use crate::support::*;

#[test]
fn the_introductory_sample_compiles_and_runs() -> anyhow::Result<()> {
    use pool_executors::{Growth, ThreadPool, policies::CallerRuns, queues::LinkedQueue};

    let _watchdog = watchdog();
    let pool: ThreadPool = pool_executors::fixed(4)?;
    assert_eq!(pool.stats().max_size, 4);

    let pool = ThreadPool::builder(LinkedQueue::bounded(1024))
        .name("api")
        .core_size(4)
        .max_size(16)
        .keep_alive(Duration::from_secs(60))
        .growth(Growth::ThreadsFirst)
        .policy(CallerRuns)
        .build()?;

    pool.execute(|| println!("hi"))?;
    let task = pool.submit(|| 6 * 7)?;
    let answer = task.join()?;
    let handle = pool.handle();
    pool.resize(8, 32)?;
    let stats = pool.stats();
    pool.wait_idle();
    pool.shutdown();
    let unrun = pool.shutdown_now();
    let ended: bool = pool.await_termination(Duration::from_secs(5));

    assert_eq!((answer, handle.name(), unrun.len()), (42, "api", 0));
    assert_eq!((stats.pool_size, stats.queued), (2, 0));
    assert_eq!((stats.panicked, stats.rejected), (0, 0));
    assert!(stats.active <= 1 && stats.completed >= 1);
    assert!(ended || pool.await_termination(pool_testkit::PATIENCE));
    Ok(())
}

const _: () = {
    const fn is_error<E: Error + Send + Sync + 'static>() {}
    const fn is_shared<T: Send + Sync + 'static>() {}
    const fn is_cloned<T: Clone>() {}

    is_error::<Rejected>();
    is_error::<JoinError>();
    is_error::<Panic>();
    is_error::<ConfigError>();
    is_error::<Unfinished>();
    is_error::<cancel::Cancelled>();
    is_shared::<ThreadPool>();
    is_shared::<PoolHandle>();
    is_shared::<Canceller>();
    is_shared::<TaskHandle<String>>();
    is_cloned::<PoolHandle>();
};

#[test]
fn a_new_pool_is_running_and_has_no_threads() {
    let _watchdog = watchdog();
    let pool = ThreadPool::builder(LinkedQueue::bounded(7))
        .build()
        .unwrap();
    let cores = thread::available_parallelism().unwrap().get();
    let settings = pool.settings();
    assert_eq!((settings.core_size, settings.max_size), (cores, cores));
    assert_eq!(settings.keep_alive, Duration::from_secs(60));
    assert_eq!(settings.growth, Growth::QueueFirst);
    assert_eq!(settings.queue_capacity, Some(7));
    assert!(!settings.core_timeout);
    assert_eq!(pool.state(), RunState::Running);
    assert_eq!((shape(&pool), pool.workers().len()), ((0, 0), 0));
}

#[test]
fn each_size_defaults_from_the_other() {
    let _watchdog = watchdog();
    let builder = || ThreadPool::builder(LinkedQueue::bounded(1));
    let sizes = |builder: PoolBuilder| {
        let settings = builder.build().unwrap().settings();
        (settings.core_size, settings.max_size)
    };
    let cores = thread::available_parallelism().unwrap().get();
    assert_eq!(sizes(builder().core_size(5)), (5, 5));
    assert_eq!(sizes(builder().core_size(0)), (0, 1));
    assert_eq!(sizes(builder().max_size(1)), (1, 1));
    assert_eq!(sizes(builder().max_size(100_000)), (cores, 100_000));
}

#[test]
fn an_impossible_setting_is_named() {
    let _watchdog = watchdog();
    let no_keep_alive = linked(1, 1, 1).keep_alive(Duration::ZERO);
    let cases = [
        (linked(0, 0, 1), "max_size"),
        (linked(3, 2, 1), "max_size"),
        (linked(1, MAX_SIZE + 1, 1), "max_size"),
        (linked(1, usize::MAX, 1), "max_size"),
        (linked(usize::MAX, usize::MAX, 1), "core_size"),
        (linked(1, 1, 1).name("nul\0"), "name"),
        (linked(1, 1, 1).ordered().max_size(2), "max_size"),
        (no_keep_alive.core_timeout(true), "keep_alive"),
        (linked(1, 1, 0), "queue_capacity"),
        (ThreadPool::builder(ArrayQueue::new(0)), "queue_capacity"),
        (ThreadPool::builder(ArrayQueue::new(!0)), "queue_capacity"),
        (
            ThreadPool::builder(PriorityQueue::bounded(0)),
            "queue_capacity",
        ),
    ];
    for (builder, setting) in cases {
        let error = builder.build().unwrap_err();
        assert_eq!(error.setting(), setting, "{error}");
        assert!(error.to_string().starts_with(setting));
    }
    let too_large = linked(1, 1 << 29, 1).build().unwrap_err();
    assert!(too_large.to_string().contains("536870911"), "{too_large}");
}

#[test]
fn a_max_size_out_of_reach_is_refused_and_both_ways_out_work() {
    let _watchdog = watchdog();
    let unbounded = || ThreadPool::builder(LinkedQueue::unbounded()).core_size(1);
    let at_build = unbounded().max_size(8).build().unwrap_err();
    let at_resize = unbounded().build().unwrap().resize(1, 8).unwrap_err();
    let bounded = linked(1, 8, 1).build().unwrap();
    let at_tune = bounded.tune(|it| it.queue_capacity = None).unwrap_err();
    assert_eq!((&at_resize, &at_tune), (&at_build, &at_build));
    let message = at_build.to_string();
    assert!(message.contains("bounded queue") && message.contains("ThreadsFirst"));
    let _gate = Gate::hold(&bounded, 1);
    (0..8).for_each(|_| bounded.execute(_gate.task()).unwrap());
    assert_eq!(shape(&bounded), (8, 1));

    let threads_first = unbounded().max_size(8).growth(Growth::ThreadsFirst);
    let (pool, all) = (threads_first.build().unwrap(), Latch::new(8));
    (0..8).for_each(|_| pool.execute(meet(&all)).unwrap());
    all.wait();
}

#[test]
fn pools_handles_and_wrappers_serve_as_dyn_executors() {
    let _watchdog = watchdog();
    let (pool, probe) = (Arc::new(fixed(2).unwrap()), Probe::new());
    let executors: [Box<dyn Executor>; 3] = [
        Box::new(Arc::clone(&pool)),
        Box::new(pool.handle()),
        Box::new(Arc::new(pool.handle()) as Arc<dyn Executor>),
    ];
    for executor in &executors {
        executor.execute(probe.task()).unwrap();
        let (task, line) = (executor.submit(|| 42).unwrap(), line!());
        assert_eq!(task.info().site().line(), line);
        assert_eq!(task.join().unwrap(), 42);
    }
    finish(&pool);
    for executor in &executors {
        assert_eq!(reason(executor.execute(probe.task())), Reason::ShutDown);
    }
    assert_eq!(probe.counts(), (3, 6));
}

#[test]
fn captures_of_any_size_and_alignment_arrive_whole() {
    #[repr(align(256))]
    struct Aligned(u8);

    let _watchdog = watchdog();
    let (pool, log) = (single().unwrap(), Log::new());
    let (large, aligned) = ([7_u8; 5000], Aligned(9));
    let (first, second) = (log.clone(), log.clone());
    pool.execute(move || first.push(large.iter().map(|&it| usize::from(it)).sum()))
        .unwrap();
    pool.execute(move || {
        let whole = &aligned;
        second.push(std::ptr::from_ref(whole).addr() % 256 + usize::from(whole.0));
    })
    .unwrap();
    assert_eq!(pool.submit(move || large).unwrap().join().unwrap(), large);
    assert_eq!(log.events(), [35_000, 9]);
}
