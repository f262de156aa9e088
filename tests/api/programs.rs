//! The programs that show the API's names, as a user would write them.

use crate::support::{TestLog, assert_fails, block_on, values};
use skidway::{
    Config, Error, Isolation, Log, OwnedRecord, Pending, Producer, Reader, Record, Records, Result, Start, Topic,
    TopicConfig, Transaction, WriteBatch,
};
use std::time::Duration;

const _: () = {
    const fn handle<T: Clone + Send + Sync + 'static>() {}
    const fn movable<T: Send + 'static>() {}
    const fn error<T: std::error::Error + Send + Sync + 'static>() {}
    handle::<(Log, Topic, Producer, Records, OwnedRecord)>();
    movable::<(Reader, WriteBatch, Transaction, Pending)>();
    error::<Error>();
};

#[test]
fn a_program_appends_and_reads() -> Result<()> {
    let directory = tempfile::tempdir().unwrap();
    let log = Log::open(directory.path().join("made/on/demand"), Config::default())?;
    log.ensure_topic("orders", TopicConfig::default().partitions(3))?;
    let orders = log.topic("orders")?;

    let at = orders.append(Record::new("created").key("order-1").header("trace", "abc"))?;
    assert_eq!((at.partition, at.offset), (orders.partition_for("order-1"), 0));
    orders.append(Record::new("late").partition(2).timestamp(1_700_000_000_000))?;
    orders.append(Record::tombstone("order-0"))?;
    let lines: Vec<String> = (0..6).map(|line| line.to_string()).collect();
    orders.append_all(lines.iter().map(Record::new))?;
    let paid = orders.send(Record::new("paid"))?.wait()?;
    log.sync()?;

    let mut reader = orders.reader(at.partition, Start::Earliest)?;
    let records = reader.poll(Duration::from_secs(1))?;
    let first = (&records).into_iter().next().unwrap();
    assert_eq!((first.key(), first.value()), (Some(&b"order-1"[..]), Some(&b"created"[..])));
    assert_eq!((first.topic(), first.partition(), first.offset()), ("orders", at.partition, 0));
    assert_eq!(first.headers().collect::<Vec<_>>(), [("trace", Some(&b"abc"[..]))]);

    let ends = orders.offsets(at.partition)?;
    assert_eq!((ends.start, records.len() as u64), (0, ends.end));
    assert_eq!([ends.stable, ends.high_watermark, reader.position()], [ends.end; 3]);
    assert_eq!(orders.get(paid.partition, paid.offset)?.unwrap().value(), Some(&b"paid"[..]));
    assert_eq!(orders.get(0, 41)?, None);
    log.checkpoint()?;
    log.close()
}

#[test]
fn a_program_writes_atomically() -> Result<()> {
    let log = TestLog::new();
    let (orders, audit) = (log.create("orders", 1), log.create("audit", 1));
    orders.append_all((0..42).map(|_| Record::new("earlier")))?;

    let mut batch = log.write_batch();
    batch.expect_end(&orders, 0, 42);
    batch.append(&orders, Record::new("shipped").partition(0))?;
    batch.append(&audit, Record::new("order-1 shipped"))?;
    batch.commit()?;
    assert_eq!(values(&audit), ["order-1 shipped"]);

    let mut txn = log.begin()?;
    let at = txn.append(&orders, Record::new("reserved"))?;
    log.sync()?;
    let mut dirty = orders.reader(at.partition, Start::Earliest)?.isolation(Isolation::ReadUncommitted);
    assert_eq!(dirty.poll(Duration::ZERO)?.iter().last().unwrap().offset(), at.offset);
    txn.commit()?;
    assert_eq!(values(&orders)[42..], ["shipped", "reserved"]);

    let previous = log.producer("importer")?;
    let producer = log.producer("importer")?;
    assert_fails!(previous.begin(), Error::Fenced { .. });
    let mut batch = producer.write_batch();
    batch.sequence(7);
    batch.commit()?;
    assert_eq!(producer.last_sequence()?, Some(7));

    let payments = log.ensure_topic("payments", TopicConfig::default().dedup_window(100_000))?;
    let at = payments.append(Record::new("charge").id("command-17"))?;
    assert_eq!(payments.append(Record::new("charge").id("command-17"))?, at);
    Ok(())
}

#[test]
fn a_task_that_holds_the_apis_types_across_awaits_can_move_between_threads() {
    let log = TestLog::new();
    let (handle, input, output) = (log.clone(), log.create("input", 1), log.create("output", 1));
    let task = async move {
        input.send(Record::new("copied"))?.await?;
        let (mut reader, mut txn) = (input.reader(0, Start::Earliest)?, handle.begin()?);
        for record in &reader.poll_async().await? {
            txn.append(&output, Record::from(record))?;
            input.send(Record::new("seen"))?.await?;
        }
        txn.send_commit()?.await?;
        Result::<_>::Ok(values(&output))
    };
    assert_eq!(std::thread::spawn(|| block_on(task)).join().unwrap().unwrap(), ["copied"]);
}
