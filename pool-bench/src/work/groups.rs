//! Workloads in which one call runs a batch of tasks, or async code awaits them.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Instant;

use anyhow::{Result, ensure};
use tokio::runtime::{Builder, Runtime};

use super::{Round, answer, batches, per_task, timed};
use crate::contender::Contender;
use crate::job::Job;
use crate::protocol::Sample;

/// Times `run` on each batch of the job.
pub(crate) fn each_batch(job: Job, run: impl Fn(Range<u64>) -> Result<()> + 'static) -> Round {
    Box::new(move || timed(job.tasks, || batches(&job).try_for_each(&run)))
}

/// Times `race`, which gives the first result of a batch. The losers need not run.
pub(crate) fn races(job: Job, race: impl Fn(Range<u64>) -> Result<u64> + 'static) -> Round {
    Box::new(move || {
        let start: Instant = Instant::now();
        for ids in batches(&job) {
            ensure!(
                ids.contains(&race(ids.clone())?),
                "the winner is of another race"
            );
        }
        Ok(per_task(start, job.tasks))
    })
}

/// Times async code on tokio that awaits `submit` for each task of a batch, and then each result.
pub(crate) fn awaiting<H, E>(job: Job, submit: impl AsyncFn(u64) -> Result<H> + 'static) -> Round
where
    H: Future<Output = Result<u64, E>>,
    anyhow::Error: From<E>,
{
    let runtime: Runtime = Builder::new_current_thread()
        .max_blocking_threads(job.workers)
        .build()
        .expect("the runtime starts");
    Box::new(move || {
        let mut handles: Vec<(u64, H)> = Vec::with_capacity(job.batch as usize);
        let all = async {
            for ids in batches(&job) {
                for id in ids {
                    handles.push((id, submit(id).await?));
                }
                for (id, handle) in handles.drain(..) {
                    ensure!(handle.await? == id, "task {id} gave another's result");
                }
            }
            Ok(())
        };
        timed(job.tasks, || runtime.block_on(all))
    })
}

/// The ordered map that any pool can offer: join the oldest handle, then submit another.
pub(super) fn window_of_handles<P: Contender>(pool: &P, job: &Job) -> Result<Sample> {
    let Job { body, .. } = *job;
    let mut submitted = (0..job.tasks).map(|id| pool.submit(move || answer(body, id)));
    timed(job.tasks, || {
        let mut window: VecDeque<P::Handle> = submitted.by_ref().take(job.batch as usize).collect();
        let results = std::iter::from_fn(|| {
            let result: u64 = P::join(window.pop_front()?);
            window.extend(submitted.next());
            Some(result)
        });
        in_order(0..job.tasks, results)
    })
}

/// Checks that the results are exactly these ids.
pub(crate) fn in_order(ids: Range<u64>, results: impl IntoIterator<Item = u64>) -> Result<()> {
    ensure!(ids.eq(results), "a result is missing or out of place");
    Ok(())
}
