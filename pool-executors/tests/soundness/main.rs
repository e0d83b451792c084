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

use pool_executors::{PoolBuilder, ThreadPool, builders};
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
    hold(builders::fixed(1))
}

/// As [`stuck`], with the builder's queue, policy and hooks.
fn hold(builder: PoolBuilder) -> (ThreadPool, Latch) {
    let (pool, gate) = (builder.core_size(1).build().unwrap(), Latch::new(1));
    let opened = gate.clone();
    pool.execute(move || opened.wait()).unwrap();
    (pool, gate)
}
