//! Literal names and small priorities, which tasks share through a table of 512 places.

use std::cmp::Reverse;
use std::panic::Location;
use std::sync::{Arc, Mutex};
use std::thread;

use pool_executors::queues::{LinkedQueue, PriorityQueue};
use pool_executors::*;
use pool_testkit::{Probe, watchdog};

use crate::{hold, stuck};

/// Its slices are static names, many of which start at one address or have one length.
const TEXT: &str = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

/// A name, a priority and a line.
type Label = (Option<String>, i32, u32);

fn read(info: &TaskInfo) -> Label {
    let name = info.name().map(String::from);
    (name, info.priority(), info.site().line())
}

/// Several times as many as the table holds. Neighbours differ in only one respect.
fn options() -> impl Iterator<Item = (Option<&'static str>, i32)> {
    let names = (0..TEXT.len()).flat_map(|from| (from..TEXT.len()).map(move |to| &TEXT[from..to]));
    let priorities = (-102..=102).chain([i32::MIN, i32::MAX]);
    (priorities.clone().map(|priority| (None, priority)))
        .chain(priorities.map(|priority| (Some(""), priority)))
        .chain(names.map(|name| (Some(name), 0)))
        .step_by(if cfg!(miri) { 9 } else { 1 })
}

#[track_caller]
fn describe<'a>(
    pool: &'a PoolHandle,
    (name, priority): (Option<&'static str>, i32),
) -> (TaskBuilder<'a>, Label) {
    let mut task = pool.task().priority(priority);
    if let Some(name) = name {
        task = task.name(name);
    }
    let line = Location::caller().line();
    (task, (name.map(String::from), priority, line))
}

/// Queues each of the options from two sites, in runs long enough to open a window.
fn queue_all(pool: &PoolHandle, probe: &Probe) -> Vec<Label> {
    let mut labels = Vec::new();
    for option in options() {
        let first = describe(pool, option);
        let second = describe(pool, option);
        for (task, label) in [&first, &first, &first, &second] {
            task.clone().execute(probe.task()).unwrap();
            labels.push(label.clone());
        }
    }
    labels
}

#[derive(Clone, Default)]
struct Record(Arc<Mutex<Vec<Label>>>);

impl Hooks for Record {
    fn before(&self, task: &TaskInfo) {
        self.0.lock().unwrap().push(read(task));
    }
}

#[test]
fn each_task_runs_under_its_own_label_when_there_are_more_than_the_table_holds() {
    let _watch = watchdog();
    for (builder, sorts) in [
        (ThreadPool::builder(LinkedQueue::unbounded()), false),
        (ThreadPool::builder(PriorityQueue::unbounded()), true),
    ] {
        let (record, probe) = (Record::default(), Probe::new());
        let (pool, gate) = hold(builder.hooks(record.clone()));
        let mut labels = queue_all(&pool, &probe);
        gate.count_down();
        drop(pool);
        if sorts {
            labels.sort_by_key(|label| Reverse(label.1));
        }
        assert_eq!(record.0.lock().unwrap()[1..], labels);
        assert_eq!(probe.counts(), (labels.len(), labels.len()));
    }
}

#[test]
fn tasks_that_are_handed_back_keep_their_labels_after_the_pool_has_gone() {
    let _watch = watchdog();
    let ((pool, gate), probe) = (stuck(), Probe::new());
    let labels = queue_all(&pool, &probe);
    let unrun = pool.shutdown_now();
    gate.count_down();
    drop(pool);
    let infos = Vec::from_iter(unrun.into_iter().map(|task| task.info().clone()));
    assert_eq!(probe.counts(), (0, labels.len()));
    assert_eq!(Vec::from_iter(infos.iter().map(read)), labels);
}

#[test]
fn threads_that_race_for_places_get_their_own_labels_and_can_cancel_by_them() {
    let _watch = watchdog();
    let (pool, gate) = hold(ThreadPool::builder(PriorityQueue::unbounded()));
    let probe = Probe::new();
    let submit_all = || {
        Vec::from_iter(options().map(|option| {
            let (task, label) = describe(&pool, option);
            (task.submit(probe.task()).unwrap(), label)
        }))
    };
    let batches = thread::scope(|threads| {
        let submitters = [(); 3].map(|()| threads.spawn(submit_all));
        submitters.map(|it| it.join().unwrap())
    });
    let cancelled = batches.iter().flatten().filter(|it| it.0.cancel()).count();
    let queued = pool.stats().queued;
    gate.count_down();
    assert_eq!((cancelled, queued), (3 * options().count(), 0));
    assert_eq!(probe.counts(), (0, cancelled));
    for (handle, label) in batches.iter().flatten() {
        assert_eq!(&read(handle.info()), label);
    }
}
