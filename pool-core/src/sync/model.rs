//! The primitives of a `--cfg loom` build, and the controls that a model has over them.
//!
//! Loom chooses the schedule, and which write each load sees. Everything here runs on one real
//! thread, which loom switches only inside its own operations, so the bookkeeping between two such
//! operations is atomic and orders nothing.

#[path = "model/atomic.rs"]
pub mod atomic;
#[path = "model/control.rs"]
pub mod control;
#[path = "model/thread.rs"]
mod thread;
#[path = "model/world.rs"]
mod world;

use std::time::Instant;

pub use loom::sync::MutexGuard;
pub use thread::{
    JoinHandle, Thread, current, park_until, spawn, yield_now, yield_now as spin_loop,
};

/// Whether busy-waiting is allowed. It only saves time, so a model leaves it out.
pub const SPINS: bool = false;

/// Reads the clock, which moves only in [`control::advance`].
#[track_caller]
pub fn now() -> Instant {
    world::clock().newest(atomic::Ordering::Relaxed)
}

/// A model's threads are unknown to the kernel.
pub fn os_thread_id() -> Option<u32> {
    None
}

/// Loom's lock, with parking_lot's signatures.
#[derive(Debug, Default)]
pub struct Mutex<T>(loom::sync::Mutex<T>);

impl<T> Mutex<T> {
    /// Wraps a value.
    pub fn new(value: T) -> Self {
        Self(loom::sync::Mutex::new(value))
    }

    /// Waits for the lock.
    #[track_caller]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        let guard: MutexGuard<'_, T> = self.0.lock().expect("loom's lock reports no poison");
        world::note("lock", None);
        guard
    }

    /// Takes the lock if it is free.
    #[track_caller]
    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        let guard: Option<MutexGuard<'_, T>> = self.0.try_lock().ok();
        world::note("try_lock", Some(u64::from(guard.is_some())));
        guard
    }

    /// Reaches the value through the only reference.
    pub fn get_mut(&mut self) -> &mut T {
        self.0.get_mut().expect("loom's lock reports no poison")
    }
}

/// An `UnsafeCell` whose accesses, and the drop of its value, must each happen before the next.
#[derive(Debug)]
pub struct UnsafeCell<T>(loom::cell::UnsafeCell<T>);

impl<T> UnsafeCell<T> {
    /// Wraps a value.
    pub fn new(value: T) -> Self {
        Self(loom::cell::UnsafeCell::new(value))
    }

    /// Lends a pointer to the value.
    #[track_caller]
    pub fn with_mut<R>(&self, access: impl FnOnce(*mut T) -> R) -> R {
        world::note("cell", None);
        self.0.with_mut(access)
    }
}

impl<T> Drop for UnsafeCell<T> {
    fn drop(&mut self) {
        // Other cells may be freed by std's `Arc`, whose ordering loom cannot see.
        if std::mem::needs_drop::<T>() {
            self.with_mut(|_| ());
        }
    }
}

/// Declares a process-wide value, which a model makes afresh for each execution.
macro_rules! global {
    ($(#[$doc:meta])* static $name:ident: $type:ty = $value:expr;) => {
        loom::lazy_static! { $(#[$doc])* static ref $name: $type = $value; }
    };
}
pub(crate) use global;

/// Declares a value for each of a model's threads. Loom's macro does not take `const { .. }`.
macro_rules! per_thread {
    ($($(#[$doc:meta])* static $name:ident: $type:ty = $value:expr);+ $(;)?) => {
        $(loom::thread_local!($(#[$doc])* static $name: $type = { $value });)+
    };
}
pub(crate) use per_thread as thread_local;
