//! Many tasks at once: all of them, the first that succeeds, as they finish, or in order.

mod all;
mod any;
mod batch;
mod completion;
mod inbox;
mod map;
mod members;

pub use any::{Failure, NoSuccess};
pub use completion::TaskGroup;
pub use map::Map;
