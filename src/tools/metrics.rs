//! One snapshot of how a log is doing.

use crate::{
    Log, Offsets, Result, WriterMetrics,
    format::{Map, PartitionId, TopicId, checkpoint::StoredOffset, status::Roster},
    names,
};
use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, SystemTime},
};

/// How a log is doing, from [`Log::metrics`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Metrics {
    /// What the writer has counted since it opened the log, or `None` if a read-only log has no writer. A rate is the
    /// difference between two snapshots, over the time between them.
    pub writer: Option<WriterMetrics>,
    /// When this was taken.
    pub taken_at: SystemTime,
    /// The disk space of the segments, their indexes, the journal and the checkpoints. It errs on the high side. A
    /// read-only log counts segments as of the last checkpoint.
    pub disk_bytes: u64,
    /// The free space on the log's file system, if that can be told.
    pub free_disk_bytes: Option<u64>,
    /// The transactions that are open. A read-only log counts those that have appended.
    pub open_transactions: u64,
    /// Every partition, by topic and then in order.
    pub partitions: Vec<PartitionMetrics>,
    /// Every group that has offsets or members, by name.
    pub groups: Vec<GroupMetrics>,
}

/// The size and offsets of one partition.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PartitionMetrics {
    /// The topic's name.
    pub topic: String,
    /// The partition.
    pub partition: u32,
    /// Where it starts and ends.
    pub offsets: Offsets,
    /// The size of its records, in segments and in memory.
    pub bytes: u64,
    /// Its segment files.
    pub segments: u64,
}

impl PartitionMetrics {
    /// The offsets that an open transaction keeps from committed readers.
    pub fn held_back(&self) -> u64 {
        self.offsets.high_watermark - self.offsets.stable
    }
}

/// The members and lag of one group.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GroupMetrics {
    /// Its name.
    pub name: String,
    /// How many members it has.
    pub members: u64,
    /// How many assignments have been made since it last had none.
    pub generation: u64,
    /// Every partition of the topics that it has offsets in or subscribes to.
    pub lag: Vec<PartitionLag>,
}

/// How far a group is behind in one partition.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PartitionLag {
    /// The topic's name.
    pub topic: String,
    /// The partition.
    pub partition: u32,
    /// The next offset that the group will read.
    pub committed: Option<u64>,
    /// The offsets from there to the stable offset. Markers and aborted records count, since no record is read to
    /// tell; [`Log::describe_group`] does read one.
    pub lag: u64,
}

impl Log {
    /// A snapshot of the log's counters, sizes and lag. Its cost follows the number of partitions and group offsets.
    /// In the writer it waits for no sync, so it answers while the disk is stalled and after the log has stopped, and
    /// a group's offset in it may not be durable yet. It fails once the log is closed.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # let log = skidway::Log::open(dir.path(), Default::default())?;
    /// log.ensure_topic("orders", Default::default())?.append(skidway::Record::new("created"))?;
    ///
    /// let metrics = log.metrics()?;
    /// assert!(metrics.to_prometheus().contains("skidway_records_total 1\n"));
    /// assert_eq!(metrics.writer.map(|writer| writer.records), Some(1));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn metrics(&self) -> Result<Metrics> {
        let engine = self.engine();
        let (census, (writer, rosters)) = (engine.census()?, engine.writers_view()?);
        let (mut partitions, mut by_topic) = (Vec::new(), Map::<_, Vec<_>>::default());
        for partition in &census.partitions {
            if partition.id.index == PartitionId::REMEMBERED_IDS || names::is_hidden(&partition.topic) {
                continue;
            }
            // Its topic may have been deleted since.
            let Ok(status) = partition.status(&engine.store) else { continue };
            by_topic.entry(partition.id.topic).or_default().push((partitions.len(), partition.id));
            partitions.push(PartitionMetrics {
                topic: partition.topic.to_string(),
                partition: partition.id.index,
                offsets: status.offsets,
                bytes: status.bytes,
                segments: status.segments as u64,
            });
        }
        let mut groups = BTreeMap::<_, (Vec<_>, Roster)>::new();
        census.groups.into_iter().for_each(|(name, offsets)| groups.entry(name).or_default().0 = offsets);
        for roster in rosters {
            let name = roster.group.clone();
            groups.entry(name).or_default().1 = roster;
        }
        let groups = groups.into_iter().map(|(name, (offsets, roster))| GroupMetrics {
            name,
            members: roster.members.len() as u64,
            generation: roster.generation,
            lag: lag_of(&offsets, &roster, &by_topic, &partitions),
        });
        let segment_bytes: u64 = census.partitions.iter().map(|partition| partition.footprint()).sum();
        Ok(Metrics {
            writer,
            taken_at: SystemTime::UNIX_EPOCH + Duration::from_millis(engine.host.wall_ms().max(0) as u64),
            disk_bytes: segment_bytes + engine.fixed_disk_bytes(),
            free_disk_bytes: engine.store.free_disk_bytes(),
            open_transactions: census.open_transactions as u64,
            groups: groups.collect(),
            partitions,
        })
    }
}

/// `by_topic` has each topic's partitions, with their places in `partitions`.
fn lag_of(
    offsets: &[StoredOffset],
    roster: &Roster,
    by_topic: &Map<TopicId, Vec<(usize, PartitionId)>>,
    partitions: &[PartitionMetrics],
) -> Vec<PartitionLag> {
    let committed: Map<_, _> = offsets.iter().map(|stored| (stored.partition, stored.offset)).collect();
    let topics: BTreeSet<_> = committed.keys().map(|id| &id.topic).chain(&roster.topics).collect();
    let places: BTreeSet<_> = topics.into_iter().filter_map(|topic| by_topic.get(topic)).flatten().collect();
    let lag = |(place, id): &(usize, PartitionId)| {
        let (PartitionMetrics { topic, offsets, .. }, committed) = (&partitions[*place], committed.get(id).copied());
        let lag = offsets.stable.saturating_sub(committed.unwrap_or(0).max(offsets.start));
        PartitionLag { topic: topic.clone(), partition: id.index, committed, lag }
    };
    places.into_iter().map(lag).collect()
}
