//! Each way to read, by record size, threads, codec and the state of the page cache.

use crate::{
    SIZES, repeat, report, sized,
    support::{Fixture, Result, drain, scan},
};
use skidway::{Compression, ConsumerConfig, Durability, Isolation, Record, Start, Topic, TopicConfig};
use std::time::{Duration, Instant};

const STORED_BYTES: usize = 64 << 20;

fn filled(config: TopicConfig, count: u64, record: impl Fn(u64) -> Record<'static>) -> Result<Fixture> {
    let fixture = Fixture::new(Durability::Buffered, config)?;
    (0..count).try_for_each(|number| fixture.topic.append(record(number).timestamp(number as i64)).map(drop))?;
    fixture.log.checkpoint()?;
    Ok(fixture)
}

fn scatter(number: u64, count: u64) -> u64 {
    fastrand::Rng::with_seed(number).u64(..count)
}

fn get(topic: &Topic, offset: u64) -> Result<u64> {
    Ok(topic.get(0, offset)?.map(|_| 1).ok_or("a record is missing")?)
}

fn measure(Fixture { log, topic, .. }: &Fixture, shape: &str, bytes: usize, threads: u64) -> Result<()> {
    let count = topic.offsets(0)?.end;
    let poll_one = |start| Ok(topic.reader(0, start)?.max_records(1).poll(Duration::ZERO)?.len() as u64);
    repeat("scan", shape, bytes, threads, |_| scan(topic, 0, Isolation::ReadCommitted))?;
    repeat("polls of one record", shape, bytes, threads, |_| {
        let mut reader = topic.reader(0, Start::Offset(count.saturating_sub(10_000)))?.max_records(1);
        drain(|| reader.poll(Duration::ZERO))
    })?;
    repeat("a group's scan", shape, bytes, threads, |number| {
        let mut consumer = log.consumer(&format!("group-{number}"), &[topic], ConsumerConfig::default())?;
        drain(|| consumer.poll(Duration::ZERO))
    })?;
    repeat("get", shape, bytes, threads, |number| get(topic, scatter(number, count)))?;
    repeat("get, in order", shape, bytes, threads, |number| get(topic, number % count))?;
    repeat("reader at an offset", shape, bytes, threads, |number| poll_one(Start::Offset(scatter(number, count))))?;
    repeat("reader at a time", shape, bytes, threads, |number| {
        poll_one(Start::Timestamp(scatter(number, count) as i64))
    })
}

pub fn sizes() -> Result<()> {
    SIZES.into_iter().try_for_each(|bytes| {
        let fixture = filled(TopicConfig::default(), (STORED_BYTES / bytes.max(100)) as u64, |n| sized(bytes, n))?;
        measure(&fixture, &format!("{bytes} B"), bytes, 1)
    })
}

pub fn threads() -> Result<()> {
    let fixture = filled(TopicConfig::default(), 200_000, |number| sized(100, number))?;
    [2, 64].into_iter().try_for_each(|threads| measure(&fixture, &format!("{threads} threads"), 100, threads))
}

pub fn codecs() -> Result<()> {
    let text =
        |number: u64| Record::new(format!("{{\"order\":{number:020},\"state\":\"created\",{:>52}}}", number % 97));
    [Compression::Lz4, Compression::Gzip].into_iter().try_for_each(|codec| {
        measure(&filled(TopicConfig::default().compression(codec), 300_000, text)?, &format!("{codec:?}"), 100, 1)
    })
}

pub fn cold() -> Result<()> {
    const RECORDS: u64 = 2_000_000;
    let Fixture { topic, .. } = &filled(TopicConfig::default(), RECORDS, |number| sized(100, number))?;
    evict(topic)?;
    let start = Instant::now();
    report("scan", "cold cache", 100, scan(topic, 0, Isolation::ReadCommitted)?, start.elapsed());
    evict(topic)?;
    repeat("get", "cold cache", 100, 1, |number| get(topic, scatter(number, RECORDS)))
}

/// Takes the first partition's files out of the page cache.
#[cfg(target_os = "linux")]
fn evict(topic: &Topic) -> Result<()> {
    for entry in topic.describe()?.partitions[0].directory.read_dir()? {
        rustix::fs::fadvise(std::fs::File::open(entry?.path())?, 0, None, rustix::fs::Advice::DontNeed)?;
    }
    Ok(())
}

#[cfg(not(target_os = "linux"))]
fn evict(_: &Topic) -> Result<()> {
    Err("the page cache can be emptied only on Linux".into())
}
