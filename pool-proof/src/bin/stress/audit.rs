//! Checks the ledger of a terminated pool, task by task and then against the pool's own figures.

use std::fmt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use pool_executors::{RunState, Stats};

use crate::faults::{Calls, PolicyKind};
use crate::ledger::Mark::*;
use crate::ledger::{self, Entry, Mark};
use crate::plan::Plan;
use crate::round::Round;
use crate::watch::ensure;

/// Eight times the largest max size.
const MOST_THREADS: u64 = 512;

/// What a handle can say.
const ANSWERS: &[Mark] = &[
    SaidValue,
    SaidPanicked,
    SaidCancelled,
    SaidDiscarded,
    SaidShutDown,
    SaidExpired,
];

/// Counts over rounds. The fates, from `ran` to `abandoned`, add up to `tasks`.
#[derive(Clone, Copy, Default)]
pub(crate) struct Totals {
    rounds: u64,
    tasks: u64,
    pub(crate) ran: u64,
    refused: u64,
    discarded: u64,
    cancelled: u64,
    expired: u64,
    shut_down: u64,
    given_up: u64,
    abandoned: u64,
    panicked: u64,
    threads: u64,
    most_threads: u64,
    failed_starts: u64,
}

pub(crate) fn check(round: &Round, totals: &mut Totals) {
    let before: Totals = *totals;
    let mut first_discarded: Option<Entry> = None;
    for entry in ledger::entries() {
        if let Some(problem) = problem_with(entry, &round.plan) {
            crate::watch::fail!("{entry} {problem}");
        }
        totals.tasks += 1;
        totals.panicked += u64::from(entry.has(Ran) && !entry.has(Finished));
        *if entry.has(Ran) {
            &mut totals.ran
        } else if entry.has(Refused) {
            &mut totals.refused
        } else if entry.has(InBatch) {
            &mut totals.given_up
        } else if entry.has(Abandoned) {
            &mut totals.abandoned
        } else if entry.has(CancelWon) {
            &mut totals.cancelled
        } else if entry.has(Recovered) || entry.has(SaidShutDown) {
            &mut totals.shut_down
        } else if entry.has(MayExpire) && !entry.has(SaidDiscarded) {
            &mut totals.expired
        } else if entry.has(Unread) && round.plan.stops() {
            // Its handle was still there at `shutdown_now`, and then no one read it.
            &mut totals.shut_down
        } else {
            first_discarded.get_or_insert(entry);
            &mut totals.discarded
        } += 1;
    }

    let stats: Stats = round.pool.stats();
    let discarded: u64 = totals.discarded - before.discarded;
    if let Some(entry) = first_discarded {
        ensure!(
            discarded <= stats.discarded,
            "{discarded} accepted tasks never ran, such as {entry}, and policies discarded {}",
            stats.discarded
        );
    }
    ensure!(
        stats.discarded == 0 || round.plan.may_use(PolicyKind::discards),
        "a policy that never discards did"
    );
    // A task on its caller is not counted as completed, and may have expired on its way there.
    let allowance = |counted: u64| counted..=counted + stats.ran_on_caller;
    let ran: u64 = totals.ran - before.ran + round.calls().uncounted_runs.load(Relaxed);
    ensure!(allowance(stats.completed).contains(&ran), "{ran} tasks ran");
    let panicked: u64 = totals.panicked - before.panicked;
    ensure!(
        allowance(stats.panicked).contains(&panicked),
        "{panicked} tasks panicked"
    );
    let refused: u64 = totals.refused - before.refused;
    // Batches try again, or keep a rejection to themselves.
    let is_exact: bool = !round.plan.has_batches();
    ensure!(
        refused == stats.rejected || (refused < stats.rejected && !is_exact),
        "{refused} tasks were refused"
    );
    check_end(round, &stats);
    totals.rounds += 1;
    totals.threads += round.calls().on_start.load(Relaxed);
    totals.most_threads = (totals.most_threads).max(round.calls().most_threads.load(Relaxed));
    totals.failed_starts += round.calls().failed_starts.load(Relaxed);
}

fn problem_with(entry: Entry, plan: &Plan) -> Option<&'static str> {
    let has = |mark: Mark| entry.has(mark);
    let fates: usize = entry.count(&[Ran, Recovered, SaidDiscarded, SaidShutDown, SaidExpired]);
    let has_answer: bool = entry.count(ANSWERS) > 0;
    Some(if !has(Dropped) {
        "was never dropped"
    } else if entry.count(&[Accepted, Refused, Abandoned]) != 1 && !has(InBatch) {
        "is still being submitted"
    } else if fates > 1 || entry.count(ANSWERS) > 1 {
        "met two fates"
    } else if has(Refused) && has(Ran) {
        "was refused, and ran"
    } else if has(Refused) && !has(Recovered) && !has(MayExpire) {
        "was refused, and not given back"
    } else if has(Accepted)
        && (has(Recovered) || has(SaidShutDown))
        && !plan.stops()
        && !has(MayBeSwept)
    {
        "was shut down without shutdown_now"
    } else if has(ValueMade) != has(ValueDropped) {
        "returned a value that was never dropped"
    } else if has(SaidValue) && !has(Finished) {
        "gave a value without finishing"
    } else if has(SaidPanicked) && (!has(Ran) || has(Finished)) {
        "did not panic"
    } else if has_answer && has(CancelWon) != has(SaidCancelled) {
        "has a handle that disagrees with cancel"
    } else if has(SaidExpired) && !has(MayExpire) {
        "expired before its deadline"
    } else if has(Signalled) && !has(CancelWon) && !has(MayExpire) && !plan.stops() {
        "got another task's cancel signal"
    } else {
        return None;
    })
}

fn check_end(round: &Round, stats: &Stats) {
    let is_empty: bool =
        stats.pool_size + stats.overflow_threads + stats.active + stats.queued == 0;
    ensure!(
        stats.state == RunState::Terminated && is_empty,
        "the pool is not empty"
    );
    let largest_max: usize = round.largest_max.load(Relaxed);
    ensure!(
        stats.largest_pool_size <= largest_max,
        "the pool outgrew its max size"
    );

    let calls: &Calls = round.calls();
    // Threads that have retired take a moment to go, so there is no exact bound.
    let most_threads: u64 = calls.most_threads.load(Relaxed);
    ensure!(
        most_threads <= MOST_THREADS,
        "{most_threads} threads were alive at once"
    );
    let all_are = |count: u64, of: &[&AtomicU64]| of.iter().all(|it| it.load(Relaxed) == count);
    ensure!(
        all_are(calls.on_start.load(Relaxed), &[&calls.on_stop, &calls.gone]),
        "a thread outlived termination"
    );
    ensure!(
        all_are(calls.entered.load(Relaxed), &[&calls.exited]),
        "a context was entered and not left"
    );
    ensure!(
        all_are(0, &[&calls.locals]),
        "a worker's state outlived termination"
    );
    let hooks_agree: bool = all_are(stats.completed, &[&calls.before, &calls.after])
        && all_are(stats.rejected, &[&calls.rejected])
        && all_are(1, &[&calls.terminated]);
    ensure!(
        hooks_agree || !round.plan.has_hooks,
        "a hook was not called once for each event"
    );
}

impl fmt::Display for Totals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "{} tasks on {} pools, each with one fate and one drop",
            self.tasks, self.rounds
        )?;
        let rows: [(u64, &str); 12] = [
            (self.ran, "ran"),
            (self.panicked, "  of which panicked"),
            (self.refused, "handed back"),
            (self.discarded, "discarded by a policy"),
            (self.cancelled, "cancelled before they ran"),
            (self.expired, "expired"),
            (self.shut_down, "taken out by a shutdown"),
            (self.given_up, "unrun in a scope, group or map"),
            (self.abandoned, "in a submit that panicked or was dropped"),
            (self.threads, "threads started and joined"),
            (self.most_threads, "  at most at once"),
            (self.failed_starts, "thread starts made to fail"),
        ];
        let lines: [String; 12] = rows.map(|(count, what)| format!("{count:>12}  {what}"));
        f.write_str(&lines.join("\n"))
    }
}
