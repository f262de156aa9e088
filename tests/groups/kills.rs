//! A million records through an exactly-once pipeline, whose process is killed a thousand times.
//!
//! In the child, a producer numbers records into one topic, and three members of a group copy them into another. The
//! parent kills it once it has come a little further, or while it is still starting and recovering.

use crate::{
    copy::{KEYS, Pipeline, numbers_by_key, unless_overtaken},
    support::{GROUP, PATIENCE, config},
};
use fastrand::Rng;
use skidway::{Config, Durability, Log, Record, Result, TopicConfig};
use std::{
    env,
    io::{BufRead, BufReader},
    os::unix::process::ExitStatusExt,
    path::Path,
    process::{self, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

const RECORDS: u64 = 1_000_000;
const KILLS: u64 = 1_000;
const RECORDS_PER_WRITE: u64 = 50;
/// How far the producer may get ahead of the place of the next kill.
const LEAD: u64 = 2_000;
const CHILD_DIRECTORY: &str = "SKIDWAY_TEST_CHILD_DIRECTORY";
const CHILD_LIFE: &str = "SKIDWAY_TEST_CHILD_LIFE";

/// The records that were produced, and those that were copied.
type Counts = [u64; 2];

/// The limits are small, so that kills land in checkpoints and rolls too.
fn open(directory: &Path, life: u64) -> Result<Pipeline> {
    let durability = [Durability::Synced, Durability::Buffered][life as usize % 2];
    let log = Log::open(directory, Config::default().durability(durability).journal_bytes(1 << 20).max_wait(PATIENCE))?;
    let topic = |name, count| log.ensure_topic(name, TopicConfig::default().partitions(count).segment_bytes(1 << 20));
    Ok(Pipeline { source: topic("source", 2)?, target: topic("target", 3)?, log })
}

/// How many records are to be copied before this life is killed. Some are left even for the last.
fn goal(life: u64) -> u64 {
    (life + 1) * (RECORDS - LEAD) / KILLS
}

/// The source has no markers, so its offsets count records.
fn counts(pipeline: &Pipeline) -> Result<Counts> {
    let Pipeline { log, source, .. } = pipeline;
    let copied = |partition| Ok(log.committed(GROUP, source, partition)?.unwrap_or(0));
    let produced = |partition| Ok(source.offsets(partition)?.high_watermark);
    Ok([(0..2).map(produced).sum::<Result<_>>()?, (0..2).map(copied).sum::<Result<_>>()?])
}

fn produce(pipeline: &Pipeline, until: u64) -> Result<()> {
    let producer = pipeline.log.producer("numbers")?;
    // From the write before, which must be taken for a repeat.
    for sequence in producer.last_sequence()?.unwrap_or(0)..until / RECORDS_PER_WRITE {
        let mut batch = producer.write_batch();
        for number in (sequence * RECORDS_PER_WRITE..).take(RECORDS_PER_WRITE as usize) {
            batch.append(
                &pipeline.source,
                Record::new(format!("{number:0100}")).key((number % KEYS as u64).to_string()),
            )?;
        }
        batch.sequence(sequence);
        batch.commit()?;
    }
    Ok(())
}

/// Each member leaves and joins again now and then. It reports after every commit.
fn copy(pipeline: &Pipeline, mut rng: Rng) -> Result<()> {
    loop {
        let mut member = pipeline.log.consumer(GROUP, &[&pipeline.source], config().max_records(rng.usize(1..200)))?;
        for _ in 0..rng.usize(1..20) {
            let records = member.poll(Duration::from_millis(5))?;
            unless_overtaken(pipeline.stage(&records, &mut rng).and_then(|commit| commit()))?;
            let [produced, copied] = counts(pipeline)?;
            // It panics once the parent has gone, so the child cannot run for ever.
            println!("acknowledged {produced} {copied}");
            if copied == RECORDS {
                return Ok(());
            }
        }
    }
}

fn live(directory: &Path, life: u64) {
    // One thread's failure must end the child, and not leave the parent waiting for the others.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        process::exit(1)
    }));
    println!("opening");
    let pipeline = &open(directory, life).unwrap();
    let [produced, copied] = counts(pipeline).unwrap();
    println!("recovered {produced} {copied}");
    thread::scope(|scope| {
        scope.spawn(|| produce(pipeline, RECORDS.min(goal(life) + LEAD)).unwrap());
        (0..3).for_each(|member| _ = scope.spawn(move || copy(pipeline, Rng::with_seed(life * 3 + member)).unwrap()));
    });
}

/// Runs a child and kills it, unless it is the last. Gives whether it had finished its recovery.
fn supervise(directory: &Path, life: u64, acknowledged: &mut Counts, rng: &mut Rng) -> bool {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args([thread::current().name().unwrap(), "--exact", "--ignored", "--nocapture"]).stdout(Stdio::piped());
    let mut child = command.env(CHILD_DIRECTORY, directory).env(CHILD_LIFE, life.to_string()).spawn().unwrap();
    let (is_early, began, mut has_recovered, mut is_killed) = (rng.u8(..4) == 0, Instant::now(), false, false);
    for line in BufReader::new(child.stdout.take().unwrap()).lines().map(|line| line.unwrap()) {
        let mut is_due = is_early && line.ends_with("opening");
        if let [word @ ("recovered" | "acknowledged"), produced, copied] = line.split(' ').collect::<Vec<_>>()[..] {
            for (known, count) in
                acknowledged.iter_mut().zip([produced, copied].map(|count| count.parse::<u64>().unwrap()))
            {
                assert!(word != "recovered" || count >= *known, "life {life} {line}, and {known} were acknowledged");
                *known = count.max(*known);
            }
            (has_recovered, is_due) = (true, word == "acknowledged" && acknowledged[1] >= goal(life));
        }
        let is_stuck = began.elapsed() > PATIENCE;
        if (is_due && life < KILLS || is_stuck) && !is_killed {
            thread::sleep(Duration::from_micros(rng.u64(..if is_early { 4_000 } else { 500 })));
            is_killed = child.kill().is_ok();
            assert!(!is_stuck, "life {life} is stuck at {acknowledged:?}");
        }
    }
    let status = child.wait().unwrap();
    assert!(
        if life < KILLS { status.signal() == Some(9) } else { status.success() },
        "life {life} ended with {status}"
    );
    has_recovered
}

#[test]
#[ignore = "it takes about a minute"]
fn a_million_records_are_each_copied_once_under_a_thousand_kills() {
    if let Some(directory) = env::var_os(CHILD_DIRECTORY) {
        return live(directory.as_ref(), env::var(CHILD_LIFE).unwrap().parse().unwrap());
    }
    let (directory, mut acknowledged, mut rng) = (tempfile::tempdir().unwrap(), Counts::default(), Rng::with_seed(9));
    let in_recovery =
        (0..=KILLS).filter(|&life| !supervise(directory.path(), life, &mut acknowledged, &mut rng)).count();

    let pipeline = open(directory.path(), 0).unwrap();
    assert_eq!(pipeline.check(), RECORDS as usize);
    for (key, numbers) in numbers_by_key(&pipeline.target, |_| u64::MAX).into_iter().enumerate() {
        assert!(numbers.into_iter().eq((key..RECORDS as usize).step_by(KEYS)), "key {key} has a gap or a repeat");
    }
    assert_eq!(skidway::verify(&directory, |_| {}).unwrap().damage, []);
    println!("{RECORDS} records, each once and in order, after {KILLS} kills, {in_recovery} of them during an open");
}
