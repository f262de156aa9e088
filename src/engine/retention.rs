//! Moving partitions' starts: on request, by a topic's limits, and to keep the directory within its cap.
//!
//! A start is moved by an entry, and a segment's files are removed only once that entry is synced.

use super::{Engine, Job, Patience, State, space::RETRY_AFTER};
use crate::{
    Error, Result,
    format::{
        entry::{EntryBuilder, Op},
        settings::TopicSettings,
    },
    journal::Reserve,
    names,
    partition::Partition,
};
use std::{cmp::Reverse, collections::BinaryHeap, sync::Arc, time::Duration};

/// Starts share an entry up to this many, which takes less than the journal's reserve.
const STARTS_PER_ENTRY: usize = 64;
const BYTES_PER_START: usize = 26;
/// How often a partition is looked at while a transaction keeps it from expiring.
const HELD_BACK_RETRY: Duration = Duration::from_secs(1);

impl State {
    /// How far a partition's start may move by itself: not past an open transaction, nor past the groups that its
    /// topic names.
    fn retention_limit(&self, partition: &Partition) -> u64 {
        let Some(topic) = self.topics.get(&partition.id.topic) else { return 0 };
        let committed = |group: &String| self.committed(group, partition.id).map_or(0, |stored| stored.offset);
        topic.settings.delete_when_committed_by().iter().map(committed).fold(partition.provisional_stable(), u64::min)
    }
}

impl Engine {
    pub fn delete_before(&self, partition: &Arc<Partition>, offset: u64) -> Result<()> {
        self.control(&Op::DeleteBefore { partition: partition.id, offset }, |state| {
            let (topic, index) = (|| partition.topic.to_string(), partition.id.index);
            state.partition(partition.id).ok_or_else(|| Error::TopicDeleted { topic: topic() })?;
            let (stable, end) = (partition.provisional_stable(), partition.provisional_end());
            if offset > end {
                Err(Error::OffsetOutOfRange {
                    topic: topic(),
                    partition: index,
                    wanted: offset,
                    earliest: partition.provisional_start(),
                    end,
                })
            } else if offset > stable {
                Err(Error::HeldByTransaction { topic: topic(), partition: index, stable })
            } else {
                Ok(())
            }
        })?;
        // The records are deleted whatever happens to their files, which a later checkpoint would remove.
        match self.remove_passed_segments([partition]) {
            Err(unknown) if unknown.outcome_unknown() => Err(unknown),
            _ => Ok(()),
        }
    }

    /// The partitions of the topics for which `is_chosen`.
    pub(super) fn partitions_where(
        &self,
        is_chosen: impl Fn(&TopicSettings) -> bool,
    ) -> Result<Vec<(Arc<TopicSettings>, Arc<Partition>)>> {
        let order = self.journal.lock();
        order.check_running()?;
        let topics = order.state.all_topics().filter(|topic| is_chosen(&topic.settings));
        Ok(topics
            .flat_map(|topic| topic.partitions.iter().map(|partition| (topic.settings.clone(), partition.clone())))
            .collect())
    }

    pub(super) fn retain_step(&self) -> Result<()> {
        self.paced(Job::Retain, || {
            // This thread also checkpoints, so it must not wait for the room that a checkpoint makes.
            let retained =
                self.apply_retention(Patience::Refuse).and_then(|()| self.drop_oldest_with(0, Patience::Refuse));
            retained.map(drop).inspect_err(|_| self.alarm(Job::Retain).set(self.host.now() + RETRY_AFTER))
        })
    }

    /// Applies every topic's limits, and sets the time to do so again.
    pub(super) fn apply_retention(&self, patience: Patience) -> Result<()> {
        let (partitions, now_ms) = (self.partitions_where(TopicSettings::has_retention)?, self.host.wall_ms());
        let (mut starts, mut next_ms) = (Vec::new(), None);
        for (settings, partition) in &partitions {
            let expiry = partition.expiry(settings, now_ms);
            let is_queue = settings.retention_age().is_none() && settings.retention_bytes().is_none();
            let start = if is_queue { partition.provisional_stable() } else { expiry.start };
            if start > partition.provisional_stable() {
                self.alarm(Job::Retain).set(self.host.now() + HELD_BACK_RETRY);
            }
            starts.extend((start > partition.provisional_start()).then_some((partition, start)));
            next_ms = next_ms.into_iter().chain(expiry.next_ms).min();
        }
        self.set_alarm_by_wall_clock(Job::Retain, next_ms);
        self.move_starts(&starts, patience)?;
        self.remove_passed_segments(partitions.iter().map(|(_, partition)| partition))
    }

    /// Drops the oldest segments until `needed` more bytes fit well under the cap. Gives whether that is worth another look.
    pub(super) fn drop_oldest(&self, needed: u64) -> Result<bool> {
        self.drop_oldest_with(needed, Patience::Wait)
    }

    fn drop_oldest_with(&self, needed: u64, patience: Patience) -> Result<bool> {
        let dropping = &self.maintenance.dropping;
        let Some(_alone) = (if patience == Patience::Wait { Some(dropping.lock()) } else { dropping.try_lock() })
        else {
            return Ok(false);
        };
        let (cap, claimed) = (self.cap_on_partitions(), self.disk_bytes_claimed() + needed);
        if !self.config.drops_oldest() || claimed <= cap / 16 * 15 {
            return Ok(true);
        }
        let partitions = self.partitions_where(|_| true)?.into_iter().map(|(_, partition)| partition);
        let partitions: Vec<_> = partitions.filter(|partition| !names::is_hidden(&partition.topic)).collect();
        let order = self.journal.lock();
        let limits: Vec<_> = partitions.iter().map(|partition| order.state.retention_limit(partition)).collect();
        drop(order);

        let candidate = |index: usize, offset| {
            let oldest = partitions[index].oldest_after(offset).filter(|oldest| oldest.end_offset <= limits[index])?;
            Some(Reverse((oldest.last_append_ms, oldest.end_offset, index, oldest.disk_bytes)))
        };
        let mut oldest_first: BinaryHeap<_> = (0..partitions.len()).filter_map(|index| candidate(index, 0)).collect();
        let (mut excess, mut starts) = (claimed - cap / 8 * 7, Vec::new());
        while excess > 0
            && let Some(Reverse((_, end_offset, index, bytes))) = oldest_first.pop()
        {
            excess = excess.saturating_sub(bytes);
            starts.push((&partitions[index], end_offset));
            oldest_first.extend(candidate(index, end_offset));
        }
        if cap / 8 * 7 + excess > cap && needed > 0 {
            // The write would be refused all the same, so nothing is given up for it.
            return Ok(false);
        }
        self.move_starts(&starts, patience)?;
        self.remove_passed_segments(&partitions)?;
        Ok(!starts.is_empty())
    }

    /// Moves each start as far towards the given offset as it may go.
    fn move_starts(&self, starts: &[(&Arc<Partition>, u64)], patience: Patience) -> Result<()> {
        for some in starts.chunks(STARTS_PER_ENTRY) {
            let mut entry = EntryBuilder::with_capacity(some.len() * BYTES_PER_START);
            let turn = self.turn(entry.len() + some.len() * BYTES_PER_START, Reserve::Rescue, patience)?;
            for &(partition, wanted) in some {
                let offset = wanted.min(turn.state().retention_limit(partition));
                if offset > partition.provisional_start() {
                    entry.push(&Op::DeleteBefore { partition: partition.id, offset });
                }
            }
            if !entry.is_empty() {
                turn.commit(&mut entry, &mut |_| {})?;
            }
        }
        Ok(())
    }

    fn remove_passed_segments<'a>(&self, partitions: impl IntoIterator<Item = &'a Arc<Partition>>) -> Result<()> {
        let passed: Vec<_> = partitions
            .into_iter()
            .filter_map(|partition| Some((partition, partition.start_if_past_segments()?)))
            .collect();
        if passed.is_empty() {
            return Ok(());
        }
        self.journal.sync_all()?;
        passed.into_iter().try_for_each(|(partition, start)| {
            // First, because the room for a key index is counted with its segments.
            partition.trim_keys(&self.store);
            self.with_segment_writer(|writer| writer.remove_below(&self.store, partition, start))
        })
    }
}
