//! The seam between the life cycle and a database.
//!
//! Statements that read the same in both dialects are in [`statements`]. A store supplies the
//! rest: the three statements on the hot path, its schema, and a way to tell who is alive.

#[cfg(feature = "postgres")]
pub(crate) mod postgres;
mod row;
pub(crate) mod schema;
mod session;
pub(crate) mod sqlite;
pub(crate) mod statements;
#[cfg(test)]
mod tests;

use std::{sync::Arc, time::Duration};

pub(crate) use self::{
    row::{Param, Row, Value},
    session::{Session, persist, transaction},
};
use crate::{NewTask, TaskId, database::IfMissing, error::Result, lifecycle::Change};

/// A database that can be connected to.
pub(crate) trait Backend: Send + Sync {
    /// Connects, and changes nothing in a database that exists.
    fn connect(&self, if_missing: IfMissing) -> Result<Box<dyn Store>>;

    /// Whether two connections can write at the same time.
    fn has_concurrent_writers(&self) -> bool {
        false
    }

    /// The statement that tells other processes of new tasks, if there is one.
    fn announcement(&self) -> Option<&'static str> {
        None
    }

    /// Starts showing other processes that `owner` is alive. Runs inside the transaction that
    /// inserts its row.
    fn attend(&self, owner: &Owner, signals: Signals) -> Result<Box<dyn Presence>>;
}

/// Something that runs statements: a connection of ours, or a caller's transaction.
pub(crate) trait Sql {
    /// Runs one statement, after [`Dialect::expand`]. Parameters are `$1`, `$2` and so on.
    fn query(&mut self, sql: &str, params: &[Param<'_>]) -> Result<Vec<Row>>;

    /// Inserts `tasks` and returns their ids in order, with `None` where the key is taken.
    fn insert(&mut self, tasks: &[&NewTask]) -> Result<Vec<Option<TaskId>>>;
}

/// A connection of ours.
pub(crate) trait Store: Sql + Send {
    fn dialect(&self) -> &'static Dialect;

    /// Applies the settings that change the database, once its schema is known to be ours.
    fn configure(&mut self) -> Result<()> {
        Ok(())
    }

    /// Whether the connection is worth another statement.
    fn is_usable(&mut self) -> bool;

    /// Runs statements that have no parameters.
    fn script(&mut self, sql: &str) -> Result<()>;

    fn begin(&mut self) -> Result<()>;

    fn commit(&mut self) -> Result<()>;

    /// Marks up to `limit` ready tasks of `kinds` as `owner`'s, highest priority and then lowest
    /// id first. Returns [`statements::CLAIMED`] of each, in any order.
    fn claim(&mut self, owner: i64, kinds: &[&str], limit: usize) -> Result<Vec<Row>>;

    /// Writes each change whose claim is still held, and skips the others.
    fn apply(&mut self, changes: &[Change]) -> Result<()>;
}

/// Proof that a runner is alive, until it is dropped.
pub(crate) trait Presence {
    /// Deletes the rows of owners that have died. Runs inside a transaction.
    fn reap(&mut self, store: &mut dyn Store) -> Result<()>;

    /// Whether others must still take this runner for alive.
    fn is_held(&self) -> bool {
        true
    }
}

/// One start of a runner.
#[derive(Clone, Debug)]
pub(crate) struct Owner {
    /// Random, so that a restart is never taken for the process that died.
    pub(crate) id: i64,
    pub(crate) name: String,
    pub(crate) lease: Duration,
}

/// What a [`Presence`] can tell its runner, from any thread.
#[cfg_attr(not(feature = "postgres"), expect(dead_code))]
pub(crate) struct Signals {
    /// There may be tasks to claim.
    pub(crate) wake: Arc<dyn Fn() + Send + Sync>,
    /// Others may have taken this runner's claims.
    pub(crate) lease_lost: Box<dyn Fn() + Send>,
}

/// The pieces of SQL in which the stores differ.
pub(crate) struct Dialect {
    /// `{now}`: the database's clock, in milliseconds since 1970.
    pub(crate) now: &'static str,
    /// `{each}`: the table function that yields the items of a list parameter.
    pub(crate) each: &'static str,
    /// `{in(}` and `{)}`: round a subquery, test for being one of its rows without a join.
    pub(crate) among: (&'static str, &'static str),
    /// `{skip_locked}`: locks the selected rows, passing over those that others have locked.
    pub(crate) skip_locked: &'static str,
    /// Yields a row if the table `durable_schema` exists.
    pub(crate) find_schema: &'static str,
    /// Makes other migrating processes wait for this transaction.
    pub(crate) lock_schema: &'static str,
    /// Item `n` takes the schema from version `n` to `n + 1`. Released items never change.
    pub(crate) migrations: &'static [&'static str],
    /// Whether [`Sql::insert`] of tasks without keys is one statement, and needs no transaction.
    pub(crate) atomic_insert: bool,
}

impl Dialect {
    pub(crate) fn expand(&self, sql: &str) -> String {
        sql.replace("{now}", self.now)
            .replace("{each}", self.each)
            .replace("{in(}", self.among.0)
            .replace("{)}", self.among.1)
            .replace("{skip_locked}", self.skip_locked)
    }
}
