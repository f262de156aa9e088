//! Each key's latest offset, in fixed memory.

use crate::{
    format::record::Located,
    sys::{self, Host},
};
use polymur_hash::PolymurHash;

/// Keys are known by 96 bits of two universal hashes under secret keys. However keys are chosen, two of them are taken
/// for one with a chance of about 2⁻⁹⁶.
pub(super) struct KeyMap {
    hashers: [PolymurHash; 2],
    /// Open addressing, at most three quarters full.
    slots: Vec<Slot>,
    len: usize,
    max_slots: usize,
    /// That of the first record. Slots count from it.
    first_offset: Option<u64>,
    hashes: Vec<Option<Slot>>,
    /// Whether some record that it was given has no key.
    pub has_keyless: bool,
}

/// A key's hash, and then in 32 bits one more than its offset. A free slot is zero, so a new table needs no filling.
type Slot = u128;

#[inline]
fn after(slot: Slot) -> u32 {
    slot as u32
}

fn table(slots: usize) -> Vec<Slot> {
    let mut table = vec![0; slots];
    // Every record goes to a random place in it, and with small pages each would miss the TLB.
    sys::ask_for_huge_pages(&mut table);
    table
}

impl KeyMap {
    /// It starts with room for `expected` keys, if that is not much.
    pub fn new(max_bytes: usize, expected: u64, host: &dyn Host) -> Self {
        let seed = || (0..4).fold(0, |seed, _| seed << 32 | u128::from(host.random()));
        // Beside the table are the survivors' offsets, or while it grows, the one before.
        let max_slots = (max_bytes / (size_of::<Slot>() + size_of::<u64>() / 4 * 3)).max(4);
        let enough = (expected as usize / 2).clamp(1024, 1 << 16);
        let sizes = std::iter::successors(Some(max_slots), |&slots| (slots / 4 >= enough).then_some(slots / 4));
        Self {
            hashers: [seed(), seed()].map(PolymurHash::new),
            slots: table(sizes.last().unwrap_or(max_slots)),
            len: 0,
            max_slots,
            first_offset: None,
            hashes: Vec::new(),
            has_keyless: false,
        }
    }

    /// Adds records in order. Gives the offset of the first for which there is no room.
    pub fn insert_all(&mut self, records: &[Located], bytes: &[u8]) -> Option<u64> {
        let first_offset = *self.first_offset.get_or_insert(records.first()?.offset);
        self.hash_all(records, bytes);
        for (index, record) in records.iter().enumerate() {
            let Ok(count) = u32::try_from(record.offset - first_offset + 1) else { return Some(record.offset) };
            let Some(hash) = self.hash_at(index) else {
                self.has_keyless = true;
                continue;
            };
            let mut place = self.place_of(hash);
            self.len += usize::from(after(self.slots[place]) == 0);
            // Searches are short in a table that is mostly free, so it is filled further only at its largest.
            if self.len > self.slots.len() / 8 * 3 && self.slots.len() * 2 <= self.max_slots {
                self.grow();
                place = self.place_of(hash);
            } else if self.len > self.slots.len() / 4 * 3 {
                self.len -= 1;
                return Some(record.offset);
            }
            self.slots[place] = hash | u128::from(count);
        }
        None
    }

    /// Each key's latest offset, in order.
    pub fn survivors(&self) -> Vec<u64> {
        let mut offsets = Vec::with_capacity(self.len);
        offsets.extend(self.slots.iter().filter_map(|&slot| self.offset_in(slot)));
        offsets.sort_unstable();
        offsets
    }

    /// Says of each record whether the map has a later one with its key.
    pub fn find_superseded(&mut self, records: &[Located], bytes: &[u8], superseded: &mut Vec<bool>) {
        superseded.clear();
        if self.len == 0 {
            return superseded.resize(records.len(), false);
        }
        self.hash_all(records, bytes);
        superseded.extend(records.iter().enumerate().map(|(index, record)| {
            self.hash_at(index).and_then(|hash| self.offset_in(self.slots[self.place_of(hash)])) > Some(record.offset)
        }));
    }

    #[inline]
    fn offset_in(&self, slot: Slot) -> Option<u64> {
        Some(self.first_offset? + u64::from(after(slot).checked_sub(1)?))
    }

    fn hash_all(&mut self, records: &[Located], bytes: &[u8]) {
        let [first, second] = &self.hashers;
        let hash = |key| u128::from(first.hash(key) >> 16) << 80 | u128::from(second.hash(key) >> 16) << 32;
        self.hashes.clear();
        self.hashes.extend(records.iter().map(|record| record.key(bytes).map(hash)));
    }

    /// It also fetches the slot of a later one, so that the cache misses of a large table overlap.
    #[inline]
    fn hash_at(&self, index: usize) -> Option<Slot> {
        if let Some(&Some(later)) = self.hashes.get(index + 24) {
            sys::prefetch(&self.slots[self.home_of(later)]);
        }
        self.hashes[index]
    }

    #[inline]
    fn home_of(&self, hash: Slot) -> usize {
        (((hash >> 64) * self.slots.len() as u128) >> 64) as usize
    }

    /// The slot that has this hash, or else the free one where it belongs.
    #[inline]
    fn place_of(&self, hash: Slot) -> usize {
        let mut place = self.home_of(hash);
        while (after(self.slots[place]) != 0) & (self.slots[place] >> 32 != hash >> 32) {
            place = if place + 1 == self.slots.len() { 0 } else { place + 1 };
        }
        place
    }

    fn grow(&mut self) {
        let larger = table((self.slots.len() * 4).min(self.max_slots));
        for slot in std::mem::replace(&mut self.slots, larger).into_iter().filter(|&slot| after(slot) != 0) {
            let place = self.place_of(slot);
            self.slots[place] = slot;
        }
    }
}
