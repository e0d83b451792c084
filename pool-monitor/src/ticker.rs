//! What the monitor's thread and the settings file's have in common.

use std::io;
use std::panic::{self, AssertUnwindSafe};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

/// A shorter period would only spin.
const MIN_PERIOD: Duration = Duration::from_millis(1);

/// A thread that does something once a period. Dropping this ends it, and waits for that.
#[derive(Debug)]
pub(crate) struct Ticker(Option<(Sender<()>, JoinHandle<()>)>);

impl Ticker {
    pub(crate) fn start(
        name: &str,
        period: Duration,
        mut tick: impl FnMut() + Send + 'static,
    ) -> io::Result<Self> {
        let (alive, dropped) = mpsc::channel::<()>();
        let main = move || {
            while dropped.recv_timeout(period.max(MIN_PERIOD)) == Err(RecvTimeoutError::Timeout) {
                contain(&mut tick);
            }
        };
        let thread: JoinHandle<()> = thread::Builder::new().name(name.into()).spawn(main)?;
        Ok(Self(Some((alive, thread))))
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        if let Some((alive, thread)) = self.0.take() {
            drop(alive);
            if thread.thread().id() != thread::current().id() {
                let _ = thread.join();
            }
        }
    }
}

/// Runs user code, whose panic the panic hook will have reported.
pub(crate) fn contain(code: impl FnOnce()) {
    let _ = panic::catch_unwind(AssertUnwindSafe(code));
}
