//! Taking in a Kafka broker's partitions. Batches are checked and copied as they are, but for their leader epoch.

use super::{
    kafka_directory::{self, KafkaDirectory, KafkaPartition, KafkaSegment, MAX_OFFSET},
    progress::{Meter, Progress},
    walk,
};
use crate::{
    Compression, Log, Result, TopicConfig, TopicSettings,
    api::absolute,
    engine::{Engine, Newcomers},
    format::{
        DecodeError, PartitionId, ProducerId, TopicId,
        batch::{self, Batch, Kind, Outcome, Summary},
        checkpoint::{StoredPartition, StoredTopic},
        record::{self, Base},
    },
    partition::{BatchScanner, BuildLimits, SegmentBuilder},
    sys::{BulkSync, Mode},
};
use std::{collections::BTreeMap, path::Path};

/// The most offsets that one batch, or one of Kafka's segments, can account for.
const MAX_SPAN: u64 = i32::MAX as u64;
/// Each span of a gap takes a segment, so a larger one is taken for a misnamed file.
const MAX_GAP: u64 = 1024 * MAX_SPAN;

/// What [`Log::import`] took in.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ImportReport {
    /// The partitions that the source had, by topic.
    pub partitions: Vec<PartitionCopy>,
    /// The directories that were left out: Kafka's internal topics, and partitions that the broker had set aside.
    pub skipped: Vec<String>,
    /// The transactions that were open, and are now aborted.
    pub aborted: Vec<AbortedImport>,
}

/// A partition as an import or an export wrote it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PartitionCopy {
    /// The topic's name.
    pub topic: String,
    /// The partition.
    pub partition: u32,
    /// Its first offset.
    pub start: u64,
    /// One past its last, counting the markers that abort open transactions.
    pub end: u64,
    /// Its segment files.
    pub segments: u64,
    /// Their size.
    pub bytes: u64,
}

/// A transaction that was open in a partition of the source.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AbortedImport {
    /// The topic's name.
    pub topic: String,
    /// The partition.
    pub partition: u32,
    /// Kafka's id of its producer.
    pub producer_id: u64,
    /// The offset of its first record there.
    pub first_offset: u64,
}

impl Log {
    /// Makes new topics of a stopped Kafka broker's log directory, or of one partition's directory in it. Offsets,
    /// timestamps, headers, codecs, transactions, compaction's gaps and start offsets are kept, and the source is only
    /// read. Topics get default settings, and partitions up to the highest that was found.
    ///
    /// It blocks until all the topics are durable, and they appear together. Other threads can write meanwhile, but a
    /// [`close`](Self::close) ends the import and waits for it.
    ///
    /// # Errors
    /// [`TopicExists`](crate::Error::TopicExists), [`NotKafkaData`](crate::Error::NotKafkaData),
    /// [`OldMessageFormat`](crate::Error::OldMessageFormat), [`CodecMissing`](crate::Error::CodecMissing),
    /// [`Corrupt`](crate::Error::Corrupt) for a damaged source, or a lack of room. Unless the
    /// [outcome is unknown](crate::Error::outcome_unknown), nothing is then left of it. After a crash there is all of
    /// it or none.
    pub fn import(&self, source: impl AsRef<Path>) -> Result<ImportReport> {
        self.import_with_progress(source, |_| {})
    }

    /// As [`import`](Self::import), and tells `progress` how far it has come. That must not close the log.
    pub fn import_with_progress(
        &self,
        source: impl AsRef<Path>,
        mut progress: impl FnMut(Progress),
    ) -> Result<ImportReport> {
        let engine = self.engine();
        engine.check_writable()?;
        let source = KafkaDirectory::read(&engine.disk, &absolute(source.as_ref())?)?;
        let newcomers = Newcomers {
            names: source.topics.keys().map(String::as_str).collect(),
            partitions: source.topics.values().map(partition_count).fold(0, u32::saturating_add),
            bytes: source.bytes(),
        };
        let report = ImportReport { skipped: source.skipped.clone(), ..ImportReport::default() };
        let bulk = BulkSync::new(&engine.disk, engine.store.paths.topics());
        let mut import = Import { engine, bulk: &bulk, meter: Meter::start(newcomers.bytes, &mut progress), report };
        engine.adopt_topics(&newcomers, |first| {
            let topics = source.topics.iter().zip((first.0..).map(TopicId));
            let topics =
                topics.map(|((name, partitions), id)| import.topic(id, name, partitions)).collect::<Result<_>>()?;
            bulk.sync_dir(engine.store.paths.topics())?;
            bulk.sync().map(|()| topics)
        })?;
        import.meter.finish();
        for AbortedImport { topic, partition, producer_id, first_offset } in &import.report.aborted {
            tracing::warn!(topic, partition, producer_id, first_offset, "imported an open transaction as aborted");
        }
        Ok(import.report)
    }
}

fn partition_count(partitions: &BTreeMap<u32, KafkaPartition>) -> u32 {
    partitions.last_key_value().map_or(0, |(last, _)| last + 1)
}

struct Import<'a, 'b> {
    engine: &'a Engine,
    bulk: &'a BulkSync<'a>,
    meter: Meter<'b>,
    report: ImportReport,
}

impl Import<'_, '_> {
    fn topic(&mut self, id: TopicId, name: &str, sources: &BTreeMap<u32, KafkaPartition>) -> Result<StoredTopic> {
        let config = TopicConfig::default().partitions(partition_count(sources));
        config.validate()?;
        let settings = TopicSettings::new(&config);
        let mut partitions = vec![StoredPartition::default(); settings.partitions() as usize];
        for (&index, source) in sources {
            partitions[index as usize] = self.partition(PartitionId { topic: id, index }, name, source, &settings)?;
        }
        self.bulk.sync_dir(&self.engine.store.paths.topic(id))?;
        Ok(StoredTopic {
            id,
            name: name.to_owned(),
            settings,
            partitions,
            remembered_ids: None,
            earlier_ends: Vec::new(),
        })
    }

    fn partition(
        &mut self,
        id: PartitionId,
        topic: &str,
        source: &KafkaPartition,
        settings: &TopicSettings,
    ) -> Result<StoredPartition> {
        let Engine { disk, store, .. } = self.engine;
        let (directory, now_ms) = (store.paths.partition(id), store.wall_ms());
        disk.create_dirs(&directory)?;
        let limits = BuildLimits {
            segment_bytes: store.segment_bytes(settings),
            decoded_bytes: store.max_decoded_bytes,
            now_ms,
        };
        let mut output = Output {
            builder: SegmentBuilder::new(self.bulk, &store.paths, id, limits),
            next: source.segments.first().map_or(source.start, |first| first.base_offset),
            open: BTreeMap::new(),
        };
        for (index, segment) in source.segments.iter().enumerate() {
            let limit = source.segments.get(index + 1).map_or(MAX_OFFSET, |next| next.base_offset);
            self.segment(segment, limit, &mut output)?;
        }
        if let Some(last) = source.segments.last() {
            // A broker's start can be beyond what it had flushed.
            output.skip_to(source.start.max(output.next), &last.path)?;
        }
        for (producer, first_offset) in std::mem::take(&mut output.open) {
            output.abort(producer, first_offset, now_ms)?;
            let (topic, producer_id) = (topic.to_owned(), producer.0);
            self.report.aborted.push(AbortedImport { topic, partition: id.index, producer_id, first_offset });
        }
        let mut stored = StoredPartition { start: source.start, end: output.next, ..StoredPartition::default() };
        output.builder.finish()?.add_to(&mut stored);
        self.report.partitions.push(PartitionCopy {
            topic: topic.to_owned(),
            partition: id.index,
            start: stored.start,
            end: stored.end,
            segments: stored.segments.len() as u64,
            bytes: walk::segment_bytes(&stored),
        });
        self.bulk.sync_dir(&directory).map(|()| stored)
    }

    /// Copies a segment whose offsets are all below `limit`.
    fn segment(&mut self, segment: &KafkaSegment, limit: u64, output: &mut Output) -> Result<()> {
        let path = &segment.path;
        output.skip_to(segment.base_offset, path)?;
        output.builder.seal()?;
        let file = self.engine.disk.open(path.clone(), Mode::Read)?;
        let (mut scanner, mut position) = (BatchScanner::new(file.into(), u64::MAX)?, 0);
        while let Some(bytes) = walk::raw_batch(&mut scanner, position)? {
            self.engine.check_open()?;
            let batch = Batch::decode(bytes).map_err(|cause| cause.in_file(path, position))?;
            let Summary { base: Base { offset, .. }, end_offset, kind, .. } = batch.summary;
            // The checksum does not cover the base offset.
            if offset < output.next || end_offset > limit.min(segment.base_offset + MAX_SPAN + 1) {
                return Err(DecodeError::Malformed("a batch whose offsets are out of order").in_file(path, position));
            }
            output.skip_to(offset, path)?;
            let transaction_start = match kind {
                Kind::Plain => None,
                Kind::Transactional(producer) => Some(*output.open.entry(producer).or_insert(offset)),
                Kind::Marker(producer, _) => output.open.remove(&producer),
            };
            output.builder.push(&batch, bytes, transaction_start)?.map_err(|cause| cause.in_file(path, position))?;
            (output.next, position) = (end_offset, position + bytes.len() as u64);
            self.meter.advance(bytes.len() as u64);
        }
        Ok(())
    }
}

/// A partition that is being written.
struct Output<'a> {
    builder: SegmentBuilder<'a>,
    next: u64,
    /// The first offset of each transaction that has no marker yet.
    open: BTreeMap<ProducerId, u64>,
}

impl Output<'_> {
    /// Accounts with empty batches for offsets that compaction has removed, since in our segments a gap is damage.
    fn skip_to(&mut self, offset: u64, source: &Path) -> Result<()> {
        if offset - self.next > MAX_GAP || offset > MAX_OFFSET {
            return Err(kafka_directory::refuse(source, "its offsets are impossibly far beyond those before it"));
        }
        while self.next < offset {
            self.push(Summary::gap(self.next..offset.min(self.next + MAX_SPAN)), &[], None)?;
        }
        Ok(())
    }

    fn abort(&mut self, producer: ProducerId, first_offset: u64, timestamp: i64) -> Result<()> {
        let mut records = Vec::new();
        record::put_record(&mut records, 0, 0, &batch::marker_body(Outcome::Abort));
        let base = Base { offset: self.next, timestamp, timestamp_is_shared: false };
        let kind = Kind::Marker(producer, Some(Outcome::Abort));
        let summary = Summary { base, end_offset: self.next + 1, max_timestamp: timestamp, count: 1, kind };
        self.push(summary, &records, Some(first_offset))
    }

    fn push(&mut self, summary: Summary, records: &[u8], transaction_start: Option<u64>) -> Result<()> {
        let mut bytes = Vec::new();
        Batch::encode(summary, records, Compression::None, &mut bytes);
        self.next = summary.end_offset;
        self.builder.push_own(&bytes, transaction_start)
    }
}
