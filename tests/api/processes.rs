//! Tests that need a process of their own, to count its resources, limit them or kill it. Each runs this binary again
//! for itself alone, and takes the child's part when it finds its directory in the environment.

use crate::support::{DURABILITIES, PATIENCE, assert_fails, committed, texts, values};
use skidway::{Config, Durability, Error, Log, Record, Start, TopicConfig};
use std::{
    env, fs,
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    thread,
    time::Duration,
};

const DIRECTORY: &str = "SKIDWAY_TEST_CHILD_DIRECTORY";
const DESCRIPTOR_LIMIT: usize = 256;

fn child_directory() -> Option<PathBuf> {
    env::var_os(DIRECTORY).map(PathBuf::from)
}

/// Runs the current test in a child, under the descriptor limit.
fn spawn_child(directory: &Path) -> Child {
    let mut command = Command::new("sh");
    command
        .args(["-c", &format!(r#"ulimit -n {DESCRIPTOR_LIMIT} && exec "$0" "$@""#)])
        .arg(env::current_exe().unwrap());
    command.args([thread::current().name().unwrap(), "--exact", "--nocapture"]);
    command.env(DIRECTORY, directory).stdout(Stdio::piped()).spawn().unwrap()
}

fn in_child(test: impl FnOnce(&Path)) {
    if let Some(directory) = child_directory() {
        return test(&directory);
    }
    let directory = tempfile::tempdir().unwrap();
    let output = spawn_child(directory.path()).wait_with_output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
    assert!(fs::read_dir(&directory).unwrap().count() > 0, "the child ran no test");
}

fn count(resource: &str) -> usize {
    fs::read_dir(Path::new("/proc/self").join(resource)).unwrap().count()
}

#[test]
fn reopening_a_thousand_times_under_load_leaves_no_thread_descriptor_or_map() {
    in_child(|directory| {
        // It ends with the child.
        thread::spawn(|| {
            loop {
                std::hint::spin_loop()
            }
        });
        let (threads, descriptors, mut stale) = (count("task"), count("fd"), Vec::new());
        for (round, durability) in (0..).zip(DURABILITIES.repeat(500)) {
            let log = Log::open(directory, Config::default().durability(durability)).unwrap();
            let orders = log.ensure_topic("orders", TopicConfig::default()).unwrap();
            assert_eq!(values(&orders).len(), round);
            orders.send(Record::new("")).unwrap().on_complete(drop);
            if round % 3 == 0 {
                // Handles that outlive a close must hold nothing.
                stale.push(orders.reader(0, Start::Earliest).unwrap());
                log.close().unwrap();
            }
        }
        assert_eq!(count("fd"), descriptors);
        assert!(!fs::read_to_string("/proc/self/maps").unwrap().contains(directory.to_str().unwrap()));
        // The kernel may list a thread for a moment after it has been joined.
        let lingering = (0..1000).take_while(|_| count("task") > threads);
        lingering.for_each(|_| thread::sleep(Duration::from_millis(10)));
        assert_eq!(count("task"), threads);
    });
}

#[test]
fn five_thousand_partitions_work_under_a_limit_of_256_descriptors() {
    in_child(|directory| {
        let others = count("fd");
        for round in 1..=2 {
            let log = Log::open(directory, Config::default()).unwrap();
            let wide = log.ensure_topic("wide", TopicConfig::default().partitions(5000)).unwrap();
            // Only some get a second record, since every file that is written must be synced.
            let written = if round == 1 { 5000 } else { 300 };
            wide.append_all((0..written).map(|n| Record::new(n.to_string()).partition(n))).unwrap();
            log.checkpoint().unwrap();
            for n in 0..5000 {
                assert_eq!(texts(committed(&wide, n)), vec![n.to_string(); if n < written { round } else { 1 }]);
            }
            assert!(count("fd") <= others + 128);
            log.close().unwrap();
        }
    });
}

const WRITERS: u64 = 3;

/// Each writer puts its sequence numbers in its own partition of two topics, by batch and by transaction in turn, and
/// prints each one that is acknowledged.
fn write_until_killed(directory: &Path, durability: Durability) {
    // Small limits, so that a kill can land in a checkpoint or a roll.
    let config = Config::default().durability(durability).journal_bytes(256 << 10).max_wait(PATIENCE);
    let log = Log::open(directory, config).unwrap();
    let settings = TopicConfig::default().partitions(WRITERS as u32 + 1).segment_bytes(32 << 10);
    let topics = ["left", "right"].map(|name| log.ensure_topic(name, settings.clone()).unwrap());
    let mut never_ended = log.begin().unwrap();
    never_ended.append(&topics[0], Record::new("open").partition(WRITERS as u32)).unwrap();
    let write = |writer: u64| {
        let producer = log.producer(&writer.to_string()).unwrap();
        for sequence in producer.last_sequence().unwrap().map_or(0, |last| last + 1).. {
            let record = Record::new(sequence.to_string()).key([0; 500]).partition(writer as u32);
            if sequence % 2 == 0 {
                let mut batch = producer.write_batch();
                topics.iter().for_each(|topic| batch.sequence(sequence).append(topic, record.clone()).unwrap());
                batch.commit().unwrap();
            } else {
                let mut txn = producer.begin().unwrap();
                topics.iter().for_each(|topic| _ = txn.sequence(sequence).append(topic, record.clone()).unwrap());
                txn.commit().unwrap();
            }
            // It panics once the parent has gone, so the child cannot run for ever.
            println!("acknowledged {writer} {sequence}");
        }
    };
    thread::scope(|scope| (0..WRITERS).for_each(|writer| _ = scope.spawn(move || write(writer))));
}

/// Gives each writer's last acknowledged sequence number.
fn kill_after(directory: &Path, acknowledgements: usize) -> [Option<u64>; WRITERS as usize] {
    let (mut child, mut last) = (spawn_child(directory), [None; WRITERS as usize]);
    let lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    let parse = |line: String| {
        let (writer, sequence) = line.split_once("acknowledged ")?.1.split_once(' ')?;
        Some((writer.parse::<usize>().ok()?, sequence.parse().ok()?))
    };
    let mut was_killed = false;
    for (seen, (writer, sequence)) in (1..).zip(lines.filter_map(parse)) {
        last[writer] = Some(sequence);
        if seen == acknowledgements {
            let holder = child.id().to_string();
            let second = Log::open(directory, Config::default());
            was_killed = child.kill().is_ok();
            assert!(assert_fails!(second, Error::Locked { .. }).contains(&holder));
        }
    }
    assert!(!child.wait().unwrap().success() && was_killed);
    last
}

fn check_survives_kills(durability: Durability) {
    if let Some(directory) = child_directory() {
        return write_until_killed(&directory, durability);
    }
    let (directory, mut rng) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(6));
    let mut entries_replayed = 0;
    for _ in 0..4 {
        // Twice, so that one child has to recover what the other left.
        kill_after(directory.path(), rng.usize(1..100));
        let acknowledged = kill_after(directory.path(), rng.usize(1..400));
        let log = Log::open(&directory, Config::default()).unwrap();
        assert!(!log.recovery().clean && log.recovery().transactions_aborted > 0, "{:?}", log.recovery());
        entries_replayed += log.recovery().entries_replayed;
        for (writer, acknowledged) in (0..).zip(acknowledged) {
            let stored = log.producer(&u32::to_string(&writer)).unwrap().last_sequence().unwrap();
            assert!(stored >= acknowledged, "writer {writer} has {stored:?}, and was told {acknowledged:?}");
            let expected: Vec<_> = (0..stored.map_or(0, |last| last + 1)).map(|n| n.to_string()).collect();
            log.topics().unwrap().iter().for_each(|topic| assert_eq!(texts(committed(topic, writer)), expected));
        }
        let left = log.topic("left").unwrap();
        let offsets = left.offsets(WRITERS as u32).unwrap();
        assert!(committed(&left, WRITERS as u32).is_empty() && offsets.stable == offsets.end);
    }
    assert!(entries_replayed > 0);
}

#[test]
fn synced_writes_survive_kill_9_whole_and_once() {
    check_survives_kills(Durability::Synced);
}

#[test]
fn buffered_writes_survive_kill_9_whole_and_once() {
    check_survives_kills(Durability::Buffered);
}
