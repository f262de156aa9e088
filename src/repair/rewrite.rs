//! Writes the segments that a plan calls for, under names that the log ignores until a checkpoint lists them.

use super::{
    outcomes::Fate,
    plan::{Part, PartitionPlan, Source},
    scan,
};
use crate::{
    Compression, Error, Result,
    engine::Remains,
    format::{
        ProducerId,
        batch::{self, Batch, Kind, Outcome, Summary},
        batch_edit,
        checkpoint::{Segment, StoredPartition},
        record::{self, Base},
    },
    partition::SegmentKey,
    sys::{Disk, File, Mode},
};

const WRITE_BYTES: usize = 1 << 20;

/// Makes the partition's new segments durable, and `stored` the list of them. The log as it is loses nothing by this.
pub(super) fn stage(disk: &Disk, remains: &Remains, plan: &PartitionPlan, stored: &mut StoredPartition) -> Result<()> {
    let (Some(first), Some(last)) = (plan.parts.first(), plan.parts.last()) else { return Ok(()) };
    let (paths, listed) = (&remains.store.paths, std::mem::take(&mut stored.segments));
    let directory = paths.partition(plan.id);
    let is_changed =
        plan.parts.iter().any(|part| !matches!(part.source, Source::Kept(segment) if listed.contains(&segment)));
    if is_changed {
        disk.create_dirs(&directory)?;
        // They may name records that are gone, and are rebuilt when they are needed.
        plan.inventory.key_runs.iter().try_for_each(|run| disk.remove_file(run))?;
    }
    for part in &plan.parts {
        stored.segments.push(match part.source {
            Source::Kept(segment) if is_changed && (Some(&segment) == listed.last() || !listed.contains(&segment)) => {
                seal(disk, remains, plan, segment)?
            }
            Source::Kept(segment) => segment,
            _ => write(disk, remains, plan, part)?,
        });
    }
    if is_changed {
        directory.ancestors().take(3).try_for_each(|above| disk.sync_dir(above))?;
    }
    (stored.start, stored.end) = (stored.start.max(first.offsets.start), last.offsets.end);
    stored.aborted.clone_from(&plan.outcomes.spanning_aborts);
    stored.open.clear();
    Ok(())
}

/// A file that the log was still writing may be unsynced, or go on with records that the journal has too.
fn seal(disk: &Disk, remains: &Remains, plan: &PartitionPlan, segment: Segment) -> Result<Segment> {
    let file = disk.open(remains.store.open_segment(plan.id, &segment)?.path().to_owned(), Mode::Write)?;
    if file.len()? > segment.end.position {
        file.set_len(segment.end.position)?;
    }
    file.sync().map(|()| segment)
}

fn write(disk: &Disk, remains: &Remains, plan: &PartitionPlan, part: &Part) -> Result<Segment> {
    let (store, now_ms) = (&remains.store, remains.store.wall_ms());
    let segment = Segment { version: plan.version, ..scan::empty_segment(plan.id, part.offsets.start, now_ms) };
    let file = disk.open(store.paths.staged(SegmentKey::of(plan.id, &segment)), Mode::Create)?;
    let mut output = Output { plan, file, segment, buffer: Vec::new() };
    match &part.source {
        Source::Kept(_) | Source::Nothing => {}
        Source::File(source) => {
            // Retention goes on counting from when the records were appended.
            (output.segment.first_append_ms, output.segment.last_append_ms) =
                (source.first_append_ms, source.last_append_ms);
            scan::each_intact_batch(store, plan.id, source, |batch, bytes| match batch.summary.base.offset {
                offset if part.offsets.contains(&offset) => output.copy(bytes, offset),
                _ => Ok(()),
            })?;
        }
        Source::Tail { until, moved_from, shift, aborts } => {
            remains.partition(plan.id).each_tail_batch(|bytes, _| match decode(bytes)?.summary.base.offset {
                offset if offset >= *until => Ok(()),
                offset => output.copy(bytes, if offset < *moved_from { offset } else { offset + shift }),
            })?;
            output.fill_until(part.offsets.end - aborts.len() as u64)?;
            aborts.iter().try_for_each(|&producer| output.abort(producer, now_ms))?;
        }
    }
    output.fill_until(part.offsets.end)?;
    output.flush()?;
    output.file.sync().map(|()| output.segment)
}

struct Output<'a> {
    plan: &'a PartitionPlan,
    file: File,
    /// With what is still in the buffer.
    segment: Segment,
    buffer: Vec<u8>,
}

impl Output<'_> {
    fn copy(&mut self, batch: &[u8], offset: u64) -> Result<()> {
        let fate = self.plan.outcomes.fates.get(&offset).copied();
        if fate == Some(Fate::LeaveOut) {
            return Ok(());
        }
        self.fill_until(offset)?;
        self.push(|buffer| {
            let start = buffer.len();
            buffer.extend_from_slice(batch);
            batch_edit::set_base_offset(&mut buffer[start..], offset);
            if fate == Some(Fate::MakePlain) {
                batch_edit::make_plain(&mut buffer[start..]);
            }
        })
    }

    fn fill_until(&mut self, end: u64) -> Result<()> {
        while self.segment.end.offset < end {
            let start = self.segment.end.offset;
            let gap = Summary::gap(start..end.min(start + batch::MOST_OFFSETS));
            self.push(|buffer| _ = Batch::encode(gap, &[], Compression::None, buffer))?;
        }
        Ok(())
    }

    fn abort(&mut self, producer: ProducerId, now_ms: i64) -> Result<()> {
        let (offset, kind, mut records) =
            (self.segment.end.offset, Kind::Marker(producer, Some(Outcome::Abort)), Vec::new());
        record::put_record(&mut records, 0, 0, &batch::marker_body(Outcome::Abort));
        let base = Base { offset, timestamp: now_ms, timestamp_is_shared: false };
        let summary = Summary { base, end_offset: offset + 1, max_timestamp: now_ms, count: 1, kind };
        self.push(|buffer| _ = Batch::encode(summary, &records, Compression::None, buffer))
    }

    fn push(&mut self, encode: impl FnOnce(&mut Vec<u8>)) -> Result<()> {
        let start = self.buffer.len();
        encode(&mut self.buffer);
        scan::extend(&mut self.segment, &decode(&self.buffer[start..])?)
            .ok_or_else(|| unexpected("it is out of place"))?;
        if self.buffer.len() < WRITE_BYTES { Ok(()) } else { self.flush() }
    }

    fn flush(&mut self) -> Result<()> {
        self.file.write_at(&self.buffer, self.segment.end.position - self.buffer.len() as u64)?;
        self.buffer.clear();
        Ok(())
    }
}

fn decode(bytes: &[u8]) -> Result<Batch<'_>> {
    Batch::decode(bytes).map_err(unexpected)
}

fn unexpected(cause: impl std::fmt::Display) -> Error {
    Error::Internal { detail: format!("a batch cannot go into a repaired segment: {cause}") }
}
