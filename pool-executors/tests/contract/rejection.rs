//! What each policy does with a task that has no place.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc;
use std::thread;
use std::time::Instant;

use futures_lite::future::block_on;
use pool_executors::policies::{Abort, Block, CallerRuns, Discard, DiscardOldest};
use pool_executors::*;
use pool_testkit::{Latch, Probe, eventually, watchdog};

use crate::support::*;

#[test]
fn by_default_the_task_comes_back_with_the_reason_and_the_pools_sizes() {
    let _watchdog = watchdog();
    let (pool, probe) = (linked(1, 1, 2).name("api").build().unwrap(), Probe::new());
    let _gate = Gate::hold(&pool, 1);
    (0..2).for_each(|_| pool.execute(|| {}).unwrap());
    let rejected = pool.task().name("job").submit(probe.task()).unwrap_err();
    assert_eq!(
        (rejected.reason(), rejected.pool_name()),
        (Reason::Full, "api")
    );
    let message = rejected.to_string();
    for part in [
        "\"api\"",
        "\"job\"",
        file!(),
        "full",
        "1 of 1 workers",
        "2 of 2 queued",
    ] {
        assert!(message.contains(part), "{message}");
    }
    assert_eq!(probe.counts(), (0, 0));
    rejected.into_task().run();
    assert_eq!(probe.counts(), (1, 1));
}

#[test]
fn a_task_that_came_back_can_be_submitted_again() {
    let _watchdog = watchdog();
    for queue in Queue::ALL {
        let ((pool, gate), probe) = (saturated(queue, Abort, &Probe::new()), Probe::new());
        let executed = pool.execute(probe.task()).unwrap_err();
        let submitted = pool.submit(probe.task()).unwrap_err();
        gate.open();
        for rejected in [executed, submitted] {
            pool.wait_idle();
            pool.execute_task(rejected.into_task()).unwrap();
        }
        finish(&pool);
        assert_eq!(probe.counts(), (2, 2));
    }
}

#[test]
fn the_policy_runs_on_the_submitter_for_saturation_and_for_shutdown() {
    let _watchdog = watchdog();
    let log = Log::new();
    let calls = log.clone();
    let policy = move |task: Task, saturation: &mut Saturation<'_>| {
        let queued = saturation.pool().stats().queued;
        calls.push((saturation.reason(), queued, thread::current().id()));
        Decision::Reject(task)
    };
    let (pool, _gate) = saturated(Queue::Linked, policy, &Probe::new());
    assert_eq!(reason(pool.execute(|| {})), Reason::Full);
    pool.shutdown();
    assert_eq!(reason(pool.execute(|| {})), Reason::ShutDown);
    let here = thread::current().id();
    assert_eq!(
        log.events(),
        [(Reason::Full, 1, here), (Reason::ShutDown, 1, here)]
    );
}

#[test]
fn after_shutdown_every_policy_hands_the_task_back_and_leaves_the_queue_alone() {
    let _watchdog = watchdog();
    for (queue, policy) in pairs() {
        let (queued, late) = (Probe::new(), Probe::new());
        let (pool, gate) = saturated(queue, policy.make(), &queued);
        pool.shutdown();
        let rejected = pool.submit(late.task()).unwrap_err();
        assert_eq!(rejected.reason(), Reason::ShutDown, "{queue:?} {policy:?}");
        gate.open();
        finish(&pool);
        assert_eq!(reason(pool.execute(late.task())), Reason::ShutDown);
        assert_eq!(late.counts(), (0, 1));
        assert_eq!(queued.counts(), (queue.holds(1), queue.holds(1)));
    }
}

#[test]
fn try_submits_skip_every_policy() {
    let _watchdog = watchdog();
    for (queue, policy) in pairs() {
        let probe = Probe::new();
        let (pool, _gate) = saturated(queue, policy.make(), &probe);
        assert_eq!(reason(pool.try_execute(probe.task())), Reason::Full);
        assert_eq!(reason(pool.try_submit(probe.task())), Reason::Full);
        assert_eq!(probe.counts(), (0, 2), "{queue:?} {policy:?}");
    }
}

#[test]
fn the_handle_of_a_discarded_task_says_so_at_once_to_join_and_to_await() {
    let _watchdog = watchdog();
    let waits = [TaskHandle::join, block_on];
    for (policy, loser) in [(Policy::Discard, 1), (Policy::DiscardOldest, 0)] {
        for (queue, wait) in Queue::STORING
            .into_iter()
            .flat_map(|it| waits.map(|wait| (it, wait)))
        {
            let pool = queue.pool(1, 1, 1).policy(policy.make()).build().unwrap();
            let (gate, probe) = (Gate::hold(&pool, 1), Probe::new());
            let mut tasks: Vec<_> = (0..2).map(|_| pool.submit(probe.task()).unwrap()).collect();
            assert!(tasks[loser].is_done());
            assert!(matches!(
                wait(tasks.remove(loser)),
                Err(JoinError::Discarded)
            ));
            assert_eq!(probe.counts(), (0, 1));
            gate.open();
            wait(tasks.remove(0)).unwrap();
            assert_eq!(probe.counts(), (1, 2));
            assert_eq!((pool.stats().discarded, pool.stats().rejected), (1, 0));
        }
    }
}

#[test]
fn discard_oldest_with_nothing_to_evict_hands_the_task_back() {
    let _watchdog = watchdog();
    let probe = Probe::new();
    let (pool, _gate) = saturated(Queue::Synchronous, DiscardOldest, &probe);
    assert_eq!(reason(pool.execute(probe.task())), Reason::Full);
    assert_eq!(probe.counts(), (0, 1));
}

#[test]
fn discard_oldest_gives_up_the_least_urgent_task_of_a_priority_queue() {
    let _watchdog = watchdog();
    let builder = Queue::Priority.pool(1, 1, 3).policy(DiscardOldest);
    let (pool, log) = (builder.build().unwrap(), Log::new());
    let gate = Gate::hold(&pool, 1);
    let execute = |name, priority| pool.task().priority(priority).execute(log.task(name));
    for (name, priority) in [("urgent", 9), ("old", 1), ("young", 1), ("middling", 5)] {
        execute(name, priority).unwrap();
    }
    assert_eq!(reason(execute("idle", 0)), Reason::Full);
    gate.open();
    finish(&pool);
    assert_eq!(log.events(), ["urgent", "middling", "young"]);
}

#[test]
fn discard_oldest_admits_the_task_when_the_queue_is_far_past_a_lowered_bound() {
    let _watchdog = watchdog();
    let pool = linked(1, 1, 500).policy(DiscardOldest).build().unwrap();
    let (gate, probe) = (Gate::hold(&pool, 1), Probe::new());
    (0..500).for_each(|_| pool.execute(probe.task()).unwrap());
    pool.tune(|it| it.queue_capacity = Some(10)).unwrap();
    let newest = pool.submit(probe.task()).unwrap();
    gate.open();
    newest.join().unwrap();
    assert_eq!(probe.counts(), (501 - pool.stats().discarded as usize, 501));
}

#[test]
fn caller_runs_runs_the_task_inline_and_only_a_handle_catches_its_panic() {
    let _watchdog = watchdog();
    for queue in Queue::ALL {
        let (pool, _gate) = saturated(queue, CallerRuns, &Probe::new());
        let task = pool.submit(|| thread::current().id()).unwrap();
        assert!(task.is_done());
        assert_eq!(task.join().unwrap(), thread::current().id());
        let caught = pool.submit(fail).unwrap().join();
        assert!(matches!(caught, Err(JoinError::Panicked(_))));
        assert!(catch_unwind(AssertUnwindSafe(|| pool.execute(fail))).is_err());
        let stats = pool.stats();
        assert_eq!(
            (stats.ran_on_caller, stats.completed, stats.rejected),
            (3, 0, 0)
        );
    }
}

#[test]
fn termination_waits_for_a_task_that_runs_on_its_caller() {
    let _watchdog = watchdog();
    let (pool, busy) = saturated(Queue::Linked, CallerRuns, &Probe::new());
    thread::scope(|scope| {
        let gate = Gate::new();
        scope.spawn({
            let (task, pool) = (gate.task(), &pool);
            move || pool.execute(task).unwrap()
        });
        eventually(|| pool.stats().ran_on_caller == 1);
        busy.open();
        pool.shutdown();
        eventually(|| pool.stats().pool_size == 0);
        assert!(!pool.await_termination(10 * MS));
    });
    finish(&pool);
}

#[test]
fn a_policy_can_pass_the_task_to_another_pool() {
    let _watchdog = watchdog();
    let spare = builders::fixed(1).name("spare").build().unwrap();
    let spill = move |task: Task, _: &mut Saturation<'_>| match spare.execute_task(task) {
        Ok(()) => Decision::Taken,
        Err(rejected) => Decision::Reject(rejected.into_task()),
    };
    let (pool, _gate) = saturated(Queue::Linked, spill, &Probe::new());
    let task = pool.submit(|| PoolHandle::current().unwrap().name().to_owned());
    assert_eq!(task.unwrap().join().unwrap(), "spare");
}

#[test]
fn a_task_can_bring_its_own_policy() {
    let _watchdog = watchdog();
    let probe = Probe::new();
    let (pool, _gate) = saturated(Queue::Linked, Block::new(), &probe);
    pool.task().policy(&Discard).execute(probe.task()).unwrap();
    assert_eq!(probe.counts(), (0, 1));
}

#[test]
fn a_limited_block_gives_up_no_sooner_than_its_limit() {
    let _watchdog = watchdog();
    for queue in Queue::ALL {
        let probe = Probe::new();
        let (pool, _gate) = saturated(queue, Block::timeout(20 * MS), &probe);
        let start = Instant::now();
        assert_eq!(reason(pool.execute(probe.task())), Reason::TimedOut);
        assert!(start.elapsed() >= 20 * MS);
        assert_eq!(probe.counts(), (0, 1));
    }
}

/// Three submitters wait on a full pool whose worker is held, and `make_room` must admit them all.
fn admits_blocked_submitters(queue: Queue, make_room: impl Fn(&ThreadPool)) {
    for _ in 0..20 {
        let (pool, gate) = saturated(queue, Abort, &Probe::new());
        let probe = Probe::new();
        let submitters = [(); 3].map(|()| blocked(&pool, gate.announced(probe.task()).0));
        make_room(&pool);
        for submitter in submitters {
            submitter.join().unwrap().unwrap();
        }
        gate.open();
        finish(&pool);
        assert_eq!(probe.counts(), (3, 3));
    }
}

#[test]
fn a_larger_size_admits_blocked_submitters() {
    let _watchdog = watchdog();
    for queue in Queue::ALL {
        admits_blocked_submitters(queue, |pool| pool.resize(1, 4).unwrap());
        admits_blocked_submitters(queue, |pool| pool.resize(4, 4).unwrap());
    }
}

#[test]
fn a_larger_capacity_admits_blocked_submitters() {
    let _watchdog = watchdog();
    for queue in [Queue::Linked, Queue::Priority] {
        admits_blocked_submitters(queue, |pool| {
            pool.tune(|it| it.queue_capacity = Some(4)).unwrap();
        });
    }
}

#[test]
fn cancelled_tasks_make_room_for_blocked_submitters() {
    let _watchdog = watchdog();
    for queue in [Queue::Linked, Queue::Priority] {
        let pool = queue.pool(1, 1, 3).build().unwrap();
        let _gate = Gate::hold(&pool, 1);
        let queued = [(); 3].map(|()| pool.submit(|| {}).unwrap());
        let submitters = [(); 3].map(|()| blocked(&pool, || {}));
        assert!(queued.iter().all(TaskHandle::cancel));
        for submitter in submitters {
            submitter.join().unwrap().unwrap();
        }
    }
}

#[test]
fn tasks_that_panic_make_room_for_blocked_submitters() {
    let _watchdog = watchdog();
    for queue in Queue::ALL {
        let (pool, gate) = (queue.pool(1, 1, 1).build().unwrap(), Gate::new());
        gate.run(&pool, fail);
        (0..queue.holds(1)).for_each(|_| pool.execute(fail).unwrap());
        let submitters = [(); 3].map(|()| blocked(&pool, fail));
        gate.open();
        for submitter in submitters {
            submitter.join().unwrap().unwrap();
        }
        finish(&pool);
        assert_eq!(pool.stats().panicked as usize, 4 + queue.holds(1));
    }
}

#[test]
fn either_shutdown_gives_each_blocked_submitter_its_task_back() {
    let _watchdog = watchdog();
    let stops: [fn(&ThreadPool); 2] = [ThreadPool::shutdown, |pool| drop(pool.shutdown_now())];
    for (queue, stop) in Queue::ALL
        .into_iter()
        .flat_map(|it| stops.map(|stop| (it, stop)))
    {
        let (pool, _gate) = saturated(queue, Abort, &Probe::new());
        let log = Log::new();
        let submitters = [0, 1, 2].map(|n| blocked(&pool, log.task(n)));
        stop(&pool);
        for submitter in submitters {
            let rejected = submitter.join().unwrap().unwrap_err();
            assert_eq!(rejected.reason(), Reason::ShutDown);
            rejected.into_task().run();
        }
        assert_eq!(log.events(), [0, 1, 2]);
    }
}

#[test]
fn a_lone_worker_that_blocks_on_its_own_full_pool_is_told_it_would_deadlock() {
    let _watchdog = watchdog();
    for queue in Queue::ALL {
        let pool = queue.pool(1, 1, 1).policy(Block::new()).build().unwrap();
        let (handle, probe) = (pool.handle(), Probe::new());
        let tasks = [(); 3].map(|()| probe.task());
        let parent = pool.submit(move || tasks.map(|task| handle.execute(task).err()));
        let refused: Vec<_> = parent
            .unwrap()
            .join()
            .unwrap()
            .into_iter()
            .flatten()
            .collect();
        assert_eq!(refused.len(), 3 - queue.holds(1));
        assert!(
            refused
                .iter()
                .all(|it| it.reason() == Reason::WouldDeadlock)
        );
        refused.into_iter().for_each(|it| it.into_task().run());
        finish(&pool);
        assert_eq!(probe.counts(), (3, 3));
    }
}

/// A full pool of two: one worker is held, and the other is blocked in a submit.
fn with_a_blocked_worker() -> (ThreadPool, Gate, mpsc::Receiver<Option<Reason>>) {
    let pool = linked(2, 2, 1).policy(Block::new()).build().unwrap();
    let (held, go) = (Gate::hold(&pool, 1), Gate::new());
    let (handle, (report, outcome)) = (pool.handle(), mpsc::channel());
    go.run(&pool, move || {
        let refusal = handle.execute(|| {}).err().map(|it| it.reason());
        report.send(refusal).unwrap();
    });
    pool.execute(|| {}).unwrap();
    go.open();
    assert!(outcome.recv_timeout(20 * MS).is_err());
    (pool, held, outcome)
}

#[test]
fn a_worker_waits_for_room_while_another_can_still_make_it() {
    let _watchdog = watchdog();
    let (_pool, held, outcome) = with_a_blocked_worker();
    held.open();
    assert_eq!(outcome.recv().unwrap(), None);
}

#[test]
fn a_blocked_worker_is_told_when_the_only_other_one_retires() {
    let _watchdog = watchdog();
    let (pool, held, outcome) = with_a_blocked_worker();
    pool.resize(1, 1).unwrap();
    held.open();
    assert_eq!(outcome.recv().unwrap(), Some(Reason::WouldDeadlock));
}

#[test]
fn of_workers_that_all_block_on_their_pool_one_is_refused_and_none_hangs() {
    let _watchdog = watchdog();
    for queue in Queue::ALL {
        for _ in 0..20 {
            let pool = queue.pool(3, 3, 1).policy(Block::new()).build().unwrap();
            let (gate, log, done) = (Gate::new(), Log::new(), Latch::new(3));
            for _ in 0..3 {
                let (handle, log, done) = (pool.handle(), log.clone(), done.clone());
                gate.run(&pool, move || {
                    log.push(handle.execute(|| {}).err().map(|it| it.reason()));
                    done.count_down();
                });
            }
            (0..queue.holds(1)).for_each(|_| pool.execute(|| {}).unwrap());
            gate.open();
            done.wait();
            let refusals: Vec<_> = log.events().into_iter().flatten().collect();
            assert_eq!(refusals, [Reason::WouldDeadlock], "{queue:?}");
        }
    }
}
