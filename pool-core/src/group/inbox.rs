//! Where the members of a group say that they are done.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Wake, Waker};

use crate::sync::BriefMutex;
use crate::sync::atomic::AtomicBool;
use crate::sync::atomic::Ordering::Relaxed;

/// The group's end. A member may write twice.
#[derive(Default)]
pub(super) struct Inbox {
    slot: Arc<Slot>,
    /// Taken from the slot, and not yet given out.
    collected: VecDeque<Letter>,
}

/// The members' end.
#[derive(Default)]
#[repr(C)]
struct Slot {
    /// Keeps the count of the `Arc`, which only the group's thread changes, in another cache line.
    _apart: [u64; 7],
    has_mail: AtomicBool,
    mail: BriefMutex<Mail>,
}

#[derive(Default)]
struct Mail {
    letters: VecDeque<Letter>,
    reader: Option<Waker>,
    /// The group is gone. A letter would keep the slot alive for ever.
    is_closed: bool,
}

enum Letter {
    Number(usize),
    /// A member's waker posts itself, and so is freed by the thread that allocated it.
    Member(Arc<Member>),
}

struct Member {
    slot: Arc<Slot>,
    number: usize,
}

impl Inbox {
    /// A waker that posts `number`.
    #[inline]
    pub(super) fn waker(&self, number: usize) -> Waker {
        let slot: Arc<Slot> = Arc::clone(&self.slot);
        Waker::from(Arc::new(Member { slot, number }))
    }

    pub(super) fn post(&self, number: usize) {
        self.slot.post(Letter::Number(number));
    }

    /// Whether a number has come since [`next`](Self::next) last found none.
    #[inline]
    pub(super) fn has_mail(&self) -> bool {
        self.slot.has_mail.load(Relaxed)
    }

    /// The oldest number.
    #[inline]
    pub(super) fn next(&mut self) -> Option<usize> {
        if self.collected.is_empty() && self.has_mail() {
            let mut mail = self.slot.mail.lock();
            std::mem::swap(&mut mail.letters, &mut self.collected);
            self.slot.has_mail.store(false, Relaxed);
        }
        self.collected.pop_front().map(|letter| match letter {
            Letter::Number(number) => number,
            Letter::Member(member) => member.number,
        })
    }

    /// Has `waker` woken by the next post, and says whether there is mail already.
    pub(super) fn register(&self, waker: &Waker) -> bool {
        // Cloning and dropping a waker are user code, so both happen outside the lock.
        let waker: Waker = waker.clone();
        let mut mail = self.slot.mail.lock();
        let _previous: Option<Waker> = mail.reader.replace(waker);
        let has_mail: bool = !mail.letters.is_empty();
        drop(mail);
        has_mail
    }
}

impl Drop for Inbox {
    fn drop(&mut self) {
        let mut mail = self.slot.mail.lock();
        let _rest: Mail = std::mem::take(&mut *mail);
        mail.is_closed = true;
        drop(mail);
    }
}

impl Slot {
    fn post(&self, letter: Letter) {
        let mut mail = self.mail.lock();
        if !mail.is_closed {
            mail.letters.push_back(letter);
            self.has_mail.store(true, Relaxed);
        }
        let reader: Option<Waker> = mail.reader.take();
        drop(mail);
        if let Some(reader) = reader {
            reader.wake();
        }
    }
}

impl Wake for Member {
    fn wake(self: Arc<Self>) {
        self.slot.post(Letter::Member(Arc::clone(&self)));
    }
}
