//! What all partitions share: the directory, and the budgets for memory and descriptors.

use super::{
    Partition, SegmentWriter,
    buffers::Buffers,
    index_cache::IndexCache,
    paths::{Paths, SegmentKey},
    tail::Tail,
};
use crate::{
    Config, Result,
    sys::{
        Disk, File, Mode, Volume,
        sync::{Mutex, MutexGuard},
    },
    ticket::Reached,
};
use lru::LruCache;
use std::{collections::VecDeque, num::NonZeroUsize, path::PathBuf, sync::Arc};

/// The lock, the journal, the checkpoint and the like, and files that are open for a moment.
const FIXED_FILES: usize = 10;
const PREALLOCATION_BYTES: u64 = 64 << 20;
/// A tail this large is written out without waiting for the budget to run short.
pub(super) const LARGE_WRITE_BYTES: usize = 1 << 20;

pub(crate) struct Store {
    pub buffers: Buffers,
    pub(super) disk: Disk,
    pub(super) paths: Paths,
    pub(super) published: Arc<Reached>,
    pub(super) indexes: IndexCache,
    /// Every partition that has a tail, and some that had one.
    pub(super) with_tails: Mutex<Vec<Arc<Partition>>>,
    pub(super) with_large_tails: Mutex<VecDeque<Arc<Partition>>>,
    /// `None` once closed.
    for_reading: Mutex<Option<LruCache<SegmentKey, Arc<File>>>>,
    writer: Mutex<SegmentWriter>,
}

impl Store {
    pub fn new(disk: Disk, topics: PathBuf, published: Arc<Reached>, config: &Config) -> Self {
        // The writer's files pass to the checkpoint that syncs them, so there can be two such sets.
        let files_for_writing = (config.max_open_files - FIXED_FILES) / 4;
        let files_for_reading = config.max_open_files - FIXED_FILES - 2 * files_for_writing;
        let mut for_reading = LruCache::unbounded();
        for_reading.resize(NonZeroUsize::new(files_for_reading).unwrap_or(NonZeroUsize::MIN));
        let volume: Option<Arc<Volume>> = disk.volume(&topics).map(Arc::new);
        Self {
            buffers: Buffers::new(config.buffer_bytes),
            writer: Mutex::new(SegmentWriter::new(files_for_writing, volume, PREALLOCATION_BYTES)),
            disk,
            paths: Paths(topics),
            published,
            indexes: IndexCache::new(config.index_cache_bytes),
            with_tails: Mutex::default(),
            with_large_tails: Mutex::default(),
            for_reading: Mutex::new(Some(for_reading)),
        }
    }

    /// Whoever holds this is the only one to change segments and their files.
    pub fn writer(&self) -> MutexGuard<'_, SegmentWriter> {
        self.writer.lock()
    }

    pub fn directory_of(&self, partition: &Partition) -> PathBuf {
        self.paths.partition(partition.id)
    }

    /// How many partitions a checkpoint would have to write to.
    pub fn partitions_with_tails(&self) -> usize {
        self.with_tails.lock().len()
    }

    /// Makes sure that a tail which has grown will be found by the segment writer.
    pub(super) fn track(&self, partition: &Arc<Partition>, tail: &mut Tail) {
        if !tail.is_listed {
            tail.is_listed = true;
            self.with_tails.lock().push(partition.clone());
        }
        if !tail.is_queued && tail.sealed_bytes >= LARGE_WRITE_BYTES {
            tail.is_queued = true;
            self.with_large_tails.lock().push_back(partition.clone());
            self.buffers.alarm.ring();
        }
    }

    #[inline]
    pub(super) fn open_for_reading(&self, key: SegmentKey) -> Result<Arc<File>> {
        if let Some(file) = self.for_reading.lock().as_mut().and_then(|files| files.get(&key)) {
            return Ok(file.clone());
        }
        let file = Arc::new(self.disk.open(self.paths.segment(key), Mode::Read)?);
        let evicted = self.for_reading.lock().as_mut().and_then(|files| files.push(key, file.clone()));
        drop(evicted);
        Ok(file)
    }

    /// Drops what is cached of a segment that is gone, since an open descriptor would keep its space taken.
    pub(super) fn forget(&self, key: SegmentKey) {
        let file = self.for_reading.lock().as_mut().and_then(|files| files.pop(&key));
        drop(file);
        self.indexes.forget(key);
    }

    /// Closes every file and frees the caches, although handles may keep the store itself.
    pub fn close(&self) {
        *self.for_reading.lock() = None;
        self.writer.lock().close();
        self.indexes.clear();
        self.buffers.empty_pool();
    }
}
