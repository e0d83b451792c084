//! The primitives of an ordinary build.

use std::cell::Cell;
use std::io;
use std::thread::Builder;
use std::time::Instant;

pub use parking_lot::{Mutex, MutexGuard};
pub use std::hint::spin_loop;
pub use std::sync::atomic;
pub use std::thread::{JoinHandle, Thread, current, yield_now};
pub(crate) use std::thread_local;

/// Whether busy-waiting is allowed. It only saves time, so a model leaves it out.
pub const SPINS: bool = true;

/// Reads the monotonic clock.
#[inline]
pub fn now() -> Instant {
    Instant::now()
}

/// Sleeps until the thread is unparked or `deadline` passes. May return early.
pub fn park_until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => std::thread::park_timeout(deadline.saturating_duration_since(now())),
        None => std::thread::park(),
    }
}

/// Starts a thread that runs `main`, then its thread-local destructors, then `last`.
///
/// Where destructors do not run in reverse order of first use, `last` may come before some.
pub fn spawn(
    builder: Builder,
    main: impl FnOnce() + Send + 'static,
    last: impl FnOnce() + Send + 'static,
) -> io::Result<JoinHandle<()>> {
    struct Last(Cell<Option<Box<dyn FnOnce()>>>);

    impl Drop for Last {
        fn drop(&mut self) {
            if let Some(last) = self.0.take() {
                last();
            }
        }
    }

    thread_local!(static LAST: Last = const { Last(Cell::new(None)) });

    builder.spawn(move || {
        LAST.with(|slot| slot.0.set(Some(Box::new(last))));
        main();
    })
}

/// The kernel's id of this thread, on Linux.
pub fn os_thread_id() -> Option<u32> {
    if cfg!(any(not(target_os = "linux"), miri)) {
        return None;
    }
    let link: std::path::PathBuf = std::fs::read_link("/proc/thread-self").ok()?;
    link.file_name()?.to_str()?.parse().ok()
}

/// An `UnsafeCell` whose accesses a model can check.
#[derive(Debug)]
#[repr(transparent)]
pub struct UnsafeCell<T>(std::cell::UnsafeCell<T>);

impl<T> UnsafeCell<T> {
    /// Wraps a value.
    pub fn new(value: T) -> Self {
        Self(std::cell::UnsafeCell::new(value))
    }

    /// Lends a pointer to the value.
    #[inline]
    pub fn with_mut<R>(&self, access: impl FnOnce(*mut T) -> R) -> R {
        access(self.0.get())
    }
}

/// Declares a process-wide value, which a model makes afresh for each execution.
macro_rules! global {
    ($(#[$doc:meta])* static $name:ident: $type:ty = $value:expr;) => {
        $(#[$doc])* static $name: $type = $value;
    };
}
pub(crate) use global;
