use pool_executors::WorkQueue;
use pool_executors::queues::{ArrayQueue, LinkedQueue, PriorityQueue, SynchronousQueue};

/// One of the built-in queues, with its bound.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QueueKind {
    /// A `LinkedQueue`.
    Linked(Option<usize>),
    /// An `ArrayQueue`.
    Array(usize),
    /// A `SynchronousQueue`.
    Synchronous,
    /// A `PriorityQueue`.
    Priority(Option<usize>),
}

impl QueueKind {
    /// Makes the queue.
    pub fn build(self) -> Box<dyn WorkQueue> {
        match self {
            Self::Linked(Some(bound)) => Box::new(LinkedQueue::bounded(bound)),
            Self::Linked(None) => Box::new(LinkedQueue::unbounded()),
            Self::Array(bound) => Box::new(ArrayQueue::new(bound)),
            Self::Synchronous => Box::new(SynchronousQueue::new()),
            Self::Priority(Some(bound)) => Box::new(PriorityQueue::bounded(bound)),
            Self::Priority(None) => Box::new(PriorityQueue::unbounded()),
        }
    }

    /// The bound that it starts with.
    pub fn capacity(self) -> Option<usize> {
        match self {
            Self::Linked(bound) | Self::Priority(bound) => bound,
            Self::Array(bound) => Some(bound),
            Self::Synchronous => Some(0),
        }
    }

    /// Whether it can change its bound, and free the slot of a cancelled task.
    pub fn is_elastic(self) -> bool {
        matches!(self, Self::Linked(_) | Self::Priority(_))
    }
}
