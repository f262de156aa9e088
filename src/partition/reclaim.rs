//! Frees the space of large files beside the work that removes them. A file system takes a tenth of a second over a
//! full segment, and tails could not be written out meanwhile.

use super::{Store, backlog::Backlog};
use crate::{
    Result,
    sys::{self, Mode, Moment, Thread, sync::Mutex},
};
use std::{collections::VecDeque, path::Path, time::Duration};

/// Smaller files are not worth a thread.
const LARGE_FILE_BYTES: u64 = 1 << 20;
/// Each has a thread and a descriptor.
const MAX_FILES: usize = 3;
const LOOK_EVERY: Duration = Duration::from_millis(2);

pub(super) struct Reclaimer {
    /// Under a cap, the space must be free by the time that it is counted as free.
    may_defer: bool,
    freeing: Mutex<VecDeque<Thread>>,
    pub backlog: Backlog,
}

impl Reclaimer {
    pub fn new(may_defer: bool) -> Self {
        Self { may_defer, freeing: Mutex::default(), backlog: Backlog::default() }
    }

    /// Whether removing this much is left to another thread.
    pub fn defers(&self, bytes: u64) -> bool {
        self.may_defer && bytes >= LARGE_FILE_BYTES
    }

    /// With the one that waits for its turn, and the two that removing a topic's directory takes.
    pub fn descriptors(&self) -> usize {
        if self.may_defer { MAX_FILES + 3 } else { 0 }
    }
}

impl Store {
    /// Has `unlink` take the name away from the file of `bytes` at `path`. Its space is freed a moment later.
    pub(super) fn reclaim<T>(&self, path: &Path, bytes: u64, unlink: impl FnOnce() -> Result<T>) -> Result<T> {
        // A file's space is freed by whoever closes it last.
        let last_handle =
            self.reclaimer.defers(bytes).then(|| self.disk.open(path.to_owned(), Mode::Read).ok()).flatten();
        let unlinked = unlink();
        if let Some(file) = last_handle {
            let mut freeing = self.reclaimer.freeing.lock();
            let excess = freeing.len().saturating_sub(MAX_FILES - 1);
            freeing.drain(..excess).for_each(Thread::join);
            freeing.extend(sys::spawn("skidway-free", || drop(file)));
        }
        unlinked
    }

    /// Blocks until the space of removed files is free.
    pub fn finish_reclaiming(&self) {
        self.finish_freeing();
        self.reclaimer.backlog.finish();
    }

    /// Blocks while removals go on, until `has_room` or `deadline`. Gives whether there is room.
    pub fn reclaim_until(&self, deadline: Moment, has_room: impl Fn() -> bool) -> bool {
        self.finish_freeing();
        while self.reclaimer.backlog.is_running() && !has_room() && self.now() < deadline {
            self.host.park(self.now() + LOOK_EVERY);
        }
        has_room()
    }

    fn finish_freeing(&self) {
        self.reclaimer.freeing.lock().drain(..).for_each(Thread::join);
    }
}
