//! Keeping appends within the directory's cap and the disk's free space. A write is refused while there is still room
//! to store all that was taken before it, so a full disk seldom gets as far as a failed write.

use super::{Engine, Job, Patience, Write};
use crate::{
    Error, Result,
    partition::NEW_FILE_BYTES,
    sys::sync::{
        AtomicU64,
        Ordering::{Relaxed, SeqCst},
    },
};
use std::{task::Poll, time::Duration};

/// Left free on the disk, for checkpoints, directories, and writes that were let in at the same moment.
const MARGIN_BYTES: u64 = 256 << 10;
/// A write that needs more than this, or any write under a cap, holds its room from the check until it is ordered.
const HOLD_FROM_BYTES: u64 = 2 * NEW_FILE_BYTES;
/// How long a write waits for others to get their records into segments, where they can be dropped.
const CROWDED_WAIT: Duration = Duration::from_millis(1);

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
            self.0.held.fetch_sub(self.1, SeqCst);
        }
    }
}

impl Engine {
    #[inline]
    pub(super) fn hold_disk_room(&self, write: &Write) -> Result<Held<'_>> {
        let partitions: u64 = write.topics.iter().map(|topic| u64::from(topic.partition_count())).sum();
        let needed = write.entry.len() as u64 / 8 * 9 + partitions.min(write.entry.appends().into()) * NEW_FILE_BYTES;
        if needed < HOLD_FROM_BYTES && self.config.max_bytes.is_none() {
            if !self.fits(needed) {
                self.find_disk_room(needed, write.patience)?;
            }
            return Ok(Held(&self.quota, 0));
        }
        loop {
            // Holding comes before looking, or two writers could both count on the same room.
            self.quota.held.fetch_add(needed, SeqCst);
            let held = Held(&self.quota, needed);
            if self.fits(0) {
                return Ok(held);
            }
            drop(held);
            self.find_disk_room(needed, write.patience)?;
        }
    }

    #[inline]
    pub(super) fn disk_bytes_claimed(&self) -> u64 {
        // In the order that a claim moves, so that one which is moving is counted twice rather than missed.
        self.quota.held.load(SeqCst) + self.store.buffers.owed_disk_bytes() + self.store.footprint.bytes()
    }

    #[inline]
    fn fits(&self, needed: u64) -> bool {
        self.disk_bytes_claimed() + needed <= self.quota.allowed.load(Relaxed)
    }

    #[cold]
    fn find_disk_room(&self, needed: u64, patience: Patience) -> Result<()> {
        self.journal.lock().check_running()?;
        let (drops, deadline) = (self.config.drops_oldest(), self.host.now() + self.config.max_wait);
        // Each remedy is tried in turn. Other writers may take the room that one makes, so dropping is tried again.
        for attempt in 0.. {
            let has_tails = self.store.buffers.used() > 0;
            let is_crowded = || self.quota.held.load(SeqCst) > 0 || self.store.buffers.used() > 0;
            // Other threads move all of these, so each is read once.
            let (wanted, cap) = (self.disk_bytes_claimed() + needed, self.cap_on_partitions());
            let is_over_cap = wanted > cap;
            let fits = || wanted <= self.look_at_disk(cap);
            if fits() || patience == Patience::Wait && self.store.reclaim_until(deadline, fits) {
                return self.clear_full_disk(patience);
            } else if patience == Patience::Refuse && is_over_cap && (drops || has_tails) {
                self.alarm(Job::Checkpoint).ring();
                self.alarm(Job::Retain).ring();
                return Err(Error::NoRoom { setting: "max_bytes", waited: Duration::ZERO });
            } else if patience == Patience::Wait && has_tails && attempt % 2 == 0 && (attempt == 0 || drops) {
                // Tails are counted generously, and can be dropped only from segments.
                let _ = self.with_segment_writer(|writer| writer.write_largest_tails(&self.store, 0, || {}));
            } else if !(is_over_cap && drops && self.drop_oldest(needed).map_err(Error::for_bystander)?) {
                if self.disk_bytes_claimed() + needed <= self.cap_on_partitions() && is_over_cap {
                    continue;
                } else if is_over_cap && drops && (has_tails || is_crowded()) && self.host.now() < deadline {
                    self.block_on(self.host.now() + CROWDED_WAIT, |_| Poll::<()>::Pending);
                    continue;
                }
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

    /// Gives what partitions may take in all.
    fn look_at_disk(&self, cap: u64) -> u64 {
        let written = self.store.footprint.bytes();
        let on_disk = self.spare_disk_bytes().map_or(u64::MAX, |spare| written.saturating_add(spare));
        self.store.footprint.set_cap(cap);
        self.quota.allowed.store(on_disk.min(cap), Relaxed);
        on_disk.min(cap)
    }

    /// Makes the next append look at the disk.
    pub(super) fn forget_disk(&self) {
        self.quota.allowed.store(0, Relaxed);
    }
}
