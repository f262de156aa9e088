//! A growable buffer that direct I/O accepts.

use std::ops::{Deref, DerefMut};

/// The unit that disks write, and the alignment that direct I/O needs.
pub(crate) const BLOCK_BYTES: usize = 4096;

/// A buffer of this size goes on huge pages. Direct I/O hands the device one piece for each page that is not next to
/// the one before, and a virtual disk spends much of a large write's time on those.
const HUGE_FROM_BYTES: usize = 16 << 10;
const HUGE_PAGE_BYTES: usize = 2 << 20;

/// Bytes whose address is a multiple of [`BLOCK_BYTES`].
#[derive(Default)]
pub(crate) struct AlignedBuffer {
    /// Padding, then the content. It never reallocates by itself, which would lose the alignment.
    bytes: Vec<u8>,
    padding: usize,
    likes_huge_pages: bool,
}

impl AlignedBuffer {
    /// An empty buffer that will be written to a real device many times.
    pub fn for_direct_writes() -> Self {
        Self { likes_huge_pages: true, ..Self::default() }
    }

    #[cfg(target_os = "linux")]
    pub fn zeroed(len: usize) -> Self {
        let mut buffer = Self::default();
        buffer.extend_zeroed(len);
        buffer
    }

    #[inline]
    pub fn extend(&mut self, bytes: &[u8]) {
        self.reserve(bytes.len());
        self.bytes.extend_from_slice(bytes);
    }

    #[inline]
    pub fn extend_zeroed(&mut self, len: usize) {
        self.reserve(len);
        self.bytes.resize(self.bytes.len() + len, 0);
    }

    /// Adds fewer than 8 zeros, without the cost of a call to fill them.
    #[inline]
    pub fn pad(&mut self, len: usize) {
        self.extend(&[0; 8]);
        self.bytes.truncate(self.bytes.len() - 8 + len);
    }

    /// Empties the buffer, and frees it if it has grown past `keep_bytes`.
    #[inline]
    pub fn clear(&mut self, keep_bytes: usize) {
        if self.bytes.capacity() > keep_bytes {
            (self.bytes, self.padding) = (Vec::new(), 0);
        }
        self.bytes.truncate(self.padding);
    }

    #[inline]
    fn reserve(&mut self, more: usize) {
        if self.bytes.capacity() - self.bytes.len() < more {
            self.grow(more);
        }
    }

    #[cold]
    fn grow(&mut self, more: usize) {
        let wanted = (self.len() + more).max(2 * self.len());
        let is_huge = cfg!(target_os = "linux") && self.likes_huge_pages && wanted >= HUGE_FROM_BYTES;
        let alignment = if is_huge { HUGE_PAGE_BYTES } else { BLOCK_BYTES };
        let len = (wanted + 2 * BLOCK_BYTES).next_multiple_of(alignment);
        // Zeroed memory is not touched until it is used, so the padding costs nothing.
        let mut bytes = vec![0_u8; len + alignment];
        let padding = bytes.as_ptr().addr().wrapping_neg() % alignment;
        if is_huge {
            super::ask_for_huge_pages(&mut bytes[padding..padding + len]);
        }
        bytes.truncate(padding);
        bytes.extend_from_slice(self);
        (self.bytes, self.padding) = (bytes, padding);
    }
}

impl Deref for AlignedBuffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.bytes[self.padding..]
    }
}

impl DerefMut for AlignedBuffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.bytes[self.padding..]
    }
}
