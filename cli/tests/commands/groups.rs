use crate::support::{Sandbox, rows};
use serde_json::json;

/// A group `grüppe` that has read two of five records.
fn with_group() -> Sandbox {
    let sandbox = Sandbox::with_topic("");
    sandbox.feed("produce log t", "a\nb\nc\nd\ne\n").ok();
    sandbox.run("consume log t --group grüppe --max 2").ok();
    sandbox
}

#[test]
fn lag_is_shown_with_its_cause() {
    let sandbox = with_group();
    assert_eq!(rows(&sandbox.run("group list log").ok())[1], "grüppe empty 0 3 0 t");
    assert_eq!(rows(&sandbox.run("group describe log grüppe").ok()).last().unwrap(), "t 0 2 5 3 0 - no consumer");

    sandbox.open().topic("t").unwrap().delete_before(0, 4).unwrap();
    assert_eq!(sandbox.json("group describe log grüppe")["partitions"][0]["causes"], json!(["offset_deleted"]));
    sandbox.run("consume log t --group grüppe").fails(1, &["group reset"]);
}

#[test]
fn a_reset_shows_old_and_new_and_acts_only_with_consent() {
    let sandbox = with_group();
    let committed = || sandbox.json("group describe log grüppe")["partitions"][0]["committed"].clone();
    assert_eq!(rows(&sandbox.run("group reset log grüppe --to latest").fails(2, &["--yes"]))[1], "t 0 2 5 skips 3");
    let plan = sandbox.json("group reset log grüppe --to earliest --dry-run");
    assert_eq!(plan, json!([{ "topic": "t", "partition": 0, "old": 2, "new": 0 }]));
    assert_eq!(committed(), 2);

    for (options, expected) in [("--to 4", 4), ("--shift -3", 1), ("--to 99", 5), ("--topic t -p 0 --to 2001-01-01", 0)]
    {
        sandbox.run(&format!("group reset log grüppe --yes {options}")).ok();
        assert_eq!(committed(), expected, "{options}");
    }
}

#[test]
fn a_deleted_group_starts_again() {
    let sandbox = with_group();
    sandbox.run("group delete log grüppe").fails(2, &["--yes"]);
    sandbox.run("group delete log grüppe --yes").ok();
    sandbox.run("group describe log grüppe").fails(1, &["no group \"grüppe\""]);
    assert_eq!(sandbox.run("consume log t --group grüppe --max 1").ok(), "a\n");
}
