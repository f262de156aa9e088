//! A segment's index: where its offsets and times are, and which of its transactions aborted.
//!
//! The file is a series of checksummed pieces, one for each write to the segment. It is a cache, and a digest of the
//! batches ties it to one version of one segment.

use super::{
    DecodeError, Decoded, PartitionId, ProducerId,
    batch::{self, Batch, Kind},
    checksum,
    codec::Compression,
    ensure, piece_checksum,
    record::Base,
    search::partition_point_near,
    wire::{Cursor, Put},
};
use std::ops::Range;

/// Small batches share a block until it is this large.
const BLOCK_BYTES: u64 = 4096;
/// A larger batch is cut into spans of at least this size, so that finding one record reads only that much.
pub(crate) const SPAN_BYTES: usize = 1024;

/// A boundary between two batches of a segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Extent {
    pub position: u64,
    pub offset: u64,
    /// Sums up which segment this is and every batch before here.
    pub digest: u64,
}

impl Extent {
    pub fn start_of(partition: PartitionId, base_offset: u64) -> Self {
        let digest = [partition.topic.0, partition.index.into(), base_offset].into_iter().fold(1, mix);
        Self { position: 0, offset: base_offset, digest }
    }

    /// The boundary after `batch`, which must be the one that belongs here.
    pub fn after(self, batch: &Batch) -> Decoded<Self> {
        // The batch's checksum covers neither of these.
        ensure(batch.summary.base.offset == self.offset, "a batch with the wrong base offset")?;
        ensure(batch.leader_epoch == 0, "a batch with the wrong leader epoch")?;
        let position = self.position + batch.len() as u64;
        Ok(Self { position, offset: batch.summary.end_offset, digest: mix(self.digest, batch.checksum.into()) })
    }

    pub(super) fn encode(self, out: &mut Vec<u8>) {
        out.put_varint(self.position);
        out.put_varint(self.offset);
        out.put(&self.digest.to_be_bytes());
    }

    pub(super) fn decode(cursor: &mut Cursor) -> Decoded<Self> {
        Ok(Self { position: cursor.quantity()?, offset: cursor.quantity()?, digest: cursor.u64()? })
    }
}

fn mix(digest: u64, value: u64) -> u64 {
    (digest ^ value).wrapping_mul(0x9E37_79B9_7F4A_7C15).rotate_left(29)
}

/// The offsets from a transaction's first record in a partition to its abort marker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct AbortedRange {
    pub producer: ProducerId,
    pub first_offset: u64,
    pub marker_offset: u64,
}

impl AbortedRange {
    pub(super) fn encode(self, out: &mut Vec<u8>) {
        out.put_varint(self.producer.0 ^ ProducerId::FIRST.0); // This makes our own ids short.
        out.put_varint(self.first_offset);
        out.put_varint(self.marker_offset - self.first_offset);
    }

    pub(super) fn decode(cursor: &mut Cursor) -> Decoded<Self> {
        let (producer, first_offset) = (ProducerId(cursor.varint()? ^ ProducerId::FIRST.0), cursor.quantity()?);
        Ok(Self { producer, first_offset, marker_offset: first_offset + cursor.quantity()? })
    }
}

/// Where a record starts among its batch's records.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Mark {
    pub offset_delta: u16,
    pub at: u16,
}

/// A batch's marks, a span apart.
#[derive(Clone, Debug, Default)]
pub(crate) struct Marks {
    pub all: Vec<Mark>,
    /// Where the last one is. Having it here spares each append a cache miss.
    last_at: usize,
}

impl Marks {
    /// Adds a mark for the record that starts `at`, if it is time for one.
    #[inline]
    pub fn note(&mut self, offset_delta: u64, at: usize) {
        if at >= self.last_at + SPAN_BYTES
            && let (Ok(offset_delta), Ok(at)) = (offset_delta.try_into(), at.try_into())
        {
            self.all.push(Mark { offset_delta, at });
            self.last_at = at.into();
        }
    }
}

/// The records from one mark to the next, with a checksum of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Span {
    pub start: Mark,
    pub checksum: u32,
}

/// One large batch, or several small ones. It starts where the block before it ends.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Block {
    pub end: Extent,
    /// Of its records, leaving out markers.
    pub max_timestamp: i64,
    /// The size of those of its records that are compressed, once they are not.
    pub decompressed_bytes: u32,
    pub detail: Option<Detail>,
}

/// What it takes to read a span of a large batch without the batch's header.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Detail {
    pub base_timestamp: i64,
    pub producer: Option<ProducerId>,
    pub spans: Box<[Span]>,
}

/// A span to read, and what it should hold.
pub(crate) struct SpanPlace {
    pub positions: Range<u64>,
    pub checksum: u32,
    pub base: Base,
    pub producer: Option<ProducerId>,
    pub end_offset: u64,
}

impl Block {
    /// The span that holds `offset`, in this block that starts at `start`.
    #[inline]
    pub fn span_of(&self, start: Extent, offset: u64) -> Option<SpanPlace> {
        let Detail { base_timestamp, producer, spans } = self.detail.as_ref()?;
        let delta = offset - start.offset;
        // Records of a batch tend to be of one size.
        let guess = (delta.checked_mul(spans.len() as u64)? / (self.end.offset - start.offset)) as usize;
        let found =
            partition_point_near(spans, guess, |span| u64::from(span.start.offset_delta) <= delta).checked_sub(1)?;
        let position = |mark: Mark| start.position + batch::HEADER_BYTES as u64 + u64::from(mark.at);
        let (end_position, end_offset) = match spans.get(found + 1) {
            Some(next) => (position(next.start), start.offset + u64::from(next.start.offset_delta)),
            None => (self.end.position, self.end.offset),
        };
        let base = Base { offset: start.offset, timestamp: *base_timestamp, timestamp_is_shared: false };
        let (positions, checksum) = (position(spans[found].start)..end_position, spans[found].checksum);
        Some(SpanPlace { positions, checksum, base, producer: *producer, end_offset })
    }
}

/// The index of consecutive batches.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Piece {
    pub start: Extent,
    pub blocks: Vec<Block>,
    /// Those whose marker is here.
    pub aborted: Vec<AbortedRange>,
}

impl Piece {
    pub fn new(start: Extent) -> Self {
        Self { start, blocks: Vec::new(), aborted: Vec::new() }
    }

    pub fn end(&self) -> Extent {
        self.start_of(self.blocks.len())
    }

    #[inline]
    pub fn start_of(&self, block: usize) -> Extent {
        block.checked_sub(1).map_or(self.start, |previous| self.blocks[previous].end)
    }

    /// Adds the batch that follows, whose records take `plain_len` uncompressed and have these marks.
    pub fn push(&mut self, batch: &Batch, plain_len: usize, marks: &[Mark]) -> Decoded<()> {
        let (start, summary) = (self.end(), batch.summary);
        let end = start.after(batch)?;
        let (max_timestamp, producer) = match summary.kind {
            Kind::Plain => (summary.max_timestamp, None),
            Kind::Transactional(producer) => (summary.max_timestamp, Some(producer)),
            Kind::Marker(..) => (i64::MIN, None),
        };
        let is_compressed = batch.codec != Compression::None;
        let decompressed_bytes = if is_compressed { plain_len as u32 } else { 0 };
        let shared_from = self.start_of(self.blocks.len().saturating_sub(1)).position;
        if let Some(last) = self.blocks.last_mut()
            && last.detail.is_none()
            && end.position - shared_from + u64::from(last.decompressed_bytes + decompressed_bytes) <= BLOCK_BYTES
        {
            (last.end, last.max_timestamp) = (end, last.max_timestamp.max(max_timestamp));
            last.decompressed_bytes += decompressed_bytes;
            return Ok(());
        }
        let has_spans = batch.len() as u64 > BLOCK_BYTES
            && !marks.is_empty()
            && !is_compressed
            && !summary.base.timestamp_is_shared;
        let detail = has_spans.then(|| {
            let starts = [Mark::default()].into_iter().chain(marks.iter().copied());
            let ends = marks.iter().map(|mark| usize::from(mark.at)).chain([batch.records.len()]);
            let span = |(start, end): (Mark, _)| Span {
                start,
                checksum: piece_checksum(&batch.records[start.at.into()..end]),
            };
            Detail { base_timestamp: summary.base.timestamp, producer, spans: starts.zip(ends).map(span).collect() }
        });
        self.blocks.push(Block { end, max_timestamp, decompressed_bytes, detail });
        Ok(())
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut out = vec![0; 8];
        self.start.encode(&mut out);
        out.put_list(&self.blocks, |out, block| {
            block.end.encode(out);
            out.put_zigzag(block.max_timestamp);
            out.put_varint(block.decompressed_bytes.into());
            out.put_optional(block.detail.as_ref(), |out, detail| detail.encode(out));
        });
        out.put_list(&self.aborted, |out, range| range.encode(out));
        let (len, sum) = (out.len() as u32 - 8, checksum(&out[8..]));
        let mut header = &mut out[..8];
        header.put(&len.to_be_bytes());
        header.put(&sum.to_be_bytes());
        out
    }

    pub fn decode(file: &mut Cursor) -> Decoded<Self> {
        let (len, sum) = (file.u32()?, file.u32()?);
        let mut body = Cursor::new(file.take(len as usize)?);
        if checksum(body.rest()) != sum {
            return Err(DecodeError::BadChecksum);
        }
        let start = Extent::decode(&mut body)?;
        let mut previous = start;
        let blocks = body.list(|body| {
            let (end, max_timestamp) = (Extent::decode(body)?, body.zigzag()?);
            let (decompressed_bytes, detail) = (body.narrow()?, body.optional(Detail::decode)?);
            let last_span = detail.as_ref().and_then(|detail| detail.spans.last()).map_or(Mark::default(), |s| s.start);
            let fits = previous.position + batch::HEADER_BYTES as u64 + u64::from(last_span.at) <= end.position
                && previous.offset + u64::from(last_span.offset_delta) < end.offset;
            previous = end;
            ensure(fits, "blocks that are out of order").map(|()| Block {
                end,
                max_timestamp,
                decompressed_bytes,
                detail,
            })
        })?;
        Ok(Self { start, blocks, aborted: body.list(AbortedRange::decode)? })
    }
}

impl Detail {
    fn encode(&self, out: &mut Vec<u8>) {
        out.put_zigzag(self.base_timestamp);
        out.put_optional(self.producer, |out, producer| out.put_varint(producer.0));
        let mut previous = Mark::default();
        out.put_list(&self.spans, |out, span| {
            out.put_varint((span.start.offset_delta - previous.offset_delta).into());
            out.put_varint((span.start.at - previous.at).into());
            out.put(&span.checksum.to_be_bytes());
            previous = span.start;
        });
    }

    fn decode(body: &mut Cursor) -> Decoded<Self> {
        let (base_timestamp, producer) = (body.zigzag()?, body.optional(Cursor::varint)?.map(ProducerId));
        let mut start = Mark::default();
        let spans = body.list(|body| {
            start.offset_delta = start.offset_delta.saturating_add(body.narrow()?);
            start.at = start.at.saturating_add(body.narrow()?);
            Ok(Span { start, checksum: body.u32()? })
        })?;
        Ok(Self { base_timestamp, producer, spans: spans.into() })
    }
}
