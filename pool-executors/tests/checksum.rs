//! Runs the `checksum` example as its users do.

#![cfg(target_os = "linux")]

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::LazyLock;

use pool_testkit::watchdog;
use tempfile::{TempDir, tempdir};

/// The digest of "abc", from FIPS 180.
const ABC: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

/// `cargo test` builds the example beside the tests, unless it was asked for this test alone.
static EXAMPLE: LazyLock<PathBuf> = LazyLock::new(|| {
    let test = std::env::current_exe().unwrap();
    let profile = test.ancestors().nth(2).unwrap();
    let example = profile.join("examples/checksum");
    let modified = |path: &Path| path.metadata().and_then(|it| it.modified()).ok();
    if modified(&example) < modified(Path::new("examples/checksum.rs")) {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["build", "--example", "checksum"]);
        cargo.args(profile.ends_with("release").then_some("--release"));
        assert!(cargo.status().unwrap().success());
    }
    example
});

fn checksum(dir: &TempDir) -> Command {
    let mut command = Command::new(&*EXAMPLE);
    command.current_dir(dir).arg(".");
    command
}

fn tree_of_abc(names: &[&[u8]]) -> TempDir {
    let dir = tempdir().unwrap();
    for name in names {
        let path = dir.path().join(OsStr::from_bytes(name));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, "abc").unwrap();
    }
    dir
}

fn lines(output: &Output) -> Vec<&[u8]> {
    let mut lines: Vec<_> = output.stdout.split_inclusive(|&it| it == b'\n').collect();
    lines.sort();
    lines
}

fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into()
}

#[test]
fn agrees_with_sha256sum_on_thousands_of_files() {
    let _watchdog = watchdog();
    let dir = tempdir().unwrap();
    for n in 0..2000_usize {
        let folder = dir.path().join(format!("{}/{}", n % 7, n % 13));
        fs::create_dir_all(&folder).unwrap();
        let size = if n == 1 { (2 << 20) + 1 } else { n % 300 };
        let bytes: Vec<u8> = (0..size).map(|at| (at / 3 + n) as u8).collect();
        fs::write(folder.join(format!(".file {n}")), bytes).unwrap();
    }
    let ours = checksum(&dir).output().unwrap();
    let theirs = Command::new("find")
        .args([".", "-type", "f", "-exec", "sha256sum", "{}", "+"])
        .current_dir(&dir)
        .output()
        .unwrap();
    assert!(ours.status.success() && theirs.status.success());
    assert_eq!(lines(&ours).len(), 2000);
    assert_eq!(lines(&ours), lines(&theirs));
    assert!(stderr(&ours).contains("files done"), "{}", stderr(&ours));
    assert!(stderr(&ours).contains("2000 completed, 0 panicked"));
}

#[test]
fn odd_names_are_escaped_and_other_bytes_kept() {
    let _watchdog = watchdog();
    let cases: [(&[u8], &str, &[u8]); 6] = [
        (b"line\nfeed", "\\", b"line\\nfeed"),
        (b"carriage\rreturn", "\\", b"carriage\\rreturn"),
        (b"back\\slash/x", "\\", b"back\\\\slash/x"),
        (b"latin-1 \xe9\xff", "", b"latin-1 \xe9\xff"),
        (b"\ttab 'and\" *", "", b"\ttab 'and\" *"),
        (b"-", "", b"-"),
    ];
    let dir = tree_of_abc(&cases.map(|case| case.0));
    let mut expected = cases
        .map(|(_, marker, name)| [format!("{marker}{ABC}  ./").as_bytes(), name, b"\n"].concat());
    expected.sort();
    assert_eq!(lines(&checksum(&dir).output().unwrap()), expected);
}

#[test]
fn links_and_pipes_are_passed_over() {
    let _watchdog = watchdog();
    let dir = tree_of_abc(&[b"file"]);
    for (target, link) in [("file", "alias"), (".", "loop"), ("nowhere", "dangling")] {
        symlink(target, dir.path().join(link)).unwrap();
    }
    let mkfifo = Command::new("mkfifo").arg(dir.path().join("pipe")).status();
    assert!(mkfifo.unwrap().success());
    let output = checksum(&dir).output().unwrap();
    assert!(output.status.success());
    assert_eq!(output.stdout, format!("{ABC}  ./file\n").as_bytes());
}

#[test]
fn unreadable_files_are_named_and_the_rest_are_hashed() {
    let _watchdog = watchdog();
    let dir = tree_of_abc(&[b"open", b"secret", b"vault/inside"]);
    let set_mode = |name, mode| {
        fs::set_permissions(dir.path().join(name), Permissions::from_mode(mode)).unwrap();
    };
    set_mode("secret", 0);
    set_mode("vault", 0);
    set_mode("open", 0o644);
    set_mode(".", 0o755);
    // Root can read anything, so it runs the example as another user, from a place open to all.
    let bin = tempdir().unwrap();
    fs::set_permissions(&bin, Permissions::from_mode(0o755)).unwrap();
    let mut install = Command::new("install");
    assert!(
        install
            .arg(&*EXAMPLE)
            .arg(bin.path())
            .status()
            .unwrap()
            .success()
    );
    let mut command = Command::new(bin.path().join("checksum"));
    if File::open(dir.path().join("secret")).is_ok() {
        command.uid(65534);
    }
    let output = command.current_dir(&dir).arg(".").output().unwrap();
    set_mode("vault", 0o755);

    assert_eq!(output.status.code(), Some(1));
    assert_eq!(output.stdout, format!("{ABC}  ./open\n").as_bytes());
    for name in ["./secret", "./vault"] {
        let names_it = |line: &str| line.contains(name) && line.contains("Permission denied");
        assert!(stderr(&output).lines().any(names_it), "{}", stderr(&output));
    }
}

#[test]
fn an_empty_directory_succeeds_and_bad_arguments_are_explained() {
    let _watchdog = watchdog();
    let dir = tempdir().unwrap();
    let empty = checksum(&dir).output().unwrap();
    assert!(empty.status.success() && empty.stdout.is_empty());
    let cases: [(&[&str], &str); 3] = [
        (&[], "usage"),
        (&[".", "."], "usage"),
        (&["missing"], "missing: No such file"),
    ];
    for (arguments, message) in cases {
        let mut command = Command::new(&*EXAMPLE);
        let output = command.current_dir(&dir).args(arguments).output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert!(stderr(&output).contains(message), "{}", stderr(&output));
    }
}

fn closed_pipe() -> std::io::PipeWriter {
    use std::io::Write;

    let (_, mut writer) = std::io::pipe().unwrap();
    // Another test's child may hold the reading end, between its fork and its exec.
    while writer.write(b"?").is_ok() {}
    writer
}

#[test]
fn a_closed_standard_output_stops_the_work_without_a_fuss() {
    let _watchdog = watchdog();
    let dir = tree_of_abc(&[b"small"]);
    let output = checksum(&dir).stdout(closed_pipe()).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    let message = stderr(&output);
    assert!(message.contains("stop, ") || message.contains("terminated, "));
    assert_eq!(message.lines().count(), 1, "only the stats: {message}");
}

#[test]
fn a_full_disk_is_reported() {
    let _watchdog = watchdog();
    let dir = tree_of_abc(&[b"file"]);
    let full = File::create("/dev/full").unwrap();
    let output = checksum(&dir).stdout(full).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(stderr(&output).contains("No space left"));
}

#[test]
fn a_closed_standard_error_loses_no_line() {
    let _watchdog = watchdog();
    let dir = tree_of_abc(&[b"a", b"b"]);
    let output = checksum(&dir).stderr(closed_pipe()).output().unwrap();
    assert!(output.status.success());
    assert_eq!(lines(&output).len(), 2);
}
