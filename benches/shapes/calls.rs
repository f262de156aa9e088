//! The calls that manage a log, on a narrow one and on a wide one with the same records.

use crate::{
    once, repeat,
    support::{self, Result, drain, fill, record},
};
use skidway::{Config, ConsumerConfig, Log, ResetTo, TopicConfig, WorkerConfig};
use std::time::Duration;

const RECORDS: u64 = 500_000;

pub fn measure() -> Result<()> {
    [1, 10_000].into_iter().try_for_each(|partitions| on(partitions, &format!("{partitions} partitions, 55 MB")))
}

fn on(partitions: u32, shape: &str) -> Result<()> {
    let directory = support::directory()?;
    let path = |name| directory.path().join(name);
    let each = |call, step: &(dyn Fn(u64) -> skidway::Result<()> + Sync)| {
        repeat(call, shape, 0, 1, |number| Ok(step(number).map(|()| 1)?))
    };

    let log = once("open, new", shape, || Log::open(path("log"), Config::default()))?;
    let topic = once("create_topic", shape, || log.create_topic("t", TopicConfig::default().partitions(partitions)))?;
    fill(&topic, RECORDS)?;
    once("checkpoint, first", shape, || log.checkpoint())?;
    each("append and checkpoint", &|number| topic.append(record(number)).and_then(|_| log.checkpoint()))?;
    each("topic", &|_| log.topic("t").map(drop))?;
    each("offsets", &|_| topic.offsets(0).map(drop))?;
    each("describe", &|_| topic.describe().map(drop))?;
    each("alter", &|number| topic.alter(TopicConfig::default().retention_bytes((1 << 30) + number)))?;
    each("producer", &|_| log.producer("p").map(drop))?;
    let producer = log.producer("p")?;
    each("a producer's append", &|number| producer.append(&topic, number, record(number)).map(drop))?;
    each("begin and abort", &|number| {
        let mut transaction = log.begin()?;
        transaction.append(&topic, record(number)).and_then(|_| transaction.abort())
    })?;

    let scratch = log.create_topic("scratch", TopicConfig::default().partitions(partitions))?;
    each("prepare and commit", &|number| {
        let (id, mut batch) = (number.to_string(), log.write_batch());
        batch.append(&scratch, record(number))?;
        batch.prepare(&id).and_then(|()| log.commit_prepared(&id)).map(drop)
    })?;
    each("append_after and cancel", &|number| {
        log.cancel_delayed(scratch.append_after(record(number), Duration::from_secs(3600))?).map(drop)
    })?;
    each("send and on_complete", &|number| scratch.send(record(number)).map(|pending| pending.on_complete(drop)))?;
    each("send and wait_timeout", &|number| scratch.send(record(number))?.wait_timeout(Duration::MAX).map(drop))?;
    log.delete_topic("scratch")?;

    let mut consumer = once("consumer", shape, || log.consumer("g", &[&topic], ConsumerConfig::default()))?;
    let start = std::time::Instant::now();
    crate::report("a group's scan", shape, 100, drain(|| consumer.poll(Duration::ZERO))?, start.elapsed());
    once("commit", shape, || consumer.commit())?;
    each("committed", &|_| log.committed("g", &topic, 0).map(drop))?;
    each("describe_group", &|_| log.describe_group("g").map(drop))?;
    each("metrics", &|_| log.metrics().map(drop))?;
    consumer.close()?;
    once("a worker's whole run", shape, || {
        let worker = log.worker("w", &[&topic], WorkerConfig::default(), |_| Ok(()))?;
        worker.wait_until_drained(Duration::MAX).and_then(|_| worker.shutdown())
    })?;
    once("reset_group", shape, || log.reset_group("g", &topic, None, ResetTo::Earliest))?;
    once("delete_group", shape, || log.delete_group("g"))?;

    once("maintain", shape, || log.maintain())?;
    once("open_read_only", shape, || Log::open_read_only(path("log")))?;
    once("verify", shape, || skidway::verify(path("log"), |_| {}))?;
    once("backup", shape, || log.backup(path("backup")))?;
    once("export", shape, || topic.export(path("kafka")))?;
    once("close", shape, || log.close())?;
    let log = once("open, closed", shape, || Log::open(path("log"), Config::default()))?;
    let topic = log.topic("t")?;
    once("delete_before", shape, || topic.delete_before(0, topic.offsets(0)?.end))?;
    once("delete_topic", shape, || log.delete_topic("t"))?;
    once("import", shape, || log.import(path("kafka"))).map(drop)
}
