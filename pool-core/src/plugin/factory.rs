use std::fmt;
use std::io;
use std::sync::Arc;
use std::thread::Builder;

/// Configures a pool's threads, and runs code as each starts and stops.
///
/// [`Threads`] covers the usual needs, and any closure of the right shape is a factory too. The
/// pool starts and joins the threads itself.
pub trait ThreadFactory: Send + Sync + 'static {
    /// Describes one new thread. It runs on the thread that needs the worker, with no lock held.
    ///
    /// # Errors
    ///
    /// An error or a panic means that no thread starts. The pool goes on with the workers that it
    /// has, and tries again when it next needs one.
    fn configure(&self, thread: &NewThread<'_>) -> io::Result<Builder>;

    /// Runs on the new thread, before its first task. A panic does not stop the worker.
    fn on_start(&self) {}

    /// Runs on the thread after its last task.
    fn on_stop(&self) {}
}

/// The thread that a [`ThreadFactory`] is asked about.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct NewThread<'a> {
    /// The pool's name.
    pub pool: &'a str,
    /// Counts the pool's threads from 1.
    pub number: u64,
}

/// The default factory. It names threads `POOL-thread-N`.
///
/// ```
/// let threads = pool_core::Threads::new()
///     .stack_size(8 << 20)
///     .on_start(|| println!("{:?} starts", std::thread::current().name()));
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Threads {
    stack_size: Option<usize>,
    on_start: Option<Arc<dyn Fn() + Send + Sync>>,
    on_stop: Option<Arc<dyn Fn() + Send + Sync>>,
}

impl<'a> NewThread<'a> {
    /// A builder with the default name, `POOL-thread-N`.
    pub fn builder(&self) -> Builder {
        Builder::new().name(format!("{}-thread-{}", self.pool, self.number))
    }

    pub(crate) fn new(pool: &'a str, number: u64) -> Self {
        Self { pool, number }
    }
}

impl Threads {
    /// Threads with the platform's default stack and no hooks.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets each thread's stack size. A size that the system refuses makes submits fail with
    /// [`NoThread`](crate::Reason::NoThread).
    pub fn stack_size(mut self, bytes: usize) -> Self {
        self.stack_size = Some(bytes);
        self
    }

    /// Sets the code that each thread runs before its first task.
    pub fn on_start(mut self, hook: impl Fn() + Send + Sync + 'static) -> Self {
        self.on_start = Some(Arc::new(hook));
        self
    }

    /// Sets the code that each thread runs after its last task.
    pub fn on_stop(mut self, hook: impl Fn() + Send + Sync + 'static) -> Self {
        self.on_stop = Some(Arc::new(hook));
        self
    }
}

impl ThreadFactory for Threads {
    fn configure(&self, thread: &NewThread<'_>) -> io::Result<Builder> {
        match self.stack_size {
            // Rounding such a size up to a whole page would overflow.
            Some(bytes) if bytes > isize::MAX as usize => Err(io::Error::new(
                io::ErrorKind::InvalidInput,
                format!("stack_size: {bytes} bytes is more than the address space"),
            )),
            Some(bytes) => Ok(thread.builder().stack_size(bytes)),
            None => Ok(thread.builder()),
        }
    }

    fn on_start(&self) {
        if let Some(hook) = &self.on_start {
            hook();
        }
    }

    fn on_stop(&self) {
        if let Some(hook) = &self.on_stop {
            hook();
        }
    }
}

impl<F> ThreadFactory for F
where
    F: Fn(&NewThread<'_>) -> io::Result<Builder> + Send + Sync + 'static,
{
    fn configure(&self, thread: &NewThread<'_>) -> io::Result<Builder> {
        self(thread)
    }
}

impl fmt::Debug for Threads {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Threads")
            .field("stack_size", &self.stack_size)
            .finish_non_exhaustive()
    }
}
