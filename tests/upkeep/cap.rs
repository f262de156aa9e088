//! The cap on the whole directory.

use crate::support::*;
use skidway::{Config, Durability, Error, Isolation, Log, Record, Topic, TopicConfig, WhenFull, sim::Simulation};
use std::{fs, path::Path, thread, time::Duration};

const CAP: u64 = 16 << 20;

fn capped(when_full: WhenFull) -> Config {
    Config::default().max_bytes(CAP, when_full).durability(Durability::Buffered).max_wait(MINUTE)
}

fn filler() -> Record<'static> {
    Record::new(&[b'x'; 20_000][..])
}

/// No less than `du` would say of a directory at rest.
fn disk_use(root: &Path) -> u64 {
    let (mut paths, mut next) = (vec![root.to_owned()], 0);
    while let Some(path) = paths.get(next).cloned() {
        paths.extend(fs::read_dir(path).into_iter().flatten().flatten().map(|entry| entry.path()));
        next += 1;
    }
    let bytes = |path| {
        fs::metadata(path).map_or(0, |found| {
            #[cfg(unix)]
            return found.len().max(std::os::unix::fs::MetadataExt::blocks(&found) * 512);
            #[cfg(not(unix))]
            found.len()
        })
    };
    // A file may grow while another goes, so each counts with the lesser of two looks.
    let first: Vec<_> = paths.iter().map(bytes).collect();
    paths.iter().zip(first).map(|(path, first)| bytes(path).min(first)).sum()
}

/// Runs writers of small and large writes until each has written `bytes` or is refused. Gives the most that the
/// directory took meanwhile, and how each writer ended.
fn write_concurrently(log: &Log, topics: &[Topic], bytes: usize) -> (u64, Vec<skidway::Result<()>>) {
    let write = |writer: usize| {
        let (topic, records) = (&topics[writer % topics.len()], [1, 5, 40, 90][writer % 4]);
        (0..bytes / 20_000 / records).try_for_each(|_| topic.append_all(vec![filler(); records]).map(drop))
    };
    thread::scope(|scope| {
        let writers: Vec<_> = (0..8).map(|writer| scope.spawn(move || write(writer))).collect();
        let mut peak = 0;
        while !writers.iter().all(|writer| writer.is_finished()) {
            peak = peak.max(disk_use(log.path()));
            thread::sleep(Duration::from_millis(1));
        }
        log.checkpoint().unwrap();
        (peak.max(disk_use(log.path())), writers.into_iter().map(|writer| writer.join().unwrap()).collect())
    })
}

fn three_topics(log: &Log) -> [Topic; 3] {
    [1, 4, 16].map(|count| log.ensure_topic(&format!("of-{count}"), TopicConfig::default().partitions(count)).unwrap())
}

fn stored_bytes(topics: &[Topic]) -> u64 {
    topics.iter().flat_map(|topic| topic.describe().unwrap().partitions).map(|partition| partition.bytes).sum()
}

#[test]
fn a_real_directory_that_refuses_stays_within_the_cap_and_loses_nothing() {
    let directory = tempfile::tempdir().unwrap();
    for _ in 0..2 {
        let log = Log::open(&directory, capped(WhenFull::Refuse)).unwrap();
        let topics = three_topics(&log);
        let (peak, endings) = write_concurrently(&log, &topics, 2 * CAP as usize);
        endings.into_iter().for_each(|ending| drop(assert_fails!(ending, Error::LogFull { max_bytes: CAP })));
        while topics[0].append(filler()).is_ok() {}
        assert!(peak <= CAP && disk_use(log.path()) <= CAP, "it took {peak} bytes");
        assert!(stored_bytes(&topics) > CAP / 2, "it holds only {} bytes", stored_bytes(&topics));
        assert_eq!(range(&topics[0]).start, 0);
        topics.iter().for_each(|topic| log.delete_topic(topic.name()).unwrap());
    }
}

#[test]
fn a_real_directory_that_drops_the_oldest_stays_within_the_cap_and_refuses_nothing() {
    let directory = tempfile::tempdir().unwrap();
    let log = Log::open(&directory, capped(WhenFull::DropOldest)).unwrap();
    let topics = three_topics(&log);
    let (peak, endings) = write_concurrently(&log, &topics, 12 << 20);
    endings.into_iter().for_each(Result::unwrap);
    (0..500).for_each(|_| _ = topics[0].append(filler()).unwrap());
    assert!(peak <= CAP && disk_use(log.path()) <= CAP, "it took {peak} bytes");
    assert!(stored_bytes(&topics) > CAP / 3, "it holds only {} bytes", stored_bytes(&topics));
}

#[test]
fn a_full_log_still_reads_commits_reopens_and_deletes_and_then_takes_appends_again() {
    let mut log = SimLog::with(capped(WhenFull::Refuse));
    let topic = log.create(TopicConfig::default());
    let mut transaction = log.begin().unwrap();
    transaction.append(&topic, Record::new("begun")).unwrap();
    while topic.append(filler()).is_ok() {}
    transaction.commit().unwrap();
    log.reset_group("billing", &topic, None, skidway::ResetTo::Latest).unwrap();

    let topic = log.reopen();
    let end = range(&topic).end;
    assert_fails!(topic.append_all(vec![filler(); 5]), Error::LogFull { .. });
    assert_eq!(rows(&topic).len() as u64, end - 1);
    topic.delete_before(0, end / 2).unwrap();
    assert_eq!(topic.append_all(vec![filler(); 5]).unwrap()[0].offset, end);
}

#[test]
fn the_oldest_records_go_first_whichever_topic_they_are_in() {
    let log = SimLog::with(capped(WhenFull::DropOldest));
    let [oldest, older, busy] = ["c", "a", "b"].map(|name| log.create_topic(name, Default::default()).unwrap());
    for (topic, records) in [(&oldest, 50), (&older, 250), (&busy, 300)] {
        (0..records).for_each(|_| _ = topic.append(filler()).unwrap());
        log.wait(2 * MINUTE);
    }
    assert_eq!((range(&oldest), range(&busy)), (50..50, 0..300));
    assert!((1..250).contains(&range(&older).start));
}

#[test]
fn dropping_spares_open_transactions_and_what_named_groups_have_not_committed() {
    for is_transaction in [true, false] {
        let log = SimLog::with(capped(WhenFull::DropOldest));
        let topic = log.create(TopicConfig::default().delete_when_committed_by((!is_transaction).then_some("billing")));
        let mut transaction = is_transaction.then(|| log.begin().unwrap());
        transaction.iter_mut().for_each(|open| _ = open.append(&topic, filler()).unwrap());
        let stored = (0..2000).take_while(|_| topic.append(filler()).is_ok()).count();
        assert_fails!(topic.append(filler()), Error::LogFull { .. });
        assert!(rows_in(&topic, 0, Isolation::ReadUncommitted).len() >= stored && range(&topic).start == 0);

        drop(transaction);
        log.reset_group("billing", &topic, None, skidway::ResetTo::Latest).unwrap();
        topic.append(filler()).unwrap();
    }
}

#[test]
fn maintain_brings_a_log_down_to_a_cap_that_it_did_not_have_before() {
    let log = SimLog::with(Config::default().durability(Durability::Buffered));
    let topic = log.create(TopicConfig::default().segment_bytes(1 << 20));
    (0..1000).for_each(|_| _ = topic.append(filler()).unwrap());
    log.close().unwrap();
    let log = SimLog::on(log.sim.clone(), capped(WhenFull::DropOldest));
    log.maintain().unwrap();
    assert!(log.sim.used_bytes() <= CAP && range(&log.topic("events").unwrap()).count() > 300);
}

#[test]
fn compaction_and_key_indexes_fit_within_the_cap_too() {
    for when_full in [WhenFull::Refuse, WhenFull::DropOldest] {
        let sim = Simulation::new(1);
        let mut log = SimLog::on(sim.clone(), capped(when_full).key_index_bytes(1 << 20));
        let table = log.create(compacted().key_index(true).partitions(4));
        let bulk = log.create_topic("bulk", Default::default()).unwrap();
        let within_cap = |outcome: skidway::Result<()>| {
            assert!(outcome.is_ok() || when_full == WhenFull::Refuse && matches!(outcome, Err(Error::LogFull { .. })));
            while sim.step(&log) {
                assert!(sim.used_bytes() <= CAP, "{when_full:?} took {} bytes", sim.used_bytes());
            }
            sim.advance(Duration::from_millis(30));
        };
        (0..350).for_each(|_| within_cap(bulk.append(filler()).map(drop)));
        for first in (0..300_000).step_by(5000) {
            let records = (first..first + 5000u32).map(|key| Record::new("").key(key.to_be_bytes().to_vec()));
            within_cap(table.append_all(records).map(drop));
        }
        within_cap(log.maintain());
        (0..600).for_each(|_| within_cap(bulk.append(filler()).map(drop)));
        log.reopen();
        assert!(sim.used_bytes() <= CAP);
    }
}

#[test]
fn a_table_whose_history_is_many_times_the_cap_is_never_refused() {
    let log = SimLog::with(capped(WhenFull::Refuse));
    let topic = log.create(compacted());
    for round in 0..40 {
        topic.append_all((0..50).map(|key| filler().key(key.to_string()))).unwrap();
        log.wait(Duration::ZERO);
        assert!(log.sim.used_bytes() <= CAP, "round {round}");
    }
    assert_eq!(last_of_each_key(&rows(&topic)).len(), 50);
}
