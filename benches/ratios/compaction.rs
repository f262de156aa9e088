//! How fast compaction gets through a partition, against how fast a reader does.

use crate::{
    sampling::{Rounds, median, rate},
    support::{Fixture, Result, record, scan},
    table::Row,
};
use skidway::{Isolation, TopicConfig};
use std::{
    fs::File,
    io,
    time::{Duration, Instant},
};

const RECORDS_PER_KEY: u64 = 10;

pub fn measure(rounds: Rounds) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for records in [500_000, 5_000_000] {
        let [samples] = rounds.samples([records], sample)?;
        let [compacted, freed, scanned] = [0, 1, 2].map(|figure| median(samples.iter().map(|sample| sample[figure])));
        let what = format!("compacting {records} records, {RECORDS_PER_KEY} to a key, against scanning them");
        rows.push(Row::ratio(what, "bytes/s", [compacted, scanned]).at_least(0.25));
        rows.push(Row::ratio("the same, until the file system has freed the old files", "bytes/s", [freed, scanned]));
    }
    Ok(rows)
}

fn sample(records: u64) -> Result<[f64; 3]> {
    let (Fixture { log, topic, .. }, mut random) = (&Fixture::durable(1)?, fastrand::Rng::with_seed(1));
    for first in (0..records).step_by(1000) {
        let keyed = |number| record(number).key(format!("key-{}", random.u64(..records / RECORDS_PER_KEY)));
        topic.send_all((first..first + 1000).map(keyed))?;
    }
    log.checkpoint()?;
    let bytes = topic.describe()?.partitions[0].bytes;
    let scanned = rate(Duration::from_millis(300), |_| scan(topic, 0, Isolation::ReadCommitted).map(|_| bytes))?;

    // A file's space is freed when it is last closed, so this sets the file system's time apart from compaction's.
    let directory = topic.describe()?.partitions[0].directory.read_dir()?;
    let old_files = directory.map(|entry| File::open(entry?.path())).collect::<io::Result<Vec<_>>>()?;

    // It is turned on only now, or the background would have done some of the work untimed.
    let start = Instant::now();
    topic.alter(TopicConfig::default().compact(true))?;
    log.maintain()?;
    let compacted = bytes as f64 / start.elapsed().as_secs_f64();
    drop(old_files);
    let freed = bytes as f64 / start.elapsed().as_secs_f64();
    assert!(scan(topic, 0, Isolation::ReadCommitted)? <= records / RECORDS_PER_KEY);
    Ok([compacted, freed, scanned])
}
