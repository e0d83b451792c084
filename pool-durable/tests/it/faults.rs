//! Faults that have been reported against other job queues, and that need only one process.

use std::thread;

use pool_durable::{ErrorKind, Failure, Kind, Queue, State};

use crate::support::*;

on_every_store!(
    the_result_of_a_claim_that_was_taken_over_is_refused,
    a_result_is_written_once_the_store_is_unlocked_and_the_task_is_not_rerun,
    unknown_kinds_wait_untouched_for_a_binary_that_knows_them,
    nul_round_trips_in_payloads_outputs_and_errors,
    the_queue_still_drains_after_idle_gaps,
    interrupted_tasks_run_one_at_a_time_beside_other_work,
    a_task_on_its_last_crash_runs_alone,
);

fn the_result_of_a_claim_that_was_taken_over_is_refused(place: &Place) {
    let (a, b, pool_a, pool_b) = (place.open(), place.open(), pool(1), pool(1));
    let id = submit(&a, number(1));
    let (runner_a, gate_a) = Gate::start(a.runner(pool_a.handle()).poll_interval(HOUR));
    let held_a = gate_a.next();
    b.cancel(id).unwrap();
    b.retry(id).unwrap();
    let (_runner_b, gate_b) = Gate::start(runner(&b, &pool_b));
    let held_b = gate_b.next();
    assert!(held_b.context.token > held_a.context.token);

    drop(held_a);
    runner_a.shutdown().unwrap();
    assert_eq!(get(&b, id).state, State::Running);
    drop(held_b);
    assert_eq!(ends(&b, id, State::Done).attempts, 1);
}

fn a_result_is_written_once_the_store_is_unlocked_and_the_task_is_not_rerun(place: &Place) {
    let (queue, pool) = (
        Queue::open(place.database().timeout(ms(2_000))).unwrap(),
        pool(1),
    );
    let (runner, gate) = Gate::start(runner(&queue, &pool));
    let id = submit(&queue, number(1));
    let held = gate.next();
    let mut raw = place.raw();
    raw.run(if place.is_sqlite() {
        "BEGIN IMMEDIATE"
    } else {
        "BEGIN; LOCK durable_tasks IN EXCLUSIVE MODE"
    });
    drop(held);
    pool.wait_idle();
    eventually(|| runner.health().is_err());
    fails(runner.health(), ErrorKind::Locked, "lock");
    raw.run("COMMIT");
    assert_eq!(ends(&queue, id, State::Done).token, 1);
    assert!(gate.is_quiet());
}

fn unknown_kinds_wait_untouched_for_a_binary_that_knows_them(place: &Place) {
    const NEW: Kind<u32> = Kind::new("new");
    let (old, new, pool, runs) = (place.open(), place.open(), pool(1), Runs::default());
    let _old = runs.start(runner(&old, &pool));
    let id = submit(&new, NEW.task(&2).unwrap().priority(9));
    let before = get(&new, id);
    ends(&new, submit(&new, number(1)), State::Done);
    assert_eq!(get(&new, id), before);

    let _new = runs.start(runner(&new, &pool).handler(NEW, runs.handler()));
    assert_eq!(ends(&new, id, State::Done).attempts, 1);
    assert_eq!(runs.in_order(), [1, 2]);
}

fn nul_round_trips_in_payloads_outputs_and_errors(place: &Place) {
    const TEXT: Kind<String> = Kind::new("text");
    let (queue, pool) = (place.open(), pool(2));
    let ids = queue
        .submit_many(["ok\0a", "no\0b"].map(|text| TEXT.task(&text.into()).unwrap()))
        .unwrap();
    let _runner = runner(&queue, &pool)
        .handler(TEXT, |text, _| {
            if text.starts_with("ok") {
                Ok(text)
            } else {
                Err(Failure::permanent(text))
            }
        })
        .start()
        .unwrap();
    assert_eq!(
        ends(&queue, ids[0].id(), State::Done)
            .output::<String>()
            .unwrap(),
        "ok\0a"
    );
    assert_eq!(ends(&queue, ids[1].id(), State::Dead).errors, ["no\0b"]);
}

fn the_queue_still_drains_after_idle_gaps(place: &Place) {
    let (queue, other, pool, runs) = (place.open(), place.open(), pool(2), Runs::default());
    let _runner = runs.start(runner(&queue, &pool));
    for (round, gap) in (0..).zip([0, 1, 300, 5, 20, 120, 0, 60, 260, 2]) {
        thread::sleep(ms(gap));
        submit_numbers(
            [&queue, &other][round as usize % 2],
            round * 50..round * 50 + 50,
        );
        eventually(|| count(&queue, State::Done) == u64::from(round + 1) * 50);
    }
    assert_eq!(runs.sorted(), Vec::from_iter(0..500));
}

/// Leaves the task as a process does that dies holding it, after `crashes` earlier deaths.
fn orphan(place: &Place, payload: u32, crashes: u32) {
    place.raw().run(&format!(
        "UPDATE durable_tasks SET state = 'running', owner = 1, crashes = {crashes} WHERE payload = '{payload}'"
    ));
}

fn interrupted_tasks_run_one_at_a_time_beside_other_work(place: &Place) {
    let (queue, pool) = (place.open(), pool(4));
    let ids = submit_numbers(&queue, 0..2);
    orphan(place, 0, 0);
    orphan(place, 1, 0);
    let (_runner, gate) = Gate::start(runner(&queue, &pool));
    let first = gate.next();
    assert_eq!(
        (first.payload, first.context.crashes, first.context.attempt),
        (0, 1, 1)
    );
    let other = submit(&queue, number(2));
    assert_eq!(gate.next().payload, 2);
    ends(&queue, other, State::Done);
    assert_eq!(get(&queue, ids[1]).state, State::Interrupted);
    drop(first);
    assert_eq!(gate.next().payload, 1);
}

fn a_task_on_its_last_crash_runs_alone(place: &Place) {
    let (queue, pool) = (place.open(), pool(4));
    let (_runner, gate) = Gate::start(runner(&queue, &pool));
    submit(&queue, number(0));
    let before = gate.next();
    let suspect = submit(&queue, number(1).delay(HOUR));
    orphan(place, 1, 1);
    eventually(|| get(&queue, suspect).state == State::Interrupted);
    // A runner with room claims a task in the commit that stores it.
    let after = submit(&queue, number(2));
    assert_eq!(get(&queue, after).state, State::Ready);

    drop(before);
    let alone = gate.next();
    assert_eq!((alone.payload, alone.context.crashes), (1, 2));
    submit(&queue, number(3));
    assert_eq!(count(&queue, State::Running), 1);
    drop(alone);
    assert!(gate.next().payload >= 2);
}
