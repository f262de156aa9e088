//! A journal entry: the unit of the one order. It is a length, a time and operations that take effect together.
//!
//! Conditions are not stored. They are checked before an entry is ordered, so applying one never has a choice.

use super::{
    DecodeError, Decoded, PartitionId, TopicId, TransactionId,
    batch::Outcome,
    checkpoint::{StoredOffset, StoredTopic},
    settings::TopicConfig,
    wire::{Cursor, Put},
};

const HEADER_BYTES: usize = 12;

/// A record's tag is its flags, below the other tags.
const HAS_TIMESTAMP: u8 = 1;
const HAS_ID: u8 = 2;
const TARGET: u8 = 4;
const CREATE_TOPIC: u8 = 5;
const ALTER_TOPIC: u8 = 6;
const DELETE_TOPIC: u8 = 7;
const WITHIN: u8 = 8;
const END_TRANSACTION: u8 = 9;
const TAKE_PRODUCER: u8 = 10;
const REMOVE_PRODUCER: u8 = 11;
const PROGRESS: u8 = 12;
const REMEMBER_ID: u8 = 13;
const COMMIT_OFFSETS: u8 = 14;
const DELETE_GROUP: u8 = 15;
const DELETE_BEFORE: u8 = 16;
const RESERVE_TOPICS: u8 = 17;
const ADOPT_TOPICS: u8 = 18;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Op<'a> {
    /// Appends records to a partition.
    Append(PartitionId, RecordOps<'a>),
    /// The topic takes the next id.
    CreateTopic {
        name: &'a str,
        config: TopicConfig,
    },
    AlterTopic {
        topic: TopicId,
        config: TopicConfig,
    },
    DeleteTopic(TopicId),
    /// Sets the next ids aside for topics that are being imported.
    ReserveTopics(u32),
    /// Adds topics whose ids were set aside, and whose segments are durable. It is alone in its entry.
    AdoptTopics(Vec<StoredTopic>),
    /// Moves a partition's start up.
    DeleteBefore {
        partition: PartitionId,
        offset: u64,
    },
    /// The entry's later appends belong to this transaction.
    Within(TransactionId),
    EndTransaction(TransactionId, Outcome),
    /// The name takes the next epoch.
    TakeProducer(&'a str),
    RemoveProducer(&'a str),
    /// Stores what a producer's write carried.
    Progress {
        producer: &'a str,
        sequence: Option<u64>,
        cursor: Option<&'a [u8]>,
    },
    CommitOffsets {
        group: &'a str,
        offsets: Vec<StoredOffset>,
    },
    DeleteGroup(&'a str),
    /// Remembers the id of a transaction's record, as it commits.
    RememberId {
        partition: PartitionId,
        offset: u64,
        id: &'a [u8],
    },
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct RecordOp<'a> {
    /// Without one, the record takes its entry's time.
    pub timestamp: Option<i64>,
    pub id: Option<&'a [u8]>,
    pub body: &'a [u8],
}

/// The records of one [`Op::Append`].
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct RecordOps<'a>(&'a [u8]);

impl<'a> Iterator for RecordOps<'a> {
    type Item = Decoded<RecordOp<'a>>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let mut cursor = Cursor::new(std::mem::take(&mut self.0));
        let flags = cursor.u8().ok()?;
        let record = record_op(flags, &mut cursor);
        if record.is_ok() {
            self.0 = cursor.rest();
        }
        Some(record)
    }
}

#[inline(always)]
fn record_op<'a>(flags: u8, cursor: &mut Cursor<'a>) -> Decoded<RecordOp<'a>> {
    let timestamp = if flags & HAS_TIMESTAMP != 0 { Some(cursor.i64()?) } else { None };
    let id = if flags & HAS_ID != 0 { Some(cursor.bytes()?) } else { None };
    Ok(RecordOp { timestamp, id, body: cursor.bytes()? })
}

/// An entry being built.
#[derive(Clone, Debug)]
pub(crate) struct EntryBuilder {
    bytes: Vec<u8>,
    /// The partition of the last operation if that was an append, and where its records start.
    appending: Option<(PartitionId, usize)>,
    appends: u32,
    /// This many of its bytes are the log's own additions, which the limits on a user's write leave out.
    pub overhead: u32,
}

impl EntryBuilder {
    #[inline]
    pub fn with_capacity(bytes: usize) -> Self {
        let mut buffer = Vec::with_capacity(HEADER_BYTES + 64 + bytes);
        buffer.put(&[0; HEADER_BYTES]);
        Self { bytes: buffer, appending: None, appends: 0, overhead: 0 }
    }

    /// Starts again, in the same memory.
    #[inline]
    pub fn clear(&mut self) {
        self.bytes.truncate(HEADER_BYTES);
        (self.appending, self.appends) = (None, 0);
    }

    pub fn of(op: &Op) -> Self {
        let mut builder = Self::with_capacity(0);
        builder.push(op);
        builder
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    /// What counts against the limits on a write, with `more` bytes added.
    #[inline]
    pub fn counted_len(&self, more: usize) -> usize {
        (self.bytes.len() + more).saturating_sub(self.overhead as usize)
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.len() == HEADER_BYTES
    }

    /// At least as many as the partitions that it appends to.
    #[inline]
    pub fn appends(&self) -> u32 {
        self.appends
    }

    /// The partition of the last operation, if that is an append.
    #[inline]
    pub fn last_target(&self) -> Option<PartitionId> {
        self.appending.map(|(partition, _)| partition)
    }

    pub fn reserve(&mut self, more: usize) {
        self.bytes.reserve(more);
    }

    /// Starts a record, and gives the buffer to which the caller must add its body of `body_len` bytes.
    #[inline(always)]
    pub fn begin_record(
        &mut self,
        partition: PartitionId,
        timestamp: Option<i64>,
        id: Option<&[u8]>,
        body_len: usize,
    ) -> &mut Vec<u8> {
        self.append_to(partition);
        self.bytes.put_u8(u8::from(timestamp.is_some()) * HAS_TIMESTAMP + u8::from(id.is_some()) * HAS_ID);
        if let Some(timestamp) = timestamp {
            self.bytes.put(&timestamp.to_be_bytes());
        }
        if let Some(id) = id {
            self.bytes.put_bytes(id);
        }
        self.bytes.put_varint(body_len as u64);
        &mut self.bytes
    }

    pub fn push_record(&mut self, partition: PartitionId, record: RecordOp) {
        self.begin_record(partition, record.timestamp, record.id, record.body.len()).put(record.body);
    }

    #[inline(always)]
    fn append_to(&mut self, partition: PartitionId) {
        if self.appending.is_none_or(|(current, _)| current != partition) {
            self.end_append();
            self.appends += 1;
            self.bytes.put_u8(TARGET);
            put_partition(&mut self.bytes, partition);
            self.bytes.put(&[0; 4]);
            self.appending = Some((partition, self.bytes.len()));
        }
    }

    #[inline]
    fn end_append(&mut self) {
        if let Some((_, start)) = self.appending.take() {
            let len = (self.bytes.len() - start) as u32;
            self.bytes[start - 4..start].copy_from_slice(&len.to_be_bytes());
        }
    }

    /// Adds the operations of `other`.
    pub fn extend(&mut self, other: &Self) {
        self.end_append();
        let shift = self.bytes.len() - HEADER_BYTES;
        self.bytes.put(&other.bytes[HEADER_BYTES..]);
        self.appending = other.appending.map(|(partition, start)| (partition, start + shift));
        self.appends += other.appends;
    }

    pub fn push(&mut self, op: &Op) {
        self.end_append();
        let out = &mut self.bytes;
        match op {
            Op::Append(partition, records) => {
                self.append_to(*partition);
                self.bytes.put(records.0);
            }
            Op::CreateTopic { name, config } => {
                tagged(out, CREATE_TOPIC).put_bytes(name.as_bytes());
                config.encode(out);
            }
            Op::AlterTopic { topic, config } => {
                tagged(out, ALTER_TOPIC).put_varint(topic.0);
                config.encode(out);
            }
            Op::DeleteTopic(topic) => tagged(out, DELETE_TOPIC).put_varint(topic.0),
            Op::ReserveTopics(count) => tagged(out, RESERVE_TOPICS).put_varint((*count).into()),
            Op::AdoptTopics(topics) => tagged(out, ADOPT_TOPICS).put_list(topics, |out, topic| topic.encode(out)),
            Op::DeleteBefore { partition, offset } => {
                put_partition(tagged(out, DELETE_BEFORE), *partition);
                out.put_varint(*offset);
            }
            Op::Within(transaction) => tagged(out, WITHIN).put_varint(transaction.0),
            Op::EndTransaction(transaction, outcome) => {
                tagged(out, END_TRANSACTION).put_varint(transaction.0);
                out.put_u8(*outcome as u8);
            }
            Op::TakeProducer(name) => tagged(out, TAKE_PRODUCER).put_bytes(name.as_bytes()),
            Op::RemoveProducer(name) => tagged(out, REMOVE_PRODUCER).put_bytes(name.as_bytes()),
            Op::Progress { producer, sequence, cursor } => {
                tagged(out, PROGRESS).put_bytes(producer.as_bytes());
                out.put_optional(*sequence, Put::put_varint);
                out.put_optional(*cursor, Put::put_bytes);
            }
            Op::CommitOffsets { group, offsets } => {
                tagged(out, COMMIT_OFFSETS).put_bytes(group.as_bytes());
                out.put_list(offsets, |out, offset| offset.encode(out));
            }
            Op::DeleteGroup(group) => tagged(out, DELETE_GROUP).put_bytes(group.as_bytes()),
            Op::RememberId { partition, offset, id } => {
                put_partition(tagged(out, REMEMBER_ID), *partition);
                out.put_varint(*offset);
                out.put_bytes(id);
            }
        }
    }

    /// The entry so far, as ordered at `time_ms`.
    #[inline]
    pub fn finish(&mut self, time_ms: i64) -> Entry<'_> {
        self.end_append();
        let len = self.bytes.len() as u32;
        let mut header = &mut self.bytes[..HEADER_BYTES];
        header.put(&len.to_be_bytes());
        header.put(&time_ms.to_be_bytes());
        Entry { bytes: &self.bytes, time_ms }
    }
}

fn tagged(out: &mut Vec<u8>, tag: u8) -> &mut Vec<u8> {
    out.put_u8(tag);
    out
}

#[inline(always)]
pub(super) fn put_partition(out: &mut impl Put, partition: PartitionId) {
    out.put_varint(partition.topic.0);
    out.put_varint(partition.index.into());
}

#[inline(always)]
pub(super) fn partition(cursor: &mut Cursor) -> Decoded<PartitionId> {
    Ok(PartitionId { topic: TopicId(cursor.varint()?), index: cursor.narrow()? })
}

#[derive(Clone, Copy)]
pub(crate) struct Entry<'a> {
    pub bytes: &'a [u8],
    /// When it was ordered, by the wall clock.
    pub time_ms: i64,
}

impl<'a> Entry<'a> {
    /// The entry at the front of `stream`, or `None` if more bytes are needed.
    pub fn split(stream: &'a [u8]) -> Decoded<Option<Self>> {
        let mut cursor = Cursor::new(stream);
        let (Ok(len), Ok(time_ms)) = (cursor.u32(), cursor.i64()) else { return Ok(None) };
        super::ensure(len as usize >= HEADER_BYTES, "an entry shorter than its header")?;
        Ok(stream.get(..len as usize).map(|bytes| Self { bytes, time_ms }))
    }

    #[inline]
    pub fn ops(self) -> Ops<'a> {
        Ops(Cursor::new(&self.bytes[HEADER_BYTES..]))
    }

    /// The operations of an entry that was just built, and so decodes.
    pub fn own_ops(self) -> impl Iterator<Item = Op<'a>> {
        let mut ops = self.ops();
        std::iter::from_fn(move || own(ops.next()))
    }

    /// The records of an entry that was just built.
    pub fn own_records(self) -> impl Iterator<Item = (PartitionId, RecordOp<'a>)> {
        let appends = self
            .own_ops()
            .filter_map(|op| if let Op::Append(partition, records) = op { Some((partition, records)) } else { None });
        appends.flat_map(|(partition, records)| records.map(move |record| (partition, own(record))))
    }
}

pub(crate) fn own<T>(decoded: Decoded<T>) -> T {
    decoded.expect("an entry that was just built decodes")
}

pub(crate) struct Ops<'a>(Cursor<'a>);

impl<'a> Ops<'a> {
    #[inline(always)]
    pub fn next(&mut self) -> Decoded<Option<Op<'a>>> {
        match self.0.u8() {
            Err(_) => Ok(None),
            Ok(TARGET) => {
                let (partition, len) = (partition(&mut self.0)?, self.0.u32()?);
                Ok(Some(Op::Append(partition, RecordOps(self.0.take(len as usize)?))))
            }
            Ok(tag) => control_op(tag, &mut self.0).map(Some),
        }
    }
}

fn control_op<'a>(tag: u8, cursor: &mut Cursor<'a>) -> Decoded<Op<'a>> {
    Ok(match tag {
        CREATE_TOPIC => Op::CreateTopic { name: cursor.text()?, config: TopicConfig::decode(cursor)? },
        ALTER_TOPIC => Op::AlterTopic { topic: TopicId(cursor.varint()?), config: TopicConfig::decode(cursor)? },
        DELETE_TOPIC => Op::DeleteTopic(TopicId(cursor.varint()?)),
        RESERVE_TOPICS => Op::ReserveTopics(cursor.narrow()?),
        ADOPT_TOPICS => Op::AdoptTopics(cursor.list(StoredTopic::decode)?),
        DELETE_BEFORE => Op::DeleteBefore { partition: partition(cursor)?, offset: cursor.quantity()? },
        WITHIN => Op::Within(TransactionId(cursor.quantity()?)),
        END_TRANSACTION => {
            let transaction = TransactionId(cursor.quantity()?);
            Op::EndTransaction(transaction, if cursor.flag()? { Outcome::Commit } else { Outcome::Abort })
        }
        TAKE_PRODUCER => Op::TakeProducer(cursor.text()?),
        REMOVE_PRODUCER => Op::RemoveProducer(cursor.text()?),
        PROGRESS => Op::Progress {
            producer: cursor.text()?,
            sequence: cursor.optional(Cursor::varint)?,
            cursor: cursor.optional(Cursor::bytes)?,
        },
        COMMIT_OFFSETS => Op::CommitOffsets { group: cursor.text()?, offsets: cursor.list(StoredOffset::decode)? },
        DELETE_GROUP => Op::DeleteGroup(cursor.text()?),
        REMEMBER_ID => {
            Op::RememberId { partition: partition(cursor)?, offset: cursor.quantity()?, id: cursor.bytes()? }
        }
        _ => return Err(DecodeError::Malformed("an unknown operation")),
    })
}
