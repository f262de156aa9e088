//! Named producers: epochs that fence, and sequence numbers that make a write safe to repeat.

use super::{Engine, Patience, State, Verdict};
use crate::{
    Error, Result,
    format::{
        checkpoint::StoredProducer,
        entry::{EntryBuilder, Op},
    },
    journal::Reserve,
    names,
};
use std::sync::Arc;

/// Every checkpoint holds every cursor, so they are small.
const MAX_CURSOR_BYTES: usize = 1024;

/// A producer's name, and what is stored under it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ProducerInfo {
    /// The name.
    pub name: String,
    /// Rises each time the name is taken.
    pub epoch: u64,
    /// The sequence number of its last write that had one.
    pub last_sequence: Option<u64>,
    /// The cursor of its last write that had one.
    pub cursor: Option<Vec<u8>>,
}

/// One holder of a name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ProducerName {
    pub name: Arc<str>,
    pub epoch: u64,
}

impl ProducerName {
    pub(super) fn fenced(&self) -> Error {
        Error::Fenced { producer: self.name.to_string(), epoch: self.epoch }
    }
}

/// What a write says of the producer that makes it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Progress {
    pub producer: Option<ProducerName>,
    pub sequence: Option<u64>,
    pub cursor: Option<Vec<u8>>,
}

impl Progress {
    /// Adds to `entry` what is to be stored under the producer's name.
    pub fn record_in(&self, entry: &mut EntryBuilder) -> Result<()> {
        if self.sequence.is_none() && self.cursor.is_none() {
            return Ok(());
        } else if self.cursor.as_ref().is_some_and(|cursor| cursor.len() > MAX_CURSOR_BYTES) {
            return Err(Error::LimitReached { setting: "the limit on a cursor's bytes", limit: MAX_CURSOR_BYTES });
        }
        let producer = &self.producer.as_ref().ok_or(Error::NeedsProducer)?.name;
        entry.push(&Op::Progress { producer, sequence: self.sequence, cursor: self.cursor.as_deref() });
        Ok(())
    }

    /// Whether the write is new, a repeat, or refused.
    #[inline]
    pub fn check(&self, state: &State) -> Result<Verdict> {
        let Some(producer) = &self.producer else { return Ok(Verdict::Store) };
        match (state.producer(producer)?.last_sequence, self.sequence) {
            (Some(last), Some(given)) if given <= last => Ok(Verdict::Skip),
            (Some(last), Some(given)) if given > last + 1 => {
                Err(Error::SequenceGap { producer: producer.name.to_string(), expected: last + 1, given })
            }
            _ => Ok(Verdict::Store),
        }
    }
}

impl State {
    /// Fails if `producer` no longer holds its name.
    pub(super) fn producer(&self, producer: &ProducerName) -> Result<&StoredProducer> {
        self.producers
            .get(&producer.name)
            .filter(|stored| stored.epoch == producer.epoch)
            .ok_or_else(|| producer.fenced())
    }
}

impl Engine {
    pub fn take_producer(&self, name: &str) -> Result<ProducerName> {
        names::check_text("producer name", name)?;
        let mut entry = EntryBuilder::of(&Op::TakeProducer(name));
        let turn = self.turn(entry.len(), Reserve::Use, Patience::Wait)?;
        let (producers, limit) = (&turn.state().producers, self.config.max_producers);
        if producers.len() >= limit && !producers.contains_key(name) {
            return Err(turn.refuse(Error::LimitReached { setting: "max_producers", limit }));
        }
        let mut epoch = 0;
        let ticket = turn.commit_and(&mut entry, &mut |_| {}, |state| epoch = state.last_epoch)?;
        self.journal.wait_published(self.abort_fenced(name, epoch).max(ticket))?;
        Ok(ProducerName { name: name.into(), epoch })
    }

    pub fn remove_producer(&self, name: &str) -> Result<()> {
        let mut last_epoch = 0;
        self.control(&Op::RemoveProducer(name), |state| {
            last_epoch = state.last_epoch;
            state.producers.get(name).map(drop).ok_or_else(|| Error::UnknownProducer { producer: name.to_owned() })
        })?;
        self.journal.wait_published(self.abort_fenced(name, last_epoch + 1))
    }

    pub fn describe_producer(&self, producer: &ProducerName) -> Result<ProducerInfo> {
        self.inspect(|state| Ok(describe(&producer.name, state.producer(producer)?)))
    }

    /// By name.
    pub fn producers(&self) -> Result<Vec<ProducerInfo>> {
        self.inspect(|state| Ok(state.producers.iter().map(|(name, stored)| describe(name, stored)).collect()))
    }
}

fn describe(name: &str, stored: &StoredProducer) -> ProducerInfo {
    let StoredProducer { epoch, last_sequence, cursor } = stored.clone();
    ProducerInfo { name: name.to_owned(), epoch, last_sequence, cursor }
}
