use crate::{
    broker,
    rig::{Rig, append},
};
use rdkafka::{
    Offset, TopicPartitionList,
    consumer::{CommitMode, Consumer},
};
use skidway::{Config, Log, Record, TopicConfig};

fn after_forwarding_ten() -> Rig {
    let rig = Rig::new(1);
    append(&rig.topic, 0..10);
    assert_eq!(rig.forward(""), 10);
    rig
}

#[test]
#[ignore = "needs a broker"]
fn records_removed_before_they_were_forwarded_stop_it_until_it_is_reset() {
    let rig = after_forwarding_ten();
    append(&rig.topic, 10..30);
    rig.topic.delete_before(0, 25).unwrap();
    rig.relay("").fails(1, &["offsets 10 to 24", "retention", "--reset-to earliest --partition 0"]);
    rig.relay("--reset-to earliest --partition 0").fails(2, &["offset 25", "--yes"]);
    assert_eq!(rig.forward("--reset-to earliest --partition 0 --yes"), 0);
    assert_eq!(rig.forward(""), 5);
    assert_eq!(rig.in_kafka().len(), 15);
}

#[test]
#[ignore = "needs a broker"]
fn retention_that_overtakes_a_running_relay_stops_it() {
    let rig = after_forwarding_ten();
    let relay = rig.follow("");
    append(&rig.topic, 10..11);
    rig.wait_until_forwarded();
    relay.signal("STOP");
    append(&rig.topic, 11..30);
    rig.topic.delete_before(0, 25).unwrap();
    relay.signal("CONT");
    relay.ending().fails(1, &["offsets 11 to 24"]);
}

#[test]
#[ignore = "needs a broker"]
fn a_first_run_starts_at_the_earliest_record_and_says_so() {
    let rig = Rig::new(1);
    append(&rig.topic, 0..10);
    rig.topic.delete_before(0, 4).unwrap();
    rig.relay("").fails(0, &["earliest"]);
    rig.assert_same_on_both_sides();
}

#[test]
#[ignore = "needs a broker"]
fn a_position_that_kafka_has_dropped_never_causes_repeats() {
    let rig = after_forwarding_ten();
    append(&rig.topic, 10..15);
    broker::delete_group(&rig.group());
    rig.relay("").fails(1, &["no position", "--reset-to"]);
    rig.forward("--reset-to 10 --yes");
    assert_eq!(rig.forward(""), 5);
    rig.assert_same_on_both_sides();

    broker::delete_records(&rig.name);
    broker::delete_group(&rig.group());
    rig.relay("").fails(1, &["no position"]);
}

#[test]
#[ignore = "needs a broker"]
fn a_kafka_topic_that_was_made_again_is_filled_from_the_start() {
    let rig = after_forwarding_ten();
    broker::delete_topic(&rig.name);
    broker::create_topic(&rig.name, 1, &[]);
    assert_eq!(rig.forward(""), 10);
    rig.assert_same_on_both_sides();
}

#[test]
#[ignore = "needs a broker"]
fn a_kafka_topic_that_is_made_again_under_a_follower_is_filled_from_the_start() {
    let rig = after_forwarding_ten();
    let relay = rig.follow("");
    append(&rig.topic, 10..11);
    rig.wait_until_forwarded();
    relay.signal("STOP");
    broker::delete_topic(&rig.name);
    broker::create_topic(&rig.name, 1, &[]);
    append(&rig.topic, 11..20);
    relay.signal("CONT");
    rig.wait_until_forwarded();
    rig.assert_same_on_both_sides();
}

#[test]
#[ignore = "needs a broker"]
fn an_offset_that_another_tool_committed_is_no_position() {
    let (rig, mut offsets) = (after_forwarding_ten(), TopicPartitionList::new());
    offsets.add_partition_offset(&rig.name, 0, Offset::Offset(3)).unwrap();
    broker::group_member(&rig.group()).commit(&offsets, CommitMode::Sync).unwrap();
    rig.relay("").fails(1, &["no position"]);
}

#[test]
#[ignore = "needs a broker"]
fn a_topic_that_was_made_again_is_refused() {
    let rig = after_forwarding_ten();
    let relay = rig.follow("");
    append(&rig.topic, 10..11);
    rig.wait_until_forwarded();
    rig.log.delete_topic("t").unwrap();
    let topic = rig.log.create_topic("t", TopicConfig::default()).unwrap();
    relay.ending().fails(1, &["was deleted"]);

    append(&topic, 100..105);
    rig.relay("").fails(1, &["beyond its end", "made again"]);
    append(&topic, 105..130);
    rig.relay("").fails(1, &["other records", "made again"]);
    topic.delete_before(0, 11).unwrap();
    rig.relay("").fails(1, &["another log or topic"]);
    rig.forward("--reset-to earliest --yes");
    assert_eq!(rig.forward(""), 19);
}

#[test]
#[ignore = "needs a broker"]
fn another_log_is_refused_until_it_has_its_own_name() {
    let rig = after_forwarding_ten();
    let other = Log::open(rig.sandbox.path("other"), Config::default()).unwrap();
    append(&other.create_topic("t", TopicConfig::default()).unwrap(), 100..120);
    let relay_other = |options: &str| rig.sandbox.run(&rig.words("other", options));
    relay_other("").fails(1, &["another log", "--name"]);
    relay_other(&format!("--name {} --reset-to earliest --yes", rig.name)).ok();
    relay_other(&format!("--name {}", rig.name)).ok();
    assert_eq!(rig.forward(""), 0);
    assert_eq!(rig.in_kafka().len(), 30);
}

#[test]
#[ignore = "needs a broker"]
fn a_backup_goes_on_only_if_it_holds_all_that_was_forwarded() {
    let rig = after_forwarding_ten();
    rig.log.backup(rig.sandbox.path("older")).unwrap();
    // The position passes these, and the older backup will give their offsets to committed records.
    let mut transaction = rig.log.begin().unwrap();
    transaction.append(&rig.topic, Record::new("aborted")).unwrap();
    transaction.abort().unwrap();
    rig.forward("");
    append(&rig.topic, 10..20);
    rig.log.backup(rig.sandbox.path("newer")).unwrap();

    let relay_from = |directory| rig.sandbox.run(&rig.words(directory, ""));
    relay_from("older").fails(1, &["beyond its end", "backup"]);
    append(&Log::open(rig.sandbox.path("older"), Config::default()).unwrap().topic("t").unwrap(), 100..120);
    relay_from("older").fails(1, &["other records", "backup"]);
    relay_from("newer").fails(0, &["another copy"]);
    rig.assert_same_on_both_sides();
}
