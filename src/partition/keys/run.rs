//! One file of a key index.

use crate::{
    Result,
    format::{
        PartitionId, checksum,
        key_run::{Footer, KeyEntry, MAX_FENCES, MAX_FOOTER_BYTES, PAGE_BYTES, PAGE_ENTRIES, Page},
    },
    partition::{Store, paths::FileKey},
    sys::Mode,
};
use std::ops::Range;

/// How many pages are read or written at a time when a run is gone through in order.
const CHUNK_PAGES: usize = 256;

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
        let from = file.len()?.saturating_sub(MAX_FOOTER_BYTES);
        run.footer = Footer::decode(&file.read_from(from, MAX_FOOTER_BYTES)?, run.owner())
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
        let stride = at_most.div_ceil(PAGE_ENTRIES as u64 * MAX_FENCES).max(1);
        let mut run =
            Self { partition, offsets, footer: Footer { salt: store.host.random(), stride, ..Footer::default() } };
        run.fill(store, entries).inspect_err(|_| run.remove(store)).map(|()| run)
    }

    fn fill(&mut self, store: &Store, entries: impl Iterator<Item = Result<KeyEntry>>) -> Result<()> {
        let file = store.disk.open(store.paths.file(self.key()), Mode::Create)?;
        file.set_len(0)?;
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
        Ok(self.page_before(store, target)?.and_then(|(_, page)| page.into_iter().rfind(|&entry| entry < target)))
    }

    /// The entries from `target` on.
    pub fn entries_from<'a>(
        &'a self,
        store: &'a Store,
        target: KeyEntry,
        is_long_read: bool,
    ) -> impl Iterator<Item = Result<KeyEntry>> + 'a {
        let (first, failure) = match self.page_before(store, target) {
            Ok(found) => (found.map_or(0, |(number, _)| number), None),
            Err(error) => (self.footer.pages, Some(Err(error))),
        };
        let step = if is_long_read { CHUNK_PAGES } else { 2 };
        let chunks = (first..self.footer.pages)
            .step_by(step)
            .map(move |from| self.read(store, from..self.footer.pages.min(from + step as u64)));
        let entries = chunks.flat_map(|chunk| {
            let (pages, failure) = chunk.map_or_else(|error| (Vec::new(), Some(Err(error))), |pages| (pages, None));
            pages.into_iter().flatten().map(Ok).chain(failure)
        });
        entries
            .filter(move |entry| entry.as_ref().map_or(true, |entry| (target..KeyEntry::PADDING).contains(entry)))
            .chain(failure)
    }

    /// The last page whose first entry is below `target`.
    fn page_before(&self, store: &Store, target: KeyEntry) -> Result<Option<(u64, Page)>> {
        let Footer { fences, stride, pages, .. } = &self.footer;
        let Some(fence) = fences.partition_point(|&first| first < target).checked_sub(1) else { return Ok(None) };
        let (mut low, mut high) = (fence as u64 * stride, (fence as u64 * stride + stride).min(*pages));
        let (mut low_hash, mut high_hash) =
            (fences[fence].hash, fences.get(fence + 1).map_or(u64::MAX, |next| next.hash));
        let mut found = None;
        for attempt in 0.. {
            if low >= high {
                break;
            }
            // Hashes are spread evenly, so a guess is usually right. One key's long history is not, hence the halving.
            let share = target.hash.saturating_sub(low_hash) as f64 / (high_hash.saturating_sub(low_hash) as f64 + 1.0);
            let number = (low + ((high - low) as f64 * if attempt < 3 { share } else { 0.5 }) as u64).min(high - 1);
            let page = self.read_one(store, number)?;
            if page[0] >= target {
                (high, high_hash) = (number, page[0].hash);
                continue;
            }
            found = Some((number, page));
            if page[PAGE_ENTRIES - 1] >= target {
                break;
            }
            (low, low_hash) = (number + 1, page[PAGE_ENTRIES - 1].hash);
        }
        Ok(found)
    }

    fn read_one(&self, store: &Store, number: u64) -> Result<Page> {
        let (file, mut bytes, position) =
            (store.open_for_reading(self.key())?, [0; PAGE_BYTES], number * PAGE_BYTES as u64);
        file.read_at(&mut bytes, position)?;
        self.footer.page(number, &bytes).map_err(|bad| bad.in_file(file.path(), position))
    }

    fn read(&self, store: &Store, numbers: Range<u64>) -> Result<Vec<Page>> {
        let (file, position) = (store.open_for_reading(self.key())?, numbers.start * PAGE_BYTES as u64);
        let mut bytes = vec![[0; PAGE_BYTES]; (numbers.end - numbers.start) as usize];
        file.read_at(bytes.as_flattened_mut(), position)?;
        numbers
            .zip(&bytes)
            .map(|(number, page)| self.footer.page(number, page).map_err(|bad| bad.in_file(file.path(), position)))
            .collect()
    }
}

/// A file that stays is ignored, and removed when the index is next loaded.
pub(super) fn remove(store: &Store, partition: PartitionId, offsets: Range<u64>) {
    let key = FileKey::Keys { partition, from: offsets.start, to: offsets.end };
    store.close_for_reading(key);
    let _ = store.disk.remove_file(&store.paths.file(key));
}
