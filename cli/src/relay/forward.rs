//! Forwarding records, one Kafka transaction after another.

use super::{
    cluster::Cluster,
    failure::{Attempt, Failure, Refusal},
    position::{Fingerprint, Position, Standing},
    session::{Goal, Job, Memory},
};
use crate::terminal::progress;
use anyhow::anyhow;
use indicatif::ProgressBar;
use skidway::{RecordRef, Start};
use std::{
    collections::BTreeSet,
    thread,
    time::{Duration, Instant},
};

/// How long a follower rests when no partition has anything new.
const REST: Duration = Duration::from_millis(20);
/// Kafka drops a partition's position some time after it was last stored: a week, unless it is set to less.
const RENEWAL: Duration = Duration::from_secs(30);
/// A transaction holds what the last full one carried in this time, which spreads the cost of a commit on a fast
/// network and stays far from the transaction's timeout on a slow one.
const TRANSACTION_TIME: Duration = Duration::from_secs(1);
const FIRST_TRANSACTION_BYTES: usize = 1 << 20;
const MAX_TRANSACTION_BYTES: usize = 512 << 20;
/// What a partition sends before the next has its turn.
const TURN_BYTES: usize = 512 << 10;
/// What a record costs beside its own bytes, roughly.
const RECORD_OVERHEAD: usize = 16;

pub enum Ending {
    Done,
    Stopped,
    PartitionsAdded,
}

pub struct Forwarder<'a> {
    job: &'a Job,
    cluster: &'a Cluster<'a>,
    memory: &'a mut Memory,
    /// By partition, and counting what the open transaction has sent.
    positions: Vec<Position>,
    /// The partition whose turn is next.
    turn: u32,
    transaction_bytes: usize,
    renewed_at: Instant,
    bar: ProgressBar,
}

impl<'a> Forwarder<'a> {
    pub fn new(job: &'a Job, cluster: &'a Cluster, memory: &'a mut Memory, positions: Vec<(u32, Position)>) -> Self {
        let positions: Vec<_> = positions.into_iter().map(|(_, position)| position).collect();
        let bar = match &job.goal {
            Goal::Ends(ends) => {
                let left = ends.iter().zip(&positions).map(|(end, position)| end.saturating_sub(position.next));
                progress::steps("Forwarding", left.sum())
            }
            _ => ProgressBar::hidden(),
        };
        let (transaction_bytes, renewed_at) = (FIRST_TRANSACTION_BYTES, Instant::now());
        Self { job, cluster, memory, positions, turn: 0, transaction_bytes, renewed_at, bar }
    }

    pub fn run(mut self) -> Attempt<Ending> {
        loop {
            if self.job.is_stopped() {
                return Ok(Ending::Stopped);
            } else if self.job.source.topic.partitions() != self.partitions() && matches!(self.job.goal, Goal::Follow) {
                return Ok(Ending::PartitionsAdded);
            }
            let is_idle = !self.forward_one_transaction()?;
            if self.renewed_at.elapsed() >= RENEWAL {
                self.renew()?;
            }
            self.memory.healthy_at = Instant::now();

            if !is_idle {
                continue;
            } else if let Some(refusal) = self.memory.refusal.take() {
                return Err(refusal.into_error().into());
            } else if !matches!(self.job.goal, Goal::Follow) {
                return Ok(Ending::Done);
            }
            thread::sleep(REST);
        }
    }

    fn partitions(&self) -> u32 {
        self.positions.len() as u32
    }

    /// Says whether there was anything to forward.
    fn forward_one_transaction(&mut self) -> Attempt<bool> {
        let (began, mut moved, mut bytes, mut idle_turns) = (Instant::now(), BTreeSet::new(), 0, 0);
        while idle_turns < self.partitions() {
            let partition = self.turn;
            self.turn = (partition + 1) % self.partitions();
            let end = self.end_of(partition)?;
            if self.positions[partition as usize].next >= end {
                idle_turns += 1;
                continue;
            }
            if moved.is_empty() {
                self.cluster.begin((0..).zip(self.positions.iter().copied()))?;
            }
            if moved.insert(partition) {
                self.check_standing(partition)?;
            }
            (bytes, idle_turns) = (bytes + self.take_turn(partition, end)?, 0);
            let seems_full = bytes >= self.transaction_bytes || began.elapsed() >= TRANSACTION_TIME;
            if self.job.is_stopped() || seems_full && !self.has_time_for_more(bytes, began)? {
                break;
            }
        }
        if moved.is_empty() {
            return Ok(false);
        }
        self.commit(moved).map(|()| true)
    }

    /// Waits for the `bytes` that the transaction has sent, and sizes transactions by how long they took.
    fn has_time_for_more(&mut self, bytes: usize, began: Instant) -> Attempt<bool> {
        self.cluster.deliver()?;
        let fitting = bytes as f64 * TRANSACTION_TIME.div_duration_f64(began.elapsed());
        self.transaction_bytes = (fitting as usize).clamp(1, MAX_TRANSACTION_BYTES);
        Ok(self.transaction_bytes >= 2 * bytes)
    }

    /// How far the partition may be forwarded now.
    fn end_of(&self, partition: u32) -> Attempt<u64> {
        let offsets = self.job.source.topic.offsets(partition)?;
        if offsets.high_watermark < self.positions[partition as usize].next {
            return Err(self.unsound(Standing::Diverged, partition));
        }
        let goal = match &self.job.goal {
            Goal::Ends(ends) => ends.get(partition as usize).copied().unwrap_or(0),
            _ => u64::MAX,
        };
        Ok(match &self.memory.refusal {
            Some(Refusal { at, .. }) if at.partition == partition => offsets.stable.min(at.offset),
            // A refusal in a second partition would spoil the same transactions for ever.
            Some(_) => 0,
            None => offsets.stable.min(goal),
        })
    }

    /// Files can be replaced under a running relay too.
    fn check_standing(&self, partition: u32) -> Attempt<()> {
        match self.job.source.standing(partition, &self.positions[partition as usize])? {
            Standing::Sound => Ok(()),
            standing => Err(self.unsound(standing, partition)),
        }
    }

    fn unsound(&self, standing: Standing, partition: u32) -> Failure {
        self.job.explain(standing, partition, self.positions[partition as usize], &[partition]).into()
    }

    /// Sends some of a partition's records below `end`, and gives their bytes.
    fn take_turn(&mut self, partition: u32, end: u64) -> Attempt<usize> {
        // A reader keeps a buffer, so one for each partition would take memory without bound.
        let from = Start::Offset(self.positions[partition as usize].next);
        let polled = self.job.source.topic.reader(partition, from).and_then(|reader| {
            let mut reader = reader.max_bytes(TURN_BYTES.min(self.transaction_bytes));
            Ok((reader.poll(Duration::ZERO)?, reader.position()))
        });
        let (records, next) = match polled {
            Err(skidway::Error::OffsetOutOfRange { .. }) => return Err(self.unsound(Standing::Overtaken, partition)),
            polled => polled?,
        };
        let (position, mut bytes, mut last) = (&mut self.positions[partition as usize], 0, None);
        for record in records.iter().take_while(|record| record.offset() < end) {
            self.cluster.send(record, record.timestamp().max(self.job.min_timestamp.unwrap_or(i64::MIN)))?;
            (position.records, bytes, last) = (position.records + 1, bytes + size_of(record), Some(record));
        }
        self.bar.inc(next.min(end) - position.next);
        (position.next, position.last) = (next.min(end), last.map(Fingerprint::of).or(position.last));
        Ok(bytes)
    }

    fn renew(&mut self) -> Attempt<()> {
        if self.job.source.topic.partitions() == self.partitions() {
            self.cluster.check_topic(self.partitions(), || self.job.is_stopped())?;
        }
        self.cluster.begin((0..).zip(self.positions.iter().copied()))?;
        self.commit(0..self.partitions())?;
        self.renewed_at = Instant::now();
        Ok(())
    }

    fn commit(&mut self, partitions: impl IntoIterator<Item = u32>) -> Attempt<()> {
        // A power cut could take back what a buffered writer has published, and give its offsets to other records.
        self.job.log.sync()?;
        if self.job.source.topic.id()? != self.job.source.id {
            return Err(anyhow!("the log was replaced or repaired while the relay ran; run it again").into());
        }
        let positions: Vec<_> = partitions.into_iter().map(|at| (at, self.positions[at as usize])).collect();
        self.memory.commit(self.cluster, &positions)
    }
}

fn size_of(record: RecordRef) -> usize {
    let len = |bytes: Option<&[u8]>| bytes.map_or(0, <[u8]>::len);
    let headers: usize = record.headers().map(|(name, value)| name.len() + len(value)).sum();
    RECORD_OVERHEAD + len(record.key()) + len(record.value()) + headers
}
