//! Workloads that measure time per task.

use std::hint::black_box;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::{self, Thread};
use std::time::Instant;

use anyhow::{Result, bail};

use super::groups::in_order;
use super::{answer, batches, from_submitters, per_task, run, timed};
use crate::contender::Contender;
use crate::job::{Body, Job};
use crate::protocol::Sample;
use crate::tally::{self, Tally};

pub(super) fn burst<P: Contender>(pool: &P, job: &Job) -> Result<Sample> {
    let submit: fn(&P, Body, Range<u64>) = match job.capture {
        0 => |pool, _, ids| ids.for_each(|_| pool.execute(|| tally::done(0))),
        16 => |pool, body, ids| ids.for_each(|id| pool.execute(move || run(body, id))),
        24 => capturing::<P, 3>,
        32 => capturing::<P, 4>,
        64 => capturing::<P, 8>,
        256 => capturing::<P, 32>,
        1024 => capturing::<P, 128>,
        bytes => bail!("no task captures {bytes} bytes"),
    };
    let ids: u64 = match job.capture {
        0 => 0,
        _ => tally::ids_below(job.tasks),
    };
    let before: Tally = Tally::now();
    let start: Instant = from_submitters(job, &|ids| submit(pool, job.body, ids));
    before.wait_for_ids(job.tasks, ids)?;
    Ok(per_task(start, job.tasks))
}

pub(super) fn handles<P: Contender>(pool: &P, job: &Job) -> Result<Sample> {
    let mut handles: Vec<P::Handle> = Vec::with_capacity(job.batch as usize);
    timed(job.tasks, || {
        for ids in batches(job) {
            handles.extend(
                ids.clone()
                    .map(|id| pool.submit(move || answer(Body::Empty, id))),
            );
            in_order(ids, handles.drain(..).map(P::join))?;
        }
        Ok(())
    })
}

pub(super) fn nested<P: Contender>(pool: &'static P, job: &Job) -> Result<Sample> {
    /// Nodes are numbered as in a binary heap. Two `u32`s keep the capture at 16 bytes.
    fn plant<P: Contender>(pool: &'static P, id: u32, nodes: u32) {
        pool.execute(move || {
            for child in (2 * id + 1)..(2 * id + 3).min(nodes) {
                plant(pool, child, nodes);
            }
            tally::done(id.into());
        });
    }
    timed(job.tasks, || {
        plant(pool, 0, job.tasks.try_into()?);
        Ok(())
    })
}

pub(super) fn waves<P: Contender>(pool: &P, job: &Job) -> Result<Sample> {
    // A wave is over in microseconds, too soon to poll for, so its last task wakes the submitter.
    let latch: &'static (AtomicU64, Thread) = Box::leak(Box::new((0.into(), thread::current())));
    timed(job.tasks, || {
        for ids in batches(job) {
            latch.0.store(ids.end - ids.start, Ordering::Relaxed);
            for id in ids {
                pool.execute(move || {
                    run(Body::Short, id);
                    if latch.0.fetch_sub(1, Ordering::AcqRel) == 1 {
                        latch.1.unpark();
                    }
                });
            }
            while latch.0.load(Ordering::Acquire) > 0 {
                thread::park();
            }
        }
        Ok(())
    })
}

pub(super) fn lifecycle<P: Contender>(job: &Job) -> Result<Sample> {
    timed(job.tasks, || {
        for id in 0..job.tasks {
            let pool: P = P::build(job);
            P::join(pool.submit(move || answer(Body::Empty, id)));
            pool.end();
        }
        Ok(())
    })
}

fn capturing<P: Contender, const WORDS: usize>(pool: &P, _: Body, ids: Range<u64>) {
    for id in ids {
        let words: [u64; WORDS] = [id; WORDS];
        pool.execute(move || tally::done(black_box(&words)[WORDS - 1]));
    }
}
