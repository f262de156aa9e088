//! Removing segments and topics. The caller has synced the entry that drops them.

use super::{
    Partition, SegmentWriter, Store,
    backlog::{Done, Doomed},
    footprint::{self, DIRECTORY_BYTES},
    paths::SegmentKey,
    tail,
};
use crate::{
    Result,
    format::{TopicId, checkpoint::Segment},
    sys::sync::Ordering,
};
use std::sync::Arc;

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
        let remove = |segment: &Segment| {
            if !store.reclaimer.defers(segment.end.position) {
                return self.remove_files(store, partition, segment);
            }
            let key = partition.key(segment);
            self.remove_side_files(store, key)?;
            store.reclaimer.backlog.push(&store.disk, Doomed::Segment(store.paths.segment(key)));
            Ok(())
        };
        let outcome = removed.iter().map(remove).fold(Ok(()), Result::and);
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
        let mut bytes = 0;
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
            let freed = directory_bytes + segments.iter().map(footprint::of_segment).sum::<u64>();
            store.footprint.subtract(freed);
            bytes += freed;
            segments.iter().for_each(|segment| self.forget(store, partition.key(segment)));
            if has_keys {
                partition.discard_keys(store);
            }
        }
        if store.reclaimer.defers(bytes) {
            store.reclaimer.backlog.push(&store.disk, Doomed::Topic(store.paths.topic(topic)));
        } else {
            self.remove_topic_directory(store, topic);
        }
        Ok(())
    }

    pub(super) fn remove_topic_directory(&mut self, store: &Store, topic: TopicId) {
        self.note_removed(Doomed::Topic(store.paths.topic(topic)).remove(&store.disk));
    }

    /// Whether any file is left that the log no longer lists. The next checkpoint makes the others' removal durable.
    pub fn leaves_strays(&mut self, store: &Store) -> bool {
        let (done, has_more) = store.reclaimer.backlog.take_done();
        self.note_removed(done);
        self.has_strays || has_more
    }

    fn note_removed(&mut self, done: Done) {
        done.changed_directories.into_iter().for_each(|directory| self.unsynced.add_directory(directory));
        self.has_strays |= done.has_failed;
    }
}
