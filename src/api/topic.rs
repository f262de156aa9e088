//! A handle to a topic.

use super::{Log, OwnedRecord, Pending, Reader, Record, Start};
use crate::{
    Error, Isolation, Offsets, Position, Result, TopicConfig, TopicSettings,
    engine::{Engine, Patience, SharedTopic, Verdict, Write},
    format::{PartitionId, entry::EntryBuilder, murmur2},
    partition::{Fetched, Want},
    ticket::Ticket,
};
use std::{fmt, slice, sync::Arc};

type Partitioner = dyn Fn(Option<&[u8]>, Option<&[u8]>, u32) -> u32 + Send + Sync;

/// A named set of partitions, each an ordered log of records. The handle is cheap to clone, and keeps its log open.
///
/// Its writes fail, with nothing stored, on a record or a write that is too large, a partition that does not exist, a
/// record that the topic's settings refuse, a deleted topic, a full disk or log, or no room after
/// [`max_wait`](crate::Config::max_wait). Only an error whose [`outcome_unknown`](crate::Error::outcome_unknown) says
/// so may have stored them.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # let log = skidway::Log::open(dir.path(), Default::default())?;
/// use skidway::{Record, TopicConfig};
///
/// let orders = log.ensure_topic("orders", TopicConfig::default().partitions(3))?;
/// let at = orders.append(Record::new("created").key("order-1"))?;
/// assert_eq!(at.partition, orders.partition_for("order-1"));
///
/// let record = orders.get(at.partition, at.offset)?.expect("it was acknowledged");
/// assert_eq!(record.value(), Some(&b"created"[..]));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Topic {
    pub(crate) log: Log,
    pub(crate) shared: Arc<SharedTopic>,
    partitioner: Option<Arc<Partitioner>>,
}

/// A topic's settings and partitions, from [`Topic::describe`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TopicInfo {
    /// Its name.
    pub name: String,
    /// Its stored settings.
    pub settings: TopicSettings,
    /// Its partitions, in order.
    pub partitions: Vec<PartitionInfo>,
}

/// The state of one partition.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PartitionInfo {
    /// Its number.
    pub partition: u32,
    /// Where it starts and ends.
    pub offsets: Offsets,
    /// How many offsets lie between the stable offset and the high watermark, hidden from committed readers.
    pub held_back: u64,
    /// The [id](crate::TransactionInfo::id) of the open transaction that holds them back.
    pub held_by: Option<u64>,
    /// Its segment files.
    pub segments: usize,
    /// The size of its records, with those that are not in a segment yet.
    pub bytes: u64,
    /// Where its segment files are, once it has any.
    pub directory: std::path::PathBuf,
}

impl Topic {
    pub(super) fn new(log: Log, shared: Arc<SharedTopic>) -> Self {
        Self { log, shared, partitioner: None }
    }

    #[inline]
    pub(crate) fn engine(&self) -> &Arc<Engine> {
        self.log.engine()
    }

    pub(crate) fn has_partitioner(&self) -> bool {
        self.partitioner.is_some()
    }

    /// The topic's name.
    pub fn name(&self) -> &str {
        &self.shared.name
    }

    /// A number to store beside offsets that are kept outside the log, to tell later whether they are this topic's. It
    /// survives restarts, and differs for a topic of the same name that was made later, is in another log, or is in a
    /// [backup](Log::backup) or a repaired log. It may block for a sync that is due, and fails if the topic is deleted.
    pub fn id(&self) -> Result<u128> {
        self.engine().identity(&self.shared)
    }

    /// How many partitions it has now.
    pub fn partitions(&self) -> u32 {
        self.shared.partition_count()
    }

    /// The partition that records with this key go to, which is the one that Kafka's Java client would pick.
    /// It depends on the number of partitions, so adding some moves keys. A [partitioner](Self::with_partitioner) is
    /// asked instead, with no value.
    pub fn partition_for(&self, key: impl AsRef<[u8]>) -> u32 {
        self.choose_partition(Some(key.as_ref()), None, self.partitions())
    }

    /// A handle to the same topic whose records go where `partitioner` says, unless they name a partition. It is
    /// given the key, the value and the number of partitions, on the appending thread. It is not stored.
    #[must_use]
    pub fn with_partitioner(
        &self,
        partitioner: impl Fn(Option<&[u8]>, Option<&[u8]>, u32) -> u32 + Send + Sync + 'static,
    ) -> Self {
        Self { partitioner: Some(Arc::new(partitioner)), ..self.clone() }
    }

    /// Appends a record, and blocks until it has the configured [durability](crate::Durability). Threads that append
    /// at the same time share a sync.
    pub fn append(&self, record: Record) -> Result<Position> {
        let (ticket, position) = self.order_one(&record, Patience::Wait)?;
        self.engine().journal.wait_published(ticket).map(|()| position)
    }

    /// Appends all of the records or none, with one sync, and blocks until they are durable. Gives their positions.
    pub fn append_all<'a>(&self, records: impl IntoIterator<Item = Record<'a>>) -> Result<Vec<Position>> {
        self.send_all(records)?.wait()
    }

    /// Gives a record its place in the order, and returns before it is durable. It blocks to wait for room, and a
    /// refusal may block for a sync. The first record with an [id](Record::id) after an open also reads the topic's
    /// remembered ids. With the default durability, the record is synced after the [linger](crate::Config::linger),
    /// unless someone waits for it sooner.
    pub fn send(&self, record: Record) -> Result<Pending> {
        self.order_one(&record, Patience::Wait)
            .map(|(ticket, position)| Pending::new(self.engine().clone(), ticket, position))
    }

    /// As [`send`](Self::send), but fails with [`NoRoom`](crate::Error::NoRoom) rather than wait for room.
    pub fn try_send(&self, record: Record) -> Result<Pending> {
        self.order_one(&record, Patience::Refuse)
            .map(|(ticket, position)| Pending::new(self.engine().clone(), ticket, position))
    }

    /// As [`append_all`](Self::append_all), but returns before the records are durable, as [`send`](Self::send) does.
    pub fn send_all<'a>(&self, records: impl IntoIterator<Item = Record<'a>>) -> Result<Pending<Vec<Position>>> {
        let (records, config) = (records.into_iter(), &self.engine().config);
        let (expected, made_at) = (records.size_hint().0, self.engine().topic_changes());
        let (mut entry, mut count, mut has_ids) = (EntryBuilder::with_capacity(0), 0, false);
        for record in records {
            if count == 0 {
                entry.reserve(expected.saturating_mul(record.size_hint()).min(1 << 20));
            }
            self.encode(&record, &mut entry, config)?;
            (count, has_ids) = (count + 1, has_ids | record.id.is_some());
        }
        let mut positions = Vec::with_capacity(count);
        let ticket =
            self.order(&mut entry, has_ids, Patience::Wait, made_at, &mut |position| positions.push(position))?;
        Ok(Pending::new(self.engine().clone(), ticket, positions))
    }

    #[inline]
    fn order_one(&self, record: &Record, patience: Patience) -> Result<(Ticket, Position)> {
        let (config, made_at) = (&self.engine().config, self.engine().topic_changes());
        let mut entry = EntryBuilder::with_capacity(record.size_hint().min(config.max_record_bytes));
        self.encode(record, &mut entry, config)?;
        let mut position = Position::default();
        match self.order(&mut entry, record.id.is_some(), patience, made_at, &mut |placed| position = placed) {
            Err(Error::KeysMoved { .. }) => self.order_one(record, patience),
            ordered => ordered.map(|ticket| (ticket, position)),
        }
    }

    #[inline(always)]
    fn order(
        &self,
        entry: &mut EntryBuilder,
        has_ids: bool,
        patience: Patience,
        made_at: u64,
        placed: &mut impl FnMut(Position),
    ) -> Result<Ticket> {
        let (topics, has_records) = (slice::from_ref(&self.shared), !entry.is_empty());
        self.engine().write(
            Write { entry, topics, has_records, has_ids, within: None, patience, made_at },
            |_| Ok(Verdict::Store),
            placed,
        )
    }

    /// Picks the record's partition, and adds it to `entry`.
    #[inline(always)]
    pub(super) fn encode(&self, record: &Record, entry: &mut EntryBuilder, config: &crate::Config) -> Result<()> {
        record.add_to(entry, self.place(record)?, config.max_record_bytes, config)
    }

    /// Picks the record's partition, if the topic takes such a record.
    #[inline(always)]
    pub(crate) fn place(&self, record: &Record) -> Result<PartitionId> {
        let partitions = self.partitions();
        let index = record
            .partition
            .unwrap_or_else(|| self.choose_partition(record.key.as_deref(), record.value.as_deref(), partitions));
        if index >= partitions {
            return Err(self.shared.unknown_partition(index));
        }
        match record.key.as_deref() {
            None if self.shared.needs_key() => return Err(Error::KeyRequired { topic: self.name().to_owned() }),
            Some(key) if self.shared.has_key_index() && (record.partition.is_some() || self.partitioner.is_some()) => {
                let expected = murmur2::partition_for(key, partitions);
                if index != expected {
                    return Err(Error::WrongPartition { topic: self.name().to_owned(), expected, given: index });
                }
            }
            _ => {}
        }
        Ok(PartitionId { topic: self.shared.id, index })
    }

    #[inline]
    fn choose_partition(&self, key: Option<&[u8]>, value: Option<&[u8]>, partitions: u32) -> u32 {
        match (&self.partitioner, key) {
            (Some(partitioner), _) => partitioner(key, value, partitions),
            _ if partitions == 1 => 0,
            (None, Some(key)) => murmur2::partition_for(key, partitions),
            (None, None) => self.shared.next_in_turn(partitions),
        }
    }

    /// A reader of one partition. It reads files only to find a [`Start::Timestamp`]. It fails if there is no such
    /// partition, the topic is deleted, or the offset is out of range.
    pub fn reader(&self, partition: u32, start: Start) -> Result<Reader> {
        Reader::new(self.clone(), partition, start)
    }

    /// The committed record at an offset. It is `None` if the offset holds a marker or an aborted record, was compacted
    /// away, or has not reached the stable offset. It blocks only to read a file. It fails with
    /// [`Error::OffsetOutOfRange`] below the partition's start, with [`Error::Corrupt`] at damage, and if there is no
    /// such partition or the topic is deleted.
    pub fn get(&self, partition: u32, offset: u64) -> Result<Option<OwnedRecord>> {
        let engine = self.engine();
        engine.check_open()?;
        let partition = self.shared.partition(partition)?;
        let want =
            Want { offsets: offset..offset.saturating_add(1), isolation: Isolation::ReadCommitted, max_bytes: 0 };
        Fetched::lend(|fetched| match partition.fetch(&engine.store, &want, fetched) {
            Ok(_) => {
                Ok(fetched.records.first().map(|record| OwnedRecord::copy_of(&partition, fetched.bytes(), record)))
            }
            Err(Error::OffsetOutOfRange { end, .. }) if offset > end => Ok(None),
            Err(error) => Err(error),
        })
    }

    /// Where a partition starts and ends. It does not block. It fails if there is no such partition or the topic is
    /// deleted.
    pub fn offsets(&self, partition: u32) -> Result<Offsets> {
        self.engine().check_open()?;
        self.shared.partition(partition)?.offsets(&self.engine().store)
    }

    /// Deletes a partition's records below `offset`, and blocks until that is durable. Reading them is then
    /// [`Error::OffsetOutOfRange`], and each file goes once all its records are deleted. It fails if the offset is
    /// beyond the end, or beyond the first record of an open transaction.
    pub fn delete_before(&self, partition: u32, offset: u64) -> Result<()> {
        self.engine().delete_before(&self.shared.partition(partition)?, offset)?;
        self.engine().store.finish_reclaiming();
        Ok(())
    }

    /// The topic's settings and the state of each partition. It may block for a sync that is due, and fails if the
    /// topic is deleted.
    pub fn describe(&self) -> Result<TopicInfo> {
        let (settings, store) = (self.engine().settings(&self.shared)?, &self.engine().store);
        let describe = |index| {
            let partition = self.shared.partition(index)?;
            let status = partition.status(store)?;
            Ok(PartitionInfo {
                partition: index,
                offsets: status.offsets,
                held_back: status.offsets.high_watermark - status.offsets.stable,
                held_by: status.held_by.map(|transaction| transaction.0),
                segments: status.segments,
                bytes: status.bytes,
                directory: store.directory_of(&partition),
            })
        };
        let partitions = (0..settings.partitions()).map(describe).collect::<Result<_>>()?;
        Ok(TopicInfo { name: self.name().to_owned(), settings, partitions })
    }

    /// Changes the settings that `config` was given, and blocks until that is durable. It fails if a setting cannot
    /// work or the topic is deleted. Partitions can be added but not removed. **Adding partitions moves keys:** a key's
    /// new records may go to another partition than its old ones, and are then not ordered with them.
    pub fn alter(&self, config: TopicConfig) -> Result<()> {
        self.engine().alter_topic(&self.shared, &config)
    }
}

impl fmt::Debug for Topic {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Topic").field("name", &self.name()).field("partitions", &self.partitions()).finish()
    }
}
