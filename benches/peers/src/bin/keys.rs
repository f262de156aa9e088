//! Lookup by key, beside SQLite with an index on the key. Both hold the same records, and are asked the same keys.
//! Each reads its files with read calls, as it does by default, and then through memory maps.

use anyhow::{Result, ensure};
use clap::Parser;
use rusqlite::Connection;
use skidway::{Config, Log, Record, Topic, TopicConfig};
use std::{fs, path::Path, path::PathBuf, process, time::Instant};

const RECORDS_PER_KEY: u64 = 4;
const LOOKUPS: u64 = 50_000;

#[derive(Parser)]
struct Args {
    /// Samples per cell; the median is reported
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// Where to create (and afterwards remove) a data directory
    #[arg(long, default_value = ".")]
    dir: PathBuf,
}

#[derive(Clone, Copy, Debug)]
enum Lookup {
    Latest,
    History,
}

/// Gives a digest of the values that it found.
type Find<'a> = &'a dyn Fn(&str) -> Result<u64>;

fn main() -> Result<()> {
    let args = Args::parse();
    println!("| records | reads | lookup | Skidway, per s | SQLite, per s | ratio |\n|--:|---|---|--:|--:|--:|");
    for records in [200_000, 2_000_000] {
        let dir = args.dir.join(format!("peerbench-keys-{}", process::id()));
        fs::create_dir_all(&dir)?;
        let compared = compare(&dir, records, args.rounds);
        fs::remove_dir_all(&dir)?;
        compared?;
    }
    Ok(())
}

fn compare(dir: &Path, records: u64, rounds: u32) -> Result<()> {
    fill_skidway(dir, records)?;
    fill_sqlite(dir, records)?;
    for (is_mapped, reads) in [(false, "default"), (true, "mapped")] {
        let topic = Log::open(dir.join("skidway"), Config::default().mapped_reads(is_mapped))?.topic("bench")?;
        let db = open_sqlite(dir)?;
        db.pragma_update(None, "mmap_size", if is_mapped { 1_000_000_000 } else { 0 })?;
        for lookup in [Lookup::Latest, Lookup::History] {
            let engines: [Find; 2] =
                [&|key| find_in_skidway(&topic, lookup, key), &|key| find_in_sqlite(&db, lookup, key)];
            let [ours, theirs] = median_rates(engines, records, rounds)?;
            println!("| {records} | {reads} | {lookup:?} | {ours:.0} | {theirs:.0} | {:.2}× |", ours / theirs);
        }
    }
    Ok(())
}

fn median_rates(engines: [Find; 2], records: u64, rounds: u32) -> Result<[f64; 2]> {
    let mut rates = [Vec::new(), Vec::new()];
    // The first round is a warm-up.
    for round in 0..=rounds as usize {
        let mut random = fastrand::Rng::with_seed(1000 + round as u64);
        let keys: Vec<_> = (0..LOOKUPS).map(|_| any_key(&mut random, records)).collect();
        let mut digests = [0; 2];
        for engine in [round % 2, (round + 1) % 2] {
            let start = Instant::now();
            digests[engine] = keys.iter().map(|key| engines[engine](key)).sum::<Result<u64>>()?;
            rates[engine].extend((round > 0).then(|| LOOKUPS as f64 / start.elapsed().as_secs_f64()));
        }
        ensure!(digests[0] == digests[1], "the two found different records");
    }
    Ok(rates.map(|mut rates| {
        rates.sort_by(f64::total_cmp);
        rates[rates.len() / 2]
    }))
}

fn any_key(random: &mut fastrand::Rng, records: u64) -> String {
    format!("account-{:08}", random.u64(..records / RECORDS_PER_KEY))
}

fn contents(records: u64) -> impl Iterator<Item = (String, Vec<u8>)> {
    let mut random = fastrand::Rng::with_seed(1);
    (0..records).map(move |_| {
        let mut value = vec![0; 100];
        random.fill(&mut value);
        (any_key(&mut random, records), value)
    })
}

fn digest(value: &[u8]) -> u64 {
    value[0].into()
}

/// It is closed, so that lookups use the index's files and not only what is left in memory.
fn fill_skidway(dir: &Path, records: u64) -> Result<()> {
    let log = Log::open(dir.join("skidway"), Config::default())?;
    let topic = log.create_topic("bench", TopicConfig::default().key_index(true))?;
    contents(records).try_for_each(|(key, value)| topic.send(Record::new(value).key(key)).map(drop))?;
    log.maintain()?;
    Ok(log.close()?)
}

/// It takes no lock for a query, and its cache is as large as Skidway's for key indexes.
fn open_sqlite(dir: &Path) -> Result<Connection> {
    let db = Connection::open(dir.join("log.db"))?;
    db.execute_batch("PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA cache_size = -32768;")?;
    Ok(db)
}

fn fill_sqlite(dir: &Path, records: u64) -> Result<()> {
    let db = open_sqlite(dir)?;
    db.execute_batch("CREATE TABLE log (position INTEGER PRIMARY KEY, key TEXT, value BLOB); BEGIN;")?;
    for row in contents(records) {
        db.prepare_cached("INSERT INTO log (key, value) VALUES (?, ?)")?.execute(row)?;
    }
    Ok(db.execute_batch("CREATE INDEX by_key ON log (key); COMMIT; PRAGMA wal_checkpoint(TRUNCATE);")?)
}

fn find_in_skidway(topic: &Topic, lookup: Lookup, key: &str) -> Result<u64> {
    let digest_of = |record: skidway::OwnedRecord| record.value().map_or(0, digest);
    Ok(match lookup {
        Lookup::Latest => topic.latest(key)?.map_or(0, digest_of),
        Lookup::History => topic.history(key)?.map(|record| record.map(digest_of)).sum::<Result<_, _>>()?,
    })
}

fn find_in_sqlite(db: &Connection, lookup: Lookup, key: &str) -> Result<u64> {
    let mut select = db.prepare_cached(match lookup {
        Lookup::Latest => "SELECT value FROM log WHERE key = ? ORDER BY position DESC LIMIT 1",
        Lookup::History => "SELECT value FROM log WHERE key = ? ORDER BY position",
    })?;
    let (mut rows, mut sum) = (select.query([key])?, 0);
    while let Some(row) = rows.next()? {
        sum += digest(row.get_ref(0)?.as_blob()?);
    }
    Ok(sum)
}
