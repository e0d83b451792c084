//! A session store: sessions expire unless they are touched, a periodic task reports on them, and
//! another polls until they are all gone.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use pool_executors::{Every, Rejected, Scheduler, TaskHandle};

const IDLE_LIMIT: Duration = Duration::from_millis(150);

/// Each user's expiry timer.
type Sessions = Arc<Mutex<HashMap<&'static str, TaskHandle<()>>>>;

/// Starts the user's session, or gives it more time.
fn touch(scheduler: &Scheduler, sessions: &Sessions, user: &'static str) -> Result<(), Rejected> {
    let store: Sessions = Arc::clone(sessions);
    let mut timers = sessions.lock().unwrap();
    let timer: TaskHandle<()> = scheduler.after(IDLE_LIMIT).name("expire").submit(move || {
        let mut timers = store.lock().unwrap();
        // A touch may have come just as this run started.
        if !pool_executors::cancel::is_requested() {
            timers.remove(user);
            println!("{user} expired");
        }
    })?;
    if let Some(earlier) = timers.insert(user, timer) {
        earlier.cancel();
    }
    Ok(())
}

fn main() -> anyhow::Result<()> {
    let scheduler: pool_executors::ScheduledPool = pool_executors::scheduled(2)?;
    let sessions: Sessions = Sessions::default();
    for user in ["ada", "bob", "eve"] {
        touch(&scheduler, &sessions, user)?;
    }

    let store: Sessions = Arc::clone(&sessions);
    let report = move || println!("{} sessions", store.lock().unwrap().len());
    let every: Every = Every::fixed_rate(Duration::from_millis(60))?;
    scheduler
        .after(Duration::ZERO)
        .name("report")
        .repeat(every, report)?;

    std::thread::sleep(IDLE_LIMIT / 2);
    touch(&scheduler, &sessions, "ada")?;

    let all_gone = move || sessions.lock().unwrap().is_empty().then_some(());
    let every: Every = Every::fixed_delay(Duration::from_millis(10))?;
    scheduler
        .after(Duration::ZERO)
        .repeat_until(every, all_gone)?
        .join()?;
    println!("everyone has left");
    // Dropping the pool ends the report.
    Ok(())
}
