//! A run of identical tasks from one line of code passes through a linked queue with next to no
//! checks. Whatever happens in the middle of one must still take effect at the next task.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::{io, thread};

use pool_executors::queues::LinkedQueue;
use pool_executors::*;
use pool_testkit::{Latch, PATIENCE, Probe, eventually, watchdog};

use crate::support::*;

const TASKS: usize = 40;
const MIDDLE: usize = 10;

/// Such a run, whose tasks each wait until the test lets them end. Dropping it lets them all.
struct Run(Arc<[Step]>);

struct Step {
    started: Latch,
    may_end: Latch,
}

impl Run {
    /// Queues the run behind the worker at `gate`, and brings that worker to the middle of it.
    fn new(pool: &PoolHandle, gate: Gate) -> Self {
        let step = |_| Step {
            started: Latch::new(1),
            may_end: Latch::new(1),
        };
        let run = Self((0..TASKS).map(step).collect());
        for number in 0..TASKS {
            let steps = Arc::clone(&run.0);
            let task = move || {
                steps[number].started.count_down();
                steps[number].may_end.wait();
            };
            pool.execute(task).unwrap();
        }
        gate.open();
        run.advance_to(MIDDLE);
        run
    }

    /// Returns once the worker is in this task.
    fn advance_to(&self, number: usize) {
        self.release(number);
        self.0[number].started.wait();
    }

    fn release(&self, tasks: usize) {
        (self.0[..tasks].iter()).for_each(|step| step.may_end.count_down());
    }

    fn started(&self) -> usize {
        self.0.iter().filter(|step| step.started.is_open()).count()
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        self.release(TASKS);
    }
}

/// A pool of one worker, which is in the middle of a run.
fn in_a_run() -> (ThreadPool, Run) {
    let pool = linked(1, 1, TASKS).build().unwrap();
    let run = Run::new(&pool, Gate::hold(&pool, 1));
    (pool, run)
}

/// Every call is from the same line, and so continues the same run.
fn submit(pool: &PoolHandle) -> Result<TaskHandle<()>, Rejected> {
    pool.submit(|| {})
}

/// Starts a run and cancels it, so that no task is left to bring a worker to the queue.
fn submit_and_cancel(pool: &PoolHandle) {
    let handles = [(); 3].map(|()| submit(pool).unwrap());
    assert!(handles.iter().all(TaskHandle::cancel));
}

#[track_caller]
fn assert_next_runs(pool: &PoolHandle) {
    let outcome = submit(pool).unwrap().join_timeout(PATIENCE);
    outcome.expect("it is stranded").unwrap();
}

#[test]
fn a_run_wakes_a_worker_that_fell_asleep_in_the_middle() {
    let _watchdog = watchdog();
    let pool = linked(1, 1, TASKS).build().unwrap();
    let gate = Gate::hold(&pool, 1);
    submit_and_cancel(&pool);
    gate.open();
    pool.wait_idle();
    assert_next_runs(&pool);
}

#[test]
fn a_run_replaces_a_worker_that_retired_in_the_middle() {
    let _watchdog = watchdog();
    let pool = linked(0, 1, TASKS).keep_alive(MS).build().unwrap();
    let gate = Gate::hold(&pool, 1);
    submit_and_cancel(&pool);
    gate.open();
    eventually(|| pool.stats().pool_size == 0);
    assert_next_runs(&pool);
}

#[test]
fn a_run_starts_workers_for_a_core_size_raised_in_the_middle() {
    let _watchdog = watchdog();
    let pool = linked(1, 1, TASKS).build().unwrap();
    let _gate = Gate::hold(&pool, 1);
    submit_and_cancel(&pool);
    pool.resize(3, 3).unwrap();
    for workers in [2, 3] {
        let handle = submit(&pool).unwrap();
        assert_eq!(pool.stats().pool_size, workers);
        handle.join().unwrap();
    }
}

#[test]
fn a_run_stops_exactly_at_the_bound() {
    let _watchdog = watchdog();
    for capacity in (1..40).chain([127, 128, 129, 1500]) {
        let (pool, probe) = (linked(1, 1, capacity).build().unwrap(), Probe::new());
        let _gate = Gate::hold(&pool, 1);
        let accepted = (0..capacity + 200).filter(|_| pool.execute(probe.task()).is_ok());
        assert_eq!(accepted.count(), capacity);
    }
}

#[test]
fn a_run_stops_at_a_bound_lowered_in_the_middle() {
    let _watchdog = watchdog();
    let pool = linked(1, 1, 1000).build().unwrap();
    let _gate = Gate::hold(&pool, 1);
    (0..MIDDLE).for_each(|_| drop(submit(&pool).unwrap()));
    pool.tune(|it| it.queue_capacity = Some(MIDDLE + 2))
        .unwrap();
    assert_eq!((0..TASKS).filter(|_| submit(&pool).is_ok()).count(), 2);
}

#[test]
fn a_run_is_refused_after_a_shutdown_in_the_middle() {
    let _watchdog = watchdog();
    let pool = linked(1, 1, 1000).build().unwrap();
    let _gate = Gate::hold(&pool, 1);
    (0..MIDDLE).for_each(|_| drop(submit(&pool).unwrap()));
    pool.shutdown();
    assert_eq!(reason(submit(&pool)), Reason::ShutDown);
}

#[test]
fn no_task_of_a_run_starts_after_shutdown_now_in_the_middle() {
    /// Gives the worker time between the pool's stop and the draining of its queue.
    struct SlowToClose(LinkedQueue, Arc<Mutex<Option<OnDrop>>>);

    impl WorkQueue for SlowToClose {
        fn offer(&self, task: Task) -> Result<(), Task> {
            self.0.offer(task)
        }

        fn poll(&self) -> Option<Task> {
            self.0.poll()
        }

        fn close(&self) {
            self.0.close();
            drop(self.1.lock().unwrap().take());
        }

        fn len(&self) -> usize {
            self.0.len()
        }

        fn capacity(&self) -> Option<usize> {
            self.0.capacity()
        }

        fn ends(&self) -> Option<Arc<__private::Ends>> {
            self.0.ends()
        }
    }

    let _watchdog = watchdog();
    let pause = Arc::default();
    let queue = SlowToClose(LinkedQueue::unbounded(), Arc::clone(&pause));
    let pool = ThreadPool::builder(queue).core_size(1).build().unwrap();
    let (run, handle) = (Run::new(&pool, Gate::hold(&pool, 1)), pool.handle());
    *pause.lock().unwrap() = Some(OnDrop::new(move || {
        drop(run);
        eventually(|| handle.stats().active == 0);
    }));
    assert_eq!(pool.shutdown_now().len(), TASKS - MIDDLE - 1);
}

#[test]
fn a_worker_leaves_a_run_for_a_max_size_lowered_in_the_middle() {
    let _watchdog = watchdog();
    let pool = linked(2, 2, TASKS).build().unwrap();
    let _stuck = Gate::hold(&pool, 1);
    let run = Run::new(&pool, Gate::hold(&pool, 1));
    pool.resize(1, 1).unwrap();
    run.release(TASKS);
    eventually(|| pool.stats().pool_size == 1);
    assert_eq!(run.started(), MIDDLE + 1);
}

#[test]
fn a_worker_leaves_a_run_when_a_late_start_passes_the_max_size() {
    /// Holds a thread first in the factory, and then before it could itself retire.
    struct Slow<A, B>(A, B);

    impl<A, B> ThreadFactory for Slow<A, B>
    where
        A: Fn() + Send + Sync + 'static,
        B: Fn() + Send + Sync + 'static,
    {
        fn configure(&self, thread: &NewThread<'_>) -> io::Result<thread::Builder> {
            self.0();
            Ok(thread.builder())
        }

        fn on_start(&self) {
            self.1();
        }
    }

    let _watchdog = watchdog();
    let (pool, run) = in_a_run();
    let (configured, started, asked) = (Gate::new(), Gate::new(), Latch::new(1));
    let (wait, announce) = (configured.task(), asked.clone());
    let configure = move || {
        announce.count_down();
        wait();
    };
    pool.set_thread_factory(Slow(configure, started.task()));
    thread::scope(|scope| {
        scope.spawn(|| pool.resize(2, 2).unwrap());
        asked.wait();
        pool.resize(1, 1).unwrap();
        run.advance_to(2 * MIDDLE);
        configured.open();
    });
    assert_eq!(pool.stats().pool_size, 2);
    run.release(TASKS);
    eventually(|| pool.stats().pool_size == 1);
    assert_eq!(run.started(), 2 * MIDDLE + 1);
}

#[test]
fn a_lane_takes_turns_with_a_run() {
    let _watchdog = watchdog();
    let (pool, run) = in_a_run();
    let (lanes, probe) = (Lanes::new(&pool), Probe::new());
    lanes.execute("key", probe.task()).unwrap();
    run.advance_to(MIDDLE + 2);
    assert_eq!(probe.counts(), (1, 1));
}

#[test]
fn each_task_of_a_run_gives_its_slot_to_a_waiting_submitter() {
    let _watchdog = watchdog();
    let (pool, run) = in_a_run();
    while pool.try_execute(|| {}).is_ok() {}
    let mut submits = [(); 3].map(|()| Box::pin(pool.submit_async(|| {})));
    let woken = [(); 3].map(|()| Latch::new(1));
    for (submit, wake) in submits.iter_mut().zip(woken.clone()) {
        assert!(poll_with(submit, move || wake.count_down()).is_pending());
    }
    for (waiter, woken) in woken.iter().enumerate() {
        assert!(!woken.is_open());
        run.advance_to(MIDDLE + 1 + waiter);
        assert!(woken.is_open(), "waiter {waiter}");
    }
}

#[track_caller]
fn assert_tracked_after<T>(track: fn(&ThreadPool) -> T) {
    let (pool, run) = in_a_run();
    let _tracking = track(&pool);
    for number in MIDDLE + 1..MIDDLE + 4 {
        run.advance_to(number);
        assert!(pool.workers()[0].task.is_some(), "task {number}");
    }
}

#[test]
fn a_tracker_sees_the_rest_of_a_run() {
    let _watchdog = watchdog();
    assert_tracked_after(|pool| pool.track_tasks());
}

#[test]
fn a_policy_that_tracks_tasks_sees_the_rest_of_a_run() {
    struct Curious;

    impl RejectionPolicy for Curious {
        fn decide(&self, task: Task, _: &mut Saturation<'_>) -> Decision {
            Decision::Reject(task)
        }

        fn tracks_tasks(&self) -> bool {
            true
        }
    }

    let _watchdog = watchdog();
    assert_tracked_after(|pool| pool.set_policy(Curious));
}

#[test]
fn hooks_see_every_task_of_a_run() {
    struct Counter(Arc<AtomicUsize>);

    impl Hooks for Counter {
        fn before(&self, _: &TaskInfo) {
            self.0.fetch_add(1, SeqCst);
        }
    }

    let _watchdog = watchdog();
    let seen = Arc::new(AtomicUsize::new(0));
    let builder = linked(1, 1, TASKS).hooks(Counter(Arc::clone(&seen)));
    let pool = builder.build().unwrap();
    drop(Run::new(&pool, Gate::hold(&pool, 1)));
    pool.wait_idle();
    assert_eq!(seen.load(SeqCst), 1 + TASKS);
}

#[test]
fn runs_of_different_code_keep_apart_as_segments_are_used_again() {
    let _watchdog = watchdog();
    let (pool, log) = (linked(1, 1, 5000).build().unwrap(), Log::new());
    let mut expected = Vec::new();
    for (round, tasks) in [5, 9, 3, 3000, 7, 3000, 3000, 4].into_iter().enumerate() {
        let gate = Gate::hold(&pool, 1);
        for number in 0..tasks {
            let log = log.clone();
            match round % 2 {
                0 => pool.execute(move || log.push(number)),
                _ => pool.execute(move || log.push(round * number)),
            }
            .unwrap();
            expected.push(if round % 2 == 0 {
                number
            } else {
                round * number
            });
        }
        gate.open();
        pool.wait_idle();
    }
    assert_eq!(log.events(), expected);
}

#[test]
fn a_worker_takes_nothing_from_a_run_that_another_has_finished() {
    let _watchdog = watchdog();
    let builder = linked(2, 2, TASKS).core_timeout(true).keep_alive(MS);
    let pool = builder.build().unwrap();
    let late = Gate::hold(&pool, 1);
    drop(Run::new(&pool, Gate::hold(&pool, 1)));
    // Having retired, the other worker has surely found the queue empty and reset its head.
    eventually(|| pool.stats().pool_size == 1);
    late.open();
    pool.wait_idle();
    assert_eq!(pool.stats().completed, TASKS as u64 + 2);
}

#[test]
fn an_idle_threads_first_pool_accepts_a_task_for_each_worker_and_each_slot() {
    const WORKERS: usize = 64;
    const SLOTS: usize = 1024;

    let _watchdog = watchdog();
    let builder = linked(WORKERS, WORKERS, SLOTS).growth(Growth::ThreadsFirst);
    let pool = builder.build().unwrap();
    pool.prestart(WORKERS).unwrap();
    // Workers wake one after another, so a burst can fill the queue while most are still asleep.
    for _ in 0..20 {
        pool.wait_idle();
        let gate = Gate::new();
        let refused = (0..WORKERS + SLOTS).filter(|_| pool.execute(gate.task()).is_err());
        assert_eq!(refused.count(), 0);
    }
}
