//! A map whose keys are added in rising order, and mostly removed in about that order.

use std::collections::VecDeque;

/// It is several times faster at that than a tree, and its memory follows its length.
pub(super) struct Members<T> {
    /// Sorted by key. The first is never vacant, and at most about half are.
    entries: VecDeque<(usize, Option<T>)>,
    len: usize,
}

/// Entries that are not worth a sweep.
const FEW: usize = 32;

impl<T> Members<T> {
    pub(super) fn new() -> Self {
        Self {
            entries: VecDeque::new(),
            len: 0,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// `key` must be greater than every key before it.
    pub(super) fn push(&mut self, key: usize, value: T) {
        self.entries.push_back((key, Some(value)));
        self.len += 1;
    }

    pub(super) fn remove(&mut self, key: usize) -> Option<T> {
        let index: usize = self.position(key);
        let entry: &mut (usize, Option<T>) = self.entries.get_mut(index)?;
        let value: T = (entry.0 == key).then(|| entry.1.take())??;
        self.len -= 1;
        while self.entries.front().is_some_and(|(_, it)| it.is_none()) {
            self.entries.pop_front();
        }
        if self.entries.len() > 2 * self.len + FEW {
            self.entries.retain(|(_, it)| it.is_some());
        }
        if self.entries.capacity() > 8 * (self.entries.len() + FEW) {
            self.entries.shrink_to(2 * self.entries.len());
        }
        Some(value)
    }

    /// The entries from `key` on.
    pub(super) fn since(&self, key: usize) -> impl DoubleEndedIterator<Item = (usize, &T)> {
        let entries = self.entries.range(self.position(key)..);
        entries.filter_map(|(key, value)| Some((*key, value.as_ref()?)))
    }

    pub(super) fn into_values(self) -> impl Iterator<Item = T> {
        self.entries.into_iter().filter_map(|(_, value)| value)
    }

    /// The index of the first entry whose key is `key` or more.
    fn position(&self, key: usize) -> usize {
        // Right unless a sweep has left a gap before it.
        let guess: usize = key.saturating_sub(self.entries.front().map_or(0, |first| first.0));
        match self.entries.get(guess) {
            Some((found, _)) if *found == key => guess,
            _ => self.entries.partition_point(|(other, _)| *other < key),
        }
    }
}
