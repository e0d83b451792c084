//! Order statistics. Timings here have two modes and long tails, so means would mislead.

use serde::{Deserialize, Serialize};

/// The median and range of some rounds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Spread {
    pub(super) median: f64,
    pub(super) low: f64,
    pub(super) high: f64,
}

impl Spread {
    /// `values` must not be empty.
    pub(super) fn of(values: &[f64]) -> Spread {
        let values: Vec<f64> = sorted(values);
        let last: usize = values.len() - 1;
        Spread {
            median: f64::midpoint(values[last / 2], values[last.div_ceil(2)]),
            low: values[0],
            high: values[last],
        }
    }
}

/// Each round's `above` over the same round's `below`.
pub(super) fn ratios(above: &[f64], below: &[f64]) -> Vec<f64> {
    std::iter::zip(above, below).map(|(a, b)| a / b).collect()
}

/// A value that the true median lies under with a chance of at most `risk`, by the sign test.
/// `None` if there are too few values to say.
pub(super) fn median_at_least(values: &[f64], risk: f64) -> Option<f64> {
    let n: f64 = values.len() as f64;
    // The chances that exactly `k`, and at most `k`, values fall under the true median.
    let mut exactly: f64 = 0.5_f64.powf(n);
    let mut at_most: f64 = 0.0;
    (0..)
        .zip(sorted(values))
        .take_while(|&(k, _)| {
            at_most += exactly;
            exactly *= (n - f64::from(k)) / f64::from(k + 1);
            at_most <= risk
        })
        .last()
        .map(|(_, value)| value)
}

fn sorted(values: &[f64]) -> Vec<f64> {
    let mut values: Vec<f64> = values.to_vec();
    values.sort_by(f64::total_cmp);
    values
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn median_of_an_even_count_lies_between_the_middle_two() {
        let spread = Spread::of(&[9.0, 1.0, 4.0, 2.0]);
        assert_eq!((spread.low, spread.median, spread.high), (1.0, 3.0, 9.0));
    }

    #[test]
    fn median_bound_follows_the_binomial_distribution() {
        let upto = |n: u32| (1..=n).map(f64::from).collect::<Vec<_>>();
        // Of 30 fair coins, at most 6 are heads with chance 0.0007, and at most 7 with 0.0026.
        assert_eq!(median_at_least(&upto(30), 0.001), Some(7.0));
        assert_eq!(median_at_least(&upto(10), 0.001), Some(1.0));
        assert_eq!(median_at_least(&upto(9), 0.001), None);
    }
}
