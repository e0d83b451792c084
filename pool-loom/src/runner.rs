//! Runs each model in a process of its own, which the first panic ends. Unwinding would not do: the
//! pool contains panics, and loom cannot unwind a thread that is switched out.
//!
//! Arguments: `[--short] [--list] [--preemptions=N] [--stale-reads=N] [FILTER]...`

use std::collections::BTreeMap;
use std::num::NonZero;
use std::process::{Command, ExitCode, Output};
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::Instant;
use std::{env, panic, process, thread};

use pool_core::__private::sync::control::{self, Bounds};

use crate::models;

/// One race, and how far the short run follows it.
pub(crate) struct Model {
    pub(crate) name: &'static str,
    pub(crate) run: fn(),
    pub(crate) preemptions: usize,
}

/// The deep run adds preemptions until a model has this many executions. Each multiplies them by
/// up to forty.
const DEEP_ENOUGH: u64 = 2_000;

static EXECUTIONS: AtomicU64 = AtomicU64::new(0);
/// Whether each question has been answered no, and yes.
static ANSWERS: Mutex<BTreeMap<&str, [bool; 2]>> = Mutex::new(BTreeMap::new());

/// Returns `answer`. The model fails unless its executions give both answers, so one whose race has
/// quietly become a foregone conclusion does not go on passing.
pub(crate) fn both_ways(question: &'static str, answer: bool) -> bool {
    ANSWERS.lock().unwrap().entry(question).or_default()[usize::from(answer)] = true;
    answer
}

pub(crate) fn main() -> ExitCode {
    let (flags, filters): (Vec<String>, Vec<String>) =
        env::args().skip(1).partition(|it| it.starts_with("--"));
    let mut chosen: Vec<Model> = models::all();
    if let Some(name) = value_of(&flags, "--only=") {
        let model: Option<&Model> = chosen.iter().find(|model| model.name == name);
        check(model.expect("the parent named a model"), &flags);
        return ExitCode::SUCCESS;
    }
    chosen.retain(|it| filters.is_empty() || filters.iter().any(|part| it.name.contains(part)));
    if chosen.is_empty() {
        eprintln!("no model's name contains any of {filters:?}; --list shows the names");
        return ExitCode::FAILURE;
    }
    if flags.iter().any(|flag| flag == "--list") {
        chosen.iter().for_each(|model| println!("{}", model.name));
        return ExitCode::SUCCESS;
    }
    let start: Instant = Instant::now();
    let (next, failed): (AtomicUsize, AtomicUsize) = Default::default();
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, NonZero::get) {
            scope.spawn(|| {
                while let Some(model) = chosen.get(next.fetch_add(1, Relaxed)) {
                    failed.fetch_add(usize::from(!check_apart(model, &flags)), Relaxed);
                }
            });
        }
    });
    let failed: usize = failed.into_inner();
    let (passed, seconds): (usize, f64) = (chosen.len() - failed, start.elapsed().as_secs_f64());
    println!("{passed} models passed and {failed} failed in {seconds:.1} s");
    ExitCode::from(u8::from(failed > 0))
}

fn check_apart(model: &Model, flags: &[String]) -> bool {
    let start: Instant = Instant::now();
    let output: Output = env::current_exe()
        .and_then(|program| {
            let only: String = format!("--only={}", model.name);
            Command::new(program).args(flags).arg(only).output()
        })
        .expect("this program can start itself");
    let [said, account] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    let (name, seconds): (&str, f64) = (model.name, start.elapsed().as_secs_f64());
    match output.status.success() {
        true => println!("ok      {name}: {}, {seconds:.1} s", said.trim()),
        false => println!(
            "{account}FAILED  {name}: {} ({})",
            said.trim(),
            output.status
        ),
    }
    output.status.success()
}

fn check(model: &Model, flags: &[String]) {
    let number = |flag| value_of(flags, flag).map(|it| it.parse().expect("a bound is a number"));
    let is_deep: bool = !flags.iter().any(|flag| flag == "--short");
    let preemptions: Option<usize> = number("--preemptions=");
    let mut bounds: Bounds = Bounds {
        preemptions: preemptions.unwrap_or(model.preemptions),
        stale_reads: number("--stale-reads=").unwrap_or(if is_deep { 2 } else { 1 }),
    };
    panic::set_hook(Box::new(|panic| {
        eprint!("{}", control::account());
        let reason: String = panic.to_string().replace('\n', " ");
        println!("execution {} {reason}", EXECUTIONS.load(Relaxed));
        process::exit(1);
    }));
    let (mut before, mut executions): (u64, u64) = (0, explore(model.run, bounds));
    // A count that has stopped growing means that the bound no longer cuts anything off.
    while is_deep && preemptions.is_none() && before < executions && executions < DEEP_ENOUGH {
        bounds.preemptions += 1;
        (before, executions) = (executions, explore(model.run, bounds));
    }
    for (question, seen) in ANSWERS.lock().unwrap().iter() {
        assert!(seen[0] == seen[1], "\"{question}\" was always {}", seen[1]);
    }
    let (preemptions, stale_reads): (usize, usize) = (bounds.preemptions, bounds.stale_reads);
    println!("{executions} executions (preemptions {preemptions}, stale reads {stale_reads})");
}

/// Returns the number of executions.
fn explore(run: fn(), bounds: Bounds) -> u64 {
    EXECUTIONS.store(0, Relaxed);
    control::explore(bounds, move || {
        EXECUTIONS.fetch_add(1, Relaxed);
        run();
    });
    EXECUTIONS.load(Relaxed)
}

fn value_of<'a>(flags: &'a [String], prefix: &str) -> Option<&'a str> {
    flags.iter().find_map(|flag| flag.strip_prefix(prefix))
}
