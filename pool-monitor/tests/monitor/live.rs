use std::fs;
use std::path::PathBuf;
use std::sync::mpsc;
use std::time::Duration;

use pool_core::{Decision, Reason, Saturation, Task};
use pool_monitor::{Change, LivePools, LivePoolsBuilder, Monitor, SettingsError};
use pool_testkit::{Probe, watchdog};
use tempfile::TempDir;

use crate::{Hold, manual};

const GOOD: &str = r#"[pools.api]
core_size = 1
queue_capacity = 10
keep_alive = "30s"

[pools.mail]
core_size = 2
max_size = 4
queue_capacity = 5
policy = "abort"
alarms.silence = "5m"
"#;

struct Rig {
    pools: LivePools,
    monitor: Monitor,
    path: PathBuf,
    _folder: TempDir,
}

impl Rig {
    fn new() -> Self {
        Self::with(|builder| builder)
    }

    fn with(describe: impl FnOnce(LivePoolsBuilder) -> LivePoolsBuilder) -> Self {
        let (_folder, monitor) = (tempfile::tempdir().unwrap(), manual().start().unwrap());
        let path = _folder.path().join("pools.toml");
        fs::write(&path, GOOD).unwrap();
        let builder = LivePools::builder(&path, &monitor).period(Duration::MAX);
        let pools = describe(builder).start().unwrap();
        Self {
            pools,
            monitor,
            path,
            _folder,
        }
    }

    fn load(&self, text: impl AsRef<[u8]>) -> Result<Vec<Change>, SettingsError> {
        fs::write(&self.path, text).unwrap();
        self.pools.reload()
    }

    /// Renames the text into place, as editors do.
    fn replace(&self, text: &str) {
        let draft = self.path.with_extension("new");
        fs::write(&draft, text).unwrap();
        fs::rename(draft, &self.path).unwrap();
    }
}

#[test]
fn a_reload_applies_each_change_and_lists_old_and_new() {
    let rig = Rig::new();
    let text = GOOD
        .replace("max_size = 4", "max_size = 9")
        .replace("5m", "90s");
    let changes: Vec<_> = rig
        .load(text)
        .unwrap()
        .iter()
        .map(Change::to_string)
        .collect();
    let expected = [
        r#"pool "mail": max_size changes from 4 to 9"#,
        r#"pool "mail": alarms.silence changes from "5m" to "1m 30s""#,
    ];
    assert_eq!(changes, expected);
    assert_eq!(rig.pools.get("mail").unwrap().settings().max_size, 9);
    assert_eq!(
        rig.monitor.pool("mail").unwrap().alarms().silence.as_secs(),
        90
    );
}

#[test]
fn a_bad_file_names_its_line_and_key_and_changes_no_pool() {
    #[rustfmt::skip]
    let cases = [
        ("max_size = 4", "max_size = 1", 8, "pools.mail.max_size", "below the core_size"),
        ("max_size = 4", "max_sise = 4", 8, "pools.mail.max_sise", "unknown key"),
        ("max_size = 4", "max_size = -4", 8, "pools.mail.max_size", "whole number"),
        ("max_size = 4", "max_size = \"4\"", 8, "pools.mail.max_size", "the string"),
        ("max_size = 4", "max_size = 9999999999", 8, "pools.mail.max_size", "limit"),
        ("max_size = 4", "max_size =", 8, "max_size", "not valid TOML"),
        ("max_size = 4", "growth = \"threads-first\"", 8, "pools.mail.growth", "while the pool runs"),
        ("core_size = 2\n", "", 6, "pools.mail.core_size", "missing"),
        ("capacity = 5", "capacity = 0", 9, "pools.mail.queue_capacity", "while the pool runs"),
        ("capacity = 5", "capacity = \"unbounded\"", 8, "pools.mail.max_size", "threads-first"),
        ("\"abort\"", "\"drop\"", 10, "pools.mail.policy", "caller-runs"),
        ("\"5m\"", "300", 11, "pools.mail.alarms.silence", "duration"),
        ("\"5m\"", "\"5M\"", 11, "pools.mail.alarms.silence", "duration"),
        ("policy = \"abort\"", "alarms.busy_percent = 101", 10, "pools.mail.alarms.busy_percent", "1 to 100"),
        ("pools.mail", "pool.mail", 6, "pool", "unknown key"),
        ("pools.mail", "pools.post", 11, "pools.mail", "cannot be removed"),
    ];
    let rig = Rig::new();
    let (api, before) = (rig.pools.get("api").unwrap(), rig.pools.to_string());
    for (from, to, line, key, problem) in cases {
        let text = GOOD.replace("core_size = 1", "core_size = 3");
        let error = rig.load(text.replace(from, to)).unwrap_err();
        assert_eq!(
            (error.line(), error.key()),
            (Some(line), Some(key)),
            "{error}"
        );
        assert!(error.to_string().contains(problem), "{error}");
        assert_eq!(
            (api.settings().core_size, &rig.pools.to_string()),
            (1, &before)
        );
    }
}

#[test]
fn a_file_cut_at_any_byte_is_refused() {
    let rig = Rig::new();
    for length in 0..GOOD.trim_end().len() {
        let error = rig.load(&GOOD[..length]).unwrap_err();
        assert!(error.line().is_some() && error.key().is_some(), "{error}");
    }
}

#[test]
fn a_file_that_cannot_be_read_says_why() {
    let rig = Rig::new();
    let problem = |bytes: &[u8]| rig.load(bytes).unwrap_err().to_string();
    assert!(problem(b"\xff\xfe[\0").contains("UTF-8"));
    assert!(problem(&vec![b' '; 2 << 20]).contains("1 MiB"));
    fs::remove_file(&rig.path).unwrap();
    assert!(
        rig.pools
            .reload()
            .unwrap_err()
            .to_string()
            .contains("pools.toml")
    );
}

#[test]
fn other_ways_to_save_the_same_settings_change_nothing() {
    let rig = Rig::new();
    let windows = format!("\u{feff}{}\r\n\r\n", GOOD.replace('\n', "\r\n"));
    for text in [&windows, GOOD.trim_end(), &rig.pools.to_string()] {
        assert_eq!(rig.load(text), Ok(Vec::new()));
    }
}

#[test]
fn shrinking_a_queue_below_its_backlog_loses_nothing() {
    let _watchdog = watchdog();
    let (rig, probe) = (Rig::new(), Probe::new());
    let api = rig.pools.get("api").unwrap();
    let hold = Hold::new(&api, 1);
    (0..10).for_each(|_| api.execute(probe.task()).unwrap());
    rig.load(GOOD.replace("= 10", "= 2")).unwrap();
    assert_eq!(api.execute(|| ()).unwrap_err().reason(), Reason::Full);
    drop((hold, rig));
    assert_eq!(probe.counts(), (10, 10));
}

#[test]
fn a_third_partys_policy_can_be_named_and_a_pool_added() {
    let _watchdog = watchdog();
    let inline = |task: Task, _: &mut Saturation<'_>| Decision::RunHere(task);
    let rig = Rig::with(|builder| builder.policy("inline", inline));
    let added = "[pools.\"a\\nb\"]\ncore_size = 1\nqueue_capacity = 0\n";
    let changes = rig.load(format!("{added}{GOOD}")).unwrap();
    assert_eq!(
        changes[0].to_string(),
        r#"pool "a\nb": core_size starts as 1"#
    );
    let pool = rig.pools.get("a\nb").unwrap();
    let _hold = Hold::new(&pool, 1);
    pool.execute(|| ()).unwrap_err();
    rig.load(format!("{added}policy = \"inline\"\n{GOOD}"))
        .unwrap();
    pool.execute(|| ()).unwrap();
    assert_eq!(pool.stats().ran_on_caller, 1);
}

#[test]
fn a_change_that_the_applications_own_setup_forbids_changes_no_pool() {
    let rig = Rig::with(|builder| {
        builder.configure(|name, pool| if name == "z" { pool.ordered() } else { pool })
    });
    let text = format!("[pools.z]\ncore_size = 1\nqueue_capacity = 1\n{GOOD}");
    rig.load(&text).unwrap();
    let error = rig.load(text.replace("core_size = 1", "core_size = 2"));
    assert_eq!(error.unwrap_err().key(), Some("pools.z.max_size"));
    assert_eq!(rig.pools.into_pools()["api"].settings().core_size, 1);
}

#[test]
fn the_file_is_followed_through_a_mistake_that_is_reported_once() {
    let _watchdog = watchdog();
    let (reloaded, reloads) = mpsc::channel();
    let rig = Rig::with(|builder| {
        (builder.period(Duration::ZERO)).on_reload(move |it| _ = reloaded.send(it.clone()))
    });
    rig.replace(&GOOD.replace("30s", "soon"));
    assert_eq!(reloads.recv().unwrap().unwrap_err().line(), Some(4));
    rig.replace(&GOOD.replace("30s", "1s"));
    assert_eq!(reloads.recv().unwrap().unwrap()[0].key, "keep_alive");
    assert_eq!(
        rig.pools
            .get("api")
            .unwrap()
            .settings()
            .keep_alive
            .as_secs(),
        1
    );
    drop(rig);
    assert_eq!(reloads.iter().count(), 0);
}
