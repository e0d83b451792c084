//! Opening a queue, submitting to it, and waiting for outcomes.

use std::{
    sync::{
        Arc,
        mpsc::{self, Sender},
    },
    thread::{self, JoinHandle, ThreadId},
    time::{Duration, Instant},
};

use pool_core::PoolHandle;

use crate::{
    Database, Error, ErrorKind, MAX_BATCH_BYTES, NewTask, Record, RunnerBuilder, Submitted, TaskId,
    Transaction,
    error::Result,
    store::{self, Backend, Session, Store, statements},
    task, time,
    writer::{Message, Status, Submit, Writer},
};

/// The first and the longest pause between looks at a task that another process may finish.
const WAIT_PAUSE: (Duration, Duration) = (Duration::from_millis(5), Duration::from_millis(250));

/// A table of tasks. Clones share its connections, and their submits share commits.
///
/// A queue only stores tasks; a [`Runner`](crate::Runner), in this process or another, runs them.
#[derive(Clone, Debug)]
pub struct Queue(Arc<Shared>);

type Work<S> = Box<dyn FnOnce(&mut S) + Send>;
type Read = Work<Session>;

#[derive(Debug)]
struct Shared {
    timeout: Duration,
    status: Arc<Status>,
    writer: Sender<Message>,
    writer_thread: Option<ThreadId>,
    /// Reads have a thread and a connection of their own, so a slow one delays no commit.
    reader: Sender<Read>,
    /// Last, so that `reader` is closed before its thread is joined.
    _threads: [Joined; 2],
}

impl Queue {
    /// Connects, and creates or migrates the tables. A newer schema is refused untouched.
    pub fn open(database: Database) -> Result<Self> {
        let backend: Arc<dyn Backend> = database.backend()?.into();
        let status: Arc<Status> = Arc::default();

        let (reader, reads) = mpsc::channel::<Read>();
        let reader_thread: Joined = Joined::spawn("durable-reader", &backend, |mut session| {
            reads.into_iter().for_each(|read| read(&mut session));
        })?;
        // Rebound so that, on an early return, it is closed before its thread is joined.
        let reader: Sender<Read> = reader;
        let (writer, inbox) = mpsc::channel::<Message>();
        let writer_status: Arc<Status> = status.clone();
        let writer_thread: Joined = Joined::spawn("durable-writer", &backend, move |session| {
            Writer::new(session, writer_status).run(&inbox);
        })?;

        let queue: Self = Self(Arc::new(Shared {
            timeout: database.timeout,
            status,
            writer,
            writer_thread: writer_thread.0.as_ref().map(|it| it.thread().id()),
            reader,
            _threads: [reader_thread, writer_thread],
        }));
        // A server that is unreachable now is more likely a wrong address than a restart.
        let if_missing = database.if_missing;
        store::persist(
            database.timeout,
            |error| error.kind() == ErrorKind::Locked,
            || queue.call(move |writer| writer.session.open(if_missing).map(drop)),
        )?;
        Ok(queue)
    }

    /// Starts building a runner that feeds this queue's tasks to `pool`.
    pub fn runner(&self, pool: PoolHandle) -> RunnerBuilder {
        RunnerBuilder::new(self.clone(), pool)
    }

    /// Stores a task, and returns once it is committed.
    pub fn submit(&self, task: NewTask) -> Result<Submitted> {
        Ok(self.submit_many([task])?[0])
    }

    /// Stores all of `tasks` or none, in one commit. The results are in the same order.
    pub fn submit_many(&self, tasks: impl IntoIterator<Item = NewTask>) -> Result<Vec<Submitted>> {
        self.check_may_wait()?;
        self.send(tasks)?.recv().map_err(stopped)?
    }

    /// [`submit`](Self::submit) for any async runtime. Once polled, the task may be stored even
    /// if the future is dropped.
    pub async fn submit_async(&self, task: NewTask) -> Result<Submitted> {
        Ok(self.submit_many_async([task]).await?[0])
    }

    /// [`submit_many`](Self::submit_many) for any async runtime.
    pub async fn submit_many_async(
        &self,
        tasks: impl IntoIterator<Item = NewTask>,
    ) -> Result<Vec<Submitted>> {
        self.send(tasks)?.await.map_err(stopped)?
    }

    /// Stores a task in your own transaction on the queue's database, so that it exists only if
    /// you commit. Runners find it at their next poll, or after [`wake`](Self::wake).
    pub fn submit_in(
        &self,
        transaction: &mut impl Transaction,
        task: NewTask,
    ) -> Result<Submitted> {
        task.check()?;
        Ok(transaction.submit(&task)?[0])
    }

    /// Has runners look for tasks now: this process's and, on PostgreSQL, the others.
    pub fn wake(&self) {
        let _ = self
            .0
            .writer
            .send(Message::Call(Box::new(Writer::wake_all)));
    }

    /// Looks up a task. `None` if it never existed or has been pruned.
    pub fn get(&self, id: TaskId) -> Result<Option<Record>> {
        self.read(move |store| statements::get(store, id))
    }

    /// Waits until a task is done, dead or cancelled, whichever process runs it.
    ///
    /// Fails with [`ErrorKind::TimedOut`] or [`ErrorKind::NotFound`].
    pub fn wait(&self, id: TaskId, timeout: Duration) -> Result<Record> {
        let deadline: Instant = time::after(timeout);
        let mut pause: Duration = WAIT_PAUSE.0;
        self.0.status.waiters.watch(id, |finished_here| {
            loop {
                let record: Record = self.find(id)?;
                if record.state.is_finished() {
                    return Ok(record);
                }
                if Instant::now() >= deadline {
                    let message: String =
                        format!("task {id} is still {} after {timeout:?}", record.state);
                    return Err(Error::new(ErrorKind::TimedOut, message));
                }
                let _ = finished_here.recv_timeout(pause.min(time::until(deadline)));
                pause = (pause * 2).min(WAIT_PAUSE.1);
            }
        })
    }

    pub(crate) fn find(&self, id: TaskId) -> Result<Record> {
        self.get(id)?
            .ok_or_else(|| Error::new(ErrorKind::NotFound, format!("there is no task {id}")))
    }

    pub(crate) fn status(&self) -> &Status {
        &self.0.status
    }

    pub(crate) fn writer(&self) -> Sender<Message> {
        self.0.writer.clone()
    }

    /// Runs `work` once on the writer's thread, after everything sent there before.
    pub(crate) fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Writer) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.check_may_wait()?;
        ask(&self.0.writer, Message::Call, work)
    }

    /// Runs `work` on the reader's connection.
    pub(crate) fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut dyn Store) -> Result<T> + Clone + Send + 'static,
    ) -> Result<T> {
        let read = |session: &mut Session| work(session.store()?);
        self.persist(|| ask(&self.0.reader, |read| read, read.clone()))
    }

    /// Runs `work` in a transaction on the writer's connection.
    pub(crate) fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut dyn Store) -> Result<T> + Clone + Send + 'static,
    ) -> Result<T> {
        let write = |writer: &mut Writer| writer.session.transaction(work);
        self.persist(|| self.call(write.clone()))
    }

    /// Repeats `attempt` while the store is locked or unreachable, up to the timeout.
    fn persist<T>(&self, attempt: impl FnMut() -> Result<T>) -> Result<T> {
        store::persist(self.0.timeout, Error::is_transient, attempt)
    }

    /// As [`Self::persist`], for work that is safe to repeat after a commit that broke off.
    pub(crate) fn insist<T>(&self, attempt: impl FnMut() -> Result<T>) -> Result<T> {
        let passes = |error: &Error| error.is_transient() || error.kind() == ErrorKind::Uncertain;
        store::persist(self.0.timeout, passes, attempt)
    }

    /// The writer gives tasks to the pool, so the pool's hooks and thread factory can run on it.
    fn check_may_wait(&self) -> Result<()> {
        if self.0.writer_thread == Some(thread::current().id()) {
            let message: &str = "a pool's hook or thread factory cannot write to the queue that is feeding it: it would wait for itself";
            return Err(Error::invalid(message));
        }
        Ok(())
    }

    fn send(
        &self,
        tasks: impl IntoIterator<Item = NewTask>,
    ) -> Result<oneshot::Receiver<Result<Vec<Submitted>>>> {
        let mut bytes: usize = 0;
        let admit = |task: NewTask| {
            task.check()?;
            bytes += task.size();
            if bytes > MAX_BATCH_BYTES {
                return Err(task::too_large("batch", MAX_BATCH_BYTES));
            }
            Ok(task)
        };
        let tasks: Vec<NewTask> = tasks.into_iter().map(admit).collect::<Result<_>>()?;
        let (reply, answer) = oneshot::channel();
        let submit: Submit = Submit {
            tasks,
            bytes,
            deadline: time::after(self.0.timeout),
            reply,
        };
        self.0
            .writer
            .send(Message::Submit(submit))
            .map_err(stopped)?;
        Ok(answer)
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        let _ = self.writer.send(Message::Close);
    }
}

/// A thread that is joined when this is dropped.
#[derive(Debug)]
struct Joined(Option<JoinHandle<()>>);

impl Joined {
    fn spawn(
        name: &str,
        backend: &Arc<dyn Backend>,
        body: impl FnOnce(Session) + Send + 'static,
    ) -> Result<Self> {
        let backend: Arc<dyn Backend> = backend.clone();
        thread::Builder::new()
            .name(name.to_owned())
            .spawn(move || body(Session::new(backend)))
            .map(|thread| Self(Some(thread)))
            .map_err(|cause| Error::io(format!("starting the thread {name}"), cause))
    }
}

impl Drop for Joined {
    fn drop(&mut self) {
        let _ = self.0.take().map(JoinHandle::join);
    }
}

/// Has the thread behind `channel` run `work` on its `S`, and waits for the result.
fn ask<M, S: 'static, T: Send + 'static>(
    channel: &Sender<M>,
    wrap: fn(Work<S>) -> M,
    work: impl FnOnce(&mut S) -> Result<T> + Send + 'static,
) -> Result<T> {
    let (reply, answer) = oneshot::channel();
    let message: M = wrap(Box::new(move |state| drop(reply.send(work(state)))));
    channel.send(message).map_err(stopped)?;
    answer.recv().map_err(stopped)?
}

fn stopped<E>(_: E) -> Error {
    Error::new(ErrorKind::Other, "one of the queue's threads has panicked").into_uncertain()
}
