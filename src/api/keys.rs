//! Lookup by key, which makes a topic a table and an event store.

use super::{Condition, OwnedRecord, Topic, WriteBatch};
use crate::{
    Error, Position, Result,
    engine::{Latest, State, Stay},
    partition::Fetched,
};
use std::{collections::VecDeque, fmt};

/// How many of a key's offsets are taken from the index at a time.
const PAGE: usize = 256;

impl Topic {
    /// The last committed record with this key, which may be a tombstone. It sees what a committed reader would, and
    /// fails with [`Error::NoKeyIndex`] unless the topic has a [key index](crate::TopicConfig::key_index). It blocks to
    /// read files, and may first have to index what was appended since the last lookup. Damage in a record that it must
    /// read is [`Error::Corrupt`].
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # let log = skidway::Log::open(dir.path(), Default::default())?;
    /// use skidway::{Record, TopicConfig};
    ///
    /// let accounts = log.ensure_topic("accounts", TopicConfig::default().key_index(true))?;
    /// accounts.append(Record::new("opened").key("alice"))?;
    /// let seen = accounts.latest("alice")?;
    ///
    /// let mut batch = log.write_batch();
    /// batch.expect_latest(&accounts, "alice", seen.map(|record| record.position()));
    /// batch.append(&accounts, Record::new("paid in").key("alice"))?;
    /// batch.commit()?;
    /// assert_eq!(accounts.history("alice")?.count(), 2);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn latest(&self, key: impl AsRef<[u8]>) -> Result<Option<OwnedRecord>> {
        let (engine, key) = (self.engine(), key.as_ref());
        loop {
            let stays = engine.stays(&self.shared, key)?;
            let reshapes = || stays.iter().map(|stay| stay.partition.reshapes()).sum::<u64>();
            let before = reshapes();
            let search = |Stay { partition, offsets }: &Stay| {
                Fetched::lend(|fetched| {
                    let record = partition.last_with_key(&engine.store, key, offsets.clone(), fetched)?;
                    Ok(record.map(|record| OwnedRecord::copy_of(partition, fetched.bytes(), &record)))
                })
            };
            let found = stays.iter().rev().find_map(|stay| search(stay).transpose()).transpose();
            // Otherwise compaction may have removed the record for a later one, which the search began too early to see.
            if reshapes() == before {
                return found;
            }
        }
    }

    /// The committed records with this key, oldest first, read as they are asked for. It fails as
    /// [`latest`](Self::latest) does.
    pub fn history(&self, key: impl AsRef<[u8]>) -> Result<History> {
        let (key, stays) = (key.as_ref().to_vec(), self.engine().stays(&self.shared, key.as_ref())?.into());
        Ok(History { topic: self.clone(), key, stays, offsets: VecDeque::new() })
    }
}

/// A key's records in the order of their appends, from [`Topic::history`]. Each step blocks and fails as
/// [`Topic::latest`] does, and it ends after an error.
pub struct History {
    topic: Topic,
    key: Vec<u8>,
    /// What is left to search, and what was found in the first of those but not read yet.
    stays: VecDeque<Stay>,
    offsets: VecDeque<u64>,
}

impl History {
    fn next_record(&mut self) -> Result<Option<OwnedRecord>> {
        let (engine, key) = (self.topic.engine(), &self.key);
        while let Some(Stay { partition, offsets }) = self.stays.front_mut() {
            engine.check_open()?;
            if self.offsets.is_empty() {
                self.offsets = partition.take_offsets_with_key(&engine.store, key, offsets, PAGE)?.into();
            }
            let Some(offset) = self.offsets.pop_front() else {
                self.stays.pop_front();
                continue;
            };
            let found = Fetched::lend(|fetched| {
                let record = partition.read_if_keyed(&engine.store, key, offset, fetched);
                record.map(|record| record.map(|record| OwnedRecord::copy_of(partition, fetched.bytes(), &record)))
            })?;
            if found.is_some() {
                return Ok(found);
            }
        }
        Ok(None)
    }
}

impl Iterator for History {
    type Item = Result<OwnedRecord>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_record().inspect_err(|_| self.stays.clear()).transpose()
    }
}

impl fmt::Debug for History {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("History").field("topic", &self.topic.name()).finish_non_exhaustive()
    }
}

impl WriteBatch {
    /// Makes the commit fail with [`Error::KeyConflict`] unless the key's [latest](Topic::latest) record is at
    /// `position` just before the batch, or there is none and that is `None`. A record of an open transaction counts
    /// too, since it may commit. Appends with other keys do not conflict. The commit does the lookup, and fails with
    /// [`Error::NoKeyIndex`] if the topic has no key index.
    pub fn expect_latest(&mut self, topic: &Topic, key: impl AsRef<[u8]>, position: Option<Position>) -> &mut Self {
        if self.draft.step(topic, |_| topic.engine().stays(&topic.shared, key.as_ref())).is_ok() {
            let expected = ExpectedLatest { topic: topic.clone(), key: key.as_ref().to_vec(), position, found: None };
            self.draft.conditions.push(Box::new(expected));
        }
        self
    }
}

struct ExpectedLatest {
    topic: Topic,
    key: Vec<u8>,
    position: Option<Position>,
    found: Option<Latest>,
}

impl Condition for ExpectedLatest {
    fn prepare(&mut self) -> Result<()> {
        self.topic.engine().find_latest(&self.topic.shared, &self.key).map(|found| self.found = Some(found))
    }

    fn check(&self, _: &State) -> Result<()> {
        let actual = self.topic.engine().confirm_latest(self.found.as_ref().expect("it was prepared"), &self.key)?;
        if actual == self.position {
            return Ok(());
        }
        let (topic, key) = (self.topic.name().to_owned(), String::from_utf8_lossy(&self.key).into_owned());
        Err(Error::KeyConflict { topic, key, expected: self.position, actual })
    }
}
