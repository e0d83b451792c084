//! Dubbo's policy.

mod folder;
mod limiter;

use std::fmt;
use std::panic::{self, AssertUnwindSafe};
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use parking_lot::Mutex;
use pool_core::{
    Decision, PoolHandle, Reason, RejectionPolicy, Saturation, Settings, Stats, Task, TaskInfo,
};
use tracing::{Dispatch, dispatcher};

use crate::dump::Dump;
use folder::Folder;
use limiter::{Limiter, Turn};

/// Hands the task back, logs a warning about the pool, and dumps what its workers are doing.
///
/// ```
/// use std::time::Duration;
/// use pool_policies::AbortWithReport;
///
/// let policy = AbortWithReport::new()
///     .dump_every(Duration::from_secs(60))
///     .dump_to("/var/log/my-service", 10)
///     .listener(|report| eprintln!("{} is exhausted", report.pool));
/// ```
///
/// The first rejection is logged at once, through `tracing`. Those that follow are only counted,
/// and the count is logged when the interval ends or the policy is dropped. The [`Dump`] and the
/// listeners run on a thread that lives for that interval. Each pool has its own limits, even if
/// pools share the policy. A submit after shutdown is no sign of exhaustion, and is not reported.
#[must_use]
pub struct AbortWithReport {
    options: Arc<Options>,
    limiter: Arc<Limiter>,
    reporters: Mutex<Vec<JoinHandle<()>>>,
}

/// What [`AbortWithReport`] tells its listeners. It displays as the warning that was logged.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report {
    /// The pool's name.
    pub pool: String,
    /// The task that was rejected.
    pub task: TaskInfo,
    /// Why.
    pub reason: Reason,
    /// The pool's settings then.
    pub settings: Settings,
    /// The pool's figures then, which do not count this rejection yet.
    pub stats: Stats,
    /// The workers, if a dump was due.
    pub dump: Option<Dump>,
    /// The file that the dump was written to.
    pub file: Option<PathBuf>,
}

/// The name of the threads that dump and call listeners.
const REPORTER: &str = "pool-report";
/// How long dropping the policy waits for a dump or a listener.
const GRACE: Duration = Duration::from_secs(2);

type Listener = Arc<dyn Fn(&Report) + Send + Sync>;

#[derive(Clone)]
struct Options {
    log_every: Duration,
    dump_every: Option<Duration>,
    folder: Option<Folder>,
    listeners: Vec<Listener>,
}

impl AbortWithReport {
    /// Reports at most every 10 seconds, and dumps to the log at most every 10 minutes.
    pub fn new() -> Self {
        Self::with(Arc::new(Options {
            log_every: Duration::from_secs(10),
            dump_every: Some(Duration::from_secs(600)),
            folder: None,
            listeners: Vec::new(),
        }))
    }

    /// Sets the least time between two reports about a pool.
    pub fn log_every(self, interval: Duration) -> Self {
        self.change(|options| options.log_every = interval)
    }

    /// Sets the least time between two dumps of a pool. A dump comes only with a report.
    pub fn dump_every(self, interval: Duration) -> Self {
        self.change(|options| options.dump_every = Some(interval))
    }

    /// Makes no dumps, which also spares the workers a clock read for each task.
    pub fn without_dumps(self) -> Self {
        self.change(|options| options.dump_every = None)
    }

    /// Writes dumps to files in `folder`, and keeps each pool's newest `keep`, or at least one.
    /// The folder is made when needed. A dump that cannot be written goes to the log.
    pub fn dump_to(self, folder: impl Into<PathBuf>, keep: usize) -> Self {
        self.change(|options| options.folder = Some(Folder::new(folder.into(), keep)))
    }

    /// Adds a listener, which gets each report once its dump is made. Its panics are contained.
    /// While it runs, further reports about that pool are only logged.
    pub fn listener(self, listener: impl Fn(&Report) + Send + Sync + 'static) -> Self {
        self.change(|options| options.listeners.push(Arc::new(listener)))
    }

    fn with(options: Arc<Options>) -> Self {
        Self {
            options,
            limiter: Arc::default(),
            reporters: Mutex::default(),
        }
    }

    fn change(mut self, change: impl FnOnce(&mut Options)) -> Self {
        change(Arc::make_mut(&mut self.options));
        self
    }

    #[cold]
    fn report(&self, task: &TaskInfo, saturation: &Saturation<'_>, mut turn: Turn) {
        let pool: PoolHandle = saturation.pool();
        let report: Report = Report {
            pool: pool.name().to_owned(),
            task: task.clone(),
            reason: saturation.reason(),
            settings: pool.settings(),
            stats: pool.stats(),
            dump: None,
            file: None,
        };
        log_count(&report.pool, turn.unreported);
        tracing::warn!(pool = ?report.pool, "{report}");
        let Some(mut duty) = turn.duty.take() else {
            return;
        };
        let options: Arc<Options> = Arc::clone(&self.options);
        let log: Dispatch = dispatcher::get_default(Dispatch::clone);
        let main = move || {
            let name: String = report.pool.clone();
            let dump: Option<Dump> = duty.take_dump().then(|| Dump::of(&pool));
            // The pool owns this policy, whose drop ends the wait below.
            drop(pool);
            dispatcher::with_default(&log, || {
                options.publish(Report { dump, ..report });
                log_count(&name, duty.count_until_next_turn());
            });
        };
        match thread::Builder::new().name(REPORTER.into()).spawn(main) {
            Ok(reporter) => {
                let mut reporters = self.reporters.lock();
                reporters.retain(|reporter| !reporter.is_finished());
                reporters.push(reporter);
            }
            Err(error) => tracing::warn!("no thread could start to dump the workers: {error}"),
        }
    }
}

impl Options {
    fn publish(&self, mut report: Report) {
        if let Some(dump) = &report.dump {
            let pool: &str = &report.pool;
            let save = |folder: &Folder| folder.save(pool, &format!("{report}\n{dump}\n"));
            match self.folder.as_ref().map(save) {
                None => tracing::warn!(?pool, "{dump}"),
                Some(Err(error)) => tracing::warn!(?pool, "{error}\n{dump}"),
                Some(Ok(file)) => {
                    tracing::warn!(?pool, "the workers are dumped in {file:?}");
                    report.file = Some(file);
                }
            }
        }
        for listener in &self.listeners {
            // The panic hook has reported it.
            let _ = panic::catch_unwind(AssertUnwindSafe(|| listener(&report)));
        }
    }
}

fn log_count(pool: &str, rejections: u64) {
    if rejections > 0 {
        tracing::warn!(
            ?pool,
            rejections,
            "pool {pool:?} rejected {rejections} more tasks since its last report"
        );
    }
}

impl RejectionPolicy for AbortWithReport {
    fn decide(&self, task: Task, saturation: &mut Saturation<'_>) -> Decision {
        if saturation.reason() != Reason::ShutDown
            && let Some(turn) = self.limiter.count(saturation.pool_id(), &self.options)
        {
            self.report(task.info(), saturation, turn);
        }
        Decision::Reject(task)
    }

    fn tracks_tasks(&self) -> bool {
        self.options.dump_every.is_some()
    }
}

impl Default for AbortWithReport {
    fn default() -> Self {
        Self::new()
    }
}

/// The same options, with limits of its own.
impl Clone for AbortWithReport {
    fn clone(&self) -> Self {
        Self::with(Arc::clone(&self.options))
    }
}

impl Drop for AbortWithReport {
    fn drop(&mut self) {
        // The last counts must be out before `main` returns. But the dropper may be a submitter,
        // or a reporter, and must not hang on a listener or a disk.
        let reporters: &mut Vec<JoinHandle<()>> = self.reporters.get_mut();
        let is_reporter: bool = thread::current().name() == Some(REPORTER);
        let patience: Duration = if is_reporter { Duration::ZERO } else { GRACE };
        if self.limiter.close(patience) && !is_reporter {
            for reporter in reporters.drain(..) {
                let _ = reporter.join();
            }
        }
    }
}

impl fmt::Debug for AbortWithReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AbortWithReport")
            .field("log_every", &self.options.log_every)
            .field("dump_every", &self.options.dump_every)
            .field("folder", &self.options.folder)
            .finish_non_exhaustive()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "pool {:?} is exhausted and rejected {}: {}; {}; keep-alive {:?}, {:?}",
            self.pool,
            self.task,
            self.reason,
            self.stats,
            self.settings.keep_alive,
            self.settings.growth,
        )
    }
}
