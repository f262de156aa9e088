//! Each way to write, by record size, threads, partitions, waiting readers and topic settings.

use crate::{
    SIZES, repeat, sized,
    support::{Fixture, Result},
};
use skidway::{ConsumerConfig, Durability, Error, Record, Start, TopicConfig, WorkerConfig};
use std::{iter, thread, time::Duration};

#[derive(Clone, Copy, Debug)]
enum Call {
    Append,
    Buffered,
    Send,
    AppendAll,
    WriteBatch,
    Transaction,
}

const CALLS: [Call; 6] =
    [Call::Append, Call::Buffered, Call::Send, Call::AppendAll, Call::WriteBatch, Call::Transaction];

#[derive(Clone, Copy, Debug)]
enum Follower {
    Reader,
    Consumer,
    Worker,
}

struct Shape<'a> {
    name: &'a str,
    bytes: usize,
    threads: u64,
    readers: usize,
    follower: Follower,
    topic: TopicConfig,
    /// Adds what a record has besides its value.
    dress: fn(Record<'static>, u64) -> Record<'static>,
}

impl<'a> Shape<'a> {
    fn named(name: &'a str) -> Self {
        Self {
            name,
            bytes: 100,
            threads: 1,
            readers: 0,
            follower: Follower::Reader,
            topic: TopicConfig::default(),
            dress: |record, _| record,
        }
    }

    fn measure(&self, calls: &[Call]) -> Result<()> {
        calls.iter().try_for_each(|&call| {
            let durability = if matches!(call, Call::Buffered) { Durability::Buffered } else { Durability::Synced };
            let fixture = &Fixture::new(durability, self.topic.clone())?;
            thread::scope(|scope| {
                let readers: Vec<_> =
                    (0..self.readers).map(|number| scope.spawn(move || self.tail(fixture, number))).collect();
                let write = |first| self.write(call, fixture, first);
                let measured = repeat(&format!("{call:?}"), self.name, self.bytes, self.threads, write);
                fixture.log.close()?;
                readers.into_iter().try_for_each(|reader| reader.join().expect("a reader panicked")).and(measured)
            })
        })
    }

    /// Writes up to 1,000 records, or 256 KiB if that is fewer, and waits for them.
    fn write(&self, call: Call, Fixture { log, topic, .. }: &Fixture, first: u64) -> Result<u64> {
        let count = if matches!(call, Call::Append) { 1 } else { ((256 << 10) / self.bytes as u64).clamp(1, 1000) };
        let mut records = (first..first + count).map(|number| (self.dress)(sized(self.bytes, number), number));
        match call {
            Call::Append | Call::Buffered => records.try_for_each(|record| topic.append(record).map(drop))?,
            Call::Send => {
                records.try_for_each(|record| topic.send(record).map(drop))?;
                log.sync()?;
            }
            Call::AppendAll => drop(topic.append_all(records)?),
            Call::WriteBatch => {
                let mut batch = log.write_batch();
                records.try_for_each(|record| batch.append(topic, record))?;
                batch.commit()?;
            }
            Call::Transaction => {
                let mut transaction = log.begin()?;
                records.try_for_each(|record| transaction.append(topic, record).map(drop))?;
                transaction.commit()?;
            }
        }
        Ok(count)
    }

    fn tail(&self, Fixture { log, topic, .. }: &Fixture, number: usize) -> Result<()> {
        let group = &format!("group-{number}");
        let ended = match self.follower {
            Follower::Reader => {
                let mut reader = topic.reader(0, Start::Earliest)?;
                iter::repeat_with(|| reader.poll(Duration::MAX)).find_map(skidway::Result::err)
            }
            Follower::Consumer => {
                let mut consumer = log.consumer(group, &[topic], ConsumerConfig::default())?;
                iter::repeat_with(|| consumer.poll(Duration::MAX)).find_map(skidway::Result::err)
            }
            Follower::Worker => log.worker(group, &[topic], WorkerConfig::default(), |_| Ok(()))?.wait().err(),
        };
        ended.filter(|error| !matches!(error, Error::Closed)).map_or(Ok(()), |error| Err(error.into()))
    }
}

pub fn sizes() -> Result<()> {
    SIZES.into_iter().try_for_each(|bytes| Shape { bytes, ..Shape::named(&format!("{bytes} B")) }.measure(&CALLS))
}

pub fn threads() -> Result<()> {
    let measure = |threads| Shape { threads, ..Shape::named(&format!("{threads} threads")) }.measure(&CALLS);
    [2, 8, 64].into_iter().try_for_each(measure)
}

pub fn partitions() -> Result<()> {
    [100, 10_000].into_iter().try_for_each(|partitions| {
        let topic = TopicConfig::default().partitions(partitions);
        Shape { topic, ..Shape::named(&format!("{partitions} partitions")) }.measure(&CALLS)
    })
}

pub fn tailing() -> Result<()> {
    for follower in [Follower::Reader, Follower::Consumer, Follower::Worker] {
        for readers in [1, 16] {
            Shape { readers, follower, ..Shape::named(&format!("{readers} × {follower:?}")) }.measure(&CALLS[..4])?;
        }
    }
    Ok(())
}

pub fn features() -> Result<()> {
    let keyed: fn(Record<'static>, u64) -> Record<'static> =
        |record, number| record.key((number % 50_000).to_be_bytes());
    let plain = TopicConfig::default;
    let shapes = [
        Shape {
            dress: |record, number| {
                record.key(number.to_be_bytes()).header("trace", "0af7651916cd43dd").header("v", "2")
            },
            ..Shape::named("a key and two headers")
        },
        Shape { dress: keyed, topic: plain().key_index(true), ..Shape::named("key index") },
        Shape { dress: keyed, topic: plain().compact(true).segment_bytes(4 << 20), ..Shape::named("compacted") },
        Shape { topic: plain().segment_bytes(1 << 20).retention_bytes(8 << 20), ..Shape::named("1 MiB segments") },
        Shape {
            dress: |record, number| record.id(number.to_be_bytes()),
            topic: plain().dedup_window(100_000),
            ..Shape::named("ids")
        },
    ];
    shapes.iter().try_for_each(|shape| shape.measure(&CALLS[..4]))
}
