//! What the partitions' directories hold, whether or not a checkpoint lists it.

use super::{
    SegmentKey, Store,
    paths::{self, SegmentFile},
};
use crate::{
    Result,
    format::{
        PartitionId,
        checkpoint::Segment,
        index::{AbortedRange, Piece},
        wire::Cursor,
    },
    sys::{Mode, ignore_missing},
};
use std::path::PathBuf;

/// The files of one partition.
#[derive(Default)]
pub(crate) struct Inventory {
    /// The base offsets of the segments, in order.
    pub segments: Vec<u64>,
    /// Segments that have not yet taken their last names.
    pub staged: Vec<PathBuf>,
    pub key_runs: Vec<PathBuf>,
    /// The highest in any name.
    pub last_version: u32,
    last_index: Option<SegmentKey>,
}

impl Inventory {
    /// How far the names and the last index say that the partition has reached.
    pub fn reached(&self, store: &Store) -> u64 {
        let index = self.last_index.and_then(|key| store.disk.open(store.paths.index(key), Mode::Read).ok());
        let bytes = index.and_then(|file| file.read_from(0, u64::MAX).ok()).unwrap_or_default();
        let mut cursor = Cursor::new(&bytes);
        let ends = std::iter::from_fn(|| Piece::decode(&mut cursor).ok()).map(|piece| piece.end().offset);
        ends.chain(self.segments.last().copied()).max().unwrap_or(0)
    }
}

impl Store {
    pub fn partitions_on_disk(&self) -> Result<Vec<PartitionId>> {
        let mut partitions = Vec::new();
        let topics = ignore_missing(self.disk.list(self.paths.topics()))?.unwrap_or_default();
        for topic in topics.iter().filter_map(|name| paths::parse_topic(name)) {
            let names = self.disk.list(&self.paths.topic(topic))?;
            partitions.extend(names.iter().filter_map(|name| paths::parse_partition(topic, name)));
        }
        Ok(partitions)
    }

    pub fn inventory(&self, partition: PartitionId) -> Result<Inventory> {
        let (directory, mut found) = (self.paths.partition(partition), Inventory::default());
        for name in ignore_missing(self.disk.list(&directory))?.unwrap_or_default() {
            match paths::parse_segment_file(&name) {
                Some(SegmentFile::Segment(base_offset)) => found.segments.push(base_offset),
                Some(SegmentFile::Index(base_offset, version)) => {
                    found.last_version = found.last_version.max(version);
                    found.last_index = Some(SegmentKey { partition, base_offset, version });
                }
                Some(SegmentFile::Staged(_, version)) => {
                    found.last_version = found.last_version.max(version);
                    found.staged.push(directory.join(name));
                }
                None => found.key_runs.extend(paths::parse_keys(&name).map(|_| directory.join(&name))),
            }
        }
        Ok(found)
    }

    /// The aborts whose markers are in a segment, if an index of the whole of it has the segment's digest.
    pub fn indexed_aborts(&self, partition: PartitionId, segment: &Segment) -> Option<Vec<AbortedRange>> {
        let aborts = self.indexes.with(self, SegmentKey::of(partition, segment), segment, |index| {
            (index.whole.end() == segment.end).then(|| index.aborted.iter().collect())
        });
        aborts.ok().flatten()
    }
}
