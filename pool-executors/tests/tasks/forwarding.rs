//! Tasks that one pool hands back and another runs.

use std::sync::mpsc::{self, Sender};

use pool_executors::{Executor, Hooks, Outcome, TaskInfo, Wants, builders};

use crate::support::*;

struct Timing(Sender<(Option<String>, i32, bool)>);

impl Hooks for Timing {
    fn after(&self, task: &TaskInfo, outcome: &Outcome<'_>) {
        let (name, is_timed) = (task.name().map(String::from), outcome.run_time.is_some());
        self.0.send((name, task.priority(), is_timed)).unwrap();
    }

    fn wants(&self) -> Wants {
        Wants {
            times: true,
            context: false,
        }
    }
}

#[test]
fn a_pool_that_wants_times_times_a_forwarded_task_whatever_its_options() {
    let _test = begin();
    let (closed, (sender, seen)) = (fixed(1), mpsc::channel());
    closed.shutdown();
    let timing = builders::fixed(1).hooks(Timing(sender)).build().unwrap();
    for (options, name, priority) in [
        (closed.task(), None, 0),
        (closed.task().name(String::from("made")), Some("made"), 0),
        (closed.task().name("literal"), Some("literal"), 0),
        (closed.task().priority(3), None, 3),
    ] {
        let task = options.execute(|| ()).unwrap_err().into_task();
        timing.execute_task(task).unwrap();
        let expected = (name.map(String::from), priority, true);
        assert_eq!(seen.recv().unwrap(), expected);
    }
}
