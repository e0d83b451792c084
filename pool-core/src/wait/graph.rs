//! Finds waits that can never end, among the threads that are running tasks.
//!
//! Such a thread lists itself here just before it sleeps, so the last one to arrive sees the whole
//! picture. There are two ways to be stuck:
//!
//! - a *cycle*: each thread waits for a token (a task or a lane) that the next one holds;
//! - a *stall*: every worker of a pool waits for that pool, and one of them needs a free worker.
//!
//! A thread whose signal is raised is about to move, and counts for neither.

use std::fmt;
use std::sync::Arc;

use super::block::{Signal, Wait};
use crate::context::{self, Role};
use crate::engine::Engine;
use crate::sync::{self, Mutex};
use crate::{MAX_INLINE_DEPTH, TaskInfo};

/// A wait that could never end, and the tasks involved in it.
#[derive(Clone, Debug)]
pub struct Deadlock(Box<Knot>);

/// Boxed, so that the result of a join fits in registers.
#[derive(Clone, Debug)]
struct Knot {
    /// `None` for a cycle.
    obstacle: Option<Obstacle>,
    tasks: Vec<TaskInfo>,
}

/// Why a wait needs another worker. In a stall the first kind present gives way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Obstacle {
    /// The queue is full.
    Room,
    /// The awaited task must not overtake others.
    Order,
    /// The worker's stack holds too many tasks already.
    Depth,
}

/// Keeps a thread listed.
pub(super) struct Entry<'a>(&'a Arc<Signal>);

struct Blocked {
    signal: Arc<Signal>,
    /// The pool that this thread both serves and waits for.
    pool: Option<usize>,
    obstacle: Option<Obstacle>,
    is_binding: bool,
    holds: Vec<usize>,
    /// The tasks on its stack, outermost first.
    running: Vec<TaskInfo>,
    target: Option<(usize, TaskInfo)>,
}

sync::global! {
    /// One list for all pools, since a cycle can pass through several.
    static BLOCKED: Mutex<Vec<Blocked>> = Mutex::new(Vec::new());
}

impl Deadlock {
    /// The tasks, each waiting for the next. In a cycle the last waits for the first.
    pub fn tasks(&self) -> &[TaskInfo] {
        &self.0.tasks
    }
}

impl fmt::Display for Deadlock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.obstacle {
            None => f.write_str("the waits form a cycle")?,
            Some(Obstacle::Room) => f.write_str("the queue is full and every worker is waiting")?,
            Some(Obstacle::Order) => {
                f.write_str("the task must not run out of order and no worker is free")?;
            }
            Some(Obstacle::Depth) => write!(
                f,
                "joins are nested {MAX_INLINE_DEPTH} deep and no worker is free"
            )?,
        }
        for (index, task) in self.0.tasks.iter().enumerate() {
            let link: &str = ["; ", " waits for ", ", which waits for "][index.min(2)];
            write!(f, "{link}{task}")?;
        }
        Ok(())
    }
}

impl std::error::Error for Deadlock {}

/// Lists this thread as blocked, unless that would be for ever.
pub(super) fn enter<'a>(
    wait: &Wait<'_>,
    signal: &'a Arc<Signal>,
) -> Result<Option<Entry<'a>>, Deadlock> {
    let Some(me) = Blocked::describe(wait, signal) else {
        return Ok(None);
    };
    let mut blocked = BLOCKED.lock();
    if !signal.is_raised() {
        let mut cycle: Option<Vec<&Blocked>> = find_cycle(&blocked, &me);
        // A wait for room can end without an error, so it is the one to find the cycle.
        while let Some(path) = &cycle
            && let Some(waiter) = path.iter().find(|it| it.obstacle == Some(Obstacle::Room))
            && !std::ptr::eq(*waiter, &me)
        {
            waiter.signal.raise();
            cycle = find_cycle(&blocked, &me);
        }
        if let Some(path) = cycle {
            if !me.is_binding {
                let tasks: Vec<TaskInfo> = name_cycle(&path);
                let obstacle: Option<Obstacle> = None;
                return Err(Deadlock(Box::new(Knot { obstacle, tasks })));
            }
            // The last of them to come back finds the cycle.
            let others = blocked.iter().filter(|it| !it.is_binding);
            others.for_each(|other| other.signal.raise());
        }
        let threads = |pool: usize| context::with_worker_in(pool, |it| it.engine.threads_serving());
        if let Some(pool) = me.pool
            && Some(stuck_in(&blocked, pool).count() + 1) >= threads(pool)
            // Whoever made room or progress did so before it was listed, and may have just said so.
            && !signal.is_raised()
        {
            let other: Option<&Blocked> = first_to_give_way(&blocked, pool);
            match (me.obstacle, other) {
                (Some(mine), _) if other.is_none_or(|other| Some(mine) <= other.obstacle) => {
                    let waiter: Option<&TaskInfo> = me.running.last();
                    let awaited: Option<&TaskInfo> = me.target.as_ref().map(|(_, task)| task);
                    return Err(Deadlock(Box::new(Knot {
                        obstacle: Some(mine),
                        tasks: waiter.into_iter().chain(awaited).cloned().collect(),
                    })));
                }
                (_, Some(other)) => other.signal.raise(),
                (_, None) => {}
            }
        }
    }
    blocked.push(me);
    Ok(Some(Entry(signal)))
}

/// Has a waiting worker look again, now that the pool has a thread fewer.
pub(crate) fn recheck_stall(engine: &Engine) {
    if let Some(waiter) = first_to_give_way(&BLOCKED.lock(), engine.id()) {
        waiter.signal.raise();
    }
}

impl Drop for Entry<'_> {
    fn drop(&mut self) {
        let mut blocked = BLOCKED.lock();
        let index: Option<usize> = blocked
            .iter()
            .position(|it| Arc::ptr_eq(&it.signal, self.0));
        let me: Option<Blocked> = index.map(|index| blocked.swap_remove(index));
        drop(blocked);
        drop(me);
    }
}

impl Blocked {
    /// `None` if nothing can be waiting for this thread, or the wait is one that ends by itself.
    fn describe(wait: &Wait<'_>, signal: &Arc<Signal>) -> Option<Self> {
        if wait.pool.is_none() && wait.target.is_none() {
            return None;
        }
        let (mut holds, mut running): (Vec<usize>, Vec<TaskInfo>) = (Vec::new(), Vec::new());
        let mut pool: Option<usize> = None;
        context::with_roles(|roles| {
            for role in roles {
                match role {
                    Role::Task(task) => {
                        holds.push(task.id());
                        running.push(task.info.clone());
                    }
                    Role::Holding(token) => holds.push(token),
                    Role::Worker(worker) => {
                        running.extend(worker.plain_task());
                        if wait.pool == Some(worker.engine.id()) {
                            pool = Some(worker.engine.id());
                        }
                    }
                    Role::Inside(_) | Role::Caller(_) | Role::Starting(_) => {}
                }
            }
        });
        running.reverse();
        (pool.is_some() || !holds.is_empty()).then(|| Self {
            signal: Arc::clone(signal),
            pool,
            obstacle: wait.obstacle,
            is_binding: wait.is_binding,
            holds,
            running,
            target: wait.target.map(|(token, task)| (token, task.clone())),
        })
    }
}

fn stuck_in(blocked: &[Blocked], pool: usize) -> impl Iterator<Item = &Blocked> {
    blocked
        .iter()
        .filter(move |it| it.pool == Some(pool) && !it.signal.is_raised())
}

fn first_to_give_way(blocked: &[Blocked], pool: usize) -> Option<&Blocked> {
    stuck_in(blocked, pool)
        .filter(|it| it.obstacle.is_some())
        .min_by_key(|it| it.obstacle)
}

/// Follows the waits from `me`. A token can have several holders: a scope has one for each task.
fn find_cycle<'a>(blocked: &'a [Blocked], me: &'a Blocked) -> Option<Vec<&'a Blocked>> {
    // Each thread reached, with the index in this list of the one that waits for it.
    let mut reached: Vec<(&Blocked, usize)> = vec![(me, 0)];
    let mut unseen: Vec<&Blocked> = blocked.iter().filter(|it| !it.signal.is_raised()).collect();
    let mut next: usize = 0;
    while let Some(&(thread, _)) = reached.get(next) {
        if let Some((token, _)) = &thread.target {
            if me.holds.contains(token) {
                return Some(path_to(&reached, next));
            }
            let holders = unseen.extract_if(.., |it| it.holds.contains(token));
            reached.extend(holders.map(|holder| (holder, next)));
        }
        next += 1;
    }
    None
}

fn path_to<'a>(reached: &[(&'a Blocked, usize)], last: usize) -> Vec<&'a Blocked> {
    let mut path: Vec<&Blocked> =
        std::iter::successors(Some(last), |&at| (at != 0).then(|| reached[at].1))
            .map(|at| reached[at].0)
            .collect();
    path.reverse();
    path
}

fn name_cycle(path: &[&Blocked]) -> Vec<TaskInfo> {
    let mut tasks: Vec<TaskInfo> = Vec::new();
    for thread in path {
        tasks.extend(thread.running.iter().cloned());
        // A task that waits in a lane is on no stack.
        if thread.obstacle == Some(Obstacle::Order) {
            tasks.extend(thread.target.iter().map(|(_, task)| task.clone()));
        }
    }
    tasks
}
