//! Keeping appends within the directory's cap and the disk's free space. A write is refused while there is still room
//! to store all that was taken before it, so a full disk seldom gets as far as a failed write.

use super::{Engine, Job, Patience, Write};
use crate::{
    Error, Result,
    partition::NEW_FILE_BYTES,
    sys::sync::{AtomicU64, Ordering::Relaxed},
};
use std::time::Duration;

/// Left free on the disk, for checkpoints, directories, and writes that were let in at the same moment.
const MARGIN_BYTES: u64 = 256 << 10;
/// A write that needs more than this holds its room from the check until it is ordered.
const HOLD_FROM_BYTES: u64 = 2 * NEW_FILE_BYTES;

#[derive(Default)]
pub(super) struct Quota {
    /// What partitions may take in all, as of the last look at the disk.
    allowed: AtomicU64,
    held: AtomicU64,
    pub checkpoint_bytes: AtomicU64,
}

impl Quota {
    pub fn new(checkpoint_bytes: usize) -> Self {
        Self { checkpoint_bytes: AtomicU64::new(checkpoint_bytes as u64), ..Self::default() }
    }
}

pub(super) struct Held<'a>(&'a Quota, u64);

impl Drop for Held<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.1 > 0 {
            self.0.held.fetch_sub(self.1, Relaxed);
        }
    }
}

impl Engine {
    #[inline]
    pub(super) fn hold_disk_room(&self, write: &Write) -> Result<Held<'_>> {
        let partitions: u64 = write.topics.iter().map(|topic| u64::from(topic.partition_count())).sum();
        let needed = write.entry.len() as u64 / 8 * 9 + partitions.min(write.entry.appends().into()) * NEW_FILE_BYTES;
        if !self.fits(needed) {
            self.find_disk_room(needed, write.patience)?;
        }
        if needed < HOLD_FROM_BYTES {
            return Ok(Held(&self.quota, 0));
        }
        self.quota.held.fetch_add(needed, Relaxed);
        Ok(Held(&self.quota, needed))
    }

    #[inline]
    pub(super) fn disk_bytes_claimed(&self) -> u64 {
        self.store.footprint.bytes() + self.store.buffers.owed_disk_bytes() + self.quota.held.load(Relaxed)
    }

    #[inline]
    fn fits(&self, needed: u64) -> bool {
        self.disk_bytes_claimed() + needed <= self.quota.allowed.load(Relaxed)
    }

    #[cold]
    fn find_disk_room(&self, needed: u64, patience: Patience) -> Result<()> {
        self.journal.lock().check_running()?;
        let drops = self.config.drops_oldest();
        // Each remedy is tried in turn. Other writers may take the room that one makes, so dropping is tried again.
        for attempt in 0.. {
            let has_tails = self.store.buffers.used() > 0;
            let is_over_cap = self.disk_bytes_claimed() + needed > self.cap_on_partitions();
            // Not read back from the quota, which another thread may have told to forget it already.
            let allowed = self.look_at_disk();
            if self.disk_bytes_claimed() + needed <= allowed {
                return self.clear_full_disk(patience);
            } else if patience == Patience::Refuse && is_over_cap && (drops || has_tails) {
                self.alarm(Job::Checkpoint).ring();
                self.alarm(Job::Retain).ring();
                return Err(Error::NoRoom { setting: "max_bytes", waited: Duration::ZERO });
            } else if patience == Patience::Wait && has_tails && attempt % 2 == 0 && (attempt == 0 || drops) {
                // Tails are counted generously, and can be dropped only from segments.
                let _ = self.with_segment_writer(|writer| writer.write_largest_tails(&self.store, 0, || {}));
            } else if !(is_over_cap && drops && self.drop_oldest(needed).map_err(Error::for_bystander)?) {
                let limit = self.config.max_bytes.filter(|_| is_over_cap);
                return Err(limit.map_or_else(
                    || Error::DiskFull { path: self.path.clone() },
                    |(max_bytes, _)| Error::LogFull { max_bytes },
                ));
            }
        }
        Ok(())
    }

    /// If a write did fail for want of room, appends resume once a checkpoint has made up for it.
    fn clear_full_disk(&self, patience: Patience) -> Result<()> {
        let obstacle = self.journal.lock().state.space.obstacle();
        match obstacle {
            Some(full @ Error::DiskFull { .. }) if patience == Patience::Refuse || self.checkpoint().is_err() => {
                self.forget_disk();
                Err(full)
            }
            _ => Ok(()),
        }
    }

    /// What the directory's cap leaves for partitions.
    pub(super) fn cap_on_partitions(&self) -> u64 {
        let Some((max_bytes, _)) = self.config.max_bytes else { return u64::MAX };
        let for_files = self.config.journal_bytes as u64 + 3 * self.quota.checkpoint_bytes.load(Relaxed) + MARGIN_BYTES;
        // Compaction needs room for a segment, and as much again may be waiting for a checkpoint.
        max_bytes.saturating_sub(for_files + self.config.preallocation_bytes() + 2 * self.config.max_segment_bytes())
    }

    /// The free space that is not spoken for, if the system can tell.
    pub(super) fn spare_disk_bytes(&self) -> Option<u64> {
        let free = self.store.free_disk_bytes()?;
        Some(free.saturating_sub(MARGIN_BYTES + self.quota.checkpoint_bytes.load(Relaxed)))
    }

    /// Called after segments have changed. The disk is looked at again, since others use it too.
    pub(super) fn note_disk_use(&self) {
        self.forget_disk();
        if self.disk_bytes_claimed() > self.cap_on_partitions() / 16 * 15 && self.config.drops_oldest() {
            self.alarm(Job::Retain).ring();
        }
    }

    fn look_at_disk(&self) -> u64 {
        let written = self.store.footprint.bytes();
        let on_disk = self.spare_disk_bytes().map_or(u64::MAX, |spare| written.saturating_add(spare));
        let allowed = on_disk.min(self.cap_on_partitions());
        self.quota.allowed.store(allowed, Relaxed);
        allowed
    }

    /// Makes the next append look at the disk.
    pub(super) fn forget_disk(&self) {
        self.quota.allowed.store(0, Relaxed);
    }
}
