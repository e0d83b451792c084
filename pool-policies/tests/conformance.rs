//! The policies against the conformance kit, and the kit against broken policies.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;
use std::{mem, thread};

use pool_core::testing::{Checker, Rule, Violation, check_policy};
use pool_core::{Decision, Executor, Reason, RejectionPolicy, Saturation, Task, ThreadPool};
use pool_policies::{Abort, Block, CallerRuns, Discard, DiscardOldest, NewThreadRuns, PolicyExt};
use pool_queues::LinkedQueue;

const BRIEFLY: Duration = Duration::from_micros(200);

#[test]
fn javas_policies_conform() -> Result<(), Violation> {
    check_policy(|| Abort)?;
    check_policy(|| CallerRuns)?;
    check_policy(|| Discard)?;
    check_policy(|| DiscardOldest)
}

#[test]
fn block_conforms() -> Result<(), Violation> {
    check_policy(Block::new)?;
    check_policy(|| Block::timeout(BRIEFLY))?;
    check_policy(|| Block::new().exceed_on_deadlock())
}

#[test]
fn new_thread_runs_conforms() -> Result<(), Violation> {
    check_policy(NewThreadRuns::new)?;
    check_policy(|| NewThreadRuns::capped(1))
}

#[cfg(feature = "report")]
#[test]
fn abort_with_report_conforms() -> Result<(), Violation> {
    check_policy(pool_policies::AbortWithReport::new)
}

#[test]
fn a_chain_conforms() -> Result<(), Violation> {
    check_policy(|| {
        let patient = Block::timeout(BRIEFLY).or_else(NewThreadRuns::capped(2));
        patient.or_else(CallerRuns).observe(|_, _| {})
    })
}

#[test]
fn a_policy_may_keep_tasks_or_pass_them_on() -> Result<(), Violation> {
    check_policy(|| {
        let dead_letters = Mutex::new(Vec::new());
        move |task: Task, _: &mut Saturation<'_>| {
            dead_letters.lock().unwrap().push(task);
            Decision::Taken
        }
    })?;
    check_policy(|| {
        let spare = ThreadPool::builder(LinkedQueue::bounded(4))
            .core_size(1)
            .build()
            .unwrap();
        move |task: Task, _: &mut Saturation<'_>| match spare.execute_task(task) {
            Ok(()) => Decision::Taken,
            Err(rejected) => Decision::Reject(rejected.into_task()),
        }
    })
}

#[track_caller]
fn assert_breaks(rule: Rule, detail: &str, outcome: Result<(), Violation>) {
    let violation = outcome.unwrap_err();
    assert_eq!(violation.rule(), rule, "{violation}");
    let message = violation.to_string();
    for part in [&format!("{rule:?}"), &rule.to_string(), detail] {
        assert!(message.contains(part), "{message}");
    }
}

fn check(decide: fn(Task, &mut Saturation<'_>) -> Decision) -> Result<(), Violation> {
    check_policy(move || decide)
}

/// For a policy that is expected to hang.
fn impatiently() -> Checker {
    Checker::new().patience(Duration::from_secs(2))
}

fn hang() -> ! {
    loop {
        thread::park();
    }
}

#[test]
fn a_policy_that_panics_fails() {
    let outcome = check(|task, saturation| {
        assert!(saturation.reason() == Reason::Full, "unexpected");
        Decision::Reject(task)
    });
    assert_breaks(Rule::NeverPanics, "was shut down: unexpected", outcome);
}

#[test]
fn a_policy_that_runs_a_task_and_rejects_another_fails() {
    let outcome = check(|task, _| {
        task.run();
        Decision::Reject(Task::new(|| {}))
    });
    assert_breaks(Rule::GivesBackTheSameTask, "Ran", outcome);
}

#[test]
fn a_policy_that_drops_tasks_after_shutdown_as_javas_do_fails() {
    let outcome = check(|task, saturation| match saturation.reason() {
        Reason::ShutDown => Decision::Taken,
        _ => Decision::RunHere(task),
    });
    assert_breaks(Rule::NoSilentLoss, "dropped", outcome);
}

#[test]
fn a_policy_that_leaks_a_task_fails() {
    let leak = |task: Task, _: &mut Saturation<'_>| {
        mem::forget(task);
        Decision::Taken
    };
    assert_breaks(
        Rule::LeaksNoTask,
        "hung",
        impatiently().check_policy(move || leak),
    );
}

#[test]
fn a_policy_that_waits_through_a_shutdown_fails() {
    let stubborn = |task: Task, saturation: &mut Saturation<'_>| match saturation
        .attempt(Decision::Wait { task, limit: None })
    {
        Ok(()) => Decision::Taken,
        Err(_) => hang(),
    };
    assert_breaks(
        Rule::Returns,
        "was shut down",
        impatiently().check_policy(move || stubborn),
    );
}

#[test]
fn a_policy_that_sleeps_until_there_is_room_fails() {
    let retry = |mut task: Task, saturation: &mut Saturation<'_>| {
        while saturation.reason() != Reason::ShutDown {
            let limit = Some(Duration::ZERO);
            match saturation.attempt(Decision::Wait { task, limit }) {
                Ok(()) => return Decision::Taken,
                Err(back) => task = back,
            }
            thread::sleep(Duration::from_millis(5));
        }
        Decision::Reject(task)
    };
    assert_breaks(
        Rule::SparesTheWorker,
        "hung",
        impatiently().check_policy(move || retry),
    );
}

#[test]
fn a_policy_that_runs_a_task_under_its_lock_fails() {
    let outcome = impatiently().check_policy(|| {
        let lock = Mutex::new(());
        move |task: Task, _: &mut Saturation<'_>| {
            let _held = lock.lock().unwrap();
            task.run();
            Decision::Taken
        }
    });
    assert_breaks(Rule::IsReentrant, "hung", outcome);
}

#[test]
fn a_policy_that_starts_tracking_late_fails() {
    #[derive(Default)]
    struct Late(AtomicBool);

    impl RejectionPolicy for Late {
        fn decide(&self, task: Task, _: &mut Saturation<'_>) -> Decision {
            self.0.store(true, SeqCst);
            Decision::Reject(task)
        }

        fn tracks_tasks(&self) -> bool {
            self.0.load(SeqCst)
        }
    }

    assert_breaks(Rule::TracksSteadily, "changed", check_policy(Late::default));
}
