//! Each queue against a plain list, on seeded random scripts. Unlike the kit, this knows the order.

use std::sync::{Arc, Mutex};

use pool_core::__private::ext::{self, Backlog, Help};
use pool_core::{PoolHandle, Task, TaskHandle, TaskKey, ThreadPool, WorkQueue};
use pool_queues::{ArrayQueue, LinkedQueue, PriorityQueue, SynchronousQueue};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed};

/// The counts are large at times, to cross the seams between a linked queue's segments.
#[derive(Clone, Debug)]
enum Call {
    Offer { priority: i32, count: usize },
    OfferPastBound(i32),
    Poll(usize),
    Remove { first: Index, count: usize },
    Evict(i32),
    SetCapacity(Option<usize>),
    Close,
}

fn capacities() -> impl Strategy<Value = usize> {
    prop_oneof![1..8_usize, 200..1200_usize]
}

fn scripts() -> impl Strategy<Value = Vec<Call>> {
    let count = || prop_oneof![4 => 1..4_usize, 1 => 200..600_usize];
    let priority = || prop_oneof![4 => -1..=1, 1 => Just(i32::MIN), 1 => Just(i32::MAX)];
    let call = prop_oneof![
        30 => (priority(), count()).prop_map(|(priority, count)| Call::Offer { priority, count }),
        5 => priority().prop_map(Call::OfferPastBound),
        15 => count().prop_map(Call::Poll),
        15 => (any::<Index>(), count()).prop_map(|(first, count)| Call::Remove { first, count }),
        8 => priority().prop_map(Call::Evict),
        4 => prop::option::of(capacities()).prop_map(Call::SetCapacity),
        1 => Just(Call::Close),
    ];
    prop::collection::vec(call, 0..40)
}

#[derive(Default)]
struct Model {
    has_priorities: bool,
    /// Whether it can remove, exceed its bound and change it.
    is_flexible: bool,
    capacity: Option<usize>,
    is_closed: bool,
    /// Ids and priorities, in the order of polling.
    tasks: Vec<(usize, i32)>,
}

impl Model {
    fn offer(&mut self, id: usize, priority: i32, bound: Option<usize>) -> bool {
        if self.is_closed || bound.is_some_and(|bound| self.tasks.len() >= bound) {
            return false;
        }
        let priority = if self.has_priorities { priority } else { 0 };
        let at = self.tasks.partition_point(|it| it.1 >= priority);
        self.tasks.insert(at, (id, priority));
        true
    }

    fn take(&mut self, is_wanted: impl Fn(&(usize, i32)) -> bool) -> Option<usize> {
        let at = self.tasks.iter().position(is_wanted)?;
        Some(self.tasks.remove(at).0)
    }

    fn evict(&mut self, newcomer: i32) -> Option<usize> {
        let least = self.tasks.last()?.1;
        let gives_way = !self.has_priorities || least <= newcomer;
        self.take(|it| gives_way && it.1 == least)
    }
}

/// Lets a handle's `cancel` reach the queue's `remove`, and notes what that took out.
struct Shelf {
    queue: Box<dyn WorkQueue>,
    pool: ThreadPool,
    removed: Mutex<Option<usize>>,
}

impl Backlog for Shelf {
    fn pool(&self) -> &PoolHandle {
        &self.pool
    }

    fn remove(&self, key: TaskKey<'_>) -> Option<Task> {
        *self.removed.lock().unwrap() = self.queue.remove(key).map(id_of);
        None
    }

    fn help(&self, _: TaskKey<'_>) -> Help {
        Help::RunIt
    }
}

fn id_of(task: Task) -> usize {
    task.info().name().unwrap().parse().unwrap()
}

fn compare(queue: impl WorkQueue, mut model: Model, script: Vec<Call>) {
    model.capacity = queue.capacity();
    let shelf = Arc::new(Shelf {
        queue: Box::new(queue),
        pool: ThreadPool::builder(SynchronousQueue::new())
            .core_size(1)
            .build()
            .unwrap(),
        removed: Mutex::new(None),
    });
    let queue = &shelf.queue;
    let make = |handles: &mut Vec<TaskHandle<()>>, priority| {
        let options = shelf
            .pool
            .task()
            .name(handles.len().to_string())
            .priority(priority);
        let (task, handle) = ext::task_with_handle(options, shelf.clone(), || {}).unwrap();
        handles.push(handle);
        (handles.len() - 1, task)
    };
    let mut handles = Vec::new();
    for call in script.into_iter().chain([Call::Poll(usize::MAX)]) {
        match call {
            Call::Offer { priority, count } => {
                for _ in 0..count {
                    let (id, task) = make(&mut handles, priority);
                    let expected = model.offer(id, priority, model.capacity);
                    assert_eq!(
                        queue.offer(task).err().map(id_of),
                        (!expected).then_some(id)
                    );
                }
            }
            Call::OfferPastBound(priority) => {
                let (id, task) = make(&mut handles, priority);
                let expected = model.is_flexible && model.offer(id, priority, None);
                assert_eq!(queue.offer_past_bound(task).is_ok(), expected);
            }
            Call::Poll(count) => {
                for _ in 0..count.min(model.tasks.len() + 1) {
                    assert_eq!(queue.poll().map(id_of), model.take(|_| true));
                }
            }
            Call::Remove { first, count } => {
                let queued = model.tasks.iter().skip(first.index(model.tasks.len() + 1));
                for id in queued.take(count).map(|it| it.0).collect::<Vec<_>>() {
                    handles[id].cancel();
                    let expected = model.is_flexible.then(|| model.take(|it| it.0 == id));
                    assert_eq!(shelf.removed.lock().unwrap().take(), expected.flatten());
                }
            }
            Call::Evict(priority) => {
                let (_, newcomer) = make(&mut handles, priority);
                assert_eq!(queue.evict(&newcomer).map(id_of), model.evict(priority));
            }
            Call::SetCapacity(capacity) => {
                assert_eq!(queue.set_capacity(capacity).is_ok(), model.is_flexible);
                if model.is_flexible {
                    model.capacity = capacity;
                }
            }
            Call::Close => {
                queue.close();
                model.is_closed = true;
            }
        }
        assert_eq!(
            (queue.len(), queue.is_empty()),
            (model.tasks.len(), model.tasks.is_empty())
        );
        assert_eq!(queue.capacity(), model.capacity);
    }
}

proptest! {
    #![proptest_config(Config {
        cases: 96,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn the_linked_queue_is_a_list(bound in prop::option::of(capacities()), script in scripts()) {
        let model = Model { is_flexible: true, ..Model::default() };
        compare(bound.map_or_else(LinkedQueue::unbounded, LinkedQueue::bounded), model, script);
    }

    #[test]
    fn the_array_queue_is_a_list_of_fixed_size(bound in capacities(), script in scripts()) {
        compare(ArrayQueue::new(bound), Model::default(), script);
    }

    #[test]
    fn the_priority_queue_is_a_stably_sorted_list(
        bound in prop::option::of(capacities()),
        script in scripts(),
    ) {
        let model = Model { is_flexible: true, has_priorities: true, ..Model::default() };
        compare(bound.map_or_else(PriorityQueue::unbounded, PriorityQueue::bounded), model, script);
    }

    #[test]
    fn the_synchronous_queue_is_a_list_with_no_room(script in scripts()) {
        compare(SynchronousQueue::new(), Model::default(), script);
    }
}
