//! Busy-waiting that stops when it does not pay.

use std::cell::Cell;
use std::time::{Duration, Instant};

use crate::sync::{self, thread_local};

/// About what it costs to sleep and be woken, so a spin at worst doubles the cost of a wait.
const BUDGET: Duration = Duration::from_micros(30);
/// Looks between two yields. The thread being waited for may need this very core.
const LOOKS: u32 = 24;
/// More looks before the first yield, for as long as they pay. A yield to another waiter on this
/// core takes longer than they do.
const PATIENT_LOOKS: u32 = 128;
/// A yield this long gave the core to a thread that is busy with something else. A sleeper would
/// have got it back when woken, so spins go without yields for a while.
const STALL: Duration = Duration::from_micros(500);
const WARY: Duration = Duration::from_millis(200);
/// The most chances that are let pass after a run of trials that failed.
const MAX_REST: u16 = 255;

/// One thread's record of a gamble, such as spinning. Each loss doubles the pause before the next.
#[derive(Clone, Copy)]
pub(crate) struct Reluctance {
    /// Chances left to let pass.
    rest: u16,
    /// What `rest` becomes if the next trial fails.
    penalty: u16,
}

/// One thread's record of how its spins have gone.
#[derive(Clone, Copy)]
pub(crate) struct Spinner {
    budget: Duration,
    reluctance: Reluctance,
    to_be_patient: Reluctance,
    stalled: Option<Instant>,
}

impl Reluctance {
    pub(crate) const NONE: Self = Self {
        rest: 0,
        penalty: 0,
    };

    /// Whether to take this chance.
    pub(crate) fn is_overcome(&mut self) -> bool {
        let rest: u16 = self.rest;
        self.rest = rest.saturating_sub(1);
        rest == 0
    }

    pub(crate) fn learn(&mut self, has_paid: bool) {
        *self = match has_paid {
            true => Self::NONE,
            false => Self {
                rest: self.penalty,
                penalty: (self.penalty * 2 + 1).min(MAX_REST),
            },
        };
    }
}

impl Spinner {
    pub(crate) const NEW: Self = Self::with_budget(BUDGET);

    pub(crate) const fn with_budget(budget: Duration) -> Self {
        Self {
            budget,
            reluctance: Reluctance::NONE,
            to_be_patient: Reluctance::NONE,
            stalled: None,
        }
    }

    /// Spins until `ready`, and says whether that came about. May give up without looking.
    ///
    /// After a long yield, `was_well_spent` says whether the core went to the pool's own work.
    pub(crate) fn spin(
        &mut self,
        ready: impl Fn() -> bool,
        was_well_spent: impl FnMut() -> bool,
    ) -> bool {
        if !sync::SPINS || !self.reluctance.is_overcome() {
            return false;
        }
        let is_patient: bool = self.to_be_patient.is_overcome();
        let is_ready: bool = look(if is_patient { PATIENT_LOOKS } else { LOOKS }, &ready);
        if is_patient {
            self.to_be_patient.learn(is_ready);
        }
        let is_ready: bool = is_ready || self.spin_and_yield(ready, was_well_spent);
        self.reluctance.learn(is_ready);
        is_ready
    }

    #[inline(never)]
    fn spin_and_yield(
        &mut self,
        ready: impl Fn() -> bool,
        mut was_well_spent: impl FnMut() -> bool,
    ) -> bool {
        let mut start: Option<Instant> = None;
        loop {
            let now: Instant = sync::now();
            if now - *start.get_or_insert(now) > self.budget {
                return false;
            }
            if self.stalled.is_none_or(|time| now - time >= WARY) {
                sync::yield_now();
                let back: Instant = sync::now();
                if back - now > BUDGET && was_well_spent() {
                    start = None;
                } else if back - now > STALL {
                    self.stalled = Some(back);
                }
            }
            if look(LOOKS, &ready) {
                return true;
            }
        }
    }
}

/// Spins on behalf of a thread that waits for a pool, such as a joiner.
pub(crate) fn spin_as_guest(ready: impl Fn() -> bool) -> bool {
    thread_local!(static SPINNER: Cell<Spinner> = const { Cell::new(Spinner::NEW) });

    let mut spinner: Spinner = SPINNER.with(Cell::get);
    let is_ready: bool = spinner.spin(ready, || false);
    SPINNER.with(|kept| kept.set(spinner));
    is_ready
}

#[inline]
fn look(times: u32, ready: &impl Fn() -> bool) -> bool {
    (0..times).any(|_| {
        ready() || {
            sync::spin_loop();
            false
        }
    })
}
