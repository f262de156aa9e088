//! Removing large files, which a thread of its own does.

use crate::support::*;
use skidway::{
    Config, Error, Record, Topic, TopicConfig,
    sim::{Call, Calls, Fault, Simulation},
};

/// It has three segments of about 2 MB.
fn large_topic(log: &SimLog) -> Topic {
    let topic = log.create(TopicConfig::default().segment_bytes(2 << 20));
    (0..60).for_each(|_| _ = topic.append(Record::new(vec![7; 100_000])).unwrap());
    log.checkpoint().unwrap();
    topic
}

#[test]
fn a_slow_removal_of_large_files_holds_up_no_append_or_checkpoint() {
    type Delete = fn(&SimLog, &Topic) -> skidway::Result<()>;
    let deletions: [Delete; 2] =
        [|log, topic| topic.delete_before(0, 60).and_then(|()| log.checkpoint()), |log, _| log.delete_topic("events")];
    for (delete, name) in deletions.into_iter().zip([".log", "topics"]) {
        let log = SimLog::on(Simulation::with_threads(1), Config::default());
        let (topic, other) = (large_topic(&log), log.create_topic("other", TopicConfig::default()).unwrap());
        let directory = topic.describe().unwrap().partitions.remove(0).directory;
        let stall = log.sim.pause(Calls::of(Call::Remove).on(name).first(1));
        std::thread::scope(|scope| {
            scope.spawn(|| delete(&log, &topic).unwrap());
            assert!(stall.wait_until_reached(MINUTE));
            other.append(Record::new("goes on")).unwrap();
            log.checkpoint().unwrap();
            drop(stall);
        });

        // The next open takes it for closed, and would never look for what a power cut brought back.
        log.close().unwrap();
        log.sim.cut_power_keeping(|| false);
        assert!(log.sim.open(DIRECTORY, Config::default()).unwrap().recovery().clean);
        assert_eq!(log.sim.files(&directory).unwrap_or_default(), [] as [std::path::PathBuf; 0]);
    }
}

#[test]
fn a_large_segment_that_cannot_be_removed_goes_at_the_next_open() {
    let log = SimLog::on(Simulation::with_threads(1), Config::default());
    let topic = large_topic(&log);
    let directory = topic.describe().unwrap().partitions.remove(0).directory;
    log.sim.inject(Calls::of(Call::Remove).on(".log").first(1), Fault::Error);
    topic.delete_before(0, 60).and_then(|()| log.close()).unwrap();
    assert_eq!(log.sim.files(&directory).unwrap().len(), 1);
    drop(log.sim.open(DIRECTORY, Config::default()).unwrap());
    assert_eq!(log.sim.files(&directory).unwrap_or_default().len(), 0);
}

#[test]
fn on_a_full_disk_an_append_waits_for_removals_no_longer_than_it_may() {
    let log = SimLog::on(Simulation::with_threads(1), Config::default().max_wait(MINUTE / 1000));
    let topic = large_topic(&log);
    let stall = log.sim.pause(Calls::of(Call::Remove).on(".log"));
    log.sim.set_capacity(Some(log.sim.used_bytes()));
    std::thread::scope(|scope| {
        scope.spawn(|| topic.delete_before(0, 60).unwrap());
        assert!(stall.wait_until_reached(MINUTE));
        // After this the log looks at the disk again.
        let _ = log.checkpoint();
        let appended = topic.append(Record::new("too soon"));
        drop(stall);
        assert_fails!(appended, Error::DiskFull { .. });
    });
    assert_eq!(topic.append(Record::new("goes on")).unwrap().offset, 60);
}
