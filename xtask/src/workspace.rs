//! What Cargo knows about the workspace.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;
use xshell::{Shell, cmd};

#[derive(Deserialize)]
pub(crate) struct Workspace {
    pub(crate) packages: Vec<Package>,
    pub(crate) target_directory: PathBuf,
}

#[derive(Deserialize)]
pub(crate) struct Package {
    pub(crate) name: String,
    pub(crate) version: String,
    pub(crate) rust_version: Option<String>,
    pub(crate) features: BTreeMap<String, Vec<String>>,
    /// The registries that it may go to, if not all.
    publish: Option<Vec<String>>,
}

impl Workspace {
    pub(crate) fn read(sh: &Shell) -> anyhow::Result<Workspace> {
        let json: String = cmd!(sh, "cargo metadata --no-deps --format-version 1").read()?;
        Ok(serde_json::from_str(&json)?)
    }

    /// The crates that are published.
    pub(crate) fn libraries(&self) -> impl Iterator<Item = &Package> {
        (self.packages.iter())
            .filter(|package| !package.publish.as_ref().is_some_and(Vec::is_empty))
    }
}

impl Package {
    /// The argument that selects it in a Cargo command.
    pub(crate) fn flag(&self) -> String {
        format!("--package={}", self.name)
    }
}
