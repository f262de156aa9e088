//! A log whose topic `t` is relayed to a Kafka topic of its own.

use crate::{
    broker::{self, ADDRESS},
    support::{Outcome, Sandbox, eventually, json_lines},
};
use serde_json::Value;
use skidway::{Log, Record, Topic, TopicConfig};
use std::{
    fs::{self, File},
    ops::Range,
    path::PathBuf,
    process::{Child, Command, Stdio},
};

pub struct Rig {
    pub sandbox: Sandbox,
    pub log: Log,
    pub topic: Topic,
    /// The topic in Kafka.
    pub name: String,
}

impl Rig {
    pub fn new(partitions: u32) -> Self {
        Self::with(TopicConfig::default().partitions(partitions), &[])
    }

    pub fn with(config: TopicConfig, kafka_settings: &[(&str, &str)]) -> Self {
        let rig = Self::without_kafka_topic(config);
        broker::create_topic(&rig.name, rig.topic.partitions(), kafka_settings);
        rig
    }

    pub fn without_kafka_topic(config: TopicConfig) -> Self {
        let sandbox = Sandbox::new();
        let log = sandbox.open();
        let topic = log.create_topic("t", config).unwrap();
        Self { sandbox, log, topic, name: format!("t{}", fastrand::u64(..)) }
    }

    pub fn group(&self) -> String {
        format!("skidway-relay.{}", self.name)
    }

    pub fn words(&self, directory: &str, options: &str) -> String {
        format!("relay {directory} t --to {ADDRESS} --kafka-topic {} {options}", self.name)
    }

    pub fn relay(&self, options: &str) -> Outcome {
        self.sandbox.run(&self.words("log", options))
    }

    /// Runs the relay, and gives how many records it says that it forwarded.
    #[track_caller]
    pub fn forward(&self, options: &str) -> u64 {
        let report = self.sandbox.json(&self.words("log", options));
        report["partitions"].as_array().unwrap().iter().map(|tally| tally["forwarded"].as_u64().unwrap()).sum()
    }

    pub fn follow(&self, options: &str) -> Follower {
        let stderr = self.sandbox.path(format!("stderr-{}", fastrand::u64(..)));
        let mut command = self.sandbox.command(&self.words("log", &format!("--follow {options}")));
        Follower {
            child: command.stdout(Stdio::null()).stderr(File::create(&stderr).unwrap()).spawn().unwrap(),
            stderr,
        }
    }

    /// Blocks until the relay has committed all of the topic.
    #[track_caller]
    pub fn wait_until_forwarded(&self) {
        let (member, partitions) = (broker::group_member(&self.group()), self.topic.partitions());
        let ends = (0..partitions).map(|partition| self.topic.offsets(partition).unwrap().stable).sum::<u64>();
        eventually(|| broker::committed(&member, &self.name, partitions) >= ends);
    }

    /// What Kafka's own consumer reads. Offsets are left out, because markers move them.
    pub fn in_kafka(&self) -> Vec<Value> {
        without_offsets(&broker::script(&["read", &self.name, "read_committed"]))
    }

    pub fn in_log(&self) -> Vec<Value> {
        without_offsets(&self.sandbox.run("consume log t --format jsonl --base64").ok())
    }

    #[track_caller]
    pub fn assert_same_on_both_sides(&self) {
        assert_same(&self.in_kafka(), &self.in_log());
    }
}

#[track_caller]
pub fn assert_same(in_kafka: &[Value], expected: &[Value]) {
    assert!(!expected.is_empty());
    assert_eq!(in_kafka.iter().zip(expected).find(|(found, expected)| found != expected), None);
    assert_eq!(in_kafka.len(), expected.len());
}

/// Appends a record for each number, keyed by it.
pub fn append(topic: &Topic, numbers: Range<u32>) {
    topic.append_all(numbers.map(|number| Record::new(format!("{number:0100}")).key(number.to_string()))).unwrap();
}

fn without_offsets(lines: &str) -> Vec<Value> {
    let mut records = json_lines(lines);
    records.iter_mut().for_each(|record| record["offset"] = Value::Null);
    records
}

/// A relay that is killed, as by `kill -9`, when this is dropped.
pub struct Follower {
    child: Child,
    stderr: PathBuf,
}

impl Follower {
    pub fn signal(&self, name: &str) {
        Outcome::of(Command::new("sh").args(["-c", &format!("kill -s {name} {}", self.child.id())])).ok();
    }

    pub fn said(&self) -> String {
        fs::read_to_string(&self.stderr).unwrap()
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    #[track_caller]
    pub fn ending(mut self) -> Outcome {
        eventually(|| !self.is_running());
        Outcome { status: self.child.wait().unwrap().code(), stdout: Vec::new(), stderr: self.said() }
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the relay said: {}", self.said());
        }
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
