//! Keeps panics in user code from reaching the pool's own bookkeeping.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// What a panic carries.
pub(crate) type Payload = Box<dyn Any + Send>;

/// Runs user code and returns its panic as a value.
#[inline]
pub(crate) fn catch<T>(code: impl FnOnce() -> T) -> Result<T, Payload> {
    catch_unwind(AssertUnwindSafe(code))
}

/// Runs user code whose panic has nowhere to go. The panic hook has already reported it.
#[inline]
pub(crate) fn contain(code: impl FnOnce()) {
    if let Err(payload) = catch(code) {
        dispose(payload);
    }
}

/// Drops a payload, whose destructor may panic in its turn.
#[cold]
pub(crate) fn dispose(mut payload: Payload) {
    // A payload can panic with another of its own kind for ever, so the chain is cut somewhere.
    for _ in 0..8 {
        match catch(move || drop(payload)) {
            Ok(()) => return,
            Err(next) => payload = next,
        }
    }
    std::mem::forget(payload);
}

/// The text of a panic, if it has one.
pub(crate) fn message(payload: &(dyn Any + Send)) -> Option<&str> {
    let literal: Option<&str> = payload.downcast_ref::<&str>().copied();
    literal.or_else(|| payload.downcast_ref::<String>().map(String::as_str))
}

/// Runs a closure when dropped, also during a panic.
pub(crate) struct Defer<F: FnMut()>(pub(crate) F);

impl<F: FnMut()> Drop for Defer<F> {
    #[inline]
    fn drop(&mut self) {
        (self.0)();
    }
}
