//! Committing what the lanes have finished, all in one write if that is taken. One that is refused is split, first by
//! lanes and then by outputs, until the refusal is one output's own.

use super::{
    dispatcher::Dispatcher,
    inbox::Urgency,
    output::{self, Output},
    tenancy::{Cut, Load},
};
use crate::{Error, Result, format::PartitionId, group::redelivery, sys::Moment};
use std::{mem, time::Duration};

/// Beyond this, gathering more into a write saves nothing, and others wait longer behind it.
const GATHER_BYTES: usize = 4 << 20;
/// Each lane has a share of its own, so that none can keep another out.
const MIN_SHARE_BYTES: usize = 256 << 10;
/// How soon outputs that could not be written are tried again.
const RETRY_AFTER: Duration = Duration::from_millis(100);

/// What a refused write means.
enum Refusal {
    /// The log takes no more writes.
    Final,
    /// It waited for room in vain, and so would a smaller one.
    Congestion,
    /// There is no space for it.
    Shortage,
    /// It may be taken later, as it is.
    Passing,
    /// One of its records cannot be stored where it is sent.
    BadRecord,
    Other,
}

#[derive(PartialEq)]
enum Wanting {
    RoomForOutputs,
    /// Even its offset cannot be written.
    AnyRoom,
}

impl Refusal {
    fn of(error: &Error) -> Self {
        match error {
            Error::Closed | Error::Stopped { .. } | Error::OutcomeUnknown { .. } => Self::Final,
            Error::NoRoom { .. } | Error::Io { .. } => Self::Congestion,
            Error::DiskFull { .. } | Error::LogFull { .. } => Self::Shortage,
            Error::IdInFlight { .. } | Error::KeysMoved { .. } => Self::Passing,
            Error::TopicDeleted { .. }
            | Error::NoDedupWindow { .. }
            | Error::KeyRequired { .. }
            | Error::WrongPartition { .. }
            | Error::UnknownPartition { .. }
            | Error::WriteTooLarge { .. } => Self::BadRecord,
            _ => Self::Other,
        }
    }
}

impl Dispatcher {
    pub fn commit(&mut self) -> Result<()> {
        self.lanes.urgency = Urgency::None;
        let changed = mem::take(&mut self.lanes.changed).into_iter();
        let mut ids: Vec<_> = changed.filter(|id| self.lanes.by_id.contains_key(id)).collect();
        // A trial must begin before other lanes are given records that could spoil it.
        ids.sort_by_key(|id| !self.lanes.by_id[id].vigil.has_suspects());
        self.store(&ids, Load { outputs: usize::MAX, bytes: MIN_SHARE_BYTES.max(GATHER_BYTES / ids.len().max(1)) })
    }

    /// Lanes that have more to commit afterwards are listed as changed again.
    fn store(&mut self, ids: &[PartitionId], load: Load) -> Result<()> {
        let cuts = self.cut(ids, load);
        let Err(error) = self.write(&cuts) else { return self.confirm(ids, cuts) };
        let outputs: usize = cuts.iter().map(|cut| cut.outputs.len()).sum();
        match (Refusal::of(&error), ids) {
            (Refusal::Final, _) => return Err(error),
            (Refusal::Congestion, _) => ids.iter().for_each(|&id| self.stall_on(id, &error, Wanting::AnyRoom)),
            (_, &[id]) if outputs <= 1 => self.judge(id, &cuts[0], error),
            (_, [id]) => {
                let half = Load { outputs: outputs.div_ceil(2), ..load };
                self.store(ids, half)?;
                if self.lanes.changed.contains(id) && self.lanes.by_id.contains_key(id) {
                    self.store(ids, half)?;
                }
            }
            _ => ids.chunks(ids.len().div_ceil(2)).try_for_each(|half| self.store(half, load))?,
        }
        Ok(())
    }

    fn cut(&mut self, ids: &[PartitionId], load: Load) -> Vec<Cut> {
        let now = self.now();
        let cut = |id| {
            self.lanes.changed.remove(id);
            self.lanes.by_id.get_mut(id).expect("the lane is open").cut(load, now)
        };
        ids.iter().map(cut).collect()
    }

    fn write(&self, cuts: &[Cut]) -> Result<()> {
        let offsets: Vec<_> = cuts.iter().filter_map(|cut| cut.to_store.clone()).collect();
        if offsets.is_empty() {
            return Ok(());
        }
        let (rules, mut dead_letters) = (self.rules(), None);
        let mut batch = rules.log.write_batch();
        batch.allow_overhead();
        for (_, output) in cuts.iter().flat_map(|cut| &cut.outputs) {
            match &**output {
                Output::Emitted(emits, _) => emits.iter().try_for_each(|emit| emit.add_to(&mut batch))?,
                Output::Redelivery(record, attempts) => {
                    let record = output::borrowed(record).partition(redelivery::partition_after(*attempts));
                    batch.append_oversized(&self.feed.redeliveries, record)?;
                }
                Output::DeadLetter(record) => {
                    let topic = dead_letters.take().map_or_else(|| rules.log.dead_letter_topic(&rules.group), Ok)?;
                    batch.append_oversized(dead_letters.insert(topic), output::borrowed(record))?;
                }
            }
        }
        self.feed.commit_with(&mut batch, offsets);
        batch.commit().map(drop)
    }

    fn confirm(&mut self, ids: &[PartitionId], cuts: Vec<Cut>) -> Result<()> {
        let mut given_up = Vec::new();
        for (&id, cut) in ids.iter().zip(cuts) {
            let (is_last, is_blocked) = (cut.is_last, cut.is_blocked);
            if cut.has_more && !is_blocked {
                self.lanes.hurry(id);
            }
            self.lanes.confirm(id, cut);
            given_up.extend(is_last.then_some(id));
            if is_last || !is_blocked {
                let stall = self.stalls.remove(&id);
                // Its owner must hear that finished work was abandoned.
                stall.filter(|_| is_blocked && self.is_leaving()).into_iter().for_each(|(_, error)| self.fail(error));
            }
        }
        given_up.iter().for_each(|&id| self.lanes.close(id));
        self.feed.release(given_up)
    }

    /// Deals with the refusal of one lane's offset, with one output at most.
    fn judge(&mut self, id: PartitionId, cut: &Cut, error: Error) {
        let tenancy = &self.lanes.by_id[&id];
        let output = cut.outputs.first().filter(|_| !tenancy.partition.is_deleted());
        match (Refusal::of(&error), output.map(|(place, output)| (*place, &**output))) {
            (Refusal::Shortage, Some(_)) => self.stall_on(id, &error, Wanting::RoomForOutputs),
            (Refusal::Shortage, None) => self.stall_on(id, &error, Wanting::AnyRoom),
            (Refusal::Passing, Some(_)) if !self.is_leaving() => self.block(id),
            // It is made again for the next try.
            (_, Some((_, Output::DeadLetter(_)))) if matches!(error, Error::TopicDeleted { .. }) => {
                self.lanes.hurry(id)
            }
            // Later records have run, so another attempt would be out of order.
            (Refusal::BadRecord, Some((place, &Output::Emitted(_, attempt)))) => {
                let (lane, chunk) = (&tenancy.lane, tenancy.lane.work.lock().window.chunk(place).clone());
                let text = format!("what the handler emitted was refused: {error}");
                let dead_letter = self.rules().dead_letter(lane.source.letter(chunk.record(place)), attempt, &text);
                lane.change(|work| work.set_output(place, dead_letter));
                self.lanes.hurry(id);
            }
            (_, Some(_)) => {
                self.fail(error);
                self.block(id);
            }
            (_, None) => self.abandon(id, error),
        }
    }

    /// Leaves a lane's outputs out of its commits for a while, or for good if the worker is leaving.
    fn block(&mut self, id: PartitionId) {
        let until = if self.is_leaving() { Moment::NEVER } else { self.now() + RETRY_AFTER };
        self.lanes.by_id.entry(id).and_modify(|tenancy| tenancy.blocked_until = until);
        self.lanes.hurry(id);
    }

    fn stall_on(&mut self, id: PartitionId, error: &Error, wanting: Wanting) {
        let now = self.now();
        let since = self.stalls.get(&id).map_or(now, |(since, _)| *since);
        if self.stalls.insert(id, (since, error.clone())).is_none() {
            tracing::warn!(group = self.rules().group, %error, "a worker cannot commit, and will try again");
        }
        if wanting == Wanting::RoomForOutputs {
            self.block(id);
        } else if self.is_leaving() {
            self.abandon(id, error.clone());
        } else {
            self.lanes.set_timer(id, Some(now + RETRY_AFTER));
        }
    }

    /// Gives up on a lane that cannot commit at all. Its partition is held to the end, as its handlers may be running.
    fn abandon(&mut self, id: PartitionId, error: Error) {
        self.fail(error);
        self.lanes.close(id);
    }
}
