//! The records that are in no run yet. On disk they are in the order of their commits, and marks say which are gone.

use super::{INTAKE, MARKS};
use crate::{
    Result,
    engine::{Engine, SharedTopic},
    format::{
        delayed::{DelayedId, Mark, Tally},
        entry::EntryBuilder,
    },
    partition::Fetched,
    worker::deferred::shelf::Shelf,
};
use std::collections::{BTreeMap, BTreeSet};

const MAX_BUDGET_BYTES: usize = 8 << 20;
/// What a record takes in memory beyond its value.
const RECORD_OVERHEAD_BYTES: usize = 96;

pub(super) struct Intake {
    pub shelf: Shelf,
    marks: Shelf,
    pub records: BTreeMap<DelayedId, Waiting>,
    /// The first offset that has not been read.
    pub seen: u64,
    pub last_serial: u64,
    /// Offsets from `seen` on that are marked as gone.
    gone_ahead: BTreeSet<u64>,
    budget: usize,
    /// Of all that was read or marked since the intake was last empty, and of what is left of that.
    used_bytes: usize,
    live_bytes: usize,
}

pub(super) struct Waiting {
    offset: u64,
    /// `None` cancels the record with the same id, which is in a run.
    pub value: Option<Box<[u8]>>,
}

pub(super) fn cost(value: Option<&[u8]>) -> usize {
    value.map_or(0, <[u8]>::len) + RECORD_OVERHEAD_BYTES
}

impl Intake {
    pub fn load(engine: &Engine, topic: &SharedTopic) -> Result<(Self, Tally)> {
        let (shelf, marks) = (Shelf::of(topic, INTAKE)?, Shelf::of(topic, MARKS)?);
        let (seen, mut gone_ahead, mut tally, mut used_bytes) =
            (shelf.offsets().start, BTreeSet::new(), Tally::default(), 0);
        marks.scan(engine, marks.offsets(), |record, bytes| {
            let mark = Mark::decode(record.value(bytes))?;
            gone_ahead.extend(mark.gone.into_iter().filter(|&offset| offset >= seen));
            (tally, used_bytes) = (mark.tally, used_bytes + record.len());
            Ok(())
        })?;
        // Emptying it needs room for a second copy, which under a cap must fit well within the reserve.
        let most = (engine.config.max_segment_bytes() as usize / 2).min(MAX_BUDGET_BYTES);
        let (budget, last_serial) = ((engine.config.buffer_bytes / 8).min(most), tally.last_serial);
        let records = BTreeMap::new();
        Ok((Self { shelf, marks, records, seen, last_serial, gone_ahead, budget, used_bytes, live_bytes: 0 }, tally))
    }

    pub fn budget(&self) -> usize {
        self.budget
    }

    /// Reads on towards `end` while there is room. Gives whether it got there.
    pub fn absorb(&mut self, engine: &Engine, end: u64) -> Result<bool> {
        let mut fetched = Fetched::default();
        while self.seen < end && self.used_bytes < self.budget {
            let next = self.shelf.read(engine, self.seen..end, &mut fetched)?;
            for record in &fetched.records {
                let id = DelayedId::decode(record.key(fetched.bytes())).map_err(self.shelf.damaged(engine))?;
                let value = record.value(fetched.bytes());
                if !self.gone_ahead.remove(&record.offset) {
                    self.records.insert(id, Waiting { offset: record.offset, value: value.map(Box::from) });
                    self.live_bytes += cost(value);
                }
                self.used_bytes += cost(value);
                (self.seen, self.last_serial) = (record.offset + 1, self.last_serial.max(id.serial));
            }
            self.seen = next;
        }
        Ok(self.seen >= end)
    }

    /// Looks for `id` among what has not been read, and gives its offset and whether that holds a cancellation.
    pub fn find_unread(&self, engine: &Engine, id: DelayedId) -> Result<Option<(u64, bool)>> {
        let (key, mut found) = (id.to_bytes(), None);
        self.shelf.scan(engine, self.seen..self.shelf.end(), |record, bytes| {
            if record.key(bytes) == Some(&key) && !self.gone_ahead.contains(&record.offset) {
                found = Some((record.offset, record.value(bytes).is_none()));
            }
            Ok(())
        })?;
        Ok(found)
    }

    /// Whether it is full, or a few records keep many that are gone on the disk.
    pub fn needs_emptying(&self) -> bool {
        self.used_bytes >= self.budget.min(self.budget / 32 + 5 * self.live_bytes)
    }

    /// Adds to `entry` the mark that takes `gone` and `unread` out. If `gone` are the last in memory, it deletes all that
    /// was read instead. Gives the mark's size.
    pub fn mark(&self, entry: &mut EntryBuilder, gone: &[DelayedId], unread: Option<u64>, tally: Tally) -> usize {
        let mut mark = Mark { tally: Tally { last_serial: self.last_serial, ..tally }, gone: Vec::from_iter(unread) };
        if gone.len() < self.records.len() {
            mark.gone.extend(gone.iter().map(|id| self.records[id].offset));
        } else {
            self.shelf.trim(entry, self.seen);
            if self.gone_ahead.last().is_none_or(|&last| last < self.seen) {
                self.marks.trim(entry, self.marks.end());
            }
        }
        let mark = mark.encode();
        self.marks.push(entry, None, Some(&mark));
        mark.len()
    }

    /// The entry with that [mark](Self::mark) is ordered.
    pub fn marked(&mut self, gone: &[DelayedId], unread: Option<u64>, mark_bytes: usize) {
        self.gone_ahead.extend(unread);
        if gone.len() == self.records.len() {
            (self.records, self.used_bytes, self.live_bytes) = (BTreeMap::new(), 0, 0);
            return;
        }
        self.used_bytes += mark_bytes;
        for waiting in gone.iter().filter_map(|id| self.records.remove(id)) {
            self.live_bytes -= cost(waiting.value.as_deref());
        }
    }
}
