//! Going through the batches of a segment file: one of ours, which must be just as listed, or anyone's.

use crate::{
    Error, Result,
    format::{
        DecodeError, Decoded, PartitionId,
        batch::{Batch, HEADER_BYTES, Header},
        checkpoint::{Segment, StoredPartition},
        index::Extent,
    },
    partition::{BatchScanner, NOT_AS_WRITTEN, damaged},
    sys::File,
};
use std::sync::Arc;

pub(super) fn segment_bytes(partition: &StoredPartition) -> u64 {
    partition.segments.iter().map(|segment| segment.end.position).sum()
}

/// The bytes of the batch at `position` of any segment, unchecked. Gives `None` at the end, or where only the zeros of
/// a preallocated file are left.
pub(super) fn raw_batch(scanner: &mut BatchScanner, position: u64) -> Result<Option<&[u8]>> {
    let head = scanner.window(position, HEADER_BYTES)?;
    let (claimed, older) = (Batch::claimed_len(head), Header::older_format(head));
    let is_blank = head.iter().take(HEADER_BYTES).all(|&byte| byte == 0);
    if is_blank && is_all_zeros(scanner, position)? {
        return Ok(None);
    }
    let (path, left) = (scanner.path(), scanner.len() - position);
    match (claimed, older) {
        _ if is_blank => Err(DecodeError::Malformed("zeros where a batch should be").in_file(path, position)),
        (Ok(len), Some(version)) if len as u64 <= left => {
            Err(Error::OldMessageFormat { path: path.to_owned(), position, version })
        }
        (Ok(len), _) if len >= HEADER_BYTES && len as u64 <= left => Ok(Some(&scanner.window(position, len)?[..len])),
        _ => Err(DecodeError::Truncated.in_file(path, position)),
    }
}

fn is_all_zeros(scanner: &mut BatchScanner, mut position: u64) -> Result<bool> {
    while position < scanner.len() {
        let bytes = scanner.window(position, 1)?;
        if bytes.iter().any(|&byte| byte != 0) {
            return Ok(false);
        }
        position += bytes.len() as u64;
    }
    Ok(true)
}

/// A walk through one of our segments.
pub(crate) struct SegmentWalk {
    scanner: BatchScanner,
    segment: Segment,
    at: Extent,
    /// Once damage has been skipped, the digest cannot come out right.
    has_skipped: bool,
}

impl SegmentWalk {
    pub fn new(file: Arc<File>, partition: PartitionId, segment: &Segment) -> Result<Self> {
        let scanner = BatchScanner::new(file, segment.end.position)?;
        Ok(Self {
            scanner,
            segment: *segment,
            at: Extent::start_of(partition, segment.base_offset),
            has_skipped: false,
        })
    }

    /// Shows `look` each batch from here on, with its bytes. It may find fault with one by its inner error. After
    /// damage, which is the outer error, the walk stands beyond it and can be run again.
    pub fn run(&mut self, mut look: impl FnMut(&Batch, &[u8]) -> Result<Decoded<()>>) -> Result<()> {
        while self.at.position < self.segment.end.position {
            let bytes = self.scanner.at(self.at.position)?;
            let passed = match Batch::decode(bytes).and_then(|batch| Ok((self.at.after(&batch)?, batch))) {
                Ok((next, _)) if next.offset > self.segment.end.offset => Err(NOT_AS_WRITTEN),
                Ok((next, batch)) => look(&batch, &bytes[..batch.len()])?.map(|()| next),
                Err(cause) => Err(cause),
            };
            match passed {
                Ok(next) => self.at = next,
                Err(cause) => {
                    let bad = self.at;
                    (self.at, self.has_skipped) = (self.next_intact()?, true);
                    return Err(damaged(self.scanner.path(), bad.position, bad.offset..self.at.offset, cause));
                }
            }
        }
        if self.at == self.segment.end || std::mem::replace(&mut self.has_skipped, true) {
            return Ok(());
        }
        Err(damaged(self.scanner.path(), 0, self.segment.base_offset..self.segment.end.offset, NOT_AS_WRITTEN))
    }

    /// The next place after the damaged one at which a later batch of this segment starts, or else its end.
    fn next_intact(&mut self) -> Result<Extent> {
        let later = self.at.offset + 1..self.segment.end.offset;
        for position in self.at.position + 1..self.scanner.len() {
            let header = Header::decode(self.scanner.window(position, HEADER_BYTES)?);
            if let Ok(Header { base_offset: offset, leader_epoch: 0, .. }) = header
                && later.contains(&offset)
                && Batch::decode(self.scanner.at(position)?).is_ok()
            {
                return Ok(Extent { position, offset, ..self.at });
            }
        }
        Ok(self.segment.end)
    }
}
