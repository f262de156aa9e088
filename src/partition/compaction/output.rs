//! The segment that a pass is writing.

use crate::{
    Result,
    format::{
        batch::{self, Batch, Summary},
        checkpoint::Segment,
        index::{Extent, Marks, Piece},
        record::{self, Located, MAX_PREFIX_BYTES},
        settings::TopicSettings,
    },
    partition::{Partition, Store, buffers::BATCH_BYTES, footprint, keys, paths::SegmentKey, store::LARGE_WRITE_BYTES},
    sys::{File, Mode},
};

/// Its files are removed when it is dropped, unless it was kept.
pub(super) struct Output<'a> {
    store: &'a Store,
    settings: &'a TopicSettings,
    key: SegmentKey,
    file: File,
    segment: Segment,
    index: Piece,
    /// The batch that is being gathered. It starts where the last one ends, whatever its first record's offset.
    summary: Summary,
    records: Vec<u8>,
    marks: Marks,
    staging: Vec<u8>,
    /// What has been added to the store's footprint.
    charged: u64,
    is_kept: bool,
}

impl<'a> Output<'a> {
    pub fn create(
        store: &'a Store,
        partition: &Partition,
        inputs: &[Segment],
        settings: &'a TopicSettings,
    ) -> Result<Self> {
        let mut segment = Segment { index_bytes: 0, max_timestamp: i64::MIN, ..inputs[0] };
        for input in inputs {
            segment.version = segment.version.max(input.version.saturating_add(1));
            segment.last_append_ms = segment.last_append_ms.max(input.last_append_ms);
            segment.end.offset = input.end.offset;
        }
        let key = partition.key(&segment);
        let file = store.disk.open(store.paths.staged(key), Mode::Create)?;
        file.set_len(0)?;
        let (index, summary) = (
            Piece::new(Extent::start_of(partition.id, key.base_offset)),
            Summary::gap(key.base_offset..key.base_offset),
        );
        let (records, marks, staging) = Default::default();
        Ok(Self {
            store,
            settings,
            key,
            file,
            segment,
            index,
            summary,
            records,
            marks,
            staging,
            charged: 0,
            is_kept: false,
        })
    }

    pub fn push(&mut self, record: &Located, bytes: &[u8]) -> Result<()> {
        if self.summary.count > 0
            && batch::HEADER_BYTES + self.records.len() + record.len() + MAX_PREFIX_BYTES > BATCH_BYTES
        {
            self.end_batch(record.offset)?;
        }
        self.reach(record.offset + 1)?;
        let summary = &mut self.summary;
        if summary.count == 0 {
            (summary.base.timestamp, summary.max_timestamp) = (record.timestamp, record.timestamp);
        }
        let offset_delta = record.offset - summary.base.offset;
        self.marks.note(offset_delta, self.records.len());
        let timestamp_delta = record.timestamp.wrapping_sub(summary.base.timestamp);
        record::put_record(&mut self.records, timestamp_delta, offset_delta as u32, record.body(bytes));
        (summary.count, summary.max_timestamp) = (summary.count + 1, summary.max_timestamp.max(record.timestamp));
        Ok(())
    }

    /// Ends batches until the open one can account for the offsets below `end`. A repair may have left a long gap.
    #[inline]
    fn reach(&mut self, end: u64) -> Result<()> {
        while end - self.summary.base.offset > batch::MOST_OFFSETS {
            self.end_batch(self.summary.base.offset + batch::MOST_OFFSETS)?;
        }
        Ok(())
    }

    fn end_batch(&mut self, end_offset: u64) -> Result<()> {
        let summary =
            Summary { end_offset, ..std::mem::replace(&mut self.summary, Summary::gap(end_offset..end_offset)) };
        let batch = Batch::encode(summary, &self.records, self.settings.compression(), &mut self.staging);
        self.index
            .push(&batch, self.records.len(), &std::mem::take(&mut self.marks).all)
            .expect("each batch starts where the last ends");
        self.records.clear();
        self.segment.max_timestamp = self.segment.max_timestamp.max(summary.max_timestamp);
        self.segment.index_bytes += keys::disk_bytes(self.settings, summary.count);
        if self.staging.len() >= LARGE_WRITE_BYTES { self.write() } else { Ok(()) }
    }

    fn write(&mut self) -> Result<()> {
        let written = self.index.end().position - self.staging.len() as u64..self.index.end().position;
        self.charge(written.end);
        self.file.preallocate(written.clone());
        self.store.write_large(&self.file, &self.staging, written.start)?;
        self.staging.clear();
        Ok(())
    }

    fn charge(&mut self, bytes: u64) {
        self.store.footprint.add(bytes);
        self.store.footprint.subtract(std::mem::replace(&mut self.charged, bytes));
    }

    /// Syncs the segment. If that fails nothing is lost, since the file is given up.
    pub fn finish(&mut self) -> Result<Segment> {
        self.reach(self.segment.end.offset)?;
        self.end_batch(self.segment.end.offset)?;
        self.write()?;
        self.file.sync()?;
        let index = self.index.encode();
        (self.segment.end, self.segment.index_bytes) =
            (self.index.end(), self.segment.index_bytes + index.len() as u64);
        self.charge(footprint::of_segment(&self.segment));
        // It is a cache, and is rebuilt if this fails.
        let _ = self
            .store
            .disk
            .open(self.store.paths.index(self.key), Mode::Create)
            .and_then(|file| file.write_at(&index, 0));
        Ok(self.segment)
    }

    /// The partition has taken the segment over.
    pub fn keep(&mut self) {
        self.is_kept = true;
    }
}

impl Drop for Output<'_> {
    fn drop(&mut self) {
        if !self.is_kept {
            self.charge(0);
            let _ = self.store.disk.remove_file(&self.store.paths.staged(self.key));
            let _ = self.store.disk.remove_file(&self.store.paths.index(self.key));
        }
    }
}
