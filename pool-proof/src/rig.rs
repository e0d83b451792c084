//! Takes a script's steps on a real pool.

use std::panic::resume_unwind;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle, ThreadId};
use std::time::Duration;

use parking_lot::Mutex;
use pool_executors::policies::{Abort, Block, CallerRuns, Discard, DiscardOldest};
use pool_executors::{
    Canceller, JoinError, PoolBuilder, PoolHandle, Stats, Task, TaskBuilder, TaskHandle,
    ThreadPool, cancel,
};

use crate::{Answer, Body, Fate, Handle, PolicyKind, Setup, Step, View, quiescence};

/// A pool of gated tasks. It settles by watching the process's threads, so it needs Linux, and
/// nothing else may be running in the process.
#[derive(Debug)]
pub struct Rig {
    // Before the pool, whose drop waits for the tasks: dropping a gate opens it.
    tasks: Vec<Gated>,
    pool: ThreadPool,
    may_block: bool,
}

#[derive(Debug)]
struct Gated {
    body: Arc<Mutex<Body>>,
    /// Takes whether the task should panic.
    gate: Sender<bool>,
    submitter: Option<JoinHandle<Submitted>>,
    handle: Option<TaskHandle<()>>,
    canceller: Option<Canceller>,
    said: Handle,
}

/// `None` if the task was refused.
type Submitted = Option<Option<TaskHandle<()>>>;

/// What a gated task captures.
struct Captures {
    body: Arc<Mutex<Body>>,
    gate: Receiver<bool>,
    submitter: ThreadId,
}

impl Rig {
    /// Builds the pool, whose settings must be possible.
    pub fn new(setup: Setup) -> Self {
        let builder: PoolBuilder = ThreadPool::builder(setup.queue.build())
            .core_size(setup.core)
            .max_size(setup.max)
            .keep_alive(Duration::from_secs(86_400) * u32::from(setup.lingers))
            .growth(setup.growth);
        let builder: PoolBuilder = match setup.policy {
            PolicyKind::Abort => builder.policy(Abort),
            PolicyKind::CallerRuns => builder.policy(CallerRuns),
            PolicyKind::Discard => builder.policy(Discard),
            PolicyKind::DiscardOldest => builder.policy(DiscardOldest),
            PolicyKind::Block => builder.policy(Block::new()),
        };
        Self {
            tasks: Vec::new(),
            pool: builder.build().expect("the setup is possible"),
            may_block: setup.policy == PolicyKind::Block,
        }
    }

    /// Takes the step, and looks at the pool once it has settled.
    pub fn step(&mut self, step: Step) -> View {
        let answer: Answer = self.call(step);
        quiescence::settle();
        let stats: Stats = self.pool.stats();
        View {
            answer,
            state: stats.state,
            workers: stats.pool_size,
            largest: stats.largest_pool_size,
            active: stats.active,
            queued: stats.queued,
            completed: stats.completed,
            tasks: self.tasks.iter_mut().map(Gated::fate).collect(),
        }
    }

    fn call(&mut self, step: Step) -> Answer {
        match step {
            Step::Execute(priority) => self.submit(priority, false),
            Step::Submit(priority) => self.submit(priority, true),
            Step::Release(task) | Step::Panic(task) => {
                let panics: bool = step == Step::Panic(task);
                self.tasks[task].gate.send(panics).expect("it is running");
            }
            Step::Cancel(task) => {
                let canceller: Option<&Canceller> = self.tasks[task].canceller.as_ref();
                return Answer::Took(canceller.expect("it has a handle").cancel());
            }
            Step::Resize(core, max) => return Answer::Took(self.pool.resize(core, max).is_ok()),
            Step::SetCapacity(bound) => {
                return Answer::Took(self.pool.tune(|it| it.queue_capacity = bound).is_ok());
            }
            Step::Prestart => {
                return Answer::Started(self.pool.prestart(usize::MAX).expect("threads start"));
            }
            Step::Shutdown => self.pool.shutdown(),
            Step::ShutdownNow => {
                let unrun: Vec<Task> = self.pool.shutdown_now();
                return Answer::Returned(unrun.into_iter().map(|it| self.take_back(it)).collect());
            }
        }
        Answer::Nothing
    }

    fn submit(&mut self, priority: i32, has_handle: bool) {
        let body: Arc<Mutex<Body>> = Arc::new(Mutex::new(Body::Queued));
        let (gate, opened) = mpsc::channel::<bool>();
        let mut task: Gated = Gated {
            body: Arc::clone(&body),
            gate,
            submitter: None,
            handle: None,
            canceller: None,
            said: Handle::Absent,
        };
        let (pool, name): (PoolHandle, String) = (self.pool.handle(), self.tasks.len().to_string());
        let submit = move || -> Submitted {
            let captures: Captures = Captures {
                body,
                gate: opened,
                submitter: thread::current().id(),
            };
            let options: TaskBuilder<'_> = pool.task().name(name).priority(priority);
            match has_handle {
                true => options.submit(|| captures.run()).ok().map(Some),
                false => options.execute(|| captures.run()).ok().map(|()| None),
            }
        };
        match self.may_block {
            true => task.submitter = Some(thread::spawn(submit)),
            false => task.note(submit()),
        }
        self.tasks.push(task);
    }

    fn take_back(&self, task: Task) -> usize {
        let name: &str = task.info().name().expect("every task is named");
        let number: usize = name.parse().expect("by its number");
        drop(task);
        *self.tasks[number].body.lock() = Body::Returned;
        number
    }
}

impl Gated {
    fn note(&mut self, submitted: Submitted) {
        match submitted {
            None => {
                let was: Body = std::mem::replace(&mut self.body.lock(), Body::Refused);
                assert_eq!(was, Body::Dropped, "a refused task ran, or was kept");
            }
            Some(None) => {}
            Some(Some(handle)) => {
                self.canceller = Some(handle.canceller());
                (self.handle, self.said) = (Some(handle), Handle::Open);
            }
        }
    }

    fn fate(&mut self) -> Fate {
        if let Some(submitter) = self.submitter.take_if(|it| it.is_finished()) {
            self.note(submitter.join().expect("a submit does not panic"));
        }
        if let Some(handle) = self.handle.take_if(|it| it.is_done()) {
            self.said = match handle.join() {
                Ok(()) => Handle::Value,
                Err(JoinError::Panicked(_)) => Handle::Panicked,
                Err(JoinError::Cancelled) => Handle::Cancelled,
                Err(JoinError::Discarded) => Handle::Discarded,
                Err(JoinError::ShutDown) => Handle::ShutDown,
                Err(error) => panic!("no script can cause this: {error}"),
            };
        }
        match *self.body.lock() {
            Body::Queued if self.submitter.is_some() => Fate(Body::Blocked, self.said),
            body => Fate(body, self.said),
        }
    }
}

impl Captures {
    fn run(self) {
        if thread::current().id() == self.submitter {
            *self.body.lock() = Body::RanOnCaller;
            return;
        }
        *self.body.lock() = Body::Running;
        let panics: bool = self.gate.recv().unwrap_or(false);
        *self.body.lock() = match cancel::is_requested() {
            true => Body::RanSignalled,
            false => Body::Ran,
        };
        if panics {
            resume_unwind(Box::new("the script asked for this"));
        }
    }
}

impl Drop for Captures {
    fn drop(&mut self) {
        let mut body = self.body.lock();
        if *body == Body::Queued {
            *body = Body::Dropped;
        }
    }
}
