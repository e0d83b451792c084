//! A second connection, which records a backlog's successes while the first claims more.
//!
//! A server gives each connection one core. Nothing in the claiming transaction depends on a task
//! being done, and neither transaction waits for the other, so a pooler cannot deadlock them.

use std::{
    thread,
    time::{Duration, Instant},
};

use crate::{State, lifecycle::Change, store::Session, time};

/// Fewer results than this do not repay a thread and a second commit.
const WORTHWHILE: usize = 200;

/// After any failure, results take the ordinary way for this long, where a bad one is singled out.
const REST: Duration = Duration::from_secs(10);

pub(super) struct Side {
    session: Session,
    rests_until: Instant,
}

impl Side {
    /// It connects on first use.
    pub(super) fn new(main: &Session) -> Option<Self> {
        main.backend.has_concurrent_writers().then(|| Self {
            session: Session::new(main.backend.clone()),
            rests_until: Instant::now(),
        })
    }

    /// Takes the changes that are worth writing here.
    pub(super) fn take_share(&self, changes: &mut Vec<Change>) -> Vec<Change> {
        let is_done = |change: &Change| change.state == State::Done;
        let done: usize = changes.iter().filter(|change| is_done(change)).count();
        if done < WORTHWHILE || Instant::now() < self.rests_until {
            return Vec::new();
        }
        changes.extract_if(.., |change| is_done(change)).collect()
    }

    /// Writes `changes` while `meanwhile` runs, and says whether they were committed.
    pub(super) fn write(&mut self, changes: &[Change], meanwhile: impl FnOnce()) -> bool {
        let write = || self.session.transaction(|store| store.apply(changes));
        let committed: bool = thread::scope(|scope| {
            let builder: thread::Builder = thread::Builder::new().name("durable-side".to_owned());
            let thread = builder.spawn_scoped(scope, write);
            meanwhile();
            thread.is_ok_and(|thread| matches!(thread.join(), Ok(Ok(()))))
        });
        if !committed {
            self.rest();
        }
        committed
    }

    pub(super) fn rest(&mut self) {
        self.rests_until = time::after(REST);
    }
}
