//! Other processes on the same queue: this test binary again, in one of a few roles.

use std::{
    env,
    io::{self, BufRead, BufReader, Lines},
    process::{self, ChildStdout, Command, Stdio},
};

use pool_durable::{Context, Failure, Kind, Queue, State};

use super::{NUMBER, Place, count, eventually, ms, number, place, pool, runner, submit};

/// The payload that aborts its process.
pub(crate) const POISON: u32 = 666;
/// The payload whose run waits for the parent to close the child's input.
pub(crate) const HOLD: u32 = 777;

pub(crate) struct Child {
    process: process::Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Child {
    pub(crate) fn start(place: &Place, role: &str) -> Self {
        Self::start_under(&["env"], place, role)
    }

    /// `wrapper` is a command that runs its last arguments.
    pub(crate) fn start_under(wrapper: &[&str], place: &Place, role: &str) -> Self {
        let mut process = Command::new(wrapper[0])
            .args(&wrapper[1..])
            .arg(env::current_exe().unwrap())
            .args([
                "--ignored",
                "--exact",
                "--nocapture",
                "--quiet",
                "support::child::main",
            ])
            .envs([("CHILD_ROLE", role), ("CHILD_DATABASE", &place.address)])
            .current_dir(&place.folder)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let lines = BufReader::new(process.stdout.take().unwrap()).lines();
        Self { process, lines }
    }

    /// The next line that the role printed, or `None` once the process is gone.
    pub(crate) fn next(&mut self) -> Option<String> {
        self.lines
            .find_map(|line| Some(line.unwrap().strip_prefix("> ")?.to_owned()))
    }

    #[track_caller]
    pub(crate) fn expect(&mut self, line: &str) {
        assert_eq!(self.next().as_deref(), Some(line));
    }

    #[cfg(feature = "postgres")]
    pub(crate) fn signal(&self, signal: &str) {
        let kill = format!("kill -{signal} {}", self.process.id());
        assert!(
            Command::new("sh")
                .args(["-c", &kill])
                .status()
                .unwrap()
                .success()
        );
    }

    /// Closes its input, and returns its other lines and whether it succeeded.
    pub(crate) fn finish(mut self) -> (Vec<String>, bool) {
        drop(self.process.stdin.take());
        let lines = std::iter::from_fn(|| self.next()).collect();
        (lines, self.process.wait().unwrap().success())
    }
}

/// SIGKILL.
impl Drop for Child {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

#[test]
#[ignore = "not a test: other tests run it as a child process"]
fn main() {
    let (Ok(role), Ok(address)) = (env::var("CHILD_ROLE"), env::var("CHILD_DATABASE")) else {
        return;
    };
    let queue = Queue::open(place::database(&address)).unwrap();
    let pool = pool(4);
    let start = |lease| {
        runner(&queue, &pool)
            .name("worker")
            .lease(lease)
            .handler(NUMBER, run)
            .start()
            .unwrap()
    };
    match role.as_str() {
        "serve" | "serve-on-short-lease" => {
            let runner = start(ms(if role == "serve" { 60_000 } else { 500 }));
            await_parent();
            runner.shutdown().unwrap();
        }
        "drain" => {
            let _runner = start(ms(1_000));
            eventually(|| {
                queue
                    .counts()
                    .unwrap()
                    .iter()
                    .all(|(state, &n)| state.is_finished() || n == 0)
            });
        }
        "submit-and-die" => {
            submit(&queue, number(5));
            process::abort();
        }
        "fill" => {
            let task = Kind::new("text").task(&"x".repeat(10_000)).unwrap();
            let error = std::iter::repeat_with(|| queue.submit(task.clone()))
                .enumerate()
                .find_map(|(n, it)| Some((n, it.err()?)));
            let (acknowledged, error) = error.unwrap();
            assert_eq!(count(&queue, State::Ready), acknowledged as u64);
            println!("> {acknowledged}\n> {error}");
        }
        _ => panic!("no role {role}"),
    }
}

fn run(payload: u32, _: &Context) -> Result<&'static str, Failure> {
    println!("> {payload}");
    match payload {
        POISON => process::abort(),
        HOLD => await_parent(),
        _ => std::thread::sleep(ms(1)),
    }
    Ok("child")
}

fn await_parent() {
    io::copy(&mut io::stdin(), &mut io::sink()).unwrap();
}
