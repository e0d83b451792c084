//! Copying a blocked thread's stack.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use pool_core::WorkerInfo;

/// The most of one stack that is copied, from its innermost frame.
const MAX_STACK: u64 = 1 << 20;

/// This process's memory. Reading it through the kernel makes a stale address an error.
pub(super) struct Memory(File);

/// A thread that did not run while its stack was copied.
pub(super) struct Sample {
    pub(super) pc: u64,
    pub(super) sp: u64,
    /// Frames beyond this are the pool's.
    pub(super) top: u64,
    stack: Vec<u8>,
}

impl Memory {
    pub(super) fn open() -> io::Result<Self> {
        File::open("/proc/self/mem").map(Self)
    }

    pub(super) fn read(&self, range: Range<u64>) -> io::Result<Vec<u8>> {
        let mut bytes: Vec<u8> = vec![0; range.end.saturating_sub(range.start) as usize];
        self.0.read_exact_at(&mut bytes, range.start)?;
        Ok(bytes)
    }
}

impl Sample {
    /// `None` if the thread is not blocked, or woke meanwhile.
    pub(super) fn take(memory: &Memory, worker: &WorkerInfo) -> io::Result<Option<Self>> {
        let id: u32 = worker.os_thread_id.ok_or(io::ErrorKind::NotFound)?;
        let before: (String, String) = activity(id)?;
        // The line is "running", or ends with the stack pointer and the program counter.
        let mut words = (before.1.split_whitespace().rev())
            .map(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok());
        let (Some(Some(pc)), Some(Some(sp))) = (words.next(), words.next()) else {
            return Ok(None);
        };
        let top: u64 = worker.stack_top as u64;
        let stack: io::Result<Vec<u8>> = memory.read(sp..top.min(sp.saturating_add(MAX_STACK)));
        if activity(id)? != before {
            return Ok(None);
        }
        stack.map(|stack| Some(Self { pc, sp, top, stack }))
    }

    /// The word that was at `address`, if that was copied.
    pub(super) fn word(&self, address: u64) -> Option<u64> {
        let offset: usize = address.checked_sub(self.sp)? as usize;
        (self.stack.get(offset..)?.first_chunk()).map(|bytes| u64::from_le_bytes(*bytes))
    }
}

/// The thread's context-switch counts, and the system call that it is in.
fn activity(id: u32) -> io::Result<(String, String)> {
    let call: String = fs::read_to_string(format!("/proc/self/task/{id}/syscall"))?;
    // The kernel may cut the thread's name in the middle of a character.
    let status: Vec<u8> = fs::read(format!("/proc/self/task/{id}/status"))?;
    let switches: String = (String::from_utf8_lossy(&status).lines())
        .filter(|line| line.contains("ctxt_switches"))
        .collect();
    Ok((switches, call))
}
