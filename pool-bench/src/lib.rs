//! Benchmarks of the pool beside its peers.
