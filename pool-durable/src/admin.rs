//! Looking over a queue, and stepping in.

use std::time::Duration;

use crate::{
    Counts, Error, Filter, Queue, Record, State, TaskId, error::Result, feeder::Feeder,
    store::statements, task,
};

impl Queue {
    /// Counts the tasks in each state. This reads an index entry for every task.
    pub fn counts(&self) -> Result<Counts> {
        self.read(|store| statements::counts(store))
    }

    /// Lists tasks in order of id.
    pub fn list(&self, filter: Filter) -> Result<Vec<Record>> {
        filter
            .kind
            .iter()
            .try_for_each(|kind| task::check_name("kind", kind))?;
        self.read(move |store| statements::list(store, &filter))
    }

    /// Makes a dead, cancelled or scheduled task ready now. A dead or cancelled one gets all its
    /// attempts back, and keeps its errors.
    pub fn retry(&self, id: TaskId) -> Result<()> {
        if !self.write(move |store| statements::retry(store, id))? {
            return Err(self.find(id)?.wrong_state("dead, cancelled or scheduled"));
        }
        self.wake();
        Ok(())
    }

    /// Cancels a task that has not finished. If it is running, it gets the cancel signal (from
    /// another process, at that one's next poll) and its result is not recorded.
    pub fn cancel(&self, id: TaskId) -> Result<()> {
        if !self.write(move |store| statements::cancel(store, id))? {
            return Err(self.find(id)?.wrong_state("waiting or running"));
        }
        self.status().waiters.wake([id].into_iter());
        self.call(|writer| {
            writer.feeder.iter_mut().for_each(Feeder::audit_soon);
            Ok(())
        })
    }

    /// Deletes the tasks that have been done, dead or cancelled, as `state` says, for at least
    /// `age`. Returns how many. It commits as it goes, so other work is not held up.
    pub fn purge(&self, state: State, age: Duration) -> Result<u64> {
        if !state.is_finished() {
            let message: String =
                format!("only done, dead or cancelled tasks can be purged, not {state} ones");
            return Err(Error::invalid(message));
        }
        let mut total: u64 = 0;
        loop {
            let purged: usize = self.write(move |store| statements::purge(store, state, age))?;
            total += purged as u64;
            if purged < statements::CHUNK {
                return Ok(total);
            }
        }
    }
}
