//! What a scope shares with its tasks, and how its owner waits for them.

use std::mem;
use std::panic::Location;
use std::sync::Arc;

use crossbeam_utils::CachePadded;

use super::slab::Slab;
use crate::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use crate::sync::atomic::{AtomicBool, fence};
use crate::sync::{BriefMutex, Mutex};
use crate::task::cell::CellRef;
use crate::task::state::Fate;
use crate::task::{self, Home};
use crate::unwind::{self, Defer};
use crate::wait::{self, Interruption, Obstacle, Step, Wait};
use crate::{JoinError, PoolHandle, TaskHandle, TaskInfo, TaskKey, context, ext};

pub(super) struct Shared {
    pub(super) pool: PoolHandle,
    pub(super) is_owned_by_worker: bool,
    /// Spawners write it for each task, while workers read `pool`.
    pub(super) slab: CachePadded<Slab>,
    /// Stands for the scope's tasks in a deadlock's report.
    info: TaskInfo,
    has_terminated: AtomicBool,
    failure: Mutex<Option<JoinError>>,
    /// Tasks whose outcome is the scope's to report.
    adopted: BriefMutex<Vec<TaskHandle<()>>>,
    /// Tasks that an owner who is a worker may have to run.
    queued: BriefMutex<Vec<CellRef>>,
}

impl Shared {
    pub(super) fn new(pool: &PoolHandle, site: &'static Location<'static>) -> Self {
        Self {
            pool: pool.clone(),
            is_owned_by_worker: context::with_worker_of(&pool.engine, |_| ()).is_some(),
            slab: CachePadded::default(),
            info: TaskInfo::at(site),
            has_terminated: AtomicBool::new(false),
            failure: Mutex::new(None),
            adopted: BriefMutex::new(Vec::new()),
            queued: BriefMutex::new(Vec::new()),
        }
    }

    /// The token that each of the scope's running tasks holds.
    #[inline]
    pub(super) fn id(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    /// Records a failure, unless there has been one.
    #[cold]
    pub(super) fn fail(&self, failure: JoinError) {
        let mut first = self.failure.lock();
        if first.is_none() {
            *first = Some(failure);
        } else {
            drop(first);
            unwind::contain(|| drop(failure));
        }
    }

    pub(super) fn adopt(&self, handle: TaskHandle<()>) {
        for done in push_pruning(&self.adopted, handle, TaskHandle::is_done) {
            self.reap(done);
        }
    }

    pub(super) fn note_queued(&self, cell: &CellRef) {
        if self.is_owned_by_worker {
            let is_claimed = |cell: &CellRef| cell.state().is_claimed();
            drop(push_pruning(&self.queued, cell.clone(), is_claimed));
            // The owner registers before it takes the list's lock.
            self.slab.changed.notify_all();
        }
    }

    /// Returns once the slab is done.
    pub(super) fn wait(self: &Arc<Self>) {
        self.run_queued();
        if self.slab.is_done() || wait::spin_as_guest(|| self.slab.is_done()) {
            return;
        }
        // A plug-in may have kept a ticket, and once the pool has terminated no one will run it.
        let this: Arc<Self> = Arc::clone(self);
        let at_termination = Defer(move || {
            this.has_terminated.store(true, Release);
            fence(SeqCst);
            this.slab.changed.notify_all();
        });
        let _alarm = ext::alarm(&self.pool, None, move || drop(at_termination));
        while let Err(Interruption::Deadlock(deadlock)) = self.sleep() {
            self.fail(JoinError::Deadlock(deadlock));
            let queued: Vec<CellRef> = mem::take(&mut *self.queued.lock());
            for cell in queued {
                self.abandon(&cell, Fate::Cancelled);
            }
        }
    }

    /// The scope's outcome, once the slab is done.
    pub(super) fn take_failure(&self) -> Option<JoinError> {
        let adopted: Vec<TaskHandle<()>> = mem::take(&mut *self.adopted.lock());
        for handle in adopted {
            // Its ticket was revoked, and whoever has it may never let it go.
            if !handle.cell().state().is_claimed() {
                handle.cancel();
            }
            self.reap(handle);
        }
        self.failure.lock().take()
    }

    fn sleep(&self) -> Result<(), Interruption> {
        let mut listener = self.slab.changed.listener();
        wait::block(None, |waker| {
            listener.register(waker);
            let obstacle: Option<Obstacle> = self.run_queued();
            if self.has_terminated.load(Acquire) {
                self.revoke();
            }
            if self.slab.is_done() {
                return Step::Done(());
            }
            Step::Wait(Wait {
                pool: Some(self.pool.engine.id()),
                target: Some((self.id(), &self.info)),
                obstacle,
                // Tasks that have not started can be given up, but running ones hold borrows.
                is_binding: obstacle.is_none(),
                ..Wait::default()
            })
        })
    }

    /// Runs the queued tasks as a join would, newest first. Returns what stopped it.
    fn run_queued(&self) -> Option<Obstacle> {
        let home: Home = self.is_owned_by_worker.then(|| self.pool.home())?;
        loop {
            let cell: CellRef = self.queued.lock().pop()?;
            let obstacle: Option<Obstacle> = task::help(&cell, &home).obstacle;
            if cell.state().is_claimed() {
                continue;
            }
            if obstacle.is_some() {
                self.queued.lock().push(cell);
                return obstacle;
            }
            // The pool has stopped, and cannot terminate before this worker moves on.
            self.abandon(&cell, Fate::ShutDown);
        }
    }

    fn abandon(&self, cell: &CellRef, fate: Fate) {
        if let Some(claim) = cell.claim() {
            unwind::contain(|| self.pool.engine.remove(TaskKey(cell)));
            claim.abandon(fate);
        }
    }

    fn revoke(&self) {
        for ticket in self.slab.revoke() {
            if let Some(_claim) = ticket.claim() {
                self.fail(JoinError::ShutDown);
            }
        }
    }

    fn reap(&self, handle: TaskHandle<()>) {
        match handle.join() {
            Ok(()) | Err(JoinError::Cancelled) => {}
            Err(failure) => self.fail(failure),
        }
    }
}

/// Adds to a list that grows only while most of it is live. Returns what it took out instead.
fn push_pruning<T>(list: &BriefMutex<Vec<T>>, item: T, is_stale: impl Fn(&T) -> bool) -> Vec<T> {
    let mut list = list.lock();
    let mut stale: Vec<T> = Vec::new();
    if list.len() == list.capacity() {
        stale.extend(list.extract_if(.., |item| is_stale(item)));
        let live: usize = list.len();
        list.reserve(live);
    }
    list.push(item);
    stale
}
