//! A lazy, ordered map with a bounded number of tasks in flight.

use std::collections::VecDeque;
use std::fmt;
use std::iter::{Fuse, FusedIterator};
use std::panic::Location;
use std::sync::Arc;

use super::all::{InOrder, join_or_cancel};
use crate::{JoinError, PoolHandle, Rejected, Settings, Task, TaskHandle, TaskInfo};

/// The default window is this many items for each worker that the pool may have, up to the limit.
const ITEMS_PER_WORKER: usize = 16;
const MAX_DEFAULT_WINDOW: usize = 1024;

/// The results of [`PoolHandle::map`], in input order. Dropping it cancels the tasks in flight.
#[must_use = "nothing is submitted until the first result is asked for"]
pub struct Map<I, F, T> {
    pool: PoolHandle,
    site: &'static Location<'static>,
    items: Fuse<I>,
    function: Arc<F>,
    /// Each task gives its reference back with its result, for the next task to use. Otherwise
    /// this thread and the workers would fight over the count.
    spare: Option<Arc<F>>,
    window: usize,
    in_flight: InOrder<(T, Arc<F>)>,
    /// The task after those in flight, which the pool has turned away once.
    turned_away: Option<Submission<F, T>>,
}

type Submission<F, T> = (Task, TaskHandle<(T, Arc<F>)>);

impl PoolHandle {
    /// Calls `function` for each item on the pool, and yields the results in input order.
    ///
    /// It reads the input only as results are taken, and keeps at most a [window](Map::window) of
    /// items in flight, so an endless input runs in constant memory.
    ///
    /// ```
    /// # fn run(pool: &pool_core::PoolHandle) -> Result<(), pool_core::JoinError> {
    /// let squares = pool.map(1_u64.., |n| n * n).take(3);
    /// assert_eq!(squares.collect::<Result<Vec<_>, _>>()?, [1, 4, 9]);
    /// # Ok(()) }
    /// ```
    ///
    /// Each item gives one result, and a failure does not end the iteration. An item that the pool
    /// rejects is tried again after each earlier result. It gives [`JoinError::Rejected`] only if it
    /// is rejected with nothing else in flight.
    #[track_caller]
    pub fn map<I, F, T>(&self, items: I, function: F) -> Map<I::IntoIter, F, T>
    where
        I: IntoIterator<Item: Send + 'static>,
        F: Fn(I::Item) -> T + Send + Sync + 'static,
        T: Send + 'static,
    {
        Map {
            pool: self.clone(),
            site: Location::caller(),
            items: items.into_iter().fuse(),
            function: Arc::new(function),
            spare: None,
            window: default_window(&self.settings()),
            in_flight: InOrder(VecDeque::new()),
            turned_away: None,
        }
    }
}

impl<I, F, T> Map<I, F, T> {
    /// Sets the most items that are read and not yet yielded. 0 counts as 1.
    ///
    /// The default is 16 for each worker that the pool may have. It is at most 1,024, and at most
    /// the queue's capacity plus the max size.
    pub fn window(mut self, items: usize) -> Self {
        self.window = items.max(1);
        self
    }
}

impl<I, F, T> Map<I, F, T>
where
    I: Iterator<Item: Send + 'static>,
    F: Fn(I::Item) -> T + Send + Sync + 'static,
    T: Send + 'static,
{
    fn fill(&mut self) -> Result<(), Rejected> {
        while self.in_flight.0.len() < self.window
            && let Some((task, handle)) = self.turned_away.take().or_else(|| self.next_task())
        {
            match self.pool.engine.execute(task, None) {
                Ok(()) => self.in_flight.0.push_back(handle),
                Err(rejected) if self.in_flight.0.is_empty() => return Err(rejected),
                Err(rejected) => {
                    self.turned_away = Some((rejected.into_task(), handle));
                    break;
                }
            }
        }
        Ok(())
    }

    fn next_task(&mut self) -> Option<Submission<F, T>> {
        let item: I::Item = self.items.next()?;
        let function: Arc<F> = (self.spare.take()).unwrap_or_else(|| Arc::clone(&self.function));
        let info: TaskInfo = self.pool.engine.describe(self.site);
        let code = move || (function(item), function);
        Some(Task::shared(code, info, self.pool.home()))
    }
}

impl<I, F, T> Iterator for Map<I, F, T>
where
    I: Iterator<Item: Send + 'static>,
    F: Fn(I::Item) -> T + Send + Sync + 'static,
    T: Send + 'static,
{
    type Item = Result<T, JoinError>;

    fn next(&mut self) -> Option<Self::Item> {
        if let Err(rejected) = self.fill() {
            return Some(Err(rejected.into()));
        }
        let handle: TaskHandle<(T, Arc<F>)> = self.in_flight.0.pop_front()?;
        Some(join_or_cancel(handle).map(|(value, function)| {
            self.spare = Some(function);
            value
        }))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let read: usize = self.in_flight.0.len() + usize::from(self.turned_away.is_some());
        let (least, most): (usize, Option<usize>) = self.items.size_hint();
        let most: Option<usize> = most.and_then(|most| most.checked_add(read));
        (least.saturating_add(read), most)
    }
}

impl<I, F, T> FusedIterator for Map<I, F, T> where Self: Iterator {}

impl<I, F, T> fmt::Debug for Map<I, F, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Map")
            .field("window", &self.window)
            .field("in_flight", &self.in_flight.0.len())
            .finish_non_exhaustive()
    }
}

fn default_window(settings: &Settings) -> usize {
    let room: usize = settings.queue_capacity.unwrap_or(usize::MAX);
    (settings.max_size.saturating_mul(ITEMS_PER_WORKER))
        .min(settings.max_size.saturating_add(room))
        .min(MAX_DEFAULT_WINDOW)
}
