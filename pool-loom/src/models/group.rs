//! A group yields each of its tasks once, whenever it settles.

use pool_executors::{Task, TaskGroup};

use crate::tools::*;

models! {
    join_next_against_two_tasks: 2,
    async_join_next_against_run_and_cancel: 2,
    first_success_against_a_worker: 2,
}

fn join_next_against_two_tasks() {
    let mut group: TaskGroup<usize> = TaskGroup::new();
    for number in 0..2 {
        let (task, handle) = Task::with_handle(move || number);
        start(|| task.run());
        group.push(handle);
    }
    let order: Vec<usize> = group.map(|(_, outcome)| outcome.unwrap()).collect();
    assert!(matches!(order[..], [0, 1] | [1, 0]));
    both_ways("in order", order[0] == 0);
}

fn async_join_next_against_run_and_cancel() {
    let (task, handle) = Task::with_handle(|| ());
    start(|| task.run());
    let other = beside(&handle.canceller(), |it| it.cancel());
    let mut group: TaskGroup<()> = TaskGroup::from_iter([handle]);
    let (_, outcome) = block_on(group.join_next_async()).unwrap();
    assert_eq!(both_ways("cancelled", other.outcome()), outcome.is_err());
    assert!(group.join_next().is_none());
}

fn first_success_against_a_worker() {
    let (pool, probe) = (asleep(fixed(1), 1), Probe::default());
    let outcomes: [Result<u8, u8>; 2] = [Err(0), Ok(1)];
    let first = pool.invoke_any(outcomes.map(|outcome| probe.around(move || outcome)));
    assert_eq!(first.ok(), Some(1));
    conclude();
    probe.assert(2_usize, 2);
}
