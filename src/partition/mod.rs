//! A partition: segment files, then a tail of batches in memory that the journal vouches for.
//!
//! Its lock is held for lookups and short copies, never for I/O, so readers and writers do not hold each other up.

mod aborted;
mod append;
mod backlog;
mod buffers;
mod builder;
mod compaction;
mod fetch;
mod follow;
mod footprint;
mod index;
mod index_cache;
mod inventory;
#[cfg(test)]
mod kafka_transactions;
mod keys;
mod pacing;
mod paths;
mod preallocation;
mod reclaim;
mod removal;
mod retention;
mod scanner;
mod segment_read;
mod store;
mod sweep;
mod tail;
mod time_search;
mod unsynced;
mod write_out;

pub(crate) use append::{Change, Changing};
pub(crate) use builder::{BuildLimits, SegmentBuilder};
pub(crate) use compaction::{Need, Overseer};
pub(crate) use fetch::{Fetched, Want};
pub(crate) use footprint::NEW_FILE_BYTES;
pub(crate) use inventory::Inventory;
pub(crate) use paths::{Paths, SegmentKey};
pub(crate) use scanner::BatchScanner;
pub(crate) use segment_read::{NOT_AS_WRITTEN, damaged};
pub(crate) use store::Store;
pub(crate) use tail::after;
pub(crate) use unsynced::Unsynced;
pub(crate) use write_out::SegmentWriter;

use crate::{
    Error, Result,
    format::{
        PartitionId, TransactionId,
        checkpoint::{Cleaning, OpenRun, Segment, StoredPartition},
        settings::TopicSettings,
    },
    sys::sync::{AtomicU64, AtomicUsize, Mutex, Ordering},
    ticket::Ticket,
};
use aborted::AbortedRanges;
use std::{sync::Arc, task::Waker};
use tail::Tail;

/// Which records of transactions a reader gets. Records written outside a transaction are always committed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Isolation {
    /// Stops at the last stable offset, and leaves out aborted records.
    #[default]
    ReadCommitted,
    /// Reads to the high watermark, with the records of open and aborted transactions.
    ReadUncommitted,
}

/// Where a partition starts and ends: `start <= stable <= high_watermark <= end`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Offsets {
    /// The lowest offset that can be read.
    pub start: u64,
    /// The first offset of the oldest open transaction, or else the high watermark. Committed readers stop here.
    pub stable: u64,
    /// Everything below this has the configured durability. Uncommitted readers stop here.
    pub high_watermark: u64,
    /// The offset that the next record will get. Those from the high watermark on are provisional: a crash may give
    /// them to other records.
    pub end: u64,
}

impl Offsets {
    /// Where a reader with this isolation stops.
    #[inline]
    pub fn readable_end(&self, isolation: Isolation) -> u64 {
        match isolation {
            Isolation::ReadCommitted => self.stable,
            Isolation::ReadUncommitted => self.high_watermark,
        }
    }
}

/// A partition as of one ticket.
#[derive(Clone, Copy, Debug, Default)]
struct Version {
    ticket: Ticket,
    start: u64,
    stable: u64,
    end: u64,
    held_by: Option<TransactionId>,
}

/// A partition as readers may know it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Status {
    pub offsets: Offsets,
    /// The transaction whose first record is at the stable offset.
    pub held_by: Option<TransactionId>,
    pub segments: usize,
    /// In segments and in the tail.
    pub bytes: u64,
}

/// A reader that waits for a partition to change.
#[derive(Clone)]
pub(crate) struct Watcher {
    pub token: u64,
    /// Woken as soon as a change is ordered, under the partition's lock, so it must not be the user's. By the time
    /// that the writer returns, a consumer of many partitions then knows which one to look at.
    pub on_order: Option<Waker>,
    pub on_publish: Waker,
}

/// What a reader that has caught up should do.
pub(crate) enum Watch {
    /// Read again: something has changed.
    Ready,
    /// Wait for this ticket to be published.
    Ordered(Ticket),
    /// Wait: its waker will be woken when the next change is published.
    Registered,
}

pub(crate) struct Partition {
    pub id: PartitionId,
    pub topic: Arc<str>,
    data: Mutex<Data>,
    /// Counts the times that segments were replaced or removed, which a read that overlaps one must notice.
    reshapes: AtomicU64,
    keys: keys::KeySlot,
    /// The address at which the next record will probably go. It is only ever prefetched.
    tail_hint: AtomicUsize,
}

struct Data {
    ticket: Ticket,
    start: u64,
    end: u64,
    /// The versions before `ticket`, newest first. At most two tickets are ever unpublished, the one being synced and
    /// the one being filled, so the published version is always at hand and publishing need not visit partitions.
    earlier: [Version; 2],
    segments: Vec<Segment>,
    tail: Tail,
    /// By first offset.
    open: Vec<OpenRun>,
    /// Aborts whose marker is in the tail.
    recent_aborts: AbortedRanges,
    /// Aborts whose marker is in a later segment than their first record.
    spanning_aborts: AbortedRanges,
    cleaning: Cleaning,
    /// Records from this offset on go into another segment than those before it.
    sealed_until: u64,
    has_directory: bool,
    settings: Arc<TopicSettings>,
    watchers: Vec<Watcher>,
    is_deleted: bool,
    /// Whether a segment has been written to since the log was opened.
    is_written: bool,
}

impl Partition {
    pub fn new(id: PartitionId, topic: Arc<str>, settings: Arc<TopicSettings>, stored: StoredPartition) -> Self {
        let data = Data {
            ticket: Ticket::default(),
            start: stored.start,
            end: stored.end,
            earlier: Default::default(),
            has_directory: stored.end > 0,
            segments: stored.segments,
            cleaning: stored.cleaning,
            sealed_until: 0,
            tail: Tail::default(),
            open: stored.open,
            recent_aborts: AbortedRanges::default(),
            spanning_aborts: stored.aborted.into_iter().collect(),
            settings,
            watchers: Vec::new(),
            is_deleted: false,
            is_written: false,
        };
        let (reshapes, keys, tail_hint) = Default::default();
        Self { id, topic, data: Mutex::new(data), reshapes, keys, tail_hint }
    }

    pub fn reshapes(&self) -> u64 {
        self.reshapes.load(Ordering::SeqCst)
    }

    /// The disk space of what it has written.
    pub fn footprint(&self) -> u64 {
        let data = self.data.lock();
        u64::from(data.has_directory) * footprint::DIRECTORY_BYTES
            + data.segments.iter().map(footprint::of_segment).sum::<u64>()
    }

    /// The offset that the next record will get. It is steady only under the order's lock.
    pub fn provisional_end(&self) -> u64 {
        self.data.lock().end
    }

    /// The start, with changes that are not published yet. It is steady only under the order's lock.
    pub fn provisional_start(&self) -> u64 {
        self.data.lock().start
    }

    /// Whether its topic's deletion is ordered.
    pub fn is_deleted(&self) -> bool {
        self.data.lock().is_deleted
    }

    pub fn offsets(&self, store: &Store) -> Result<Offsets> {
        self.visible(&self.data.lock(), store)
    }

    pub fn status(&self, store: &Store) -> Result<Status> {
        let data = self.data.lock();
        let published = store.published.get();
        let offsets = self.visible_at(&data, published)?;
        let bytes = data.segments.iter().map(|segment| segment.end.position).sum::<u64>() + data.tail.stored_bytes();
        Ok(Status { offsets, held_by: data.version_at(published).held_by, segments: data.segments.len(), bytes })
    }

    /// Fails unless a reader may stand at `offset`.
    pub fn check_position(&self, store: &Store, offset: u64) -> Result<Offsets> {
        let offsets = self.offsets(store)?;
        self.check_range(offsets, offset).map(|()| offsets)
    }

    #[inline]
    fn check_range(&self, Offsets { start, end, .. }: Offsets, wanted: u64) -> Result<()> {
        if (start..=end).contains(&wanted) {
            return Ok(());
        }
        Err(Error::OffsetOutOfRange {
            topic: self.topic.to_string(),
            partition: self.id.index,
            wanted,
            earliest: start,
            end,
        })
    }

    #[inline]
    fn visible(&self, data: &Data, store: &Store) -> Result<Offsets> {
        self.visible_at(data, store.published.get())
    }

    #[inline]
    fn visible_at(&self, data: &Data, published: Ticket) -> Result<Offsets> {
        if data.is_deleted && data.ticket <= published {
            return Err(Error::TopicDeleted { topic: self.topic.to_string() });
        }
        let Version { start, stable, end, .. } = data.version_at(published);
        Ok(Offsets { start, stable, high_watermark: end, end: data.end })
    }

    /// Arranges for a reader at `position` to hear of the next change. Each watcher has one place in the list.
    pub fn watch(&self, store: &Store, position: u64, isolation: Isolation, watcher: Watcher) -> Watch {
        let mut data = self.data.lock();
        let published = store.published.get();
        match self.visible_at(&data, published) {
            Ok(offsets) if offsets.readable_end(isolation) <= position => {}
            _ => return Watch::Ready,
        }
        if data.ticket > published {
            let previous = data.earlier[0].ticket;
            return Watch::Ordered(if previous > published { previous } else { data.ticket });
        }
        let replaced = data.remove_watcher(watcher.token);
        data.watchers.push(watcher);
        drop((data, replaced));
        Watch::Registered
    }

    pub fn unwatch(&self, token: u64) {
        // A waker's destructor may be the user's code, so it runs outside the lock.
        let removed = self.data.lock().remove_watcher(token);
        drop(removed);
    }

    pub fn take_wakers(&self, wakers: &mut Vec<Waker>) {
        self.data.lock().take_wakers(wakers);
    }

    /// Begins the partition's part of a checkpoint. The caller holds the order's lock and the segment writer.
    pub fn cut(&self, store: &Store) -> StoredPartition {
        let mut data = self.data.lock();
        data.tail.seal(&store.buffers);
        StoredPartition { start: data.start, end: data.end, open: data.open.clone(), ..Default::default() }
    }

    /// Completes a [`cut`](Self::cut), once exactly what preceded it is written out.
    pub fn complete_cut(&self, stored: &mut StoredPartition) {
        let data = self.data.lock();
        stored.segments.clone_from(&data.segments);
        stored.cleaning.clone_from(&data.cleaning);
        stored.aborted = data.spanning_aborts.iter().collect();
    }
}

impl Data {
    #[inline]
    fn current(&self) -> Version {
        let oldest = self.open.first();
        let stable = oldest.map_or(self.end, |run| run.first_offset);
        Version {
            ticket: self.ticket,
            start: self.start,
            stable,
            end: self.end,
            held_by: oldest.map(|run| run.transaction),
        }
    }

    #[inline]
    fn version_at(&self, published: Ticket) -> Version {
        if self.ticket <= published {
            self.current()
        } else {
            self.earlier[usize::from(self.earlier[0].ticket > published)]
        }
    }

    /// Where the segments end and the tail starts.
    #[inline]
    fn written_end(&self) -> u64 {
        self.tail.base_offset().unwrap_or(self.end)
    }

    /// The segment that holds `offset`, which is between the start and the tail.
    #[inline]
    fn segment_of(&self, offset: u64) -> Segment {
        self.segments[self.segments.partition_point(|segment| segment.end.offset <= offset)]
    }

    fn remove_watcher(&mut self, token: u64) -> Option<Watcher> {
        self.watchers.iter().position(|watcher| watcher.token == token).map(|found| self.watchers.swap_remove(found))
    }

    #[inline]
    fn take_wakers(&mut self, wakers: &mut Vec<Waker>) {
        while let Some(Watcher { on_order, on_publish, .. }) = self.watchers.pop() {
            on_order.into_iter().for_each(Waker::wake);
            wakers.push(on_publish);
        }
    }
}
