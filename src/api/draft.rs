//! What a batch and a transaction have in common: the entry that commits them, and what must hold when it does.

use super::{Log, Topic};
use crate::{
    Error, Result,
    engine::{ProducerName, Progress, SharedTopic, State, Verdict},
    format::{Map, TopicId, entry::EntryBuilder},
    ticket::Ticket,
};
use std::{any::Any, sync::Arc};

/// Up to this many topics are found by looking at each.
const FEW_TOPICS: usize = 8;

/// Something that must hold for a draft to commit, and may be stored with it.
pub(crate) trait Condition: Any + Send + Sync {
    fn record_in(&self, _entry: &mut EntryBuilder) {}

    /// Does what it can of the check beforehand, outside the order's lock.
    fn prepare(&mut self) -> Result<()> {
        Ok(())
    }

    /// Runs under the order's lock.
    fn check(&self, state: &State) -> Result<()>;

    /// The draft is ordered. If it never is, the condition is dropped without this.
    fn stored(&mut self) {}
}

pub(crate) struct Draft {
    pub log: Log,
    pub entry: EntryBuilder,
    /// Every topic that it depends on.
    pub topics: Vec<Arc<SharedTopic>>,
    later_topics: Map<TopicId, ()>,
    pub progress: Progress,
    pub conditions: Vec<Box<dyn Condition>>,
    /// The first refusal. One spoils the whole, so that a caller who ignores it cannot commit a part.
    refusal: Option<Error>,
}

impl Draft {
    pub fn new(log: Log, producer: Option<ProducerName>, capacity: usize) -> Self {
        let (entry, progress) = (EntryBuilder::with_capacity(capacity), Progress { producer, ..Progress::default() });
        Self {
            log,
            entry,
            topics: Vec::new(),
            later_topics: Map::default(),
            progress,
            conditions: Vec::new(),
            refusal: None,
        }
    }

    /// Does a step that involves `topic`. See [`attempt`](Self::attempt).
    #[inline]
    pub fn step<T>(&mut self, topic: &Topic, step: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.attempt(|draft| draft.depend_on(topic).and_then(|()| step(draft)))
    }

    /// Does a step, unless the draft is spoiled. A failure spoils it.
    #[inline]
    pub fn attempt<T>(&mut self, step: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.check_unspoiled()?;
        step(self).inspect_err(|refusal| {
            self.refusal = Some(refusal.clone());
            self.conditions.clear();
        })
    }

    /// Has `order` order the draft's entry under its conditions. Gives the ticket, and whether it was stored.
    pub fn commit(
        &mut self,
        order: impl FnOnce(
            &mut EntryBuilder,
            &[Arc<SharedTopic>],
            &mut dyn FnMut(&State) -> Result<Verdict>,
        ) -> Result<Ticket>,
    ) -> Result<(Ticket, Verdict)> {
        self.check_unspoiled()?;
        self.conditions.iter_mut().try_for_each(|condition| condition.prepare())?;
        self.progress.record_in(&mut self.entry)?;
        self.conditions.iter().for_each(|condition| condition.record_in(&mut self.entry));
        let mut verdict = Verdict::Store;
        let ticket = order(&mut self.entry, &self.topics, &mut |state| {
            verdict = self.progress.check(state)?;
            if verdict == Verdict::Store {
                self.conditions.iter().try_for_each(|condition| condition.check(state))?;
            }
            Ok(verdict)
        })?;
        if verdict == Verdict::Store {
            self.conditions.iter_mut().for_each(|condition| condition.stored());
        }
        Ok((ticket, verdict))
    }

    #[inline]
    fn check_unspoiled(&self) -> Result<()> {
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
