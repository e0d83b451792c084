//! The linked queue and its segments against a `VecDeque`, with tasks of every shape.
//!
//! A segment takes tasks apart and stores only what differs from their neighbours. So each task
//! that comes out must have its own captures, name and site, and be dropped exactly once.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::panic::Location;
use std::sync::{Arc, Mutex};

use pool_core::__private::Slots;
use pool_core::__private::ext::{self, Backlog, Help};
use pool_core::{JoinError, PoolHandle, Task, TaskBuilder, TaskHandle, TaskKey};
use pool_core::{ThreadPool, WorkQueue};
use pool_queues::{LinkedQueue, SynchronousQueue};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed};

/// What happened to a task's captures, and the bytes that they held.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    Ran(Vec<u8>),
    Dropped(Vec<u8>),
}

thread_local! {
    // Not a field of the captures, some of which have no room for one.
    static EVENTS: RefCell<Vec<Event>> = const { RefCell::new(Vec::new()) };
}

/// Holds `B`, and is aligned as `A` is.
struct Captures<B: AsRef<[u8]>, A>(B, [A; 0]);

#[repr(align(16))]
struct Align16;
#[repr(align(256))]
struct Align256;

impl<B: AsRef<[u8]>, A> Captures<B, A> {
    fn log(&self, event: fn(Vec<u8>) -> Event) {
        assert!(std::hint::black_box(&raw const *self).is_aligned());
        EVENTS.with_borrow_mut(|events| events.push(event(self.0.as_ref().to_vec())));
    }
}

impl<B: AsRef<[u8]>, A> Drop for Captures<B, A> {
    fn drop(&mut self) {
        self.log(Event::Dropped);
    }
}

type Made = (Task, Option<TaskHandle<()>>);
type Maker = fn(TaskBuilder<'_>, Option<Arc<Shelf>>, &[u8]) -> Made;

fn make<B, A>(options: TaskBuilder<'_>, shelf: Option<Arc<Shelf>>, bytes: &[u8]) -> Made
where
    B: AsRef<[u8]> + for<'a> TryFrom<&'a [u8]> + Send + 'static,
    A: Send + 'static,
{
    let captures = Captures::<B, A>(bytes.try_into().ok().unwrap(), []);
    let code = move || captures.log(Event::Ran);
    let Some(shelf) = shelf else {
        return (ext::task(options, code).unwrap(), None);
    };
    let (task, handle) = ext::task_with_handle(options, shelf, code).unwrap();
    (task, Some(handle))
}

/// Sizes on both sides of each word, pointers, and alignments beyond a word's.
const SHAPES: [(usize, Maker); 14] = [
    (0, make::<[u8; 0], u8>),
    (1, make::<[u8; 1], u8>),
    (8, make::<[u8; 8], u64>),
    (9, make::<[u8; 9], u8>),
    (16, make::<[u8; 16], u8>),
    (17, make::<[u8; 17], u64>),
    (24, make::<[u8; 24], u8>),
    (25, make::<[u8; 25], u8>),
    (200, make::<[u8; 200], u8>),
    (8, make::<Box<[u8]>, u8>),
    (8, make::<Vec<u8>, u8>),
    (0, make::<[u8; 0], Align256>),
    (16, make::<[u8; 16], Align16>),
    (8, make::<[u8; 8], Align256>),
];

#[derive(Clone, Copy, Debug)]
struct Kind {
    shape: usize,
    is_second_site: bool,
    is_named: bool,
    has_handle: bool,
}

#[derive(Clone, Debug)]
enum Call {
    /// So many tasks, of these kinds in turn.
    Offer(Vec<Kind>, usize),
    Run(usize),
    Discard(usize),
    /// So many tasks with handles: from this place on, or else newest first.
    Remove(Option<Index>, usize),
    /// Cancels a task that has left the queue, and still has its position there.
    RemoveAbsent,
    Tidy,
}

/// `many` bounds the counts, most of which are small.
fn scripts(many: usize) -> impl Strategy<Value = Vec<Call>> {
    let count = move || prop_oneof![3 => 1..4_usize, 1 => 1..many];
    let rarely = || prop::bool::weighted(0.2);
    let kind = (0..SHAPES.len(), rarely(), rarely(), any::<bool>()).prop_map(
        |(shape, is_second_site, is_named, has_handle)| Kind {
            shape,
            is_second_site,
            is_named,
            has_handle,
        },
    );
    let kinds = prop_oneof![Just(1), 2..5_usize]
        .prop_flat_map(move |len| prop::collection::vec(kind.clone(), len));
    let place = prop::option::of(any::<Index>());
    let call = prop_oneof![
        10 => (kinds, count()).prop_map(|(kinds, count)| Call::Offer(kinds, count)),
        3 => count().prop_map(Call::Run),
        1 => count().prop_map(Call::Discard),
        6 => (place, count()).prop_map(|(place, count)| Call::Remove(place, count)),
        1 => Just(Call::RemoveAbsent),
        1 => Just(Call::Tidy),
    ];
    prop::collection::vec(call, 0..80)
}

enum Store {
    Queue(Box<LinkedQueue>),
    /// Safe code can call a segment's methods in orders that the queue never does.
    Segment(Slots),
}

impl Store {
    fn offer(&mut self, task: Task) -> Result<(), Task> {
        match self {
            Self::Queue(queue) => queue.offer(task),
            Self::Segment(slots) => {
                if slots.can_push_quickly(&task) {
                    slots.push_quickly(task, 0);
                } else if slots.is_full() {
                    return Err(task);
                } else {
                    slots.push(task, 0);
                    slots.open_to_push(slots.len() % 5);
                }
                Ok(())
            }
        }
    }

    fn poll(&mut self) -> Option<Task> {
        match self {
            Self::Queue(queue) => queue.poll(),
            Self::Segment(slots) => slots.pop_if_open().or_else(|| {
                let task = slots.pop();
                slots.open_to_pop();
                task
            }),
        }
    }

    fn len(&self) -> usize {
        match self {
            Self::Queue(queue) => queue.len(),
            Self::Segment(slots) => slots.len(),
        }
    }
}

/// Lets a handle's `cancel` reach the store's `remove`, and keeps what that took out.
struct Shelf {
    pool: ThreadPool,
    store: Mutex<Option<Store>>,
    removed: Mutex<Option<Task>>,
}

impl Shelf {
    fn with<R>(&self, call: impl FnOnce(&mut Store) -> R) -> R {
        call(self.store.lock().unwrap().as_mut().unwrap())
    }
}

impl Backlog for Shelf {
    fn pool(&self) -> &PoolHandle {
        &self.pool
    }

    fn remove(&self, key: TaskKey<'_>) -> Option<Task> {
        let task = self.with(|store| match store {
            Store::Queue(queue) => queue.remove(key),
            Store::Segment(slots) => slots.remove(key),
        });
        assert!(task.as_ref().is_none_or(|task| key.matches(task)));
        *self.removed.lock().unwrap() = task;
        None
    }

    fn help(&self, _: TaskKey<'_>) -> Help {
        Help::RunIt
    }
}

/// What the model knows of a task.
struct Expected {
    bytes: Vec<u8>,
    name: Option<String>,
    site: &'static Location<'static>,
    handle: Option<TaskHandle<()>>,
}

impl Expected {
    fn new(shelf: &Arc<Shelf>, kind: Kind, id: u64) -> (Task, Self) {
        let (size, maker) = SHAPES[kind.shape];
        let word = |index: u64| (id * 32 + index).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let bytes: Vec<u8> = ((0..).flat_map(|index| word(index).to_be_bytes()))
            .take(size)
            .collect();
        let mut options = match kind.is_second_site {
            false => shelf.pool.task(),
            true => shelf.pool.task(),
        };
        let name = kind.is_named.then(|| id.to_string());
        if let Some(name) = &name {
            options = options.name(name.clone());
        }
        let (task, handle) = maker(options, kind.has_handle.then(|| shelf.clone()), &bytes);
        let site = task.info().site();
        let expected = Self {
            bytes,
            name,
            site,
            handle,
        };
        (task, expected)
    }

    fn check_info(&self, task: &Task) {
        let info = task.info();
        assert_eq!(
            (info.name(), info.site()),
            (self.name.as_deref(), self.site)
        );
    }

    fn run(self, task: Task) {
        self.check_info(&task);
        task.run();
        let events = [Event::Ran(self.bytes.clone()), Event::Dropped(self.bytes)];
        assert_eq!(EVENTS.take(), events);
        assert!((self.handle).is_none_or(|it| it.is_done() && it.join().is_ok()));
    }

    fn discard(self, task: Task) {
        self.check_info(&task);
        drop(task);
        assert_eq!(EVENTS.take(), [self.into_discarded()]);
    }

    fn into_discarded(self) -> Event {
        if let Some(handle) = self.handle {
            assert!(handle.is_done() && matches!(handle.join(), Err(JoinError::Discarded)));
        }
        Event::Dropped(self.bytes)
    }

    /// Returns what the store gave up.
    fn cancel(&self, shelf: &Shelf) -> Option<Task> {
        assert!(self.handle.as_ref().unwrap().cancel());
        assert_eq!(EVENTS.take(), [Event::Dropped(self.bytes.clone())]);
        shelf.removed.lock().unwrap().take()
    }
}

fn compare(store: Store, script: Vec<Call>) {
    EVENTS.take();
    let may_refuse = matches!(store, Store::Segment(_));
    let pool = ThreadPool::builder(SynchronousQueue::new()).core_size(1);
    let shelf = Arc::new(Shelf {
        pool: pool.build().unwrap(),
        store: Mutex::new(Some(store)),
        removed: Mutex::new(None),
    });
    let mut model = VecDeque::<Expected>::new();
    let poll = |model: &mut VecDeque<Expected>| {
        let task = shelf.with(Store::poll);
        assert_eq!(task.is_none(), model.is_empty());
        model.pop_front().zip(task)
    };
    let mut ids = 1..;
    for call in script {
        match call {
            Call::Offer(kinds, count) => {
                for (&kind, id) in kinds.iter().cycle().take(count).zip(&mut ids) {
                    let (task, expected) = Expected::new(&shelf, kind, id);
                    match shelf.with(|store| store.offer(task)) {
                        Ok(()) => model.push_back(expected),
                        Err(task) if may_refuse => expected.run(task),
                        Err(task) => panic!("an unbounded queue refused {task:?}"),
                    }
                }
            }
            Call::Run(count) => (0..count)
                .map_while(|_| poll(&mut model))
                .for_each(|(expected, task)| expected.run(task)),
            Call::Discard(count) => (0..count)
                .map_while(|_| poll(&mut model))
                .for_each(|(expected, task)| expected.discard(task)),
            Call::Remove(place, count) => {
                let has_handle = |at: &usize| model[*at].handle.is_some();
                let mut places: Vec<usize> = (0..model.len()).filter(has_handle).collect();
                match place {
                    Some(place) => drop(places.drain(..place.index(places.len() + 1))),
                    None => places.reverse(),
                }
                places.truncate(count);
                for &at in &places {
                    model[at].check_info(&model[at].cancel(&shelf).expect("it is queued"));
                }
                places.sort_unstable();
                places.iter().rev().for_each(|&at| drop(model.remove(at)));
            }
            Call::RemoveAbsent => match poll(&mut model) {
                Some((expected, _task)) if expected.handle.is_some() => {
                    assert!(expected.cancel(&shelf).is_none());
                }
                Some((expected, task)) => expected.run(task),
                None => {}
            },
            Call::Tidy => shelf.with(|store| match store {
                Store::Segment(slots) if slots.len() > 8 => slots.shrink_to_fit(0),
                Store::Segment(slots) => slots.rewind(),
                Store::Queue(_) => {}
            }),
        }
        assert_eq!(shelf.with(|store| store.len()), model.len());
        assert_eq!(EVENTS.take(), []);
    }
    // The order in which a queue drops its segments is its own affair.
    drop(shelf.store.lock().unwrap().take());
    let mut left: Vec<Event> = model.into_iter().map(Expected::into_discarded).collect();
    let mut dropped = EVENTS.take();
    left.sort();
    dropped.sort();
    assert_eq!(dropped, left);
}

fn config(cases: u32) -> Config {
    Config {
        cases: if cfg!(miri) { 2 } else { cases },
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

proptest! {
    #![proptest_config(config(24))]

    // A segment holds from 170 to 1,017 tasks.
    #[test]
    fn the_linked_queue_gives_back_tasks_of_every_shape(script in scripts(2500)) {
        compare(Store::Queue(Box::new(LinkedQueue::unbounded())), script);
    }
}

proptest! {
    #![proptest_config(config(384))]

    #[test]
    fn a_segment_gives_back_tasks_of_every_shape(size in 0..64_usize, script in scripts(24)) {
        compare(Store::Segment(Slots::new(size)), script);
    }
}
