//! What the benchmark programs share. Run them with `cargo xtask bench`.

#![forbid(unsafe_code)]

mod paths;

use std::sync::{Arc, Barrier};

pub use paths::{PATHS, Path, PerTask};

/// Workers that are blocked until this is dropped, so that tasks stay in the queue.
#[derive(Debug)]
pub struct Held(Arc<Barrier>);

impl Held {
    /// Passes a blocking task to `execute` for each worker, and returns once all have started.
    pub fn new(workers: usize, execute: impl Fn(Box<dyn FnOnce() + Send>)) -> Held {
        let gate: Arc<Barrier> = Arc::new(Barrier::new(workers + 1));
        for gate in std::iter::repeat_n(Arc::clone(&gate), workers) {
            execute(Box::new(move || {
                gate.wait();
                gate.wait();
            }));
        }
        gate.wait();
        Held(gate)
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.0.wait();
    }
}
