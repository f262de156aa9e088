//! How fast compaction gets through a partition, against how fast a reader does.

use crate::{
    sampling::{Rounds, median, rate},
    support::{Fixture, Result, record, scan},
    table::Row,
};
use skidway::{Isolation, TopicConfig};
use std::time::{Duration, Instant};

const RECORDS_PER_KEY: u64 = 10;

pub fn measure(rounds: Rounds) -> Result<Vec<Row>> {
    let row = |records| -> Result<Row> {
        let [samples] = rounds.samples([records], sample)?;
        let medians = [0, 1].map(|figure| median(samples.iter().map(|sample| sample[figure])));
        let what = format!("compacting {records} records, {RECORDS_PER_KEY} to a key, against scanning them");
        Ok(Row::ratio(what, "bytes/s", medians).at_least(0.25))
    };
    [500_000, 5_000_000].into_iter().map(row).collect()
}

fn sample(records: u64) -> Result<[f64; 2]> {
    let (Fixture { log, topic, .. }, mut random) = (&Fixture::durable(1)?, fastrand::Rng::with_seed(1));
    for first in (0..records).step_by(1000) {
        let keyed = |number| record(number).key(format!("key-{}", random.u64(..records / RECORDS_PER_KEY)));
        topic.send_all((first..first + 1000).map(keyed))?;
    }
    log.checkpoint()?;
    let bytes = topic.describe()?.partitions[0].bytes;
    let scanned = rate(Duration::from_millis(300), |_| scan(topic, 0, Isolation::ReadCommitted).map(|_| bytes))?;

    // It is turned on only now, or the background would have done some of the work untimed.
    let start = Instant::now();
    topic.alter(TopicConfig::default().compact(true))?;
    log.maintain()?;
    let compacted = bytes as f64 / start.elapsed().as_secs_f64();
    assert!(scan(topic, 0, Isolation::ReadCommitted)? <= records / RECORDS_PER_KEY);
    Ok([compacted, scanned])
}
