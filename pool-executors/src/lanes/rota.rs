//! The order in which lanes get their turns: by priority, and then first come, first served.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};

use super::lane::LaneId;

#[derive(Default)]
pub(super) struct Rota {
    /// Those of priority 0, which is nearly always all of them.
    plain: VecDeque<LaneId>,
    ranked: BTreeMap<(Reverse<i32>, u64), LaneId>,
    arrivals: u64,
}

impl Rota {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.plain.len() + self.ranked.len()
    }

    #[inline]
    pub(super) fn push(&mut self, lane: LaneId, priority: i32) {
        if priority == 0 {
            return self.plain.push_back(lane);
        }
        self.arrivals += 1;
        self.ranked.insert((Reverse(priority), self.arrivals), lane);
    }

    #[inline]
    pub(super) fn pop(&mut self) -> Option<LaneId> {
        match self.ranked.first_entry() {
            Some(first) if first.key().0.0 > 0 || self.plain.is_empty() => Some(first.remove()),
            _ => self.plain.pop_front(),
        }
    }

    /// Keeps only the lanes that still exist, and gives memory back.
    pub(super) fn retain(&mut self, exists: impl Fn(LaneId) -> bool) {
        self.plain.retain(|lane| exists(*lane));
        self.plain.shrink_to(self.plain.len() * 2);
        self.ranked.retain(|_, lane| exists(*lane));
    }
}
