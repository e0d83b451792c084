//! The thread that makes all of a queue's writes.
//!
//! Whatever arrives during one commit goes into the next: submits, ended claims, and the claims
//! that replace them. No commit waits for a timer, so a lone submit is not delayed, and a crowd
//! shares one fsync.

mod batch;
mod linger;
mod side;

use std::{
    collections::VecDeque,
    mem,
    sync::{Arc, mpsc::Receiver},
    time::{Duration, Instant},
};

use parking_lot::Mutex;

pub(crate) use self::batch::Submit;
use self::{batch::Batch, linger::Linger, side::Side};
use crate::{
    Error, ErrorKind, NewTask, Submitted,
    error::Result,
    feeder::Feeder,
    lifecycle::Change,
    store::{
        Session, Store,
        statements::{self, Claimed},
    },
    time,
    waiters::Waiters,
};

/// The pause before a submit that met a locked or unreachable store is tried again.
const RETRY_PAUSE: Duration = Duration::from_millis(25);

/// How long one turn may go on halving a failed batch in search of the part to blame.
const SPLIT_TIME: Duration = Duration::from_secs(1);

/// Other processes are told of new tasks at most this often.
const ANNOUNCE_PAUSE: Duration = Duration::from_millis(20);

pub(crate) enum Message {
    Submit(Submit),
    Ended(Change),
    Call(Box<dyn FnOnce(&mut Writer) + Send>),
    /// Another process, or the caller's own transaction, may have added tasks.
    Wake,
    Close,
}

/// What the writer shares with the queue's users.
#[derive(Debug, Default)]
pub(crate) struct Status {
    pub(crate) waiters: Waiters,
    /// Why the runner's latest transaction failed.
    pub(crate) trouble: Mutex<Option<Error>>,
}

pub(crate) struct Writer {
    pub(crate) session: Session,
    pub(crate) feeder: Option<Feeder>,
    side: Option<Side>,
    linger: Linger,
    status: Arc<Status>,
    submits: VecDeque<Submit>,
    submit_at: Instant,
    unannounced: bool,
    announce_at: Instant,
}

impl Writer {
    pub(crate) fn new(session: Session, status: Arc<Status>) -> Self {
        Self {
            side: Side::new(&session),
            linger: Linger::new(),
            session,
            feeder: None,
            status,
            submits: VecDeque::new(),
            submit_at: Instant::now(),
            unannounced: false,
            announce_at: Instant::now(),
        }
    }

    pub(crate) fn run(mut self, inbox: &Receiver<Message>) {
        loop {
            let wait: Duration = time::until(self.due_at());
            let mut next: Option<Message> = self
                .linger
                .next(inbox)
                .or_else(|| inbox.recv_timeout(wait).ok());
            // Bounded, so that a flood of messages cannot put off the commit.
            for _ in 0..1 << 16 {
                let Some(message) = next.take().or_else(|| self.linger.next(inbox)) else {
                    break;
                };
                match (message, &mut self.feeder) {
                    (Message::Submit(submit), _) => self.submits.push_back(submit),
                    (Message::Ended(change), Some(feeder)) => feeder.ended(change),
                    (Message::Wake, Some(feeder)) => feeder.wake(),
                    (Message::Ended(_) | Message::Wake, None) => {}
                    (Message::Call(call), _) => call(&mut self),
                    (Message::Close, _) => return self.announce(),
                }
            }
            self.take_turn();
            if Instant::now() >= self.announce_at {
                self.announce();
            }
        }
    }

    /// Has this process and the others look for tasks.
    pub(crate) fn wake_all(&mut self) {
        self.unannounced = true;
        self.feeder.iter_mut().for_each(Feeder::wake);
    }

    fn due_at(&self) -> Instant {
        let times: [Option<Instant>; 3] = [
            self.submits.front().map(|_| self.submit_at),
            self.feeder.as_ref().map(Feeder::due_at),
            self.unannounced.then_some(self.announce_at),
        ];
        let soonest: Option<Instant> = times.into_iter().flatten().min();
        soonest.unwrap_or_else(|| time::after(time::FOREVER))
    }

    fn take_turn(&mut self) {
        let mut batch: Batch = Batch::default();
        if Instant::now() >= self.submit_at {
            batch.fill_from(&mut self.submits);
        }
        if let Some(feeder) = &mut self.feeder {
            feeder.expect_new(batch.tasks());
            if Instant::now() >= feeder.due_at() {
                batch.changes = feeder.take_changes();
                batch.fetch = true;
            }
        }
        if batch.parts() == 0 {
            return;
        }
        let (began, submits, feeding): (Instant, usize, bool) =
            (Instant::now(), batch.submits.len(), batch.fetch);
        let recording: bool = !batch.changes.is_empty();
        let trouble: Option<Error> = self.commit_with_side(batch);
        if let Some(feeder) = self.feeder.as_mut().filter(|_| recording) {
            feeder.commit_took(began.elapsed());
        }
        self.linger.answered(submits, began);
        if feeding {
            self.report(trouble);
        }
    }

    /// As [`Self::commit`], with the side connection's help if that is worthwhile.
    fn commit_with_side(&mut self, mut batch: Batch) -> Option<Error> {
        let split_until: Instant = time::after(SPLIT_TIME);
        let Some(mut side) = self.side.take() else {
            return self.commit(batch, split_until);
        };
        let share: Vec<Change> = side.take_share(&mut batch.changes);
        let mut trouble: Option<Error> = None;
        if share.is_empty() {
            trouble = self.commit(batch, split_until);
        } else {
            batch.on_the_side = share.len();
            let committed: bool = side.write(&share, || trouble = self.commit(batch, split_until));
            match &mut self.feeder {
                Some(feeder) if committed => {
                    feeder.committed_on_the_side(&share);
                    self.status
                        .waiters
                        .wake(share.iter().map(|change| change.id));
                }
                Some(feeder) => feeder.put_back(share),
                None => {}
            }
        }
        if trouble.is_some() {
            side.rest();
        }
        self.side = Some(side);
        trouble
    }

    /// Commits `batch`, or as much of it as can be. Returns the error that the feeder met.
    fn commit(&mut self, mut batch: Batch, split_until: Instant) -> Option<Error> {
        let mut started: bool = false;
        let error: Error = match self.write(&batch, &mut started) {
            Ok((submitted, claimed)) => {
                self.succeed(batch, submitted, claimed);
                return None;
            }
            Err(error) => error,
        };
        let lost: bool = matches!(error.kind(), ErrorKind::Unreachable | ErrorKind::Uncertain);
        let one_may_be_to_blame: bool = started && !lost && batch.parts() > 1;
        if let Some(feeder) = self.feeder.as_mut().filter(|_| batch.fetch) {
            // What the feeder saw and did in that transaction never happened.
            feeder.audit_soon();
        }
        if one_may_be_to_blame && Instant::now() < split_until {
            let rest: Batch = batch.split_off();
            let first: Option<Error> = self.commit(batch, split_until);
            return first.or(self.commit(rest, split_until));
        }

        let trouble: Option<Error> = batch.involves_feeder().then(|| error.clone());
        if let Some(feeder) = self.feeder.as_mut().filter(|_| trouble.is_some()) {
            feeder.failed(batch.changes);
        }
        if error.is_transient() || one_may_be_to_blame {
            self.postpone(batch.submits, &error);
        } else {
            batch
                .submits
                .into_iter()
                .for_each(|submit| submit.refuse(&error));
        }
        trouble
    }

    /// Sets `started` once a failure could be the batch's own fault.
    fn write(
        &mut self,
        batch: &Batch,
        started: &mut bool,
    ) -> Result<(Vec<Submitted>, Vec<Claimed>)> {
        let tasks: Vec<&NewTask> = batch.tasks().collect();
        let mut work = |store: &mut dyn Store| {
            *started = true;
            let mut written: (Vec<Submitted>, Vec<Claimed>) = Default::default();
            if !tasks.is_empty() {
                written.0 = statements::submit(store, &tasks)?;
            }
            if !batch.changes.is_empty() {
                store.apply(&batch.changes)?;
            }
            if let Some(feeder) = self.feeder.as_mut().filter(|_| batch.fetch) {
                written.1 = feeder.fetch(store, &batch.changes, batch.on_the_side)?;
            }
            Ok(written)
        };
        let store: &mut dyn Store = self.session.store()?;
        let one_statement: bool = store.dialect().atomic_insert
            && !batch.involves_feeder()
            && tasks.len() <= statements::INSERT_CHUNK
            && tasks.iter().all(|task| task.key.is_none());
        if one_statement {
            work(store)
        } else {
            crate::store::transaction(store, work)
        }
    }

    fn succeed(&mut self, batch: Batch, submitted: Vec<Submitted>, claimed: Vec<Claimed>) {
        self.unannounced |= !submitted.is_empty();
        let mut submitted = submitted.into_iter();
        for Submit { tasks, reply, .. } in batch.submits {
            let _ = reply.send(Ok(submitted.by_ref().take(tasks.len()).collect()));
        }
        if let Some(feeder) = &mut self.feeder {
            feeder.committed(&batch.changes, claimed);
        }
        let finished = batch
            .changes
            .iter()
            .filter(|change| change.state.is_finished());
        self.status.waiters.wake(finished.map(|change| change.id));
    }

    /// Puts `submits` back in line, and fails every waiting submit whose time is up.
    fn postpone(&mut self, submits: Vec<Submit>, error: &Error) {
        let now: Instant = Instant::now();
        for submit in submits.into_iter().chain(mem::take(&mut self.submits)) {
            if now < submit.deadline {
                self.submits.push_back(submit);
            } else {
                submit.refuse(error);
            }
        }
        self.submit_at = now + RETRY_PAUSE;
    }

    fn report(&self, trouble: Option<Error>) {
        let before: Option<Error> = mem::replace(&mut self.status.trouble.lock(), trouble.clone());
        match (before, trouble) {
            (Some(_), None) => tracing::info!("the task store works again"),
            (before, Some(error)) if before.as_ref() != Some(&error) => {
                tracing::warn!(%error, "the task store failed; retrying");
            }
            _ => {}
        }
    }

    fn announce(&mut self) {
        if mem::take(&mut self.unannounced)
            && let Some(statement) = self.session.backend.announcement()
        {
            // A lost hint only leaves the others to their next poll.
            let _ = self
                .session
                .store()
                .and_then(|store| store.script(statement));
            self.announce_at = time::after(ANNOUNCE_PAUSE);
        }
    }
}
