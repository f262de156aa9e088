//! What each codec saves and costs, on records like a program's events. zstd needs `--features zstd`.

use crate::{
    sampling::{Rounds, median, rate},
    support::{Fixture, Result, scan},
    table::Row,
};
use skidway::{Compression, Durability, Isolation, Record, TopicConfig};
use std::time::{Duration, Instant};

const CODECS: &[Compression] = &[
    #[cfg(feature = "lz4")]
    Compression::Lz4,
    #[cfg(feature = "zstd")]
    Compression::Zstd,
    Compression::Snappy,
    Compression::Gzip,
];
const FIGURES: [(&str, &str); 3] =
    [("size on disk", "bytes/record"), ("`send` until checkpointed", "records/s"), ("scan", "records/s")];

pub fn measure(rounds: Rounds) -> Result<Vec<Row>> {
    let (events, mut rows) = (events(), Vec::new());
    for records in [200_000, 2_000_000] {
        for &codec in CODECS {
            let samples = rounds.samples([codec, Compression::None], |codec| sample(codec, &events, records))?;
            rows.extend(FIGURES.iter().enumerate().map(|(figure, (what, unit))| {
                let medians = samples.each_ref().map(|samples| median(samples.iter().map(|sample| sample[figure])));
                Row::ratio(format!("{} against none, {records} records: {what}", codec.name()), unit, medians)
            }));
        }
    }
    Ok(rows)
}

/// They recur too rarely for a codec to notice.
fn events() -> Vec<String> {
    let mut random = fastrand::Rng::with_seed(1);
    let event = |_| {
        let (order, customer, cents) = (random.u32(..), random.u32(..100_000), random.u32(..50_000));
        let status = ["created", "paid", "shipped", "returned"][random.usize(..4)];
        format!(
            r#"{{"order":{order},"customer":"customer-{customer}","status":"{status}","cents":{cents},"currency":"EUR"}}"#
        )
    };
    (0..8192).map(event).collect()
}

/// Gives each of [`FIGURES`]. The checkpoint is timed too, since that is when the last batches are compressed.
fn sample(codec: Compression, events: &[String], records: usize) -> Result<[f64; 3]> {
    let Fixture { log, topic, .. } = &Fixture::new(Durability::Synced, TopicConfig::default().compression(codec))?;
    let start = Instant::now();
    events.iter().cycle().take(records).try_for_each(|event| topic.send(Record::new(event)).map(drop))?;
    log.checkpoint()?;
    let append = records as f64 / start.elapsed().as_secs_f64();
    let scan = rate(Duration::from_millis(200), |_| scan(topic, 0, Isolation::ReadCommitted))?;
    Ok([topic.describe()?.partitions[0].bytes as f64 / records as f64, append, scan])
}
