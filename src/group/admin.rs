//! Looking at groups, and resetting and deleting them.

use super::{TopicPartition, membership::Group, redelivery};
use crate::{
    Error, Isolation, Log, Offsets, Result, Start, Topic,
    engine::State,
    format::{PartitionId, checkpoint::StoredOffset, entry::Op, status::Roster},
    names,
    partition::{Fetched, Partition, Want},
    ticket::Ticket,
};
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

/// A group's members and progress, from [`Log::describe_group`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GroupInfo {
    /// Its name.
    pub name: String,
    /// How many assignments have been made since it last had no consumer. If it keeps rising, members keep leaving.
    pub generation: u64,
    /// Whether some partition is not yet with the member that should have it.
    pub is_rebalancing: bool,
    /// Its members, in the order that they were made.
    pub members: Vec<MemberInfo>,
    /// Every partition of the topics that it has offsets in or subscribes to, in order.
    pub partitions: Vec<GroupPartition>,
    /// How many records wait for its workers outside those partitions: [retries](crate::Retry::Redeliver), and dead
    /// letters that were sent back.
    pub redeliveries: u64,
}

/// One member of a group.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemberInfo {
    /// Its [name](crate::ConsumerConfig::name).
    pub name: String,
    /// The partitions that it owns, in order.
    pub partitions: Vec<TopicPartition>,
}

/// A group's progress in one partition.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GroupPartition {
    /// The topic's name.
    pub topic: String,
    /// The partition.
    pub partition: u32,
    /// The name of the member that owns it.
    pub owner: Option<String>,
    /// The next offset that the group will read.
    pub committed: Option<u64>,
    /// What was stored with that offset.
    pub metadata: Option<String>,
    /// Where the partition starts and ends.
    pub offsets: Offsets,
    /// The offsets from the group's next record to the stable offset. It is zero when there is no record to read,
    /// even if markers or aborted records follow the committed offset.
    pub lag: u64,
    /// The offsets beyond those, which an open transaction holds back. No consumer is to blame for them.
    pub held_back: u64,
    /// The [id](crate::TransactionInfo::id) of that transaction.
    pub held_by: Option<u64>,
}

/// Where [`Log::reset_group`] moves a group. A place outside a partition becomes its nearer end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResetTo {
    /// The partition's start.
    Earliest,
    /// Its stable offset.
    Latest,
    /// This offset.
    Offset(u64),
    /// The first committed record with this timestamp or a later one.
    Timestamp(i64),
    /// This many offsets on from where the group stands, or back if negative.
    Shift(i64),
}

/// What a reset does to one partition.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct OffsetChange {
    /// The partition.
    pub partition: u32,
    /// The group's offset before.
    pub from: Option<u64>,
    /// Its offset after.
    pub to: u64,
}

impl Log {
    /// The next offset that a group will read in a partition, or `None` if it has committed none. It may block for a
    /// sync, so that the answer survives a crash.
    pub fn committed(&self, group: &str, topic: &Topic, partition: u32) -> Result<Option<u64>> {
        self.check_owns(topic)?;
        let id = topic.shared.partition(partition)?.id;
        self.engine().inspect(|state| {
            topic.shared.check_exists().map(|()| state.committed(group, id).map(|stored| stored.offset))
        })
    }

    /// The names of the groups that have offsets or members, in order.
    pub fn groups(&self) -> Result<Vec<String>> {
        let mut names: BTreeSet<_> = self.engine().inspect(|state| Ok(state.group_names().cloned().collect()))?;
        names.extend(self.engine().rosters()?.into_iter().map(|roster| roster.group.into()));
        Ok(names.iter().map(|name| name.to_string()).collect())
    }

    /// A group's members, offsets and lag. It fails with [`Error::UnknownGroup`] if it has neither members nor offsets.
    pub fn describe_group(&self, name: &str) -> Result<GroupInfo> {
        let Roster { generation, is_rebalancing, topics, members, .. } = if self.is_read_only() {
            self.engine().rosters()?.into_iter().find(|roster| roster.group == name).unwrap_or_default()
        } else {
            Group::named(self.engine(), name).members().roster(name)
        };
        let mut topics: BTreeSet<_> = topics.into_iter().collect();
        let owned =
            members.iter().enumerate().flat_map(|(member, (_, owned))| owned.iter().map(move |&id| (id, member)));
        let owners: BTreeMap<_, _> = owned.collect();
        let mut members: Vec<_> =
            members.into_iter().map(|(name, _)| MemberInfo { name, partitions: Vec::new() }).collect();

        let (mut topics, mut offsets) = self.engine().inspect(|state| {
            let offsets: BTreeMap<_, _> =
                state.offsets_of(name).map(|stored| (stored.partition, stored.clone())).collect();
            topics.extend(offsets.keys().chain(owners.keys()).map(|partition| partition.topic));
            Ok((topics.iter().filter_map(|&id| state.shared_topic(id).cloned()).collect::<Vec<_>>(), offsets))
        })?;
        let redeliveries = redelivery::count(self, name)?;
        if offsets.is_empty() && members.is_empty() && redeliveries == 0 {
            return Err(Error::UnknownGroup { group: name.to_owned() });
        }
        topics.retain(|topic| !topic.is_hidden);
        topics.sort_by(|a, b| a.name.cmp(&b.name));
        let mut partitions = Vec::new();
        for partition in
            topics.iter().flat_map(|topic| (0..topic.partition_count()).map(|index| topic.partition(index)))
        {
            let partition = partition?;
            let mut progress = self.progress(&partition, offsets.remove(&partition.id))?;
            if let Some(owner) = owners.get(&partition.id).map(|&member| &mut members[member]) {
                owner.partitions.push(TopicPartition { topic: progress.topic.clone(), partition: progress.partition });
                progress.owner = Some(owner.name.clone());
            }
            partitions.push(progress);
        }
        Ok(GroupInfo { name: name.to_owned(), generation, is_rebalancing, members, partitions, redeliveries })
    }

    fn progress(&self, partition: &Partition, stored: Option<StoredOffset>) -> Result<GroupPartition> {
        let store = &self.engine().store;
        let (status, mut fetched) = (partition.status(store)?, Fetched::default());
        let Offsets { start, stable, high_watermark, .. } = status.offsets;
        let (committed, metadata) =
            stored.map_or((None, None), |stored| (Some(stored.offset), stored.metadata.map(String::from)));
        let mut next = committed.unwrap_or(0).max(start);
        if next < stable {
            // Damage is for the consumer to report. Here it only means that there is something to read.
            let want = Want { offsets: next..stable, isolation: Isolation::ReadCommitted, max_bytes: 0 };
            next = partition
                .fetch(store, &want, &mut fetched)
                .map_or(next, |end| fetched.records.first().map_or(end, |first| first.offset));
        }
        Ok(GroupPartition {
            topic: partition.topic.to_string(),
            partition: partition.id.index,
            owner: None,
            committed,
            metadata,
            offsets: status.offsets,
            lag: stable.saturating_sub(next),
            held_back: high_watermark.saturating_sub(stable.max(next)),
            held_by: status.held_by.map(|transaction| transaction.0),
        })
    }

    /// What [`reset_group`](Self::reset_group) would do now. It changes nothing, so the group may have members. It may
    /// block for a sync that is due, and fails on an invalid name or if there is no such partition.
    pub fn preview_reset(
        &self,
        group: &str,
        topic: &Topic,
        partition: Option<u32>,
        to: ResetTo,
    ) -> Result<Vec<OffsetChange>> {
        names::check_text("group name", group)?;
        self.check_owns(topic)?;
        let engine = self.engine();
        let indexes = partition.map_or(0..=topic.partitions() - 1, |only| only..=only);
        let partitions = indexes.map(|index| topic.shared.partition(index)).collect::<Result<Vec<_>>>()?;
        let committed = |state: &State, partition: &Arc<Partition>| {
            state.committed(group, partition.id).map(|stored| stored.offset)
        };
        let before: Vec<_> =
            engine.inspect(|state| Ok(partitions.iter().map(|partition| committed(state, partition)).collect()))?;
        let change = |(partition, from): (&Arc<Partition>, Option<u64>)| {
            let Offsets { start, stable, high_watermark, .. } = partition.offsets(&engine.store)?;
            let to = match to {
                ResetTo::Earliest => start,
                ResetTo::Latest => stable,
                ResetTo::Offset(offset) => offset,
                ResetTo::Timestamp(time) => {
                    Start::Timestamp(time).resolve(engine, partition)?.at(Isolation::ReadCommitted)
                }
                ResetTo::Shift(by) => from.unwrap_or(start).saturating_add_signed(by),
            };
            Ok(OffsetChange { partition: partition.id.index, from, to: to.clamp(start, high_watermark) })
        };
        partitions.iter().zip(before).map(change).collect()
    }

    /// Moves a group's offsets in one partition of a topic, or in all, and blocks until that is durable. It makes the
    /// group if there is none, and fails with [`Error::GroupHasMembers`] while it has any.
    pub fn reset_group(
        &self,
        group: &str,
        topic: &Topic,
        partition: Option<u32>,
        to: ResetTo,
    ) -> Result<Vec<OffsetChange>> {
        let changes = self.preview_reset(group, topic, partition, to)?;
        let stored = |change: &OffsetChange| StoredOffset {
            partition: PartitionId { topic: topic.shared.id, index: change.partition },
            offset: change.to,
            metadata: None,
        };
        let op = Op::CommitOffsets { group, offsets: changes.iter().map(stored).collect() };
        let check = |state: &State| topic.shared.check_exists().and(self.engine().check_room_for_group(state, group));
        self.change_idle_group(group, || self.engine().order(&op, check))?;
        Ok(changes)
    }

    /// Forgets a group's offsets and redeliveries, and blocks until that is durable. Its dead letters stay. It fails
    /// with [`Error::GroupHasMembers`] while it has any, and with [`Error::UnknownGroup`] if it has nothing to forget.
    pub fn delete_group(&self, group: &str) -> Result<()> {
        self.change_idle_group(group, || {
            // First, or a crash between the two would have the group handle them all again.
            let redeliveries = redelivery::find_topic(self, group)?;
            redeliveries.iter().try_for_each(|topic| self.engine().remove_topic(&topic.shared))?;
            self.engine().order(&Op::DeleteGroup(group), |state| {
                let is_known = redeliveries.is_some() || state.offsets_of(group).next().is_some();
                if is_known { Ok(()) } else { Err(Error::UnknownGroup { group: group.to_owned() }) }
            })
        })
    }

    /// Nobody can join until the change is ordered, so a member that joins afterwards sees it.
    fn change_idle_group(&self, name: &str, order: impl FnOnce() -> Result<Ticket>) -> Result<()> {
        names::check_text("group name", name)?;
        let group = Group::named(self.engine(), name);
        let door = group.door.lock();
        let members = group.members().by_id.len();
        if members > 0 {
            return Err(Error::GroupHasMembers { group: name.to_owned(), members });
        }
        let ticket = order()?;
        drop(door);
        self.engine().journal.wait_published(ticket)
    }
}
