//! Model checks of the pool's protocols. They run the shipped code through its public API, on the
//! primitives that `--cfg loom` puts behind it. `cargo xtask loom` builds and runs this.

#![forbid(unsafe_code)]

#[cfg(loom)]
mod models;
#[cfg(loom)]
mod runner;
#[cfg(loom)]
mod tools;

use std::process::ExitCode;

#[cfg(loom)]
fn main() -> ExitCode {
    runner::main()
}

#[cfg(not(loom))]
fn main() -> ExitCode {
    eprintln!("this build has no models; run `cargo xtask loom`");
    ExitCode::FAILURE
}
