use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusRecorder};
use pool_monitor::{CarrySpans, Monitor};
use pool_testkit::{eventually, watchdog};
use tracing::Span;

use crate::{Hold, api, manual};

fn scrape(monitor: &Monitor, recorder: &PrometheusRecorder) -> String {
    metrics::with_local_recorder(recorder, || monitor.refresh());
    recorder.handle().render()
}

#[track_caller]
fn assert_has(text: &str, expected: &[(&str, &str, u64)]) {
    for (name, label, value) in expected {
        let line = format!("executor_{name}{{name=\"api\"{label}}} {value}");
        assert!(text.lines().any(|it| it == line), "no {line} in\n{text}");
    }
}

#[test]
fn metrics_follow_the_pool_to_its_end() {
    let _watchdog = watchdog();
    let (monitor, recorder) = (
        manual().start().unwrap(),
        PrometheusBuilder::new().build_recorder(),
    );
    let pool = monitor.watch(api(2, 3)).unwrap();
    let hold = Hold::new(&pool, 2);
    pool.execute(|| panic!("a faulty task")).unwrap();
    assert_eq!((0..6).filter(|_| pool.execute(|| ()).is_err()).count(), 4);
    let busy = [
        ("pool_size_threads", "", 2),
        ("pool_max_threads", "", 2),
        ("active_threads", "", 2),
        ("queued_tasks", "", 3),
        ("queue_capacity_tasks", "", 3),
        ("queue_remaining_tasks", "", 0),
        ("completed_tasks_total", "", 0),
        ("alarms_total", ",cause=\"busy\"", 1),
    ];
    assert_has(&scrape(&monitor, &recorder), &busy);

    pool.shutdown();
    pool.execute(|| ()).unwrap_err();
    drop((hold, pool));
    let ended = [
        ("pool_size_threads", "", 0),
        ("completed_tasks_total", "", 5),
        ("panicked_tasks_total", "", 1),
        ("rejected_tasks_total", ",reason=\"full\"", 4),
        ("rejected_tasks_total", ",reason=\"shut_down\"", 1),
        ("seconds_count", "", 5),
        ("idle_seconds_count", "", 5),
    ];
    assert_has(&scrape(&monitor, &recorder), &ended);
    assert!(monitor.pool("api").is_none());
}

#[test]
fn a_reading_tells_queue_wait_from_run_time_and_covers_one_round() {
    let _watchdog = watchdog();
    let monitor = manual().start().unwrap();
    let pool = monitor.watch(api(1, 10)).unwrap();
    let hold = Hold::new(&pool, 1);
    (0..9).for_each(|_| pool.execute(|| ()).unwrap());
    thread::sleep(Duration::from_millis(50));
    drop(hold);
    pool.wait_idle();
    monitor.refresh();
    let reading = monitor.pool("api").unwrap().reading();
    let (held, waited) = (
        reading.run_time.quantile(1.0),
        reading.queue_wait.quantile(0.2),
    );
    assert!(
        held.min(waited) >= Some(Duration::from_millis(48)),
        "{reading:?}"
    );
    assert!(reading.run_time.quantile(0.5) < waited);
    monitor.refresh();
    assert_eq!(monitor.pool("api").unwrap().reading().run_time.count(), 0);
}

#[test]
fn a_pool_name_stays_inside_its_label() {
    let (monitor, recorder) = (
        manual().start().unwrap(),
        PrometheusBuilder::new().build_recorder(),
    );
    let _pool = monitor.watch(api(1, 1).name("a\"} 1\nforged")).unwrap();
    let text = scrape(&monitor, &recorder);
    assert!(text.contains(r#"executor_pool_max_threads{name="a\"} 1\nforged"} 1"#));
}

#[test]
fn a_name_is_refused_only_while_its_pool_runs() {
    let monitor = manual().start().unwrap();
    let pool = monitor.watch(api(1, 1)).unwrap();
    assert_eq!(monitor.watch(api(1, 1)).unwrap_err().setting(), "name");
    drop(pool);
    let _pool = monitor.watch(api(7, 1)).unwrap();
    monitor.refresh();
    assert_eq!(monitor.pool("api").unwrap().reading().stats.core_size, 7);
}

#[test]
fn a_dropped_monitor_lives_as_long_as_its_pools() {
    let _watchdog = watchdog();
    let (raised, alarms) = mpsc::channel();
    let monitor = Monitor::builder().period(Duration::ZERO);
    let monitor = monitor.on_alarm(move |_| _ = raised.send(())).start();
    let pool = monitor.unwrap().watch(api(1, 1)).unwrap();
    let hold = Hold::new(&pool, 1);
    alarms.recv().unwrap();
    drop((hold, pool));
    eventually(|| alarms.try_recv() == Err(mpsc::TryRecvError::Disconnected));
}

#[test]
fn a_task_runs_in_its_submitters_span_and_leaves_it() {
    let _watchdog = watchdog();
    tracing::subscriber::set_global_default(tracing_subscriber::registry()).unwrap();
    let monitor = manual().start().unwrap();
    for pool in [
        monitor.watch(api(1, 2)),
        api(1, 2).hooks(CarrySpans).build(),
    ] {
        let (pool, span) = (pool.unwrap(), tracing::info_span!("request"));
        let current = || pool.submit(|| Span::current().id()).unwrap().join();
        assert!(span.id().is_some());
        assert_eq!(span.in_scope(current).unwrap(), span.id());
        span.in_scope(|| pool.execute(|| panic!("a faulty task")).unwrap());
        assert_eq!(current().unwrap(), None);
    }
}
