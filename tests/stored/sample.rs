//! A small log with something of every feature. It is the stored directory of this format, and what the fuzzers damage.

use skidway::{
    Commit, Compression, Config, ConsumerConfig, Error, Failure, Log, OffsetCommit, Record, Result, Retry, TopicConfig,
    Transaction, WorkerConfig, sim::Simulation,
};
use std::time::{Duration, UNIX_EPOCH};

pub const DIRECTORY: &str = "/log";
/// Longer than anyone will read these files for.
pub const CENTURIES: Duration = Duration::from_secs(300 * 365 * 24 * 3600);

pub const WORKERS: [(&str, Retry); 2] = [("in-place", Retry::InPlace), ("redeliver", Retry::Redeliver)];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Closed,
    /// With a round of writes in the journal alone, and a transaction open since before the checkpoint.
    Killed,
}

pub fn config() -> Config {
    Config::default().journal_bytes(256 << 10).key_index_bytes(1 << 10)
}

/// Gives the computer that has the log in [`DIRECTORY`].
pub fn write(ending: Ending) -> Result<Simulation> {
    let (sim, log, _unfinished) = write_without_ending()?;
    if ending == Ending::Closed {
        log.close()?;
    }
    sim.kill();
    Ok(sim)
}

/// Gives the log while it is still open, with its one open transaction.
pub fn write_without_ending() -> Result<(Simulation, Log, Transaction)> {
    let sim = Simulation::new(1);
    let log = sim.open(DIRECTORY, config())?;
    create_topics(&log)?;
    write_round(&sim, &log, 0)?;
    log.maintain()?;
    let unfinished = begin_unfinished(&log)?;
    log.checkpoint()?;
    write_round(&sim, &log, 1)?;
    log.sync()?;
    // An idle log vouches for its last frame. Without that, damage to the frame looks like a torn write.
    sim.advance(Duration::from_millis(300));
    sim.run_until_idle(&log);
    Ok((sim, log, unfinished))
}

/// Checks what only writing can show.
pub fn go_on(log: &Log) -> Result<()> {
    let orders = log.topic("orders")?;
    let end = orders.offsets(1)?.end;
    for id in ["id-0", "id-1"] {
        let first = orders.append(Record::new("a repeat").id(id))?;
        assert_eq!(orders.get(first.partition, first.offset)?.expect("it is stored").value(), Some(&b"with an id"[..]));
    }
    let (importer, record) = (log.producer("importer")?, || Record::new("next").partition(1));
    assert_eq!(importer.append(&orders, 1, record())?, None);
    assert_eq!(importer.append(&orders, 2, record())?.map(|at| at.offset), Some(end));
    for round in 0..2 {
        assert!(log.commit_prepared(&format!("committed {round}"))?.already_written);
        assert!(matches!(log.commit_prepared(&format!("aborted {round}")), Err(Error::AlreadyAborted { .. })));
        let at = log.commit_prepared(&format!("in doubt {round}"))?.positions[0];
        let record = log.topic("deferred")?.get(at.partition, at.offset)?.expect("it is committed");
        assert_eq!(record.value(), Some(format!("in doubt {round}").as_bytes()));
    }
    log.maintain()
}

fn create_topics(log: &Log) -> Result<()> {
    let config = TopicConfig::default;
    let limits = config().segment_age(CENTURIES).retention_age(CENTURIES).retention_bytes(1 << 40);
    log.create_topic("orders", limits.partitions(2).segment_bytes(500).dedup_window(8).dedup_age(CENTURIES))?;
    let table = config().compact(true).tombstone_grace(CENTURIES).compaction_deadline(CENTURIES);
    log.create_topic("accounts", table.key_index(true))?;
    log.create_topic("pages", config().delete_when_committed_by(["indexer"]))?;
    // More keys than the index may keep in memory, so that it has a file.
    let click = |number: usize| Record::default().key(["alice", "dave", "erin", "frank"][number % 4]);
    log.create_topic("clicks", config().key_index(true))?.append_all((0..70).map(click))?;
    log.create_topic("deferred", config())?;
    log.create_topic("jobs", config())?;
    log.create_topic("held", config().segment_bytes(100)).map(drop)
}

fn begin_unfinished(log: &Log) -> Result<Transaction> {
    let mut transaction = log.begin()?;
    transaction.append(&log.topic("held")?, Record::new("never committed")).map(|_| transaction)
}

fn write_round(sim: &Simulation, log: &Log, round: u64) -> Result<()> {
    write_orders(log, round)?;
    write_accounts(log, round)?;
    write_pages(log, round)?;
    commit_offsets(log, round)?;
    defer(sim, log, round)?;
    work(log, round)?;
    import(sim, log, round)?;

    log.create_topic("deleted", TopicConfig::default())?.send(Record::new("gone"))?;
    log.delete_topic("deleted")?;
    log.producer("removed")?;
    log.remove_producer("removed")
}

/// Transactions of both outcomes that span segments, and a producer's write with an id.
fn write_orders(log: &Log, round: u64) -> Result<()> {
    let orders = log.topic("orders")?;
    orders.send(Record::default().key("").null_header("null").header("trace", "abc").timestamp(-5))?;
    for (turn, outcome) in ["committed", "aborted", "committed", "aborted"].into_iter().enumerate() {
        let record = |what: &str, partition| Record::new(format!("{what} {round}.{turn}")).partition(partition);
        let mut transaction = log.begin()?;
        transaction.append(&orders, record(outcome, 0).id(format!("{round}.{turn}")))?;
        orders.send(record("plain", 0))?;
        transaction.append(&orders, record(outcome, turn as u32 / 2))?;
        if outcome == "committed" { transaction.send_commit().map(drop) } else { transaction.abort() }?;
    }
    let mut batch = log.producer("importer")?.write_batch();
    let record = Record::new("with an id").partition(1).id(format!("id-{round}"));
    batch.sequence(round).cursor(format!("line {round}")).append(&orders, record)?;
    batch.commit()?;
    orders.delete_before(0, round + 1)
}

/// Replaced and deleted keys, which then move to more partitions.
fn write_accounts(log: &Log, round: u64) -> Result<()> {
    let accounts = log.topic("accounts")?;
    for (turn, key) in ["alice", "bob", "alice", "carol"].into_iter().enumerate() {
        accounts.send(Record::new(format!("balance {round}.{turn}")).key(key))?;
    }
    accounts.send(Record::tombstone("carol"))?;
    accounts.alter(TopicConfig::default().partitions(round as u32 + 2))
}

/// A batch in each codec that needs only Rust. The one in none is long enough for its index to have spans.
fn write_pages(log: &Log, round: u64) -> Result<()> {
    let pages = log.topic("pages")?;
    let codecs = [Compression::None, Compression::Gzip, Compression::Snappy, Compression::Lz4];
    for codec in if round == 0 { &codecs[..] } else { &codecs[3..] } {
        pages.alter(TopicConfig::default().compression(*codec))?;
        let repeats = if *codec == Compression::None { 300 } else { 30 };
        pages.send_all((0..4).map(|_| Record::new(codec.name().repeat(repeats))))?;
        if round == 0 {
            log.checkpoint()?;
        }
    }
    Ok(())
}

fn commit_offsets(log: &Log, round: u64) -> Result<()> {
    let topic = &log.topic("orders")?;
    for group in ["billing", "deleted"] {
        let mut consumer = log.consumer(group, &[], ConsumerConfig::default())?;
        consumer.assign(&[(topic, 0)])?;
        let offset = OffsetCommit { topic, partition: 0, offset: round + 3, metadata: Some("a note") };
        consumer.commit_with(Commit::Offsets(&[offset]))?;
    }
    log.delete_group("deleted")
}

/// Delayed records and prepared writes, in every state that each can be in.
fn defer(sim: &Simulation, log: &Log, round: u64) -> Result<()> {
    let (topic, record) =
        (log.topic("deferred")?, |state: &str| Record::new(format!("{state} {round}")).key(state.to_owned()));
    topic.append_at(record("pending"), UNIX_EPOCH + CENTURIES)?;
    log.cancel_delayed(topic.append_at(record("cancelled"), UNIX_EPOCH + CENTURIES)?)?;
    let (doomed, soon) = (log.create_topic("doomed", TopicConfig::default())?, Duration::from_millis(10));
    topic.append_after(record("delivered"), soon)?;
    doomed.append_after(record("undeliverable"), soon)?;
    log.delete_topic("doomed")?;
    sim.advance(soon);
    sim.run_until_idle(log);

    for state in ["committed", "aborted", "in doubt"] {
        let mut batch = log.write_batch();
        batch.append(&topic, record(state))?;
        batch.prepare(&format!("{state} {round}"))?;
    }
    log.commit_prepared(&format!("committed {round}"))?;
    log.abort_prepared(&format!("aborted {round}"))
}

/// Leaves each kind of worker with a dead letter, and with a record that waits for another attempt.
fn work(log: &Log, round: u64) -> Result<()> {
    let jobs = log.topic("jobs")?;
    jobs.send_all(["done", "poison", "flaky"].map(|kind| Record::new(format!("{kind} {round}")).key(kind)))?;
    for (group, retry) in WORKERS {
        let mut worker = log.stepped_worker(group, &[&jobs], worker_config(retry), |job| match job.key() {
            Some(b"poison") => Err(Failure::permanent("it is poison")),
            Some(b"flaky") => Err("not yet".into()),
            _ => Ok(()),
        })?;
        worker.run_until_idle()?;
        worker.shutdown()?;
    }
    Ok(())
}

pub fn worker_config(retry: Retry) -> WorkerConfig {
    WorkerConfig::default().retry(retry).backoff(Duration::from_secs(60), Duration::from_secs(60))
}

/// An import checkpoints, so the second round has none.
fn import(sim: &Simulation, log: &Log, round: u64) -> Result<()> {
    if round == 0 {
        log.create_topic("imported", TopicConfig::default())?.send(Record::new("from Kafka's files"))?;
        log.sync()?;
        log.topic("imported")?.export("/kafka")?;
        log.delete_topic("imported")?;
        log.import("/kafka")?;
        sim.files("/kafka").into_iter().flatten().for_each(|path| _ = sim.remove_file(path));
    }
    log.topic("imported")?.send(Record::new(format!("appended {round}"))).map(drop)
}
