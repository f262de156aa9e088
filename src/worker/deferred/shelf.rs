//! One partition of a hidden topic. Reads include what is ordered and not yet durable: a write that rests on it comes
//! later in the order, and an answer that rests on it must wait for it.

use crate::{
    Error, Isolation, Result,
    engine::{Engine, SharedTopic},
    format::{
        DecodeError, Decoded,
        entry::{EntryBuilder, Op},
        record::{Located, put_body},
        wire::Measure,
    },
    partition::{Fetched, Partition, Want},
};
use std::{iter, ops::Range, sync::Arc};

/// Small, because a segment's space comes back only once all of it is done with.
pub(super) const SEGMENT_BYTES: u64 = 1 << 20;
/// One stored batch.
const READ_BYTES: usize = 64 << 10;

#[derive(Clone)]
pub(super) struct Shelf(pub Arc<Partition>);

impl Shelf {
    pub fn of(topic: &SharedTopic, index: u32) -> Result<Self> {
        topic.partition(index).map(Self)
    }

    pub fn offsets(&self) -> Range<u64> {
        self.0.provisional_start()..self.end()
    }

    pub fn end(&self) -> u64 {
        self.0.provisional_end()
    }

    #[inline]
    pub fn push(&self, entry: &mut EntryBuilder, key: Option<&[u8]>, value: Option<&[u8]>) {
        let mut body = Measure::default();
        put_body(&mut body, key, value, iter::empty());
        put_body(entry.begin_record(self.0.id, None, None, body.0), key, value, iter::empty());
    }

    /// Has `entry` delete what is below `offset`. The next checkpoint frees the space.
    pub fn trim(&self, entry: &mut EntryBuilder, offset: u64) {
        if offset > self.0.provisional_start() {
            entry.push(&Op::DeleteBefore { partition: self.0.id, offset });
        }
    }

    /// Reads the first records of `offsets`, and gives the offset to go on from. Only a repair leaves gaps.
    pub fn read(&self, engine: &Engine, offsets: Range<u64>, out: &mut Fetched) -> Result<u64> {
        let want = Want { offsets, isolation: Isolation::ReadUncommitted, max_bytes: READ_BYTES };
        self.0.fetch_ordered(&engine.store, &want, out)
    }

    pub fn read_one(&self, engine: &Engine, offset: u64, out: &mut Fetched) -> Result<Option<Located>> {
        self.read(engine, offset..offset + 1, out).map(|_| out.records.first().copied())
    }

    /// Shows `each` the records of `offsets`, with the buffer that they are in.
    pub fn scan(
        &self,
        engine: &Engine,
        mut offsets: Range<u64>,
        mut each: impl FnMut(&Located, &[u8]) -> Decoded<()>,
    ) -> Result<()> {
        let mut fetched = Fetched::default();
        loop {
            offsets.start = self.read(engine, offsets.clone(), &mut fetched)?;
            if fetched.records.is_empty() {
                return Ok(());
            }
            let shown = fetched.records.iter().try_for_each(|record| each(record, fetched.bytes()));
            shown.map_err(self.damaged(engine))?;
        }
    }

    pub fn damaged(&self, engine: &Engine) -> impl Fn(DecodeError) -> Error {
        |cause| cause.in_file(&engine.store.directory_of(&self.0), 0)
    }
}

/// Reads without its owner's lock, which means starting again whenever a shelf is trimmed meanwhile.
pub(super) fn until_undisturbed<T>(mut read: impl FnMut() -> Result<T>) -> Result<T> {
    loop {
        match read() {
            Err(Error::OffsetOutOfRange { wanted, earliest, .. }) if wanted < earliest => {}
            done => return done,
        }
    }
}
