//! Several threads append a million keyed order events durably. The log is then reopened and read back, and each
//! order's events must come in the order in which they were written.
//!
//! Run it with `cargo run --release --example orders`.

use skidway::{Config, Log, Record, Start, Topic, TopicConfig};
use std::{
    collections::HashMap,
    error::Error,
    ops::Range,
    thread,
    time::{Duration, Instant},
};

const STEPS: [&str; 5] = ["created", "reserved", "paid", "packed", "shipped"];
const WRITERS: usize = 4;
const ORDERS_PER_WRITER: usize = 50_000;
const ORDERS: usize = WRITERS * ORDERS_PER_WRITER;
const EVENTS: usize = ORDERS * STEPS.len();

fn main() -> Result<(), Box<dyn Error>> {
    let directory = tempfile::tempdir()?;

    let log = Log::open(&directory, Config::default())?;
    let orders = log.ensure_topic("orders", TopicConfig::default().partitions(8))?;
    let start = Instant::now();
    thread::scope(|scope| {
        let (orders, firsts) = (&orders, (0..ORDERS).step_by(ORDERS_PER_WRITER));
        let writers: Vec<_> =
            firsts.map(|first| scope.spawn(move || write(orders, first..first + ORDERS_PER_WRITER))).collect();
        writers.into_iter().try_for_each(|writer| writer.join().expect("a writer panicked"))
    })?;
    report("appended durably", start.elapsed());
    log.close()?;

    let start = Instant::now();
    let log = Log::open(&directory, Config::default())?;
    println!("reopened in {:.1?}", start.elapsed());

    let start = Instant::now();
    check(&log.topic("orders")?)?;
    report("read and checked", start.elapsed());
    println!("all {ORDERS} orders have their {} events in order", STEPS.len());
    Ok(log.close()?)
}

/// Takes the orders through each step in turn, so that one order's events lie far apart in the log.
fn write(orders: &Topic, numbers: Range<usize>) -> skidway::Result<()> {
    let keys: Vec<_> = numbers.map(|number| format!("order-{number}")).collect();
    for step in STEPS {
        for some_keys in keys.chunks(1000) {
            let mut last = None;
            for key in some_keys {
                last = Some(orders.send(Record::new(step).key(key))?);
            }
            // Writes become durable in their order, so waiting for the last covers them all.
            if let Some(pending) = last {
                pending.wait()?;
            }
        }
    }
    Ok(())
}

fn check(orders: &Topic) -> Result<(), Box<dyn Error>> {
    let mut steps_seen: HashMap<String, usize> = HashMap::with_capacity(ORDERS);
    for partition in 0..orders.partitions() {
        let mut reader = orders.reader(partition, Start::Earliest)?;
        let end = orders.offsets(partition)?.end;
        while reader.position() < end {
            for record in &reader.poll(Duration::from_secs(1))? {
                let key = str::from_utf8(record.key().unwrap_or_default())?;
                let seen = match steps_seen.get_mut(key) {
                    Some(seen) => seen,
                    None => steps_seen.entry(key.to_owned()).or_default(),
                };
                if record.value() != STEPS.get(*seen).map(|step| step.as_bytes()) {
                    return Err(format!("{key} is out of order at offset {}", record.offset()).into());
                }
                *seen += 1;
            }
        }
    }
    match steps_seen.values().sum() {
        EVENTS => Ok(()),
        found => Err(format!("found {found} events of {EVENTS}").into()),
    }
}

fn report(what: &str, elapsed: Duration) {
    let millions_per_second = EVENTS as f64 / elapsed.as_secs_f64() / 1e6;
    println!("{what}: {EVENTS} events in {elapsed:.1?}, {millions_per_second:.2} million a second");
}
