//! The frames that say what a thread is doing, which live on its stack.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{self, Sender};
use std::{cell::Cell, thread};

use pool_executors::policies::CallerRuns;
use pool_executors::queues::SynchronousQueue;
use pool_executors::{PoolHandle, ThreadPool, cancel, fixed};
use pool_testkit::{Latch, watchdog};

use crate::explode;

fn walk_the_frames() -> (bool, bool) {
    (PoolHandle::current().is_some(), cancel::is_requested())
}

#[test]
fn frames_unwind_with_nested_joins() {
    fn descend(depth: usize) {
        let pool = PoolHandle::current().unwrap();
        if depth > 0 {
            let child = pool.submit(move || descend(depth - 1)).unwrap();
            assert!(child.join().unwrap_err().to_string().ends_with("planned"));
        }
        assert_eq!(walk_the_frames(), (true, false));
        explode();
    }

    let _watch = watchdog();
    let pool = fixed(1).unwrap();
    let error = pool.submit(|| descend(20)).unwrap().join().unwrap_err();
    assert!(error.to_string().ends_with("planned"));
}

#[test]
fn a_panic_on_the_caller_leaves_no_frame_behind() {
    let _watch = watchdog();
    let builder = ThreadPool::builder(SynchronousQueue::new()).max_size(1);
    let (pool, gate) = (builder.policy(CallerRuns).build().unwrap(), Latch::new(1));
    let opened = gate.clone();
    pool.execute(move || opened.wait()).unwrap();
    assert!(catch_unwind(AssertUnwindSafe(|| pool.execute(explode))).is_err());
    assert_eq!(walk_the_frames(), (false, false));
    gate.count_down();
}

#[test]
fn a_thread_local_destructor_finds_no_frame() {
    struct Reporter(Sender<(bool, bool)>);

    impl Drop for Reporter {
        fn drop(&mut self) {
            thread::yield_now();
            self.0.send(walk_the_frames()).unwrap();
        }
    }

    thread_local!(static REPORTER: Cell<Option<Reporter>> = const { Cell::new(None) });

    let _watch = watchdog();
    let (pool, (sender, receiver)) = (fixed(1).unwrap(), mpsc::channel());
    pool.submit(|| REPORTER.set(Some(Reporter(sender))))
        .unwrap();
    drop(pool);
    assert_eq!(receiver.try_recv(), Ok((false, false)));
}
