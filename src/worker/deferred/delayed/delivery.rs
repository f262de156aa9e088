//! The job that delivers what is due.

use super::{
    Delays, intake,
    queue::Queue,
    transfer::{Source, transfer_bytes},
};
use crate::{
    Error, Result,
    engine::{Engine, IdStanding, Job},
    format::delayed::{DelayedId, Scheduled},
    sys::Moment,
    worker::deferred::{BUSY_RETRY_AFTER, RETRY_AFTER, destinations::key_of, lock_for},
};
use std::{sync::Arc, time::Duration};

/// However fast records are scheduled, the job is woken for them no more often than this.
const PACE: Duration = Duration::from_millis(1);
/// The wall clock may jump forward, so it is looked at this often while a record is pending.
const MAX_SLEEP: Duration = Duration::from_secs(1);

pub(super) fn step(engine: &Arc<Engine>) -> Result<()> {
    let (delays, alarm) = (engine.layer::<Delays>(), engine.alarm(Job::Deliver));
    let Some((mut slot, patience)) = lock_for(Job::Deliver, engine, &delays.queue) else { return Ok(()) };
    if engine.host.has_threads() {
        alarm.rest_until(engine.host.now() + PACE);
    }
    let worked = Queue::loaded(&mut slot, engine, patience).and_then(|queue| queue.work(engine));
    drop(slot);
    let (next, stalled_by) = match worked {
        Ok(next) => (next, None),
        // A topic was changed, or an id taken, between the look and the write.
        Err(Error::TopicDeleted { .. } | Error::KeysMoved { .. } | Error::NoDedupWindow { .. })
        | Err(Error::IdInFlight { .. }) => (engine.host.now() + BUSY_RETRY_AFTER, None),
        Err(busy @ Error::NoRoom { .. }) => (engine.host.now() + BUSY_RETRY_AFTER, Some(busy)),
        Err(error) if engine.journal.has_ended() || matches!(error, Error::Internal { .. }) => return Err(error),
        Err(error) => {
            if delays.stalled_by.lock().is_none() {
                tracing::error!(%error, "delayed records cannot be delivered, and will be tried again");
                engine.note_background_failure();
            }
            if matches!(error, Error::LogFull { .. } | Error::DiskFull { .. }) {
                // It frees the space of what was delivered before.
                engine.alarm(Job::Checkpoint).ring();
            }
            (engine.host.now() + RETRY_AFTER, Some(error))
        }
    };
    *delays.stalled_by.lock() = stalled_by;
    if next == Moment::AT_ONCE {
        alarm.wake()
    } else {
        alarm.set(next)
    }
    Ok(())
}

impl Queue {
    /// Gives when there is more to do.
    fn work(&mut self, engine: &Engine) -> Result<Moment> {
        // The time comes first. A record that is scheduled while it catches up may be due before those that it has.
        let now =
            DelayedId { due_micros: (engine.host.wall_ms().max(0) as u64).saturating_mul(1000), ..DelayedId::LAST };
        self.catch_up(engine)?;
        if engine.host.now() >= self.rest_until {
            self.resting.clear();
        }
        // As much as the intake holds, so that a flood of scheduling cannot starve delivery, nor delivery a cancellation.
        let (most, mut transfers) = (self.intake.budget().div_ceil(transfer_bytes(engine)), 0);
        let mut put_back_bytes = 0;
        while transfers < most && self.deliver(engine, now, &mut put_back_bytes)? {
            transfers += 1;
        }
        if transfers > 0 {
            engine.journal.hurry(&mut engine.journal.lock());
        }
        // So many overflow into a run, and would be taken from it and put back again without end.
        if put_back_bytes >= self.intake.budget() / 2 {
            return Ok(self.rest_until);
        }
        let retry_after = match if transfers == most { Ok(true) } else { self.tidy(engine) } {
            Ok(true) => return Ok(Moment::AT_ONCE),
            Ok(false) => return self.next_due(engine),
            Err(bug @ Error::Internal { .. }) => return Err(bug),
            Err(error) if engine.journal.has_ended() => return Err(error),
            Err(Error::NoRoom { .. }) => BUSY_RETRY_AFTER,
            Err(error) => {
                tracing::debug!(%error, "delayed records cannot be tidied, which does not hold up their delivery");
                RETRY_AFTER
            }
        };
        Ok(self.next_due(engine)?.min(engine.host.now() + retry_after))
    }

    fn deliver(&mut self, engine: &Engine, until: DelayedId, put_back_bytes: &mut usize) -> Result<bool> {
        let (intake, mut put_back) = (self.intake.shelf.clone(), Vec::new());
        let delivered = self.transfer(engine, Source::Due(until), |transfer, siding, id, value| {
            // Only a repair parts a cancellation from its record.
            let Some(value) = value else { return Ok(()) };
            let Scheduled { topic, partition, follows_key, record } =
                Scheduled::decode(value).map_err(intake.damaged(engine))?;
            transfer.tally.retired += 1;
            let refusal = match transfer.to.topic(engine, partition.topic) {
                None => Error::TopicDeleted { topic: topic.to_owned() },
                Some(found) if found.needs_key() && key_of(record.body).is_none() => {
                    Error::KeyRequired { topic: topic.to_owned() }
                }
                _ if record.id.is_some_and(|own| engine.id_standing(partition.topic, own) == IdStanding::Held) => {
                    intake.push(&mut transfer.to.entry, Some(&id.to_bytes()), Some(value));
                    put_back.push(id);
                    *put_back_bytes += intake::cost(Some(value));
                    return Ok(());
                }
                _ => {
                    transfer.to.append(engine, partition, follows_key, record);
                    return Ok(());
                }
            };
            siding.add(transfer, id, &refusal, value);
            Ok(())
        })?;
        if !put_back.is_empty() && self.resting.is_empty() {
            self.rest_until = engine.host.now() + RETRY_AFTER;
        }
        self.resting.extend(put_back);
        Ok(delivered)
    }

    fn next_due(&mut self, engine: &Engine) -> Result<Moment> {
        let mut least = self.intake.records.keys().find(|id| !self.resting.contains(id)).copied();
        for run in &mut self.runs {
            least = least.into_iter().chain(run.head(engine)?.map(|head| head.id)).min();
        }
        let wait = |id: DelayedId| {
            let ms = id.due_micros.div_ceil(1000).saturating_sub(engine.host.wall_ms().max(0) as u64);
            engine.host.now() + Duration::from_millis(ms).min(MAX_SLEEP)
        };
        let rested = if self.resting.is_empty() { Moment::NEVER } else { self.rest_until };
        Ok(least.map_or(Moment::NEVER, wait).min(rested))
    }
}
