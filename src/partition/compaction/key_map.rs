//! Each key's latest offset, in fixed memory.

use crate::{
    format::record::Located,
    sys::{self, Host},
};
use siphasher::sip128::SipHasher13;

/// Keys are known by a 128-bit hash under a secret key, so that nobody can make one record pass for another's.
pub(super) struct KeyMap {
    hasher: SipHasher13,
    /// Open addressing, at most three quarters full.
    slots: Vec<Slot>,
    len: usize,
    max_slots: usize,
    hashes: Vec<Option<[u64; 2]>>,
    /// Whether some record that it was given has no key.
    pub has_keyless: bool,
}

#[derive(Clone, Copy, Default)]
struct Slot {
    hash: [u64; 2],
    /// One more than the offset, or zero if the slot is free.
    after: u64,
}

impl KeyMap {
    pub fn new(max_bytes: usize, host: &dyn Host) -> Self {
        let [first, second] = [(); 2].map(|()| u64::from(host.random()) << 32 | u64::from(host.random()));
        // Growing holds the table that is a quarter of the size too.
        let max_slots = (max_bytes / size_of::<Slot>() / 5 * 4).max(4);
        let slots = vec![
            Slot::default();
            std::iter::successors(Some(max_slots), |&slots| (slots > 4096).then_some(slots / 4))
                .last()
                .unwrap_or(4)
        ];
        Self {
            hasher: SipHasher13::new_with_keys(first, second),
            slots,
            len: 0,
            max_slots,
            hashes: Vec::new(),
            has_keyless: false,
        }
    }

    /// Adds records in order. Gives the offset of the first for which there is no room.
    pub fn insert_all(&mut self, records: &[Located], bytes: &[u8]) -> Option<u64> {
        self.hash_all(records, bytes);
        for (index, record) in records.iter().enumerate() {
            let Some(hash) = self.hash_at(index) else {
                self.has_keyless = true;
                continue;
            };
            let mut place = self.place_of(hash);
            if self.slots[place].after == 0 {
                if self.len >= self.slots.len() / 4 * 3 {
                    if self.slots.len() * 2 > self.max_slots {
                        return Some(record.offset);
                    }
                    self.grow();
                    place = self.place_of(hash);
                }
                self.len += 1;
            }
            self.slots[place] = Slot { hash, after: record.offset + 1 };
        }
        None
    }

    /// Each key's latest offset, in order. They take no more memory than growing the table did.
    pub fn survivors(&self) -> Vec<u64> {
        let mut offsets = Vec::with_capacity(self.len);
        offsets.extend(self.slots.iter().filter_map(|slot| slot.after.checked_sub(1)));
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
            self.hash_at(index).is_some_and(|hash| self.slots[self.place_of(hash)].after > record.offset + 1)
        }));
    }

    fn hash_all(&mut self, records: &[Located], bytes: &[u8]) {
        self.hashes.clear();
        self.hashes
            .extend(records.iter().map(|record| record.key(bytes).map(|key| self.hasher.hash(key).as_u64().into())));
    }

    /// It also fetches the slot of a later one, so that the cache misses of a large table overlap.
    #[inline]
    fn hash_at(&self, index: usize) -> Option<[u64; 2]> {
        if let Some(&Some(later)) = self.hashes.get(index + 12) {
            sys::prefetch(&self.slots[self.home_of(later)]);
        }
        self.hashes[index]
    }

    #[inline]
    fn home_of(&self, hash: [u64; 2]) -> usize {
        ((u128::from(hash[0]) * self.slots.len() as u128) >> 64) as usize
    }

    /// The slot that has this hash, or else the free one where it belongs.
    #[inline]
    fn place_of(&self, hash: [u64; 2]) -> usize {
        let mut place = self.home_of(hash);
        while self.slots[place].after != 0 && self.slots[place].hash != hash {
            place = if place + 1 == self.slots.len() { 0 } else { place + 1 };
        }
        place
    }

    fn grow(&mut self) {
        let larger = vec![Slot::default(); (self.slots.len() * 4).min(self.max_slots)];
        for slot in std::mem::replace(&mut self.slots, larger).into_iter().filter(|slot| slot.after != 0) {
            let place = self.place_of(slot.hash);
            self.slots[place] = slot;
        }
    }
}
