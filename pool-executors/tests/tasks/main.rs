//! What people do with tasks: groups, scopes, async, options, nested waits and worker state.

mod asynchronous;
mod completion;
mod forwarding;
mod invoke;
mod joining;
mod local;
mod map;
mod memory;
mod options;
mod retention;
mod scope;
mod scope_nested;
mod support;

#[global_allocator]
static HEAP: pool_testkit::Counting = pool_testkit::COUNTING;
