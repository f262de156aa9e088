//! The checkpoint: the whole state at one position in the journal.

use super::{
    Decoded, JournalPosition, PartitionId, ProducerId, TopicId, TransactionId, ensure, entry, envelope,
    index::{AbortedRange, Extent},
    settings::{TopicConfig, TopicSettings},
    wire::{Cursor, Put},
};

const MAGIC: &[u8; 8] = b"SKIDWAYC";

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Checkpoint {
    /// Counts checkpoints, to tell which of the two copies is newer.
    pub number: u64,
    /// The log was closed here, so no file holds anything that is not listed.
    pub closed: bool,
    pub journal: JournalMark,
    pub next_topic: TopicId,
    pub next_transaction: TransactionId,
    pub last_epoch: u64,
    pub topics: Vec<StoredTopic>,
    pub producers: Vec<(String, StoredProducer)>,
    pub groups: Vec<(String, Vec<StoredOffset>)>,
}

/// Where replay starts.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct JournalMark {
    /// Ties the checkpoint to its journal.
    pub salt: u32,
    pub position: JournalPosition,
    pub generation: u32,
    /// The journal has at least this many slots.
    pub slots: u16,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct StoredTopic {
    pub id: TopicId,
    pub name: String,
    pub settings: TopicSettings,
    pub partitions: Vec<StoredPartition>,
    pub remembered_ids: Option<StoredPartition>,
    /// For each time that it gained partitions while it had a key index, where those that it had then ended.
    pub earlier_ends: Vec<Vec<u64>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct StoredPartition {
    pub start: u64,
    pub end: u64,
    pub segments: Vec<Segment>,
    /// By first offset.
    pub open: Vec<OpenRun>,
    /// Only those that span segments. The others can be found again from their one segment.
    pub aborted: Vec<AbortedRange>,
    pub cleaning: Cleaning,
}

/// How far compaction has come.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Cleaning {
    /// Below this offset no key has two records.
    pub until: u64,
    /// Tombstones below this offset have had their grace period.
    pub expired_until: u64,
    /// The grace periods that are running, oldest first.
    pub tombstones: Vec<Tombstones>,
}

/// The tombstones below an offset that one pass was the first to clean, and when it did.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Tombstones {
    pub until: u64,
    pub cleaned_ms: i64,
}

/// A segment file as far as it is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Segment {
    pub base_offset: u64,
    /// Rises each time compaction writes a segment with this base offset. Only version 0 is ever appended to.
    pub version: u32,
    pub end: Extent,
    /// The disk space for its index, and for its share of a key index.
    pub index_bytes: u64,
    pub max_timestamp: i64,
    /// By the log's own clock, not by the records' timestamps.
    pub first_append_ms: i64,
    pub last_append_ms: i64,
}

/// An open transaction's presence in one partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct OpenRun {
    pub transaction: TransactionId,
    pub producer: ProducerId,
    pub first_offset: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct StoredProducer {
    pub epoch: u64,
    pub last_sequence: Option<u64>,
    pub cursor: Option<Vec<u8>>,
}

/// The next offset that a group will read in a partition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct StoredOffset {
    pub partition: PartitionId,
    pub offset: u64,
    pub metadata: Option<Box<str>>,
}

impl StoredOffset {
    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        entry::put_partition(out, self.partition);
        out.put_varint(self.offset);
        out.put_optional(self.metadata.as_deref().map(str::as_bytes), Put::put_bytes);
    }

    pub(super) fn decode(body: &mut Cursor) -> Decoded<Self> {
        let (partition, offset) = (entry::partition(body)?, body.quantity()?);
        Ok(Self { partition, offset, metadata: body.optional(Cursor::text)?.map(Box::from) })
    }
}

impl Checkpoint {
    pub fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        out.put_varint(self.number);
        out.put_u8(self.closed.into());
        let JournalMark { salt, position, generation, slots } = self.journal;
        out.put(&salt.to_be_bytes());
        put_varints(&mut out, [position.0, generation.into(), slots.into()]);
        put_varints(&mut out, [self.next_topic.0, self.next_transaction.0, self.last_epoch]);
        out.put_list(&self.topics, |out, topic| topic.encode(out));
        out.put_list(&self.producers, |out, (name, producer)| {
            out.put_bytes(name.as_bytes());
            out.put_varint(producer.epoch);
            out.put_optional(producer.last_sequence, Put::put_varint);
            out.put_optional(producer.cursor.as_deref(), Put::put_bytes);
        });
        out.put_list(&self.groups, |out, (name, offsets)| {
            out.put_bytes(name.as_bytes());
            out.put_list(offsets, |out, offset| offset.encode(out));
        });
        envelope::seal(MAGIC, envelope::VERSION, &out)
    }

    /// Gives the checkpoint at the front of `bytes`, and its length.
    pub fn decode(bytes: &[u8]) -> Decoded<(Self, usize)> {
        let (mut body, len) = envelope::open(MAGIC, bytes)?;
        let checkpoint = Self {
            number: body.quantity()?,
            closed: body.flag()?,
            journal: JournalMark {
                salt: body.u32()?,
                position: JournalPosition(body.quantity()?),
                generation: body.narrow()?,
                slots: body.narrow()?,
            },
            next_topic: TopicId(body.quantity()?),
            next_transaction: TransactionId(body.quantity()?),
            last_epoch: body.quantity()?,
            topics: body.list(StoredTopic::decode)?,
            producers: body.list(|body| {
                let (name, epoch) = (body.text()?.to_owned(), body.quantity()?);
                let (last_sequence, cursor) = (body.optional(Cursor::varint)?, body.optional(Cursor::bytes)?);
                Ok((name, StoredProducer { epoch, last_sequence, cursor: cursor.map(Vec::from) }))
            })?,
            groups: body.list(|body| Ok((body.text()?.to_owned(), body.list(StoredOffset::decode)?)))?,
        };
        ensure(body.is_empty(), "bytes after its end")?;
        checkpoint.check().map(|()| (checkpoint, len))
    }
}

impl StoredTopic {
    /// With the hidden one, last.
    pub fn all_partitions(&self) -> impl Iterator<Item = (PartitionId, &StoredPartition)> {
        let hidden = self.remembered_ids.iter().map(|stored| (PartitionId::REMEMBERED_IDS, stored));
        (0..).zip(&self.partitions).chain(hidden).map(|(index, stored)| (PartitionId { topic: self.id, index }, stored))
    }

    pub fn all_partitions_mut(&mut self) -> impl Iterator<Item = (PartitionId, &mut StoredPartition)> {
        let (topic, hidden) = (self.id, self.remembered_ids.iter_mut().map(|ids| (PartitionId::REMEMBERED_IDS, ids)));
        (0..).zip(&mut self.partitions).chain(hidden).map(move |(index, stored)| (PartitionId { topic, index }, stored))
    }

    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        out.put_varint(self.id.0);
        out.put_bytes(self.name.as_bytes());
        TopicConfig::from(&self.settings).encode(out);
        self.partitions.iter().for_each(|partition| partition.encode(out));
        out.put_optional(self.remembered_ids.as_ref(), |out, partition| partition.encode(out));
        out.put_list(&self.earlier_ends, |out, ends| out.put_list(ends, |out, &end| out.put_varint(end)));
    }

    pub(super) fn decode(body: &mut Cursor) -> Decoded<Self> {
        let (id, name) = (TopicId(body.quantity()?), body.text()?.to_owned());
        let settings = TopicSettings::new(&TopicConfig::decode(body)?);
        let partitions = (0..settings.partitions()).map(|_| StoredPartition::decode(body)).collect::<Decoded<_>>()?;
        let (remembered_ids, earlier_ends) =
            (body.optional(StoredPartition::decode)?, body.list(|ends| ends.list(Cursor::quantity))?);
        let counts = 1..settings.partitions() as usize;
        ensure(
            earlier_ends.iter().all(|ends| counts.contains(&ends.len())),
            "an impossible earlier number of partitions",
        )?;
        Ok(Self { id, name, settings, partitions, remembered_ids, earlier_ends })
    }
}

impl StoredPartition {
    fn encode(&self, out: &mut Vec<u8>) {
        put_varints(out, [self.start, self.end]);
        out.put_list(&self.segments, |out, segment| {
            put_varints(out, [segment.base_offset, segment.version.into(), segment.index_bytes]);
            segment.end.encode(out);
            for time in [segment.max_timestamp, segment.first_append_ms, segment.last_append_ms] {
                out.put_zigzag(time);
            }
        });
        out.put_list(&self.open, |out, run| put_varints(out, [run.transaction.0, run.producer.0, run.first_offset]));
        out.put_list(&self.aborted, |out, range| range.encode(out));
        put_varints(out, [self.cleaning.until, self.cleaning.expired_until]);
        out.put_list(&self.cleaning.tombstones, |out, tombstones| {
            out.put_varint(tombstones.until);
            out.put_zigzag(tombstones.cleaned_ms);
        });
    }

    fn decode(body: &mut Cursor) -> Decoded<Self> {
        let partition = Self {
            start: body.quantity()?,
            end: body.quantity()?,
            segments: body.list(|body| {
                Ok(Segment {
                    base_offset: body.quantity()?,
                    version: body.narrow()?,
                    index_bytes: body.quantity()?,
                    end: Extent::decode(body)?,
                    max_timestamp: body.zigzag()?,
                    first_append_ms: body.zigzag()?,
                    last_append_ms: body.zigzag()?,
                })
            })?,
            open: body.list(|body| {
                let (transaction, producer) = (TransactionId(body.quantity()?), ProducerId(body.quantity()?));
                Ok(OpenRun { transaction, producer, first_offset: body.quantity()? })
            })?,
            aborted: body.list(AbortedRange::decode)?,
            cleaning: Cleaning {
                until: body.quantity()?,
                expired_until: body.quantity()?,
                tombstones: body.list(|body| Ok(Tombstones { until: body.quantity()?, cleaned_ms: body.zigzag()? }))?,
            },
        };
        let first = partition.segments.first().map_or(partition.end, |segment| segment.base_offset);
        let last = partition.segments.iter().try_fold(first, |next, segment| {
            (segment.base_offset == next && segment.end.offset > next).then_some(segment.end.offset)
        });
        let is_whole = last == Some(partition.end) && (first..=partition.end).contains(&partition.start);
        ensure(is_whole, "a partition whose segments leave a gap").map(|()| partition)
    }
}

fn put_varints<const N: usize>(out: &mut Vec<u8>, values: [u64; N]) {
    values.into_iter().for_each(|value| out.put_varint(value));
}
