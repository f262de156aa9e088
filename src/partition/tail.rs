//! Records that are not in a segment yet. They gather into batches across calls, so that single appends are stored
//! as compactly as bulk ones.

use super::buffers::{BATCH_BYTES, Buffers, POOLED_BYTES};
use crate::format::{
    batch::{self, Kind, Summary},
    index::{Mark, Marks},
    record::{self, Base, MAX_PREFIX_BYTES},
    settings::TopicSettings,
};
use std::{collections::VecDeque, mem, ops::Range, sync::Arc};

/// What a batch is charged beyond its records.
const BATCH_OVERHEAD_BYTES: usize = size_of::<TailBatch>() + 64;

pub(super) struct TailBatch {
    pub summary: Summary,
    pub records: Vec<u8>,
    pub marks: Marks,
    pub first_append_ms: i64,
    pub last_append_ms: i64,
    /// In a marker, the first offset of the transaction that it ends.
    pub transaction_start: Option<u64>,
    /// It takes records while they fit within this many bytes, and until this time.
    limit_bytes: usize,
    open_until_ms: i64,
    may_start_file: bool,
}

impl TailBatch {
    pub fn offsets(&self) -> Range<u64> {
        self.summary.base.offset..self.summary.end_offset
    }

    pub fn stored_bytes(&self) -> usize {
        batch::HEADER_BYTES + self.records.len()
    }

    /// The records in `offsets`, with their neighbours as far as the nearest marks.
    pub fn records_around(&self, offsets: &Range<u64>) -> &[u8] {
        let marks = &self.marks.all;
        let offset_of = |mark: &Mark| self.summary.base.offset + u64::from(mark.offset_delta);
        let first = marks[..marks.partition_point(|mark| offset_of(mark) <= offsets.start)].last();
        let after = marks.get(marks.partition_point(|mark| offset_of(mark) < offsets.end));
        &self.records[first.map_or(0, |mark| mark.at.into())..after.map_or(self.records.len(), |mark| mark.at.into())]
    }

    fn charged_bytes(&self) -> usize {
        self.records.capacity() + BATCH_OVERHEAD_BYTES
    }
}

/// One record on its way in.
#[derive(Clone, Copy)]
pub(super) struct Incoming<'a> {
    pub kind: Kind,
    pub offset: u64,
    pub timestamp: i64,
    pub append_ms: i64,
    pub body: &'a [u8],
}

#[derive(Default)]
pub(super) struct Tail {
    /// Readers and the segment writer share these, and copy from them outside the partition's lock.
    pub sealed: VecDeque<Arc<TailBatch>>,
    pub open: Option<TailBatch>,
    pub sealed_bytes: usize,
    pub charged_bytes: usize,
    /// Whether the store has the partition among those with a tail, and among those with enough for a large write.
    pub is_listed: bool,
    pub is_queued: bool,
}

impl Tail {
    #[inline]
    pub fn base_offset(&self) -> Option<u64> {
        self.batches().next().map(|batch| batch.summary.base.offset)
    }

    #[inline]
    pub fn batches(&self) -> impl Iterator<Item = &TailBatch> {
        self.sealed.iter().map(|batch| &**batch).chain(self.open.as_ref())
    }

    pub fn stored_bytes(&self) -> u64 {
        (self.sealed_bytes + self.open.as_ref().map_or(0, TailBatch::stored_bytes)) as u64
    }

    /// Adds the record to the open batch if it belongs there and there is room without allocating.
    #[inline(always)]
    pub fn try_push(&mut self, record: Incoming) -> bool {
        let Some(batch) = self.open.as_mut() else { return false };
        let needed = batch.records.len() + record.body.len() + MAX_PREFIX_BYTES;
        let fits = needed <= batch.records.capacity() && batch.takes(record, needed);
        if fits {
            batch.push(record);
        }
        fits
    }

    /// Adds the record, growing the open batch or starting another.
    pub fn push(&mut self, record: Incoming, settings: &TopicSettings, buffers: &Buffers) {
        let record_bytes = record.body.len() + MAX_PREFIX_BYTES;
        let mut is_busy = false;
        if let Some(batch) = &self.open
            && !batch.takes(record, batch.records.len() + record_bytes)
        {
            is_busy = batch.records.len() > POOLED_BYTES / 2 && batch.summary.kind == record.kind;
            self.seal(buffers);
        }
        let before = self.open.as_ref().map_or(0, TailBatch::charged_bytes);
        let batch = self.open.get_or_insert_with(|| {
            let previous = self.sealed.back().filter(|previous| record.append_ms < previous.open_until_ms);
            // Beside segments of more than two batches, a file's cost is within the margin on the records.
            let may_start_file = previous.is_none_or(|previous| {
                settings.roll_bytes() < 2 * BATCH_BYTES as u64
                    && self.sealed_bytes as u64 % settings.roll_bytes() <= 2 * previous.stored_bytes() as u64
            });
            if may_start_file {
                buffers.expect_file();
            }
            TailBatch { may_start_file, ..TailBatch::starting_with(record, settings) }
        });
        let needed = batch.records.len() + record_bytes;
        if needed > batch.records.capacity() {
            let wanted = needed.max(2 * batch.records.capacity());
            if needed <= POOLED_BYTES && (is_busy || wanted > POOLED_BYTES * 3 / 4) {
                let smaller = mem::replace(&mut batch.records, buffers.take());
                batch.records.extend_from_slice(&smaller);
            } else {
                batch.records.reserve_exact(wanted - batch.records.len());
            }
        }
        batch.push(record);
        let growth = batch.charged_bytes() - before;
        self.charged_bytes += growth;
        buffers.charge(growth);
    }

    pub fn seal(&mut self, buffers: &Buffers) {
        let Some(mut batch) = self.open.take() else { return };
        // Interleaved transactions seal batches early, and their unused room must not eat the budget.
        if batch.records.capacity() == POOLED_BYTES && batch.records.len() < POOLED_BYTES / 4 {
            let fitted = batch.records.clone();
            let unused = POOLED_BYTES - fitted.capacity();
            self.charged_bytes -= unused;
            buffers.refund(unused);
            buffers.give_back(mem::replace(&mut batch.records, fitted));
        }
        self.sealed_bytes += batch.stored_bytes();
        self.sealed.push_back(batch.into());
    }

    /// Takes out the first `count` sealed batches, for [`recycle`].
    pub fn remove(&mut self, count: usize, buffers: &Buffers) -> Vec<Arc<TailBatch>> {
        let removed: Vec<_> = self.sealed.drain(..count).collect();
        let charged: usize = removed.iter().map(|batch| batch.charged_bytes()).sum();
        self.sealed_bytes -= removed.iter().map(|batch| batch.stored_bytes()).sum::<usize>();
        self.charged_bytes -= charged;
        buffers.cancel_files(removed.iter().filter(|batch| batch.may_start_file).count());
        buffers.refund(charged);
        if self.sealed.is_empty() {
            self.sealed = VecDeque::new();
        }
        removed
    }
}

/// Returns to the pool the buffers that no reader still has.
pub(super) fn recycle(batches: Vec<Arc<TailBatch>>, buffers: &Buffers) {
    batches.into_iter().filter_map(Arc::into_inner).for_each(|batch| buffers.give_back(batch.records));
}

impl TailBatch {
    fn starting_with(record: Incoming, settings: &TopicSettings) -> Self {
        let base = Base { offset: record.offset, timestamp: record.timestamp, timestamp_is_shared: false };
        Self {
            summary: Summary { base, end_offset: record.offset, max_timestamp: i64::MIN, count: 0, kind: record.kind },
            records: Vec::new(),
            marks: Marks::default(),
            first_append_ms: record.append_ms,
            last_append_ms: record.append_ms,
            transaction_start: None,
            may_start_file: false,
            limit_bytes: (settings.roll_bytes() as usize).min(BATCH_BYTES) - batch::HEADER_BYTES,
            open_until_ms: after(record.append_ms, settings.roll_age()),
        }
    }

    #[inline(always)]
    fn takes(&self, record: Incoming, needed: usize) -> bool {
        needed <= self.limit_bytes && self.summary.kind == record.kind && record.append_ms < self.open_until_ms
    }

    #[inline(always)]
    fn push(&mut self, record: Incoming) {
        let (summary, at) = (&mut self.summary, self.records.len());
        self.marks.note(summary.count.into(), at);
        let timestamp_delta = record.timestamp.wrapping_sub(summary.base.timestamp);
        record::put_record(&mut self.records, timestamp_delta, summary.count, record.body);
        crate::sys::prefetch_after(self.records[at..].as_ptr(), self.records.len() - at);
        summary.count += 1;
        summary.end_offset += 1;
        summary.max_timestamp = summary.max_timestamp.max(record.timestamp);
        self.last_append_ms = record.append_ms;
    }
}

/// The wall-clock time that is `age` after `ms`.
pub(crate) fn after(ms: i64, age: std::time::Duration) -> i64 {
    ms.saturating_add(age.as_millis().try_into().unwrap_or(i64::MAX))
}
