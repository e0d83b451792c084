//! The scheduler and keyed lanes, through the public API.

mod delayed;
mod lanes;
mod lanes_full;
mod lanes_joins;
mod memory;
mod periodic;
mod shutdown;
mod support;
