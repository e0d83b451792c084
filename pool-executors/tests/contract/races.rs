//! Narrow windows, tried many times.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use pool_executors::*;
use pool_testkit::{Latch, PATIENCE, Probe, watchdog};

use crate::support::*;

/// Shares `rounds` between threads, for rounds that mostly sleep.
fn in_parallel(rounds: usize, threads: usize, share: impl Fn(usize) + Sync) {
    thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| share(rounds / threads));
        }
    });
}

#[test]
fn a_burst_grows_a_cached_pool_that_has_one_idle_worker() {
    let _watchdog = watchdog();
    in_parallel(10_000, 8, |rounds| {
        let builder = builders::cached().core_size(1).keep_alive(Duration::ZERO);
        let pool = builder.build().unwrap();
        for _ in 0..rounds {
            let all = Latch::new(4);
            (0..4).for_each(|_| pool.execute(meet(&all)).unwrap());
            pool.wait_idle();
            assert!(all.is_open());
        }
    });
}

#[test]
fn a_task_submitted_as_the_last_worker_retires_runs_without_another_submit() {
    let _watchdog = watchdog();
    for queue in Queue::ALL {
        in_parallel(2500, 10, |rounds| {
            let pool = queue.pool(0, 1, 1).keep_alive(MS).build().unwrap();
            for round in 0..rounds as u64 {
                let task = pool.submit(move || round).unwrap();
                assert_eq!(task.join_timeout(PATIENCE).unwrap().unwrap(), round);
                thread::sleep(Duration::from_micros(800 + round * 37 % 400));
            }
        });
    }
}

#[test]
fn a_submit_that_follows_a_join_is_never_refused_by_a_hand_off_pool() {
    let _watchdog = watchdog();
    for (keep_alive, rounds) in [(HOUR, 100_000), (Duration::ZERO, 4000)] {
        in_parallel(rounds, 4, |rounds| {
            let builder = Queue::Synchronous.pool(0, 1, 0).keep_alive(keep_alive);
            let pool = builder.build().unwrap();
            for round in 0..rounds {
                assert_eq!(pool.submit(move || round).unwrap().join().unwrap(), round);
            }
            pool.shutdown();
            assert_eq!(reason(pool.submit(|| {})), Reason::ShutDown);
        });
    }
}

/// Four submitters, one of which calls `stop` part of the way through.
fn race_submitters_against(stop: fn(&ThreadPool)) {
    const EACH: usize = 6;

    let submitters = fixed(4).unwrap();
    let pairs: Vec<_> = pairs().collect();
    for (round, &(queue, policy)) in pairs.iter().cycle().take(1000).enumerate() {
        let growth = [Growth::QueueFirst, Growth::ThreadsFirst][round / pairs.len() % 2];
        let builder = queue.pool(round % 2, 2, 2).growth(growth);
        let pool = Arc::new(builder.policy(policy.make()).build().unwrap());
        let (probe, submits) = (Probe::new(), Arc::new(AtomicUsize::new(0)));
        let stop_at = round * 7 % (4 * EACH);
        let submitter = || {
            let (pool, probe, submits) = (Arc::clone(&pool), probe.clone(), Arc::clone(&submits));
            move || {
                let submit = |()| {
                    if submits.fetch_add(1, SeqCst) == stop_at {
                        stop(&pool);
                    }
                    let (count, own) = (probe.task(), pool.handle());
                    pool.submit(move || {
                        count();
                        own.state()
                    })
                };
                [(); EACH].map(submit)
            }
        };
        let racers = [(); 4].map(|()| submitters.submit(submitter()).unwrap());
        let outcomes = racers.map(|it| it.join().unwrap());
        finish(&pool);

        let (mut ran, mut discarded, mut rejected) = (0, 0, 0);
        for outcome in outcomes.into_iter().flatten() {
            match outcome.map(|task| task.join_timeout(Duration::ZERO).expect("unsettled")) {
                Ok(Ok(state)) if state < RunState::Tidying => ran += 1,
                Ok(Err(JoinError::Discarded)) => discarded += 1,
                Ok(Err(JoinError::ShutDown)) => {}
                Err(_) => rejected += 1,
                other => panic!("{queue:?} {policy:?}: {other:?}"),
            }
        }
        let stats = pool.stats();
        assert_eq!(
            probe.counts(),
            (ran as usize, 4 * EACH),
            "{queue:?} {policy:?}"
        );
        assert_eq!(stats.completed + stats.ran_on_caller, ran);
        assert_eq!((stats.discarded, stats.rejected), (discarded, rejected));
    }
}

#[test]
fn each_task_that_races_shutdown_has_one_fate_before_termination() {
    let _watchdog = watchdog();
    race_submitters_against(ThreadPool::shutdown);
}

#[test]
fn each_task_that_races_shutdown_now_has_one_fate_before_termination() {
    let _watchdog = watchdog();
    // A submitter holds each handle from before the task is queued, so none is returned.
    race_submitters_against(|pool| assert!(pool.shutdown_now().is_empty()));
}

#[test]
fn blocked_submitters_lose_no_wake_up_while_the_pool_is_resized() {
    let _watchdog = watchdog();
    for queue in Queue::ALL {
        for growth in [Growth::QueueFirst, Growth::ThreadsFirst] {
            let builder = queue
                .pool(1, 2, 1)
                .growth(growth)
                .keep_alive(Duration::ZERO);
            let pool = builder.policy(Policy::Block.make()).build().unwrap();
            let probe = Probe::new();
            in_parallel(2000, 4, |rounds| {
                for round in 0..rounds {
                    pool.execute(probe.task()).unwrap();
                    if round % 16 == 0 {
                        pool.resize(round % 3, 1 + round % 3).unwrap();
                    }
                }
            });
            pool.wait_idle();
            assert_eq!(probe.counts(), (2000, 2000));
            assert!(pool.stats().largest_pool_size <= 3);
        }
    }
}

#[test]
fn a_hand_off_worker_is_free_by_the_time_a_hooked_or_panicking_task_is_joined() {
    struct Slow;

    impl Hooks for Slow {
        fn after(&self, _: &TaskInfo, _: &Outcome<'_>) {
            thread::yield_now();
        }
    }

    let _watchdog = watchdog();
    let pool = Queue::Synchronous
        .pool(0, 1, 0)
        .hooks(Slow)
        .build()
        .unwrap();
    for round in 0..500 {
        let slow_to_drop = OnDrop::new(thread::yield_now);
        let task = pool.submit(move || {
            let _owned = &slow_to_drop;
            (round % 2 == 1).then(fail);
        });
        assert_eq!(task.unwrap().join().is_err(), round % 2 == 1);
    }
}
