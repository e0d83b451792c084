//! Knowing that a step has had all its effects, without knowing what they should be.
//!
//! Linux marks a thread as runnable before the call that wakes it returns. So if every other thread
//! is asleep, and none has been switched in between two looks, nothing more will happen.

use std::time::Instant;
use std::{fs, thread};

use pool_testkit::PATIENCE;

/// Waits until every other thread of the process is asleep.
pub(crate) fn settle() {
    let me = fs::read_link("/proc/thread-self").expect("settling needs Linux's /proc");
    let me: &std::ffi::OsStr = me.file_name().expect("the link ends in an id");
    let start: Instant = Instant::now();
    let mut last: Option<String> = None;
    loop {
        let now: Option<String> = sleepers(me);
        match &now {
            Some(_) if now == last => return,
            Some(_) => {}
            None => thread::sleep(std::time::Duration::from_micros(20)),
        }
        assert!(start.elapsed() < PATIENCE, "a thread never went to sleep");
        last = now;
    }
}

/// The other threads and their counts of context switches, if all are asleep.
fn sleepers(me: &std::ffi::OsStr) -> Option<String> {
    let mut seen: String = String::new();
    for thread in fs::read_dir("/proc/self/task").ok()? {
        let thread: fs::DirEntry = thread.ok()?;
        if thread.file_name() == me {
            continue;
        }
        let status: String = fs::read_to_string(thread.path().join("status")).ok()?;
        if !status.contains("State:\tS") {
            return None;
        }
        let is_telling = |line: &&str| line.starts_with("Pid:") || line.contains("ctxt_switches");
        seen.extend(status.lines().filter(is_telling));
    }
    Some(seen)
}
