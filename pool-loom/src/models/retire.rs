//! An accepted task runs, although the last worker is leaving or the next cannot start.

use std::sync::Arc;

use pool_executors::__private::ext;
use pool_executors::{PoolBuilder, Reason, ThreadPool};

use super::shutdown;
use crate::tools::*;

models! {
    submit_against_last_time_out: 3,
    submit_against_core_time_out: 3,
    submit_against_zero_keep_alive: 3,
    resume_against_last_time_out: 3,
    submit_against_last_time_out_and_shutdown: 2,
    submit_against_last_time_out_with_no_more_threads: 3,
    two_first_submits: 2,
    two_first_submits_where_one_start_fails: 2,
}

fn submit_against_last_time_out() {
    submit_while_retiring(fixed(0));
}

fn submit_against_core_time_out() {
    submit_while_retiring(fixed(1).core_timeout(true));
}

fn submit_against_zero_keep_alive() {
    let (pool, gate) = busy(fixed(0).keep_alive(std::time::Duration::ZERO), 1);
    let probe: Probe = Probe::default();
    gate.count_down();
    pool.execute(probe.task()).unwrap();
    conclude();
    probe.assert(true, 1);
    assert_eq!(pool.stats().pool_size, 0);
}

fn resume_against_last_time_out() {
    let (pool, probe) = (asleep(fixed(0), 1), Probe::default());
    advance(TICK);
    ext::resume(&pool, probe.task(), ());
    conclude();
    probe.assert(true, 1);
}

fn submit_against_last_time_out_and_shutdown() {
    let pool: Arc<ThreadPool> = asleep(fixed(0), 1);
    advance(TICK);
    shutdown::race(&pool, shutdown::graceful);
}

fn submit_against_last_time_out_with_no_more_threads() {
    let pool: Arc<ThreadPool> = asleep(fixed(0).thread_factory(refusing(2..u64::MAX)), 1);
    let probe: Probe = Probe::default();
    advance(TICK);
    let is_accepted: bool = is_accepted(&pool, &probe);
    conclude();
    probe.assert(both_ways("accepted", is_accepted), 1);
}

fn two_first_submits() {
    assert_eq!(submit_twice(fixed(1)), 2);
}

fn two_first_submits_where_one_start_fails() {
    assert!(submit_twice(fixed(1).thread_factory(refusing(1..2))) >= 1);
}

pub(super) fn submit_while_retiring(builder: PoolBuilder) {
    let (pool, probe) = (asleep(builder, 1), Probe::default());
    advance(TICK);
    pool.execute(probe.task()).unwrap();
    conclude();
    probe.assert(true, 1);
    assert_eq!(pool.stats().largest_pool_size, 1);
    advance(TICK);
    settle();
    assert_eq!(pool.stats().pool_size, 0);
}

/// Returns how many of the two were accepted, and ran.
fn submit_twice(builder: PoolBuilder) -> usize {
    let shared: (Arc<ThreadPool>, Probe) = (cold(builder), Probe::default());
    let other = beside(&shared, |(pool, probe)| is_accepted(&pool, &probe));
    let mine: bool = is_accepted(&shared.0, &shared.1);
    let accepted: usize = usize::from(mine) + usize::from(other.outcome());
    shared.1.assert(accepted, 2);
    accepted
}

fn is_accepted(pool: &ThreadPool, probe: &Probe) -> bool {
    pool.execute(probe.task())
        .inspect_err(|rejected| assert_eq!(rejected.reason(), Reason::NoThread))
        .is_ok()
}
