//! When there is room for a write, and what is done to keep it so: growing the journal, checkpointing to free it, and
//! writing tails out.

use super::{Engine, Job, State};
use crate::{
    Durability, Error, Result,
    format::JournalPosition,
    journal::{Order, Reserve, Usage},
    sys::{Moment, sync::Ordering::Relaxed},
};
use std::time::Duration;

/// A checkpoint is worth its syncs after this much of the journal, and more for each file that it must write. A short
/// journal stays in few pages, and recovers fast.
const CHECKPOINT_AFTER_BYTES: u64 = 6 << 20;
const BYTES_PER_PARTITION: u64 = 128 << 10;
/// The most that the journal grows by at a time, so that a waiting writer soon gets some of it.
const GROWTH_STEP_BYTES: u64 = 4 << 20;
/// With `Synced`, the journal stops growing at this many times what is worth a checkpoint. A longer one would not make
/// the disk faster, only recovery slower. It does grow on if a checkpoint takes longer than [`SLOW_CHECKPOINT`].
const CHECKPOINTS_OF_ROOM: u64 = 3;
const SLOW_CHECKPOINT: Duration = Duration::from_millis(150);
/// This much may always wait for the next sync.
const MIN_FRAME_BYTES: usize = 1 << 20;
/// How soon background work that failed is tried again.
pub(super) const RETRY_AFTER: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(super) struct Space {
    /// The journal's use is looked at again when it gets here.
    review_at: JournalPosition,
    /// Where the latest checkpoint was begun.
    pub cut_at: JournalPosition,
    /// When the checkpoint that is under way was begun.
    pub checkpoint_began: Option<Moment>,
    /// The free space in the journal that a waiting write needs.
    wanted_bytes: u64,
    buffers_are_wanted: bool,
    /// Why tails cannot be written out or checkpointed, until a checkpoint succeeds.
    obstacle: Option<Error>,
}

impl Space {
    pub fn obstacle(&self) -> Option<Error> {
        self.obstacle.clone()
    }

    /// Notes a checkpoint at `position`, so that the next entry starts the clock for another.
    pub fn cut(&mut self, position: JournalPosition) {
        (self.cut_at, self.review_at) = (position, position);
    }
}

impl Engine {
    /// The setting that leaves no room for an entry, if one does.
    #[inline]
    pub(super) fn shortage(
        &self,
        order: &Order<State>,
        bytes: usize,
        reserve: Reserve,
    ) -> Result<Option<&'static str>> {
        if reserve == Reserve::Keep {
            if let Some(full @ Error::DiskFull { .. }) = &order.state.space.obstacle {
                return Err(full.clone());
            } else if self.buffers_are_short(order, bytes) {
                return Ok(Some("buffer_bytes"));
            }
        }
        Ok((!order.writer.has_room(bytes, reserve)).then_some("journal_bytes"))
    }

    #[inline]
    fn buffers_are_short(&self, order: &Order<State>, bytes: usize) -> bool {
        let (unwritten, budget) = (order.writer.unwritten_bytes(), self.config.buffer_bytes);
        self.store.buffers.used() + unwritten + bytes > budget || self.frames_are_full(order, bytes)
    }

    /// Frames get a small share, because they are held twice over, in buffers that grow by doubling.
    #[inline]
    fn frames_are_full(&self, order: &Order<State>, bytes: usize) -> bool {
        let unwritten = order.writer.unwritten_bytes();
        unwritten > MIN_FRAME_BYTES && unwritten + bytes > self.config.buffer_bytes / 10
    }

    /// Sets the background to work for a write that is waiting.
    pub(super) fn make_room(&self, order: &mut Order<State>, bytes: usize, reserve: Reserve) {
        // A retry is arranged. Each failure wakes the waiter, so asking again from here would be a busy loop.
        if order.state.space.obstacle.is_some() {
            return self.journal.hurry(order);
        }
        if self.frames_are_full(order, bytes) {
            self.journal.hurry(order);
        } else if self.buffers_are_short(order, bytes) {
            order.state.space.buffers_are_wanted = true;
            self.journal.hurry(order);
            self.alarm(Job::WriteOut).ring();
        }
        if !order.writer.has_room(bytes, reserve) {
            let (usage, space) = (order.writer.usage(), &mut order.state.space);
            space.wanted_bytes = space.wanted_bytes.max(bytes as u64 + bytes as u64 / 64 + 2 * usage.slot_bytes);
            self.alarm(Job::Grow).ring();
            if !usage.can_grow {
                self.alarm(Job::Checkpoint).ring();
            }
        }
    }

    /// Called after each entry.
    #[inline]
    pub(super) fn review_space(&self, order: &mut Order<State>) {
        if order.writer.end() >= order.state.space.review_at {
            self.review_space_now(order);
        }
    }

    #[cold]
    pub(super) fn review_space_now(&self, order: &mut Order<State>) {
        let (usage, space) = (order.writer.usage(), &mut order.state.space);
        space.review_at = JournalPosition(usage.end.0 + usage.slot_bytes / 2);
        if growth_wanted(usage, 0) > 0 || order.writer.wants_paging() {
            self.alarm(Job::Grow).ring();
        }
        if usage.end.0 - space.cut_at.0 >= self.checkpoint_after_bytes() {
            self.alarm(Job::Checkpoint).ring();
        } else {
            self.alarm(Job::Checkpoint).set(self.host.now() + self.config.checkpoint_interval);
        }
    }

    fn checkpoint_after_bytes(&self) -> u64 {
        let cost = self.store.partitions_with_tails() as u64 * BYTES_PER_PARTITION
            + 16 * self.quota.checkpoint_bytes.load(Relaxed);
        (CHECKPOINT_AFTER_BYTES + cost).min(self.config.journal_bytes as u64 / 2)
    }

    pub(super) fn grow_step(&self) -> Result<()> {
        let mut order = self.journal.lock();
        order.check_running()?;
        let (usage, wanted) = (order.writer.usage(), std::mem::take(&mut order.state.space.wanted_bytes));
        let slow_from = order.state.space.checkpoint_began.map(|began| began + SLOW_CHECKPOINT);
        drop(order);
        let bytes = growth_wanted(usage, wanted).min(GROWTH_STEP_BYTES);
        let is_long_enough = self.config.durability == Durability::Synced
            && usage.file_bytes >= CHECKPOINTS_OF_ROOM * self.checkpoint_after_bytes().max(wanted);
        if bytes > 0 && is_long_enough && slow_from.is_none_or(|slow_from| self.host.now() < slow_from) {
            self.alarm(Job::Checkpoint).ring();
            self.alarm(Job::Grow).set(slow_from.unwrap_or(self.host.now() + SLOW_CHECKPOINT));
            return Ok(());
        }
        // It leaves the tails their room, and takes no more than a quarter of a small disk unless a write needs that.
        let spare = self
            .spare_disk_bytes()
            .map_or(u64::MAX, |spare| spare.saturating_sub(self.store.buffers.owed_disk_bytes()));
        let bytes_fit =
            bytes + usage.slot_bytes <= spare && (wanted > usage.file_bytes / 2 || usage.file_bytes < spare / 3);
        if bytes > 0 && !bytes_fit {
            self.alarm(Job::Checkpoint).ring();
        } else if bytes > 0 {
            self.forget_disk();
            // If the journal cannot grow, a checkpoint is the other way to make room in it.
            self.journal.grow(bytes.div_ceil(usage.slot_bytes) as u16).inspect_err(|error| self.obstructed(error))?;
            self.alarm(Job::Grow).ring();
        }
        self.journal.page_ahead();
        Ok(())
    }

    pub(super) fn write_out_step(&self) -> Result<()> {
        let mut order = self.journal.lock();
        order.check_running()?;
        let is_wanted = std::mem::take(&mut order.state.space.buffers_are_wanted);
        drop(order);

        let (store, freed) = (&self.store, || self.journal.lock().wake_room_queue());
        self.with_segment_writer(|writer| {
            if writer.write_large_tail(store)? {
                self.alarm(Job::WriteOut).ring();
            } else if is_wanted || store.buffers.is_short() {
                // The largest write is half the budget, so this leaves room for any.
                writer.write_largest_tails(store, store.buffers.budget / 8 * if is_wanted { 3 } else { 4 }, freed)?;
            }
            Ok(())
        })?;
        freed();
        Ok(())
    }

    /// Notes that background work failed in a way that may pass, such as a full disk. A checkpoint does all that
    /// work, so trying one is how it is retried.
    pub(super) fn obstructed(&self, cause: &Error) {
        tracing::warn!(%cause, "background work failed, and will be tried again");
        self.note_background_failure();
        let mut order = self.journal.lock();
        order.state.space.obstacle = Some(cause.clone());
        order.wake_room_queue();
        self.forget_disk();
        self.alarm(Job::Checkpoint).set(self.host.now() + RETRY_AFTER);
    }

    pub(super) fn clear_obstacle(&self) {
        let mut order = self.journal.lock();
        (order.state.space.obstacle, order.state.space.checkpoint_began) = (None, None);
        order.wake_room_queue();
    }
}

/// The journal grows ahead of the writer, keeping a share of itself free.
fn growth_wanted(usage: Usage, wanted_bytes: u64) -> u64 {
    let headroom = (usage.file_bytes / 4).max(usage.slot_bytes * 3 / 2);
    if !usage.can_grow || usage.free_bytes >= headroom.max(wanted_bytes) {
        return 0;
    }
    (2 * headroom).max(wanted_bytes) - usage.free_bytes
}
