//! What only a server can do wrong.

use std::thread;

use pool_durable::{Database, ErrorKind, Queue, State, Submitted};

use crate::support::{
    proxy::{Mode, Proxy},
    *,
};

macro_rules! on_postgres {
    ($($test:ident),* $(,)?) => {
        mod on_postgres {$(
            #[test]
            #[ignore = "needs PostgreSQL: cargo xtask test"]
            fn $test() {
                super::$test(&super::Place::postgres());
            }
        )*}
    };
}

on_postgres!(
    a_result_outlasts_an_outage_and_the_task_is_not_rerun,
    a_submit_waits_out_a_short_outage_and_fails_clearly_in_a_long_one,
    a_lost_commit_is_uncertain_and_a_key_makes_it_safe_to_repeat,
    a_claim_whose_commit_was_lost_goes_back_at_no_cost,
    a_runner_that_is_cut_off_signals_its_task_and_another_takes_it,
    a_runner_that_comes_back_gives_others_a_lease_to_do_so,
    a_task_may_run_for_many_leases,
    a_mute_server_is_given_up_on,
    another_process_is_notified_without_a_poll,
    without_notifications_tasks_are_found_by_polling,
    a_key_in_an_open_transaction_holds_up_only_its_own_submit,
    a_full_disk_is_named,
    claims_are_cheap_again_once_a_long_snapshot_ends,
    a_drain_reads_few_rows_a_task_whatever_the_statistics_say,
    a_wrong_password_is_not_repeated,
    a_runner_starts_although_its_first_commit_was_lost,
    a_distant_server_gets_large_batches,
    a_backlog_is_recorded_on_a_second_connection_or_without_it,
);

fn a_result_outlasts_an_outage_and_the_task_is_not_rerun(place: &Place) {
    let (proxy, pool) = (Proxy::start(place), pool(1));
    let queue = Queue::open(proxy.database()).unwrap();
    let (runner, gate) = Gate::start(runner(&queue, &pool));
    let id = submit(&queue, number(1));
    let held = gate.next();
    proxy.set(Mode::Down);
    drop(held);
    pool.wait_idle();
    eventually(|| {
        runner
            .health()
            .is_err_and(|error| error.kind() == ErrorKind::Unreachable)
    });
    proxy.set(Mode::Relay);
    assert_eq!(ends(&queue, id, State::Done).token, 1);
    assert!(gate.is_quiet());
}

fn a_submit_waits_out_a_short_outage_and_fails_clearly_in_a_long_one(place: &Place) {
    let proxy = Proxy::start(place);
    let patient = Queue::open(proxy.database().timeout(LONG)).unwrap();
    let hasty = Queue::open(proxy.database().timeout(ms(1_000))).unwrap();
    proxy.set(Mode::Down);
    thread::scope(|scope| {
        let waiting = scope.spawn(|| submit(&patient, number(1).key("a")));
        fails(
            hasty.submit(number(2).key("b")),
            ErrorKind::Unreachable,
            "PostgreSQL at 127.0.0.1:",
        );
        fails(
            Queue::open(proxy.database()),
            ErrorKind::Unreachable,
            "PostgreSQL at 127.0.0.1:",
        );
        proxy.set(Mode::Relay);
        assert_eq!(get(&hasty, waiting.join().unwrap()).payload, "1");
    });
    assert_eq!(count(&hasty, State::Ready), 1);
}

fn a_lost_commit_is_uncertain_and_a_key_makes_it_safe_to_repeat(place: &Place) {
    let proxy = Proxy::start(place);
    let queue = Queue::open(proxy.database()).unwrap();
    proxy.set(Mode::LoseCommitOf("INSERT"));
    fails(
        queue.submit(number(1).key("a")),
        ErrorKind::Uncertain,
        "may or may not",
    );
    assert!(matches!(
        queue.submit(number(1).key("a")),
        Ok(Submitted::Duplicate(_))
    ));
}

fn a_claim_whose_commit_was_lost_goes_back_at_no_cost(place: &Place) {
    let (proxy, pool, runs) = (Proxy::start(place), pool(1), Runs::default());
    let queue = Queue::open(proxy.database()).unwrap();
    let id = submit(&queue, number(1));
    proxy.set(Mode::LoseCommitOf("token = token + 1"));
    let _runner = runs.start(queue.runner(pool.handle()).poll_interval(HOUR));
    let record = ends(&queue, id, State::Done);
    assert!(proxy.mode() == Mode::Relay);
    assert_eq!(
        (record.token, record.attempts, runs.in_order()),
        (2, 1, vec![1])
    );
}

fn a_runner_that_is_cut_off_signals_its_task_and_another_takes_it(place: &Place) {
    let (proxy, pool_a, pool_b) = (Proxy::start(place), pool(1), pool(1));
    let (a, b) = (Queue::open(proxy.database()).unwrap(), place.open());
    let (_runner_a, gate_a) = Gate::start(runner(&a, &pool_a).lease(ms(1_000)));
    let id = submit(&b, number(1));
    let held_a = gate_a.next();
    let (_runner_b, gate_b) = Gate::start(runner(&b, &pool_b).prefetch(0));
    proxy.set(Mode::Down);
    held_a.await_signal();
    let held_b = gate_b.next();

    proxy.set(Mode::Relay);
    submit(&b, number(2));
    assert_eq!(gate_a.next().payload, 2);
    drop(held_b);
    assert_eq!(ends(&b, id, State::Done).attempts, 1);
}

fn a_runner_that_comes_back_gives_others_a_lease_to_do_so(place: &Place) {
    let (proxy, pool) = (Proxy::start(place), pool(1));
    let queue = Queue::open(proxy.database()).unwrap();
    let _runner = Runs::default().start(runner(&queue, &pool).lease(ms(10_000)));
    let mut raw = place.raw();
    proxy.set(Mode::Down);
    // The heartbeat meets the outage at its next beat, at the latest.
    thread::sleep(ms(3_000));
    raw.run("INSERT INTO durable_owners VALUES (1, 'also cut off', 0, 100)");
    proxy.set(Mode::Relay);
    for n in 0..3 {
        ends(
            &queue,
            submit(&place.open(), number(n).delay(ms(50))),
            State::Done,
        );
    }
    assert_eq!(raw.int("SELECT count(*) FROM durable_owners"), 2);
}

fn a_task_may_run_for_many_leases(place: &Place) {
    let (a, b, pool) = (place.open(), place.open(), pool(2));
    let (_runner_a, gate) = Gate::start(runner(&a, &pool).lease(ms(1_500)));
    let id = submit(&a, number(1));
    let held = gate.next();
    let _runner_b = Runs::default().start(runner(&b, &pool));
    thread::sleep(ms(3_500));
    drop(held);
    assert_eq!(ends(&a, id, State::Done).token, 1);
}

fn a_mute_server_is_given_up_on(place: &Place) {
    let proxy = Proxy::start(place);
    let database = proxy.database().timeout(ms(1_000));
    drop(place.open());
    let queue = Queue::open(database.clone()).unwrap();
    proxy.set(Mode::Mute);
    fails(
        Queue::open(database),
        ErrorKind::Unreachable,
        "no answer in 1s",
    );
    fails(
        queue.submit(number(1)),
        ErrorKind::Unreachable,
        "no answer in 1s",
    );
    proxy.set(Mode::Relay);
    submit(&queue, number(2));
    assert_eq!(count(&queue, State::Ready), 1);
}

fn another_process_is_notified_without_a_poll(place: &Place) {
    let (queue, other, pool) = (place.open(), place.open(), pool(1));
    let _runner = Runs::default().start(queue.runner(pool.handle()).poll_interval(HOUR));
    for n in 0..5 {
        ends(
            &other,
            submit(&other, number(n).delay(ms(u64::from(n % 2)))),
            State::Done,
        );
    }
}

fn without_notifications_tasks_are_found_by_polling(place: &Place) {
    use pool_durable::postgres::{Client, NoTls};
    let mut listener = Client::connect(&place.address, NoTls).unwrap();
    listener.batch_execute("LISTEN durable_tasks").unwrap();
    let open = || Queue::open(place.database().without_notifications()).unwrap();
    let (queue, other, pool) = (open(), open(), pool(1));
    let _runner = Runs::default().start(runner(&queue, &pool));
    ends(&other, submit(&other, number(1)), State::Done);
    listener.batch_execute("SELECT 1").unwrap();
    assert!(listener.notifications().is_empty());
}

fn a_key_in_an_open_transaction_holds_up_only_its_own_submit(place: &Place) {
    let (queue, pool) = (place.open(), pool(1));
    let _runner = Runs::default().start(runner(&queue, &pool));
    let Raw::Postgres(mut client) = place.raw() else {
        unreachable!()
    };
    let mut transaction = client.transaction().unwrap();
    let first = queue
        .submit_in(&mut transaction, number(1).key("a"))
        .unwrap()
        .id();
    thread::scope(|scope| {
        let second = scope.spawn(|| queue.submit(number(2).key("a")));
        let mut raw = place.raw();
        let waiting = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'";
        eventually(|| raw.int(waiting) > 0);
        ends(&queue, submit(&queue, number(3)), State::Done);
        transaction.commit().unwrap();
        assert_eq!(second.join().unwrap(), Ok(Submitted::Duplicate(first)));
    });
}

fn a_full_disk_is_named(place: &Place) {
    let queue = place.open();
    let id = submit(&queue, number(1));
    place.raw().run(
        "CREATE FUNCTION is_full() RETURNS trigger LANGUAGE plpgsql
         AS $$ BEGIN RAISE 'No space left on device' USING ERRCODE = 'disk_full'; END $$;
         CREATE TRIGGER is_full BEFORE INSERT ON durable_tasks EXECUTE FUNCTION is_full()",
    );
    fails(queue.submit(number(2)), ErrorKind::Full, "No space left");
    assert_eq!(get(&queue, id).state, State::Ready);
}

/// How many rows and index entries the server reads to run `tasks` new tasks.
fn reads_to_run(place: &Place, tasks: u32) -> i64 {
    let mut raw = place.raw();
    let mut reads = || {
        // A connection's counts are complete once it has closed.
        let ours = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'pool-durable'";
        eventually(|| raw.int(ours) == 0);
        raw.int(
            "SELECT seq_tup_read + (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes i WHERE i.relid = t.relid)::bigint
             FROM pg_stat_user_tables t WHERE relname = 'durable_tasks'",
        )
    };
    let before = reads();
    {
        let (queue, pool, runs) = (place.open(), pool(2), Runs::default());
        queue
            .submit_many((0..tasks).map(|n| number(n).priority(1)))
            .unwrap();
        let _runner = runs.start(queue.runner(pool.handle()).poll_interval(HOUR));
        eventually(|| runs.in_order().len() == tasks as usize);
    }
    reads() - before
}

fn claims_are_cheap_again_once_a_long_snapshot_ends(place: &Place) {
    drop(place.open());
    let mut snapshot = place.raw();
    snapshot.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
    reads_to_run(place, 2_000);
    assert!(reads_to_run(place, 1) > 2_000);
    snapshot.run("COMMIT");
    eventually(|| reads_to_run(place, 1) < 50);
}

fn a_drain_reads_few_rows_a_task_whatever_the_statistics_say(place: &Place) {
    let backlog = "INSERT INTO durable_tasks (state, state_at, created_at, priority, kind, payload)
        SELECT 'ready', 0, 0, 9, 'unknown', '0' FROM generate_series(1, 50000)";
    drop(place.open());
    // A table that was vacuumed while empty is taken to be empty, however it grows.
    let emptied = ["DELETE FROM durable_tasks", "VACUUM", backlog];
    for change in ["SELECT", "VACUUM ANALYZE", backlog, "ANALYZE"]
        .into_iter()
        .chain(emptied)
    {
        place.raw().run(change);
        if change.starts_with("DELETE") {
            continue;
        }
        let reads = reads_to_run(place, 1_000);
        assert!((2_000..25_000).contains(&reads), "{reads} after {change}");
    }
}

fn a_backlog_is_recorded_on_a_second_connection_or_without_it(place: &Place) {
    let (queue, pool, runs) = (place.open(), pool(2), Runs::default());
    // The first connection to claim is the writer. Any other is refused once it has finished some.
    place.raw().run(
        "CREATE TABLE writer (pid int); CREATE SEQUENCE others;
         CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
             INSERT INTO writer SELECT pg_backend_pid() WHERE NOT EXISTS (SELECT FROM writer);
             IF pg_backend_pid() <> (SELECT pid FROM writer) THEN
                 IF nextval('others') > 1 THEN RAISE 'refused'; END IF;
             END IF;
             RETURN NULL;
         END $$;
         CREATE TRIGGER refuse BEFORE UPDATE ON durable_tasks EXECUTE FUNCTION refuse()",
    );
    let (mut raw, mut total) = (place.raw(), 0);
    let _runner = runs.start(runner(&queue, &pool));
    // How large batches grow depends on the machine's speed.
    eventually(|| {
        submit_numbers(&queue, total..total + 3_000);
        total += 3_000;
        eventually(|| count(&queue, State::Done) == u64::from(total));
        raw.int("SELECT last_value FROM others") > 1
    });
    assert_eq!(runs.sorted(), Vec::from_iter(0..total));
}

fn a_distant_server_gets_large_batches(place: &Place) {
    let (queue, pool, runs) = (place.open(), pool(1), Runs::default());
    submit_numbers(&queue, 0..300);
    place.raw().run(
        "CREATE FUNCTION lag() RETURNS trigger LANGUAGE plpgsql
         AS $$ BEGIN PERFORM pg_sleep(0.06); RETURN NULL; END $$;
         CREATE TRIGGER lag BEFORE UPDATE ON durable_tasks EXECUTE FUNCTION lag()",
    );
    let _runner = runs.start(queue.runner(pool.handle()).poll_interval(HOUR));
    eventually(|| count(&queue, State::Done) == 300);
    let commits = place
        .raw()
        .int("SELECT count(DISTINCT xmin::text) FROM durable_tasks");
    assert!(commits < 100, "{commits}");
}

fn a_runner_starts_although_its_first_commit_was_lost(place: &Place) {
    let (proxy, pool) = (Proxy::start(place), pool(1));
    let queue = Queue::open(proxy.database()).unwrap();
    proxy.set(Mode::LoseCommitOf("INSERT INTO durable_owners"));
    let _runner = Runs::default().start(runner(&queue, &pool));
    assert!(proxy.mode() == Mode::Relay);
    ends(&queue, submit(&queue, number(1)), State::Done);
    assert_eq!(place.raw().int("SELECT count(*) FROM durable_owners"), 1);
}

fn a_wrong_password_is_not_repeated(place: &Place) {
    let url = place
        .address
        .replacen("://postgres:", "://postgres:hunter2", 1);
    let error = fails(
        Queue::open(Database::postgres(url)),
        ErrorKind::Other,
        "password authentication failed",
    );
    assert!(!format!("{error:?}").contains("hunter2"));
}

#[test]
fn no_part_of_a_password_reaches_an_error() {
    for url in [
        "postgres://me:a@hunter2@127.0.0.1/db",
        "postgres://127.0.0.1/db?password=a@hunter2",
        "postgres://me:hunter2/db",
        "postgres://me:hunter2@127.0.0.1:port/db",
        "postgres://127.0.0.1/db?password=a&hunter2=b",
        "host=127.0.0.1 password=a hunter2=b",
        "host=127.0.0.1 password='hunter2",
        "mysql://me:hunter2@127.0.0.1/db?a=b",
    ] {
        let database = Database::postgres(url);
        let error = fails(
            Queue::open(database.clone()),
            ErrorKind::Invalid,
            "PostgreSQL",
        );
        assert!(
            !format!("{error} {error:?} {database:?}").contains("hunter2"),
            "{error}"
        );
    }
}

#[cfg(feature = "tls")]
#[test]
#[ignore = "needs PostgreSQL and openssl: cargo xtask test"]
fn on_postgres_tls_encrypts_and_verifies() {
    let (place, pool) = (Place::postgres(), pool(1));
    let pem = std::fs::read(std::env::var("POOL_DURABLE_TEST_CERTIFICATE").unwrap()).unwrap();
    let queue = Queue::open(place.database().root_certificates(pem.clone())).unwrap();
    let _runner = Runs::default().start(runner(&queue, &pool));
    ends(&queue, submit(&queue, number(1)), State::Done);
    let encrypted = "SELECT count(*) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE ssl AND datname = current_database()";
    eventually(|| place.raw().int(encrypted) == 3);

    let untrusted = Database::postgres(format!("{}?sslmode=require", place.address));
    fails(Queue::open(untrusted), ErrorKind::Other, "TLS handshake");
    let untrusted = Database::postgres(format!("{}?sslmode=verify-full", place.address));
    fails(Queue::open(untrusted), ErrorKind::Other, "TLS handshake");
    let file = Database::postgres(format!("{}?sslrootcert=ca.pem", place.address));
    fails(Queue::open(file), ErrorKind::Invalid, "sslrootcert");
    let misnamed =
        Database::postgres(place.address.replace("127.0.0.1", "localhost") + "?hostaddr=127.0.0.1");
    fails(
        Queue::open(misnamed.root_certificates(pem)),
        ErrorKind::Other,
        "TLS handshake",
    );
    fails(
        Queue::open(place.database().root_certificates("junk")),
        ErrorKind::Invalid,
        "certificate",
    );
}
