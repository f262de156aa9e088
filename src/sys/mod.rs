//! The seam: files, clock, threads, locks and randomness. Nothing above this module reaches the system directly, so
//! the whole engine also runs on a simulated one.

mod alarm;
mod aligned;
pub(crate) mod device;
mod disk;
mod host;
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
mod linux;
mod os;
#[cfg(feature = "sim")]
pub(crate) mod simulated;
pub(crate) mod sync;

pub(crate) use alarm::Alarm;
pub(crate) use aligned::{AlignedBuffer, BLOCK_BYTES};
pub(crate) use device::{DirectoryLock, FileMap, Mode};
pub(crate) use disk::{Disk, File, Volume, ignore_missing};
pub(crate) use host::{Host, Moment, Thread, current_thread_waker, process_name, spawn, yield_now};

use std::sync::Arc;

/// A hint that more will be appended after `written`.
#[inline(always)]
pub(crate) fn prefetch_after(_written: &[u8]) {
    #[cfg(target_os = "linux")]
    linux::prefetch(_written.as_ptr(), _written.len());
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
