use pool_executors::{JoinError, Lanes, fixed};
use pool_testkit::{Latch, eventually};

use crate::support::{Gate, Log, start};

#[test]
fn the_only_worker_runs_a_joined_task_that_is_next_in_its_lane() {
    let _test = start();
    let (pool, log) = (fixed(1).unwrap(), Log::new());
    let (lanes, record) = (Lanes::new(&pool), log.clone());
    let parent = pool.submit(move || {
        lanes.execute(2, record.task("unrelated")).unwrap();
        let joined = ["first", "second"].map(|name| lanes.submit(1, record.task(name)).unwrap());
        lanes.execute(1, record.task("third")).unwrap();
        joined.into_iter().for_each(|task| task.join().unwrap());
        record.push("parent");
    });
    parent.unwrap().join().unwrap();
    pool.wait_idle();
    assert_eq!(
        log.entries(),
        ["first", "second", "parent", "unrelated", "third"]
    );
}

#[test]
fn the_only_worker_gets_an_error_rather_than_overtake() {
    let _test = start();
    let (pool, log) = (fixed(1).unwrap(), Log::new());
    let (lanes, record) = (Lanes::new(&pool), log.clone());
    let parent = pool.submit(move || {
        lanes.execute(1, record.task(1)).unwrap();
        lanes
            .task(1)
            .name("later")
            .submit(record.task(2))
            .unwrap()
            .join()
    });
    let error = parent.unwrap().join().unwrap().unwrap_err();
    assert!(matches!(error, JoinError::Deadlock(_)) && error.to_string().contains("later"));
    pool.wait_idle();
    assert_eq!(log.entries(), [1, 2]);
}

#[test]
fn joining_a_later_task_of_ones_own_lane_names_both() {
    let _test = start();
    let pool = fixed(4).unwrap();
    let lanes = Lanes::new(&pool);
    let own = lanes.clone();
    let outer = lanes.task(1).name("outer");
    let outer = outer.submit(move || own.task(1).name("inner").submit(|| ()).unwrap().join());
    let message = outer.unwrap().join().unwrap().unwrap_err().to_string();
    assert!(
        ["cycle", "outer", "inner"]
            .iter()
            .all(|word| message.contains(word)),
        "{message}"
    );
}

#[test]
fn two_lanes_that_join_each_other_get_an_error() {
    let _test = start();
    let (pool, meeting) = (fixed(4).unwrap(), Latch::new(2));
    let lanes = Lanes::new(&pool);
    let tasks = [0, 1].map(|key| {
        let (other, meeting) = (lanes.clone(), meeting.clone());
        let join = move || {
            meeting.count_down();
            meeting.wait();
            other.submit(1 - key, || ()).unwrap().join()
        };
        lanes.submit(key, join).unwrap()
    });
    let outcomes = tasks.map(|task| task.join().unwrap());
    assert!(
        outcomes
            .iter()
            .any(|it| matches!(it, Err(JoinError::Deadlock(_))))
    );
}

#[test]
fn a_worker_waits_behind_a_running_lane() {
    let _test = start();
    let (pool, log) = (fixed(2).unwrap(), Log::new());
    let lanes = Lanes::new(&pool);
    let gate = Gate::new(|task| lanes.execute(1, task).unwrap());
    lanes.execute(1, log.task(1)).unwrap();
    let (other, second) = (lanes.clone(), log.task(2));
    let joiner = pool
        .submit(move || other.submit(1, second).unwrap().join())
        .unwrap();
    eventually(|| lanes.pending() == 2);
    assert!(log.entries().is_empty());
    drop(gate);
    joiner.join().unwrap().unwrap();
    assert_eq!(log.entries(), [1, 2]);
}

#[test]
fn many_workers_joining_one_lane_never_hang_or_overlap() {
    let _test = start();
    let (pool, log) = (fixed(3).unwrap(), Log::new());
    let lanes = Lanes::new(&pool);
    for parent in 0..6 {
        let (lanes, log) = (lanes.clone(), log.clone());
        let submit_and_join = move || {
            for step in 0..300 {
                let record = log.task((parent, step));
                let joined = lanes
                    .submit((), move || (record(), record()))
                    .unwrap()
                    .join();
                assert!(matches!(joined, Ok(_) | Err(JoinError::Deadlock(_))));
            }
        };
        pool.execute(submit_and_join).unwrap();
    }
    pool.wait_idle();
    let mut entries = log.entries();
    assert!(entries.chunks(2).all(|pair| pair[0] == pair[1]));
    entries.sort_by_key(|entry| entry.0);
    assert!(entries.is_sorted());
    assert_eq!((entries.len(), pool.stats().panicked), (3600, 0));
}
