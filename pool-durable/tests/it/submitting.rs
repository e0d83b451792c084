//! Submits, their options, and outcomes.

use std::{collections::HashSet, thread};

use pool_durable::{ErrorKind, Kind, State, Submitted, TaskId};
use serde::{Deserialize, Serialize};

use crate::support::*;

on_every_store!(
    a_typed_task_runs_without_a_poll_and_its_output_is_kept,
    a_batch_gets_its_ids_in_order,
    submits_can_be_awaited_inside_a_runtime,
    a_key_is_unique_within_its_kind,
    racing_submitters_of_one_key_store_one_task,
    a_delayed_task_runs_on_time_without_a_poll,
    higher_priorities_run_first_across_kinds,
    a_higher_priority_overtakes_a_backlog,
    a_task_in_the_callers_transaction_exists_only_if_it_commits,
    a_handler_can_submit_the_next_task,
    a_wait_reports_a_timeout_and_a_missing_task,
);

fn a_typed_task_runs_without_a_poll_and_its_output_is_kept(place: &Place) {
    #[derive(Serialize, Deserialize)]
    struct Greet {
        name: String,
    }
    const GREET: Kind<Greet> = Kind::new("greet");
    let (queue, pool) = (place.open(), pool(2));
    let _runner = (queue.runner(pool.handle()).poll_interval(HOUR))
        .handler(GREET, |greet, run| {
            Ok((format!("hello {}", greet.name), run.attempt))
        })
        .start()
        .unwrap();
    for name in ["Ada", "Émile"] {
        let id = submit(&queue, GREET.task(&Greet { name: name.into() }).unwrap());
        let record = ends(&queue, id, State::Done);
        assert_eq!(record.output(), Ok((format!("hello {name}"), 1)));
        assert_eq!(
            (&*record.kind, record.attempts, &record.runner),
            ("greet", 1, &None)
        );
        assert_eq!(get(&place.open(), id), record);
    }
}

fn a_batch_gets_its_ids_in_order(place: &Place) {
    let queue = place.open();
    let task = |n| {
        if n % 3 == 0 {
            number(n).key(n.to_string())
        } else {
            number(n)
        }
    };
    for (n, submitted) in queue
        .submit_many((0..50).map(task))
        .unwrap()
        .into_iter()
        .enumerate()
    {
        assert_eq!(get(&queue, submitted.id()).payload, n.to_string());
    }
    assert_eq!(queue.submit_many([]), Ok(vec![]));
    assert_eq!(count(&queue, State::Ready), 50);
}

fn submits_can_be_awaited_inside_a_runtime(place: &Place) {
    let database = place.database();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .build()
        .unwrap();
    let task = runtime.spawn(async move {
        // Opening, reading and dropping block, but must not panic in async code.
        let queue = pool_durable::Queue::open(database).unwrap();
        let one = queue.submit_async(number(1)).await.unwrap();
        let many = queue
            .submit_many_async([number(2), number(3)])
            .await
            .unwrap();
        [one, many[0], many[1]].map(|it| get(&queue, it.id()).payload)
    });
    assert_eq!(runtime.block_on(task).unwrap(), ["1", "2", "3"]);
}

fn a_key_is_unique_within_its_kind(place: &Place) {
    let (queue, pool, runs) = (place.open(), pool(1), Runs::default());
    let other = Kind::new("other").task(&0).unwrap().key("a");
    let submitted = queue
        .submit_many([number(1).key("a"), number(2).key("a"), other])
        .unwrap();
    let [
        Submitted::New(first),
        Submitted::Duplicate(same),
        Submitted::New(_),
    ] = submitted[..]
    else {
        panic!("{submitted:?}");
    };
    assert_eq!(first, same);

    let _runner = runs.start(runner(&queue, &pool));
    ends(&queue, first, State::Done);
    assert_eq!(
        queue.submit(number(3).key("a")),
        Ok(Submitted::Duplicate(first))
    );
    queue.purge(State::Done, ms(0)).unwrap();
    ends(&queue, submit(&queue, number(4).key("a")), State::Done);
    assert_eq!(runs.in_order(), [1, 4]);
}

fn racing_submitters_of_one_key_store_one_task(place: &Place) {
    let queues = [place.open(), place.open()];
    let submitted: Vec<Submitted> = thread::scope(|scope| {
        let submitters = [0, 1, 0, 1].map(|at| {
            let queue = &queues[at];
            let submit = |n: u32| queue.submit(number(n).key(n.to_string())).unwrap();
            scope.spawn(move || (0..50).map(submit).collect::<Vec<_>>())
        });
        submitters
            .into_iter()
            .flat_map(|it| it.join().unwrap())
            .collect()
    });
    assert_eq!(
        submitted
            .iter()
            .filter(|it| matches!(it, Submitted::New(_)))
            .count(),
        50
    );
    assert_eq!(
        submitted
            .iter()
            .map(|it| it.id())
            .collect::<HashSet<_>>()
            .len(),
        50
    );
}

fn a_delayed_task_runs_on_time_without_a_poll(place: &Place) {
    let (queue, pool) = (place.open(), pool(1));
    let _runner = Runs::default().start(queue.runner(pool.handle()).poll_interval(HOUR));
    let later = submit(&queue, number(1).delay(HOUR));
    for delay in [ms(150), ms(1)] {
        let record = ends(&queue, submit(&queue, number(2).delay(delay)), State::Done);
        assert!(record.state_at >= record.created_at + delay);
    }
    let record = get(&queue, later);
    assert_eq!(
        (record.state, record.state_at),
        (State::Scheduled, record.created_at + HOUR)
    );
}

fn higher_priorities_run_first_across_kinds(place: &Place) {
    const OTHER: Kind<u32> = Kind::new("other");
    let (queue, pool, runs) = (place.open(), pool(1), Runs::default());
    let tasks = [(5, i32::MIN), (3, 0), (0, i32::MAX), (4, 0), (1, 7), (2, 7)];
    let tasks = tasks.map(|(n, priority)| {
        [NUMBER, OTHER][n as usize % 2]
            .task(&n)
            .unwrap()
            .priority(priority)
    });
    let last = queue.submit_many(tasks).unwrap()[0].id();
    let _runner = runs.start(runner(&queue, &pool).handler(OTHER, runs.handler()));
    ends(&queue, last, State::Done);
    assert_eq!(runs.in_order(), [0, 1, 2, 3, 4, 5]);
}

fn a_higher_priority_overtakes_a_backlog(place: &Place) {
    let (queue, pool) = (place.open(), pool(1));
    submit_numbers(&queue, 0..5);
    let (_runner, gate) = Gate::start(runner(&queue, &pool));
    let first = gate.next();
    submit(&queue, number(9).priority(1));
    drop(first);
    assert_eq!(gate.next().payload, 9);
}

fn a_task_in_the_callers_transaction_exists_only_if_it_commits(place: &Place) {
    let (queue, pool, runs) = (place.open(), pool(1), Runs::default());
    let _runner = runs.start(queue.runner(pool.handle()).poll_interval(HOUR));
    let mut raw = place.raw();
    raw.run("CREATE TABLE orders (n bigint)");
    macro_rules! order_twice {
        ($connection:ident, $execute:ident) => {{
            let mut order = |n: u32, commit: bool| {
                let mut transaction = $connection.transaction().unwrap();
                transaction
                    .$execute("INSERT INTO orders VALUES (1)")
                    .unwrap();
                let id = queue
                    .submit_in(&mut transaction, number(n).key("k"))
                    .unwrap()
                    .id();
                assert_eq!(queue.get(id), Ok(None));
                if commit {
                    transaction.commit().unwrap();
                }
                id
            };
            order(1, false);
            order(2, true)
        }};
    }
    let id = match &mut raw {
        Raw::Sqlite(connection) => order_twice!(connection, execute_batch),
        #[cfg(feature = "postgres")]
        Raw::Postgres(client) => order_twice!(client, batch_execute),
    };
    queue.wake();
    ends(&queue, id, State::Done);
    assert_eq!(
        (runs.in_order(), raw.int("SELECT count(*) FROM orders")),
        (vec![2], 1)
    );
}

fn a_handler_can_submit_the_next_task(place: &Place) {
    let (queue, pool) = (place.open(), pool(1));
    let inner = queue.clone();
    let next = move |n: u32, _: &_| {
        Ok(if n > 0 {
            Some(inner.submit(number(n - 1))?.id())
        } else {
            None
        })
    };
    let _runner = runner(&queue, &pool).handler(NUMBER, next).start().unwrap();
    let first = Some(submit(&queue, number(3)));
    let chain = std::iter::successors(first, |&id| ends(&queue, id, State::Done).output().unwrap());
    assert_eq!(chain.count(), 4);
}

fn a_wait_reports_a_timeout_and_a_missing_task(place: &Place) {
    let queue = place.open();
    let id = submit(&queue, number(1));
    fails(queue.wait(id, ms(20)), ErrorKind::TimedOut, "still ready");
    fails(
        get(&queue, id).output::<u32>(),
        ErrorKind::WrongState,
        "is ready",
    );
    fails(
        queue.wait(TaskId(99), LONG),
        ErrorKind::NotFound,
        "no task 99",
    );
}
