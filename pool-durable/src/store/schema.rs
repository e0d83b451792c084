//! The schema's version, and migration to the current one.

use super::{Dialect, Store, session, statements};
use crate::{Error, ErrorKind, database::IfMissing, error::Result};

/// Brings the schema up to date. A newer one is refused before anything is written.
pub(super) fn prepare(store: &mut dyn Store, if_missing: IfMissing) -> Result<()> {
    let migrations: &[&str] = store.dialect().migrations;
    let found: usize = version(store, migrations)?;
    if found == 0 && if_missing == IfMissing::Fail {
        let message: &str = "the database holds no task queue";
        return Err(Error::new(ErrorKind::NotFound, message));
    }
    store.configure()?;
    if found < migrations.len() {
        migrate(store, migrations)?;
    }
    Ok(())
}

/// Fails if a later version has migrated the schema since this connection was made.
pub(crate) fn check(store: &mut dyn Store) -> Result<()> {
    let migrations: &[&str] = store.dialect().migrations;
    version(store, migrations).map(drop)
}

/// Runs the missing steps in one transaction: all of them happen, or none.
pub(super) fn migrate(store: &mut dyn Store, migrations: &[&str]) -> Result<()> {
    let dialect: &Dialect = store.dialect();
    session::transaction(store, |store| {
        store.script(dialect.lock_schema)?;
        // Read again, since another process may have migrated while this one waited.
        for step in &migrations[version(store, migrations)?..] {
            store.script(step)?;
        }
        let version: i64 = migrations.len() as i64;
        store.query("UPDATE durable_schema SET version = $1", &[version.into()])?;
        Ok(())
    })
}

pub(super) fn version(store: &mut dyn Store, migrations: &[&str]) -> Result<usize> {
    if store.query(store.dialect().find_schema, &[])?.is_empty() {
        return Ok(0);
    }
    let found: usize = statements::int(store, "SELECT version FROM durable_schema", &[])?
        .ok_or_else(|| Error::new(ErrorKind::Corrupt, "the table durable_schema is empty"))?;
    let known: usize = migrations.len();
    if found > known {
        let message: String = format!(
            "the task schema is version {found}, and this program knows only up to {known}"
        );
        return Err(Error::new(ErrorKind::NewerSchema, message));
    }
    Ok(found)
}
