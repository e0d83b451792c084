//! Faults that the soak or the model found, each pinned by a test that needs no luck.

use std::panic::{AssertUnwindSafe, catch_unwind};

use std::pin::pin;
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::task::{Context, Wake, Waker};

use pool_executors::queues::SynchronousQueue;
use pool_executors::{PoolHandle, Reason, ThreadPool};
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
