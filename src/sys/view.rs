//! Reading a file through a memory map, once it is read often enough to repay making one.

use super::device::{DeviceFile, FileView};
use parking_lot::RwLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// A larger read gains nothing from a map, and loses the kernel's read-ahead.
const MAX_READ_BYTES: usize = 16 << 10;
/// Making a map and its first page faults cost about as much as this many read calls.
const MISSES_PER_MAP: u32 = 64;

#[derive(Default)]
pub(super) struct LazyView {
    view: RwLock<Option<Box<dyn FileView>>>,
    /// The reads that there was no map for, or that lay beyond it because the file has grown.
    misses: AtomicU32,
}

impl LazyView {
    /// Fills `buffer`, or gives `false` if the caller must make a read call.
    #[inline]
    pub fn read(&self, file: &dyn DeviceFile, buffer: &mut [u8], position: u64) -> bool {
        if buffer.len() > MAX_READ_BYTES {
            return false;
        }
        let is_read = self.view.read().as_ref().is_some_and(|view| view.read(buffer, position));
        if !is_read {
            self.note_miss(file);
        }
        is_read
    }

    /// A new map starts with no pages, so a file that keeps growing is mapped again ever more seldom.
    fn note_miss(&self, file: &dyn DeviceFile) {
        let misses = self.misses.fetch_add(1, Relaxed);
        if misses >= MISSES_PER_MAP && misses.is_power_of_two() {
            let _older = std::mem::replace(&mut *self.view.write(), file.view());
        }
    }
}
