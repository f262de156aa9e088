//! Delayed delivery: a priority queue on disk, ordered by [`DelayedId`].
//!
//! Scheduling appends to the intake, which is mirrored in memory up to a budget. When that is used up its records
//! move, sorted, to a run. Delivery takes the least of the intake and the runs' first records. Every move is one
//! entry, which appends the records in their new place and takes them out of the old, so each is always in exactly one.

mod delivery;
mod intake;
mod queue;
mod run;
mod schedule;
mod transfer;
mod undeliverable;
mod upkeep;

pub(super) use schedule::Scheduling;
pub(in crate::worker) use schedule::after;
pub use undeliverable::Undeliverable;

use super::shelf::{Shelf, until_undisturbed};
use crate::{
    Error, Log, Result,
    engine::{Engine, Job, Patience, SharedTopic},
    format::{
        PartitionId,
        delayed::{DelayedId, Mark, Tally},
    },
    sys::sync::{AtomicU64, Mutex},
};
use queue::Queue;
use std::sync::{Arc, OnceLock};

const TOPIC: &str = "#delayed";
const INTAKE: u32 = 0;
const MARKS: u32 = 1;
const SET_ASIDE: u32 = 2;
const OVERFLOW: u32 = 3;
/// Each partition from here on is a run.
const FIRST_RUN: u32 = 4;

/// A log's one state for delayed records.
#[derive(Default)]
struct Delays {
    /// Set once records can be scheduled.
    intake: OnceLock<PartitionId>,
    next_serial: AtomicU64,
    /// Loaded by the first step or cancellation.
    queue: Mutex<Option<Queue>>,
    stalled_by: Mutex<Option<Error>>,
}

/// How delayed delivery is doing, from [`Log::delayed`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct DelayedInfo {
    /// The records that are scheduled, and not yet delivered, cancelled or set aside.
    pub pending: u64,
    /// The records that were [set aside](Log::undeliverable), and not yet discarded.
    pub undeliverable: u64,
    /// Why the last attempt at delivery failed, such as a full disk. It is tried again until it succeeds. A read-only
    /// log cannot tell.
    pub stalled_by: Option<Error>,
}

pub(super) fn resume(engine: &Arc<Engine>) -> Result<()> {
    let Some(topic) = engine.peek_hidden_topic(TOPIC) else { return Ok(()) };
    for index in (FIRST_RUN..topic.partition_count()).chain([INTAKE]) {
        if !Shelf::of(&topic, index)?.offsets().is_empty() {
            return start(engine).map(|()| engine.alarm(Job::Deliver).ring());
        }
    }
    Ok(())
}

pub(super) fn start(engine: &Arc<Engine>) -> Result<()> {
    engine.start_job(Job::Deliver, delivery::step)
}

impl Log {
    /// Cancels a delayed record, and blocks until that is durable. It gives `true` if the record was pending, and will
    /// now never be delivered. It gives `false` if it was delivered, set aside or cancelled before, or its batch has
    /// not been committed. It works on a full disk.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # let log = skidway::Log::open(dir.path(), Default::default())?;
    /// # let orders = log.ensure_topic("orders", Default::default())?;
    /// let id = orders.append_after(skidway::Record::new("remind"), std::time::Duration::from_secs(3600))?;
    /// assert!(log.cancel_delayed(id)?);
    /// assert!(!log.cancel_delayed(id)?);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// [`NotYetScheduled`](Error::NotYetScheduled) while the record is in a prepared write that is in doubt.
    pub fn cancel_delayed(&self, id: DelayedId) -> Result<bool> {
        let engine = self.engine();
        engine.check_writable()?;
        // First, because a record moves from a prepared write into the queue and never back.
        self.check_not_prepared(id)?;
        let ordered = match engine.peek_hidden_topic(TOPIC) {
            None => None,
            Some(_) => {
                let delays = engine.layer::<Delays>();
                let mut queue = delays.queue.lock();
                Queue::loaded(&mut queue, engine, Patience::Wait).and_then(|queue| queue.cancel(engine, id))?
            }
        };
        let Some(ticket) = ordered else { return engine.inspect(|_| Ok(false)) };
        engine.alarm(Job::Deliver).ring();
        engine.journal.wait_published(ticket).map(|()| true)
    }

    /// Counts the delayed records, in a time that does not depend on their number. It may block for a sync that is
    /// due, and works on a read-only log too.
    pub fn delayed(&self) -> Result<DelayedInfo> {
        let engine = self.engine();
        let Some(topic) = engine.find_hidden_topic(TOPIC)? else { return Ok(DelayedInfo::default()) };
        let published = |index| topic.partition(index)?.offsets(&engine.store);
        until_undisturbed(|| {
            // The ends of two partitions belong together only if no mark came between the looks.
            let (marks, intake, aside) = loop {
                let looks = (published(MARKS)?, published(INTAKE)?, published(SET_ASIDE)?);
                if published(MARKS)?.high_watermark == looks.0.high_watermark {
                    break looks;
                }
            };
            let retired = tally_before(engine, &topic, marks.start..marks.high_watermark)?.retired;
            Ok(DelayedInfo {
                pending: intake.high_watermark.saturating_sub(retired),
                undeliverable: aside.high_watermark - aside.start,
                stalled_by: engine.layer::<Delays>().stalled_by.lock().clone(),
            })
        })
    }
}

/// The tally in the last of these marks.
fn tally_before(engine: &Engine, topic: &SharedTopic, marks: std::ops::Range<u64>) -> Result<Tally> {
    let (shelf, mut from, mut last) = (Shelf::of(topic, MARKS)?, marks.end, None);
    // A repair may have left any number of empty offsets at the end, so the steps back grow.
    while last.is_none() && from > marks.start {
        let until = from;
        from = marks.start.max(until.saturating_sub((marks.end - until).max(1)));
        shelf.scan(engine, from..until, |record, bytes| {
            Mark::decode(record.value(bytes)).map(|mark| last = Some(mark.tally))
        })?;
    }
    Ok(last.unwrap_or_default())
}
