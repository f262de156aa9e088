//! Committing and aborting.

use super::ledger::Ledger;
use crate::{
    Error, Position, Result,
    engine::{Engine, Job, Patience},
    format::{batch::Outcome, prepared::Note},
    partition::Fetched,
    ticket::Ticket,
    worker::deferred::{delayed, destinations::Destinations, shelf::SEGMENT_BYTES},
};
use std::sync::Arc;

/// How many writes that are still in doubt one decision may move out of the way.
const MOVES_PER_DECISION: usize = 4;

impl Ledger {
    /// Orders the decision, and gives its ticket and the records' positions. A repeat gives `None`.
    pub fn decide(
        &mut self,
        engine: &Arc<Engine>,
        id: &str,
        outcome: Outcome,
        patience: Patience,
    ) -> Result<Option<(Ticket, Vec<Position>)>> {
        let Some(summary) = self.find(id).map(|write| &write.summary) else {
            return match self.outcome_of(id) {
                Some(earlier) if earlier == outcome => Ok(None),
                Some(Outcome::Commit) => Err(Error::AlreadyCommitted { id: id.to_owned() }),
                Some(Outcome::Abort) => Err(Error::AlreadyAborted { id: id.to_owned() }),
                None => Err(Error::UnknownPrepared { id: id.to_owned() }),
            };
        };
        let (records, schedules) = (summary.records as usize, summary.delayed > 0);
        if schedules {
            delayed::start(engine)?;
        }
        let (mut positions, mut has_made_room) = (Vec::new(), false);
        let ticket = loop {
            match self.order(engine, id, outcome, patience, &mut positions) {
                // A topic was changed between the look and the write.
                Err(Error::KeysMoved { .. } | Error::NoDedupWindow { .. }) => {}
                // A checkpoint frees the space of the writes that were decided before.
                Err(Error::LogFull { .. }) if !has_made_room && engine.checkpoint().is_ok() => has_made_room = true,
                ordered => break ordered?,
            }
        };
        if schedules {
            engine.alarm(Job::Deliver).ring();
        }
        // A failure here only keeps some space for longer.
        for _ in 0..MOVES_PER_DECISION {
            let _ = self.move_straggler(engine);
        }
        positions.truncate(if outcome == Outcome::Commit { records } else { 0 });
        Ok(Some((ticket, positions)))
    }

    fn order(
        &mut self,
        engine: &Engine,
        id: &str,
        outcome: Outcome,
        patience: Patience,
        positions: &mut Vec<Position>,
    ) -> Result<Ticket> {
        let (mut to, commits) = (Destinations::new(engine), outcome == Outcome::Commit);
        if let Some(write) = self.find(id).filter(|_| commits) {
            // The size is only what a note says.
            to.entry.reserve(engine.config.max_entry_bytes().min(write.summary.bytes as usize));
            self.each_record(engine, write, |_, partition, record| {
                // Only a repair takes a topic from under a prepared write.
                let lost = || Error::TopicDeleted { topic: write.summary.topics.join(" or ") };
                to.append(engine, partition, false, record).ok_or_else(lost)
            })?;
        }
        self.record(engine, id, Note::Decided(outcome), |note| {
            note(&mut to.entry);
            to.write(engine, commits, patience, &mut |position| positions.push(position))
        })
    }

    /// Stores the oldest write again at the end, if it keeps the space of too many decided ones.
    fn move_straggler(&mut self, engine: &Engine) -> Result<()> {
        let Some(write) = self.straggler(SEGMENT_BYTES.min(engine.config.max_entry_bytes() as u64)) else {
            return Ok(());
        };
        let (id, mut to, mut fetched) = (write.id.clone(), Destinations::new(engine), Fetched::default());
        let batch = self.store(&mut to.entry, &id, self.read(engine, write, &mut fetched)?.bytes);
        let note = Note::Prepared(batch, write.summary.clone());
        let moved = self.record(engine, &id, note, |note| {
            note(&mut to.entry);
            to.write(engine, true, Patience::Refuse, &mut |_| {})
        });
        moved.map(drop)
    }
}
