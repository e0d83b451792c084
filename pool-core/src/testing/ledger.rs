//! Numbered tasks whose fates can be seen, and a pool to go with them.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::task::Home;
use crate::{PoolBuilder, PoolHandle, Task, TaskBuilder, TaskHandle, ThreadPool, WorkQueue};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fate {
    Pending,
    Ran,
    Dropped,
}

/// Makes tasks and records what becomes of them.
#[derive(Clone, Default)]
pub(super) struct Ledger(Arc<Mutex<Vec<Fate>>>);

/// What a task captures.
pub(super) struct Entry {
    ledger: Ledger,
    pub(super) id: usize,
}

impl Ledger {
    pub(super) fn entry(&self) -> Entry {
        let mut fates = self.0.lock();
        fates.push(Fate::Pending);
        Entry {
            ledger: self.clone(),
            id: fates.len() - 1,
        }
    }

    /// A task that is not submitted to `pool`. Two in three have a handle.
    pub(super) fn task(&self, pool: &PoolHandle) -> (usize, Task, Option<TaskHandle<()>>) {
        let entry: Entry = self.entry();
        let (id, options): (usize, TaskBuilder<'_>) = (entry.id, entry.options(pool));
        let made = match id % 3 {
            0 => options.make(|| entry.run()).map(|task| (id, task, None)),
            _ => (options.make_with_handle(|| entry.run(), Home::NOWHERE))
                .map(|(task, handle)| (id, task, Some(handle))),
        };
        made.expect("only a task with a deadline can fail")
    }

    pub(super) fn fate(&self, id: usize) -> Fate {
        self.0.lock()[id]
    }

    /// The first task that has this fate.
    pub(super) fn find(&self, fate: Fate) -> Option<usize> {
        self.0.lock().iter().position(|&it| it == fate)
    }
}

impl Entry {
    /// Names the task by its number, and gives it one of a few priorities.
    pub(super) fn options<'a>(&self, pool: &'a PoolHandle) -> TaskBuilder<'a> {
        let priority: i32 = [0, 1, 0, -1, i32::MAX, 0, i32::MIN][self.id % 7];
        pool.task().name(self.id.to_string()).priority(priority)
    }

    pub(super) fn run(self) {
        self.ledger.0.lock()[self.id] = Fate::Ran;
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        let fate: &mut Fate = &mut self.ledger.0.lock()[self.id];
        if *fate == Fate::Pending {
            *fate = Fate::Dropped;
        }
    }
}

/// The number of a task, if it is one of a ledger's.
pub(super) fn id_of(task: &Task) -> Option<usize> {
    task.info().name()?.parse().ok()
}

/// A pool of one worker and two slots.
pub(super) fn small_pool() -> ThreadPool {
    let builder: PoolBuilder = ThreadPool::builder(TwoSlots::default());
    let built = builder.name("conformance").core_size(1).build();
    built.expect("the sizes are possible")
}

/// The tasks, and whether it is closed.
#[derive(Default)]
struct TwoSlots(Mutex<(VecDeque<Task>, bool)>);

impl WorkQueue for TwoSlots {
    fn offer(&self, task: Task) -> Result<(), Task> {
        let (tasks, is_closed) = &mut *self.0.lock();
        if *is_closed || Some(tasks.len()) == self.capacity() {
            return Err(task);
        }
        tasks.push_back(task);
        Ok(())
    }

    fn poll(&self) -> Option<Task> {
        self.0.lock().0.pop_front()
    }

    fn close(&self) {
        self.0.lock().1 = true;
    }

    fn len(&self) -> usize {
        self.0.lock().0.len()
    }

    fn capacity(&self) -> Option<usize> {
        Some(2)
    }
}
