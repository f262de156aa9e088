//! A disk with no byte free refuses appends and nothing else. The same story runs on a simulated disk and, through
//! `.ci/full-disk`, on real file systems.

use crate::sample::{self, DIRECTORY};
use skidway::{Config, ConsumerConfig, Durability, Error, Log, Record, Topic, TopicConfig, sim::Simulation};
use std::{
    fs::{self, File},
    io::{ErrorKind, Write},
    time::Duration,
};
use tempfile::TempDir;

const MOUNT_POINT: &str = "SKIDWAY_SMALL_DISK";
const SIMULATED_BYTES: u64 = 6 << 20;
/// More than this would not fit on a disk that is meant for these tests.
const MOST_BYTES: usize = 64 << 20;
const VALUE_BYTES: usize = 8_000;

trait SmallDisk {
    fn open(&self, config: Config) -> Log;
    /// As another program would.
    fn take_all_space(&self);
    fn give_space_back(&self);
    fn let_time_pass(&self, log: &Log);
}

impl SmallDisk for Simulation {
    fn open(&self, config: Config) -> Log {
        Simulation::open(self, DIRECTORY, config).unwrap()
    }

    fn take_all_space(&self) {
        self.set_capacity(Some(self.used_bytes()));
    }

    fn give_space_back(&self) {
        self.set_capacity(Some(SIMULATED_BYTES));
    }

    fn let_time_pass(&self, log: &Log) {
        self.advance(Duration::from_millis(100));
        self.run_until_idle(log);
    }
}

struct Mounted(TempDir);

impl SmallDisk for Mounted {
    fn open(&self, config: Config) -> Log {
        Log::open(self.0.path().join("log"), config).unwrap()
    }

    fn take_all_space(&self) {
        let mut ballast = File::options().create(true).append(true).open(self.0.path().join("ballast")).unwrap();
        // A sync returns what the file system had set aside for delayed writes, so one pass is not enough.
        for bytes in [64 << 10, 1 << 10, 1 << 10] {
            let zeros = vec![0; bytes];
            let error = (0..MOST_BYTES / bytes).find_map(|_| ballast.write_all(&zeros).err());
            assert_eq!(error.expect("the disk is too large").kind(), ErrorKind::StorageFull);
            ballast.sync_all().unwrap();
        }
    }

    fn give_space_back(&self) {
        fs::write(self.0.path().join("ballast"), []).unwrap();
    }

    fn let_time_pass(&self, _: &Log) {
        std::thread::sleep(Duration::from_millis(100));
    }
}

/// A topic, and the values that it has acknowledged.
struct Filler {
    topic: Topic,
    acknowledged: Vec<String>,
}

impl Filler {
    fn new(log: &Log, name: &str) -> Self {
        let topic = log.create_topic(name, TopicConfig::default().segment_bytes(256 << 10)).unwrap();
        Self { topic, acknowledged: Vec::new() }
    }

    /// Gives whether there was room.
    fn append(&mut self) -> bool {
        let value = format!("{:0VALUE_BYTES$}", self.acknowledged.len());
        match self.topic.append(Record::new(&value)) {
            Ok(_) => self.acknowledged.push(value),
            Err(Error::DiskFull { .. }) => return false,
            Err(other) => panic!("{other:?}"),
        }
        true
    }

    fn append_until_refused(&mut self) {
        assert!((0..MOST_BYTES / VALUE_BYTES).any(|_| !self.append()), "appends were never refused");
    }

    fn resume(&mut self, disk: &impl SmallDisk, log: &Log) {
        let mut is_taken = || self.append() || (disk.let_time_pass(log), false).1;
        (0..20).for_each(|_| assert!((0..600).any(|_| is_taken()), "appends did not resume"));
    }

    fn assert_all_there(&self) {
        assert!(sample::read(&self.topic, 0).values().eq(&self.acknowledged), "the records differ");
    }
}

fn live_through_a_full_disk(disk: &impl SmallDisk, durability: Durability) {
    let config = Config::default().durability(durability);
    let log = disk.open(config.clone());
    let (mut bulk, mut kept) = (Filler::new(&log, "bulk"), Filler::new(&log, "kept"));
    let decisions = log.create_topic("decisions", TopicConfig::default()).unwrap();
    let [to_commit, to_abort] = ["committed", "aborted"].map(|value| {
        let mut transaction = log.begin().unwrap();
        transaction.append(&decisions, Record::new(value)).unwrap();
        transaction
    });
    assert!(kept.append());

    // Another program fills the disk while records are still to be written out, and then lets go.
    disk.take_all_space();
    kept.append_until_refused();
    kept.assert_all_there();
    disk.give_space_back();
    kept.resume(disk, &log);

    // The log fills it, and the other program takes what the log had left.
    bulk.append_until_refused();
    disk.take_all_space();
    bulk.assert_all_there();
    to_commit.commit().unwrap();
    to_abort.abort().unwrap();
    let mut consumer = log.consumer("billing", &[&kept.topic], ConsumerConfig::default()).unwrap();
    let consumed = consumer.poll(Duration::from_secs(60)).unwrap().len() as u64;
    consumer.commit().unwrap();
    drop(consumer);
    // The last checkpoint may find no room, and the journal then keeps what it would have stored.
    assert!(matches!(log.close(), Ok(()) | Err(Error::DiskFull { .. })));

    disk.take_all_space();
    let log = disk.open(config.clone());
    (bulk.topic, kept.topic) = (log.topic("bulk").unwrap(), log.topic("kept").unwrap());
    bulk.append_until_refused();
    bulk.assert_all_there();
    assert!(sample::read(&log.topic("decisions").unwrap(), 0).values().eq(["committed"]));
    assert_eq!(log.committed("billing", &kept.topic, 0).unwrap(), Some(consumed));

    // Either kind of deletion is a way out.
    bulk.topic.delete_before(0, bulk.acknowledged.len() as u64 * 3 / 4).unwrap();
    kept.resume(disk, &log);
    disk.take_all_space();
    bulk.append_until_refused();
    log.delete_topic("bulk").unwrap();
    disk.give_space_back();
    kept.resume(disk, &log);
    log.close().unwrap();

    kept.topic = disk.open(config).topic("kept").unwrap();
    kept.assert_all_there();
}

fn on_simulated_disks(durability: Durability) {
    for seed in 0..4 {
        println!("seed {seed}");
        let sim = Simulation::new(seed);
        sim.give_space_back();
        live_through_a_full_disk(&sim, durability);
    }
}

fn on_the_mounted_disk(durability: Durability) {
    let mount_point =
        std::env::var_os(MOUNT_POINT).unwrap_or_else(|| panic!("set {MOUNT_POINT}, or run .ci/full-disk"));
    let disk = Mounted(tempfile::tempdir_in(mount_point).unwrap());
    disk.give_space_back();
    live_through_a_full_disk(&disk, durability);
}

#[test]
fn a_full_simulated_disk_refuses_only_synced_appends_and_they_resume() {
    on_simulated_disks(Durability::Synced);
}

#[test]
fn a_full_simulated_disk_refuses_only_buffered_appends_and_they_resume() {
    on_simulated_disks(Durability::Buffered);
}

#[test]
#[ignore = "it fills a small file system, which .ci/full-disk mounts"]
fn a_full_real_disk_refuses_only_synced_appends_and_they_resume() {
    on_the_mounted_disk(Durability::Synced);
}

#[test]
#[ignore = "it fills a small file system, which .ci/full-disk mounts"]
fn a_full_real_disk_refuses_only_buffered_appends_and_they_resume() {
    on_the_mounted_disk(Durability::Buffered);
}
