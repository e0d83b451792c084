//! A delayed or periodic task meets one fate, whatever races with its time coming.

use std::convert::Infallible;
use std::sync::Arc;

use pool_executors::{Every, JoinError, Scheduler, Task, TaskHandle, ThreadPool};

use super::shutdown::{graceful, is_accepted};
use crate::tools::*;

models! {
    schedule_against_the_clock: 3,
    schedule_against_a_tick: 3,
    schedule_against_shutdown: 2,
    schedule_against_shutdown_now: 2,
    due_task_against_cancel: 3,
    due_task_against_shutdown: 2,
    due_task_against_shutdown_now: 2,
    cancel_against_shutdown: 2,
    series_against_cancel: 3,
    series_against_shutdown: 2,
    series_against_shutdown_now: 2,
}

/// A pool whose worker and timer are both asleep, with a job due in one tick.
struct Scene<T> {
    pool: Arc<ThreadPool>,
    scheduler: Scheduler,
    handle: TaskHandle<T>,
    probe: Probe,
}

fn schedule_against_the_clock() {
    let (pool, probe) = (asleep(fixed(1), 1), Probe::default());
    let scheduler: Scheduler = Scheduler::new(&pool);
    scheduler.after(TICK).execute(probe.task()).unwrap();
    probe.assert(false, 0);
    advance(TICK);
    conclude();
    probe.assert(true, 1);
}

fn schedule_against_a_tick() {
    let (scene, later): (Scene<()>, Probe) = (once(), Probe::default());
    advance(TICK);
    scene.scheduler.after(TICK).execute(later.task()).unwrap();
    conclude();
    scene.probe.assert(true, 1);
    later.assert(false, 0);
    advance(TICK);
    settle();
    later.assert(true, 1);
}

fn schedule_against_shutdown() {
    assert_ne!(race(graceful), Some(false));
}

fn schedule_against_shutdown_now() {
    race(ThreadPool::shutdown_now);
}

fn due_task_against_cancel() {
    let scene: Scene<()> = once();
    advance(TICK);
    let is_cancelled: bool = both_ways("cancelled", scene.handle.cancel());
    conclude();
    assert_eq!(scene.handle.join().is_err(), is_cancelled);
    (scene.probe).assert(both_ways("started", scene.probe.runs.get() > 0), 1);
    assert_eq!(scene.scheduler.pending(), 0);
}

fn due_task_against_shutdown() {
    let scene: Scene<()> = once();
    advance(TICK);
    scene.pool.shutdown();
    assert_ends(&scene.pool);
    scene.probe.assert(true, 1);
}

fn due_task_against_shutdown_now() {
    let scene: Scene<()> = once();
    advance(TICK);
    assert!(scene.pool.shutdown_now().is_empty());
    assert_ends(&scene.pool);
    (scene.probe).assert(both_ways("ran", scene.handle.join().is_ok()), 1);
}

fn cancel_against_shutdown() {
    let scene: Scene<()> = once();
    let other = beside(&scene.handle.canceller(), |it| it.cancel());
    scene.pool.shutdown();
    assert!(other.outcome());
    assert_ends(&scene.pool);
    scene.probe.assert(false, 1);
}

fn series_against_cancel() {
    let mut scene: Scene<Infallible> = series();
    advance(TICK);
    assert!(scene.handle.cancel());
    scene.handle.wait_for_exit().unwrap();
    assert_eq!(scene.probe.drops.get(), 1);
    conclude();
    both_ways("ran", scene.probe.runs.get() > 0);
    assert_eq!(scene.scheduler.pending(), 0);
}

fn series_against_shutdown() {
    end_series(graceful);
}

fn series_against_shutdown_now() {
    end_series(ThreadPool::shutdown_now);
}

/// Says whether the task ran, if it was accepted.
fn race(stop: fn(&ThreadPool) -> Vec<Task>) -> Option<bool> {
    let (pool, probe) = (asleep(fixed(1), 1), Probe::default());
    let scheduler: Scheduler = Scheduler::new(&pool);
    let other = beside(&pool, move |pool| stop(&pool).len());
    let handle = scheduler.after(TICK).submit(probe.task());
    other.outcome();
    advance(TICK);
    assert_ends(&pool);
    let mut has_run: bool = false;
    let is_accepted: bool = is_accepted(handle.map(|handle| has_run = handle.join().is_ok()));
    probe.assert(has_run, 1);
    is_accepted.then_some(has_run)
}

fn end_series(stop: fn(&ThreadPool) -> Vec<Task>) {
    let scene: Scene<Infallible> = series();
    advance(TICK);
    assert!(stop(&scene.pool).is_empty());
    assert_ends(&scene.pool);
    assert!(matches!(scene.handle.join(), Err(JoinError::ShutDown)));
    (scene.probe).assert(both_ways("ran", scene.probe.runs.get() > 0), 1);
}

fn once() -> Scene<()> {
    scene(|scheduler, probe| scheduler.after(TICK).submit(probe.task()).unwrap())
}

fn series() -> Scene<Infallible> {
    scene(|scheduler, probe| {
        let (runs, capture): (Count, OnDrop) = (probe.runs.clone(), probe.drops.on_drop());
        let run = move || _ = (runs.raise(), &capture);
        let every: Every = Every::fixed_rate(TICK).unwrap();
        scheduler.after(TICK).repeat(every, run).unwrap()
    })
}

fn scene<T>(schedule: impl FnOnce(&Scheduler, &Probe) -> TaskHandle<T>) -> Scene<T> {
    let (pool, probe) = (asleep(fixed(1), 1), Probe::default());
    let scheduler: Scheduler = Scheduler::new(&pool);
    Scene {
        handle: prepare(|| schedule(&scheduler, &probe)),
        pool,
        scheduler,
        probe,
    }
}
