//! A growable buffer that direct I/O accepts.

use std::ops::{Deref, DerefMut};

/// The unit that disks write, and the alignment that direct I/O needs.
pub(crate) const BLOCK_BYTES: usize = 4096;

/// Bytes whose address is a multiple of [`BLOCK_BYTES`].
#[derive(Default)]
pub(crate) struct AlignedBuffer {
    /// Padding, then the content. It never reallocates by itself, which would lose the alignment.
    bytes: Vec<u8>,
    padding: usize,
}

impl AlignedBuffer {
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
            *self = Self::default();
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
        let mut bytes: Vec<u8> = Vec::with_capacity((self.len() + more).max(2 * self.len()) + 3 * BLOCK_BYTES);
        let padding = bytes.as_ptr().addr().wrapping_neg() % BLOCK_BYTES;
        bytes.resize(padding, 0);
        bytes.extend_from_slice(self);
        *self = Self { bytes, padding };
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
