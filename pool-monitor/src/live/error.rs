//! What is wrong with a settings file, and where.

use std::error::Error;
use std::fmt;
use std::path::{Path, PathBuf};

/// A settings file that cannot be used. Nothing was changed.
///
/// It displays as `pools.toml:3: pools.api.max_size: 2 is below the core_size of 4`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SettingsError {
    path: PathBuf,
    line: Option<usize>,
    key: Option<String>,
    problem: String,
}

/// A problem at a byte of the file.
#[derive(Debug)]
pub(super) struct Fault {
    pub(super) offset: usize,
    pub(super) key: Option<String>,
    pub(super) problem: String,
}

impl SettingsError {
    /// The line, counted from 1, unless the file could not be read.
    pub fn line(&self) -> Option<usize> {
        self.line
    }

    /// The key, such as `pools.api.max_size`. After a syntax error it is the key as written on that
    /// line, if there is one.
    pub fn key(&self) -> Option<&str> {
        self.key.as_deref()
    }

    pub(super) fn of_file(path: &Path, problem: String) -> Self {
        Self {
            path: path.to_owned(),
            line: None,
            key: None,
            problem,
        }
    }
}

impl Fault {
    pub(super) fn new(offset: usize, key: &str, problem: impl Into<String>) -> Self {
        Self {
            offset,
            key: Some(key.to_owned()),
            problem: problem.into(),
        }
    }

    pub(super) fn locate(self, path: &Path, text: &str) -> SettingsError {
        let before = text.bytes().take(self.offset);
        SettingsError {
            line: Some(1 + before.filter(|byte| *byte == b'\n').count()),
            key: self.key,
            ..SettingsError::of_file(path, self.problem)
        }
    }
}

impl fmt::Display for SettingsError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.path.display())?;
        if let Some(line) = self.line {
            write!(f, ":{line}")?;
        }
        if let Some(key) = &self.key {
            write!(f, ": {key}")?;
        }
        write!(f, ": {}", self.problem)
    }
}

impl Error for SettingsError {}
