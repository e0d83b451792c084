//! Inserting tasks. No statement is prepared, and planning is much of a small insert's cost, so
//! each batch gets the simplest statement that fits it.

use std::collections::HashMap;

use tokio_postgres::types::Type;

use super::{
    client::{Typed, Wire},
    connection::{NOW, column, get},
};
use crate::{NewTask, TaskId, error::Result, time};

const INSERT: &str =
    "INSERT INTO durable_tasks (kind, key, payload, priority, state, state_at, created_at)";

/// Returns the tasks' ids in order, with `None` where the key is taken.
pub(super) fn insert(wire: &mut impl Wire, tasks: &[&NewTask]) -> Result<Vec<Option<TaskId>>> {
    let options = |task: &NewTask| (task.kind, task.priority, task.delay);
    match tasks {
        [task] => {
            let ids: Vec<TaskId> = alike(wire, task, "$3", (&task.payload, Type::TEXT))?;
            Ok(vec![ids.first().copied()])
        }
        [first, ..]
            if tasks
                .iter()
                .all(|task| task.key.is_none() && options(task) == options(first)) =>
        {
            let payloads: Vec<&String> = column(tasks, |task| &task.payload);
            let ids: Vec<TaskId> = alike(wire, first, "unnest($3)", (&payloads, Type::TEXT_ARRAY))?;
            Ok(ids.into_iter().map(Some).collect())
        }
        _ => mixed(wire, tasks),
    }
}

/// Inserts a task like `model` for each payload that the SQL `each` makes of `payloads`.
fn alike(
    wire: &mut impl Wire,
    model: &NewTask,
    each: &str,
    payloads: Typed<'_>,
) -> Result<Vec<TaskId>> {
    let insert: String = format!(
        "{INSERT} SELECT $1, $2, {each}, $4, $5, {NOW} + $6, {NOW} {} RETURNING id",
        on_conflict(&[model])
    );
    let params: [Typed<'_>; 6] = [
        (&model.kind, Type::TEXT),
        (&model.key, Type::TEXT),
        payloads,
        (&i64::from(model.priority), Type::INT8),
        (&model.state().as_str(), Type::TEXT),
        (&time::millis(model.delay), Type::INT8),
    ];
    let rows: Vec<tokio_postgres::Row> = wire.send(&insert, &params)?;
    let mut ids: Vec<TaskId> = rows
        .iter()
        .map(|row| get(row, 0).map(TaskId))
        .collect::<Result<_>>()?;
    ids.sort();
    Ok(ids)
}

fn mixed(wire: &mut impl Wire, tasks: &[&NewTask]) -> Result<Vec<Option<TaskId>>> {
    let insert: String = format!(
        "{INSERT} SELECT unnest($1), unnest($2), unnest($3), unnest($4), unnest($5),
             {NOW} + unnest($6), {NOW} {} RETURNING id, kind, key",
        on_conflict(tasks)
    );
    let params: [Typed<'_>; 6] = [
        (&column(tasks, |task| task.kind), Type::TEXT_ARRAY),
        (&column(tasks, |task| &task.key), Type::TEXT_ARRAY),
        (&column(tasks, |task| &task.payload), Type::TEXT_ARRAY),
        (
            &column(tasks, |task| i64::from(task.priority)),
            Type::INT8_ARRAY,
        ),
        (
            &column(tasks, |task| task.state().as_str()),
            Type::TEXT_ARRAY,
        ),
        (
            &column(tasks, |task| time::millis(task.delay)),
            Type::INT8_ARRAY,
        ),
    ];
    let rows: Vec<tokio_postgres::Row> = wire.send(&insert, &params)?;

    // Ids are drawn in the arrays' order, which matches tasks without keys to their rows.
    let mut by_key: HashMap<(&str, String), TaskId> = HashMap::new();
    let mut in_order: Vec<TaskId> = Vec::new();
    for row in &rows {
        let id: TaskId = TaskId(get(row, 0)?);
        match get(row, 2)? {
            Some(key) => drop(by_key.insert((get(row, 1)?, key), id)),
            None => in_order.push(id),
        }
    }
    in_order.sort();
    let mut in_order = in_order.into_iter();
    let id_of = |task: &&NewTask| match &task.key {
        Some(key) => by_key.remove(&(task.kind, key.clone())),
        None => in_order.next(),
    };
    Ok(tasks.iter().map(id_of).collect())
}

/// Checking for conflicts doubles the log that each row writes, so only keys pay for it.
fn on_conflict(tasks: &[&NewTask]) -> &'static str {
    match tasks.iter().any(|task| task.key.is_some()) {
        true => "ON CONFLICT (kind, key) WHERE key IS NOT NULL DO NOTHING",
        false => "",
    }
}
