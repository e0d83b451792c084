//! Calls that run many tasks: scopes, groups and `map`. They do not tell every task's fate, so each
//! is held to its own promises here, and the audit sees only that none ran twice or was kept.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use pool_executors::{JoinError, NoSuccess, TaskGroup};

use crate::faults;
use crate::job::{self, Act, Job, Value};
use crate::ledger::{Id, Mark};
use crate::ops::{self, Op, Origin};
use crate::round::Round;
use crate::watch::{ensure, fail};

pub(crate) const OPS: &[Op] = &[Op::Scope, Op::InvokeAll, Op::InvokeAny, Op::Map, Op::Group];

/// Some of the tasks are parents themselves, down to `depth` generations.
pub(crate) fn run(round: &Round, op: Op, origin: Origin, depth: u8) {
    let count: usize = fastrand::usize(..if depth == 0 { 12 } else { 4 });
    let act: Act = depth.checked_sub(1).map_or(Act::Nothing, Act::Parent);
    let jobs: Vec<Job> = (0..count).map(|_| Job::new(round, act)).collect();
    let ids: Vec<Id> = jobs.iter().map(|job| job.id).collect();
    if op == Op::Group {
        return group(round, origin, jobs);
    }
    ids.iter().for_each(|id| id.mark(Mark::InBatch));
    let limit: Duration = match fastrand::u32(..3) {
        0 => ops::a_moment(),
        _ => Duration::MAX,
    };
    faults::shielded(|| match op {
        Op::Scope => scope(round, jobs, &ids),
        Op::InvokeAll => invoke_all(round, origin, jobs, &ids, limit),
        Op::InvokeAny => invoke_any(round, jobs, &ids, limit),
        _ => map(round, origin, jobs, &ids),
    });
}

fn scope(round: &Round, jobs: Vec<Job>, ids: &[Id]) {
    let borrowed: &AtomicUsize = &AtomicUsize::new(0);
    let body = |job: Job| {
        move || {
            borrowed.fetch_add(1, Relaxed);
            job.work();
        }
    };
    // Tasks whose failure the scope has no need to report.
    let mut excused: Vec<Id> = Vec::new();
    let outcome: Option<Result<(), JoinError>> = faults::shielded(|| {
        round.pool.scope(|scope| {
            for job in jobs {
                let id: Id = job.id;
                match fastrand::u32(..6) {
                    0..3 => scope.spawn(body(job)),
                    3 => {
                        let relay: Job = Job::new(round, Act::Nothing);
                        relay.id.mark(Mark::InBatch);
                        scope.spawn(move || {
                            relay.work_around(|| scope.spawn(body(job)));
                        });
                    }
                    _ => match scope.submit(body(job)) {
                        Ok(handle) if fastrand::bool() => drop(handle),
                        Ok(handle) => {
                            let is_cancelled: bool = fastrand::bool() && handle.cancel();
                            let joined: Result<(), JoinError> = handle.join();
                            ensure!(
                                !(is_cancelled && joined.is_ok()),
                                "{} gave a value",
                                id.read()
                            );
                            excused.extend(joined.is_err().then_some(id));
                        }
                        Err(_) => excused.push(id),
                    },
                }
            }
        })
    });
    for id in ids {
        ensure!(
            id.read().has(Mark::Dropped),
            "{} outlived its scope",
            id.read()
        );
        let is_owed: bool = matches!(outcome, Some(Ok(()))) && !excused.contains(id);
        ensure!(
            !is_owed || id.read().has(Mark::Finished),
            "a scope hid the failure of {}",
            id.read()
        );
    }
    let ran: usize = ids.iter().filter(|id| id.read().has(Mark::Ran)).count();
    ensure!(
        borrowed.load(Relaxed) == ran,
        "a scope lost a write to what it lent"
    );
}

fn invoke_all(round: &Round, origin: Origin, jobs: Vec<Job>, ids: &[Id], limit: Duration) {
    let tasks = jobs.into_iter().map(|job| || job.run());
    let Ok(results) = round.pool.invoke_all_timeout(tasks, limit) else {
        return;
    };
    ensure!(
        results.len() == ids.len(),
        "invoke_all gave {} results",
        results.len()
    );
    for (id, result) in ids.iter().zip(results) {
        if limit != Duration::MAX && matches!(result, Err(JoinError::Cancelled)) {
            id.mark(Mark::CancelWon);
        }
        job::record_for(origin, *id, result);
    }
}

fn invoke_any(round: &Round, jobs: Vec<Job>, ids: &[Id], limit: Duration) {
    let succeeds = |id: Id| id.0.is_multiple_of(3);
    let tasks = jobs.into_iter().map(|job| {
        move || {
            let id: Id = job.id;
            job.work();
            if succeeds(id) { Ok(id) } else { Err(id) }
        }
    });
    let is_right: bool = match round.pool.invoke_any_timeout(tasks, limit) {
        Ok(id) => ids.contains(&id) && succeeds(id) && id.read().has(Mark::Finished),
        Err(NoSuccess::Empty) => ids.is_empty(),
        Err(NoSuccess::AllFailed(failures)) => failures.len() == ids.len(),
        Err(NoSuccess::TimedOut(_)) => limit != Duration::MAX,
        Err(NoSuccess::Rejected(_)) => true,
        Err(other) => fail!("invoke_any gave {other:?}"),
    };
    ensure!(is_right, "invoke_any gave a wrong answer for {ids:?}");
}

/// Sometimes stops early, which cancels the tasks in flight.
fn map(round: &Round, origin: Origin, jobs: Vec<Job>, ids: &[Id]) {
    let mut results = round.pool.map(jobs, Job::run).window(fastrand::usize(..6));
    for id in ids.iter().take(fastrand::usize(..24)) {
        match results.next() {
            Some(Err(JoinError::Rejected(rejected))) => {
                id.mark(Mark::Refused);
                job::recover(rejected.into_task());
            }
            Some(result) => job::record_for(origin, *id, result),
            None => fail!("map gave no result for {}", id.read()),
        }
    }
}

fn group(round: &Round, origin: Origin, jobs: Vec<Job>) {
    let mut group: TaskGroup<Value> = TaskGroup::new();
    let mut ids: Vec<Id> = Vec::new();
    for job in jobs {
        let id: Id = job.id;
        if let Some(handle) = ops::offer(round, origin, job, |job| round.pool.submit(|| job.run()))
        {
            ids.push(id);
            group.push(handle);
        }
    }
    while !group.is_empty() {
        let next: Option<(usize, Result<Value, JoinError>)> = match fastrand::u32(..3) {
            0 => group.join_next_timeout(ops::a_moment()),
            1 if origin == Origin::Submitter => {
                let polls: usize = [1, usize::MAX][fastrand::usize(..2)];
                round
                    .saboteur
                    .block_on(polls, group.join_next_async())
                    .flatten()
            }
            _ => group.join_next(),
        };
        if let Some((number, result)) = next {
            if matches!(result, Err(JoinError::Deadlock(_))) {
                ids[number].mark(Mark::CancelWon);
            }
            job::record_for(origin, ids[number], result);
        }
    }
}
