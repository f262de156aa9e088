//! Writes whole batches into new segments, with their indexes, for a partition that no log has adopted yet.

use super::{
    index::marks,
    paths::{Paths, SegmentKey},
    store::LARGE_WRITE_BYTES,
};
use crate::{
    Result,
    format::{
        DecodeError, PartitionId,
        batch::{self, Batch, Kind, Outcome},
        checkpoint::{Segment, StoredPartition},
        index::{AbortedRange, Extent, Piece},
    },
    sys::{BulkSync, File, Mode},
};

/// Kafka counts a segment's offsets and bytes in 31 bits.
const KAFKA_LIMIT: u64 = i32::MAX as u64;

pub(crate) struct SegmentBuilder<'a> {
    bulk: &'a BulkSync<'a>,
    paths: &'a Paths,
    partition: PartitionId,
    limits: BuildLimits,
    current: Option<Growing>,
    built: Built,
    staging: Vec<u8>,
    scratch: Vec<u8>,
}

#[derive(Clone, Copy)]
pub(crate) struct BuildLimits {
    pub segment_bytes: u64,
    pub decoded_bytes: usize,
    /// What the segments give as the time of their appends.
    pub now_ms: i64,
}

#[derive(Default)]
pub(crate) struct Built {
    segments: Vec<Segment>,
    spanning_aborts: Vec<AbortedRange>,
}

impl Built {
    pub fn add_to(self, partition: &mut StoredPartition) {
        partition.segments.extend(self.segments);
        partition.aborted.extend(self.spanning_aborts);
    }
}

struct Growing {
    segment: Segment,
    file: File,
    index: File,
    /// The index of what is staged.
    piece: Piece,
}

impl<'a> SegmentBuilder<'a> {
    /// The partition's directory must exist.
    pub fn new(bulk: &'a BulkSync, paths: &'a Paths, partition: PartitionId, limits: BuildLimits) -> Self {
        let (current, built, staging, scratch) = Default::default();
        Self { bulk, paths, partition, limits, current, built, staging, scratch }
    }

    /// Adds `batch`, which was decoded from the front of `bytes` and starts where the last one ends. For a marker,
    /// `transaction_start` is the first offset of its transaction. The inner error is a fault in the batch's records.
    pub fn push(
        &mut self,
        batch: &Batch,
        bytes: &[u8],
        transaction_start: Option<u64>,
    ) -> Result<Result<(), DecodeError>> {
        let records = batch.plain_records(self.limits.decoded_bytes, &mut self.scratch);
        let (plain_len, marks) = match records.and_then(|records| Ok((records.len(), marks(batch, records)?))) {
            Ok(checked) => checked,
            Err(cause) => return Ok(Err(cause)),
        };
        let summary = batch.summary;
        if self.current.as_ref().is_some_and(|growing| {
            growing.piece.end().position + batch.len() as u64 > self.limits.segment_bytes.min(KAFKA_LIMIT)
                || summary.end_offset - growing.segment.base_offset > KAFKA_LIMIT
        }) {
            self.seal()?;
        }
        let growing = match self.current.take() {
            Some(growing) => growing,
            None => self.start(summary.base.offset)?,
        };
        let Growing { segment, piece, .. } = self.current.insert(growing);
        piece.push(&Batch { leader_epoch: 0, ..*batch }, plain_len, &marks).expect("batches leave no gap");
        if let (Kind::Marker(producer, Some(Outcome::Abort)), Some(first_offset)) = (summary.kind, transaction_start) {
            let range = AbortedRange { producer, first_offset, marker_offset: summary.base.offset };
            piece.aborted.push(AbortedRange { first_offset: first_offset.max(segment.base_offset), ..range });
            self.built.spanning_aborts.extend(Some(range).filter(|_| first_offset < segment.base_offset));
        }
        let start = self.staging.len();
        self.staging.extend_from_slice(&bytes[..batch.len()]);
        batch::clear_leader_epoch(&mut self.staging[start..]);
        if self.staging.len() >= LARGE_WRITE_BYTES {
            self.write()?;
        }
        Ok(Ok(()))
    }

    /// As [`push`](Self::push), for a batch that this process has just encoded.
    pub fn push_own(&mut self, bytes: &[u8], transaction_start: Option<u64>) -> Result<()> {
        let damaged = |cause| crate::Error::Internal { detail: format!("a batch in memory is damaged: {cause}") };
        self.push(&Batch::decode(bytes).map_err(damaged)?, bytes, transaction_start)?.map_err(damaged)
    }

    /// Ends the segment that is being written. The next batch starts another.
    pub fn seal(&mut self) -> Result<()> {
        self.write()?;
        let Some(Growing { segment, file, .. }) = self.current.take() else { return Ok(()) };
        self.built.segments.push(segment);
        self.bulk.sync_file(&file)
    }

    /// The segments have been given to the bulk sync, but not yet their names.
    pub fn finish(mut self) -> Result<Built> {
        self.seal().map(|()| self.built)
    }

    fn start(&self, base_offset: u64) -> Result<Growing> {
        let key = SegmentKey { partition: self.partition, base_offset, version: 0 };
        let (end, now_ms) = (Extent::start_of(self.partition, base_offset), self.limits.now_ms);
        let segment = Segment {
            base_offset,
            version: 0,
            end,
            index_bytes: 0,
            max_timestamp: i64::MIN,
            first_append_ms: now_ms,
            last_append_ms: now_ms,
        };
        let file = self.bulk.disk.open(self.paths.segment(key), Mode::Create)?;
        let index = self.bulk.disk.open(self.paths.index(key), Mode::Create)?;
        Ok(Growing { segment, file, index, piece: Piece::new(end) })
    }

    fn write(&mut self) -> Result<()> {
        let Some(growing) = self.current.as_mut().filter(|_| !self.staging.is_empty()) else { return Ok(()) };
        let Growing { segment, file, index, piece } = growing;
        file.write_at(&self.staging, piece.start.position)?;
        file.start_writeback(piece.start.position..piece.end().position);
        let encoded = piece.encode();
        index.write_at(&encoded, segment.index_bytes)?;
        segment.index_bytes += encoded.len() as u64;
        segment.max_timestamp =
            piece.blocks.iter().map(|block| block.max_timestamp).fold(segment.max_timestamp, i64::max);
        segment.end = piece.end();
        *piece = Piece::new(segment.end);
        self.staging.clear();
        Ok(())
    }
}
