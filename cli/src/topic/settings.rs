//! A topic's settings as options, and as they are shown.

use crate::{
    terminal::{fields, or_dash},
    units::{self, limit, milliseconds, parse_duration_limit, parse_size, parse_size_limit},
};
use clap::{
    Args,
    builder::{BoolishValueParser, PossibleValuesParser, TypedValueParser},
};
use serde_json::{Value, json};
use skidway::{Compression, TopicConfig, TopicSettings};
use std::time::Duration;

#[derive(Args)]
#[command(next_help_heading = "Settings")]
pub struct Settings {
    /// The number of partitions. Adding some later moves keys
    #[arg(long, value_name = "N")]
    pub partitions: Option<u32>,
    /// Delete a partition's oldest records beyond this size, such as 10GiB or unlimited
    #[arg(long, value_name = "SIZE", value_parser = parse_size_limit)]
    retention_bytes: Option<u64>,
    /// Delete records this long after their append, such as 7d or unlimited
    #[arg(long, value_name = "DURATION", value_parser = parse_duration_limit)]
    retention_age: Option<Duration>,
    /// Delete only what all these groups have committed. Give it once for each group, or '' for none
    #[arg(long, value_name = "GROUP")]
    delete_when_committed_by: Option<Vec<String>>,
    /// Keep only each key's last record
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    #[arg(value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    compact: Option<bool>,
    /// How long compaction keeps a tombstone
    #[arg(long, value_name = "DURATION", value_parser = parse_duration_limit)]
    tombstone_grace: Option<Duration>,
    /// Compact once any record has waited this long
    #[arg(long, value_name = "DURATION", value_parser = parse_duration_limit)]
    compaction_deadline: Option<Duration>,
    /// How batches are compressed. Programs that open the log need the codec's feature
    #[arg(long, value_name = "CODEC", ignore_case = true, value_parser = codecs())]
    compression: Option<Compression>,
    /// Let records be found by key
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    #[arg(value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    key_index: Option<bool>,
    /// Start a new segment file at this size
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    segment_bytes: Option<u64>,
    /// Start a new segment file at this age
    #[arg(long, value_name = "DURATION", value_parser = parse_duration_limit)]
    segment_age: Option<Duration>,
    /// How many record ids to remember
    #[arg(long, value_name = "N")]
    dedup_window: Option<u64>,
    /// Forget a record id after this long
    #[arg(long, value_name = "DURATION", value_parser = parse_duration_limit)]
    dedup_age: Option<Duration>,
}

fn codecs() -> impl TypedValueParser<Value = Compression> {
    PossibleValuesParser::new(["none", "gzip", "snappy", "lz4", "zstd"]).try_map(|name| name.parse())
}

impl Settings {
    /// Holds only the settings that were given.
    pub fn config(&self) -> TopicConfig {
        let mut config = TopicConfig::default();
        macro_rules! copy {
            ($($name:ident),*) => {$(
                if let Some(value) = self.$name {
                    config = config.$name(value);
                }
            )*};
        }
        copy!(partitions, retention_bytes, retention_age, compact, tombstone_grace, compaction_deadline);
        copy!(compression, key_index, segment_bytes, segment_age, dedup_window, dedup_age);
        match &self.delete_when_committed_by {
            Some(groups) if groups == &[""] => config.delete_when_committed_by([""; 0]),
            Some(groups) => config.delete_when_committed_by(groups),
            None => config,
        }
    }
}

/// The library gives these two settings as the longest duration when they have no limit.
fn limited(duration: Duration) -> Option<Duration> {
    Some(duration).filter(|&duration| milliseconds(duration) != u64::MAX)
}

/// Named as the options are.
pub fn text(settings: &TopicSettings) -> String {
    let age = |age: Option<Duration>| limit(age.map(units::duration));
    let groups = Some(settings.delete_when_committed_by().join(", ")).filter(|groups| !groups.is_empty());
    fields(&[
        ("partitions", &settings.partitions()),
        ("retention-bytes", &limit(settings.retention_bytes().map(units::size))),
        ("retention-age", &age(settings.retention_age())),
        ("delete-when-committed-by", &or_dash(groups)),
        ("compact", &settings.compact()),
        ("tombstone-grace", &age(limited(settings.tombstone_grace()))),
        ("compaction-deadline", &age(settings.compaction_deadline())),
        ("compression", &settings.compression().name()),
        ("key-index", &settings.key_index()),
        ("segment-bytes", &units::size(settings.segment_bytes())),
        ("segment-age", &age(limited(settings.segment_age()))),
        ("dedup-window", &settings.dedup_window()),
        ("dedup-age", &age(settings.dedup_age())),
    ])
}

pub fn json(settings: &TopicSettings) -> Value {
    json!({
        "partitions": settings.partitions(),
        "retention_bytes": settings.retention_bytes(),
        "retention_age_ms": settings.retention_age().map(milliseconds),
        "delete_when_committed_by": settings.delete_when_committed_by(),
        "compact": settings.compact(),
        "tombstone_grace_ms": limited(settings.tombstone_grace()).map(milliseconds),
        "compaction_deadline_ms": settings.compaction_deadline().map(milliseconds),
        "compression": settings.compression().name(),
        "key_index": settings.key_index(),
        "segment_bytes": settings.segment_bytes(),
        "segment_age_ms": limited(settings.segment_age()).map(milliseconds),
        "dedup_window": settings.dedup_window(),
        "dedup_age_ms": settings.dedup_age().map(milliseconds),
    })
}
