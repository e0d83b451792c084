//! A wait that could never end fails, and no other wait does.

use std::sync::{Arc, Mutex};

use pool_executors::policies::Block;
use pool_executors::{JoinError, PoolHandle, Reason, Task, TaskHandle, ThreadPool};

use crate::tools::*;

models! {
    two_tasks_join_each_other: 3,
    every_worker_waits_for_room: 2,
    one_worker_waits_for_room_that_another_makes: 2,
    worker_waits_for_room_while_the_other_retires: 2,
    worker_waits_for_room_while_the_other_joins_it: 2,
    worker_waits_for_room_while_a_start_fails: 2,
    joiner_about_to_wake_is_not_stuck: 1,
}

fn two_tasks_join_each_other() {
    type Place = Arc<Mutex<Option<TaskHandle<()>>>>;

    let (places, refusals): ([Place; 2], Count) = Default::default();
    let tasks: [Task; 2] = [0, 1].map(|me| {
        let (peer, refusals): (Place, Count) = (places[1 - me].clone(), refusals.clone());
        let (task, handle) = Task::with_handle(move || {
            let peer: TaskHandle<()> = peer.lock().unwrap().take().unwrap();
            if let Err(error) = peer.join() {
                assert!(matches!(error, JoinError::Deadlock(it) if it.tasks().len() == 2));
                refusals.raise();
            }
        });
        *places[me].lock().unwrap() = Some(handle);
        task
    });
    let runners: [Other<()>; 2] = tasks.map(|task| beside(&(), |()| task.run()));
    runners.into_iter().for_each(Other::outcome);
    assert_eq!(refusals.get(), 1);
}

fn every_worker_waits_for_room() {
    let (pool, gate) = (two_workers(), Latch::new(1));
    let submitters: [TaskHandle<bool>; 2] = [(); 2].map(|()| submitter(&pool, &gate));
    fill(&pool);
    gate.count_down();
    conclude();
    // The one that gives way is then free to make room for the other.
    let [first, second] = submitters.map(|handle| handle.join().unwrap());
    assert_ne!(first, second);
    both_ways("the first got in", first);
}

fn one_worker_waits_for_room_that_another_makes() {
    let (pool, gate) = (two_workers(), Latch::new(1));
    prepare(|| pool.execute(gate.waiting()).unwrap());
    let submitter: TaskHandle<bool> = submitter(&pool, &gate);
    fill(&pool);
    gate.count_down();
    conclude();
    assert!(submitter.join().unwrap());
}

fn worker_waits_for_room_while_the_other_retires() {
    let (pool, gate) = (two_workers(), Latch::new(1));
    prepare(|| pool.execute(gate.waiting()).unwrap());
    let submitter: TaskHandle<bool> = submitter(&pool, &gate);
    fill(&pool);
    prepare(|| pool.resize(1, 1).unwrap());
    gate.count_down();
    conclude();
    assert!(!submitter.join().unwrap());
}

fn worker_waits_for_room_while_the_other_joins_it() {
    let (pool, gate) = (two_workers(), Latch::new(1));
    let (submitter, opened) = (submitter(&pool, &gate), gate.waiting());
    let join = move || {
        opened();
        submitter.join().unwrap()
    };
    let joiner: TaskHandle<bool> = prepare(|| pool.submit(join).unwrap());
    fill(&pool);
    gate.count_down();
    conclude();
    assert!(!joiner.join().unwrap());
}

fn worker_waits_for_room_while_a_start_fails() {
    let builder = one_slot(1).max_size(2).policy(Block::new());
    let (pool, gate) = (
        cold(builder.thread_factory(refusing(2..u64::MAX))),
        Latch::new(1),
    );
    let submitter: TaskHandle<bool> = submitter(&pool, &gate);
    fill(&pool);
    gate.count_down();
    both_ways("refused", pool.try_execute(|| ()).is_err());
    conclude();
    assert!(!submitter.join().unwrap());
}

/// A worker ends the task that the other is joining, and then needs the other to make room.
fn joiner_about_to_wake_is_not_stuck() {
    let (pool, gate) = (two_workers(), Latch::new(1));
    let awaited: TaskHandle<()> = prepare(|| pool.submit(gate.waiting()).unwrap());
    prepare(|| pool.execute(|| awaited.join().unwrap()).unwrap());
    let handle: PoolHandle = pool.handle();
    let submit_twice = move || (0..2).all(|_| handle.execute(|| ()).is_ok());
    let submitter: TaskHandle<bool> = prepare(|| pool.submit(submit_twice).unwrap());
    gate.count_down();
    conclude();
    assert!(submitter.join().unwrap());
}

fn two_workers() -> Arc<ThreadPool> {
    cold(one_slot(2).policy(Block::new()))
}

/// Starts a task that submits to its own pool once `gate` opens, and says whether it got in.
fn submitter(pool: &PoolHandle, gate: &Latch) -> TaskHandle<bool> {
    let (handle, gate): (PoolHandle, Latch) = (pool.clone(), gate.clone());
    let submit = move || {
        gate.wait();
        (handle.execute(|| ()))
            .inspect_err(|rejected| assert_eq!(rejected.reason(), Reason::WouldDeadlock))
            .is_ok()
    };
    prepare(|| pool.submit(submit).unwrap())
}

fn fill(pool: &PoolHandle) {
    prepare(|| pool.execute(|| ()).unwrap());
}
