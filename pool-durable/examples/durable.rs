//! Forty slow tasks that finish however often you kill the program.
//!
//! ```sh
//! cargo run -p pool-durable --example durable    # kill it, and run it again
//! ```
//!
//! The tasks are in `durable-example.db` in the temporary folder, or in the file that the argument
//! names. Once all are done they are purged, so that the next run starts afresh.

#![forbid(unsafe_code)]

use std::{env, path::PathBuf, thread, time::Duration};

use pool_core::ThreadPool;
use pool_durable::{Context, Database, Failure, Kind, NewTask, Queue, Runner, State};
use pool_queues::LinkedQueue;

const SQUARE: Kind<u64> = Kind::new("square");
const TASKS: u64 = 40;

fn square(n: u64, run: &Context) -> Result<u64, Failure> {
    thread::sleep(Duration::from_millis(400));
    let note: &str = if run.crashes > 0 { " (recovered)" } else { "" };
    println!("{n} squared is {}{note}", n * n);
    Ok(n * n)
}

fn main() -> anyhow::Result<()> {
    let default: PathBuf = env::temp_dir().join("durable-example.db");
    let path: PathBuf = env::args_os().nth(1).map_or(default, PathBuf::from);
    let queue: Queue = Queue::open(Database::sqlite(&path))?;
    let done: u64 = queue.counts()?[&State::Done];
    println!("{done} of {TASKS} done so far, in {}", path.display());

    let pool: ThreadPool = ThreadPool::builder(LinkedQueue::bounded(64))
        .core_size(2)
        .build()?;
    let runner: Runner = queue
        .runner(pool.handle())
        .handler(SQUARE, square)
        .start()?;

    // With keys, a restart finds the tasks of the first run instead of adding more.
    let tasks: Vec<NewTask> = (1..=TASKS)
        .map(|n| SQUARE.task(&n).map(|task| task.key(n.to_string())))
        .collect::<Result<_, _>>()?;
    let mut sum: u64 = 0;
    for submitted in queue.submit_many(tasks)? {
        sum += queue.wait(submitted.id(), Duration::MAX)?.output::<u64>()?;
    }
    println!("all {TASKS} are done, and their sum is {sum}");

    runner.shutdown()?;
    queue.purge(State::Done, Duration::ZERO)?;
    Ok(())
}
