//! Lanes by key and by id.
//!
//! The lanes lie side by side, mostly in the order in which they will run, and the hash table holds
//! only their slots. With many keys that keeps the table in the cache, and workers off most of it.

use hashbrown::HashTable;

use super::lane::{Lane, LaneId};

pub(super) struct Store<K> {
    slots: Vec<Option<Lane<K>>>,
    free: Vec<u32>,
    /// The tag and the slot of each lane.
    index: HashTable<(u32, u32)>,
    serial: u32,
}

impl<K> Store<K> {
    /// `serial` should be random, so that the lanes' tokens differ from those of other stores.
    pub(super) fn new(serial: u32) -> Self {
        Self {
            slots: Vec::new(),
            free: Vec::new(),
            index: HashTable::new(),
            serial,
        }
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.index.len()
    }

    /// How many lanes it has had at once since it was last compacted.
    #[inline]
    pub(super) fn peak(&self) -> usize {
        self.slots.len()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Lane<K>> {
        self.slots.iter().flatten()
    }

    /// The slot of the lane that has this tag and that `is_it` picks.
    #[inline]
    pub(super) fn find(&self, tag: u32, is_it: impl Fn(&Lane<K>) -> bool) -> Option<u32> {
        let matches = |&(other, slot): &(u32, u32)| {
            other == tag && self.slots[slot as usize].as_ref().is_some_and(&is_it)
        };
        self.index.find(spread(tag), matches).map(|(_, slot)| *slot)
    }

    /// The slot of the lane, unless it has ended.
    #[inline]
    pub(super) fn locate(&self, id: LaneId) -> Option<u32> {
        let is_it = |lane: &Lane<K>| (lane.id.tag, lane.id.serial) == (id.tag, id.serial);
        match self.slots.get(id.slot as usize) {
            Some(Some(lane)) if is_it(lane) => Some(id.slot),
            _ => self.find(id.tag, is_it),
        }
    }

    #[inline]
    pub(super) fn at(&mut self, slot: u32) -> &mut Lane<K> {
        self.slots[slot as usize].as_mut().expect("it was found")
    }

    #[inline]
    pub(super) fn insert(&mut self, tag: u32, key: K) -> u32 {
        self.serial = self.serial.wrapping_add(1);
        let (serial, slot): (u32, u32) = (self.serial, 0);
        self.place(Lane::new(LaneId { tag, serial, slot }, key))
    }

    #[inline]
    pub(super) fn remove(&mut self, slot: u32) -> Lane<K> {
        let lane: Lane<K> = self.slots[slot as usize].take().expect("it was found");
        if let Ok(entry) = (self.index).find_entry(spread(lane.id.tag), |it| it.1 == slot) {
            entry.remove();
        }
        self.free.push(slot);
        lane
    }

    /// Gives back the memory of the lanes that have ended.
    pub(super) fn compact(&mut self) {
        for lane in self.take().slots.into_iter().flatten() {
            self.place(lane);
        }
    }

    /// Takes out every lane, oldest first.
    pub(super) fn drain(&mut self) -> Vec<Lane<K>> {
        let mut lanes: Vec<Lane<K>> = self.take().slots.into_iter().flatten().collect();
        lanes.sort_by_key(|lane| std::cmp::Reverse(self.serial.wrapping_sub(lane.id.serial)));
        lanes
    }

    fn take(&mut self) -> Self {
        std::mem::replace(self, Self::new(self.serial))
    }

    #[inline]
    fn place(&mut self, mut lane: Lane<K>) -> u32 {
        let slot: u32 = self.free.pop().unwrap_or_else(|| {
            self.slots.push(None);
            u32::try_from(self.slots.len() - 1).expect("so many lanes would not fit in memory")
        });
        let tag: u32 = lane.id.tag;
        lane.id.slot = slot;
        self.slots[slot as usize] = Some(lane);
        (self.index).insert_unique(spread(tag), (tag, slot), |(tag, _)| spread(*tag));
        slot
    }
}

/// The table reads both ends of a hash.
#[inline]
fn spread(tag: u32) -> u64 {
    u64::from(tag) << 32 | u64::from(tag)
}
