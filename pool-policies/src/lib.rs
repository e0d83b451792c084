//! Rejection policies for pool-core.
