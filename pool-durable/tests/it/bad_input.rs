//! Input that is refused, or that must stay mere text.

use std::{collections::BTreeMap, time::Duration};

use pool_durable::{
    ErrorKind, Filter, Kind, MAX_NAME_BYTES, MAX_PAYLOAD_BYTES, Queue, Retry, State,
};

use crate::support::*;

const TEXT: Kind<String> = Kind::new("text");

on_every_store!(
    limits_are_exact_and_a_refused_batch_stores_nothing,
    sql_in_kinds_keys_and_payloads_stays_text,
    a_payload_that_no_longer_decodes_fails_alone_and_is_kept,
    a_submit_that_the_database_refuses_fails_alone,
    a_result_that_the_database_refuses_holds_up_no_other,
    the_largest_settings_work,
    a_large_batch_is_stored_whole_or_not_at_all,
);

fn limits_are_exact_and_a_refused_batch_stores_nothing(place: &Place) {
    let queue = place.open();
    let text = |json_bytes: usize| TEXT.task(&"x".repeat(json_bytes - 2));
    let largest = text(MAX_PAYLOAD_BYTES).unwrap();
    let id = submit(&queue, largest.clone().key("k".repeat(MAX_NAME_BYTES)));
    assert_eq!(get(&queue, id).payload.len(), MAX_PAYLOAD_BYTES);

    fails(
        text(MAX_PAYLOAD_BYTES + 1),
        ErrorKind::TooLarge,
        "payload is over the limit",
    );
    fails(
        Kind::new("map").task(&BTreeMap::from([((1, 2), 3)])),
        ErrorKind::Invalid,
        "cannot be encoded",
    );
    fails(
        queue.submit_many(std::iter::repeat(largest)),
        ErrorKind::TooLarge,
        "batch is over the limit",
    );
    let with = |bad| queue.submit_many([number(0), bad]);
    fails(
        with(number(1).key("k".repeat(MAX_NAME_BYTES + 1))),
        ErrorKind::TooLarge,
        "key is over",
    );
    fails(with(number(1).key("a\0b")), ErrorKind::Invalid, "NUL");
    fails(
        with(Kind::new("").task(&0).unwrap()),
        ErrorKind::Invalid,
        "kind \"\" is empty",
    );
    assert_eq!(count(&queue, State::Ready), 1);
}

fn sql_in_kinds_keys_and_payloads_stays_text(place: &Place) {
    const NASTY: &str = r#"'); DROP TABLE durable_tasks; -- "{now}" $1 ?2 \ {a,b} %"#;
    const KIND: Kind<String> = Kind::new(NASTY);
    let (queue, pool) = (place.open(), pool(1));
    let _runner = runner(&queue, &pool)
        .name(NASTY)
        .handler(KIND, |text, _| Ok(text))
        .start()
        .unwrap();
    let record = ends(
        &queue,
        submit(&queue, KIND.task(&NASTY.into()).unwrap().key(NASTY)),
        State::Done,
    );
    assert_eq!((&*record.kind, record.key.as_deref()), (NASTY, Some(NASTY)));
    assert_eq!(record.output::<String>().unwrap(), NASTY);
    assert_eq!(
        queue.list(Filter {
            kind: Some(NASTY.into()),
            ..Filter::default()
        }),
        Ok(vec![record])
    );
}

fn a_payload_that_no_longer_decodes_fails_alone_and_is_kept(place: &Place) {
    let (queue, pool, runs) = (place.open(), pool(1), Runs::default());
    let old = Kind::new("number").task(&"seven").unwrap();
    let ids = queue.submit_many([number(1), old, number(2)]).unwrap();
    let _runner = runs.start(runner(&queue, &pool));
    let record = ends(&queue, ids[1].id(), State::Dead);
    assert_eq!(record.payload, r#""seven""#);
    assert!(record.errors[0].starts_with("the payload does not decode: invalid type"));
    ends(&queue, ids[2].id(), State::Done);
    assert_eq!(runs.in_order(), [1, 2]);
}

/// Makes the database refuse to write a row for which `condition` holds.
fn refuse(place: &Place, event: &str, condition: &str) {
    place.raw().run(&if place.is_sqlite() {
        format!("CREATE TRIGGER refuse BEFORE {event} ON durable_tasks WHEN {condition} BEGIN SELECT RAISE(ABORT, 'refused'); END")
    } else {
        format!(
            "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'refused'; END $$;
             CREATE TRIGGER refuse BEFORE {event} ON durable_tasks FOR EACH ROW WHEN ({condition}) EXECUTE FUNCTION refuse()"
        )
    });
}

fn a_submit_that_the_database_refuses_fails_alone(place: &Place) {
    let queue = place.open();
    refuse(place, "INSERT", "new.payload = '13'");
    // All are sent before any is awaited, so they share commits.
    let runtime = tokio::runtime::Builder::new_current_thread()
        .build()
        .unwrap();
    let submits = Vec::from_iter((0..40).map(|n| {
        let queue = queue.clone();
        runtime.spawn(async move { queue.submit_many_async([number(100 + n), number(n)]).await })
    }));
    for (n, submit) in submits.into_iter().enumerate() {
        let result = runtime.block_on(submit).unwrap();
        if n == 13 {
            fails(result, ErrorKind::Other, "refused");
        } else {
            assert_eq!(get(&queue, result.unwrap()[1].id()).payload, n.to_string());
        }
    }
    assert_eq!(count(&queue, State::Ready), 78);
}

fn a_result_that_the_database_refuses_holds_up_no_other(place: &Place) {
    let (queue, pool, runs) = (place.open(), pool(4), Runs::default());
    refuse(place, "UPDATE", "new.output = '1'");
    let ids = submit_numbers(&queue, 0..8);
    let runner = runs.start(runner(&queue, &pool));
    eventually(|| count(&queue, State::Done) == 7 && runner.health().is_err());
    fails(runner.health(), ErrorKind::Other, "refused");
    place.raw().run(if place.is_sqlite() {
        "DROP TRIGGER refuse"
    } else {
        "DROP FUNCTION refuse CASCADE"
    });
    ends(&queue, ids[1], State::Done);
    eventually(|| runner.health().is_ok());
    assert_eq!(runs.sorted(), Vec::from_iter(0..8));
}

fn a_large_batch_is_stored_whole_or_not_at_all(place: &Place) {
    let queue = place.open();
    refuse(place, "INSERT", "new.payload = '10500'");
    fails(
        queue.submit_many((0..11_000).map(number)),
        ErrorKind::Other,
        "refused",
    );
    assert_eq!(count(&queue, State::Ready), 0);
    let ids = submit_numbers(&queue, 0..10_500);
    assert_eq!(get(&queue, ids[10_499]).payload, "10499");
}

#[test]
fn a_payload_that_could_not_be_read_back_is_refused() {
    let floats = Kind::new("floats");
    for (float, words) in [(f64::NAN, "no NaN"), (f64::NEG_INFINITY, "no -inf")] {
        fails(
            floats.task(&vec![None, Some(float)]),
            ErrorKind::Invalid,
            words,
        );
    }
    assert!(floats.task(&vec![None, Some(1.5)]).is_ok());

    let nested = |depth| {
        (0..depth).fold(serde_json::json!("\\\"[["), |inner, _| {
            serde_json::json!([inner])
        })
    };
    for depth in [127, 128] {
        let readable =
            serde_json::from_str::<serde_json::Value>(&nested(depth).to_string()).is_ok();
        assert_eq!(Kind::new("deep").task(&nested(depth)).is_ok(), readable);
    }
    fails(
        Kind::new("deep").task(&nested(128)),
        ErrorKind::Invalid,
        "nested",
    );
}

#[test]
fn floats_come_back_bit_for_bit() {
    const FLOATS: Kind<Vec<f64>> = Kind::new("floats");
    let (place, pool, mut random) = (Place::sqlite(), pool(1), fastrand::Rng::with_seed(1));
    let floats = Vec::from_iter(
        (0..1_000)
            .map(|_| f64::from_bits(random.u64(..)))
            .filter(|it| it.is_finite()),
    );
    let queue = place.open();
    let _runner = runner(&queue, &pool)
        .handler(FLOATS, |floats, _| Ok(floats))
        .start()
        .unwrap();
    let id = submit(&queue, FLOATS.task(&floats).unwrap());
    assert_eq!(ends(&queue, id, State::Done).output(), Ok(floats));
}

fn the_largest_settings_work(place: &Place) {
    let (queue, pool) = (
        Queue::open(place.database().timeout(Duration::MAX)).unwrap(),
        pool(1),
    );
    let kind = NUMBER.retry(Retry::attempts(u32::MAX).backoff(Duration::MAX, Duration::MAX));
    let runner = (queue
        .runner(pool.handle())
        .prefetch(usize::MAX)
        .lease(Duration::MAX))
    .poll_interval(Duration::MAX)
    .retention(Duration::MAX)
    .handler(
        kind,
        |n, _| if n == 0 { Err("later".into()) } else { Ok(()) },
    )
    .start()
    .unwrap();
    submit(&queue, number(1).delay(Duration::MAX));
    let ids = submit_numbers(&queue, 0..2);
    assert_eq!(
        queue.wait(ids[1], Duration::MAX).unwrap().state,
        State::Done
    );
    assert_eq!(queue.purge(State::Done, Duration::MAX), Ok(0));
    runner.shutdown_timeout(Duration::MAX).unwrap();
    assert_eq!(count(&queue, State::Scheduled), 2);
}

#[test]
fn unusable_settings_are_refused_by_name() {
    let (place, pool, runs) = (Place::sqlite(), pool(1), Runs::default());
    fails(
        Queue::open(place.database().timeout(ms(0))),
        ErrorKind::Invalid,
        "timeout",
    );
    let queue = place.open();
    let good = || runner(&queue, &pool).handler(NUMBER, runs.handler());
    let never = Kind::new("never").retry(Retry::attempts(0));
    for (builder, words) in [
        (runner(&queue, &pool), "at least one handler"),
        (good().poll_interval(ms(0)), "poll_interval"),
        (good().lease(ms(99)), "lease"),
        (good().name(""), "runner name"),
        (good().handler(NUMBER, runs.handler()), "two handlers"),
        (good().handler(never, runs.handler()), "0 attempts"),
    ] {
        fails(builder.start(), ErrorKind::Invalid, words);
    }
    let _first = good().prefetch(0).start().unwrap();
    fails(good().start(), ErrorKind::Invalid, "already has a runner");
    ends(&queue, submit(&queue, number(0)), State::Done);
}
