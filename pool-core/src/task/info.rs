//! What is known about a task, in one word.

use std::borrow::Cow;
use std::fmt;
use std::panic::Location;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, Ordering::AcqRel};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use crate::TaskContext;
use crate::engine::Alarm;
use crate::sync::Mutex;

pub(crate) type Site = &'static Location<'static>;

/// A task's name, priority, deadline and submit site. Cheap to clone.
///
/// It displays as `"name" (submitted at src/main.rs:7:10)`, with the name quoted and escaped.
// Invariant: the pointer is a `Site`; or with `LABELLED` set a `&'static Details`; or with `COUNTED`
// set it owns one count of an `Arc<Details>`.
pub struct TaskInfo(NonNull<u8>);

/// An info that owns nothing.
#[derive(Clone, Copy)]
pub(crate) struct Plain(NonNull<u8>);

/// The part that only tasks with options, and tasks of observed pools, pay for.
pub(crate) struct Details {
    pub(crate) site: Site,
    pub(crate) name: Option<Cow<'static, str>>,
    pub(crate) priority: i32,
    pub(crate) deadline: Option<Instant>,
    pub(crate) submitted: Option<Instant>,
    /// Hooks that want times have declined this task's.
    pub(crate) is_passed_over: bool,
    /// A task with a deadline has begun to end, so no one else would call off a new alarm.
    pub(crate) is_detached: AtomicBool,
    pub(crate) attachments: OnceLock<Box<Mutex<Attachments>>>,
}

/// What is let go when the task ends, although its handle may keep the details for longer.
#[derive(Default)]
pub(crate) struct Attachments {
    pub(crate) contexts: Vec<Box<dyn TaskContext>>,
    pub(crate) alarm: Option<Alarm>,
}

const COUNTED: usize = 1;
const LABELLED: usize = 2;
const TAGS: usize = COUNTED | LABELLED;
const _: () = assert!(align_of::<Location<'_>>() > TAGS && align_of::<Details>() > TAGS);

// SAFETY: it stands for a `Site`, a label or an `Arc<Details>`, and all are `Send` and `Sync`.
unsafe impl Send for TaskInfo where Arc<Details>: Send {}
// SAFETY: as for `Send`.
unsafe impl Sync for TaskInfo where Arc<Details>: Sync {}

// SAFETY: it stands for a shared reference to something that is `Sync`.
unsafe impl Send for Plain {}
// SAFETY: as for `Send`.
unsafe impl Sync for Plain {}

impl TaskInfo {
    /// The name given by [`TaskBuilder::name`](crate::TaskBuilder::name).
    pub fn name(&self) -> Option<&str> {
        self.details()?.name.as_deref()
    }

    /// The priority, 0 unless set. Higher is more urgent.
    #[inline]
    pub fn priority(&self) -> i32 {
        self.details().map_or(0, |details| details.priority)
    }

    /// The deadline, if the task has one.
    #[inline]
    pub fn deadline(&self) -> Option<Instant> {
        self.details()?.deadline
    }

    /// The place in the source that submitted the task.
    pub fn site(&self) -> &'static Location<'static> {
        match self.details() {
            Some(details) => details.site,
            // SAFETY: without a tag, the pointer is a `Site`.
            None => unsafe { self.0.cast().as_ref() },
        }
    }

    #[inline]
    pub(crate) fn at(site: Site) -> Self {
        Plain::from(site).into()
    }

    /// The details must have no deadline, time or attachments, which a plain info is not asked for.
    #[inline]
    pub(super) fn labelled(details: &'static Details) -> Self {
        Self(NonNull::from(details).cast().map_addr(|at| at | LABELLED))
    }

    pub(crate) fn detailed(details: Details) -> Self {
        let pointer: *mut u8 = Arc::into_raw(Arc::new(details)).cast_mut().cast();
        Self(NonNull::new(pointer.map_addr(|address| address | COUNTED)).expect("it is tagged"))
    }

    #[inline]
    pub(crate) fn details(&self) -> Option<&Details> {
        // SAFETY: with either tag it points to details, which are static or kept alive by `self`.
        self.tagged(TAGS).map(|details| unsafe { &*details })
    }

    /// Whether it owns nothing, so that it can be copied and forgotten.
    #[inline]
    pub(crate) fn is_plain(&self) -> bool {
        self.arc().is_none()
    }

    #[inline]
    pub(crate) fn plain(&self) -> Option<Plain> {
        self.is_plain().then_some(Plain(self.0))
    }

    #[inline]
    pub(super) fn is_copy_of(&self, plain: Option<Plain>) -> bool {
        Some(self.0) == plain.map(|it| it.0)
    }

    #[inline]
    pub(crate) fn attachments(&self) -> Option<&Mutex<Attachments>> {
        self.details()?.attachments.get().map(|it| &**it)
    }

    /// Keeps the alarm of a task with a deadline until [`detach`](Self::detach).
    pub(crate) fn attach(&self, alarm: Alarm) {
        let details: &Details = self.details().expect("it has a deadline");
        let attachments: &Mutex<Attachments> = details.attachments.get_or_init(Box::default);
        let _old: Option<Alarm> = attachments.lock().alarm.replace(alarm);
        // Both sides write the flag, so either this sees it or `detach` sees the alarm.
        if details.is_detached.fetch_or(false, AcqRel) {
            let _alarm: Option<Alarm> = attachments.lock().alarm.take();
        }
    }

    /// Lets go of the attachments.
    #[inline]
    pub(crate) fn detach(&self) {
        if let Some(details) = self.details().filter(|it| it.deadline.is_some()) {
            details.is_detached.swap(true, AcqRel);
        }
        if let Some(attachments) = self.attachments() {
            let taken: Attachments = std::mem::take(&mut *attachments.lock());
            drop(taken);
        }
    }

    #[inline]
    fn arc(&self) -> Option<*const Details> {
        self.tagged(COUNTED)
    }

    #[inline]
    fn tagged(&self, tags: usize) -> Option<*const Details> {
        let pointer: *const u8 = self.0.as_ptr();
        (pointer.addr() & tags != 0).then(|| pointer.map_addr(|at| at & !TAGS).cast())
    }
}

impl From<Site> for Plain {
    #[inline]
    fn from(site: Site) -> Self {
        Self(NonNull::from(site).cast())
    }
}

impl From<Plain> for TaskInfo {
    #[inline]
    fn from(plain: Plain) -> Self {
        Self(plain.0)
    }
}

impl Clone for TaskInfo {
    #[inline]
    fn clone(&self) -> Self {
        if let Some(details) = self.arc() {
            // SAFETY: the pointer came from `Arc::into_raw`, and `self` keeps the `Arc` alive.
            unsafe { Arc::increment_strong_count(details) };
        }
        Self(self.0)
    }
}

impl Drop for TaskInfo {
    #[inline]
    fn drop(&mut self) {
        if let Some(details) = self.arc() {
            // SAFETY: this gives up the count that `self` owns.
            unsafe { Arc::decrement_strong_count(details) };
        }
    }
}

impl Drop for Attachments {
    fn drop(&mut self) {
        // Contexts are user code, and the last `TaskInfo` is dropped in many places.
        for context in self.contexts.drain(..) {
            crate::unwind::contain(|| drop(context));
        }
        // The alarm may be the last owner of the task's backlog, which is user code too.
        if let Some(alarm) = self.alarm.take() {
            crate::unwind::contain(|| drop(alarm));
        }
    }
}

impl fmt::Display for TaskInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name() {
            Some(name) => write!(f, "{name:?} (submitted at {})", self.site()),
            None => write!(f, "a task (submitted at {})", self.site()),
        }
    }
}

impl fmt::Debug for TaskInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TaskInfo")
            .field("name", &self.name())
            .field("priority", &self.priority())
            .field("deadline", &self.deadline())
            .field("site", &format_args!("{}", self.site()))
            .finish()
    }
}
