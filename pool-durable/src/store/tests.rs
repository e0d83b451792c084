//! Interleavings and migrations that cannot be arranged from outside.

#[macro_use]
#[path = "../../tests/it/support/place.rs"]
#[expect(dead_code)]
mod place;

use self::place::Place;
use super::{
    Session, schema,
    statements::{self, Claimed},
};
use crate::{ErrorKind, Kind, State, lifecycle::Outcome};

const NUMBER: Kind<u32> = Kind::new("number");

on_every_store!(
    a_task_that_finishes_between_the_rescuers_scan_and_its_update_stays_done,
    a_migration_runs_once_and_keeps_the_tasks,
    a_failed_migration_changes_nothing,
);

fn session(place: &Place) -> Session {
    Session::new(place.database().backend().unwrap().into())
}

fn a_task_that_finishes_between_the_rescuers_scan_and_its_update_stays_done(place: &Place) {
    let queue = place.open();
    let id = queue.submit(NUMBER.task(&1).unwrap()).unwrap().id();
    let (mut worker, mut rescuer) = (session(place), session(place));
    let mut rows = worker
        .transaction(|store| store.claim(1, &["number"], 1))
        .unwrap();
    let claim = Claimed::read(rows.remove(0)).unwrap().claim;

    let orphans = rescuer
        .transaction(|store| statements::orphans(store, 2))
        .unwrap();
    assert_eq!(orphans[0].key(), claim.key());
    let done = claim.end(Outcome::Succeeded { output: None });
    worker.transaction(|store| store.apply(&[done])).unwrap();
    rescuer
        .transaction(|store| store.apply(&[orphans[0].end(Outcome::Crashed)]))
        .unwrap();

    let record = queue.get(id).unwrap().unwrap();
    assert_eq!((record.state, record.crashes), (State::Done, 0));
}

/// Migrates a database that holds one task, with `steps` after the real ones.
fn migrate(place: &Place, session: &mut Session, steps: &[&str]) -> crate::error::Result<()> {
    let store = session.store().unwrap();
    let migrations = [store.dialect().migrations, steps].concat();
    let result = schema::migrate(store, &migrations);
    assert_eq!(place.raw().int("SELECT count(*) FROM durable_tasks"), 1);
    result
}

const ADD_COLUMN: &str = "ALTER TABLE durable_tasks ADD COLUMN extra integer DEFAULT 1";

fn a_migration_runs_once_and_keeps_the_tasks(place: &Place) {
    place.open().submit(NUMBER.task(&1).unwrap()).unwrap();
    let mut session = session(place);
    for _ in 0..2 {
        migrate(
            place,
            &mut session,
            &[ADD_COLUMN, "UPDATE durable_tasks SET extra = extra + 1"],
        )
        .unwrap();
        assert_eq!(
            place
                .raw()
                .int("SELECT CAST(extra AS bigint) FROM durable_tasks"),
            2
        );
    }
    assert_eq!(
        migrate(place, &mut session, &[]).unwrap_err().kind(),
        ErrorKind::NewerSchema
    );
}

fn a_failed_migration_changes_nothing(place: &Place) {
    place.open().submit(NUMBER.task(&1).unwrap()).unwrap();
    let mut session = session(place);
    migrate(
        place,
        &mut session,
        &[ADD_COLUMN, "DELETE FROM durable_tasks", "NOT SQL"],
    )
    .unwrap_err();
    drop(place.open());
    migrate(place, &mut session, &[ADD_COLUMN]).unwrap();
}

#[test]
fn a_full_sqlite_file_is_named_and_works_again_once_there_is_room() {
    let place = Place::sqlite();
    let queue = place.open();
    let limit = |pages: u32| {
        let pragma = format!("PRAGMA max_page_count = {pages}");
        queue
            .call(move |writer| writer.session.store()?.query(&pragma, &[]).map(drop))
            .unwrap();
    };
    let task = Kind::new("text").task(&"x".repeat(10_000)).unwrap();
    limit(50);
    let stored = (0..100)
        .take_while(|_| queue.submit(task.clone()).is_ok())
        .count();
    let error = queue.submit(task.clone()).unwrap_err();
    assert!(
        error.kind() == ErrorKind::Full && error.to_string().contains("disk is full"),
        "{error}"
    );
    limit(1_000);
    queue.submit(task).unwrap();
    assert_eq!(queue.counts().unwrap()[&State::Ready], stored as u64 + 1);
}

#[test]
fn the_bundled_sqlite_is_past_the_wal_corruption_bug() {
    assert!(rusqlite::version_number() >= 3_051_003);
}
