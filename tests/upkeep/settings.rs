//! A setting that cannot work is refused when it is given.

use crate::support::*;
use skidway::{Error, TopicConfig, WhenFull, sim::Simulation};
use std::time::Duration;

#[test]
fn a_log_setting_that_cannot_work_is_refused_before_any_file_is_made() {
    let sim = Simulation::new(1);
    for (name, config) in [
        ("max_bytes", small().max_bytes((16 << 20) - 1, WhenFull::Refuse)),
        ("compaction_bytes", small().compaction_bytes(0)),
        ("key_index_bytes", small().key_index_bytes(0)),
    ] {
        assert_fails!(sim.open(DIRECTORY, config), Error::InvalidSetting { setting, .. } if *setting == name);
    }
    assert_eq!(sim.counters().calls, 0);
}

#[test]
fn a_topic_setting_that_cannot_work_is_refused_by_create_and_alter() {
    let log = SimLog::new();
    let (topic, base) = (log.create(TopicConfig::default()), TopicConfig::default);
    for (name, config) in [
        ("partitions", base().partitions(0)),
        ("retention_bytes", base().retention_bytes(0)),
        ("retention_age", base().retention_age(Duration::ZERO)),
        ("compaction_deadline", compacted().compaction_deadline(Duration::ZERO)),
    ] {
        assert_fails!(log.create_topic("new", config.clone()), Error::InvalidSetting { setting, .. } if *setting == name);
        assert_fails!(topic.alter(config), Error::InvalidSetting { setting, .. } if *setting == name);
    }
    assert_fails!(topic.alter(base().delete_when_committed_by([""])), Error::InvalidName { .. });
}

#[test]
fn a_deadline_is_refused_where_nothing_would_be_erased() {
    let log = SimLog::new();
    let deadline = || TopicConfig::default().compaction_deadline(HOUR);
    assert_fails!(log.create_topic("new", deadline()), Error::InvalidSetting { setting: "compaction_deadline", .. });
    let topic = log.create(deadline().compact(true));
    topic.alter(TopicConfig::default().compact(false)).unwrap();
    assert_eq!(topic.describe().unwrap().settings.compaction_deadline(), None);
    assert_fails!(topic.alter(deadline()), Error::InvalidSetting { setting: "compaction_deadline", .. });
}

#[test]
fn settings_survive_the_journal_and_the_checkpoint() {
    let mut log = SimLog::new();
    let limits = compacted().retention_age(HOUR).retention_bytes(1 << 20).delete_when_committed_by(["b", "a"]);
    let config = limits.tombstone_grace(MINUTE).compaction_deadline(2 * HOUR).key_index(true);
    let settings = log.create(config.clone()).describe().unwrap().settings;
    assert_eq!(settings.delete_when_committed_by(), ["a", "b"]);
    assert_eq!(log.cut_power().describe().unwrap().settings, settings);
    assert_eq!(log.reopen().describe().unwrap().settings, settings);
    assert_fails!(log.ensure_topic("events", config.delete_when_committed_by(["a"])), Error::SettingMismatch { .. });
}
