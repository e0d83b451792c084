use std::io::Write;
use std::panic::Location;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

/// How long a test waits for something that should happen at once, on a machine under any load.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Ends the process, naming the test, unless the guard is dropped in twice the [`PATIENCE`].
/// Start each test with `let _watchdog = watchdog();`.
#[must_use = "the watch ends when this is dropped"]
#[track_caller]
pub fn watchdog() -> impl Sized {
    let site: &Location<'_> = Location::caller();
    let test: String = thread::current().name().unwrap_or("a test").to_owned();
    let (guard, dropped) = mpsc::channel::<()>();
    thread::spawn(move || {
        if dropped.recv_timeout(2 * PATIENCE) == Err(RecvTimeoutError::Timeout) {
            // Not `eprintln`, whose output the test harness would capture and lose.
            let _ = writeln!(std::io::stderr(), "\nwatchdog: {test} ({site}) hangs");
            std::process::abort();
        }
    });
    guard
}

/// Waits for a state that no latch can announce, such as a pool having shrunk.
///
/// # Panics
///
/// If it does not come about within the [`PATIENCE`].
#[track_caller]
pub fn eventually(mut is_so: impl FnMut() -> bool) {
    let start: Instant = Instant::now();
    while !is_so() {
        assert!(start.elapsed() < PATIENCE, "the condition never came true");
        thread::sleep(Duration::from_micros(100));
    }
}
