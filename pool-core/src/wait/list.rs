//! A list of threads and futures waiting for a condition.
//!
//! A waiter registers and then checks the condition. Whoever changes the condition issues
//! `fence(SeqCst)` and then notifies. With the fence in `register`, one of the two sees the other.

use std::collections::BTreeMap;
use std::task::Waker;

use crate::sync::Mutex;
use crate::sync::atomic::Ordering::{Relaxed, SeqCst};
use crate::sync::atomic::{AtomicBool, fence};
use crate::unwind;

#[derive(Default)]
pub(crate) struct WaitList {
    is_occupied: AtomicBool,
    waiters: Mutex<Waiters>,
}

#[derive(Default)]
struct Waiters {
    by_arrival: BTreeMap<u64, Waker>,
    arrivals: u64,
}

/// One waiter. It keeps its place in line however often it registers.
pub(crate) struct Listener<'a> {
    list: &'a WaitList,
    place: Option<u64>,
}

impl WaitList {
    pub(crate) fn listener(&self) -> Listener<'_> {
        Listener {
            list: self,
            place: None,
        }
    }

    #[inline]
    pub(crate) fn is_occupied(&self) -> bool {
        self.is_occupied.load(Relaxed)
    }

    /// Wakes the waiter that came first.
    #[inline]
    pub(crate) fn notify_one(&self) {
        if self.is_occupied() {
            self.wake_first();
        }
    }

    #[inline]
    pub(crate) fn notify_all(&self) {
        if self.is_occupied() {
            self.wake_all();
        }
    }

    #[cold]
    fn wake_first(&self) {
        if let Some((_, waker)) = self.edit(|waiters| waiters.by_arrival.pop_first()) {
            unwind::contain(|| waker.wake());
        }
    }

    #[cold]
    fn wake_all(&self) {
        for (_, waker) in self.edit(|waiters| std::mem::take(&mut waiters.by_arrival)) {
            unwind::contain(|| waker.wake());
        }
    }

    /// Wakers are user code, so `change` must return those it removes rather than drop them.
    fn edit<R>(&self, change: impl FnOnce(&mut Waiters) -> R) -> R {
        let mut waiters = self.waiters.lock();
        let result: R = change(&mut waiters);
        self.is_occupied
            .store(!waiters.by_arrival.is_empty(), Relaxed);
        result
    }
}

impl Listener<'_> {
    pub(crate) fn register(&mut self, waker: &Waker) {
        let waker: Waker = waker.clone();
        let previous: Option<Waker> = self.list.edit(|waiters| {
            let place: u64 = *self.place.get_or_insert_with(|| {
                waiters.arrivals += 1;
                waiters.arrivals
            });
            waiters.by_arrival.insert(place, waker)
        });
        drop(previous);
        fence(SeqCst);
    }
}

impl Drop for Listener<'_> {
    fn drop(&mut self) {
        let Some(place) = self.place else { return };
        // Missing from the list, it was notified since it last looked: that was meant for someone.
        let waker: Option<Waker> = self.list.edit(|waiters| waiters.by_arrival.remove(&place));
        if waker.is_none() {
            self.list.notify_one();
        }
    }
}
