use crate::support::*;
use skidway::{
    Config, ConsumerConfig, Durability, Error, Isolation, Log, Record, ResetTo, Start, TopicConfig,
    sim::{Call, Calls, Fault, Simulation},
};
use std::{fs, thread, time::Duration};
use tempfile::TempDir;

#[test]
fn it_changes_nothing_and_refuses_every_write() {
    let (directory, log) = new_log();
    append(&log.create_topic("t", small_segments().key_index(true)).unwrap(), 0..400);
    log.close().unwrap();
    fs::remove_file(segments(directory.path())[0].with_extension("idx")).unwrap();
    let before = files(directory.path());

    let view = Log::open_read_only(&directory).unwrap();
    let topic = view.topic("t").unwrap();
    assert_eq!(numbers(&topic), Vec::from_iter(0..400));
    assert_eq!(topic.latest("key-0").unwrap().unwrap().offset(), 399);
    let writes = [
        topic.append(Record::new("x")).map(drop),
        topic.delete_before(0, 1),
        topic.alter(TopicConfig::default()),
        view.create_topic("u", TopicConfig::default()).map(drop),
        view.delete_topic("t"),
        view.begin().map(drop),
        view.producer("p").map(drop),
        view.consumer("g", &[&topic], ConsumerConfig::default()).map(drop),
        view.reset_group("g", &topic, None, ResetTo::Latest).map(drop),
        view.checkpoint(),
        view.maintain(),
        view.import(kafka_case("plain")).map(drop),
    ];
    writes.iter().for_each(|write| assert!(matches!(write, Err(Error::ReadOnly { .. })), "{write:?}"));
    view.close().unwrap();
    assert!(files(directory.path()) == before);

    let absent = directory.path().join("absent");
    assert!(matches!(Log::open_read_only(&absent), Err(Error::NoLog { .. })) && !absent.exists());
}

#[test]
fn a_blocked_reader_follows_through_checkpoints_a_recycled_journal_and_a_restart() {
    for durability in [Durability::Synced, Durability::Buffered] {
        let (directory, config) = (TempDir::new().unwrap(), Config::default().durability(durability));
        let open = || Log::open(&directory, config.clone().journal_bytes(256 << 10)).unwrap();
        open().create_topic("t", TopicConfig::default().segment_bytes(100_000)).unwrap();
        let mut reader =
            Log::open_read_only(&directory).unwrap().topic("t").unwrap().reader(0, Start::Earliest).unwrap();
        let follower = thread::spawn(move || {
            let mut seen = Vec::new();
            while seen.len() < 30_000 {
                let records = reader.poll(PATIENCE).unwrap();
                assert!(!records.is_empty());
                seen.extend(records.iter().map(number));
            }
            seen
        });
        let mut log = open();
        for round in 0..100 {
            if round == 50 {
                log.close().unwrap();
                log = open();
            }
            append(&log.topic("t").unwrap(), round * 300..round * 300 + 300);
        }
        assert!(follower.join().unwrap() == Vec::from_iter(0..30_000));
    }
}

#[test]
fn files_that_the_writer_has_removed_or_compacted_are_not_taken_for_damage() {
    let sim = Simulation::new(3);
    let log = sim.open("/log", Config::default()).unwrap();
    let names = ["trimmed", "compacted", "deleted"];
    let topics = names.map(|name| log.create_topic(name, small_segments()).unwrap());
    topics.iter().for_each(|topic| append(topic, 0..300));
    log.checkpoint().unwrap();
    let view = sim.open_read_only("/log").unwrap();
    let mut readers = names.map(|name| view.topic(name).unwrap().reader(0, Start::Earliest).unwrap());

    topics[0].delete_before(0, 200).unwrap();
    assert!(matches!(readers[0].poll(Duration::ZERO), Err(Error::OffsetOutOfRange { earliest: 200, .. })));
    topics[1].alter(TopicConfig::default().compact(true)).unwrap();
    log.maintain().unwrap();
    assert_eq!(readers[1].poll(Duration::ZERO).unwrap().iter().map(number).next(), Some(293));
    log.delete_topic("deleted").unwrap();
    assert!(matches!(readers[2].poll(Duration::ZERO), Err(Error::TopicDeleted { .. })));
}

#[test]
fn after_random_writes_and_crashes_it_agrees_with_the_writer() {
    for seed in 0..12 {
        println!("seed {seed}");
        let (sim, mut rng) = (Simulation::new(seed), fastrand::Rng::with_seed(seed));
        let config = Config::default().journal_bytes(256 << 10);
        let mut log = sim.open("/log", config.clone()).unwrap();
        let (mut view, mut open) = (sim.open_read_only("/log").unwrap(), Vec::new());
        for _ in 0..80 {
            let topic = log.ensure_topic(["a", "b"][rng.usize(..2)], small_segments()).unwrap();
            match rng.u8(..14) {
                0..4 => append(&topic, 0..rng.u64(1..60)),
                4 | 5 => {
                    open.push(log.begin().unwrap());
                    open.last_mut().unwrap().append(&topic, Record::new("1").key("k")).unwrap();
                }
                6 => drop(open.pop().map(|transaction| transaction.commit())),
                7 => drop(open.pop()),
                8 => log.checkpoint().unwrap(),
                9 => topic.delete_before(0, topic.offsets(0).unwrap().stable / 2).unwrap(),
                10 => topic.alter(TopicConfig::default().compact(true)).and_then(|()| log.maintain()).unwrap(),
                11 => topic.alter(TopicConfig::default().partitions(topic.partitions() + 1)).unwrap(),
                12 => log.delete_topic(topic.name()).unwrap(),
                _ => {
                    sim.cut_power();
                    open.clear();
                    view = sim.open_read_only("/log").unwrap();
                    let unrecovered = everything(&view);
                    log = sim.open("/log", config.clone()).unwrap();
                    assert!(unrecovered == everything(&log));
                }
            }
            log.sync().unwrap();
            assert!(everything(&view) == everything(&log));
        }
    }
}

fn everything(log: &Log) -> impl PartialEq + use<> {
    let describe = |topic: &skidway::Topic| {
        let offsets: Vec<_> = (0..topic.partitions()).map(|partition| topic.offsets(partition).unwrap()).collect();
        let records = read(topic, 0, Isolation::ReadCommitted, |record| (record.offset(), number(record)));
        (topic.name().to_owned(), offsets, records)
    };
    log.topics().unwrap().iter().map(describe).collect::<Vec<_>>()
}

#[test]
fn what_it_has_seen_survives_a_power_cut_even_if_the_writer_died_before_its_sync() {
    for (seed, fault) in (0..10).zip([Fault::Kill, Fault::Error].repeat(5)) {
        let sim = Simulation::new(seed);
        let log = sim.open("/log", Config::default()).unwrap();
        let topic = log.create_topic("t", TopicConfig::default()).unwrap();
        append(&topic, 0..3);
        sim.inject(Calls::of(Call::Sync), fault);
        assert!(topic.append(Record::new("3")).unwrap_err().outcome_unknown());
        sim.run_until_idle(&log);
        let seen = numbers(&sim.open_read_only("/log").unwrap().topic("t").unwrap());
        sim.cut_power_keeping(|| false);
        let kept = numbers(&sim.open("/log", Config::default()).unwrap().topic("t").unwrap());
        assert!(seen.len() >= 3 && kept.starts_with(&seen), "seed {seed}: {seen:?} and then {kept:?}");
    }
}

#[test]
fn an_idle_writer_leaves_the_disk_alone() {
    let sim = Simulation::new(4);
    let log = sim.open("/log", Config::default()).unwrap();
    let topic = log.create_topic("t", TopicConfig::default()).unwrap();
    let _member = log.consumer("g", &[&topic], ConsumerConfig::default()).unwrap();
    let _open = log.begin().unwrap();
    let idle = || {
        for _ in 0..20 {
            sim.advance(Duration::from_millis(200));
            sim.run_until_idle(&log);
        }
        sim.counters().calls
    };
    assert_eq!(idle(), idle());
}

#[test]
fn its_sync_makes_what_a_buffered_writer_has_acknowledged_survive_a_power_cut() {
    let sim = Simulation::new(1);
    let log = sim.open("/log", Config::default().durability(Durability::Buffered)).unwrap();
    append(&log.create_topic("t", TopicConfig::default()).unwrap(), 0..3);
    sim.open_read_only("/log").unwrap().sync().unwrap();
    sim.cut_power_keeping(|| false);
    assert_eq!(numbers(&sim.open("/log", Config::default()).unwrap().topic("t").unwrap()), [0, 1, 2]);
}

#[test]
fn what_it_has_seen_while_the_writers_sync_is_stalled_survives_a_power_cut() {
    let sim = Simulation::with_threads(1);
    let log = sim.open("/log", Config::default()).unwrap();
    let topic = log.create_topic("t", TopicConfig::default()).unwrap();
    let stall = sim.pause(Calls::of(Call::Sync).first(1));
    drop(topic.send(Record::new("0")).unwrap());
    assert!(stall.wait_until_reached(PATIENCE));
    let seen = numbers(&sim.open_read_only("/log").unwrap().topic("t").unwrap());
    let cut = sim.fork(1);
    cut.cut_power_keeping(|| false);
    assert!(numbers(&cut.open("/log", Config::default()).unwrap().topic("t").unwrap()).starts_with(&seen));
}

#[test]
fn it_opens_beside_a_buffered_writer_that_opened_on_a_full_disk() {
    let (sim, config) =
        (Simulation::new(1), Config::default().durability(Durability::Buffered).journal_bytes(256 << 10));
    let log = sim.open("/log", config.clone()).unwrap();
    append(&log.create_topic("t", TopicConfig::default()).unwrap(), 0..3);
    log.sync().unwrap();
    sim.set_capacity(Some(sim.used_bytes()));
    // Each open takes a block of the journal, until they must stop doing so.
    for _ in 0..30 {
        sim.kill();
        let _writer = sim.open("/log", config.clone()).unwrap();
        assert_eq!(numbers(&sim.open_read_only("/log").unwrap().topic("t").unwrap()), [0, 1, 2]);
        sim.kill();
    }
}
