//! Forking, in a process where no other test can hold a lock at the time.

#![cfg(target_os = "linux")]

use std::panic::{AssertUnwindSafe, catch_unwind};

use pool_executors::fixed;
use pool_testkit::{PATIENCE, watchdog};

#[test]
fn a_child_can_build_a_pool_and_the_parents_goes_on_working() {
    let _watchdog = watchdog();
    let inherited = fixed(4).unwrap();
    (0..100).for_each(|_| inherited.execute(|| {}).unwrap());
    inherited.wait_idle();

    // SAFETY: the other threads are idle, and the child leaves through `_exit`.
    let child = unsafe { libc::fork() };
    assert!(child >= 0);
    if child == 0 {
        // SAFETY: it takes no pointer. The child has no watchdog thread, so this ends a hang.
        unsafe { libc::alarm(PATIENCE.as_secs() as u32) };
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            inherited.detach();
            let pool = fixed(4).unwrap();
            let tasks: Vec<_> = (0..100).map(|n| pool.submit(move || n).unwrap()).collect();
            assert!(tasks.into_iter().map(|it| it.join().unwrap()).eq(0..100));
        }));
        // SAFETY: it takes no pointer, and keeps the child out of the test harness.
        unsafe { libc::_exit(outcome.is_err().into()) };
    }
    let mut status = -1;
    // SAFETY: `status` is a valid place to write to.
    assert_eq!(unsafe { libc::waitpid(child, &mut status, 0) }, child);
    assert_eq!(status, 0);
    assert_eq!(inherited.submit(|| 42).unwrap().join().unwrap(), 42);
}
