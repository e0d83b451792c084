//! A moment's spin after a commit, for the submitters that it has just answered.
//!
//! One that submits in a loop is back in less time than the writer takes to sleep and wake, and
//! several that come back together should share the next commit.

use std::{
    hint,
    num::NonZeroUsize,
    sync::mpsc::Receiver,
    thread,
    time::{Duration, Instant},
};

use super::Message;

const SPIN: Duration = Duration::from_micros(100);

/// Submits that follow a commit by more than this are not in a loop.
const IN_A_LOOP: Duration = Duration::from_millis(1);

pub(super) struct Linger {
    /// With one core, a spin would only keep the submitters from running.
    has_other_cores: bool,
    answered_at: Instant,
    expected: usize,
}

impl Linger {
    pub(super) fn new() -> Self {
        Self {
            has_other_cores: thread::available_parallelism().map_or(1, NonZeroUsize::get) > 1,
            answered_at: Instant::now(),
            expected: 0,
        }
    }

    /// Notes a commit that began at `began` and has answered `submits`.
    pub(super) fn answered(&mut self, submits: usize, began: Instant) {
        if self.has_other_cores && began < self.answered_at + IN_A_LOOP {
            self.expected = submits;
        }
        self.answered_at = Instant::now();
    }

    /// The next message that is there, or that comes while submitters are expected back.
    pub(super) fn next(&mut self, inbox: &Receiver<Message>) -> Option<Message> {
        loop {
            if let Ok(message) = inbox.try_recv() {
                let is_submit: bool = matches!(message, Message::Submit(_));
                self.expected = self.expected.saturating_sub(usize::from(is_submit));
                return Some(message);
            }
            if self.expected == 0 || self.answered_at.elapsed() >= SPIN {
                self.expected = 0;
                return None;
            }
            hint::spin_loop();
        }
    }
}
