//! State that each worker keeps from one task to the next.

use std::any::Any;
use std::cell::RefCell;
use std::fmt;
use std::panic::resume_unwind;
use std::sync::{Arc, Weak};

use crate::context::{self, Role};
use crate::unwind;

/// A value for each worker, such as a connection or a scratch buffer.
///
/// A worker makes its value when one of its tasks first asks for it, and drops it on its own thread
/// when it ends, so `T` need not be `Send`. Clones share the values.
///
/// ```
/// use pool_core::WorkerLocal;
///
/// # fn run(pool: &pool_core::PoolHandle) -> Result<(), pool_core::Rejected> {
/// let scratch = WorkerLocal::new(|| Vec::<u8>::with_capacity(1 << 20));
/// for _ in 0..100 {
///     let scratch = scratch.clone();
///     pool.execute(move || scratch.with(|buffer| buffer.clear()))?;
/// }
/// # Ok(()) }
/// ```
pub struct WorkerLocal<T> {
    make: Arc<Maker<T>>,
}

/// One worker's values that are not in use.
#[derive(Default)]
pub(crate) struct Locals(RefCell<Vec<Entry>>);

struct Maker<T>(Box<dyn Fn() -> T + Send + Sync>);

struct Entry {
    /// Also keeps the address from being reused by another `WorkerLocal`.
    maker: Weak<dyn Any>,
    value: Box<dyn Any>,
}

impl<T: 'static> WorkerLocal<T> {
    /// Has each worker call `make` for its value.
    pub fn new(make: impl Fn() -> T + Send + Sync + 'static) -> Self {
        let make: Arc<Maker<T>> = Arc::new(Maker(Box::new(make)));
        Self { make }
    }

    /// Lends this worker's value to `code`.
    ///
    /// If it is lent out already, as when `code` joins a task and the worker runs that task, the
    /// worker makes a second value and keeps both. On a thread that is not a worker, as under a
    /// caller-runs policy, a value is made for this call alone.
    ///
    /// # Panics
    ///
    /// If `make` or `code` does. The value may be half changed then, so it is dropped, and the next
    /// call makes another.
    pub fn with<R>(&self, code: impl FnOnce(&mut T) -> R) -> R {
        context::with_roles(|mut roles| {
            let locals: Option<&Locals> = roles.find_map(|role| match role {
                Role::Worker(worker) => Some(&worker.locals),
                _ => None,
            });
            let Some(locals) = locals else {
                return code(&mut (self.make.0)());
            };
            let key: usize = Arc::as_ptr(&self.make).addr();
            let mut entry: Entry = locals.take(key).unwrap_or_else(|| self.make_entry(locals));
            let value: &mut T = entry.value.downcast_mut().expect("its maker made it");
            match unwind::catch(|| code(value)) {
                Ok(result) => {
                    locals.0.borrow_mut().push(entry);
                    result
                }
                Err(payload) => {
                    discard([entry]);
                    resume_unwind(payload)
                }
            }
        })
    }

    #[cold]
    fn make_entry(&self, locals: &Locals) -> Entry {
        locals.prune();
        let maker: Weak<Maker<T>> = Arc::downgrade(&self.make);
        let value: Box<T> = Box::new((self.make.0)());
        Entry { maker, value }
    }
}

impl Locals {
    #[inline]
    fn take(&self, key: usize) -> Option<Entry> {
        let mut entries = self.0.borrow_mut();
        let index: usize = (entries.iter()).rposition(|it| it.maker.as_ptr().addr() == key)?;
        Some(entries.swap_remove(index))
    }

    /// Drops the values that no task can ask for any more.
    fn prune(&self) {
        let is_orphan = |entry: &mut Entry| entry.maker.strong_count() == 0;
        let orphans: Vec<Entry> = self.0.borrow_mut().extract_if(.., is_orphan).collect();
        discard(orphans);
    }
}

impl Drop for Locals {
    fn drop(&mut self) {
        discard(self.0.take());
    }
}

fn discard(entries: impl IntoIterator<Item = Entry>) {
    for entry in entries {
        unwind::contain(|| drop(entry));
    }
}

impl<T> Clone for WorkerLocal<T> {
    fn clone(&self) -> Self {
        let make: Arc<Maker<T>> = Arc::clone(&self.make);
        Self { make }
    }
}

impl<T> fmt::Debug for WorkerLocal<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WorkerLocal").finish_non_exhaustive()
    }
}
