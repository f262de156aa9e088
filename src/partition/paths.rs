//! Where segments live: `topics/<topic id>/<partition>/<base offset>.log`. No name that a user gave is part of a path.

use crate::format::{PartitionId, TopicId};
use std::path::{Path, PathBuf};

const SEGMENT_EXTENSION: &str = "log";
/// Not one of Kafka's, so a broker that is given our directory ignores the file.
const INDEX_EXTENSION: &str = "idx";
const REMEMBERED_IDS: &str = "ids";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct SegmentKey {
    pub partition: PartitionId,
    pub base_offset: u64,
}

pub(super) struct Paths(pub PathBuf);

impl Paths {
    pub fn topics(&self) -> &Path {
        &self.0
    }

    pub fn topic(&self, topic: TopicId) -> PathBuf {
        self.0.join(topic.0.to_string())
    }

    pub fn partition(&self, partition: PartitionId) -> PathBuf {
        match partition.index {
            PartitionId::REMEMBERED_IDS => self.topic(partition.topic).join(REMEMBERED_IDS),
            index => self.topic(partition.topic).join(index.to_string()),
        }
    }

    pub fn segment(&self, key: SegmentKey) -> PathBuf {
        self.partition(key.partition).join(format!("{:020}.{SEGMENT_EXTENSION}", key.base_offset))
    }

    pub fn index(&self, key: SegmentKey) -> PathBuf {
        self.segment(key).with_extension(INDEX_EXTENSION)
    }
}

pub(super) fn parse_topic(name: &str) -> Option<TopicId> {
    parse_exactly(name).map(TopicId)
}

pub(super) fn parse_partition(topic: TopicId, name: &str) -> Option<PartitionId> {
    let index =
        if name == REMEMBERED_IDS { PartitionId::REMEMBERED_IDS } else { parse_exactly(name)?.try_into().ok()? };
    Some(PartitionId { topic, index })
}

/// The base offset in the name of a segment or of its index.
pub(super) fn parse_base_offset(name: &str) -> Option<u64> {
    let (stem, extension) = name.split_once('.')?;
    (stem.len() == 20 && [SEGMENT_EXTENSION, INDEX_EXTENSION].contains(&extension)).then(|| stem.parse().ok())?
}

/// Only names that we could have made are ours to remove, so "007" is not 7.
fn parse_exactly(name: &str) -> Option<u64> {
    name.parse().ok().filter(|number: &u64| number.to_string() == name)
}
