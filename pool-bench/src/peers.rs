//! The other Rust pools, each set up as its own documentation advises.

mod features;

use std::num::NonZeroUsize;
use std::thread::{self, JoinHandle};

use anyhow::{Result, bail};
use crossbeam_channel::{Receiver, Sender};
use futures_lite::future::block_on;

use crate::contender::Contender;
use crate::job::{Job, Shape};
use crate::work::{self, Round};

/// Sets up the peer with this name for a job.
pub(crate) fn prepare(name: &str, job: Job) -> Result<Round> {
    if let Some(round) = features::prepare(name, job)? {
        return Ok(round);
    }
    Ok(match name {
        "threadpool" => work::prepare::<threadpool::ThreadPool>(job),
        "rayon" => work::prepare::<rayon::ThreadPool>(job),
        "rusty_pool" => work::prepare::<rusty_pool::ThreadPool>(job),
        "threadfin" => work::prepare::<Threadfin>(job),
        "tokio" => work::prepare::<tokio::runtime::Runtime>(job),
        "blocking" => work::prepare::<Blocking>(job),
        "channel" => work::prepare::<ChannelPool>(job),
        _ => bail!("no Rust contender is called {name:?}"),
    })
}

/// The handle methods of a pool that has no handles: the result comes back on a channel.
macro_rules! results_by_channel {
    () => {
        type Handle = Receiver<u64>;

        fn submit(&self, task: impl FnOnce() -> u64 + Send + 'static) -> Receiver<u64> {
            let (sender, receiver) = crossbeam_channel::bounded(1);
            Contender::execute(self, move || sender.send(task()).expect("it is joined"));
            receiver
        }

        fn join(handle: Receiver<u64>) -> u64 {
            handle.recv().expect("the task ran")
        }
    };
}

impl Contender for threadpool::ThreadPool {
    results_by_channel!();

    fn build(job: &Job) -> Self {
        Self::new(job.workers)
    }

    fn execute(&self, task: impl FnOnce() + Send + 'static) {
        self.execute(task);
    }
}

impl Contender for rayon::ThreadPool {
    results_by_channel!();

    fn build(job: &Job) -> Self {
        rayon::ThreadPoolBuilder::new()
            .num_threads(job.workers)
            .build()
            .expect("the threads start")
    }

    fn execute(&self, task: impl FnOnce() + Send + 'static) {
        self.spawn(task);
    }
}

impl Contender for rusty_pool::ThreadPool {
    type Handle = rusty_pool::JoinHandle<u64>;

    fn build(job: &Job) -> Self {
        rusty_pool::Builder::new()
            .core_size(job.workers)
            .max_size(job.workers)
            .build()
    }

    fn execute(&self, task: impl FnOnce() + Send + 'static) {
        self.execute(task);
    }

    fn submit(&self, task: impl FnOnce() -> u64 + Send + 'static) -> Self::Handle {
        self.evaluate(task)
    }

    fn join(handle: Self::Handle) -> u64 {
        handle.await_complete()
    }

    fn end(self) {
        self.shutdown_join();
    }
}

struct Threadfin(threadfin::ThreadPool, Shape);

impl Contender for Threadfin {
    type Handle = threadfin::Task<u64>;

    fn build(job: &Job) -> Self {
        let builder: threadfin::Builder = threadfin::builder().size(job.workers);
        let pool: threadfin::ThreadPool = match job.shape {
            Shape::Unbounded | Shape::Cached => builder.build(),
            _ => builder.queue_limit(job.slots).build(),
        };
        Threadfin(pool, job.shape)
    }

    fn execute(&self, task: impl FnOnce() + Send + 'static) {
        match self.1 {
            Shape::CallerRuns => self
                .0
                .try_execute(task)
                .map_or_else(|full| full.into_inner()(), drop),
            Shape::Sheds => drop(self.0.try_execute(task)),
            _ => drop(self.0.execute(task)),
        }
    }

    fn submit(&self, task: impl FnOnce() -> u64 + Send + 'static) -> Self::Handle {
        self.0.execute(task)
    }

    fn join(handle: Self::Handle) -> u64 {
        handle.join()
    }

    fn end(self) {
        self.0.join();
    }
}

impl Contender for tokio::runtime::Runtime {
    type Handle = tokio::task::JoinHandle<u64>;

    fn build(job: &Job) -> Self {
        let mut builder: tokio::runtime::Builder = tokio::runtime::Builder::new_current_thread();
        if job.shape != Shape::Cached {
            builder.max_blocking_threads(job.workers);
        }
        builder.build().expect("the runtime starts")
    }

    fn execute(&self, task: impl FnOnce() + Send + 'static) {
        self.spawn_blocking(task);
    }

    fn submit(&self, task: impl FnOnce() -> u64 + Send + 'static) -> Self::Handle {
        self.spawn_blocking(task)
    }

    fn join(handle: Self::Handle) -> u64 {
        block_on(handle).expect("the task ran")
    }
}

/// The `blocking` crate's one global pool.
struct Blocking;

impl Contender for Blocking {
    type Handle = blocking::Task<u64>;

    fn build(job: &Job) -> Self {
        if job.shape != Shape::Cached {
            blocking::set_max_blocking_threads(NonZeroUsize::new(job.workers).expect("a worker"));
        }
        Blocking
    }

    fn execute(&self, task: impl FnOnce() + Send + 'static) {
        blocking::unblock(task).detach();
    }

    fn submit(&self, task: impl FnOnce() -> u64 + Send + 'static) -> Self::Handle {
        blocking::unblock(task)
    }

    fn join(handle: Self::Handle) -> u64 {
        block_on(handle)
    }
}

type Boxed = Box<dyn FnOnce() + Send>;

/// The pool that people write for themselves: threads that receive boxed closures.
struct ChannelPool {
    sender: Sender<Boxed>,
    shape: Shape,
    threads: Vec<JoinHandle<()>>,
}

impl Contender for ChannelPool {
    results_by_channel!();

    fn build(job: &Job) -> Self {
        let (sender, receiver) = match job.shape {
            Shape::Unbounded | Shape::Cached => crossbeam_channel::unbounded::<Boxed>(),
            _ => crossbeam_channel::bounded(job.slots),
        };
        let threads: Vec<JoinHandle<()>> = std::iter::repeat_n(receiver, job.workers)
            .map(|tasks| thread::spawn(move || tasks.into_iter().for_each(|task| task())))
            .collect();
        ChannelPool {
            sender,
            shape: job.shape,
            threads,
        }
    }

    fn execute(&self, task: impl FnOnce() + Send + 'static) {
        let task: Boxed = Box::new(task);
        match self.shape {
            Shape::CallerRuns => self
                .sender
                .try_send(task)
                .unwrap_or_else(|full| full.into_inner()()),
            Shape::Sheds => drop(self.sender.try_send(task)),
            _ => self.sender.send(task).expect("workers are alive"),
        }
    }

    fn end(self) {
        drop(self.sender);
        for thread in self.threads {
            thread.join().expect("no task panics");
        }
    }
}
