//! Handlers that fail.

use pool_durable::{ErrorKind, Failure, Kind, MAX_PAYLOAD_BYTES, Retry, State};

use crate::support::*;

on_every_store!(
    a_failed_task_is_retried_after_its_backoff,
    a_task_out_of_attempts_is_dead_with_its_last_errors,
    a_permanent_failure_is_not_retried,
    a_panic_costs_an_attempt_and_reaches_the_pool,
    an_output_over_the_limit_is_an_error,
);

fn retried(attempts: u32, backoff: u64) -> Kind<u32> {
    NUMBER.retry(Retry::attempts(attempts).backoff(ms(backoff), ms(backoff)))
}

fn a_failed_task_is_retried_after_its_backoff(place: &Place) {
    let (queue, pool) = (place.open(), pool(1));
    let _runner = (queue.runner(pool.handle()).poll_interval(HOUR))
        .handler(retried(5, 100), |_, run| match run.attempt {
            3 => Ok(run.token),
            n => Err(anyhow::anyhow!("cause")
                .context(format!("attempt {n}"))
                .into()),
        })
        .start()
        .unwrap();
    let record = ends(&queue, submit(&queue, number(0)), State::Done);
    assert_eq!(record.errors, ["attempt 1: cause", "attempt 2: cause"]);
    assert_eq!((record.attempts, record.output()), (3, Ok(3)));
    assert!(record.state_at >= record.created_at + ms(100));
}

fn a_task_out_of_attempts_is_dead_with_its_last_errors(place: &Place) {
    let (queue, pool) = (place.open(), pool(1));
    let _runner = (runner(&queue, &pool).retention(ms(0)))
        .handler(retried(12, 0), |_, run| {
            Err::<(), _>(format!("{} {}", run.attempt, "é".repeat(9_000)).into())
        })
        .start()
        .unwrap();
    let record = ends(&queue, submit(&queue, number(0)), State::Dead);
    assert_eq!((record.attempts, record.errors.len()), (12, 10));
    assert!(record.errors[0].starts_with("3 é"));
    assert_eq!(record.errors[9].chars().count(), 2_000);
    fails(
        record.output::<()>(),
        ErrorKind::WrongState,
        "is dead, not done: 12 é",
    );
}

fn a_permanent_failure_is_not_retried(place: &Place) {
    let (queue, pool) = (place.open(), pool(1));
    let refuse = |_, _: &_| Err::<(), _>(Failure::permanent("no such user"));
    let _runner = runner(&queue, &pool)
        .handler(NUMBER, refuse)
        .start()
        .unwrap();
    let record = ends(&queue, submit(&queue, number(0)), State::Dead);
    assert_eq!(
        (record.attempts, record.errors),
        (1, vec!["no such user".into()])
    );
}

fn a_panic_costs_an_attempt_and_reaches_the_pool(place: &Place) {
    let (queue, pool) = (place.open(), pool(1));
    let _runner = runner(&queue, &pool)
        .handler(retried(2, 0), |_, run| {
            if run.attempt == 1 {
                panic!("boom")
            } else {
                Ok(())
            }
        })
        .start()
        .unwrap();
    let record = ends(&queue, submit(&queue, number(0)), State::Done);
    assert_eq!(record.errors, ["the handler panicked: boom"]);
    assert_eq!(
        (record.attempts, record.crashes, record.output),
        (2, 0, None)
    );
    assert_eq!(pool.stats().panicked, 1);
}

fn an_output_over_the_limit_is_an_error(place: &Place) {
    let (queue, pool) = (place.open(), pool(1));
    let huge = |_, _: &_| Ok("x".repeat(MAX_PAYLOAD_BYTES));
    let _runner = runner(&queue, &pool).handler(NUMBER, huge).start().unwrap();
    let record = ends(&queue, submit(&queue, number(0)), State::Dead);
    assert_eq!(
        record.errors,
        ["the output is over the limit of 1048576 bytes"]
    );
}
