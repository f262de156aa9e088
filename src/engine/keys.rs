//! Looking a key up in a topic. Adding partitions moves keys, so a topic with a key index remembers where each of its
//! partitions ended at each such change, and a key's records are found by following it from one to the next.

use super::{Engine, Position, SharedTopic};
use crate::{
    Error, Result,
    partition::{Fetched, Partition},
};
use std::{ops::Range, sync::Arc};

/// The offsets of one partition to which a key's records went while the topic had one number of partitions.
#[derive(Clone)]
pub(crate) struct Stay {
    pub partition: Arc<Partition>,
    pub offsets: Range<u64>,
}

impl Stay {
    fn within(&self, offsets: Range<u64>) -> Range<u64> {
        self.offsets.start.max(offsets.start)..self.offsets.end.min(offsets.end)
    }

    fn position(&self, offset: u64) -> Position {
        Position { partition: self.partition.id.index, offset }
    }
}

/// A key's latest record that may yet be committed, as of a search that can be brought up to date cheaply.
pub(crate) struct Latest {
    position: Option<Position>,
    /// The offsets that the search has not seen.
    unseen: Stay,
}

impl Engine {
    /// A key's stays, oldest first. It fails unless the topic has a key index.
    pub fn stays(&self, topic: &SharedTopic, key: &[u8]) -> Result<Vec<Stay>> {
        self.check_open()?;
        if topic.has_key_index() {
            Ok(topic.stays(key))
        } else {
            Err(Error::NoKeyIndex { topic: topic.name.to_string() })
        }
    }

    /// Searches without the order's lock.
    pub fn find_latest(&self, topic: &SharedTopic, key: &[u8]) -> Result<Latest> {
        let stays = self.stays(topic, key)?;
        let current = &stays[stays.len() - 1];
        let seen = current.partition.provisional_end();
        let mut position = None;
        for stay in stays.iter().rev() {
            let stable = stay.partition.offsets(&self.store)?.stable;
            let mut offset = stay.partition.last_ordered_with_key(&self.store, key, stay.within(stable..u64::MAX))?;
            if offset.is_none() {
                let committed =
                    stay.partition.last_with_key(&self.store, key, stay.offsets.clone(), &mut Fetched::default())?;
                offset = committed.map(|record| record.offset);
            }
            position = offset.map(|offset| stay.position(offset));
            if position.is_some() {
                break;
            }
        }
        Ok(Latest { position, unseen: Stay { partition: current.partition.clone(), offsets: seen..u64::MAX } })
    }

    /// Finishes a search under the order's lock. It reads only what was appended since, which is still in memory.
    pub fn confirm_latest(&self, Latest { position, unseen }: &Latest, key: &[u8]) -> Result<Option<Position>> {
        let newer = unseen.partition.last_ordered_with_key(&self.store, key, unseen.offsets.clone())?;
        Ok(newer.map(|offset| unseen.position(offset)).or(*position))
    }

    /// Whether another partition of a topic with a key index has a record of `key`, which would pass for its latest.
    pub(super) fn key_is_elsewhere(&self, partition: &Partition, key: &[u8]) -> Result<bool> {
        let topic = self.journal.lock().state.shared_topic(partition.id.topic).cloned();
        let stays = topic.filter(|topic| topic.has_key_index()).map(|topic| topic.stays(key)).unwrap_or_default();
        let earlier = &stays[..stays.iter().rposition(|stay| stay.partition.id == partition.id).unwrap_or(0)];
        for stay in earlier.iter().filter(|stay| stay.partition.id != partition.id) {
            if stay.partition.last_with_key(&self.store, key, stay.offsets.clone(), &mut Fetched::default())?.is_some()
            {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
