//! One key's tasks, and whether it is running.

use std::sync::Arc;

use pool_core::__private::ext::Room;
use pool_core::Task;

use super::line::Line;
use super::rota::Rota;

/// Tells a lane from every other, including earlier ones with the same key.
#[derive(Clone, Copy)]
pub(super) struct LaneId {
    /// Part of the key's hash, by which the lane can be found without the key.
    pub(super) tag: u32,
    pub(super) serial: u32,
    /// Where the store had the lane. It may have moved since.
    pub(super) slot: u32,
}

pub(super) struct Lane<K> {
    pub(super) id: LaneId,
    pub(super) key: K,
    pub(super) line: Line,
    pub(super) is_running: bool,
    pub(super) is_on_rota: bool,
    /// How many of its next tasks a blocked worker is waiting for.
    pub(super) owed: u16,
    /// Submitters that found this lane full.
    pub(super) room: Option<Arc<Room>>,
}

/// A task that has left its lane, and the submitters that may take its place.
pub(super) struct Taken {
    pub(super) lane: LaneId,
    pub(super) task: Task,
    pub(super) room: Option<Arc<Room>>,
}

impl LaneId {
    /// The token that the lane's runner holds. It is odd, and so is no other token's address.
    #[inline]
    pub(super) fn token(self) -> usize {
        (u64::from(self.tag) << 32 | u64::from(self.serial) << 1 | 1) as usize
    }
}

impl<K> Lane<K> {
    #[inline]
    pub(super) fn new(id: LaneId, key: K) -> Self {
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

    /// Puts the lane on the rota, if it is ready for a turn and not there yet.
    #[inline]
    pub(super) fn enrol(&mut self, rota: &mut Rota) {
        if !self.is_running
            && !self.is_on_rota
            && let Some(head) = self.line.head()
        {
            rota.push(self.id, head.info().priority());
            self.is_on_rota = true;
        }
    }

    #[inline]
    pub(super) fn start(&mut self) -> Option<Taken> {
        if self.is_running {
            return None;
        }
        let task: Task = self.line.pop()?;
        self.is_running = true;
        self.owed = self.owed.saturating_sub(1);
        Some(self.taken(task))
    }

    #[inline]
    pub(super) fn taken(&self, task: Task) -> Taken {
        Taken {
            lane: self.id,
            task,
            room: (self.room.as_ref().filter(|room| room.is_occupied())).cloned(),
        }
    }
}
