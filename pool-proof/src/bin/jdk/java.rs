//! Talks to `java/Driver.java`.

use std::fmt::Write as _;
use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use anyhow::{Context, bail, ensure};
use pool_proof::{QueueKind, Setup, Step};

use crate::generate::Script;

pub(crate) struct Java {
    process: Child,
    input: ChildStdin,
    output: Lines<BufReader<ChildStdout>>,
}

/// Java's pool after a step, in the words that `View` prints.
#[derive(Debug)]
pub(crate) struct Seen {
    pub(crate) answer: String,
    pub(crate) figures: String,
    pub(crate) completed: u64,
    /// Cancelled futures that are counted in `completed`.
    pub(crate) husks: u64,
    /// Cancelled futures that the driver had to remove from the queue.
    pub(crate) removed: u64,
    pub(crate) tasks: Vec<String>,
}

impl Java {
    pub(crate) fn start() -> anyhow::Result<Self> {
        let mut process: Child = Command::new("java")
            .args(["-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"])
            .arg("--add-opens=java.base/java.util.concurrent=ALL-UNNAMED")
            .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/java/Driver.java"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .context("cannot run `java`; the comparison needs a JDK, 17 or later")?;
        Ok(Self {
            input: process.stdin.take().expect("it is piped"),
            output: BufReader::new(process.stdout.take().expect("it is piped")).lines(),
            process,
        })
    }

    pub(crate) fn play(&mut self, script: &Script) -> anyhow::Result<Vec<Seen>> {
        let mut text: String = describe(script.setup);
        for (step, _) in &script.steps {
            match *step {
                Step::Resize(core, max) => writeln!(text, "Resize {core} {max}"),
                step => writeln!(text, "{}", format!("{step:?}").replace(['(', ')'], " ")),
            }?;
        }
        self.input.write_all(text.as_bytes())?;
        (script.steps.iter())
            .map(|_| parse(&self.output.next().context("the Java driver has ended")??))
            .collect()
    }

    pub(crate) fn finish(mut self) -> anyhow::Result<()> {
        drop(self.input);
        ensure!(self.process.wait()?.success(), "the Java driver failed");
        Ok(())
    }
}

fn describe(setup: Setup) -> String {
    let queue: &str = match setup.queue {
        QueueKind::Linked(_) => "Linked",
        QueueKind::Array(_) => "Array",
        QueueKind::Synchronous => "Synchronous",
        QueueKind::Priority(_) => "Priority",
    };
    let capacity: usize = setup.queue.capacity().unwrap_or(i32::MAX as usize);
    let days: u8 = u8::from(setup.lingers);
    let Setup {
        core, max, policy, ..
    } = setup;
    format!("Pool {queue} {capacity} {core} {max} {days} {policy:?}\n")
}

fn parse(line: &str) -> anyhow::Result<Seen> {
    let fields: Vec<&str> = line.split('|').collect();
    let [answer, figures, completed, husks, removed, tasks] = fields[..] else {
        bail!("the Java driver said {line:?}");
    };
    Ok(Seen {
        answer: answer.into(),
        figures: figures.into(),
        completed: completed.parse()?,
        husks: husks.parse()?,
        removed: removed.parse()?,
        tasks: tasks.split_whitespace().map(String::from).collect(),
    })
}
