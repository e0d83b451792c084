//! A sleeper's doubt that the searcher it has left behind is really running.
//!
//! The system may keep a searcher off its core for a whole time slice, behind a submitter that
//! never sleeps, while another core is idle. No one is woken meanwhile. So one sleeper at a time
//! looks at the queue again, less and less often, for about as long as a slice lasts. This only
//! shortens a wait that would end anyway, so it needs no ordering and the models leave it out.

use std::time::{Duration, Instant};

use crate::sync;
use crate::sync::atomic::AtomicBool;
use crate::sync::atomic::Ordering::Relaxed;

/// The time before the first look, which doubles up to the time before the last.
const FIRST: Duration = Duration::from_micros(50);
const LAST: Duration = Duration::from_millis(4);

/// Whether a pool has a sentry.
#[derive(Default)]
pub(super) struct Post(AtomicBool);

pub(super) struct Sentry<'a> {
    post: &'a Post,
    pause: Duration,
    pub(super) next_look: Instant,
}

impl Post {
    pub(super) fn take(&self) -> Option<Sentry<'_>> {
        (sync::SPINS && !self.0.swap(true, Relaxed)).then(|| Sentry {
            post: self,
            pause: FIRST,
            next_look: sync::now() + FIRST,
        })
    }
}

impl Sentry<'_> {
    /// After a look that found nothing: the sentry again, unless that was its last.
    pub(super) fn stay(mut self) -> Option<Self> {
        self.pause *= 2;
        self.next_look = sync::now() + self.pause;
        (self.pause <= LAST).then_some(self)
    }
}

impl Drop for Sentry<'_> {
    fn drop(&mut self) {
        self.post.0.store(false, Relaxed);
    }
}
