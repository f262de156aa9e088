//! One file of a key index.

use crate::{
    Result,
    format::{
        PartitionId, checksum,
        key_run::{Footer, KeyEntry, MAX_FENCES, PAGE_BYTES, PAGE_ENTRIES, Page},
        search::partition_point_near,
    },
    partition::{Store, paths::FileKey},
    sys::Mode,
};
use std::ops::Range;

/// How many pages are read or written at a time when a run is gone through in order.
const CHUNK_PAGES: usize = 128;

/// The entries for the committed, keyed records at some offsets. It is never synced: if it is found wrong, the index
/// is rebuilt.
pub(super) struct Run {
    partition: PartitionId,
    pub offsets: Range<u64>,
    footer: Footer,
}

impl Run {
    pub fn open(store: &Store, partition: PartitionId, offsets: Range<u64>) -> Result<Self> {
        let mut run = Self { partition, offsets, footer: Footer::default() };
        let file = store.open_for_reading(run.key())?;
        let len = file.len()?;
        let from = len.saturating_sub(Footer::max_bytes(len));
        run.footer = Footer::decode(&file.read_from(from, len - from)?, run.owner())
            .map_err(|bad| bad.in_file(file.path(), from))?;
        Ok(run)
    }

    /// Writes a run of `entries`, which are sorted and no more than `at_most`.
    pub fn write(
        store: &Store,
        partition: PartitionId,
        offsets: Range<u64>,
        at_most: u64,
        entries: impl Iterator<Item = Result<KeyEntry>>,
    ) -> Result<Self> {
        // With a fence for each page a lookup takes one read.
        let fences = ((store.key_indexes.budget / 32 / size_of::<KeyEntry>()) as u64).clamp(1, MAX_FENCES);
        let stride = at_most.div_ceil(PAGE_ENTRIES as u64 * fences).max(1);
        let mut run =
            Self { partition, offsets, footer: Footer { salt: store.host.random(), stride, ..Footer::default() } };
        run.fill(store, entries).inspect_err(|_| run.remove(store)).map(|()| run)
    }

    fn fill(&mut self, store: &Store, entries: impl Iterator<Item = Result<KeyEntry>>) -> Result<()> {
        // An old file of this name is not cut short, because another process may have it mapped.
        store.disk.remove_file(&store.paths.file(self.key()))?;
        let file = store.disk.open(store.paths.file(self.key()), Mode::Create)?;
        let (mut entries, mut page, mut chunk, mut position) = (entries.peekable(), Vec::new(), Vec::new(), 0);
        while let Some(entry) = entries.next() {
            page.push(entry?);
            if page.len() == PAGE_ENTRIES || entries.peek().is_none() {
                self.footer.put_page(&page, &mut chunk);
                page.clear();
            }
            if chunk.len() >= CHUNK_PAGES * PAGE_BYTES {
                file.write_at(&chunk, position)?;
                position += chunk.drain(..).len() as u64;
            }
        }
        self.footer.encode(self.owner(), &mut chunk);
        file.write_at(&chunk, position)
    }

    pub fn remove(&self, store: &Store) {
        remove(store, self.partition, self.offsets.clone());
    }

    fn key(&self) -> FileKey {
        FileKey::Keys { partition: self.partition, from: self.offsets.start, to: self.offsets.end }
    }

    fn owner(&self) -> u32 {
        let names = [self.partition.topic.0, self.partition.index.into(), self.offsets.start, self.offsets.end];
        checksum(names.map(u64::to_be_bytes).as_flattened())
    }

    /// With the padding of its last page.
    pub fn len(&self) -> u64 {
        self.footer.pages * PAGE_ENTRIES as u64
    }

    pub fn memory_bytes(&self) -> usize {
        size_of::<Self>() + self.footer.fences.capacity() * size_of::<KeyEntry>()
    }

    /// The greatest entry below `target`.
    pub fn last_below(&self, store: &Store, target: KeyEntry) -> Result<Option<KeyEntry>> {
        let mut page = Page::BLANK;
        let number = self.read_page_before(store, target, &mut page)?;
        Ok(number.and_then(|_| page.count_below(target).checked_sub(1)).map(|place| page.entry(place)))
    }

    /// Adds the offsets of the `wanted` entries to `found`, until it has `count`.
    pub fn find(&self, store: &Store, wanted: &Range<KeyEntry>, count: usize, found: &mut Vec<u64>) -> Result<()> {
        let mut page = Page::BLANK;
        let in_hand = self.read_page_before(store, wanted.start, &mut page)?;
        for number in in_hand.unwrap_or(0)..self.footer.pages {
            if in_hand != Some(number) {
                self.read_page(store, number, &mut page)?;
            }
            for entry in page.entries_from(page.count_below(wanted.start)) {
                if entry >= wanted.end || found.len() == count {
                    return Ok(());
                }
                found.push(entry.offset);
            }
        }
        Ok(())
    }

    /// Every entry, in order.
    pub fn entries<'a>(&'a self, store: &'a Store) -> impl Iterator<Item = Result<KeyEntry>> + 'a {
        let chunks = (0..self.footer.pages).step_by(CHUNK_PAGES);
        chunks.flat_map(move |from| {
            let chunk = self.read_entries(store, from..self.footer.pages.min(from + CHUNK_PAGES as u64));
            let (entries, failure) = chunk.map_or_else(|error| (Vec::new(), Some(Err(error))), |all| (all, None));
            entries.into_iter().map(Ok).chain(failure)
        })
    }

    /// Reads the last page whose first entry is below `target`, and gives its number.
    fn read_page_before(&self, store: &Store, target: KeyEntry, page: &mut Page) -> Result<Option<u64>> {
        let Footer { fences, stride, pages, .. } = &self.footer;
        let guess = ((u128::from(target.hash) * fences.len() as u128) >> 64) as usize;
        let Some(fence) = partition_point_near(fences, guess, |&first| first < target).checked_sub(1) else {
            return Ok(None);
        };
        let (mut low, mut high) = (fence as u64 * stride, (fence as u64 * stride + stride).min(*pages));
        let (mut low_hash, mut high_hash) =
            (fences[fence].hash, fences.get(fence + 1).map_or(u64::MAX, |next| next.hash));
        for attempt in 0.. {
            // Hashes are spread evenly, so a guess is usually right. One key's long history is not, hence the halving.
            let share = target.hash.saturating_sub(low_hash) as f64 / (high_hash.saturating_sub(low_hash) as f64 + 1.0);
            let number = (low + ((high - low) as f64 * if attempt < 3 { share } else { 0.5 }) as u64).min(high - 1);
            self.read_page(store, number, page)?;
            let (first, last) = (page.entry(0), page.entry(PAGE_ENTRIES - 1));
            if first >= target && number > low {
                (high, high_hash) = (number, first.hash);
            } else if first >= target {
                // The page before this one is wholly below the target.
                return number
                    .checked_sub(1)
                    .map(|before| self.read_page(store, before, page).map(|()| before))
                    .transpose();
            } else if last < target && number + 1 < high {
                (low, low_hash) = (number + 1, last.hash);
            } else {
                return Ok(Some(number));
            }
        }
        unreachable!("each attempt narrows the search")
    }

    fn read_page(&self, store: &Store, number: u64, page: &mut Page) -> Result<()> {
        let (file, position) = (store.open_for_reading(self.key())?, number * PAGE_BYTES as u64);
        file.read_at(&mut page.0, position)?;
        self.footer.check_page(number, page).map_err(|bad| bad.in_file(file.path(), position))
    }

    fn read_entries(&self, store: &Store, numbers: Range<u64>) -> Result<Vec<KeyEntry>> {
        let (file, position) = (store.open_for_reading(self.key())?, numbers.start * PAGE_BYTES as u64);
        let mut pages = vec![[0; PAGE_BYTES]; (numbers.end - numbers.start) as usize];
        file.read_at(pages.as_flattened_mut(), position)?;
        let mut entries = Vec::with_capacity(pages.len() * PAGE_ENTRIES);
        for (number, page) in numbers.zip(pages.into_iter().map(Page)) {
            self.footer.check_page(number, &page).map_err(|bad| bad.in_file(file.path(), position))?;
            entries.extend(page.entries_from(0).take_while(|&entry| entry != KeyEntry::PADDING));
        }
        Ok(entries)
    }
}

/// A file that stays is ignored, and removed when the index is next loaded.
pub(super) fn remove(store: &Store, partition: PartitionId, offsets: Range<u64>) {
    let key = FileKey::Keys { partition, from: offsets.start, to: offsets.end };
    store.close_for_reading(key);
    let _ = store.disk.remove_file(&store.paths.file(key));
}
