//! A pool's own policy, which can be replaced while submitters use it.

use std::ops::Deref;
use std::sync::Arc;

use crate::RejectionPolicy;

/// A submitter clones this, so that the policy runs with no lock held.
#[derive(Clone)]
pub(crate) enum Policy {
    /// It has no state, so it can live for ever and needs no count.
    Stateless(&'static dyn RejectionPolicy),
    Shared(Arc<dyn RejectionPolicy>),
}

impl Policy {
    pub(crate) fn new<P: RejectionPolicy>(policy: P) -> Self {
        match size_of::<P>() == 0 && !std::mem::needs_drop::<P>() {
            true => Self::Stateless(Box::leak(Box::new(policy))),
            false => Self::Shared(Arc::new(policy)),
        }
    }
}

impl Deref for Policy {
    type Target = dyn RejectionPolicy;

    #[inline]
    fn deref(&self) -> &Self::Target {
        match self {
            Self::Stateless(policy) => *policy,
            Self::Shared(policy) => &**policy,
        }
    }
}
