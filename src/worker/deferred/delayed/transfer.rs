//! Taking the least records out of the queue, in the entry that puts them somewhere else.

use super::{
    intake::Intake,
    queue::Queue,
    run::{Head, Run},
    undeliverable::Siding,
};
use crate::{
    Result,
    engine::Engine,
    format::delayed::{DelayedId, Tally},
    ticket::Ticket,
    worker::deferred::destinations::Destinations,
};
use std::{cmp::Reverse, collections::BinaryHeap};

/// Large enough that an entry's own cost does not count, and small enough that appends do not notice it.
const MAX_BYTES: usize = 256 << 10;
/// The most that a record takes in a transfer beyond its value, unless it is set aside.
const BYTES_PER_RECORD: usize = 48;
/// Stands for the intake among the runs' indexes.
const INTAKE: usize = usize::MAX;

/// One entry's change to the queue.
pub(super) struct Transfer {
    pub to: Destinations,
    /// What leaves the intake. What leaves the runs is told by their offsets.
    pub gone: Vec<DelayedId>,
    /// The offset of a record that leaves the intake before it was read.
    pub unread: Option<u64>,
    /// As it will be afterwards.
    pub tally: Tally,
    /// Whether it carries records, rather than only a decision.
    pub is_bulky: bool,
}

impl Transfer {
    pub fn new(engine: &Engine, tally: Tally) -> Self {
        Self { to: Destinations::new(engine), gone: Vec::new(), unread: None, tally, is_bulky: false }
    }
}

/// Where a transfer takes records from.
#[derive(Clone, Copy)]
pub(super) enum Source<'a> {
    Intake,
    Runs(&'a [usize]),
    /// Anywhere, up to this id.
    Due(DelayedId),
}

pub(super) fn transfer_bytes(engine: &Engine) -> usize {
    MAX_BYTES.min(engine.config.max_promised_bytes() / 8)
}

#[cold]
fn has_cancellation(engine: &Engine, intake: &Intake, runs: &mut [Run], id: DelayedId) -> Result<bool> {
    for run in runs {
        if run.find(engine, id)?.is_some_and(|head| head.len.is_none()) {
            return Ok(true);
        }
    }
    let is_in_memory = intake.records.get(&id).is_some_and(|waiting| waiting.value.is_none());
    Ok(is_in_memory || matches!(intake.find_unread(engine, id)?, Some((_, true))))
}

impl Queue {
    /// Has `put` place the least records of `source`, as many as suit one entry, and orders that. A record and its
    /// cancellation drop out together; `put` is given `None` for a cancellation that comes alone. Gives whether there
    /// were any.
    pub fn transfer(
        &mut self,
        engine: &Engine,
        source: Source,
        put: impl FnMut(&mut Transfer, &Siding, DelayedId, Option<&[u8]>) -> Result<()>,
    ) -> Result<bool> {
        let mut transfer = Transfer::new(engine, self.tally);
        let outcome = match self.take(engine, source, &mut transfer, put) {
            Ok(true) => self.commit(engine, transfer).map(|_| true),
            nothing => nothing,
        };
        self.runs.iter_mut().for_each(Run::settle);
        outcome
    }

    fn take(
        &mut self,
        engine: &Engine,
        source: Source,
        transfer: &mut Transfer,
        mut put: impl FnMut(&mut Transfer, &Siding, DelayedId, Option<&[u8]>) -> Result<()>,
    ) -> Result<bool> {
        let Self { intake, runs, resting, siding, patience, .. } = self;
        let (until, skips_resting) =
            if let Source::Due(until) = source { (until, true) } else { (DelayedId::LAST, false) };
        let mut waiting = (intake.records.iter().take_while(|_| !matches!(source, Source::Runs(_))))
            .map(|(&id, waiting)| (id, waiting.value.as_deref()))
            .filter(|(id, value)| !(skips_resting && value.is_some() && resting.contains(id)))
            .peekable();
        let head_of = |&(id, value): &(DelayedId, Option<&[u8]>)| Head { id, len: value.map(<[u8]>::len) };
        let mut heads: BinaryHeap<_> =
            waiting.peek().map(|first| Reverse((head_of(first), INTAKE))).into_iter().collect();
        for (index, run) in runs.iter_mut().enumerate() {
            if skips_resting || matches!(source, Source::Runs(chosen) if chosen.contains(&index)) {
                heads.extend(run.head(engine)?.map(|head| Reverse((head, index))));
            }
        }

        let (most_bytes, largest) = (transfer_bytes(engine), engine.config.max_entry_bytes());
        let (mut taken, mut cancelled) = (0, None);
        while let Some(Reverse((Head { id, len }, from))) = heads.pop().filter(|least| least.0.0.id <= until) {
            let bytes = transfer.to.entry.len().max(taken * BYTES_PER_RECORD) + len.unwrap_or(0);
            let is_cancelled = cancelled == Some(id);
            if taken > 0 && bytes > most_bytes && !is_cancelled {
                break;
            }
            let meets_its_record = len.is_none() && heads.peek().is_some_and(|next| next.0.0.id == id);
            let from_intake = (from == INTAKE).then(|| waiting.next().and_then(|(_, value)| value));
            // One that is set aside leaves the queue, so its cancellation must be sought wherever it is.
            let is_cancelled =
                is_cancelled || len.is_some_and(|len| len > largest) && has_cancellation(engine, intake, runs, id)?;
            if meets_its_record {
                cancelled = Some(id);
            } else if !is_cancelled {
                transfer.is_bulky = true;
                match from_intake.map_or_else(|| runs[from].value(engine), Ok)? {
                    Some(value) if value.len() > largest => {
                        siding.add_in_pieces(engine, transfer, id, value, *patience)?
                    }
                    value => put(transfer, siding, id, value)?,
                }
            }
            let next = if from == INTAKE {
                transfer.gone.push(id);
                waiting.peek().map(head_of)
            } else {
                runs[from].advance();
                runs[from].head(engine)?
            };
            heads.extend(next.map(|head| Reverse((head, from))));
            taken += 1;
        }
        // A run may hold nothing but a gap that a repair has left.
        Ok(taken > 0 || runs.iter().any(|run| run.offsets.is_empty() && run.bounds.is_some()))
    }

    /// Orders a change, and then makes it in memory.
    pub fn commit(&mut self, engine: &Engine, change: Transfer) -> Result<Ticket> {
        let Transfer { mut to, gone, unread, mut tally, is_bulky } = change;
        to.topic(engine, self.topic.id);
        self.runs.iter().for_each(|run| run.shelf.trim(&mut to.entry, run.offsets.start));
        if self.len() == gone.len() as u64 && self.intake.seen == self.intake.shelf.end() && !is_bulky {
            // Exact anyway, unless a repair has lost records.
            tally = Tally { retired: self.intake.seen, cancelled: 0, ..tally };
        }
        let mark_bytes = self.intake.mark(&mut to.entry, &gone, unread, tally);
        let ticket = to.write(engine, is_bulky, self.patience, &mut |_| {})?;
        self.intake.marked(&gone, unread, mark_bytes);
        self.tally = tally;
        Ok(ticket)
    }
}
