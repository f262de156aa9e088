//! Which slot of the file holds which part of the journal.

use super::JournalFile;
use crate::format::JournalPosition;
use std::{
    collections::{BTreeSet, VecDeque},
    ops::Range,
};

pub(super) struct Slots {
    /// The [number](crate::format::frame::Geometry::slot_number) of the first slot in use.
    first_number: u64,
    in_use: VecDeque<u16>,
    /// The lowest is taken first, so a journal that once grew large goes back to using few pages.
    free: BTreeSet<u16>,
    /// Free slots that are known to hold nothing but zeros, and the one that is being made so.
    zeroed: BTreeSet<u16>,
    lent: Option<u16>,
}

impl Slots {
    pub fn new(first_number: u64, in_use: Vec<u16>, total: u16) -> Self {
        let mut free: BTreeSet<_> = (0..total).collect();
        in_use.iter().for_each(|slot| _ = free.remove(slot));
        Self { first_number, in_use: in_use.into(), free, zeroed: BTreeSet::new(), lent: None }
    }

    #[inline]
    pub fn total(&self) -> u16 {
        (self.in_use.len() + self.free.len()) as u16 + u16::from(self.lent.is_some())
    }

    /// The number of the first slot for which there is no room.
    #[inline]
    pub fn limit(&self) -> u64 {
        self.first_number + (self.in_use.len() + self.free.len()) as u64
    }

    /// The slot that is being filled, then those that will be.
    pub fn current_and_next(&self) -> impl Iterator<Item = u16> {
        self.in_use.back().into_iter().chain(&self.free).copied()
    }

    pub fn add(&mut self, slots: Range<u16>) {
        self.free.extend(slots);
    }

    /// The lowest free slot from `from` on that may hold old frames.
    pub fn next_stale(&self, from: u16) -> Option<u16> {
        self.free.range(from..).copied().find(|slot| !self.zeroed.contains(slot))
    }

    /// Keeps a free slot from being used until it is given back.
    pub fn lend(&mut self, slot: u16) {
        self.lent = self.free.take(&slot);
    }

    pub fn give_back(&mut self, is_zeroed: bool) {
        self.zeroed.extend(self.lent.filter(|_| is_zeroed));
        self.free.extend(self.lent.take());
    }

    pub fn release_before(&mut self, number: u64) {
        while self.first_number < number
            && let Some(slot) = self.in_use.pop_front()
        {
            self.free.insert(slot);
            self.first_number += 1;
        }
    }

    /// Finds room for `len` bytes from `position`. Gives where they start in the file, and how many of them go there.
    #[inline]
    pub fn place(&mut self, file: &JournalFile, position: JournalPosition, len: usize) -> (u64, usize) {
        let geometry = file.geometry;
        let mut index = (geometry.slot_number(position) - self.first_number) as usize;
        let first = self.slot_at(index);
        let (mut last, mut room) = (first, geometry.left_in_slot(position));
        while room < len && self.slot_at(index + 1) == last + 1 {
            (index, last, room) = (index + 1, last + 1, room + geometry.slot_bytes as usize);
        }
        (file.start_of(first) + geometry.within_slot(position) as u64, len.min(room))
    }

    #[inline]
    fn slot_at(&mut self, index: usize) -> u16 {
        if index == self.in_use.len() {
            let slot = self.free.pop_first().expect("room is checked before a frame is made");
            self.zeroed.remove(&slot);
            self.in_use.push_back(slot);
        }
        self.in_use[index]
    }
}
