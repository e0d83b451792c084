//! Old, new and missing schemas.

use std::{fs, thread, time::Duration};

use pool_durable::{ErrorKind, Filter, Queue, State, Submitted, TaskId};

use crate::support::*;

on_every_store!(
    the_version_1_fixture_opens_and_its_tasks_finish,
    a_newer_schema_is_refused_untouched,
    a_runner_stops_claiming_when_the_schema_moves_on,
    processes_that_start_together_create_the_schema_once,
    must_exist_creates_nothing,
);

/// The fixtures were written by version 1, and must never be edited.
fn the_version_1_fixture_opens_and_its_tasks_finish(place: &Place) {
    if place.is_sqlite() {
        fs::write(&place.address, include_bytes!("../fixtures/v1.sqlite")).unwrap();
    } else {
        place.raw().run(include_str!("../fixtures/v1.postgres.sql"));
    }
    let (queue, pool, runs) = (place.open(), pool(1), Runs::default());
    let tasks = queue.list(Filter::default()).unwrap();
    assert_eq!(
        Vec::from_iter(tasks.iter().map(|task| task.state)),
        State::ALL
    );
    assert_eq!(
        (tasks[4].output(), &tasks[5].errors),
        (Ok(5), &vec!["no\0good".into()])
    );
    assert_eq!(
        queue.submit(number(0).key("two")),
        Ok(Submitted::Duplicate(TaskId(2)))
    );
    assert!(submit(&queue, number(8)) > TaskId(7));

    let _runner = runs.start(runner(&queue, &pool).retention(Duration::MAX));
    eventually(|| count(&queue, State::Done) == 6);
    assert_eq!(runs.sorted(), [1, 2, 3, 4, 8]);
}

fn a_newer_schema_is_refused_untouched(place: &Place) {
    let mut raw = place.raw();
    raw.run("CREATE TABLE durable_schema (version bigint); INSERT INTO durable_schema VALUES (99)");
    let file = fs::read(&place.address).ok();
    fails(
        Queue::open(place.database()),
        ErrorKind::NewerSchema,
        "version 99",
    );
    assert_eq!(raw.int("SELECT version FROM durable_schema"), 99);
    assert_eq!(fs::read(&place.address).ok(), file);
    raw.run("CREATE TABLE durable_tasks (unclaimed_name bigint)");
}

fn a_runner_stops_claiming_when_the_schema_moves_on(place: &Place) {
    let (queue, pool, runs) = (place.open(), pool(1), Runs::default());
    let runner = runs.start(runner(&queue, &pool));
    let id = submit(&queue, number(1).delay(HOUR));
    assert_eq!(get(&queue, id).state, State::Scheduled);
    place.raw().run("UPDATE durable_schema SET version = 99");
    eventually(|| runner.health().is_err());
    fails(runner.health(), ErrorKind::NewerSchema, "version 99");
    queue.retry(id).unwrap();
    fails(queue.wait(id, ms(300)), ErrorKind::TimedOut, "still ready");
}

fn processes_that_start_together_create_the_schema_once(place: &Place) {
    thread::scope(|scope| {
        for n in 0..6 {
            scope.spawn(move || submit(&place.open(), number(n)));
        }
    });
    assert_eq!(count(&place.open(), State::Ready), 6);
    assert_eq!(place.raw().int("SELECT count(*) FROM durable_schema"), 1);
}

fn must_exist_creates_nothing(place: &Place) {
    place.raw().run("CREATE TABLE orders (n bigint)");
    for _ in 0..2 {
        fails(
            Queue::open(place.database().must_exist()),
            ErrorKind::NotFound,
            "no task queue",
        );
    }
    drop(place.open());
    Queue::open(place.database().must_exist()).unwrap();
}
