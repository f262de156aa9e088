//! After a crash, brings the files back to what the checkpoint lists. Anything beyond that was never synced, and
//! what of it was acknowledged is in the journal.

use super::{
    SegmentWriter, Store,
    paths::{self, SegmentFile, SegmentKey},
};
use crate::{
    Result,
    format::{
        Map, PartitionId,
        checkpoint::{StoredPartition, StoredTopic},
    },
    sys::{Mode, ignore_missing},
};

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Swept {
    pub segments_cut: u64,
    pub segments_removed: u64,
}

impl SegmentWriter {
    /// It touches only names that the log could have made.
    pub fn sweep(&mut self, store: &Store, topics: &[StoredTopic]) -> Result<Swept> {
        let topics: Map<_, _> = topics.iter().map(|topic| (topic.id, topic)).collect();
        let mut swept = Swept::default();
        // A removal before the crash may not be durable yet, and the next clean close promises that it is.
        self.unsynced.add_directory(store.paths.topics().to_owned());
        for id in store.disk.list(store.paths.topics())?.iter().filter_map(|name| paths::parse_topic(name)) {
            let Some(topic) = topics.get(&id) else {
                self.remove_topic_directory(store, id);
                continue;
            };
            let names = store.disk.list(&store.paths.topic(id))?;
            for partition in names.iter().filter_map(|name| paths::parse_partition(id, name)) {
                let stored = match partition.index {
                    PartitionId::REMEMBERED_IDS => topic.remembered_ids.as_ref(),
                    index => topic.partitions.get(index as usize),
                };
                self.sweep_partition(store, partition, stored.unwrap_or(&StoredPartition::default()), &mut swept)?;
            }
        }
        Ok(swept)
    }

    fn sweep_partition(
        &mut self,
        store: &Store,
        partition: PartitionId,
        stored: &StoredPartition,
        swept: &mut Swept,
    ) -> Result<()> {
        let directory = store.paths.partition(partition);
        let listed = |base| {
            stored
                .segments
                .binary_search_by_key(&base, |segment| segment.base_offset)
                .ok()
                .map(|found| stored.segments[found].version)
        };
        for name in store.disk.list(&directory)? {
            let is_stray = match paths::parse_segment_file(&name) {
                Some(SegmentFile::Staged(base_offset, version)) if listed(base_offset) == Some(version) => {
                    let key = SegmentKey { partition, base_offset, version };
                    store.disk.rename(&store.paths.staged(key), &store.paths.segment(key)).map(|()| false)?
                }
                Some(SegmentFile::Staged(base, version) | SegmentFile::Index(base, version)) => {
                    listed(base) != Some(version)
                }
                Some(SegmentFile::Segment(base)) => {
                    swept.segments_removed += u64::from(listed(base).is_none());
                    listed(base).is_none()
                }
                // Offsets beyond the checkpoint may go to other records this time.
                None => paths::parse_keys(&name).is_some_and(|offsets| offsets.end > stored.end),
            };
            if is_stray {
                store.disk.remove_file(&directory.join(name))?;
            }
        }
        self.unsynced.add_directory(directory);

        let Some(last) = stored.segments.last().filter(|last| last.version == 0) else { return Ok(()) };
        let key = SegmentKey { partition, base_offset: last.base_offset, version: 0 };
        if let Some(file) = ignore_missing(store.disk.open(store.paths.segment(key), Mode::Write))?
            && let Some(extra) = file.len()?.checked_sub(last.end.position)
        {
            // Even with nothing to cut, this frees space that was taken ahead.
            file.set_len(last.end.position)?;
            if extra > 0 {
                self.make_room()?;
                self.unsynced.add_file(key, file);
                swept.segments_cut += 1;
            }
        }
        Ok(())
    }
}
