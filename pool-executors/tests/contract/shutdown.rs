//! Shutting down and terminating.

use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use pool_executors::*;
use pool_testkit::{PATIENCE, Probe, eventually, watchdog};

use crate::support::*;

#[test]
fn shutdown_refuses_new_tasks_and_lets_accepted_ones_finish_unsignalled() {
    let _watchdog = watchdog();
    for queue in Queue::STORING {
        let (pool, probe) = (queue.pool(1, 1, 8).build().unwrap(), Probe::new());
        let gate = Gate::new();
        let running = pool.submit(gate.announced(cancel::is_requested).0).unwrap();
        (0..5).for_each(|_| pool.execute(probe.task()).unwrap());
        pool.shutdown();
        assert_eq!(pool.state(), RunState::Shutdown);
        assert_eq!(reason(pool.execute(probe.task())), Reason::ShutDown);
        gate.open();
        finish(&pool);
        assert!(!running.join().unwrap());
        assert_eq!(probe.counts(), (5, 6));
    }
}

#[test]
fn shutdown_now_settles_queued_handles_and_returns_the_other_tasks_in_order() {
    let _watchdog = watchdog();
    for queue in Queue::STORING {
        let (pool, probe, log) = (
            queue.pool(1, 1, 9).build().unwrap(),
            Probe::new(),
            Log::new(),
        );
        let gate = Gate::hold(&pool, 1);
        pool.execute(log.task(0)).unwrap();
        let kept = pool.submit(probe.task()).unwrap();
        drop(pool.submit(log.task(1)).unwrap());
        let cancelled = pool.submit(probe.task()).unwrap();
        pool.execute(log.task(2)).unwrap();
        cancelled.cancel();

        let unrun = pool.shutdown_now();
        assert_eq!((pool.state(), shape(&pool)), (RunState::Stop, (1, 0)));
        assert_eq!(probe.counts(), (0, 2));
        assert!(matches!(kept.join(), Err(JoinError::ShutDown)));
        assert!(matches!(cancelled.join(), Err(JoinError::Cancelled)));
        gate.open();
        finish(&pool);
        assert_eq!((unrun.len(), log.events().len()), (3, 0));
        unrun.into_iter().for_each(Task::run);
        assert_eq!(log.events(), [0, 1, 2]);
    }
}

#[test]
fn shutdown_now_returns_a_priority_queues_tasks_most_urgent_first() {
    let _watchdog = watchdog();
    let pool = Queue::Priority.pool(1, 1, 9).build().unwrap();
    let _gate = Gate::hold(&pool, 1);
    for priority in [1, 3, 2] {
        pool.task().priority(priority).execute(|| {}).unwrap();
    }
    let unrun = pool.shutdown_now();
    assert_eq!(
        Vec::from_iter(unrun.iter().map(|it| it.info().priority())),
        [3, 2, 1]
    );
}

#[test]
fn shutdown_now_wakes_everyone_who_waits_for_a_queued_task() {
    let _watchdog = watchdog();
    let pool = fixed(1).unwrap();
    let (_gate, probe) = (Gate::hold(&pool, 1), Probe::new());
    let tasks = [(); 10].map(|()| pool.submit(probe.task()).unwrap());
    let waiters = tasks.map(|task| thread::spawn(|| task.join()));
    assert!(pool.shutdown_now().is_empty());
    for waiter in waiters {
        assert!(matches!(waiter.join().unwrap(), Err(JoinError::ShutDown)));
    }
    assert_eq!(probe.counts(), (0, 10));
}

#[test]
fn shutdown_now_signals_every_task_that_a_worker_already_has() {
    let _watchdog = watchdog();
    for queue in Queue::ALL {
        for _ in 0..50 {
            // The tasks start the workers, so they may or may not have begun.
            let (pool, log) = (queue.pool(2, 2, 1).build().unwrap(), Log::new());
            let outcomes = log.clone();
            pool.execute(move || outcomes.push(cancel::sleep(HOUR)))
                .unwrap();
            let submitted = pool.submit(|| cancel::sleep(Duration::MAX)).unwrap();
            assert!(pool.shutdown_now().is_empty());
            finish(&pool);
            assert_eq!(submitted.join().unwrap(), Err(cancel::Cancelled));
            assert_eq!(log.events(), [Err(cancel::Cancelled)]);
        }
    }
}

#[test]
fn shutdown_now_signals_tasks_that_run_on_their_callers() {
    let _watchdog = watchdog();
    let (pool, gate) = saturated(Queue::Synchronous, policies::CallerRuns, &Probe::new());
    let log = Log::new();
    let callers = [false, false, true].map(|has_handle| {
        let (pool, log) = (pool.handle(), log.clone());
        thread::spawn(move || {
            let task = move || log.push(cancel::sleep(HOUR));
            match has_handle {
                true => drop(pool.submit(task).unwrap()),
                false => pool.execute(task).unwrap(),
            }
            cancel::is_requested()
        })
    });
    eventually(|| pool.stats().ran_on_caller == 3);
    pool.shutdown_now();
    gate.open();
    finish(&pool);
    assert_eq!(log.events(), [Err(cancel::Cancelled); 3]);
    assert_eq!(callers.map(|it| it.join().unwrap()), [false; 3]);
}

#[test]
fn the_state_only_rises_and_a_task_that_ignores_the_signal_delays_the_end() {
    let _watchdog = watchdog();
    let (pool, probe) = (fixed(1).unwrap(), Probe::new());
    let gate = Gate::hold(&pool, 1);
    pool.execute(probe.task()).unwrap();
    pool.shutdown();
    pool.shutdown();
    assert_eq!(pool.state(), RunState::Shutdown);
    assert_eq!([(); 2].map(|()| pool.shutdown_now().len()), [1, 0]);
    pool.shutdown();
    assert!(!pool.await_termination(5 * MS));
    assert_eq!(pool.state(), RunState::Stop);
    gate.open();
    finish(&pool);
    assert!(pool.shutdown_now().is_empty());
    assert_eq!(
        (pool.state(), probe.counts()),
        (RunState::Terminated, (0, 1))
    );
}

#[test]
fn a_task_can_tune_and_shut_down_its_own_pool_and_only_shutdown_now_signals_it() {
    let _watchdog = watchdog();
    let pool = Arc::new(fixed(2).unwrap());
    let own = Arc::clone(&pool);
    let task = pool.submit(move || {
        own.resize(0, 1).unwrap();
        own.shutdown();
        let before = cancel::is_requested();
        own.shutdown_now();
        (before, cancel::is_requested())
    });
    assert_eq!(task.unwrap().join().unwrap(), (false, true));
    finish(&pool);
}

#[test]
fn an_unused_pool_terminates_at_once() {
    let _watchdog = watchdog();
    for queue in Queue::ALL {
        let pool = queue.pool(4, 4, 1).build().unwrap();
        pool.shutdown();
        assert!(pool.await_termination(Duration::ZERO));
    }
}

#[test]
fn a_pool_whose_workers_have_all_timed_out_terminates() {
    let _watchdog = watchdog();
    for queue in Queue::ALL {
        let pool = queue.pool(4, 4, 1).keep_alive(MS).core_timeout(true);
        let pool = pool.build().unwrap();
        Gate::hold(&pool, 4).open();
        eventually(|| pool.workers().is_empty());
        pool.shutdown();
        assert_eq!(pool.stats().pool_size, 0);
        finish(&pool);
    }
}

#[test]
fn sleeping_workers_end_when_the_last_busy_one_has_drained_the_queue() {
    let _watchdog = watchdog();
    for queue in Queue::ALL {
        let (pool, probe) = (queue.pool(16, 16, 4).build().unwrap(), Probe::new());
        pool.prestart(16).unwrap();
        pool.wait_idle();
        let gate = Gate::hold(&pool, 1);
        (0..4).for_each(|_| pool.execute(probe.task()).unwrap());
        pool.shutdown();
        gate.open();
        finish(&pool);
        assert_eq!(probe.counts(), (4, 4));
    }
}

#[test]
fn cancelling_the_backlog_after_shutdown_does_not_hold_up_termination() {
    let _watchdog = watchdog();
    for queue in Queue::STORING {
        let (pool, probe) = (queue.pool(1, 1, 4).build().unwrap(), Probe::new());
        let gate = Gate::hold(&pool, 1);
        let queued = [(); 4].map(|()| pool.submit(probe.task()).unwrap());
        pool.shutdown();
        assert!(queued.iter().all(TaskHandle::cancel));
        gate.open();
        finish(&pool);
        assert_eq!(probe.counts(), (0, 4));
    }
}

#[test]
fn await_termination_starts_no_shutdown_and_never_gives_up_early() {
    let _watchdog = watchdog();
    let (pool, start) = (fixed(1).unwrap(), Instant::now());
    thread::current().unpark();
    assert!(!pool.await_termination(30 * MS));
    assert!(start.elapsed() >= 30 * MS);
    assert_eq!(pool.state(), RunState::Running);
}

#[test]
fn every_waiter_finds_every_thread_gone_even_those_that_retired_earlier() {
    let _watchdog = watchdog();
    for round in 0..20 {
        let ended = Probe::new();
        let counter = ended.clone();
        let threads = Threads::new().on_start(move || {
            let count = counter.task();
            at_thread_exit(|| {
                thread::sleep(MS);
                count();
            });
        });
        let keep_alive = [Duration::ZERO, HOUR][round % 2];
        let builder = builders::cached().thread_factory(threads);
        let pool = builder.keep_alive(keep_alive).build().unwrap();
        thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| {
                    assert!(pool.await_termination(PATIENCE));
                    assert_eq!(ended.counts(), (6, 6));
                });
            }
            Gate::hold(&pool, 6).open();
            pool.shutdown();
        });
    }
}

#[test]
fn a_timed_wait_does_not_overrun_for_a_thread_local_destructor() {
    let _watchdog = watchdog();
    let (pool, gate) = (fixed(1).unwrap(), Gate::new());
    let (destructor, has_started) = gate.announced(|| {});
    pool.execute(|| at_thread_exit(destructor)).unwrap();
    pool.shutdown();
    has_started.wait();
    assert!(!pool.await_termination(5 * MS));
    gate.open();
    finish(&pool);
}

#[test]
fn a_task_that_waits_for_its_own_pool_is_answered_at_once() {
    let _watchdog = watchdog();
    let (pool, other) = (fixed(2).unwrap(), fixed(1).unwrap());
    let (own, (report, answers)) = (pool.handle(), mpsc::channel());
    pool.execute(move || {
        finish(&other);
        let own_answers = (own.wait_idle(), own.await_termination(Duration::MAX));
        report.send((own_answers, other.wait_idle())).unwrap();
    })
    .unwrap();
    assert_eq!(answers.recv().unwrap(), ((false, false), true));
}
