//! Compaction and key indexes in the background, the pace of such work, and all upkeep on request.

use super::{Engine, Job, Patience};
use crate::{
    Error, Result,
    error::contain_panic,
    format::{PartitionId, settings::TopicSettings},
    partition::{Need, Overseer, Partition, SegmentWriter},
    sys::{
        Moment,
        sync::{AtomicUsize, Mutex, Ordering::Relaxed},
    },
};
use std::{collections::BTreeMap, sync::Arc, time::Duration};

/// Upkeep looks at every partition that has such settings, so it rests at least this long in between.
const MIN_REST: Duration = Duration::from_millis(100);
/// The wall clock may jump, so a time that is told by it is looked at again at least this often.
const MAX_SLEEP: Duration = Duration::from_secs(600);
/// How long the background leaves a partition alone after failing on it.
const FAILURE_REST: Duration = Duration::from_secs(60);

/// A partition whose compaction or key index failed when it was last tried. Other partitions are not affected.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct MaintenanceFailure {
    /// The topic's name.
    pub topic: String,
    /// The partition.
    pub partition: u32,
    /// What went wrong.
    pub error: Error,
}

#[derive(Default)]
pub(super) struct Maintenance {
    /// Held for the whole of a round of compaction.
    pub compacting: Mutex<()>,
    /// The calls of `maintain` that wait for it. The background gives way to them, since they would do its work again.
    waiting: AtomicUsize,
    pub dropping: Mutex<()>,
    rest_until: Mutex<BTreeMap<Job, Moment>>,
    failures: Mutex<BTreeMap<PartitionId, (MaintenanceFailure, Moment)>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Effort {
    /// What is due, or worth its cost.
    AsNeeded,
    All,
}

impl Engine {
    /// Retention and compaction of everything that is written so far.
    pub fn maintain(&self) -> Result<()> {
        self.check_open()?;
        // Retention needs no room on the disk, so it goes first, and goes on if the rest cannot.
        self.apply_retention(Patience::Wait)?;
        let compacted = self.compact_all(Effort::All);
        self.checkpoint()?;
        self.apply_retention(Patience::Wait)?;
        self.drop_oldest(0)?;
        self.store.finish_reclaiming();
        self.inspect(|_| compacted)
    }

    pub fn maintenance_failures(&self) -> Result<Vec<MaintenanceFailure>> {
        self.inspect(|state| {
            let mut failures = self.maintenance.failures.lock();
            failures.retain(|&id, _| state.partition(id).is_some());
            Ok(failures.values().map(|(failure, _)| failure.clone()).collect())
        })
    }

    /// Runs a step of `job`, unless it has run too lately. However often it is asked for, it takes a small share of
    /// the time.
    pub(super) fn paced(&self, job: Job, step: impl FnOnce() -> Result<()>) -> Result<()> {
        let (began, rest_until) = (self.host.now(), self.maintenance.rest_until.lock().get(&job).copied());
        if let Some(until) = rest_until.filter(|&until| began < until) {
            // Until then, asking for it again wakes nobody.
            self.alarm(job).postpone(until);
            return Ok(());
        }
        let stepped = step();
        let ended = self.host.now();
        self.maintenance.rest_until.lock().insert(job, ended + ((ended - began) * 4).clamp(MIN_REST, 10 * MIN_REST));
        stepped
    }

    pub(super) fn set_alarm_by_wall_clock(&self, job: Job, due_ms: Option<i64>) {
        if let Some(due_ms) = due_ms {
            let wait = Duration::from_millis(due_ms.saturating_sub(self.host.wall_ms()).max(0) as u64);
            self.alarm(job).set(self.host.now() + wait.min(MAX_SLEEP));
        }
    }

    pub(super) fn compact_step(&self) -> Result<()> {
        // A failure is recorded with its partition, or has stopped the log.
        self.paced(Job::Compact, || self.compact_all(Effort::AsNeeded).or(Ok(())))
    }

    /// Gives the first failure, after going through every partition.
    fn compact_all(&self, effort: Effort) -> Result<()> {
        let waiting = usize::from(effort == Effort::All);
        self.maintenance.waiting.fetch_add(waiting, Relaxed);
        let _alone = self.maintenance.compacting.lock();
        self.maintenance.waiting.fetch_sub(waiting, Relaxed);
        let mut partitions = self.partitions_where(|settings| settings.compact() || settings.key_index())?;
        partitions.retain(|(_, partition)| {
            let retry_at = self.maintenance.failures.lock().get(&partition.id).map(|&(_, retry_at)| retry_at);
            let resting = retry_at.filter(|&retry_at| effort == Effort::AsNeeded && self.host.now() < retry_at);
            resting.inspect(|&retry_at| self.alarm(Job::Compact).set(retry_at)).is_none()
        });
        let limits = self
            .prepare(&partitions, effort)
            .inspect_err(|_| self.alarm(Job::Compact).set(self.host.now() + 10 * MIN_REST))?;

        let mut outcome = Ok(());
        for ((settings, partition), until) in partitions.iter().zip(limits) {
            let oversight = Oversight { engine: self, partition, effort };
            let tended = oversight.go_on().and_then(|()| contain_panic(|| self.tend(settings, &oversight, until)));
            if let Err(Error::Interrupted | Error::Closed) = tended {
                // In case the one who takes over fails.
                self.alarm(Job::Compact).ring();
                return tended;
            }
            outcome = outcome.and(self.record(partition, tended));
        }
        if self.store.writer().unsettled().0 > 0 {
            self.checkpoint()?;
        }
        outcome
    }

    /// Decides how far each partition is to be compacted, if at all. It seals what that takes, and clears the journal
    /// of the values that are to be erased. Later records wait for the next round, which also lets this one end.
    fn prepare(&self, partitions: &[(Arc<TopicSettings>, Arc<Partition>)], effort: Effort) -> Result<Vec<Option<u64>>> {
        let (mut has_sealed, mut must_scrub) = (false, false);
        let choose = |(settings, partition): &(Arc<TopicSettings>, Arc<Partition>)| {
            let need = partition.need(&self.store, u64::MAX).ok().filter(|_| settings.compact())?;
            let seals = effort == Effort::All || need.is_overdue && need.has_stable;
            // Otherwise its failure would be forgotten without another try.
            let is_due = seals || need.is_worth_it || self.maintenance.failures.lock().contains_key(&partition.id);
            if seals {
                partition.seal(&self.store);
            }
            has_sealed |= seals;
            must_scrub |= is_due && settings.compaction_deadline().is_some();
            is_due.then(|| partition.provisional_end())
        };
        let limits = partitions.iter().map(choose).collect();
        // Scrubbing comes first, so that after a crash in between the work is still seen to be due.
        if must_scrub {
            self.scrub_journal()?;
        } else if has_sealed {
            self.checkpoint()?;
        }
        Ok(limits)
    }

    /// Leaves nothing in the journal's file that was written before now.
    fn scrub_journal(&self) -> Result<()> {
        let end_slot = || self.journal.end_slot().or_else(|_| self.checkpoint().and_then(|()| self.journal.end_slot()));
        end_slot()?;
        self.checkpoint()?;
        self.with_checkpointer(|_| self.journal.zero_free_slots())?;
        // A slot that was taken before it could be zeroed is overwritten to its end.
        end_slot()?;
        self.journal.sync_all()
    }

    fn tend(&self, settings: &TopicSettings, oversight: &Oversight, until: Option<u64>) -> Result<()> {
        let (store, partition) = (&self.store, oversight.partition);
        let has_work = |need: Need| need.has_work || need.can_merge;
        let mut has_compacted = false;
        while let Some(until) = until
            && has_work(partition.need(store, until)?)
        {
            partition.compact(store, until, self.config.compaction_bytes, oversight)?;
            has_compacted = true;
        }
        let need = partition.need(store, u64::MAX)?;
        if need.is_overdue {
            // An open transaction is in the way, or the deadline is shorter than a round.
            self.alarm(Job::Compact).set(self.host.now() + 10 * MIN_REST);
        } else {
            self.set_alarm_by_wall_clock(Job::Compact, need.next_ms);
        }
        if settings.key_index() {
            if has_compacted {
                partition.discard_keys(store);
            }
            partition.update_keys(store, || self.check_open())?;
        }
        Ok(())
    }

    fn record(&self, partition: &Partition, outcome: Result<()>) -> Result<()> {
        let mut failures = self.maintenance.failures.lock();
        failures.remove(&partition.id);
        match outcome {
            Ok(()) | Err(Error::TopicDeleted { .. }) => Ok(()),
            Err(_) if partition.is_deleted() => Ok(()),
            Err(error) => {
                let failure = MaintenanceFailure {
                    topic: partition.topic.to_string(),
                    partition: partition.id.index,
                    error: error.clone(),
                };
                tracing::error!(topic = failure.topic, partition = failure.partition, %error, "maintenance failed");
                self.note_background_failure();
                let retry_at = self.host.now() + FAILURE_REST;
                self.alarm(Job::Compact).set(retry_at);
                failures.insert(partition.id, (failure, retry_at));
                Err(error)
            }
        }
    }
}

struct Oversight<'a> {
    engine: &'a Engine,
    partition: &'a Arc<Partition>,
    effort: Effort,
}

impl Overseer for Oversight<'_> {
    fn go_on(&self) -> Result<()> {
        let gives_way = self.effort == Effort::AsNeeded && self.engine.maintenance.waiting.load(Relaxed) > 0;
        if gives_way { Err(Error::Interrupted) } else { self.engine.check_open() }
    }

    fn needs_tombstone(&self, key: &[u8]) -> Result<bool> {
        self.engine.key_is_elsewhere(self.partition, key)
    }

    fn swap(&self, swap: &mut dyn FnMut(&mut SegmentWriter) -> Result<()>) -> Result<()> {
        let (_, added_bytes) = self.engine.with_segment_writer(|writer| swap(writer).map(|()| writer.unsettled()))?;
        if added_bytes >= self.engine.config.max_segment_bytes().min(256 << 20) {
            self.engine.checkpoint()
        } else {
            Ok(())
        }
    }
}
