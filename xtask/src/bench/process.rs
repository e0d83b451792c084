//! A contender in its own process.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Context, Result, bail};
use serde_json::{Map, Value};
use xshell::{Shell, cmd};

use super::build;
use super::protocol::{self, Sample, Stage};

/// A row whose job is passed on as it came.
pub(super) type Row = protocol::Row<Map<String, Value>>;

/// How long a round may take before its process counts as hung.
const PATIENCE: Duration = Duration::from_secs(90);

/// The rows that the programs in `folder` can run.
pub(super) fn rows(sh: &Shell, folder: &Path) -> Result<Vec<Row>> {
    let program: PathBuf = build::program(folder, "pool-bench");
    Ok(serde_json::from_str(&cmd!(sh, "{program} list").read()?)?)
}

pub(super) fn is_java(contender: &str) -> bool {
    contender.starts_with("java-")
}

/// A child process that is killed when dropped.
pub(super) struct Process {
    name: String,
    child: Child,
    lines: Receiver<String>,
}

impl Process {
    /// Starts a contender from the programs in `folder`, and warms it up if the row asks for that.
    pub(super) fn contender(folder: &Path, row: &Row, contender: &str) -> Result<Process> {
        let mut command: Command = if is_java(contender) {
            let mut java: Command = staged("java".as_ref(), row.stage)?;
            // A heap that has reached its size, as a long-running service's has. The collector is
            // the one that the JVM picks, as its tuning guide advises.
            java.args(["-Xms1g", "-Xmn768m", "-XX:+AlwaysPreTouch", "-cp"])
                .arg(folder);
            for (field, value) in &row.job {
                let value: String = value.as_str().map_or_else(|| value.to_string(), Into::into);
                java.arg(format!("-D{field}={value}"));
            }
            java.arg(format!("-Dcontender={contender}")).arg("Bench");
            java
        } else {
            let mut rust: Command = staged(&build::program(folder, "pool-bench"), row.stage)?;
            rust.args(["serve", contender, &serde_json::to_string(&row.job)?]);
            rust
        };
        let mut process: Process =
            Process::start(format!("{contender} at {}", row.name), &mut command)?;
        if row.stage != Stage::Fresh {
            process.round()?;
        }
        Ok(process)
    }

    /// Starts a process that keeps one core busy.
    pub(super) fn neighbour(folder: &Path) -> Result<Process> {
        let mut command: Command = Command::new(build::program(folder, "pool-bench"));
        Process::start("the busy neighbour".into(), command.arg("spin"))
    }

    pub(super) fn round(&mut self) -> Result<Sample> {
        let name: &str = &self.name;
        // Lets the previous contender's workers go to sleep.
        thread::sleep(Duration::from_millis(2));
        writeln!(self.child.stdin.as_ref().expect("it is piped"))
            .with_context(|| format!("{name} has ended"))?;
        match self.lines.recv_timeout(PATIENCE) {
            Ok(line) => {
                serde_json::from_str(&line).with_context(|| format!("{name} said {line:?}"))
            }
            Err(RecvTimeoutError::Timeout) => bail!("{name} did not end a round in {PATIENCE:?}"),
            Err(RecvTimeoutError::Disconnected) => bail!("{name} failed: {}", self.child.wait()?),
        }
    }

    fn start(name: String, command: &mut Command) -> Result<Process> {
        let mut child: Child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .with_context(|| format!("cannot start {:?} for {name}", command.get_program()))?;
        let output = BufReader::new(child.stdout.take().expect("it is piped"));
        let (sender, lines) = mpsc::channel();
        thread::spawn(move || {
            output
                .lines()
                .map_while(Result::ok)
                .try_for_each(|line| sender.send(line))
        });
        Ok(Process { name, child, lines })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Either call fails only if the process has already gone.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn staged(program: &Path, stage: Stage) -> Result<Command> {
    if stage != Stage::OneCpu {
        return Ok(Command::new(program));
    }
    // A container may not have CPU 0.
    let status: String = fs::read_to_string("/proc/self/status")?;
    let cpu: &str = status
        .lines()
        .find_map(|line| {
            line.strip_prefix("Cpus_allowed_list:")?
                .trim()
                .split([',', '-'])
                .next()
        })
        .context("/proc/self/status lists no allowed CPU")?;
    let mut command: Command = Command::new("taskset");
    command.args(["-c", cpu]).arg(program);
    Ok(command)
}
