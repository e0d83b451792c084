//! The queues against the conformance kit and a model, and the kit against broken queues.

mod broken;
mod conformance;
mod model;
mod packing;
