//! Which transactional batches were aborted.

use crate::format::{ProducerId, index::AbortedRange};
use std::{collections::BTreeMap, ops::Range};

/// One producer's transactions never overlap, so within each list both ends are sorted, and a lookup costs the same
/// however many aborts came before.
#[derive(Debug, Default)]
pub(super) struct AbortedRanges(BTreeMap<ProducerId, Vec<AbortedRange>>);

impl AbortedRanges {
    /// Ranges must come in the order of their markers.
    pub fn push(&mut self, range: AbortedRange) {
        self.0.entry(range.producer).or_default().push(range);
    }

    pub fn iter(&self) -> impl Iterator<Item = AbortedRange> {
        self.0.values().flatten().copied()
    }

    pub fn len(&self) -> usize {
        self.0.values().map(Vec::len).sum()
    }

    /// Keeps those whose marker is in `offsets`.
    pub fn keep_markers_in(&mut self, offsets: Range<u64>) {
        self.0.retain(|_, ranges| {
            ranges.truncate(ranges.partition_point(|range| range.marker_offset < offsets.end));
            ranges.drain(..ranges.partition_point(|range| range.marker_offset < offsets.start));
            !ranges.is_empty()
        });
    }
}

impl FromIterator<AbortedRange> for AbortedRanges {
    fn from_iter<I: IntoIterator<Item = AbortedRange>>(ranges: I) -> Self {
        let mut all = Self::default();
        ranges.into_iter().for_each(|range| all.push(range));
        all
    }
}

/// The aborts that touch one read, copied out so that no lock is held during it.
#[derive(Debug, Default)]
pub(super) struct AbortFilter(Vec<AbortedRange>);

impl AbortFilter {
    #[inline]
    pub fn include(&mut self, source: &AbortedRanges, offsets: &Range<u64>) {
        let before = self.0.len();
        for ranges in source.0.values() {
            let later = &ranges[ranges.partition_point(|range| range.marker_offset < offsets.start)..];
            self.0.extend(later.iter().take_while(|range| range.first_offset < offsets.end));
        }
        if before > 0 && self.0.len() > before {
            self.0.sort_by_key(|range| (range.producer, range.marker_offset, range.first_offset));
        }
    }

    /// Whether the batch that `producer` wrote at `offset` was aborted.
    #[inline]
    pub fn hides(&self, producer: ProducerId, offset: u64) -> bool {
        let next = self.0.partition_point(|range| (range.producer, range.marker_offset) < (producer, offset));
        self.0.get(next).is_some_and(|range| range.producer == producer && range.first_offset <= offset)
    }
}
