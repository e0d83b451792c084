//! Linked, array, hand-off and priority queues for pool-core.
