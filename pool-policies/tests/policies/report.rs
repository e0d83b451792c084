use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, LazyLock};
use std::time::Duration;
use std::{fs, thread};

use pool_core::Reason;
use pool_policies::{AbortWithReport, Block, PolicyExt, Report};
use pool_testkit::{Latch, Probe, eventually, watchdog};
use tempfile::NamedTempFile;

use crate::Full;

/// All tests share the log, so each gives its pools names of its own.
static LOG: LazyLock<parking_lot::Mutex<Vec<u8>>> = LazyLock::new(|| {
    let subscriber = tracing_subscriber::fmt().with_writer(|| Log).finish();
    tracing::subscriber::set_global_default(subscriber).unwrap();
    parking_lot::Mutex::default()
});

struct Log;

impl std::io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        LOG.lock().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

fn logged(word: &str) -> Vec<String> {
    let log = String::from_utf8(LOG.lock().clone()).unwrap();
    let lines = log.lines().filter(|line| line.contains(word));
    lines.map(String::from).collect()
}

fn listened(policy: AbortWithReport) -> (AbortWithReport, Receiver<Report>) {
    LazyLock::force(&LOG);
    let (sender, reports) = mpsc::channel();
    let listener = move |report: &Report| drop(sender.send(report.clone()));
    (policy.listener(listener), reports)
}

fn unlimited() -> AbortWithReport {
    (AbortWithReport::new().log_every(Duration::ZERO)).dump_every(Duration::ZERO)
}

/// Rejects until the previous reporter has made way.
fn next_report(pool: &Full, reports: &Receiver<Report>) -> Report {
    loop {
        pool.execute(|| ()).unwrap_err();
        if let Ok(report) = reports.recv_timeout(Duration::from_millis(200)) {
            return report;
        }
    }
}

#[test]
fn the_report_names_the_rejected_task_and_the_stuck_one() {
    let _watchdog = watchdog();
    let (policy, reports) = listened(AbortWithReport::new());
    let pool = Full::new("named", Block::timeout(Duration::ZERO).or_else(policy));
    let probe = Probe::new();
    let rejected = pool.task().name("late").execute(probe.task()).unwrap_err();
    let warning = &logged("\"named\" is exhausted")[0];
    for part in ["WARN", "\"late\"", "timed out", "max 1", "1 queued of 1"] {
        assert!(warning.contains(part), "{warning}");
    }
    let dump = reports.recv().unwrap().dump.unwrap();
    let (task, _) = dump.workers[0].task.as_ref().unwrap();
    assert_eq!(task.name(), Some("holder"));
    assert!(task.site().file().ends_with("main.rs"));
    assert!(logged("\"named-thread-1\"")[0].contains("has run \"holder\""));
    rejected.into_task().run();
    assert_eq!(probe.counts(), (1, 1));
}

#[test]
fn a_million_rejections_give_one_report_and_one_count() {
    let _watchdog = watchdog();
    let (policy, reports) = listened(AbortWithReport::new().log_every(Duration::MAX));
    let pool = Full::new("million", policy);
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..250_000).for_each(|_| assert!(pool.execute(|| ()).is_err())));
        }
    });
    reports.recv().unwrap();
    drop(pool);
    assert_eq!(reports.iter().count(), 0);
    eventually(|| !logged("\"million\" rejected 999999 more").is_empty());
    assert_eq!(logged("\"million\" is exhausted").len(), 1);
    assert_eq!(logged("workers of pool \"million\"").len(), 1);
}

#[test]
fn every_rejection_is_in_a_report_or_a_count_with_no_later_one_to_prompt_it() {
    let _watchdog = watchdog();
    let (policy, reports) = listened(AbortWithReport::new().log_every(Duration::from_millis(5)));
    let pool = Full::new("tally", policy);
    (0..50_000).for_each(|_| assert!(pool.execute(|| ()).is_err()));
    eventually(|| {
        let counts = logged("\"tally\" rejected").into_iter();
        let counts = counts.map(|line| line.rsplit('=').next().unwrap().parse::<usize>().unwrap());
        counts.sum::<usize>() + logged("\"tally\" is exhausted").len() == 50_000
    });
    drop(pool);
    assert_eq!(reports.iter().filter(|it| it.dump.is_some()).count(), 1);
}

#[test]
fn pools_that_share_the_policy_have_their_own_limits() {
    let _watchdog = watchdog();
    let (policy, reports) = listened(AbortWithReport::new());
    let policy = Arc::new(policy);
    let pools = ["left", "right"].map(|name| Full::new(name, Arc::clone(&policy)));
    for pool in &pools {
        pool.execute(|| ()).unwrap_err();
        assert_eq!(reports.recv().unwrap().dump.unwrap().pool, pool.name());
    }
}

#[test]
fn shutdown_is_not_reported_as_exhaustion() {
    let _watchdog = watchdog();
    let (policy, reports) = listened(AbortWithReport::new());
    let pool = Full::new("closed", policy);
    pool.shutdown();
    assert_eq!(pool.execute(|| ()).unwrap_err().reason(), Reason::ShutDown);
    drop(pool);
    assert_eq!((reports.iter().count(), logged("\"closed\"").len()), (0, 0));
}

#[test]
fn the_folder_keeps_the_newest_dumps_under_any_pool_name() {
    let _watchdog = watchdog();
    let root = tempfile::tempdir().unwrap();
    let folder = root.path().join("dumps");
    fs::create_dir(&folder).unwrap();
    let mut expected = vec![folder.join("notes.txt")];
    fs::write(&expected[0], "mine").unwrap();
    let (policy, reports) = listened(unlimited().dump_to(&folder, 2));
    let pool = Full::new(&format!("../a\nforged{}", "é".repeat(300)), policy);
    let mut files: Vec<_> = (0..5).map(|_| next_report(&pool, &reports)).collect();
    drop(pool);
    files.extend(reports);
    expected.extend(files.into_iter().rev().take(2).map(|it| it.file.unwrap()));
    assert!((fs::read_to_string(&expected[1]).unwrap()).contains("\"holder\""));
    let mut found: Vec<_> = (folder.read_dir().unwrap())
        .map(|entry| entry.unwrap().path())
        .collect();
    found.sort();
    expected.sort();
    assert_eq!(found, expected);
    assert_eq!(root.path().read_dir().unwrap().count(), 1);
    assert!(logged("forged").iter().all(|line| line.contains("WARN")));
}

#[test]
fn a_dump_that_cannot_be_written_goes_to_the_log_and_costs_no_task() {
    let _watchdog = watchdog();
    // Permissions do not stop root, but a file in the folder's place stops everyone.
    let obstacle = NamedTempFile::new().unwrap();
    let (policy, reports) = listened(AbortWithReport::new().dump_to(obstacle.path(), 3));
    let (pool, probe) = (Full::new("unwritable", policy), Probe::new());
    let rejected = pool.execute(probe.task()).unwrap_err();
    assert_eq!(reports.recv().unwrap().file, None);
    assert!(logged("dump.unwritable")[0].contains("cannot write"));
    assert_eq!(logged("\"unwritable-thread-1\"").len(), 1);
    rejected.into_task().run();
    assert_eq!(probe.counts(), (1, 1));
}

#[test]
fn a_panicking_listener_ends_neither_dumps_nor_other_listeners() {
    let _watchdog = watchdog();
    let (policy, reports) = listened(unlimited().listener(|_| panic!("a faulty listener")));
    let pool = Full::new("panicky", policy);
    for _ in 0..3 {
        assert!(next_report(&pool, &reports).dump.is_some());
    }
}

#[test]
fn a_stuck_listener_holds_up_neither_submitters_nor_warnings() {
    let _watchdog = watchdog();
    let gate = Latch::new(1);
    let (held, (policy, reports)) = (gate.clone(), listened(unlimited()));
    let pool = Full::new("stuck", policy.listener(move |_| held.wait()));
    (0..10).for_each(|_| assert!(pool.execute(|| ()).is_err()));
    assert_eq!(logged("\"stuck\" is exhausted").len(), 10);
    gate.count_down();
    drop(pool);
    assert_eq!(reports.iter().count(), 1);
}
