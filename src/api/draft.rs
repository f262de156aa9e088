//! What a batch and a transaction have in common: the entry that commits them, and what must hold when it does.

use super::{Log, Topic};
use crate::{
    Error, Result,
    engine::{ProducerName, Progress, SharedTopic},
    format::{Map, TopicId, entry::EntryBuilder},
};
use std::sync::Arc;

/// Up to this many topics are found by looking at each.
const FEW_TOPICS: usize = 8;

pub(crate) struct Draft {
    pub log: Log,
    pub entry: EntryBuilder,
    /// Every topic that it depends on.
    pub topics: Vec<Arc<SharedTopic>>,
    later_topics: Map<TopicId, ()>,
    pub progress: Progress,
    /// The first refusal. One spoils the whole, so that a caller who ignores it cannot commit a part.
    refusal: Option<Error>,
}

impl Draft {
    pub fn new(log: Log, producer: Option<ProducerName>, capacity: usize) -> Self {
        let (entry, progress) = (EntryBuilder::with_capacity(capacity), Progress { producer, ..Progress::default() });
        Self { log, entry, topics: Vec::new(), later_topics: Map::default(), progress, refusal: None }
    }

    /// Does a step that involves `topic`, unless the draft is spoiled. A failure spoils it.
    #[inline]
    pub fn step<T>(&mut self, topic: &Topic, step: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.check_unspoiled()?;
        let stepped = self.depend_on(topic).and_then(|()| step(self));
        stepped.inspect_err(|refusal| self.refusal = Some(refusal.clone()))
    }

    #[inline]
    pub fn check_unspoiled(&self) -> Result<()> {
        self.refusal.as_ref().map_or(Ok(()), |cause| Err(Error::Spoiled { cause: cause.clone().into() }))
    }

    #[inline]
    fn depend_on(&mut self, topic: &Topic) -> Result<()> {
        if self.topics.iter().take(FEW_TOPICS).any(|known| Arc::ptr_eq(known, &topic.shared)) {
            return Ok(());
        }
        self.log.check_owns(topic)?;
        if self.topics.len() < FEW_TOPICS || self.later_topics.insert(topic.shared.id, ()).is_none() {
            self.topics.push(topic.shared.clone());
        }
        Ok(())
    }
}
