//! The seam: files, clock, threads, locks and randomness. Nothing above this module reaches the system directly, so
//! the whole engine also runs on a simulated one.

mod alarm;
mod aligned;
mod bulk;
pub(crate) mod device;
mod disk;
mod host;
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
mod linux;
mod os;
mod read_only;
#[cfg(feature = "sim")]
pub(crate) mod simulated;
pub(crate) mod sync;
mod view;

pub(crate) use alarm::Alarm;
pub(crate) use aligned::{AlignedBuffer, BLOCK_BYTES};
pub(crate) use bulk::BulkSync;
pub(crate) use device::{DirectoryLock, FileMap, Mode};
pub(crate) use disk::{Disk, File, Volume, ignore_missing};
pub(crate) use host::{Host, Moment, Thread, current_thread_waker, process_name, spawn, yield_now};

use std::{io, sync::Arc};

/// Whether a file that was opened only for reading can be synced.
pub(crate) const READERS_CAN_SYNC: bool = cfg!(unix);

/// `ENFILE` and `EMFILE`, for which the standard library has no kind.
pub(crate) fn is_out_of_descriptors(error: &io::Error) -> bool {
    cfg!(unix) && matches!(error.raw_os_error(), Some(23 | 24))
}

/// A hint that the memory at `_address`, which need not be valid, will soon be written.
#[inline(always)]
pub(crate) fn prefetch<T>(_address: *const T) {
    #[cfg(target_os = "linux")]
    linux::prefetch(_address.cast());
}

/// A hint that `_memory`, which has not been touched yet, is better kept on few large pages.
pub(crate) fn ask_for_huge_pages<T>(_memory: &mut [T]) {
    #[cfg(target_os = "linux")]
    linux::ask_for_huge_pages(_memory);
}

/// Fetches into the cache what will be written a little after the `len` bytes at `written`. Otherwise the next lock
/// operation waits for each of those stores to miss.
#[inline(always)]
pub(crate) fn prefetch_after(written: *const u8, len: usize) {
    const DISTANCE: usize = 1024;
    prefetch(written.wrapping_add(DISTANCE));
    prefetch(written.wrapping_add(DISTANCE + 64));
    if len > 128 {
        prefetch(written.wrapping_add(DISTANCE + 128));
    }
}

/// Everything that a log needs from outside.
#[derive(Clone)]
pub(crate) struct System {
    pub disk: Disk,
    pub host: Arc<dyn Host>,
}

impl System {
    pub fn real() -> Self {
        Self { disk: Disk::new(Arc::new(os::OsDevice)), host: Arc::new(host::OsHost::new()) }
    }
}
