//! The hidden topic in which a group keeps the records that it alone is to get again.
//!
//! Records that have had as many attempts share a partition. They wait equally long, so each partition is in the order
//! that its records fall due.

use crate::{Log, Result, Topic, TopicConfig};

const PREFIX: &str = "#redeliver:";
pub(crate) const PARTITIONS: u32 = 16;
/// Small, so that records which have been handled soon leave the disk.
const SEGMENT_BYTES: u64 = 4 << 20;

pub(crate) fn is_for_redelivery(topic: &str) -> bool {
    topic.starts_with(PREFIX)
}

/// Where a record goes after this many attempts. A dead letter that is sent back has had none.
pub(crate) fn partition_after(attempts: u32) -> u32 {
    attempts.min(PARTITIONS - 1)
}

pub(crate) fn ensure_topic(log: &Log, group: &str) -> Result<Topic> {
    let config = TopicConfig::default().partitions(PARTITIONS).segment_bytes(SEGMENT_BYTES);
    log.ensure_hidden_topic(&format!("{PREFIX}{group}"), &config.delete_when_committed_by([group]))
}

pub(super) fn find_topic(log: &Log, group: &str) -> Result<Option<Topic>> {
    log.find_hidden_topic(&format!("{PREFIX}{group}"))
}

/// How many records wait for the group. The topic has no transactions, so each offset is one.
pub(super) fn count(log: &Log, group: &str) -> Result<u64> {
    let Some(topic) = find_topic(log, group)? else { return Ok(0) };
    log.engine().inspect(|state| {
        let partitions = (0..topic.partitions()).filter_map(|index| topic.shared.partition(index).ok());
        let waiting = partitions.map(|partition| {
            let next = state.committed(group, partition.id).map_or(0, |stored| stored.offset);
            partition.provisional_end().saturating_sub(next.max(partition.provisional_start()))
        });
        Ok(waiting.sum())
    })
}
