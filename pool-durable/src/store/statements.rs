//! The statements that both stores share.
//!
//! `state <> 'ready'` beside a test for another state lets SQLite use the partial index.

use std::time::{Duration, SystemTime};

use super::{Owner, Param, Row, Sql};
use crate::{
    Counts, Filter, NewTask, Record, State, Submitted, TaskId, error::Result, lifecycle::Claim,
    time,
};

/// The most rows that one statement of upkeep touches, so that submits get their turn.
pub(crate) const CHUNK: usize = 1_000;

/// The most tasks in one insert, so that no statement of a huge submit outlasts the timeout.
pub(crate) const INSERT_CHUNK: usize = 10_000;

/// The assignments that claim a row for owner `$1`.
pub(crate) const TAKE: &str = "state = 'running', state_at = {now}, owner = $1, token = token + 1";

/// The columns of a [`Claimed`].
pub(crate) const CLAIMED: &str = "id, token, attempts, crashes, errors, priority, kind, payload";

/// A claim, with what it takes to run the task.
pub(crate) struct Claimed {
    pub(crate) claim: Claim,
    pub(crate) priority: i64,
    pub(crate) kind: String,
    pub(crate) payload: String,
}

impl Claimed {
    pub(crate) fn read(mut row: Row) -> Result<Self> {
        Ok(Self {
            claim: read_claim(&mut row)?,
            priority: row.int()?,
            kind: row.text()?,
            payload: row.text()?,
        })
    }
}

pub(crate) fn submit(sql: &mut dyn Sql, tasks: &[&NewTask]) -> Result<Vec<Submitted>> {
    let mut ids: Vec<Option<TaskId>> = Vec::with_capacity(tasks.len());
    for chunk in tasks.chunks(INSERT_CHUNK) {
        ids.extend(sql.insert(chunk)?);
    }
    let resolve = |(mut inserted, task): (Option<TaskId>, &&NewTask)| loop {
        if let Some(id) = inserted {
            return Ok(Submitted::New(id));
        }
        let holder: &str = "SELECT id FROM durable_tasks WHERE kind = $1 AND key = $2";
        if let Some(id) = int(
            sql,
            holder,
            &[task.kind.into(), Param::Text(task.key.as_deref())],
        )? {
            return Ok(Submitted::Duplicate(TaskId(id)));
        }
        // The key's holder was pruned between the two statements.
        inserted = sql.insert(&[task])?.pop().flatten();
    };
    ids.into_iter().zip(tasks).map(resolve).collect()
}

/// Makes due tasks ready. Returns the time until the next one is due.
pub(crate) fn promote(sql: &mut dyn Sql) -> Result<Option<Duration>> {
    // The clock is cut to milliseconds, so `<=` could end a delay early.
    sql.query(
        "UPDATE durable_tasks SET state = 'ready' WHERE id {in(}
             SELECT id FROM durable_tasks
             WHERE state <> 'ready' AND state = 'scheduled' AND state_at < {now}
             ORDER BY state_at LIMIT $1 {skip_locked} {)}",
        &[Param::Int(CHUNK as i64)],
    )?;
    let next: &str = "SELECT state_at + 1 - {now} FROM durable_tasks
        WHERE state <> 'ready' AND state = 'scheduled' ORDER BY state_at LIMIT 1";
    let wait: Option<i64> = int(sql, next, &[])?;
    Ok(wait.map(duration))
}

/// The interrupted task to run next, and its crashes. The likeliest culprit comes first.
pub(crate) fn next_interrupted(sql: &mut dyn Sql, kinds: &[&str]) -> Result<Option<(TaskId, u32)>> {
    let rows: Vec<Row> = sql.query(
        "SELECT id, crashes FROM durable_tasks
         WHERE state = 'interrupted' AND kind {in(} SELECT value FROM {each}($1) AS value {)}
         ORDER BY crashes DESC, id LIMIT 1 {skip_locked}",
        &[Param::Texts(kinds)],
    )?;
    let read = |mut row: Row| Ok((TaskId(row.int()?), row.int()?));
    rows.into_iter().next().map(read).transpose()
}

/// Claims the task that [`next_interrupted`] found and locked.
pub(crate) fn claim_one(sql: &mut dyn Sql, owner: i64, id: TaskId) -> Result<Vec<Row>> {
    let claim: String =
        format!("UPDATE durable_tasks SET {TAKE} WHERE id = $2 RETURNING {CLAIMED}");
    sql.query(&claim, &[owner.into(), id.0.into()])
}

/// The claims that the database says `owner` holds.
pub(crate) fn held_by(sql: &mut dyn Sql, owner: i64) -> Result<Vec<Claim>> {
    running(sql, "owner = $1", owner)
}

/// The claims of dead owners, which `me` is not.
pub(crate) fn orphans(sql: &mut dyn Sql, me: i64) -> Result<Vec<Claim>> {
    let dead: &str = "owner <> $1 AND owner NOT IN (SELECT id FROM durable_owners) {skip_locked}";
    running(sql, dead, me)
}

pub(crate) fn insert_owner(sql: &mut dyn Sql, owner: &Owner) -> Result<()> {
    let lease: i64 = time::millis(owner.lease);
    sql.query(
        "INSERT INTO durable_owners (id, name, seen_at, lease) VALUES ($1, $2, {now}, $3)
         ON CONFLICT DO NOTHING",
        &[owner.id.into(), owner.name.as_str().into(), lease.into()],
    )?;
    Ok(())
}

pub(crate) fn delete_owner(sql: &mut dyn Sql, id: i64) -> Result<()> {
    sql.query("DELETE FROM durable_owners WHERE id = $1", &[id.into()])?;
    Ok(())
}

/// Deletes up to [`CHUNK`] tasks that have been in `state` for `age`, and says how many.
pub(crate) fn purge(sql: &mut dyn Sql, state: State, age: Duration) -> Result<usize> {
    let params: [Param<'_>; 3] = [
        state.as_str().into(),
        time::millis(age).into(),
        Param::Int(CHUNK as i64),
    ];
    let purge: &str = "DELETE FROM durable_tasks WHERE id {in(}
        SELECT id FROM durable_tasks WHERE state <> 'ready' AND state = $1 AND state_at <= {now} - $2
        ORDER BY state_at LIMIT $3 {skip_locked} {)} RETURNING id";
    Ok(sql.query(purge, &params)?.len())
}

/// Returns whether the task's state allowed it.
pub(crate) fn retry(sql: &mut dyn Sql, id: TaskId) -> Result<bool> {
    let retry: &str = "UPDATE durable_tasks
        SET state = 'ready', state_at = {now}, crashes = 0,
            attempts = CASE state WHEN 'scheduled' THEN attempts ELSE 0 END
        WHERE id = $1 AND state IN ('scheduled', 'dead', 'cancelled') RETURNING id";
    Ok(!sql.query(retry, &[id.0.into()])?.is_empty())
}

/// Returns whether the task's state allowed it.
pub(crate) fn cancel(sql: &mut dyn Sql, id: TaskId) -> Result<bool> {
    let cancel: &str =
        "UPDATE durable_tasks SET state = 'cancelled', state_at = {now}, owner = NULL
        WHERE id = $1 AND state NOT IN ('done', 'dead', 'cancelled') RETURNING id";
    Ok(!sql.query(cancel, &[id.0.into()])?.is_empty())
}

pub(crate) fn get(sql: &mut dyn Sql, id: TaskId) -> Result<Option<Record>> {
    Ok(records(sql, "id = $1", &[id.0.into()])?.pop())
}

pub(crate) fn list(sql: &mut dyn Sql, filter: &Filter) -> Result<Vec<Record>> {
    let params: [Param<'_>; 4] = [
        filter.after.map_or(0, |id| id.0).into(),
        Param::Text(filter.state.map(State::as_str)),
        Param::Text(filter.kind.as_deref()),
        Param::Int(filter.limit.into()),
    ];
    let (state, id): (&str, &str) = match filter.state {
        None | Some(State::Ready | State::Done) => ("($2 IS NULL OR state = $2)", "id"),
        // These are few among many, so `+ 0` keeps the search on the index of states.
        Some(_) => ("state <> 'ready' AND state = $2", "id + 0"),
    };
    let page: String =
        format!("{state} AND {id} > $1 AND ($3 IS NULL OR kind = $3) ORDER BY {id} LIMIT $4");
    records(sql, &page, &params)
}

pub(crate) fn counts(sql: &mut dyn Sql) -> Result<Counts> {
    // Each half reads one index, and neither sorts.
    let count: &str = "SELECT 'ready', count(*) FROM durable_tasks WHERE state = 'ready'
        UNION ALL SELECT state, count(*) FROM durable_tasks WHERE state <> 'ready' GROUP BY state";
    let mut counts: Counts = State::ALL.map(|state| (state, 0)).into();
    for mut row in sql.query(count, &[])? {
        counts.insert(row.text()?.parse()?, row.int()?);
    }
    Ok(counts)
}

/// The first column of the first row.
pub(super) fn int<T: TryFrom<i64>>(
    sql: &mut dyn Sql,
    query: &str,
    params: &[Param<'_>],
) -> Result<Option<T>> {
    sql.query(query, params)?
        .first_mut()
        .map(Row::int)
        .transpose()
}

fn running(sql: &mut dyn Sql, condition: &str, owner: i64) -> Result<Vec<Claim>> {
    let query: String = format!(
        "SELECT id, token, attempts, crashes, errors FROM durable_tasks
         WHERE state <> 'ready' AND state = 'running' AND {condition}"
    );
    let mut rows: Vec<Row> = sql.query(&query, &[owner.into()])?;
    rows.iter_mut().map(read_claim).collect()
}

fn records(sql: &mut dyn Sql, condition: &str, params: &[Param<'_>]) -> Result<Vec<Record>> {
    let query: String = format!(
        "SELECT id, kind, key, payload, priority, state, state_at, created_at, attempts, crashes,
             token, (SELECT name FROM durable_owners WHERE id = owner), output, errors
         FROM durable_tasks WHERE {condition}"
    );
    let read = |mut row: Row| {
        Ok(Record {
            id: TaskId(row.int()?),
            kind: row.text()?,
            key: row.optional_text()?,
            payload: row.text()?,
            priority: row.int()?,
            state: row.text()?.parse()?,
            state_at: SystemTime::UNIX_EPOCH + duration(row.int()?),
            created_at: SystemTime::UNIX_EPOCH + duration(row.int()?),
            attempts: row.int()?,
            crashes: row.int()?,
            token: row.int()?,
            runner: row.optional_text()?,
            output: row.optional_text()?,
            errors: read_errors(&mut row)?,
        })
    };
    sql.query(&query, params)?.into_iter().map(read).collect()
}

fn read_claim(row: &mut Row) -> Result<Claim> {
    Ok(Claim {
        id: TaskId(row.int()?),
        token: row.int()?,
        attempts: row.int()?,
        crashes: row.int()?,
        errors: read_errors(row)?,
    })
}

/// Text that someone else wrote into the column counts as one error, and stops no claim.
fn read_errors(row: &mut Row) -> Result<Vec<String>> {
    let parse = |json: String| serde_json::from_str(&json).unwrap_or_else(|_| vec![json]);
    Ok(row.optional_text()?.map(parse).unwrap_or_default())
}

fn duration(millis: i64) -> Duration {
    Duration::from_millis(millis.max(0).unsigned_abs())
}
