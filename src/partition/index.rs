//! A segment's index in memory: loaded from its file, or rebuilt from the segment when that is missing or wrong.

use super::{BatchScanner, Store, aborted::AbortedRanges, paths::SegmentKey, segment_read};
use crate::{
    Error, Result,
    format::{
        DecodeError, Decoded, Map,
        batch::{Batch, Kind, Outcome},
        checkpoint::Segment,
        index::{AbortedRange, Block, Extent, Mark, Marks, Piece, Span},
        record,
        search::partition_point_near,
        wire::Cursor,
    },
    sys::Mode,
};

pub(super) struct SegmentIndex {
    /// All the blocks so far. Their aborts are in `aborted`.
    pub whole: Piece,
    pub aborted: AbortedRanges,
    /// How much of the index file has been taken in.
    file_position: u64,
    damage: Option<Damage>,
}

/// A rebuild stopped at a bad batch.
struct Damage {
    error: Error,
    /// Nothing can be read from here on. It is below the bad batch if a transaction's outcome lies beyond that.
    from_offset: u64,
    /// The segment's length at the time.
    position: u64,
}

impl SegmentIndex {
    pub fn empty(key: SegmentKey) -> Self {
        let whole = Piece::new(Extent::start_of(key.partition, key.base_offset));
        Self { whole, aborted: AbortedRanges::default(), file_position: 0, damage: None }
    }

    #[inline]
    pub fn covers(&self, segment: &Segment) -> bool {
        self.damage.as_ref().map_or(self.whole.end().position, |damage| damage.position) >= segment.end.position
    }

    /// How far one can read from `offset` before meeting damage.
    #[inline]
    pub fn intact_until(&self, offset: u64) -> Result<u64> {
        match &self.damage {
            Some(damage) if offset >= damage.from_offset => Err(damage.error.clone()),
            Some(damage) => Ok(damage.from_offset),
            None => Ok(u64::MAX),
        }
    }

    /// The block that holds `offset`.
    #[inline]
    pub fn block_of(&self, offset: u64) -> usize {
        let (blocks, first, end) = (&self.whole.blocks, self.whole.start.offset, self.whole.end().offset);
        // Blocks tend to hold as many records each.
        let guess = offset.saturating_sub(first).saturating_mul(blocks.len() as u64) / (end - first).max(1);
        partition_point_near(blocks, guess as usize, |block| block.end.offset <= offset)
    }

    pub fn memory_bytes(&self) -> usize {
        let spans: usize =
            self.whole.blocks.iter().flat_map(|block| &block.detail).map(|detail| detail.spans.len()).sum();
        size_of::<Self>()
            + self.whole.blocks.capacity() * size_of::<Block>()
            + spans * size_of::<Span>()
            + self.aborted.len() * size_of::<AbortedRange>()
    }

    /// Extends the index to the end of `segment`. After an error it is empty.
    pub fn catch_up(&mut self, store: &Store, key: SegmentKey, segment: &Segment) -> Result<()> {
        if self.damage.is_none() && self.load(store, key, segment).is_some() {
            return Ok(());
        }
        *self = Self::empty(key);
        let path = store.paths.index(key);
        tracing::info!(path = %path.display(), "rebuilding an index");
        let (mut piece, damage) = scan(store, key, segment).inspect_err(|_| _ = store.catch_up())?;
        if damage.is_some() {
            store.catch_up();
        } else {
            // If this fails, or meets a write of the next piece, the file is found wrong and rebuilt once more.
            let bytes = piece.encode();
            let _ = store.disk.open(path, Mode::Create).and_then(|file| file.set_len(0).and(file.write_at(&bytes, 0)));
            self.file_position = bytes.len() as u64;
        }
        self.aborted = piece.aborted.drain(..).collect();
        (self.whole, self.damage) = (piece, damage);
        Ok(())
    }

    /// Cuts from the file what follows the pieces that were taken in. A crash may have torn the next one, which would
    /// hide all that are added after it.
    pub fn trim_file(&self, store: &Store, key: SegmentKey) {
        let _ = store
            .disk
            .open(store.paths.index(key), Mode::Write)
            .and_then(|file| if file.len()? > self.file_position { file.set_len(self.file_position) } else { Ok(()) });
    }

    /// Takes in pieces until their digest is the segment's, or gives `None` if it never is.
    fn load(&mut self, store: &Store, key: SegmentKey, segment: &Segment) -> Option<()> {
        let file = store.disk.open(store.paths.index(key), Mode::Read).ok()?;
        let bytes = file.read_from(self.file_position, 2 * segment.end.position + (4 << 20)).ok()?;
        let mut cursor = Cursor::new(&bytes);
        while self.whole.end() != segment.end {
            let piece = Piece::decode(&mut cursor).ok()?;
            if piece.start != self.whole.end() {
                // Recovery cut the segment back, and this piece replaces what was there.
                self.whole.blocks.truncate(self.block_of(piece.start.offset));
                self.aborted.keep_markers_in(0..piece.start.offset);
            }
            (piece.start == self.whole.end()).then_some(())?;
            self.whole.blocks.extend(piece.blocks);
            piece.aborted.into_iter().for_each(|range| self.aborted.push(range));
        }
        self.file_position += (bytes.len() - cursor.rest().len()) as u64;
        Some(())
    }
}

/// Indexes a segment from its batches, as far as they are intact.
fn scan(store: &Store, key: SegmentKey, segment: &Segment) -> Result<(Piece, Option<Damage>)> {
    let file = segment_read::open(store, key, segment)?;
    let mut batches = BatchScanner::new(file.clone(), segment.end.position)?;
    let mut piece = Piece::new(Extent::start_of(key.partition, key.base_offset));
    let (mut open, mut scratch) = (Map::default(), Vec::new());
    while piece.end().position < segment.end.position {
        let at = piece.end();
        let indexed = Batch::decode(batches.at(at.position)?).and_then(|batch| {
            let records = batch.plain_records(store.max_decoded_bytes, &mut scratch)?;
            piece.push(&batch, records.len(), &marks(&batch, records)?)?;
            Ok(batch.summary.kind)
        });
        match indexed {
            Ok(Kind::Plain) => {}
            Ok(Kind::Transactional(producer)) => _ = open.entry(producer).or_insert(at.offset),
            Ok(Kind::Marker(producer, outcome)) => {
                if let (Some(first_offset), Some(Outcome::Abort)) = (open.remove(&producer), outcome) {
                    piece.aborted.push(AbortedRange { producer, first_offset, marker_offset: at.offset });
                }
            }
            Err(cause) => {
                let error = segment_read::damaged(file.path(), at.position, at.offset..segment.end.offset, cause);
                let from_offset = open.into_values().fold(at.offset, u64::min);
                return Ok((piece, Some(Damage { error, from_offset, position: segment.end.position })));
            }
        }
    }
    if piece.end() != segment.end {
        let offsets = segment.base_offset..segment.end.offset;
        return Err(segment_read::damaged(file.path(), 0, offsets, segment_read::NOT_AS_WRITTEN));
    }
    Ok((piece, None))
}

/// The marks that the tail noted as it gathered this batch.
pub(super) fn marks(batch: &Batch, records: &[u8]) -> Decoded<Vec<Mark>> {
    let (mut marks, mut at, base) = (Marks::default(), 0, batch.summary.base);
    record::locate(records, 0..records.len(), base, 0..u64::MAX, |record| {
        marks.note(record.offset - base.offset, at);
        at += record.len();
    })?;
    let fits =
        marks.all.last().is_none_or(|mark| base.offset + u64::from(mark.offset_delta) < batch.summary.end_offset);
    if fits { Ok(marks.all) } else { Err(DecodeError::Malformed("a record beyond its batch's last offset")) }
}
