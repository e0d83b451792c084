//! Busy-waiting that stops when it does not pay.

use std::cell::Cell;
use std::time::{Duration, Instant};

use crate::sync::{self, thread_local};

/// About what it costs to sleep and be woken, so a spin at worst doubles the cost of a wait.
const BUDGET: Duration = Duration::from_micros(20);
/// Looks between two yields. The thread being waited for may need this very core.
const LOOKS: u32 = 24;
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

/// Spins until `ready`, and says whether that came about. May give up without looking.
pub(crate) fn spin(reluctance: &mut Reluctance, ready: impl Fn() -> bool) -> bool {
    if !sync::SPINS || !reluctance.is_overcome() {
        return false;
    }
    let mut start: Option<Instant> = None;
    let is_ready: bool = 'spin: loop {
        for _ in 0..LOOKS {
            if ready() {
                break 'spin true;
            }
            sync::spin_loop();
        }
        let now: Instant = sync::now();
        if now - *start.get_or_insert(now) > BUDGET {
            break false;
        }
        sync::yield_now();
    };
    reluctance.learn(is_ready);
    is_ready
}

/// Spins on behalf of a thread that waits for a pool, such as a joiner.
pub(crate) fn spin_as_guest(ready: impl Fn() -> bool) -> bool {
    thread_local!(static TO_SPIN: Cell<Reluctance> = const { Cell::new(Reluctance::NONE) });

    let mut reluctance: Reluctance = TO_SPIN.with(Cell::get);
    let is_ready: bool = spin(&mut reluctance, ready);
    TO_SPIN.with(|kept| kept.set(reluctance));
    is_ready
}
