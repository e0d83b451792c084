//! The workspace's own commands, run as `cargo xtask COMMAND`.

#![forbid(unsafe_code)]

mod bench;
mod crash;
mod jdk;
mod loom;
mod package;
mod sanitize;
mod stress;
mod test;
mod workspace;

use std::path::Path;

use clap::Parser;
use xshell::Shell;

/// Tests, proofs, benchmarks and packaging for the workspace.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Command {
    Test(test::Args),
    Bench(bench::Args),
    Loom(loom::Args),
    Jdk(jdk::Args),
    Stress(stress::Args),
    Sanitize(sanitize::Args),
    Crash(crash::Args),
    Package(package::Args),
}

fn main() -> anyhow::Result<()> {
    let sh: Shell = Shell::new()?;
    sh.change_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(".."));
    match Command::parse() {
        Command::Test(args) => args.run(&sh),
        Command::Bench(args) => args.run(&sh),
        Command::Loom(args) => args.run(&sh),
        Command::Jdk(args) => args.run(&sh),
        Command::Stress(args) => args.run(&sh),
        Command::Sanitize(args) => args.run(&sh),
        Command::Crash(args) => args.run(&sh),
        Command::Package(args) => args.run(&sh),
    }
}
