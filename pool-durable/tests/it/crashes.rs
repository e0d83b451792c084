//! Faults that have been reported against other job queues, with real processes.

use pool_durable::State;

use crate::support::{
    child::{Child, HOLD, POISON},
    *,
};

on_every_store!(
    two_processes_run_a_thousand_tasks_a_thousand_times,
    a_restart_under_the_same_name_recovers_the_old_claims,
    a_task_that_aborts_its_process_is_set_aside_and_its_neighbours_finish,
    a_task_survives_a_kill_right_after_its_submit,
);

fn two_processes_run_a_thousand_tasks_a_thousand_times(place: &Place) {
    let queue = place.open();
    let children = [Child::start(place, "serve"), Child::start(place, "serve")];
    let mut raw = place.raw();
    eventually(|| raw.int("SELECT count(*) FROM durable_owners") == 2);
    submit_numbers(&queue, 1_000..2_000);
    eventually(|| count(&queue, State::Done) == 1_000);
    let mut runs = Vec::from_iter(children.into_iter().flat_map(|child| child.finish().0));
    runs.sort();
    assert_eq!(runs, Vec::from_iter((1_000..2_000).map(|n| n.to_string())));
}

fn a_restart_under_the_same_name_recovers_the_old_claims(place: &Place) {
    let (queue, pool) = (place.open(), pool(1));
    let id = submit(&queue, number(HOLD));
    let mut child = Child::start(place, "serve-on-short-lease");
    child.expect("777");
    let name = get(&queue, id).runner.unwrap();
    drop(child);

    let (_runner, gate) = Gate::start(runner(&queue, &pool).name(name));
    assert_eq!(gate.next().context.crashes, 1);
    let record = ends(&queue, id, State::Done);
    assert_eq!((record.attempts, record.crashes, record.token), (1, 0, 2));
    assert_eq!(place.raw().int("SELECT count(*) FROM durable_owners"), 1);
}

fn a_task_that_aborts_its_process_is_set_aside_and_its_neighbours_finish(place: &Place) {
    let queue = place.open();
    let mut ids = submit_numbers(&queue, POISON - 2..POISON + 20);
    let lives = [(); 4].map(|()| Child::start(place, "drain").finish().1);
    assert_eq!(lives, [false, false, false, true]);

    let poison = ends(&queue, ids.remove(2), State::Dead);
    assert_eq!((poison.crashes, poison.attempts), (3, 0));
    assert_eq!(poison.errors, ["set aside: its process died 3 times"]);
    for id in ids {
        let neighbour = ends(&queue, id, State::Done);
        assert_eq!(
            (
                neighbour.crashes,
                neighbour.attempts,
                neighbour.errors.len()
            ),
            (0, 1, 0)
        );
    }
}

fn a_task_survives_a_kill_right_after_its_submit(place: &Place) {
    assert_eq!(
        Child::start(place, "submit-and-die").finish(),
        (vec![], false)
    );
    assert_eq!(
        Child::start(place, "drain").finish(),
        (vec!["5".into()], true)
    );
}

#[test]
fn a_disk_that_fills_gives_an_error_and_loses_no_acknowledged_task() {
    let place = Place::sqlite();
    let limit = [
        "sh",
        "-c",
        r#"trap '' XFSZ; ulimit -f 1000; exec "$@""#,
        "sh",
    ];
    let (lines, succeeded) = Child::start_under(&limit, &place, "fill").finish();
    assert!(
        succeeded && lines[1].contains("tasks.db: disk I/O error"),
        "{lines:?}"
    );
    let queue = place.open();
    assert!(count(&queue, State::Ready) > 5);
    assert_eq!(count(&queue, State::Ready).to_string(), lines[0]);
    submit(&queue, number(0));
}

#[cfg(feature = "postgres")]
#[test]
#[ignore = "needs PostgreSQL: cargo xtask test"]
fn on_postgres_a_paused_process_loses_its_task_and_its_result_is_refused() {
    let place = Place::postgres();
    let (queue, pool) = (place.open(), pool(1));
    let id = submit(&queue, number(HOLD));
    let mut paused = Child::start(&place, "serve-on-short-lease");
    paused.expect("777");
    paused.signal("STOP");
    let (_runner, gate) = Gate::start(runner(&queue, &pool));
    let held = gate.next();

    paused.signal("CONT");
    assert_eq!(paused.finish(), (vec![], true));
    assert_eq!(get(&queue, id).state, State::Running);
    drop(held);
    assert_eq!(ends(&queue, id, State::Done).output(), Ok(HOLD));
}

#[cfg(feature = "postgres")]
#[test]
#[ignore = "needs PostgreSQL and faketime: cargo xtask test"]
fn on_postgres_a_clock_an_hour_ahead_steals_no_lease_and_runs_nothing_early() {
    let place = Place::postgres();
    let (queue, pool) = (place.open(), pool(1));
    let (_runner, gate) = Gate::start(runner(&queue, &pool).prefetch(0));
    let leased = submit(&queue, number(1));
    let _held = gate.next();
    let delayed = submit(&queue, number(2).delay(HOUR / 2));

    let faketime = ["faketime", "-m", "--exclude-monotonic", "-f", "+1h"];
    let mut ahead = Child::start_under(&faketime, &place, "serve");
    // Its first claim comes after it has looked for dead runners and due tasks.
    let ordinary = submit(&queue, number(3));
    ahead.expect("3");
    assert!(ends(&queue, ordinary, State::Done).state_at < std::time::SystemTime::now() + LONG);
    assert_eq!(ahead.finish(), (vec![], true));
    let leased = get(&queue, leased);
    assert_eq!((leased.state, leased.token), (State::Running, 1));
    assert_eq!(get(&queue, delayed).state, State::Scheduled);
}
