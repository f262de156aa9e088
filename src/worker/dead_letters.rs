//! A group's dead letters: reading them, and sending them back.

use super::letter::{Letter, Postmark};
use crate::{
    Error, Log, OwnedRecord, Position, Reader, RecordRef, Records, Result, Start, Topic, TopicConfig,
    api::Condition,
    engine::{Engine, State},
    format::{
        PartitionId,
        checkpoint::StoredOffset,
        entry::{EntryBuilder, Op},
    },
    group::redelivery,
    names,
};
use std::{collections::VecDeque, fmt, hash::Hasher, ops::Range, sync::Arc, time::Duration};

/// Leaves room for a hash and the endings of both names.
const MAX_STEM_BYTES: usize = 200;

/// A record that a group's worker has given up on.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeadLetter {
    /// The topic that it was read from.
    pub topic: String,
    /// Where it is in that topic.
    pub position: Position,
    /// How often it was attempted.
    pub attempts: u32,
    /// Up to 1 KiB of what the last attempt failed with.
    pub error: String,
    /// When that was, in milliseconds since 1970.
    pub failed_at: i64,
    /// Its copy in the dead-letter topic, which has the fields above as further headers.
    pub record: OwnedRecord,
}

/// An iterator over a group's [dead letters](Log::dead_letters). It ends after its first error.
pub struct DeadLetters {
    group: String,
    backlogs: VecDeque<Backlog>,
    read: VecDeque<DeadLetter>,
}

/// What has not been sent back from one partition of a dead-letter topic.
struct Backlog {
    partition: PartitionId,
    reader: Reader,
    end: u64,
}

pub(super) fn topic_name(group: &str) -> String {
    if group.len() <= MAX_STEM_BYTES && names::check_topic(group).is_ok() {
        return format!("{group}.dead-letters");
    }
    let allowed = |letter: char| if letter.is_ascii_alphanumeric() || ".-".contains(letter) { letter } else { '_' };
    let (stem, mut hash) = (group.chars().map(allowed).take(MAX_STEM_BYTES), siphasher::sip::SipHasher24::new());
    hash.write(group.as_bytes());
    format!("{}-{:016x}.dead-letters", String::from_iter(stem), hash.finish())
}

/// The group whose offsets in the dead-letter topic say how far its records have been sent back.
fn bookmark_group(group: &str) -> String {
    format!("{}.sent-back", topic_name(group))
}

impl Log {
    /// The topic that a group's dead letters go to, which this makes if there is none, blocking until that is durable.
    /// It is an ordinary topic, to read with other groups or give a retention. Its name is `GROUP.dead-letters`, with a
    /// hash added if the group's name cannot be part of a topic's.
    pub fn dead_letter_topic(&self, group: &str) -> Result<Topic> {
        names::check_text("group name", group)?;
        self.ensure_topic(&topic_name(group), TopicConfig::default())
    }

    /// The dead letters that a group has now and that have not been sent back, oldest first. It reads them as it goes,
    /// passes over records that no worker of the group wrote, and works on a read-only log.
    pub fn dead_letters(&self, group: &str) -> Result<DeadLetters> {
        Ok(DeadLetters { group: group.to_owned(), backlogs: self.backlogs(group)?, read: VecDeque::new() })
    }

    /// Sends a group's oldest dead letters back to it, up to `most`, and blocks until that is durable. Gives how many.
    /// The group's workers get them, now or when they start, with all their attempts again. No other group does.
    ///
    /// Each is sent exactly once, whatever crashes or runs beside this, so after an error call it again. They stay in
    /// the dead-letter topic, and one that fails again is added to it again.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # let log = skidway::Log::open(dir.path(), Default::default())?;
    /// # let orders = log.ensure_topic("orders", Default::default())?;
    /// use skidway::{Failure, Record, WorkerConfig};
    ///
    /// orders.append(Record::new("created"))?;
    /// let broken = |_: &mut skidway::Job| Err(Failure::permanent("no such customer"));
    /// log.stepped_worker("billing", &[&orders], WorkerConfig::default(), broken)?.drain()?;
    /// assert_eq!(log.dead_letters("billing")?.next().transpose()?.unwrap().error, "no such customer");
    ///
    /// assert_eq!(log.send_back_dead_letters("billing", u64::MAX)?, 1);
    /// assert_eq!(log.dead_letters("billing")?.count(), 0);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn send_back_dead_letters(&self, group: &str, most: u64) -> Result<u64> {
        self.engine().check_writable()?;
        let mut sent = 0;
        for mut backlog in self.backlogs(group)? {
            let mut per_write = u64::MAX;
            while sent < most {
                let Some(records) = backlog.poll()? else { break };
                let mut letters = backlog.letters(&records, group).peekable();
                let Some(first) = letters.peek().map(|(record, ..)| record.offset()) else { continue };
                let letters: Vec<_> =
                    letters.take(per_write.min(most - sent).try_into().unwrap_or(usize::MAX)).collect();
                let next = letters[letters.len() - 1].0.offset() + 1;
                let resume_at = match self.send_back(group, &backlog, &letters, first..next) {
                    Ok(()) => {
                        sent += letters.len() as u64;
                        next
                    }
                    Err(Error::WriteTooLarge { .. }) if letters.len() > 1 => {
                        per_write = letters.len() as u64 / 2;
                        first
                    }
                    // Another caller has sent them.
                    Err(Error::OffsetConflict { committed, .. }) => committed,
                    Err(error) => return Err(error),
                };
                backlog.reader.seek(Start::Offset(resume_at))?;
            }
        }
        Ok(sent)
    }

    fn send_back(&self, group: &str, backlog: &Backlog, letters: &[Opened], offsets: Range<u64>) -> Result<()> {
        let (redeliveries, mut batch) = (redelivery::ensure_topic(self, group)?, self.write_batch());
        batch.allow_overhead();
        for (_, letter, postmark) in letters {
            let record = letter.seal(Postmark { attempts: 0, error: "", ..*postmark });
            batch.append_oversized(&redeliveries, record.partition(redelivery::partition_after(0)))?;
        }
        batch.draft.conditions.push(Box::new(MoveBookmark {
            engine: self.engine().clone(),
            group: bookmark_group(group),
            topic: topic_name(group),
            partition: backlog.partition,
            offsets,
        }));
        batch.commit().map(drop)
    }

    fn backlogs(&self, group: &str) -> Result<VecDeque<Backlog>> {
        names::check_text("group name", group)?;
        let topic = match self.topic(&topic_name(group)) {
            Err(Error::UnknownTopic { .. }) => return Ok(VecDeque::new()),
            topic => topic?,
        };
        let backlog = |index| {
            let (bookmark, offsets) = (self.committed(&bookmark_group(group), &topic, index)?, topic.offsets(index)?);
            let start = bookmark.filter(|&next| next > offsets.start).map_or(Start::Earliest, Start::Offset);
            let partition = PartitionId { topic: topic.shared.id, index };
            Ok(Backlog { partition, reader: topic.reader(index, start)?, end: offsets.stable })
        };
        (0..topic.partitions()).map(backlog).collect()
    }
}

type Opened<'a> = (RecordRef<'a>, Letter<'a>, Postmark<'a>);

impl Backlog {
    fn poll(&mut self) -> Result<Option<Records>> {
        if self.reader.position() < self.end { self.reader.poll(Duration::ZERO).map(Some) } else { Ok(None) }
    }

    fn letters<'a>(&self, records: &'a Records, group: &'a str) -> impl Iterator<Item = Opened<'a>> + use<'a> {
        let (end, open) = (self.end, |record| Letter::open(record).map(|(letter, mark)| (record, letter, mark)));
        let letters = records.iter().take_while(move |record| record.offset() < end).filter_map(open);
        letters.filter(move |(.., postmark)| postmark.group == group)
    }
}

/// Holds unless the bookmark has passed the first of the offsets.
struct MoveBookmark {
    engine: Arc<Engine>,
    group: String,
    topic: String,
    partition: PartitionId,
    offsets: Range<u64>,
}

impl Condition for MoveBookmark {
    fn record_in(&self, entry: &mut EntryBuilder) {
        let offsets = vec![StoredOffset { partition: self.partition, offset: self.offsets.end, metadata: None }];
        entry.push(&Op::CommitOffsets { group: &self.group, offsets });
    }

    fn check(&self, state: &State) -> Result<()> {
        let Self { group, topic, partition, offsets, .. } = self;
        state.partition(*partition).ok_or_else(|| Error::TopicDeleted { topic: topic.clone() })?;
        let committed = state.committed(group, *partition).map_or(0, |stored| stored.offset);
        if committed <= offsets.start {
            return self.engine.check_room_for_group(state, group);
        }
        let (group, topic) = (group.clone(), topic.clone());
        Err(Error::OffsetConflict { group, topic, partition: partition.index, committed, first: offsets.start })
    }
}

impl Iterator for DeadLetters {
    type Item = Result<DeadLetter>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.read.is_empty() {
            let backlog = self.backlogs.front_mut()?;
            match backlog.poll() {
                Ok(Some(records)) => self.read.extend(backlog.letters(&records, &self.group).map(DeadLetter::of)),
                Ok(None) => _ = self.backlogs.pop_front(),
                Err(error) => {
                    self.backlogs.clear();
                    return Some(Err(error));
                }
            }
        }
        self.read.pop_front().map(Ok)
    }
}

impl DeadLetter {
    fn of((record, letter, Postmark { attempts, error, failed_at, .. }): Opened) -> Self {
        let (topic, error) = (letter.topic.to_owned(), error.to_owned());
        Self { topic, position: letter.position, attempts, error, failed_at, record: record.into() }
    }
}

impl fmt::Debug for DeadLetters {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("DeadLetters").field("group", &self.group).finish_non_exhaustive()
    }
}
