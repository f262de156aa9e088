//! The segment that a pass is writing.

use crate::{
    Result,
    format::{
        batch::{self, Batch, Kind, Summary},
        checkpoint::Segment,
        index::{Extent, Marks, Piece},
        record::{self, Base, Located, MAX_PREFIX_BYTES},
        settings::TopicSettings,
    },
    partition::{Partition, Store, buffers::BATCH_BYTES, footprint, keys, paths::SegmentKey, store::LARGE_WRITE_BYTES},
    sys::{File, Mode},
};

/// What Kafka puts in a batch that has no records.
const NO_TIMESTAMP: i64 = -1;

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
    body: Vec<u8>,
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
        let (index, summary) =
            (Piece::new(Extent::start_of(partition.id, key.base_offset)), empty_batch(key.base_offset));
        let (records, marks, body, staging) = Default::default();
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
            body,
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
        let summary = &mut self.summary;
        if summary.count == 0 {
            (summary.base.timestamp, summary.max_timestamp) = (record.timestamp, record.timestamp);
        }
        let offset_delta = record.offset - summary.base.offset;
        self.marks.note(offset_delta, self.records.len());
        self.body.clear();
        record::put_body(&mut self.body, record.key(bytes), record.value(bytes), record.headers(bytes));
        record::put_record(
            &mut self.records,
            record.timestamp.wrapping_sub(summary.base.timestamp),
            offset_delta as u32,
            &self.body,
        );
        (summary.count, summary.max_timestamp) = (summary.count + 1, summary.max_timestamp.max(record.timestamp));
        Ok(())
    }

    fn end_batch(&mut self, end_offset: u64) -> Result<()> {
        let summary = Summary { end_offset, ..std::mem::replace(&mut self.summary, empty_batch(end_offset)) };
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
        self.file.write_at(&self.staging, written.start)?;
        self.file.start_writeback(written);
        self.staging.clear();
        Ok(())
    }

    fn charge(&mut self, bytes: u64) {
        self.store.footprint.add(bytes);
        self.store.footprint.subtract(std::mem::replace(&mut self.charged, bytes));
    }

    /// Syncs the segment. If that fails nothing is lost, since the file is given up.
    pub fn finish(&mut self) -> Result<Segment> {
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

fn empty_batch(offset: u64) -> Summary {
    let base = Base { offset, timestamp: NO_TIMESTAMP, timestamp_is_shared: false };
    Summary { base, end_offset: offset, max_timestamp: NO_TIMESTAMP, count: 0, kind: Kind::Plain }
}
