//! The `pool-durable` command.

use std::process::Command;

use pool_durable::{Kind, State};
use serde_json::{Value, json};

use crate::support::*;

on_every_store!(
    every_command_works_in_text_and_json,
    mistakes_are_named_and_change_nothing
);

fn run(place: &Place, args: &str) -> Result<String, String> {
    let output = Command::new(env!("CARGO_BIN_EXE_pool-durable"))
        .args([
            if place.is_sqlite() {
                "--sqlite"
            } else {
                "--postgres"
            },
            &place.address,
        ])
        .args(args.split(' '))
        .output()
        .unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() {
        Ok(text(output.stdout))
    } else {
        Err(text(output.stderr))
    }
}

fn every_command_works_in_text_and_json(place: &Place) {
    let queue = place.open();
    submit(&queue, number(7).key("seven"));
    submit(
        &queue,
        Kind::new("two\nlines\x1b[0m")
            .task(&[u128::MAX])
            .unwrap()
            .delay(HOUR),
    );
    let text = |args| run(place, args).unwrap();
    let json = |args: &str| {
        serde_json::from_str::<Value>(&run(place, &format!("{args} --json")).unwrap()).unwrap()
    };

    assert!(text("counts").starts_with("scheduled   1\nready       1\n"));
    assert_eq!(json("counts")["ready"], 1);
    assert_eq!(text("list").lines().count(), 3);
    assert!(text("list --after 1").ends_with("two\\nlines\\u{1b}[0m\n"));
    assert_eq!(
        json("list --state ready --kind number --limit 5"),
        json!([json("show 1")])
    );
    assert_eq!(
        (&json("show 1")["payload"], &json("show 1")["key"]),
        (&json!(7), &json!("seven"))
    );
    assert!(text("show 2").contains(&u128::MAX.to_string()));

    assert_eq!(json("retry 2"), json!({"retried": 2}));
    assert_eq!(text("cancel 1"), "cancelled task 1\n");
    assert_eq!(
        (count(&queue, State::Ready), count(&queue, State::Cancelled)),
        (1, 1)
    );
    assert_eq!(
        text("purge --state cancelled --older-than 1h"),
        "purged 0\n"
    );
    assert_eq!(json("purge --state cancelled"), json!({"purged": 1}));
}

fn mistakes_are_named_and_change_nothing(place: &Place) {
    assert!(run(place, "counts").is_err());
    assert!(!place.path("tasks.db").exists());
    let queue = place.open();
    submit(&queue, number(1));
    for (args, words) in [
        ("show 9", "there is no task 9"),
        ("retry 1", "task 1 is ready"),
        ("list --state busy", "not a state (scheduled, ready"),
        ("purge --state ready", "only done, dead or cancelled"),
        ("purge --state done --older-than soon", "--older-than"),
    ] {
        assert!(run(place, args).unwrap_err().contains(words), "{args}");
    }
    assert_eq!(count(&queue, State::Ready), 1);
}
