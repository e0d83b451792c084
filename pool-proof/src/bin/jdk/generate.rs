//! Makes up a script while playing it on this pool, so that each step suits the state it meets.

use fastrand::Rng;
use pool_executors::{Growth, RunState};
use pool_proof::{
    Body, Fate, Handle, PolicyKind, QueueKind, Rig, Setup, Step, View, case_rng, pick,
};

pub(crate) struct Script {
    pub(crate) setup: Setup,
    /// Each step, with what this pool looked like after it.
    pub(crate) steps: Vec<(Step, View)>,
}

impl Script {
    /// Every script ends with a shutdown and the release of all its tasks.
    pub(crate) fn play(seed: u64, number: u64) -> Self {
        let rng: &mut Rng = &mut case_rng(seed, number);
        let setup: Setup = random_setup(rng, number);
        let mut rig: Rig = Rig::new(setup);
        let mut steps: Vec<(Step, View)> = Vec::new();
        let length: usize = rng.usize(8..40);
        let mut step: Step = pick(rng, &[Step::Execute(0), Step::Submit(0), Step::Prestart]);
        loop {
            let view: View = rig.step(step);
            let next: Option<Step> = match steps.len() < length {
                true => Some(random_step(rng, &view)),
                false => closing_step(rng, &view),
            };
            steps.push((step, view));
            let Some(next) = next else {
                return Self { setup, steps };
            };
            step = next;
        }
    }
}

/// Every sixteen scripts in a row cover each queue under each policy.
fn random_setup(rng: &mut Rng, number: u64) -> Setup {
    let bound: usize = rng.usize(1..=3);
    let queue: QueueKind = match number % 4 {
        0 => QueueKind::Linked(pick(rng, &[Some(bound), Some(bound), None])),
        1 => QueueKind::Array(bound),
        2 => QueueKind::Synchronous,
        _ => QueueKind::Priority(None),
    };
    let policy: PolicyKind = match number / 4 % 4 {
        0 => PolicyKind::Abort,
        1 => PolicyKind::CallerRuns,
        2 => PolicyKind::Discard,
        _ => PolicyKind::DiscardOldest,
    };
    let core: usize = rng.usize(..=3);
    let extra: usize = queue.capacity().map_or(0, |_| rng.usize(..=2));
    Setup {
        queue,
        core,
        max: (core + extra).max(1),
        lingers: rng.bool(),
        growth: Growth::QueueFirst,
        policy,
    }
}

fn random_step(rng: &mut Rng, view: &View) -> Step {
    let running: Vec<usize> = view.tasks_where(|Fate(body, _)| body == Body::Running);
    // Java leaves the handles of the others open, so that there a cancel would still succeed.
    let cancellable: Vec<usize> = view.tasks_where(|Fate(_, handle)| {
        !matches!(
            handle,
            Handle::Absent | Handle::Discarded | Handle::ShutDown
        )
    });
    // Workers pass over cancelled tasks at once, which races with the starting of more workers.
    let has_husks: bool = view.queued > view.tasks_where(|it| it.0 == Body::Queued).len();
    loop {
        return match rng.u32(..100) {
            0..24 => Step::Execute(rng.i32(-1..=1)),
            24..56 => Step::Submit(rng.i32(-1..=1)),
            56..72 if !running.is_empty() => Step::Release(pick(rng, &running)),
            72..77 if !running.is_empty() => Step::Panic(pick(rng, &running)),
            77..86 if !cancellable.is_empty() => Step::Cancel(pick(
                rng,
                &cancellable[cancellable.len().saturating_sub(4)..],
            )),
            86..96 if !has_husks => {
                let core: usize = rng.usize(..=4);
                Step::Resize(
                    core,
                    core.saturating_add_signed(pick(rng, &[-1, 0, 0, 0, 1, 2])),
                )
            }
            96..98 => Step::Prestart,
            98 => Step::Shutdown,
            99 => Step::ShutdownNow,
            _ => continue,
        };
    }
}

fn closing_step(rng: &mut Rng, view: &View) -> Option<Step> {
    if view.state == RunState::Running {
        return Some(pick(rng, &[Step::Shutdown, Step::ShutdownNow]));
    }
    let running: Vec<usize> = view.tasks_where(|Fate(body, _)| body == Body::Running);
    rng.choice(running).map(Step::Release)
}
