//! The claims that a runner has given to its pool, and the closure that runs each.

use std::{
    any::Any,
    collections::HashMap,
    convert::Infallible,
    panic::{self, AssertUnwindSafe},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
        mpsc::Sender,
    },
};

use parking_lot::Mutex;
use pool_core::{PoolHandle, RunState, TaskHandle};

use crate::{
    TaskId,
    handler::Handler,
    lifecycle::{Claim, Outcome},
    writer::Message,
};

/// A task's id and its claim's token. A task can be here twice, if its first claim was lost.
pub(crate) type Key = (TaskId, i64);

/// Claims stay here from the pool's accepting them until their changes are committed.
#[derive(Default)]
pub(crate) struct Claims(Mutex<HashMap<Key, Entry>>);

struct Entry {
    flags: Arc<Flags>,
    /// Taken when the task is cancelled.
    handle: Option<TaskHandle<()>>,
}

#[derive(Default)]
struct Flags {
    /// Set by the first of the worker that would start the task and the runner that withdraws it.
    decided: AtomicBool,
    revoked: AtomicBool,
}

/// What all of one runner's jobs of one kind share.
pub(crate) struct Route {
    pub(crate) handler: Handler,
    pub(crate) pool: PoolHandle,
    pub(crate) writer: Sender<Message>,
    /// The channel closes when the last job is gone, which is what a shutdown waits for.
    pub(crate) _busy: Sender<Infallible>,
}

impl Claims {
    pub(crate) fn len(&self) -> usize {
        self.0.lock().len()
    }

    pub(crate) fn contains(&self, key: Key) -> bool {
        self.0.lock().contains_key(&key)
    }

    /// Offers a claimed task to the pool, and says whether it was accepted. Either way, exactly
    /// one change for it reaches the writer.
    pub(crate) fn dispatch(&self, route: &Arc<Route>, claim: Claim, payload: String) -> bool {
        let key: Key = claim.key();
        let flags: Arc<Flags> = Arc::default();
        let job: Job = Job {
            claim,
            payload,
            outcome: Outcome::Released,
            flags: flags.clone(),
            route: route.clone(),
        };
        let handle: Option<TaskHandle<()>> = route.pool.try_submit(move || job.run()).ok();
        let accepted: bool = handle.is_some();
        self.0.lock().insert(key, Entry { flags, handle });
        accepted
    }

    pub(crate) fn forget(&self, keys: impl Iterator<Item = Key>) {
        let mut entries = self.0.lock();
        for key in keys {
            entries.remove(&key);
        }
    }

    /// Takes the tasks that have not started back from the pool.
    pub(crate) fn withdraw_unstarted(&self) {
        self.cancel(|_, flags| !flags.decided.swap(true, Ordering::AcqRel));
    }

    /// Withdraws the chosen tasks, or sends them the cancel signal if they have started.
    pub(crate) fn revoke(&self, chosen: impl Fn(Key) -> bool) {
        self.cancel(|key, flags| {
            let revoke: bool = chosen(key);
            flags.revoked.fetch_or(revoke, Ordering::AcqRel);
            flags.decided.fetch_or(revoke, Ordering::AcqRel);
            revoke
        });
    }

    fn cancel(&self, chosen: impl Fn(Key, &Flags) -> bool) {
        let handles: Vec<TaskHandle<()>> = (self.0.lock().iter_mut())
            .filter_map(|(&key, entry)| entry.handle.take_if(|_| chosen(key, &entry.flags)))
            .collect();
        // Outside the lock, since cancelling can run the pool's hooks.
        for handle in handles {
            handle.cancel();
        }
    }
}

/// A claimed task in the pool. Dropping it reports its outcome, so a task that the pool rejects,
/// discards or hands back at shutdown is released.
struct Job {
    claim: Claim,
    payload: String,
    outcome: Outcome,
    flags: Arc<Flags>,
    route: Arc<Route>,
}

impl Job {
    fn run(mut self) {
        if self.flags.decided.swap(true, Ordering::AcqRel) {
            return;
        }
        let handler: &Handler = &self.route.handler;
        let run = AssertUnwindSafe(|| handler.run(&self.claim, &self.payload));
        match panic::catch_unwind(run) {
            Ok(Outcome::Failed { .. }) if self.was_asked_to_stop() => {}
            Ok(outcome) => self.outcome = outcome,
            Err(panic) => {
                self.outcome = Outcome::Failed {
                    error: format!("the handler panicked: {}", panic_message(&*panic)),
                    retry: handler.retry,
                };
                drop(self);
                // The pool counts the panic and shows it to its hooks.
                panic::resume_unwind(panic);
            }
        }
    }

    /// A signal from anyone else, such as a watchdog, does cost an attempt: otherwise a task that
    /// always hangs would be run for ever.
    fn was_asked_to_stop(&self) -> bool {
        self.flags.revoked.load(Ordering::Acquire)
            || (pool_core::cancel::is_requested() && self.route.pool.state() != RunState::Running)
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        let outcome: Outcome = std::mem::replace(&mut self.outcome, Outcome::Released);
        // If the writer is gone, the runner has given up on this claim and released it.
        let _ = self
            .route
            .writer
            .send(Message::Ended(self.claim.end(outcome)));
    }
}

fn panic_message(panic: &(dyn Any + Send)) -> &str {
    let formatted: Option<&str> = panic.downcast_ref::<String>().map(String::as_str);
    formatted
        .or(panic.downcast_ref().copied())
        .unwrap_or("(no message)")
}
