//! No task waits beside a sleeping worker, even where the tasks block until all are running.

use pool_executors::__private::ext;
use pool_executors::PoolHandle;

use crate::tools::*;

models! {
    submit_against_falling_asleep: 3,
    resume_against_falling_asleep: 3,
    two_tasks_meet_on_sleeping_workers: 2,
    two_tasks_meet_on_workers_falling_asleep: 2,
    two_submitters_tasks_meet: 2,
    three_tasks_meet: 1,
    task_meets_the_task_it_submits: 3,
    searcher_that_retires_passes_the_duty_on: 2,
}

fn submit_against_falling_asleep() {
    let ((pool, gate), probe) = (busy(fixed(1), 1), Probe::default());
    gate.count_down();
    pool.execute(probe.task()).unwrap();
    conclude();
    probe.assert(true, 1);
}

fn resume_against_falling_asleep() {
    let ((pool, gate), probe) = (busy(fixed(1), 1), Probe::default());
    gate.count_down();
    ext::resume(&pool, probe.task(), ());
    conclude();
    probe.assert(true, 1);
}

fn two_tasks_meet_on_sleeping_workers() {
    meet(&asleep(fixed(2), 2), 2);
}

fn two_tasks_meet_on_workers_falling_asleep() {
    let (pool, gate) = busy(fixed(2), 2);
    gate.count_down();
    meet(&pool, 2);
}

fn two_submitters_tasks_meet() {
    let (pool, latch) = (asleep(fixed(2), 2), Latch::new(2));
    let task = latch.meeting();
    let other = beside(&pool, |pool| pool.execute(task).unwrap());
    pool.execute(latch.meeting()).unwrap();
    other.outcome();
    latch.wait();
}

fn three_tasks_meet() {
    meet(&asleep(fixed(3), 3), 3);
}

fn task_meets_the_task_it_submits() {
    let (pool, latch) = (asleep(fixed(2), 2), Latch::new(2));
    let (handle, first, second) = (pool.handle(), latch.meeting(), latch.meeting());
    let parent = move || {
        handle.execute(second).unwrap();
        first();
    };
    pool.execute(parent).unwrap();
    conclude();
    latch.wait();
}

fn searcher_that_retires_passes_the_duty_on() {
    let (pool, probe) = (asleep(fixed(2), 2), Probe::default());
    pool.resize(1, 1).unwrap();
    pool.execute(probe.task()).unwrap();
    conclude();
    probe.assert(true, 1);
    assert_eq!(pool.stats().pool_size, 1);
}

/// Submits `tasks` tasks that wait for each other, and checks that they all ran.
pub(super) fn meet(pool: &PoolHandle, tasks: usize) {
    let latch: Latch = Latch::new(tasks);
    for _ in 0..tasks {
        pool.execute(latch.meeting()).unwrap();
    }
    conclude();
    latch.wait();
}
