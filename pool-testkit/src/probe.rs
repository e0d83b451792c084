use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

/// Counts the runs and the drops of tasks. Clones share the counts.
#[derive(Clone, Debug, Default)]
pub struct Probe(Arc<(AtomicUsize, AtomicUsize)>);

/// What a task captures. Dropping it counts a drop.
#[derive(Debug)]
pub struct Token(Probe);

impl Probe {
    /// A probe that has counted nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Something for a task to capture.
    pub fn token(&self) -> Token {
        Token(self.clone())
    }

    /// A task that only counts.
    pub fn task(&self) -> impl FnOnce() + Send + use<> {
        let token: Token = self.token();
        move || token.ran()
    }

    /// Runs and drops so far.
    pub fn counts(&self) -> (usize, usize) {
        (self.0.0.load(SeqCst), self.0.1.load(SeqCst))
    }
}

impl Token {
    /// Counts a run.
    pub fn ran(&self) {
        self.0.0.0.fetch_add(1, SeqCst);
    }
}

impl Drop for Token {
    fn drop(&mut self) {
        self.0.0.1.fetch_add(1, SeqCst);
    }
}
