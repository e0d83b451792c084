//! Who is alive, on SQLite: each runner locks a file of its own, and the system unlocks it the
//! moment the process dies.
//!
//! The files are in the folder `DATABASE-runners`. They are created and swept only under SQLite's
//! write lock, so a sweep never meets one that is about to be locked.

use std::{
    fs::{self, File, TryLockError},
    io,
    path::{Path, PathBuf},
};

use crate::{
    Error,
    error::Result,
    store::{Owner, Presence, Store, statements},
};

pub(super) struct LockFile {
    folder: PathBuf,
    owner: Owner,
    _locked: File,
}

impl LockFile {
    pub(super) fn new(database: &Path, owner: &Owner) -> Result<Self> {
        // Processes that reach the database through different links must meet in one folder.
        let mut folder: PathBuf =
            fs::canonicalize(database).map_err(|cause| Error::io(database.display(), cause))?;
        folder.as_mut_os_string().push("-runners");
        Ok(Self {
            _locked: lock(&folder, owner.id)?,
            folder,
            owner: owner.clone(),
        })
    }

    /// Deletes the files of dead runners, and returns the ids of the others.
    fn sweep(&self) -> io::Result<Vec<i64>> {
        let mut alive: Vec<i64> = Vec::new();
        for entry in fs::read_dir(&self.folder)? {
            let entry: fs::DirEntry = entry?;
            let Ok(id) = entry.file_name().to_string_lossy().parse() else {
                continue;
            };
            match File::open(entry.path()).map(|file| file.try_lock_shared()) {
                Ok(Err(TryLockError::WouldBlock)) => alive.push(id),
                // A file that cannot be deleted does no harm.
                Ok(Ok(())) => drop(fs::remove_file(entry.path())),
                // Its runner has just shut down.
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
                Err(cause) | Ok(Err(TryLockError::Error(cause))) => return Err(cause),
            }
        }
        Ok(alive)
    }
}

impl Presence for LockFile {
    fn reap(&mut self, store: &mut dyn Store) -> Result<()> {
        // If someone deleted the file, others may have deleted the row.
        if !path(&self.folder, self.owner.id).exists() {
            self._locked = lock(&self.folder, self.owner.id)?;
        }
        statements::insert_owner(store, &self.owner)?;

        let alive: Vec<i64> = self
            .sweep()
            .map_err(|cause| Error::io(self.folder.display(), cause))?;
        for mut row in store.query("SELECT id FROM durable_owners", &[])? {
            let id: i64 = row.int()?;
            if !alive.contains(&id) {
                statements::delete_owner(store, id)?;
            }
        }
        Ok(())
    }
}

impl Drop for LockFile {
    fn drop(&mut self) {
        let _ = fs::remove_file(path(&self.folder, self.owner.id));
    }
}

fn path(folder: &Path, id: i64) -> PathBuf {
    folder.join(id.to_string())
}

fn lock(folder: &Path, id: i64) -> Result<File> {
    let create = || -> io::Result<File> {
        fs::create_dir_all(folder)?;
        let file: File = File::create(path(folder, id))?;
        file.try_lock()?;
        Ok(file)
    };
    create().map_err(|cause| Error::io(format!("locking a file in {}", folder.display()), cause))
}
