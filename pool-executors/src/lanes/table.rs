//! The lanes that have work, and whose turn it is. This is all that the lock guards, and it runs
//! none of the user's code but the keys' `eq`.
//!
//! A lane exists while it has a task waiting or running. If it has one waiting and none running, it
//! is on the rota. The rota may also name lanes that have since ended or started, and those are
//! passed over.

use std::sync::Arc;

use pool_core::__private::ext::Room;
use pool_core::{Task, TaskKey};

use super::lane::{Lane, LaneId, Taken};
use super::line;
use super::rota::Rota;
use super::store::Store;

/// Lanes that a table may keep room for beyond its need.
const SLACK: usize = 16;

pub(super) struct Table<K> {
    lanes: Store<K>,
    rota: Rota,
    /// Tasks waiting, in all lanes.
    waiting: usize,
}

/// How many tasks may wait.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub(super) per_key: usize,
    pub(super) total: usize,
}

/// Which limit a task has met.
pub(super) enum Full {
    Lane(LaneId, Arc<Room>),
    Total,
}

/// What became of a lane when its task had run.
pub(super) enum Turn<K> {
    /// It has no more tasks. Its key is user code, to be dropped outside the lock.
    Ended(Lane<K>),
    /// It should go on at once, for a worker that waits behind it.
    Owed,
    Passed,
}

impl<K: Eq> Table<K> {
    pub(super) fn new(seed: u32) -> Self {
        Self {
            lanes: Store::new(seed),
            rota: Rota::default(),
            waiting: 0,
        }
    }

    pub(super) fn waiting(&self) -> usize {
        self.waiting
    }

    pub(super) fn keys(&self) -> usize {
        self.lanes.len()
    }

    /// Whether some lane may be waiting for a worker.
    #[inline]
    pub(super) fn wants_worker(&self) -> bool {
        self.rota.len() > 0
    }

    /// Takes `task` if there is room, and `key` too if it has no lane.
    #[inline]
    pub(super) fn push(
        &mut self,
        tag: u32,
        key: &mut Option<K>,
        task: &mut Option<Task>,
        limits: Limits,
    ) -> Result<(), Full> {
        let found: Option<u32> = self.lanes.find(tag, |lane| Some(&lane.key) == key.as_ref());
        if let Some(lane) = found.map(|slot| self.lanes.at(slot))
            && lane.line.len() >= limits.per_key
        {
            let room: Arc<Room> = Arc::clone(lane.room.get_or_insert_default());
            return Err(Full::Lane(lane.id, room));
        }
        if self.waiting >= limits.total {
            return Err(Full::Total);
        }
        let slot: u32 =
            found.unwrap_or_else(|| (self.lanes).insert(tag, key.take().expect("it is offered")));
        let lane: &mut Lane<K> = self.lanes.at(slot);
        lane.line.push(task.take().expect("it is offered"), tag);
        lane.enrol(&mut self.rota);
        self.waiting += 1;
        Ok(())
    }

    /// Starts the turn of the next lane on the rota.
    #[inline]
    pub(super) fn start_next(&mut self) -> Option<Taken> {
        loop {
            if let Some(slot) = self.lanes.locate(self.rota.pop()?) {
                let lane: &mut Lane<K> = self.lanes.at(slot);
                lane.is_on_rota = false;
                if let Some(taken) = lane.start() {
                    self.waiting -= 1;
                    return Some(taken);
                }
            }
        }
    }

    /// Starts a lane's turn ahead of the rota, unless it is running.
    pub(super) fn start(&mut self, id: LaneId) -> Option<Taken> {
        let taken: Taken = self.lanes.at(self.lanes.locate(id)?).start()?;
        self.waiting -= 1;
        Some(taken)
    }

    #[inline]
    pub(super) fn end_turn(&mut self, id: LaneId) -> Turn<K> {
        // After `shutdown_now` the lane is gone.
        let Some(slot) = self.lanes.locate(id) else {
            return Turn::Passed;
        };
        let lane: &mut Lane<K> = self.lanes.at(slot);
        lane.is_running = false;
        if lane.line.head().is_none() {
            return Turn::Ended(self.end(slot));
        }
        lane.enrol(&mut self.rota);
        match lane.owed {
            0 => Turn::Passed,
            _ => Turn::Owed,
        }
    }

    /// Notes that a worker waits for this task. Returns its lane and whether it is the next there.
    pub(super) fn await_task(&mut self, key: TaskKey<'_>) -> Option<(LaneId, bool)> {
        let (lane, ahead) = self.find(key)?;
        lane.owed = lane.owed.max(u16::try_from(ahead + 1).unwrap_or(u16::MAX));
        Some((lane.id, ahead == 0))
    }

    /// Takes out a waiting task, and its lane if that was all it had.
    pub(super) fn remove(&mut self, key: TaskKey<'_>) -> Option<(Taken, Option<Lane<K>>)> {
        let (lane, ahead) = self.find(key)?;
        let task: Task = lane.line.remove(ahead, lane.id.tag)?;
        let taken: Taken = lane.taken(task);
        let has_ended: bool = !lane.is_running && lane.line.head().is_none();
        self.waiting -= 1;
        let ended: Option<Lane<K>> = has_ended.then(|| self.end(taken.lane.slot));
        Some((taken, ended))
    }

    pub(super) fn rooms(&self) -> Vec<Arc<Room>> {
        (self.lanes.iter().filter_map(|lane| lane.room.clone())).collect()
    }

    /// Empties the table, oldest lane first.
    pub(super) fn drain(&mut self) -> (Vec<Task>, Vec<Lane<K>>) {
        (self.rota, self.waiting) = (Rota::default(), 0);
        let mut lanes: Vec<Lane<K>> = self.lanes.drain();
        let tasks = (lanes.iter_mut()).flat_map(|lane| std::iter::from_fn(|| lane.line.pop()));
        (tasks.collect(), lanes)
    }

    /// The task's lane, and how many places are ahead of it there.
    fn find(&mut self, key: TaskKey<'_>) -> Option<(&mut Lane<K>, usize)> {
        let has_it = |lane: &Lane<K>| lane.line.find(key).is_some();
        let lane: &mut Lane<K> = self.lanes.at(self.lanes.find(line::tag_of(key), has_it)?);
        lane.line.find(key).map(|ahead| (lane, ahead))
    }

    /// Removes a lane, and keeps the memory in proportion to those that are left.
    #[inline]
    fn end(&mut self, slot: u32) -> Lane<K> {
        let lane: Lane<K> = self.lanes.remove(slot);
        let need: usize = self.lanes.len() + SLACK;
        if self.lanes.peak() > need * 32 || self.rota.len() > need * 2 {
            self.shrink();
        }
        lane
    }

    #[cold]
    fn shrink(&mut self) {
        self.lanes.compact();
        self.rota.retain(|id| self.lanes.locate(id).is_some());
    }
}
