//! Follows a partition's transactions across holes.
//!
//! Producer ids are reused, so if a hole takes a marker, the next one would decide two transactions. A transaction
//! that is open at a hole is therefore settled there, unless its marker is known to lie beyond.

use crate::format::{
    ProducerId,
    batch::{Kind, Outcome},
    checkpoint::StoredPartition,
    index::AbortedRange,
};
use std::{collections::BTreeMap, ops::Range};

/// What is done with a batch whose marker may be lost.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fate {
    MakePlain,
    LeaveOut,
}

/// What says how the transactions at a hole in a listed segment ended.
pub(super) struct Evidence<'a> {
    /// It has every abort that spans segments, and every transaction that had not ended.
    pub stored: &'a StoredPartition,
    pub base_offset: u64,
    /// The aborts within the segment.
    pub indexed: Option<Vec<AbortedRange>>,
}

#[derive(Default)]
pub(super) struct Outcomes {
    /// The batches of each producer since its last marker.
    pub open: BTreeMap<ProducerId, Vec<Range<u64>>>,
    /// By base offset.
    pub fates: BTreeMap<u64, Fate>,
    pub spanning_aborts: Vec<AbortedRange>,
}

impl Outcomes {
    /// Takes in the next batch, which will be in the segment that starts at `base_offset`.
    pub fn see(&mut self, offsets: Range<u64>, kind: Kind, base_offset: u64) {
        match kind {
            Kind::Plain => {}
            Kind::Transactional(producer) => self.open.entry(producer).or_default().push(offsets),
            Kind::Marker(producer, outcome) => {
                let first = self.open.remove(&producer).map(|batches| batches[0].start);
                if let (Some(first_offset), Some(Outcome::Abort)) =
                    (first.filter(|&first| first < base_offset), outcome)
                {
                    self.spanning_aborts.push(AbortedRange { producer, first_offset, marker_offset: offsets.start });
                }
            }
        }
    }

    /// Takes in a hole that ends at `end`. Gives the batches that may have been committed, and are left out.
    pub fn see_hole(&mut self, end: u64, evidence: Option<&Evidence>) -> Vec<Range<u64>> {
        let mut undecided = Vec::new();
        self.open.retain(|&producer, batches| {
            let fate = match evidence.and_then(|evidence| evidence.ending(producer, batches)) {
                Some(Ending::Later) => return true,
                Some(Ending::Aborted { marker_offset }) if marker_offset >= end => return true,
                Some(Ending::Aborted { .. }) => Fate::LeaveOut,
                Some(Ending::Committed) => Fate::MakePlain,
                None => {
                    undecided.extend_from_slice(batches);
                    Fate::LeaveOut
                }
            };
            self.fates.extend(batches.iter().map(|batch| (batch.start, fate)));
            false
        });
        undecided
    }
}

enum Ending {
    Committed,
    Aborted {
        marker_offset: u64,
    },
    /// After the checkpoint.
    Later,
}

impl Evidence<'_> {
    fn ending(&self, producer: ProducerId, batches: &[Range<u64>]) -> Option<Ending> {
        let (first, last) = (batches.first()?.start, batches.last()?.start);
        let mut aborts = self.stored.aborted.iter().chain(self.indexed.iter().flatten());
        if let Some(abort) =
            aborts.find(|one| one.producer == producer && (one.first_offset..one.marker_offset).contains(&last))
        {
            Some(Ending::Aborted { marker_offset: abort.marker_offset })
        } else if self.stored.open.iter().any(|run| run.producer == producer && run.first_offset <= last) {
            Some(Ending::Later)
        } else {
            let knows_every_abort = self.indexed.is_some() || first < self.base_offset;
            knows_every_abort.then_some(Ending::Committed)
        }
    }
}
