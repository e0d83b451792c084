//! The crate's one error type.

/// Why an operation failed. The message names the cause and never holds a password.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// The class of an [`Error`].
///
/// After every kind but [`Uncertain`](Self::Uncertain), a failed submit has stored nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting, name or value cannot be used.
    Invalid,
    /// A name, payload or batch is over its limit.
    TooLarge,
    /// There is no such task or queue.
    NotFound,
    /// The task's state does not allow the operation.
    WrongState,
    /// The time given to a wait ran out.
    TimedOut,
    /// The server could not be reached, or did not answer.
    Unreachable,
    /// Another connection held a lock for too long.
    Locked,
    /// The disk is full.
    Full,
    /// The database is damaged, or is not a database.
    Corrupt,
    /// A later version of this crate wrote the schema.
    NewerSchema,
    /// A commit broke off, and may or may not have happened. A task with a
    /// [key](crate::NewTask::key) is safe to submit again.
    Uncertain,
    /// Anything else that the database or the system reported.
    Other,
}

impl Error {
    /// The class of this error.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let message: String = message.into();
        Self { kind, message }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub(crate) fn io(what: impl std::fmt::Display, cause: std::io::Error) -> Self {
        let kind: ErrorKind = match cause.kind() {
            std::io::ErrorKind::StorageFull => ErrorKind::Full,
            _ => ErrorKind::Other,
        };
        Self::new(kind, format!("{what}: {cause}"))
    }

    pub(crate) fn into_uncertain(self) -> Self {
        let message: String = format!("the commit may or may not have happened: {self}");
        Self::new(ErrorKind::Uncertain, message)
    }

    /// Whether nothing was written, and the same operation may work a moment later.
    pub(crate) fn is_transient(&self) -> bool {
        matches!(self.kind, ErrorKind::Unreachable | ErrorKind::Locked)
    }
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;
