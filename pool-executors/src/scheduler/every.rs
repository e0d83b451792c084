//! When a periodic task runs next.

use std::time::Duration;

use pool_core::ConfigError;

use super::clock::nanos;

/// How a periodic task repeats. Its runs never overlap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Every {
    period: Duration,
    rule: Rule,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Rule {
    Skip,
    CatchUp,
    Delay,
}

impl Every {
    /// On ticks that are `period` apart, so that it does not drift. After a stall it runs once, and
    /// the ticks that pass during a run are skipped.
    ///
    /// # Errors
    ///
    /// If `period` is zero.
    pub fn fixed_rate(period: Duration) -> Result<Self, ConfigError> {
        Self::new("period", period, Rule::Skip)
    }

    /// As [`fixed_rate`](Self::fixed_rate), but once for every tick: missed runs follow back to
    /// back, as in Java.
    ///
    /// # Errors
    ///
    /// If `period` is zero.
    pub fn fixed_rate_catching_up(period: Duration) -> Result<Self, ConfigError> {
        Self::new("period", period, Rule::CatchUp)
    }

    /// With `delay` between the end of one run and the start of the next.
    ///
    /// # Errors
    ///
    /// If `delay` is zero.
    pub fn fixed_delay(delay: Duration) -> Result<Self, ConfigError> {
        Self::new("delay", delay, Rule::Delay)
    }

    fn new(setting: &'static str, period: Duration, rule: Rule) -> Result<Self, ConfigError> {
        match period.is_zero() {
            true => Err(ConfigError::new(setting, "must be more than zero")),
            false => Ok(Self { period, rule }),
        }
    }

    /// The time of the run after one that was `due`, and took from `start` to `end`.
    pub(super) fn next(self, due: u64, start: u64, end: u64) -> u64 {
        let period: u64 = nanos(self.period);
        match self.rule {
            Rule::Delay => end.saturating_add(period),
            Rule::CatchUp => due.saturating_add(period),
            Rule::Skip => {
                // The run stands for every tick up to its start.
                let earliest: u64 = end.max(start.saturating_add(1));
                let ticks: u64 = earliest.saturating_sub(due).div_ceil(period);
                due.saturating_add(ticks.saturating_mul(period))
            }
        }
    }
}
