//! Bringing running pools into line with a settings file, all of them or none.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::RwLock;
use pool_core::{PoolBuilder, PoolHandle, ThreadPool};

use super::error::Fault;
use super::spec::{self, Spec};
use super::table::Place;
use super::{Change, Configure, Policies};
use crate::Monitor;

/// Apart from the pools, so that looking one up never waits for a reload.
pub(super) type Handles = Arc<RwLock<BTreeMap<String, PoolHandle>>>;

pub(super) struct Fleet {
    pub(super) monitor: Monitor,
    pub(super) policies: Policies,
    pub(super) configure: Configure,
    pub(super) handles: Handles,
    pub(super) pools: BTreeMap<String, (ThreadPool, Spec)>,
}

type Specs = BTreeMap<String, Spec>;

impl Fleet {
    pub(super) fn apply(&mut self, text: &str) -> Result<Vec<Change>, Fault> {
        let specs: Specs = spec::parse(text, &self.policies)?;
        self.check_whole(&specs, text.trim_end().len())?;
        let mut added: BTreeMap<String, ThreadPool> = BTreeMap::new();
        for (name, spec) in &specs {
            match self.pools.get(name) {
                // On a stand-in first, so that no real pool changes only to change back.
                Some((_, old)) => {
                    let trial = old.builder(|builder| builder).build();
                    spec.tune(&trial.map_err(|error| spec.places.blame(&error))?)?;
                }
                None => drop(added.insert(name.clone(), self.start(name, spec)?)),
            }
        }
        self.tune_all(&specs)?;

        let mut changes: Vec<Change> = Vec::new();
        for (name, spec) in specs {
            let (pool, old): (ThreadPool, Option<Spec>) = match self.pools.remove(&name) {
                Some((pool, old)) => (pool, Some(old)),
                None => (added.remove(&name).expect("it was started above"), None),
            };
            if old.as_ref().is_none_or(|old| old.policy != spec.policy) {
                pool.set_policy(Arc::clone(&self.policies[&spec.policy]));
            }
            if let Some(watched) = self.monitor.pool(&name) {
                (watched.set_alarms(spec.alarms)).expect("parsing checked them");
            }
            changes.extend(differences(&name, old.as_ref(), &spec));
            self.handles.write().insert(name.clone(), pool.handle());
            self.pools.insert(name, (pool, spec));
        }
        Ok(changes)
    }

    /// A file that was cut at the end of a line is valid TOML, and would reset what came after.
    fn check_whole(&self, specs: &Specs, end: usize) -> Result<(), Fault> {
        let mut last: Option<(&Place, &Spec)> = None;
        for (name, (_, old)) in &self.pools {
            let Some(new) = specs.get(name) else {
                let problem: &str =
                    "is missing, and a pool cannot be removed while the program runs";
                return Err(Fault::new(end, &old.places.table.key, problem));
            };
            let places = old.places.keys.iter().map(|(_, place)| (place, new));
            last = places.chain(last).max_by_key(|(place, _)| place.offset);
        }
        match last {
            Some((last, new)) if !new.places.keys.iter().any(|(_, it)| it.key == last.key) => {
                let problem: &str = "was the last key and is gone, so the file may be half-written; \
                                     to go back to a default, write it out";
                Err(Fault::new(end, &last.key, problem))
            }
            _ => Ok(()),
        }
    }

    fn start(&self, name: &str, spec: &Spec) -> Result<ThreadPool, Fault> {
        let builder: PoolBuilder = spec.builder(|builder| (self.configure)(name, builder));
        (self.monitor.watch(builder.name(name))).map_err(|error| spec.places.blame(&error))
    }

    /// It fails only for what `configure` added, such as a promise of order.
    fn tune_all(&self, specs: &Specs) -> Result<(), Fault> {
        let tuned = (self.pools.iter()).try_for_each(|(name, (pool, _))| specs[name].tune(pool));
        tuned.inspect_err(|_| {
            self.pools
                .values()
                .for_each(|(pool, old)| drop(old.tune(pool)))
        })
    }
}

fn differences(pool: &str, old: Option<&Spec>, new: &Spec) -> Vec<Change> {
    let mut olds = old.map(Spec::values).into_iter().flatten();
    let changes = new.values().into_iter().map(|(key, new)| Change {
        pool: pool.to_owned(),
        key,
        old: olds.next().map(|(_, old)| old),
        new,
    });
    (changes.filter(|it| it.old.as_ref() != Some(&it.new))).collect()
}
