use std::thread;
use std::time::Duration;

use pool_executors::{
    JoinError, Keep, Lanes, Reason, RunState, Scheduler, cancel, fixed, scheduled,
};
use pool_testkit::{Latch, PATIENCE, Probe, eventually};

use crate::periodic::{counting, each_second};
use crate::support::{Gate, HOUR, Log, Rig, every_pool, secs, start};

#[test]
fn shutdown_keeps_what_was_chosen() {
    let _test = start();
    let choices = [
        (None, true, false),
        (Some(Keep::Nothing), false, false),
        (Some(Keep::Delayed), true, false),
        (Some(Keep::Periodic), false, true),
        (Some(Keep::Everything), true, true),
    ];
    for (keep, keeps_delayed, keeps_periodic) in choices {
        let (rig, once, often) = (Rig::new(2), Probe::new(), Probe::new());
        keep.into_iter()
            .for_each(|keep| rig.scheduler.keep_after_shutdown(keep));
        let delayed = rig.scheduler.after(secs(1)).submit(once.task()).unwrap();
        let series = counting(&rig, &often);
        rig.pool.shutdown();
        assert_eq!(
            (delayed.is_done(), series.is_done()),
            (!keeps_delayed, !keeps_periodic)
        );
        eventually(|| rig.pool.stats().pool_size == 0);
        if keeps_delayed || keeps_periodic {
            assert_eq!(rig.pool.state(), RunState::Shutdown);
        }
        rig.clock.advance(secs(1));
        if keeps_periodic {
            eventually(|| {
                rig.clock.advance(secs(1));
                often.counts().0 >= 3
            });
            assert!(series.cancel());
        } else {
            assert!(matches!(series.join(), Err(JoinError::ShutDown)));
        }
        assert!(rig.pool.await_termination(PATIENCE));
        assert_eq!(once.counts(), (usize::from(keeps_delayed), 1));
        assert_eq!(
            matches!(delayed.join(), Err(JoinError::ShutDown)),
            !keeps_delayed
        );
    }
}

#[test]
fn a_kept_task_runs_on_the_real_clock_before_termination() {
    let _test = start();
    let (scheduler, probe) = (scheduled(1).unwrap(), Probe::new());
    scheduler
        .after(Duration::from_millis(30))
        .execute(probe.task())
        .unwrap();
    scheduler.pool().shutdown();
    assert!(scheduler.pool().await_termination(PATIENCE));
    assert_eq!(probe.counts(), (1, 1));
}

#[test]
fn the_pool_terminates_as_soon_as_the_last_kept_task_goes() {
    let _test = start();
    for by_cancel in [true, false] {
        let scheduler = scheduled(1).unwrap();
        let task = scheduler.after(HOUR).submit(|| ()).unwrap();
        scheduler.pool().shutdown();
        assert!(!scheduler.pool().await_termination(Duration::from_millis(5)));
        match by_cancel {
            true => assert!(task.cancel()),
            false => scheduler.keep_after_shutdown(Keep::Nothing),
        }
        assert!(task.is_done() && scheduler.pool().await_termination(PATIENCE));
    }
}

#[test]
fn a_due_task_runs_but_a_due_series_ends() {
    let _test = start();
    let (rig, probe) = (Rig::new(1), Probe::new());
    rig.scheduler.keep_after_shutdown(Keep::Nothing);
    let gate = Gate::on(&rig.pool);
    let (delayed, series) = (
        rig.scheduler.after(secs(1)).submit(|| 1),
        counting(&rig, &probe),
    );
    rig.clock.advance(secs(1));
    rig.pool.shutdown();
    assert!(matches!(series.join(), Err(JoinError::ShutDown)));
    drop(gate);
    assert_eq!(
        (delayed.unwrap().join().unwrap(), probe.counts()),
        (1, (0, 1))
    );
}

#[test]
fn a_periodic_run_in_progress_finishes_first() {
    let _test = start();
    let rig = Rig::new(1);
    let plan = rig.scheduler.after(Duration::ZERO);
    let (gate, series) = Gate::with_result(|task| plan.repeat(each_second(), task).unwrap());
    rig.pool.shutdown();
    assert!(!series.is_done());
    drop(gate);
    assert!(matches!(series.join(), Err(JoinError::ShutDown)));
    assert!(rig.pool.await_termination(PATIENCE));
}

#[test]
fn dropping_the_pool_cancels_what_is_not_yet_due() {
    let _test = start();
    for shuts_down_first in [false, true] {
        let (scheduler, probe) = (scheduled(1).unwrap(), Probe::new());
        scheduler.keep_after_shutdown(Keep::Everything);
        let later = scheduler.after(HOUR).submit(probe.task()).unwrap();
        let series = scheduler
            .after(Duration::ZERO)
            .repeat(each_second(), || ())
            .unwrap();
        scheduler
            .after(Duration::ZERO)
            .execute(probe.task())
            .unwrap();
        if shuts_down_first {
            scheduler.pool().shutdown();
        }
        drop(scheduler);
        assert_eq!(probe.counts(), (1, 2));
        assert!(matches!(later.join(), Err(JoinError::ShutDown)));
        assert!(matches!(series.join(), Err(JoinError::ShutDown)));
    }
}

#[test]
fn shutdown_now_settles_timers_and_returns_those_without_a_handle() {
    let _test = start();
    let (rig, log) = (Rig::new(1), Log::new());
    let _gate = Gate::on(&rig.pool);
    for delay in [30, 1, 20] {
        rig.scheduler
            .after(secs(delay))
            .execute(log.task(delay))
            .unwrap();
    }
    let handle = rig.scheduler.after(HOUR).submit(log.task(0)).unwrap();
    drop(counting(&rig, &Probe::new()));
    rig.clock.advance(secs(1));
    let unrun = rig.pool.shutdown_now();
    assert!(matches!(handle.join(), Err(JoinError::ShutDown)));
    assert_eq!((unrun.len(), rig.scheduler.pending()), (3, 0));
    unrun.into_iter().for_each(|task| task.run());
    assert_eq!(log.entries(), [1, 20, 30]);
}

#[test]
fn after_shutdown_every_task_is_given_back() {
    let _test = start();
    let (rig, probe) = (Rig::new(1), Probe::new());
    let (lanes, token) = (Lanes::new(&rig.pool), probe.token());
    rig.pool.shutdown();
    let rejections = [
        rig.scheduler.after(HOUR).execute(probe.task()).unwrap_err(),
        rig.scheduler
            .after(HOUR)
            .timeout(HOUR)
            .submit(probe.task())
            .unwrap_err(),
        rig.scheduler
            .after(HOUR)
            .repeat(each_second(), move || token.ran())
            .unwrap_err(),
        Scheduler::new(&rig.pool)
            .after(HOUR)
            .execute(probe.task())
            .unwrap_err(),
        lanes.execute(1, probe.task()).unwrap_err(),
    ];
    assert_eq!((probe.counts(), rig.pool.stats().rejected), ((0, 0), 5));
    for rejected in rejections {
        assert_eq!(rejected.reason(), Reason::ShutDown);
        rejected.into_task().run();
    }
    assert_eq!(probe.counts(), (5, 5));
}

#[test]
fn dropping_the_pool_finishes_the_lanes_in_order() {
    let _test = start();
    let (pool, log) = (fixed(2).unwrap(), Log::new());
    let lanes = Lanes::new(&pool);
    let gate = Gate::new(|task| lanes.execute(0, task).unwrap());
    (0..1000).for_each(|index| lanes.execute(0, log.task(index)).unwrap());
    drop(lanes);
    pool.shutdown();
    drop(gate);
    drop(pool);
    assert_eq!(log.entries(), Vec::from_iter(0..1000));
}

#[test]
fn shutdown_now_settles_the_lanes_at_once_and_signals_their_tasks() {
    let _test = start();
    let (pool, log, started) = (fixed(2).unwrap(), Log::new(), Latch::new(1));
    let (lanes, arrive) = (Lanes::new(&pool), started.clone());
    let _gate = Gate::new(|task| lanes.execute("stuck", task).unwrap());
    let sleeper = lanes.submit("asleep", move || {
        arrive.count_down();
        cancel::sleep(HOUR)
    });
    started.wait();
    let keys = ["stuck", "asleep", "waiting"];
    let handles = keys.map(|key| lanes.submit(key, log.task((key, 0))).unwrap());
    let plain: Vec<_> = keys
        .into_iter()
        .flat_map(|key| [(key, 1), (key, 2)])
        .collect();
    plain
        .iter()
        .for_each(|entry| lanes.execute(entry.0, log.task(*entry)).unwrap());
    let unrun = pool.shutdown_now();
    for handle in handles {
        assert!(handle.is_done() && matches!(handle.join(), Err(JoinError::ShutDown)));
    }
    assert!(sleeper.unwrap().join().unwrap().is_err());
    unrun.into_iter().for_each(|task| task.run());
    assert_eq!((log.entries(), lanes.pending()), (plain, 0));
}

#[test]
fn shutdown_now_returns_the_tasks_of_lanes_that_were_dropped() {
    let _test = start();
    let pool = fixed(1).unwrap();
    let _gate = Gate::on(&pool);
    Lanes::new(&pool).execute(1, || ()).unwrap();
    assert_eq!(pool.shutdown_now().len(), 1);
}

#[test]
fn submits_that_race_with_shutdown_have_one_fate() {
    let _test = start();
    for (round, builder) in (0..4).flat_map(|_| every_pool()).enumerate() {
        let (pool, probe) = (builder.build().unwrap(), Probe::new());
        let (lanes, scheduler) = (Lanes::bounded(&pool, 4, 8).unwrap(), Scheduler::new(&pool));
        let (accepted, returned) = thread::scope(|scope| {
            let to_lanes = scope.spawn(|| {
                (0..)
                    .take_while(|n| lanes.execute(n % 3, probe.task()).is_ok())
                    .count()
            });
            let to_timers = scope.spawn(|| {
                let delays = (0..2000).map(|n| Duration::from_micros(n % 3 * 50));
                delays
                    .filter(|delay| scheduler.after(*delay).execute(probe.task()).is_ok())
                    .count()
            });
            eventually(|| probe.counts().0 > round % 20);
            let returned = match round % 7 < 3 {
                true => pool.shutdown_now().len(),
                false => 0,
            };
            pool.shutdown();
            (
                to_lanes.join().unwrap() + to_timers.join().unwrap(),
                returned,
            )
        });
        assert!(pool.await_termination(PATIENCE));
        assert_eq!(probe.counts().0 + returned, accepted);
    }
}
