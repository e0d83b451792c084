//! Listing, retrying, cancelling, purging and pruning.

use pool_durable::{ErrorKind, Failure, Filter, Kind, State, TaskId};

use crate::support::*;

on_every_store!(
    lists_are_filtered_and_paged,
    a_dead_task_can_be_retried,
    a_cancelled_task_does_not_run,
    cancelling_from_another_connection_signals_the_running_task,
    purging_takes_only_old_finished_tasks_and_frees_no_id,
    runners_prune_done_and_cancelled_tasks_but_keep_dead_ones,
);

fn lists_are_filtered_and_paged(place: &Place) {
    let queue = place.open();
    let ids = submit_numbers(&queue, 0..4);
    let other = submit(&queue, Kind::new("other").task(&0).unwrap().delay(HOUR));
    let list = |filter| {
        queue
            .list(filter)
            .unwrap()
            .iter()
            .map(|it| it.id)
            .collect::<Vec<_>>()
    };
    let all = Filter::default;
    assert_eq!(list(all()).len(), 5);
    assert_eq!(
        list(Filter {
            state: Some(State::Scheduled),
            ..all()
        }),
        [other]
    );
    assert_eq!(
        list(Filter {
            kind: Some("number".into()),
            ..all()
        }),
        ids
    );
    assert_eq!(
        list(Filter {
            after: Some(ids[0]),
            limit: 2,
            ..all()
        }),
        ids[1..3]
    );
    assert_eq!(
        Vec::from_iter(queue.counts().unwrap().into_values()),
        [1, 4, 0, 0, 0, 0, 0]
    );
}

fn a_dead_task_can_be_retried(place: &Place) {
    let (queue, pool) = (place.open(), pool(1));
    let _runner = (queue.runner(pool.handle()).poll_interval(HOUR))
        .handler(NUMBER, |_, run| {
            if run.token == 1 {
                Err(Failure::permanent("first"))
            } else {
                Ok(run.attempt)
            }
        })
        .start()
        .unwrap();
    let id = submit(&queue, number(0));
    ends(&queue, id, State::Dead);
    queue.retry(id).unwrap();
    let record = ends(&queue, id, State::Done);
    assert_eq!(
        (record.output(), record.errors),
        (Ok(1), vec!["first".into()])
    );
    fails(queue.retry(id), ErrorKind::WrongState, "is done");
    fails(queue.cancel(id), ErrorKind::WrongState, "is done");
    fails(queue.retry(TaskId(99)), ErrorKind::NotFound, "no task 99");
}

fn a_cancelled_task_does_not_run(place: &Place) {
    let (queue, pool, runs) = (place.open(), pool(1), Runs::default());
    let ids = submit_numbers(&queue, 0..2);
    queue.cancel(ids[0]).unwrap();
    let _runner = runs.start(runner(&queue, &pool));
    ends(&queue, ids[1], State::Done);
    ends(&queue, ids[0], State::Cancelled);
    assert_eq!(runs.in_order(), [1]);
}

fn cancelling_from_another_connection_signals_the_running_task(place: &Place) {
    let (queue, pool) = (place.open(), pool(1));
    let (runner, gate) = Gate::start(runner(&queue, &pool).name("web-1"));
    let id = submit(&queue, number(0));
    let held = gate.next();
    assert_eq!(get(&queue, id).runner.as_deref(), Some("web-1"));
    place.open().cancel(id).unwrap();
    held.await_signal();
    runner.shutdown().unwrap();
    assert_eq!(ends(&queue, id, State::Cancelled).attempts, 0);
}

fn purging_takes_only_old_finished_tasks_and_frees_no_id(place: &Place) {
    let queue = place.open();
    let ids = submit_numbers(&queue, 0..2_500);
    place
        .raw()
        .run("UPDATE durable_tasks SET state = 'done' WHERE payload <> '0'");
    fails(
        queue.purge(State::Ready, ms(0)),
        ErrorKind::Invalid,
        "not ready",
    );
    assert_eq!(queue.purge(State::Done, HOUR), Ok(0));
    assert_eq!(queue.purge(State::Done, ms(0)), Ok(2_499));
    assert_eq!(get(&queue, ids[0]).state, State::Ready);
    assert!(submit(&queue, number(0)) > ids[2_499]);
}

fn runners_prune_done_and_cancelled_tasks_but_keep_dead_ones(place: &Place) {
    let (queue, pool) = (place.open(), pool(1));
    submit_numbers(&queue, 0..2_500);
    place.raw().run(
        "UPDATE durable_tasks SET state_at = state_at - CASE payload WHEN '0' THEN 0 ELSE 7200000 END,
         state = CASE payload WHEN '1' THEN 'dead' WHEN '2' THEN 'cancelled' ELSE 'done' END",
    );
    let _runner = Runs::default().start(
        queue
            .runner(pool.handle())
            .poll_interval(HOUR)
            .retention(HOUR),
    );
    eventually(|| count(&queue, State::Done) <= 1);
    let left = queue.list(Filter::default()).unwrap();
    assert_eq!(
        Vec::from_iter(left.iter().map(|it| &it.payload)),
        ["0", "1"]
    );
}
