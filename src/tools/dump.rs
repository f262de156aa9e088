//! Showing what a segment file holds.

use super::walk;
use crate::{
    Compression, Config, Records, Result, TopicConfig, TopicSettings,
    api::Part,
    format::{
        PartitionId, TopicId,
        batch::{Batch, Header, Kind, Outcome},
    },
    partition::{BatchScanner, Fetched, Partition},
    sys::{Mode, System},
};
use std::{fmt, path::Path, sync::Arc};

/// How a transaction ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Marker {
    /// Its records count.
    Commit,
    /// Committed readers leave its records out.
    Abort,
}

/// What a batch's header says. Unless [`checksum_ok`](Self::checksum_ok), any of it may be wrong.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BatchInfo {
    /// Where it starts in the file.
    pub position: u64,
    /// Its length, with the header.
    pub bytes: u64,
    /// The first offset that it accounts for.
    pub base_offset: u64,
    /// The last. Compaction may have removed any of the records in between.
    pub last_offset: u64,
    /// How many records it has.
    pub record_count: u32,
    /// The epoch of the Kafka leader that wrote it. Ours have 0.
    pub leader_epoch: i32,
    /// Its producer's id. Of ours, only those of transactions have one.
    pub producer_id: Option<u64>,
    /// Its producer's epoch.
    pub producer_epoch: Option<u16>,
    /// The sequence number of its first record.
    pub base_sequence: Option<u32>,
    /// Its codec, or `None` if it names one that is unknown.
    pub compression: Option<Compression>,
    /// What its records' timestamps are counted from.
    pub base_timestamp: i64,
    /// The largest of them.
    pub max_timestamp: i64,
    /// Whether a broker has given every record the largest timestamp.
    pub has_log_append_time: bool,
    /// Whether it is part of a transaction.
    pub is_transactional: bool,
    /// Whether it holds a control record rather than data.
    pub is_control: bool,
    /// What that record decides, if it is an intact marker.
    pub marker: Option<Marker>,
    /// The CRC-32C that is stored.
    pub checksum: u32,
    /// Whether that matches its bytes.
    pub checksum_ok: bool,
}

/// Reads a segment file, Skidway's or Kafka's, with one batch in memory at a time. It needs no log, and changes
/// nothing. Its calls block while they read.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # let log = skidway::Log::open(dir.path(), Default::default())?;
/// # let orders = log.ensure_topic("orders", Default::default())?;
/// # orders.append(skidway::Record::new("created"))?;
/// # log.checkpoint()?;
/// # let path = orders.describe()?.partitions[0].directory.join("00000000000000000000.log");
/// let mut dump = skidway::SegmentDump::open(path)?;
/// while let Some(batch) = dump.next_batch()? {
///     assert!(batch.checksum_ok);
///     assert_eq!(dump.records()?.len(), batch.record_count as usize);
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct SegmentDump {
    scanner: BatchScanner,
    /// Where the batch that was last returned starts, and where the next does.
    current: Option<u64>,
    next: u64,
    /// What its records give as their partition.
    stand_in: Arc<Partition>,
}

impl SegmentDump {
    /// Opens a file, or fails with [`Error::Io`](crate::Error::Io). What is appended later is not read.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let file = System::real().disk.open(path.as_ref().to_owned(), Mode::Read)?;
        let (id, settings) = (PartitionId { topic: TopicId(0), index: 0 }, TopicSettings::new(&TopicConfig::default()));
        let stand_in = Arc::new(Partition::new(id, "".into(), settings.into(), Default::default()));
        Ok(Self { scanner: BatchScanner::new(file.into(), u64::MAX)?, current: None, next: 0, stand_in })
    }

    /// The next batch, or `None` at the end, which trailing zeros also are. A bad checksum is not an error.
    ///
    /// # Errors
    /// [`Corrupt`](crate::Error::Corrupt) if the file ends within a batch or the next cannot be found, and
    /// [`OldMessageFormat`](crate::Error::OldMessageFormat). Neither can be passed.
    pub fn next_batch(&mut self) -> Result<Option<BatchInfo>> {
        let position = self.next;
        self.current = None;
        let Some(bytes) = walk::raw_batch(&mut self.scanner, position)? else { return Ok(None) };
        let described = Header::decode(bytes).map(|header| describe(&header, bytes, position));
        let info = described.map_err(|cause| cause.in_file(self.scanner.path(), position))?;
        (self.current, self.next) = (Some(position), position + info.bytes);
        Ok(Some(info))
    }

    /// The records of the batch that was last returned. A marker has none, and they give 0 as their partition. It
    /// fails if that batch is damaged or needs a codec that is not compiled in, and the next can still be read.
    pub fn records(&mut self) -> Result<Records> {
        let Some(position) = self.current else { return Ok(Records::default()) };
        let fetched = Batch::decode(self.scanner.at(position)?).and_then(|batch| match batch.summary.kind {
            Kind::Marker(..) => Ok(Fetched::default()),
            _ => Fetched::of_batch(&batch, Config::default().max_write_bytes(1 << 30).max_decoded_bytes()),
        });
        let fetched = fetched.map_err(|cause| cause.in_file(self.scanner.path(), position))?;
        let (partition, range) = (self.stand_in.clone(), 0..fetched.records.len());
        Ok(Records { parts: vec![Part { partition, range, fetched: fetched.into(), origin: None }] })
    }
}

fn describe(header: &Header, bytes: &[u8], position: u64) -> BatchInfo {
    let marker = match header.is_control().then(|| Batch::decode(bytes).map(|batch| batch.summary.kind)) {
        Some(Ok(Kind::Marker(_, Some(Outcome::Commit)))) => Some(Marker::Commit),
        Some(Ok(Kind::Marker(_, Some(Outcome::Abort)))) => Some(Marker::Abort),
        _ => None,
    };
    BatchInfo {
        position,
        bytes: bytes.len() as u64,
        base_offset: header.base_offset,
        last_offset: header.base_offset.saturating_add(header.last_delta.into()),
        record_count: header.count,
        leader_epoch: header.leader_epoch as i32,
        producer_id: header.producer.try_into().ok(),
        producer_epoch: header.producer_epoch.try_into().ok(),
        base_sequence: header.sequence.try_into().ok(),
        compression: header.codec(),
        base_timestamp: header.base_timestamp,
        max_timestamp: header.max_timestamp,
        has_log_append_time: header.has_log_append_time(),
        is_transactional: header.is_transactional(),
        is_control: header.is_control(),
        marker,
        checksum: header.checksum,
        checksum_ok: header.vouches_for(bytes),
    }
}

impl fmt::Debug for SegmentDump {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("SegmentDump").field("path", &self.scanner.path()).field("position", &self.next).finish()
    }
}
