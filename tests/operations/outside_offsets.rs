//! What a program needs in order to keep offsets outside the log.

use crate::support::*;
use skidway::{Config, Durability, Error, Log, TopicConfig, sim::Simulation};
use std::collections::BTreeSet;

#[test]
fn a_topics_id_survives_restarts_and_is_no_other_topics() {
    let ((directory, log), (_elsewhere, other)) = (new_log(), new_log());
    let create = |log: &Log| log.create_topic("t", TopicConfig::default()).unwrap();
    let id_in = |log: &Log| log.topic("t").unwrap().id().unwrap();
    let id = create(&log).id().unwrap();
    assert_eq!(id_in(&Log::open_read_only(&directory).unwrap()), id);
    log.close().unwrap();
    let log = Log::open(&directory, Config::default()).unwrap();
    assert_eq!(id_in(&log), id);

    let backup = tempfile::tempdir().unwrap();
    log.backup(&backup).unwrap();
    let deleted = log.topic("t").unwrap();
    log.delete_topic("t").unwrap();
    assert!(matches!(deleted.id(), Err(Error::TopicDeleted { .. })));
    let others =
        [create(&log).id().unwrap(), create(&other).id().unwrap(), id_in(&Log::open_read_only(&backup).unwrap())];
    assert_eq!(BTreeSet::from_iter(others.into_iter().chain([id])).len(), 4);
}

#[test]
fn what_a_reader_has_synced_survives_a_power_cut_though_its_writer_is_buffered() {
    let survivors = |syncs: bool| {
        let simulation = Simulation::new(1);
        let log = simulation.open("/log", Config::default().durability(Durability::Buffered)).unwrap();
        let topic = log.create_topic("t", TopicConfig::default()).unwrap();
        log.sync().unwrap();
        append(&topic, 0..10);
        let view = simulation.open_read_only("/log").unwrap();
        assert_eq!(numbers(&view.topic("t").unwrap()).len(), 10);
        if syncs {
            view.sync().unwrap();
        }
        simulation.cut_power_keeping(|| false);
        numbers(&simulation.open("/log", Config::default()).unwrap().topic("t").unwrap()).len()
    };
    assert_eq!((survivors(false), survivors(true)), (0, 10));
}
