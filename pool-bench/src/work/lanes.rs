//! The workload for tasks that run in order within each key.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use super::{Round, timed};
use crate::contender::Keyed;
use crate::job::Job;
use crate::tally;

/// Deals the tasks to the keys in turn.
pub(crate) fn prepare<L: Keyed>(job: Job) -> Round {
    let lanes: L = L::build(&job);
    // The task that each key must run next. A few keys get a cache line each.
    let stride: u64 = if job.keys < 1000 { 32 } else { 1 };
    let turns: &'static [AtomicU32] = Vec::leak((0..job.keys * stride).map(|_| 0.into()).collect());
    Box::new(move || {
        let turn = |key: u64| &turns[(key * stride) as usize];
        (0..job.keys).for_each(|key| turn(key).store(key as u32, Relaxed));
        timed(job.tasks, || {
            for (id, key) in (0..u32::try_from(job.tasks)?).zip((0..job.keys).cycle()) {
                let (turn, next) = (turn(key), id + job.keys as u32);
                lanes.execute(key, move || {
                    // A task out of turn spoils the sum of the ids, which fails the round.
                    let is_due: bool = turn.load(Relaxed) == id;
                    turn.store(next, Relaxed);
                    tally::done(u64::from(id) + u64::from(!is_due));
                });
            }
            Ok(())
        })
    })
}
