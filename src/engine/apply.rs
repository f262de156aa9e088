//! What each operation does to the state. Live writes and replay both come through here, so they cannot disagree.

use super::{
    Position,
    state::{State, TopicState},
};
use crate::{
    format::{
        DecodeError, Decoded, PartitionId, TopicId, TransactionId,
        batch::{Kind, Outcome},
        checkpoint::StoredTopic,
        entry::{Entry, Op, RecordOps},
        settings::{TopicConfig, TopicSettings},
    },
    partition::Change,
    sys::sync::Ordering,
};
use std::sync::Arc;

/// Entries are checked before they are ordered, so only a journal that was tampered with gives this.
const UNKNOWN: DecodeError = DecodeError::Malformed("an entry for a topic, partition or producer that does not exist");

impl State {
    /// Tells `placed` the position of each record, in order.
    #[inline]
    pub(super) fn apply(
        &mut self,
        entry: Entry,
        change: &mut Change,
        placed: &mut impl FnMut(Position),
    ) -> Decoded<()> {
        self.activity.counted.writes += 1;
        self.activity.counted.written_bytes += entry.bytes.len() as u64;
        let (mut ops, mut within) = (entry.ops(), None);
        while let Some(op) = ops.next()? {
            match op {
                Op::Append(partition, records) => self.append(partition, within, records, change, placed)?,
                Op::Within(transaction) => within = Some(transaction),
                control => self.apply_control(control, change)?,
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn append(
        &mut self,
        id: PartitionId,
        within: Option<TransactionId>,
        records: RecordOps,
        change: &mut Change,
        placed: &mut impl FnMut(Position),
    ) -> Decoded<()> {
        let topic = self.topics.get_mut(&id.topic).ok_or(UNKNOWN)?;
        let mut partition = change.of(topic.partitions.get(id.index as usize).ok_or(UNKNOWN)?);
        let kind = match within {
            None => Kind::Plain,
            Some(transaction) => Kind::Transactional(self.transactions.join(transaction, id, &mut partition)),
        };
        let (mut ids, counts_as) = (Vec::new(), u64::from(!topic.shared.is_hidden));
        for record in records {
            let record = record?;
            let position =
                Position { partition: id.index, offset: partition.push(kind, record.timestamp, record.body) };
            placed(position);
            self.activity.counted.records += counts_as;
            // A transaction's ids are remembered by the entry that commits it.
            if let (Some(id), None) = (record.id, within) {
                ids.push((id, position));
            }
        }
        partition.finish();
        ids.into_iter().for_each(|(id, position)| topic.remember_id(id, position, change));
        Ok(())
    }

    fn apply_control(&mut self, op: Op, change: &mut Change) -> Decoded<()> {
        match op {
            Op::Append(..) | Op::Within(_) => unreachable!("applied by the caller"),
            Op::CreateTopic { name, config } => {
                let (id, settings) = (self.next_topic, TopicSettings::new(&config));
                self.next_topic.0 += 1;
                self.add_topic(StoredTopic {
                    id,
                    name: name.into(),
                    settings,
                    partitions: Vec::new(),
                    remembered_ids: None,
                    earlier_ends: Vec::new(),
                });
            }
            Op::AlterTopic { topic, config } => self.alter_topic(topic, &config, change)?,
            Op::DeleteTopic(topic) => self.delete_topic(topic, change)?,
            Op::ReserveTopics(count) => self.next_topic.0 += u64::from(count),
            Op::AdoptTopics(topics) => topics.into_iter().try_for_each(|topic| self.adopt_topic(topic, change))?,
            Op::DeleteBefore { partition, offset } => {
                change.of(self.partition(partition).ok_or(UNKNOWN)?).delete_before(offset)
            }
            Op::EndTransaction(transaction, outcome) => self.end_transaction(transaction, outcome, change),
            Op::TakeProducer(name) => {
                self.last_epoch += 1;
                self.producers.entry(name.into()).or_default().epoch = self.last_epoch;
            }
            Op::RemoveProducer(name) => _ = self.producers.remove(name),
            Op::Progress { producer, sequence, cursor } => {
                let producer = self.producers.get_mut(producer).ok_or(UNKNOWN)?;
                producer.last_sequence = sequence.or(producer.last_sequence);
                producer.cursor = cursor.map(Vec::from).or(producer.cursor.take());
            }
            Op::CommitOffsets { group, offsets } => {
                let mut topics = offsets.iter().filter_map(|stored| self.topics.get(&stored.partition.topic));
                if topics.any(|topic| !topic.settings.delete_when_committed_by().is_empty()) {
                    change.store.retention_alarm.ring();
                }
                self.offsets.commit(group, offsets);
            }
            Op::DeleteGroup(group) => self.offsets.delete_group(group),
            Op::RememberId { partition, offset, id } => {
                let position = Position { partition: partition.index, offset };
                self.topic_mut(partition.topic)?.remember_id(id, position, change);
            }
        }
        Ok(())
    }

    fn topic_mut(&mut self, id: TopicId) -> Decoded<&mut TopicState> {
        self.topics.get_mut(&id).ok_or(UNKNOWN)
    }

    fn adopt_topic(&mut self, stored: StoredTopic, change: &mut Change) -> Decoded<()> {
        let id = stored.id;
        if id >= self.next_topic || self.topics.contains_key(&id) {
            return Err(UNKNOWN);
        }
        self.add_topic(stored);
        change.store.footprint.add(self.topic_mut(id)?.all_partitions().map(|partition| partition.footprint()).sum());
        Ok(())
    }

    fn alter_topic(&mut self, id: TopicId, config: &TopicConfig, change: &mut Change) -> Decoded<()> {
        let topic = self.topic_mut(id)?;
        let settings = topic.settings.changed(config);
        let added = settings.partitions().checked_sub(topic.settings.partitions()).ok_or(UNKNOWN)?;
        let moves_keys = settings.key_index() && (added > 0 || !topic.settings.key_index());
        change.store.ask_for_upkeep(&settings);
        topic.settings = Arc::new(settings);
        topic.partitions.iter().for_each(|partition| change.of(partition).reconfigure(topic.settings.clone()));
        topic.add_partitions(Vec::new(), None);
        topic.trim_window(change);
        let shared = topic.shared.clone();
        self.partition_count += if shared.is_hidden { 0 } else { added as usize };
        let changes = self.topic_watchers.note_change(&mut change.wakers);
        if moves_keys {
            shared.keys_moved_at.store(changes, Ordering::Relaxed);
        }
        Ok(())
    }

    fn delete_topic(&mut self, id: TopicId, change: &mut Change) -> Decoded<()> {
        let topic = self.topics.remove(&id).ok_or(UNKNOWN)?;
        self.names.remove(&topic.shared.name);
        self.partition_count -= if topic.shared.is_hidden { 0 } else { topic.partitions.len() };
        topic.shared.mark_deleted();
        topic.all_partitions().for_each(|partition| change.of(partition).delete());
        self.deleted.push(topic);
        self.offsets.delete_topic(id);
        self.topic_watchers.note_change(&mut change.wakers);
        Ok(())
    }

    pub(super) fn end_transaction(&mut self, id: TransactionId, outcome: Outcome, change: &mut Change) {
        let Some(transaction) = self.transactions.remove(id) else { return };
        for partition in transaction.partitions.iter().filter_map(|&partition| self.partition(partition)) {
            change.of(partition).end_transaction(id, outcome);
        }
        if let Some(began) = transaction.began() {
            self.activity.transaction_ended(outcome, change.store.now() - began);
        }
        transaction.ids.release(&mut self.topics);
    }
}
