//! Durations, counted in buckets.

use std::fmt;
use std::time::Duration;

/// Each doubling has `1 << PRECISION` buckets, so a bucket's middle is within 1/32 of its values.
const PRECISION: u32 = 4;
/// Longer times, of over 39 hours, count as this.
const MAX_NANOS: u64 = (1 << 47) - 1;
pub(crate) const BUCKETS: usize = bucket_of(MAX_NANOS) + 1;

/// How long some tasks waited or ran, each to within about 3%.
#[derive(Clone, PartialEq, Eq)]
pub struct Latency(pub(crate) Box<[u64; BUCKETS]>);

impl Latency {
    /// The number of tasks.
    pub fn count(&self) -> u64 {
        self.0.iter().sum()
    }

    /// The time that a share `q` of the tasks did not exceed, such as 0.99. `None` with no tasks.
    pub fn quantile(&self, q: f64) -> Option<Duration> {
        let rank: u64 = (q.clamp(0.0, 1.0) * self.count() as f64).ceil() as u64;
        let mut seen: u64 = 0;
        self.buckets().find_map(|(time, count)| {
            seen += count;
            (seen >= rank).then_some(time)
        })
    }

    /// The times that occur, shortest first, and how often.
    pub(crate) fn buckets(&self) -> impl Iterator<Item = (Duration, u64)> {
        (self.0.iter().enumerate().filter(|(_, count)| **count > 0))
            .map(|(bucket, count)| (Duration::from_nanos(middle_of(bucket)), *count))
    }

    pub(crate) fn since(&self, earlier: &Self) -> Self {
        Self(Box::new(std::array::from_fn(|at| {
            self.0[at] - earlier.0[at]
        })))
    }
}

impl Default for Latency {
    fn default() -> Self {
        Self(Box::new([0; BUCKETS]))
    }
}

impl fmt::Debug for Latency {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.buckets()).finish()
    }
}

#[inline]
pub(crate) const fn bucket_of(nanos: u64) -> usize {
    let nanos: u64 = if nanos < MAX_NANOS { nanos } else { MAX_NANOS };
    let shift: u32 = (nanos | 1 << PRECISION).ilog2() - PRECISION;
    ((shift << PRECISION) as u64 + (nanos >> shift)) as usize
}

fn middle_of(bucket: usize) -> u64 {
    let shift: usize = (bucket >> PRECISION).saturating_sub(1);
    let lowest: u64 = ((bucket - (shift << PRECISION)) as u64) << shift;
    lowest + (1 << shift) / 2
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_time_is_close_to_the_middle_of_its_bucket() {
        let mut nanos = 0;
        while nanos <= MAX_NANOS {
            assert!(middle_of(bucket_of(nanos)).abs_diff(nanos) <= nanos / 32);
            nanos += 1 + nanos / 1000;
        }
        assert_eq!(bucket_of(u64::MAX), BUCKETS - 1);
    }

    #[test]
    fn quantiles_go_by_rank() {
        let mut latency = Latency::default();
        assert_eq!(latency.quantile(0.5), None);
        (latency.0[3], latency.0[9]) = (99, 1);
        let at = |q| latency.quantile(q).unwrap().as_nanos();
        assert_eq!([at(0.0), at(0.99), at(0.995), at(7.0)], [3, 3, 9, 9]);
    }
}
