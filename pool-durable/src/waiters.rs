//! Wakes threads that wait for a task when this process finishes it, so they need not poll fast.

use std::{
    collections::HashMap,
    sync::{Arc, mpsc},
};

use parking_lot::Mutex;

use crate::TaskId;

#[derive(Debug, Default)]
pub(crate) struct Waiters(Mutex<HashMap<TaskId, Vec<Arc<mpsc::Sender<()>>>>>);

impl Waiters {
    /// Runs `wait` with a channel that receives a message when task `id` finishes here.
    pub(crate) fn watch<T>(&self, id: TaskId, wait: impl FnOnce(&mpsc::Receiver<()>) -> T) -> T {
        let (sender, receiver) = mpsc::channel();
        let sender: Arc<mpsc::Sender<()>> = Arc::new(sender);
        self.0.lock().entry(id).or_default().push(sender.clone());
        let result: T = wait(&receiver);

        let mut waiters = self.0.lock();
        let others: &mut Vec<_> = waiters.entry(id).or_default();
        others.retain(|other| !Arc::ptr_eq(other, &sender));
        if others.is_empty() {
            waiters.remove(&id);
        }
        result
    }

    pub(crate) fn wake(&self, finished: impl Iterator<Item = TaskId>) {
        let waiters = self.0.lock();
        for sender in finished.filter_map(|id| waiters.get(&id)).flatten() {
            let _ = sender.send(());
        }
    }
}
