//! Finds the first record at or after a time. Timestamps may be in any order, so the search goes by the largest
//! timestamp of each segment, block and batch, and gives what a linear scan would.

use super::{Fetched, Isolation, Partition, Store, Want};
use crate::{Error, Result};
use std::ops::Range;

impl Partition {
    /// The lowest offset from `from` on of a readable record stamped `target` or later. If there is none, the offset
    /// at which a reader should wait for one.
    pub fn offset_for_time(&self, store: &Store, target: i64, mut from: u64, isolation: Isolation) -> Result<u64> {
        let mut fetched = Fetched::default();
        loop {
            let (reshapes, visible) = (self.reshapes(), self.offsets(store)?);
            from = from.max(visible.start);
            let end = visible.readable_end(isolation);
            if from >= end {
                return Ok(from);
            }
            let searched = self.candidate(store, target, from).and_then(|candidate| {
                let want = Want { offsets: candidate.start.min(end)..candidate.end.min(end), isolation, max_bytes: 0 };
                self.fetch(store, &want, &mut fetched)
            });
            match searched {
                _ if self.reshapes() != reshapes => {}
                Ok(next) => match fetched.records.iter().find(|record| record.timestamp >= target) {
                    Some(record) => return Ok(record.offset),
                    None if next == end => return Ok(end),
                    None => from = next,
                },
                // The start has moved past the search, which goes on from there.
                Err(_) if matches!(self.check_position(store, from), Err(Error::OffsetOutOfRange { .. })) => {}
                Err(error) => return Err(error),
            }
        }
    }

    /// The next offsets that may hold such a record. An empty range says how far there is none.
    fn candidate(&self, store: &Store, target: i64, from: u64) -> Result<Range<u64>> {
        let data = self.data.lock();
        let later = &data.segments[data.segments.partition_point(|segment| segment.end.offset <= from)..];
        let Some(&segment) = later.iter().find(|segment| segment.max_timestamp >= target) else {
            let batch =
                data.tail.batches().find(|batch| batch.offsets().end > from && batch.summary.max_timestamp >= target);
            return Ok(batch.map_or(data.end..data.end, |batch| batch.offsets().start.max(from)..batch.offsets().end));
        };
        drop(data);
        store.indexes.with(store, self.key(&segment), &segment, |index| {
            let mut blocks = index.block_of(from)..index.whole.blocks.len();
            let (start, end) = match blocks.find(|&block| index.whole.blocks[block].max_timestamp >= target) {
                Some(block) => (index.whole.start_of(block).offset, index.whole.blocks[block].end.offset),
                // The index of a damaged segment ends early, and reading on from there reports the damage.
                None => (index.whole.end().offset.min(segment.end.offset), segment.end.offset),
            };
            start.max(from)..end
        })
    }
}
