use crate::support::{Sandbox, rows};
use serde_json::json;

#[test]
fn settings_are_typed_as_people_type_them_and_alter_keeps_the_rest() {
    let sandbox = Sandbox::with_topic("--partitions 2 --retention-bytes 10GiB --retention-age 7d --compact");
    sandbox.run("topic alter log t --compression zstd --segment-bytes 1.5MB --segment-age 1h30m").ok();
    let settings = &sandbox.json("topic describe log t")["settings"];
    let names = ["partitions", "retention_bytes", "retention_age_ms", "compact", "segment_bytes", "segment_age_ms"];
    assert_eq!(
        json!(names.map(|name| &settings[name])),
        json!([2, 10_u64 << 30, 604_800_000, true, 1_500_000, 5_400_000])
    );

    sandbox.run("topic alter log t --retention-age unlimited --compact false").ok();
    let shown = rows(&sandbox.run("topic describe log t").ok());
    for row in [
        "retention-age unlimited",
        "retention-bytes 10.0 GiB",
        "compact false",
        "compression zstd",
        "segment-age 1h30m",
    ] {
        assert!(shown.iter().any(|shown| shown == row), "{row} is not in {shown:?}");
    }
}

#[test]
fn describe_shows_offsets_and_skew() {
    let sandbox = Sandbox::with_topic("--partitions 2");
    sandbox.feed("produce log t --format jsonl", "{\"partition\":1,\"value\":\"a\"}\n".repeat(3)).ok();
    let description = sandbox.json("topic describe log t");
    let shown = |index: usize| {
        ["start", "stable", "high_watermark", "end", "skew"].map(|name| &description["partitions"][index][name])
    };
    assert_eq!(json!([shown(0), shown(1)]), json!([[0, 0, 0, 0, 0.0], [0, 3, 3, 3, 2.0]]));
    assert!(rows(&sandbox.run("topic list log").ok())[1].starts_with("t 2 3 "));
}

#[test]
fn deleting_needs_consent() {
    let sandbox = Sandbox::with_topic("");
    sandbox.feed("topic delete log t", "y\n").fails(2, &["--yes"]);
    assert_eq!(sandbox.json("topic list log")[0]["name"], "t");
    sandbox.run("topic delete log t --yes").ok();
    assert_eq!(sandbox.json("topic list log"), json!([]));
}

#[test]
fn a_refused_topic_leaves_no_new_log_and_spares_an_old_one() {
    let sandbox = Sandbox::with_topic("");
    sandbox.run("topic create new/log a/b").fails(1, &["not a valid topic name"]);
    assert!(!sandbox.path("new").exists());
    sandbox.run("topic create log t").fails(1, &["already exists"]);
    assert_eq!(sandbox.json("topic list log")[0]["name"], "t");
}
