//! Faults that the soak or the model found, each pinned by a test that needs no luck.

use std::panic::{AssertUnwindSafe, catch_unwind};

use std::pin::pin;
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::task::{Context, Wake, Waker};

use pool_executors::queues::SynchronousQueue;
use pool_executors::{Lanes, PoolHandle, Reason, ThreadPool};
use pool_testkit::{Latch, Probe, watchdog};

struct PanicsOnDrop;

impl Drop for PanicsOnDrop {
    fn drop(&mut self) {
        panic!("in a destructor");
    }
}

#[test]
fn invoke_all_drops_a_rejected_task_when_a_later_ones_destructor_panics() {
    let _watchdog = watchdog();
    let (pool, probe) = (pool_executors::fixed(1).unwrap(), Probe::new());
    pool.shutdown();
    let captures = [(probe.token(), None), (probe.token(), Some(PanicsOnDrop))];
    let tasks = captures.map(|captures| || drop(captures));
    assert!(catch_unwind(AssertUnwindSafe(|| pool.invoke_all(tasks))).is_err());
    assert_eq!(probe.counts(), (0, 2));
}

#[test]
fn invoke_any_drops_the_winner_when_a_losers_destructor_panics() {
    let _watchdog = watchdog();
    let (pool, probe) = (pool_executors::fixed(1).unwrap(), Probe::new());
    let tasks = [Err(PanicsOnDrop), Ok(probe.token())].map(|result| || result);
    assert!(catch_unwind(AssertUnwindSafe(|| pool.invoke_any(tasks))).is_err());
    assert_eq!(probe.counts(), (0, 1));
}

#[test]
fn a_worker_beyond_a_lowered_max_is_handed_no_further_task() {
    /// Runs on the worker, after it has become free and before it can retire.
    struct Submits(PoolHandle, Sender<Result<(), Reason>>);

    impl Wake for Submits {
        fn wake(self: Arc<Self>) {
            let answer = self.0.execute(|| ()).map_err(|it| it.reason());
            self.1.send(answer).unwrap();
        }
    }

    let _watchdog = watchdog();
    let pool = ThreadPool::builder(SynchronousQueue::new())
        .core_size(2)
        .build()
        .unwrap();
    let gates = [Latch::new(1), Latch::new(1)];
    let [first, _second] = gates
        .clone()
        .map(|gate| pool.submit(move || gate.wait()).unwrap());
    pool.resize(1, 1).unwrap();
    let (sender, answers) = mpsc::channel();
    let waker = Waker::from(Arc::new(Submits(pool.handle(), sender)));
    let mut first = pin!(first);
    assert!(
        first
            .as_mut()
            .poll(&mut Context::from_waker(&waker))
            .is_pending()
    );

    gates[0].count_down();
    let answer = answers.recv().unwrap();
    gates[1].count_down();
    assert_eq!(answer, Err(Reason::Full));
}

#[test]
fn a_child_that_a_lane_waits_for_passes_the_total_bound() {
    let _watchdog = watchdog();
    let pool = pool_executors::fixed(3).unwrap();
    // With a worker to spare, so that the pool as a whole never stalls.
    pool.prestart(3).unwrap();
    // Either of the two may be the last to start waiting.
    for child_dawdles in [false, true].repeat(20) {
        let lanes = Lanes::bounded(&pool, 4, 1).unwrap();
        let (handle, inner) = (pool.handle(), lanes.clone());
        let parent = lanes.submit("parent", move || {
            inner.execute("parent", || ()).unwrap();
            let (has_started, started) = mpsc::channel();
            let dawdle = move |millis| std::thread::sleep(std::time::Duration::from_millis(millis));
            let child = handle.submit(move || {
                has_started.send(()).unwrap();
                dawdle(child_dawdles.into());
                inner.execute("other", || ())
            });
            started.recv().unwrap();
            dawdle((!child_dawdles).into());
            child.unwrap().join()
        });
        parent.unwrap().join().unwrap().unwrap().unwrap();
    }
}
