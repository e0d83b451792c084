//! Handles that end far from where they were made. Threads keep and pass on the memory of cells and
//! references to pools only in an ordinary build, so these say most under Memcheck.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::{Arc, mpsc};
use std::task::{Context, Wake, Waker};
use std::thread;

use pool_executors::{PoolHandle, Task, TaskHandle, fixed};
use pool_testkit::{Probe, Token, watchdog};

use crate::{Bomb, stuck};

/// More than the blocks that a thread keeps, so that cells of both kinds are made.
const TASKS: usize = if cfg!(miri) { 40 } else { 2500 };

type Handle = TaskHandle<(usize, Token)>;

fn submit(pool: &PoolHandle, probe: &Probe, number: usize) -> Handle {
    let token = probe.token();
    let task = move || {
        token.ran();
        (number, token)
    };
    pool.submit(task).unwrap()
}

/// Joins every other one, and drops the rest.
fn end(number: usize, handle: Handle) {
    if number.is_multiple_of(2) {
        assert_eq!(handle.join().unwrap().0, number);
    }
}

#[test]
fn handles_end_on_other_threads_while_their_cells_are_used_again() {
    let _watch = watchdog();
    let (pool, probe) = (fixed(2).unwrap(), Probe::new());
    thread::scope(|threads| {
        for backlog in [8, TASKS] {
            let ((sender, receiver), pool, probe) = (mpsc::sync_channel(backlog), &pool, &probe);
            threads.spawn(move || {
                for number in 0..TASKS {
                    sender.send((number, submit(pool, probe, number))).unwrap();
                }
            });
            threads.spawn(|| receiver.into_iter().for_each(|(at, it)| end(at, it)));
        }
    });
    drop(pool);
    assert_eq!(probe.counts(), (2 * TASKS, 2 * TASKS));
}

#[test]
fn handles_outlive_their_pool_and_their_submitter() {
    let _watch = watchdog();
    let probe = Probe::new();
    for round in 1..=3 {
        let make = || {
            let pool = fixed(1).unwrap();
            Vec::from_iter((0..TASKS).map(|number| submit(&pool, &probe, number)))
        };
        let handles = thread::scope(|threads| threads.spawn(make).join().unwrap());
        assert_eq!(probe.counts(), (round * TASKS, (round - 1) * TASKS));
        assert!(!handles[1].canceller().cancel());
        (0..).zip(handles).for_each(|(at, it)| end(at, it));
        assert_eq!(probe.counts(), (round * TASKS, round * TASKS));
    }
}

#[test]
fn a_task_that_its_pool_handed_back_can_be_cancelled_after_the_pool_has_gone() {
    let _watch = watchdog();
    let ((pool, gate), probe) = (stuck(), Probe::new());
    let canceller = submit(&pool, &probe, 0).canceller();
    let unrun = pool.shutdown_now();
    gate.count_down();
    drop(pool);
    assert_eq!((unrun.len(), probe.counts()), (1, (0, 0)));
    assert!(canceller.cancel());
    drop(canceller);
    unrun.into_iter().for_each(Task::run);
    assert_eq!(probe.counts(), (0, 1));
}

#[test]
fn a_thread_that_goes_from_pool_to_pool_cancels_in_the_right_one() {
    let _watch = watchdog();
    let (pools, probe) = ([stuck(), stuck()], Probe::new());
    let (mut made, mut left) = (0, Vec::new());
    // Batches that leave this thread with no, some and too many references to the last pool.
    for (turn, batch) in [1, 3, TASKS, 2, TASKS, TASKS, 1].into_iter().enumerate() {
        let pool = &pools[turn / 2 % 2].0;
        let handles = Vec::from_iter((0..batch).map(|number| submit(pool, &probe, number)));
        let cancelled = handles.into_iter().filter(TaskHandle::cancel).count();
        made += batch;
        left.push((batch - cancelled, pool.stats().queued));
        if turn == 3 {
            drop(Task::with_handle(|| ()));
        }
    }
    pools.iter().for_each(|(_, gate)| gate.count_down());
    assert_eq!(left, [(0, 0); 7]);
    assert_eq!(probe.counts(), (0, made));
}

#[test]
fn a_thread_local_destructor_can_end_handles_and_submit() {
    struct Last(PoolHandle, Probe, Vec<Handle>);

    impl Drop for Last {
        fn drop(&mut self) {
            self.2
                .extend((50..100).map(|it| submit(&self.0, &self.1, it)));
            (0..).zip(self.2.drain(..)).for_each(|(at, it)| end(at, it));
        }
    }

    thread_local!(static LAST: RefCell<Option<Last>> = const { RefCell::new(None) });

    let _watch = watchdog();
    let (pool, probe) = (fixed(1).unwrap(), Probe::new());
    // The order of first use decides whether the pool's own thread-locals are gone by then.
    for is_first in [true, false] {
        let (pool, probe) = (pool.handle(), probe.clone());
        let thread = thread::spawn(move || {
            if is_first {
                LAST.set(None);
            }
            (0..50).for_each(|number| end(number, submit(&pool, &probe, number)));
            let handles = Vec::from_iter((0..50).map(|number| submit(&pool, &probe, number)));
            pool.wait_idle();
            LAST.set(Some(Last(pool, probe, handles)));
        });
        thread.join().unwrap();
    }
    drop(pool);
    assert_eq!(probe.counts(), (300, 300));
}

#[test]
fn a_results_destructor_can_end_other_handles_and_submit() {
    struct Link(PoolHandle, Probe, Option<TaskHandle<Link>>);

    impl Drop for Link {
        fn drop(&mut self) {
            drop(self.2.take());
            end(0, submit(&self.0, &self.1, 0));
        }
    }

    let _watch = watchdog();
    let (pool, probe) = (fixed(1).unwrap(), Probe::new());
    let chain = (0..40).fold(None, |next, _| {
        let link = Link(pool.handle(), probe.clone(), next);
        pool.submit(|| link).ok()
    });
    pool.wait_idle();
    drop(chain);
    assert_eq!(probe.counts(), (40, 40));
}

#[test]
fn a_waker_whose_destructor_panics_is_dropped_once_and_so_is_the_task() {
    struct Armed(#[expect(dead_code, reason = "it is here to be dropped")] Bomb<Token>);

    impl Wake for Armed {
        fn wake(self: Arc<Self>) {}
    }

    let _watch = watchdog();
    for is_joined in [false, true] {
        let ((pool, gate), probe) = (stuck(), Probe::new());
        let mut handle = submit(&pool, &probe, 0);
        let waker = Waker::from(Arc::new(Armed(Bomb(probe.token()))));
        let poll = Pin::new(&mut handle).poll(&mut Context::from_waker(&waker));
        assert!(poll.is_pending());
        drop(waker);
        if is_joined {
            gate.count_down();
            pool.wait_idle();
            assert!(handle.join().is_ok());
        } else {
            let dropped = catch_unwind(AssertUnwindSafe(|| drop(handle)));
            gate.count_down();
            assert!(dropped.is_err());
        }
        drop(pool);
        assert_eq!(probe.counts(), (1, 2));
    }
}
