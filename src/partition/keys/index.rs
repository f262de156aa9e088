//! One partition's key index: the newest entries in memory, and the older in runs that are merged as they pile up.

use super::{
    hash,
    run::{self, Run},
};
use crate::{
    Isolation, Result,
    format::{PartitionId, key_run::KeyEntry},
    partition::{Fetched, Partition, Store, Want, paths},
    sys::ignore_missing,
};
use std::{collections::BTreeSet, iter::Peekable, ops::Range};

/// What an entry takes in memory.
const RECENT_ENTRY_BYTES: usize = 28;
/// Entries are written out after this much of the log at the latest, which bounds what a reopen reads again.
const MAX_RECENT_LOG_BYTES: usize = 256 << 20;
/// Fewer entries than this are cheaper to read again than to give a file.
const MIN_RUN_ENTRIES: usize = 256;

pub(super) struct KeyIndex {
    partition: PartitionId,
    /// The partition's start, when it was last looked at.
    start: u64,
    /// Oldest first, each starting where the one before ends.
    runs: Vec<Run>,
    recent: BTreeSet<KeyEntry>,
    recent_offsets: Range<u64>,
    recent_log_bytes: usize,
}

impl KeyIndex {
    /// Takes up the runs that go on from `start` without a gap, and removes any others.
    pub fn load(store: &Store, partition: PartitionId, start: u64, stable: u64) -> Result<Self> {
        let mut found = runs_on_disk(store, partition)?;
        found.sort_by_key(|offsets| (offsets.start, std::cmp::Reverse(offsets.end)));
        let (mut runs, mut next) = (Vec::<Run>::new(), start);
        for offsets in found {
            let follows =
                offsets.end <= stable && if runs.is_empty() { offsets.contains(&next) } else { offsets.start == next };
            match follows.then(|| Run::open(store, partition, offsets.clone())) {
                Some(Ok(run)) => {
                    next = offsets.end;
                    runs.push(run);
                }
                _ => run::remove(store, partition, offsets),
            }
        }
        Ok(Self { partition, start, runs, recent: BTreeSet::new(), recent_offsets: next..next, recent_log_bytes: 0 })
    }

    pub fn remove_files(store: &Store, partition: PartitionId) {
        runs_on_disk(store, partition).into_iter().flatten().for_each(|offsets| run::remove(store, partition, offsets));
    }

    /// Every committed record before this offset is indexed.
    pub fn end(&self) -> u64 {
        self.recent_offsets.end
    }

    pub fn memory_bytes(&self) -> usize {
        size_of::<Self>()
            + self.recent.len() * RECENT_ENTRY_BYTES
            + self.runs.iter().map(Run::memory_bytes).sum::<usize>()
    }

    /// Reads and indexes some of the records from its end up to `until`.
    pub fn extend(&mut self, store: &Store, partition: &Partition, until: u64, fetched: &mut Fetched) -> Result<()> {
        let visible = partition.offsets(store)?;
        self.keep_only(store, visible.start..visible.stable);
        let from = self.end();
        let next = partition.fetch(
            store,
            &Want { offsets: from..until.max(from), isolation: Isolation::ReadCommitted, max_bytes: 256 << 10 },
            fetched,
        )?;
        let keyed = fetched.records.iter().filter_map(|record| Some((record.key(fetched.bytes())?, record.offset)));
        self.recent.extend(keyed.map(|(key, offset)| KeyEntry { hash: hash(key), offset }));
        (self.recent_offsets.end, self.recent_log_bytes) = (next, self.recent_log_bytes + fetched.used_bytes());
        if self.recent.len() * RECENT_ENTRY_BYTES > store.key_indexes.budget / 2
            || self.recent_log_bytes > MAX_RECENT_LOG_BYTES
        {
            // On a full disk the entries stay in memory, and lookups go on working.
            let _ = self.write_run(store).inspect_err(|error| tracing::warn!(%error, "a key index was not written"));
        }
        Ok(())
    }

    /// Lets go of the entries of deleted records, before they outgrow the room that is set aside for the others.
    fn keep_only(&mut self, store: &Store, live: Range<u64>) {
        self.start = live.start;
        self.runs.extract_if(.., |run| run.offsets.end <= live.start).for_each(|dead| dead.remove(store));
        let too_many = 2 * (live.end - live.start) + MIN_RUN_ENTRIES as u64;
        let has_dead = self.runs.first().is_some_and(|run| run.offsets.start < live.start);
        if self.end() < live.start || has_dead && self.runs.iter().map(Run::len).sum::<u64>() > too_many {
            self.runs.drain(..).for_each(|run| run.remove(store));
            (self.recent, self.recent_offsets, self.recent_log_bytes) = (BTreeSet::new(), live.start..live.start, 0);
        } else if self.recent.len() as u64 > too_many {
            self.recent.retain(|entry| entry.offset >= live.start);
        }
    }

    /// Saves what would be costly to read again, before the index is dropped from memory.
    pub fn put_away(mut self, store: &Store) {
        if self.recent.len() >= MIN_RUN_ENTRIES {
            let _ = self.write_run(store);
        }
    }

    /// Writes the recent entries into one run with every run that is not much larger, so that there are few runs and
    /// each entry is rewritten few times. Entries below the start are left out.
    fn write_run(&mut self, store: &Store) -> Result<()> {
        if store.footprint.is_over_cap() {
            return Ok(());
        }
        let (mut kept, mut count) = (self.runs.len(), self.recent.len() as u64);
        while kept > 0 && self.runs[kept - 1].len() <= 3 * count {
            (kept, count) = (kept - 1, count + self.runs[kept - 1].len());
        }
        // A power cut can take back a start that was not synced, so the run claims no offset whose entry it lacks.
        let start = self.runs.get(kept).map_or(self.recent_offsets.start, |run| run.offsets.start).max(self.start);
        let mut entries: Box<dyn Iterator<Item = _>> = Box::new(self.recent.iter().copied().map(Ok));
        for run in self.runs[kept..].iter().rev() {
            entries = Box::new(Merge(entries.peekable(), run.entries(store).peekable()));
        }
        let live = entries.filter(|entry| entry.as_ref().map_or(true, |entry| entry.offset >= start));
        let merged = Run::write(store, self.partition, start..self.end(), count, live)?;
        self.runs.drain(kept..).for_each(|run| run.remove(store));
        self.runs.push(merged);
        (self.recent, self.recent_offsets.start, self.recent_log_bytes) = (BTreeSet::new(), self.end(), 0);
        Ok(())
    }

    /// The highest of `offsets` whose key has this hash.
    pub fn last(&self, store: &Store, hash: u64, offsets: &Range<u64>) -> Result<Option<u64>> {
        let target = KeyEntry { hash, offset: offsets.end };
        let matching = |entry: Option<KeyEntry>| entry.filter(|entry| entry.hash == hash).map(|entry| entry.offset);
        let mut found = matching(self.recent.range(..target).next_back().copied());
        let mut runs = self.runs.iter().rev().filter(|run| overlap(&run.offsets, offsets));
        while found.is_none()
            && let Some(run) = runs.next()
        {
            found = matching(run.last_below(store, target)?);
        }
        Ok(found.filter(|&offset| offset >= offsets.start))
    }

    /// The lowest `count` of `offsets` whose key has this hash.
    pub fn first(&self, store: &Store, hash: u64, offsets: &Range<u64>, count: usize) -> Result<Vec<u64>> {
        let wanted = KeyEntry { hash, offset: offsets.start }..KeyEntry { hash, offset: offsets.end };
        let mut found = Vec::with_capacity(8);
        for run in self.runs.iter().filter(|run| overlap(&run.offsets, offsets)) {
            run.find(store, &wanted, count, &mut found)?;
        }
        found.extend(self.recent.range(wanted).take(count - found.len()).map(|entry| entry.offset));
        Ok(found)
    }
}

fn overlap(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start < b.end && b.start < a.end
}

fn runs_on_disk(store: &Store, partition: PartitionId) -> Result<Vec<Range<u64>>> {
    let names = ignore_missing(store.disk.list(&store.paths.partition(partition)))?.unwrap_or_default();
    Ok(names.iter().filter_map(|name| paths::parse_keys(name)).collect())
}

/// Two sorted streams as one. An error comes out as soon as it is met.
struct Merge<A: Iterator, B: Iterator>(Peekable<A>, Peekable<B>);

impl<A: Iterator<Item = Result<KeyEntry>>, B: Iterator<Item = Result<KeyEntry>>> Iterator for Merge<A, B> {
    type Item = Result<KeyEntry>;

    fn next(&mut self) -> Option<Self::Item> {
        match (self.0.peek(), self.1.peek()) {
            (Some(Ok(a)), Some(Ok(b))) if a > b => self.1.next(),
            (None, _) | (_, Some(Err(_))) => self.1.next(),
            _ => self.0.next(),
        }
    }
}
