//! Moves tails into segments, and removes segments. Nothing here is synced: until a checkpoint does that, the journal
//! holds the same records, and recovery cuts the segments back.

use super::{
    Partition, Store, Unsynced,
    paths::SegmentKey,
    preallocation::Preallocation,
    store::LARGE_WRITE_BYTES,
    tail::{self, TailBatch},
};
use crate::{
    Error, Result,
    format::{
        TopicId,
        batch::{Batch, Kind, Outcome},
        checkpoint::Segment,
        index::{AbortedRange, Extent, Piece},
        settings::TopicSettings,
    },
    sys::{File, Mode, Volume, ignore_missing},
};
use std::{cmp::Reverse, sync::Arc};

pub(crate) struct SegmentWriter {
    pub(super) unsynced: Unsynced,
    preallocation: Preallocation,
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
            let (last, settings) = (data.segments.last().copied(), data.settings.clone());
            drop(data);
            let segment = self.segment_for(store, partition, last, &batches[0], &settings)?;
            self.write_batches(store, partition, segment, batches, &settings)?;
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
        settings: &TopicSettings,
    ) -> Result<Segment> {
        if let Some(last) = last.filter(|last| belongs(batch, last, settings)) {
            let key = partition.key(last.base_offset);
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

        let key = partition.key(batch.summary.base.offset);
        self.preallocation.release_where(store, |sealed| sealed.partition == partition.id);
        let directory = store.paths.partition(partition.id);
        if last.is_none() {
            store.disk.create_dirs(&directory)?;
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
        settings: &TopicSettings,
    ) -> Result<()> {
        let mut piece = Piece::new(segment.end);
        let (mut count, mut spanning) = (0, Vec::new());
        self.staging.clear();
        for batch in batches {
            if count > 0 && !belongs(&batch, &segment, settings) {
                break;
            }
            let encoded = Batch::encode(batch.summary, &batch.records, &mut self.staging);
            piece.push(&encoded, &batch.marks.all).expect("the tail starts where the segments end");
            if let (Kind::Marker(producer, Some(Outcome::Abort)), Some(first_offset)) =
                (batch.summary.kind, batch.transaction_start)
            {
                let range = AbortedRange { producer, first_offset, marker_offset: batch.summary.base.offset };
                piece.aborted.push(AbortedRange { first_offset: first_offset.max(segment.base_offset), ..range });
                spanning.extend(Some(range).filter(|_| first_offset < segment.base_offset));
            }
            segment.end = piece.end();
            segment.last_append_ms = segment.last_append_ms.max(batch.last_append_ms);
            count += 1;
        }
        segment.max_timestamp =
            piece.blocks.iter().map(|block| block.max_timestamp).fold(segment.max_timestamp, i64::max);

        let key = partition.key(segment.base_offset);
        let file = self.unsynced.file(key).expect("the segment's file was opened for this write");
        let (written, is_large) =
            (piece.start.position..segment.end.position, self.staging.len() >= LARGE_WRITE_BYTES / 4);
        if is_large {
            self.preallocation.prepare(key, file, written.clone(), settings.segment_bytes());
        }
        if let Err(error) = file.write_at(&self.staging, piece.start.position) {
            self.broken = file.set_len(piece.start.position).err();
            return Err(error);
        }
        if is_large {
            file.start_writeback(written);
        }
        if let Err(error) = store.disk.open(store.paths.index(key), Mode::Create).and_then(|file| append(&file, &piece))
        {
            tracing::warn!(%error, "an index was not written, and will be rebuilt when it is needed");
        }
        if self.staging.capacity() > 4 * LARGE_WRITE_BYTES {
            self.staging = Vec::new();
        }

        let mut data = partition.data.lock();
        match data.segments.last_mut() {
            Some(last) if last.base_offset == segment.base_offset => *last = segment,
            _ => data.segments.push(segment),
        }
        data.is_written = true;
        data.recent_aborts.keep_markers_in(segment.end.offset..u64::MAX);
        spanning.into_iter().for_each(|range| data.spanning_aborts.push(range));
        let written = data.tail.remove(count, &store.buffers);
        drop(data);
        tail::recycle(written, &store.buffers);
        Ok(())
    }

    /// Removes the segments that are wholly below `start`, which must be synced.
    pub fn remove_below(&mut self, store: &Store, partition: &Partition, start: u64) -> Result<()> {
        let mut data = partition.data.lock();
        let count = data.segments.partition_point(|segment| segment.end.offset <= start);
        if count == 0 {
            return Ok(());
        }
        let removed: Vec<_> = data.segments.drain(..count).collect();
        data.spanning_aborts.keep_markers_in(start..u64::MAX);
        drop(data);
        self.unsynced.add_directory(store.paths.partition(partition.id));
        removed.iter().try_for_each(|segment| self.remove_files(store, partition.key(segment.base_offset)))
    }

    pub(super) fn remove_files(&mut self, store: &Store, key: SegmentKey) -> Result<()> {
        self.forget(store, key);
        store.disk.remove_file(&store.paths.index(key))?;
        store.disk.remove_file(&store.paths.segment(key))
    }

    fn forget(&mut self, store: &Store, key: SegmentKey) {
        self.unsynced.forget_file(key);
        store.forget(key);
    }

    /// Frees the memory and files of a topic whose deletion is synced.
    pub fn discard_topic(&mut self, store: &Store, topic: TopicId, partitions: &[Arc<Partition>]) -> Result<()> {
        for partition in partitions {
            let mut data = partition.data.lock();
            data.tail.seal(&store.buffers);
            let count = data.tail.sealed.len();
            let (batches, segments) = (data.tail.remove(count, &store.buffers), std::mem::take(&mut data.segments));
            drop(data);
            tail::recycle(batches, &store.buffers);
            segments.iter().for_each(|segment| self.forget(store, partition.key(segment.base_offset)));
        }
        self.remove_topic_directory(store, topic)
    }

    pub(super) fn remove_topic_directory(&mut self, store: &Store, topic: TopicId) -> Result<()> {
        self.unsynced.add_directory(store.paths.topics().to_owned());
        store.disk.remove_tree(&store.paths.topic(topic))
    }
}

impl Partition {
    /// If a segment has lost its index and has a bad batch, nothing that is added after that could be read. It is
    /// checked once, before the first write since the log was opened.
    fn is_readable_to_its_end(&self, store: &Store, last: &Segment) -> bool {
        let key = self.key(last.base_offset);
        let is_written = self.data.lock().is_written;
        is_written
            || store.indexes.with(store, key, last, |index| index.intact_until(last.end.offset)).flatten().is_ok()
    }

    pub(super) fn key(&self, base_offset: u64) -> SegmentKey {
        SegmentKey { partition: self.id, base_offset }
    }
}

fn belongs(batch: &TailBatch, segment: &Segment, settings: &TopicSettings) -> bool {
    segment.end.position + batch.stored_bytes() as u64 <= settings.segment_bytes()
        && batch.last_append_ms < tail::after(segment.first_append_ms, settings.segment_age())
}

fn append(index: &File, piece: &Piece) -> Result<()> {
    index.write_at(&piece.encode(), index.len()?)
}
