//! Tests of the pool against a model, and of the soak itself.

mod soak;
