//! What only a file can do wrong.

use std::{fs, thread};

use pool_durable::{Database, ErrorKind, Filter, Queue, State};

use crate::support::*;

#[test]
fn a_write_lock_held_for_ten_seconds_loses_nothing_and_work_resumes() {
    let (place, pool, runs) = (Place::sqlite(), pool(1), Runs::default());
    let patient = Queue::open(place.database().timeout(LONG)).unwrap();
    let hasty = Queue::open(place.database().timeout(ms(200))).unwrap();
    let _runner = runs.start(runner(&patient, &pool));
    let before = submit(&patient, number(1).delay(ms(500)));
    let mut raw = place.raw();
    raw.run("BEGIN IMMEDIATE");
    thread::scope(|scope| {
        let waiting = scope.spawn(|| submit(&patient, number(2)));
        fails(
            hasty.submit(number(3)),
            ErrorKind::Locked,
            "tasks.db: database is locked",
        );
        assert_eq!(get(&hasty, before).payload, "1");
        thread::sleep(ms(10_000));
        assert!(!waiting.is_finished());
        raw.run("COMMIT");
        ends(&patient, waiting.join().unwrap(), State::Done);
    });
    ends(&patient, before, State::Done);
    assert_eq!(runs.sorted(), [1, 2]);
}

#[test]
fn a_file_that_is_not_a_database_is_refused_untouched() {
    let (place, junk) = (Place::sqlite(), "not a database\n".repeat(100));
    fs::write(&place.address, &junk).unwrap();
    fails(
        Queue::open(place.database()),
        ErrorKind::Corrupt,
        "tasks.db: file is not a database",
    );
    assert_eq!(fs::read_to_string(&place.address).unwrap(), junk);
}

#[test]
fn damaged_pages_are_reported_by_reads_submits_and_the_runner() {
    let (place, pool) = (Place::sqlite(), pool(1));
    submit_numbers(&place.open(), 0..2_000);
    let mut bytes = fs::read(&place.address).unwrap();
    let half = bytes.len() / 2;
    bytes[half..].fill(0xff);
    fs::write(&place.address, bytes).unwrap();

    let queue = place.open();
    fails(
        queue.list(Filter {
            limit: 2_000,
            ..Filter::default()
        }),
        ErrorKind::Corrupt,
        "malformed",
    );
    fails(queue.submit(number(0)), ErrorKind::Corrupt, "malformed");
    let runner = Runs::default().start(runner(&queue, &pool));
    eventually(|| {
        runner
            .health()
            .is_err_and(|error| error.kind() == ErrorKind::Corrupt)
    });
}

#[test]
fn unusable_paths_are_refused() {
    let place = Place::sqlite();
    let open = |path: &str| Queue::open(Database::sqlite(path));
    fails(open(""), ErrorKind::Invalid, "path");
    fails(
        open(&format!("{}/tasks.db", place.path("missing").display())),
        ErrorKind::NotFound,
        "missing/tasks.db",
    );
    let error = fails(
        open("postgres://me:hunter2@127.0.0.1/db"),
        ErrorKind::Invalid,
        "not a URL",
    );
    assert!(!error.to_string().contains("hunter2"));
    fails(
        Queue::open(place.database().must_exist()),
        ErrorKind::NotFound,
        "tasks.db",
    );
    assert_eq!(fs::read_dir(&place.folder).unwrap().count(), 0);
}

#[cfg(unix)]
#[test]
fn a_runner_that_came_through_a_link_is_seen_to_be_alive() {
    let (place, pool) = (Place::sqlite(), pool(2));
    let direct = place.open();
    std::os::unix::fs::symlink(&place.address, place.path("link.db")).unwrap();
    let linked = Queue::open(Database::sqlite(place.path("link.db"))).unwrap();
    let id = submit(&direct, number(1));
    let (first, gate) = Gate::start(runner(&linked, &pool));
    let held = gate.next();

    const OTHER: pool_durable::Kind<u32> = pool_durable::Kind::new("other");
    let second = runner(&direct, &pool)
        .handler(OTHER, |_, _| Ok(()))
        .start()
        .unwrap();
    ends(
        &direct,
        submit(&direct, OTHER.task(&0).unwrap()),
        State::Done,
    );
    drop(held);
    assert_eq!(ends(&direct, id, State::Done).token, 1);
    drop((first, second));
    assert_eq!(
        fs::read_dir(place.path("tasks.db-runners"))
            .unwrap()
            .count(),
        0
    );
}
