//! Connecting, and connecting again.

use super::{
    cluster::{Cluster, PositionReader},
    failure::{Attempt, Failure, Refusal},
    forward::{Ending, Forwarder},
    position::{Position, Source},
    resume::Reset,
    settings::Settings,
    warnings::Warnings,
};
use crate::{terminal::note, units::duration};
use anyhow::{Result, anyhow, bail};
use skidway::{Log, Topic};
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

const SHORTEST_CALL: Duration = Duration::from_secs(1);
const LONGEST_CALL: Duration = Duration::from_secs(60);
const PAUSE: Duration = Duration::from_millis(500);

/// What the user asked for.
pub struct Job {
    pub log: Log,
    pub source: Source,
    pub settings: Settings,
    pub goal: Goal,
    pub patience: Duration,
    pub min_timestamp: Option<i64>,
    pub warnings: Arc<Warnings>,
    pub stop: AtomicBool,
}

pub enum Goal {
    /// Forward each partition up to here. These are fixed first, or a busy writer could keep it going for ever.
    Ends(Vec<u64>),
    Follow,
    Reset(Reset),
}

pub struct Outcome {
    pub tallies: Vec<Tally>,
    pub is_complete: bool,
}

pub struct Tally {
    pub partition: u32,
    pub forwarded: u64,
    pub position: u64,
}

/// What one connection leaves for the next.
pub struct Memory {
    run: u64,
    /// The runs whose positions this one found when it began.
    predecessors: Option<BTreeSet<u64>>,
    has_connected: bool,
    batch_bytes: usize,
    /// The relay forwards up to this record, and stops.
    pub refusal: Option<Refusal>,
    /// When all was last well.
    pub healthy_at: Instant,
    /// The first and the latest committed position of each partition.
    committed: BTreeMap<u32, (Position, Position)>,
}

impl Goal {
    pub fn current_ends(topic: &Topic) -> Result<Self> {
        let offsets = (0..topic.partitions()).map(|partition| topic.offsets(partition));
        let offsets = offsets.collect::<Result<Vec<_>, _>>()?;
        if offsets.iter().any(|offsets| offsets.stable < offsets.high_watermark) {
            note("an open transaction holds back later records; see `skidway txn list`");
        }
        Ok(Self::Ends(offsets.iter().map(|offsets| offsets.stable).collect()))
    }
}

impl Memory {
    pub fn commit(&mut self, cluster: &Cluster, positions: &[(u32, Position)]) -> Attempt<()> {
        cluster.commit(positions.iter().copied())?;
        for &(partition, position) in positions {
            self.committed.entry(partition).or_insert((position, position)).1 = position;
        }
        Ok(())
    }

    /// Kafka fences a producer whose transaction timed out just as one that was replaced, so only the stored positions
    /// tell which happened. Two relays that both took over again would never stop fencing each other.
    fn check_not_replaced(&self, cluster: &Cluster, reader: &PositionReader, partitions: u32) -> Attempt<()> {
        let Some(predecessors) = &self.predecessors else { return Ok(()) };
        let is_newcomer = |position: &Position| position.run != self.run && !predecessors.contains(&position.run);
        if cluster.positions(reader, partitions)?.iter().flatten().any(is_newcomer) {
            return Err(anyhow!("another relay with the same name has taken over, and this one is fenced").into());
        }
        Ok(())
    }

    /// An unclean election can take a position back and leave the records that it had passed.
    fn check_not_set_back(&self, stored: &[Option<Position>]) -> Result<()> {
        for (&partition, (_, latest)) in &self.committed {
            if let Some(stored) = stored[partition as usize].filter(|stored| stored.next < latest.next) {
                bail!(
                    "Kafka has lost commits: the position in partition {partition} went back from {} to {}. See which \
                     records it has, and choose where to go on with --reset-to OFFSET --partition {partition}",
                    latest.next,
                    stored.next,
                );
            }
        }
        Ok(())
    }

    fn outcome(self, is_complete: bool) -> Outcome {
        let tally = |(partition, (first, latest)): (u32, (Position, Position))| Tally {
            partition,
            forwarded: latest.records.saturating_sub(first.records),
            position: latest.next,
        };
        Outcome { tallies: self.committed.into_iter().map(tally).collect(), is_complete }
    }
}

impl Job {
    pub fn is_stopped(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }

    pub fn run(&self) -> Result<Outcome> {
        let mut memory = Memory {
            run: fastrand::u64(..),
            predecessors: None,
            has_connected: false,
            batch_bytes: self.settings.batch_bytes(),
            refusal: None,
            healthy_at: Instant::now(),
            committed: BTreeMap::new(),
        };
        while !self.is_stopped() {
            match self.connect_and_work(&mut memory) {
                Ok(Ending::Done) => return Ok(memory.outcome(true)),
                Ok(Ending::Stopped | Ending::PartitionsAdded) => {}
                Err(Failure::Final(error)) => return Err(error),
                // The broker refuses a batch whole, and librdkafka does not divide it.
                Err(Failure::Refused(Refusal { divisible_bytes: Some(bytes), .. })) if memory.batch_bytes > 1 => {
                    memory.batch_bytes = (memory.batch_bytes.min(bytes) / 4).max(1);
                }
                Err(Failure::Refused(refusal)) => memory.refusal = Some(refusal),
                Err(Failure::Passing(_)) if self.is_stopped() => {}
                Err(Failure::Passing(trouble)) if memory.healthy_at.elapsed() >= self.patience => {
                    bail!("gave up on Kafka at {} after {}: {trouble}", self.settings.brokers, duration(self.patience))
                }
                Err(Failure::Passing(trouble)) => {
                    self.warnings.warn(&trouble);
                    thread::sleep(PAUSE);
                }
            }
        }
        Ok(memory.outcome(false))
    }

    fn connect_and_work(&self, memory: &mut Memory) -> Attempt<Ending> {
        let (timeout, partitions) = (self.patience.clamp(SHORTEST_CALL, LONGEST_CALL), self.source.topic.partitions());
        let (cluster, mut reader) = Cluster::new(&self.settings, &self.warnings, memory.batch_bytes, timeout)?;
        // Settings that have worked before are not at fault: a broker that is starting can fail a handshake too.
        let distrust = || cluster.distrust().filter(|_| !memory.has_connected);
        let is_pointless = || self.is_stopped() || distrust().is_some() || memory.healthy_at.elapsed() >= self.patience;
        cluster.check_topic(partitions, is_pointless).map_err(|failure| match (failure, distrust()) {
            (Failure::Passing(_), Some(why)) => anyhow!("cannot connect to {}: {why}", self.settings.brokers).into(),
            (failure, _) => failure,
        })?;
        memory.has_connected = true;

        memory.check_not_replaced(&cluster, &reader, partitions)?;
        cluster.take_over()?;
        // Only now can no earlier transaction still move them.
        let stored = cluster.positions(&reader, partitions)?;
        reader.dispose();
        memory.check_not_set_back(&stored)?;
        memory.predecessors.get_or_insert_with(|| stored.iter().flatten().map(|position| position.run).collect());

        let positions: Vec<_> = match &self.goal {
            Goal::Reset(reset) => reset.0.iter().map(|(&at, &next)| (at, self.position_at(next, memory.run))).collect(),
            _ => (0..).zip(self.resume(&cluster, &stored, memory.run)?).collect(),
        };
        // This renews them, tells an older relay that it is replaced, and puts a position before the first record.
        self.log.sync()?;
        cluster.begin(positions.iter().copied())?;
        memory.commit(&cluster, &positions)?;
        if let Goal::Reset(_) = self.goal {
            return Ok(Ending::Done);
        }
        let ending = Forwarder::new(self, &cluster, memory, positions).run();
        if let Err(Failure::Final(_) | Failure::Refused(_)) = ending {
            cluster.abort();
        }
        ending
    }
}
