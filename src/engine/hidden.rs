//! Hidden topics, in which the layers above keep state that is too large for the checkpoint.
//!
//! One is an ordinary topic whose name no user can give, so it is stored, backed up, verified and repaired as any is.
//! It is left out of lists and counts, takes nothing from `max_partitions`, and is never dropped to make room.

use super::{Engine, SharedTopic, State};
use crate::{Error, Result, format::settings::TopicConfig, names};
use std::sync::Arc;

impl State {
    /// Hidden or not.
    pub fn any_topic_named(&self, name: &str) -> Option<&Arc<SharedTopic>> {
        self.topics.get(self.names.get(name)?).map(|topic| &topic.shared)
    }
}

impl Engine {
    /// Whether nothing has gone into the reserve of the directory's cap.
    pub fn is_within_cap(&self) -> bool {
        self.disk_bytes_claimed() <= self.cap_on_partitions()
    }

    /// As [`find_hidden_topic`](Self::find_hidden_topic), but its making may not be durable yet.
    pub fn peek_hidden_topic(&self, name: &str) -> Option<Arc<SharedTopic>> {
        self.journal.lock().state.any_topic_named(name).cloned()
    }

    /// The hidden topic of this name, if it was ever made.
    pub fn find_hidden_topic(&self, name: &str) -> Result<Option<Arc<SharedTopic>>> {
        self.inspect(|state| Ok(state.any_topic_named(name).cloned()))
    }

    /// Opens a hidden topic, or makes it with `config` and blocks until that is durable.
    pub fn ensure_hidden_topic(&self, name: &str, config: &TopicConfig) -> Result<Arc<SharedTopic>> {
        debug_assert!(names::is_hidden(name));
        loop {
            if let Some(topic) = self.find_hidden_topic(name)? {
                return Ok(topic);
            }
            match self.add_topic(name, config) {
                Err(Error::TopicExists { .. }) => {}
                created => return created,
            }
        }
    }
}
