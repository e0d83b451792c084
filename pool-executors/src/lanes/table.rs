//! The lanes that have work, and whose turn it is. This is all that the lock guards, and it runs
//! none of the user's code but the keys' `eq`.
//!
//! A lane exists while it has a task waiting or running. If it has one waiting and none running, it
//! is on the rota. The rota may also name lanes that have since ended or started, and those are
//! passed over.

use std::sync::Arc;

use hashbrown::HashTable;
use pool_core::ext::Room;
use pool_core::{Task, TaskKey};

use super::line::{self, Line};
use super::rota::Rota;

/// Lanes that a table may keep room for beyond its need.
const SLACK: usize = 16;

/// Tells a lane from every other, including earlier ones with the same key.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct LaneId {
    /// Part of the key's hash, by which the lane can be found without the key.
    tag: u32,
    serial: u32,
}

pub(super) struct Table<K> {
    lanes: HashTable<Lane<K>>,
    rota: Rota,
    /// Tasks waiting, in all lanes.
    waiting: usize,
    serial: u32,
}

pub(super) struct Lane<K> {
    id: LaneId,
    key: K,
    line: Line,
    is_running: bool,
    is_on_rota: bool,
    /// How many of its next tasks a blocked worker is waiting for.
    owed: u32,
    /// Submitters that found this lane full.
    room: Option<Arc<Room>>,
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

/// A task that has left its lane, and the submitters that may take its place.
pub(super) struct Taken {
    pub(super) lane: LaneId,
    pub(super) task: Task,
    pub(super) room: Option<Arc<Room>>,
}

/// What became of a lane when its task had run.
pub(super) enum Turn<K> {
    /// It has no more tasks. Its key is user code, to be dropped outside the lock.
    Ended(Lane<K>),
    /// It should go on at once, for a worker that waits behind it.
    Owed,
    Passed,
}

impl LaneId {
    /// The token that the lane's runner holds. It is odd, and so is no other token's address.
    #[inline]
    pub(super) fn token(self) -> usize {
        (u64::from(self.tag) << 32 | u64::from(self.serial) << 1 | 1) as usize
    }
}

impl<K: Eq> Table<K> {
    /// `serial` should be random, so that tokens differ from those of other tables.
    pub(super) fn new(serial: u32) -> Self {
        Self {
            lanes: HashTable::new(),
            rota: Rota::default(),
            waiting: 0,
            serial,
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
        let is_its = |lane: &Lane<K>| lane.id.tag == tag && Some(&lane.key) == key.as_ref();
        let lane: &mut Lane<K> = match self.lanes.find_mut(spread(tag), is_its) {
            Some(lane) if lane.line.len() >= limits.per_key => {
                return Err(Full::Lane(
                    lane.id,
                    Arc::clone(lane.room.get_or_insert_default()),
                ));
            }
            _ if self.waiting >= limits.total => return Err(Full::Total),
            Some(lane) => lane,
            None => {
                self.serial = self.serial.wrapping_add(1);
                let serial: u32 = self.serial;
                let key: K = key.take().expect("a key is taken once");
                let lane: Lane<K> = Lane::new(LaneId { tag, serial }, key);
                (self.lanes.insert_unique(spread(tag), lane, Lane::hash)).into_mut()
            }
        };
        lane.line
            .push(task.take().expect("a task is taken once"), tag);
        lane.enrol(&mut self.rota);
        self.waiting += 1;
        Ok(())
    }

    /// Starts the turn of the next lane on the rota.
    #[inline]
    pub(super) fn start_next(&mut self) -> Option<Taken> {
        loop {
            let id: LaneId = self.rota.pop()?;
            if let Some(lane) = self.lanes.find_mut(spread(id.tag), |lane| lane.id == id) {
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
        let taken: Taken = (self.lanes.find_mut(spread(id.tag), |lane| lane.id == id))?.start()?;
        self.waiting -= 1;
        Some(taken)
    }

    #[inline]
    pub(super) fn end_turn(&mut self, id: LaneId) -> Turn<K> {
        // After `shutdown_now` the lane is gone.
        let Ok(mut entry) = self.lanes.find_entry(spread(id.tag), |lane| lane.id == id) else {
            return Turn::Passed;
        };
        let lane: &mut Lane<K> = entry.get_mut();
        lane.is_running = false;
        if lane.line.head().is_none() {
            let (lane, _) = entry.remove();
            self.tidy();
            return Turn::Ended(lane);
        }
        lane.enrol(&mut self.rota);
        match lane.owed {
            0 => Turn::Passed,
            _ => Turn::Owed,
        }
    }

    /// Notes that a worker waits for this task. Returns its lane and whether it is the next there.
    pub(super) fn await_task(&mut self, key: TaskKey<'_>) -> Option<(LaneId, bool)> {
        let (lane, ahead) = find(&mut self.lanes, key)?;
        lane.owed = lane.owed.max(ahead as u32 + 1);
        Some((lane.id, ahead == 0))
    }

    /// Takes out a waiting task, and its lane if that was all it had.
    pub(super) fn remove(&mut self, key: TaskKey<'_>) -> Option<(Taken, Option<Lane<K>>)> {
        let (lane, ahead) = find(&mut self.lanes, key)?;
        let task: Task = lane.line.remove(ahead, lane.id.tag)?;
        let taken: Taken = lane.taken(task);
        self.waiting -= 1;
        let has_ended: bool = !lane.is_running && lane.line.head().is_none();
        match has_ended.then(|| self.end_turn(taken.lane)) {
            Some(Turn::Ended(lane)) => Some((taken, Some(lane))),
            _ => Some((taken, None)),
        }
    }

    pub(super) fn rooms(&self) -> Vec<Arc<Room>> {
        (self.lanes.iter().filter_map(|lane| lane.room.clone())).collect()
    }

    /// Empties the table, oldest lane first.
    pub(super) fn drain(&mut self) -> (Vec<Task>, Vec<Lane<K>>) {
        let Self { lanes, serial, .. } = std::mem::replace(self, Self::new(self.serial));
        let mut lanes: Vec<Lane<K>> = lanes.into_iter().collect();
        lanes.sort_by_key(|lane| std::cmp::Reverse(serial.wrapping_sub(lane.id.serial)));
        let tasks = (lanes.iter_mut()).flat_map(|lane| std::iter::from_fn(|| lane.line.pop()));
        (tasks.collect(), lanes)
    }

    /// Keeps the memory in proportion to the lanes that are left.
    #[inline]
    fn tidy(&mut self) {
        let need: usize = self.lanes.len() + SLACK;
        if self.lanes.capacity() > need * 8 || self.rota.len() > need * 2 {
            self.shrink();
        }
    }

    #[cold]
    fn shrink(&mut self) {
        self.lanes.shrink_to(self.lanes.len() * 2, Lane::hash);
        let lanes: &HashTable<Lane<K>> = &self.lanes;
        (self.rota).retain(|id| lanes.find(spread(id.tag), |lane| lane.id == id).is_some());
    }
}

impl<K> Lane<K> {
    /// The submitters that were waiting for this lane.
    pub(super) fn room(&self) -> Option<&Room> {
        self.room.as_deref()
    }

    #[inline]
    fn new(id: LaneId, key: K) -> Self {
        Self {
            id,
            key,
            line: Line::default(),
            is_running: false,
            is_on_rota: false,
            owed: 0,
            room: None,
        }
    }

    fn hash(&self) -> u64 {
        spread(self.id.tag)
    }

    #[inline]
    fn enrol(&mut self, rota: &mut Rota) {
        if !self.is_running
            && !self.is_on_rota
            && let Some(head) = self.line.head()
        {
            rota.push(self.id, head.info().priority());
            self.is_on_rota = true;
        }
    }

    #[inline]
    fn start(&mut self) -> Option<Taken> {
        if self.is_running {
            return None;
        }
        let task: Task = self.line.pop()?;
        self.is_running = true;
        self.owed = self.owed.saturating_sub(1);
        Some(self.taken(task))
    }

    #[inline]
    fn taken(&self, task: Task) -> Taken {
        Taken {
            lane: self.id,
            task,
            room: (self.room.as_ref().filter(|room| room.is_occupied())).cloned(),
        }
    }
}

/// The task's lane, and how many places are ahead of it there.
fn find<'a, K>(
    lanes: &'a mut HashTable<Lane<K>>,
    key: TaskKey<'_>,
) -> Option<(&'a mut Lane<K>, usize)> {
    lanes
        .iter_hash_mut(spread(line::tag_of(key)))
        .find_map(|lane| lane.line.find(key).map(|ahead| (lane, ahead)))
}

/// The table reads both ends of a hash.
#[inline]
fn spread(tag: u32) -> u64 {
    u64::from(tag) << 32 | u64::from(tag)
}
