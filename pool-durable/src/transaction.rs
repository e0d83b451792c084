//! Submitting inside the caller's own transaction.

use crate::{
    NewTask, Submitted,
    error::Result,
    store::{self, statements},
};

/// A transaction that [`Queue::submit_in`](crate::Queue::submit_in) can write to:
/// `rusqlite::Transaction` or `postgres::Transaction`, in the versions that this crate re-exports.
pub trait Transaction: sealed::Submit {}

mod sealed {
    pub trait Submit {
        fn submit(&mut self, task: &super::NewTask) -> super::Result<Vec<super::Submitted>>;
    }
}

impl Transaction for rusqlite::Transaction<'_> {}

impl sealed::Submit for rusqlite::Transaction<'_> {
    fn submit(&mut self, task: &NewTask) -> Result<Vec<Submitted>> {
        statements::submit(&mut store::sqlite::Sqlite::borrow(self), &[task])
    }
}

#[cfg(feature = "postgres")]
impl Transaction for postgres::Transaction<'_> {}

#[cfg(feature = "postgres")]
impl sealed::Submit for postgres::Transaction<'_> {
    fn submit(&mut self, task: &NewTask) -> Result<Vec<Submitted>> {
        statements::submit(self, &[task])
    }
}
