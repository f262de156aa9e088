//! Copying a live log.
//!
//! Nothing holds the writer back. If it removes or compacts a segment before that is copied, the backup moves on to a
//! later snapshot, and keeps the files that both have.

use super::{
    progress::{Meter, Progress},
    walk::{self, SegmentWalk},
};
use crate::{
    Error, Log, Result,
    api::absolute,
    engine::{Engine, Snapshot},
    format::{
        DecodeError, Map, PartitionId,
        checkpoint::{Checkpoint, Segment},
    },
    partition::{BuildLimits, Paths, SegmentBuilder, SegmentKey, damaged},
    sys::{BulkSync, File, Mode, ignore_missing},
};
use std::path::Path;

const COPY_BYTES: u64 = 1 << 20;

/// What [`Log::backup`] made.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct BackupReport {
    /// The topics.
    pub topics: u64,
    /// Their segment files.
    pub segments: u64,
    /// The size of those that are hard links to the log's own, and take no more space.
    pub linked_bytes: u64,
    /// The size of the others.
    pub copied_bytes: u64,
}

impl Log {
    /// Copies the log as it is at one moment during the call, with its group offsets and producers, into a directory
    /// that is empty or missing. It blocks until the copy is durable, and holds up no writer. Transactions that were
    /// open are aborted in the copy, which opens as any log does. It works on a read-only log too.
    ///
    /// On the same file system, segments that neither log will append to are hard links, so such a backup guards
    /// against mistakes but not against a failing disk. Segments are not checked: [`verify`](crate::verify) does that.
    /// Past 64 files and directories it syncs the destination's whole file system once, where Linux allows.
    ///
    /// ```
    /// # let (dir, elsewhere) = (tempfile::tempdir()?, tempfile::tempdir()?);
    /// use skidway::{Config, Log, Record, TopicConfig};
    ///
    /// let log = Log::open(dir.path(), Config::default())?;
    /// log.ensure_topic("orders", TopicConfig::default())?.append(Record::new("created"))?;
    /// log.backup(elsewhere.path())?;
    ///
    /// let copy = Log::open(elsewhere.path(), Config::default())?;
    /// assert_eq!(copy.topic("orders")?.offsets(0)?.end, 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// [`DestinationExists`](Error::DestinationExists), [`Corrupt`](Error::Corrupt) for a segment that is missing or
    /// short, or a failure of either disk. The destination is then emptied again. One that a crash has left
    /// unfinished is empty, or refuses to open.
    pub fn backup(&self, destination: impl AsRef<Path>) -> Result<BackupReport> {
        self.backup_with_progress(destination, |_| {})
    }

    /// As [`backup`](Self::backup), and tells `progress` how far it has come.
    pub fn backup_with_progress(
        &self,
        destination: impl AsRef<Path>,
        mut progress: impl FnMut(Progress),
    ) -> Result<BackupReport> {
        let (engine, destination) = (self.engine(), &absolute(destination.as_ref())?);
        engine.check_open()?;
        let (disk, snapshot) = (&engine.disk, Snapshot::take(&engine.system(), &engine.path)?);
        disk.create_dirs(destination)?;
        let names = || disk.list(destination).map(|names| names.into_iter().filter(|name| name != "lost+found"));
        if let Some(name) = names()?.next() {
            return Err(Error::DestinationExists { path: destination.join(name) });
        }
        let synced = disk.sync_dirs_above(destination);
        synced.and_then(|()| back_up(engine, snapshot, destination, &mut progress)).inspect_err(|_| {
            // In order of name, which takes the checkpoints first and the topics last. Each removal is durable before
            // the next, so that what a crash leaves is never taken for a log.
            let _ = names().into_iter().flatten().map(|name| destination.join(name)).try_for_each(|path| {
                disk.remove_file(&path).or_else(|_| disk.remove_tree(&path)).and_then(|()| disk.sync_dir(destination))
            });
        })
    }
}

fn back_up(
    engine: &Engine,
    mut snapshot: Snapshot,
    to: &Path,
    progress: &mut dyn FnMut(Progress),
) -> Result<BackupReport> {
    let (system, paths) = (engine.system(), Snapshot::paths_in(to));
    // With this and no checkpoint, the directory can never be taken for an empty log.
    engine.disk.create_dirs(paths.topics())?;
    engine.disk.sync_dir(to)?;
    let partitions = snapshot.checkpoint.topics.iter().flat_map(|topic| topic.all_partitions());
    let meter = Meter::start(partitions.map(|(_, stored)| walk::segment_bytes(stored)).sum(), progress);
    let mut backup = Backup { bulk: BulkSync::new(&engine.disk, to), paths, placed: Map::default(), meter };
    loop {
        let failures = backup.place_segments(&snapshot)?;
        let later = Snapshot::take(&system, &engine.path)?;
        let was_overtaken = !failures.is_empty();
        if let Some((_, _, error)) = failures.into_iter().find(|(id, segment, _)| later.needs(*id, segment)) {
            return Err(error);
        } else if backup.confirm(&later)? && !was_overtaken {
            break;
        }
        snapshot = later;
    }
    let (checkpoint, report) = backup.write_tails(&snapshot)?;
    Snapshot::complete_log(&system, to, checkpoint)?;
    backup.meter.finish();
    Ok(report)
}

struct Backup<'a, 'b> {
    bulk: BulkSync<'a>,
    paths: Paths,
    placed: Map<SegmentKey, Placed>,
    meter: Meter<'b>,
}

#[derive(Clone, Copy)]
struct Placed {
    segment: Segment,
    is_linked: bool,
    /// It is known to be this version of the segment, and not one that compaction has given the same name.
    is_confirmed: bool,
}

impl Backup<'_, '_> {
    /// Makes the destination hold the snapshot's segments and no others. Gives those that were not as listed.
    fn place_segments(&mut self, snapshot: &Snapshot) -> Result<Vec<(PartitionId, Segment, Error)>> {
        let mut wanted = Vec::new();
        for (id, stored) in snapshot.checkpoint.topics.iter().flat_map(|topic| topic.all_partitions()) {
            // Either log may append to the last, or cut it back after a crash.
            let is_sealed = |segment: &Segment| segment.version > 0 || Some(segment) != stored.segments.last();
            wanted.extend(
                stored.segments.iter().map(|segment| (id, *segment, snapshot.is_durable && is_sealed(segment))),
            );
        }
        let listed: Map<_, _> =
            wanted.iter().map(|(id, segment, _)| (SegmentKey::of(*id, segment), segment.end)).collect();
        let unwanted = self.placed.iter().filter(|(key, placed)| listed.get(key) != Some(&placed.segment.end));
        unwanted.map(|(&key, _)| key).collect::<Vec<_>>().into_iter().try_for_each(|key| self.remove(key))?;

        let mut failures = Vec::new();
        for (id, segment, may_link) in wanted {
            let key = SegmentKey::of(id, &segment);
            if self.placed.contains_key(&key) {
                continue;
            }
            match self.place(snapshot, key, &segment, may_link) {
                Ok(is_linked) => _ = self.placed.insert(key, Placed { segment, is_linked, is_confirmed: false }),
                Err(error @ Error::Corrupt { .. }) => failures.push((id, segment, error)),
                Err(error) => return Err(error),
            }
        }
        Ok(failures)
    }

    /// Gives whether it made a link.
    fn place(&mut self, snapshot: &Snapshot, key: SegmentKey, segment: &Segment, may_link: bool) -> Result<bool> {
        let (source, len) = (snapshot.store.open_segment(key.partition, segment)?, segment.end.position);
        let found = source.len()?;
        if found < len {
            let offsets = segment.base_offset..segment.end.offset;
            return Err(damaged(source.path(), found, offsets, DecodeError::Truncated));
        }
        self.bulk.disk.create_dirs(&self.paths.partition(key.partition))?;
        let is_linked =
            may_link && found == len && self.bulk.disk.link(source.path(), &self.paths.segment(key)).is_ok();
        if is_linked {
            self.meter.advance(len);
        } else {
            let target = self.bulk.disk.open(self.paths.segment(key), Mode::Create)?;
            copy(&source, &target, len, |bytes| self.meter.advance(bytes))?;
            self.bulk.sync_file(&target)?;
        }
        // An index is rewritten in place, so it is never linked. It is a cache, so it may be left out.
        let _ = self.bulk.disk.open(snapshot.store.paths.index(key), Mode::Read).and_then(|index| {
            copy(&index, &self.bulk.disk.open(self.paths.index(key), Mode::Create)?, index.len()?, |_| {})
        });
        Ok(is_linked)
    }

    /// Gives whether every file is the version that it was meant to be, and removes those that are not.
    fn confirm(&mut self, later: &Snapshot) -> Result<bool> {
        let mut wrong = Vec::new();
        for (&key, placed) in self.placed.iter_mut().filter(|(_, placed)| !placed.is_confirmed) {
            // A name goes to another version only after a checkpoint has dropped this one.
            if !later.needs(key.partition, &placed.segment) {
                let file = self.bulk.disk.open(self.paths.segment(key), Mode::Read)?;
                match SegmentWalk::new(file.into(), key.partition, &placed.segment)?.run(|_, _| Ok(Ok(()))) {
                    Err(Error::Corrupt { .. }) => wrong.push(key),
                    walked => walked?,
                }
            }
            placed.is_confirmed = true;
        }
        wrong.iter().try_for_each(|&key| self.remove(key)).map(|()| wrong.is_empty())
    }

    fn remove(&mut self, key: SegmentKey) -> Result<()> {
        self.placed.remove(&key);
        self.bulk.disk.remove_file(&self.paths.index(key))?;
        self.bulk.disk.remove_file(&self.paths.segment(key))
    }

    /// Puts what only the journal held into segments, and makes every name durable.
    fn write_tails(&self, snapshot: &Snapshot) -> Result<(Checkpoint, BackupReport)> {
        let (disk, store, mut checkpoint) = (self.bulk.disk, &snapshot.store, snapshot.checkpoint.clone());
        let limits =
            BuildLimits { segment_bytes: u64::MAX, decoded_bytes: store.max_decoded_bytes, now_ms: store.wall_ms() };
        let mut report = BackupReport { topics: snapshot.users_topics(), ..BackupReport::default() };
        for topic in &mut checkpoint.topics {
            for (id, stored) in topic.all_partitions_mut().filter(|(_, stored)| stored.end > 0) {
                let directory = self.paths.partition(id);
                disk.create_dirs(&directory)?;
                let mut builder = SegmentBuilder::new(&self.bulk, &self.paths, id, limits);
                snapshot.partition(id).each_tail_batch(|bytes, start| builder.push_own(bytes, start))?;
                builder.finish()?.add_to(stored);
                self.bulk.sync_dir(&directory)?;
                report.segments += stored.segments.len() as u64;
                report.copied_bytes += walk::segment_bytes(stored);
            }
            ignore_missing(self.bulk.sync_dir(&self.paths.topic(topic.id)))?;
        }
        let linked = self.placed.values().filter(|placed| placed.is_linked);
        report.linked_bytes = linked.map(|placed| placed.segment.end.position).sum();
        report.copied_bytes -= report.linked_bytes;
        self.bulk.sync_dir(self.paths.topics())?;
        self.bulk.sync().map(|()| (checkpoint, report))
    }
}

fn copy(source: &File, target: &File, len: u64, mut copied: impl FnMut(u64)) -> Result<()> {
    let mut buffer = vec![0; len.min(COPY_BYTES) as usize];
    for position in (0..len).step_by(COPY_BYTES as usize) {
        let bytes = (len - position).min(COPY_BYTES);
        source.read_at(&mut buffer[..bytes as usize], position)?;
        target.write_at(&buffer[..bytes as usize], position)?;
        target.start_writeback(position..position + bytes);
        copied(bytes);
    }
    Ok(())
}
