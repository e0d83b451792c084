//! Named pools that follow a TOML file.

mod error;
mod fleet;
mod spec;
mod table;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, mem};

use parking_lot::Mutex;
use pool_core::{PoolBuilder, PoolHandle, RejectionPolicy, ThreadPool};
use pool_policies::{
    Abort, AbortWithReport, Block, CallerRuns, Discard, DiscardOldest, NewThreadRuns,
};

use crate::Monitor;
use crate::ticker::{self, Ticker};
pub use error::SettingsError;
use fleet::{Fleet, Handles};

/// The largest settings file, in bytes.
const MAX_FILE: usize = 1 << 20;

/// Pools that are described in a TOML file, and change when it does.
///
/// ```toml
/// [pools.api]
/// core_size = 4
/// max_size = 16
/// queue_capacity = 1000
/// keep_alive = "30s"
/// policy = "abort-with-report"
/// alarms.stuck_after = "10s"
/// ```
///
/// ```no_run
/// use pool_monitor::{LivePools, Monitor};
///
/// let pools = LivePools::builder("pools.toml", &Monitor::new()?).start()?;
/// let api = pools.get("api").ok_or("pools.toml has no [pools.api]")?;
/// api.execute(|| println!("hi"))?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// A pool's keys are the fields of [`Settings`](pool_core::Settings), `policy`, and under `alarms`
/// the fields of [`Alarms`](crate::Alarms). `core_size` and `queue_capacity` are required.
///
/// A new version of the file is applied once two reads in a row agree, and each change is logged.
/// If any part of it is wrong, that is logged instead and every pool keeps its settings. Dropping
/// this shuts the pools down and waits for them, as dropping a [`ThreadPool`] does.
#[must_use = "dropping this shuts its pools down"]
pub struct LivePools {
    /// First, so that it ends before the pools do.
    ticker: Ticker,
    handles: Handles,
    source: Arc<Source>,
}

/// Describes how to read a settings file. Made by [`LivePools::builder`].
#[must_use = "no pool is made until `start` is called"]
pub struct LivePoolsBuilder {
    path: PathBuf,
    period: Duration,
    fleet: Fleet,
    callbacks: Vec<Callback>,
}

/// A setting that a reload changed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Change {
    /// The pool's name.
    pub pool: String,
    /// The key, such as `max_size` or `alarms.silence`.
    pub key: &'static str,
    /// The value before, as the file would have it. `None` if the pool is new.
    pub old: Option<String>,
    /// The value now.
    pub new: String,
}

type Policies = BTreeMap<String, Arc<dyn RejectionPolicy>>;
type Configure = Box<dyn Fn(&str, PoolBuilder) -> PoolBuilder + Send>;
type Reload = Result<Vec<Change>, SettingsError>;
type Callback = Box<dyn Fn(&Reload) + Send + Sync>;
type Contents = Result<String, SettingsError>;

struct Source {
    path: PathBuf,
    fleet: Mutex<Fleet>,
    callbacks: Vec<Callback>,
}

impl LivePools {
    /// Starts describing pools that come from the file at `path`, and that `monitor` watches.
    pub fn builder(path: impl Into<PathBuf>, monitor: &Monitor) -> LivePoolsBuilder {
        let builder: LivePoolsBuilder = LivePoolsBuilder {
            path: path.into(),
            period: Duration::from_secs(1),
            fleet: Fleet {
                monitor: monitor.clone(),
                policies: Policies::new(),
                configure: Box::new(|_, builder| builder),
                handles: Handles::default(),
                pools: BTreeMap::new(),
            },
            callbacks: Vec::new(),
        };
        builder
            .policy("abort", Abort)
            .policy("abort-with-report", AbortWithReport::new())
            .policy("block", Block::new())
            .policy("caller-runs", CallerRuns)
            .policy("discard", Discard)
            .policy("discard-oldest", DiscardOldest)
            .policy("new-thread-runs", NewThreadRuns::new())
    }

    /// The pool of that name. The handle stays good through every change.
    pub fn get(&self, name: &str) -> Option<PoolHandle> {
        self.handles.read().get(name).cloned()
    }

    /// Reads the file and applies it now, as on `SIGHUP`, and returns what changed.
    ///
    /// # Errors
    ///
    /// What is wrong with the file. Nothing was changed.
    pub fn reload(&self) -> Result<Vec<Change>, SettingsError> {
        self.source.reload(&read(&self.source.path))
    }

    /// Stops following the file, and hands over the pools, say to shut them down with a time limit.
    pub fn into_pools(self) -> BTreeMap<String, ThreadPool> {
        drop(self.ticker);
        let pools = mem::take(&mut self.source.fleet.lock().pools);
        (pools.into_iter().map(|(name, (pool, _))| (name, pool))).collect()
    }
}

impl LivePoolsBuilder {
    /// Lets the file name `policy`, or gives a name another meaning. Pools that name it share it.
    ///
    /// These are there already, with their defaults: `abort`, `abort-with-report`, `block`,
    /// `caller-runs`, `discard`, `discard-oldest` and `new-thread-runs`.
    pub fn policy(mut self, name: impl Into<String>, policy: impl RejectionPolicy) -> Self {
        self.fleet.policies.insert(name.into(), Arc::new(policy));
        self
    }

    /// Has `configure` add what a file cannot hold, such as hooks or a thread factory, to each new
    /// pool. It gets the pool's name. The file's settings and policy override its own.
    pub fn configure(
        mut self,
        configure: impl Fn(&str, PoolBuilder) -> PoolBuilder + Send + 'static,
    ) -> Self {
        self.fleet.configure = Box::new(configure);
        self
    }

    /// Sets the time between reads, at least a millisecond. The default is a second. With
    /// `Duration::MAX`, only [`LivePools::reload`] reads the file again.
    pub fn period(mut self, period: Duration) -> Self {
        self.period = period;
        self
    }

    /// Adds a callback that hears the outcome of each reload. Its panics are contained.
    pub fn on_reload(
        mut self,
        callback: impl Fn(&Result<Vec<Change>, SettingsError>) + Send + Sync + 'static,
    ) -> Self {
        self.callbacks.push(Box::new(callback));
        self
    }

    /// Builds the file's pools, and starts the thread that follows it.
    ///
    /// # Errors
    ///
    /// What is wrong with the file, or that the thread could not start.
    pub fn start(self) -> Result<LivePools, SettingsError> {
        let handles: Handles = Arc::clone(&self.fleet.handles);
        // The program may change its folder later.
        let path: PathBuf = std::path::absolute(&self.path).unwrap_or(self.path);
        let mut judged: Contents = read(&path);
        let source: Arc<Source> = Arc::new(Source {
            path,
            fleet: Mutex::new(self.fleet),
            callbacks: self.callbacks,
        });
        source.apply(&judged)?;
        let (followed, mut previous): (Arc<Source>, Contents) =
            (Arc::clone(&source), judged.clone());
        // Comparing contents survives the renames and link swaps of editors and Kubernetes.
        let follow = move || {
            let contents: Contents = read(&followed.path);
            if contents == previous && contents != judged {
                judged = contents.clone();
                let _ = followed.reload(&contents);
            }
            previous = contents;
        };
        let ticker: Ticker =
            Ticker::start("pool-settings", self.period, follow).map_err(|error| {
                SettingsError::of_file(
                    &source.path,
                    format!("no thread could start to follow it: {error}"),
                )
            })?;
        Ok(LivePools {
            ticker,
            handles,
            source,
        })
    }
}

impl Source {
    fn apply(&self, contents: &Contents) -> Reload {
        let text: &str = contents.as_ref().map_err(Clone::clone)?;
        (self.fleet.lock().apply(text)).map_err(|fault| fault.locate(&self.path, text))
    }

    fn reload(&self, contents: &Contents) -> Reload {
        let outcome: Reload = self.apply(contents);
        match &outcome {
            Ok(changes) if changes.is_empty() => tracing::info!("{:?} changes nothing", self.path),
            Ok(changes) => changes
                .iter()
                .for_each(|it| tracing::info!(pool = ?it.pool, "{it}")),
            Err(error) => tracing::error!("{error}; every pool keeps its settings"),
        }
        for callback in &self.callbacks {
            ticker::contain(|| callback(&outcome));
        }
        outcome
    }
}

fn read(path: &Path) -> Contents {
    let read = || {
        let mut bytes: Vec<u8> = Vec::new();
        (File::open(path)?.take(MAX_FILE as u64 + 1)).read_to_end(&mut bytes)?;
        if bytes.len() > MAX_FILE {
            return Err(io::Error::other("it is over the limit of 1 MiB"));
        }
        String::from_utf8(bytes).map_err(|_| io::Error::other("it is not UTF-8, as TOML must be"))
    };
    read().map_err(|error| SettingsError::of_file(path, format!("cannot be read: {error}")))
}

/// The settings in force, defaults included, in the file's form.
impl fmt::Display for LivePools {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (_, spec) in self.source.fleet.lock().pools.values() {
            writeln!(f, "[{}]", spec.places.table.key)?;
            for (key, value) in spec.values() {
                writeln!(f, "{key} = {value}")?;
            }
        }
        Ok(())
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { pool, key, new, .. } = self;
        match &self.old {
            Some(old) => write!(f, "pool {pool:?}: {key} changes from {old} to {new}"),
            None => write!(f, "pool {pool:?}: {key} starts as {new}"),
        }
    }
}

impl fmt::Debug for LivePools {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LivePools")
            .field("path", &self.source.path)
            .field("pools", &self.handles.read().keys())
            .finish()
    }
}

impl fmt::Debug for LivePoolsBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LivePoolsBuilder")
            .field("path", &self.path)
            .field("period", &self.period)
            .field("policies", &self.fleet.policies.keys())
            .finish_non_exhaustive()
    }
}
