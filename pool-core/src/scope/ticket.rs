//! The two closures that take a scoped task's place in the queue.

use super::owner::Shared;
use super::slab::{Claim, Ticket};
use crate::unwind::{self, Payload};
use crate::{JoinError, Panic, context, ext};

/// Revokes a ticket that is dropped unused, and tells the scope if no handle will.
struct Unused<const HAS_HANDLE: bool>(Option<Ticket>);

/// The body of a carrier. It needs no allocation, and reports failures to the scope.
#[inline]
pub(super) fn carried(ticket: Ticket) -> impl FnOnce() + Send {
    let unused: Unused<false> = Unused(Some(ticket));
    move || {
        unused.redeem(|scope, claim| {
            if let Some(payload) = run_observed(scope, claim) {
                scope.fail(JoinError::Panicked(Panic::new(payload)));
            }
        });
    }
}

/// The body of a task with a handle, which the pool observes and which gets any failure.
pub(super) fn handled(ticket: Ticket) -> impl FnOnce() + Send {
    let unused: Unused<true> = Unused(Some(ticket));
    move || unused.redeem(|_, claim| _ = claim.run(|closure, _| closure.call()))
}

impl<const HAS_HANDLE: bool> Unused<HAS_HANDLE> {
    #[inline(always)]
    fn redeem(mut self, run: impl FnOnce(&Shared, &mut Claim<'_>)) {
        if let Some(ticket) = self.0.take()
            && let Some(mut claim) = ticket.claim()
        {
            let scope: &Shared = ticket.scope();
            ext::holding(scope.id(), || run(scope, &mut claim));
        }
    }
}

impl<const HAS_HANDLE: bool> Drop for Unused<HAS_HANDLE> {
    #[inline]
    fn drop(&mut self) {
        let Some(ticket) = &self.0 else { return };
        let claim: Option<Claim<'_>> = ticket.claim();
        if claim.is_some() && !HAS_HANDLE {
            let scope: &Shared = ticket.scope();
            scope.fail(match scope.pool.engine.ctl.load().is_stopped() {
                true => JoinError::ShutDown,
                false => JoinError::Discarded,
            });
        }
    }
}

/// Runs the closure with hooks and stats, if this thread serves the scope's pool.
#[inline(always)]
fn run_observed(scope: &Shared, claim: &mut Claim<'_>) -> Option<Payload> {
    context::with_worker_of(&scope.pool.engine, |worker| {
        claim.run(|closure, info| worker.run_scoped(closure, info))?
    })
    .unwrap_or_else(|| unwind::catch(|| claim.run(|closure, _| closure.call())).err())
}
