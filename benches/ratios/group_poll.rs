//! What a group's bookkeeping costs a scan.

use crate::{
    sampling::{Rounds, rate},
    support::{Fixture, Result, drain, scan},
    table::Row,
};
use skidway::{ConsumerConfig, Isolation};
use std::time::Duration;

const RECORDS: u64 = 1_000_000;

pub fn measure(rounds: Rounds) -> Result<Vec<Row>> {
    let fixture = Fixture::filled(RECORDS)?;
    let rates = rounds.medians([as_member, as_reader], |read_all| {
        rate(Duration::from_millis(400), |_| read_all(&fixture).inspect(|&count| assert_eq!(count, RECORDS)))
    })?;
    Ok(vec![Row::ratio("a group's poll loop against a reader's", "records/s", rates).at_least(0.9)])
}

/// It commits nothing, so each new member starts from the beginning.
fn as_member(fixture: &Fixture) -> Result<u64> {
    let mut consumer = fixture.log.consumer("bench", &[&fixture.topic], ConsumerConfig::default())?;
    drain(|| consumer.poll(Duration::ZERO))
}

fn as_reader(fixture: &Fixture) -> Result<u64> {
    scan(&fixture.topic, 0, Isolation::ReadCommitted)
}
