//! The memory that tails take, and a pool so that busy ones reuse it.

use crate::{
    format::batch,
    sys::{
        Alarm,
        sync::{AtomicUsize, Mutex, Ordering::Relaxed},
    },
};

/// A stored batch is at most this large, unless one record is larger.
pub(super) const BATCH_BYTES: usize = 64 << 10;
/// The capacity of a pooled buffer: room for a whole batch's records.
pub(super) const POOLED_BYTES: usize = BATCH_BYTES - batch::HEADER_BYTES;

pub(crate) struct Buffers {
    pub budget: usize,
    used: AtomicUsize,
    /// How many batches may each start a file when they are written out.
    new_files: AtomicUsize,
    pool: Mutex<Vec<Vec<u8>>>,
    /// Rung when some tail should be written out.
    pub alarm: Alarm,
}

impl Buffers {
    pub fn new(budget: usize) -> Self {
        Self {
            budget,
            used: AtomicUsize::new(0),
            new_files: AtomicUsize::new(0),
            pool: Mutex::default(),
            alarm: Alarm::default(),
        }
    }

    #[inline]
    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    /// The most disk space that writing out the tails would take.
    #[inline]
    pub fn owed_disk_bytes(&self) -> u64 {
        self.used() as u64 / 8 * 9 + self.new_files.load(Relaxed) as u64 * super::NEW_FILE_BYTES
    }

    pub(super) fn expect_file(&self) {
        self.new_files.fetch_add(1, Relaxed);
    }

    pub(super) fn cancel_files(&self, count: usize) {
        self.new_files.fetch_sub(count, Relaxed);
    }

    /// Whether tails should be written out even though they are small.
    pub fn is_short(&self) -> bool {
        self.used() > self.budget / 8 * 5
    }

    pub(super) fn charge(&self, bytes: usize) {
        self.used.fetch_add(bytes, Relaxed);
        if self.is_short() {
            self.alarm.ring();
        }
    }

    pub(super) fn refund(&self, bytes: usize) {
        self.used.fetch_sub(bytes, Relaxed);
    }

    pub(super) fn take(&self) -> Vec<u8> {
        self.pool.lock().pop().unwrap_or_else(|| Vec::with_capacity(POOLED_BYTES))
    }

    pub(super) fn give_back(&self, mut buffer: Vec<u8>) {
        if buffer.capacity() == POOLED_BYTES {
            let mut pool = self.pool.lock();
            // What is freed stays with the allocator of the thread that made it, out of reach of other writers.
            if pool.len() * POOLED_BYTES < self.budget.saturating_sub(self.used()) {
                buffer.clear();
                pool.push(buffer);
            }
        }
    }

    pub fn empty_pool(&self) {
        *self.pool.lock() = Vec::new();
    }
}
