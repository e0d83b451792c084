use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::task::{Context, Poll, Wake, Waker};
use std::thread;
use std::time::Duration;

use futures_lite::future::block_on;
use pool_executors::{Lanes, Reason, TaskHandle, ThreadPool, fixed};
use pool_testkit::{Latch, Probe};

use crate::support::{Gate, Log, start};

/// Lanes that key 1 finds full, by its own bound or by the total.
struct Jam {
    gate: Gate,
    waiting: TaskHandle<()>,
    lanes: Lanes<u32>,
    pool: ThreadPool,
}

fn jams() -> impl Iterator<Item = Jam> {
    [(1, 9), (9, 1)].into_iter().map(|(per_key, total)| {
        let pool = fixed(2).unwrap();
        let lanes = Lanes::bounded(&pool, per_key, total).unwrap();
        let gate = Gate::new(|task| lanes.execute(1, task).unwrap());
        let waiting = lanes.submit(1, || ()).unwrap();
        Jam {
            gate,
            waiting,
            lanes,
            pool,
        }
    })
}

#[derive(Default)]
struct Wakes(AtomicUsize);

impl Wake for Wakes {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, SeqCst);
    }
}

impl Wakes {
    fn poll<F: Future>(self: &Arc<Self>, future: std::pin::Pin<&mut F>) -> Poll<F::Output> {
        future.poll(&mut Context::from_waker(&Waker::from(Arc::clone(self))))
    }

    fn was_woken(&self) -> bool {
        self.0.swap(0, SeqCst) > 0
    }
}

#[test]
fn a_zero_bound_is_refused_by_name_and_the_largest_works() {
    let _test = start();
    let pool = fixed(1).unwrap();
    assert_eq!(
        Lanes::<u8>::bounded(&pool, 0, 1).unwrap_err().setting(),
        "per_key"
    );
    assert_eq!(
        Lanes::<u8>::bounded(&pool, 1, 0).unwrap_err().setting(),
        "total"
    );
    let lanes = Lanes::bounded(&pool, usize::MAX, usize::MAX).unwrap();
    assert_eq!(
        lanes
            .task(1)
            .timeout(Duration::MAX)
            .submit(|| 1)
            .unwrap()
            .join()
            .unwrap(),
        1
    );
}

#[test]
fn trying_fails_at_either_bound_and_cancel_makes_room() {
    let _test = start();
    for jam in jams() {
        let probe = Probe::new();
        let rejected = jam.lanes.task(1).try_execute(probe.task()).unwrap_err();
        assert_eq!((rejected.reason(), probe.counts()), (Reason::Full, (0, 0)));
        assert!(jam.lanes.task(1).try_submit(|| ()).is_err());
        assert_eq!(jam.pool.stats().rejected, 2);
        assert!(jam.waiting.cancel());
        jam.lanes.task(1).try_submit(|| ()).unwrap();
    }
}

#[test]
fn by_default_a_stuck_key_leaves_room_for_the_others() {
    let _test = start();
    let pool = fixed(2).unwrap();
    let lanes = Lanes::new(&pool);
    let _gate = Gate::new(|task| lanes.execute(1, task).unwrap());
    while lanes.task(1).try_execute(|| ()).is_ok() {}
    assert_eq!(lanes.pending(), 16_384);
    assert_eq!(lanes.submit(2, || 2).unwrap().join().unwrap(), 2);
}

#[test]
fn blocked_submitters_all_get_in_and_the_bound_holds() {
    let _test = start();
    for Jam {
        gate, lanes, pool, ..
    } in jams()
    {
        let probe = Probe::new();
        thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    for _ in 0..200 {
                        lanes.execute(1, probe.task()).unwrap();
                        assert!(lanes.pending() <= 1);
                    }
                });
            }
            drop(gate);
        });
        pool.wait_idle();
        assert_eq!(probe.counts(), (800, 800));
    }
}

#[test]
fn a_wait_for_room_ends_at_the_deadline() {
    let _test = start();
    for jam in jams() {
        let plan = || jam.lanes.task(1).timeout(Duration::from_millis(10));
        // A task that expires even before its first try is accepted, as expired.
        pool_testkit::eventually(|| {
            plan()
                .execute(|| ())
                .is_err_and(|it| it.reason() == Reason::TimedOut)
        });
        pool_testkit::eventually(|| {
            block_on(plan().submit_async(|| ())).is_err_and(|it| it.reason() == Reason::TimedOut)
        });
        assert_eq!(jam.lanes.pending(), 1);
    }
}

#[test]
fn shutdown_gives_waiting_submitters_their_tasks_back() {
    let _test = start();
    for (index, jam) in jams().chain(jams()).enumerate() {
        let (wakes, lanes) = (Arc::new(Wakes::default()), &jam.lanes);
        let mut awaiting = pin!(lanes.task(1).submit_async(|| ()));
        assert!(wakes.poll(awaiting.as_mut()).is_pending());
        thread::scope(|scope| {
            let blocked = scope.spawn(|| lanes.execute(1, || ()).unwrap_err().reason());
            match index < 2 {
                true => jam.pool.shutdown(),
                false => drop(jam.pool.shutdown_now()),
            }
            assert_eq!(blocked.join().unwrap(), Reason::ShutDown);
        });
        assert!(wakes.was_woken());
        assert_eq!(block_on(awaiting).unwrap_err().reason(), Reason::ShutDown);
    }
}

#[test]
fn an_async_submit_that_is_dropped_passes_its_place_on() {
    let _test = start();
    for jam in jams() {
        let (probe, [first, second]) = (Probe::new(), [(); 2].map(|()| Arc::new(Wakes::default())));
        let mut dropped = Box::pin(jam.lanes.task(1).submit_async(probe.task()));
        let mut kept = pin!(jam.lanes.task(1).submit_async(|| 2));
        assert!(
            first.poll(dropped.as_mut()).is_pending() && second.poll(kept.as_mut()).is_pending()
        );
        jam.waiting.cancel();
        assert!(first.was_woken() && !second.was_woken());
        drop(dropped);
        assert!(second.was_woken());
        let task = block_on(kept).unwrap();
        drop(jam.gate);
        assert_eq!((task.join().unwrap(), probe.counts()), (2, (0, 1)));
    }
}

#[test]
fn a_waiter_whose_lane_has_filled_passes_the_free_place_on() {
    let _test = start();
    let pool = fixed(1).unwrap();
    let (lanes, _gate) = (Lanes::bounded(&pool, 1, 2).unwrap(), Gate::on(&pool));
    let fillers = [8, 9].map(|key| lanes.submit(key, || ()).unwrap());
    let wakes = [(); 3].map(|()| Arc::new(Wakes::default()));
    let mut waiters = [1, 1, 2].map(|key| Box::pin(lanes.task(key).submit_async(|| ())));
    (0..3).for_each(|index| assert!(wakes[index].poll(waiters[index].as_mut()).is_pending()));
    fillers.iter().for_each(|filler| assert!(filler.cancel()));
    assert!(wakes[0].poll(waiters[0].as_mut()).is_ready());
    assert!(wakes[1].poll(waiters[1].as_mut()).is_pending());
    assert!(wakes[2].was_woken() && wakes[2].poll(waiters[2].as_mut()).is_ready());
}

#[test]
fn tokio_tasks_await_room_and_keep_their_order() {
    let _test = start();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .build()
        .unwrap();
    let pool = fixed(2).unwrap();
    let lanes = Lanes::bounded(&pool, 2, 5).unwrap();
    let sessions = Vec::from_iter((0..20).map(|key| {
        let (lanes, log) = (lanes.clone(), Log::new());
        runtime.spawn(async move {
            for step in 0..50 {
                lanes.task(key).submit_async(log.task(step)).await.unwrap();
            }
            lanes
                .task(key)
                .submit_async(move || log.entries())
                .await
                .unwrap()
                .await
                .unwrap()
        })
    }));
    for session in sessions {
        assert_eq!(runtime.block_on(session).unwrap(), Vec::from_iter(0..50));
    }
}

#[test]
fn a_task_submits_to_its_own_full_lane_past_the_bound() {
    let _test = start();
    for (workers, per_key, total) in [(1, 1, 9), (3, 1, 9), (3, 9, 1)] {
        let (pool, log) = (fixed(workers).unwrap(), Log::new());
        let lanes = Lanes::bounded(&pool, per_key, total).unwrap();
        let (own, record) = (lanes.clone(), log.clone());
        let parent = lanes.submit(1, move || {
            (0..20).for_each(|step| own.execute(1, record.task(step)).unwrap());
            block_on(own.task(1).submit_async(record.task(20))).unwrap();
            own.task(1).try_execute(|| ()).unwrap_err().reason()
        });
        assert_eq!(parent.unwrap().join().unwrap(), Reason::Full);
        pool.wait_idle();
        assert_eq!(log.entries(), Vec::from_iter(0..=20));
    }
}

#[test]
fn two_lanes_that_fill_each_other_both_finish() {
    let _test = start();
    let (pool, probe, meeting) = (fixed(3).unwrap(), Probe::new(), Latch::new(2));
    let lanes = Lanes::bounded(&pool, 1, 99).unwrap();
    for key in [0, 1] {
        let (other, probe, meeting) = (lanes.clone(), probe.clone(), meeting.clone());
        let flood = move || {
            meeting.count_down();
            meeting.wait();
            (0..10).for_each(|_| other.execute(1 - key, probe.task()).unwrap());
        };
        lanes.execute(key, flood).unwrap();
    }
    pool.wait_idle();
    assert_eq!(probe.counts(), (20, 20));
}

#[test]
fn a_worker_waits_for_room_unless_it_is_the_only_one() {
    let _test = start();
    for (workers, most) in [(1, 100), (2, 2)] {
        let (pool, probe) = (fixed(workers).unwrap(), Probe::new());
        let (lanes, counter) = (Lanes::bounded(&pool, 2, 2).unwrap(), probe.clone());
        let producer = pool.submit(move || {
            let submit = |step| {
                lanes
                    .execute(step % 3, counter.task())
                    .map(|()| lanes.pending())
            };
            (0..100).map(|step| submit(step).unwrap()).max()
        });
        assert!(producer.unwrap().join().unwrap() <= Some(most));
        pool.wait_idle();
        assert_eq!(probe.counts(), (100, 100));
    }
}
