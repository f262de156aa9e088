//! Acknowledging records in any order, from any thread.

use super::lease::Lease;
use crate::{RecordRef, Records, Result, api::Part};
use std::{collections::BTreeMap, fmt, ops::Range, sync::Arc};

/// The right to say that one polled record is done with. It can be sent to any thread.
///
/// [`Commit::Acknowledged`](crate::Commit::Acknowledged) commits a partition as far as its first record that is not
/// done, so an `Ack` that is dropped holds the commits back, and its record is delivered again after a restart.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # let log = skidway::Log::open(dir.path(), Default::default())?;
/// # let jobs = log.ensure_topic("jobs", Default::default())?;
/// use skidway::{Commit, ConsumerConfig, Record};
/// use std::time::Duration;
///
/// jobs.append_all(["a", "b", "c"].map(Record::new))?;
/// let mut consumer = log.consumer("pool", &[&jobs], ConsumerConfig::default())?;
/// let records = consumer.poll(Duration::from_secs(1))?;
/// std::thread::scope(|pool| -> skidway::Result<()> {
///     for (record, ack) in records.with_acks()? {
///         if record.offset() != 1 {
///             pool.spawn(move || ack.done());
///         }
///     }
///     Ok(())
/// })?;
/// consumer.commit_with(Commit::Acknowledged)?;
/// assert_eq!(log.committed("pool", &jobs, 0)?, Some(1));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "a record that is never acknowledged holds back its partition's commits"]
pub struct Ack {
    pub(super) lease: Arc<Lease>,
    seeks: u64,
    /// The record, with the markers and gaps since the one before. So a partition's acks leave no offset out.
    offsets: Range<u64>,
}

impl Ack {
    /// Marks the record as done. It does not block, and has no effect once the consumer has sought or lost the
    /// partition.
    pub fn done(self) {
        if self.lease.finished.lock().add(self.seeks, self.offsets) {
            self.lease.signal.note_acknowledgement(self.lease.partition.id);
        }
    }
}

impl fmt::Debug for Ack {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Ack").field("partition", &self.lease.name()).field("offsets", &self.offsets).finish()
    }
}

impl Records {
    /// Each record with its [`Ack`]. It fails if the records came from a reader rather than a consumer.
    pub fn with_acks(&self) -> Result<impl Iterator<Item = (RecordRef<'_>, Ack)>> {
        let parts = self.parts.iter().map(|part| Ok((part, origin(part)?))).collect::<Result<Vec<_>>>()?;
        Ok(parts.into_iter().flat_map(|(part, (lease, seeks, offsets))| {
            let mut start = offsets.start;
            part.records().zip((0..part.range.len()).rev()).map(move |(record, left)| {
                let end = if left == 0 { offsets.end } else { record.offset() + 1 };
                (record, Ack { lease: lease.clone(), seeks, offsets: std::mem::replace(&mut start, end)..end })
            })
        }))
    }
}

/// The lease under which a consumer polled `part`, its count of seeks, and the offsets that the part accounts for.
pub(super) fn origin(part: &Part) -> Result<(Arc<Lease>, u64, Range<u64>)> {
    let origin = part.origin.as_ref().ok_or(crate::Error::NotFromGroup)?;
    let lease = origin.lease.clone().downcast().map_err(|_| crate::Error::NotFromGroup)?;
    Ok((lease, origin.seeks, origin.offsets.clone()))
}

/// The offsets of one partition that have been acknowledged since its last seek.
#[derive(Default)]
pub(super) struct Finished {
    seeks: u64,
    /// All before this are done.
    prefix_end: u64,
    /// The runs that are done beyond it: each one's start, and its end.
    later: BTreeMap<u64, u64>,
    /// Whether the prefix has grown since it was last taken.
    has_grown: bool,
}

impl Finished {
    pub fn starting_at(seeks: u64, offset: u64) -> Self {
        Self { seeks, prefix_end: offset, ..Self::default() }
    }

    /// Gives whether the prefix grew, for the first time since it was taken.
    fn add(&mut self, seeks: u64, offsets: Range<u64>) -> bool {
        if seeks != self.seeks || offsets.start < self.prefix_end {
            return false;
        }
        let end = self.later.remove(&offsets.end).unwrap_or(offsets.end);
        if offsets.start == self.prefix_end {
            self.prefix_end = end;
            return !std::mem::replace(&mut self.has_grown, true);
        }
        match self.later.range_mut(..=offsets.start).next_back() {
            Some((_, before)) if *before >= offsets.start => *before = end.max(*before),
            _ => _ = self.later.insert(offsets.start, end),
        }
        false
    }

    pub fn take_prefix(&mut self) -> Option<u64> {
        std::mem::take(&mut self.has_grown).then_some(self.prefix_end)
    }

    /// Undoes [`take_prefix`](Self::take_prefix) after a commit that failed, unless there has been a seek since.
    pub fn put_back(&mut self, taken: u64) -> bool {
        self.prefix_end >= taken && !std::mem::replace(&mut self.has_grown, true)
    }
}
