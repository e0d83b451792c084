use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::Duration;

use pool_executors::{JoinError, Lanes, Reason, builders, cancel, fixed};
use pool_testkit::{Latch, Probe, eventually};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::support::{Gate, HOUR, Log, NoThreads, every_pool, start};

/// A task that moves its key's counter from `step` to the next, and panics if it is out of turn.
fn in_turn(counter: &Arc<AtomicUsize>, step: usize) -> impl FnOnce() + Send + use<> {
    let counter = Arc::clone(counter);
    move || {
        assert_eq!(counter.swap(usize::MAX, SeqCst), step);
        counter.store(step + 1, SeqCst);
    }
}

#[test]
fn each_key_runs_in_order_with_every_queue_and_policy_under_saturation() {
    let _test = start();
    for builder in every_pool() {
        let pool = builder.build().unwrap();
        let lanes = Lanes::bounded(&pool, 8, 20).unwrap();
        let counters: [Arc<AtomicUsize>; 6] = Default::default();
        thread::scope(|scope| {
            for keys in [0..3, 3..6] {
                scope.spawn(|| {
                    for (step, key) in
                        (0..150).flat_map(move |step| keys.clone().map(move |key| (step, key)))
                    {
                        lanes.execute(key, in_turn(&counters[key], step)).unwrap();
                    }
                });
            }
            (0..300).for_each(|_| _ = pool.execute(|| ()));
        });
        pool.wait_idle();
        assert_eq!(counters.map(|counter| counter.load(SeqCst)), [150; 6]);
        assert_eq!((pool.stats().panicked, lanes.active_keys()), (0, 0));
    }
}

#[test]
fn different_keys_run_side_by_side() {
    let _test = start();
    for builder in [builders::fixed(4), builders::cached()] {
        let pool = builder.build().unwrap();
        let lanes = Lanes::new(&pool);
        for _ in 0..200 {
            let meeting = Latch::new(4);
            for (key, meeting) in (0..4).map(|key| (key, meeting.clone())) {
                let meet = move || {
                    meeting.count_down();
                    meeting.wait();
                };
                lanes.execute(key, meet).unwrap();
            }
            pool.wait_idle();
            assert!(meeting.is_open());
        }
    }
}

#[test]
fn a_slow_key_holds_up_no_other_even_with_the_same_hash() {
    #[derive(PartialEq, Eq)]
    struct Colliding(u32);
    impl Hash for Colliding {
        fn hash<H: Hasher>(&self, _: &mut H) {}
    }
    let _test = start();
    let pool = fixed(2).unwrap();
    let lanes = Lanes::new(&pool);
    let gate = Gate::new(|task| lanes.execute(Colliding(0), task).unwrap());
    let behind = lanes.submit(Colliding(0), || ()).unwrap();
    let others: Vec<_> = (1..200)
        .map(|key| lanes.submit(Colliding(key), move || key).unwrap())
        .collect();
    assert!(
        others
            .into_iter()
            .map(|task| task.join().unwrap())
            .eq(1..200)
    );
    assert!(!behind.is_done());
    drop(gate);
    behind.join().unwrap();
}

#[test]
fn a_hot_key_takes_turns_with_other_keys_and_with_the_pool() {
    let _test = start();
    let (pool, log) = (fixed(1).unwrap(), Log::new());
    let lanes = Lanes::new(&pool);
    let gate = Gate::new(|task| lanes.execute("hot", task).unwrap());
    (0..1000).for_each(|_| lanes.execute("hot", log.task("hot")).unwrap());
    lanes.execute("cold", log.task("cold")).unwrap();
    pool.execute(log.task("plain")).unwrap();
    drop(gate);
    pool.wait_idle();
    let first = &log.entries()[..4];
    assert!(
        first.contains(&"cold") && first.contains(&"plain"),
        "{first:?}"
    );
}

#[test]
fn priority_orders_lanes_and_never_a_lane() {
    let _test = start();
    let (pool, log) = (fixed(1).unwrap(), Log::new());
    let (lanes, gate) = (Lanes::new(&pool), Gate::on(&pool));
    for (key, priority) in [('a', -1), ('b', 0), ('b', 9), ('c', 5)] {
        lanes
            .task(key)
            .priority(priority)
            .execute(log.task(priority))
            .unwrap();
    }
    drop(gate);
    pool.wait_idle();
    assert_eq!(log.entries(), [5, 0, 9, -1]);
}

#[test]
fn a_panic_is_reported_and_the_lane_goes_on() {
    let _test = start();
    let log = Log::<(String, bool)>::new();
    let pool = builders::fixed(2).hooks(log.clone()).build().unwrap();
    let lanes = Lanes::new(&pool);
    lanes.task(1).name("a").execute(|| panic!("boom")).unwrap();
    let failed = lanes.task(1).name("b").submit(|| panic!("boom")).unwrap();
    let last = lanes.task(1).name("c").submit(|| 3).unwrap();
    assert_eq!(last.info().site().file(), file!());
    assert_eq!(last.join().unwrap(), 3);
    assert!(matches!(failed.join(), Err(JoinError::Panicked(_))));
    let expected =
        [("a", true), ("b", true), ("c", false)].map(|(name, bad)| (name.to_owned(), bad));
    assert_eq!(log.entries(), expected);
    assert_eq!((pool.stats().completed, pool.stats().panicked), (3, 2));
}

#[test]
fn a_cancelled_task_keeps_its_lane_until_its_body_ends() {
    let _test = start();
    let pool = fixed(2).unwrap();
    let lanes = Lanes::new(&pool);
    let (gate, running) = Gate::with_result(|task| lanes.submit(1, task).unwrap());
    let next = lanes.submit(1, cancel::is_requested).unwrap();
    assert!(running.cancel());
    lanes.submit(2, || ()).unwrap().join().unwrap();
    assert!(!next.is_done());
    drop(gate);
    assert!(!next.join().unwrap());
}

#[test]
fn an_expired_task_gives_up_its_place_while_the_lane_is_stuck() {
    let _test = start();
    let (pool, probe) = (fixed(1).unwrap(), Probe::new());
    let lanes = Lanes::new(&pool);
    let _gate = Gate::new(|task| lanes.execute(1, task).unwrap());
    for limit in [Duration::ZERO, Duration::from_millis(5)] {
        lanes.task(2).timeout(limit).execute(probe.task()).unwrap();
        let task = lanes.task(1).timeout(limit).submit(probe.task()).unwrap();
        assert!(matches!(task.join(), Err(JoinError::Expired)));
    }
    eventually(|| probe.counts() == (0, 4));
    assert_eq!((lanes.pending(), lanes.active_keys()), (0, 1));
    assert!(lanes.task(1).timeout(HOUR).submit(|| ()).unwrap().cancel());
}

#[test]
fn a_key_may_use_the_lanes_and_panic_as_it_is_dropped() {
    struct Key(u8, Option<Lanes<Key>>);
    impl Hash for Key {
        fn hash<H: Hasher>(&self, hasher: &mut H) {
            self.0.hash(hasher);
        }
    }
    impl PartialEq for Key {
        fn eq(&self, other: &Self) -> bool {
            self.0 == other.0
        }
    }
    impl Eq for Key {}
    impl Drop for Key {
        fn drop(&mut self) {
            if let Some(lanes) = &self.1 {
                panic!("{} are pending", lanes.pending());
            }
        }
    }
    let _test = start();
    let (pool, probe) = (fixed(1).unwrap(), Probe::new());
    let (lanes, gate) = (Lanes::new(&pool), Gate::on(&pool));
    (0..3).for_each(|key| {
        lanes
            .execute(Key(key, Some(lanes.clone())), probe.task())
            .unwrap()
    });
    drop(gate);
    pool.wait_idle();
    assert_eq!((probe.counts(), lanes.active_keys()), ((3, 3), 0));
}

#[test]
fn without_a_thread_the_task_is_given_back() {
    let _test = start();
    let pool = builders::fixed(1)
        .thread_factory(NoThreads)
        .build()
        .unwrap();
    let lanes = Lanes::new(&pool);
    assert_eq!(
        lanes.execute(1, || ()).unwrap_err().reason(),
        Reason::NoThread
    );
    assert_eq!(lanes.active_keys(), 0);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 40,
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_cancels_leave_the_rest_in_order(
        steps in prop::collection::vec((0..3usize, prop::collection::vec(0..999usize, 0..3)), 0..400),
    ) {
        let _test = start();
        let (pool, log, probe) = (fixed(1).unwrap(), Log::new(), Probe::new());
        let (lanes, gate) = (Lanes::new(&pool), Gate::on(&pool));
        let (mut waiting, burst) = (Vec::new(), steps.len() / 2);
        for (number, (key, cancels)) in steps.into_iter().enumerate() {
            let (record, token) = (log.task((key, number)), probe.token());
            let task = lanes.submit(key, move || (record(), token.ran())).unwrap();
            waiting.push(((key, number), task));
            for pick in cancels.iter().chain(&cancels).filter(|_| number > burst) {
                if !waiting.is_empty() {
                    prop_assert!(waiting.remove(pick % waiting.len()).1.cancel());
                }
            }
            prop_assert_eq!(lanes.pending(), waiting.len());
            prop_assert_eq!(probe.counts(), (0, number + 1 - waiting.len()));
        }
        drop(gate);
        pool.wait_idle();
        let (mut ran, mut expected) = (log.entries(), Vec::from_iter(waiting.iter().map(|it| it.0)));
        ran.sort_by_key(|entry| entry.0);
        expected.sort_unstable();
        prop_assert_eq!((ran, lanes.active_keys()), (expected, 0));
    }
}
