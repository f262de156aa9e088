//! Appending records that were encoded long ago to topics that may have changed since.

use crate::{
    Position, Result,
    engine::{Engine, IdStanding, Patience, SharedTopic, Write},
    format::{
        Map, PartitionId, TopicId,
        entry::{EntryBuilder, RecordOp},
        murmur2,
        wire::Cursor,
    },
    ticket::Ticket,
};
use std::sync::Arc;

/// An entry that keeps a promise, with the topics that it appends to.
pub(super) struct Destinations {
    pub entry: EntryBuilder,
    topics: Vec<Arc<SharedTopic>>,
    /// Each topic's place in `topics`, unless it is deleted.
    places: Map<TopicId, Option<usize>>,
    has_ids: bool,
    made_at: u64,
}

pub(super) fn key_of(body: &[u8]) -> Option<&[u8]> {
    Cursor::new(body).nullable().ok().flatten()
}

impl Destinations {
    pub fn new(engine: &Engine) -> Self {
        Self {
            entry: EntryBuilder::with_capacity(0),
            topics: Vec::new(),
            places: Map::default(),
            has_ids: false,
            made_at: engine.topic_changes(),
        }
    }

    /// `None` if it is deleted.
    #[inline]
    pub fn topic(&mut self, engine: &Engine, id: TopicId) -> Option<&SharedTopic> {
        let place = *self.places.entry(id).or_insert_with(|| {
            self.topics.push(engine.journal.lock().state.shared_topic(id)?.clone());
            Some(self.topics.len() - 1)
        });
        Some(&self.topics[place?])
    }

    /// Adds a record for `chosen`, or for its key's partition if it `follows_key` or the topic's key index needs it
    /// there. Gives `None` if the topic is deleted.
    #[inline]
    pub fn append(
        &mut self,
        engine: &Engine,
        chosen: PartitionId,
        follows_key: bool,
        mut record: RecordOp,
    ) -> Option<()> {
        let topic = self.topic(engine, chosen.topic)?;
        let partitions = topic.partition_count();
        let index = match key_of(record.body) {
            Some(key) if partitions > 1 && (follows_key || topic.has_key_index()) => {
                murmur2::partition_for(key, partitions)
            }
            // A repair may have lost the entry that added the partition.
            _ => chosen.index.min(partitions - 1),
        };
        // A topic that no longer remembers ids has no repeats to leave out.
        record.id = record.id.filter(|id| engine.id_standing(chosen.topic, id) != IdStanding::NoWindow);
        self.has_ids |= record.id.is_some();
        self.entry.push_record(PartitionId { index, ..chosen }, record);
        Some(())
    }

    /// Orders the entry. One that is not `bulky` may use the room that a full disk leaves for decisions.
    pub fn write(
        &mut self,
        engine: &Engine,
        bulky: bool,
        patience: Patience,
        placed: &mut impl FnMut(Position),
    ) -> Result<Ticket> {
        let Self { entry, topics, has_ids, made_at, .. } = self;
        let write =
            Write { entry, topics, has_records: bulky, has_ids: *has_ids, within: None, patience, made_at: *made_at };
        engine.write_promised(write, placed)
    }
}
