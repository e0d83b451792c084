use std::sync::Arc;

use parking_lot::{Condvar, Mutex};

/// Opens after a number of `count_down` calls. Clones share the count.
#[derive(Clone, Debug)]
pub struct Latch(Arc<(Mutex<usize>, Condvar)>);

impl Latch {
    /// A latch that opens after `count` calls.
    pub fn new(count: usize) -> Self {
        Self(Arc::new((Mutex::new(count), Condvar::new())))
    }

    /// Counts one call.
    pub fn count_down(&self) {
        let (count, opened) = &*self.0;
        let mut count = count.lock();
        *count = count.saturating_sub(1);
        if *count == 0 {
            opened.notify_all();
        }
    }

    /// Waits until it is open.
    pub fn wait(&self) {
        let (count, opened) = &*self.0;
        opened.wait_while(&mut count.lock(), |count| *count > 0);
    }

    /// Whether `wait` would return at once.
    pub fn is_open(&self) -> bool {
        *self.0.0.lock() == 0
    }
}
