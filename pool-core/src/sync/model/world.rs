//! What one execution of a model knows besides loom's own state.

use std::cell::{Cell, RefCell};
use std::panic::Location;
use std::rc::Rc;
use std::time::Instant;

use super::atomic::{Atomic, Word};
use super::thread::Thread;

#[derive(Default)]
pub(super) struct World {
    pub(super) threads: Vec<Thread>,
    pub(super) clock: Option<Rc<Atomic<Instant>>>,
    /// Whether loom will come back and try the alternatives to its present choices.
    pub(super) is_exploring: bool,
    /// How many more loads may see a write that is not the newest.
    pub(super) stale_reads: usize,
    pub(super) steps: Vec<Step>,
}

/// One line of the account that a failure prints.
pub(super) struct Step {
    pub(super) thread: usize,
    pub(super) action: &'static str,
    pub(super) value: Option<u64>,
    pub(super) site: &'static Location<'static>,
}

std::thread_local!(static WORLD: RefCell<World> = RefCell::default());
loom::thread_local!(static NUMBER: Cell<usize> = Cell::new(0));

/// `look` must not call loom, which could switch threads.
pub(super) fn with<R>(look: impl FnOnce(&mut World) -> R) -> R {
    WORLD.with_borrow_mut(look)
}

/// The index of this thread in [`World::threads`].
pub(super) fn me() -> usize {
    NUMBER.with(Cell::get)
}

pub(super) fn set_me(number: usize) {
    NUMBER.with(|me| me.set(number));
}

pub(super) fn clock() -> Rc<Atomic<Instant>> {
    with(|world| world.clock.clone()).expect("a model is running")
}

#[track_caller]
pub(super) fn note(action: &'static str, value: Option<u64>) {
    let step: Step = Step {
        thread: me(),
        action,
        value,
        site: Location::caller(),
    };
    with(|world| world.steps.push(step));
}

/// Returns the previous setting.
pub(super) fn set_exploring(is_exploring: bool) -> bool {
    let before: bool = with(|world| std::mem::replace(&mut world.is_exploring, is_exploring));
    match (before, is_exploring) {
        (false, true) => loom::explore(),
        (true, false) => loom::stop_exploring(),
        _ => {}
    }
    before
}

/// Runs `code` in one order only. If it does not block, no other thread runs meanwhile, and loom
/// ascribes a race with it to this thread's previous operation.
pub(super) fn unexplored<R>(code: impl FnOnce() -> R) -> R {
    let before: bool = set_exploring(false);
    let result: R = code();
    set_exploring(before);
    result
}

impl Word for Instant {
    fn shown(self) -> Option<u64> {
        None
    }
}
