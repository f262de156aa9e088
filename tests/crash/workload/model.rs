//! What a log should hold, in the plainest terms: no journal, no files and no durability.

use super::{jobs::Jobs, later::Later, payload::Payload};
use skidway::{Compression, Position};
use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

pub type Name = &'static str;

pub const GROUPS: [Name; 2] = ["billing", "shipping"];

/// What a call should answer, or the name of the error that should refuse it. A refusal may leave the model half
/// changed, so calls are tried on a copy.
pub type Prediction<T> = Result<T, &'static str>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Model {
    pub topics: BTreeMap<Name, Topic>,
    pub producers: BTreeMap<Name, Producer>,
    pub transactions: BTreeMap<u64, Transaction>,
    pub later: Later,
    pub jobs: Jobs,
}

/// Tells a topic from a later one of the same name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TopicKey {
    pub name: Name,
    pub incarnation: u32,
    pub has_key_index: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Settings {
    pub partitions: u32,
    pub segment_bytes: u64,
    pub dedup_window: u64,
    pub compression: Compression,
    pub upkeep: Upkeep,
}

/// The settings under which the log removes records by itself.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Upkeep {
    pub retention_bytes: Option<u64>,
    pub retention_age: Option<Duration>,
    pub compact: bool,
    pub compaction_deadline: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Topic {
    pub key: TopicKey,
    pub settings: Settings,
    /// Indexed by partition, then offset.
    pub partitions: Vec<Vec<Slot>>,
    /// The least that each partition's start can be.
    pub starts: Vec<u64>,
    /// Whether it has ever had a retention, or compaction. The log chooses when they act, so the model says only what
    /// they may remove.
    pub may_expire: bool,
    pub may_compact: bool,
    /// By group and partition. They are the topic's, so they go when it does.
    pub offsets: BTreeMap<(Name, u32), u64>,
    /// Oldest first.
    ids: VecDeque<(u8, Position)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Slot {
    Committed(Payload),
    Open(Payload, u64),
    Aborted(Payload),
    Marker,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Producer {
    /// The least that it can be, until the log has said what it is.
    pub epoch: u64,
    pub progress: Progress,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Progress {
    pub sequence: Option<u64>,
    pub cursor: Option<Vec<u8>>,
}

/// One holder of a producer's name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Holder {
    pub name: Name,
    pub epoch: u64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Transaction {
    pub holder: Option<Holder>,
    pub is_short_lived: bool,
    /// Oldest first.
    held_ids: Vec<(TopicKey, u8, Position)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Append {
    pub topic: TopicKey,
    pub partition: u32,
    pub payload: Payload,
    pub id: Option<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Commit,
    Abort,
}

impl Topic {
    pub fn reconfigure(&mut self, settings: Settings) {
        self.settings = settings;
        self.partitions.resize(settings.partitions as usize, Vec::new());
        self.starts.resize(settings.partitions as usize, 0);
        self.may_expire |= settings.upkeep.retention_bytes.is_some() || settings.upkeep.retention_age.is_some();
        self.may_compact |= settings.upkeep.compact;
        self.forget_old_ids();
    }

    pub fn stable(&self, partition: u32) -> u64 {
        let slots = &self.partitions[partition as usize];
        slots.iter().position(|slot| matches!(slot, Slot::Open(..))).unwrap_or(slots.len()) as u64
    }

    pub fn delete_before(&mut self, partition: u32, offset: u64) -> Prediction<()> {
        if offset > self.partitions[partition as usize].len() as u64 {
            return Err("OffsetOutOfRange");
        } else if offset > self.stable(partition) {
            return Err("HeldByTransaction");
        }
        self.starts[partition as usize] = self.starts[partition as usize].max(offset);
        Ok(())
    }

    /// Whether the record at `offset` is stable, and either aborted or followed by a stable commit of its key.
    pub fn is_obsolete(&self, partition: u32, offset: u64) -> bool {
        let stable = &self.partitions[partition as usize][..self.stable(partition) as usize];
        match stable.get(offset as usize..) {
            Some([Slot::Aborted(_), ..]) => true,
            Some([Slot::Committed(payload), later @ ..]) => {
                later.iter().any(|slot| matches!(slot, Slot::Committed(other) if other.key() == payload.key()))
            }
            _ => false,
        }
    }

    fn remember(&mut self, id: u8, position: Position) {
        self.ids.push_back((id, position));
        self.forget_old_ids();
    }

    fn forget_old_ids(&mut self) {
        self.ids.drain(..self.ids.len().saturating_sub(self.settings.dedup_window as usize));
    }
}

impl Model {
    pub fn create_topic(&mut self, key: TopicKey, settings: Settings) -> Prediction<()> {
        let (partitions, starts, offsets, ids, may_expire, may_compact) = Default::default();
        let mut topic = Topic { key, settings, partitions, starts, may_expire, may_compact, offsets, ids };
        topic.reconfigure(settings);
        self.topics.insert(key.name, topic).map_or(Ok(()), |_| Err("TopicExists"))
    }

    pub fn topic(&mut self, key: TopicKey) -> Prediction<&mut Topic> {
        self.topics.get_mut(key.name).filter(|topic| topic.key == key).ok_or("TopicDeleted")
    }

    pub fn delete_topic(&mut self, name: Name) -> Prediction<()> {
        if self.later.holds(name) {
            Err("HeldByPrepared")
        } else {
            self.topics.remove(name).map(drop).ok_or("UnknownTopic")
        }
    }

    /// One atomic write. Its ids are looked up in the state before it.
    pub fn append(&mut self, appends: &[Append], within: Option<u64>) -> Prediction<Vec<Position>> {
        let repeats = appends.iter().map(|append| self.find_id(append, within)).collect::<Prediction<Vec<_>>>()?;
        let mut positions = Vec::new();
        for (append, repeat) in appends.iter().zip(repeats) {
            let has_same_id =
                |other: &Append| append.id.is_some() && (other.topic, other.id) == (append.topic, append.id);
            let earlier = appends.iter().zip(&positions).find(|(other, _)| has_same_id(other)).map(|(_, at)| *at);
            positions.push(repeat.or(earlier).map_or_else(|| self.store(append, within), Ok)?);
        }
        Ok(positions)
    }

    fn find_id(&mut self, append: &Append, within: Option<u64>) -> Prediction<Option<Position>> {
        let stored = self.topic(append.topic)?.ids.iter().find(|(id, _)| Some(*id) == append.id).map(|(_, at)| *at);
        for (&holder, transaction) in &self.transactions {
            let held = transaction.held_ids.iter().find(|held| (held.0, Some(held.1)) == (append.topic, append.id));
            if let Some(&(_, _, position)) = held {
                return if Some(holder) == within { Ok(Some(position)) } else { Err("IdInFlight") };
            }
        }
        Ok(stored)
    }

    fn store(&mut self, append: &Append, within: Option<u64>) -> Prediction<Position> {
        let topic = self.topic(append.topic)?;
        let (window, slots) = (topic.settings.dedup_window, &mut topic.partitions[append.partition as usize]);
        let position = Position { partition: append.partition, offset: slots.len() as u64 };
        slots.push(within.map_or(Slot::Committed(append.payload), |id| Slot::Open(append.payload, id)));
        match (append.id, within) {
            (None, _) => {}
            (Some(id), None) => topic.remember(id, position),
            (Some(id), Some(transaction)) => {
                let held = &mut self.transactions.get_mut(&transaction).expect("it is open").held_ids;
                held.push((append.topic, id, position));
                let count = held.iter().filter(|held| held.0 == append.topic).count();
                let mut excess = 0..count.saturating_sub(window as usize);
                held.retain(|held| held.0 != append.topic || excess.next().is_none());
            }
        }
        Ok(position)
    }

    pub fn begin(&mut self, id: u64, holder: Option<Holder>, is_short_lived: bool) {
        self.transactions.insert(id, Transaction { holder, is_short_lived, held_ids: Vec::new() });
    }

    pub fn end_transaction(&mut self, id: u64, outcome: Outcome) {
        let Some(transaction) = self.transactions.remove(&id) else { return };
        for slots in self.topics.values_mut().flat_map(|topic| &mut topic.partitions) {
            let mut has_joined = false;
            for slot in slots.iter_mut() {
                if let Slot::Open(payload, owner) = *slot
                    && owner == id
                {
                    *slot = if outcome == Outcome::Commit { Slot::Committed(payload) } else { Slot::Aborted(payload) };
                    has_joined = true;
                }
            }
            slots.extend(has_joined.then_some(Slot::Marker));
        }
        for (topic, id, position) in transaction.held_ids.into_iter().filter(|_| outcome == Outcome::Commit) {
            self.topic(topic).expect("a transaction commits only if its topics exist").remember(id, position);
        }
    }

    pub fn abort_where(&mut self, is_doomed: impl Fn(&Transaction) -> bool) {
        let doomed: Vec<_> = self.transactions.iter().filter(|(_, open)| is_doomed(open)).map(|(&id, _)| id).collect();
        doomed.into_iter().for_each(|id| self.end_transaction(id, Outcome::Abort));
    }

    pub fn fence(&mut self, name: Name) {
        self.abort_where(|transaction| transaction.holder.is_some_and(|holder| holder.name == name));
    }

    pub fn producer(&mut self, holder: Holder) -> Prediction<&mut Producer> {
        self.producers.get_mut(holder.name).filter(|producer| producer.epoch == holder.epoch).ok_or("Fenced")
    }

    /// Stores what a write says of its producer. Gives `false` if the write is a repeat.
    pub fn advance(&mut self, holder: Option<Holder>, given: &Progress) -> Prediction<bool> {
        let Some(holder) = holder else { return Ok(true) };
        let stored = &mut self.producer(holder)?.progress;
        match stored.sequence.zip(given.sequence) {
            Some((last, given)) if given <= last => return Ok(false),
            Some((last, given)) if given > last + 1 => return Err("SequenceGap"),
            _ => {}
        }
        stored.sequence = given.sequence.or(stored.sequence);
        stored.cursor = given.cursor.clone().or(stored.cursor.take());
        Ok(true)
    }

    pub fn delete_group(&mut self, group: Name) -> Prediction<()> {
        let is_known = self.topics.values().any(|topic| topic.offsets.keys().any(|key| key.0 == group));
        self.topics.values_mut().for_each(|topic| topic.offsets.retain(|key, _| key.0 != group));
        if is_known { Ok(()) } else { Err("UnknownGroup") }
    }

    /// What opening the log makes of this state.
    pub fn recovered(&self) -> Self {
        let mut recovered = self.clone();
        recovered.abort_where(|_| true);
        recovered
    }
}
