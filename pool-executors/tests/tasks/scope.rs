//! Scopes whose owner is not a worker.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Barrier, Mutex};
use std::{mem, thread};

use pool_executors::policies::{Block, CallerRuns, Discard, DiscardOldest};
use pool_executors::queues::SynchronousQueue;
use pool_executors::{
    Abort, Decision, Executor, Hooks, JoinError, Outcome, Reason, RejectionPolicy, Saturation,
    Scope, Task, TaskInfo, ThreadPool, builders,
};
use pool_testkit::{Latch, Probe, eventually};

use crate::support::*;

#[test]
fn tasks_change_borrowed_data_on_every_queue_and_policy() {
    let _test = begin();
    for pool in lossless_pools(2) {
        // Around the ends of the chunks that hold the closures.
        for len in [0, 1, 15, 16, 17, 80, 337] {
            let mut numbers = vec![0; len];
            let returned = pool.scope(|scope| {
                for (index, number) in numbers.iter_mut().enumerate() {
                    scope.spawn(move || *number += index);
                }
                len
            });
            assert_eq!(returned.unwrap(), len);
            assert!(numbers.into_iter().eq(0..len), "{}", pool.name());
        }
    }
}

#[test]
fn a_large_scope_fed_by_several_threads_runs_each_task_once() {
    let _test = begin();
    let (pool, mut runs) = (fixed(2), vec![0_u8; 30_000]);
    let outcome = pool.scope(|scope| {
        thread::scope(|threads| {
            for part in runs.chunks_mut(10_000) {
                threads.spawn(|| part.iter_mut().for_each(|it| scope.spawn(|| *it += 1)));
            }
        });
    });
    outcome.unwrap();
    assert!(runs.iter().all(|&count| count == 1));
}

#[test]
fn a_kept_ticket_cannot_run_a_later_task_in_its_slot() {
    let _test = begin();
    let (pool, probe) = (narrow(1).build().unwrap(), Probe::new());
    let outcome = pool.scope(|scope| {
        let _gate = gate(&pool);
        pool.execute(|| ()).unwrap();
        let revoked = (0..3000).map(|_| scope.submit(|| ()).unwrap_err().into_task());
        let revoked: Vec<_> = revoked.collect();
        let (policy, later) = keeper();
        pool.set_policy(policy);
        (0..3000).for_each(|_| scope.spawn(probe.task()));
        revoked.into_iter().for_each(Task::run);
        let early = probe.counts();
        later.lock().unwrap().drain(..).for_each(Task::run);
        early
    });
    assert_eq!((outcome.unwrap(), probe.counts()), ((0, 0), (3000, 3000)));
}

#[test]
fn it_waits_for_tasks_that_tasks_spawn() {
    fn tree<'scope>(scope: &'scope Scope<'scope, '_>, nodes: &'scope AtomicUsize, depth: u32) {
        nodes.fetch_add(1, SeqCst);
        for _ in 0..2 * depth.min(1) {
            scope.spawn(move || tree(scope, nodes, depth - 1));
        }
    }
    let _test = begin();
    for pool in lossless_pools(2) {
        let nodes = AtomicUsize::new(0);
        pool.scope(|scope| tree(scope, &nodes, 9)).unwrap();
        assert_eq!(nodes.into_inner(), 1023, "{}", pool.name());
    }
}

#[test]
fn it_waits_for_a_chain_with_one_task_alive_at_a_time() {
    fn chain<'scope>(scope: &'scope Scope<'scope, '_>, left: &'scope mut usize) {
        if *left > 0 {
            *left -= 1;
            scope.spawn(move || chain(scope, left));
        }
    }
    let _test = begin();
    let (pool, mut left) = (fixed(2), 2000);
    pool.scope(|scope| chain(scope, &mut left)).unwrap();
    assert_eq!(left, 0);
}

#[test]
fn tasks_that_wait_for_each_other_all_get_a_thread() {
    let _test = begin();
    for pool in [fixed(4), pool_executors::cached().unwrap()] {
        for _ in 0..50 {
            let (barrier, passed) = (Barrier::new(4), AtomicUsize::new(0));
            let meet = || {
                barrier.wait();
                passed.fetch_add(1, SeqCst);
            };
            pool.scope(|s| (0..4).for_each(|_| s.spawn(meet))).unwrap();
            assert_eq!(passed.into_inner(), 4);
        }
    }
}

#[test]
fn a_result_may_borrow() {
    let _test = begin();
    let text = String::from("first second");
    let word = fixed(1).scope(|scope| scope.submit(|| text.split(' ').nth(1))?.join());
    assert_eq!(word.unwrap().unwrap(), Some("second"));
}

#[test]
fn large_captures_run_once_and_are_dropped_once() {
    let _test = begin();
    let (probe, mut sum) = (Probe::new(), 0);
    let (token, numbers, total) = (probe.token(), [1_u64; 100], &mut sum);
    let task = move || {
        token.ran();
        *total = numbers.iter().sum();
    };
    fixed(1).scope(|scope| scope.spawn(task)).unwrap();
    assert_eq!((sum, probe.counts()), (100, (1, 1)));
}

#[test]
fn a_panic_is_the_scopes_error_and_stops_no_other_task() {
    let _test = begin();
    let (pool, probe) = (fixed(1), Probe::new());
    let outcome = pool.scope(|scope| {
        scope.spawn(|| blow_up("first"));
        scope.spawn(|| blow_up("second"));
        scope.spawn(probe.task());
    });
    assert_matches!(outcome, Err(JoinError::Panicked(it)) if it.message() == Some("first"));
    assert_eq!(probe.counts(), (1, 1));
    assert_eq!((pool.stats().completed, pool.stats().panicked), (3, 2));
}

#[test]
fn a_panic_reaches_the_handle_if_it_is_joined_and_else_the_scope() {
    let _test = begin();
    let pool = fixed(1);
    let joined = pool.scope(|scope| scope.submit(|| blow_up::<()>("joined"))?.join());
    assert_matches!(joined, Ok(Err(JoinError::Panicked(_))));
    let dropped = pool.scope(|scope| drop(scope.submit(|| blow_up::<()>("dropped"))));
    assert_matches!(dropped, Err(JoinError::Panicked(it)) if it.message() == Some("dropped"));
}

#[test]
fn a_panic_in_the_body_waits_for_the_tasks() {
    let _test = begin();
    let (pool, unwinding, probe) = (fixed(1), Latch::new(1), Probe::new());
    let caught = catch_unwind(AssertUnwindSafe(|| {
        pool.scope(|scope| {
            let _opens = Gate(unwinding.clone());
            scope.spawn(|| unwinding.wait());
            (0..1000).for_each(|_| scope.spawn(probe.task()));
            blow_up::<()>("body");
        })
    }));
    assert_eq!(probe.counts(), (1000, 1000));
    assert_eq!(caught.unwrap_err().downcast_ref(), Some(&"body"));
}

#[test]
fn it_waits_for_a_task_whose_handle_was_forgotten() {
    let _test = begin();
    let (pool, probe) = (fixed(1), Probe::new());
    let run = move |pool: &pool_executors::PoolHandle| {
        pool.scope(|scope| {
            (0..100).for_each(|_| mem::forget(scope.submit(probe.task()).unwrap()));
        })
        .unwrap();
        probe.counts()
    };
    assert_eq!(run.clone()(&pool), (100, 100));
    assert_eq!(on_worker(&pool, run), (200, 200));
}

#[test]
fn it_waits_for_the_body_and_the_result_of_a_cancelled_task() {
    let _test = begin();
    let (pool, started, probe) = (fixed(1), Latch::new(1), Probe::new());
    let outcome = pool.scope(|scope| {
        let running = scope.submit(|| {
            started.count_down();
            until_cancelled();
            thread::sleep(BRIEF);
            probe.token()
        });
        let (running, queued) = (running.unwrap(), scope.submit(probe.task()).unwrap());
        started.wait();
        assert!(!running.is_done() && queued.cancel() && queued.is_done());
        assert_eq!((probe.counts(), pool.stats().queued), ((0, 1), 0));
        assert!(running.cancel());
        assert_matches!(running.join(), Err(JoinError::Cancelled));
    });
    outcome.unwrap();
    assert_eq!(probe.counts(), (0, 2));
}

#[test]
fn a_rejected_task_is_dropped_at_once_and_its_ticket_does_nothing() {
    let _test = begin();
    let (pool, probe) = (narrow(1).build().unwrap(), Probe::new());
    let outcome = pool.scope(|scope| {
        let _gate = gate(&pool);
        scope.spawn(|| ());
        scope.spawn(probe.task());
        let ticket = scope.submit(probe.task()).unwrap_err().into_task();
        assert_eq!(probe.counts(), (0, 2));
        ticket.run();
    });
    let Err(JoinError::Rejected(rejected)) = outcome else {
        panic!("{outcome:?}")
    };
    assert_eq!(rejected.reason(), Reason::Full);
    assert_eq!(rejected.task().info().site().file(), file!());
    rejected.into_task().run();
    assert_eq!(probe.counts(), (0, 2));
}

#[test]
fn a_pool_that_is_shut_down_rejects_each_task() {
    let _test = begin();
    let (pool, probe) = (fixed(1), Probe::new());
    pool.shutdown();
    pool.scope(|_| ()).unwrap();
    let outcome = pool.scope(|scope| (0..200).for_each(|_| scope.spawn(probe.task())));
    assert_matches!(outcome, Err(JoinError::Rejected(it)) if it.reason() == Reason::ShutDown);
    assert_eq!(probe.counts(), (0, 200));
}

#[test]
fn a_discarded_task_is_the_scopes_error() {
    let _test = begin();
    for pool in [narrow(1).policy(Discard), narrow(1).policy(DiscardOldest)] {
        let (pool, probe) = (pool.build().unwrap(), Probe::new());
        let outcome = pool.scope(|scope| {
            let _gate = gate(&pool);
            (0..3).for_each(|_| scope.spawn(probe.task()));
        });
        assert_matches!(outcome, Err(JoinError::Discarded));
        assert_eq!(probe.counts(), (1, 3));
    }
}

#[test]
fn shutdown_now_revokes_the_queued_tasks_and_returns_none_of_them() {
    let _test = begin();
    let (pool, probe) = (fixed(1), Probe::new());
    let _gate = gate(&pool);
    let outcome = pool.scope(|scope| {
        (0..100).for_each(|_| scope.spawn(probe.task()));
        drop(scope.submit(probe.task()).unwrap());
        let handle = scope.submit(probe.task()).unwrap();
        assert!(pool.shutdown_now().is_empty());
        assert_matches!(handle.join(), Err(JoinError::ShutDown));
    });
    assert_matches!(outcome, Err(JoinError::ShutDown));
    assert_eq!(probe.counts(), (0, 102));
}

#[test]
fn termination_revokes_tickets_that_a_policy_keeps() {
    let _test = begin();
    for is_already_over in [false, true] {
        let ((policy, kept), probe) = (keeper(), Probe::new());
        let pool = narrow(1).policy(policy).build().unwrap();
        let gate = gate(&pool);
        pool.execute(|| ()).unwrap();
        let mut gate = Some(gate).filter(|_| !is_already_over);
        if is_already_over {
            pool.shutdown();
            assert!(pool.await_termination(pool_testkit::PATIENCE));
        }
        thread::scope(|threads| {
            threads.spawn(|| {
                eventually(|| kept.lock().unwrap().len() == 101);
                pool.shutdown();
                gate.take();
            });
            let outcome = pool.scope(|scope| {
                (0..100).for_each(|_| scope.spawn(probe.task()));
                drop(scope.submit(probe.task()).unwrap());
            });
            assert_matches!(outcome, Err(JoinError::ShutDown));
            assert_eq!(probe.counts(), (0, 101));
        });
        let mut tickets = kept.lock().unwrap();
        mem::forget(tickets.remove(0));
        drop(tickets.remove(0));
        tickets.drain(..).for_each(Task::run);
        assert_eq!(probe.counts(), (0, 101));
    }
}

#[test]
fn it_waits_for_a_task_that_a_policy_passed_to_another_pool() {
    let _test = begin();
    let other = fixed(1);
    let (thread, target) = (on_worker(&other, |_| here()), other.handle());
    let pass_on = move |task: Task, _: &mut Saturation<'_>| {
        target.execute_task(task).unwrap();
        Decision::Taken
    };
    let pool = ThreadPool::builder(SynchronousQueue::new()).core_size(1);
    let pool = pool.policy(pass_on).build().unwrap();
    let (_gate, mut ran_on) = (gate(&pool), None);
    pool.scope(|s| s.spawn(|| ran_on = Some(here()))).unwrap();
    assert_eq!(ran_on, Some(thread));
}

#[test]
fn panics_in_a_policy_and_in_a_destructor_leave_nothing_to_wait_for() {
    let _test = begin();
    let policy = |task: Task, _: &mut Saturation<'_>| {
        drop(task);
        blow_up("policy")
    };
    let (pool, probe) = (narrow(1).policy(policy).build().unwrap(), Probe::new());
    let _gate = gate(&pool);
    pool.execute(|| ()).unwrap();
    let captures = (Bomb, probe.token());
    let scope = || pool.scope(|scope| scope.spawn(move || drop(captures)));
    let payload = catch_unwind(AssertUnwindSafe(scope)).unwrap_err();
    assert_eq!(payload.downcast_ref(), Some(&"policy"));
    assert_eq!(probe.counts(), (0, 1));
}

#[test]
fn hooks_see_each_task_once_before_the_scope_returns() {
    struct Log(Arc<Mutex<Vec<(u32, bool)>>>);
    impl Hooks for Log {
        fn after(&self, task: &TaskInfo, outcome: &Outcome<'_>) {
            let entry = (task.site().line(), outcome.panic.is_some());
            self.0.lock().unwrap().push(entry);
        }
    }
    let _test = begin();
    let log = Arc::new(Mutex::new(Vec::new()));
    let pool = builders::fixed(1).hooks(Log(log.clone())).build().unwrap();
    let line = line!();
    let outcome = pool.scope(|scope| {
        scope.spawn(|| blow_up("seen"));
        scope.submit(|| ()).unwrap();
    });
    outcome.unwrap_err();
    assert_eq!(*log.lock().unwrap(), [(line + 2, true), (line + 3, false)]);
}

#[test]
fn scope_after_scope_is_never_refused_by_a_hand_off_pool() {
    let _test = begin();
    let pool = ThreadPool::builder(SynchronousQueue::new()).core_size(1);
    let (pool, mut runs) = (pool.build().unwrap(), 0);
    for _ in 0..2000 {
        pool.scope(|scope| scope.spawn(|| runs += 1)).unwrap();
    }
    assert_eq!(runs, 2000);
}

#[test]
fn racing_shutdown_each_task_is_dropped_in_the_scope_and_a_loss_is_reported() {
    let _test = begin();
    let policies: [Arc<dyn RejectionPolicy>; 5] = [
        Arc::new(Abort),
        Arc::new(Block::new()),
        Arc::new(CallerRuns),
        Arc::new(Discard),
        Arc::new(DiscardOldest),
    ];
    for (round, policy) in policies.iter().cycle().take(20).enumerate() {
        for pool in every_queue(2) {
            let (pool, probe) = (pool.policy(policy.clone()).build().unwrap(), Probe::new());
            let work = |pool: &pool_executors::PoolHandle, probe: &Probe, go: &Latch| {
                let outcome = pool.scope(|scope| {
                    for _ in 0..70 {
                        go.count_down();
                        scope.spawn(probe.task());
                    }
                });
                let (runs, drops) = probe.counts();
                assert_eq!((drops, outcome.is_ok()), (70, runs == 70), "{outcome:?}");
            };
            let go = Latch::new(1 + 3 * round);
            let (handle, nested_go) = (pool.handle(), go.clone());
            let nested = pool.submit(move || work(&handle, &Probe::new(), &nested_go));
            thread::scope(|threads| {
                threads.spawn(|| work(&pool, &probe, &go));
                go.wait();
                match round % 2 {
                    0 => pool.shutdown(),
                    _ => assert!(pool.shutdown_now().is_empty()),
                }
            });
            nested.unwrap().join().unwrap();
        }
    }
}
