//! Starting and stopping the feeding of a pool.

use std::{
    convert::Infallible,
    fmt,
    sync::{
        Arc,
        mpsc::{self, Receiver, RecvTimeoutError, Sender},
    },
    thread,
    time::Duration,
};

use parking_lot::Mutex;
use pool_core::PoolHandle;
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    Context, Error, ErrorKind, Failure, Kind, Queue,
    claims::{Claims, Route},
    error::Result,
    feeder::{Feeder, Settings},
    handler::{self, Handler},
    store::{Owner, Presence, Signals, statements},
    task, time,
    writer::{Message, Writer},
};

const SHORTEST_LEASE: Duration = Duration::from_millis(100);

/// How long a shutdown waits for tasks after it has sent them the cancel signal.
const CANCEL_GRACE: Duration = Duration::from_secs(1);

/// Sets up a [`Runner`]. Made by [`Queue::runner`].
#[must_use = "nothing runs until `start` is called"]
pub struct RunnerBuilder {
    queue: Queue,
    pool: PoolHandle,
    handlers: Vec<(&'static str, Handler)>,
    name: String,
    prefetch: usize,
    poll_interval: Duration,
    lease: Duration,
    retention: Duration,
}

/// Feeds a queue's tasks to a pool, and takes over those of processes that have died.
///
/// Dropping it is [`shutdown`](Self::shutdown), except that an error is only logged.
#[must_use = "dropping a runner shuts it down"]
pub struct Runner(Option<Running>);

impl RunnerBuilder {
    /// Runs tasks of `kind` with `handler`. Kinds without a handler are left for other runners.
    ///
    /// A task runs at least once, so the handler must be safe to repeat. An error or a panic costs
    /// one attempt. What it returns is stored as the task's [output](crate::Record::output).
    pub fn handler<P: DeserializeOwned, R: Serialize>(
        mut self,
        kind: Kind<P>,
        handler: impl Fn(P, &Context) -> Result<R, Failure> + Send + Sync + 'static,
    ) -> Self {
        self.handlers
            .push((kind.name, Handler::new(kind.retry, handler)));
        self
    }

    /// A label for [`Record::runner`](crate::Record::runner). It need not be unique, and the
    /// default is `pid N`.
    pub fn name(self, name: impl Into<String>) -> Self {
        let name: String = name.into();
        Self { name, ..self }
    }

    /// The most tasks to claim beyond the pool's threads. The default is 1,000. Within that, the
    /// runner claims only as many as it has finished in the last tenth of a second, or in
    /// the last four commits if those are slow.
    pub fn prefetch(self, prefetch: usize) -> Self {
        Self { prefetch, ..self }
    }

    /// How often to look for other processes' tasks, cancellations and deaths. The default is
    /// 500 ms. Tasks that are submitted through this queue do not wait for a poll.
    pub fn poll_interval(self, poll_interval: Duration) -> Self {
        Self {
            poll_interval,
            ..self
        }
    }

    /// On PostgreSQL, how long this runner may be silent before others take its tasks. The default
    /// is 15 s and the least is 100 ms. It is renewed in the background, however long tasks run.
    pub fn lease(self, lease: Duration) -> Self {
        let lease: Duration = lease.min(time::FOREVER);
        Self { lease, ..self }
    }

    /// How long done and cancelled tasks, of every kind, are kept. The default is 7 days.
    /// Dead tasks stay until they are [purged](Queue::purge).
    pub fn retention(self, retention: Duration) -> Self {
        Self { retention, ..self }
    }

    /// Starts feeding the pool. A [`Queue`] and its clones have one runner at a time; to feed a
    /// second pool, open the database again.
    pub fn start(self) -> Result<Runner> {
        self.check()?;
        let id: u64 = getrandom::u64().map_err(|cause| {
            Error::new(ErrorKind::Other, format!("drawing a runner id: {cause}"))
        })?;
        let owner: Owner = Owner {
            id: (id >> 1).cast_signed(),
            name: self.name,
            lease: self.lease,
        };
        let claims: Arc<Claims> = Arc::default();
        let (busy, idle) = mpsc::channel();
        let route = |(kind, handler): (&'static str, Handler)| {
            let route: Route = Route {
                handler,
                pool: self.pool.clone(),
                writer: self.queue.writer(),
                _busy: busy.clone(),
            };
            (kind, Arc::new(route))
        };
        let settings: Settings = Settings {
            routes: self.handlers.into_iter().map(route).collect(),
            owner,
            pool: self.pool,
            claims: claims.clone(),
            prefetch: self.prefetch,
            poll_interval: self.poll_interval,
            retention: self.retention,
        };
        self.queue.insist(|| {
            let (settings, inbox) = (settings.clone(), self.queue.writer());
            self.queue
                .call(move |writer| attach(writer, settings, inbox))
        })?;
        Ok(Runner(Some(Running {
            queue: self.queue,
            claims,
            idle: Mutex::new(idle),
        })))
    }

    pub(crate) fn new(queue: Queue, pool: PoolHandle) -> Self {
        Self {
            queue,
            pool,
            handlers: Vec::new(),
            name: format!("pid {}", std::process::id()),
            prefetch: 1_000,
            poll_interval: Duration::from_millis(500),
            lease: Duration::from_secs(15),
            retention: Duration::from_secs(7 * 24 * 60 * 60),
        }
    }

    fn check(&self) -> Result<()> {
        let require =
            |holds: bool, fault: &str| holds.then_some(()).ok_or_else(|| Error::invalid(fault));
        task::check_name("runner name", &self.name)?;
        require(
            !self.handlers.is_empty(),
            "a runner needs at least one handler",
        )?;
        require(
            !self.poll_interval.is_zero(),
            "poll_interval must be above zero",
        )?;
        require(
            self.lease >= SHORTEST_LEASE,
            &format!("lease must be at least {SHORTEST_LEASE:?}"),
        )?;
        for (at, (kind, handler)) in self.handlers.iter().enumerate() {
            task::check_name("kind", kind)?;
            let first: bool = self.handlers[..at].iter().all(|(other, _)| other != kind);
            require(first, &format!("the kind {kind:?} has two handlers"))?;
            require(
                handler.retry.attempts > 0,
                &format!("the kind {kind:?} allows 0 attempts"),
            )?;
        }
        Ok(())
    }
}

impl Runner {
    /// The error that the runner's latest transaction met, if it failed. The runner keeps trying.
    pub fn health(&self) -> Result<()> {
        let trouble = |running: &Running| running.queue.status().trouble.lock().clone();
        self.0.as_ref().and_then(trouble).map_or(Ok(()), Err)
    }

    /// Stops claiming, releases the tasks that have not started, waits for the running ones and
    /// records their results. The pool itself goes on.
    ///
    /// Fails if the results cannot be written within the database's timeout; those tasks then run
    /// again. Called from a handler, it returns at once and finishes in the background.
    pub fn shutdown(self) -> Result<()> {
        self.shutdown_timeout(Duration::MAX)
    }

    /// Like [`shutdown`](Self::shutdown), but tasks that are still running after `timeout` get the
    /// cancel signal, and are released without costing an attempt.
    ///
    /// Fails with [`ErrorKind::TimedOut`] if one ignores the signal for a second. It is released
    /// too, and whatever it returns later is not recorded.
    pub fn shutdown_timeout(mut self, timeout: Duration) -> Result<()> {
        self.stop(timeout)
    }

    fn stop(&mut self, timeout: Duration) -> Result<()> {
        match self.0.take() {
            None => Ok(()),
            // A handler that waited for all handlers would wait for itself.
            Some(running) if handler::is_running_here() => thread::Builder::new()
                .name("durable-shutdown".to_owned())
                .spawn(move || log_failure(running.stop(timeout)))
                .map(drop)
                .map_err(|cause| Error::io("starting the shutdown thread", cause)),
            Some(running) => running.stop(timeout),
        }
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        let timeout: Duration = if thread::panicking() {
            Duration::ZERO
        } else {
            Duration::MAX
        };
        log_failure(self.stop(timeout));
    }
}

impl fmt::Debug for RunnerBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RunnerBuilder")
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for Runner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Runner")
            .field("health", &self.health())
            .finish_non_exhaustive()
    }
}

struct Running {
    queue: Queue,
    claims: Arc<Claims>,
    /// Disconnects once the feeder has stopped and every job has sent its change.
    idle: Mutex<Receiver<Infallible>>,
}

impl Running {
    fn stop(self, timeout: Duration) -> Result<()> {
        self.queue
            .call(|writer| Ok(writer.feeder.as_mut().map(Feeder::stop)))?;
        let ends_within = |limit: Duration| {
            self.idle.lock().recv_timeout(limit) == Err(RecvTimeoutError::Disconnected)
        };
        let ended: bool = ends_within(timeout) || {
            self.claims.revoke(|_| true);
            ends_within(CANCEL_GRACE)
        };
        let left: Result<()> = self.queue.insist(|| self.queue.call(leave));
        let clean: bool = left.is_ok();
        self.queue.call(move |writer| {
            let owner: Option<i64> = writer.feeder.take().map(|feeder| feeder.owner());
            if let Some(owner) = owner.filter(|_| clean) {
                // If this fails, the next runner deletes the row.
                let _ = writer
                    .session
                    .transaction(|store| statements::delete_owner(store, owner));
                writer.wake_all();
            }
            Ok(())
        })?;
        left?;
        let message: &str = "a task ignored the cancel signal; it was released while still running";
        ended
            .then_some(())
            .ok_or_else(|| Error::new(ErrorKind::TimedOut, message))
    }
}

fn attach(writer: &mut Writer, settings: Settings, inbox: Sender<Message>) -> Result<()> {
    if writer.feeder.is_some() {
        return Err(Error::invalid("this queue already has a runner"));
    }
    let claims: Arc<Claims> = settings.claims.clone();
    let signals: Signals = Signals {
        wake: Arc::new(move || drop(inbox.send(Message::Wake))),
        lease_lost: Box::new(move || claims.revoke(|_| true)),
    };
    let backend = writer.session.backend.clone();
    let presence: Box<dyn Presence> = writer.session.transaction(|store| {
        statements::insert_owner(store, &settings.owner)?;
        backend.attend(&settings.owner, signals)
    })?;
    writer.feeder = Some(Feeder::new(settings, presence));
    Ok(())
}

fn leave(writer: &mut Writer) -> Result<()> {
    let Writer {
        session, feeder, ..
    } = writer;
    session.transaction(|store| feeder.iter().try_for_each(|feeder| feeder.leave(store)))
}

fn log_failure(shutdown: Result<()>) {
    if let Err(error) = shutdown {
        tracing::warn!(%error, "the runner did not shut down cleanly");
    }
}
