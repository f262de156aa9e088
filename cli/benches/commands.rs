//! Times commands against the library doing the same, and prints a Markdown table. It needs GNU time.
//!
//! `cargo bench -p skidway-cli` uses 100 MB and 1 GB; `cargo bench -p skidway-cli -- 10MB` uses the sizes given.

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use skidway::{Config, Log, Record, Start, TopicConfig};
use std::{
    env,
    fs::{self, File},
    hint::black_box,
    io::{BufWriter, Write},
    iter,
    path::Path,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

const LINE_BYTES: usize = 100;
const RUNS: usize = 3;
const TOPIC: &str = "bench";

/// The median time of some runs, and the most memory that any took.
#[derive(Clone, Copy)]
struct Cost {
    time: Duration,
    peak_bytes: u64,
}

fn main() -> Result<()> {
    let mut sizes: Vec<_> = env::args().skip(1).filter(|word| !word.starts_with("--")).collect();
    if sizes.is_empty() {
        // `cargo test --all-targets` runs this too, without the flag.
        let defaults = if env::args().any(|word| word == "--bench") { &["100MB", "1GB"][..] } else { &["1MB"] };
        sizes.extend(defaults.iter().map(|size| size.to_string()));
    }
    println!("| Command | Size | Time | Peak memory | The library | Its time | Ratio |");
    println!("|---|---:|---:|---:|---|---:|---:|");
    sizes.iter().try_for_each(|size| compare(size.parse().map_err(anyhow::Error::msg)?))
}

fn compare(size: ByteSize) -> Result<()> {
    // The system's temporary directory may be in memory, where a sync is free.
    let scratch = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let (here, lines) = (scratch.path(), size.as_u64() as usize / (LINE_BYTES + 1));
    let (log, input) = (here.join("log"), here.join("input"));
    let pool: Vec<u8> = iter::repeat_with(|| fastrand::alphanumeric() as u8).take(LINE_BYTES * 8192).collect();
    let values = || pool.chunks(LINE_BYTES).cycle().take(lines);
    let mut file = BufWriter::new(File::create(&input)?);
    values().try_for_each(|value| file.write_all(value).and_then(|()| file.write_all(b"\n")))?;
    file.into_inner()?.sync_all()?;

    let row = |command: &str, cost: Cost, baseline: &str, library: Cost| {
        let (time, library) = (cost.time.as_secs_f64(), library.time.as_secs_f64());
        let (size, peak, ratio) = (size.display().si(), ByteSize(cost.peak_bytes), time / library);
        println!("| `{command}` | {size} | {time:.3} s | {peak} | {baseline} | {library:.3} s | {ratio:.2}× |");
    };
    let empty_log = || {
        remove(&log)?;
        Ok(Log::open(&log, Config::default())?.create_topic(TOPIC, TopicConfig::default()).map(drop)?)
    };
    let sending = median(|| empty_log().and_then(|()| timed(|| send(&log, values()))))?;
    let producing = median(|| empty_log().and_then(|()| run(here, "produce log bench", File::open(&input)?.into())))?;
    row("produce", producing, "`send_all` from memory, and close", sending);

    let scanning = median(|| timed(|| scan(&log, lines)))?;
    row("consume", median(|| run(here, "consume log bench", Stdio::null()))?, "a scan", scanning);
    row("verify", median(|| run(here, "verify log", Stdio::null()))?, "a scan", scanning);

    run(here, "export log bench kafka", Stdio::null())?;
    let importing = median(|| remove(&log).and_then(|()| run(here, "import log kafka", Stdio::null())))?;
    scan(&log, lines)?;
    row("import", importing, "a scan", scanning);
    let import = || Ok(Log::open(&log, Config::default())?.import(here.join("kafka")).map(drop)?);
    row("import", importing, "`Log::import`", median(|| remove(&log).and_then(|()| timed(import)))?);
    Ok(())
}

fn remove(directory: &Path) -> Result<()> {
    Ok(if directory.exists() { fs::remove_dir_all(directory) } else { Ok(()) }?)
}

fn send<'a>(directory: &Path, values: impl Iterator<Item = &'a [u8]>) -> Result<()> {
    let log = Log::open(directory, Config::default())?;
    let (topic, mut records) = (log.topic(TOPIC)?, values.map(Record::new).peekable());
    while records.peek().is_some() {
        topic.send_all(records.by_ref().take(1000))?;
    }
    Ok(log.close()?)
}

fn scan(directory: &Path, expected: usize) -> Result<()> {
    let (mut reader, mut count) = (Log::open_read_only(directory)?.topic(TOPIC)?.reader(0, Start::Earliest)?, 0);
    loop {
        let records = reader.poll(Duration::ZERO)?;
        if records.is_empty() {
            ensure!(count == expected, "the log has {count} records, not {expected}");
            return Ok(());
        }
        black_box(records.iter().filter_map(|record| record.value()?.first()).fold(0, |digest, byte| digest ^ byte));
        count += records.len();
    }
}

fn timed(work: impl FnOnce() -> Result<()>) -> Result<Cost> {
    let began = Instant::now();
    work().map(|()| Cost { time: began.elapsed(), peak_bytes: 0 })
}

/// GNU time gives the command's own peak. A direct child's would include this process's, which it inherits.
fn run(directory: &Path, words: &str, input: Stdio) -> Result<Cost> {
    let mut command = Command::new("time");
    command.args(["--format", "%M", env!("CARGO_BIN_EXE_skidway")]).args(words.split(' ')).current_dir(directory);
    let began = Instant::now();
    let output = command.stdin(input).stdout(Stdio::null()).output().context("cannot run GNU time")?;
    let (time, said) = (began.elapsed(), String::from_utf8_lossy(&output.stderr));
    ensure!(output.status.success(), "skidway {words}: {said}");
    Ok(Cost { time, peak_bytes: said.lines().last().unwrap_or_default().parse::<u64>()? << 10 })
}

fn median(mut measure: impl FnMut() -> Result<Cost>) -> Result<Cost> {
    let mut costs = (0..RUNS).map(|_| measure()).collect::<Result<Vec<_>>>()?;
    costs.sort_by_key(|cost| cost.time);
    Ok(Cost { time: costs[RUNS / 2].time, peak_bytes: costs.iter().map(|cost| cost.peak_bytes).max().unwrap_or(0) })
}
