//! Administering the broker that `.ci/relay` started.

use crate::support::{Outcome, eventually};
use rdkafka::{
    ClientConfig, Offset, TopicPartitionList,
    admin::{AdminClient, AdminOptions, AlterConfig, NewPartitions, NewTopic, ResourceSpecifier, TopicReplication},
    client::DefaultClientContext,
    consumer::{BaseConsumer, Consumer},
};
use std::{
    env,
    path::{Path, PathBuf},
    pin::pin,
    process::Command,
    task::{Context, Poll, Waker},
    thread,
    time::Duration,
};

pub const ADDRESS: &str = "127.0.0.1:19092";
const TIMEOUT: Duration = Duration::from_secs(30);

pub fn directory() -> PathBuf {
    env::var_os("SKIDWAY_BROKER").expect("these tests are run by .ci/relay").into()
}

/// Runs `tests/kafka/kafka`, and gives its output.
pub fn script(words: &[&str]) -> String {
    Outcome::of(Command::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/kafka/kafka")).args(words)).ok()
}

/// `start`, `stop` or `crash`.
pub fn control(command: &str) {
    script(&[command, directory().to_str().unwrap()]);
}

pub fn create_topic(name: &str, partitions: u32, settings: &[(&str, &str)]) {
    let topic = NewTopic::new(name, partitions as i32, TopicReplication::Fixed(1));
    let topic = settings.iter().fold(topic, |topic, (key, value)| topic.set(key, value));
    wait_for(admin().create_topics([&topic], &AdminOptions::new())).unwrap().remove(0).unwrap();
    eventually(|| partitions_of(name) == partitions);
}

pub fn grow_topic(name: &str, partitions: u32) {
    let change = NewPartitions::new(name, partitions as usize);
    wait_for(admin().create_partitions([&change], &AdminOptions::new())).unwrap().remove(0).unwrap();
    eventually(|| partitions_of(name) == partitions);
}

pub fn alter_topic(name: &str, key: &str, value: &str) {
    let change = AlterConfig::new(ResourceSpecifier::Topic(name)).set(key, value);
    wait_for(admin().alter_configs([&change], &AdminOptions::new())).unwrap().remove(0).unwrap();
}

pub fn delete_topic(name: &str) {
    wait_for(admin().delete_topics(&[name], &AdminOptions::new())).unwrap().remove(0).unwrap();
    eventually(|| partitions_of(name) == 0);
}

/// Does what Kafka's retention would.
pub fn delete_records(name: &str) {
    let mut ends = TopicPartitionList::new();
    ends.add_partition_offset(name, 0, Offset::End).unwrap();
    wait_for(admin().delete_records(&ends, &AdminOptions::new())).unwrap();
}

/// Does what the expiry of its offsets would.
pub fn delete_group(name: &str) {
    wait_for(admin().delete_groups(&[name], &AdminOptions::new())).unwrap().remove(0).unwrap();
}

/// It is 0 if there is no such topic.
pub fn partitions_of(name: &str) -> u32 {
    let metadata = admin().inner().fetch_metadata(Some(name), TIMEOUT).unwrap();
    metadata.topics()[0].partitions().len() as u32
}

pub fn group_member(group: &str) -> BaseConsumer {
    config().set("group.id", group).set("isolation.level", "read_uncommitted").create().unwrap()
}

/// The sum of a group's committed offsets.
pub fn committed(member: &BaseConsumer, topic: &str, partitions: u32) -> u64 {
    let mut asked = TopicPartitionList::new();
    asked.add_partition_range(topic, 0, partitions as i32 - 1);
    let Ok(offsets) = member.committed_offsets(asked, TIMEOUT) else { return 0 };
    offsets.elements().iter().map(|entry| entry.offset().to_raw().unwrap().max(0) as u64).sum()
}

/// Where partition 0 ends, counting records that are not committed.
pub fn end(member: &BaseConsumer, topic: &str) -> i64 {
    member.fetch_watermarks(topic, 0, TIMEOUT).map_or(0, |(_, end)| end)
}

fn config() -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", ADDRESS).set("allow.auto.create.topics", "false");
    config
}

fn admin() -> AdminClient<DefaultClientContext> {
    config().create().unwrap()
}

fn wait_for<T>(future: impl Future<Output = T>) -> T {
    let mut future = pin!(future);
    loop {
        match future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(outcome) => return outcome,
            Poll::Pending => thread::sleep(Duration::from_millis(5)),
        }
    }
}
