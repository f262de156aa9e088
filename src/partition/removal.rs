//! Removing segments and topics. The caller has synced the entry that drops them.

use super::{
    Partition, SegmentWriter, Store,
    footprint::{self, DIRECTORY_BYTES},
    paths::SegmentKey,
    tail,
};
use crate::{
    Result,
    format::{TopicId, checkpoint::Segment},
    sys::sync::Ordering,
};
use std::{io::ErrorKind::DirectoryNotEmpty, sync::Arc};

impl SegmentWriter {
    /// Removes the segments that are wholly below `start`.
    pub fn remove_below(&mut self, store: &Store, partition: &Partition, start: u64) -> Result<()> {
        let mut data = partition.data.lock();
        let count = data.segments.partition_point(|segment| segment.end.offset <= start);
        if count == 0 {
            return Ok(());
        }
        let removed: Vec<_> = data.segments.drain(..count).collect();
        data.spanning_aborts.keep_markers_in(start..u64::MAX);
        partition.reshapes.fetch_add(1, Ordering::SeqCst);
        drop(data);
        self.unsynced.add_directory(store.paths.partition(partition.id));
        store.footprint.subtract(removed.iter().map(footprint::of_segment).sum());
        let outcome =
            removed.iter().map(|segment| self.remove_files(store, partition, segment)).fold(Ok(()), Result::and);
        self.has_strays |= outcome.is_err();
        outcome
    }

    pub(super) fn remove_files(&mut self, store: &Store, partition: &Partition, segment: &Segment) -> Result<()> {
        let key = partition.key(segment);
        self.remove_side_files(store, key)?;
        let path = store.paths.segment(key);
        store.reclaim(&path, segment.end.position, || store.disk.remove_file(&path))
    }

    /// Removes the files that only this version of a segment has.
    pub(super) fn remove_side_files(&mut self, store: &Store, key: SegmentKey) -> Result<()> {
        self.forget(store, key);
        if key.version > 0 {
            store.disk.remove_file(&store.paths.staged(key))?;
        }
        store.disk.remove_file(&store.paths.index(key))
    }

    fn forget(&mut self, store: &Store, key: SegmentKey) {
        self.unsynced.forget_file(key);
        self.preallocation.forget(key);
        store.forget(key);
    }

    /// Frees the memory and files of a deleted topic.
    pub fn discard_topic(&mut self, store: &Store, topic: TopicId, partitions: &[Arc<Partition>]) -> Result<()> {
        for partition in partitions {
            let mut data = partition.data.lock();
            data.tail.seal(&store.buffers);
            let count = data.tail.sealed.len();
            let (batches, segments) = (data.tail.remove(count, &store.buffers), std::mem::take(&mut data.segments));
            let (directory_bytes, has_keys) =
                (u64::from(std::mem::take(&mut data.has_directory)) * DIRECTORY_BYTES, data.settings.key_index());
            partition.reshapes.fetch_add(1, Ordering::SeqCst);
            drop(data);
            tail::recycle(batches, &store.buffers);
            store.footprint.subtract(directory_bytes + segments.iter().map(footprint::of_segment).sum::<u64>());
            segments.iter().for_each(|segment| self.forget(store, partition.key(segment)));
            if has_keys {
                partition.discard_keys(store);
            }
        }
        self.remove_topic_directory(store, topic);
        Ok(())
    }

    pub(super) fn remove_topic_directory(&mut self, store: &Store, topic: TopicId) {
        self.unsynced.add_directory(store.paths.topics().to_owned());
        // A compaction that has not noticed the deletion yet may still make its last files.
        let remove = || store.disk.remove_tree(&store.paths.topic(topic));
        let is_raced = |removed: &Result<()>| removed.as_ref().is_err_and(|error| error.is_io(DirectoryNotEmpty));
        let removed = std::iter::repeat_with(remove).take(4).find(|removed| !is_raced(removed)).unwrap_or_else(remove);
        // Its id is never used again, so what stays is only wasted space, and must not hold up checkpoints.
        if let Err(error) = removed {
            tracing::warn!(%error, "a deleted topic's files stay until the log is next opened");
            self.has_strays = true;
        }
    }
}
