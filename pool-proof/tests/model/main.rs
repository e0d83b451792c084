//! Random steps on a real pool and on a small sequential model, for what Java cannot be asked
//! about: threads-first growth, `Block`, bounded priority queues and live capacity.
//!
//! The rig watches every thread of the process, so this binary holds one test.

#![cfg(target_os = "linux")]

mod model;

use model::Model;
use pool_executors::Growth;
use pool_proof::{Body, Fate, Handle, PolicyKind, QueueKind, Rig, Setup, Step, View};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{RngSeed, TestError, TestRunner};

/// A step that names its task by position among those it applies to, so that it survives shrinking.
#[derive(Clone, Debug)]
enum Wish {
    Exactly(Step),
    Release(Index),
    Panic(Index),
    Cancel(Index),
}

#[test]
fn the_pool_does_what_the_model_does() {
    let mut config = ProptestConfig {
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(1);
    }
    let cases = (setups(), prop::collection::vec(wishes(), 1..50));
    if let Err(failure) =
        TestRunner::new(config).run(&cases, |(setup, wishes)| play(setup, &wishes))
    {
        match failure {
            TestError::Fail(why, (setup, _)) => panic!("on {setup:?}\n{why}"),
            aborted => panic!("{aborted}"),
        }
    }
}

fn play(setup: Setup, wishes: &[Wish]) -> Result<(), TestCaseError> {
    let _watchdog = pool_testkit::watchdog();
    let mut rig = Rig::new(setup);
    // Every state that agrees with all that has been seen.
    let mut models = vec![Model::new(setup)];
    let mut steps = Vec::new();
    for wish in wishes {
        let step = resolve(wish, &models[0].view());
        let Some(step) = step.filter(|step| !models[0].is_racy(*step)) else {
            continue;
        };
        steps.push(step);
        let seen = rig.step(step);
        models = models.iter().flat_map(|model| model.after(step)).collect();
        let expected = models[0].view();
        models.retain(|model| model.view() == seen);
        prop_assert!(
            !models.is_empty(),
            "after {steps:?}\npool:  {seen:?}\nmodel: {expected:?}\n"
        );
        models.sort_by_cached_key(|model| format!("{model:?}"));
        models.dedup_by_key(|model| format!("{model:?}"));
    }
    Ok(())
}

fn resolve(wish: &Wish, view: &View) -> Option<Step> {
    let among = |index: &Index, tasks: Vec<usize>| (!tasks.is_empty()).then(|| *index.get(&tasks));
    let running = view.tasks_where(|Fate(body, _)| body == Body::Running);
    match wish {
        Wish::Exactly(step) => Some(*step),
        Wish::Release(index) => among(index, running).map(Step::Release),
        Wish::Panic(index) => among(index, running).map(Step::Panic),
        Wish::Cancel(index) => {
            among(index, view.tasks_where(|Fate(_, it)| it == Handle::Open)).map(Step::Cancel)
        }
    }
}

fn setups() -> impl Strategy<Value = Setup> {
    let bound = || prop::option::weighted(0.85, 1..=3_usize);
    let queue = prop_oneof![
        2 => bound().prop_map(QueueKind::Linked),
        1 => bound().prop_map(QueueKind::Priority),
        1 => (1..=3_usize).prop_map(QueueKind::Array),
        1 => Just(QueueKind::Synchronous),
    ];
    let growth = select(
        &[
            Growth::QueueFirst,
            Growth::ThreadsFirst,
            Growth::ThreadsFirst,
        ][..],
    );
    let policy = prop_oneof![
        1 => select(&[PolicyKind::Abort, PolicyKind::CallerRuns, PolicyKind::Discard][..]),
        1 => Just(PolicyKind::DiscardOldest),
        3 => Just(PolicyKind::Block),
    ];
    (
        queue,
        0..=2_usize,
        0..=2_usize,
        any::<bool>(),
        growth,
        policy,
    )
        .prop_map(|(queue, core, extra, lingers, growth, policy)| {
            let can_grow = growth == Growth::ThreadsFirst || queue.capacity().is_some();
            let max = (core + extra * usize::from(can_grow)).max(1);
            Setup {
                queue,
                core,
                max,
                lingers,
                growth,
                policy,
            }
        })
}

fn wishes() -> impl Strategy<Value = Wish> {
    let step = prop_oneof![
        20 => (-1..=1).prop_map(Step::Execute),
        30 => (-1..=1).prop_map(Step::Submit),
        8 => (0..=3_usize, 0..=4_usize).prop_map(|(core, max)| Step::Resize(core, max)),
        8 => prop::option::weighted(0.9, 0..=4_usize).prop_map(Step::SetCapacity),
        2 => Just(Step::Prestart),
        1 => select(&[Step::Shutdown, Step::ShutdownNow][..]),
    ];
    prop_oneof![
        70 => step.prop_map(Wish::Exactly),
        20 => any::<Index>().prop_map(Wish::Release),
        3 => any::<Index>().prop_map(Wish::Panic),
        7 => any::<Index>().prop_map(Wish::Cancel),
    ]
}
