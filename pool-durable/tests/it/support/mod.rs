//! What the tests share.

#[macro_use]
mod place;

#[cfg(unix)]
pub(crate) mod child;
#[cfg(feature = "postgres")]
pub(crate) mod proxy;

use std::{
    sync::{Arc, Mutex, mpsc},
    thread,
    time::Duration,
};

use pool_core::ThreadPool;
use pool_durable::{
    Context, Error, ErrorKind, Failure, Kind, NewTask, Queue, Record, Runner, RunnerBuilder, State,
    TaskId,
};
use pool_queues::LinkedQueue;

pub(crate) use self::place::{Place, Raw};

pub(crate) const NUMBER: Kind<u32> = Kind::new("number");
pub(crate) const LONG: Duration = Duration::from_secs(60);
pub(crate) const HOUR: Duration = Duration::from_secs(3600);

pub(crate) fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub(crate) fn pool(threads: usize) -> ThreadPool {
    ThreadPool::builder(LinkedQueue::bounded(4096))
        .core_size(threads)
        .build()
        .unwrap()
}

/// A runner that polls often.
pub(crate) fn runner(queue: &Queue, pool: &ThreadPool) -> RunnerBuilder {
    queue.runner(pool.handle()).poll_interval(ms(20))
}

pub(crate) fn number(n: u32) -> NewTask {
    NUMBER.task(&n).unwrap()
}

pub(crate) fn submit(queue: &Queue, task: NewTask) -> TaskId {
    queue.submit(task).unwrap().id()
}

pub(crate) fn submit_numbers(queue: &Queue, numbers: impl Iterator<Item = u32>) -> Vec<TaskId> {
    let submitted = queue.submit_many(numbers.map(number)).unwrap();
    submitted.into_iter().map(|it| it.id()).collect()
}

pub(crate) fn get(queue: &Queue, id: TaskId) -> Record {
    queue.get(id).unwrap().unwrap()
}

pub(crate) fn count(queue: &Queue, state: State) -> u64 {
    queue.counts().unwrap()[&state]
}

/// Waits for the task, which must end in `state`.
#[track_caller]
pub(crate) fn ends(queue: &Queue, id: TaskId, state: State) -> Record {
    let record = queue.wait(id, LONG).unwrap();
    assert_eq!(record.state, state, "{record:?}");
    record
}

/// Polls the database, which has no latch to wait on, gently enough to leave it time to work.
#[track_caller]
pub(crate) fn eventually(mut holds: impl FnMut() -> bool) {
    pool_testkit::eventually(|| {
        holds() || {
            thread::sleep(ms(5));
            false
        }
    });
}

#[track_caller]
pub(crate) fn fails<T: std::fmt::Debug>(
    result: Result<T, Error>,
    kind: ErrorKind,
    words: &str,
) -> Error {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    assert!(error.to_string().contains(words), "{error}");
    error
}

/// The payloads that a handler was called with, in order.
#[derive(Clone, Default)]
pub(crate) struct Runs(Arc<Mutex<Vec<u32>>>);

impl Runs {
    pub(crate) fn handler(&self) -> impl Fn(u32, &Context) -> Result<u32, Failure> + use<> {
        let runs = self.clone();
        move |n, _| {
            runs.0.lock().unwrap().push(n);
            Ok(n)
        }
    }

    /// Starts a runner whose handler for [`NUMBER`] records here and returns its payload.
    pub(crate) fn start(&self, runner: RunnerBuilder) -> Runner {
        runner.handler(NUMBER, self.handler()).start().unwrap()
    }

    pub(crate) fn in_order(&self) -> Vec<u32> {
        self.0.lock().unwrap().clone()
    }

    pub(crate) fn sorted(&self) -> Vec<u32> {
        let mut runs = self.in_order();
        runs.sort();
        runs
    }
}

/// Handlers that report their start, then block until the test lets them go or cancels them.
pub(crate) struct Gate(mpsc::Receiver<Held>);

/// A blocked run. Dropping this lets it return its payload.
pub(crate) struct Held {
    pub(crate) payload: u32,
    pub(crate) context: Context,
    signalled: mpsc::Receiver<()>,
    _release: mpsc::Sender<()>,
}

impl Gate {
    pub(crate) fn start(runner: RunnerBuilder) -> (Runner, Self) {
        let (started, gate) = mpsc::channel();
        let handler = move |payload, &context: &Context| {
            let ((_release, released), (signal, signalled)) = (mpsc::channel(), mpsc::channel());
            let _ = started.send(Held {
                payload,
                context,
                signalled,
                _release,
            });
            while released.recv_timeout(ms(2)) == Err(mpsc::RecvTimeoutError::Timeout) {
                if pool_core::cancel::is_requested() {
                    let _ = signal.send(());
                    return Err("cancelled".into());
                }
            }
            Ok(payload)
        };
        (runner.handler(NUMBER, handler).start().unwrap(), Self(gate))
    }

    pub(crate) fn next(&self) -> Held {
        self.0.recv_timeout(LONG).unwrap()
    }

    pub(crate) fn is_quiet(&self) -> bool {
        self.0.try_recv().is_err()
    }
}

impl Held {
    pub(crate) fn await_signal(self) {
        self.signalled.recv_timeout(LONG).unwrap();
    }
}
