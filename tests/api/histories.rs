//! Random writes from many threads, compared with a model. The seed fixes what each thread does, not how they
//! interleave, so the model is built from the positions that the writes were given.

use crate::support::{ISOLATIONS, PATIENCE, Stored, TestLog, read};
use fastrand::Rng;
use skidway::{Config, Durability, Isolation, Log, Position, Record, Start, Topic, TopicConfig, Transaction};
use std::{collections::BTreeMap, thread};

const PARTITIONS: u32 = 2;
const WRITERS: u64 = 4;
const STEPS: usize = 120;
/// Ends each partition, so that its tailing readers know when to stop.
const LAST_TIMESTAMP: i64 = 5000;

type Written = Vec<(Position, Stored)>;

#[derive(Default)]
struct Model {
    /// With whether each was committed.
    records: BTreeMap<Position, (Stored, bool)>,
    markers: [u64; PARTITIONS as usize],
}

impl Model {
    fn add(&mut self, written: Written, is_committed: bool) {
        for (at, record) in written {
            let earlier = self.records.insert(at, (Stored { offset: at.offset, ..record }, is_committed));
            assert!(earlier.is_none(), "{at:?} was given twice");
        }
    }

    fn end(&mut self, (txn, written): (Transaction, Written), commits: bool) {
        if commits { txn.commit().map(drop) } else { txn.abort() }.unwrap();
        for (partition, markers) in (0..).zip(&mut self.markers) {
            *markers += u64::from(written.iter().any(|(at, _)| at.partition == partition));
        }
        self.add(written, commits);
    }

    fn merge(&mut self, other: Self) {
        other.records.into_iter().for_each(|(at, (record, is_committed))| self.add(vec![(at, record)], is_committed));
        self.markers.iter_mut().zip(other.markers).for_each(|(markers, more)| *markers += more);
    }

    fn visible(&self, partition: u32, isolation: Isolation) -> Vec<Stored> {
        let shown = self.records.iter().filter(|(at, (_, is_committed))| {
            at.partition == partition && (*is_committed || isolation == Isolation::ReadUncommitted)
        });
        shown.map(|(_, (record, _))| record.clone()).collect()
    }

    fn check(&self, topic: &Topic, partition: u32) {
        let end = self.visible(partition, Isolation::ReadUncommitted).len() as u64 + self.markers[partition as usize];
        let offsets = topic.offsets(partition).unwrap();
        assert_eq!([offsets.stable, offsets.high_watermark, offsets.end], [end; 3]);
        for isolation in ISOLATIONS {
            let visible = self.visible(partition, isolation);
            assert_eq!(read(topic, partition, Start::Earliest, isolation), visible, "{isolation:?}");
            let reader = |start| topic.reader(partition, start).unwrap().isolation(isolation).max_records(20);
            for from in 0..end {
                let rest = &visible[visible.partition_point(|record| record.offset < from)..];
                let polled = reader(Start::Offset(from)).poll(PATIENCE).unwrap();
                let polled: Vec<_> = polled.iter().map(Stored::from).collect();
                assert!(!polled.is_empty() && rest.starts_with(&polled), "{isolation:?} from {from}");
            }
            for time in (0..1400).step_by(37) {
                let first = visible.iter().find(|record| record.timestamp >= time).unwrap();
                assert_eq!(reader(Start::Timestamp(time)).position(), first.offset, "{isolation:?} at time {time}");
            }
        }
        for offset in 0..=end {
            let expected = self.records.get(&Position { partition, offset }).filter(|(_, is_committed)| *is_committed);
            let found = topic.get(partition, offset).unwrap();
            assert_eq!(found.as_ref().map(Record::from), expected.map(|(record, _)| record.to_record()), "at {offset}");
        }
    }
}

fn write(log: &Log, topic: &Topic, mut rng: Rng, checkpoints: bool) -> Model {
    let (mut model, mut open) = (Model::default(), Vec::<(Transaction, Written)>::new());
    for step in 0..STEPS {
        let mut stored: Vec<_> = (0..rng.usize(1..5)).map(|_| Stored::random(&mut rng, 200)).collect();
        stored.iter_mut().for_each(|record| record.timestamp = record.timestamp / 5 + 10 * step as i64);
        let placed = |positions: Vec<Position>| positions.into_iter().zip(stored.iter().cloned()).collect::<Written>();
        let records = stored.iter().map(Stored::to_record);
        match rng.u8(0..20) {
            0..2 => model.add(placed(topic.append_all(records).unwrap()), true),
            2..4 => {
                let sent: Vec<_> = records.map(|record| topic.send(record).unwrap()).collect();
                model.add(placed(sent.into_iter().map(|pending| pending.wait().unwrap()).collect()), true);
            }
            4..6 => {
                let mut batch = log.write_batch();
                records.for_each(|record| batch.append(topic, record).unwrap());
                model.add(placed(batch.commit().unwrap().positions), true);
            }
            6 if checkpoints => log.checkpoint().unwrap(),
            _ if open.is_empty() => open.push((log.begin().unwrap(), Written::new())),
            6..10 => open.push((log.begin().unwrap(), Written::new())),
            10..14 => model.end(open.swap_remove(rng.usize(..open.len())), rng.bool()),
            _ => {
                let chosen = rng.usize(..open.len());
                let (txn, written) = &mut open[chosen];
                written.extend(placed(txn.append_all(topic, records).unwrap()));
            }
        }
    }
    open.into_iter().for_each(|txn| model.end(txn, rng.bool()));
    model
}

fn tail(topic: &Topic, partition: u32, isolation: Isolation) -> Vec<Stored> {
    let (mut reader, mut seen) = (topic.reader(partition, Start::Earliest).unwrap().isolation(isolation), Vec::new());
    while seen.last().is_none_or(|last: &Stored| last.timestamp != LAST_TIMESTAMP) {
        let records = reader.poll(PATIENCE).unwrap();
        assert!(!records.is_empty(), "the reader was never woken");
        seen.extend(records.iter().map(Stored::from));
    }
    seen
}

fn run(seed: u64, config: Config, segment_bytes: u64, checkpoints: bool) {
    println!("seed {seed}");
    let (mut log, mut model) = (TestLog::with(config), Model::default());
    let topic = log.create_with("history", TopicConfig::default().partitions(PARTITIONS).segment_bytes(segment_bytes));
    thread::scope(|scope| {
        let (log, topic) = (&*log, &topic);
        let views = (0..PARTITIONS).flat_map(|partition| ISOLATIONS.map(|isolation| (partition, isolation)));
        let readers: Vec<_> = views.map(|view| (view, scope.spawn(move || tail(topic, view.0, view.1)))).collect();
        let start =
            |writer| scope.spawn(move || write(log, topic, Rng::with_seed(seed * WRITERS + writer), checkpoints));
        let writers: Vec<_> = (0..WRITERS).map(start).collect();
        writers.into_iter().for_each(|writer| model.merge(writer.join().unwrap()));
        for partition in 0..PARTITIONS {
            let last = Stored { timestamp: LAST_TIMESTAMP, ..Stored::default() };
            model.add(vec![(topic.append(last.to_record().partition(partition)).unwrap(), last)], true);
        }
        for ((partition, isolation), reader) in readers {
            assert_eq!(reader.join().unwrap(), model.visible(partition, isolation), "tailing at {isolation:?}");
        }
    });
    log.check_everywhere("history", |topic| (0..PARTITIONS).for_each(|partition| model.check(topic, partition)));
}

#[test]
fn histories_that_stay_in_the_tail_match_the_model() {
    run(1, Config::default(), 1 << 20, false);
    run(2, Config::default().durability(Durability::Buffered), 4096, false);
}

#[test]
fn histories_that_span_checkpoints_and_segments_match_the_model() {
    run(3, Config::default(), 2048, true);
    run(4, Config::default().durability(Durability::Buffered), 1 << 20, true);
}

#[test]
fn histories_that_overflow_the_buffers_and_the_journal_match_the_model() {
    let cramped = Config::default().buffer_bytes(64 << 10).journal_bytes(256 << 10).max_wait(PATIENCE);
    let cramped = cramped.index_cache_bytes(0).max_open_files(16);
    run(5, cramped.clone(), 16 << 10, false);
    run(6, cramped.durability(Durability::Buffered), 16 << 10, false);
}
