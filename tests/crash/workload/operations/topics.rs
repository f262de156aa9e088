//! Making, changing and deleting topics.

use crate::workload::{
    Run,
    model::{Name, Settings, TopicKey, Upkeep},
};
use skidway::{Compression, Topic, TopicConfig};
use std::time::Duration;

/// Few, so that they are often used again.
const NAMES: [Name; 3] = ["audit", "orders", "payments"];
const CODECS: &[Compression] = &[
    Compression::None,
    Compression::None,
    Compression::Gzip,
    Compression::Snappy,
    #[cfg(feature = "lz4")]
    Compression::Lz4,
];

pub fn create(run: &mut Run) {
    let (upkeep, has_key_index) = (any_upkeep(run), run.rng.u8(..3) == 0);
    create_with(run, upkeep, has_key_index);
}

/// One that removes nothing by itself.
pub fn create_plain(run: &mut Run) {
    create_with(run, Upkeep::default(), false);
}

/// One that is compacted within a second, has a key index, and keeps its records for half a minute.
pub fn create_table(run: &mut Run) {
    let [compaction_deadline, retention_age] = [1, 30].map(|seconds| Some(Duration::from_secs(seconds)));
    create_with(run, Upkeep { compact: true, compaction_deadline, retention_age, retention_bytes: None }, true);
}

fn create_with(run: &mut Run, upkeep: Upkeep, has_key_index: bool) {
    let is_free = |name: &Name| !run.model().topics.contains_key(name);
    let name = NAMES.into_iter().find(is_free).unwrap_or(NAMES[0]);
    let (key, partitions) = (TopicKey { name, incarnation: run.next_serial(), has_key_index }, run.rng.u32(1..=2));
    let settings = Settings { dedup_window: run.rng.u64(0..=4), ..any_settings(run, partitions, upkeep) };
    let created = run.log().create_topic(name, config_for(key, settings));
    if let Some((topic, ())) = run.judge(created, |model| model.create_topic(key, settings)) {
        run.acknowledge();
        run.handles.topics.push((key, topic));
    }
}

pub fn alter(run: &mut Run) {
    let Some((key, topic)) = any(run) else { return };
    let partitions = (topic.partitions() + run.rng.u32(0..=1)).min(4);
    let upkeep = any_upkeep(run);
    let settings = any_settings(run, partitions, upkeep);
    let altered = topic.alter(config_for(key, settings));
    if run.judge(altered, |model| model.topic(key).map(|topic| topic.reconfigure(settings))).is_some() {
        run.acknowledge();
    }
}

pub fn delete(run: &mut Run) {
    let Some((key, _)) = any(run) else { return };
    let deleted = run.log().delete_topic(key.name);
    if run.judge(deleted, |model| model.delete_topic(key.name)).is_some() {
        run.acknowledge_as_synced();
    }
}

/// Now and then one that was deleted.
pub(super) fn any(run: &mut Run) -> Option<(TopicKey, Topic)> {
    let may_be_deleted = run.rng.u8(..20) == 0;
    let is_eligible = |(key, _): &&(TopicKey, Topic)| may_be_deleted || exists(run, *key);
    let eligible: Vec<_> = run.handles.topics.iter().filter(is_eligible).cloned().collect();
    run.rng.choice(eligible)
}

pub(super) fn exists(run: &Run, key: TopicKey) -> bool {
    run.model().topics.get(key.name).is_some_and(|topic| topic.key == key)
}

/// No two are the same, so that a reopened log shows which of them it has come to.
fn any_settings(run: &mut Run, partitions: u32, upkeep: Upkeep) -> Settings {
    let segment_bytes = [64, 300, 2_000, 50_000][run.rng.usize(..4)] + u64::from(run.next_serial());
    let compression = CODECS[run.rng.usize(..CODECS.len())];
    Settings { partitions, segment_bytes, dedup_window: run.rng.u64(1..=4), compression, upkeep }
}

/// Often none, since the model knows exactly what such a topic holds.
fn any_upkeep(run: &mut Run) -> Upkeep {
    let compact = run.rng.u8(..3) == 0;
    Upkeep {
        retention_bytes: (run.rng.u8(..8) == 0).then(|| run.rng.u64(1..20_000)),
        retention_age: (run.rng.u8(..8) == 0).then(|| any_age(run)),
        compact,
        compaction_deadline: (compact && run.rng.bool()).then(|| any_age(run)),
    }
}

fn any_age(run: &mut Run) -> Duration {
    Duration::from_secs([1, 5, 100][run.rng.usize(..3)])
}

fn config_for(key: TopicKey, settings: Settings) -> TopicConfig {
    let Settings { partitions, segment_bytes, dedup_window, compression, upkeep } = settings;
    TopicConfig::default()
        .partitions(partitions)
        .segment_bytes(segment_bytes)
        .dedup_window(dedup_window)
        .compression(compression)
        .key_index(key.has_key_index)
        .retention_bytes(upkeep.retention_bytes.unwrap_or(u64::MAX))
        .retention_age(upkeep.retention_age.unwrap_or(Duration::MAX))
        .compact(upkeep.compact)
        .compaction_deadline(upkeep.compaction_deadline.unwrap_or(Duration::MAX))
        .tombstone_grace(Duration::from_secs(1))
}
