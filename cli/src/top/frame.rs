//! What `top` shows: the difference of two samples.

use super::Sample;
use crate::{
    group::lag,
    terminal::{Table, fields, or_dash},
    units::{self, count, size},
};
use serde::Serialize;
use serde_json::Value;
use skidway::{GroupPartition, PartitionMetrics, WriterMetrics};
use std::{collections::BTreeMap, time::Duration};

/// A rate is `None` until there are two samples of the same thing.
#[derive(Serialize)]
pub struct Frame {
    writer: Option<Writer>,
    disk_bytes: u64,
    free_disk_bytes: Option<u64>,
    open_transactions: u64,
    topics: Vec<TopicRow>,
    groups: Vec<GroupRow>,
}

#[derive(Serialize)]
struct Writer {
    process: Option<String>,
    records_per_second: Option<f64>,
    bytes_per_second: Option<f64>,
    errors_per_second: Option<f64>,
    syncs_per_second: Option<f64>,
    mean_sync_micros: Option<f64>,
    p99_sync_micros: Option<u64>,
    writes_per_sync: Option<f64>,
    commits_per_second: Option<f64>,
    aborts_per_second: Option<f64>,
    buffer_bytes: u64,
    buffer_limit_bytes: u64,
    waiting_writers: u64,
    journal_bytes: u64,
    journal_limit_bytes: u64,
    background_failures: u64,
    failure: Option<String>,
}

#[derive(Serialize)]
struct TopicRow {
    name: String,
    partitions: usize,
    offsets_per_second: Option<f64>,
    bytes: u64,
    held_back: u64,
}

#[derive(Serialize)]
struct GroupRow {
    name: String,
    topic: String,
    members: usize,
    offsets_per_second: Option<f64>,
    lag: u64,
    held_back: u64,
    #[serde(skip)]
    cause: String,
}

/// A counter that went back was started again, so it has no rate.
fn rate(before: Option<u64>, now: u64, time: Duration) -> Option<f64> {
    Some(now.checked_sub(before?)? as f64 / time.as_secs_f64()).filter(|_| !time.is_zero())
}

impl Frame {
    pub fn between(before: &Sample, now: &Sample) -> Self {
        Self {
            writer: now.metrics.writer.as_ref().map(|metrics| Writer::between(before, now, metrics)),
            disk_bytes: now.metrics.disk_bytes,
            free_disk_bytes: now.metrics.free_disk_bytes,
            open_transactions: now.metrics.open_transactions,
            topics: topic_rows(before, now),
            groups: group_rows(before, now),
        }
    }

    pub fn json(&self) -> Value {
        serde_json::to_value(self).expect("a frame has only strings for keys")
    }

    pub fn text(&self) -> String {
        let mut topics = Table::new(&["TOPIC", ">PARTITIONS", ">APPENDED/S", ">SIZE", ">HELD-BACK"]);
        for row in &self.topics {
            topics.row(&[&row.name, &row.partitions, &whole(row.offsets_per_second), &size(row.bytes), &row.held_back]);
        }
        let mut groups = Table::new(&["GROUP", "TOPIC", ">MEMBERS", ">COMMITTED/S", ">LAG", "CAUSE"]);
        for row in &self.groups {
            groups.row(&[&row.name, &row.topic, &row.members, &whole(row.offsets_per_second), &row.lag, &row.cause]);
        }
        let mut lines = self.writer.as_ref().map_or_else(|| vec![("writer", "none".to_owned())], Writer::lines);
        lines.push((
            "disk",
            format!("{} used, {} free", size(self.disk_bytes), or_dash(self.free_disk_bytes.map(size))),
        ));
        lines.push(("open", count(self.open_transactions, "transaction")));
        let summary = fields(&lines.iter().map(|(name, value)| (*name, value as _)).collect::<Vec<_>>());
        format!("{summary}\n\n{topics}\n\n{groups}")
    }
}

impl Writer {
    fn between(before: &Sample, now: &Sample, metrics: &WriterMetrics) -> Self {
        let earlier = before.metrics.writer.as_ref().filter(|_| before.writer == now.writer);
        let time = now.metrics.taken_at.duration_since(before.metrics.taken_at).unwrap_or_default();
        let rate_of = |counter: fn(&WriterMetrics) -> u64| rate(earlier.map(counter), counter(metrics), time);
        let syncs = earlier.map(|earlier| metrics.sync_micros.since(&earlier.sync_micros));
        Self {
            process: now.writer.clone(),
            records_per_second: rate_of(|metrics| metrics.records),
            bytes_per_second: rate_of(|metrics| metrics.written_bytes),
            errors_per_second: rate_of(|metrics| metrics.write_errors),
            syncs_per_second: rate_of(|metrics| metrics.sync_micros.count()),
            mean_sync_micros: syncs.as_ref().and_then(|syncs| syncs.mean()),
            p99_sync_micros: syncs.and_then(|syncs| syncs.quantile(0.99)),
            writes_per_sync: earlier.and_then(|earlier| metrics.writes_per_sync.since(&earlier.writes_per_sync).mean()),
            commits_per_second: rate_of(|metrics| metrics.transactions_committed),
            aborts_per_second: rate_of(|metrics| metrics.transactions_aborted),
            buffer_bytes: metrics.buffer_bytes,
            buffer_limit_bytes: metrics.buffer_limit_bytes,
            waiting_writers: metrics.waiting_writers,
            journal_bytes: metrics.journal_bytes,
            journal_limit_bytes: metrics.journal_limit_bytes,
            background_failures: metrics.background_failures,
            failure: metrics.failure.clone(),
        }
    }

    fn lines(&self) -> Vec<(&'static str, String)> {
        let latency = |micros: Option<f64>| or_dash(micros.map(units::latency));
        let (records, errors) = (whole(self.records_per_second), whole(self.errors_per_second));
        let bytes = or_dash(self.bytes_per_second.map(|rate| size(rate as u64)));
        let (syncs, group) = (whole(self.syncs_per_second), whole(self.writes_per_sync));
        let (mean, p99) = (latency(self.mean_sync_micros), latency(self.p99_sync_micros.map(|micros| micros as f64)));
        let (commits, aborts) = (whole(self.commits_per_second), whole(self.aborts_per_second));
        let (buffers, waiting) = (size(self.buffer_bytes), count(self.waiting_writers, "writer"));
        let mut lines = vec![
            ("writer", or_dash(self.process.as_ref())),
            ("appends", format!("{records} records/s, {bytes}/s, {errors} errors/s")),
            ("syncs", format!("{syncs}/s, {group} writes each, mean {mean}, p99 {p99}")),
            ("transactions", format!("{commits} commits/s, {aborts} aborts/s")),
            ("buffers", format!("{buffers} of {}, {waiting} waiting", size(self.buffer_limit_bytes))),
            ("journal", format!("{} of {}", size(self.journal_bytes), size(self.journal_limit_bytes))),
        ];
        if self.background_failures > 0 {
            lines.push(("background", count(self.background_failures, "failure")));
        }
        lines.extend(self.failure.clone().map(|failure| ("FAILURE", failure)));
        lines
    }
}

fn whole(number: Option<f64>) -> String {
    or_dash(number.map(|number| format!("{number:.0}")))
}

fn topic_rows(before: &Sample, now: &Sample) -> Vec<TopicRow> {
    fn by_topic(sample: &Sample) -> impl Iterator<Item = (&String, &[PartitionMetrics])> {
        sample.metrics.partitions.chunk_by(|a, b| a.topic == b.topic).map(|all| (&all[0].topic, all))
    }
    let end = |all: &[PartitionMetrics]| all.iter().map(|partition| partition.offsets.high_watermark).sum();
    let earlier: BTreeMap<_, u64> = by_topic(before).map(|(name, all)| (name, end(all))).collect();
    let row = |(name, all): (&String, &[PartitionMetrics])| TopicRow {
        name: name.clone(),
        partitions: all.len(),
        offsets_per_second: rate(earlier.get(name).copied(), end(all), now.at - before.at),
        bytes: all.iter().map(|partition| partition.bytes).sum(),
        held_back: all.iter().map(PartitionMetrics::held_back).sum(),
    };
    by_topic(now).map(row).collect()
}

fn group_rows(before: &Sample, now: &Sample) -> Vec<GroupRow> {
    let same_topic = |a: &GroupPartition, b: &GroupPartition| a.topic == b.topic;
    let next = |all: &[GroupPartition]| all.iter().map(|one| one.committed.unwrap_or(one.offsets.start)).sum::<u64>();
    let mut earlier = BTreeMap::new();
    for group in &before.groups {
        earlier.extend(group.partitions.chunk_by(same_topic).map(|all| ((&group.name, &all[0].topic), next(all))));
    }
    let mut rows = Vec::new();
    for group in &now.groups {
        for all in group.partitions.chunk_by(same_topic) {
            let (topic, (lag, held_back)) = (&all[0].topic, lag::totals(all));
            rows.push(GroupRow {
                name: group.name.clone(),
                topic: topic.clone(),
                members: group.members.len(),
                offsets_per_second: rate(earlier.get(&(&group.name, topic)).copied(), next(all), now.at - before.at),
                lag,
                held_back,
                cause: lag::explain(all),
            });
        }
    }
    rows
}
