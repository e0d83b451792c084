//! Hashes every regular file under a directory on a bounded pool, and prints `sha256sum`'s lines.
//!
//! ```text
//! cargo run --release --example checksum -- DIR
//! ```

use std::fmt::Display;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result, anyhow, bail};
use pool_executors::{ThreadPool, cancel};
use sha2::{Digest, Sha256};
use walkdir::WalkDir;

/// A line of output, or why a file has none.
type Line = Result<Vec<u8>>;

const PROGRESS_EVERY: Duration = Duration::from_secs(1);

fn main() -> ExitCode {
    run().unwrap_or_else(|error| {
        report(format_args!("{error:#}"));
        ExitCode::FAILURE
    })
}

fn run() -> Result<ExitCode> {
    let arguments: Vec<PathBuf> = env::args_os().skip(1).map(PathBuf::from).collect();
    let [dir] = arguments.as_slice() else {
        bail!("usage: checksum DIR");
    };
    // A thread for each core. Submits wait when the queue is full, so any tree fits in memory.
    let pool: &ThreadPool = &pool_executors::cpu_bound()?;
    let (sender, lines) = mpsc::sync_channel::<Line>(1024);
    let printed: io::Result<ExitCode> = thread::scope(|scope| {
        let walker = scope.spawn(move || submit_files(pool, dir, sender));
        let printed: io::Result<ExitCode> = print_lines(pool, lines);
        if printed.is_err() {
            // No one is reading: drop the queued files, and signal those being hashed.
            pool.shutdown_now();
        }
        let walked: Result<()> = walker.join().expect("the walk does not panic");
        printed.and_then(|status| walked.map(|()| status).map_err(io::Error::other))
    });
    pool.wait_idle();
    report(pool.stats());
    match printed {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(ExitCode::FAILURE),
        printed => printed.context("the output is incomplete"),
    }
}

fn submit_files(pool: &ThreadPool, dir: &Path, lines: SyncSender<Line>) -> Result<()> {
    for entry in WalkDir::new(dir) {
        match entry {
            Ok(entry) if entry.file_type().is_file() => {
                let lines: SyncSender<Line> = lines.clone();
                pool.execute(move || {
                    let path: &Path = entry.path();
                    let _ = lines.send(line_for(path).with_context(|| format!("{path:?}")));
                })?;
            }
            Ok(_) => {}
            Err(error) => lines.send(Err(anyhow!("{}", error.to_string().escape_debug())))?,
        }
    }
    Ok(())
}

/// Ends when the walk and every task have dropped their senders.
fn print_lines(pool: &ThreadPool, lines: Receiver<Line>) -> io::Result<ExitCode> {
    let mut status: ExitCode = ExitCode::SUCCESS;
    let mut progress_due: Instant = Instant::now();
    loop {
        match lines.recv_timeout(PROGRESS_EVERY) {
            Ok(Ok(line)) => io::stdout().write_all(&line)?,
            Ok(Err(error)) => {
                report(format_args!("{error:#}"));
                status = ExitCode::FAILURE;
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return Ok(status),
        }
        if progress_due <= Instant::now() {
            let stats: pool_executors::Stats = pool.stats();
            report(format_args!(
                "{} files done, {} queued",
                stats.completed, stats.queued
            ));
            progress_due = Instant::now() + PROGRESS_EVERY;
        }
    }
}

fn line_for(path: &Path) -> Line {
    let mut file: File = File::open(path)?;
    let mut hasher: Sha256 = Sha256::new();
    // A piece at a time, so that a huge file does not hold up `shutdown_now`.
    while io::copy(&mut (&mut file).take(1 << 20), &mut hasher)? > 0 {
        if cancel::is_requested() {
            bail!(cancel::Cancelled);
        }
    }
    // As `sha256sum` does: the name's own bytes, and a leading backslash if any are escaped.
    let name: &[u8] = path.as_os_str().as_encoded_bytes();
    let mut escaped: Vec<u8> = Vec::new();
    for &byte in name {
        match byte {
            b'\\' | b'\n' | b'\r' => escaped.extend(byte.escape_ascii()),
            _ => escaped.push(byte),
        }
    }
    let marker: &str = if escaped == name { "" } else { "\\" };
    let start: String = format!("{marker}{:x}  ", hasher.finalize());
    Ok([start.as_bytes(), &escaped, b"\n"].concat())
}

/// Not `eprintln!`, which panics if standard error is closed.
fn report(message: impl Display) {
    let _ = writeln!(io::stderr(), "checksum: {message}");
}
