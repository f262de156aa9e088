//! What retention would remove from a partition. Age goes by the log's own clock at the time of the append, never by
//! a record's timestamp or a file's.

use super::{Partition, after, footprint};
use crate::format::{codec::Compression, settings::TopicSettings};

/// What a partition's limits say of it now.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Expiry {
    /// Where it should start.
    pub start: u64,
    /// When, by the wall clock, to look again even if nothing is written.
    pub next_ms: Option<i64>,
}

/// A segment, as a candidate for making room.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Oldest {
    pub last_append_ms: i64,
    pub end_offset: u64,
    pub disk_bytes: u64,
}

impl Partition {
    /// It takes no account of open transactions or groups.
    pub fn expiry(&self, settings: &TopicSettings, now_ms: i64) -> Expiry {
        let data = self.data.lock();
        let segments =
            data.segments.iter().map(|segment| (segment.end.offset, segment.end.position, segment.last_append_ms));
        // A tail that is yet to be compressed may come to almost nothing, so no records are given up for its size.
        let weight = u64::from(settings.compression() == Compression::None);
        let batches = data
            .tail
            .batches()
            .map(|batch| (batch.summary.end_offset, weight * batch.stored_bytes() as u64, batch.last_append_ms));
        let mut bytes =
            data.segments.iter().map(|segment| segment.end.position).sum::<u64>() + weight * data.tail.stored_bytes();
        let (mut start, age) = (data.start, settings.retention_age());
        for (end_offset, size, last_append_ms) in segments.chain(batches) {
            bytes -= size;
            let due = age.map(|age| after(last_append_ms, age));
            let is_surplus = settings.retention_bytes().is_some_and(|limit| bytes >= limit);
            if end_offset > start && !is_surplus && due.is_none_or(|due| now_ms < due) {
                return Expiry { start, next_ms: due };
            }
            start = start.max(end_offset);
        }
        // A tail that is in memory already gives no notice of its next record.
        Expiry { start, next_ms: age.filter(|_| data.tail.is_listed).map(|age| after(now_ms, age)) }
    }

    /// The first segment that ends after `offset`.
    pub fn oldest_after(&self, offset: u64) -> Option<Oldest> {
        let data = self.data.lock();
        let segment = data.segments.get(data.segments.partition_point(|segment| segment.end.offset <= offset))?;
        Some(Oldest {
            last_append_ms: segment.last_append_ms,
            end_offset: segment.end.offset,
            disk_bytes: footprint::of_segment(segment),
        })
    }

    /// Its start, if some segment is wholly below that. The start may not be durable yet.
    pub fn start_if_past_segments(&self) -> Option<u64> {
        let data = self.data.lock();
        data.segments.first().filter(|first| first.end.offset <= data.start).map(|_| data.start)
    }

    /// The stable offset, with changes that are not published yet. It only rises.
    pub fn provisional_stable(&self) -> u64 {
        self.data.lock().current().stable
    }
}
