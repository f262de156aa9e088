//! The queue as a whole: loading it, keeping up with what is scheduled, and cancelling.

use super::{
    FIRST_RUN, TOPIC,
    intake::{Intake, Waiting},
    run::Run,
    transfer::Transfer,
    undeliverable::Siding,
    upkeep::Merge,
};
use crate::{
    Error, Result,
    engine::{Engine, Patience, SharedTopic},
    format::delayed::{DelayedId, Tally},
    sys::Moment,
    ticket::Ticket,
    worker::deferred::shelf::Shelf,
};
use std::{collections::BTreeSet, sync::Arc};

pub(super) struct Queue {
    pub topic: Arc<SharedTopic>,
    pub intake: Intake,
    pub runs: Vec<Run>,
    pub siding: Siding,
    pub tally: Tally,
    pub merge: Option<Merge>,
    /// Records in the intake that are due, and wait for a transaction that holds their record id.
    pub resting: BTreeSet<DelayedId>,
    pub rest_until: Moment,
    /// That of whoever has the lock.
    pub patience: Patience,
}

impl Queue {
    pub fn loaded<'a>(slot: &'a mut Option<Self>, engine: &Engine, patience: Patience) -> Result<&'a mut Self> {
        let queue = match slot {
            Some(queue) => queue,
            None => slot.insert(Self::load(engine)?),
        };
        queue.patience = patience;
        Ok(queue)
    }

    fn load(engine: &Engine) -> Result<Self> {
        let topic = engine.peek_hidden_topic(TOPIC).ok_or_else(|| Error::UnknownTopic { topic: TOPIC.to_owned() })?;
        let ((intake, tally), siding) = (Intake::load(engine, &topic)?, Siding::of(&topic)?);
        let (runs, merge, resting, rest_until) = Default::default();
        let mut queue =
            Self { topic, intake, runs, siding, tally, merge, resting, rest_until, patience: Patience::Wait };
        queue.load_new_runs(engine).map(|()| queue)
    }

    pub fn load_new_runs(&mut self, engine: &Engine) -> Result<()> {
        for index in FIRST_RUN + self.runs.len() as u32..self.topic.partition_count() {
            self.runs.push(Run::load(engine, Shelf::of(&self.topic, index)?)?);
        }
        Ok(())
    }

    /// Takes in all that is scheduled so far. It must come before any delivery, since a cancellation may be among it.
    pub fn catch_up(&mut self, engine: &Engine) -> Result<()> {
        let end = self.intake.shelf.end();
        while !self.intake.absorb(engine, end)? {
            self.empty_intake(engine)?;
        }
        Ok(())
    }

    /// How many records and cancellations it has taken in and still holds.
    pub fn len(&self) -> u64 {
        self.intake.records.len() as u64 + self.runs.iter().map(Run::len).sum::<u64>()
    }

    /// Gives the ticket of the cancellation, or `None` if the record is not pending.
    pub fn cancel(&mut self, engine: &Engine, id: DelayedId) -> Result<Option<Ticket>> {
        let unread = match self.catch_up(engine) {
            Err(Error::DiskFull { .. } | Error::LogFull { .. } | Error::NoRoom { .. }) => {
                self.intake.find_unread(engine, id)?
            }
            caught_up => caught_up.map(|()| None)?,
        };
        let mut change = Transfer::new(engine, self.tally);
        change.tally.retired += 1;
        match (self.intake.records.get(&id), unread) {
            (Some(Waiting { value: None, .. }), _) | (_, Some((_, true))) => return Ok(None),
            (Some(_), _) => change.gone.push(id),
            (None, Some((offset, false))) => change.unread = Some(offset),
            (None, None) => {
                let found: Vec<_> =
                    self.runs.iter_mut().filter_map(|run| run.find(engine, id).transpose()).collect::<Result<_>>()?;
                if found.is_empty() || found.iter().any(|head| head.len.is_none()) {
                    return Ok(None);
                }
                // A run changes only at its ends, so the record stays until the cancellation meets it.
                self.intake.shelf.push(&mut change.to.entry, Some(&id.to_bytes()), None);
                change.tally.retired += 1;
                change.tally.cancelled += 1;
            }
        }
        self.commit(engine, change).map(Some)
    }
}
