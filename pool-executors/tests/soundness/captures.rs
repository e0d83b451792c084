//! Closures and results of every shape, inline in a task, boxed, and in a cell.

use std::cell::Cell;
use std::fmt::Debug;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use pool_executors::{JoinError, Task, fixed};
use pool_testkit::{Probe, watchdog};

use crate::{Bomb, explode, stuck};

#[derive(Clone, Debug, PartialEq)]
#[repr(align(16))]
struct Small(Box<u8>);

#[derive(Clone, Debug, PartialEq)]
#[repr(align(4096))]
struct Paged<T>(T);

/// Sends copies of `value` down every path, with nothing else captured, and checks them there.
fn carry<T: Clone + Debug + PartialEq + Send + 'static>(
    make: impl Fn() -> T + Copy + Send + 'static,
) {
    let _watch = watchdog();
    let task = || {
        let value = make();
        move || {
            assert!((&raw const value).is_aligned());
            assert_eq!(value, make());
            value
        }
    };
    let plain = || {
        let task = task();
        move || drop(task())
    };
    Task::new(plain()).run();
    drop(Task::new(plain()));
    drop(Task::with_handle(task()));
    let (pool, gate) = stuck();
    pool.execute(plain()).unwrap();
    drop(pool.submit(task()).unwrap());
    assert!(pool.submit(task()).unwrap().cancel());
    let handle = pool.submit(task()).unwrap();
    gate.count_down();
    assert_eq!(handle.join().unwrap(), make());
    let scoped = pool.scope(|scope| {
        scope.spawn(plain());
        scope.submit(task()).unwrap().join().unwrap()
    });
    assert_eq!(scoped.unwrap(), make());
    pool.wait_idle();
    assert_eq!(pool.stats().panicked, 0);
}

#[test]
fn captures_on_each_side_of_the_inline_limit_arrive_whole() {
    carry(|| [7_u8; 1]);
    carry(|| [7_u8; 23]);
    carry(|| [7_u8; 24]);
    carry(|| [7_u8; 25]);
    carry(|| String::from("three words"));
    carry(|| (String::from("four words"), Box::new(4)));
}

#[test]
fn captures_with_padding_or_cells_arrive_whole() {
    carry(|| (1_u8, Box::new(2), 3_u16));
    carry(|| Cell::new(5_u64));
    carry(|| None::<String>);
}

#[test]
fn over_aligned_captures_stay_aligned() {
    carry(|| Small(Box::new(1)));
    carry(|| Paged(Box::new(1)));
    carry(|| Paged(()));
}

#[test]
fn large_captures_arrive_whole() {
    carry(|| ([9_u64; 1024], Box::new(1)));
}

#[test]
fn zero_sized_captures_are_dropped_once() {
    static MADE: AtomicUsize = AtomicUsize::new(0);
    static DROPPED: AtomicUsize = AtomicUsize::new(0);

    #[derive(Clone, Debug, PartialEq)]
    struct Nothing;

    impl Drop for Nothing {
        fn drop(&mut self) {
            DROPPED.fetch_add(1, Relaxed);
        }
    }

    carry(|| {
        MADE.fetch_add(1, Relaxed);
        Nothing
    });
    assert_eq!(DROPPED.load(Relaxed), MADE.load(Relaxed));
}

#[test]
fn a_panic_in_the_body_or_a_destructor_drops_the_captures_once() {
    fn check<const PADDING: usize>() {
        let probe = Probe::new();
        let failing = || {
            let captures = (probe.token(), [0_u8; PADDING]);
            move || {
                let _captures = captures;
                explode();
            }
        };
        let armed = || {
            let captures = (Bomb(probe.token()), [0_u8; PADDING]);
            move || drop(captures)
        };
        let fails = |code: &dyn Fn()| assert!(catch_unwind(AssertUnwindSafe(code)).is_err());
        fails(&|| Task::new(failing()).run());
        fails(&|| Task::new(armed()).run());
        fails(&|| drop(Task::new(armed())));
        let (pool, gate) = stuck();
        assert!(pool.submit(armed()).unwrap().cancel());
        pool.execute(failing()).unwrap();
        pool.execute(armed()).unwrap();
        let handle = pool.submit(failing()).unwrap();
        gate.count_down();
        assert!(matches!(handle.join(), Err(JoinError::Panicked(_))));
        assert_eq!(probe.counts().1, 7);
    }

    let _watch = watchdog();
    check::<0>();
    check::<64>();
}

#[test]
fn a_result_whose_destructor_panics_is_dropped_once() {
    let _watch = watchdog();
    let (pool, probe) = (fixed(1).unwrap(), Probe::new());
    let token = probe.token();
    let handle = pool.submit(|| Bomb(token)).unwrap();
    pool.wait_idle();
    assert!(catch_unwind(AssertUnwindSafe(|| drop(handle))).is_err());
    let token = probe.token();
    let (task, handle) = Task::with_handle(|| Bomb(token));
    drop(handle);
    task.run();
    assert_eq!(probe.counts().1, 2);
}
