//! Everything that entries change. It lives under the order's lock, and is ahead of what is published.

use super::{
    Stay, activity::Activity, dedup::IdWindow, layers::TopicWatchers, offsets::OffsetTable, space::Space,
    transactions::Transactions,
};
use crate::{
    Error, Result,
    format::{
        Map, PartitionId, TopicId,
        checkpoint::{Checkpoint, StoredPartition, StoredProducer, StoredTopic},
        murmur2,
        settings::{TopicConfig, TopicSettings},
    },
    journal::Ordered,
    names,
    partition::{Change, Partition},
    sys::sync::{AtomicBool, AtomicU32, AtomicU64, Mutex, Ordering, RwLock},
};
use std::{collections::BTreeMap, sync::Arc, task::Waker, time::Duration};

/// Small, so that ids which have left the window soon leave the disk.
const ID_SEGMENT_BYTES: u64 = 4 << 20;

#[derive(Default)]
pub(crate) struct State {
    /// The journal's salt, which tells this log from others and from its backups.
    pub(super) salt: u32,
    pub(super) topics: Map<TopicId, TopicState>,
    pub(super) names: BTreeMap<Arc<str>, TopicId>,
    pub(super) next_topic: TopicId,
    /// Of users' topics.
    pub(super) partition_count: usize,
    /// Topics whose memory and files are still to be freed.
    pub(super) deleted: Vec<TopicState>,
    pub(super) transactions: Transactions,
    pub(super) producers: BTreeMap<Arc<str>, StoredProducer>,
    /// One count for all names, so that a name that is removed and taken again still fences its old holder.
    pub(super) last_epoch: u64,
    pub(super) offsets: OffsetTable,
    pub(super) topic_watchers: TopicWatchers,
    pub(super) space: Space,
    pub(super) activity: Activity,
}

pub(super) struct TopicState {
    pub shared: Arc<SharedTopic>,
    pub settings: Arc<TopicSettings>,
    /// The same as `shared` has, here without its lock.
    pub partitions: Vec<Arc<Partition>>,
    /// A hidden partition with one record for each id in the deduplication window.
    pub remembered_ids: Option<Arc<Partition>>,
    /// The same ids in memory, from the first write that needs them.
    pub window: Option<IdWindow>,
}

/// What a topic's handles know of it without taking the order's lock.
pub(crate) struct SharedTopic {
    pub id: TopicId,
    pub name: Arc<str>,
    pub is_hidden: bool,
    layout: RwLock<Layout>,
    partition_count: AtomicU32,
    next_in_turn: AtomicU32,
    is_deleted: AtomicBool,
    needs_key: AtomicBool,
    has_key_index: AtomicBool,
    /// The count of changes to topics as of the last one that bears on where its keys must go.
    pub(super) keys_moved_at: AtomicU64,
    pub(super) loading_window: Mutex<()>,
}

struct Layout {
    partitions: Vec<Arc<Partition>>,
    /// See [`StoredTopic::earlier_ends`].
    earlier_ends: Vec<Vec<u64>>,
}

impl SharedTopic {
    #[inline]
    pub fn partition_count(&self) -> u32 {
        self.partition_count.load(Ordering::Acquire)
    }

    #[inline]
    pub fn partition(&self, index: u32) -> Result<Arc<Partition>> {
        let found = self.layout.read().partitions.get(index as usize).cloned();
        found.ok_or_else(|| self.unknown_partition(index))
    }

    #[cold]
    pub fn unknown_partition(&self, partition: u32) -> Error {
        Error::UnknownPartition { topic: self.name.to_string(), partition, partitions: self.partition_count() }
    }

    /// The partition for a record that has no key.
    #[inline]
    pub fn next_in_turn(&self, partitions: u32) -> u32 {
        self.next_in_turn.fetch_add(1, Ordering::Relaxed) % partitions
    }

    /// The answer is steady only under the order's lock.
    #[inline]
    pub fn check_exists(&self) -> Result<()> {
        if self.is_deleted.load(Ordering::Relaxed) { Err(self.deleted()) } else { Ok(()) }
    }

    /// Fails if a write whose partitions were chosen at this count of changes to topics may no longer be ordered.
    #[inline]
    pub(super) fn check_unchanged_since(&self, made_at: u64) -> Result<()> {
        self.check_exists()?;
        if self.keys_moved_at.load(Ordering::Relaxed) > made_at {
            Err(Error::KeysMoved { topic: self.name.to_string() })
        } else {
            Ok(())
        }
    }

    #[inline]
    pub fn needs_key(&self) -> bool {
        self.needs_key.load(Ordering::Relaxed)
    }

    #[inline]
    pub fn has_key_index(&self) -> bool {
        self.has_key_index.load(Ordering::Relaxed)
    }

    pub(super) fn earlier_ends(&self) -> Vec<Vec<u64>> {
        self.layout.read().earlier_ends.clone()
    }

    /// Oldest first.
    pub(super) fn stays(&self, key: &[u8]) -> Vec<Stay> {
        let Layout { partitions, earlier_ends } = &*self.layout.read();
        let stay = |era: usize| {
            let ends = earlier_ends.get(era);
            let index = murmur2::partition_for(key, ends.map_or(partitions.len(), Vec::len) as u32) as usize;
            let start = era.checked_sub(1).and_then(|before| earlier_ends[before].get(index)).copied().unwrap_or(0);
            Stay { partition: partitions[index].clone(), offsets: start..ends.map_or(u64::MAX, |ends| ends[index]) }
        };
        (0..=earlier_ends.len()).map(stay).collect()
    }

    pub(super) fn mark_deleted(&self) {
        self.is_deleted.store(true, Ordering::Relaxed);
    }

    #[cold]
    fn deleted(&self) -> Error {
        Error::TopicDeleted { topic: self.name.to_string() }
    }
}

impl TopicState {
    fn new(stored: StoredTopic) -> Self {
        let shared = Arc::new(SharedTopic {
            id: stored.id,
            is_hidden: names::is_hidden(&stored.name),
            name: stored.name.into(),
            layout: RwLock::new(Layout { partitions: Vec::new(), earlier_ends: stored.earlier_ends }),
            needs_key: AtomicBool::new(false),
            has_key_index: AtomicBool::new(false),
            keys_moved_at: AtomicU64::new(0),
            partition_count: AtomicU32::new(0),
            next_in_turn: AtomicU32::new(0),
            is_deleted: AtomicBool::new(false),
            loading_window: Mutex::default(),
        });
        let settings = Arc::new(stored.settings);
        let mut topic = Self { shared, settings, partitions: Vec::new(), remembered_ids: None, window: None };
        topic.add_partitions(stored.partitions, stored.remembered_ids);
        topic
    }

    /// Brings the topic in line with its settings, adding the partitions that they call for.
    /// Those beyond the stored ones start empty.
    pub fn add_partitions(&mut self, stored: Vec<StoredPartition>, stored_ids: Option<StoredPartition>) {
        let SharedTopic { id: topic, ref name, .. } = *self.shared;
        let new = |index, settings, stored| {
            Arc::new(Partition::new(PartitionId { topic, index }, name.clone(), settings, stored))
        };
        let keys_move =
            self.settings.key_index() && (1..self.settings.partitions() as usize).contains(&self.partitions.len());
        let ends = keys_move.then(|| self.partitions.iter().map(|partition| partition.provisional_end()).collect());
        let mut stored = stored.into_iter();
        let indexes = self.partitions.len() as u32..self.settings.partitions();
        self.partitions
            .extend(indexes.map(|index| new(index, self.settings.clone(), stored.next().unwrap_or_default())));
        if self.remembered_ids.is_none() && (stored_ids.is_some() || self.settings.dedup_window() > 0) {
            let settings = TopicSettings::new(&TopicConfig::default().segment_bytes(ID_SEGMENT_BYTES));
            self.remembered_ids =
                Some(new(PartitionId::REMEMBERED_IDS, settings.into(), stored_ids.unwrap_or_default()));
        }
        self.share_layout(|earlier_ends| earlier_ends.extend(ends));
    }

    /// Moves what this holds behind the handles of `before`, which is the same topic as it was loaded earlier.
    pub fn take_over_handles(&mut self, before: Self, change: &mut Change) {
        let earlier_ends = std::mem::replace(&mut self.shared, before.shared).earlier_ends();
        let hidden = self.remembered_ids.iter_mut().zip(before.remembered_ids);
        for (newer, kept) in self.partitions.iter_mut().zip(before.partitions).chain(hidden) {
            kept.replace_with(change.store, newer, change.ticket, &mut change.wakers);
            *newer = kept;
        }
        self.share_layout(|ends| *ends = earlier_ends);
    }

    fn share_layout(&self, change_earlier_ends: impl FnOnce(&mut Vec<Vec<u64>>)) {
        let mut layout = self.shared.layout.write();
        layout.partitions.clone_from(&self.partitions);
        change_earlier_ends(&mut layout.earlier_ends);
        drop(layout);
        self.shared.needs_key.store(self.settings.compact(), Ordering::Relaxed);
        self.shared.has_key_index.store(self.settings.key_index(), Ordering::Relaxed);
        self.shared.partition_count.store(self.settings.partitions(), Ordering::Release);
    }

    /// With the hidden one, last.
    pub fn all_partitions(&self) -> impl Iterator<Item = &Arc<Partition>> {
        self.partitions.iter().chain(&self.remembered_ids)
    }
}

impl State {
    pub(super) fn restore(checkpoint: Checkpoint) -> Self {
        let mut state = Self {
            salt: checkpoint.journal.salt,
            next_topic: checkpoint.next_topic,
            transactions: Transactions::restore(checkpoint.next_transaction, &checkpoint.topics),
            producers: checkpoint.producers.into_iter().map(|(name, producer)| (name.into(), producer)).collect(),
            last_epoch: checkpoint.last_epoch,
            offsets: OffsetTable::restore(checkpoint.groups),
            ..Self::default()
        };
        checkpoint.topics.into_iter().for_each(|topic| state.add_topic(topic));
        state
    }

    pub(super) fn add_topic(&mut self, stored: StoredTopic) {
        let topic = TopicState::new(stored);
        self.partition_count += if topic.shared.is_hidden { 0 } else { topic.partitions.len() };
        self.names.insert(topic.shared.name.clone(), topic.shared.id);
        self.topics.insert(topic.shared.id, topic);
    }

    pub(super) fn topic_named(&self, name: &str) -> Result<&TopicState> {
        let topic = self.names.get(name).and_then(|id| self.topics.get(id)).filter(|topic| !topic.shared.is_hidden);
        topic.ok_or_else(|| Error::UnknownTopic { topic: name.to_owned() })
    }

    pub(super) fn topic(&self, topic: &SharedTopic) -> Result<&TopicState> {
        self.topics.get(&topic.id).ok_or_else(|| topic.deleted())
    }

    #[inline]
    pub fn partition(&self, id: PartitionId) -> Option<&Arc<Partition>> {
        self.topics.get(&id.topic)?.partitions.get(id.index as usize)
    }

    pub fn shared_topic(&self, id: TopicId) -> Option<&Arc<SharedTopic>> {
        self.topics.get(&id).map(|topic| &topic.shared)
    }

    /// By name.
    pub(super) fn all_topics(&self) -> impl Iterator<Item = &TopicState> {
        self.names.values().filter_map(|id| self.topics.get(id))
    }
}

impl Ordered for State {
    fn take_all_wakers(&mut self, wakers: &mut Vec<Waker>) {
        self.topics.values().flat_map(|topic| &topic.partitions).for_each(|partition| partition.take_wakers(wakers));
        wakers.extend(self.topic_watchers.wakers.values().cloned());
    }

    fn sync_begins(&mut self) {
        self.activity.sync_begins();
    }

    fn sync_took(&mut self, time: Duration) {
        self.activity.sync_took(time);
    }
}
