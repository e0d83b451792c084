//! Faults that the soak found, each pinned by a test that needs no luck.

use std::panic::{AssertUnwindSafe, catch_unwind};

use pool_testkit::{Probe, watchdog};

struct PanicsOnDrop;

impl Drop for PanicsOnDrop {
    fn drop(&mut self) {
        panic!("in a destructor");
    }
}

#[test]
fn invoke_all_drops_a_rejected_task_when_a_later_ones_destructor_panics() {
    let _watchdog = watchdog();
    let (pool, probe) = (pool_executors::fixed(1).unwrap(), Probe::new());
    pool.shutdown();
    let captures = [(probe.token(), None), (probe.token(), Some(PanicsOnDrop))];
    let tasks = captures.map(|captures| || drop(captures));
    assert!(catch_unwind(AssertUnwindSafe(|| pool.invoke_all(tasks))).is_err());
    assert_eq!(probe.counts(), (0, 2));
}

#[test]
fn invoke_any_drops_the_winner_when_a_losers_destructor_panics() {
    let _watchdog = watchdog();
    let (pool, probe) = (pool_executors::fixed(1).unwrap(), Probe::new());
    let tasks = [Err(PanicsOnDrop), Ok(probe.token())].map(|result| || result);
    assert!(catch_unwind(AssertUnwindSafe(|| pool.invoke_any(tasks))).is_err());
    assert_eq!(probe.counts(), (0, 1));
}
