//! The disk space that partitions take, and will take once their tails are written. It is counted rather than
//! measured, and errs on the high side.

use crate::{
    format::checkpoint::Segment,
    sys::{
        BLOCK_BYTES,
        sync::{AtomicU64, Ordering::Relaxed},
    },
};

/// A partition's directory, and its share of its topic's.
pub(super) const DIRECTORY_BYTES: u64 = 2 * BLOCK_BYTES as u64;
/// The most that starting a file costs beyond its records: those directories, and a block each of segment and index.
pub(crate) const NEW_FILE_BYTES: u64 = DIRECTORY_BYTES + 2 * BLOCK_BYTES as u64;

pub(crate) struct Footprint {
    bytes: AtomicU64,
    cap: AtomicU64,
}

impl Default for Footprint {
    fn default() -> Self {
        Self { bytes: AtomicU64::new(0), cap: AtomicU64::new(u64::MAX) }
    }
}

impl Footprint {
    #[inline]
    pub fn bytes(&self) -> u64 {
        self.bytes.load(Relaxed)
    }

    pub fn add(&self, bytes: u64) {
        self.bytes.fetch_add(bytes, Relaxed);
    }

    pub fn subtract(&self, bytes: u64) {
        self.bytes.fetch_sub(bytes, Relaxed);
    }

    pub fn set_cap(&self, bytes: u64) {
        self.cap.store(bytes, Relaxed);
    }

    /// A key index's room is counted only once its records are in segments, so that can take the count past the cap.
    pub(super) fn is_over_cap(&self) -> bool {
        self.bytes() > self.cap.load(Relaxed)
    }
}

pub(super) fn of_segment(segment: &Segment) -> u64 {
    const NAMES_BYTES: u64 = 128;
    let blocks = |bytes: u64| bytes.div_ceil(BLOCK_BYTES as u64).min(1 << 32) * BLOCK_BYTES as u64;
    blocks(segment.end.position) + blocks(segment.index_bytes) + NAMES_BYTES
}
