//! Tasks that pass through the queue's ends with no fence, or through a window with no check, still
//! heed every alert.

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};
use std::thread::Builder;

use pool_core::__private::{Ends, Slots};
use pool_executors::__private::ext;
use pool_executors::policies::Block;
use pool_executors::queues::LinkedQueue;
use pool_executors::{
    Decision, Growth, NewThread, PoolBuilder, PoolHandle, Reason, RejectionPolicy, Saturation,
    Task, TaskHandle, ThreadFactory, ThreadPool, WorkQueue, cancel,
};

use super::wake;
use crate::tools::*;

models! {
    lone_submit_against_falling_asleep: 3,
    lone_submit_against_last_time_out: 3,
    lone_submit_against_higher_core: 2,
    lone_submit_against_a_surplus_worker_retiring: 1,
    lone_tasks_meet_on_sleeping_workers: 2,
    tail_against_falling_asleep: 3,
    tail_against_a_searcher_taking_a_task: 1,
    tail_against_a_searcher_calling_wakers: 1,
    tail_against_last_time_out: 2,
    tail_against_higher_core: 3,
    tail_against_lower_capacity: 3,
    tail_against_shutdown: 3,
    head_against_shutdown_now: 2,
    head_against_lower_max: 3,
    head_against_a_start_past_the_max: 2,
    head_against_a_start_and_lower_max: 1,
    head_against_resume: 3,
    head_against_a_waiter: 3,
    head_with_two_waiters: 3,
    head_against_a_tracker: 3,
    head_against_a_tracking_policy: 3,
    fully_grown_submit_against_time_out: 3,
    fully_grown_submit_against_a_surplus_worker_retiring: 3,
}

/// The tasks in a [`Run`].
const TASKS: usize = 5;

/// Identical tasks from one line of code, and a worker that is held in the second. Taking that one
/// opened the head's window on the rest.
struct Run {
    started: Count,
    second: Latch,
}

/// Holds a new thread first in the factory, and then before it looks for work.
#[derive(Clone)]
struct SlowStart {
    configured: Latch,
    started: Latch,
}

/// Refuses as `Abort` does, and asks what each worker is running.
struct Curious;

fn lone_submit_against_falling_asleep() {
    let ((pool, gate), probe) = (busy(windowed(1, None), 1), Probe::default());
    gate.count_down();
    pool.execute(probe.task()).unwrap();
    conclude();
    probe.assert(true, 1);
}

fn lone_submit_against_last_time_out() {
    super::retire::submit_while_retiring(windowed(0, None));
}

fn lone_submit_against_higher_core() {
    let ((pool, gate), probe) = (busy(windowed(1, None), 1), Probe::default());
    let other = beside(&pool, |pool| pool.resize(2, 2).unwrap());
    pool.execute(probe.task()).unwrap();
    other.outcome();
    probe.assert(true, 1);
    gate.count_down();
}

/// One worker is stuck, and the other leaves by a max size that is no longer in force.
fn lone_submit_against_a_surplus_worker_retiring() {
    let ((pool, stuck), probe) = (busy(windowed(2, None), 1), Probe::default());
    let gate: Latch = Latch::new(1);
    prepare(|| pool.execute(gate.waiting()).unwrap());
    prepare(|| pool.resize(1, 1).unwrap());
    gate.count_down();
    // Waiting for the tuner saves the preemptions that it would take to let it get that far.
    let is_tuning: Latch = Latch::new(1);
    let tuner = beside(&(pool.clone(), is_tuning.clone()), |(pool, is_tuning)| {
        is_tuning.count_down();
        pool.resize(2, 2).unwrap();
    });
    is_tuning.wait();
    pool.execute(probe.task()).unwrap();
    tuner.outcome();
    probe.assert(true, 1);
    stuck.count_down();
}

fn lone_tasks_meet_on_sleeping_workers() {
    wake::meet(&asleep(windowed(2, None), 2), 2);
}

fn tail_against_falling_asleep() {
    let (pool, gate) = busy(windowed(1, None), 1);
    prepare(|| leave_the_tail_open(&pool));
    gate.count_down();
    let handle: TaskHandle<()> = submit(&pool);
    conclude();
    assert!(handle.is_done());
}

/// The searcher is woken for resumed work, which leaves the tail as it is.
fn tail_against_a_searcher_taking_a_task() {
    let (pool, stuck) = (asleep(windowed(2, None), 2), Latch::new(1));
    ext::resume(&pool, stuck.waiting(), ());
    leave_the_tail_open(&pool);
    conclude();
    let handle: TaskHandle<()> = submit(&pool);
    settle();
    assert!(handle.is_done());
    stuck.count_down();
}

/// A waker is user code, so the worker that calls it cannot be the one to find its task.
fn tail_against_a_searcher_calling_wakers() {
    struct Submitter(PoolHandle, Count);

    impl Wake for Submitter {
        fn wake(self: Arc<Self>) {
            let ran: Latch = Latch::new(1);
            if try_submit(&self.0, Box::new(ran.meeting())).is_some() {
                ran.wait();
            }
            self.1.raise();
        }
    }

    fn try_submit(pool: &PoolHandle, code: Box<dyn FnOnce() + Send>) -> Option<TaskHandle<()>> {
        pool.try_submit(code).ok()
    }

    let (pool, woken) = (asleep(windowed(2, Some(3)), 2), Count::default());
    let fill = |tasks: usize| -> Vec<TaskHandle<()>> {
        (0..tasks)
            .filter_map(|_| try_submit(&pool, Box::new(|| ())))
            .collect()
    };
    let cancel = |handles: Vec<TaskHandle<()>>| handles.iter().for_each(|it| _ = it.cancel());
    let first: Vec<TaskHandle<()>> = fill(3);
    // Each cancel wakes a waiter, and the last must be left for the worker.
    let mut others = [(); 5].map(|()| Box::pin(pool.submit_async(|| ())));
    others
        .iter_mut()
        .for_each(|it| drop(poll_once(it.as_mut())));
    let waker: Waker = Arc::new(Submitter(pool.handle(), woken.clone())).into();
    let mut last = pin!(pool.submit_async(|| ()));
    let waits: bool = last
        .as_mut()
        .poll(&mut Context::from_waker(&waker))
        .is_pending();
    cancel(first);
    cancel(fill(2));
    conclude();
    assert!(!waits || woken.get() == 1);
}

/// The window opens after the worker has got up to leave.
fn tail_against_last_time_out() {
    let pool: Arc<ThreadPool> = asleep(windowed(0, None), 1);
    advance(TICK);
    leave_the_tail_open(&pool);
    conclude();
    both_ways("it left", pool.stats().pool_size == 0);
    let handle: TaskHandle<()> = submit(&pool);
    settle();
    assert!(handle.is_done());
}

fn tail_against_higher_core() {
    let (pool, gate) = busy(windowed(1, None), 1);
    prepare(|| leave_the_tail_open(&pool));
    let other = beside(&pool, |pool| pool.resize(2, 2).unwrap());
    let handle: TaskHandle<()> = submit(&pool);
    other.outcome();
    assert!(handle.is_done());
    gate.count_down();
}

fn tail_against_lower_capacity() {
    refuses_after(Reason::Full, |pool| {
        pool.tune(|it| it.queue_capacity = Some(2)).unwrap();
    });
}

fn tail_against_shutdown() {
    refuses_after(Reason::ShutDown, |pool| pool.shutdown());
}

/// The cancel signal follows the alert, so only a task that was already taken can start with it.
fn head_against_shutdown_now() {
    let (pool, gate) = busy(windowed(1, None), 1);
    let signalled: Count = Count::default();
    let count: Count = signalled.clone();
    let run: Run = Run::new(&pool, &gate, move |_| {
        if cancel::is_requested() {
            count.raise();
        }
    });
    run.second.count_down();
    let unrun: usize = pool.shutdown_now().len();
    assert_ends(&pool);
    assert_eq!(run.started.get() + unrun, TASKS);
    assert!(signalled.get() <= 1);
}

fn head_against_lower_max() {
    let (pool, stuck) = busy(windowed(2, None), 1);
    let gate: Latch = Latch::new(1);
    prepare(|| pool.execute(gate.waiting()).unwrap());
    let run: Run = Run::new(&pool, &gate, |_| ());
    run.second.count_down();
    pool.resize(1, 1).unwrap();
    run.assert_stops();
    stuck.count_down();
}

fn head_against_a_start_past_the_max() {
    let (pool, gate) = busy(windowed(1, None), 1);
    let (slow, starter) = SlowStart::begin(&pool);
    prepare(|| pool.resize(1, 1).unwrap());
    let run: Run = Run::new(&pool, &gate, |_| ());
    run.second.count_down();
    slow.configured.count_down();
    starter.join();
    run.assert_stops();
    slow.started.count_down();
}

/// Neither the start nor the new max size makes a surplus alone.
fn head_against_a_start_and_lower_max() {
    let ((pool, gate), third) = (busy(windowed(1, None), 1), Latch::new(1));
    let (slow, starter) = SlowStart::begin(&pool);
    let hold: Latch = third.clone();
    let run: Run = Run::new(&pool, &gate, move |number| {
        if number == 2 {
            hold.wait();
        }
    });
    run.second.count_down();
    slow.configured.count_down();
    pool.resize(1, 1).unwrap();
    starter.outcome();
    let before: usize = run.started.get();
    prepare(|| third.count_down());
    assert_eq!(run.started.get(), before);
    slow.started.count_down();
}

fn head_against_resume() {
    let (pool, gate) = busy(windowed(1, None), 1);
    let (run, stuck) = (Run::new(&pool, &gate, |_| ()), Latch::new(1));
    run.second.count_down();
    ext::resume(&pool, stuck.waiting(), ());
    let before: usize = run.started.get();
    conclude();
    // One may have been taken already, and it may be the queue's turn.
    assert!(run.started.get() <= before + 2);
    stuck.count_down();
}

/// The next task gets stuck, so that a missed notification is not made good later.
fn head_against_a_waiter() {
    let (pool, run, stuck) = full_in_a_run(2);
    run.second.count_down();
    pool.execute(|| ()).unwrap();
    conclude();
    assert_eq!(pool.stats().queued, TASKS);
    stuck.count_down();
}

fn head_with_two_waiters() {
    let (pool, run, stuck) = full_in_a_run(3);
    let first = pin!(pool.submit_async(|| ()));
    assert!(prepare(|| poll_once(first).0.is_pending()));
    run.second.count_down();
    // The first slot may be offered to the future, which is not polled again.
    pool.execute(|| ()).unwrap();
    conclude();
    assert_eq!(pool.stats().queued, TASKS - 1);
    stuck.count_down();
}

fn head_against_a_tracker() {
    is_tracked_after(|pool| pool.track_tasks());
}

fn head_against_a_tracking_policy() {
    is_tracked_after(|pool| pool.set_policy(Curious));
}

/// The pool is not short of its core worker, so only the credits can tell that it must grow again.
fn fully_grown_submit_against_time_out() {
    let (pool, stuck) = fully_grown_with_one_stuck();
    let probe: Probe = Probe::default();
    advance(TICK);
    pool.execute(probe.task()).unwrap();
    conclude();
    probe.assert(true, 1);
    stuck.count_down();
}

fn fully_grown_submit_against_a_surplus_worker_retiring() {
    let (pool, stuck) = fully_grown_with_one_stuck();
    let probe: Probe = Probe::default();
    pool.resize(1, 1).unwrap();
    pool.resize(1, 2).unwrap();
    pool.execute(probe.task()).unwrap();
    conclude();
    probe.assert(true, 1);
    stuck.count_down();
}

/// A pool whose queue starts as a used one would: with room, and a long segment at each end. A
/// model's own segments hold one task, so no window could open on them.
fn windowed(workers: usize, capacity: Option<usize>) -> PoolBuilder {
    let queue: LinkedQueue = capacity.map_or_else(LinkedQueue::unbounded, LinkedQueue::bounded);
    let ends: Arc<Ends> = queue.ends().expect("a linked queue shares its ends");
    prepare(|| {
        ends.head.lock().tasks = Slots::new(8);
        let mut tail = ends.tail.lock();
        tail.open.tasks = Slots::new(8);
        tail.set_room(capacity.unwrap_or(usize::MAX));
    });
    sized(ThreadPool::builder(queue), workers)
}

/// Every call is from the same line, and so fits the same window.
fn submit(pool: &PoolHandle) -> TaskHandle<()> {
    pool.submit(|| ()).unwrap()
}

/// Tasks that are cancelled oldest first leave the window open on an empty queue. Any that stayed
/// would themselves bring a worker to the tail.
fn leave_the_tail_open(pool: &PoolHandle) {
    for handle in [submit(pool), submit(pool)] {
        handle.cancel();
    }
}

/// Races a submit through the window with `change`, after which there is no room.
fn refuses_after(reason: Reason, change: fn(Arc<ThreadPool>)) {
    let ((pool, gate), probe) = (busy(windowed(1, Some(8)), 1), Probe::default());
    let offer = || {
        let task = probe.task();
        // A ticket is one word wide, so the window outlasts the race.
        pool.submit(task).err().map(|it| it.reason())
    };
    assert_eq!(prepare(|| [offer(), offer()]), [None; 2]);
    let other = beside(&pool, change);
    let is_accepted: bool = both_ways("accepted", offer().is_none());
    other.outcome();
    assert_eq!(offer(), Some(reason));
    prepare(|| gate.count_down());
    probe.assert(2 + usize::from(is_accepted), 4);
}

/// A full pool in the middle of a run, whose task of this `number` will wait for the latch.
fn full_in_a_run(number: usize) -> (Arc<ThreadPool>, Run, Latch) {
    let (pool, gate) = busy(windowed(1, Some(TASKS)).policy(Block::new()), 1);
    let stuck: Latch = Latch::new(1);
    let hold: Latch = stuck.clone();
    let run: Run = Run::new(&pool, &gate, move |it| {
        if it == number {
            hold.wait();
        }
    });
    prepare(|| while pool.try_execute(|| ()).is_ok() {});
    (pool, run, stuck)
}

fn is_tracked_after<T>(track: fn(&ThreadPool) -> T) {
    let ((pool, gate), stuck) = (busy(windowed(1, None), 1), Latch::new(1));
    let hold: Latch = stuck.clone();
    let run: Run = Run::new(&pool, &gate, move |number| {
        if number == TASKS - 1 {
            hold.wait();
        }
    });
    run.second.count_down();
    let _tracking: T = track(&pool);
    let is_in_time: bool = run.started.get() < TASKS - 1;
    conclude();
    if both_ways("in time", is_in_time) {
        assert!(pool.workers()[0].task.is_some());
    }
    stuck.count_down();
}

fn fully_grown_with_one_stuck() -> (Arc<ThreadPool>, Latch) {
    let (pool, stuck) = busy(fixed(1).max_size(2).growth(Growth::ThreadsFirst), 1);
    prepare(|| pool.execute(|| ()).unwrap());
    assert_eq!(pool.stats().pool_size, 2);
    (pool, stuck)
}

impl Run {
    /// Queues the run behind the worker that waits at `gate`. Each task ends with `then`.
    fn new(pool: &PoolHandle, gate: &Latch, then: impl Fn(usize) + Send + Sync + 'static) -> Self {
        let (started, second): (Count, Latch) = (Count::default(), Latch::new(1));
        let (count, hold): (Count, Latch) = (started.clone(), second.clone());
        let step = Arc::new(move || match count.raise() {
            1 => hold.wait(),
            number => then(number),
        });
        prepare(|| {
            for step in std::iter::repeat_n(step, TASKS) {
                pool.execute(move || step()).unwrap();
            }
            gate.count_down();
        });
        assert_eq!(started.get(), 2);
        Self { started, second }
    }

    /// From now on the worker starts no task but the one that it may have taken.
    #[track_caller]
    fn assert_stops(&self) {
        let before: usize = self.started.get();
        conclude();
        assert!(self.started.get() <= before + 1);
        both_ways("it stopped early", self.started.get() < TASKS);
    }
}

impl SlowStart {
    /// Raises the pool to two workers, and leaves the start of the second in the factory.
    fn begin(pool: &Arc<ThreadPool>) -> (Self, Other<usize>) {
        let slow: Self = Self {
            configured: Latch::new(1),
            started: Latch::new(1),
        };
        let starter: Other<usize> = prepare(|| {
            pool.set_thread_factory(slow.clone());
            pool.resize(2, 2).unwrap();
            beside(pool, |pool| pool.prestart(2).unwrap())
        });
        (slow, starter)
    }
}

impl RejectionPolicy for Curious {
    fn decide(&self, task: Task, _: &mut Saturation<'_>) -> Decision {
        Decision::Reject(task)
    }

    fn tracks_tasks(&self) -> bool {
        true
    }
}

impl ThreadFactory for SlowStart {
    fn configure(&self, thread: &NewThread<'_>) -> io::Result<Builder> {
        self.configured.wait();
        Ok(thread.builder())
    }

    fn on_start(&self) {
        self.started.wait();
    }
}
