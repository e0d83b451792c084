//! What each of a pool's workers is doing, and where.
//!
//! ```
//! # fn show(pool: &pool_core::PoolHandle) {
//! println!("{}", pool_policies::dump::Dump::of(pool));
//! # }
//! ```
//!
//! Tasks and their running times show while the pool [tracks](PoolHandle::track_tasks) them, on
//! every system. Frames need the `stacks` feature and Linux on x86_64. They are unwound from a copy
//! of a blocked thread's stack, so no thread is stopped or sent a signal.

#[cfg(all(feature = "stacks", target_os = "linux", target_arch = "x86_64"))]
mod linux;

use std::fmt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use pool_core::{PoolHandle, RunningTask, Stats, TaskInfo, WorkerInfo};

#[cfg(all(feature = "stacks", target_os = "linux", target_arch = "x86_64"))]
use linux::stacks;

/// A pool's workers at one moment. It displays as a table, with the workers that share a stack
/// listed together above it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Dump {
    /// The pool's name.
    pub pool: String,
    /// The pool's figures.
    pub stats: Stats,
    /// Workers and overflow threads, oldest first.
    pub workers: Vec<WorkerDump>,
}

/// One thread in a [`Dump`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct WorkerDump {
    /// The thread's name.
    pub thread_name: Option<String>,
    /// The kernel's id of the thread, on Linux.
    pub os_thread_id: Option<u32>,
    /// Its task and how long that has run, if the pool was tracking tasks.
    pub task: Option<(TaskInfo, Duration)>,
    /// Where it is.
    pub stack: Stack,
}

/// Where a thread is.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stack {
    /// It has no task.
    Idle,
    /// It is on a CPU or waiting for one, or has gone on to another task.
    Running,
    /// It is waiting in the kernel.
    Blocked {
        /// Innermost first, without the pool's own frames below the task.
        frames: Vec<Frame>,
        /// Whether they reach down to the start of the task. No frame is a guess either way.
        is_complete: bool,
    },
    /// Its stack cannot be read, for this reason.
    Unavailable(String),
}

/// One call in a [`Stack`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Frame {
    /// The address of the code. Inlined calls share their caller's.
    pub address: usize,
    /// The function, unless the binary is stripped.
    pub function: Option<String>,
    /// The source file and line, if the binary has debug information.
    pub source: Option<(PathBuf, u32)>,
}

impl Dump {
    /// Looks at every worker of `pool`. The first dump with frames loads the program's symbols,
    /// so keep it off threads that must answer quickly.
    pub fn of(pool: &PoolHandle) -> Self {
        Self::of_workers(pool, &pool.workers())
    }

    /// Looks at some of the [workers](PoolHandle::workers) of `pool`, and keeps their order.
    pub fn of_workers(pool: &PoolHandle, workers: &[WorkerInfo]) -> Self {
        let (stats, now): (Stats, Instant) = (pool.stats(), Instant::now());
        let stacks: Vec<Stack> = stacks(pool, workers);
        let timed = |task: &RunningTask| (task.info.clone(), now - task.started);
        let workers = (workers.iter().zip(stacks)).map(|(worker, stack)| WorkerDump {
            thread_name: worker.thread_name.clone(),
            os_thread_id: worker.os_thread_id,
            task: worker.task.as_ref().map(timed),
            stack,
        });
        Self {
            pool: pool.name().to_owned(),
            stats,
            workers: workers.collect(),
        }
    }
}

impl WorkerDump {
    fn heading(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name: &str = self.thread_name.as_deref().unwrap_or("unnamed");
        write!(f, "thread {name:?}")?;
        if let Some(id) = self.os_thread_id {
            write!(f, " (tid {id})")?;
        }
        match &self.task {
            Some((task, time)) => write!(f, " has run {task} for {time:.1?}"),
            None => Ok(()),
        }
    }
}

impl fmt::Display for Dump {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "workers of pool {:?}: {}", self.pool, self.stats)?;
        // Two hundred workers are usually stuck in two or three places.
        let mut groups: Vec<Vec<&WorkerDump>> = Vec::new();
        for worker in &self.workers {
            match groups.iter_mut().find(|it| it[0].stack == worker.stack) {
                Some(group) => group.push(worker),
                None => groups.push(vec![worker]),
            }
        }
        for group in groups {
            for worker in &group {
                writeln!(f)?;
                worker.heading(f)?;
            }
            write!(f, "\n{}", group[0].stack)?;
        }
        Ok(())
    }
}

impl fmt::Display for WorkerDump {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.heading(f)?;
        write!(f, "\n{}", self.stack)
    }
}

impl fmt::Display for Stack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Idle => f.write_str("    idle"),
            Self::Running => f.write_str("    running, not blocked"),
            Self::Unavailable(why) => write!(f, "    no stack: {why}"),
            Self::Blocked {
                frames,
                is_complete,
            } => {
                f.write_str("    blocked in")?;
                for (depth, frame) in frames.iter().enumerate() {
                    write!(f, "\n    {depth:>3}: {frame}")?;
                }
                match is_complete {
                    true => Ok(()),
                    false => f.write_str("\n    ... the rest could not be unwound"),
                }
            }
        }
    }
}

impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.function {
            Some(function) => f.write_str(function)?,
            None => write!(f, "{:#x}", self.address)?,
        }
        match &self.source {
            Some((file, line)) => write!(f, " at {}:{line}", file.display()),
            None => Ok(()),
        }
    }
}

#[cfg(not(all(feature = "stacks", target_os = "linux", target_arch = "x86_64")))]
fn stacks(_: &PoolHandle, workers: &[WorkerInfo]) -> Vec<Stack> {
    let why: &str = "frames need the `stacks` feature and Linux on x86_64";
    let stack = |worker: &WorkerInfo| match worker.is_active {
        true => Stack::Unavailable(why.to_owned()),
        false => Stack::Idle,
    };
    workers.iter().map(stack).collect()
}
