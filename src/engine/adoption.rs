//! Adding topics whose segments were written beforehand. One entry sets their ids aside, and another adopts them all.
//!
//! Until the second is durable their directories belong to no topic, so recovery removes them.

use super::{Engine, Patience, State};
use crate::{
    Error, Result,
    format::{
        TopicId,
        checkpoint::{Checkpoint, StoredTopic},
        entry::{EntryBuilder, Op},
    },
    journal::{JournalFile, JournalReader, Reserve, Survey},
    partition::Store,
    sys::Disk,
};
use std::path::Path;

/// What is to be added.
pub(crate) struct Newcomers<'a> {
    pub names: Vec<&'a str>,
    pub partitions: u32,
    pub bytes: u64,
}

impl Engine {
    /// Has `build` write the topics, with ids from the one that it is given. It must leave their files durable.
    pub fn adopt_topics(
        &self,
        newcomers: &Newcomers,
        build: impl FnOnce(TopicId) -> Result<Vec<StoredTopic>>,
    ) -> Result<()> {
        let _close_waits = self.adopting.lock();
        self.check_writable()?;
        if let Some((max_bytes, _)) = self.config.max_bytes
            && self.disk_bytes_claimed().saturating_add(newcomers.bytes) > self.cap_on_partitions()
        {
            return Err(Error::LogFull { max_bytes });
        }
        let (count, mut first) = (newcomers.names.len() as u32, TopicId::default());
        let reserved = self.control(&Op::ReserveTopics(count), |state| {
            first = state.next_topic;
            self.check_place_for(state, newcomers)
        });
        // See `adopted_since`.
        reserved.and_then(|()| self.checkpoint()).map_err(Error::for_bystander)?;

        let adopted = build(first).and_then(|topics| {
            let mut entry = EntryBuilder::of(&Op::AdoptTopics(topics));
            self.config.check_write_bytes(entry.len())?;
            let turn = self.turn(entry.len(), Reserve::Use, Patience::Wait)?;
            if let Err(refusal) = self.check_place_for(turn.state(), newcomers) {
                return Err(turn.refuse(refusal));
            }
            self.journal.sync_to(turn.commit(&mut entry, &mut |_| {})?)
        });
        if adopted.as_ref().is_err_and(|error| !error.outcome_unknown()) {
            self.remove_unadopted((first.0..first.0 + u64::from(count)).map(TopicId));
        }
        self.note_disk_use();
        adopted
    }

    fn check_place_for(&self, state: &State, newcomers: &Newcomers) -> Result<()> {
        match newcomers.names.iter().find(|&&name| state.names.contains_key(name)) {
            Some(taken) => Err(Error::TopicExists { topic: taken.to_string() }),
            None => self.check_room_for(state, newcomers.partitions),
        }
    }

    fn remove_unadopted(&self, mut topics: impl Iterator<Item = TopicId>) {
        let paths = &self.store.paths;
        let removed = topics.try_for_each(|topic| self.disk.remove_tree(&paths.topic(topic)));
        if let Err(error) = removed.and_then(|()| self.disk.sync_dir(paths.topics())) {
            tracing::warn!(%error, "the files of a failed import stay until the next open");
            self.store.writer().has_strays = true;
        }
    }
}

/// The topics that the journal adopts after `checkpoint`, whose files recovery must keep. Their ids were set aside
/// before it, so the journal needs this second reading only if some such id has a directory and no topic.
pub(super) fn adopted_since(
    checkpoint: &Checkpoint,
    survey: &Survey,
    store: &Store,
    disk: &Disk,
    journal: &Path,
) -> Result<Vec<StoredTopic>> {
    let mut listed: Vec<_> = checkpoint.topics.iter().map(|topic| topic.id).collect();
    listed.sort_unstable();
    let is_unexplained = |id: &TopicId| *id < checkpoint.next_topic && listed.binary_search(id).is_err();
    let mut adopted = Vec::new();
    if store.topic_directories()?.iter().any(is_unexplained) {
        let mut reader =
            JournalReader::new(JournalFile::open_read_only(disk, journal.to_owned())?, checkpoint.journal)?;
        reader.read_until(survey.end)?;
        if reader.position() < survey.end {
            return Err(reader.lost_frame());
        }
        reader.drain(|entry| {
            if let Some(Op::AdoptTopics(topics)) = entry.ops().next()? {
                adopted.extend(topics);
            }
            Ok(())
        })?;
    }
    Ok(adopted)
}
