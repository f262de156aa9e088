//! After a crash, brings the files back to what the checkpoint lists. Anything beyond that was never synced, and
//! what of it was acknowledged is in the journal.

use super::{
    SegmentWriter, Store,
    paths::{self, SegmentKey},
};
use crate::{
    Result,
    format::{
        Map, PartitionId,
        checkpoint::{Segment, StoredTopic},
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
                self.remove_topic_directory(store, id)?;
                continue;
            };
            let names = store.disk.list(&store.paths.topic(id))?;
            for partition in names.iter().filter_map(|name| paths::parse_partition(id, name)) {
                let stored = match partition.index {
                    PartitionId::REMEMBERED_IDS => topic.remembered_ids.as_ref(),
                    index => topic.partitions.get(index as usize),
                };
                self.sweep_partition(store, partition, stored.map_or(&[], |stored| &stored.segments), &mut swept)?;
            }
        }
        Ok(swept)
    }

    fn sweep_partition(
        &mut self,
        store: &Store,
        partition: PartitionId,
        listed: &[Segment],
        swept: &mut Swept,
    ) -> Result<()> {
        let directory = store.paths.partition(partition);
        let mut found: Vec<_> =
            store.disk.list(&directory)?.iter().filter_map(|name| paths::parse_base_offset(name)).collect();
        found.dedup();
        for base_offset in found {
            if listed.binary_search_by_key(&base_offset, |segment| segment.base_offset).is_err() {
                self.remove_files(store, SegmentKey { partition, base_offset })?;
                swept.segments_removed += 1;
            }
        }
        self.unsynced.add_directory(directory);

        let Some(last) = listed.last() else { return Ok(()) };
        let key = SegmentKey { partition, base_offset: last.base_offset };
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
