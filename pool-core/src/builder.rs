//! Building a pool.

use std::fmt;
use std::num::NonZero;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use crate::engine::{Config, Engine, HookSet, Policy};
use crate::{
    Abort, ConfigError, Growth, Hooks, PoolHandle, RejectionPolicy, Settings, ThreadFactory,
    ThreadPool, Threads, WorkQueue,
};

/// Describes a pool. Made by [`ThreadPool::builder`].
#[must_use = "no pool is made until `build` is called"]
pub struct PoolBuilder {
    queue: Box<dyn WorkQueue>,
    name: Option<String>,
    core_size: Option<usize>,
    max_size: Option<usize>,
    keep_alive: Duration,
    core_timeout: bool,
    growth: Growth,
    ordered: bool,
    policy: Policy,
    factory: Arc<dyn ThreadFactory>,
    hooks: Vec<Box<dyn Hooks>>,
}

impl PoolBuilder {
    /// Names the pool, for its threads, errors and reports. The default is `pool-N`.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Sets how many workers the pool starts before it queues anything, and keeps when idle.
    ///
    /// The default is [`std::thread::available_parallelism`], or the max size if that is smaller.
    pub fn core_size(mut self, workers: usize) -> Self {
        self.core_size = Some(workers);
        self
    }

    /// Sets the most workers there can be. The default is the core size, and at least 1.
    pub fn max_size(mut self, workers: usize) -> Self {
        self.max_size = Some(workers);
        self
    }

    /// Sets how long a worker beyond the core size stays idle before it retires. The default is 60
    /// seconds. Zero retires it as soon as it finds no work, and `Duration::MAX` never does.
    pub fn keep_alive(mut self, time: Duration) -> Self {
        self.keep_alive = time;
        self
    }

    /// Sets whether core workers retire after the keep-alive too. By default they stay.
    pub fn core_timeout(mut self, enabled: bool) -> Self {
        self.core_timeout = enabled;
        self
    }

    /// Sets whether the queue or extra threads come first. The default is the queue.
    pub fn growth(mut self, growth: Growth) -> Self {
        self.growth = growth;
        self
    }

    /// Promises that tasks run one at a time, in the queue's order.
    ///
    /// The pool has one worker and cannot be given more. A task that joins a later one gets an
    /// error, where another pool would run the later one first. A policy that runs tasks elsewhere
    /// is outside the promise.
    pub fn ordered(mut self) -> Self {
        self.ordered = true;
        self.max_size(1)
    }

    /// Sets what becomes of a task that the pool has no place for. The default is [`Abort`].
    pub fn policy(mut self, policy: impl RejectionPolicy) -> Self {
        self.policy = Policy::new(policy);
        self
    }

    /// Sets how threads are made. The default is [`Threads::new`].
    pub fn thread_factory(mut self, factory: impl ThreadFactory) -> Self {
        self.factory = Arc::new(factory);
        self
    }

    /// Adds hooks. They are called in the order in which they were added.
    pub fn hooks(mut self, hooks: impl Hooks) -> Self {
        self.hooks.push(Box::new(hooks));
        self
    }

    /// Makes the pool. It starts no thread until it has a task.
    ///
    /// # Errors
    ///
    /// Names a setting that is impossible.
    pub fn build(self) -> Result<ThreadPool, ConfigError> {
        static POOLS: AtomicU64 = AtomicU64::new(1);

        self.queue.check()?;
        let core_size: usize = self.core_size.unwrap_or_else(|| {
            let cores: usize = std::thread::available_parallelism().map_or(1, NonZero::get);
            cores.min(self.max_size.unwrap_or(cores))
        });
        let settings: Settings = Settings {
            core_size,
            max_size: self.max_size.unwrap_or(core_size.max(1)),
            keep_alive: self.keep_alive,
            core_timeout: self.core_timeout,
            queue_capacity: self.queue.capacity(),
            growth: self.growth,
        };
        settings.check_for(self.ordered)?;
        let name: String = self
            .name
            .unwrap_or_else(|| format!("pool-{}", POOLS.fetch_add(1, Relaxed)));
        if name.contains('\0') {
            let problem: &str = "must not contain NUL, which a thread's name cannot hold";
            return Err(ConfigError::new("name", problem));
        }
        let config: Config = Config {
            settings,
            factory: self.factory,
        };
        let hooks: HookSet = HookSet::new(self.hooks);
        let engine: Arc<Engine> = Engine::new(
            name.into(),
            self.queue,
            hooks,
            self.ordered,
            config,
            self.policy,
        );
        Ok(ThreadPool::new(PoolHandle { engine }))
    }

    pub(crate) fn new(queue: Box<dyn WorkQueue>) -> Self {
        Self {
            queue,
            name: None,
            core_size: None,
            max_size: None,
            keep_alive: Duration::from_secs(60),
            core_timeout: false,
            growth: Growth::default(),
            ordered: false,
            policy: Policy::new(Abort),
            factory: Arc::new(Threads::new()),
            hooks: Vec::new(),
        }
    }
}

impl fmt::Debug for PoolBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PoolBuilder")
            .field("name", &self.name)
            .field("core_size", &self.core_size)
            .field("max_size", &self.max_size)
            .field("keep_alive", &self.keep_alive)
            .field("core_timeout", &self.core_timeout)
            .field("growth", &self.growth)
            .finish_non_exhaustive()
    }
}
