//! A connection that comes back by itself.

use std::{
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use super::{Backend, Store, schema};
use crate::{Error, database::IfMissing, error::Result, time};

/// One thread's connection, made on first use and again whenever it breaks.
pub(crate) struct Session {
    pub(crate) backend: Arc<dyn Backend>,
    store: Option<Box<dyn Store>>,
}

impl Session {
    pub(crate) fn new(backend: Arc<dyn Backend>) -> Self {
        let store: Option<Box<dyn Store>> = None;
        Self { backend, store }
    }

    /// The connection, with its schema checked.
    pub(crate) fn open(&mut self, if_missing: IfMissing) -> Result<&mut dyn Store> {
        self.store.take_if(|store| !store.is_usable());
        let store: Box<dyn Store> = match self.store.take() {
            Some(store) => store,
            None => {
                let mut store: Box<dyn Store> = self.backend.connect(if_missing)?;
                schema::prepare(&mut *store, if_missing)?;
                store
            }
        };
        Ok(&mut **self.store.insert(store))
    }

    /// The connection. A queue that has vanished is an error, not a reason to start afresh.
    pub(crate) fn store(&mut self) -> Result<&mut dyn Store> {
        self.open(IfMissing::Fail)
    }

    pub(crate) fn transaction<T>(
        &mut self,
        work: impl FnOnce(&mut dyn Store) -> Result<T>,
    ) -> Result<T> {
        transaction(self.store()?, work)
    }
}

pub(crate) fn transaction<T>(
    store: &mut dyn Store,
    work: impl FnOnce(&mut dyn Store) -> Result<T>,
) -> Result<T> {
    store.begin()?;
    let result: Result<T> = work(store).and_then(|value| store.commit().map(|()| value));
    if result.is_err() {
        // If this fails, the transaction has ended already or the connection is not used again.
        let _ = store.script("ROLLBACK");
    }
    result
}

/// Repeats `attempt` for up to `timeout`, while it fails in a way that `passes`.
pub(crate) fn persist<T>(
    timeout: Duration,
    passes: impl Fn(&Error) -> bool,
    mut attempt: impl FnMut() -> Result<T>,
) -> Result<T> {
    let deadline: Instant = time::after(timeout);
    loop {
        match attempt() {
            Err(error) if passes(&error) && Instant::now() < deadline => {
                thread::sleep(time::until(deadline).min(Duration::from_millis(25)));
            }
            result => return result,
        }
    }
}
