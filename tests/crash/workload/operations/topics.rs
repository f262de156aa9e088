//! Making, changing and deleting topics.

use crate::workload::{
    Run,
    model::{Name, Settings, TopicKey},
};
use skidway::{Topic, TopicConfig};

/// Few, so that they are often used again.
const NAMES: [Name; 3] = ["audit", "orders", "payments"];

pub fn create(run: &mut Run) {
    let is_free = |name: &Name| !run.model().topics.contains_key(name);
    let name = NAMES.into_iter().find(is_free).unwrap_or(NAMES[0]);
    let (key, partitions) = (TopicKey { name, incarnation: run.next_serial() }, run.rng.u32(1..=2));
    let settings = Settings { dedup_window: run.rng.u64(0..=4), ..any_settings(run, partitions) };
    let created = run.log().create_topic(name, config_for(settings));
    if let Some((topic, ())) = run.judge(created, |model| model.create_topic(key, settings)) {
        run.acknowledge();
        run.handles.topics.push((key, topic));
    }
}

pub fn alter(run: &mut Run) {
    let Some((key, topic)) = any(run) else { return };
    let partitions = (topic.partitions() + run.rng.u32(0..=1)).min(4);
    let settings = any_settings(run, partitions);
    let altered = topic.alter(config_for(settings));
    if run.judge(altered, |model| model.topic(key).map(|topic| topic.reconfigure(settings))).is_some() {
        run.acknowledge();
    }
}

pub fn delete(run: &mut Run) {
    let Some((key, _)) = any(run) else { return };
    let deleted = run.log().delete_topic(key.name);
    if run.judge(deleted, |model| model.topics.remove(key.name).ok_or("UnknownTopic")).is_some() {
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
fn any_settings(run: &mut Run, partitions: u32) -> Settings {
    let segment_bytes = [64, 300, 2_000, 50_000][run.rng.usize(..4)] + u64::from(run.next_serial());
    Settings { partitions, segment_bytes, dedup_window: run.rng.u64(1..=4) }
}

fn config_for(settings: Settings) -> TopicConfig {
    let Settings { partitions, segment_bytes, dedup_window } = settings;
    TopicConfig::default().partitions(partitions).segment_bytes(segment_bytes).dedup_window(dedup_window)
}
