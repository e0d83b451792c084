//! No borrow is used after its scope, whatever becomes of the tickets. What is borrowed is freed as
//! soon as the scope returns.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};
use std::{mem, thread};

use pool_executors::queues::SynchronousQueue;
use pool_executors::{Decision, JoinError, Saturation, Task, ThreadPool, fixed};
use pool_testkit::{Latch, watchdog};

use crate::{Bomb, ROUNDS, explode};

/// Writes through its borrow when dropped, whether or not its task ran.
struct Mark<'a>(&'a mut u32);

impl Drop for Mark<'_> {
    fn drop(&mut self) {
        *self.0 += 1;
    }
}

/// Lends `count` numbers to `lend`, and checks that each was marked once before it returned.
fn with_marks(count: usize, lend: impl for<'a> FnOnce(Vec<Mark<'a>>)) {
    let mut numbers = vec![0; count];
    lend(numbers.iter_mut().map(Mark).collect());
    assert_eq!(numbers, vec![1; count]);
}

#[test]
fn writes_from_nested_tasks_are_seen_after_the_scope() {
    let _watch = watchdog();
    let pool = fixed(3).unwrap();
    for count in [1, 32, 63, 64, 65, 200] {
        with_marks(count, |marks| {
            let outcome = pool.scope(|scope| {
                for mark in marks {
                    scope.spawn(|| scope.spawn(|| drop(mark)));
                }
            });
            outcome.unwrap();
        });
    }
}

#[test]
fn a_panic_in_the_body_a_task_or_a_destructor_still_waits() {
    let _watch = watchdog();
    let pool = fixed(2).unwrap();
    with_marks(100, |marks| {
        let scope = || {
            pool.scope(|scope| {
                for bomb in marks.into_iter().map(Bomb) {
                    scope.spawn(|| drop(bomb));
                }
                explode();
            })
        };
        assert!(catch_unwind(AssertUnwindSafe(scope)).is_err());
    });
}

#[test]
fn cancelled_and_unjoined_tasks_let_go_of_borrowed_results() {
    let _watch = watchdog();
    let pool = fixed(2).unwrap();
    with_marks(ROUNDS, |marks| {
        let outcome = pool.scope(|scope| {
            for (index, mark) in marks.into_iter().enumerate() {
                let handle = scope.submit(|| mark).unwrap();
                if index % 2 == 0 {
                    handle.cancel();
                }
            }
        });
        outcome.unwrap();
    });
}

#[test]
fn shutdown_now_races_a_scope() {
    let _watch = watchdog();
    for _ in 0..ROUNDS / 4 {
        let pool = fixed(2).unwrap();
        thread::scope(|threads| {
            with_marks(70, |marks| {
                let _ = pool.scope(|scope| {
                    threads.spawn(|| assert!(pool.shutdown_now().is_empty()));
                    marks.into_iter().for_each(|it| scope.spawn(|| drop(it)));
                });
            });
        });
    }
}

#[test]
fn a_rejected_ticket_that_leaves_the_scope_does_nothing() {
    let _watch = watchdog();
    let pool = fixed(1).unwrap();
    pool.shutdown();
    let mut ticket = None;
    with_marks(1, |marks| {
        let rejected = pool.scope(|scope| scope.submit(|| drop(marks)).unwrap_err());
        ticket = Some(rejected.unwrap().into_task());
    });
    ticket.unwrap().run();
}

#[test]
fn tickets_that_a_policy_keeps_do_nothing_after_the_scope() {
    let _watch = watchdog();
    let (kept, gate) = (Arc::new(Mutex::new(Vec::new())), Latch::new(1));
    let (place, opened) = (kept.clone(), gate.clone());
    let keep = move |task: Task, _: &mut Saturation<'_>| {
        place.lock().unwrap().push(task);
        Decision::Taken
    };
    let builder = ThreadPool::builder(SynchronousQueue::new()).max_size(1);
    let pool = builder.policy(keep).build().unwrap();
    pool.execute(move || opened.wait()).unwrap();
    with_marks(100, |marks| {
        let outcome = pool.scope(|scope| {
            for (index, mark) in marks.into_iter().enumerate() {
                match index % 2 {
                    0 => scope.spawn(|| drop(mark)),
                    _ => drop(scope.submit(|| mark).unwrap()),
                }
            }
            pool.shutdown();
            gate.count_down();
        });
        assert!(matches!(outcome, Err(JoinError::ShutDown)));
    });
    let mut tickets: Vec<Task> = mem::take(&mut kept.lock().unwrap());
    assert_eq!(tickets.len(), 100);
    tickets.drain(..50).for_each(Task::run);
}
