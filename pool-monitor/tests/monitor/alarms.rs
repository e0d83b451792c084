use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use pool_core::{PoolBuilder, ThreadPool, cancel};
use pool_monitor::{Alarm, Alarms, Cause, Monitor};
use pool_policies::Discard;
use pool_testkit::{Latch, watchdog};

use crate::{Hold, api, manual};

struct Rig {
    pool: ThreadPool,
    monitor: Monitor,
    alarms: Receiver<Alarm>,
}

impl Rig {
    fn new(builder: PoolBuilder, thresholds: Alarms) -> Self {
        let (raised, alarms) = mpsc::channel();
        let monitor = manual()
            .on_alarm(|_| std::panic::resume_unwind(Box::new("a faulty callback")))
            .on_alarm(move |alarm| _ = raised.send(alarm.clone()));
        let monitor = monitor.start().unwrap();
        let pool = monitor.watch(builder).unwrap();
        let rig = Self {
            pool,
            monitor,
            alarms,
        };
        rig.set(thresholds);
        rig
    }

    fn set(&self, alarms: Alarms) {
        self.monitor
            .pool("api")
            .unwrap()
            .set_alarms(alarms)
            .unwrap();
    }

    fn round(&self) -> Vec<Alarm> {
        self.monitor.refresh();
        self.alarms.try_iter().collect()
    }

    fn causes(&self) -> Vec<&'static str> {
        self.round().iter().map(|it| it.cause.label()).collect()
    }

    fn submit(&self, tasks: usize) {
        (0..tasks).for_each(|_| _ = self.pool.execute(|| ()));
    }
}

fn watchdog_only() -> Alarms {
    Alarms {
        stuck_after: Some(Duration::from_nanos(1)),
        busy_percent: None,
        ..Alarms::default()
    }
}

#[test]
fn each_threshold_fires_when_reached_and_then_keeps_silent() {
    let _watchdog = watchdog();
    let rig = Rig::new(api(5, 10), Alarms::default());
    let _three = Hold::new(&rig.pool, 3);
    assert!(rig.causes().is_empty());
    let _fourth = Hold::new(&rig.pool, 1);
    assert!(rig.round()[0].to_string().contains("4 of 5 workers busy"));
    let _fifth = Hold::new(&rig.pool, 1);
    rig.submit(7);
    assert!(rig.causes().is_empty());
    rig.submit(1);
    assert_eq!(rig.causes(), ["queue"]);
    rig.submit(5);
    assert!(matches!(rig.round()[0].cause, Cause::Rejections(3)));
    rig.submit(4);
    assert!(rig.causes().is_empty());

    rig.set(Alarms {
        silence: Duration::ZERO,
        ..Alarms::default()
    });
    assert!(matches!(rig.round()[2].cause, Cause::Rejections(4)));
    assert_eq!(rig.causes(), ["busy", "queue"]);
}

#[test]
fn discarded_tasks_raise_the_alarm_and_shutdown_does_not() {
    let _watchdog = watchdog();
    let alarms = Alarms {
        busy_percent: None,
        queue_percent: None,
        silence: Duration::ZERO,
        ..Alarms::default()
    };
    let rig = Rig::new(api(1, 1).policy(Discard), alarms);
    let _hold = Hold::new(&rig.pool, 1);
    rig.submit(2);
    assert_eq!(rig.causes(), ["rejections"]);
    rig.pool.shutdown();
    rig.submit(2);
    assert!(rig.causes().is_empty());
}

#[test]
fn a_stuck_task_is_reported_once_while_it_is_stuck_unless_muted() {
    let _watchdog = watchdog();
    let rig = Rig::new(
        api(2, 1),
        Alarms {
            muted: true,
            ..watchdog_only()
        },
    );
    let _first = Hold::new(&rig.pool, 1);
    assert!(rig.causes().is_empty());
    rig.set(watchdog_only());
    let text = rig.round()[0].to_string();
    assert!(
        text.contains("\"api-thread-1\"") && text.contains("\"holder\""),
        "{text}"
    );
    assert!(rig.causes().is_empty());
    let _second = Hold::new(&rig.pool, 1);
    let text = rig.round()[0].to_string();
    assert!(
        text.contains("thread-2") && !text.contains("thread-1"),
        "{text}"
    );
}

#[test]
fn only_a_stuck_task_gets_the_cancel_signal() {
    let _watchdog = watchdog();
    let alarms = Alarms {
        cancel_stuck: true,
        ..watchdog_only()
    };
    let (rig, started) = (Rig::new(api(1, 1), alarms), Latch::new(1));
    let starting = started.clone();
    let stuck = rig.pool.submit(move || {
        starting.count_down();
        cancel::sleep(Duration::MAX).is_err()
    });
    let next = rig.pool.submit(cancel::is_requested).unwrap();
    started.wait();
    assert_eq!(rig.causes(), ["queue", "stuck"]);
    assert!(stuck.unwrap().join().unwrap());
    assert!(!next.join().unwrap());
}

#[cfg(all(feature = "stacks", target_os = "linux", target_arch = "x86_64"))]
#[test]
fn the_report_has_the_stack_from_before_the_cancel_signal() {
    #[inline(never)]
    fn hang_here() {
        std::hint::black_box(cancel::sleep(Duration::MAX)).unwrap_err();
    }
    let _watchdog = watchdog();
    let rig = Rig::new(
        api(1, 1),
        Alarms {
            cancel_stuck: true,
            ..watchdog_only()
        },
    );
    rig.pool.execute(hang_here).unwrap();
    let dump = || pool_policies::dump::Dump::of(&rig.pool).to_string();
    pool_testkit::eventually(|| dump().contains("hang_here"));
    assert!(rig.round()[0].to_string().contains("hang_here"));
}
