//! Turns each order into exactly one invoice, with workers that come and go, give up halfway, and are restarted.
//!
//! Run it with `cargo run --example exactly_once`.

use skidway::{Config, ConsumerConfig, Error, Log, Record, Records, Result, Start, Topic, TopicConfig};
use std::{thread, time::Duration};

const GROUP: &str = "billing";
const ORDERS: usize = 1000;
const CUSTOMERS: usize = 10;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let directory = tempfile::tempdir()?;
    let log = Log::open(&directory, Config::default())?;
    log.create_topic("invoices", TopicConfig::default().partitions(3))?;
    let order = |number: usize| Record::new(number.to_string()).key(format!("customer-{}", number % CUSTOMERS));
    log.create_topic("orders", TopicConfig::default().partitions(2))?.append_all((0..ORDERS).map(order))?;
    log.close()?;

    loop {
        let log = Log::open(&directory, Config::default())?;
        thread::scope(|scope| {
            let workers = [3, 5, 8].map(|polls| {
                let log = &log;
                scope.spawn(move || work(log, polls))
            });
            workers.into_iter().try_for_each(|worker| worker.join().expect("no worker panics"))
        })?;
        let lag: u64 = log.describe_group(GROUP)?.partitions.iter().map(|partition| partition.lag).sum();
        println!("{lag} orders to go");
        if lag == 0 {
            return check(&log.topic("invoices")?);
        }
    }
}

/// Is a member of the group for a few polls, and then leaves in the middle of a transaction.
fn work(log: &Log, polls: usize) -> Result<()> {
    let (orders, invoices) = (log.topic("orders")?, log.topic("invoices")?);
    let mut consumer = log.consumer(GROUP, &[&orders], ConsumerConfig::default().max_records(25))?;
    for _ in 0..polls {
        match bill(log, &invoices, &consumer.poll(Duration::from_millis(20))?) {
            // Nothing was stored, and whoever owns the partition now gets those orders again.
            Err(Error::NotOwner { .. } | Error::OffsetConflict { .. }) => {}
            billed => billed?,
        }
    }
    let unfinished = consumer.poll(Duration::ZERO)?;
    log.begin()?.append_all(&invoices, unfinished.iter().map(Record::from)).map(drop)
}

/// Stores the invoices and the group's new offsets, or neither.
fn bill(log: &Log, invoices: &Topic, orders: &Records) -> Result<()> {
    let mut transaction = log.begin()?;
    for order in orders {
        transaction.append(invoices, Record::from(order))?;
    }
    transaction.consume(orders)?;
    transaction.commit().map(drop)
}

fn check(invoices: &Topic) -> Result<(), Box<dyn std::error::Error>> {
    let mut by_customer = vec![Vec::new(); CUSTOMERS];
    for partition in 0..invoices.partitions() {
        let mut reader = invoices.reader(partition, Start::Earliest)?;
        while reader.position() < invoices.offsets(partition)?.stable {
            for invoice in &reader.poll(Duration::ZERO)? {
                let number: usize = str::from_utf8(invoice.value().unwrap_or_default())?.parse()?;
                by_customer[number % CUSTOMERS].push(number);
            }
        }
    }
    for (customer, numbers) in by_customer.into_iter().enumerate() {
        assert_eq!(numbers, Vec::from_iter((customer..ORDERS).step_by(CUSTOMERS)));
    }
    println!("{ORDERS} orders, {ORDERS} invoices, each customer's in order");
    Ok(())
}
