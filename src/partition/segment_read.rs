//! Reads and checks part of a segment file.

use super::{
    Fetched, Partition, Store,
    fetch::Step,
    index::SegmentIndex,
    paths::{FileKey, SegmentKey},
};
use crate::{
    Error, Result,
    format::{
        DecodeError, Decoded,
        batch::{Batch, HEADER_BYTES, Kind},
        checkpoint::Segment,
        codec::Compression,
        index::{Extent, SpanPlace},
        piece_checksum,
    },
    sys::{File, ignore_missing},
};
use std::{io::ErrorKind, ops::Range, path::Path, sync::Arc};

pub(crate) const NOT_AS_WRITTEN: DecodeError = DecodeError::Malformed("batches other than those that were written");

enum Plan {
    /// All that is wanted is in one span.
    Span(SpanPlace),
    /// The boundaries of the blocks to read: the first one's start, and each one's end.
    Blocks(Vec<Extent>),
}

impl Partition {
    /// Reads from the start of `step`, as much as there is room for. Gives the offset that it reached.
    pub(super) fn read_segment(
        &self,
        store: &Store,
        segment: &Segment,
        mut step: Step,
        out: &mut Fetched,
    ) -> Result<u64> {
        let key = self.key(segment);
        let plan = store.indexes.with(store, key, segment, |index| plan(index, &mut step, out))??;
        let file = open(store, key, segment)?;
        let boundaries = match plan {
            Plan::Blocks(boundaries) => boundaries,
            Plan::Span(span) if read_span(&file, &span, &step, out).is_some() => return Ok(step.offsets.end),
            // The whole batch decides whether it is damaged, and says how.
            Plan::Span(_) => store.indexes.with(store, key, segment, |index| {
                let block = index.block_of(step.offsets.start);
                vec![index.whole.start_of(block), index.whole.start_of((block + 1).min(index.whole.blocks.len()))]
            })?,
        };
        read_blocks(&file, &boundaries, &step, store.max_decoded_bytes, out)
    }
}

#[inline]
fn plan(index: &SegmentIndex, step: &mut Step, out: &Fetched) -> Result<Plan> {
    let from = step.offsets.start;
    step.offsets.end = step.offsets.end.min(index.intact_until(from)?);
    let first = index.block_of(from);
    let start = index.whole.start_of(first);
    let plan = match index.whole.blocks[first].span_of(start, from) {
        Some(span) if step.offsets.end <= span.end_offset => Plan::Span(span),
        _ => {
            let (mut boundaries, mut decompressed) = (vec![start], 0);
            for block in &index.whole.blocks[first..] {
                decompressed += block.decompressed_bytes as usize;
                let len = (block.end.position - start.position) as usize + decompressed;
                let is_first = boundaries.len() == 1;
                if !out.has_room(len, step.max_bytes) || !is_first && len > step.max_bytes {
                    break;
                }
                boundaries.push(block.end);
                if block.end.offset >= step.offsets.end {
                    break;
                }
            }
            step.offsets.end = step.offsets.end.min(boundaries[boundaries.len() - 1].offset).max(from);
            Plan::Blocks(boundaries)
        }
    };
    step.aborts.include(&index.aborted, &step.offsets);
    Ok(plan)
}

#[inline]
fn read_span(file: &File, span: &SpanPlace, step: &Step, out: &mut Fetched) -> Option<()> {
    if !step.shows(span.producer.map_or(Kind::Plain, Kind::Transactional), span.base.offset) {
        return Some(());
    }
    let len = (span.positions.end - span.positions.start) as usize;
    let (start, room) = out.extend(len);
    file.read_at(room, span.positions.start).ok().filter(|()| piece_checksum(room) == span.checksum)?;
    let before = out.records.len();
    out.locate(start..start + len, span.base, step.offsets.clone()).map_err(|_| out.records.truncate(before)).ok()
}

fn read_blocks(file: &File, boundaries: &[Extent], step: &Step, max_decoded: usize, out: &mut Fetched) -> Result<u64> {
    let [first, second, ..] = *boundaries else { return Ok(step.offsets.start) };
    let (start, room) = out.extend((boundaries[boundaries.len() - 1].position - first.position) as usize);
    match file.read_at(room, first.position) {
        Ok(()) => {}
        Err(_) if boundaries.len() > 2 => return read_blocks(file, &boundaries[..2], step, max_decoded, out),
        Err(error) if error.is_io(ErrorKind::UnexpectedEof) => {
            return Err(damaged(file.path(), first.position, first.offset..second.offset, DecodeError::Truncated));
        }
        Err(error) => return Err(error),
    }
    let place = |extent: Extent| start + (extent.position - first.position) as usize;
    for pair in boundaries.windows(2) {
        let (mut at, end, before) = (pair[0], pair[1], out.records.len());
        let mut read_block = || -> Decoded<()> {
            while at.position < end.position {
                let batch = Batch::decode(&out.bytes()[place(at)..place(end)])?;
                let (summary, next) = (batch.summary, at.after(&batch)?);
                let offsets = step.offsets.start.max(at.offset)..step.offsets.end.min(next.offset);
                if !offsets.is_empty() && step.shows(summary.kind, at.offset) {
                    let mut records = place(at) + HEADER_BYTES..place(next);
                    if batch.codec != Compression::None {
                        records = out.decompress(batch.codec, records, max_decoded)?;
                    }
                    out.locate(records, summary.base, offsets)?;
                }
                at = next;
            }
            if at == end {
                return Ok(());
            }
            at = pair[0];
            Err(NOT_AS_WRITTEN)
        };
        if let Err(cause) = read_block() {
            // Only the digest at a block's end shows that its batches are the right ones, so none of them counts.
            out.records.truncate(before);
            let is_first = pair[0] == first;
            return if is_first {
                Err(damaged(file.path(), at.position, at.offset..end.offset, cause))
            } else {
                Ok(pair[0].offset)
            };
        }
    }
    Ok(step.offsets.end.min(boundaries[boundaries.len() - 1].offset))
}

#[inline]
pub(super) fn open(store: &Store, key: SegmentKey, segment: &Segment) -> Result<Arc<File>> {
    ignore_missing(store.open_for_reading(FileKey::Segment(key)))?.ok_or_else(|| Error::Corrupt {
        path: store.paths.segment(key),
        position: 0,
        offsets: Some(segment.base_offset..segment.end.offset),
        detail: "the file is missing".to_owned(),
    })
}

pub(crate) fn damaged(path: &Path, position: u64, offsets: Range<u64>, cause: DecodeError) -> Error {
    match cause.in_file(path, position) {
        Error::Corrupt { path, position, detail, .. } => {
            Error::Corrupt { path, position, offsets: Some(offsets), detail }
        }
        other => other,
    }
}
