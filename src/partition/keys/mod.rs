//! Finding records by key.
//!
//! The index follows the partition as a committed reader would, off the append path, and a lookup first lets it catch
//! up. It holds only hashes and offsets, and each record that it points to is read and compared, so it is a cache that
//! can be thrown away at any time.

mod index;
mod run;

use super::{Fetched, Isolation, Partition, Store, Want};
use crate::{
    Error, Result,
    format::{PartitionId, record::Located, settings::TopicSettings},
    sys::sync::{Mutex, RwLock},
};
use index::KeyIndex;
use lru::LruCache;
use std::{
    ops::Range,
    sync::{Arc, Weak},
};

/// The disk space that is set aside for records' entries, with room to merge them and for dead ones beside them.
pub(super) fn disk_bytes(settings: &TopicSettings, records: u32) -> u64 {
    if settings.key_index() { 48 * u64::from(records) } else { 0 }
}

/// It is stored, so it must never change. A collision costs a read, and never gives a wrong answer.
fn hash(key: &[u8]) -> u64 {
    siphasher::sip::SipHasher13::new().hash(key)
}

/// A partition's key index, while it is in memory.
#[derive(Default)]
pub(super) struct KeySlot(RwLock<Option<Box<KeyIndex>>>);

/// Keeps the key indexes in memory within a budget.
pub(super) struct KeyIndexes {
    budget: usize,
    loaded: Mutex<Loaded>,
}

struct Loaded {
    /// With the bytes that each is charged.
    partitions: LruCache<PartitionId, (Weak<Partition>, usize)>,
    bytes: usize,
}

impl KeyIndexes {
    pub fn new(budget: usize) -> Self {
        Self { budget, loaded: Mutex::new(Loaded { partitions: LruCache::unbounded(), bytes: 0 }) }
    }

    /// Notes an index's size. Gives the partitions whose indexes must leave memory for it.
    fn charge(&self, partition: &Arc<Partition>, bytes: usize) -> Vec<Arc<Partition>> {
        let Loaded { partitions, bytes: total } = &mut *self.loaded.lock();
        *total = *total + bytes
            - partitions.put(partition.id, (Arc::downgrade(partition), bytes)).map_or(0, |(_, before)| before);
        let mut evicted = Vec::new();
        while *total > self.budget
            && partitions.len() > 1
            && let Some((_, (partition, bytes))) = partitions.pop_lru()
        {
            *total -= bytes;
            evicted.extend(partition.upgrade());
        }
        evicted
    }

    /// Saves and drops every index.
    pub fn put_all_away(&self, store: &Store) {
        let empty = Loaded { partitions: LruCache::unbounded(), bytes: 0 };
        let loaded = std::mem::replace(&mut *self.loaded.lock(), empty);
        loaded
            .partitions
            .into_iter()
            .filter_map(|(_, (partition, _))| partition.upgrade())
            .for_each(|partition| partition.put_keys_away(store));
    }
}

impl Partition {
    /// The last committed record with this key among `offsets`. Its bytes are in `fetched`.
    pub fn last_with_key(
        self: &Arc<Self>,
        store: &Store,
        key: &[u8],
        mut offsets: Range<u64>,
        fetched: &mut Fetched,
    ) -> Result<Option<Located>> {
        let (hash, visible) = (hash(key), self.offsets(store)?);
        offsets = offsets.start.max(visible.start)..offsets.end.min(visible.stable);
        while let Some(offset) = self.with_keys(store, offsets.end, |index| index.last(store, hash, &offsets))? {
            if let Some(record) = self.read_if_keyed(store, key, offset, fetched)? {
                return Ok(Some(record));
            }
            offsets.end = offset;
        }
        Ok(None)
    }

    /// The lowest `count` of `offsets` that may hold a committed record with this key. It takes from `offsets` the part
    /// that it searched.
    pub fn take_offsets_with_key(
        self: &Arc<Self>,
        store: &Store,
        key: &[u8],
        offsets: &mut Range<u64>,
        count: usize,
    ) -> Result<Vec<u64>> {
        let visible = self.offsets(store)?;
        let searched = offsets.start.max(visible.start)..offsets.end.min(visible.stable);
        if searched.is_empty() {
            return Ok(Vec::new());
        }
        let found = self.with_keys(store, searched.end, |index| index.first(store, hash(key), &searched, count))?;
        offsets.start = found.get(count - 1).map_or(searched.end, |last| last + 1);
        Ok(found)
    }

    /// The record at `offset`, if it is still there and has this key.
    pub fn read_if_keyed(
        &self,
        store: &Store,
        key: &[u8],
        offset: u64,
        fetched: &mut Fetched,
    ) -> Result<Option<Located>> {
        match self.fetch(
            store,
            &Want { offsets: offset..offset + 1, isolation: Isolation::ReadCommitted, max_bytes: 0 },
            fetched,
        ) {
            Ok(_) => Ok(fetched.records.first().filter(|record| record.key(fetched.bytes()) == Some(key)).copied()),
            Err(Error::OffsetOutOfRange { .. }) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// The last of `offsets` that holds this key and is not known to be aborted, published or not. It reads them all.
    pub fn last_ordered_with_key(&self, store: &Store, key: &[u8], offsets: Range<u64>) -> Result<Option<u64>> {
        let (mut want, mut fetched, mut last) =
            (Want { offsets, isolation: Isolation::ReadCommitted, max_bytes: 256 << 10 }, Fetched::default(), None);
        while !want.offsets.is_empty() {
            want.offsets.start = match self.fetch_ordered(store, &want, &mut fetched) {
                Ok(_) if fetched.records.is_empty() => break,
                Ok(next) => next,
                Err(Error::OffsetOutOfRange { earliest, .. }) if earliest > want.offsets.start => earliest,
                Err(error) => return Err(error),
            };
            last = fetched
                .records
                .iter()
                .rfind(|record| record.key(fetched.bytes()) == Some(key))
                .map(|record| record.offset)
                .or(last);
        }
        Ok(last)
    }

    /// Brings the index up to the stable offset, so that the next lookup need not. `go_on` is asked between reads.
    pub fn update_keys(self: &Arc<Self>, store: &Store, go_on: impl Fn() -> Result<()>) -> Result<()> {
        let until = self.offsets(store)?.stable;
        let mut fetched = Fetched::default();
        while !self.advance_keys(store, until, &mut fetched)? {
            go_on()?;
        }
        Ok(())
    }

    /// Frees what its key index, if it has one, holds of deleted records.
    pub fn trim_keys(self: &Arc<Self>, store: &Store) {
        let has_keys = self.data.lock().settings.key_index();
        if has_keys && self.advance_keys(store, 0, &mut Fetched::default()).is_err() {
            self.discard_keys(store);
        }
    }

    /// Shows `look` an index that reaches `until`.
    fn with_keys<T>(self: &Arc<Self>, store: &Store, until: u64, look: impl Fn(&KeyIndex) -> Result<T>) -> Result<T> {
        let (mut fetched, mut was_rebuilt) = (Fetched::default(), false);
        loop {
            let looked = self.keys.0.read().as_deref().filter(|index| index.end() >= until).map(&look);
            match looked {
                Some(Err(error)) if !std::mem::replace(&mut was_rebuilt, true) => {
                    tracing::info!(%error, "rebuilding a key index");
                    self.discard_keys(store);
                }
                Some(answer) => return answer,
                // The answer is taken under the same lock, or a small budget could evict the index first every time.
                None => {
                    if let Some(Ok(answer)) = self.advance_keys_and(store, until, &mut fetched, &look)? {
                        return Ok(answer);
                    }
                }
            }
        }
    }

    /// Takes one step towards `until`, and gives whether it is reached.
    fn advance_keys(self: &Arc<Self>, store: &Store, until: u64, fetched: &mut Fetched) -> Result<bool> {
        self.advance_keys_and(store, until, fetched, |_| ()).map(|reached| reached.is_some())
    }

    fn advance_keys_and<T>(
        self: &Arc<Self>,
        store: &Store,
        until: u64,
        fetched: &mut Fetched,
        look: impl FnOnce(&KeyIndex) -> T,
    ) -> Result<Option<T>> {
        let mut slot = self.keys.0.write();
        let visible = self.offsets(store)?;
        let index = match &mut *slot {
            Some(index) => index,
            None => slot.insert(KeyIndex::load(store, self.id, visible.start, visible.stable)?.into()),
        };
        match index.extend(store, self, until, fetched) {
            // The start has moved, and the next step goes on from there.
            Ok(()) | Err(Error::OffsetOutOfRange { .. }) => {}
            Err(error) => return Err(error),
        }
        let (answer, bytes) = ((index.end() >= until).then(|| look(index)), index.memory_bytes());
        drop(slot);
        store.key_indexes.charge(self, bytes).iter().for_each(|evicted| evicted.put_keys_away(store));
        Ok(answer)
    }

    fn put_keys_away(&self, store: &Store) {
        let mut slot = self.keys.0.write();
        slot.take().into_iter().for_each(|index| index.put_away(store));
    }

    /// Throws the index away, files too.
    pub fn discard_keys(&self, store: &Store) {
        let mut slot = self.keys.0.write();
        *slot = None;
        KeyIndex::remove_files(store, self.id);
    }
}
