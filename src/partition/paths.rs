//! Where segments live: `topics/<topic id>/<partition>/<base offset>.log`. No name that a user gave is part of a path.

use crate::format::{PartitionId, TopicId, checkpoint::Segment};
use std::{
    ops::Range,
    path::{Path, PathBuf},
};

const SEGMENT_EXTENSION: &str = "log";
/// Not one of Kafka's, so a broker that is given our directory ignores the file.
const INDEX_EXTENSION: &str = "idx";
/// A compacted segment, until a checkpoint has adopted it.
const STAGED_EXTENSION: &str = "new";
const KEYS_EXTENSION: &str = "keys";
const REMEMBERED_IDS: &str = "ids";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct SegmentKey {
    pub partition: PartitionId,
    pub base_offset: u64,
    pub version: u32,
}

impl SegmentKey {
    pub fn of(partition: PartitionId, segment: &Segment) -> Self {
        Self { partition, base_offset: segment.base_offset, version: segment.version }
    }
}

/// A file that is read at random.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum FileKey {
    Segment(SegmentKey),
    /// The run of a key index for these offsets.
    Keys {
        partition: PartitionId,
        from: u64,
        to: u64,
    },
}

/// What a name in a partition's directory is, with its base offset and version.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum SegmentFile {
    Segment(u64),
    Index(u64, u32),
    Staged(u64, u32),
}

pub(crate) struct Paths(pub PathBuf);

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
        self.of_version(key, INDEX_EXTENSION)
    }

    pub fn staged(&self, key: SegmentKey) -> PathBuf {
        self.of_version(key, STAGED_EXTENSION)
    }

    fn of_version(&self, key: SegmentKey, extension: &str) -> PathBuf {
        match key.version {
            0 => self.segment(key).with_extension(extension),
            version => self.segment(key).with_extension(format!("{version}.{extension}")),
        }
    }

    pub(super) fn file(&self, key: FileKey) -> PathBuf {
        match key {
            FileKey::Segment(key) => self.segment(key),
            FileKey::Keys { partition, from, to } => {
                self.partition(partition).join(format!("{from}-{to}.{KEYS_EXTENSION}"))
            }
        }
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

pub(super) fn parse_segment_file(name: &str) -> Option<SegmentFile> {
    let (stem, extension) = name.rsplit_once('.')?;
    let (base, version) = stem.split_once('.').unwrap_or((stem, "0"));
    let (base, version) = (base.parse().ok().filter(|_| base.len() == 20)?, parse_exactly(version)?.try_into().ok()?);
    match extension {
        SEGMENT_EXTENSION if stem.len() == 20 => Some(SegmentFile::Segment(base)),
        INDEX_EXTENSION => Some(SegmentFile::Index(base, version)),
        STAGED_EXTENSION if version > 0 => Some(SegmentFile::Staged(base, version)),
        _ => None,
    }
}

/// The offsets in the name of a key index's run.
pub(super) fn parse_keys(name: &str) -> Option<Range<u64>> {
    let (from, to) = name.strip_suffix(KEYS_EXTENSION)?.strip_suffix('.')?.split_once('-')?;
    Some(parse_exactly(from)?..parse_exactly(to)?)
}

/// Only names that we could have made are ours to remove, so "007" is not 7.
fn parse_exactly(name: &str) -> Option<u64> {
    name.parse().ok().filter(|number: &u64| number.to_string() == name)
}
