//! Putting a compacted segment in the place of those that it was made from.

use crate::{
    Error, Result,
    format::checkpoint::Segment,
    partition::{Partition, SegmentWriter, Store, footprint},
    sys::sync::Ordering,
};
use std::sync::Arc;

/// A swap whose old files must stay until a checkpoint has adopted the new one.
pub(crate) struct Replacement {
    partition: Arc<Partition>,
    old: Vec<Segment>,
    new: Segment,
}

impl SegmentWriter {
    /// Moves readers from `old` to `new`. It fails, and changes nothing, if `old` is no longer there.
    pub(super) fn swap_in(
        &mut self,
        store: &Store,
        partition: &Arc<Partition>,
        old: &[Segment],
        new: Segment,
    ) -> Result<()> {
        let mut data = partition.data.lock();
        let first = data.segments.partition_point(|segment| segment.base_offset < new.base_offset);
        if !data.segments[first..].starts_with(old) {
            let visible = partition.visible(&data, store)?;
            let (topic, partition) = (partition.topic.to_string(), partition.id.index);
            return Err(Error::OffsetOutOfRange {
                topic,
                partition,
                wanted: new.base_offset,
                earliest: visible.start,
                end: visible.end,
            });
        }
        data.segments.splice(first..first + old.len(), [new]);
        // Segments are rewritten from the start, so no record is left of an abort whose marker is gone.
        data.spanning_aborts.keep_markers_in(new.end.offset..u64::MAX);
        partition.reshapes.fetch_add(1, Ordering::SeqCst);
        drop(data);
        self.unsynced.add_directory(store.paths.partition(partition.id));
        self.replacements.push(Replacement { partition: partition.clone(), old: old.to_vec(), new });
        Ok(())
    }

    /// How many swaps there have been that are not settled, and the disk space that they have added.
    pub fn unsettled(&self) -> (usize, u64) {
        (self.replacements.len(), self.replacements.iter().map(|swap| footprint::of_segment(&swap.new)).sum())
    }

    /// Removes the old files of the first `count` swaps, which a checkpoint has adopted, and gives the new their names.
    pub fn settle(&mut self, store: &Store, count: usize) -> Result<()> {
        let mut unsettled = std::mem::take(&mut self.replacements);
        let mut settled = 0;
        let result = unsettled[..count].iter().try_for_each(|swap| self.settle_one(store, swap).map(|()| settled += 1));
        unsettled.drain(..settled);
        self.replacements = unsettled;
        result
    }

    fn settle_one(&mut self, store: &Store, Replacement { partition, old, new }: &Replacement) -> Result<()> {
        let key = partition.key(new);
        self.unsynced.add_directory(store.paths.partition(partition.id));
        self.remove_side_files(store, partition.key(&old[0]))?;
        old[1..].iter().try_for_each(|segment| self.remove_files(store, partition, segment))?;
        let path = store.paths.segment(key);
        let rename = || crate::sys::ignore_missing(store.disk.rename(&store.paths.staged(key), &path));
        let renamed = store.reclaim(&path, old[0].end.position, rename)?;
        // Retention has removed it, and an earlier swap of the same segment may have put its own file there since.
        if renamed.is_none()
            && partition.data.lock().segments.first().is_none_or(|first| first.base_offset > key.base_offset)
        {
            store.disk.remove_file(&path)?;
        }
        // An error would name the file by the path that it was opened under.
        store.forget(key);
        store.footprint.subtract(old.iter().map(footprint::of_segment).sum());
        Ok(())
    }
}
