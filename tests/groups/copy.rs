//! A copy from two partitions to three, by members that come and go while the process is killed or loses power.

use crate::support::{GROUP, MINUTE, PATIENCE, config};
use fastrand::Rng;
use skidway::{
    Config, Consumer, Durability, Error, Log, Rebalancing, Record, Records, Result, Start, Topic, TopicConfig,
    sim::{Calls, Fault, Simulation},
};
use std::{
    env,
    io::{BufRead, BufReader},
    ops::Range,
    path::Path,
    process::{Command, Stdio},
    thread,
    time::Duration,
};

pub const KEYS: usize = 7;
const CHILD_DIRECTORY: &str = "SKIDWAY_TEST_CHILD_DIRECTORY";
const CHILD_SEED: &str = "SKIDWAY_TEST_CHILD_SEED";

pub struct Pipeline {
    pub log: Log,
    pub source: Topic,
    pub target: Topic,
}

/// Small limits, so that a crash can land in a checkpoint or a roll.
fn small(durability: Durability) -> Config {
    Config::default().durability(durability).journal_bytes(256 << 10).max_wait(PATIENCE)
}

impl Pipeline {
    fn on(log: Log) -> Result<Self> {
        let topic =
            |name, count| log.ensure_topic(name, TopicConfig::default().partitions(count).segment_bytes(16 << 10));
        Ok(Self { source: topic("source", 2)?, target: topic("target", 3)?, log })
    }

    /// Appends `numbers`, with markers and aborted records among them.
    fn fill(&self, numbers: Range<usize>) {
        let numbered = |number: usize| Record::new(format!("{number:0200}")).key((number % KEYS).to_string());
        for first in numbers.clone().step_by(50) {
            self.log.begin().unwrap().append(&self.source, numbered(first)).unwrap();
            let mut transaction = self.log.begin().unwrap();
            transaction.append_all(&self.source, (first..numbers.end).take(50).map(numbered)).unwrap();
            transaction.commit().unwrap();
        }
        self.log.sync().unwrap();
    }

    fn join(&self, rebalancing: Rebalancing, max_poll_interval: Duration, rng: &mut Rng) -> Result<Consumer> {
        let config = config().max_records(rng.usize(1..12)).max_poll_interval(max_poll_interval);
        self.log.consumer(GROUP, &[&self.source], config.rebalancing(rebalancing))
    }

    /// Writes the records' copies, and gives the step that commits them.
    pub fn stage(&self, records: &Records, rng: &mut Rng) -> Result<Box<dyn FnOnce() -> Result<()>>> {
        if rng.bool() {
            let mut batch = self.log.write_batch();
            records.iter().try_for_each(|record| batch.append(&self.target, record.into()))?;
            batch.consume(records)?;
            Ok(Box::new(|| batch.commit().map(drop)))
        } else {
            let mut transaction = self.log.begin()?;
            transaction.append_all(&self.target, records.iter().map(Record::from))?;
            transaction.consume(records)?;
            Ok(Box::new(|| transaction.commit().map(drop)))
        }
    }

    fn is_finished(&self) -> Result<bool> {
        match self.log.describe_group(GROUP) {
            Err(Error::UnknownGroup { .. }) => Ok(false),
            group => Ok(group?.partitions.iter().all(|partition| partition.lag == 0)),
        }
    }

    /// Checks that the target holds exactly the records that the group has passed, each key's in order. Gives how many.
    pub fn check(&self) -> usize {
        let passed = |partition| self.log.committed(GROUP, &self.source, partition).unwrap().unwrap_or(0);
        let copied = numbers_by_key(&self.target, |_| u64::MAX);
        assert_eq!(copied, numbers_by_key(&self.source, passed));
        copied.iter().map(Vec::len).sum()
    }
}

pub fn numbers_by_key(topic: &Topic, end: impl Fn(u32) -> u64) -> Vec<Vec<usize>> {
    let mut by_key = vec![Vec::new(); KEYS];
    for partition in 0..topic.partitions() {
        let (mut reader, end) = (topic.reader(partition, Start::Earliest).unwrap(), end(partition));
        while let Some(records) = Some(reader.poll(Duration::ZERO).unwrap()).filter(|records| !records.is_empty()) {
            for record in records.iter().filter(|record| record.offset() < end) {
                assert_eq!(topic.partition_for(record.key().unwrap()), partition);
                let number: usize = str::from_utf8(record.value().unwrap()).unwrap().parse().unwrap();
                by_key[number % KEYS].push(number);
            }
        }
    }
    by_key
}

/// Passes over the refusals that a rebalance or a timeout explains, after which the records come again.
pub fn unless_overtaken<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(Error::NotOwner { .. } | Error::OffsetConflict { .. } | Error::TransactionTimedOut { .. }) => Ok(None),
        other => other.map(Some),
    }
}

/// One process's life on one thread. Writes stay open while members join, poll, time out and leave.
fn copy_in_turns(sim: &Simulation, copy: &Pipeline, rng: &mut Rng) -> Result<()> {
    let rebalancing = [Rebalancing::Cooperative, Rebalancing::Eager][rng.usize(..2)];
    let (mut members, mut staged) = (Vec::new(), Vec::<Box<dyn FnOnce() -> Result<()>>>::new());
    for _ in 0..100_000 {
        match (rng.u8(..40), rng.choice(0..members.len())) {
            (0 | 1, _) | (_, None) if members.len() < 4 => members.push(copy.join(rebalancing, 2 * MINUTE, rng)?),
            (2, Some(index)) => drop(members.swap_remove(index)),
            (3, _) => sim.advance(MINUTE),
            (4..8, _) => _ = sim.step(&copy.log),
            (8, _) => drop(staged.pop()),
            (9, _) if copy.is_finished()? => return Ok(()),
            (10..22, Some(index)) => {
                let records = members[index].poll(Duration::ZERO)?;
                staged.extend(unless_overtaken(copy.stage(&records, rng))?);
            }
            _ if staged.is_empty() => {}
            _ => _ = unless_overtaken(staged.remove(0)())?,
        }
    }
    panic!("the copy makes no progress");
}

#[test]
fn the_copy_has_every_record_once_and_in_key_order_across_simulated_power_cuts() {
    const TOTAL: usize = 400;
    let mut crashes = 0;
    for seed in 0..40 {
        println!("seed {seed}");
        let (sim, mut rng) = (Simulation::new(seed), Rng::with_seed(seed));
        let open =
            || Pipeline::on(sim.open("/log", small([Durability::Synced, Durability::Buffered][seed as usize % 2]))?);
        open().unwrap().fill(0..TOTAL);
        loop {
            let (before, fault) =
                (sim.counters().crashes, [Fault::PowerCut, Fault::PowerCut, Fault::Kill][rng.usize(..3)]);
            sim.inject(Calls::any().after(rng.u64(..250)), fault);
            let ending = open().and_then(|copy| copy_in_turns(&sim, &copy, &mut rng));
            if sim.counters().crashes == before {
                break ending.unwrap();
            }
            // On a fork, so that the next life has to recover for itself.
            Pipeline::on(sim.fork(seed).open("/log", small(Durability::Synced)).unwrap()).unwrap().check();
        }
        sim.clear_faults();
        assert_eq!(open().unwrap().check(), TOTAL);
        crashes += sim.counters().crashes;
    }
    assert!(crashes > 80, "there were only {crashes} crashes");
}

/// Three threads, each a member for a few polls at a time, until all is copied. Prints a line for each commit.
fn copy_on_threads(copy: &Pipeline, seed: u64) {
    let work = |mut rng: Rng| -> Result<()> {
        while !copy.is_finished()? {
            // Some are so hasty that they lose their partitions in the middle of a write.
            let interval = if rng.u8(..4) == 0 { Duration::from_millis(1) } else { PATIENCE };
            let mut member = copy.join(Rebalancing::Cooperative, interval, &mut rng)?;
            for _ in 0..rng.usize(1..10) {
                let records = member.poll(Duration::from_millis(5))?;
                let commit = unless_overtaken(copy.stage(&records, &mut rng))?.filter(|_| rng.u8(..10) > 0);
                if commit.map_or(Ok(None), |commit| unless_overtaken(commit()))?.is_some() && !records.is_empty() {
                    println!("copied {}", records.len());
                }
            }
        }
        Ok(())
    };
    thread::scope(|scope| [0, 1, 2].map(|n| drop(scope.spawn(move || work(Rng::with_seed(seed * 3 + n)).unwrap()))));
}

/// Runs the current test in a child, and kills that after some commits. Gives how many records it acknowledged.
fn copy_until_killed(directory: &Path, seed: u64, commits: usize) -> usize {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args([thread::current().name().unwrap(), "--exact", "--nocapture"]).stdout(Stdio::piped());
    let mut child = command.env(CHILD_DIRECTORY, directory).env(CHILD_SEED, seed.to_string()).spawn().unwrap();
    let lines = BufReader::new(child.stdout.take().unwrap()).lines().map(|line| line.unwrap());
    let mut counts = lines.filter_map(|line| line.split_once("copied ")?.1.parse::<usize>().ok());
    let before: Vec<_> = counts.by_ref().take(commits).collect();
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(before.len(), commits, "the child ended by itself");
    before.into_iter().chain(counts).sum()
}

fn check_copy_survives_kills(durability: Durability) {
    const BACKLOG: usize = 8000;
    let open = |directory: &Path| Pipeline::on(Log::open(directory, small(durability)).unwrap()).unwrap();
    if let Some(directory) = env::var_os(CHILD_DIRECTORY) {
        return copy_on_threads(&open(directory.as_ref()), env::var(CHILD_SEED).unwrap().parse().unwrap());
    }
    let (directory, mut rng) = (tempfile::tempdir().unwrap(), Rng::with_seed(4));
    let (mut copied, mut total) = (0, 0);
    for round in 0..4_u64 {
        // However far the last children ran before they died, these have more to do than they are given time for.
        open(directory.path()).fill(total..copied + BACKLOG);
        total = copied + BACKLOG;
        // Twice, so that one child has to recover what the other left.
        let kill = |seed: u64| copy_until_killed(directory.path(), round * 2 + seed, rng.usize(1..30));
        let acknowledged = copied + (0..2).map(kill).sum::<usize>();
        copied = open(directory.path()).check();
        assert!(copied >= acknowledged, "{acknowledged} records were acknowledged, and {copied} are there");
    }
    let copy = open(directory.path());
    copy_on_threads(&copy, 99);
    assert_eq!(copy.check(), total);
}

#[test]
fn a_synced_copy_has_every_record_once_and_in_key_order_across_kill_9() {
    check_copy_survives_kills(Durability::Synced);
}

#[test]
fn a_buffered_copy_has_every_record_once_and_in_key_order_across_kill_9() {
    check_copy_survives_kills(Durability::Buffered);
}
