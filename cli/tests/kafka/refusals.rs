use crate::{
    broker::{self, ADDRESS},
    rig::{Rig, append, assert_same},
    support::eventually,
};
use skidway::{Record, TopicConfig};

#[test]
#[ignore = "needs a broker"]
fn a_missing_topic_is_not_created_and_partition_counts_must_match() {
    let rig = Rig::without_kafka_topic(TopicConfig::default().partitions(2));
    append(&rig.topic, 0..10);
    rig.sandbox.run(&format!("relay log typo --to {ADDRESS}")).fails(1, &["no topic \"typo\""]);
    rig.relay("--follow").fails(1, &["has no topic", &rig.name, "2 partitions"]);
    assert_eq!(broker::partitions_of(&rig.name), 0);

    broker::create_topic(&rig.name, 1, &[]);
    rig.relay("").fails(1, &["partition counts differ", "has 2", "has 1"]);
    broker::grow_topic(&rig.name, 3);
    rig.relay("").fails(1, &["partition counts differ", "has 2", "has 3"]);
}

#[test]
#[ignore = "needs a broker"]
fn a_record_too_large_for_the_broker_is_named_and_passes_once_the_limit_is_raised() {
    let rig = Rig::new(2);
    append(&rig.topic, 0..20);
    let large = |partition| rig.topic.append(Record::new(vec![7; 3 << 20]).partition(partition)).unwrap();
    let (first, _) = (large(0), large(1));
    append(&rig.topic, 20..40);
    rig.relay("").fails(1, &["the record at offset", "max.message.bytes"]);
    rig.relay("-X message.max.bytes=2000000").fails(1, &[&format!("offset {} of partition 0", first.offset)]);

    broker::alter_topic(&rig.name, "max.message.bytes", "4000000");
    eventually(|| rig.relay("").status == Some(0));
    rig.assert_same_on_both_sides();
}

#[test]
#[ignore = "needs a broker"]
fn batches_shrink_to_a_small_limit_and_a_refused_record_can_be_skipped() {
    let rig = Rig::with(TopicConfig::default(), &[("max.message.bytes", "5000")]);
    append(&rig.topic, 0..500);
    rig.topic.append(Record::new(vec![7; 6000])).unwrap();
    append(&rig.topic, 501..600);
    let mut expected = rig.in_log();
    rig.relay("").fails(1, &["offset 500 of partition 0", "too large", "--reset-to 501 --partition 0"]);
    assert_same(&rig.in_kafka(), &expected[..500]);

    rig.forward("--reset-to 501 --partition 0 --yes");
    assert_eq!(rig.forward(""), 99);
    expected.remove(500);
    assert_same(&rig.in_kafka(), &expected);
}

#[test]
#[ignore = "needs a broker"]
fn timestamp_zero_is_never_replaced_unasked() {
    let rig = Rig::new(1);
    rig.topic.append_all([5, 0, 9].map(|time| Record::new("v").timestamp(time))).unwrap();
    rig.relay("").fails(1, &["offset 1 of partition 0", "--min-timestamp"]);
    assert_eq!(rig.forward("--min-timestamp 1"), 2);
    assert_eq!(Vec::from_iter(rig.in_kafka().iter().map(|record| record["timestamp"].as_i64().unwrap())), [5, 1, 9]);
}

#[test]
#[ignore = "needs a broker"]
fn a_record_that_the_kafka_topic_forbids_is_named() {
    for (setting, record, reason) in [
        (("cleanup.policy", "compact"), Record::new("no key"), "without a key"),
        (("message.timestamp.before.max.ms", "3600000"), Record::new("old").timestamp(5), "timestamp"),
    ] {
        let rig = Rig::with(TopicConfig::default(), &[setting]);
        append(&rig.topic, 0..7);
        rig.topic.append(record).unwrap();
        append(&rig.topic, 8..12);
        rig.relay("").fails(1, &["offset 7 of partition 0", reason]);
        assert_same(&rig.in_kafka(), &rig.in_log()[..7]);
    }
}
