//! Which writes are in doubt, and how the latest others were decided. The notes are apart from the batches, so that
//! loading reads no batch, and a decision is remembered after its batch's space is free.

use super::TOPIC;
use crate::{
    Error, Result,
    engine::Engine,
    format::{
        DecodeError, PartitionId,
        batch::Outcome,
        entry::{Entry, EntryBuilder, Op, RecordOp},
        prepared::{Note, Summary},
    },
    partition::Fetched,
    sys::Moment,
    ticket::Ticket,
    worker::deferred::shelf::Shelf,
};
use lru::LruCache;
use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

const NOTES: u32 = 0;
pub(super) const BATCHES: u32 = 1;
const REMEMBERED_DECISIONS: u64 = 10_000;
/// What a write takes on disk beyond its batch, at most, unless it has many topics.
const NOTE_BYTES: u64 = 128;

pub(super) struct Ledger {
    notes: Shelf,
    batches: Shelf,
    /// By the offset of the note.
    in_doubt: BTreeMap<u64, InDoubt>,
    offsets: HashMap<Arc<str>, u64>,
    /// Oldest first, with the offset of each note and its place among `decisions`. Lookups only peek.
    decided: LruCache<Arc<str>, (Outcome, u64, u64)>,
    decisions: u64,
    /// Of all the batches that were noted since it was loaded, and of those in doubt.
    stored_bytes: u64,
    live_bytes: u64,
}

pub(super) struct InDoubt {
    pub id: Arc<str>,
    pub summary: Summary,
    /// Tells it from a later write under the same id.
    pub generation: u64,
    /// When the check-back is next asked about it.
    pub ask_at: Moment,
    batch: u64,
    stored_before: u64,
}

impl InDoubt {
    fn bytes(&self) -> u64 {
        self.summary.bytes + NOTE_BYTES
    }
}

impl Ledger {
    /// `None` if nothing was ever prepared.
    pub fn loaded<'a>(slot: &'a mut Option<Self>, engine: &Engine) -> Result<Option<&'a mut Self>> {
        if slot.is_none()
            && let Some(topic) = engine.peek_hidden_topic(TOPIC)
        {
            let (notes, batches) = (Shelf::of(&topic, NOTES)?, Shelf::of(&topic, BATCHES)?);
            let (in_doubt, offsets, decisions, stored_bytes, live_bytes) = Default::default();
            let decided = LruCache::unbounded();
            let mut ledger =
                Self { notes: notes.clone(), batches, in_doubt, offsets, decided, decisions, stored_bytes, live_bytes };
            notes.scan(engine, notes.offsets(), |record, bytes| {
                let id = String::from_utf8_lossy(record.key(bytes).unwrap_or_default());
                Note::decode(record.value(bytes)).map(|note| ledger.apply(record.offset, &id, note, Moment::AT_ONCE))
            })?;
            *slot = Some(ledger);
        }
        Ok(slot.as_mut())
    }

    pub fn in_doubt(&self) -> impl Iterator<Item = &InDoubt> {
        self.in_doubt.values()
    }

    pub fn find(&self, id: &str) -> Option<&InDoubt> {
        self.in_doubt.get(self.offsets.get(id)?)
    }

    pub fn find_mut(&mut self, id: &str) -> Option<&mut InDoubt> {
        self.in_doubt.get_mut(self.offsets.get(id)?)
    }

    pub fn outcome_of(&self, id: &str) -> Option<Outcome> {
        self.decided.peek(id).map(|&(outcome, ..)| outcome)
    }

    /// Fails unless a new write may be prepared under `id`.
    pub fn check_free(&self, engine: &Engine, id: &str) -> Result<()> {
        if self.find(id).is_some() {
            Err(Error::AlreadyPrepared { id: id.to_owned() })
        } else if self.outcome_of(id) == Some(Outcome::Commit) {
            Err(Error::AlreadyCommitted { id: id.to_owned() })
        } else if self.in_doubt.len() >= engine.config.max_prepared {
            Err(Error::LimitReached { setting: "max_prepared", limit: engine.config.max_prepared })
        } else {
            Ok(())
        }
    }

    /// Adds a batch to `entry`, and gives the offset that it will have.
    pub fn store(&self, entry: &mut EntryBuilder, id: &str, batch: &[u8]) -> u64 {
        self.batches.push(entry, Some(id.as_bytes()), Some(batch));
        self.batches.end()
    }

    /// Has `write` order an entry, to which it must add the note with the function that it is given. That also
    /// deletes what the note leaves no use for.
    pub fn record(
        &mut self,
        engine: &Engine,
        id: &str,
        note: Note,
        write: impl FnOnce(&dyn Fn(&mut EntryBuilder)) -> Result<Ticket>,
    ) -> Result<Ticket> {
        let offset = self.notes.end();
        let oldest = self.in_doubt.iter().find(|(_, write)| *write.id != *id);
        let oldest_decision = self.decided.peek_lru().map_or(offset, |(_, &(_, offset, _))| offset);
        let ticket = write(&|entry| {
            self.notes.push(entry, Some(id.as_bytes()), Some(&note.encode()));
            self.notes.trim(entry, oldest.map_or(offset, |(&offset, _)| offset).min(oldest_decision));
            self.batches.trim(entry, oldest.map_or(self.batches.end(), |(_, write)| write.batch));
        })?;
        self.apply(offset, id, note, engine.host.now() + engine.config.check_back_after);
        Ok(ticket)
    }

    fn apply(&mut self, offset: u64, id: &str, note: Note, ask_at: Moment) {
        let before = self.offsets.remove(id).and_then(|offset| self.in_doubt.remove(&offset));
        self.live_bytes -= before.as_ref().map_or(0, InDoubt::bytes);
        self.decided.pop(id);
        match note {
            Note::Decided(outcome) => {
                self.decisions += 1;
                self.decided.put(id.into(), (outcome, offset, self.decisions));
                // Decisions are counted rather than ids, or one id that is used again and again would keep every note.
                if self.decided.peek_lru().is_some_and(|(_, oldest)| oldest.2 + REMEMBERED_DECISIONS <= self.decisions)
                {
                    self.decided.pop_lru();
                }
            }
            Note::Prepared(batch, summary) => {
                let (generation, ask_at) = before.map_or((offset, ask_at), |moved| (moved.generation, moved.ask_at));
                let write =
                    InDoubt { id: id.into(), summary, generation, ask_at, batch, stored_before: self.stored_bytes };
                self.stored_bytes += write.bytes();
                self.live_bytes += write.bytes();
                self.offsets.insert(write.id.clone(), offset);
                self.in_doubt.insert(offset, write);
            }
        }
    }

    /// The oldest write, if the decided ones behind it take more than `slack` beyond what those in doubt do.
    pub fn straggler(&self, slack: u64) -> Option<&InDoubt> {
        self.in_doubt().next().filter(|oldest| self.stored_bytes - oldest.stored_before > 2 * self.live_bytes + slack)
    }

    /// The entry that was prepared.
    pub fn read<'a>(&self, engine: &Engine, write: &InDoubt, fetched: &'a mut Fetched) -> Result<Entry<'a>> {
        let record = self.batches.read_one(engine, write.batch, fetched)?;
        let record = record.filter(|record| record.key(fetched.bytes()) == Some(write.id.as_bytes()));
        let batch = record.and_then(|record| Entry::split(record.value(fetched.bytes())?).ok()?);
        batch.ok_or_else(|| {
            let detail = format!("the records of prepared write {:?} are lost, so it can only be aborted", write.id);
            Error::corrupt(engine.store.directory_of(&self.batches.0), 0, detail)
        })
    }

    /// Shows `each` the records of a write, with their indexes.
    pub fn each_record(
        &self,
        engine: &Engine,
        write: &InDoubt,
        mut each: impl FnMut(u64, PartitionId, RecordOp) -> Result<()>,
    ) -> Result<()> {
        let (mut fetched, mut indexes, damaged) = (Fetched::default(), 0.., self.batches.damaged(engine));
        let batch = self.read(engine, write, &mut fetched)?;
        batch.check().map_err(&damaged)?;
        let mut ops = batch.ops();
        while let Some(op) = ops.next().map_err(&damaged)? {
            let Op::Append(partition, records) = op else {
                return Err(damaged(DecodeError::Malformed("a prepared write with more than appends")));
            };
            for (record, index) in records.zip(&mut indexes) {
                each(index, partition, record.map_err(&damaged)?)?;
            }
        }
        Ok(())
    }
}
