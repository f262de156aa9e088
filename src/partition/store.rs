//! What all partitions share: the directory, and the budgets for memory and descriptors.

use super::{
    Partition, SegmentWriter,
    buffers::Buffers,
    footprint::Footprint,
    index_cache::IndexCache,
    keys::KeyIndexes,
    pacing::Pacing,
    paths::{self, FileKey, Paths, SegmentKey},
    reclaim::Reclaimer,
    tail::Tail,
};
use crate::{
    Config, Durability, Result,
    format::{PartitionId, TopicId, checkpoint::Segment, settings::TopicSettings},
    sys::{
        Alarm, Disk, File, Host, Mode, Moment, System, Volume, ignore_missing,
        sync::{Mutex, MutexGuard},
    },
    ticket::Reached,
};
use lru::LruCache;
use std::{
    collections::VecDeque,
    num::NonZeroUsize,
    path::PathBuf,
    sync::{Arc, OnceLock},
};

/// The lock, the journal, the checkpoint and the like, and files that are open for a moment.
const FIXED_FILES: usize = 10;
/// A tail this large is written out without waiting for the budget to run short.
pub(super) const LARGE_WRITE_BYTES: usize = 1 << 20;

pub(crate) struct Store {
    pub buffers: Buffers,
    pub footprint: Footprint,
    /// Rung when a partition may have something for retention, or for compaction or its key index.
    pub retention_alarm: Alarm,
    pub compaction_alarm: Alarm,
    pub max_decoded_bytes: usize,
    max_segment_bytes: u64,
    mapped_reads: bool,
    pub(super) pacing: Pacing,
    pub(super) reclaimer: Reclaimer,
    pub(super) host: Arc<dyn Host>,
    pub(super) disk: Disk,
    pub paths: Paths,
    pub(super) published: Arc<Reached>,
    pub(super) indexes: IndexCache,
    pub(super) key_indexes: KeyIndexes,
    /// Every partition that has a tail, and some that had one.
    pub(super) with_tails: Mutex<Vec<Arc<Partition>>>,
    pub(super) with_large_tails: Mutex<VecDeque<Arc<Partition>>>,
    /// `None` once closed.
    for_reading: Mutex<Option<LruCache<FileKey, Arc<File>>>>,
    writer: Mutex<SegmentWriter>,
    /// In a read-only log, what brings it up to date with the writer.
    follow: OnceLock<Box<dyn Fn() + Send + Sync>>,
}

impl Store {
    pub fn new(System { disk, host }: System, topics: PathBuf, published: Arc<Reached>, config: &Config) -> Self {
        // The writer's files pass to the checkpoint that syncs them, so there can be two such sets.
        let files_for_writing = (config.max_open_files - FIXED_FILES) / 4;
        let reclaimer = Reclaimer::new(host.has_threads() && config.max_bytes.is_none() && config.max_open_files >= 32);
        let files_for_reading = config.max_open_files - FIXED_FILES - 2 * files_for_writing - reclaimer.descriptors();
        let mut for_reading = LruCache::unbounded();
        for_reading.resize(NonZeroUsize::new(files_for_reading).unwrap_or(NonZeroUsize::MIN));
        let volume: Option<Arc<Volume>> = disk.volume(&topics).map(Arc::new);
        Self {
            buffers: Buffers::new(config.buffer_bytes),
            writer: Mutex::new(SegmentWriter::new(files_for_writing, volume, config.preallocation_bytes())),
            footprint: Footprint::default(),
            retention_alarm: Alarm::default(),
            compaction_alarm: Alarm::default(),
            max_decoded_bytes: config.max_decoded_bytes(),
            max_segment_bytes: config.max_segment_bytes(),
            mapped_reads: config.mapped_reads,
            pacing: Pacing::new(host.has_threads() && config.durability == Durability::Synced),
            reclaimer,
            key_indexes: KeyIndexes::new(config.key_index_bytes),
            host,
            disk,
            paths: Paths(topics),
            published,
            indexes: IndexCache::new(config.index_cache_bytes),
            follow: OnceLock::new(),
            with_tails: Mutex::default(),
            with_large_tails: Mutex::default(),
            for_reading: Mutex::new(Some(for_reading)),
        }
    }

    /// Whoever holds this is the only one to change segments and their files.
    pub fn writer(&self) -> MutexGuard<'_, SegmentWriter> {
        self.writer.lock()
    }

    pub fn follow_with(&self, follow: Box<dyn Fn() + Send + Sync>) {
        self.follow.get_or_init(|| follow);
    }

    /// Called when a file is not as expected, which in a read-only log may only mean that the writer has removed or
    /// replaced it. Gives whether the log is such a one.
    pub(super) fn catch_up(&self) -> bool {
        self.follow.get().map(|follow| follow()).is_some()
    }

    pub fn now(&self) -> Moment {
        self.host.now()
    }

    pub fn wall_ms(&self) -> i64 {
        self.host.wall_ms()
    }

    /// The ids that have a directory.
    pub fn topic_directories(&self) -> Result<Vec<TopicId>> {
        Ok(self.disk.list(self.paths.topics())?.iter().filter_map(|name| paths::parse_topic(name)).collect())
    }

    /// Opens a segment's file. A missing one is damage.
    pub fn open_segment(&self, partition: PartitionId, segment: &Segment) -> Result<Arc<File>> {
        super::segment_read::open(self, SegmentKey::of(partition, segment), segment)
    }

    pub fn directory_of(&self, partition: &Partition) -> PathBuf {
        self.paths.partition(partition.id)
    }

    /// How many partitions a checkpoint would have to write to.
    pub fn partitions_with_tails(&self) -> usize {
        self.with_tails.lock().len()
    }

    pub fn free_disk_bytes(&self) -> Option<u64> {
        self.disk.free_bytes(self.paths.topics())
    }

    pub fn segment_bytes(&self, settings: &TopicSettings) -> u64 {
        settings.roll_bytes().min(self.max_segment_bytes)
    }

    /// Has the background look at the partitions whose settings are like these.
    pub fn ask_for_upkeep(&self, settings: &TopicSettings) {
        if settings.has_retention() {
            self.retention_alarm.ring();
        }
        if settings.compact() || settings.key_index() {
            self.compaction_alarm.ring();
        }
    }

    /// Makes sure that a tail which has grown will be found by the segment writer.
    pub(super) fn track(&self, partition: &Arc<Partition>, tail: &mut Tail, settings: &TopicSettings) {
        if !tail.is_listed {
            tail.is_listed = true;
            self.with_tails.lock().push(partition.clone());
            self.ask_for_upkeep(settings);
        }
        if !tail.is_queued && tail.sealed_bytes >= LARGE_WRITE_BYTES {
            tail.is_queued = true;
            self.with_large_tails.lock().push_back(partition.clone());
            self.buffers.alarm.ring();
        }
    }

    #[inline]
    pub(super) fn open_for_reading(&self, key: FileKey) -> Result<Arc<File>> {
        if let Some(file) = self.for_reading.lock().as_mut().and_then(|files| files.get(&key)) {
            return Ok(file.clone());
        }
        // The rename is atomic, so a compacted segment that no longer has its first name has its last.
        let staged = match key {
            FileKey::Segment(key) if key.version > 0 => {
                ignore_missing(self.disk.open(self.paths.staged(key), Mode::Read))?
            }
            _ => None,
        };
        let file = staged.map_or_else(|| self.disk.open(self.paths.file(key), Mode::Read), Ok)?;
        let file = Arc::new(if self.mapped_reads { file.with_mapped_reads() } else { file });
        let evicted = self.for_reading.lock().as_mut().and_then(|files| files.push(key, file.clone()));
        drop(evicted);
        Ok(file)
    }

    /// Drops what is cached of a segment that is gone, since an open descriptor would keep its space taken.
    pub(super) fn forget(&self, key: SegmentKey) {
        self.close_for_reading(FileKey::Segment(key));
        self.indexes.forget(key);
    }

    pub(super) fn close_for_reading(&self, key: FileKey) {
        let file = self.for_reading.lock().as_mut().and_then(|files| files.pop(&key));
        drop(file);
    }

    /// Saves the key indexes that are in memory, so that the next open need not read their records again.
    pub fn put_key_indexes_away(&self) {
        self.key_indexes.put_all_away(self);
    }

    /// Closes every file and frees the caches, although handles may keep the store itself.
    pub fn close(&self) {
        *self.for_reading.lock() = None;
        self.writer.lock().close();
        self.finish_reclaiming();
        self.indexes.clear();
        self.buffers.empty_pool();
    }
}
