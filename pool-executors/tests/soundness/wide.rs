//! Captures of 25 to 256 bytes, which a pool stores in its linked queue with no box.
//!
//! Only `execute` on a pool that has its workers takes that way, so no test of a bare queue does.

use std::panic::{AssertUnwindSafe, Location, catch_unwind};
use std::sync::{Arc, Mutex};
use std::{array, hint, thread};

use pool_executors::__private::Slots;
use pool_executors::policies::{CallerRuns, DiscardOldest};
use pool_executors::queues::LinkedQueue;
use pool_executors::*;
use pool_testkit::{Latch, watchdog};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed};

use crate::{Bomb, explode, hold, stuck};

/// Enough to fill many segments.
const TASKS: usize = if cfg!(miri) { 150 } else { 1500 };

/// The numbers of the tasks that ran with their captures whole, and of those that were dropped.
#[derive(Clone, Default)]
struct Ledger(Arc<Mutex<(Vec<usize>, Vec<usize>)>>);

impl Ledger {
    fn stub(&self, number: usize) -> Box<Stub> {
        Box::new(Stub {
            number,
            ledger: self.clone(),
            fails: false,
            _bomb: None,
        })
    }

    fn ran(&self) -> Vec<usize> {
        self.0.lock().unwrap().0.clone()
    }

    #[track_caller]
    fn assert_dropped_once(&self, numbers: impl IntoIterator<Item = usize>) {
        let mut dropped = self.0.lock().unwrap().1.clone();
        dropped.sort_unstable();
        assert_eq!(dropped, Vec::from_iter(numbers));
    }
}

struct Stub {
    number: usize,
    ledger: Ledger,
    fails: bool,
    _bomb: Option<Bomb<()>>,
}

impl Stub {
    fn run(&self) {
        self.ledger.0.lock().unwrap().0.push(self.number);
        if self.fails {
            explode();
        }
    }
}

impl Drop for Stub {
    fn drop(&mut self) {
        self.ledger.0.lock().unwrap().1.push(self.number);
    }
}

/// Packed, so that it can own a box and have an odd size.
#[repr(C, packed)]
struct Packed<const FILL: usize>(Box<Stub>, [u8; FILL]);

/// Aligned as `A` is.
struct Load<const FILL: usize, A>(Packed<FILL>, [A; 0]);

#[repr(align(16))]
struct Align16;
#[repr(align(64))]
struct Align64;

fn filling<const FILL: usize>(number: usize) -> [u8; FILL] {
    array::from_fn(|at| (number * 31 + at * 7) as u8)
}

impl<const FILL: usize, A> Load<FILL, A> {
    fn run(self) {
        assert!(hint::black_box(&raw const self).is_aligned());
        let Packed(stub, bytes) = self.0;
        assert_eq!(bytes, filling(stub.number));
        stub.run();
    }
}

type Shape = fn(&PoolHandle, Box<Stub>) -> Result<(), Rejected>;

fn execute<const FILL: usize, A>(pool: &PoolHandle, stub: Box<Stub>) -> Result<(), Rejected>
where
    A: Send + 'static,
{
    let bytes = filling(stub.number);
    let load = Load::<FILL, A>(Packed(stub, bytes), []);
    pool.execute(move || load.run())
}

macro_rules! shapes {
    ($($size:literal $align:ty),*) => {
        &[$(execute::<{ $size - size_of::<usize>() }, $align>),*]
    };
}

/// Sizes on both sides of each limit and of a word, and alignments that a segment cannot give.
const SHAPES: &[Shape] = shapes![
    8 u64, 23 u8, 24 u64, 25 u8, 31 u8, 32 u64, 33 u8, 64 u64, 102 u16, 249 u8, 255 u8, 256 u64,
    257 u8, 264 u64, 32 Align16, 64 Align64, 256 Align64
];
const WIDEST: Shape = shapes![256 u64][0];

/// Each shape comes alone, and in runs of a few lengths.
fn mixed(pool: &PoolHandle, stub: Box<Stub>) -> Result<(), Rejected> {
    let run = [1, 3, 40][stub.number / 120 % 3];
    SHAPES[stub.number / run % SHAPES.len()](pool, stub)
}

#[test]
fn a_backlog_of_each_shape_runs_whole_and_in_order() {
    let _watch = watchdog();
    for shape in SHAPES.iter().chain(&[mixed as Shape]) {
        let ((pool, gate), ledger) = (stuck(), Ledger::default());
        (0..TASKS).for_each(|number| shape(&pool, ledger.stub(number)).unwrap());
        gate.count_down();
        drop(pool);
        assert_eq!(ledger.ran(), Vec::from_iter(0..TASKS));
        ledger.assert_dropped_once(0..TASKS);
    }
}

#[test]
fn a_worker_may_free_the_captures_before_their_submit_returns() {
    let _watch = watchdog();
    let (pool, ledger) = (fixed(2).unwrap(), Ledger::default());
    thread::scope(|threads| {
        for first in 0..3 {
            let (pool, ledger) = (&pool, &ledger);
            let numbers = (first..3 * TASKS).step_by(3);
            threads.spawn(move || numbers.for_each(|it| mixed(pool, ledger.stub(it)).unwrap()));
        }
    });
    drop(pool);
    let mut ran = ledger.ran();
    ran.sort_unstable();
    assert_eq!(ran, Vec::from_iter(0..3 * TASKS));
    ledger.assert_dropped_once(0..3 * TASKS);
}

#[test]
fn a_wide_task_can_submit_and_join_others_and_still_has_its_captures() {
    let _watch = watchdog();
    let ((pool, gate), ledger) = (stuck(), Ledger::default());
    for number in 0..100 {
        let (handle, bytes) = (pool.handle(), filling::<200>(number));
        let [first, second, third] = [0, 100, 200].map(|it| ledger.stub(number + it));
        pool.execute(move || {
            WIDEST(&handle, third).unwrap();
            handle.submit(move || first.run()).unwrap().join().unwrap();
            assert_eq!(bytes, filling(number));
            second.run();
        })
        .unwrap();
    }
    gate.count_down();
    pool.wait_idle();
    let parents = (0..100).flat_map(|number| [number, number + 100]);
    assert_eq!(ledger.ran(), Vec::from_iter(parents.chain(200..300)));
    ledger.assert_dropped_once(0..300);
}

#[test]
fn a_panic_in_the_body_or_a_destructor_costs_no_other_task() {
    let _watch = watchdog();
    let ((pool, gate), ledger) = (stuck(), Ledger::default());
    for number in 0..TASKS {
        let mut stub = ledger.stub(number);
        (stub.fails, stub._bomb) = (number % 5 == 1, (number % 5 == 3).then(|| Bomb(())));
        mixed(&pool, stub).unwrap();
    }
    gate.count_down();
    pool.wait_idle();
    assert_eq!(pool.stats().panicked, 2 * TASKS as u64 / 5);
    assert_eq!(ledger.ran(), Vec::from_iter(0..TASKS));
    ledger.assert_dropped_once(0..TASKS);
}

#[test]
fn tasks_that_shutdown_now_returns_outlive_their_pool() {
    let _watch = watchdog();
    let ((pool, gate), ledger) = (stuck(), Ledger::default());
    (0..TASKS).for_each(|number| mixed(&pool, ledger.stub(number)).unwrap());
    let unrun = pool.shutdown_now();
    gate.count_down();
    drop(pool);
    ledger.assert_dropped_once([]);
    assert!(unrun.iter().all(|it| it.info().site().file() == file!()));
    unrun.into_iter().step_by(2).for_each(Task::run);
    assert_eq!(ledger.ran(), Vec::from_iter((0..TASKS).step_by(2)));
    ledger.assert_dropped_once(0..TASKS);
}

#[test]
fn evicted_tasks_are_dropped_once_and_the_newest_run() {
    const BOUND: usize = TASKS / 5;

    let _watch = watchdog();
    let builder = ThreadPool::builder(LinkedQueue::bounded(BOUND)).policy(DiscardOldest);
    let ((pool, gate), ledger) = (hold(builder), Ledger::default());
    for number in 0..TASKS {
        let mut stub = ledger.stub(number);
        stub._bomb = (number % 7 == 0).then(|| Bomb(()));
        mixed(&pool, stub).unwrap();
    }
    ledger.assert_dropped_once(0..TASKS - BOUND);
    gate.count_down();
    drop(pool);
    assert_eq!(ledger.ran(), Vec::from_iter(TASKS - BOUND..TASKS));
    ledger.assert_dropped_once(0..TASKS);
}

#[test]
fn the_bound_is_exact_and_a_refused_task_comes_back_whole() {
    let _watch = watchdog();
    for shape in SHAPES {
        let (pool, gate) = hold(ThreadPool::builder(LinkedQueue::bounded(50)));
        let ledger = Ledger::default();
        let refuse = |number: usize, reason: Reason| {
            let rejected = shape(&pool, ledger.stub(number)).unwrap_err();
            assert_eq!(rejected.reason(), reason);
            rejected.into_task()
        };
        (0..50).for_each(|number| shape(&pool, ledger.stub(number)).unwrap());
        refuse(50, Reason::Full).run();
        drop(refuse(51, Reason::Full));
        pool.set_policy(CallerRuns);
        shape(&pool, ledger.stub(52)).unwrap();
        gate.count_down();
        pool.wait_idle();
        // The queue has room again when it closes.
        shape(&pool, ledger.stub(53)).unwrap();
        pool.wait_idle();
        pool.shutdown();
        refuse(54, Reason::ShutDown).run();
        let expected = [50, 52].into_iter().chain(0..50).chain([53, 54]);
        assert_eq!(ledger.ran(), Vec::from_iter(expected));
        ledger.assert_dropped_once(0..55);
    }
}

#[test]
fn a_dropped_segment_drops_each_task_once_although_one_panics() {
    let _watch = watchdog();
    let queue = LinkedQueue::unbounded();
    let ends = queue.ends().unwrap();
    let ((pool, gate), ledger) = (hold(ThreadPool::builder(queue)), Ledger::default());
    for number in 0..SHAPES.len() {
        let mut stub = ledger.stub(number);
        stub._bomb = (number == 5).then(|| Bomb(()));
        mixed(&pool, stub).unwrap();
    }
    // A pool empties its queue before it drops it, so the segment is taken from under it.
    let head = ends.head.lock();
    let segment = ends.tail.lock().replace_open(Slots::default());
    (0..segment.tasks.len()).for_each(|_| ends.head.count_one());
    drop(head);
    gate.count_down();
    drop(pool);
    assert!(catch_unwind(AssertUnwindSafe(|| drop(segment))).is_err());
    assert_eq!(ledger.ran(), []);
    ledger.assert_dropped_once(0..SHAPES.len());
}

#[test]
fn hooks_see_each_wide_task_with_its_own_site_and_panic() {
    type Seen = Arc<Mutex<Vec<(u32, bool)>>>;
    struct Record(Seen, Wants);

    impl Hooks for Record {
        fn after(&self, task: &TaskInfo, outcome: &Outcome<'_>) {
            assert_eq!(outcome.run_time.is_some(), self.1.times);
            let seen = (task.site().line(), outcome.panic.is_some());
            self.0.lock().unwrap().push(seen);
        }

        fn wants(&self) -> Wants {
            self.1
        }
    }

    /// Every caller's task has the same type, so only the site tells their runs apart.
    #[track_caller]
    fn execute_here(pool: &PoolHandle, stub: Box<Stub>) -> (u32, bool) {
        let (bytes, fails) = (filling(stub.number), stub.fails);
        let load = Load::<56, u64>(Packed(stub, bytes), []);
        pool.execute(move || load.run()).unwrap();
        (Location::caller().line(), fails)
    }

    let _watch = watchdog();
    for times in [false, true] {
        let (seen, ledger, context) = (Seen::default(), Ledger::default(), false);
        let hooks = Record(seen.clone(), Wants { times, context });
        let (pool, gate) = hold(ThreadPool::builder(LinkedQueue::unbounded()).hooks(hooks));
        let expected = Vec::from_iter((0..TASKS).map(|number| {
            let mut stub = ledger.stub(number);
            stub.fails = number % 11 == 0;
            match number % 5 < 3 {
                true => execute_here(&pool, stub),
                false => execute_here(&pool, stub),
            }
        }));
        gate.count_down();
        drop(pool);
        assert_eq!(seen.lock().unwrap()[1..], expected);
        assert_eq!(ledger.ran(), Vec::from_iter(0..TASKS));
        ledger.assert_dropped_once(0..TASKS);
    }
}

#[test]
fn wide_tasks_survive_the_compaction_that_cancelling_their_neighbours_causes() {
    let _watch = watchdog();
    for step in [3, 13, 100] {
        let ((pool, gate), ledger) = (stuck(), Ledger::default());
        let mut handles = Vec::new();
        for number in 0..2 * TASKS {
            let stub = ledger.stub(number);
            match number % step {
                0 => SHAPES[number / step % SHAPES.len()](&pool, stub).unwrap(),
                _ => handles.push(pool.submit(move || stub.run()).unwrap()),
            }
        }
        assert!(handles.iter().all(TaskHandle::cancel));
        ledger.assert_dropped_once((0..2 * TASKS).filter(|number| number % step != 0));
        assert_eq!(pool.stats().queued, (2 * TASKS).div_ceil(step));
        gate.count_down();
        pool.wait_idle();
        // The shrunken segments are used again, and are too small for these.
        for number in 2 * TASKS..2 * TASKS + 20 {
            WIDEST(&pool, ledger.stub(number)).unwrap();
            pool.wait_idle();
        }
        let expected = (0..2 * TASKS).step_by(step);
        let expected = expected.chain(2 * TASKS..2 * TASKS + 20);
        assert_eq!(ledger.ran(), Vec::from_iter(expected));
        ledger.assert_dropped_once(0..2 * TASKS + 20);
    }
}

#[derive(Clone, Debug)]
enum Call {
    /// So many tasks, of these kinds in turn. A kind past the last shape has a handle.
    Add(Vec<usize>, usize),
    /// So many of the queued tasks that have handles, from this place on.
    Cancel(Index, usize),
    /// Queues a task that holds the worker.
    Gate,
    /// Lets the worker go on to the next gate, which leaves it in the middle of a segment.
    Advance,
}

fn scripts() -> impl Strategy<Value = Vec<Call>> {
    let count = || prop_oneof![2 => 1..4_usize, 1 => 1..TASKS / 5];
    let kind = prop_oneof![2 => 0..SHAPES.len(), 1 => Just(SHAPES.len())];
    let kinds = prop::collection::vec(kind, 1..4);
    let call = prop_oneof![
        6 => (kinds, count()).prop_map(|(kinds, count)| Call::Add(kinds, count)),
        3 => (any::<Index>(), count()).prop_map(|(from, count)| Call::Cancel(from, count)),
        2 => Just(Call::Gate),
        1 => Just(Call::Advance),
    ];
    prop::collection::vec(call, 0..40)
}

fn follow(script: Vec<Call>, stops: bool) {
    let _watch = watchdog();
    let ((pool, mut gate), ledger) = (stuck(), Ledger::default());
    // Each gate has the number of the task after it, a latch that it opens and one that it awaits.
    let mut gates = Vec::<(usize, Latch, Latch)>::new();
    let mut handles = Vec::<(usize, TaskHandle<()>)>::new();
    let (mut expected, mut made, mut passed) = (Vec::new(), 0, 0);
    for call in script {
        match call {
            Call::Add(kinds, count) => {
                for &kind in kinds.iter().cycle().take(count) {
                    let stub = ledger.stub(made);
                    match SHAPES.get(kind) {
                        Some(shape) => shape(&pool, stub).unwrap(),
                        None => handles.push((made, pool.submit(move || stub.run()).unwrap())),
                    }
                    expected.push(made);
                    made += 1;
                }
            }
            Call::Cancel(from, count) => {
                let from = from.index(handles.len() + 1);
                for (number, handle) in handles.drain(from..handles.len().min(from + count)) {
                    assert!(handle.cancel());
                    expected.remove(expected.binary_search(&number).unwrap());
                }
            }
            Call::Gate => {
                let (reached, opened) = (Latch::new(1), Latch::new(1));
                gates.push((made, reached.clone(), opened.clone()));
                pool.execute(move || {
                    reached.count_down();
                    opened.wait();
                })
                .unwrap();
            }
            Call::Advance if gates.is_empty() => {}
            Call::Advance => {
                let reached;
                gate.count_down();
                (passed, reached, gate) = gates.remove(0);
                reached.wait();
                handles.retain(|(number, _)| *number >= passed);
            }
        }
    }
    gates.iter().for_each(|(.., opened)| opened.count_down());
    if stops {
        pool.shutdown_now().into_iter().for_each(Task::run);
        expected.retain(|number| handles.binary_search_by_key(number, |it| it.0).is_err());
    }
    gate.count_down();
    drop(pool);
    assert!(handles.into_iter().all(|it| it.1.join().is_err() == stops));
    assert_eq!(ledger.ran(), expected, "the worker last waited at {passed}");
    ledger.assert_dropped_once(0..made);
}

proptest! {
    #![proptest_config(Config {
        cases: if cfg!(miri) { 2 } else { 96 },
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn any_mix_of_shapes_and_cancels_keeps_its_order(script in scripts(), stops: bool) {
        follow(script, stops);
    }
}
