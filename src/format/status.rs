//! The status file: what a live writer tells other processes that is not in its journal.

use super::{
    Decoded, JournalPosition, PartitionId, TopicId, TransactionId, entry, envelope,
    metrics::WriterMetrics,
    wire::{Cursor, Put},
};
use std::time::Duration;

const MAGIC: &[u8; 8] = b"SKIDWAYS";

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Status {
    /// When it was written, by the wall clock and by the writer's monotonic clock.
    pub wall_ms: i64,
    pub clock_nanos: u64,
    pub report: Report,
}

/// The part that stays the same while the log is idle.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Report {
    /// The journal has the configured durability at least this far.
    pub published: JournalPosition,
    pub is_buffered: bool,
    pub has_stopped: bool,
    pub metrics: WriterMetrics,
    pub transactions: Vec<LiveTransaction>,
    pub groups: Vec<Roster>,
}

/// What only the writer knows of an open transaction.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct LiveTransaction {
    pub id: TransactionId,
    pub producer: Option<String>,
    /// By the writer's monotonic clock.
    pub began_nanos: u64,
    pub timeout: Duration,
    pub has_appended: bool,
}

/// Who is in a group.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Roster {
    pub group: String,
    pub generation: u64,
    pub is_rebalancing: bool,
    /// Those that a member subscribes to.
    pub topics: Vec<TopicId>,
    /// Each one's name, and the partitions that it owns.
    pub members: Vec<(String, Vec<PartitionId>)>,
}

impl Status {
    pub fn encode(&self) -> Vec<u8> {
        let (mut out, report) = (Vec::new(), &self.report);
        out.put_zigzag(self.wall_ms);
        out.put_varint(self.clock_nanos);
        out.put_varint(report.published.0);
        out.put_u8(report.is_buffered.into());
        out.put_u8(report.has_stopped.into());
        report.metrics.encode(&mut out);
        out.put_list(&report.transactions, |out, transaction| {
            out.put_varint(transaction.id.0);
            out.put_optional(transaction.producer.as_deref().map(str::as_bytes), Put::put_bytes);
            out.put_varint(transaction.began_nanos);
            out.put_varint(transaction.timeout.as_nanos().try_into().unwrap_or(u64::MAX));
            out.put_u8(transaction.has_appended.into());
        });
        out.put_list(&report.groups, |out, roster| roster.encode(out));
        envelope::seal(MAGIC, envelope::VERSION, &out)
    }

    pub fn decode(bytes: &[u8]) -> Decoded<Self> {
        let (mut body, _) = envelope::open(MAGIC, bytes)?;
        let (wall_ms, clock_nanos) = (body.zigzag()?, body.varint()?);
        let report = Report {
            published: JournalPosition(body.quantity()?),
            is_buffered: body.flag()?,
            has_stopped: body.flag()?,
            metrics: WriterMetrics::decode(&mut body)?,
            transactions: body.list(|body| {
                Ok(LiveTransaction {
                    id: TransactionId(body.quantity()?),
                    producer: body.optional(Cursor::text)?.map(String::from),
                    began_nanos: body.varint()?,
                    timeout: Duration::from_nanos(body.varint()?),
                    has_appended: body.flag()?,
                })
            })?,
            groups: body.list(Roster::decode)?,
        };
        Ok(Self { wall_ms, clock_nanos, report })
    }
}

impl Roster {
    fn encode(&self, out: &mut Vec<u8>) {
        out.put_bytes(self.group.as_bytes());
        out.put_varint(self.generation);
        out.put_u8(self.is_rebalancing.into());
        out.put_list(&self.topics, |out, topic| out.put_varint(topic.0));
        out.put_list(&self.members, |out, (name, partitions)| {
            out.put_bytes(name.as_bytes());
            out.put_list(partitions, |out, &partition| entry::put_partition(out, partition));
        });
    }

    fn decode(body: &mut Cursor) -> Decoded<Self> {
        Ok(Self {
            group: body.text()?.to_owned(),
            generation: body.varint()?,
            is_rebalancing: body.flag()?,
            topics: body.list(|body| body.varint().map(TopicId))?,
            members: body.list(|body| Ok((body.text()?.to_owned(), body.list(entry::partition)?)))?,
        })
    }
}
