//! The programs that users are shown, on a real directory.

use crate::support::{PATIENCE, assert_fails};
use skidway::{
    Ack, Config, Consumer, ConsumerConfig, Error, Interrupter, Log, Pending, Record, Records, Result, TopicConfig,
    Transaction, WriteBatch,
};
use std::time::Duration;

#[test]
fn a_group_reads_at_least_once_and_then_exactly_once() -> Result<()> {
    let dir = tempfile::tempdir().unwrap();
    let log = Log::open(&dir, Config::default())?;
    let orders = log.ensure_topic("orders", TopicConfig::default())?;
    let invoices = log.ensure_topic("invoices", TopicConfig::default())?;
    orders.append(Record::new("first"))?;

    let mut consumer = log.consumer("billing", &[&orders], ConsumerConfig::default())?;
    let records = consumer.poll(Duration::from_secs(1))?;
    consumer.commit()?;
    assert_eq!((records.len(), log.committed("billing", &orders, 0)?), (1, Some(1)));

    orders.append(Record::new("second").key("order-2").header("trace", "abc").timestamp(17))?;
    let records = consumer.poll(Duration::from_secs(1))?;
    let mut txn = log.begin()?;
    for record in &records {
        txn.append(&invoices, Record::from(record))?;
    }
    txn.consume(&records)?;
    txn.commit()?;

    let next: Option<u64> = log.committed("billing", &orders, 0)?;
    assert_eq!(next, Some(2));
    let copy = invoices.get(0, 0)?.unwrap();
    assert_eq!((copy.key(), copy.value(), copy.timestamp()), (Some(&b"order-2"[..]), Some(&b"second"[..]), 17));
    assert!(copy.headers().eq([("trace", Some(&b"abc"[..]))]));

    assert_fails!(log.delete_group("billing"), Error::GroupHasMembers { members: 1, .. });
    drop(consumer);
    log.delete_group("billing")?;
    assert_eq!(log.committed("billing", &orders, 0)?, None);
    Ok(())
}

#[test]
fn a_consumer_moves_to_another_thread_and_keeps_its_log_open() -> Result<()> {
    fn moves<T: Send + 'static>() {}
    fn is_shared<T: Send + Sync + 'static>() {}
    fn is_send(_: impl Send) {}
    let _ = [moves::<Consumer>, moves::<WriteBatch>, moves::<Transaction>, moves::<Ack>, moves::<Pending<()>>];
    let _ = [is_shared::<Records>, is_shared::<Error>, is_shared::<Interrupter>, is_shared::<ConsumerConfig>];

    let dir = tempfile::tempdir().unwrap();
    let log = Log::open(&dir, Config::default())?;
    let orders = log.ensure_topic("orders", TopicConfig::default())?;
    orders.append(Record::new("first"))?;
    let mut consumer = log.consumer("billing", &[&orders], ConsumerConfig::default())?;
    is_send(consumer.poll_async());
    drop((log, orders));
    let records = std::thread::spawn(move || consumer.poll(PATIENCE)).join().unwrap()?;

    // Records do not keep it open.
    Log::open(&dir, Config::default())?;
    assert_eq!(records.len(), 1);
    Ok(())
}
