//! The ctl word: the run state in the top 3 bits and the worker count in the low 29.

use std::fmt;

use crate::sync::atomic::AtomicI32;
use crate::sync::atomic::Ordering::{AcqRel, Acquire};

const COUNT_BITS: u32 = 29;

/// The largest size a pool can be given: 2<sup>29</sup> − 1 workers.
pub const MAX_SIZE: usize = (1 << COUNT_BITS) - 1;

/// Where a pool is in its life. It only ever moves down this list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum RunState {
    /// Accepts tasks and runs them.
    Running = -1,
    /// Accepts no tasks, and runs those already queued.
    Shutdown = 0,
    /// Accepts no tasks and starts none from the queue. Running tasks have the cancel signal.
    Stop = 1,
    /// No task and no worker is left, and the `terminated` hook is running.
    Tidying = 2,
    /// The `terminated` hook has returned.
    Terminated = 3,
}

impl fmt::Display for RunState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Running => "running",
            Self::Shutdown => "shutdown",
            Self::Stop => "stop",
            Self::Tidying => "tidying",
            Self::Terminated => "terminated",
        })
    }
}

/// The state and the worker count, changed together so that no worker is added to a pool that
/// has ended. The count includes workers whose thread is still being started.
#[derive(Debug)]
pub struct Ctl(AtomicI32);

/// One reading of the ctl word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Snapshot(i32);

impl Default for Ctl {
    fn default() -> Self {
        Self(AtomicI32::new(Snapshot::new(RunState::Running, 0).0))
    }
}

impl Ctl {
    /// Reads the word.
    #[inline]
    pub fn load(&self) -> Snapshot {
        Snapshot(self.0.load(Acquire))
    }

    /// Counts one more worker, if there are fewer than `bound` and the state is at most `latest`.
    #[inline]
    pub fn reserve(&self, bound: usize, latest: RunState) -> bool {
        self.update(|now| {
            (now.at_most(latest) && now.count() < bound.min(MAX_SIZE)).then(|| Snapshot(now.0 + 1))
        })
    }

    /// Counts one worker fewer.
    pub fn release(&self) {
        let before: Snapshot = Snapshot(self.0.fetch_sub(1, AcqRel));
        debug_assert!(before.count() > 0);
    }

    /// Raises the state to `target`, unless it is already there or beyond.
    pub fn advance(&self, target: RunState) {
        self.update(|now| (now.state() < target).then(|| Snapshot::new(target, now.count())));
    }

    /// Enters `Tidying` if the pool is shut down and has no worker. Succeeds at most once.
    pub fn begin_tidying(&self) -> bool {
        self.update(|now| {
            let ending: bool = matches!(now.state(), RunState::Shutdown | RunState::Stop);
            (ending && now.count() == 0).then(|| Snapshot::new(RunState::Tidying, 0))
        })
    }

    fn update(&self, step: impl Fn(Snapshot) -> Option<Snapshot>) -> bool {
        self.0
            .fetch_update(AcqRel, Acquire, |word| Some(step(Snapshot(word))?.0))
            .is_ok()
    }
}

impl Snapshot {
    const fn new(state: RunState, count: usize) -> Self {
        Self((state as i32) << COUNT_BITS | count as i32)
    }

    /// The run state.
    #[inline]
    pub fn state(self) -> RunState {
        match self.0 >> COUNT_BITS {
            ..0 => RunState::Running,
            0 => RunState::Shutdown,
            1 => RunState::Stop,
            2 => RunState::Tidying,
            3.. => RunState::Terminated,
        }
    }

    /// The worker count.
    #[inline]
    pub fn count(self) -> usize {
        self.0 as usize & MAX_SIZE
    }

    /// Whether the pool accepts tasks.
    #[inline]
    pub fn is_running(self) -> bool {
        self.at_most(RunState::Running)
    }

    /// Whether the pool is in `Stop` or beyond.
    #[inline]
    pub fn is_stopped(self) -> bool {
        !self.at_most(RunState::Shutdown)
    }

    #[inline]
    fn at_most(self, state: RunState) -> bool {
        self.0 <= Self::new(state, MAX_SIZE).0
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::RunState::*;
    use super::*;

    #[test]
    fn state_and_count_do_not_disturb_each_other() {
        for state in [Running, Shutdown, Stop, Tidying, Terminated] {
            for count in [0, 1, MAX_SIZE] {
                let word = Snapshot::new(state, count);
                assert_eq!((word.state(), word.count()), (state, count));
                assert_eq!(word.is_running(), state == Running);
                assert_eq!(word.is_stopped(), state >= Stop);
            }
        }
    }

    #[test]
    fn the_count_never_spills_into_the_state() {
        let ctl = Ctl(AtomicI32::new(Snapshot::new(Running, MAX_SIZE).0));
        assert!(!ctl.reserve(usize::MAX, Running));
        assert_eq!(ctl.load(), Snapshot::new(Running, MAX_SIZE));
    }

    #[test]
    fn the_state_only_rises_and_tidying_needs_no_workers() {
        let ctl = Ctl::default();
        assert!(!ctl.begin_tidying());
        assert!(ctl.reserve(1, Running));
        ctl.advance(Stop);
        ctl.advance(Shutdown);
        assert_eq!(ctl.load(), Snapshot::new(Stop, 1));
        assert!(!ctl.reserve(2, Shutdown));
        assert!(!ctl.begin_tidying());
        ctl.release();
        assert!(ctl.begin_tidying());
        assert!(!ctl.begin_tidying());
    }
}
