//! What can go wrong, and what comes back when it does.

use std::any::Any;
use std::borrow::Cow;
use std::error::Error;
use std::mem::MaybeUninit;
use std::sync::{Arc, Mutex, PoisonError};
use std::{fmt, io};

use crate::engine::Engine;
use crate::{Deadlock, Task, unwind};

/// A task was not accepted, and will not run. [`into_task`](Self::into_task) gives it back.
pub struct Rejected(Box<Rejection>);

struct Rejection {
    task: Task,
    reason: Reason,
    pool: Arc<str>,
    sizes: Option<Sizes>,
    cause: Option<io::Error>,
}

struct Sizes {
    workers: usize,
    max_size: usize,
    queued: usize,
    capacity: Option<usize>,
}

/// Why a task was not accepted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reason {
    /// The queue is full and the pool is at its max size.
    Full,
    /// The pool has been shut down.
    ShutDown,
    /// The task needed a new thread, and none could start. The error's source says why.
    NoThread,
    /// A worker would have waited for room that only a worker can make, with all the others
    /// waiting too.
    WouldDeadlock,
    /// No room appeared in time.
    TimedOut,
}

/// Why a task gave no value.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum JoinError {
    /// It ran, and panicked.
    #[error(transparent)]
    Panicked(Panic),
    /// It was cancelled, before it started or while it ran.
    #[error("the task was cancelled")]
    Cancelled,
    /// It was dropped unrun, as by a discarding policy.
    #[error("the task was discarded before it ran")]
    Discarded,
    /// It was still queued at `shutdown_now`.
    #[error("the pool was shut down before the task ran")]
    ShutDown,
    /// Its deadline passed before it could start.
    #[error("the task's deadline passed before it ran")]
    Expired,
    /// The wait could never have ended. The task is left alone, and may still run.
    #[error("joining would deadlock: {0}")]
    Deadlock(Deadlock),
    /// The pool did not accept it. A scope or a `map` reports this; a handle never does.
    #[error(transparent)]
    Rejected(#[from] Rejected),
}

/// A task's panic.
pub struct Panic(Box<Caught>);

struct Caught {
    /// The mutex is never locked: it makes the payload `Sync`.
    payload: Mutex<unwind::Payload>,
    message: Option<Box<str>>,
}

/// A setting that is impossible. Nothing was changed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{setting}: {problem}")]
pub struct ConfigError {
    setting: &'static str,
    problem: Cow<'static, str>,
}

/// The pool had not terminated when [`shutdown_timeout`](crate::ThreadPool::shutdown_timeout) ran
/// out of time.
#[derive(Debug, thiserror::Error)]
#[error("the pool did not finish in time; {} queued tasks without a handle are given back", .unrun.len())]
#[non_exhaustive]
pub struct Unfinished {
    /// What [`shutdown_now`](crate::ThreadPool::shutdown_now) returned.
    pub unrun: Vec<Task>,
}

impl Rejected {
    /// A rejection by an [`Executor`](crate::Executor) of your own.
    pub fn new(task: Task, reason: Reason, executor: &str) -> Self {
        Self(Box::new(Rejection {
            task,
            reason,
            pool: executor.into(),
            sizes: None,
            cause: None,
        }))
    }

    /// Why the task was not accepted.
    pub fn reason(&self) -> Reason {
        self.0.reason
    }

    /// The name of the pool.
    pub fn pool_name(&self) -> &str {
        &self.0.pool
    }

    /// The task.
    pub fn task(&self) -> &Task {
        &self.0.task
    }

    /// The task, to [run](Task::run) here or to [try again](crate::Executor::execute_task). What a
    /// task from `submit` returns is dropped, since no handle was given out.
    pub fn into_task(self) -> Task {
        self.0.task
    }

    #[inline(always)]
    pub(crate) fn by(
        engine: &Engine,
        task: Task,
        reason: Reason,
        cause: Option<io::Error>,
    ) -> Self {
        let sizes: Sizes = Sizes {
            workers: engine.pool_size(),
            max_size: engine.max_size(),
            queued: engine.queued(),
            capacity: engine.queue.capacity(),
        };
        let cause: Option<io::Error> = cause.filter(|_| reason == Reason::NoThread);
        // Allocated first, so that it is not put together on the stack and then copied.
        let place: Box<MaybeUninit<Rejection>> = Box::new_uninit();
        let rejection: Rejection = Rejection {
            pool: Arc::clone(&engine.name),
            task,
            reason,
            sizes: Some(sizes),
            cause,
        };
        Self(Box::write(place, rejection))
    }
}

impl fmt::Display for Rejected {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Rejection {
            task, reason, pool, ..
        } = &*self.0;
        write!(f, "pool {pool:?} rejected {}: {reason}", task.info())?;
        let Some(sizes) = &self.0.sizes else {
            return Ok(());
        };
        write!(f, " ({} of {} workers, ", sizes.workers, sizes.max_size)?;
        match sizes.capacity {
            Some(capacity) => write!(f, "{} of {capacity} queued)", sizes.queued),
            None => write!(f, "{} queued)", sizes.queued),
        }
    }
}

impl fmt::Debug for Rejected {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rejected")
            .field("reason", &self.0.reason)
            .field("message", &format_args!("{self}"))
            .field("cause", &self.0.cause)
            .finish()
    }
}

impl Error for Rejected {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.0.cause.as_ref().map(|cause| cause as &dyn Error)
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Full => "full",
            Self::ShutDown => "shut down",
            Self::NoThread => "no thread could start",
            Self::WouldDeadlock => "would deadlock",
            Self::TimedOut => "timed out",
        })
    }
}

impl Panic {
    /// The panic's text, if its payload is a string.
    pub fn message(&self) -> Option<&str> {
        self.0.message.as_deref()
    }

    /// The payload, to inspect or to pass to [`std::panic::resume_unwind`].
    pub fn into_payload(self) -> Box<dyn Any + Send> {
        (self.0.payload.into_inner()).unwrap_or_else(PoisonError::into_inner)
    }

    #[cold]
    pub(crate) fn new(payload: unwind::Payload) -> Self {
        Self(Box::new(Caught {
            message: unwind::message(&*payload).map(Box::from),
            payload: Mutex::new(payload),
        }))
    }
}

impl fmt::Display for Panic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.message() {
            Some(message) => write!(f, "the task panicked: {message}"),
            None => f.write_str("the task panicked"),
        }
    }
}

impl fmt::Debug for Panic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Panic").field(&self.0.message).finish()
    }
}

impl Error for Panic {}

impl ConfigError {
    /// An error about `setting`, for a queue or an executor of your own.
    pub fn new(setting: &'static str, problem: impl Into<Cow<'static, str>>) -> Self {
        let problem: Cow<'static, str> = problem.into();
        Self { setting, problem }
    }

    /// The name of the setting, such as `max_size`.
    pub fn setting(&self) -> &'static str {
        self.setting
    }
}
