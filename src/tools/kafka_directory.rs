//! Finding the partitions in a Kafka broker's log directory.

use crate::{
    Error, Result, names,
    sys::{Disk, Mode, ignore_missing},
};
use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

/// Offsets are signed in Kafka, and a log that is imported must have room to go on.
pub(super) const MAX_OFFSET: u64 = i64::MAX as u64 - (1 << 40);
const START_OFFSETS: &str = "log-start-offset-checkpoint";
const INTERNAL_TOPICS: [&str; 5] =
    ["__cluster_metadata", "__consumer_offsets", "__remote_log_metadata", "__share_group_state", "__transaction_state"];
/// The endings of partition directories that a broker has set aside.
const SET_ASIDE: [&str; 3] = ["-delete", "-future", "-stray"];

#[derive(Default)]
pub(super) struct KafkaDirectory {
    pub topics: BTreeMap<String, BTreeMap<u32, KafkaPartition>>,
    pub skipped: Vec<String>,
}

pub(super) struct KafkaPartition {
    pub start: u64,
    /// In order, from the one that holds the start.
    pub segments: Vec<KafkaSegment>,
}

pub(super) struct KafkaSegment {
    pub base_offset: u64,
    pub path: PathBuf,
    pub bytes: u64,
}

pub(super) fn partition_name(topic: &str, partition: u32) -> String {
    format!("{topic}-{partition}")
}

pub(super) fn segment_name(base_offset: u64) -> String {
    format!("{base_offset:020}.log")
}

impl KafkaDirectory {
    /// Reads a broker's directory, or that of one partition.
    pub fn read(disk: &Disk, source: &Path) -> Result<Self> {
        let mut names = disk.list(source)?;
        let mut root = source;
        if names.iter().any(|name| parse_segment(name).is_some()) {
            let name = source.file_name().and_then(|name| name.to_str()).filter(|name| parse_partition(name).is_some());
            let name = name.ok_or_else(|| refuse(source, "a partition's directory must be named like orders-0"))?;
            (root, names) = (source.parent().unwrap_or(source), vec![name.to_owned()]);
        }
        let (starts, mut found) = (read_starts(disk, &root.join(START_OFFSETS))?, Self::default());
        for name in names {
            match parse_partition(&name) {
                Some((topic, index)) if !INTERNAL_TOPICS.contains(&topic) => {
                    names::check_topic(topic)?;
                    let partition = read_partition(disk, &root.join(&name), starts.get(&name).copied().unwrap_or(0))?;
                    found.topics.entry(topic.to_owned()).or_default().insert(index, partition);
                }
                Some(_) => found.skipped.push(name),
                None if SET_ASIDE.iter().any(|ending| name.ends_with(ending)) => found.skipped.push(name),
                None => {}
            }
        }
        if found.topics.is_empty() {
            return Err(refuse(
                source,
                "it holds no partition of a user's topic; give a broker's log directory or one in it",
            ));
        }
        Ok(found)
    }

    pub fn bytes(&self) -> u64 {
        let partitions = self.topics.values().flat_map(BTreeMap::values);
        partitions.flat_map(|partition| &partition.segments).map(|segment| segment.bytes).sum()
    }
}

pub(super) fn refuse(path: &Path, reason: &str) -> Error {
    Error::NotKafkaData { path: path.to_owned(), reason: reason.to_owned() }
}

fn read_partition(disk: &Disk, directory: &Path, start: u64) -> Result<KafkaPartition> {
    let mut segments = Vec::new();
    for name in disk.list(directory)? {
        let path = directory.join(&name);
        if name.ends_with(".log.swap") {
            return Err(refuse(&path, "the broker stopped while compacting; start it and stop it cleanly first"));
        } else if let Some(base_offset) = parse_segment(&name) {
            segments.push(KafkaSegment { base_offset, bytes: disk.open(path.clone(), Mode::Read)?.len()?, path });
        }
    }
    segments.drain(..segments.partition_point(|segment| segment.base_offset <= start).saturating_sub(1));
    Ok(KafkaPartition { start: segments.first().map_or(start, |first| first.base_offset.max(start)), segments })
}

/// The start offsets that the broker has noted, by the names of their partitions' directories.
fn read_starts(disk: &Disk, path: &Path) -> Result<BTreeMap<String, u64>> {
    let Some(file) = ignore_missing(disk.open(path.to_owned(), Mode::Read))? else { return Ok(BTreeMap::new()) };
    let bytes = file.read_from(0, u64::MAX)?;
    // A new broker's is empty.
    if bytes.is_empty() {
        return Ok(BTreeMap::new());
    }
    parse_starts(&bytes).ok_or_else(|| refuse(path, "it is not a list of start offsets in version 0"))
}

fn parse_starts(bytes: &[u8]) -> Option<BTreeMap<String, u64>> {
    let mut words = str::from_utf8(bytes).ok()?.split_ascii_whitespace();
    let count: usize = words.next().filter(|&version| version == "0").and(words.next())?.parse().ok()?;
    let mut entry = || Some((partition_name(words.next()?, words.next()?.parse().ok()?), parse_offset(words.next()?)?));
    (0..count).map(|_| entry()).collect()
}

fn parse_partition(name: &str) -> Option<(&str, u32)> {
    let (topic, index) = name.rsplit_once('-')?;
    let index = index.parse().ok().filter(|&index| index < i32::MAX as u32)?;
    (partition_name(topic, index) == name).then_some((topic, index))
}

fn parse_segment(name: &str) -> Option<u64> {
    parse_offset(name.strip_suffix(".log")?).filter(|&base_offset| segment_name(base_offset) == name)
}

fn parse_offset(digits: &str) -> Option<u64> {
    digits.parse().ok().filter(|&offset| offset <= i64::MAX as u64)
}
