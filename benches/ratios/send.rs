//! What pipelining gains over waiting for each record.

use crate::{
    sampling::{Rounds, rate},
    support::{Fixture, Result, record, send_and_wait},
    table::Row,
};
use std::time::Duration;

const SAMPLE_TIME: Duration = Duration::from_millis(800);

pub fn measure(rounds: Rounds) -> Result<Vec<Row>> {
    let rates = rounds.medians([pipelined, one_by_one], |sample| sample())?;
    Ok(vec![Row::ratio("`send`, waiting once per 1,000, against `append`", "records/s", rates).at_least(300.0)])
}

pub fn pipelined() -> Result<f64> {
    let fixture = Fixture::durable(1)?;
    rate(SAMPLE_TIME, |first| send_and_wait(&fixture.topic, first, 1000).map(|()| 1000))
}

fn one_by_one() -> Result<f64> {
    let fixture = Fixture::durable(1)?;
    rate(SAMPLE_TIME, |number| Ok(fixture.topic.append(record(number)).map(|_| 1)?))
}
