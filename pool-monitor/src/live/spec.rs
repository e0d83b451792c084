//! What a settings file asks for.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::time::Duration;

use pool_core::{ConfigError, Growth, PoolBuilder, Settings, ThreadPool, WorkQueue};
use pool_queues::{LinkedQueue, SynchronousQueue};

use super::Policies;
use super::error::Fault;
use super::table::{self, Place, Table, duration, flag, number, or_word};
use crate::Alarms;

const GROWTHS: [&str; 2] = ["queue-first", "threads-first"];

/// One pool's part of the file. It has passed the checks that `build` makes.
#[derive(Clone, Debug)]
pub(super) struct Spec {
    pub(super) settings: Settings,
    pub(super) policy: String,
    pub(super) alarms: Alarms,
    pub(super) places: Places,
}

/// Where a pool's table and its keys are.
#[derive(Clone, Debug)]
pub(super) struct Places {
    pub(super) table: Place,
    pub(super) keys: Vec<(&'static str, Place)>,
}

pub(super) fn parse(text: &str, policies: &Policies) -> Result<BTreeMap<String, Spec>, Fault> {
    let mut root: Table<'_> = Table::parse(text)?;
    let pools: Table<'_> = root.table("pools")?;
    root.finish()?;
    let specs: BTreeMap<String, Spec> = (pools.tables())
        .map(|entry| entry.and_then(|(name, table)| Ok((name, Spec::of(table, policies)?))))
        .collect::<Result<_, Fault>>()?;
    match specs.is_empty() {
        true => Err(Fault::new(0, "pools", "the file has no [pools.NAME] table")),
        false => Ok(specs),
    }
}

impl Spec {
    fn of(mut table: Table<'_>, policies: &Policies) -> Result<Self, Fault> {
        let core_size: Option<usize> = table.take("core_size", number)?;
        let max_size: Option<usize> = table.take("max_size", number)?;
        let capacity: Option<Option<usize>> =
            table.take("queue_capacity", or_word("unbounded", number))?;
        let keep_alive: Option<Duration> = table.take("keep_alive", duration)?;
        let core_timeout: Option<bool> = table.take("core_timeout", flag)?;
        let growth: Option<&str> =
            table.take("growth", |it| table::choice(it, GROWTHS.into_iter()))?;
        let names = policies.keys().map(String::as_str);
        let policy: Option<&str> = table.take("policy", |it| table::choice(it, names))?;
        let mut alarm_table: Table<'_> = table.table("alarms")?;
        let alarms: Alarms = alarms(&mut alarm_table)?;
        let places: Places = Places {
            table: table.place.clone(),
            keys: [table.finish()?, alarm_table.finish()?].concat(),
        };

        let missing = |key: &'static str| places.blame(&ConfigError::new(key, "is missing"));
        let core_size: usize = core_size.ok_or_else(|| missing("core_size"))?;
        let mut builder: PoolBuilder = empty(capacity.ok_or_else(|| missing("queue_capacity"))?)
            .core_size(core_size)
            .core_timeout(core_timeout.unwrap_or_default());
        if let Some(max_size) = max_size {
            builder = builder.max_size(max_size);
        }
        if let Some(keep_alive) = keep_alive {
            builder = builder.keep_alive(keep_alive);
        }
        if growth == Some(GROWTHS[1]) {
            builder = builder.growth(Growth::ThreadsFirst);
        }
        // A pool with no task has no thread, so building one is the way to its defaults and checks.
        let checked = alarms.check().and_then(|()| builder.build());
        Ok(Self {
            settings: checked.map_err(|error| places.blame(&error))?.settings(),
            policy: policy.unwrap_or("abort").to_owned(),
            alarms,
            places,
        })
    }

    /// A builder with this queue, which `configure` has seen, and then these sizes.
    pub(super) fn builder(
        &self,
        configure: impl FnOnce(PoolBuilder) -> PoolBuilder,
    ) -> PoolBuilder {
        let settings: &Settings = &self.settings;
        configure(empty(settings.queue_capacity))
            .core_size(settings.core_size)
            .max_size(settings.max_size)
            .keep_alive(settings.keep_alive)
            .core_timeout(settings.core_timeout)
            .growth(settings.growth)
    }

    pub(super) fn tune(&self, pool: &ThreadPool) -> Result<(), Fault> {
        (pool.tune(|settings| *settings = self.settings)).map_err(|it| self.places.blame(&it))
    }

    /// Every key, with its value as the file would have it.
    pub(super) fn values(&self) -> [(&'static str, String); 14] {
        let (settings, alarms): (&Settings, &Alarms) = (&self.settings, &self.alarms);
        let time = |time: Duration| format!("\"{}\"", humantime::format_duration(time));
        let growth: &str = GROWTHS[usize::from(settings.growth == Growth::ThreadsFirst)];
        [
            ("core_size", settings.core_size.to_string()),
            ("max_size", settings.max_size.to_string()),
            (
                "queue_capacity",
                shown(settings.queue_capacity, "unbounded"),
            ),
            ("keep_alive", time(settings.keep_alive)),
            ("core_timeout", settings.core_timeout.to_string()),
            ("growth", format!("{growth:?}")),
            ("policy", format!("{:?}", self.policy)),
            (
                "alarms.stuck_after",
                shown(alarms.stuck_after.map(time), "off"),
            ),
            ("alarms.cancel_stuck", alarms.cancel_stuck.to_string()),
            ("alarms.busy_percent", shown(alarms.busy_percent, "off")),
            ("alarms.queue_percent", shown(alarms.queue_percent, "off")),
            ("alarms.rejections", shown(alarms.rejections, "off")),
            ("alarms.silence", time(alarms.silence)),
            ("alarms.muted", alarms.muted.to_string()),
        ]
    }
}

impl Places {
    /// Puts `error` at its key, or at the table if the key is not in the file.
    pub(super) fn blame(&self, error: &ConfigError) -> Fault {
        let setting: &str = error.setting();
        let place: Place = match self.keys.iter().find(|(key, _)| *key == setting) {
            Some((_, place)) => place.clone(),
            None => self.table.child(setting, self.table.offset),
        };
        let message: String = error.to_string();
        let problem: &str = message.split_once(": ").map_or(&message, |(_, it)| it);
        place.fault(problem.replace("Growth::ThreadsFirst", "growth = \"threads-first\""))
    }
}

fn alarms(table: &mut Table<'_>) -> Result<Alarms, Fault> {
    let default: Alarms = Alarms::default();
    let count = || or_word("off", number);
    Ok(Alarms {
        stuck_after: (table.take("stuck_after", or_word("off", duration))?)
            .unwrap_or(default.stuck_after),
        cancel_stuck: (table.take("cancel_stuck", flag)?).unwrap_or(default.cancel_stuck),
        busy_percent: (table.take("busy_percent", count())?).unwrap_or(default.busy_percent),
        queue_percent: (table.take("queue_percent", count())?).unwrap_or(default.queue_percent),
        rejections: (table.take("rejections", count())?).unwrap_or(default.rejections),
        silence: table.take("silence", duration)?.unwrap_or(default.silence),
        muted: table.take("muted", flag)?.unwrap_or(default.muted),
    })
}

/// A builder that has only its queue, and a name so that it uses up no `pool-N`.
fn empty(capacity: Option<usize>) -> PoolBuilder {
    let queue: Box<dyn WorkQueue> = match capacity {
        None => Box::new(LinkedQueue::unbounded()),
        Some(0) => Box::new(SynchronousQueue::new()),
        Some(capacity) => Box::new(LinkedQueue::bounded(capacity)),
    };
    ThreadPool::builder(queue).name("trial")
}

fn shown(value: Option<impl Display>, absent: &str) -> String {
    value.map_or_else(|| format!("{absent:?}"), |value| value.to_string())
}
