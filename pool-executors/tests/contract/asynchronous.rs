//! Awaiting tasks, room and termination.

use std::task::Poll;

use futures_lite::future::block_on;
use pool_executors::policies::Abort;
use pool_executors::*;
use pool_testkit::{Latch, Probe, watchdog};

use crate::support::*;

#[test]
fn handles_can_be_awaited_on_tokio() -> anyhow::Result<()> {
    let _watchdog = watchdog();
    let runtime = tokio::runtime::Builder::new_current_thread().build()?;
    let pool = linked(2, 2, 2).build()?;
    runtime.block_on(async {
        let callers = (0..200).map(|n| {
            let pool = pool.handle();
            tokio::spawn(async move { anyhow::Ok(pool.submit_async(move || n).await?.await?) })
        });
        for (n, caller) in callers.collect::<Vec<_>>().into_iter().enumerate() {
            assert_eq!(caller.await??, n);
        }
        pool.shutdown();
        pool.terminated().await;
        assert_eq!(pool.state(), RunState::Terminated);
        Ok(())
    })
}

#[test]
fn an_async_submit_awaits_room_whatever_the_policy() {
    let _watchdog = watchdog();
    for (queue, policy) in pairs() {
        let (probe, woken) = (Probe::new(), Latch::new(1));
        let (pool, gate) = saturated(queue, policy.make(), &probe);
        let (mut submit, wake) = (Box::pin(pool.submit_async(probe.task())), woken.clone());
        assert!(poll_with(&mut submit, move || wake.count_down()).is_pending());
        assert_eq!(probe.counts(), (0, 0), "{queue:?} {policy:?}");
        gate.open();
        woken.wait();
        block_on(async { submit.await.unwrap().await }).unwrap();
        assert_eq!(probe.counts(), (1 + queue.holds(1), 1 + queue.holds(1)));
    }
}

#[test]
fn shutdown_ends_an_async_wait_for_room() {
    let _watchdog = watchdog();
    let (probe, woken) = (Probe::new(), Latch::new(1));
    let (pool, _gate) = saturated(Queue::Linked, Abort, &probe);
    let (mut submit, wake) = (Box::pin(pool.submit_async(probe.task())), woken.clone());
    assert!(poll_with(&mut submit, move || wake.count_down()).is_pending());
    pool.shutdown();
    assert!(woken.is_open());
    let Poll::Ready(outcome) = poll_with(&mut submit, || {}) else {
        panic!("still waiting");
    };
    assert_eq!(reason(outcome), Reason::ShutDown);
    assert_eq!(probe.counts(), (0, 1));
}

#[test]
fn an_async_submit_that_is_dropped_passes_its_turn_on() {
    let _watchdog = watchdog();
    for queue in Queue::ALL {
        let (probe, woken) = (Probe::new(), Latch::new(1));
        let (pool, gate) = saturated(queue, Abort, &Probe::new());
        let (mut first, wake) = (Box::pin(pool.submit_async(probe.task())), woken.clone());
        assert!(poll_with(&mut first, move || wake.count_down()).is_pending());
        let second = blocked(&pool, || {});
        gate.open();
        woken.wait();
        drop(first);
        second.join().unwrap().unwrap();
        assert_eq!(probe.counts(), (0, 1));
    }
}

#[test]
fn an_async_submit_that_is_no_longer_polled_does_not_keep_others_from_an_idle_pool() {
    let _watchdog = watchdog();
    for queue in Queue::ALL {
        let (pool, gate) = saturated(queue, Abort, &Probe::new());
        let mut submits = [(); 4].map(|()| Box::pin(pool.submit_async(|| {})));
        let woken = [(); 4].map(|()| Latch::new(1));
        for (submit, wake) in submits.iter_mut().zip(woken.clone()) {
            assert!(poll_with(submit, move || wake.count_down()).is_pending());
        }
        gate.open();
        pool.wait_idle();
        assert!(woken[3].is_open(), "{queue:?}");
    }
}
