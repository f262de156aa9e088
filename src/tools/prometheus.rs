//! Metrics in Prometheus's text format.

use super::{Metrics, PartitionMetrics};
use crate::{Histogram, WriterMetrics};
use std::fmt::{Display, Write};

const MICROS_PER_SECOND: f64 = 1e6;

type PartitionGauge = (&'static str, &'static str, fn(&PartitionMetrics) -> u64);

const PARTITION_GAUGES: [PartitionGauge; 6] = [
    ("partition_start_offset", "The lowest offset that can be read.", |at| at.offsets.start),
    ("partition_stable_offset", "Where committed readers stop.", |at| at.offsets.stable),
    ("partition_high_watermark", "Where uncommitted readers stop.", |at| at.offsets.high_watermark),
    ("partition_stable_distance", "Offsets that an open transaction holds back.", PartitionMetrics::held_back),
    ("partition_bytes", "The size of the partition's records.", |at| at.bytes),
    ("partition_segments", "The partition's segment files.", |at| at.segments),
];

impl Metrics {
    /// The snapshot in Prometheus's text format, with every name starting `skidway_`.
    pub fn to_prometheus(&self) -> String {
        let mut text = Text::default();
        text.gauge("writer_up", "Whether a process has the log open for writing.", self.writer.is_some().into());
        self.writer.iter().for_each(|writer| text.writer(writer));
        text.gauge("disk_bytes", "The disk space that the log takes.", self.disk_bytes);
        self.free_disk_bytes.iter().for_each(|&free| text.gauge("disk_free_bytes", "Free space beside the log.", free));
        text.gauge("open_transactions", "Transactions that are open.", self.open_transactions);
        for (name, help, value) in PARTITION_GAUGES {
            text.family(name, "gauge", help);
            for at in &self.partitions {
                text.sample(name, &[("topic", &at.topic), ("partition", &at.partition)], value(at));
            }
        }
        text.family("group_members", "gauge", "The group's members.");
        self.groups.iter().for_each(|group| text.sample("group_members", &[("group", &group.name)], group.members));
        text.family("group_generation", "gauge", "Assignments since the group last had no member.");
        self.groups
            .iter()
            .for_each(|group| text.sample("group_generation", &[("group", &group.name)], group.generation));
        text.family("group_lag", "gauge", "Offsets from the group's to the stable offset.");
        for group in &self.groups {
            for at in &group.lag {
                text.sample(
                    "group_lag",
                    &[("group", &group.name), ("topic", &at.topic), ("partition", &at.partition)],
                    at.lag,
                );
            }
        }
        text.0
    }
}

#[derive(Default)]
struct Text(String);

impl Text {
    fn writer(&mut self, writer: &WriterMetrics) {
        for (name, help, value) in [
            ("writes_total", "Appends, commits and other entries.", writer.writes),
            ("records_total", "Records appended.", writer.records),
            ("written_bytes_total", "The size of the writes in the journal.", writer.written_bytes),
            ("write_errors_total", "Appends and commits that were refused.", writer.write_errors),
            ("transactions_committed_total", "Transactions that committed.", writer.transactions_committed),
            ("transactions_aborted_total", "Transactions that were aborted.", writer.transactions_aborted),
            ("checkpoints_total", "Checkpoints written.", writer.checkpoints),
            ("background_failures_total", "Failures of background work.", writer.background_failures),
        ] {
            self.family(name, "counter", help);
            self.sample(name, &[], value);
        }
        self.gauge("buffer_bytes", "Memory for records that are not in a segment yet.", writer.buffer_bytes);
        self.gauge("buffer_limit_bytes", "The budget for that memory.", writer.buffer_limit_bytes);
        self.gauge("waiting_writers", "Callers who wait for room.", writer.waiting_writers);
        self.gauge("journal_bytes", "The part of the journal that is in use.", writer.journal_bytes);
        self.gauge("journal_limit_bytes", "The journal's cap.", writer.journal_limit_bytes);
        self.gauge("failing", "Whether the log has stopped, or cannot checkpoint.", writer.failure.is_some().into());
        self.histogram("sync_seconds", "How long syncs take.", &writer.sync_micros, 4..24, MICROS_PER_SECOND);
        self.histogram("writes_per_sync", "How many writes share a sync.", &writer.writes_per_sync, 0..17, 1.0);
        let durations = &writer.transaction_micros;
        self.histogram("transaction_seconds", "How long transactions are open.", durations, 6..31, MICROS_PER_SECOND);
    }

    fn gauge(&mut self, name: &str, help: &str, value: u64) {
        self.family(name, "gauge", help);
        self.sample(name, &[], value);
    }

    /// Its bounds are two to these `powers`, the same in every scrape.
    fn histogram(&mut self, name: &str, help: &str, values: &Histogram, powers: std::ops::Range<u32>, per_unit: f64) {
        self.family(name, "histogram", help);
        let bucket = format!("{name}_bucket");
        for bound in powers.map(|power| 1 << power) {
            let count: u64 = values.buckets().take_while(|&(upper, _)| upper <= bound).map(|(_, count)| count).sum();
            self.sample(&bucket, &[("le", &(bound as f64 / per_unit))], count);
        }
        self.sample(&bucket, &[("le", &"+Inf")], values.count());
        self.sample(&format!("{name}_sum"), &[], values.sum() as f64 / per_unit);
        self.sample(&format!("{name}_count"), &[], values.count());
    }

    fn family(&mut self, name: &str, kind: &str, help: &str) {
        let _ = writeln!(self.0, "# HELP skidway_{name} {help}\n# TYPE skidway_{name} {kind}");
    }

    fn sample(&mut self, name: &str, labels: &[(&str, &dyn Display)], value: impl Display) {
        let escaped = |text: String| text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        let pairs: Vec<_> =
            labels.iter().map(|(label, text)| format!("{label}=\"{}\"", escaped(text.to_string()))).collect();
        let labels = if pairs.is_empty() { String::new() } else { format!("{{{}}}", pairs.join(",")) };
        let _ = writeln!(self.0, "skidway_{name}{labels} {value}");
    }
}
