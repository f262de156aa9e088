//! All that a log shows, as text. Its wording is fixed here, so that no change to a `Debug` form touches it.

use skidway::{Isolation, Log, RecordRef, Result, Start, Topic};
use std::time::Duration;

pub fn describe(log: &Log) -> Result<String> {
    let mut lines = Vec::new();
    for topic in log.topics()? {
        describe_topic(&topic, &mut lines)?;
    }
    for producer in log.producers()? {
        let (sequence, cursor) = (producer.last_sequence, text(producer.cursor.as_deref()));
        lines.push(format!(
            "producer {}: epoch {}, sequence {sequence:?}, cursor {cursor}",
            producer.name, producer.epoch
        ));
    }
    for group in log.groups()? {
        for at in log.describe_group(&group)?.partitions {
            lines
                .push(format!("group {group}: {} {} at {:?}, {:?}", at.topic, at.partition, at.committed, at.metadata));
        }
    }
    lines.push(format!("delayed: {} pending", log.delayed()?.pending));
    for lost in log.undeliverable(usize::MAX)? {
        lines.push(format!("undeliverable: {} for {}", lost.id, lost.topic));
    }
    for write in log.prepared()? {
        lines.push(format!("prepared: {}, with {} for {:?}", write.id, write.records, write.topics));
    }
    Ok(lines.join("\n") + "\n")
}

fn describe_topic(topic: &Topic, lines: &mut Vec<String>) -> Result<()> {
    let settings = topic.describe()?.settings;
    let ages = [Some(settings.segment_age()), settings.retention_age(), settings.dedup_age()];
    let erasure = [Some(settings.tombstone_grace()), settings.compaction_deadline()];
    lines.push(format!(
        "topic {}: sizes {:?}, ages {ages:?}, compact {} {erasure:?}, key index {}, {}, kept for {:?}",
        topic.name(),
        [Some(settings.segment_bytes()), settings.retention_bytes(), Some(settings.dedup_window())],
        settings.compact(),
        settings.key_index(),
        settings.compression().name(),
        settings.delete_when_committed_by(),
    ));
    for partition in 0..topic.partitions() {
        let offsets = topic.offsets(partition)?;
        lines
            .push(format!("  partition {partition}: {}..{}, stable to {}", offsets.start, offsets.end, offsets.stable));
        let mut reader = topic.reader(partition, Start::Earliest)?.isolation(Isolation::ReadUncommitted);
        while reader.position() < offsets.end {
            for record in &reader.poll(Duration::ZERO)? {
                let outcome = if topic.get(partition, record.offset())?.is_some() { "committed" } else { "aborted" };
                lines.push(format!("    {} {outcome} {}", record.offset(), describe_record(record)));
            }
        }
    }
    for key in ["alice", "bob", "carol"].into_iter().filter(|_| settings.key_index()) {
        let history = topic.history(key)?.map(|record| record.map(|record| (record.partition(), record.offset())));
        lines.push(format!("  key {key}: {:?}", history.collect::<Result<Vec<_>>>()?));
    }
    Ok(())
}

fn describe_record(record: RecordRef) -> String {
    let headers: String = record.headers().map(|(name, value)| format!(", {name}: {}", text(value))).collect();
    format!("at {}: {} = {}{headers}", record.timestamp(), text(record.key()), text(record.value()))
}

fn text(bytes: Option<&[u8]>) -> String {
    bytes.map_or("null".to_owned(), |bytes| format!("\"{}\"", bytes.escape_ascii()))
}
