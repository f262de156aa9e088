//! Reading, writing and committing offsets together, against only writing.

use crate::{
    sampling::Rounds,
    send,
    support::{Atomic, Fixture, Result},
    table::Row,
};
use skidway::{ConsumerConfig, Record, TopicConfig};
use std::time::{Duration, Instant};

const RECORDS: u64 = 1_500_000;

pub fn measure(rounds: Rounds) -> Result<Vec<Row>> {
    let cases = [Some(Atomic::Transaction), Some(Atomic::WriteBatch), None];
    let [transaction, batch, sent] = rounds.medians(cases, |atomic| atomic.map_or_else(send::pipelined, copy))?;
    let row = |atomic: Atomic, copied| {
        let what = format!("a copy, 1,000 records per `{atomic:?}`, against pipelined `send`");
        Row::ratio(what, "records/s", [copied, sent]).at_least(0.5)
    };
    Ok(vec![row(Atomic::Transaction, transaction), row(Atomic::WriteBatch, batch)])
}

/// Waits for each commit before it polls again.
fn copy(atomic: Atomic) -> Result<f64> {
    let fixture = Fixture::filled(RECORDS)?;
    let Fixture { log, topic: input, .. } = &fixture;
    let output = log.create_topic("output", TopicConfig::default())?;
    let mut consumer = log.consumer("copier", &[input], ConsumerConfig::default().max_records(1000))?;
    let (start, mut copied) = (Instant::now(), 0);
    while copied < RECORDS {
        let records = consumer.poll(Duration::ZERO)?;
        assert!(!records.is_empty(), "the input ended after {copied} records");
        atomic.commit_consuming(log, &output, records.iter().map(Record::from), Some(&records))?;
        copied += records.len() as u64;
    }
    let rate = RECORDS as f64 / start.elapsed().as_secs_f64();
    assert_eq!(log.committed("copier", input, 0)?, Some(RECORDS));
    Ok(rate)
}
