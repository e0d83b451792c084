//! What a submitter has said about a task, and how that becomes its [`TaskInfo`].

use std::borrow::Cow;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use super::info::{Attachments, Details, Site};
use super::{TaskInfo, label};
use crate::engine::{Alarm, Engine, Luggage};
use crate::sync::{self, Mutex};

#[derive(Clone)]
pub(crate) struct Options {
    site: Site,
    pub(super) name: Option<Cow<'static, str>>,
    pub(super) priority: i32,
    pub(super) deadline: Option<Instant>,
    /// How long the task is held back on purpose, which is no part of its wait for a worker.
    pub(crate) delay: Duration,
}

impl Options {
    #[inline]
    pub(super) fn at(site: Site) -> Self {
        Self {
            site,
            name: None,
            priority: 0,
            deadline: None,
            delay: Duration::ZERO,
        }
    }

    /// Also asks the pool's hooks what the task should carry.
    #[inline(always)]
    pub(super) fn into_info(self, engine: &Engine) -> TaskInfo {
        match self.plain_info() {
            Some(info) if !engine.hooks.watch_submits() => info,
            plain => self.into_laden_info(engine, plain),
        }
    }

    #[inline]
    fn into_laden_info(self, engine: &Engine, plain: Option<TaskInfo>) -> TaskInfo {
        let luggage: Luggage = engine.hooks.on_submit(engine);
        match plain {
            Some(info) if !luggage.is_timed && luggage.contexts.is_empty() => info,
            _ => self.into_details(engine, luggage),
        }
    }

    /// The info, if it needs no allocation.
    #[inline(always)]
    fn plain_info(&self) -> Option<TaskInfo> {
        let name: Option<&'static str> = match self.name {
            _ if self.deadline.is_some() => return None,
            None if self.priority == 0 => return Some(TaskInfo::at(self.site)),
            None => None,
            Some(Cow::Borrowed(name)) => Some(name),
            Some(Cow::Owned(_)) => return None,
        };
        label::find(self.site, name, self.priority).map(TaskInfo::labelled)
    }

    fn into_details(self, engine: &Engine, Luggage { is_timed, contexts }: Luggage) -> TaskInfo {
        let submitted: Option<Instant> = is_timed.then(sync::now);
        let alarm: Option<Alarm> = None;
        TaskInfo::detailed(Details {
            site: self.site,
            name: self.name,
            priority: self.priority,
            deadline: self.deadline,
            submitted: submitted.and_then(|now| now.checked_add(self.delay)),
            is_passed_over: !is_timed && engine.hooks.wants_times(),
            is_detached: false.into(),
            attachments: match contexts.is_empty() {
                true => OnceLock::new(),
                false => Box::new(Mutex::new(Attachments { contexts, alarm })).into(),
            },
        })
    }
}

impl Engine {
    /// The info of a task with no options.
    #[inline(always)]
    pub(crate) fn describe(&self, site: Site) -> TaskInfo {
        match self.hooks.watch_submits() {
            true => self.describe_for_hooks(site),
            false => TaskInfo::at(site),
        }
    }

    #[inline(never)]
    fn describe_for_hooks(&self, site: Site) -> TaskInfo {
        Options::at(site).into_info(self)
    }
}
