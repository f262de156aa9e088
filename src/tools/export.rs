//! Writing a topic as partition directories that a Kafka broker loads: segments, and nothing else.

use super::{
    PartitionCopy,
    kafka_directory::{partition_name, segment_name},
    progress::{Meter, Progress},
    walk::{self, SegmentWalk},
};
use crate::{
    Error, Result, Topic,
    api::absolute,
    engine::Snapshot,
    format::{
        Decoded, PartitionId,
        batch::{Batch, Summary},
        checkpoint::{StoredPartition, StoredTopic},
        record::{self, Base},
    },
    partition::Fetched,
    sys::{BulkSync, File, Mode},
};
use std::path::{Path, PathBuf};

const WRITE_BYTES: usize = 1 << 20;
/// A broker's default size for a segment.
const SEGMENT_BYTES: u64 = 1 << 30;

/// What [`Topic::export`] wrote.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ExportReport {
    /// Each partition, in order.
    pub partitions: Vec<PartitionCopy>,
}

impl Topic {
    /// Writes the topic into `destination` as directories `NAME-0`, `NAME-1` and so on, which a Kafka broker loads.
    /// Offsets are kept, deleted records are left out, and open transactions are written as aborted. It blocks until
    /// all is durable, checks what it copies, holds up no writer, and works on a read-only log too.
    ///
    /// The partitions are as of one moment, unless retention or compaction overtakes the export. The partition that
    /// it was at, and those after, are then as of a later one.
    ///
    /// # Errors
    /// [`DestinationExists`](Error::DestinationExists) if one of those directories does, [`Corrupt`](Error::Corrupt),
    /// [`TopicDeleted`](Error::TopicDeleted), or a failure of either disk. What was written is then removed. After a
    /// crash, directories that are unfinished have names that end in `.partial`.
    pub fn export(&self, destination: impl AsRef<Path>) -> Result<ExportReport> {
        self.export_with_progress(destination, |_| {})
    }

    /// As [`export`](Self::export), and tells `progress` how far it has come.
    pub fn export_with_progress(
        &self,
        destination: impl AsRef<Path>,
        mut progress: impl FnMut(Progress),
    ) -> Result<ExportReport> {
        let (engine, destination) = (self.engine(), &absolute(destination.as_ref())?);
        engine.check_open()?;
        let (disk, snapshot) = (&engine.disk, Snapshot::take(&engine.system(), &engine.path)?);
        let stored = &self.stored_in(&snapshot)?.partitions;
        let names: Vec<_> = (0..stored.len() as u32).map(|index| partition_name(self.name(), index)).collect();
        disk.create_dirs(destination).and_then(|_| disk.sync_dirs_above(destination))?;
        let present = disk.list(destination)?;
        if let Some(taken) = names.iter().find(|name| present.binary_search(name).is_ok()) {
            return Err(Error::DestinationExists { path: destination.join(taken) });
        }

        let mut meter = Meter::start(stored.iter().map(walk::segment_bytes).sum(), &mut progress);
        // The longest name of a topic leaves no room for an ending.
        let partial = |index| destination.join(format!("{:.200}-{index}.partial", self.name()));
        let mut paths: Vec<_> = (0..names.len()).map(partial).collect();
        let bulk = BulkSync::new(disk, destination);
        let exported = self.write_partitions(snapshot, &bulk, &paths, &mut meter).and_then(|report| {
            bulk.sync()?;
            for (path, name) in paths.iter_mut().zip(&names) {
                disk.rename(path, &destination.join(name))?;
                *path = destination.join(name);
            }
            disk.sync_dir(destination).map(|()| report)
        });
        exported.inspect(|_| meter.finish()).inspect_err(|_| paths.iter().for_each(|path| _ = disk.remove_tree(path)))
    }

    fn stored_in<'a>(&self, snapshot: &'a Snapshot) -> Result<&'a StoredTopic> {
        let found = snapshot.checkpoint.topics.iter().find(|topic| topic.id == self.shared.id);
        found.ok_or_else(|| Error::TopicDeleted { topic: self.name().to_owned() })
    }

    fn write_partitions(
        &self,
        mut snapshot: Snapshot,
        bulk: &BulkSync,
        paths: &[PathBuf],
        meter: &mut Meter,
    ) -> Result<ExportReport> {
        let (engine, mut report) = (self.engine(), ExportReport::default());
        while let Some(directory) = paths.get(report.partitions.len()) {
            let id = PartitionId { topic: self.shared.id, index: report.partitions.len() as u32 };
            let stored = &self.stored_in(&snapshot)?.partitions[id.index as usize];
            let (topic, StoredPartition { start, end, .. }) = (self.name().to_owned(), stored);
            let copy = PartitionCopy { topic, partition: id.index, start: *start, end: *end, segments: 0, bytes: 0 };
            let mut output = Output { bulk, directory, file: None, staging: Vec::new(), copy };
            match output.write_partition(&snapshot, id, stored, meter) {
                Ok(()) => report.partitions.push(output.copy),
                Err(damage @ Error::Corrupt { .. }) => {
                    let later = Snapshot::take(&engine.system(), &engine.path)?;
                    if stored.segments.iter().all(|segment| later.needs(id, segment)) {
                        return Err(damage);
                    }
                    snapshot = later;
                }
                Err(error) => return Err(error),
            }
        }
        Ok(report)
    }
}

/// A partition's directory as it is being written.
struct Output<'a> {
    bulk: &'a BulkSync<'a>,
    directory: &'a Path,
    /// The segment that is being written, and its length without what is staged.
    file: Option<(File, u64)>,
    staging: Vec<u8>,
    copy: PartitionCopy,
}

impl Output<'_> {
    fn write_partition(
        &mut self,
        snapshot: &Snapshot,
        id: PartitionId,
        stored: &StoredPartition,
        meter: &mut Meter,
    ) -> Result<()> {
        let limit = snapshot.store.max_decoded_bytes;
        self.bulk.disk.remove_tree(self.directory)?;
        self.bulk.disk.create_dirs(self.directory)?;
        for segment in &stored.segments {
            SegmentWalk::new(snapshot.store.open_segment(id, segment)?, id, segment)?.run(|batch, bytes| {
                meter.advance(bytes.len() as u64);
                self.push(batch, bytes, limit)
            })?;
            self.seal()?;
        }
        snapshot.partition(id).each_tail_batch(|bytes, _| {
            let pushed =
                Batch::decode(bytes).map_or_else(|cause| Ok(Err(cause)), |batch| self.push(&batch, bytes, limit))?;
            pushed.map_err(|cause| Error::Internal { detail: format!("a batch in memory is damaged: {cause}") })
        })?;
        if self.copy.segments == 0 {
            // Its name alone tells a broker where the partition starts and ends.
            self.start_segment(stored.start)?;
        }
        self.seal()?;
        self.bulk.sync_dir(self.directory)
    }

    fn push(&mut self, batch: &Batch, bytes: &[u8], limit: usize) -> Result<Decoded<()>> {
        let (start, offset) = (self.copy.start, batch.summary.base.offset);
        if batch.summary.end_offset <= start {
            return Ok(Ok(()));
        } else if self.file.as_ref().is_none_or(|(_, len)| *len >= SEGMENT_BYTES) {
            self.start_segment(offset.max(start))?;
        }
        if offset >= start {
            self.staging.extend_from_slice(bytes);
        } else if let Err(cause) = encode_from(batch, start, limit, &mut self.staging) {
            return Ok(Err(cause));
        }
        if self.staging.len() >= WRITE_BYTES { self.write().map(Ok) } else { Ok(Ok(())) }
    }

    fn start_segment(&mut self, base_offset: u64) -> Result<()> {
        self.seal()?;
        self.file = Some((self.bulk.disk.open(self.directory.join(segment_name(base_offset)), Mode::Create)?, 0));
        self.copy.segments += 1;
        Ok(())
    }

    fn write(&mut self) -> Result<()> {
        let Some((file, len)) = &mut self.file else { return Ok(()) };
        let bytes = self.staging.len() as u64;
        file.write_at(&self.staging, *len)?;
        file.start_writeback(*len..*len + bytes);
        (*len, self.copy.bytes) = (*len + bytes, self.copy.bytes + bytes);
        self.staging.clear();
        Ok(())
    }

    fn seal(&mut self) -> Result<()> {
        self.write()?;
        self.file.take().map_or(Ok(()), |(file, _)| self.bulk.sync_file(&file))
    }
}

/// Appends a batch without its records before `start`. A broker would serve them, since it keeps start offsets
/// outside a partition's directory.
fn encode_from(batch: &Batch, start: u64, limit: usize, out: &mut Vec<u8>) -> Decoded<()> {
    let (fetched, mut records, mut body) = (Fetched::of_batch(batch, limit)?, Vec::new(), Vec::new());
    let (bytes, kept) = (fetched.bytes(), &fetched.records[fetched.records.partition_point(|at| at.offset < start)..]);
    let mut summary = Summary { kind: batch.summary.kind, ..Summary::gap(start..batch.summary.end_offset) };
    if let Some(first) = kept.first() {
        summary.base = Base { timestamp: first.timestamp, ..summary.base };
        summary.max_timestamp = kept.iter().map(|record| record.timestamp).fold(i64::MIN, i64::max);
        summary.count = kept.len() as u32;
    }
    for record in kept {
        body.clear();
        record::put_body(&mut body, record.key(bytes), record.value(bytes), record.headers(bytes));
        let timestamp_delta = record.timestamp.wrapping_sub(summary.base.timestamp);
        record::put_record(&mut records, timestamp_delta, (record.offset - start) as u32, &body);
    }
    Batch::encode(summary, &records, batch.codec, out);
    Ok(())
}
