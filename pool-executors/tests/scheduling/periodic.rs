use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use pool_executors::{Every, JoinError, TaskHandle, builders, cancel, scheduled};
use pool_testkit::{Latch, Probe};

use crate::support::{Gate, HOUR, Log, Rig, secs, start};

/// The start times of a series that is first due at 10 s, where the clock moves by `steps` and the
/// runs take `lengths`, all in seconds.
fn starts(every: Every, lengths: &'static [u64], steps: &[u64]) -> Vec<u64> {
    let (rig, log) = (Rig::new(2), Log::new());
    let (clock, record, mut lengths) = (rig.clock.clone(), log.clone(), lengths.iter());
    let run = move || {
        record.push(clock.elapsed().as_secs());
        clock.advance(secs(lengths.next().copied().unwrap_or(0)));
    };
    rig.scheduler.after(secs(10)).repeat(every, run).unwrap();
    steps.iter().for_each(|step| rig.pass(secs(*step)));
    log.entries()
}

pub(crate) fn each_second() -> Every {
    Every::fixed_rate(secs(1)).unwrap()
}

pub(crate) fn counting(rig: &Rig, probe: &Probe) -> TaskHandle<Infallible> {
    let token = probe.token();
    rig.scheduler
        .after(secs(1))
        .repeat(each_second(), move || token.ran())
        .unwrap()
}

#[test]
fn a_fixed_rate_does_not_drift() {
    let _test = start();
    let every = Every::fixed_rate(secs(10)).unwrap();
    assert_eq!(starts(every, &[3, 3, 3], &[1; 30]), [10, 20, 30]);
    assert_eq!(starts(every, &[], &[14, 6, 9, 1]), [14, 20, 30]);
    assert_eq!(starts(every, &[10], &[10]), [10, 20]);
}

#[test]
fn a_fixed_rate_skips_the_ticks_that_it_missed() {
    let _test = start();
    let every = Every::fixed_rate(secs(10)).unwrap();
    assert_eq!(starts(every, &[], &[55, 4, 1]), [55, 60]);
    assert_eq!(starts(every, &[], &[50, 9, 1]), [50, 60]);
    assert_eq!(starts(every, &[25], &[10, 4, 1]), [10, 40]);
}

#[test]
fn catching_up_runs_once_for_every_tick() {
    let _test = start();
    let every = Every::fixed_rate_catching_up(secs(10)).unwrap();
    assert_eq!(starts(every, &[], &[35, 5]), [35, 35, 35, 40]);
    assert_eq!(starts(every, &[25], &[10, 5]), [10, 35, 35, 40]);
}

#[test]
fn a_fixed_delay_counts_from_the_end_of_a_run() {
    let _test = start();
    let every = Every::fixed_delay(secs(10)).unwrap();
    assert_eq!(starts(every, &[3, 25], &[1; 35]), [10, 23, 58]);
}

#[test]
fn a_zero_period_is_refused_by_name_and_the_longest_runs_once() {
    let _test = start();
    type Make = fn(Duration) -> Result<Every, pool_executors::ConfigError>;
    let kinds: [(Make, &str); 3] = [
        (Every::fixed_rate, "period"),
        (Every::fixed_rate_catching_up, "period"),
        (Every::fixed_delay, "delay"),
    ];
    for (make, setting) in kinds {
        assert_eq!(make(Duration::ZERO).unwrap_err().setting(), setting);
        assert_eq!(
            starts(make(Duration::MAX).unwrap(), &[], &[10, u64::MAX]),
            [10]
        );
    }
}

#[test]
fn runs_never_overlap_and_each_is_counted() {
    let _test = start();
    let (scheduler, inside) = (scheduled(4).unwrap(), Arc::new(AtomicUsize::new(0)));
    let every = Every::fixed_rate_catching_up(Duration::from_nanos(1)).unwrap();
    let mut runs = 0;
    let series = scheduler
        .after(Duration::ZERO)
        .repeat_until(every, move || {
            assert_eq!(inside.fetch_add(1, SeqCst), 0);
            runs += 1;
            inside.fetch_sub(1, SeqCst);
            (runs == 2000).then_some("done")
        });
    assert_eq!(series.unwrap().join().unwrap(), "done");
    assert_eq!(
        (scheduler.pool().stats().completed, scheduler.pending()),
        (2000, 0)
    );
}

#[test]
fn a_series_that_is_always_due_starves_no_other_task() {
    let _test = start();
    let scheduler = scheduled(1).unwrap();
    let every = Every::fixed_rate(Duration::from_nanos(1)).unwrap();
    scheduler
        .after(Duration::ZERO)
        .repeat(every, || ())
        .unwrap();
    let delayed = scheduler
        .after(Duration::from_millis(2))
        .submit(|| 1)
        .unwrap();
    let plain = scheduler.pool().submit(|| 2).unwrap();
    assert_eq!((delayed.join().unwrap(), plain.join().unwrap()), (1, 2));
}

#[test]
fn a_panic_ends_the_series_and_reaches_handle_hooks_and_counter() {
    let _test = start();
    let (log, probe) = (Log::<(String, bool)>::new(), Probe::new());
    let rig = Rig::on(builders::fixed(1).hooks(log.clone()));
    let (token, mut runs) = (probe.token(), 0);
    let series = rig
        .scheduler
        .after(secs(1))
        .name("sync")
        .repeat(each_second(), move || {
            token.ran();
            runs += 1;
            assert!(runs < 2, "disk full");
        });
    (0..5).for_each(|_| rig.pass(secs(1)));
    let Err(JoinError::Panicked(panic)) = series.unwrap().join() else {
        panic!("the handle must have the panic")
    };
    assert_eq!(panic.message(), Some("disk full"));
    assert_eq!(
        log.entries(),
        [("sync".to_owned(), false), ("sync".to_owned(), true)]
    );
    let stats = rig.pool.stats();
    assert_eq!(
        (stats.completed, stats.panicked, probe.counts()),
        (2, 1, (2, 1))
    );
}

#[test]
fn cancel_between_runs_frees_the_captures_at_once() {
    let _test = start();
    let (rig, probe) = (Rig::new(1), Probe::new());
    let series = counting(&rig, &probe);
    rig.pass(secs(1));
    rig.pass(secs(1));
    assert!(!series.is_done());
    assert!(series.canceller().cancel());
    assert_eq!((probe.counts(), rig.scheduler.pending()), ((2, 1), 0));
    rig.pass(HOUR);
    assert!(matches!(series.join(), Err(JoinError::Cancelled)));
    assert_eq!(probe.counts(), (2, 1));
}

#[test]
fn cancel_signals_the_run_in_progress_and_its_end_can_be_waited_for() {
    let _test = start();
    let (rig, probe, started) = (Rig::new(1), Probe::new(), Latch::new(1));
    let (token, arrive) = (probe.token(), started.clone());
    let run = move || {
        arrive.count_down();
        cancel::sleep(HOUR).unwrap_err();
        token.ran();
    };
    let mut series = rig
        .scheduler
        .after(Duration::ZERO)
        .repeat(each_second(), run)
        .unwrap();
    started.wait();
    assert!(series.cancel() && series.is_done());
    series.wait_for_exit().unwrap();
    assert_eq!(probe.counts(), (1, 1));
    rig.pass(HOUR);
    assert_eq!((probe.counts(), rig.scheduler.pending()), ((1, 1), 0));
}

#[test]
fn cancel_racing_with_runs_always_ends_the_series() {
    let _test = start();
    let scheduler = scheduled(2).unwrap();
    let every = Every::fixed_delay(Duration::from_nanos(1)).unwrap();
    for round in 0..300 {
        let probe = Probe::new();
        let token = probe.token();
        let mut series = scheduler
            .after(Duration::ZERO)
            .repeat(every, move || token.ran())
            .unwrap();
        while probe.counts().0 < round % 4 {
            std::thread::yield_now();
        }
        assert!(series.cancel());
        series.wait_for_exit().unwrap();
        assert_eq!((probe.counts().1, scheduler.pending()), (1, 0));
    }
}

#[test]
fn a_deadline_ends_the_series_between_runs_or_during_one() {
    let _test = start();
    let (scheduler, every) = (scheduled(1).unwrap(), Every::fixed_rate(HOUR).unwrap());
    for length in [Duration::ZERO, HOUR] {
        let plan = scheduler
            .after(Duration::ZERO)
            .deadline(Instant::now() + Duration::from_millis(30));
        let series = plan
            .repeat(every, move || _ = cancel::sleep(length))
            .unwrap();
        assert!(matches!(series.join(), Err(JoinError::Expired)));
        assert_eq!(scheduler.pending(), 0);
    }
}

#[test]
fn a_series_outlives_its_handle_and_its_scheduler() {
    let _test = start();
    let (rig, probe) = (Rig::new(1), Probe::new());
    drop(counting(&rig, &probe));
    let Rig { pool, clock, .. } = { rig };
    for _ in 0..3 {
        clock.advance(secs(1));
        pool.wait_idle();
    }
    assert_eq!(probe.counts(), (3, 0));
}

#[test]
fn the_only_worker_gets_an_error_for_joining_a_series() {
    let _test = start();
    let rig = Rig::new(1);
    let series = counting(&rig, &Probe::new());
    let joined = rig
        .pool
        .submit(move || series.join())
        .unwrap()
        .join()
        .unwrap();
    assert!(matches!(joined, Err(JoinError::Deadlock(_))));
}

#[test]
fn a_slow_series_holds_up_no_other() {
    let _test = start();
    let rig = Rig::new(2);
    let _gate = Gate::new(|task| {
        rig.scheduler
            .after(Duration::ZERO)
            .repeat(each_second(), task)
    });
    let other = rig
        .scheduler
        .after(secs(5))
        .repeat_until(each_second(), || Some(1))
        .unwrap();
    rig.clock.advance(secs(5));
    assert_eq!(other.join().unwrap(), 1);
}
