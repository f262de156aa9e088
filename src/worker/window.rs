//! The records of one partition that have been read and not yet committed. Each has a place, counted from the lane's
//! first record, because offsets have gaps.

use crate::{RecordRef, api::Part};
use std::{collections::VecDeque, sync::Arc};

/// A record's number in its lane.
pub(super) type Place = u64;

/// The records of one read.
pub(super) struct Chunk {
    first: Place,
    end: Place,
    part: Part,
    bytes: usize,
}

impl Chunk {
    #[inline]
    pub fn holds(&self, place: Place) -> bool {
        (self.first..self.end).contains(&place)
    }

    #[inline]
    pub fn record(&self, place: Place) -> RecordRef<'_> {
        self.part.get((place - self.first) as usize)
    }
}

#[derive(Default)]
pub(super) struct Window {
    chunks: VecDeque<Arc<Chunk>>,
    /// All before this place are committed.
    pub start: Place,
    pub end: Place,
    /// The offset after the last record, and the markers and gaps that follow it.
    pub end_offset: Option<u64>,
    pub bytes: usize,
}

impl Window {
    /// With the group's offset, if it has one.
    pub fn at(offset: Option<u64>) -> Self {
        Self { end_offset: offset, ..Self::default() }
    }

    pub fn len(&self) -> usize {
        (self.end - self.start) as usize
    }

    pub fn push(&mut self, part: Part) {
        // However few records it has, it keeps its whole buffer alive.
        let is_first = part.range.start == 0;
        let bytes = if is_first { part.fetched.bytes().len() } else { part.located().iter().map(|at| at.len()).sum() };
        let (first, end) = (self.end, self.end + part.range.len() as u64);
        (self.end, self.bytes) = (end, self.bytes + bytes);
        self.end_offset = part.origin.as_ref().map(|origin| origin.offsets.end);
        self.chunks.push_back(Arc::new(Chunk { first, end, part, bytes }));
    }

    pub fn chunk(&self, place: Place) -> &Arc<Chunk> {
        &self.chunks[self.chunks.partition_point(|chunk| chunk.end <= place)]
    }

    /// The offset to commit once all before `place` are finished.
    pub fn offset(&self, place: Place) -> Option<u64> {
        if place < self.end { Some(self.chunk(place).record(place).offset()) } else { self.end_offset }
    }

    pub fn drop_before(&mut self, place: Place) {
        let passed = self.chunks.partition_point(|chunk| chunk.end <= place);
        self.bytes -= self.chunks.drain(..passed).map(|chunk| chunk.bytes).sum::<usize>();
        self.start = place;
    }
}
