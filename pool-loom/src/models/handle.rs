//! Completing, cancelling, joining, awaiting and dropping one task, against each other. Loom checks
//! that each access to the cell's contents, and its freeing, happens before the next.

use std::pin::pin;
use std::sync::Arc;

use pool_executors::{JoinError, Task, TaskHandle, ThreadPool, cancel};

use crate::tools::*;

models! {
    join_against_run: 4,
    join_against_panic: 4,
    join_against_discard: 4,
    new_waker_against_run: 4,
    dropped_handle_against_run: 4,
    dropped_future_against_run: 4,
    join_against_run_and_cancel: 2,
    await_against_run_and_cancel: 2,
    two_cancels_against_run: 2,
    wait_for_exit_against_run: 4,
    join_against_cancel_of_a_stuck_task: 4,
    cancel_against_sleep: 4,
    timed_join_against_run: 2,
    cancel_against_a_worker: 3,
    joining_worker_against_another_worker: 2,
    deadline_against_a_worker: 3,
}

/// Follows a task and the value that it returns.
#[derive(Default)]
struct Ledger {
    task: Probe,
    values: Count,
}

fn join_against_run() {
    let (ledger, handle, runner) = running();
    handle.join().unwrap();
    ledger.task.assert(true, 1);
    ledger.close(runner);
}

fn join_against_panic() {
    let (task, handle) = Task::with_handle(|| std::panic::resume_unwind(Box::new("planned")));
    start(|| task.run());
    let outcome: Result<(), JoinError> = handle.join();
    assert!(matches!(outcome, Err(JoinError::Panicked(it)) if it.message() == Some("planned")));
}

fn join_against_discard() {
    let probe: Probe = Probe::default();
    let (task, handle) = Task::with_handle(probe.task());
    start(|| drop(task));
    assert!(matches!(handle.join(), Err(JoinError::Discarded)));
    probe.assert(false, 1);
}

fn new_waker_against_run() {
    let (ledger, handle, runner) = running();
    let mut handle = pin!(handle);
    if both_ways("pending", poll_once(handle.as_mut()).0.is_pending()) {
        block_on(handle).unwrap();
    }
    ledger.close(runner);
}

fn dropped_handle_against_run() {
    let (ledger, handle, runner) = running();
    drop(handle);
    ledger.close(runner);
    ledger.task.assert(true, 1);
}

fn dropped_future_against_run() {
    let (ledger, handle, runner) = running();
    let is_pending: bool = poll_once(pin!(handle)).0.is_pending();
    both_ways("pending", is_pending);
    ledger.close(runner);
}

fn join_against_run_and_cancel() {
    finish_against_cancel(TaskHandle::join);
}

fn await_against_run_and_cancel() {
    finish_against_cancel(block_on);
}

fn two_cancels_against_run() {
    let (ledger, handle, runner) = running();
    let other = beside(&handle.canceller(), |it| it.cancel());
    let cancels: usize = usize::from(handle.cancel()) + usize::from(other.outcome());
    assert_eq!(cancels + usize::from(handle.join().is_ok()), 1);
    ledger.close(runner);
}

fn wait_for_exit_against_run() {
    let (ledger, mut handle, runner) = running();
    both_ways("cancelled", handle.cancel());
    handle.wait_for_exit().unwrap();
    assert_eq!(ledger.task.drops.get(), 1);
    drop(handle);
    ledger.close(runner);
}

fn join_against_cancel_of_a_stuck_task() {
    let gate: Latch = Latch::new(1);
    let (task, handle) = Task::with_handle(gate.waiting());
    prepare(|| start(|| task.run()));
    beside(&handle.canceller(), |it| it.cancel());
    assert!(matches!(handle.join(), Err(JoinError::Cancelled)));
    conclude();
    gate.count_down();
}

fn cancel_against_sleep() {
    let probe: Probe = Probe::default();
    let (task, mut handle) = Task::with_handle(probe.around(|| cancel::sleep(TICK)));
    start(|| task.run());
    assert!(handle.cancel());
    handle.wait_for_exit().unwrap();
    probe.assert(both_ways("started", probe.runs.get() > 0), 1);
}

fn timed_join_against_run() {
    let (ledger, handle, runner) = running();
    start(|| advance(TICK));
    let outcome = handle.join_timeout(TICK);
    both_ways("timed out", outcome.is_err());
    outcome.unwrap_or_else(TaskHandle::join).unwrap();
    ledger.close(runner);
}

fn cancel_against_a_worker() {
    let ((pool, gate), probe) = (busy(fixed(1), 1), Probe::default());
    let handle = prepare(|| pool.submit(probe.task()).unwrap());
    gate.count_down();
    assert_eq!(
        both_ways("cancelled", handle.cancel()),
        handle.join().is_err()
    );
    conclude();
    probe.assert(both_ways("started", probe.runs.get() > 0), 1);
    assert_eq!(pool.stats().queued, 0);
}

fn joining_worker_against_another_worker() {
    let (pool, probe): (Arc<ThreadPool>, Probe) = (asleep(fixed(2), 2), Probe::default());
    let (handle, child) = (pool.handle(), probe.around(|| 7));
    let parent = pool.submit(move || handle.submit(child).unwrap().join().unwrap());
    conclude();
    assert_eq!(parent.unwrap().join().unwrap(), 7);
    probe.assert(true, 1);
}

fn deadline_against_a_worker() {
    let ((pool, gate), probe) = (busy(fixed(1), 1), Probe::default());
    let task = probe.around(|| cancel::sleep(TICK * 100));
    let handle = prepare(|| pool.task().timeout(TICK).submit(task).unwrap());
    gate.count_down();
    advance(TICK);
    conclude();
    let outcome = handle.join();
    assert!(matches!(outcome, Ok(Err(_)) | Err(JoinError::Expired)));
    probe.assert(both_ways("started", outcome.is_ok()), 1);
}

fn finish_against_cancel(finish: fn(TaskHandle<OnDrop>) -> Result<OnDrop, JoinError>) {
    let (ledger, handle, runner) = running();
    let other = beside(&handle.canceller(), |it| it.cancel());
    let error: Option<JoinError> = finish(handle).err();
    match both_ways("cancelled", other.outcome()) {
        true => assert!(matches!(error, Some(JoinError::Cancelled))),
        false => assert!(error.is_none()),
    }
    ledger.close(runner);
}

/// A task that another thread is about to run.
fn running() -> (Ledger, TaskHandle<OnDrop>, Other<()>) {
    let ledger: Ledger = Ledger::default();
    let values: Count = ledger.values.clone();
    let (task, handle) = Task::with_handle(ledger.task.around(move || values.on_drop()));
    (ledger, handle, beside(&(), |()| task.run()))
}

impl Ledger {
    /// The closure was dropped once, and so was the value if there was one.
    #[track_caller]
    fn close(&self, runner: Other<()>) {
        runner.outcome();
        assert!(self.values.get() <= 1);
        self.task.assert(self.values.get(), 1);
    }
}
