//! Checking every byte that a log depends on.

use super::{
    progress::{Meter, Progress},
    walk::{self, SegmentWalk},
};
use crate::{
    Error, Result,
    api::absolute,
    engine::Snapshot,
    format::{
        Decoded, PartitionId,
        batch::{Batch, Kind},
        checkpoint::Segment,
        record,
    },
    names,
    sys::{self, System},
};
use std::{
    fmt,
    ops::Range,
    path::{Path, PathBuf},
};

/// A copy of the checkpoint looks damaged while it is being written, but not this many times in a row.
const CHECKPOINT_LOOKS: usize = 8;

/// What [`verify`] went through, and what it found.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Verification {
    /// The topics.
    pub topics: u64,
    /// Their segment files.
    pub segments: u64,
    /// The intact batches, in segments and in the journal.
    pub batches: u64,
    /// The records in those, committed or not, leaving out markers.
    pub records: u64,
    /// The size of those batches.
    pub bytes: u64,
    /// Each damaged place.
    pub damage: Vec<Damage>,
}

impl Verification {
    /// Whether no damage was found.
    pub fn is_intact(&self) -> bool {
        self.damage.is_empty()
    }
}

/// One damaged place. It is displayed as one line.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Damage {
    /// The file.
    pub path: PathBuf,
    /// Where in it the damage starts, or the batch or frame that holds the damage.
    pub position: u64,
    /// The topic, if the file is a segment.
    pub topic: Option<String>,
    /// The partition, unless the segment holds the topic's remembered ids.
    pub partition: Option<u32>,
    /// The offsets that are stored there.
    pub offsets: Option<Range<u64>>,
    /// What is wrong.
    pub detail: String,
}

impl Damage {
    /// Gives back an error that is not damage.
    pub(crate) fn from_error(error: Error) -> Result<Self> {
        let (path, position, offsets, detail) = match error {
            Error::Corrupt { path, position, offsets, detail } => (path, position, offsets, detail),
            Error::Io { action: "read", path, cause } => (path, 0, None, format!("it cannot be read: {cause}")),
            other => return Err(other),
        };
        Ok(Self { path, position, topic: None, partition: None, offsets, detail })
    }
}

impl fmt::Display for Damage {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { path, position, offsets, detail, .. } = self.clone();
        self.topic.iter().try_for_each(|topic| write!(formatter, "topic {topic:?}"))?;
        self.partition.iter().try_for_each(|partition| write!(formatter, " partition {partition}"))?;
        let separator = if self.topic.is_some() { ": " } else { "" };
        write!(formatter, "{separator}{}", Error::Corrupt { path, position, offsets, detail })
    }
}

/// Checks both copies of a log's checkpoint, its journal, and every record of every segment, and names each damaged
/// place. It blocks until it has read them all, and changes nothing. The log may be open in any process, or too
/// damaged to open. Indexes are left out, since one that is wrong is rebuilt.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # skidway::Log::open(dir.path(), Default::default())?.close()?;
/// let found = skidway::verify(dir.path(), |_progress| {})?;
/// found.damage.iter().for_each(|damage| eprintln!("{damage}"));
/// assert!(found.is_intact());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Errors
/// Damage is not one. It fails with [`Error::NoLog`], [`Error::NewerFormat`] or [`Error::CodecMissing`], or if a file
/// cannot be opened.
pub fn verify(directory: impl AsRef<Path>, mut progress: impl FnMut(Progress)) -> Result<Verification> {
    verify_on(&System::real(), &absolute(directory.as_ref())?, &mut progress)
}

pub(crate) fn verify_on(system: &System, path: &Path, progress: &mut dyn FnMut(Progress)) -> Result<Verification> {
    let mut found = Verification { damage: checkpoint_damage(system, path)?, ..Verification::default() };
    if found.damage.len() > 1 {
        // Nothing says what else there should be.
        return Ok(found);
    }
    let snapshot = Snapshot::take(system, path).or_else(|error| {
        found.damage.push(Damage::from_error(error)?);
        Snapshot::at_checkpoint(system, path)
    })?;
    let topics = &snapshot.checkpoint.topics;
    let total = topics.iter().flat_map(|topic| topic.all_partitions()).map(|(_, stored)| walk::segment_bytes(stored));
    let mut check =
        Check { snapshot: &snapshot, meter: Meter::start(total.sum(), progress), found, scratch: Vec::new() };
    let mut suspects = Vec::new();
    for topic in topics {
        for (id, stored) in topic.all_partitions() {
            let partition = Some(id.index).filter(|&index| index != PartitionId::REMEMBERED_IDS);
            for segment in &stored.segments {
                let named = |damage| (id, segment, Damage { topic: Some(topic.name.clone()), partition, ..damage });
                suspects.extend(check.segment(id, segment)?.into_iter().map(named));
            }
            snapshot.partition(id).each_tail_batch(|bytes, _| {
                let checked = Batch::decode(bytes).and_then(|batch| check.batch(id, &batch));
                checked.map_err(|cause| cause.in_file(path, 0))
            })?;
        }
    }
    if !suspects.is_empty()
        && let Ok(later) = Snapshot::take(system, path)
    {
        // A live writer may have removed or compacted them meanwhile.
        suspects.retain(|(id, segment, _)| later.needs(*id, segment));
    }
    let Check { meter, mut found, .. } = check;
    found.topics = snapshot.users_topics();
    found.damage.extend(suspects.into_iter().map(|(_, _, damage)| damage));
    meter.finish();
    Ok(found)
}

fn checkpoint_damage(system: &System, path: &Path) -> Result<Vec<Damage>> {
    let look = || -> Result<Vec<_>> {
        Snapshot::checkpoint_damage(&system.disk, path)?.into_iter().map(Damage::from_error).collect()
    };
    let mut damage = look()?;
    for _ in 1..CHECKPOINT_LOOKS {
        if !damage.is_empty() {
            sys::yield_now();
            let again = look()?;
            damage.retain(|before| again.iter().any(|now| now.path == before.path));
        }
    }
    Ok(damage)
}

struct Check<'a, 'b> {
    snapshot: &'a Snapshot,
    meter: Meter<'b>,
    found: Verification,
    scratch: Vec<u8>,
}

impl Check<'_, '_> {
    fn segment(&mut self, id: PartitionId, segment: &Segment) -> Result<Vec<Damage>> {
        self.found.segments += 1;
        let store = &self.snapshot.store;
        let mut walk = match store.open_segment(id, segment).and_then(|file| SegmentWalk::new(file, id, segment)) {
            Ok(walk) => walk,
            Err(error) => return Ok(vec![Damage::from_error(error)?]),
        };
        let mut damage = Vec::new();
        while let Err(error) = walk.run(|batch, bytes| {
            self.meter.advance(bytes.len() as u64);
            Ok(self.batch(id, batch))
        }) {
            let can_go_on = matches!(error, Error::Corrupt { .. });
            damage.push(Damage::from_error(error)?);
            if !can_go_on {
                break;
            }
        }
        Ok(damage)
    }

    fn batch(&mut self, id: PartitionId, batch: &Batch) -> Decoded<()> {
        let (records, mut count) = (batch.plain_records(self.snapshot.store.max_decoded_bytes, &mut self.scratch)?, 0);
        record::locate(records, 0..records.len(), batch.summary.base, 0..u64::MAX, |_| count += 1)?;
        let is_users = id.index != PartitionId::REMEMBERED_IDS && !names::is_hidden(&self.snapshot.partition(id).topic);
        let is_data = is_users && !matches!(batch.summary.kind, Kind::Marker(..));
        self.found.records += if is_data { count } else { 0 };
        self.found.batches += 1;
        self.found.bytes += batch.len() as u64;
        Ok(())
    }
}
