//! Submitting and waiting from async code, under tokio and futures-lite.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use futures_lite::future::{block_on, zip};
use pool_executors::policies::{CallerRuns, Discard, DiscardOldest};
use pool_executors::{JoinError, Reason, RunState, TaskGroup, ThreadPool, Threads, builders};
use pool_testkit::{Latch, Probe, eventually};

use crate::support::*;

/// Polls futures by hand, and counts their wake-ups.
#[derive(Default)]
struct Poller(AtomicUsize);

impl Wake for Poller {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, SeqCst);
    }
}

impl Poller {
    fn poll<F: Future>(self: &Arc<Self>, future: Pin<&mut F>) -> Poll<F::Output> {
        future.poll(&mut Context::from_waker(&Waker::from(self.clone())))
    }

    fn is_woken(&self) -> bool {
        self.0.load(SeqCst) > 0
    }
}

fn pollers<const N: usize>() -> [Arc<Poller>; N] {
    [(); N].map(|()| Arc::default())
}

/// Runs a test on one thread of each runtime.
fn on_each_runtime(test: impl AsyncFn()) {
    block_on(test());
    let runtime = tokio::runtime::Builder::new_current_thread().build();
    runtime.unwrap().block_on(test());
}

/// A pool with no room, which would run a task on its caller if its policy were asked.
fn full_pool() -> (ThreadPool, Gate) {
    let pool = narrow(1).policy(CallerRuns).build().unwrap();
    let gate = gate(&pool);
    pool.execute(|| ()).unwrap();
    (pool, gate)
}

#[test]
fn awaiting_a_handle_gives_each_outcome() {
    let _test = begin();
    on_each_runtime(async || {
        let pool = fixed(1);
        assert_eq!(pool.submit(|| 7).unwrap().await.unwrap(), 7);
        let panicked = pool.submit(|| blow_up::<()>("async")).unwrap();
        assert_matches!(panicked.await, Err(JoinError::Panicked(_)));
        let _gate = gate(&pool);
        let expired = pool.task().timeout(BRIEF).submit(|| ()).unwrap();
        assert_matches!(expired.await, Err(JoinError::Expired));
        let queued = pool.submit(|| ()).unwrap();
        let canceller = queued.canceller();
        let cancelled = zip(queued, async { canceller.cancel() }).await;
        assert_matches!(cancelled, (Err(JoinError::Cancelled), true));
        let stopped = zip(pool.submit(|| ()).unwrap(), async { pool.shutdown_now() });
        assert_matches!(stopped.await.0, Err(JoinError::ShutDown));
    });
}

#[test]
fn a_discarded_tasks_handle_is_ready_at_once() {
    let _test = begin();
    for (pool, loser) in [
        (narrow(1).policy(Discard), 1),
        (narrow(1).policy(DiscardOldest), 0),
    ] {
        let (pool, [poller]) = (pool.build().unwrap(), pollers());
        let _gate = gate(&pool);
        let mut handles = [(); 2].map(|()| pool.submit(|| ()).unwrap());
        let outcome = poller.poll(Pin::new(&mut handles[loser]));
        assert_matches!(outcome, Poll::Ready(Err(JoinError::Discarded)));
    }
}

#[test]
fn a_handle_wakes_only_the_last_waker_and_can_still_be_joined() {
    let _test = begin();
    let (pool, [first, second]) = (fixed(1), pollers());
    let gate = gate(&pool);
    let mut handle = pool.submit(|| 7).unwrap();
    assert!(first.poll(Pin::new(&mut handle)).is_pending());
    assert!(second.poll(Pin::new(&mut handle)).is_pending());
    drop(gate);
    eventually(|| second.is_woken());
    assert!(!first.is_woken());
    assert_eq!(handle.join().unwrap(), 7);
}

#[test]
fn a_submit_awaits_room_without_blocking_or_running_on_its_thread() {
    let _test = begin();
    on_each_runtime(async || {
        let (pool, gate) = full_pool();
        // The gate opens only if the submit gives the thread back.
        let (handle, ()) = zip(pool.submit_async(here), async { drop(gate) }).await;
        assert_ne!(handle.unwrap().await.unwrap(), here());
        assert_eq!((pool.stats().rejected, pool.stats().ran_on_caller), (0, 0));
    });
}

#[test]
fn a_submit_that_is_dropped_drops_its_task_unrun() {
    let _test = begin();
    let ((pool, gate), probe, [poller]) = (full_pool(), Probe::new(), pollers());
    drop(pool.submit_async(probe.task()));
    assert!(
        poller
            .poll(pin!(pool.submit_async(probe.task())))
            .is_pending()
    );
    assert_eq!(probe.counts(), (0, 2));
    drop(gate);
    pool.wait_idle();
    assert_eq!(probe.counts(), (0, 2));
    assert!(!poller.is_woken());
}

#[test]
fn a_submit_that_is_dropped_after_its_wake_up_passes_the_room_on() {
    let _test = begin();
    let (pool, [first, second]) = (narrow(1).build().unwrap(), pollers());
    let _gate = gate(&pool);
    let queued = pool.submit(|| ()).unwrap();
    let mut leaver = Box::pin(pool.submit_async(|| ()));
    let mut stayer = Box::pin(pool.submit_async(|| ()));
    assert!(first.poll(leaver.as_mut()).is_pending());
    assert!(second.poll(stayer.as_mut()).is_pending());
    queued.cancel();
    assert!(first.is_woken());
    drop(leaver);
    assert!(second.is_woken());
    assert_matches!(second.poll(stayer.as_mut()), Poll::Ready(Ok(_)));
}

#[test]
fn a_submit_that_is_woken_and_never_polled_holds_up_no_other() {
    let _test = begin();
    for pool in every_queue(1) {
        let (pool, [first, second]) = (pool.build().unwrap(), pollers());
        let gate = gate(&pool);
        while pool.execute(|| ()).is_ok() {}
        let mut stalled: Vec<_> = (0..10)
            .map(|_| Box::pin(pool.submit_async(|| ())))
            .collect();
        (stalled.iter_mut()).for_each(|it| assert!(first.poll(it.as_mut()).is_pending()));
        let mut live = pin!(pool.submit_async(|| 7));
        assert!(second.poll(live.as_mut()).is_pending());
        drop(gate);
        pool.wait_idle();
        assert!(second.is_woken(), "{}", pool.name());
        assert_eq!(block_on(live).unwrap().join().unwrap(), 7);
    }
}

#[test]
fn shutdown_gives_a_waiting_submit_its_task_back() {
    let _test = begin();
    on_each_runtime(async || {
        let ((pool, _gate), probe) = (full_pool(), Probe::new());
        let (outcome, ()) = zip(pool.submit_async(probe.task()), async { pool.shutdown() }).await;
        let rejected = outcome.unwrap_err();
        assert_eq!(rejected.reason(), Reason::ShutDown);
        rejected.into_task().run();
        assert_eq!(probe.counts(), (1, 1));
    });
}

#[test]
fn a_deadline_ends_the_wait_for_room_with_no_help_from_the_runtime() {
    let _test = begin();
    on_each_runtime(async || {
        let ((pool, _gate), probe) = (full_pool(), Probe::new());
        for limit in [Duration::ZERO, BRIEF] {
            let outcome = pool.task().timeout(limit).submit_async(probe.task()).await;
            assert_eq!(outcome.unwrap_err().reason(), Reason::TimedOut);
        }
        eventually(|| probe.counts() == (0, 2));
    });
}

#[test]
fn a_larger_queue_or_max_size_admits_a_waiting_submit() {
    let _test = begin();
    on_each_runtime(async || {
        let (pool, _gate) = full_pool();
        let widen = async { pool.tune(|it| it.queue_capacity = Some(2)).unwrap() };
        zip(pool.submit_async(|| ()), widen).await.0.unwrap();
        let grow = async { pool.resize(1, 2).unwrap() };
        let handle = zip(pool.submit_async(|| 7), grow).await.0.unwrap();
        assert_eq!(handle.await.unwrap(), 7);
    });
}

#[test]
fn many_tokio_tasks_share_a_small_pool_and_some_give_up() {
    let _test = begin();
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    let runtime = runtime.worker_threads(2).build().unwrap();
    for pool in every_queue(2) {
        let (pool, probe) = (pool.build().unwrap(), Probe::new());
        let clients = [(); 16].map(|()| {
            let (pool, probe) = (pool.handle(), probe.clone());
            runtime.spawn(async move {
                let mut group = TaskGroup::new();
                for round in 0..60 {
                    tokio::select! {
                        biased;
                        () = tokio::task::yield_now(), if round % 3 == 0 => {}
                        handle = pool.submit_async(probe.task()) => group.extend([handle.unwrap()]),
                    }
                }
                let accepted = group.len();
                while let Some((_, outcome)) = group.join_next_async().await {
                    outcome.unwrap();
                }
                accepted
            })
        });
        let accepted = clients.map(|client| runtime.block_on(client).unwrap());
        assert!(accepted.iter().all(|&count| count >= 40));
        assert_eq!(probe.counts(), (accepted.iter().sum(), 16 * 60));
    }
}

#[test]
fn termination_is_awaited_by_many_and_means_that_the_threads_are_gone() {
    let _test = begin();
    on_each_runtime(async || {
        let (probe, stopping) = (Probe::new(), Latch::new(1));
        let (token, waits) = (probe.token(), stopping.clone());
        let threads = Threads::new().on_stop(move || {
            waits.wait();
            token.ran();
        });
        let pool = builders::fixed(2).thread_factory(threads).build().unwrap();
        drop([gate(&pool), gate(&pool)]);
        let end = async {
            pool.shutdown();
            stopping.count_down();
        };
        zip(zip(pool.terminated(), pool.terminated()), end).await;
        assert_eq!((pool.state(), probe.counts().0), (RunState::Terminated, 2));
        pool.terminated().await;
    });
}

#[test]
fn an_unused_pool_is_terminated_as_soon_as_it_is_shut_down() {
    let _test = begin();
    let (pool, [poller]) = (fixed(1), pollers());
    let mut terminated = pin!(pool.terminated());
    assert!(poller.poll(terminated.as_mut()).is_pending());
    pool.shutdown();
    assert!(poller.is_woken() && poller.poll(terminated).is_ready());
}

#[test]
fn a_waker_that_panics_or_uses_the_pool_costs_nothing() {
    struct Meddler(pool_executors::PoolHandle, Latch);
    impl Wake for Meddler {
        fn wake(self: Arc<Self>) {
            let _ = self.0.try_execute(|| ());
            self.1.count_down();
            blow_up("waker")
        }
    }
    let _test = begin();
    let (pool, woken) = (narrow(1).build().unwrap(), Latch::new(2));
    let gate = gate(&pool);
    let waker = Waker::from(Arc::new(Meddler(pool.handle(), woken.clone())));
    let cx = &mut Context::from_waker(&waker);
    let mut group = TaskGroup::from_iter(pool.submit(|| 7));
    let mut submit = pin!(pool.submit_async(|| 8));
    assert!(group.poll_join_next(cx).is_pending() && submit.as_mut().poll(cx).is_pending());
    drop(gate);
    woken.wait();
    assert_matches!(group.join_next(), Some((0, Ok(7))));
    assert_eq!(block_on(submit).unwrap().join().unwrap(), 8);
}
