//! A run: a partition whose records are in the order of their ids. They leave from the front, by moving its start.

use crate::{
    Result,
    engine::Engine,
    format::{DecodeError, delayed::DelayedId, record::Located},
    partition::Fetched,
    worker::deferred::shelf::{SEGMENT_BYTES, Shelf},
};
use std::ops::Range;

/// A buffer that a large record has grown beyond this is not kept.
const KEPT_BYTES: usize = 256 << 10;
const REMNANT_RECORDS: u64 = 1024;

/// A stored record, without its value. A cancellation has no length, and so sorts just before what it cancels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Head {
    pub id: DelayedId,
    pub len: Option<usize>,
}

/// What is known of the ids in a run, beyond its first.
#[derive(Clone, Copy)]
pub(super) struct Bounds {
    pub last: DelayedId,
    least_serial: u64,
    most_serial: u64,
}

impl Bounds {
    /// Widens `earlier` for an id that follows.
    pub fn with(earlier: Option<Self>, id: DelayedId) -> Self {
        let (least, most) = earlier.map_or((id.serial, id.serial), |known| (known.least_serial, known.most_serial));
        Self { last: id, least_serial: least.min(id.serial), most_serial: most.max(id.serial) }
    }
}

pub(super) struct Run {
    pub shelf: Shelf,
    /// What is left. During a transfer, its start is ahead of the partition's.
    pub offsets: Range<u64>,
    /// `None` while it is empty.
    pub bounds: Option<Bounds>,
    /// Where it started when it was last empty, or 0 if that was before it was loaded.
    origin: u64,
    head: Option<Head>,
    window: Fetched,
    /// The place of the first record in `window`.
    at: usize,
}

impl Run {
    pub fn load(engine: &Engine, shelf: Shelf) -> Result<Self> {
        let offsets = shelf.offsets();
        let origin = if offsets.is_empty() { offsets.end } else { 0 };
        let mut run = Self { shelf, offsets, origin, bounds: None, head: None, window: Fetched::default(), at: 0 };
        if let Some(offset) = run.offsets.clone().next_back() {
            let last = run.first_of(engine, offset..offset + 1)?.map_or(DelayedId::LAST, |(_, head)| head.id);
            run.bounds = Some(Bounds { last, least_serial: 0, most_serial: u64::MAX });
        }
        Ok(run)
    }

    pub fn len(&self) -> u64 {
        self.offsets.end - self.offsets.start
    }

    /// With what has left and is not yet freed.
    pub fn stored_bytes(&self, engine: &Engine) -> u64 {
        self.shelf.0.status(&engine.store).map_or(0, |status| status.bytes)
    }

    /// Whether its few records keep a segment that is mostly done with, and are cheap to move.
    pub fn is_remnant(&self, engine: &Engine) -> bool {
        let is_little = self.len() < REMNANT_RECORDS && self.len() * 8 < self.offsets.start - self.origin;
        is_little && self.stored_bytes(engine) <= 2 * SEGMENT_BYTES
    }

    #[inline]
    pub fn head(&mut self, engine: &Engine) -> Result<Option<Head>> {
        if self.head.is_none()
            && let Some(record) = self.first(engine)?
        {
            self.head = Some(self.head_of(engine, &record, self.window.bytes())?);
            self.shed();
        }
        Ok(self.head)
    }

    /// The value of the [head](Self::head).
    #[inline]
    pub fn value(&mut self, engine: &Engine) -> Result<Option<&[u8]>> {
        let record = self.first(engine)?.ok_or_else(|| self.shelf.damaged(engine)(DecodeError::Truncated))?;
        Ok(record.value(self.window.bytes()))
    }

    /// Passes the [head](Self::head).
    #[inline]
    pub fn advance(&mut self) {
        (self.head, self.at, self.offsets.start) = (None, self.at + 1, self.offsets.start + 1);
        self.shed();
    }

    /// Catches up with the partition after a transfer, whether that was ordered or not.
    pub fn settle(&mut self) {
        let stored = self.shelf.offsets();
        if stored.start != self.offsets.start || stored.is_empty() {
            (self.head, self.window) = (None, Fetched::default());
        }
        if stored.is_empty() {
            (self.bounds, self.origin) = (None, stored.end);
        }
        self.offsets = stored;
    }

    /// Searches by halves.
    pub fn find(&mut self, engine: &Engine, id: DelayedId) -> Result<Option<Head>> {
        let may_hold =
            |known: Bounds| id <= known.last && (known.least_serial..=known.most_serial).contains(&id.serial);
        if !self.bounds.is_some_and(may_hold) || self.head(engine)?.is_none_or(|head| id < head.id) {
            return Ok(None);
        }
        let mut left = self.offsets.clone();
        while !left.is_empty() {
            let middle = left.start.midpoint(left.end);
            // Reading one offset is cheaper, and enough unless a repair has left a gap there.
            let found = match self.first_of(engine, middle..middle + 1)? {
                None => self.first_of(engine, middle..left.end)?,
                found => found,
            };
            match found {
                Some((_, head)) if head.id == id => return Ok(Some(head)),
                Some((offset, head)) if head.id < id => left.start = offset + 1,
                _ => left.end = middle,
            }
        }
        Ok(None)
    }

    #[inline]
    fn first(&mut self, engine: &Engine) -> Result<Option<Located>> {
        if self.at >= self.window.records.len() {
            if self.offsets.is_empty() {
                return Ok(None);
            }
            self.at = 0;
            self.shelf.read(engine, self.offsets.clone(), &mut self.window)?;
        }
        let record = self.window.records.get(self.at).copied();
        self.offsets.start = record.map_or(self.offsets.end, |record| record.offset);
        Ok(record)
    }

    fn first_of(&self, engine: &Engine, offsets: Range<u64>) -> Result<Option<(u64, Head)>> {
        let mut fetched = Fetched::default();
        self.shelf.read(engine, offsets, &mut fetched)?;
        let found = |record: &Located| Ok((record.offset, self.head_of(engine, record, fetched.bytes())?));
        fetched.records.first().map(found).transpose()
    }

    #[inline]
    fn head_of(&self, engine: &Engine, record: &Located, bytes: &[u8]) -> Result<Head> {
        let id = DelayedId::decode(record.key(bytes)).map_err(self.shelf.damaged(engine))?;
        Ok(Head { id, len: record.value(bytes).map(<[u8]>::len) })
    }

    #[inline]
    fn shed(&mut self) {
        if self.window.bytes().len() > KEPT_BYTES {
            self.window = Fetched::default();
        }
    }
}
