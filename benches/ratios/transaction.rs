//! What a transaction costs over a batch of the same records.

use crate::{
    sampling::{Rounds, rate},
    support::{Atomic, Fixture, Result},
    table::Row,
};
use skidway::{Config, TopicConfig, sim::Simulation};
use std::time::Duration;

const PARTITIONS: u32 = 8;
const CASES: [Atomic; 2] = [Atomic::Transaction, Atomic::WriteBatch];

pub fn measure(rounds: Rounds) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for records in [8, 1000] {
        let rates = rounds.medians(CASES, |atomic| {
            let fixture = Fixture::durable(PARTITIONS)?;
            let commit = |first| atomic.commit(&fixture.log, &fixture.topic, first, records).map(|()| records);
            rate(Duration::from_millis(500), commit)
        })?;
        let what = format!("`Transaction` against `WriteBatch`, {records} records over {PARTITIONS} partitions");
        rows.push(Row::ratio(what, "records/s", rates).at_least(0.9));
    }
    for atomic in CASES {
        let what = format!("`{atomic:?}` over {PARTITIONS} partitions, on the simulated disk");
        rows.push(Row::figure(what, "syncs/commit", syncs_per_commit(atomic)?).at_most(1.0));
    }
    Ok(rows)
}

/// Few enough commits that the journal need not grow, which takes syncs of its own.
fn syncs_per_commit(atomic: Atomic) -> Result<f64> {
    const COMMITS: u32 = 50;
    let simulation = Simulation::new(1);
    let log = simulation.open("/data", Config::default())?;
    let topic = log.create_topic("bench", TopicConfig::default().partitions(PARTITIONS))?;
    simulation.run_until_idle(&log);
    let before = simulation.counters().syncs;
    for _ in 0..COMMITS {
        atomic.commit(&log, &topic, 0, PARTITIONS.into())?;
        simulation.run_until_idle(&log);
    }
    Ok((simulation.counters().syncs - before) as f64 / f64::from(COMMITS))
}
