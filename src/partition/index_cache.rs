//! The indexes in memory, within a budget.

use super::{Store, index::SegmentIndex, paths::SegmentKey};
use crate::{
    Result,
    format::checkpoint::Segment,
    sys::sync::{Mutex, RwLock},
};
use lru::LruCache;
use std::sync::Arc;

/// What an entry costs beyond its index.
const ENTRY_BYTES: usize = 160;

pub(super) struct IndexCache {
    budget: usize,
    entries: Mutex<Entries>,
}

struct Entries {
    /// With the bytes that each is charged.
    indexes: LruCache<SegmentKey, (Arc<RwLock<SegmentIndex>>, usize)>,
    bytes: usize,
}

impl IndexCache {
    pub fn new(budget: usize) -> Self {
        Self { budget, entries: Mutex::new(Entries { indexes: LruCache::unbounded(), bytes: 0 }) }
    }

    /// Shows `look` an index that covers `segment`. Only readers of that one segment wait while it loads.
    #[inline]
    pub fn with<T>(
        &self,
        store: &Store,
        key: SegmentKey,
        segment: &Segment,
        look: impl FnOnce(&SegmentIndex) -> T,
    ) -> Result<T> {
        let empty = || (Arc::new(RwLock::new(SegmentIndex::empty(key))), 0);
        let shared = self.entries.lock().indexes.get_or_insert(key, empty).0.clone();
        let index = shared.read();
        if index.covers(segment) {
            return Ok(look(&index));
        }
        drop(index);
        let mut index = shared.write();
        if !index.covers(segment) {
            let loaded = index.catch_up(store, key, segment);
            self.charge(key, index.memory_bytes() + ENTRY_BYTES);
            loaded?;
        }
        Ok(look(&index))
    }

    fn charge(&self, key: SegmentKey, bytes: usize) {
        let entries = &mut *self.entries.lock();
        if let Some((_, charged)) = entries.indexes.get_mut(&key) {
            entries.bytes = entries.bytes + bytes - std::mem::replace(charged, bytes);
        }
        // The one in use stays even if it alone is over the budget, or each read would load it again.
        while entries.bytes > self.budget && entries.indexes.len() > 1 {
            entries.bytes -= entries.indexes.pop_lru().map_or(0, |(_, (_, charged))| charged);
        }
    }

    pub fn forget(&self, key: SegmentKey) {
        let entries = &mut *self.entries.lock();
        entries.bytes -= entries.indexes.pop(&key).map_or(0, |(_, charged)| charged);
    }

    pub fn clear(&self) {
        *self.entries.lock() = Entries { indexes: LruCache::unbounded(), bytes: 0 };
    }
}
