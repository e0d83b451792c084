//! A submitter that is held up just as it queues its task, while the pool changes under it.

use std::sync::{Arc, Mutex};

use pool_executors::queues::LinkedQueue;
use pool_executors::*;
use pool_testkit::{PATIENCE, Probe, eventually, watchdog};

use crate::support::*;

#[derive(Clone, Copy, PartialEq)]
enum Moment {
    BeforeOffer,
    AfterOffer,
}

/// Runs an interruption in one `offer`, as if the scheduler had preempted the submitter there.
struct Preempted {
    queue: LinkedQueue,
    moment: Moment,
    interruption: Arc<Mutex<Option<OnDrop>>>,
}

impl Preempted {
    fn pass(&self, moment: Moment) {
        if moment == self.moment {
            let interruption = self.interruption.lock().unwrap().take();
            drop(interruption);
        }
    }
}

impl WorkQueue for Preempted {
    fn offer(&self, task: Task) -> Result<(), Task> {
        self.pass(Moment::BeforeOffer);
        let outcome = self.queue.offer(task);
        self.pass(Moment::AfterOffer);
        outcome
    }

    fn poll(&self) -> Option<Task> {
        self.queue.poll()
    }

    fn close(&self) {
        self.queue.close();
    }

    fn len(&self) -> usize {
        self.queue.len()
    }

    fn capacity(&self) -> Option<usize> {
        None
    }
}

/// Submits to a pool with one sleeping worker, and has `meanwhile` happen at that moment. Returns
/// what the task's handle says without a further submit, and the task's runs and drops.
fn submit_during(
    moment: Moment,
    meanwhile: fn(&ThreadPool),
) -> (Result<Result<(), JoinError>, Reason>, (usize, usize)) {
    let interruption = Arc::default();
    let queue = Preempted {
        queue: LinkedQueue::unbounded(),
        moment,
        interruption: Arc::clone(&interruption),
    };
    let pool = Arc::new(ThreadPool::builder(queue).core_size(1).build().unwrap());
    pool.prestart(1).unwrap();
    pool.wait_idle();
    let (own, probe) = (Arc::clone(&pool), Probe::new());
    *interruption.lock().unwrap() = Some(OnDrop::new(move || meanwhile(&own)));
    let submitted = pool.submit(probe.task()).map_err(|it| it.reason());
    let outcome = submitted.map(|task| task.join_timeout(PATIENCE).expect("it is stranded"));
    assert!(interruption.lock().unwrap().is_none());
    finish(&pool);
    (outcome, probe.counts())
}

fn retire_the_worker(pool: &ThreadPool) {
    pool.tune(|it| (it.core_size, it.keep_alive) = (0, MS))
        .unwrap();
    eventually(|| pool.workers().is_empty());
}

#[test]
fn a_task_queued_just_after_the_last_worker_retired_gets_a_new_one() {
    let _watchdog = watchdog();
    let outcome = submit_during(Moment::BeforeOffer, retire_the_worker);
    assert!(matches!(outcome, (Ok(Ok(())), (1, 1))), "{outcome:?}");
}

#[test]
fn such_a_task_runs_even_if_no_thread_can_start() {
    let _watchdog = watchdog();
    let outcome = submit_during(Moment::BeforeOffer, |pool| {
        retire_the_worker(pool);
        let factory = Flaky::default();
        factory.set_failing(true);
        pool.set_thread_factory(factory);
    });
    assert!(matches!(outcome, (Ok(Ok(())), (1, 1))), "{outcome:?}");
}

#[test]
fn a_task_offered_just_after_termination_is_handed_back() {
    let _watchdog = watchdog();
    let outcome = submit_during(Moment::BeforeOffer, finish);
    assert!(
        matches!(outcome, (Err(Reason::ShutDown), (0, 1))),
        "{outcome:?}"
    );
}

#[test]
fn a_task_queued_just_before_shutdown_runs_although_no_worker_was_told_of_it() {
    let _watchdog = watchdog();
    let outcome = submit_during(Moment::AfterOffer, finish);
    assert!(matches!(outcome, (Ok(Ok(())), (1, 1))), "{outcome:?}");
}

#[test]
fn a_task_queued_just_before_shutdown_now_is_settled_once() {
    let _watchdog = watchdog();
    let outcome = submit_during(Moment::AfterOffer, |pool| {
        assert!(pool.shutdown_now().is_empty())
    });
    // The worker may not have been quite asleep yet.
    let is_one_fate = matches!(
        outcome,
        (Ok(Err(JoinError::ShutDown)), (0, 1)) | (Ok(Ok(())), (1, 1))
    );
    assert!(is_one_fate, "{outcome:?}");
}
