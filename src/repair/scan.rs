//! Finds the intact batches of a segment file.

use crate::{
    Error, Result,
    engine::Remains,
    format::{
        PartitionId,
        batch::{Batch, Kind, Summary},
        checkpoint::Segment,
        index::Extent,
    },
    partition::{BatchScanner, NOT_AS_WRITTEN, Store},
    tools::walk::SegmentWalk,
};
use std::{ops::Range, path::PathBuf};

/// Far more than any segment accounts for. Lost offsets are filled with empty batches, so to believe a larger number
/// could fill the disk.
pub(super) const MOST_OFFSETS_PER_SEGMENT: u64 = 1 << 42;

/// One intact batch, or several that follow each other and belong to no transaction.
pub(super) struct Stretch {
    pub offsets: Range<u64>,
    pub kind: Kind,
}

impl Stretch {
    pub fn add(stretches: &mut Vec<Self>, summary: Summary) {
        let is_emptied = summary.count == 0 && matches!(summary.kind, Kind::Transactional(_));
        let kind = if is_emptied { Kind::Plain } else { summary.kind };
        stretches.push(Self { offsets: summary.base.offset..summary.end_offset, kind });
    }
}

pub(super) struct Scan {
    /// As the checkpoint lists it or, for a file that it does not, with a loose bound on its offsets.
    pub segment: Segment,
    pub path: Option<PathBuf>,
    pub stretches: Vec<Stretch>,
    pub damage: Vec<Error>,
    /// The file as a checkpoint would list it, if it has no damage.
    pub as_found: Segment,
}

impl Scan {
    pub fn of_listed(remains: &Remains, id: PartitionId, segment: &Segment) -> Result<Self> {
        let mut scan = Self::of(&remains.store, id, *segment, 0)?;
        if !scan.damage.is_empty() && !scan.stretches.is_empty() && scan.is_wrong_file(remains, id)? {
            scan.stretches.clear();
        }
        Ok(scan)
    }

    /// Whether the file is not this segment at all, so that its intact batches hold other records.
    fn is_wrong_file(&self, remains: &Remains, id: PartitionId) -> Result<bool> {
        let file = remains.store.open_segment(id, &self.segment)?;
        let mut whole = BatchScanner::new(file.clone(), u64::MAX)?;
        for error in &self.damage {
            let Error::Corrupt { position, .. } = *error else { continue };
            let crosses_the_end = |batch: Batch| position + batch.len() as u64 > self.segment.end.position;
            if is_other_content(error) || Batch::decode(whole.at(position)?).is_ok_and(crosses_the_end) {
                return Ok(true);
            }
        }
        for (owner, stored) in remains.checkpoint.topics.iter().flat_map(|topic| topic.all_partitions()) {
            for other in stored.segments.iter().filter(|other| other.end.position == whole.len()) {
                if SegmentWalk::new(file.clone(), owner, other)?.run(|_, _| Ok(Ok(()))).is_ok() {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// Leaves out the batches below `from`.
    pub fn of_unlisted(store: &Store, id: PartitionId, base_offset: u64, from: u64) -> Result<Self> {
        let empty = empty_segment(id, base_offset, store.wall_ms());
        let offset = base_offset.saturating_add(MOST_OFFSETS_PER_SEGMENT / 2).min(i64::MAX as u64);
        let end = Extent { position: store.open_segment(id, &empty)?.len()?, offset, digest: 0 };
        let mut scan = Self::of(store, id, Segment { end, ..empty }, from)?;
        scan.damage.retain(|error| !is_other_content(error));
        for error in &mut scan.damage {
            if let Error::Corrupt { offsets, .. } = error {
                offsets.take_if(|offsets| offsets.end == end.offset);
            }
        }
        Ok(scan)
    }

    fn of(store: &Store, id: PartitionId, segment: Segment, from: u64) -> Result<Self> {
        let (mut stretches, mut as_found) =
            (Vec::<Stretch>::new(), empty_segment(id, segment.base_offset, store.wall_ms()));
        let damage = each_intact_batch(store, id, &segment, |batch, _| {
            let summary = batch.summary;
            let _ = extend(&mut as_found, batch);
            match stretches.last_mut() {
                _ if summary.base.offset < from => {}
                Some(Stretch { offsets, kind: Kind::Plain })
                    if summary.kind == Kind::Plain && offsets.end == summary.base.offset =>
                {
                    offsets.end = summary.end_offset
                }
                _ => Stretch::add(&mut stretches, summary),
            }
            Ok(())
        })?;
        let path = store.open_segment(id, &segment).ok().map(|file| file.path().to_owned());
        Ok(Self { segment, path, stretches, damage, as_found })
    }

    pub fn end(&self) -> Option<u64> {
        self.stretches.last().map(|last| last.offsets.end)
    }
}

/// Shows `look` each intact batch with its bytes, and gives the damage that it met between them.
pub(super) fn each_intact_batch(
    store: &Store,
    id: PartitionId,
    segment: &Segment,
    mut look: impl FnMut(&Batch, &[u8]) -> Result<()>,
) -> Result<Vec<Error>> {
    let mut walk = match store.open_segment(id, segment) {
        Err(missing @ Error::Corrupt { .. }) => return Ok(vec![missing]),
        file => SegmentWalk::new(file?, id, segment)?,
    };
    let mut damage = Vec::new();
    loop {
        match walk.run(|batch, bytes| look(batch, bytes).map(Ok)) {
            Ok(()) => return Ok(damage),
            Err(error @ Error::Corrupt { .. }) => damage.push(error),
            Err(error) => return Err(error),
        }
    }
}

/// Whether each batch is intact, but together they are not the segment that was expected.
fn is_other_content(error: &Error) -> bool {
    matches!(error, Error::Corrupt { detail, .. } if *detail == NOT_AS_WRITTEN.to_string())
}

pub(super) fn empty_segment(id: PartitionId, base_offset: u64, now_ms: i64) -> Segment {
    let end = Extent::start_of(id, base_offset);
    let (first_append_ms, last_append_ms) = (now_ms, now_ms);
    Segment { base_offset, version: 0, end, index_bytes: 0, max_timestamp: i64::MIN, first_append_ms, last_append_ms }
}

/// Accounts for one more batch, unless it does not start where the segment ends.
pub(super) fn extend(segment: &mut Segment, batch: &Batch) -> Option<()> {
    segment.end = segment.end.after(batch).ok()?;
    if !matches!(batch.summary.kind, Kind::Marker(..)) {
        segment.max_timestamp = segment.max_timestamp.max(batch.summary.max_timestamp);
    }
    Some(())
}
