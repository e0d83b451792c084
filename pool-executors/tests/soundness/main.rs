//! Tests aimed at the unsafe code. They pass by themselves, and say most under
//! `cargo xtask sanitize`: every capture owns heap memory, and is read and written with no lock.

mod captures;
mod cell;
mod context;
mod handles;
mod labels;
mod queue;
mod scope;
mod wide;

use std::panic::resume_unwind;

use pool_executors::{ThreadPool, fixed};
use pool_testkit::Latch;

/// How often a race is run.
const ROUNDS: usize = if cfg!(miri) { 4 } else { 500 };

/// Panics when dropped.
struct Bomb<T>(T);

impl<T> Drop for Bomb<T> {
    fn drop(&mut self) {
        explode();
    }
}

/// Panics with a payload on the heap, and prints nothing.
fn explode() {
    resume_unwind(Box::new(String::from("planned")));
}

/// A pool whose only worker is busy until the latch opens.
fn stuck() -> (ThreadPool, Latch) {
    let (pool, gate) = (fixed(1).unwrap(), Latch::new(1));
    let opened = gate.clone();
    pool.execute(move || opened.wait()).unwrap();
    (pool, gate)
}
