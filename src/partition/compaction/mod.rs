//! Compaction: keeping only each key's last committed record, at its offset.
//!
//! A pass maps as many keys as fit in memory, from where the last pass stopped, and then rewrites the sealed segments up
//! to there. It reads them as a committed reader, so aborted records and markers are left behind, and what is kept is
//! written as plain batches that account for every offset.
//!
//! A new segment is written and synced under a name of its own, and readers move to it at once. The next checkpoint is
//! what adopts it: until then a crash finds the old files untouched, and after it they are removed.

mod key_map;
mod output;
mod plan;
mod swap;
#[cfg(test)]
mod tests;

pub(crate) use plan::Need;
pub(crate) use swap::Replacement;

use super::{Fetched, Isolation, Partition, SegmentWriter, Store, Want};
use crate::{
    Error, Result,
    format::{
        batch,
        checkpoint::Segment,
        codec::Compression,
        record::{Located, MAX_PREFIX_BYTES},
        settings::TopicSettings,
    },
};
use key_map::KeyMap;
use output::Output;
use std::{ops::Range, sync::Arc};

/// What a pass needs from the engine.
pub(crate) trait Overseer {
    /// Fails if the pass should stop.
    fn go_on(&self) -> Result<()>;
    /// Whether a tombstone that has had its grace period still hides something.
    fn needs_tombstone(&self, key: &[u8]) -> Result<bool>;
    /// Runs `swap` as the only one to change segments. It may checkpoint afterwards, to free the old files.
    fn swap(&self, swap: &mut dyn FnMut(&mut SegmentWriter) -> Result<()>) -> Result<()>;
}

struct Pass<'a, O> {
    partition: &'a Arc<Partition>,
    store: &'a Store,
    settings: &'a TopicSettings,
    overseer: &'a O,
    start: u64,
    latest: KeyMap,
    /// The offsets in `mapped` that hold the latest record of a key.
    survivors: Vec<u64>,
    /// The offsets that are in the map, and so are cleaned for the first time.
    mapped: Range<u64>,
    /// Tombstones below this offset have had their grace period.
    expired_until: u64,
    kept_new_tombstone: bool,
    /// Of those that were mapped.
    longest_record: usize,
}

impl Partition {
    /// Makes one pass over segments that end by `until`, in at most `map_bytes` of memory for keys.
    pub fn compact(
        self: &Arc<Self>,
        store: &Store,
        until: u64,
        map_bytes: usize,
        overseer: &impl Overseer,
    ) -> Result<()> {
        let Some(plan) = self.plan_pass(store, until)? else { return Ok(()) };
        let latest = KeyMap::new(map_bytes, plan.dirty.end - plan.dirty.start, &*store.host);
        let (settings, start, mapped, expired_until) =
            (&*plan.settings, plan.start, plan.dirty.clone(), plan.expired_until);
        let mut pass = Pass {
            partition: self,
            store,
            settings,
            overseer,
            start,
            latest,
            survivors: Vec::new(),
            mapped,
            expired_until,
            kept_new_tombstone: false,
            longest_record: 0,
        };
        let passed = pass.map_keys().and_then(|()| {
            pass.survivors = pass.latest.survivors();
            let groups = plan.groups(store, pass.mapped.clone(), |segment| pass.bytes_left(segment));
            groups.into_iter().try_for_each(|inputs| pass.rewrite(inputs))
        });
        match passed {
            Ok(()) => overseer.swap(&mut |_| {
                self.finish_pass(store, pass.mapped.end, expired_until, pass.kept_new_tombstone);
                Ok(())
            }),
            // Retention got there first. The next pass starts from what is left.
            Err(Error::OffsetOutOfRange { .. }) => Ok(()),
            Err(error) => Err(error),
        }
    }
}

impl<O: Overseer> Pass<'_, O> {
    /// Gives `visit` each committed record of `offsets`, until it answers `false`. Before each read, `narrow` may choose
    /// part of what is left, and what comes before that part is passed over.
    fn read(
        (partition, store, overseer): (&Partition, &Store, &O),
        mut offsets: Range<u64>,
        narrow: impl Fn(Range<u64>) -> Range<u64>,
        mut visit: impl FnMut(&[Located], &[u8]) -> Result<bool>,
    ) -> Result<()> {
        let mut fetched = Fetched::default();
        loop {
            overseer.go_on()?;
            let want =
                Want { offsets: narrow(offsets.clone()), isolation: Isolation::ReadCommitted, max_bytes: 256 << 10 };
            if want.offsets.is_empty() {
                break;
            }
            offsets.start = partition.fetch(store, &want, &mut fetched)?;
            assert!(offsets.start > want.offsets.start, "a pass stays below the stable offset");
            if !visit(&fetched.records, fetched.bytes())? {
                break;
            }
        }
        Ok(())
    }

    /// Fills the map, and ends `mapped` where it is full.
    fn map_keys(&mut self) -> Result<()> {
        let (latest, mapped, longest) = (&mut self.latest, &mut self.mapped, &mut self.longest_record);
        Self::read(
            (self.partition, self.store, self.overseer),
            mapped.clone(),
            |rest| rest,
            |records, bytes| {
                *longest = records.iter().map(Located::len).fold(*longest, usize::max);
                let left_out = latest.insert_all(records, bytes);
                mapped.end = left_out.unwrap_or(mapped.end);
                Ok(left_out.is_none())
            },
        )
    }

    /// The most that is left of a segment. Knowing that, the pass merges what it would otherwise leave to another.
    fn bytes_left(&self, segment: &Segment) -> u64 {
        let is_mapped = self.mapped.start <= segment.base_offset && segment.end.offset <= self.mapped.end;
        if !is_mapped || self.latest.has_keyless {
            return segment.end.position;
        }
        let count_below = |end| self.survivors.partition_point(|&offset| offset < end);
        let survivors = (count_below(segment.end.offset) - count_below(segment.base_offset)) as u64;
        segment.end.position.min(survivors * (self.longest_record + MAX_PREFIX_BYTES + batch::HEADER_BYTES) as u64)
    }

    /// Replaces consecutive segments by one.
    fn rewrite(&mut self, inputs: &[Segment]) -> Result<()> {
        let mut output = Output::create(self.store, self.partition, inputs, self.settings)?;
        let offsets = inputs[0].base_offset.max(self.start)..inputs[inputs.len() - 1].end.offset;
        // Only a segment that was compacted before is known to hold no markers or aborted records.
        let mut is_changed = inputs.len() > 1 || inputs[0].version == 0 || inputs[0].base_offset < self.start;
        let mut superseded = Vec::new();
        // Records that are passed over are not seen to be dropped.
        is_changed |= offsets.start < self.mapped.end && self.mapped.start < offsets.end;
        let can_skip = !self.latest.has_keyless && self.settings.compression() == Compression::None;
        let (mapped, survivors) = (&self.mapped, &self.survivors);
        let narrow = |rest: Range<u64>| if can_skip { skip_to_survivor(rest, mapped, survivors) } else { rest };
        Self::read((self.partition, self.store, self.overseer), offsets, narrow, |records, bytes| {
            // Only the records from before the map need looking up in it.
            let (earlier, later) = records.split_at(records.partition_point(|record| record.offset < mapped.start));
            self.latest.find_superseded(earlier, bytes, &mut superseded);
            let mut survivors = &survivors
                [later.first().map_or(0, |first| survivors.partition_point(|&offset| offset < first.offset))..];
            superseded.extend(later.iter().map(|record| {
                let survives = survivors.first() == Some(&record.offset) && survivors.split_off_first().is_some();
                !survives && record.offset < mapped.end && record.key(bytes).is_some()
            }));
            for (record, &is_superseded) in records.iter().zip(&superseded) {
                let tombstone = record.key(bytes).filter(|_| !is_superseded && record.value(bytes).is_none());
                let is_spent = match tombstone {
                    Some(key) if record.offset < self.expired_until => !self.overseer.needs_tombstone(key)?,
                    _ => false,
                };
                self.kept_new_tombstone |= tombstone.is_some() && self.mapped.contains(&record.offset);
                if is_superseded || is_spent {
                    is_changed = true;
                } else {
                    output.push(record, bytes)?;
                }
            }
            Ok(true)
        })?;
        if is_changed {
            let segment = output.finish()?;
            self.overseer.swap(&mut |writer| {
                writer.swap_in(self.store, self.partition, inputs, segment).map(|()| output.keep())
            })?;
        }
        Ok(())
    }
}

/// The part of `rest` to read next. Where the survivors of `mapped` are far apart, it is the next one alone.
fn skip_to_survivor(rest: Range<u64>, mapped: &Range<u64>, survivors: &[u64]) -> Range<u64> {
    /// Reading one record by itself costs about as much as reading this many in a row.
    const RECORDS_PER_LOOKUP: u64 = 64;
    const SAMPLE: usize = 16;
    if !mapped.contains(&rest.start) {
        return rest;
    }
    let later = &survivors[survivors.partition_point(|&offset| offset < rest.start)..];
    let next = later.first().copied().unwrap_or(mapped.end).min(rest.end);
    let is_sparse = later.get(SAMPLE).is_some_and(|far| far - later[0] > SAMPLE as u64 * RECORDS_PER_LOOKUP);
    next..if is_sparse { rest.end.min(next + 1) } else { rest.end }
}
