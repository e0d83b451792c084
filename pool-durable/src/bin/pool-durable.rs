//! Inspects and manages a queue of durable tasks.

#![forbid(unsafe_code)]

use std::{
    collections::BTreeMap,
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
    time::SystemTime,
};

use clap::Parser;
use pool_durable::{Database, Filter, Queue, Record, State, TaskId};
use serde::Serialize;
use serde_json::value::RawValue;

/// Inspects and manages a queue of durable tasks.
#[derive(Parser)]
#[command(version)]
struct Cli {
    /// The SQLite file; takes precedence over PostgreSQL
    #[arg(long, global = true, value_name = "PATH")]
    sqlite: Option<PathBuf>,
    /// The PostgreSQL URL; the variable keeps a password out of the process list
    #[cfg(feature = "postgres")]
    #[arg(
        long,
        global = true,
        value_name = "URL",
        env = "POOL_DURABLE_POSTGRES",
        hide_env_values = true
    )]
    postgres: Option<String>,
    /// Require TLS, and trust the certificates in this PEM file
    #[cfg(feature = "tls")]
    #[arg(long, global = true, value_name = "PATH")]
    root_certificates: Option<PathBuf>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Count the tasks in each state
    Counts,
    /// List tasks in order of id
    List {
        /// Only tasks in this state
        #[arg(long)]
        state: Option<State>,
        /// Only tasks of this kind
        #[arg(long)]
        kind: Option<String>,
        /// Only tasks with a higher id
        #[arg(long, value_name = "ID")]
        after: Option<i64>,
        /// At most this many
        #[arg(long, default_value_t = Filter::default().limit)]
        limit: u32,
    },
    /// Show one task, with its payload, output and errors
    Show { id: i64 },
    /// Make a dead, cancelled or scheduled task ready now
    Retry { id: i64 },
    /// Cancel a task that has not finished
    Cancel { id: i64 },
    /// Delete finished tasks
    Purge {
        /// done, dead or cancelled
        #[arg(long)]
        state: State,
        /// Only tasks that finished at least this long ago, such as 12h or 30days
        #[arg(long, value_name = "AGE", default_value = "0s")]
        older_than: humantime::Duration,
    },
}

fn main() -> ExitCode {
    let Err(error) = Cli::parse().run(&mut io::stdout().lock()) else {
        return ExitCode::SUCCESS;
    };
    // A reader such as `head` has seen enough.
    if error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}

impl Cli {
    fn run(self, out: &mut impl Write) -> anyhow::Result<()> {
        let queue: Queue = Queue::open(self.database()?.must_exist())?;
        let mut print = |json: serde_json::Result<String>, text: String| {
            anyhow::Ok(writeln!(out, "{}", if self.json { json? } else { text })?)
        };
        match self.command {
            Command::Counts => {
                let counts: pool_durable::Counts = queue.counts()?;
                let named: BTreeMap<&str, u64> = counts
                    .iter()
                    .map(|(state, &n)| (state.as_str(), n))
                    .collect();
                let lines: Vec<String> = counts
                    .iter()
                    .map(|(state, n)| format!("{state:<12}{n}"))
                    .collect();
                print(serde_json::to_string(&named), lines.join("\n"))
            }
            Command::List {
                state,
                kind,
                after,
                limit,
            } => {
                let after: Option<TaskId> = after.map(TaskId);
                let records: Vec<Record> = queue.list(Filter {
                    state,
                    kind,
                    after,
                    limit,
                })?;
                let tasks: Vec<Task<'_>> = records.iter().map(Task::new).collect();
                let header: String = format!(
                    "{:<12}{:<13}{:<10}{:<26}kind",
                    "id", "state", "attempts", "state_at"
                );
                let lines: Vec<String> = [header]
                    .into_iter()
                    .chain(tasks.iter().map(Task::line))
                    .collect();
                print(serde_json::to_string(&tasks), lines.join("\n"))
            }
            Command::Show { id } => {
                let record: Option<Record> = queue.get(TaskId(id))?;
                let record: Record =
                    record.ok_or_else(|| anyhow::anyhow!("there is no task {id}"))?;
                let task: Task<'_> = Task::new(&record);
                print(
                    serde_json::to_string(&task),
                    serde_json::to_string_pretty(&task)?,
                )
            }
            Command::Retry { id } => {
                queue.retry(TaskId(id))?;
                print(field("retried", id), format!("retried task {id}"))
            }
            Command::Cancel { id } => {
                queue.cancel(TaskId(id))?;
                print(field("cancelled", id), format!("cancelled task {id}"))
            }
            Command::Purge { state, older_than } => {
                let purged: u64 = queue.purge(state, older_than.into())?;
                print(field("purged", purged), format!("purged {purged}"))
            }
        }
    }

    fn database(&self) -> anyhow::Result<Database> {
        if let Some(path) = &self.sqlite {
            return Ok(Database::sqlite(path));
        }
        #[cfg(feature = "postgres")]
        if let Some(url) = &self.postgres {
            #[cfg(feature = "tls")]
            if let Some(path) = &self.root_certificates {
                let pem: Vec<u8> = anyhow::Context::with_context(std::fs::read(path), || {
                    format!("reading {path:?}")
                })?;
                return Ok(Database::postgres(url).root_certificates(pem));
            }
            return Ok(Database::postgres(url));
        }
        anyhow::bail!("name a database with --sqlite or, if that feature is built, --postgres")
    }
}

/// A record as it is printed.
#[derive(Serialize)]
struct Task<'a> {
    id: TaskId,
    kind: &'a str,
    key: Option<&'a str>,
    state: &'static str,
    state_at: String,
    created_at: String,
    priority: i32,
    attempts: u32,
    crashes: u32,
    token: u64,
    runner: Option<&'a str>,
    payload: Json<'a>,
    output: Option<Json<'a>>,
    errors: &'a [String],
}

/// Stored JSON, printed as it is; or as a string, if it has been damaged.
#[derive(Serialize)]
#[serde(untagged)]
enum Json<'a> {
    Valid(&'a RawValue),
    Damaged(&'a str),
}

impl<'a> Task<'a> {
    fn new(record: &'a Record) -> Self {
        let time = |at: SystemTime| humantime::format_rfc3339_millis(at).to_string();
        let json =
            |text: &'a str| serde_json::from_str(text).map_or(Json::Damaged(text), Json::Valid);
        Self {
            id: record.id,
            kind: &record.kind,
            key: record.key.as_deref(),
            state: record.state.as_str(),
            state_at: time(record.state_at),
            created_at: time(record.created_at),
            priority: record.priority,
            attempts: record.attempts,
            crashes: record.crashes,
            token: record.token,
            runner: record.runner.as_deref(),
            payload: json(&record.payload),
            output: record.output.as_deref().map(json),
            errors: &record.errors,
        }
    }

    fn line(&self) -> String {
        let Self {
            id,
            state,
            attempts,
            state_at,
            ..
        } = self;
        // Escaped, so that a kind cannot forge a line or steer the terminal.
        format!(
            "{id:<11} {state:<13}{attempts:<10}{state_at:<26}{}",
            self.kind.escape_debug()
        )
    }
}

fn field(name: &str, value: impl Serialize) -> serde_json::Result<String> {
    serde_json::to_string(&BTreeMap::from([(name, value)]))
}
