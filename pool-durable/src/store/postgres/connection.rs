//! PostgreSQL's statements.

use std::time::{Duration, Instant};

use tokio_postgres::types::Type;

use super::{
    client::{Client, Typed, Wire},
    insert,
};
use crate::{
    Error, ErrorKind, NewTask, TaskId,
    error::Result,
    lifecycle::Change,
    store::{
        Dialect, Param, Row, Sql, Store, Value,
        statements::{CLAIMED, TAKE},
    },
    time,
};

/// Not `now()`, which is the transaction's start.
macro_rules! clock {
    () => {
        "(date_part('epoch', statement_timestamp()) * 1000)::bigint"
    };
}

pub(super) const NOW: &str = clock!();

const DIALECT: Dialect = Dialect {
    // As a subquery it is computed once, not for each row.
    now: concat!("(SELECT ", clock!(), ")"),
    each: "unnest",
    among: ("= ANY(ARRAY(", "))"),
    skip_locked: "FOR UPDATE SKIP LOCKED",
    // Not `to_regclass`, whose cache can miss a table that was created while we awaited the lock.
    find_schema: "SELECT 1::bigint FROM pg_tables
        WHERE tablename = 'durable_schema' AND schemaname = ANY(current_schemas(false))",
    lock_schema: "SELECT pg_advisory_xact_lock(hashtext('durable_schema'))",
    migrations: &[include_str!("v1.sql")],
    atomic_insert: true,
};

/// A queue's statistics are always out of date, so the planner is left only index scans, which
/// also mark dead entries for the next scan to skip, and hash joins, which are never quadratic.
/// The lock time-out keeps one blocked row from stalling the writer.
const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off;
    SET LOCAL enable_nestloop = off; SET LOCAL enable_mergejoin = off;
    SET LOCAL jit = off; SET LOCAL lock_timeout = 250";

/// How long claims may go on from a [`Bookmark`] before one starts from the top again.
const BOOKMARK_LIFE: Duration = Duration::from_millis(250);

pub(super) struct Postgres {
    client: Client,
    in_transaction: bool,
    bookmark: Option<Bookmark>,
}

/// Where the last claim stopped. Until a vacuum, the index before that point is full of dead
/// entries, and walking them for each claim would slow a long drain more and more.
#[derive(Clone, Copy)]
struct Bookmark {
    position: Position,
    expires_at: Instant,
}

/// A place in the order of claims: the negated priority, and the id.
type Position = (i64, i64);

impl Postgres {
    pub(super) fn new(client: Client) -> Self {
        Self {
            client,
            in_transaction: false,
            bookmark: None,
        }
    }

    /// A write whose answer was lost may have been committed.
    fn committing<T>(result: Result<T>) -> Result<T> {
        result.map_err(|error| match error.kind() {
            ErrorKind::Unreachable => error.into_uncertain(),
            _ => error,
        })
    }

    fn claim_after(
        &mut self,
        (rank, id): Position,
        owner: i64,
        kinds: &[&str],
        limit: usize,
    ) -> Result<Vec<tokio_postgres::Row>> {
        // One index scan for each kind, so that a backlog of unknown kinds costs nothing.
        let claim: String = format!(
            "UPDATE durable_tasks SET {TAKE} WHERE ctid = ANY(ARRAY(
                 SELECT head.ctid FROM unnest($2) AS known, LATERAL (
                     SELECT ctid, priority, id FROM durable_tasks
                     WHERE state = 'ready' AND kind = known AND (-priority, id) > ($4, $5)
                     ORDER BY -priority, id LIMIT $3 FOR UPDATE SKIP LOCKED) AS head
                 ORDER BY -priority, id LIMIT $3))
             RETURNING {CLAIMED}"
        );
        let params: [Typed<'_>; 5] = [
            (&owner, Type::INT8),
            (&kinds, Type::TEXT_ARRAY),
            (&(limit as i64), Type::INT8),
            (&rank, Type::INT8),
            (&id, Type::INT8),
        ];
        self.client.send(&DIALECT.expand(&claim), &params)
    }
}

impl<W: Wire> Sql for W {
    fn query(&mut self, sql: &str, params: &[Param<'_>]) -> Result<Vec<Row>> {
        let params: Vec<Typed<'_>> = params.iter().map(bind).collect();
        self.send(&DIALECT.expand(sql), &params)?
            .iter()
            .map(read)
            .collect()
    }

    fn insert(&mut self, tasks: &[&NewTask]) -> Result<Vec<Option<TaskId>>> {
        insert::insert(self, tasks)
    }
}

impl Sql for Postgres {
    fn query(&mut self, sql: &str, params: &[Param<'_>]) -> Result<Vec<Row>> {
        self.client.query(sql, params)
    }

    fn insert(&mut self, tasks: &[&NewTask]) -> Result<Vec<Option<TaskId>>> {
        let overtakes = |rank: i64| tasks.iter().any(|task| -i64::from(task.priority) < rank);
        self.bookmark
            .take_if(|bookmark| overtakes(bookmark.position.0));
        let ids: Result<Vec<Option<TaskId>>> = self.client.insert(tasks);
        if self.in_transaction {
            ids
        } else {
            Self::committing(ids)
        }
    }
}

impl Store for Postgres {
    fn dialect(&self) -> &'static Dialect {
        &DIALECT
    }

    fn configure(&mut self) -> Result<()> {
        // In another encoding, a result with a foreign character could never be recorded.
        for mut row in self.query("SELECT current_setting('server_encoding')", &[])? {
            let encoding: String = row.text()?;
            if !["UTF8", "SQL_ASCII"].contains(&encoding.as_str()) {
                let message: String = format!("the database's encoding is {encoding}, not UTF8");
                return Err(Error::invalid(message));
            }
        }
        Ok(())
    }

    fn is_usable(&mut self) -> bool {
        // Whoever asks is between transactions.
        self.in_transaction = false;
        self.client.is_usable()
    }

    fn script(&mut self, sql: &str) -> Result<()> {
        self.client.script(sql)
    }

    fn begin(&mut self) -> Result<()> {
        self.in_transaction = true;
        // If this process freezes inside the transaction, the server frees its rows for others.
        let patience: i64 = time::millis(self.client.timeout()).min(i32::MAX.into());
        self.script(&format!(
            "{BEGIN}; SET LOCAL idle_in_transaction_session_timeout = {patience}"
        ))
    }

    fn commit(&mut self) -> Result<()> {
        Self::committing(self.script("COMMIT"))
    }

    fn claim(&mut self, owner: i64, kinds: &[&str], limit: usize) -> Result<Vec<Row>> {
        let mut rows: Vec<tokio_postgres::Row> = Vec::new();
        let mut expires_at: Instant = time::after(BOOKMARK_LIFE);
        let bookmark: Option<Bookmark> = self
            .bookmark
            .take()
            .filter(|it| Instant::now() < it.expires_at);
        if let Some(bookmark) = bookmark {
            rows = self.claim_after(bookmark.position, owner, kinds, limit)?;
            expires_at = bookmark.expires_at;
        }
        // Ids commit out of order and tasks come back, so there may be some before the bookmark.
        if rows.len() < limit {
            rows.extend(self.claim_after((i64::MIN, 0), owner, kinds, limit - rows.len())?);
        }
        if rows.len() == limit {
            let mut position: Position = (i64::MIN, 0);
            for row in &rows {
                position = position.max((-get::<i64>(row, 5)?, get(row, 0)?));
            }
            self.bookmark = Some(Bookmark {
                position,
                expires_at,
            });
        }
        rows.iter().map(read).collect()
    }

    fn apply(&mut self, changes: &[Change]) -> Result<()> {
        // Testing `owner`, not `state`, leaves the primary key as the only index to use.
        let update: &str = "UPDATE durable_tasks AS task
            SET state = new.state, state_at = {now} + new.delay, attempts = new.attempts,
                crashes = new.crashes, output = new.output,
                errors = coalesce(new.errors, task.errors), owner = NULL
            FROM unnest($1, $2, $3, $4, $5, $6, $7, $8)
                AS new (id, token, state, delay, attempts, crashes, output, errors)
            WHERE task.id = ANY($1) AND task.id = new.id
                AND task.token = new.token AND task.owner IS NOT NULL";
        let params: [Typed<'_>; 8] = [
            (&column(changes, |it| it.id.0), Type::INT8_ARRAY),
            (&column(changes, |it| it.token), Type::INT8_ARRAY),
            (&column(changes, |it| it.state.as_str()), Type::TEXT_ARRAY),
            (
                &column(changes, |it| time::millis(it.delay)),
                Type::INT8_ARRAY,
            ),
            (
                &column(changes, |it| i64::from(it.attempts)),
                Type::INT8_ARRAY,
            ),
            (
                &column(changes, |it| i64::from(it.crashes)),
                Type::INT8_ARRAY,
            ),
            (&column(changes, |it| &it.output), Type::TEXT_ARRAY),
            (&column(changes, |it| &it.errors), Type::TEXT_ARRAY),
        ];
        self.client.send(&DIALECT.expand(update), &params).map(drop)
    }
}

pub(super) fn column<'a, T, F>(items: &'a [T], field: impl Fn(&'a T) -> F) -> Vec<F> {
    items.iter().map(field).collect()
}

fn bind<'a>(param: &'a Param<'_>) -> Typed<'a> {
    match param {
        Param::Int(int) => (int, Type::INT8),
        Param::Text(text) => (text, Type::TEXT),
        Param::Texts(texts) => (texts, Type::TEXT_ARRAY),
    }
}

fn read(row: &tokio_postgres::Row) -> Result<Row> {
    let value = |(at, column): (usize, &tokio_postgres::Column)| {
        let value: Option<Value> = match *column.type_() {
            Type::INT8 => get::<Option<i64>>(row, at)?.map(Value::Int),
            _ => get::<Option<String>>(row, at)?.map(Value::Text),
        };
        Ok(value.unwrap_or(Value::Null))
    };
    row.columns().iter().enumerate().map(value).collect()
}

pub(super) fn get<'a, T: tokio_postgres::types::FromSql<'a>>(
    row: &'a tokio_postgres::Row,
    at: usize,
) -> Result<T> {
    row.try_get(at)
        .map_err(|cause| Error::new(ErrorKind::Corrupt, format!("PostgreSQL: {cause}")))
}
