//! Decides what a runner claims and when. It lives on the writer's thread, and does its work
//! inside the writer's transactions.

mod prefetch;
mod upkeep;

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use pool_core::{PoolHandle, RunState};

use self::prefetch::Prefetch;
use crate::{
    NewTask, State,
    claims::{Claims, Key, Route},
    error::Result,
    lifecycle::{self, Change},
    store::{
        Owner, Presence, Row, Store,
        statements::{self, Claimed},
    },
    time,
};

/// The pause after the store has failed the feeder.
const FAILURE_PAUSE: Duration = Duration::from_millis(200);

/// The first and the longest pause before looking at a full pool again.
const FULL_POOL_PAUSE: (Duration, Duration) =
    (Duration::from_millis(1), Duration::from_millis(100));

pub(crate) type Routes = BTreeMap<&'static str, Arc<Route>>;

/// What a [`RunnerBuilder`](crate::RunnerBuilder) has settled.
#[derive(Clone)]
pub(crate) struct Settings {
    pub(crate) owner: Owner,
    pub(crate) pool: PoolHandle,
    pub(crate) routes: Routes,
    pub(crate) claims: Arc<Claims>,
    pub(crate) prefetch: usize,
    pub(crate) poll_interval: Duration,
    pub(crate) retention: Duration,
}

pub(crate) struct Feeder {
    settings: Settings,
    presence: Box<dyn Presence>,
    prefetch: Prefetch,
    /// Ended claims that are not yet in the store.
    changes: Vec<Change>,
    /// How many of them ran, and are not yet counted in the prefetch.
    newly_ended: usize,
    /// The one interrupted task that is held, and its crashes.
    suspect: Option<(Key, u32)>,
    // False once the store was seen to have none, which saves asking after every task.
    may_have_ready: bool,
    may_have_interrupted: bool,
    claim_at: Instant,
    promote_at: Instant,
    upkeep_at: Instant,
    resume_at: Instant,
    full_pool_pause: Duration,
}

impl Feeder {
    pub(crate) fn new(settings: Settings, presence: Box<dyn Presence>) -> Self {
        let now: Instant = Instant::now();
        Self {
            prefetch: Prefetch::new(settings.prefetch),
            settings,
            presence,
            changes: Vec::new(),
            newly_ended: 0,
            suspect: None,
            may_have_ready: true,
            may_have_interrupted: true,
            claim_at: now,
            promote_at: now,
            upkeep_at: now,
            resume_at: now,
            full_pool_pause: FULL_POOL_PAUSE.0,
        }
    }

    /// When the feeder next needs a transaction.
    pub(crate) fn due_at(&self) -> Instant {
        if self.changes.is_empty() {
            self.resume_at
                .max(self.claim_at.min(self.promote_at).min(self.upkeep_at))
        } else {
            self.resume_at
        }
    }

    /// Notes a task that this process is about to put in `state`, for `delay`.
    fn expect(&mut self, state: State, delay: Duration) {
        match state {
            State::Scheduled => self.promote_at = self.promote_at.min(time::after(delay)),
            State::Ready => self.may_have_ready = true,
            State::Interrupted => self.may_have_interrupted = true,
            _ => {}
        }
    }

    /// Notes tasks that are about to be inserted, so that the same commit can claim them.
    pub(crate) fn expect_new<'a>(&mut self, tasks: impl Iterator<Item = &'a NewTask>) {
        let mut any_ready: bool = false;
        for task in tasks {
            if self.settings.routes.contains_key(task.kind) {
                self.expect(task.state(), task.delay);
                any_ready |= task.state() == State::Ready;
            }
        }
        if any_ready && self.settings.claims.len() < self.window() {
            self.claim_at = Instant::now();
        }
    }

    /// Notes that anything may have changed in the store.
    pub(crate) fn wake(&mut self) {
        self.may_have_ready = true;
        self.promote_at = Instant::now();
    }

    /// Brings forward the next check of which claims are still held.
    pub(crate) fn audit_soon(&mut self) {
        self.upkeep_at = Instant::now();
    }

    pub(crate) fn ended(&mut self, change: Change) {
        // A job can outlive the runner that gave up on it.
        if self.settings.claims.contains(change.key()) {
            self.newly_ended += usize::from(change.state != State::Ready);
            self.changes.push(change);
        }
    }

    /// Does the upkeep that is due, and claims what there is room for once `ending`, and
    /// `on_the_side` other changes, are written.
    pub(crate) fn fetch(
        &mut self,
        store: &mut dyn Store,
        ending: &[Change],
        on_the_side: usize,
    ) -> Result<Vec<Claimed>> {
        let now: Instant = Instant::now();
        if now >= self.upkeep_at {
            self.upkeep(store)?;
        }
        if now >= self.promote_at {
            self.promote(store)?;
        }
        let held: usize = self.settings.claims.len() - ending.len();
        let suspect: Option<u32> = (self.suspect)
            .filter(|(key, _)| !ending.iter().any(|change| change.key() == *key))
            .map(|(_, crashes)| crashes);
        let rows: Vec<Row> = match self.room(held - on_the_side) {
            0 => Vec::new(),
            room => self.claim(store, room, held, suspect)?,
        };
        let mut claimed: Vec<Claimed> =
            rows.into_iter().map(Claimed::read).collect::<Result<_>>()?;
        claimed.sort_by_key(|task| (Reverse(task.priority), task.claim.id));
        Ok(claimed)
    }

    /// Forgets the claims whose `changes` were committed, and hands the new ones to the pool.
    pub(crate) fn committed(&mut self, changes: &[Change], claimed: Vec<Claimed>) {
        self.settings.claims.forget(changes.iter().map(Change::key));
        self.suspect
            .take_if(|(key, _)| !self.settings.claims.contains(*key));

        let mut all_accepted: bool = true;
        let any: bool = !claimed.is_empty();
        for Claimed {
            claim,
            kind,
            payload,
            ..
        } in claimed
        {
            if claim.crashes > 0 {
                self.suspect = Some((claim.key(), claim.crashes));
            }
            let route: &Arc<Route> = &self.settings.routes[kind.as_str()];
            all_accepted &= self.settings.claims.dispatch(route, claim, payload);
        }
        if !all_accepted {
            self.resume_at = self.pause_for_pool();
        } else if any {
            self.full_pool_pause = FULL_POOL_PAUSE.0;
        }
    }

    /// Notes how long a transaction that wrote changes took.
    pub(crate) fn commit_took(&mut self, time: Duration) {
        self.prefetch.commit_took(time);
    }

    pub(crate) fn committed_on_the_side(&mut self, changes: &[Change]) {
        self.committed(changes, Vec::new());
        // An interrupted task may have been waiting for these.
        if self.may_have_interrupted {
            self.claim_at = Instant::now();
        }
    }

    /// The changes for the next commit.
    pub(crate) fn take_changes(&mut self) -> Vec<Change> {
        let changes: Vec<Change> = std::mem::take(&mut self.changes);
        for change in &changes {
            self.expect(change.state, change.delay);
        }
        self.prefetch.record(std::mem::take(&mut self.newly_ended));
        changes
    }

    /// Keeps `changes` for the next commit.
    pub(crate) fn put_back(&mut self, changes: Vec<Change>) {
        self.changes.extend(changes);
    }

    /// Keeps `changes` for later.
    pub(crate) fn failed(&mut self, changes: Vec<Change>) {
        self.put_back(changes);
        self.resume_at = time::after(FAILURE_PAUSE);
    }

    /// Stops claiming, and takes back what has not started.
    ///
    /// Returns the handlers, whose destructors are the user's code and must not run on this thread.
    pub(crate) fn stop(&mut self) -> Routes {
        self.settings.claims.withdraw_unstarted();
        std::mem::take(&mut self.settings.routes)
    }

    pub(crate) fn owner(&self) -> i64 {
        self.settings.owner.id
    }

    /// The most claims to hold.
    fn window(&self) -> usize {
        self.settings
            .pool
            .stats()
            .max_size
            .saturating_add(self.prefetch.size())
    }

    /// How many tasks to claim now. Also settles when to look again if nothing else happens.
    fn room(&mut self, held: usize) -> usize {
        self.claim_at = time::after(time::FOREVER);
        let pool: &PoolHandle = &self.settings.pool;
        let worthwhile: bool = self.may_have_ready || self.may_have_interrupted;
        if !worthwhile
            || self.settings.routes.is_empty()
            || pool.state() != RunState::Running
            || !self.presence.is_held()
        {
            return 0;
        }
        let stats = pool.stats();
        let threads: usize = stats.max_size.saturating_sub(stats.active);
        let slots: usize = stats.queue_capacity.unwrap_or(usize::MAX);
        let in_pool: usize = threads.saturating_add(slots).saturating_sub(stats.queued);
        let wanted: usize = self.window().saturating_sub(held);
        if in_pool < wanted && held < stats.max_size {
            // Other work fills the pool, and will not tell us when it ends.
            self.claim_at = self.pause_for_pool();
        }
        wanted.min(in_pool)
    }

    fn pause_for_pool(&mut self) -> Instant {
        let pause: Duration = self.full_pool_pause;
        self.full_pool_pause = (pause * 2).min(FULL_POOL_PAUSE.1);
        time::after(pause)
    }

    /// `suspect` is the crash count of the interrupted task that is still held, if there is one.
    fn claim(
        &mut self,
        store: &mut dyn Store,
        room: usize,
        held: usize,
        suspect: Option<u32>,
    ) -> Result<Vec<Row>> {
        let kinds: Vec<&str> = self.settings.routes.keys().copied().collect();
        let mut rows: Vec<Row> = Vec::new();
        if suspect.is_some_and(lifecycle::must_run_alone) {
            return Ok(rows);
        }
        if suspect.is_none() && self.may_have_interrupted {
            match statements::next_interrupted(store, &kinds)? {
                None => self.may_have_interrupted = false,
                Some((_, crashes)) if lifecycle::must_run_alone(crashes) && held > 0 => {
                    return Ok(rows);
                }
                Some((id, crashes)) => {
                    rows = statements::claim_one(store, self.owner(), id)?;
                    if lifecycle::must_run_alone(crashes) {
                        return Ok(rows);
                    }
                }
            }
        }
        let limit: usize = room - rows.len();
        if self.may_have_ready && limit > 0 {
            let ready: Vec<Row> = store.claim(self.owner(), &kinds, limit)?;
            self.may_have_ready = ready.len() == limit;
            rows.extend(ready);
        }
        Ok(rows)
    }
}
