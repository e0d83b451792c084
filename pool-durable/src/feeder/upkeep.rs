//! The work that a runner does on a timer, and when it leaves.

use std::{
    collections::HashSet,
    time::{Duration, Instant},
};

use super::Feeder;
use crate::{
    State,
    claims::Key,
    error::Result,
    lifecycle::{Change, Claim, Outcome},
    store::{Store, schema, statements},
    time,
};

/// Tasks that fall due in quick succession are promoted together.
const PROMOTE_PAUSE: Duration = Duration::from_millis(2);

impl Feeder {
    /// Writes the last changes, and releases every claim that is left.
    pub(crate) fn leave(&self, store: &mut dyn Store) -> Result<()> {
        store.apply(&self.changes)?;
        let left: Vec<Claim> = statements::held_by(store, self.owner())?;
        end_all(store, &left, || Outcome::Released)
    }

    pub(super) fn upkeep(&mut self, store: &mut dyn Store) -> Result<()> {
        schema::check(store)?;
        self.presence.reap(store)?;
        let orphans: Vec<Claim> = statements::orphans(store, self.owner())?;
        end_all(store, &orphans, || Outcome::Crashed)?;
        self.audit(store)?;
        // Tasks have turned slow since these were claimed, so let other runners have them.
        if self.settings.claims.len() / 2 > self.window() {
            self.settings.claims.withdraw_unstarted();
        }

        let mut pause: Duration = self.settings.poll_interval;
        for state in [State::Done, State::Cancelled] {
            if statements::purge(store, state, self.settings.retention)? == statements::CHUNK {
                pause = Duration::ZERO;
            }
        }
        self.upkeep_at = time::after(pause);
        self.promote_at = Instant::now();
        self.may_have_interrupted = true;
        Ok(())
    }

    pub(super) fn promote(&mut self, store: &mut dyn Store) -> Result<()> {
        let next: Duration = statements::promote(store)?.unwrap_or(time::FOREVER);
        self.promote_at = time::after(next.max(PROMOTE_PAUSE));
        self.may_have_ready = true;
        Ok(())
    }

    /// Makes what this runner holds agree with what the store says it holds.
    fn audit(&self, store: &mut dyn Store) -> Result<()> {
        let mut stored: Vec<Claim> = statements::held_by(store, self.owner())?;
        // Held only here: the task was cancelled, or the lease was lost.
        let keys: HashSet<Key> = stored.iter().map(Claim::key).collect();
        self.settings.claims.revoke(|key| !keys.contains(&key));
        // Held only there: a claim was committed, and the answer was lost.
        stored.retain(|claim| !self.settings.claims.contains(claim.key()));
        end_all(store, &stored, || Outcome::Released)
    }
}

fn end_all(store: &mut dyn Store, claims: &[Claim], outcome: fn() -> Outcome) -> Result<()> {
    if claims.is_empty() {
        return Ok(());
    }
    let changes: Vec<Change> = claims.iter().map(|claim| claim.end(outcome())).collect();
    store.apply(&changes)
}
