//! The thread pool engine: workers, tasks, handles and the plug-in traits.
