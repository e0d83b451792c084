//! Each queue keeps the contract. The kit has its own watchdog.

use pool_core::testing::{Violation, check_queue};
use pool_queues::{ArrayQueue, LinkedQueue, PriorityQueue, SynchronousQueue};

#[test]
fn the_linked_queue_conforms() -> Result<(), Violation> {
    check_queue(|| LinkedQueue::bounded(1))?;
    check_queue(|| LinkedQueue::bounded(300))?;
    check_queue(LinkedQueue::unbounded)
}

#[test]
fn the_array_queue_conforms() -> Result<(), Violation> {
    check_queue(|| ArrayQueue::new(1))?;
    check_queue(|| ArrayQueue::new(37))
}

#[test]
fn the_priority_queue_conforms() -> Result<(), Violation> {
    check_queue(|| PriorityQueue::bounded(5))?;
    check_queue(PriorityQueue::unbounded)
}

#[test]
fn the_synchronous_queue_conforms() -> Result<(), Violation> {
    check_queue(SynchronousQueue::new)
}
