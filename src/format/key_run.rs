//! A run of a key index: entries sorted by key hash and offset, in checksummed pages, and then a footer.

use super::{
    DecodeError, Decoded, checksum, ensure, piece_checksum,
    wire::{Cursor, Put},
};

pub(crate) const PAGE_ENTRIES: usize = 64;
pub(crate) const PAGE_BYTES: usize = PAGE_ENTRIES * ENTRY_BYTES + 4;
/// A run of any size has at most this many fences, which bounds its footer and its memory.
pub(crate) const MAX_FENCES: u64 = 65_536;
const ENTRY_BYTES: usize = 16;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct KeyEntry {
    pub hash: u64,
    pub offset: u64,
}

impl KeyEntry {
    /// Fills the last page.
    pub const PADDING: Self = Self { hash: u64::MAX, offset: u64::MAX };

    fn encode(self, out: &mut Vec<u8>) {
        out.put(&self.hash.to_be_bytes());
        out.put(&self.offset.to_be_bytes());
    }

    fn decode(cursor: &mut Cursor) -> Decoded<Self> {
        Ok(Self { hash: cursor.u64()?, offset: cursor.u64()? })
    }
}

impl From<&[u8; ENTRY_BYTES]> for KeyEntry {
    #[inline]
    fn from(stored: &[u8; ENTRY_BYTES]) -> Self {
        Self::decode(&mut Cursor::new(stored)).unwrap_or_default()
    }
}

/// Entries as they are stored, and then their checksum.
pub(crate) struct Page(pub [u8; PAGE_BYTES]);

impl Page {
    pub const BLANK: Self = Self([0; PAGE_BYTES]);

    #[inline]
    fn stored(&self) -> &[[u8; ENTRY_BYTES]] {
        self.0.as_chunks().0
    }

    #[inline]
    pub fn entry(&self, place: usize) -> KeyEntry {
        KeyEntry::from(&self.stored()[place])
    }

    #[inline]
    pub fn entries_from(&self, place: usize) -> impl Iterator<Item = KeyEntry> {
        self.stored()[place..].iter().map(KeyEntry::from)
    }

    #[inline]
    pub fn count_below(&self, target: KeyEntry) -> usize {
        self.stored().partition_point(|stored| KeyEntry::from(stored) < target)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Footer {
    /// Mixed into each page's checksum with its number, so that no page can pass for another.
    pub salt: u32,
    pub pages: u64,
    /// The first entry of every `stride`th page.
    pub stride: u64,
    pub fences: Vec<KeyEntry>,
}

impl Footer {
    /// Appends the next page.
    pub fn put_page(&mut self, entries: &[KeyEntry], out: &mut Vec<u8>) {
        let start = out.len();
        entries.iter().chain([&KeyEntry::PADDING; PAGE_ENTRIES]).take(PAGE_ENTRIES).for_each(|entry| entry.encode(out));
        let sum = self.page_checksum(self.pages, &out[start..]);
        out.put(&sum.to_be_bytes());
        if self.pages.is_multiple_of(self.stride) {
            self.fences.push(entries[0]);
        }
        self.pages += 1;
    }

    pub fn check_page(&self, number: u64, page: &Page) -> Decoded<()> {
        let (entries, sum) = page.0.split_at(PAGE_BYTES - 4);
        if self.page_checksum(number, entries).to_be_bytes() == sum { Ok(()) } else { Err(DecodeError::BadChecksum) }
    }

    /// The most that the footer takes of a file of this length.
    pub fn max_bytes(file_bytes: u64) -> u64 {
        ((file_bytes / PAGE_BYTES as u64).min(MAX_FENCES) + 4) * ENTRY_BYTES as u64
    }

    fn page_checksum(&self, number: u64, entries: &[u8]) -> u32 {
        piece_checksum(entries) ^ self.salt ^ number as u32
    }

    /// `owner` says which partition and offsets the run is for.
    pub fn encode(&self, owner: u32, out: &mut Vec<u8>) {
        let start = out.len();
        out.put(&self.salt.to_be_bytes());
        out.put_varint(self.pages);
        out.put_varint(self.stride);
        out.put_list(&self.fences, |out, fence| fence.encode(out));
        let (len, sum) = ((out.len() - start) as u32, checksum(&out[start..]) ^ owner);
        out.put(&len.to_be_bytes());
        out.put(&sum.to_be_bytes());
    }

    /// The footer that `bytes` end in.
    pub fn decode(bytes: &[u8], owner: u32) -> Decoded<Self> {
        let (before, trailer) = bytes.split_last_chunk::<8>().ok_or(DecodeError::Truncated)?;
        let mut trailer = Cursor::new(trailer);
        let start = before.len().checked_sub(trailer.u32()? as usize).ok_or(DecodeError::Truncated)?;
        if checksum(&before[start..]) ^ owner != trailer.u32()? {
            return Err(DecodeError::BadChecksum);
        }
        let mut body = Cursor::new(&before[start..]);
        let (salt, pages, stride) = (body.u32()?, body.narrow::<u32>()?.into(), body.narrow::<u32>()?.into());
        let footer = Self { salt, pages, stride, fences: body.list(KeyEntry::decode)? };
        ensure(stride > 0 && footer.fences.len() as u64 == pages.div_ceil(stride), "the wrong number of fences")
            .map(|()| footer)
    }
}
