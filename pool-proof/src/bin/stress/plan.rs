//! What a round will do. Each round draws a few of the operations and faults, not all of them: a
//! busy pool heals a lost wake-up that a plain one would hang on.

use std::time::Duration;

use fastrand::Rng;
use pool_executors::Growth;
use pool_proof::{QueueKind, case_rng, pick};

use crate::faults::{Fault, PolicyKind};
use crate::ops::Op;

/// One round in this many is a flood.
const FLOOD_EVERY: u32 = 40;
const FLOOD_STEPS: usize = 1_500_000;
pub(crate) const MAX_SUBMITTERS: usize = 32;

#[derive(Clone, Debug)]
pub(crate) struct Plan {
    pub(crate) seed: u64,
    pub(crate) round: u64,
    /// A long round of mostly plain submits.
    pub(crate) is_flood: bool,
    pub(crate) queue: QueueKind,
    pub(crate) sizes: Sizes,
    pub(crate) growth: Growth,
    pub(crate) is_ordered: bool,
    pub(crate) policy: PolicyKind,
    pub(crate) has_hooks: bool,
    pub(crate) submitters: usize,
    /// Steps for each submitter.
    pub(crate) steps: usize,
    /// One step in this many is drawn from `ops`. The others are plain submits.
    pub(crate) op_every: u32,
    pub(crate) ops: Vec<Op>,
    pub(crate) faults: Vec<Fault>,
    pub(crate) ending: Ending,
    /// The step at which the first submitter ends the pool under the others' feet. With `None` the
    /// pool first comes to rest, and is examined there.
    pub(crate) ends_at: Option<usize>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Sizes {
    pub(crate) core: usize,
    pub(crate) max: usize,
    pub(crate) keep_alive: Duration,
    pub(crate) core_timeout: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    Shutdown,
    ShutdownNow,
    Escalate,
    Drop,
}

impl Plan {
    pub(crate) fn new(seed: u64, round: u64) -> Self {
        let rng: &mut Rng = &mut case_rng(seed, round);
        let is_flood: bool = rng.u32(..FLOOD_EVERY) == 0;
        let queue: QueueKind = random_queue(rng, is_flood);
        let growth: Growth = pick(rng, &[Growth::QueueFirst, Growth::ThreadsFirst]);
        let is_ordered: bool = rng.u32(..10) == 0;
        let mut sizes: Sizes = Sizes::random(rng, is_ordered);
        if growth == Growth::QueueFirst && queue.capacity().is_none() {
            sizes.max = sizes.core.max(1);
        }
        let submitters: usize = pick(rng, &[1, 2, 2, 3, 4, 8, MAX_SUBMITTERS]);
        let steps: usize = match is_flood {
            true => FLOOD_STEPS / submitters,
            false => pick(rng, &[4, 30, 200, 1000]) / submitters + 1,
        };
        let mut ops: Vec<Op> = subset(rng, Op::ALL);
        ops.push(pick(rng, &[Op::Execute, Op::Submit, Op::RoundTrip]));
        let endings: [Ending; 4] = [
            Ending::Shutdown,
            Ending::ShutdownNow,
            Ending::Escalate,
            Ending::Drop,
        ];
        Self {
            seed,
            round,
            is_flood,
            queue,
            sizes,
            growth,
            is_ordered,
            policy: match pick(rng, PolicyKind::ALL) {
                // Most floods should run their tasks, not shed them.
                policy if is_flood && !policy.waits_for_ever() && !round.is_multiple_of(4) => {
                    pick(rng, &[PolicyKind::Block, PolicyKind::CallerRuns])
                }
                policy => policy,
            },
            has_hooks: rng.bool(),
            submitters,
            steps,
            op_every: if is_flood {
                4096
            } else {
                pick(rng, &[1, 1, 4])
            },
            ops,
            faults: subset(rng, Fault::ALL),
            ending: pick(rng, &endings),
            ends_at: rng.bool().then(|| rng.usize(steps / 2..steps)),
        }
    }

    /// Whether the pool is ever under a policy for which `is_so` holds.
    pub(crate) fn may_use(&self, is_so: impl Fn(PolicyKind) -> bool) -> bool {
        self.ops.contains(&Op::SwapPolicy) || is_so(self.policy)
    }

    pub(crate) fn has_batches(&self) -> bool {
        self.ops.iter().any(|op| crate::batch::OPS.contains(op))
    }

    pub(crate) fn fails_starts(&self) -> bool {
        self.faults.contains(&Fault::ThreadStart) || self.faults.contains(&Fault::ThreadDrought)
    }

    pub(crate) fn stops(&self) -> bool {
        matches!(self.ending, Ending::ShutdownNow | Ending::Escalate)
    }
}

impl Sizes {
    pub(crate) fn random(rng: &mut Rng, is_ordered: bool) -> Self {
        let core: usize = pick(rng, &[0, 0, 1, 1, 2, 3, 4, 8, 24]);
        let max: usize = (core + pick(rng, &[0, 0, 1, 2, 6, 40])).max(1);
        let micros: u64 = pick(rng, &[0, 1, 30, 300, 60_000_000, u64::MAX]);
        Self {
            core: if is_ordered { core.min(1) } else { core },
            max: if is_ordered { 1 } else { max },
            keep_alive: match micros {
                u64::MAX => Duration::MAX,
                _ => Duration::from_micros(micros),
            },
            core_timeout: micros > 0 && rng.u32(..3) == 0,
        }
    }
}

fn random_queue(rng: &mut Rng, is_flood: bool) -> QueueKind {
    let bound: usize = match is_flood {
        true => pick(rng, &[64, 1000, 65_536]),
        false => pick(rng, &[1, 1, 2, 5, 16, 300]),
    };
    let kinds: [QueueKind; 8] = [
        QueueKind::Linked(Some(bound)),
        QueueKind::Linked(Some(bound)),
        QueueKind::Linked(None),
        QueueKind::Array(bound),
        QueueKind::Synchronous,
        QueueKind::Synchronous,
        QueueKind::Priority(Some(bound)),
        QueueKind::Priority(None),
    ];
    pick(rng, &kinds)
}

fn subset<T: Copy>(rng: &mut Rng, all: &[T]) -> Vec<T> {
    let share: f64 = pick(rng, &[0.05, 0.15, 0.25, 0.7]);
    all.iter().copied().filter(|_| rng.f64() < share).collect()
}
