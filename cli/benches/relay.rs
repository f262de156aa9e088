//! Times `skidway relay` against rdkafka alone, sending the same records from memory to the same broker, and prints a
//! Markdown table. `.ci/relay bench` starts a broker and runs it. Every time includes connecting.

#[allow(dead_code, reason = "it is shared with the tests")]
#[path = "../tests/kafka/broker.rs"]
mod broker;
#[allow(dead_code, reason = "it is shared with the tests")]
#[path = "../tests/commands/support.rs"]
mod support;

use anyhow::{Result, ensure};
use rdkafka::{
    ClientConfig,
    error::RDKafkaErrorCode,
    producer::{BaseProducer, BaseRecord, Producer},
};
use skidway::{Record, TopicConfig};
use std::{
    env, iter, thread,
    time::{Duration, Instant},
};
use support::Sandbox;

const PARTITIONS: u32 = 3;
const RUNS: usize = 9;
const TIMEOUT: Duration = Duration::from_secs(60);

/// Sends a workload to the Kafka topic of this name.
type Contender<'a> = &'a dyn Fn(&str) -> Result<()>;

struct Workload {
    count: usize,
    value_bytes: usize,
    pool: Vec<u8>,
}

impl Workload {
    /// Each record's partition, key and value.
    fn records(&self) -> impl Iterator<Item = (u32, &[u8], &[u8])> {
        let values = self.pool.chunks(self.value_bytes).cycle().take(self.count);
        values.zip((0..PARTITIONS).cycle()).map(|(value, partition)| (partition, &value[..8], value))
    }
}

fn main() -> Result<()> {
    if env::var_os("SKIDWAY_BROKER").is_none() {
        eprintln!("skipped: this benchmark needs the broker that `.ci/relay bench` starts");
        return Ok(());
    }
    println!("| Records | Relay | rdkafka, one transaction | Ratio | rdkafka, no transaction | Ratio |");
    println!("|---|--:|--:|--:|--:|--:|");
    for (count, value_bytes) in [(2_000_000, 100), (400_000, 1000)] {
        let pool = iter::repeat_with(|| fastrand::u8(..)).take(value_bytes * 4096).collect();
        compare(&Workload { count, value_bytes, pool })?;
    }
    Ok(())
}

fn compare(workload: &Workload) -> Result<()> {
    let sandbox = Sandbox::new();
    let log = sandbox.open();
    let topic = log.create_topic("t", TopicConfig::default().partitions(PARTITIONS))?;
    for (partition, key, value) in workload.records() {
        topic.send(Record::new(value).key(key).partition(partition))?;
    }
    log.close()?;

    let relay = |name: &str| {
        sandbox.run(&format!("relay log t --to {} --kafka-topic {name}", broker::ADDRESS)).ok();
        Ok(())
    };
    let contenders: [Contender; 3] =
        [&relay, &|name| send(workload, name, Some(name)), &|name| send(workload, name, None)];
    // Each does better or worse for the memory that the one before has just freed, so the order varies.
    let (mut times, mut turns) = ([const { Vec::new() }; 3], [0, 1, 2].repeat(RUNS));
    fastrand::Rng::with_seed(1).shuffle(&mut turns);
    for turn in turns {
        times[turn].push(time(workload, contenders[turn])?);
    }
    let [relay, transactional, plain] = times.map(|mut times| {
        times.sort();
        workload.count as f64 / times[RUNS / 2].as_secs_f64() / 1000.0
    });
    println!(
        "| {} × {} B | {relay:.0} k/s | {transactional:.0} k/s | {:.2}× | {plain:.0} k/s | {:.2}× |",
        workload.count,
        workload.value_bytes,
        relay / transactional,
        relay / plain,
    );
    Ok(())
}

fn time(workload: &Workload, contender: Contender) -> Result<Duration> {
    let name = format!("bench{}", fastrand::u64(..));
    broker::create_topic(&name, PARTITIONS, &[("file.delete.delay.ms", "0")]);
    let began = Instant::now();
    contender(&name)?;
    let time = began.elapsed();
    let arrived = broker::end(&broker::group_member("bench"), &name) as usize;
    ensure!(arrived >= workload.count / PARTITIONS as usize, "only {arrived} records reached partition 0");
    broker::delete_topic(&name);
    Ok(time)
}

fn send(workload: &Workload, topic: &str, transactional_id: Option<&str>) -> Result<()> {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", broker::ADDRESS).set("enable.idempotence", "true");
    config.set("delivery.report.only.error", "true");
    config.extend(transactional_id.map(|id| ("transactional.id".to_owned(), id.to_owned())));
    let producer: BaseProducer = config.create()?;
    // Without a connection, asking for a producer id is put off for half a second.
    producer.client().fetch_metadata(Some(topic), TIMEOUT)?;
    if transactional_id.is_some() {
        producer.init_transactions(TIMEOUT).and_then(|()| producer.begin_transaction())?;
    }
    for (partition, key, value) in workload.records() {
        let record = || BaseRecord::to(topic).partition(partition as i32).key(key).payload(value).timestamp(1 << 40);
        while let Err((error, _)) = producer.send(record()) {
            ensure!(error.rdkafka_error_code() == Some(RDKafkaErrorCode::QueueFull), error);
            thread::sleep(Duration::from_millis(1));
        }
    }
    Ok(if transactional_id.is_some() { producer.commit_transaction(TIMEOUT) } else { producer.flush(TIMEOUT) }?)
}
