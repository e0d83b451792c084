//! The process that `cargo xtask crash` kills. It prints a line for each thing that it does.
//!
//! `CRASH_DATABASE` is a SQLite path or a PostgreSQL URL, and the argument is a role:
//!
//! - `set-up` creates the queue, with a trigger that notes any write to a task that is done.
//! - `work` submits and runs tasks until it is killed.
//! - `finish` runs what is left, and prints every task and the trigger's count.

#![forbid(unsafe_code)]

use std::{env, thread, time::Duration};

use anyhow::{bail, ensure};
use pool_core::ThreadPool;
use pool_durable::{
    Context, Counts, Database, ErrorKind, Failure, Filter, Kind, NewTask, Queue, Record, Retry,
    Runner, State, postgres, rusqlite,
};
use pool_queues::LinkedQueue;

const BACKOFF: Duration = Duration::from_millis(5);
const WORK: Kind<u64> = Kind::new("work").retry(Retry::attempts(5).backoff(BACKOFF, BACKOFF));

const SQLITE_TRIGGER: &str = "CREATE TABLE reopened (id);
    CREATE TRIGGER note AFTER UPDATE ON durable_tasks WHEN old.state = 'done'
    BEGIN INSERT INTO reopened VALUES (old.id); END";
const POSTGRES_TRIGGER: &str = "CREATE TABLE reopened (id bigint);
    CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql
    AS 'BEGIN INSERT INTO reopened VALUES (old.id); RETURN NULL; END';
    CREATE TRIGGER note AFTER UPDATE ON durable_tasks FOR EACH ROW WHEN (old.state = 'done')
    EXECUTE FUNCTION note()";
const COUNT_REOPENED: &str = "SELECT count(*) FROM reopened";

fn main() -> anyhow::Result<()> {
    let place: String = env::var("CRASH_DATABASE")?;
    let on_postgres: bool = place.starts_with("postgres://");
    let database: Database = if on_postgres {
        Database::postgres(&place)
    } else {
        Database::sqlite(&place)
    };
    let queue: Queue = loop {
        match Queue::open(database.clone()) {
            Err(error) if error.kind() == ErrorKind::Unreachable => thread::sleep(BACKOFF),
            opened => break opened?,
        }
    };
    let connect = || postgres::Client::connect(&place, postgres::NoTls);
    let open = || rusqlite::Connection::open(&place);
    match env::args().nth(1).as_deref() {
        Some("set-up") if on_postgres => connect()?.batch_execute(POSTGRES_TRIGGER)?,
        Some("set-up") => open()?.execute_batch(SQLITE_TRIGGER)?,
        Some("work") => while_running(&queue, submit_for_ever)?,
        Some("finish") => {
            while_running(&queue, drain)?;
            print_tasks(&queue)?;
            let reopened: i64 = match on_postgres {
                true => connect()?.query_one(COUNT_REOPENED, &[])?.get(0),
                false => open()?.query_one(COUNT_REOPENED, [], |row| row.get(0))?,
            };
            println!("reopened {reopened}");
        }
        _ => bail!("the role is set-up, work or finish"),
    }
    Ok(())
}

fn while_running(queue: &Queue, body: fn(&Queue) -> anyhow::Result<()>) -> anyhow::Result<()> {
    let pool: ThreadPool = ThreadPool::builder(LinkedQueue::bounded(1024))
        .core_size(4)
        .build()?;
    let runner: Runner = (queue.runner(pool.handle()).handler(WORK, work))
        .name("node")
        .lease(Duration::from_millis(500))
        .poll_interval(Duration::from_millis(100))
        .start()?;
    body(queue)?;
    Ok(runner.shutdown()?)
}

fn work(payload: u64, run: &Context) -> Result<u64, Failure> {
    println!("started {} {} {}", run.id, run.token, run.crashes);
    thread::sleep(Duration::from_micros(payload % 3_000));
    println!("ended {} {}", run.id, run.token);
    if payload.is_multiple_of(7) && run.attempt == 1 {
        return Err("fails once".into());
    }
    Ok(run.token)
}

fn submit_for_ever(queue: &Queue) -> anyhow::Result<()> {
    let task = |&payload: &u64| {
        let task: NewTask = WORK.task(&payload)?;
        anyhow::Ok(match payload % 5 {
            0 => task.key(payload.to_string()),
            1 => task.delay(BACKOFF),
            2 => task.priority(1),
            _ => task,
        })
    };
    loop {
        let payloads: Vec<u64> = (0..fastrand::u8(1..=4))
            .map(|_| fastrand::u64(..))
            .collect();
        match queue.submit_many(payloads.iter().map(task).collect::<Result<Vec<_>, _>>()?) {
            Ok(submitted) => {
                for (submitted, payload) in submitted.iter().zip(payloads) {
                    println!("acknowledged {} {payload}", submitted.id());
                }
            }
            // The server was stopped during the commit.
            Err(error) if error.kind() == ErrorKind::Uncertain => {}
            Err(error) => return Err(error.into()),
        }
        thread::sleep(Duration::from_millis(2));
    }
}

/// Waits until every task is done. One that three kills in a row have set aside is retried.
fn drain(queue: &Queue) -> anyhow::Result<()> {
    loop {
        let counts: Counts = queue.counts()?;
        if counts[&State::Done] == counts.values().sum::<u64>() {
            return Ok(());
        }
        let state: Option<State> = Some(State::Dead);
        for task in queue.list(Filter {
            state,
            ..Filter::default()
        })? {
            ensure!(task.crashes == 3, "a task died of something else: {task:?}");
            println!("set-aside {}", task.id);
            queue.retry(task.id)?;
        }
        thread::sleep(Duration::from_millis(100));
    }
}

fn print_tasks(queue: &Queue) -> anyhow::Result<()> {
    let tasks: Vec<Record> = queue.list(Filter {
        limit: u32::MAX,
        ..Filter::default()
    })?;
    for task in tasks {
        println!(
            "done {} {} {}",
            task.id,
            task.payload,
            task.output::<u64>()?
        );
    }
    Ok(())
}
