//! The ctl word, each queue and each policy by themselves, on one thread.

#![forbid(unsafe_code)]

use std::hint::black_box;
use std::time::Duration;

use criterion::measurement::WallTime;
use criterion::{BenchmarkGroup, Criterion};
use pool_bench::Held;
use pool_executors::__private::Ctl;
use pool_executors::policies::{Abort, Block, CallerRuns, Discard, DiscardOldest};
use pool_executors::queues::{ArrayQueue, LinkedQueue, PriorityQueue, SynchronousQueue};
use pool_executors::{RejectionPolicy, RunState, Task, ThreadPool, WorkQueue};

type Group<'a> = BenchmarkGroup<'a, WallTime>;

const SLOTS: usize = 1024;

fn main() {
    let mut criterion: Criterion = Criterion::default().configure_from_args();
    ctl(&mut criterion.benchmark_group("ctl"));
    queues(&mut criterion.benchmark_group("queue"));
    policies(&mut criterion.benchmark_group("policy"));
    criterion.final_summary();
}

fn ctl(group: &mut Group) {
    let ctl: Ctl = Ctl::default();
    group.bench_function("read", |b| {
        b.iter(|| {
            let word = black_box(&ctl).load();
            (word.is_running(), word.count())
        });
    });
    group.bench_function("reserve-release", |b| {
        b.iter(|| {
            assert!(black_box(&ctl).reserve(1, RunState::Running));
            ctl.release();
        });
    });
    group.bench_function("lifecycle", |b| {
        b.iter(|| {
            let ctl: Ctl = black_box(Ctl::default());
            ctl.advance(RunState::Shutdown);
            assert!(ctl.begin_tidying());
            ctl.advance(RunState::Terminated);
        });
    });
}

/// Fills a queue with [`SLOTS`] tasks, and empties it.
fn queues(group: &mut Group) {
    let queues: [(&str, &dyn WorkQueue); 4] = [
        ("linked", &LinkedQueue::unbounded()),
        ("linked-bounded", &LinkedQueue::bounded(SLOTS)),
        ("array", &ArrayQueue::new(SLOTS)),
        ("priority", &PriorityQueue::unbounded()),
    ];
    for (name, queue) in queues {
        group.bench_function(name, |b| {
            b.iter(|| {
                (0..SLOTS).for_each(|_| queue.offer(Task::new(|| {})).expect("there is room"));
                (0..SLOTS).for_each(|_| queue.poll().expect("it was offered").run());
            });
        });
    }
    // This queue stores nothing, so its cost is the pool's search for a free worker.
    overflow(group, "synchronous", SynchronousQueue::new, Discard);
}

fn policies(group: &mut Group) {
    let queue = || LinkedQueue::bounded(SLOTS);
    overflow(group, "abort", queue, Abort);
    overflow(group, "caller-runs", queue, CallerRuns);
    overflow(group, "discard", queue, Discard);
    overflow(group, "discard-oldest", queue, DiscardOldest);
    overflow(
        group,
        "block-timed-out",
        queue,
        Block::timeout(Duration::ZERO),
    );
}

/// One submit to a pool whose worker is busy and whose queue is full.
fn overflow<Q: WorkQueue>(
    group: &mut Group,
    name: &str,
    queue: impl Fn() -> Q,
    policy: impl RejectionPolicy + Clone,
) {
    group.bench_function(name, |b| {
        let builder = ThreadPool::builder(queue())
            .core_size(1)
            .policy(policy.clone());
        let pool: ThreadPool = builder.build().expect("the sizes are valid");
        let _held: Held = Held::new(1, |task| pool.execute(task).expect("a worker starts"));
        while pool.try_execute(|| {}).is_ok() {}
        b.iter(|| pool.execute(|| {}).is_ok());
    });
}
