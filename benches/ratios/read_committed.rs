//! What leaving out aborted records costs a scan.

use crate::{
    sampling::{Rounds, rate},
    support::{Fixture, Result, scan},
    table::Row,
};
use skidway::Isolation;
use std::time::Duration;

const TRANSACTIONS: u64 = 12_000;
const STORED: u64 = TRANSACTIONS * 100;
const COMMITTED: u64 = STORED / 3 * 2;

pub fn measure(rounds: Rounds) -> Result<Vec<Row>> {
    let (fixture, start) = Fixture::third_aborted(0, TRANSACTIONS)?;
    let cases = [(Isolation::ReadCommitted, COMMITTED), (Isolation::ReadUncommitted, STORED)];
    let [committed, uncommitted] = rounds.medians(cases, |(isolation, expected)| {
        rate(Duration::from_millis(400), |_| {
            assert_eq!(scan(&fixture.topic, start, isolation)?, expected);
            Ok(STORED)
        })
    })?;
    let what = "read_committed against read_uncommitted, a third aborted";
    let returned = committed * COMMITTED as f64 / STORED as f64;
    Ok(vec![
        Row::ratio(what, "stored records/s", [committed, uncommitted]).at_least(0.9),
        Row::ratio("the same, counting only what each returns", "records/s", [returned, uncommitted]),
    ])
}
