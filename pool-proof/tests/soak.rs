//! A soak that passes means something only if a broken pool makes it fail.

use std::process::Command;

fn assert_caught(plant: &str, patience: &str, causes: &[&str]) {
    let output = Command::new(env!("CARGO_BIN_EXE_stress"))
        .args(["--seed", "2", "--seconds", "120", "--plant", plant])
        .args(["--patience", patience])
        .output()
        .unwrap();
    let report = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(1), "{report}");
    assert!(causes.iter().any(|it| report.contains(it)), "{report}");
    assert!(report.contains("--seed 2 --round "), "{report}");
}

#[test]
fn a_task_dropped_unrun_is_caught() {
    assert_caught("lose", "60", &["accepted tasks never ran"]);
}

#[test]
fn a_task_that_is_never_dropped_is_caught() {
    // If it has a handle, that hangs first.
    assert_caught("forget", "2", &["never dropped", "still has", "hang"]);
}

#[test]
fn leaked_memory_is_caught() {
    assert_caught("leak", "60", &["bytes have leaked"]);
}

#[test]
fn a_hang_is_caught_and_the_pool_described() {
    assert_caught("stall", "1", &["pool: running", "pool: shutdown"]);
}
