//! What this thread is doing for pools right now, as a stack of frames.
//!
//! The frames live on the call stack and are linked through a thread-local pointer. Invariant:
//! that pointer and every `parent` is null, or points to a frame whose [`enter`] has not returned.

use std::cell::Cell;
use std::ptr;

use crate::engine::{Engine, Worker};
use crate::sync::thread_local;
use crate::task::cell::Header;
use crate::unwind::Defer;

#[derive(Clone, Copy)]
pub(crate) enum Role<'a> {
    /// Serving a pool.
    Worker(&'a Worker<'a>),
    /// Running other code on a pool's behalf: a hook, or a destructor.
    Inside(&'a Engine),
    /// Running a task that a policy left to its submitter.
    Caller(&'a Engine),
    /// Running a pool's factory, for a worker that is already counted.
    Starting(&'a Engine),
    /// Running a task that has a handle.
    Task(&'a Header),
    /// Holding something that other tasks queue behind, such as a lane.
    Holding(usize),
}

/// The roles of this thread, innermost first.
#[derive(Clone)]
pub(crate) struct Roles<'a>(Option<&'a Frame<'a>>);

struct Frame<'a> {
    role: Role<'a>,
    parent: *const (),
}

thread_local! {
    static TOP: Cell<*const ()> = const { Cell::new(ptr::null()) };
}
thread_local! {
    /// The pool that started this thread. It outlasts the frames, for thread-local destructors.
    static OWNER: Cell<usize> = const { Cell::new(0) };
}

/// Runs `code` in a role.
#[inline]
pub(crate) fn enter<R>(role: Role<'_>, code: impl FnOnce() -> R) -> R {
    let parent: *const () = TOP.with(Cell::get);
    let frame: Frame<'_> = Frame { role, parent };
    TOP.with(|top| top.set((&raw const frame).cast()));
    let _leave = Defer(|| TOP.with(|top| top.set(parent)));
    code()
}

#[inline]
pub(crate) fn with_roles<R>(look: impl for<'a> FnOnce(Roles<'a>) -> R) -> R {
    // SAFETY: by the invariant the frame belongs to a caller of this function, so it and what it
    // borrows outlive `look`, which cannot keep them. `Role` is covariant in its lifetime.
    look(Roles(unsafe {
        TOP.with(Cell::get).cast::<Frame<'_>>().as_ref()
    }))
}

/// Calls `code` if this thread is serving `engine`.
#[inline]
pub(crate) fn with_worker_of<R>(engine: &Engine, code: impl FnOnce(&Worker<'_>) -> R) -> Option<R> {
    with_worker_in(engine.id(), code)
}

/// As [`with_worker_of`], for the pool with this id.
#[inline]
pub(crate) fn with_worker_in<R>(pool: usize, code: impl FnOnce(&Worker<'_>) -> R) -> Option<R> {
    with_roles(|mut roles| {
        let worker: Option<&Worker<'_>> = roles.find_map(|role| match role {
            Role::Worker(worker) if worker.engine.id() == pool => Some(worker),
            _ => None,
        });
        worker.map(code)
    })
}

/// Marks this thread as started by `engine`.
pub(crate) fn adopt(engine: &Engine) {
    OWNER.with(|owner| owner.set(engine.id()));
}

/// Whether `engine` cannot end before this thread moves on, so that waiting for it would hang.
pub(crate) fn is_within(engine: &Engine) -> bool {
    OWNER.with(Cell::get) == engine.id()
        || with_roles(|roles| roles.filter_map(Role::engine).any(|of| ptr::eq(of, engine)))
}

pub(crate) fn is_starting_thread(engine: &Engine) -> bool {
    with_roles(|mut roles| {
        roles.any(|role| matches!(role, Role::Starting(of) if ptr::eq(of, engine)))
    })
}

impl<'a> Role<'a> {
    pub(crate) fn engine(self) -> Option<&'a Engine> {
        match self {
            Self::Worker(worker) => Some(worker.engine),
            Self::Inside(engine) | Self::Caller(engine) | Self::Starting(engine) => Some(engine),
            Self::Task(_) | Self::Holding(_) => None,
        }
    }
}

impl<'a> Iterator for Roles<'a> {
    type Item = Role<'a>;

    #[inline]
    fn next(&mut self) -> Option<Role<'a>> {
        let frame: &'a Frame<'a> = self.0?;
        // SAFETY: by the invariant a parent outlives its child.
        self.0 = unsafe { frame.parent.cast::<Frame<'a>>().as_ref() };
        Some(frame.role)
    }
}
