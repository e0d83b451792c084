//! A collection ordered by due time and then by arrival, for entries that mostly leave early.
//!
//! Entries are appended to pages of 64, and only the pages are kept in order, each by a time that
//! none of its entries comes before. So an insert is a push, a removal is a lookup, and the work of
//! sorting is done only for entries that come due. No step takes time in proportion to the whole,
//! apart from resizing the index of pages, and a page shrinks as it empties.

use std::collections::BTreeSet;
use std::mem;

use hashbrown::HashMap;

/// Entries in a page: one for each bit of [`Page::present`].
const PAGE: u64 = u64::BITS as u64;

pub(super) struct Timetable<T> {
    /// The page that is being filled.
    open: Page<T>,
    /// Earlier pages by number. None is empty.
    sealed: HashMap<u64, Page<T>>,
    /// The bound and the number of each sealed page.
    order: BTreeSet<(u64, u64)>,
    /// A page that has become sparse. It shrinks when another does, unless it has emptied by then,
    /// as it will if entries leave in the order they came.
    sparse: u64,
    /// The next entry's position. Its page is `next / PAGE`.
    next: u64,
    len: usize,
}

struct Page<T> {
    entries: Vec<(u64, Option<T>)>,
    /// Which of the page's positions `entries` still has a place for.
    present: u64,
    len: usize,
    /// No entry is due before this. Removals leave it too early.
    bound: u64,
}

impl<T> Timetable<T> {
    pub(super) fn new() -> Self {
        Self {
            open: Page::new(Vec::new()),
            sealed: HashMap::new(),
            order: BTreeSet::new(),
            sparse: 0,
            next: PAGE,
            len: 0,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// The position that the next entry will get. None is used twice, and none is 0, which is the
    /// position of a task that was never inserted.
    #[inline]
    pub(super) fn next_position(&self) -> u64 {
        self.next
    }

    #[inline]
    pub(super) fn insert(&mut self, due: u64, value: T) {
        self.open.entries.push((due, Some(value)));
        self.open.present |= 1 << (self.next % PAGE);
        self.open.len += 1;
        self.open.bound = self.open.bound.min(due);
        self.len += 1;
        self.next += 1;
        if self.next.is_multiple_of(PAGE) {
            self.seal();
        }
    }

    /// The time of the entry at `position`, if it is still here.
    pub(super) fn due(&self, position: u64) -> Option<u64> {
        let page: &Page<T> = match position / PAGE {
            number if number == self.next / PAGE => &self.open,
            number => self.sealed.get(&number)?,
        };
        let (due, value) = &page.entries[page.index(position)?];
        value.as_ref().map(|_| *due)
    }

    #[inline]
    pub(super) fn remove(&mut self, position: u64) -> Option<T> {
        let number: u64 = position / PAGE;
        let is_open: bool = number == self.next / PAGE;
        let page: &mut Page<T> = match is_open {
            true => &mut self.open,
            false => self.sealed.get_mut(&number)?,
        };
        let index: usize = page.index(position)?;
        let value: T = page.entries[index].1.take()?;
        page.len -= 1;
        self.len -= 1;
        match page.len {
            _ if is_open => {}
            0 => self.discard(number),
            _ if number != self.sparse && page.is_sparse() => self.note_sparse(number),
            _ => {}
        }
        Some(value)
    }

    /// The time and the position of the entry that comes first.
    pub(super) fn first(&mut self) -> Option<(u64, u64)> {
        let open: Option<(u64, u64)> = self.open.first(self.next / PAGE);
        while let Some(&(bound, number)) = self.order.first() {
            if open.is_some_and(|(due, _)| due < bound) {
                break;
            }
            let page: &mut Page<T> = self.sealed.get_mut(&number).expect("it is in the order");
            let (due, position) = page.first(number).expect("a sealed page is not empty");
            if due == bound {
                return Some((due, position));
            }
            page.bound = due;
            self.order.pop_first();
            self.order.insert((due, number));
        }
        open
    }

    /// Removes the entries that `is_wanted` picks, and returns them in order.
    pub(super) fn extract(&mut self, is_wanted: impl Fn(&T) -> bool) -> Vec<T> {
        let pages = (self.sealed.iter().map(|(number, page)| (*number, page)))
            .chain([(self.next / PAGE, &self.open)]);
        let mut wanted: Vec<(u64, u64)> = pages
            .flat_map(|(number, page)| page.iter(number))
            .filter_map(|(key, value)| is_wanted(value).then_some(key))
            .collect();
        wanted.sort_unstable();
        (wanted.into_iter())
            .filter_map(|(_, position)| self.remove(position))
            .collect()
    }

    #[inline(never)]
    fn seal(&mut self) {
        let mut page: Page<T> = mem::replace(&mut self.open, Page::new(Vec::new()));
        if page.len == 0 {
            page.entries.clear();
            self.open.entries = page.entries;
            return;
        }
        self.open.entries.reserve_exact(PAGE as usize);
        if page.is_sparse() {
            page.shrink();
        }
        let number: u64 = self.next / PAGE - 1;
        self.order.insert((page.bound, number));
        self.sealed.insert(number, page);
    }

    #[inline(never)]
    fn note_sparse(&mut self, number: u64) {
        let earlier: u64 = mem::replace(&mut self.sparse, number);
        if let Some(page) = self.sealed.get_mut(&earlier) {
            page.shrink();
        }
    }

    #[inline(never)]
    fn discard(&mut self, number: u64) {
        let page: Page<T> = self.sealed.remove(&number).expect("it was just seen");
        self.order.remove(&(page.bound, number));
        if self.sealed.len() * 8 < self.sealed.capacity() {
            self.sealed.shrink_to(self.sealed.len() * 2);
        }
    }
}

impl<T> Page<T> {
    fn new(entries: Vec<(u64, Option<T>)>) -> Self {
        Self {
            entries,
            present: 0,
            len: 0,
            bound: u64::MAX,
        }
    }

    #[inline]
    fn index(&self, position: u64) -> Option<usize> {
        if self.present == u64::MAX {
            return Some((position % PAGE) as usize);
        }
        let bit: u64 = 1 << (position % PAGE);
        (self.present & bit != 0).then(|| (self.present & (bit - 1)).count_ones() as usize)
    }

    /// Each entry's time and position, and its value.
    fn iter(&self, number: u64) -> impl Iterator<Item = ((u64, u64), &T)> {
        let mut present: u64 = self.present;
        self.entries.iter().filter_map(move |(due, value)| {
            let position: u64 = number * PAGE + u64::from(present.trailing_zeros());
            present &= present - 1;
            Some(((*due, position), value.as_ref()?))
        })
    }

    fn first(&self, number: u64) -> Option<(u64, u64)> {
        self.iter(number).map(|(key, _)| key).min()
    }

    /// Otherwise a few long timers among many short ones would each keep a whole page.
    #[inline]
    fn is_sparse(&self) -> bool {
        self.len * 8 <= self.entries.len()
    }

    #[inline(never)]
    fn shrink(&mut self) {
        self.present = (self.iter(0)).fold(0, |bits, ((_, position), _)| bits | 1 << position);
        let mut kept: Vec<(u64, Option<T>)> = Vec::with_capacity(self.len);
        kept.extend(self.entries.drain(..).filter(|(_, value)| value.is_some()));
        self.entries = kept;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 48,
            rng_seed: RngSeed::Fixed(4),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn it_behaves_as_a_sorted_set(
            filling in prop::collection::vec((0..8u8, 0..40u64), 0..600),
            emptying in prop::collection::vec((4..8u8, 0..999u64), 0..600),
        ) {
            let mut table = Timetable::new();
            let mut model = BTreeSet::new();
            for (step, number) in filling.into_iter().chain(emptying) {
                if step < 5 {
                    let position = table.next_position();
                    table.insert(number % 40, position);
                    model.insert((number % 40, position));
                } else if let Some(&(due, position)) = model.iter().nth(match step {
                    5 => 0,
                    _ => number as usize % model.len().max(1),
                }) {
                    prop_assert_eq!(table.due(position), Some(due));
                    prop_assert_eq!(table.remove(position), Some(position));
                    prop_assert_eq!((table.remove(position), table.due(position)), (None, None));
                    model.remove(&(due, position));
                }
                if number % 3 == 0 {
                    prop_assert_eq!(table.first(), model.first().copied());
                }
                prop_assert_eq!(table.len(), model.len());
            }
            let rest: Vec<u64> = model.iter().map(|(_, position)| *position).collect();
            prop_assert_eq!(table.extract(|_| true), rest);
            prop_assert!(table.sealed.is_empty() && table.order.is_empty());
        }
    }
}
