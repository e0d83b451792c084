use std::error::Error;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use pool_executors::{
    Hooks, JoinError, Outcome, Reason, Scheduler, TaskInfo, Wants, builders, cancel, fixed,
    scheduled,
};
use pool_testkit::{Latch, Probe, eventually};

use crate::support::{Gate, HOUR, Log, NoThreads, Rig, every_pool, secs, start};

const MOMENT: Duration = Duration::from_millis(5);

#[test]
fn a_task_runs_when_due_and_not_a_nanosecond_before() {
    let _test = start();
    let rig = Rig::new(2);
    let task = rig.scheduler.after(HOUR).submit(|| 42).unwrap();
    rig.pass(HOUR - Duration::from_nanos(1));
    assert!(!task.is_done());
    assert_eq!(rig.scheduler.pending(), 1);
    rig.pass(Duration::from_nanos(1));
    assert!(task.is_done());
    assert_eq!(task.join().unwrap(), 42);
    assert_eq!(
        (rig.scheduler.pending(), rig.pool.stats().completed),
        (0, 1)
    );
}

#[test]
fn nothing_starts_early_on_the_real_clock() {
    let _test = start();
    let scheduler = scheduled(2).unwrap();
    let begin = Instant::now();
    let tasks: Vec<_> = (0..500u64)
        .map(|index| begin + Duration::from_micros(index * 7919 % 20_000))
        .map(|due| (due, scheduler.at(due).submit(Instant::now).unwrap()))
        .collect();
    for (due, task) in tasks {
        assert!(task.join().unwrap() >= due);
    }
}

#[test]
fn tasks_run_by_time_and_then_by_submission() {
    let _test = start();
    let (rig, log) = (Rig::new(1), Log::new());
    let mut expected: Vec<(u64, u64)> = (0..1000)
        .map(|index| (1 + index * 37 % 11, index))
        .collect();
    for entry in &expected {
        rig.scheduler
            .after(secs(entry.0))
            .execute(log.task(*entry))
            .unwrap();
    }
    rig.pass(secs(4));
    rig.pass(secs(20));
    expected.sort_unstable();
    assert_eq!(log.entries(), expected);
}

#[test]
fn priority_orders_the_tasks_that_are_due() {
    let _test = start();
    let (rig, log) = (Rig::new(1), Log::new());
    for (delay, priority) in [(1, -1), (2, 0), (3, 5), (60, 9)] {
        let plan = rig.scheduler.after(secs(delay)).priority(priority);
        plan.execute(log.task(priority)).unwrap();
    }
    rig.pass(secs(3));
    assert_eq!(log.entries(), [5, 0, -1]);
}

#[test]
fn no_delay_and_a_time_in_the_past_mean_now() {
    let _test = start();
    let (rig, log) = (Rig::new(1), Log::new());
    let past = rig.clock.now();
    rig.pass(HOUR);
    rig.scheduler
        .after(Duration::ZERO)
        .execute(log.task(1))
        .unwrap();
    rig.scheduler.at(past).execute(log.task(2)).unwrap();
    rig.scheduler
        .at(rig.clock.now() + secs(1))
        .execute(log.task(3))
        .unwrap();
    rig.pool.wait_idle();
    assert_eq!(log.entries(), [1, 2]);
}

#[test]
fn an_earlier_task_wakes_a_timer_that_sleeps_for_a_later_one() {
    let _test = start();
    for far in [HOUR, secs(u64::MAX / 4), Duration::MAX] {
        let scheduler = scheduled(1).unwrap();
        let late = scheduler
            .after(far)
            .timeout(Duration::MAX)
            .submit(|| ())
            .unwrap();
        for _ in 0..2 {
            scheduler
                .after(MOMENT)
                .submit(|| ())
                .unwrap()
                .join()
                .unwrap();
        }
        assert!(late.cancel());
    }
}

#[test]
fn the_longest_delay_never_comes() {
    let _test = start();
    let rig = Rig::new(1);
    let never = rig.scheduler.after(Duration::MAX).submit(|| ()).unwrap();
    let century = rig
        .scheduler
        .after(HOUR * 24 * 36_500)
        .submit(|| ())
        .unwrap();
    rig.pass(Duration::MAX);
    rig.pass(Duration::MAX);
    assert!(century.is_done() && !never.is_done());
    assert!(rig.clock.now() > Instant::now());
}

#[test]
fn cancel_frees_the_entry_and_its_captures_whether_due_or_not() {
    let _test = start();
    let (rig, probe) = (Rig::new(1), Probe::new());
    let gate = Gate::on(&rig.pool);
    let tasks = [secs(1), HOUR].map(|delay| {
        let plan = rig.scheduler.after(delay).priority(3);
        plan.submit(probe.task()).unwrap()
    });
    rig.clock.advance(secs(1));
    for (done, task) in tasks.into_iter().enumerate() {
        assert!(task.cancel());
        assert_eq!(
            (probe.counts(), rig.scheduler.pending()),
            ((0, done + 1), 1 - done)
        );
        assert!(matches!(task.join(), Err(JoinError::Cancelled)));
    }
    drop(gate);
    rig.pass(HOUR);
    assert_eq!(probe.counts(), (0, 2));
}

#[test]
fn cancel_racing_with_the_timer_gives_each_task_one_fate() {
    let _test = start();
    let (scheduler, probe) = (scheduled(2).unwrap(), Probe::new());
    let tasks: Vec<_> = (0..5000)
        .map(|index| {
            scheduler
                .after(Duration::from_micros(index))
                .submit(probe.task())
                .unwrap()
        })
        .collect();
    for (index, mut task) in tasks.into_iter().enumerate() {
        let is_cancelled = index % 2 == 0 && task.cancel();
        task.wait_for_exit().unwrap();
        assert_eq!(task.join().is_err(), is_cancelled);
    }
    let (runs, drops) = probe.counts();
    assert!(runs >= 2500);
    assert_eq!((drops, scheduler.pending()), (5000, 0));
}

#[test]
fn a_deadline_frees_a_waiting_task_and_signals_a_running_one() {
    let _test = start();
    let (scheduler, probe) = (scheduled(1).unwrap(), Probe::new());
    let plan = scheduler.after(HOUR).deadline(Instant::now() + MOMENT);
    assert!(matches!(
        plan.submit(probe.task()).unwrap().join(),
        Err(JoinError::Expired)
    ));
    assert_eq!((probe.counts(), scheduler.pending()), ((0, 1), 0));

    // On a busy machine the deadline can come before the start.
    eventually(|| {
        let plan = scheduler.after(MOMENT).timeout(MOMENT * 4);
        let outcome = plan.submit(|| cancel::sleep(HOUR)).unwrap().join();
        matches!(outcome, Ok(Err(cancel::Cancelled)))
    });
}

#[test]
fn a_timeout_counts_from_when_the_task_is_due() {
    let _test = start();
    let scheduler = scheduled(1).unwrap();
    let earliest = Instant::now() + HOUR + secs(1);
    let task = scheduler
        .after(HOUR)
        .timeout(secs(1))
        .submit(|| ())
        .unwrap();
    assert!(task.info().deadline().unwrap() >= earliest);
    assert_eq!(task.info().site().file(), file!());
}

#[test]
fn a_panic_reaches_the_hooks_and_the_counter_without_a_handle() {
    let _test = start();
    let log = Log::<(String, bool)>::new();
    let rig = Rig::on(builders::fixed(1).hooks(log.clone()));
    rig.scheduler
        .after(secs(1))
        .name("bad")
        .execute(|| panic!("boom"))
        .unwrap();
    rig.pass(secs(1));
    assert_eq!(log.entries(), [("bad".to_owned(), true)]);
    assert_eq!(rig.pool.stats().panicked, 1);
}

#[test]
fn the_delay_is_no_part_of_the_queue_wait() {
    struct Waits(mpsc::Sender<Duration>);
    impl Hooks for Waits {
        fn after(&self, _: &TaskInfo, outcome: &Outcome<'_>) {
            self.0.send(outcome.queue_wait.unwrap()).unwrap();
        }
        fn wants(&self) -> Wants {
            Wants {
                times: true,
                context: false,
            }
        }
    }
    let _test = start();
    let (sender, waits) = mpsc::channel();
    let pool = builders::fixed(1).hooks(Waits(sender)).build().unwrap();
    let begin = Instant::now();
    Scheduler::new(&pool)
        .after(MOMENT * 4)
        .execute(|| ())
        .unwrap();
    assert!(waits.recv().unwrap() + MOMENT * 4 <= begin.elapsed());
}

#[test]
fn tasks_due_together_run_side_by_side() {
    let _test = start();
    for builder in [builders::fixed(4), builders::cached()] {
        let (rig, meeting) = (Rig::on(builder), Latch::new(4));
        for meeting in [(); 4].map(|()| meeting.clone()) {
            let meet = move || {
                meeting.count_down();
                meeting.wait();
            };
            rig.scheduler.after(secs(1)).execute(meet).unwrap();
        }
        rig.pass(secs(1));
        assert!(meeting.is_open());
    }
}

#[test]
fn no_queue_or_policy_loses_a_due_task() {
    let _test = start();
    for builder in every_pool() {
        let (rig, probe) = (Rig::on(builder), Probe::new());
        for index in 0..200 {
            rig.scheduler
                .after(secs(index % 3))
                .execute(probe.task())
                .unwrap();
            rig.clock.advance(secs(1));
            let _ = rig.pool.execute(|| ());
        }
        rig.pass(secs(2));
        assert_eq!(probe.counts(), (200, 200));
    }
}

#[test]
fn a_task_comes_due_after_every_worker_has_retired() {
    let _test = start();
    let rig = Rig::on(builders::cached().keep_alive(Duration::ZERO));
    let task = rig.scheduler.after(HOUR).submit(|| 1).unwrap();
    eventually(|| rig.pool.stats().pool_size == 0);
    rig.clock.advance(HOUR);
    assert_eq!(task.join().unwrap(), 1);
}

#[test]
fn the_only_worker_can_join_a_delayed_task_and_not_early() {
    let _test = start();
    let pool = fixed(1).unwrap();
    let scheduler = Scheduler::new(&pool);
    let due = Instant::now() + MOMENT * 4;
    let parent = move || {
        scheduler
            .at(due)
            .submit(Instant::now)
            .unwrap()
            .join()
            .unwrap()
    };
    assert!(pool.submit(parent).unwrap().join().unwrap() >= due);

    let rig = Rig::new(1);
    let (scheduler, clock) = (rig.scheduler.clone(), rig.clock.clone());
    let parent = move || {
        scheduler
            .after(HOUR)
            .submit(move || clock.elapsed())
            .unwrap()
            .join()
    };
    let parent = rig.pool.submit(parent).unwrap();
    eventually(|| rig.scheduler.pending() == 1);
    rig.clock.advance(HOUR);
    assert_eq!(parent.join().unwrap().unwrap(), HOUR);
}

#[test]
fn without_a_thread_the_task_is_given_back() {
    let _test = start();
    let (rig, probe) = (
        Rig::on(builders::fixed(1).thread_factory(NoThreads)),
        Probe::new(),
    );
    let rejected = rig
        .scheduler
        .after(secs(1))
        .execute(probe.task())
        .unwrap_err();
    assert_eq!(rejected.reason(), Reason::NoThread);
    assert_eq!(rejected.source().unwrap().to_string(), "out of threads");
    rejected.into_task().run();
    assert_eq!((probe.counts(), rig.scheduler.pending()), ((1, 1), 0));
}

#[test]
fn a_delayed_task_can_be_awaited() {
    let _test = start();
    let scheduler = scheduled(1).unwrap();
    let task = scheduler.after(MOMENT).submit(|| 7).unwrap();
    assert_eq!(futures_lite::future::block_on(task).unwrap(), 7);
}

#[cfg(target_os = "linux")]
#[test]
fn its_threads_sleep_until_something_is_due() {
    fn switches() -> Vec<String> {
        let threads = std::fs::read_dir("/proc/self/task").unwrap().flatten();
        (threads.filter_map(|thread| std::fs::read_to_string(thread.path().join("status")).ok()))
            .filter(|status| status.starts_with("Name:\tdormant"))
            .filter_map(|status| Some(status[status.find("voluntary_ctxt")?..].to_owned()))
            .collect()
    }
    let _test = start();
    let pool = builders::fixed(1).name("dormant").build().unwrap();
    Scheduler::new(&pool).after(HOUR).execute(|| ()).unwrap();
    eventually(|| {
        let before = switches();
        std::thread::sleep(Duration::from_millis(300));
        before.len() == 2 && before == switches()
    });
}
