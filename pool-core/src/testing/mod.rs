//! Checks a queue or a policy against its contract. Needs the `testing` feature.
//!
//! ```
//! use pool_core::testing::{Rule, check_policy};
//! use pool_core::{Abort, Decision, Saturation, Task};
//!
//! check_policy(|| Abort)?;
//!
//! let careless = |_: Task, _: &mut Saturation<'_>| Decision::Taken;
//! let violation = check_policy(move || careless).unwrap_err();
//! assert_eq!(violation.rule(), Rule::NoSilentLoss);
//! # Ok::<(), pool_core::testing::Violation>(())
//! ```
//!
//! The checks run on threads of their own. A plug-in that panics or hangs fails its check, and the
//! threads that it is stuck on are left behind.

mod ledger;
mod policy;
mod queue;
mod queue_races;
mod rule;
mod trial;

use std::sync::Arc;
use std::time::Duration;

pub use rule::{Rule, Violation};

use crate::{RejectionPolicy, WorkQueue};

/// Checks a queue: call by call against a model, between racing threads, and in a pool.
///
/// `make` must return a new, empty queue each time. Give it a capacity of at most 1,000, or none:
/// the checks do not fill a larger one. Any order of tasks passes.
///
/// # Errors
///
/// The first rule that the queue was seen to break.
pub fn check_queue<Q: WorkQueue>(
    make: impl Fn() -> Q + Send + Sync + 'static,
) -> Result<(), Violation> {
    Checker::new().check_queue(make)
}

/// Checks a policy in a full pool: as room appears, around shutdown, from the pool's own worker,
/// from a task that the policy is deciding on, and from many threads at once.
///
/// `make` must return a new policy each time. A policy may keep tasks until it is dropped.
///
/// # Errors
///
/// The first rule that the policy was seen to break.
pub fn check_policy<P: RejectionPolicy>(
    make: impl Fn() -> P + Send + Sync + 'static,
) -> Result<(), Violation> {
    Checker::new().check_policy(make)
}

/// The checks, with a time limit of your own.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Checker {
    patience: Duration,
}

impl Checker {
    /// A checker with 20 seconds of [`patience`](Self::patience).
    pub fn new() -> Self {
        let patience: Duration = Duration::from_secs(20);
        Self { patience }
    }

    /// Sets how long a check may make no progress before the plug-in is taken to hang.
    pub fn patience(mut self, patience: Duration) -> Self {
        self.patience = patience;
        self
    }

    /// As [`check_queue`].
    ///
    /// # Errors
    ///
    /// The first rule that the queue was seen to break.
    pub fn check_queue<Q: WorkQueue>(
        self,
        make: impl Fn() -> Q + Send + Sync + 'static,
    ) -> Result<(), Violation> {
        trial::run(self.patience, move |trial| {
            let make = || Box::new(make()) as Box<dyn WorkQueue>;
            queue::check(trial, &make)?;
            queue_races::check(trial, &make)
        })
    }

    /// As [`check_policy`].
    ///
    /// # Errors
    ///
    /// The first rule that the policy was seen to break.
    pub fn check_policy<P: RejectionPolicy>(
        self,
        make: impl Fn() -> P + Send + Sync + 'static,
    ) -> Result<(), Violation> {
        trial::run(self.patience, move |trial| {
            policy::check(trial, &|| Arc::new(make()))
        })
    }
}

impl Default for Checker {
    fn default() -> Self {
        Self::new()
    }
}
