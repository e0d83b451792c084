//! Getting the lanes' tasks to workers.
//!
//! While some lane waits for its turn, one carrier is in the pool's queue. The worker that gets it
//! takes one task from each lane on the rota in turn, having first queued the next carrier if other
//! lanes are waiting. It keeps nothing for later, so a task that blocks holds up only its own lane.
//! Carriers pass the pool's bound and policy by, so none is ever refused, discarded or evicted.

use std::hash::BuildHasher;
use std::ops::DerefMut;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Weak};

use crossbeam_utils::CachePadded;
use hashbrown::DefaultHashBuilder;
use pool_core::__private::ext::{self, Backlog, Closing, Help, Room, Tenant};
use pool_core::__private::sync;
use pool_core::{PoolHandle, RunState, Task, TaskKey};

use super::lane::{Lane, LaneId, Taken};
use super::lock::Lock;
use super::table::{Limits, Table, Turn};

/// The most turns that a worker gives before it goes back to the pool, which may want it to retire.
const STINT: usize = 256;

pub(super) struct Dispatcher<K> {
    pub(super) pool: PoolHandle,
    pub(super) hasher: DefaultHashBuilder,
    pub(super) limits: Limits,
    /// Submitters that met the total limit.
    pub(super) room: Room,
    pub(super) state: CachePadded<Lock<State<K>>>,
    me: Weak<Self>,
}

pub(super) struct State<K> {
    pub(super) table: Table<K>,
    has_carrier: bool,
}

impl<K: Eq + Send + 'static> Dispatcher<K> {
    pub(super) fn new(pool: &PoolHandle, limits: Limits) -> Arc<Self> {
        let hasher: DefaultHashBuilder = DefaultHashBuilder::default();
        let state: State<K> = State {
            table: Table::new(hasher.hash_one(0) as u32),
            has_carrier: false,
        };
        let dispatcher: Arc<Self> = Arc::new_cyclic(|me| Self {
            pool: pool.clone(),
            hasher,
            limits,
            room: Room::default(),
            state: CachePadded::new(Lock::new(state)),
            me: me.clone(),
        });
        ext::register(pool, dispatcher.me.clone());
        dispatcher
    }

    /// The token that a thread holds while it runs a task of any of these lanes.
    pub(super) fn token(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    /// Lets go of the lock, with a carrier on its way if one is needed.
    #[inline]
    pub(super) fn unlock(&self, state: impl DerefMut<Target = State<K>>) {
        if !state.has_carrier && state.table.wants_worker() {
            self.send_carrier(state);
        }
    }

    #[inline(never)]
    fn send_carrier(&self, mut state: impl DerefMut<Target = State<K>>) {
        let me: Arc<Self> = self.me.upgrade().expect("the caller holds a reference");
        state.has_carrier = true;
        let serve = move || ext::holding(me.token(), || me.serve());
        ext::resume(&self.pool, serve, state);
    }

    fn serve(&self) {
        self.state.dally();
        let mut last: Option<LaneId> = None;
        for turns in 0.. {
            let queued: usize = ext::queued(&self.pool);
            let mut state = self.state.lock_in_turn();
            state.has_carrier &= last.is_some();
            let turn: Option<Turn<K>> = last.map(|lane| state.table.end_turn(lane));
            // The pool's other tasks take turns with the lanes.
            let gives_way: bool = turns >= STINT || queued > usize::from(state.has_carrier);
            let next: Option<Taken> = match (last, &turn) {
                _ if self.pool.state() >= RunState::Stop => None,
                (Some(lane), Some(Turn::Owed)) => state.table.start(lane),
                (Some(_), _) if gives_way => None,
                _ => state.table.start_next(),
            };
            self.unlock(state);
            if let Some(Turn::Ended(lane)) = turn {
                dispose(lane);
            }
            let Some(next) = next else { return };
            last = Some(next.lane);
            self.run(next);
        }
    }

    #[inline]
    fn run(&self, taken: Taken) {
        self.offer_room(&taken);
        ext::holding(taken.lane.token(), || ext::run(&self.pool, taken.task));
    }

    #[inline]
    fn offer_room(&self, taken: &Taken) {
        if let Some(room) = &taken.room {
            room.notify_one();
        }
        self.room.notify_one();
    }
}

impl<K: Eq + Send + 'static> Backlog for Dispatcher<K> {
    fn pool(&self) -> &PoolHandle {
        &self.pool
    }

    fn remove(&self, key: TaskKey<'_>) -> Option<Task> {
        let (taken, ended) = self.state.lock().table.remove(key)?;
        self.offer_room(&taken);
        ended.into_iter().for_each(dispose);
        Some(taken.task)
    }

    fn help(&self, key: TaskKey<'_>) -> Help {
        let mut state = self.state.lock();
        if self.pool.state() >= RunState::Stop {
            return Help::NotBefore(None);
        }
        let Some((lane, is_next)) = state.table.await_task(key) else {
            // A worker has just taken it, and is about to start it.
            drop(state);
            sync::yield_now();
            return Help::AskAgain;
        };
        if let behind @ Help::Behind(_) = Help::as_if_queued(&self.pool) {
            return behind;
        }
        let Some(taken) = is_next.then(|| state.table.start(lane)).flatten() else {
            return Help::Behind(lane.token());
        };
        drop(state);
        ext::holding(self.token(), || self.run(taken));
        let mut state = self.state.lock();
        let turn: Turn<K> = state.table.end_turn(lane);
        self.unlock(state);
        if let Turn::Ended(lane) = turn {
            dispose(lane);
        }
        Help::AskAgain
    }
}

impl<K: Eq + Send + 'static> Tenant for Dispatcher<K> {
    fn close(self: Arc<Self>, _: Closing) {
        let rooms: Vec<Arc<Room>> = self.state.lock().table.rooms();
        rooms.iter().for_each(|room| room.notify_all());
        self.room.notify_all();
    }

    fn stop(self: Arc<Self>) -> Vec<Task> {
        let (tasks, lanes) = self.state.lock().table.drain();
        lanes.into_iter().for_each(dispose);
        self.room.notify_all();
        tasks
    }
}

/// Drops a lane that has ended. A key whose destructor panics must not strand the other lanes.
#[inline]
fn dispose<K>(lane: Lane<K>) {
    if let Some(room) = &lane.room {
        room.notify_all();
    }
    // The payload's destructor could panic in its turn.
    if let Err(payload) = catch_unwind(AssertUnwindSafe(|| drop(lane))) {
        std::mem::forget(catch_unwind(AssertUnwindSafe(|| drop(payload))));
    }
}
