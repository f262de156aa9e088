//! Commands beside a program that has the log open.

use crate::support::{Sandbox, eventually, snapshot};
use serde_json::{Value, json};
use skidway::{ConsumerConfig, Record, TopicConfig};
use std::time::Duration;

#[test]
fn a_command_that_writes_names_the_holder_of_the_lock() {
    let sandbox = Sandbox::with_topic("");
    let _log = sandbox.open();
    for words in ["produce log t", "topic create log u", "topic delete log t --yes", "consume log t --group g"] {
        sandbox.run(words).fails(1, &["locked", &std::process::id().to_string()]);
    }
}

#[test]
fn commands_that_only_look_change_nothing() {
    let sandbox = Sandbox::with_topic("");
    sandbox.feed("produce log t", "a\n").ok();
    let before = snapshot(&sandbox.path("log"));
    for words in [
        "topic list log",
        "topic describe log t",
        "consume log t",
        "group list log",
        "group reset log g --topic t --to latest --dry-run",
        "txn list log",
        "verify log",
        "top log --interval 1ms",
        "export log t out",
    ] {
        sandbox.run(words).ok();
        assert!(snapshot(&sandbox.path("log")) == before, "{words}");
    }
}

#[test]
fn follow_prints_new_records_those_of_new_partitions_too() {
    let sandbox = Sandbox::with_topic("");
    let topic = sandbox.open().topic("t").unwrap();
    let mut follower = sandbox.start("consume log t --follow --max 3");
    for (partition, value) in [(0, "a"), (0, "b"), (1, "c")] {
        topic.alter(TopicConfig::default().partitions(partition + 1)).unwrap();
        topic.append(Record::new(value).partition(partition)).unwrap();
        assert_eq!(follower.next_line(), value);
    }
    assert!(follower.child.wait().unwrap().success());
}

#[test]
fn a_slow_consumer_is_told_from_an_open_transaction() {
    let sandbox = Sandbox::with_topic("--partitions 2");
    let log = sandbox.open();
    let topic = log.topic("t").unwrap();
    let mut consumer = log.consumer("g", &[&topic], ConsumerConfig::default().name("worker")).unwrap();
    consumer.poll(Duration::ZERO).unwrap();
    let mut transaction = log.producer("importer").unwrap().begin().unwrap();
    transaction.append(&topic, Record::new("open").partition(1)).unwrap();
    topic.append_all([0, 1].map(|partition| Record::new("plain").partition(partition))).unwrap();
    let id = log.transactions().unwrap()[0].id;

    eventually(|| {
        let output = sandbox.run("group describe log g --json");
        let group: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
        let row = |index: usize| ["owner", "lag", "held_by", "causes"].map(|name| &group["partitions"][index][name]);
        json!([row(0), row(1)])
            == json!([["worker", 1, null, ["slow_consumer"]], ["worker", 0, id, ["open_transaction"]]])
    });
    eventually(|| sandbox.json("txn list log")[0]["producer"] == "importer");
    assert_eq!(sandbox.json("txn list log")[0]["id"], id);
    assert_eq!(sandbox.json(&format!("txn describe log {id}"))["partitions"][0]["held_back"], 2);
    assert!(sandbox.run("consume log t").stderr.contains("open transaction"));
    sandbox.run("txn describe log 999").fails(1, &["no open transaction 999"]);
}

#[test]
fn top_shows_the_writer_and_the_rates_of_topics() {
    let sandbox = Sandbox::with_topic("");
    sandbox.feed("produce log t", "a\nb\n").ok();
    sandbox.run("consume log t --group g --max 1").ok();
    let idle = sandbox.json("top log --interval 1ms");
    assert_eq!(
        json!([idle["writer"], idle["topics"][0]["offsets_per_second"], idle["groups"][0]["lag"]]),
        json!([null, 0.0, 1])
    );
    assert!(sandbox.run("top log --prometheus").ok().contains(r#"topic="t""#));

    let (topic, top) = (sandbox.open().topic("t").unwrap(), sandbox.start("top log --json --interval 50ms -n 9999"));
    eventually(|| {
        topic.append(Record::new("more")).unwrap();
        let frame: Value = serde_json::from_str(&top.next_line()).unwrap();
        frame["topics"][0]["offsets_per_second"].as_f64() > Some(0.0) && frame["writer"]["process"].is_string()
    });
}

#[test]
fn a_backup_of_a_live_log_opens_with_its_group_offsets() {
    let sandbox = Sandbox::with_topic("");
    sandbox.feed("produce log t", "a\nb\n").ok();
    sandbox.run("consume log t --group g --max 1").ok();
    let topic = sandbox.open().topic("t").unwrap();
    topic.append(Record::new("c")).unwrap();
    eventually(|| sandbox.run("consume log t").ok() == "a\nb\nc\n");

    assert_eq!(sandbox.json("backup log copy")["topics"], 1);
    sandbox.run("backup log copy").fails(1, &["copy"]);
    assert_eq!(sandbox.run("consume copy t --group g").ok(), "b\nc\n");
}
