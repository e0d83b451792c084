//! Tasks before they are stored.

use std::{fmt, marker::PhantomData, time::Duration};

use serde::Serialize;

use crate::{Error, ErrorKind, Retry, State, error::Result, json};

/// The most JSON that one payload, or one handler's output, may take: 1 MiB.
pub const MAX_PAYLOAD_BYTES: usize = 1 << 20;

/// The longest kind, key or runner name: 255 bytes.
pub const MAX_NAME_BYTES: usize = 255;

/// The most that the kinds, keys and payloads of one submit may add up to: 64 MiB.
pub const MAX_BATCH_BYTES: usize = 64 << 20;

/// A named sort of task whose payload is a `P`. Submitters and handlers share it as a constant.
///
/// ```
/// use pool_durable::{Kind, Retry};
///
/// const RESIZE: Kind<(String, u32)> = Kind::new("resize").retry(Retry::attempts(5));
///
/// let task = RESIZE.task(&("cat.png".into(), 640))?.priority(1);
/// # Ok::<(), pool_durable::Error>(())
/// ```
pub struct Kind<P> {
    pub(crate) name: &'static str,
    pub(crate) retry: Retry,
    payload: PhantomData<fn(P) -> P>,
}

/// A task that is ready to submit, made by [`Kind::task`].
#[derive(Clone, Debug)]
#[must_use = "a task does nothing until it is submitted"]
pub struct NewTask {
    pub(crate) kind: &'static str,
    pub(crate) payload: String,
    pub(crate) key: Option<String>,
    pub(crate) priority: i32,
    pub(crate) delay: Duration,
}

/// A stored task's number. A queue never gives the same number to two tasks.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, serde::Deserialize,
)]
pub struct TaskId(pub i64);

/// What a submit did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Submitted {
    /// The task was stored.
    New(TaskId),
    /// Nothing was stored, since this task has the same kind and key.
    Duplicate(TaskId),
}

impl<P> Kind<P> {
    /// A kind with the default [`Retry`]. The name is stored with each task, so keep it stable.
    pub const fn new(name: &'static str) -> Self {
        Self {
            name,
            retry: Retry::DEFAULT,
            payload: PhantomData,
        }
    }

    /// Sets how a runner retries this kind.
    #[must_use]
    pub const fn retry(self, retry: Retry) -> Self {
        Self { retry, ..self }
    }

    /// The name that is stored with each task.
    pub const fn name(&self) -> &'static str {
        self.name
    }

    /// Encodes `payload` as JSON. Fails if it passes [`MAX_PAYLOAD_BYTES`], or if JSON cannot hold
    /// it: NaN, infinity, a map with compound keys, or nesting over 127 deep.
    pub fn task(&self, payload: &P) -> Result<NewTask>
    where
        P: Serialize,
    {
        Ok(NewTask {
            kind: self.name,
            payload: json::encode("payload", payload)?,
            key: None,
            priority: 0,
            delay: Duration::ZERO,
        })
    }
}

impl<P> Clone for Kind<P> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<P> Copy for Kind<P> {}

impl<P> fmt::Debug for Kind<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Kind").field(&self.name).finish()
    }
}

impl NewTask {
    /// Makes the task unique: while a task of this kind and key is stored, in any state,
    /// submitting another gives [`Submitted::Duplicate`].
    pub fn key(self, key: impl Into<String>) -> Self {
        let key: Option<String> = Some(key.into());
        Self { key, ..self }
    }

    /// Higher priorities are claimed first, and equal ones oldest first. The default is 0.
    pub fn priority(self, priority: i32) -> Self {
        Self { priority, ..self }
    }

    /// Holds the task back for `delay` from the submit, by the database's clock.
    pub fn delay(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    pub(crate) fn state(&self) -> State {
        State::waiting(self.delay)
    }

    pub(crate) fn size(&self) -> usize {
        self.kind.len() + self.payload.len() + self.key.as_ref().map_or(0, String::len)
    }

    pub(crate) fn check(&self) -> Result<()> {
        check_name("kind", self.kind)?;
        self.key.iter().try_for_each(|key| check_name("key", key))
    }
}

impl fmt::Display for TaskId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Submitted {
    /// The id of the new task, or of the one that holds the key.
    pub fn id(self) -> TaskId {
        let (Self::New(id) | Self::Duplicate(id)) = self;
        id
    }
}

pub(crate) fn check_name(what: &str, name: &str) -> Result<()> {
    if name.len() > MAX_NAME_BYTES {
        return Err(too_large(what, MAX_NAME_BYTES));
    }
    // PostgreSQL cannot store NUL in text, and both stores accept the same input.
    if name.is_empty() || name.contains('\0') {
        let message: String = format!("the {what} {name:?} is empty or contains NUL");
        return Err(Error::invalid(message));
    }
    Ok(())
}

pub(crate) fn too_large(what: &str, limit: usize) -> Error {
    let message: String = format!("the {what} is over the limit of {limit} bytes");
    Error::new(ErrorKind::TooLarge, message)
}
