//! Reads a partition into a buffer, a batch at a time, from its segments and then its tail.

use super::{Isolation, Offsets, Partition, Store, aborted::AbortFilter, tail::TailBatch};
use crate::{
    Error, Result,
    format::{
        Decoded,
        batch::{Batch, Kind},
        codec::Compression,
        record::{self, Base, Located},
    },
};
use std::{cell::Cell, ops::Range};

#[derive(Clone, Debug)]
pub(crate) struct Want {
    pub offsets: Range<u64>,
    pub isolation: Isolation,
    /// More is read only to get the first record.
    pub max_bytes: usize,
}

/// Checked records, and the bytes that they point into.
#[derive(Default)]
pub(crate) struct Fetched {
    /// Its length only grows, so that a buffer in repeated use is not zeroed again.
    bytes: Vec<u8>,
    used: usize,
    pub records: Vec<Located>,
    /// Where a compressed batch is decompressed, before it is copied to the end of `bytes`.
    scratch: Vec<u8>,
}

impl Fetched {
    /// Lends `read` the calling thread's buffer, which spares a lookup of one record its allocations.
    #[inline]
    pub fn lend<T>(read: impl FnOnce(&mut Self) -> T) -> T {
        const KEEP_BYTES: usize = 16 << 10;
        thread_local!(static SPARE: Cell<Option<Box<Fetched>>> = const { Cell::new(None) });
        let mut fetched = SPARE.try_with(Cell::take).ok().flatten().unwrap_or_default();
        let answer = read(&mut fetched);
        if fetched.bytes.len() <= KEEP_BYTES {
            let _ = SPARE.try_with(|spare| spare.set(Some(fetched)));
        }
        answer
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// At least what the records take.
    pub fn used_bytes(&self) -> usize {
        self.used
    }

    fn clear(&mut self) {
        self.used = 0;
        self.records.clear();
    }

    /// Takes `len` more bytes of the buffer, for the caller to fill. Gives where they start.
    #[inline]
    pub(super) fn extend(&mut self, len: usize) -> (usize, &mut [u8]) {
        let start = self.used;
        self.used += len;
        if self.bytes.len() < self.used {
            self.bytes.resize(self.used, 0);
        }
        (start, &mut self.bytes[start..self.used])
    }

    /// Whether `len` more bytes are within `max_bytes`, or needed to get anything at all.
    pub(super) fn has_room(&self, len: usize, max_bytes: usize) -> bool {
        self.used + len <= max_bytes || self.used == 0
    }

    /// Adds the decompressed form of the bytes at `place` to the buffer, and gives where that is.
    pub(super) fn decompress(
        &mut self,
        codec: Compression,
        place: Range<usize>,
        limit: usize,
    ) -> Decoded<Range<usize>> {
        let mut scratch = std::mem::take(&mut self.scratch);
        codec.decompress(&self.bytes[place], limit, &mut scratch)?;
        let (start, room) = self.extend(scratch.len());
        room.copy_from_slice(&scratch);
        self.scratch = scratch;
        Ok(start..self.used)
    }

    /// The records of one batch, which is not a marker.
    pub fn of_batch(batch: &Batch, limit: usize) -> Decoded<Self> {
        let mut out = Self::default();
        out.extend(batch.records.len()).1.copy_from_slice(batch.records);
        let mut place = 0..out.used;
        if batch.codec != Compression::None {
            place = out.decompress(batch.codec, place, limit)?;
        }
        out.locate(place, batch.summary.base, 0..u64::MAX).map(|()| out)
    }

    pub(super) fn locate(&mut self, place: Range<usize>, base: Base, offsets: Range<u64>) -> Decoded<()> {
        record::locate(&self.bytes, place, base, offsets, |record| self.records.push(record))
    }
}

/// One read from one source, within what is visible.
pub(super) struct Step {
    pub offsets: Range<u64>,
    pub isolation: Isolation,
    pub max_bytes: usize,
    pub aborts: AbortFilter,
}

impl Step {
    #[inline]
    pub fn shows(&self, kind: Kind, offset: u64) -> bool {
        match kind {
            Kind::Plain => true,
            Kind::Transactional(producer) => {
                self.isolation == Isolation::ReadUncommitted || !self.aborts.hides(producer, offset)
            }
            Kind::Marker(..) => false,
        }
    }

    /// Copies a batch's wanted records if there is room, and moves past them.
    fn take_from_tail(&mut self, batch: &TailBatch, out: &mut Fetched) -> Result<bool> {
        let offsets = self.offsets.start..self.offsets.end.min(batch.summary.end_offset);
        if self.shows(batch.summary.kind, batch.summary.base.offset) {
            let records = batch.records_around(&offsets);
            if !out.has_room(records.len(), self.max_bytes) {
                return Ok(false);
            }
            let (start, room) = out.extend(records.len());
            room.copy_from_slice(records);
            out.locate(start..start + records.len(), batch.summary.base, offsets.clone())
                .map_err(|cause| Error::Internal { detail: format!("a batch in memory is damaged: {cause}") })?;
        }
        self.offsets.start = offsets.end;
        Ok(true)
    }
}

impl Partition {
    /// Replaces what `out` holds with the first wanted records, and gives the offset to go on from. It gives no
    /// records only if there are none to read yet. Records before a damaged place come first, and then the error.
    pub fn fetch(&self, store: &Store, want: &Want, out: &mut Fetched) -> Result<u64> {
        self.fetch_until(store, want, out, |visible| visible.readable_end(want.isolation))
    }

    /// As [`fetch`](Self::fetch), but goes on to the partition's end, so that what it gives is not for readers.
    pub fn fetch_ordered(&self, store: &Store, want: &Want, out: &mut Fetched) -> Result<u64> {
        self.fetch_until(store, want, out, |visible| visible.end)
    }

    #[inline]
    fn fetch_until(
        &self,
        store: &Store,
        want: &Want,
        out: &mut Fetched,
        until: impl Fn(Offsets) -> u64,
    ) -> Result<u64> {
        let mut next = want.offsets.start;
        out.clear();
        loop {
            if out.records.is_empty() {
                out.clear();
            }
            match self.read_step(store, want, next, out, &until) {
                Ok(None) => {}
                Ok(Some(reached)) if reached == next || reached == want.offsets.end => return Ok(reached),
                Ok(Some(reached)) => next = reached,
                Err(_) if !out.records.is_empty() => return Ok(next),
                Err(error) => return Err(error),
            }
        }
    }

    /// Gives the offset that it reached, or `None` if it must be tried again.
    fn read_step(
        &self,
        store: &Store,
        want: &Want,
        from: u64,
        out: &mut Fetched,
        until: impl Fn(Offsets) -> u64,
    ) -> Result<Option<u64>> {
        let data = self.data.lock();
        let visible = self.visible(&data, store)?;
        self.check_range(visible, from)?;
        let offsets = from..want.offsets.end.min(until(visible));
        if offsets.is_empty() {
            return Ok(Some(from));
        }
        let mut step =
            Step { offsets, isolation: want.isolation, max_bytes: want.max_bytes, aborts: AbortFilter::default() };

        if from < data.written_end() {
            let segment = data.segment_of(from);
            step.offsets.end = step.offsets.end.min(segment.end.offset);
            step.aborts.include(&data.spanning_aborts, &step.offsets);
            step.aborts.include(&data.recent_aborts, &step.offsets);
            let (reshapes, used, records) = (self.reshapes(), out.used, out.records.len());
            drop(data);
            let read = self.read_segment(store, &segment, step, out);
            if read.is_err() && store.catch_up() {
                self.check_position(store, from)?;
            }
            if self.reshapes() == reshapes {
                return read.map(Some);
            }
            // The file may have been removed, or its name given to another, before it was opened.
            out.used = used;
            out.records.truncate(records);
            if !self.data.lock().segments.iter().any(|current| self.key(current) == self.key(&segment)) {
                store.forget(self.key(&segment));
            }
            return Ok(None);
        }

        let tail = &data.tail;
        let mut bytes = 0;
        let later = tail.sealed.range(tail.sealed.partition_point(|batch| batch.summary.end_offset <= from)..);
        let sealed: Vec<_> = later
            .take_while(|batch| {
                let is_wanted = bytes <= want.max_bytes && batch.summary.base.offset < step.offsets.end;
                bytes += batch.records.len();
                is_wanted
            })
            .cloned()
            .collect();
        if let Some(last) = sealed.last() {
            step.offsets.end = step.offsets.end.min(last.summary.end_offset);
        }
        step.aborts.include(&data.recent_aborts, &step.offsets);
        if let Some(open) = tail.open.as_ref().filter(|_| sealed.is_empty()) {
            step.take_from_tail(open, out)?;
        }
        drop(data);
        for batch in sealed {
            if !step.take_from_tail(&batch, out)? {
                break;
            }
        }
        Ok(Some(step.offsets.start))
    }
}
