//! What deadlines and priorities leave behind once their tasks have gone.

use std::thread;
use std::time::Instant;

use pool_executors::queues::PriorityQueue;
use pool_executors::{JoinError, Reason, TaskHandle, ThreadPool};
use pool_testkit::{Latch, PATIENCE, live_bytes};

use crate::support::*;

/// The size of a name, which lives as long as its task's cell does.
const NAME: usize = 256 << 10;

/// Says that its destructor has begun, and keeps that from ending.
struct SlowDrop {
    begun: Latch,
    may_end: Latch,
}

impl Drop for SlowDrop {
    fn drop(&mut self) {
        self.begun.count_down();
        self.may_end.wait();
    }
}

#[test]
fn a_terminated_pool_does_not_keep_tasks_with_deadlines() {
    let _test = begin_alone();
    let pool = fixed(1);
    let (before, gate) = (live_bytes(), gate(&pool));
    let names: Vec<String> = vec!["n".repeat(NAME); 128];
    for name in names {
        let options = pool.task().name(name).timeout(PATIENCE * 100);
        options.execute(|| ()).unwrap();
    }
    drop(gate);
    pool.shutdown();
    assert!(pool.await_termination(PATIENCE));
    let kept = live_bytes().saturating_sub(before) / NAME;
    assert!(kept <= 32, "{kept} tasks are kept");
}

#[test]
fn a_terminated_pool_accepts_no_deadline_that_it_cannot_keep() {
    let _test = begin();
    let deadline = Instant::now() + PATIENCE * 100;
    for earlier_tasks in [0, 1] {
        let (policy, _kept) = keeper();
        let pool = narrow(1).policy(policy).build().unwrap();
        let submit = || pool.task().deadline(deadline).submit(|| ());
        (0..earlier_tasks).for_each(|_| submit().unwrap().join().unwrap());
        pool.shutdown();
        assert!(pool.await_termination(PATIENCE));
        assert_matches!(submit(), Err(error) if error.reason() == Reason::ShutDown);
    }
}

#[test]
fn a_task_that_is_ending_when_its_page_rings_is_not_kept_until_its_deadline() {
    let _test = begin_alone();
    let pool = fixed(1);
    let _gate = gate(&pool);
    let before = live_bytes();
    let (begun, may_end) = (Latch::new(1), Latch::new(1));
    let captures = SlowDrop {
        begun: begun.clone(),
        may_end: may_end.clone(),
    };
    let options = pool.task().name("n".repeat(NAME)).timeout(PATIENCE * 100);
    let task = options.submit(move || drop(captures)).unwrap();
    thread::scope(|scope| {
        let _may_end = Gate(may_end);
        scope.spawn(move || assert!(task.cancel()));
        begun.wait();
        let neighbour = pool.task().timeout(BRIEF).submit(|| ()).unwrap();
        assert_matches!(neighbour.join(), Err(JoinError::Expired));
    });
    let kept = live_bytes().saturating_sub(before);
    assert!(kept < NAME / 2, "{kept} bytes are kept");
}

#[test]
fn a_priority_that_is_cancelled_down_to_one_task_gives_its_memory_back() {
    const PRIORITIES: usize = 200;
    let _test = begin_alone();
    let queue = PriorityQueue::unbounded();
    let pool = ThreadPool::builder(queue).core_size(1).build().unwrap();
    let _gate = gate(&pool);
    let leave_one = |priority: usize| {
        let submit = |_| pool.task().priority(priority as i32).submit(|| ()).unwrap();
        let tasks: Vec<TaskHandle<()>> = (0..200).map(submit).collect();
        tasks[..199].iter().for_each(|it| assert!(it.cancel()));
    };
    leave_one(1000);
    let before = live_bytes();
    (1001..).take(PRIORITIES).for_each(leave_one);
    let each = live_bytes().saturating_sub(before) / PRIORITIES;
    assert!(each < 2048, "each task keeps {each} bytes");
}
