//! What Linux can tell about a pool's threads.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::{fs, thread};

use pool_executors::*;
use pool_testkit::{eventually, watchdog};

use crate::support::*;

/// The context switches so far of each thread that has the pool's name.
fn switches(pool: &PoolHandle) -> BTreeMap<OsString, u64> {
    let prefix = format!("Name:\t{}-", pool.name());
    let threads = fs::read_dir("/proc/self/task").unwrap().flatten();
    let count = |thread: fs::DirEntry| {
        let status = fs::read_to_string(thread.path().join("status")).ok()?;
        let counts = status
            .lines()
            .filter_map(|it| it.split_once("ctxt_switches:\t"));
        let total = counts.map(|(_, count)| count.parse::<u64>().unwrap()).sum();
        status
            .starts_with(&prefix)
            .then(|| (thread.file_name(), total))
    };
    threads.filter_map(count).collect()
}

/// Waits for half a second in which none of at least `threads` threads runs.
fn stillness(pool: &PoolHandle, threads: usize) -> BTreeMap<OsString, u64> {
    pool.wait_idle();
    // On a busy machine the workers take a while to get from idle to asleep.
    for _ in 0..20 {
        let before = switches(pool);
        thread::sleep(500 * MS);
        if before.len() >= threads && switches(pool) == before {
            assert!(before.values().any(|&count| count > 0));
            return before;
        }
    }
    panic!("the idle pool keeps waking: {:?}", switches(pool));
}

#[test]
fn an_idle_pool_makes_no_wake_ups() {
    let _watchdog = watchdog();
    // Core workers have nothing to time out from, however short the keep-alive.
    let builders = [
        builders::fixed(16).name("idle1").keep_alive(MS),
        builders::cached().name("idle2").keep_alive(HOUR),
        builders::cached()
            .name("idle3")
            .core_size(16)
            .keep_alive(MS),
    ];
    thread::scope(|scope| {
        for builder in builders {
            scope.spawn(|| {
                let pool = builder.build().unwrap();
                Gate::hold(&pool, 16).open();
                // This starts the timer's thread, which must be still too.
                pool.task().timeout(HOUR).execute(|| {}).unwrap();
                stillness(&pool, 17);
            });
        }
    });
}

#[test]
fn a_trickle_of_tasks_wakes_one_worker_and_lets_the_others_sleep() {
    let _watchdog = watchdog();
    let pool = builders::fixed(16).name("trickle").build().unwrap();
    pool.prestart(16).unwrap();
    let before = stillness(&pool, 16);
    for _ in 0..100 {
        pool.execute(|| {}).unwrap();
        pool.wait_idle();
    }
    let after = stillness(&pool, 16);
    assert_eq!(
        before
            .iter()
            .filter(|&(id, count)| after[id] != *count)
            .count(),
        1
    );
}

#[test]
fn a_terminated_pool_has_no_threads() {
    let _watchdog = watchdog();
    let pool = builders::cached().name("gone").build().unwrap();
    pool.task().timeout(HOUR).execute(|| {}).unwrap();
    let gate = Gate::hold(&pool, 8);
    eventually(|| switches(&pool).len() >= 9);
    gate.open();
    finish(&pool);
    // The kernel unlists a thread a moment after it can be joined.
    eventually(|| switches(&pool).is_empty());
}

#[test]
fn on_one_cpu_the_default_is_one_worker_and_can_be_overridden() {
    let _watchdog = watchdog();
    let on_one_cpu = || {
        // SAFETY: a zeroed set is valid, and its size is passed. This binds the calling thread only.
        let status = unsafe {
            let mut cpus: libc::cpu_set_t = std::mem::zeroed();
            libc::CPU_SET(libc::sched_getcpu() as usize, &mut cpus);
            libc::sched_setaffinity(0, size_of_val(&cpus), &cpus)
        };
        assert_eq!(status, 0);
        let overridden = builders::cpu_bound().core_size(3).build();
        for (pool, workers) in [(cpu_bound(), 1), (io_bound(0.0), 1), (overridden, 3)] {
            let pool = pool.unwrap();
            let _gate = Gate::hold(&pool, workers);
            assert_eq!(
                (pool.stats().core_size, pool.stats().max_size),
                (workers, workers)
            );
        }
    };
    thread::spawn(on_one_cpu).join().unwrap();
}
