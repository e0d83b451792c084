//! Dumps as files.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// The most bytes that a pool's name takes in a file's.
const MAX_NAME: usize = 160;

#[derive(Clone, Debug)]
pub(super) struct Folder {
    path: PathBuf,
    keep: usize,
}

impl Folder {
    pub(super) fn new(path: PathBuf, keep: usize) -> Self {
        Self { path, keep }
    }

    /// Writes `dump.POOL.TIME.txt`, and removes the pool's oldest dumps.
    pub(super) fn save(&self, pool: &str, text: &str) -> io::Result<PathBuf> {
        let prefix: String = format!("dump.{}.", escape(pool));
        let time: String = humantime::format_rfc3339_nanos(SystemTime::now()).to_string();
        let file: PathBuf = (self.path).join(format!("{prefix}{}.txt", time.replace(':', "")));
        self.write(&file, text).map_err(|error| {
            io::Error::new(error.kind(), format!("cannot write {file:?}: {error}"))
        })?;
        if let Err(error) = self.prune(&prefix, &file) {
            tracing::warn!("cannot remove old dumps from {:?}: {error}", self.path);
        }
        Ok(file)
    }

    fn write(&self, file: &Path, text: &str) -> io::Result<()> {
        fs::create_dir_all(&self.path)?;
        (File::create_new(file)?.write_all(text.as_bytes())).inspect_err(|_| {
            let _ = fs::remove_file(file);
        })
    }

    fn prune(&self, prefix: &str, newest: &Path) -> io::Result<()> {
        let is_dump = |name: &str| name.starts_with(prefix) && name.ends_with("Z.txt");
        let mut older: Vec<PathBuf> = Vec::new();
        for entry in fs::read_dir(&self.path)? {
            let entry: fs::DirEntry = entry?;
            if entry.file_name().to_str().is_some_and(is_dump) && entry.path() != newest {
                older.push(entry.path());
            }
        }
        older.sort();
        (older.iter().rev().skip(self.keep.saturating_sub(1))).try_for_each(fs::remove_file)
    }
}

/// Percent-encodes all but letters, digits, `-` and `_`, so that no name is a path.
fn escape(name: &str) -> String {
    let mut escaped: String = (name.bytes())
        .map(|byte| match byte {
            b'-' | b'_' | b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' => char::from(byte).to_string(),
            _ => format!("%{byte:02X}"),
        })
        .collect();
    escaped.truncate(MAX_NAME);
    escaped
}
