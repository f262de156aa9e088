//! The offset table: for each group and partition, the next offset to read. It is part of the one order, so an offset
//! is never more durable than the records that it passes.

use super::{Engine, State};
use crate::{
    Error, Result,
    format::{PartitionId, TopicId, checkpoint::StoredOffset},
};
use std::{collections::BTreeMap, sync::Arc};

#[derive(Default)]
pub(super) struct OffsetTable(BTreeMap<Arc<str>, BTreeMap<PartitionId, StoredOffset>>);

impl OffsetTable {
    pub fn restore(groups: Vec<(String, Vec<StoredOffset>)>) -> Self {
        let mut table = Self::default();
        groups.into_iter().for_each(|(group, offsets)| table.commit(&group, offsets));
        table
    }

    pub fn snapshot(&self) -> Vec<(String, Vec<StoredOffset>)> {
        self.0.iter().map(|(group, offsets)| (group.to_string(), offsets.values().cloned().collect())).collect()
    }

    pub fn commit(&mut self, group: &str, offsets: Vec<StoredOffset>) {
        let offsets = offsets.into_iter().map(|stored| (stored.partition, stored));
        match self.0.get_mut(group) {
            Some(known) => known.extend(offsets),
            None if offsets.len() == 0 => {}
            None => _ = self.0.insert(group.into(), offsets.collect()),
        }
    }

    pub fn delete_group(&mut self, group: &str) {
        self.0.remove(group);
    }

    pub fn delete_topic(&mut self, topic: TopicId) {
        self.0.retain(|_, offsets| {
            offsets.retain(|partition, _| partition.topic != topic);
            !offsets.is_empty()
        });
    }
}

impl State {
    #[inline]
    pub fn committed(&self, group: &str, partition: PartitionId) -> Option<&StoredOffset> {
        self.offsets.0.get(group)?.get(&partition)
    }

    pub fn offsets_of(&self, group: &str) -> impl Iterator<Item = &StoredOffset> {
        self.offsets.0.get(group).into_iter().flat_map(BTreeMap::values)
    }

    /// The groups that have offsets, by name.
    pub fn group_names(&self) -> impl Iterator<Item = &Arc<str>> {
        self.offsets.0.keys()
    }
}

impl Engine {
    /// Fails if storing offsets for `group` would make one group too many, or the log is read-only.
    pub fn check_room_for_group(&self, state: &State, group: &str) -> Result<()> {
        self.check_writable()?;
        let (groups, limit) = (&state.offsets.0, self.config.max_groups);
        let fits = groups.len() < limit || groups.contains_key(group);
        if fits { Ok(()) } else { Err(Error::LimitReached { setting: "max_groups", limit }) }
    }
}
