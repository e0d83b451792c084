//! SQLite's statements and settings.

use std::{borrow::Borrow, cmp::Reverse, path::Path, time::Duration};

use rusqlite::{
    CachedStatement, Connection, ErrorCode, OpenFlags,
    config::DbConfig,
    params,
    types::{Value as SqliteValue, ValueRef},
};

use crate::{
    Error, ErrorKind, NewTask, TaskId,
    database::IfMissing,
    error::Result,
    lifecycle::Change,
    store::{
        Dialect, Param, Row, Sql, Store, Value,
        statements::{CLAIMED, TAKE},
    },
    time,
};

const DIALECT: Dialect = Dialect {
    now: "CAST(round(unixepoch('subsec') * 1000) AS INTEGER)",
    each: "json_each",
    among: ("IN (", ")"),
    // `BEGIN IMMEDIATE` has locked the whole file.
    skip_locked: "",
    lock_schema: "",
    find_schema: "SELECT 1 FROM sqlite_schema WHERE name = 'durable_schema'",
    migrations: &[include_str!("v1.sql")],
    atomic_insert: false,
};

/// Each pragma, as it reads back. `synchronous = 2` is FULL, and macOS also needs `fullfsync`.
const PRAGMAS: [(&str, &str); 4] = [
    ("synchronous", "2"),
    ("fullfsync", "1"),
    ("journal_mode", "wal"),
    ("journal_size_limit", "67108864"),
];

/// Short, since callers repeat until their own deadlines, and SQLite's sleeps grow with the wait.
const BUSY_TIMEOUT: Duration = Duration::from_millis(50);

/// A connection of ours, or a borrowed one of the caller's.
pub(crate) struct Sqlite<C>(C);

impl Sqlite<Connection> {
    pub(super) fn open(path: &Path, if_missing: IfMissing) -> Result<Self> {
        let mut flags: OpenFlags = OpenFlags::default();
        flags.set(
            OpenFlags::SQLITE_OPEN_CREATE,
            if_missing == IfMissing::Create,
        );
        let open = || -> rusqlite::Result<Connection> {
            let connection: Connection = Connection::open_with_flags(path, flags)?;
            connection.busy_timeout(BUSY_TIMEOUT)?;
            connection.set_prepared_statement_cache_capacity(32);
            // Otherwise some statements are planned again for each new parameter.
            connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
            Ok(connection)
        };
        open().map(Self).map_err(|cause| match path.try_exists() {
            Ok(false) => Error::new(ErrorKind::NotFound, format!("SQLite: {cause}")),
            _ => convert(None, &cause),
        })
    }
}

impl<'a> Sqlite<&'a Connection> {
    pub(crate) fn borrow(connection: &'a Connection) -> Self {
        Self(connection)
    }
}

impl<C: Borrow<Connection>> Sqlite<C> {
    fn run<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        let connection: &Connection = self.0.borrow();
        work(connection).map_err(|cause| convert(connection.path(), &cause))
    }
}

impl<C: Borrow<Connection>> Sql for Sqlite<C> {
    fn query(&mut self, sql: &str, params: &[Param<'_>]) -> Result<Vec<Row>> {
        self.run(|connection| {
            let mut statement: CachedStatement<'_> = prepare(connection, sql)?;
            let columns: usize = statement.column_count();
            let read = |row: &rusqlite::Row<'_>| {
                (0..columns).map(|at| row.get_ref(at).map(value)).collect()
            };
            let params = rusqlite::params_from_iter(params.iter().map(bind));
            statement.query_map(params, read)?.collect()
        })
    }

    fn insert(&mut self, tasks: &[&NewTask]) -> Result<Vec<Option<TaskId>>> {
        self.run(|connection| {
            let now: i64 = prepare(connection, "SELECT {now}")?.query_one([], |row| row.get(0))?;
            let mut insert: CachedStatement<'_> = connection.prepare_cached(
                "INSERT INTO durable_tasks (kind, key, payload, priority, state, state_at, created_at)
                 VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
            )?;
            let insert_one = |task: &&NewTask| {
                let inserted: usize = insert.execute(params![
                    task.kind,
                    task.key,
                    task.payload,
                    task.priority,
                    task.state().as_str(),
                    now + time::millis(task.delay),
                    now,
                ])?;
                Ok((inserted == 1).then(|| TaskId(connection.last_insert_rowid())))
            };
            tasks.iter().map(insert_one).collect()
        })
    }
}

impl Store for Sqlite<Connection> {
    fn dialect(&self) -> &'static Dialect {
        &DIALECT
    }

    fn configure(&mut self) -> Result<()> {
        for (pragma, wanted) in PRAGMAS {
            // SQLite ignores a pragma that it does not know or cannot apply.
            let actual: SqliteValue = self.run(|connection| {
                connection.pragma_update(None, pragma, wanted)?;
                connection.pragma_query_value(None, pragma, |row| row.get(0))
            })?;
            if actual
                != wanted
                    .parse()
                    .map_or(wanted.to_owned().into(), SqliteValue::Integer)
            {
                let message: String = format!("SQLite kept {pragma} at {actual:?}, not {wanted}");
                return Err(Error::new(ErrorKind::Other, message));
            }
        }
        Ok(())
    }

    fn is_usable(&mut self) -> bool {
        self.0.is_autocommit()
    }

    fn script(&mut self, sql: &str) -> Result<()> {
        self.run(|connection| connection.execute_batch(sql))
    }

    fn begin(&mut self) -> Result<()> {
        // A read that is upgraded to a write can fail as busy without waiting.
        self.run(|connection| {
            connection
                .prepare_cached("BEGIN IMMEDIATE")?
                .execute([])
                .map(drop)
        })
    }

    fn commit(&mut self) -> Result<()> {
        self.run(|connection| connection.prepare_cached("COMMIT")?.execute([]).map(drop))
            // After an I/O error, such as a failed fsync, the commit may still be in the log.
            .map_err(|error| match error.kind() {
                ErrorKind::Other => error.into_uncertain(),
                _ => error,
            })
    }

    fn claim(&mut self, owner: i64, kinds: &[&str], limit: usize) -> Result<Vec<Row>> {
        // One index scan for each kind, so that a backlog of unknown kinds costs nothing.
        let mut heads: Vec<(Reverse<i64>, i64)> = Vec::new();
        self.run(|connection| {
            let mut scan: CachedStatement<'_> = connection.prepare_cached(
                "SELECT priority, id FROM durable_tasks WHERE state = 'ready' AND kind = ?
                 ORDER BY priority DESC, id LIMIT ?",
            )?;
            for kind in kinds {
                let mut rows: rusqlite::Rows<'_> = scan.query(params![kind, limit as i64])?;
                while let Some(row) = rows.next()? {
                    heads.push((Reverse(row.get(0)?), row.get(1)?));
                }
            }
            Ok(())
        })?;
        heads.sort();
        let ids: String = json_list(heads.iter().take(limit).map(|&(_, id)| id));
        let claim: String = format!(
            "UPDATE durable_tasks SET {TAKE} WHERE id IN (SELECT value FROM json_each($2))
             RETURNING {CLAIMED}"
        );
        self.query(&claim, &[owner.into(), ids.as_str().into()])
    }

    fn apply(&mut self, changes: &[Change]) -> Result<()> {
        // Most changes in a batch differ only in their ids, and share a statement.
        fn values(change: &Change) -> (i64, &str, i64, u32, u32, Option<&str>, Option<&str>) {
            (
                change.token,
                change.state.as_str(),
                time::millis(change.delay),
                change.attempts,
                change.crashes,
                change.output.as_deref(),
                change.errors.as_deref(),
            )
        }
        self.run(|connection| {
            let mut update: CachedStatement<'_> = prepare(
                connection,
                "UPDATE durable_tasks
                 SET state = $3, state_at = {now} + $4, attempts = $5, crashes = $6, output = $7,
                     errors = coalesce($8, errors), owner = NULL
                 WHERE id IN (SELECT value FROM json_each($1)) AND token = $2 AND owner IS NOT NULL",
            )?;
            for alike in changes.chunk_by(|a, b| values(a) == values(b)) {
                let ids: String = json_list(alike.iter().map(|change| change.id.0));
                let (token, state, delay, attempts, crashes, output, errors) = values(&alike[0]);
                update.execute((ids, token, state, delay, attempts, crashes, output, errors))?;
            }
            Ok(())
        })
    }
}

fn prepare<'a>(connection: &'a Connection, sql: &str) -> rusqlite::Result<CachedStatement<'a>> {
    // SQLite numbers `$n` by first appearance, and `?n` by `n`.
    connection.prepare_cached(&DIALECT.expand(sql).replace('$', "?"))
}

fn json_list<T: Into<serde_json::Value>>(items: impl IntoIterator<Item = T>) -> String {
    serde_json::Value::from_iter(items).to_string()
}

fn bind(param: &Param<'_>) -> SqliteValue {
    match *param {
        Param::Int(int) => int.into(),
        Param::Text(text) => text.map(str::to_owned).into(),
        Param::Texts(texts) => json_list(texts.iter().copied()).into(),
    }
}

fn value(value: ValueRef<'_>) -> Value {
    match value {
        ValueRef::Integer(int) => Value::Int(int),
        ValueRef::Text(text) => Value::Text(String::from_utf8_lossy(text).into_owned()),
        // The tables are STRICT, and have no such columns.
        ValueRef::Null | ValueRef::Real(_) | ValueRef::Blob(_) => Value::Null,
    }
}

fn convert(path: Option<&str>, cause: &rusqlite::Error) -> Error {
    let kind: ErrorKind = match cause.sqlite_error_code() {
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => ErrorKind::Locked,
        Some(ErrorCode::DiskFull) => ErrorKind::Full,
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => ErrorKind::Corrupt,
        _ => ErrorKind::Other,
    };
    match path {
        Some(path) => Error::new(kind, format!("SQLite file {path}: {cause}")),
        None => Error::new(kind, format!("SQLite: {cause}")),
    }
}
