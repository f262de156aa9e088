//! Creating, changing and deleting topics.

use super::{Engine, Patience, SharedTopic, State, state::TopicState};
use crate::{
    Error, Result,
    format::{
        entry::{EntryBuilder, Op},
        settings::{TopicConfig, TopicSettings},
    },
    journal::Reserve,
    names,
};
use std::sync::Arc;

impl Engine {
    pub fn topic(&self, name: &str) -> Result<Arc<SharedTopic>> {
        self.inspect(|state| Ok(state.topic_named(name)?.shared.clone()))
    }

    /// By name.
    pub fn topics(&self) -> Result<Vec<Arc<SharedTopic>>> {
        self.inspect(|state| {
            Ok(state.all_topics().filter(|topic| !topic.shared.is_hidden).map(|topic| topic.shared.clone()).collect())
        })
    }

    pub fn identity(&self, topic: &SharedTopic) -> Result<u128> {
        self.inspect(|state| state.topic(topic).map(|_| u128::from(state.salt) << 64 | u128::from(topic.id.0)))
    }

    pub fn settings(&self, topic: &SharedTopic) -> Result<TopicSettings> {
        self.inspect(|state| Ok((*state.topic(topic)?.settings).clone()))
    }

    pub fn ensure_topic(&self, name: &str, config: &TopicConfig) -> Result<Arc<SharedTopic>> {
        config.validate()?;
        loop {
            // Looking first lets a program start on a disk too full to take an entry.
            let existing = self.inspect(|state| {
                let topic = state.topic_named(name)?;
                topic.settings.check_matches(name, config).map(|()| topic.shared.clone())
            });
            let Err(Error::UnknownTopic { .. }) = existing else { return existing };
            match self.create_topic(name, config) {
                Err(Error::TopicExists { .. }) => {}
                created => return created,
            }
        }
    }

    pub fn create_topic(&self, name: &str, config: &TopicConfig) -> Result<Arc<SharedTopic>> {
        names::check_topic(name)?;
        self.add_topic(name, config)
    }

    pub(super) fn add_topic(&self, name: &str, config: &TopicConfig) -> Result<Arc<SharedTopic>> {
        config.validate()?;
        let counted = if names::is_hidden(name) { 0 } else { TopicSettings::new(config).partitions() };
        let mut entry = EntryBuilder::of(&Op::CreateTopic { name, config: config.clone() });
        let turn = self.turn(entry.len(), Reserve::Use, Patience::Wait)?;
        if turn.state().names.contains_key(name) {
            return Err(turn.refuse(Error::TopicExists { topic: name.to_owned() }));
        } else if let Err(refusal) = self.check_room_for(turn.state(), counted) {
            return Err(turn.refuse(refusal));
        }
        let mut created = None;
        let ticket = turn.commit_and(&mut entry, &mut |_| {}, |state| {
            created = state.any_topic_named(name).cloned();
        })?;
        self.journal.wait_published(ticket)?;
        Ok(created.expect("the entry made the topic"))
    }

    pub fn alter_topic(&self, topic: &SharedTopic, config: &TopicConfig) -> Result<()> {
        config.validate()?;
        self.control(&Op::AlterTopic { topic: topic.id, config: config.clone() }, |state| {
            let TopicState { settings, partitions, .. } = state.topic(topic)?;
            let has_records =
                || partitions.iter().any(|partition| partition.provisional_end() > partition.provisional_start());
            if settings.changed(config).key_index() && !settings.key_index() && partitions.len() > 1 && has_records() {
                let reason = format!("the records of {:?} may be in other partitions than their keys'", topic.name);
                return Err(Error::InvalidSetting { setting: "key_index", reason });
            }
            let (had, wanted) = (settings.partitions(), settings.changed(config).partitions());
            let reason = format!("topic {:?} has {had}, and partitions can be added but not removed", topic.name);
            let added = wanted.checked_sub(had).ok_or(Error::InvalidSetting { setting: "partitions", reason })?;
            self.check_room_for(state, if topic.is_hidden { 0 } else { added })
        })?;
        if config.turns_key_index_off() {
            (0..topic.partition_count())
                .flat_map(|index| topic.partition(index))
                .for_each(|partition| partition.discard_keys(&self.store));
        }
        Ok(())
    }

    pub fn delete_topic(&self, name: &str) -> Result<()> {
        self.remove_topic(&*self.topic(name)?)
    }

    /// Hidden or not.
    pub fn remove_topic(&self, topic: &SharedTopic) -> Result<()> {
        self.control(&Op::DeleteTopic(topic.id), |state| state.topic(topic).map(drop))?;
        self.journal.sync_all()?;
        // The topic is deleted whatever happens to its files, which a later checkpoint or open would remove.
        let _ = self.with_checkpointer(|_| self.discard_deleted_topics());
        Ok(())
    }

    pub(super) fn check_room_for(&self, state: &State, partitions: u32) -> Result<()> {
        let limit = self.config.max_partitions;
        let fits = partitions == 0 || state.partition_count + partitions as usize <= limit;
        if fits { Ok(()) } else { Err(Error::LimitReached { setting: "max_partitions", limit }) }
    }
}
