use std::thread;
use std::time::Duration;

use cpu_time::ThreadTime;
use pool_monitor::Load;
use pool_testkit::watchdog;

use crate::{api, manual};

fn load(rates: (f64, f64), run_ms: u64, cpu_ms: u64) -> Load {
    Load {
        arrival_rate: rates.0,
        peak_arrival_rate: rates.1,
        run_time: Duration::from_millis(run_ms),
        cpu_time: Duration::from_millis(cpu_ms),
    }
}

#[test]
fn waiting_tasks_get_workers_by_littles_law() {
    let advice = load((120.0, 300.0), 125, 1).advice(4, Duration::from_secs(1));
    assert_eq!(
        (advice.core_size, advice.max_size, advice.queue_capacity),
        (20, 50, 160)
    );
    assert!(
        advice.to_string().contains("keep 15.0 workers busy"),
        "{advice}"
    );
}

#[test]
fn computing_tasks_get_no_more_workers_than_cpus() {
    let advice = load((1000.0, 2000.0), 10, 10).advice(4, Duration::from_secs(1));
    assert_eq!((advice.core_size, advice.max_size), (4, 4));
    assert!(advice.to_string().contains("all 4 CPUs"), "{advice}");
}

#[test]
fn any_load_gives_sizes_that_build() {
    for rate in [0.0, -1.0, f64::NAN, f64::INFINITY] {
        for time in [0, u64::MAX] {
            for (cpus, wait) in [(0, Duration::ZERO), (usize::MAX, Duration::MAX)] {
                let advice = load((rate, 1.0), time, 0).advice(cpus, wait);
                let pool = api(advice.core_size, advice.queue_capacity.max(1));
                pool.max_size(advice.max_size).build().unwrap();
            }
        }
    }
}

#[test]
fn the_measured_load_tells_cpu_time_from_waiting() {
    let _watchdog = watchdog();
    let monitor = manual().start().unwrap();
    let pool = monitor.watch(api(2, 10)).unwrap();
    assert_eq!(monitor.pool("api").unwrap().load(), None);
    let task = || {
        let start = ThreadTime::now();
        while start.elapsed() < Duration::from_millis(5) {}
        thread::sleep(Duration::from_millis(40));
    };
    (0..4).for_each(|_| pool.execute(task).unwrap());
    pool.wait_idle();
    monitor.refresh();
    let load = monitor.pool("api").unwrap().load().unwrap();
    assert!(load.run_time >= Duration::from_millis(44), "{load:?}");
    assert!((4..30).contains(&load.cpu_time.as_millis()), "{load:?}");
    assert!(load.arrival_rate > 0.0);
}
