use crate::{
    broker::{self, ADDRESS},
    rig::{Rig, append, assert_same},
    support::{eventually, rows, snapshot},
};
use skidway::{Config, Durability, Log, Record, TopicConfig};
use std::{thread, time::Duration};

#[test]
#[ignore = "needs a broker"]
fn partition_key_value_headers_and_timestamp_are_kept() {
    let rig = Rig::new(3);
    let lines = [
        r#"{"partition":2,"key":null,"value":null,"timestamp":1}"#,
        r#"{"partition":2,"key":"","value":"","timestamp":4102444800000}"#,
        r#"{"partition":0,"key":"k","value":null,"headers":[["a",null],["a",""],["","x"],["é\u0000z","\u0000"]]}"#,
        r#"{"partition":1,"key":"k","value":"no time","timestamp":-1}"#,
        r#"{"partition":1,"key":"k","value":"before 1970","timestamp":-86400000}"#,
    ];
    rig.log.close().unwrap();
    rig.sandbox.feed("produce log t --format jsonl", lines.join("\n")).ok();
    let before = snapshot(&rig.sandbox.path("log"));
    assert_eq!(rows(&rig.relay("").ok()), ["PARTITION FORWARDED POSITION", "0 1 1", "1 2 2", "2 2 2"]);
    rig.assert_same_on_both_sides();
    assert!(snapshot(&rig.sandbox.path("log")) == before);
}

#[test]
#[ignore = "needs a broker"]
fn the_kafka_topic_has_the_same_name_by_default_and_a_second_run_sends_only_what_is_new() {
    let rig = Rig::new(2);
    let topic = rig.log.create_topic(&rig.name, TopicConfig::default().partitions(2)).unwrap();
    let relay = || rig.sandbox.run(&format!("relay log {} --to {ADDRESS}", rig.name)).ok();
    relay();
    append(&topic, 0..100);
    relay();
    relay();
    append(&topic, 100..150);
    relay();
    assert_eq!(rig.in_kafka().len(), 150);
}

#[test]
#[ignore = "needs a broker"]
fn a_full_queue_only_slows_it() {
    let rig = Rig::new(2);
    append(&rig.topic, 0..2000);
    assert_eq!(rig.forward("-X queue.buffering.max.messages=50"), 2000);
    rig.assert_same_on_both_sides();
    rig.topic.append(Record::new(vec![7; 3000])).unwrap();
    rig.relay("-X queue.buffering.max.kbytes=1").fails(1, &["too large for queue.buffering.max.kbytes"]);
}

#[test]
#[ignore = "needs a broker"]
fn only_committed_records_are_forwarded() {
    let rig = Rig::new(1);
    let begin = |value| {
        let mut transaction = rig.log.begin().unwrap();
        transaction.append(&rig.topic, Record::new(value)).unwrap();
        transaction
    };
    begin("committed").commit().unwrap();
    begin("aborted").abort().unwrap();
    let open = begin("open");
    append(&rig.topic, 0..3);
    rig.relay("").fails(0, &["open transaction"]);
    assert_eq!(rig.in_kafka().len(), 1);

    open.commit().unwrap();
    assert_eq!(rig.forward(""), 4);
    rig.assert_same_on_both_sides();
}

#[test]
#[ignore = "needs a broker"]
fn kills_beside_a_buffered_writer_neither_lose_nor_repeat() {
    let mut rig = Rig::new(3);
    rig.log.close().unwrap();
    rig.log = Log::open(rig.sandbox.path("log"), Config::default().durability(Durability::Buffered)).unwrap();
    rig.topic = rig.log.topic("t").unwrap();
    let (member, mut random) = (broker::group_member("onlooker"), fastrand::Rng::with_seed(7));
    for round in 0..12 {
        append(&rig.topic, round * 4000..round * 4000 + 3000);
        let (before, _relay) = (broker::end(&member, &rig.name), rig.follow(""));
        // Most kills should land while records are on their way, rather than while the relay starts.
        if round % 4 != 3 {
            eventually(|| broker::end(&member, &rig.name) > before + 1);
        }
        append(&rig.topic, round * 4000 + 3000..(round + 1) * 4000);
        thread::sleep(Duration::from_millis(random.u64(0..60)));
    }
    rig.forward("");
    rig.assert_same_on_both_sides();
    let sent = broker::script(&["read", &rig.name, "read_uncommitted"]).lines().count();
    assert!(sent > 48_000, "no kill met an open transaction");
}

#[test]
#[ignore = "needs a broker"]
fn a_follower_outlives_the_writer_and_ends_cleanly_on_ctrl_c() {
    let mut rig = Rig::new(2);
    let relay = rig.follow("");
    append(&rig.topic, 0..50);
    rig.wait_until_forwarded();
    rig.log.close().unwrap();
    rig.log = rig.sandbox.open();
    rig.topic = rig.log.topic("t").unwrap();
    append(&rig.topic, 50..100);
    rig.wait_until_forwarded();
    relay.signal("INT");
    relay.ending().ok();
    rig.assert_same_on_both_sides();
}

#[test]
#[ignore = "needs a broker"]
fn a_second_relay_fences_the_first() {
    let rig = Rig::new(2);
    let first = rig.follow("");
    append(&rig.topic, 0..50);
    rig.wait_until_forwarded();
    first.signal("STOP");
    let mut second = rig.follow("");
    append(&rig.topic, 50..100);
    rig.wait_until_forwarded();
    first.signal("CONT");
    first.ending().fails(1, &["another relay", "fenced"]);
    append(&rig.topic, 100..150);
    rig.wait_until_forwarded();
    assert!(second.is_running());
    rig.assert_same_on_both_sides();
}

#[test]
#[ignore = "needs a broker"]
fn a_relay_whose_transaction_timed_out_goes_on() {
    let rig = Rig::new(1);
    append(&rig.topic, 0..10);
    let (member, mut relay) = (broker::group_member(&rig.group()), rig.follow("-X transaction.timeout.ms=3000"));
    rig.wait_until_forwarded();
    let mut appended = 10;
    // Stops it with records in Kafka that it has not committed.
    let end = loop {
        let before = broker::end(&member, &rig.name);
        append(&rig.topic, appended..appended + 20_000);
        appended += 20_000;
        while broker::end(&member, &rig.name) <= before + 1 {}
        relay.signal("STOP");
        thread::sleep(Duration::from_millis(300));
        let end = broker::end(&member, &rig.name);
        if broker::committed(&member, &rig.name, 1) == u64::from(appended - 20_000) {
            break end;
        }
        relay.signal("CONT");
        rig.wait_until_forwarded();
    };
    // The broker's abort adds a marker.
    eventually(|| broker::end(&member, &rig.name) > end);
    relay.signal("CONT");
    rig.wait_until_forwarded();
    assert!(relay.is_running());
    rig.assert_same_on_both_sides();
}

#[test]
#[ignore = "needs a broker"]
fn partitions_that_both_sides_gain_are_forwarded_and_one_side_alone_stops_it() {
    let rig = Rig::new(1);
    let relay = rig.follow("");
    append(&rig.topic, 0..20);
    rig.wait_until_forwarded();
    broker::grow_topic(&rig.name, 3);
    rig.topic.alter(TopicConfig::default().partitions(3)).unwrap();
    append(&rig.topic, 20..80);
    rig.wait_until_forwarded();
    rig.topic.alter(TopicConfig::default().partitions(4)).unwrap();
    relay.ending().fails(1, &["partition counts differ", "has 4", "has 3"]);
    rig.assert_same_on_both_sides();
}

#[test]
#[ignore = "needs a broker"]
fn gaps_left_by_compaction_and_markers_are_no_loss() {
    let rig = Rig::with(TopicConfig::default().compact(true), &[]);
    append(&rig.topic, 0..10);
    let mut expected = rig.in_log();
    assert_eq!(rig.forward(""), 10);
    (0..3).for_each(|_| append(&rig.topic, 0..10));
    rig.log.maintain().unwrap();
    expected.extend(rig.in_log());
    assert_eq!(rig.forward(""), 10);

    let mut transaction = rig.log.begin().unwrap();
    transaction.append(&rig.topic, Record::new("aborted").key("k")).unwrap();
    transaction.abort().unwrap();
    assert_eq!(rig.forward(""), 0);
    rig.topic.delete_before(0, rig.topic.offsets(0).unwrap().end).unwrap();
    append(&rig.topic, 10..15);
    expected.extend(rig.in_log());
    assert_eq!(rig.forward(""), 5);
    assert_same(&rig.in_kafka(), &expected);
}
