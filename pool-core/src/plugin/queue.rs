use std::sync::Arc;

use crate::task::ends::Ends;
use crate::{ConfigError, Task, TaskKey};

/// Where tasks wait for a worker.
///
/// A queue only stores tasks. The pool does all the waiting and waking, and supplies the memory
/// ordering, so a mutex around a collection is a complete queue:
///
/// ```
/// use std::sync::Mutex;
/// use pool_core::{Task, ThreadPool, WorkQueue};
///
/// /// Runs the newest task first.
/// #[derive(Default)]
/// struct Stack(Mutex<(Vec<Task>, bool)>);
///
/// impl WorkQueue for Stack {
///     fn offer(&self, task: Task) -> Result<(), Task> {
///         let (tasks, is_closed) = &mut *self.0.lock().unwrap();
///         if *is_closed {
///             return Err(task);
///         }
///         tasks.push(task);
///         Ok(())
///     }
///     fn poll(&self) -> Option<Task> {
///         self.0.lock().unwrap().0.pop()
///     }
///     fn close(&self) {
///         self.0.lock().unwrap().1 = true;
///     }
///     fn len(&self) -> usize {
///         self.0.lock().unwrap().0.len()
///     }
///     fn capacity(&self) -> Option<usize> {
///         None
///     }
/// }
///
/// let pool = ThreadPool::builder(Stack::default()).core_size(1).build()?;
/// assert_eq!(pool.submit(|| 6 * 7)?.join()?, 42);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Rules
///
/// - No method waits for another call, panics, calls into the pool, or runs or drops a task.
/// - Each task that was accepted comes out exactly once, by `poll`, `remove` or `evict`.
/// - `len` counts every task whose `offer` has returned and that has not come out.
/// - Once `close` has returned, every `offer` has either put its task in already or will fail.
///
/// A queue that breaks a rule can lose tasks or hang its pool, but cannot cause undefined
/// behaviour.
pub trait WorkQueue: Send + Sync + 'static {
    /// Stores a task.
    ///
    /// # Errors
    ///
    /// Gives the task back if the queue is full or closed.
    fn offer(&self, task: Task) -> Result<(), Task>;

    /// Takes the next task, if there is one. It keeps working after `close`.
    fn poll(&self) -> Option<Task>;

    /// Makes every later `offer` fail. It may be called more than once.
    fn close(&self);

    /// The number of tasks stored.
    fn len(&self) -> usize;

    /// The most tasks it will store, or `None` for no bound. With `Some(0)` the pool hands each
    /// task straight to a free worker.
    fn capacity(&self) -> Option<usize>;

    /// Whether `len` is 0. Idle workers spin on this, so it pays to answer without a lock.
    fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Takes out a task that was cancelled, to free its slot. A queue that cannot, as by default,
    /// keeps an empty husk until it is polled.
    fn remove(&self, key: TaskKey<'_>) -> Option<Task> {
        let _ = key;
        None
    }

    /// Takes out the task that should give way to `newcomer`, if any should. By default that is the
    /// next to be polled.
    fn evict(&self, newcomer: &Task) -> Option<Task> {
        let _ = newcomer;
        self.poll()
    }

    /// As `offer`, but whatever the bound. If a queue cannot, as by default, the pool keeps the
    /// task itself, and it may overtake queued ones.
    ///
    /// # Errors
    ///
    /// Gives the task back if the queue is closed, or cannot exceed its bound.
    fn offer_past_bound(&self, task: Task) -> Result<(), Task> {
        Err(task)
    }

    /// Changes the bound, never to 0. Tasks beyond a lowered bound stay.
    ///
    /// # Errors
    ///
    /// By default, that the capacity cannot change.
    fn set_capacity(&self, capacity: Option<usize>) -> Result<(), ConfigError> {
        let _ = capacity;
        Err(ConfigError::new(
            "queue_capacity",
            "this queue cannot change it while the pool runs",
        ))
    }

    /// Lets `build` report a queue that was made with impossible settings.
    ///
    /// # Errors
    ///
    /// What is wrong with the queue.
    fn check(&self) -> Result<(), ConfigError> {
        Ok(())
    }

    /// The ends that this queue is built on, which the pool may then use without calling it. A
    /// queue that wraps another, and wants to see every call, does not pass this on.
    #[doc(hidden)]
    fn ends(&self) -> Option<Arc<Ends>> {
        None
    }
}

/// For a queue that is chosen at run time.
impl<Q: WorkQueue + ?Sized> WorkQueue for Box<Q> {
    fn offer(&self, task: Task) -> Result<(), Task> {
        (**self).offer(task)
    }

    fn poll(&self) -> Option<Task> {
        (**self).poll()
    }

    fn close(&self) {
        (**self).close();
    }

    fn len(&self) -> usize {
        (**self).len()
    }

    fn capacity(&self) -> Option<usize> {
        (**self).capacity()
    }

    fn is_empty(&self) -> bool {
        (**self).is_empty()
    }

    fn remove(&self, key: TaskKey<'_>) -> Option<Task> {
        (**self).remove(key)
    }

    fn evict(&self, newcomer: &Task) -> Option<Task> {
        (**self).evict(newcomer)
    }

    fn offer_past_bound(&self, task: Task) -> Result<(), Task> {
        (**self).offer_past_bound(task)
    }

    fn set_capacity(&self, capacity: Option<usize>) -> Result<(), ConfigError> {
        (**self).set_capacity(capacity)
    }

    fn check(&self) -> Result<(), ConfigError> {
        (**self).check()
    }

    fn ends(&self) -> Option<Arc<Ends>> {
        (**self).ends()
    }
}
