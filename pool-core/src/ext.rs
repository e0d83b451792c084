//! For executors that keep tasks themselves and run them on a pool, as the scheduler and keyed
//! lanes do. Applications need none of this.
//!
//! Such an executor makes its tasks with [`task`] and [`task_with_handle`], keeps them in a
//! [`Backlog`], and gets a worker with [`resume`] or with a [`carrier`] that calls [`run`].

use std::io;
use std::sync::Arc;
use std::time::Instant;

use crate::context::{self, Role};
use crate::engine::Afterwards;
pub use crate::engine::Alarm;
use crate::task::closure::Closure;
use crate::task::{Body, Home};
use crate::{PoolHandle, Reason, Rejected, Task, TaskBuilder, TaskHandle, TaskInfo, TaskKey};

/// Where an executor keeps tasks that have handles, so that the handles can reach them.
pub trait Backlog: Send + Sync + 'static {
    /// The pool that will run the tasks.
    fn pool(&self) -> &PoolHandle;

    /// Takes out a task that was cancelled, has expired, or is being run by its joiner.
    fn remove(&self, key: TaskKey<'_>) -> Option<Task>;

    /// A worker of the pool is about to wait for this task, which has not started.
    fn help(&self, key: TaskKey<'_>) -> Help;
}

/// How a worker that joins a task in a [`Backlog`] can avoid starving its pool.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Help {
    /// The worker may run the task now.
    RunIt,
    /// The backlog has just [`run`] the task on this thread, or something else has changed.
    AskAgain,
    /// The task is not due. Ask again at this time, if there is one.
    NotBefore(Option<Instant>),
    /// The task must wait for whoever is [`holding`] this token, or for a free worker.
    Behind(usize),
}

/// Makes a task with the builder's options, and does not submit it.
///
/// # Errors
///
/// If it has a deadline and the pool's timer cannot start.
#[inline]
pub fn task(
    options: TaskBuilder<'_>,
    code: impl FnOnce() + Send + 'static,
) -> Result<Task, Rejected> {
    options.make(code)
}

/// As [`task`], with a handle that will look for the task in `backlog`.
///
/// # Errors
///
/// If it has a deadline and the pool's timer cannot start.
#[inline]
pub fn task_with_handle<T: Send + 'static>(
    options: TaskBuilder<'_>,
    backlog: Arc<dyn Backlog>,
    code: impl FnOnce() -> T + Send + 'static,
) -> Result<(Task, TaskHandle<T>), Rejected> {
    options.make_with_handle(code, Home::Backlog(backlog))
}

/// Makes a task that is only a means to [`run`] others. Hooks and stats do not see it run, and
/// `shutdown_now` drops it. Queues, policies and errors take it for the task that `info` describes.
#[inline]
pub fn carrier(info: TaskInfo, code: impl FnOnce() + Send + 'static) -> Task {
    let body: Body = Body::Plain(Closure::new::<true, _>(code));
    Task { body, info }
}

/// Runs a task on this thread: with hooks and stats if the thread is serving `pool`, and otherwise
/// as [`Task::run`] does.
#[inline]
pub fn run(pool: &PoolHandle, task: Task) {
    run_then(pool, task, Afterwards::Busy);
}

/// As [`run`], for a carrier that will run no more user code. The worker counts as free before the
/// task's handle is settled.
#[inline]
pub fn run_last(pool: &PoolHandle, task: Task) {
    run_then(pool, task, Afterwards::Free);
}

/// Runs `code` as the holder of `token`, so that a wait cycle through it is found. A token is the
/// address of something that stays where it is while tasks wait [`Behind`](Help::Behind) it.
#[inline]
pub fn holding<R>(token: usize, code: impl FnOnce() -> R) -> R {
    context::enter(Role::Holding(token), code)
}

/// Queues work that was accepted earlier. It ignores the bound and the policy, is never evicted,
/// takes turns with the queue, and is allowed after `shutdown`.
///
/// # Errors
///
/// Gives the task back after `shutdown_now` or termination.
pub fn resume(pool: &PoolHandle, task: Task) -> Result<(), Task> {
    pool.engine.resume(task)
}

/// Hands a task back in the pool's name. The pool counts it and tells its hooks.
pub fn reject(pool: &PoolHandle, task: Task, reason: Reason) -> Rejected {
    pool.engine.reject(task, reason, None)
}

/// Treats a task as `shutdown_now` does: settles its handle as shut down, or returns it if it has
/// none.
pub fn shut_down(task: Task) -> Option<Task> {
    task.shut_down()
}

/// Calls `callback` on the pool's timer thread at `time`. It must be quick, since the thread serves
/// every deadline. If the pool terminates first, as it does where there is no time, the callback is
/// dropped then.
///
/// # Errors
///
/// If the pool has terminated, or the timer thread cannot start.
pub fn alarm(
    pool: &PoolHandle,
    time: Option<Instant>,
    callback: impl FnOnce() + Send + 'static,
) -> io::Result<Alarm> {
    pool.engine.set_alarm(time, Box::new(callback))
}

#[inline]
fn run_then(pool: &PoolHandle, task: Task, afterwards: Afterwards) {
    let mut task: Option<Task> = Some(task);
    context::with_worker_of(&pool.engine, |worker| {
        task.take().map(|task| worker.run_carried(task, afterwards))
    });
    if let Some(task) = task {
        task.run();
    }
}
