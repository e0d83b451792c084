//! What a pool promises, through its public API: Java's rules, Java's traps, and faults that have
//! been reported against other pools.

mod admission;
mod asynchronous;
mod construction;
mod dropping;
mod extremes;
mod factory;
mod handles;
mod hooks;
#[cfg(target_os = "linux")]
mod kernel;
mod order;
mod presets;
mod properties;
mod races;
mod rejection;
mod second_check;
mod shutdown;
mod sizing;
mod support;
mod user_code;
mod windows;
