//! Moves tails into segments. Nothing here is synced: until a checkpoint does that, the journal
//! holds the same records, and recovery cuts the segments back.

use super::{
    Partition, Store, Unsynced,
    compaction::Replacement,
    footprint,
    index::SegmentIndex,
    keys,
    paths::SegmentKey,
    preallocation::Preallocation,
    store::LARGE_WRITE_BYTES,
    tail::{self, TailBatch},
};
use crate::{
    Error, Result,
    format::{
        batch::{Batch, Kind, Outcome},
        checkpoint::Segment,
        index::{AbortedRange, Extent, Piece},
        settings::TopicSettings,
    },
    sys::{Mode, Volume, ignore_missing},
};
use std::{cmp::Reverse, sync::Arc};

pub(crate) struct SegmentWriter {
    pub(super) unsynced: Unsynced,
    pub(super) preallocation: Preallocation,
    pub(super) replacements: Vec<Replacement>,
    /// Some file could not be removed, so the next open must sweep.
    pub has_strays: bool,
    staging: Vec<u8>,
    /// A failure after which the files cannot be trusted to hold what was written. Others can be tried again.
    broken: Option<Error>,
    is_closed: bool,
}

impl SegmentWriter {
    pub(super) fn new(max_files: usize, volume: Option<Arc<Volume>>, preallocation_bytes: u64) -> Self {
        Self {
            unsynced: Unsynced::new(max_files, volume),
            preallocation: Preallocation::new(preallocation_bytes),
            replacements: Vec::new(),
            has_strays: false,
            staging: Vec::new(),
            broken: None,
            is_closed: false,
        }
    }

    pub(super) fn close(&mut self) {
        *self = Self { is_closed: true, ..Self::new(1, None, 0) };
    }

    pub fn check_open(&self) -> Result<()> {
        if self.is_closed { Err(Error::Closed) } else { Ok(()) }
    }

    pub fn broken(&self) -> Option<Error> {
        self.broken.clone()
    }

    /// Ends the writer's part of a checkpoint.
    pub fn take_unsynced(&mut self, store: &Store) -> Unsynced {
        self.preallocation.release_idle(store);
        self.unsynced.take()
    }

    /// Gives back the memory and disk space that only a busy log needs.
    pub fn rest(&mut self, store: &Store) {
        self.preallocation.release_where(store, |_| true);
        self.staging = Vec::new();
    }

    /// Writes out one tail that is large enough for an efficient write. Gives whether there was one.
    pub fn write_large_tail(&mut self, store: &Store) -> Result<bool> {
        let Some(partition) = store.with_large_tails.lock().pop_front() else { return Ok(false) };
        let mut data = partition.data.lock();
        data.tail.is_queued = false;
        let until = data.tail.sealed.back().map_or(0, |batch| batch.summary.end_offset);
        drop(data);
        self.write_out(store, &partition, until, &mut || {}).map(|()| true)
    }

    /// Writes out whole tails, largest first, until they take at most `target_bytes`.
    pub fn write_largest_tails(&mut self, store: &Store, target_bytes: usize, mut freed: impl FnMut()) -> Result<()> {
        let listed = store.with_tails.lock().clone();
        let mut by_size: Vec<_> =
            listed.iter().map(|partition| (partition.data.lock().tail.charged_bytes, partition)).collect();
        by_size.sort_by_key(|&(bytes, _)| Reverse(bytes));
        for (_, partition) in
            by_size.into_iter().take_while(|&(bytes, _)| bytes > 0 && store.buffers.used() > target_bytes)
        {
            let mut data = partition.data.lock();
            data.tail.seal(&store.buffers);
            let until = data.end;
            drop(data);
            self.write_out(store, partition, until, &mut freed)?;
        }
        Ok(())
    }

    /// Takes the partitions whose tail is gone off the store's list.
    pub fn prune_list(&mut self, store: &Store) {
        let mut listed = std::mem::take(&mut *store.with_tails.lock());
        listed.retain(|partition| {
            let tail = &mut partition.data.lock().tail;
            tail.is_listed = tail.charged_bytes > 0;
            tail.is_listed
        });
        store.with_tails.lock().append(&mut listed);
    }

    /// Writes out the sealed batches below offset `until`. Calls `freed` after each write.
    pub fn write_out(
        &mut self,
        store: &Store,
        partition: &Partition,
        until: u64,
        freed: &mut impl FnMut(),
    ) -> Result<()> {
        loop {
            self.broken().map_or(Ok(()), Err)?;
            let data = partition.data.lock();
            let mut bytes = 0;
            let fills_write = |batch: &&Arc<TailBatch>| {
                let has_room = bytes < LARGE_WRITE_BYTES;
                bytes += batch.stored_bytes();
                has_room && batch.summary.base.offset < until
            };
            let batches: Vec<_> = data.tail.sealed.iter().take_while(fills_write).cloned().collect();
            if batches.is_empty() {
                return Ok(());
            }
            let last = data.segments.last().copied();
            let limits = Limits {
                bytes: store.segment_bytes(&data.settings),
                sealed_until: data.sealed_until,
                settings: data.settings.clone(),
            };
            drop(data);
            let segment = self.segment_for(store, partition, last, &batches[0], &limits)?;
            self.write_batches(store, partition, segment, batches, &limits)?;
            freed();
        }
    }

    /// The last segment if `batch` belongs in it, or else a new one. Either way its file is open on return.
    fn segment_for(
        &mut self,
        store: &Store,
        partition: &Partition,
        last: Option<Segment>,
        batch: &TailBatch,
        limits: &Limits,
    ) -> Result<Segment> {
        if let Some(last) = last.filter(|last| limits.allow(batch, last)) {
            let key = partition.key(&last);
            if self.unsynced.file(key).is_some() {
                return Ok(last);
            }
            self.make_room()?;
            // If the file is damaged, reads of it say so. New records must not share its fate.
            if let Some(file) = ignore_missing(store.disk.open(store.paths.segment(key), Mode::Write))?
                && file.len()? == last.end.position
                && partition.is_readable_to_its_end(store, &last)
            {
                self.unsynced.add_file(key, file);
                return Ok(last);
            }
        }

        let key = SegmentKey { partition: partition.id, base_offset: batch.summary.base.offset, version: 0 };
        self.preallocation.release_where(store, |sealed| sealed.partition == partition.id);
        let directory = store.paths.partition(partition.id);
        // Even with segments it may be missing. Reads of those say so, and new records must not share their fate.
        if !store.disk.create_dirs(&directory)?.is_empty() || last.is_none() {
            // They may exist from before a crash, and still not be durable.
            self.unsynced.add_directory(store.paths.topic(partition.id.topic));
            self.unsynced.add_directory(store.paths.topics().to_owned());
        }
        self.unsynced.add_directory(directory);
        self.make_room()?;
        let file = store.disk.open(store.paths.segment(key), Mode::Create)?;
        if file.len()? > 0 {
            file.set_len(0)?;
        }
        self.unsynced.add_file(key, file);
        Ok(Segment {
            base_offset: key.base_offset,
            version: 0,
            index_bytes: 0,
            end: Extent::start_of(partition.id, key.base_offset),
            max_timestamp: i64::MIN,
            first_append_ms: batch.first_append_ms,
            last_append_ms: batch.first_append_ms,
        })
    }

    pub(super) fn make_room(&mut self) -> Result<()> {
        self.unsynced.make_room().inspect_err(|error| self.broken = Some(error.clone()))
    }

    /// Writes as many of `batches` as belong in `segment`, and at least the first.
    fn write_batches(
        &mut self,
        store: &Store,
        partition: &Partition,
        mut segment: Segment,
        batches: Vec<Arc<TailBatch>>,
        limits: &Limits,
    ) -> Result<()> {
        let mut piece = Piece::new(segment.end);
        let (mut count, mut spanning) = (0, Vec::new());
        self.staging.clear();
        for batch in batches {
            if count > 0 && !limits.allow(&batch, &segment) {
                break;
            }
            let encoded =
                Batch::encode(batch.summary, &batch.records, limits.settings.compression(), &mut self.staging);
            piece
                .push(&encoded, batch.records.len(), &batch.marks.all)
                .expect("the tail starts where the segments end");
            if let (Kind::Marker(producer, Some(Outcome::Abort)), Some(first_offset)) =
                (batch.summary.kind, batch.transaction_start)
            {
                let range = AbortedRange { producer, first_offset, marker_offset: batch.summary.base.offset };
                piece.aborted.push(AbortedRange { first_offset: first_offset.max(segment.base_offset), ..range });
                spanning.extend(Some(range).filter(|_| first_offset < segment.base_offset));
            }
            segment.end = piece.end();
            segment.last_append_ms = segment.last_append_ms.max(batch.last_append_ms);
            segment.index_bytes += keys::disk_bytes(&limits.settings, batch.summary.count);
            count += 1;
        }
        segment.max_timestamp =
            piece.blocks.iter().map(|block| block.max_timestamp).fold(segment.max_timestamp, i64::max);

        let key = partition.key(&segment);
        let file = self.unsynced.file(key).expect("the segment's file was opened for this write");
        let (written, is_large) =
            (piece.start.position..segment.end.position, self.staging.len() >= LARGE_WRITE_BYTES / 4);
        let outcome = if is_large {
            self.preallocation.prepare(key, file, written.clone(), limits.bytes);
            store.write_large(file, &self.staging, written.start)
        } else {
            file.write_at(&self.staging, written.start)
        };
        if let Err(error) = outcome {
            self.broken = file.set_len(written.start).err();
            return Err(error);
        }
        let index = piece.encode();
        segment.index_bytes += index.len() as u64;
        if let Err(error) =
            store.disk.open(store.paths.index(key), Mode::Create).and_then(|file| file.write_at(&index, file.len()?))
        {
            tracing::warn!(%error, "an index was not written, and will be rebuilt when it is needed");
        }
        if self.staging.capacity() > 4 * LARGE_WRITE_BYTES {
            self.staging = Vec::new();
        }

        let mut data = partition.data.lock();
        let had_directory = std::mem::replace(&mut data.has_directory, true);
        store.footprint.add(footprint::of_segment(&segment) + u64::from(!had_directory) * footprint::DIRECTORY_BYTES);
        let before = data.segments.pop_if(|last| last.base_offset == segment.base_offset);
        store.footprint.subtract(before.as_ref().map_or(0, footprint::of_segment));
        data.segments.push(segment);
        data.is_written = true;
        data.recent_aborts.keep_markers_in(segment.end.offset..u64::MAX);
        spanning.into_iter().for_each(|range| data.spanning_aborts.push(range));
        let written = data.tail.remove(count, &store.buffers);
        drop(data);
        tail::recycle(written, &store.buffers);
        store.ask_for_upkeep(&limits.settings);
        Ok(())
    }
}

impl Partition {
    /// If a segment has lost its index and has a bad batch, nothing that is added after that could be read. It is
    /// checked once, before the first write since the log was opened.
    fn is_readable_to_its_end(&self, store: &Store, last: &Segment) -> bool {
        let key = self.key(last);
        let is_written = self.data.lock().is_written;
        let prepare = |index: &SegmentIndex| index.intact_until(last.end.offset).map(|_| index.trim_file(store, key));
        is_written || store.indexes.with(store, key, last, prepare).flatten().is_ok()
    }

    pub(super) fn key(&self, segment: &Segment) -> SegmentKey {
        SegmentKey { partition: self.id, base_offset: segment.base_offset, version: segment.version }
    }
}

/// What ends a segment.
struct Limits {
    settings: Arc<TopicSettings>,
    bytes: u64,
    sealed_until: u64,
}

impl Limits {
    fn allow(&self, batch: &TailBatch, segment: &Segment) -> bool {
        segment.version == 0
            && segment.end.position + batch.stored_bytes() as u64 <= self.bytes
            && batch.last_append_ms < tail::after(segment.first_append_ms, self.settings.roll_age())
            && (segment.base_offset < self.sealed_until) == (batch.summary.base.offset < self.sealed_until)
    }
}
