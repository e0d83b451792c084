//! Busy-waiting that stops when it does not pay.

use std::cell::Cell;
use std::time::{Duration, Instant};

use crate::sync::{self, thread_local};

/// About what it costs to sleep and be woken, so a spin at worst doubles the cost of a wait.
const BUDGET: Duration = Duration::from_micros(20);
/// Looks between two yields. The thread being waited for may need this very core.
const LOOKS: u32 = 24;
/// The most waits that go without a spin after a run of spins that failed.
const MAX_REST: u16 = 255;

/// One thread's record of how its spins have gone.
#[derive(Clone, Copy)]
pub(crate) struct Spinner {
    /// Waits left that will not spin.
    rest: u16,
    /// What `rest` becomes if the next spin fails.
    penalty: u16,
}

impl Spinner {
    pub(crate) const NEW: Self = Self {
        rest: 0,
        penalty: 0,
    };

    /// Spins until `ready`, and says whether that came about. May give up without looking.
    pub(crate) fn spin(&mut self, ready: impl Fn() -> bool) -> bool {
        if !sync::SPINS || self.rest > 0 {
            self.rest = self.rest.saturating_sub(1);
            return false;
        }
        let mut start: Option<Instant> = None;
        loop {
            for _ in 0..LOOKS {
                if ready() {
                    self.penalty = 0;
                    return true;
                }
                sync::spin_loop();
            }
            let now: Instant = sync::now();
            if now - *start.get_or_insert(now) > BUDGET {
                self.rest = self.penalty;
                self.penalty = (self.penalty * 2 + 1).min(MAX_REST);
                return false;
            }
            sync::yield_now();
        }
    }
}

/// Spins on behalf of a thread that waits for a pool, such as a joiner.
pub(crate) fn spin_as_guest(ready: impl Fn() -> bool) -> bool {
    thread_local!(static SPINNER: Cell<Spinner> = const { Cell::new(Spinner::NEW) });

    let mut spinner: Spinner = SPINNER.with(Cell::get);
    let is_ready: bool = spinner.spin(ready);
    SPINNER.with(|kept| kept.set(spinner));
    is_ready
}
