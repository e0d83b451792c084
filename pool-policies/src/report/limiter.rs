//! Which rejections are reported, and which are only counted.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::Options;

/// The limits of each pool that has rejected something lately.
#[derive(Default)]
pub(super) struct Limiter {
    state: Mutex<State>,
    changed: Condvar,
}

/// The right to report one rejection.
pub(super) struct Turn {
    /// Earlier rejections whose count has not been logged.
    pub(super) unreported: u64,
    /// `None` while the pool's last reporter is still at work.
    pub(super) duty: Option<Duty>,
}

/// Being a pool's one reporter. Dropping it, by a panic too, makes way for the next.
pub(super) struct Duty {
    limiter: Arc<Limiter>,
    pool: usize,
    log_every: Duration,
    is_dump_due: bool,
    is_over: bool,
}

#[derive(Default)]
struct State {
    pools: BTreeMap<usize, Limits>,
    is_closed: bool,
}

#[derive(Default)]
struct Limits {
    reporter: Reporter,
    unreported: u64,
    reported: Option<Instant>,
    dumped: Option<Instant>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Reporter {
    #[default]
    Absent,
    Working,
    /// It watches the clock, so that submitters need not.
    Waiting,
}

impl Limiter {
    /// Counts a rejection, unless it is the one to report.
    #[inline]
    pub(super) fn count(self: &Arc<Self>, pool: usize, options: &Options) -> Option<Turn> {
        let mut state = self.state.lock();
        if let Some(limits) = state.pools.get_mut(&pool)
            && (limits.reporter == Reporter::Waiting
                || is_within(limits.reported, options.log_every))
        {
            limits.unreported += 1;
            return None;
        }
        Some(self.start_turn(&mut state, pool, options))
    }

    /// Ends the reporters' waits, and says whether they all finished in time.
    pub(super) fn close(&self, patience: Duration) -> bool {
        let mut state = self.state.lock();
        state.is_closed = true;
        self.changed.notify_all();
        let is_busy =
            |state: &mut State| (state.pools.values()).any(|it| it.reporter != Reporter::Absent);
        !(self.changed.wait_while_for(&mut state, is_busy, patience)).timed_out()
    }

    #[cold]
    fn start_turn(self: &Arc<Self>, state: &mut State, pool: usize, options: &Options) -> Turn {
        let memory: Duration = (options.log_every).max(options.dump_every.unwrap_or_default());
        state.pools.retain(|&id, limits| {
            id == pool || limits.reporter != Reporter::Absent || is_within(limits.reported, memory)
        });
        let limits: &mut Limits = state.pools.entry(pool).or_default();
        limits.reported = Some(Instant::now());
        let duty: Option<Duty> = (limits.reporter == Reporter::Absent).then(|| {
            limits.reporter = Reporter::Working;
            Duty {
                limiter: Arc::clone(self),
                pool,
                log_every: options.log_every,
                is_dump_due: (options.dump_every).is_some_and(|it| !is_within(limits.dumped, it)),
                is_over: false,
            }
        });
        Turn {
            unreported: mem::take(&mut limits.unreported),
            duty,
        }
    }
}

impl Duty {
    /// Whether to dump. A reporter that never starts does not use the dump up.
    pub(super) fn take_dump(&mut self) -> bool {
        if self.is_dump_due {
            self.limiter.state.lock().of(self.pool).dumped = Some(Instant::now());
        }
        mem::take(&mut self.is_dump_due)
    }

    /// Waits until the next report is due, and returns the rejections since the last.
    pub(super) fn count_until_next_turn(mut self) -> u64 {
        let mut state = self.limiter.state.lock();
        let limits: &mut Limits = state.of(self.pool);
        limits.reporter = Reporter::Waiting;
        let passed: Duration = limits.reported.map_or(Duration::ZERO, |at| at.elapsed());
        let left: Duration = self.log_every.saturating_sub(passed);
        (self.limiter.changed).wait_while_for(&mut state, |state| !state.is_closed, left);
        // In one step, or a rejection could be counted with nobody left to log it.
        self.is_over = true;
        let limits: &mut Limits = state.of(self.pool);
        limits.reporter = Reporter::Absent;
        mem::take(&mut limits.unreported)
    }
}

impl Drop for Duty {
    fn drop(&mut self) {
        if !self.is_over {
            self.limiter.state.lock().of(self.pool).reporter = Reporter::Absent;
        }
        self.limiter.changed.notify_all();
    }
}

impl State {
    fn of(&mut self, pool: usize) -> &mut Limits {
        self.pools.entry(pool).or_default()
    }
}

fn is_within(since: Option<Instant>, interval: Duration) -> bool {
    since.is_some_and(|at| at.elapsed() < interval)
}
