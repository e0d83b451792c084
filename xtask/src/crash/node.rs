//! The processes that get killed: pool-durable's `crash_node` example.

use std::{
    ffi::OsString,
    io::{BufRead, BufReader},
    path::PathBuf,
    process::{Child, ChildStdout, Command, ExitStatus, Stdio},
    sync::mpsc::{self, Receiver, RecvTimeoutError},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, bail, ensure};

use super::ledger::Event;

/// How long to wait for a node to do what is expected of it.
const PATIENCE: Duration = Duration::from_secs(120);

pub(super) struct Program {
    path: PathBuf,
    database: OsString,
}

/// A running process, and what it has reported.
pub(super) struct Node {
    child: Child,
    lines: Receiver<(Instant, String)>,
    events: Vec<Event>,
}

impl Program {
    pub(super) fn set_up(path: PathBuf, database: OsString) -> anyhow::Result<Self> {
        let program: Self = Self { path, database };
        program.spawn("set-up")?.finish()?;
        Ok(program)
    }

    pub(super) fn spawn(&self, role: &str) -> anyhow::Result<Node> {
        let mut child: Child = Command::new(&self.path)
            .arg(role)
            .env("CRASH_DATABASE", &self.database)
            .stdout(Stdio::piped())
            .spawn()
            .with_context(|| format!("starting {}", self.path.display()))?;
        let output: ChildStdout = child.stdout.take().context("no pipe")?;
        let (sender, lines) = mpsc::channel();
        thread::spawn(move || {
            let mut lines = BufReader::new(output).lines().map_while(Result::ok);
            lines.try_for_each(|line| sender.send((Instant::now(), line)))
        });
        Ok(Node {
            child,
            lines,
            events: Vec::new(),
        })
    }
}

impl Node {
    /// Passes over what has been reported so far, so that [`Self::wait_for`] sees only news.
    pub(super) fn catch_up(&mut self) -> anyhow::Result<()> {
        for (_, line) in self.lines.try_iter() {
            self.events.push(line.parse()?);
        }
        Ok(())
    }

    /// Reads up to the next `wanted` event, and returns when it was reported.
    pub(super) fn wait_for(&mut self, wanted: impl Fn(&Event) -> bool) -> anyhow::Result<Instant> {
        let called: Instant = Instant::now();
        loop {
            let at: Instant = self
                .read(called + PATIENCE)?
                .context("a node exited by itself")?;
            if self.events.last().is_some_and(&wanted) {
                return Ok(at);
            }
        }
    }

    /// Sends SIGKILL, and returns all that the node reported.
    pub(super) fn kill(mut self) -> anyhow::Result<Vec<Event>> {
        ensure!(self.child.try_wait()?.is_none(), "a node exited by itself");
        self.child.kill()?;
        self.read_to_end()
    }

    /// Waits for the node to succeed, and returns all that it reported.
    pub(super) fn finish(mut self) -> anyhow::Result<Vec<Event>> {
        let events: Vec<Event> = self.read_to_end()?;
        let status: ExitStatus = self.child.wait()?;
        ensure!(status.success(), "a node failed: {status}");
        Ok(events)
    }

    fn read_to_end(&mut self) -> anyhow::Result<Vec<Event>> {
        let deadline: Instant = Instant::now() + PATIENCE;
        while self.read(deadline)?.is_some() {}
        Ok(std::mem::take(&mut self.events))
    }

    /// Adds one event and returns its time, or `None` at the end of the output.
    fn read(&mut self, deadline: Instant) -> anyhow::Result<Option<Instant>> {
        match self
            .lines
            .recv_timeout(deadline.saturating_duration_since(Instant::now()))
        {
            Ok((at, line)) if at < deadline => {
                self.events.push(line.parse()?);
                Ok(Some(at))
            }
            Err(RecvTimeoutError::Disconnected) => Ok(None),
            _ => bail!("a node did not do what was expected within {PATIENCE:?}"),
        }
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
