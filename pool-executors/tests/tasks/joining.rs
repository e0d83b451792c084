//! Waiting for a pool from one of its own workers.

use std::sync::{Arc, Barrier, Mutex, mpsc};
use std::time::Duration;

use futures_lite::future::{block_on, poll_once};
use pool_executors::policies::Block;
use pool_executors::{JoinError, MAX_INLINE_DEPTH, PoolHandle, Reason, TaskHandle, cancel};
use pool_testkit::{Latch, Probe};

use crate::support::*;

fn fibonacci(pool: &PoolHandle, n: u64) -> u64 {
    if n < 2 {
        return n;
    }
    let children = [n - 1, n - 2].map(|n| {
        let handle = pool.clone();
        pool.submit(move || fibonacci(&handle, n)).unwrap()
    });
    children.into_iter().map(|it| it.join().unwrap()).sum()
}

/// A chain of joins, which counts `entered` down at each level.
fn descend(pool: &PoolHandle, levels: usize, entered: Latch) -> Result<usize, JoinError> {
    entered.count_down();
    if levels == 0 {
        return Ok(0);
    }
    // A task's own frames take room too.
    let frame = std::hint::black_box([1_u8; 4096]);
    let handle = pool.clone();
    let below = pool
        .submit(move || descend(&handle, levels - 1, entered))?
        .join()??;
    Ok(below + usize::from(frame[levels]))
}

/// Tasks that each join the next, the last joining the first. Returns the errors.
fn ring(pools: &[&PoolHandle]) -> (u32, Vec<JoinError>) {
    let (report, reports) = mpsc::channel();
    let (mut inboxes, mut handles) = (Vec::new(), Vec::new());
    let line = line!() + 4;
    for (index, pool) in pools.iter().enumerate() {
        let (inbox, next) = mpsc::channel::<TaskHandle<()>>();
        let report = report.clone();
        let task = pool.task().name(format!("link-{index}"));
        let task = task.submit(move || report.send(next.recv().unwrap().join()).unwrap());
        handles.push(task.unwrap());
        inboxes.push(inbox);
    }
    handles.rotate_left(1);
    for (inbox, next) in inboxes.iter().zip(handles) {
        inbox.send(next).unwrap();
    }
    drop(report);
    (line, reports.iter().filter_map(Result::err).collect())
}

#[test]
fn fibonacci_of_25_completes_on_one_worker() {
    let _test = begin();
    let pool = fixed(1);
    assert_eq!(on_worker(&pool, |pool| fibonacci(pool, 25)), 75_025);
    assert_eq!((pool.stats().completed, pool.stats().queued), (242_785, 0));
}

#[test]
fn recursion_completes_on_every_queue_and_policy() {
    let _test = begin();
    for pool in (1..=3).flat_map(lossless_pools) {
        assert_eq!(on_worker(&pool, |pool| fibonacci(pool, 13)), 233);
    }
}

#[test]
fn parents_that_fill_the_pool_can_each_join_a_child() {
    let _test = begin();
    let (pool, barrier) = (fixed(2), Arc::new(Barrier::new(2)));
    let parents = [1, 2].map(|n| {
        let (pool, barrier) = (pool.handle(), barrier.clone());
        move || {
            barrier.wait();
            pool.submit(move || n).unwrap().join().unwrap()
        }
    });
    assert_matches!(&pool.invoke_all(parents).unwrap()[..], [Ok(1), Ok(2)]);
}

#[test]
fn a_joiner_never_runs_another_task_under_its_lock() {
    let _test = begin();
    let other = on_worker(&fixed(1), |pool| {
        let lock = Arc::new(Mutex::new(()));
        let (_held, needed) = (lock.lock().unwrap(), lock.clone());
        let other = pool.submit(move || needed.try_lock().is_ok()).unwrap();
        pool.submit(|| ()).unwrap().join().unwrap();
        assert!(!other.is_done());
        other
    });
    assert!(other.join().unwrap());
}

#[test]
fn the_depth_limit_fits_the_default_stack_and_past_it_is_an_error() {
    let _test = begin();
    let pool = fixed(1);
    let deepest = on_worker(&pool, |pool| descend(pool, MAX_INLINE_DEPTH, Latch::new(0)));
    assert_eq!(deepest.unwrap(), MAX_INLINE_DEPTH);
    let too_deep = on_worker(&pool, |pool| {
        descend(pool, MAX_INLINE_DEPTH + 1, Latch::new(0))
    });
    let message = too_deep.unwrap_err().to_string();
    assert!(message.contains("128 deep"), "{message}");
    assert_eq!(message.matches(file!()).count(), 2, "{message}");
}

#[test]
fn a_chain_past_the_depth_limit_goes_on_while_a_worker_is_free() {
    let _test = begin();
    let levels = MAX_INLINE_DEPTH + 50;
    for _ in 0..20 {
        let pool = fixed(2);
        // Keeps the second worker out of the chain until the first is at its limit.
        let gate = gate(&pool);
        let at_limit = Latch::new(MAX_INLINE_DEPTH + 1);
        let (handle, entered) = (pool.handle(), at_limit.clone());
        let chain = pool
            .submit(move || descend(&handle, levels, entered))
            .unwrap();
        at_limit.wait();
        drop(gate);
        assert_eq!(chain.join().unwrap().unwrap(), levels);
    }
}

#[test]
fn an_ordered_pool_refuses_the_join_and_runs_the_task_in_its_turn() {
    let _test = begin();
    let (pool, (log, logged)) = (pool_executors::single().unwrap(), mpsc::channel());
    let handle = pool.handle();
    let parent = pool.task().name("parent").submit(move || {
        let note = |text| {
            let log = log.clone();
            move || log.send(text).unwrap()
        };
        handle.execute(note("earlier")).unwrap();
        let child = handle.task().name("child").submit(note("child")).unwrap();
        let joined = child.join();
        note("parent")();
        joined
    });
    let Err(JoinError::Deadlock(deadlock)) = parent.unwrap().join().unwrap() else {
        panic!("the join was not refused")
    };
    let names: Vec<_> = deadlock.tasks().iter().map(|it| it.name()).collect();
    assert_eq!(names, [Some("parent"), Some("child")]);
    assert!(logged.iter().eq(["parent", "earlier", "child"]));
}

#[test]
fn a_cycle_gives_one_error_that_names_each_task_and_its_site() {
    let _test = begin();
    let (wide, one, other) = (fixed(3), fixed(1), fixed(1));
    let rings: [&[&PoolHandle]; 5] = [
        &[&one],
        &[&one, &one, &one],
        &[&one, &other],
        &[&wide, &wide],
        &[&wide, &wide, &wide],
    ];
    for pools in rings.iter().cycle().take(50) {
        let (line, errors) = ring(pools);
        let [JoinError::Deadlock(deadlock)] = &errors[..] else {
            panic!("{errors:?}")
        };
        assert_eq!(deadlock.tasks().len(), pools.len(), "{deadlock}");
        for index in 0..pools.len() {
            let task = format!("\"link-{index}\" (submitted at {}:{line}:", file!());
            assert!(errors[0].to_string().contains(&task), "{deadlock}");
        }
    }
}

#[test]
fn a_joined_task_has_a_cancel_signal_of_its_own() {
    let _test = begin();
    let (pool, started) = (fixed(1), Latch::new(1));
    let (handle, starts, (report, reports)) = (pool.handle(), started.clone(), mpsc::channel());
    let parent = pool.submit(move || {
        let (give, own) = mpsc::channel::<pool_executors::Canceller>();
        let child = handle.submit(move || own.recv().unwrap().cancel()).unwrap();
        give.send(child.canceller()).unwrap();
        assert_matches!(child.join(), Err(JoinError::Cancelled));
        report.send(cancel::is_requested()).unwrap();
        starts.count_down();
        until_cancelled();
        let child = handle.submit(cancel::is_requested).unwrap();
        report.send(child.join().unwrap()).unwrap();
        report.send(cancel::is_requested()).unwrap();
    });
    started.wait();
    parent.unwrap().cancel();
    assert!(reports.iter().eq([false, false, true]));
}

#[test]
fn a_joined_task_frees_its_slot_and_its_panic_stays_its_own() {
    let _test = begin();
    let pool = narrow(1).build().unwrap();
    on_worker(&pool, |pool| {
        for _ in 0..10 {
            let child = pool.submit(|| blow_up::<()>("child")).unwrap();
            assert_matches!(child.join(), Err(JoinError::Panicked(_)));
        }
    });
    assert_eq!((pool.stats().completed, pool.stats().panicked), (11, 10));
}

#[test]
fn a_timed_join_never_runs_the_task_and_an_expired_task_is_never_run() {
    let _test = begin();
    let probe = Probe::new();
    let (late, expired) = (probe.task(), probe.task());
    on_worker(&fixed(1), |pool| {
        let late = pool.submit(late).unwrap();
        assert!(late.join_timeout(BRIEF).unwrap_err().cancel());
        let expired = pool.task().timeout(Duration::ZERO).submit(expired).unwrap();
        assert_matches!(expired.join(), Err(JoinError::Expired));
    });
    assert_eq!(probe.counts(), (0, 2));
}

#[test]
fn a_worker_that_would_wait_for_room_for_ever_gets_its_task_back() {
    let _test = begin();
    let (pool, probe) = (narrow(1).policy(Block::new()), Probe::new());
    let (pool, tasks) = (pool.build().unwrap(), [(); 3].map(|()| probe.task()));
    let outcomes = on_worker(&pool, |pool| tasks.map(|task| pool.execute(task)));
    let reasons = outcomes.map(|outcome| outcome.map_err(|it| it.reason()));
    let refused = Err(Reason::WouldDeadlock);
    assert_eq!(reasons, [Ok(()), refused, refused]);
    pool.wait_idle();
    assert_eq!(probe.counts(), (1, 3));
}

#[test]
fn waiting_for_its_own_pool_to_idle_or_end_fails_at_once() {
    let _test = begin();
    let (pool, other) = (Arc::new(fixed(2)), fixed(1));
    let (owner, other) = (pool.clone(), Arc::new(other));
    let answers = on_worker(&pool, move |pool| {
        let before = [pool.wait_idle(), pool.await_termination(Duration::MAX)];
        owner.shutdown();
        other.shutdown();
        assert!(block_on(poll_once(pool.terminated())).is_none());
        let ended = [pool, &other].map(|it| it.await_termination(Duration::MAX));
        (before, ended, other.wait_idle())
    });
    assert_eq!(answers, ([false, false], [false, true], true));
}
