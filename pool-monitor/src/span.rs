//! Carrying `tracing` spans from submitters to workers.

use pool_core::{Hooks, TaskContext, Wants};
use tracing::{Span, dispatcher};

/// Hooks that run each task inside the span that was current when it was submitted.
///
/// A [`Monitor`](crate::Monitor) does this already. Add these to a pool that needs nothing else.
#[derive(Clone, Copy, Debug, Default)]
pub struct CarrySpans;

struct Carried(Span);

impl Hooks for CarrySpans {
    #[inline]
    fn capture(&self) -> Option<Box<dyn TaskContext>> {
        // Asking is much cheaper than `Span::current`, and most tasks have none.
        dispatcher::get_default(|log| log.current_span().id().is_some())
            .then(|| Box::new(Carried(Span::current())) as Box<dyn TaskContext>)
    }

    fn wants(&self) -> Wants {
        Wants {
            context: true,
            ..Wants::default()
        }
    }
}

impl TaskContext for Carried {
    fn enter(&self) {
        self.0.with_subscriber(|(id, log)| log.enter(id));
    }

    fn exit(&self) {
        self.0.with_subscriber(|(id, log)| log.exit(id));
    }
}
