//! Tasks in a SQLite file.

mod connection;
mod lock_file;

use std::path::{self, Path, PathBuf};

pub(crate) use self::connection::Sqlite;
use self::lock_file::LockFile;
use super::{Backend, Owner, Presence, Signals, Store};
use crate::{Error, database::IfMissing, error::Result};

pub(crate) struct File(PathBuf);

impl File {
    pub(crate) fn new(path: &Path) -> Result<Self> {
        // The message leaves the text out, since a URL may hold a password.
        if path.to_string_lossy().contains("://") {
            return Err(Error::invalid("SQLite needs a file path, not a URL"));
        }
        // SQLite takes an absolute path literally, where `:memory:` or `file:x?mode=memory` would
        // lose every task.
        path::absolute(path)
            .map(Self)
            .map_err(|cause| Error::invalid(format!("the SQLite path {path:?}: {cause}")))
    }
}

impl Backend for File {
    fn connect(&self, if_missing: IfMissing) -> Result<Box<dyn Store>> {
        Ok(Box::new(Sqlite::open(&self.0, if_missing)?))
    }

    fn attend(&self, owner: &Owner, _: Signals) -> Result<Box<dyn Presence>> {
        Ok(Box::new(LockFile::new(&self.0, owner)?))
    }
}
