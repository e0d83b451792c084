//! Faults planted in the queue on request, to show that the soak catches them.

use std::str::FromStr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use pool_executors::{Task, WorkQueue};

/// The fault strikes at one in this many tasks.
const EVERY: u32 = 1000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Plant {
    /// Drops a task unrun.
    Lose,
    /// Keeps a task for ever.
    Forget,
    /// Leaks a kilobyte.
    Leak,
    /// Stops giving tasks out.
    Stall,
}

pub(crate) struct Planted {
    plant: Plant,
    queue: Box<dyn WorkQueue>,
    is_stalled: AtomicBool,
}

impl FromStr for Plant {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name {
            "lose" => Ok(Self::Lose),
            "forget" => Ok(Self::Forget),
            "leak" => Ok(Self::Leak),
            "stall" => Ok(Self::Stall),
            _ => Err("the faults are lose, forget, leak and stall"),
        }
    }
}

impl Planted {
    pub(crate) fn new(plant: Plant, queue: Box<dyn WorkQueue>) -> Self {
        let is_stalled: AtomicBool = AtomicBool::new(false);
        Self {
            plant,
            queue,
            is_stalled,
        }
    }
}

impl WorkQueue for Planted {
    fn poll(&self) -> Option<Task> {
        static POLLED: AtomicU32 = AtomicU32::new(1);

        if self.is_stalled.load(Relaxed) {
            return None;
        }
        let task: Task = self.queue.poll()?;
        if !POLLED.fetch_add(1, Relaxed).is_multiple_of(EVERY) {
            return Some(task);
        }
        match self.plant {
            Plant::Lose => _ = crate::faults::shielded(|| drop(task)),
            Plant::Forget => std::mem::forget(task),
            Plant::Leak => {
                std::hint::black_box(Box::leak(Box::new([0_u8; 1024])));
                return Some(task);
            }
            Plant::Stall => {
                self.is_stalled.store(true, Relaxed);
                return Some(task);
            }
        }
        self.queue.poll()
    }

    fn offer(&self, task: Task) -> Result<(), Task> {
        self.queue.offer(task)
    }

    fn close(&self) {
        self.queue.close();
    }

    fn len(&self) -> usize {
        self.queue.len()
    }

    fn capacity(&self) -> Option<usize> {
        self.queue.capacity()
    }
}
