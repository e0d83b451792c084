//! Who is alive, on PostgreSQL: each runner renews a lease from a thread and a connection of its
//! own. Only the server's clock says that a lease has ended.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{Server, client::Client};
use crate::{
    Error,
    error::Result,
    store::{Owner, Presence, Row, Signals, Sql, Store, statements},
    time,
};

const BEATS_PER_LEASE: u32 = 5;
const RECONNECT_PAUSE: Duration = Duration::from_millis(100);

pub(super) struct Heartbeat {
    owner: i64,
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
}

struct Shared {
    times: Mutex<Times>,
    stopped: AtomicBool,
    stop: Notify,
}

#[derive(Clone, Copy)]
struct Times {
    /// Before this, the server cannot think that our lease has ended.
    held_until: Instant,
    /// What cut us off may have cut off everyone, so others get a whole lease to come back.
    judge_from: Instant,
}

impl Heartbeat {
    pub(super) fn start(server: &Server, owner: &Owner, signals: Signals) -> Result<Self> {
        let shared: Arc<Shared> = Arc::new(Shared {
            times: Mutex::new(Times {
                held_until: time::after(owner.lease),
                judge_from: Instant::now(),
            }),
            stopped: AtomicBool::new(false),
            stop: Notify::new(),
        });
        let mut server: Server = server.clone();
        // A call that hangs must give way to a new connection while the lease still holds.
        server.timeout = server.timeout.min(owner.lease / 2);
        let beater: Beater = Beater {
            server,
            owner: owner.clone(),
            shared: shared.clone(),
            signals,
        };
        let thread: JoinHandle<()> = thread::Builder::new()
            .name("durable-heartbeat".to_owned())
            .spawn(move || beater.run())
            .map_err(|cause| Error::io("starting the heartbeat thread", cause))?;
        Ok(Self {
            owner: owner.id,
            shared,
            thread: Some(thread),
        })
    }
}

impl Presence for Heartbeat {
    fn reap(&mut self, store: &mut dyn Store) -> Result<()> {
        if !self.is_held() || Instant::now() < self.shared.times.lock().judge_from {
            return Ok(());
        }
        // No one could renew a lease while the server was down.
        store.query(
            "DELETE FROM durable_owners WHERE id IN (
                 SELECT id FROM durable_owners WHERE id <> $1 AND {now} > lease +
                     greatest(seen_at, date_part('epoch', pg_postmaster_start_time()) * 1000)
                 {skip_locked})",
            &[self.owner.into()],
        )?;
        Ok(())
    }

    fn is_held(&self) -> bool {
        Instant::now() < self.shared.times.lock().held_until
    }
}

impl Drop for Heartbeat {
    fn drop(&mut self) {
        self.shared.stopped.store(true, Ordering::Release);
        self.shared.stop.notify_one();
        if let Some(thread) = self.thread.take() {
            thread.thread().unpark();
            let _ = thread.join();
        }
    }
}

struct Beater {
    server: Server,
    owner: Owner,
    shared: Arc<Shared>,
    signals: Signals,
}

impl Beater {
    fn run(self) {
        let mut failing: bool = false;
        while let Err(error) = self.beat_until_stopped(&mut failing) {
            if !failing {
                tracing::warn!(%error, runner = self.owner.name, "the heartbeat failed");
            }
            failing = true;
            let mut times = self.shared.times.lock();
            times.judge_from = time::after(time::FOREVER);
            let lapsed: bool = times.held_until <= Instant::now();
            drop(times);
            if lapsed {
                (self.signals.lease_lost)();
            }
            thread::park_timeout(RECONNECT_PAUSE);
            if self.shared.stopped.load(Ordering::Acquire) {
                return;
            }
        }
    }

    fn beat_until_stopped(&self, failing: &mut bool) -> Result<()> {
        let wake: Arc<dyn Fn() + Send + Sync> = self.signals.wake.clone();
        let mut client: Client = Client::connect(&self.server, Box::new(move || wake()))?;
        if self.server.notify {
            client.script("LISTEN durable_tasks")?;
        }
        // Notifications were missed while there was no connection.
        (self.signals.wake)();
        while !self.shared.stopped.load(Ordering::Acquire) {
            let held_until: Instant = time::after(self.owner.lease);
            self.renew(&mut client)?;

            let mut times = self.shared.times.lock();
            if std::mem::take(failing) || times.held_until <= Instant::now() {
                times.judge_from = held_until;
            }
            times.held_until = held_until;
            drop(times);
            client.listen(
                self.owner.lease / BEATS_PER_LEASE,
                self.shared.stop.notified(),
            );
        }
        Ok(())
    }

    /// Renews the lease, or takes a new one. The feeder's audit finds the claims that were lost.
    fn renew(&self, client: &mut Client) -> Result<()> {
        let renew: &str = "UPDATE durable_owners SET seen_at = {now} WHERE id = $1 RETURNING id";
        let renewed: Vec<Row> = client.query(renew, &[self.owner.id.into()])?;
        if renewed.is_empty() {
            statements::insert_owner(client, &self.owner)?;
        }
        Ok(())
    }
}
