//! Which of a lane's records may run next, and how far all have finished.

use super::{Order, window::Place};
use crate::{format::Map, sys::Moment};
use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, BinaryHeap, VecDeque},
    hash::BuildHasher,
};

#[derive(Default)]
pub(super) struct Schedule {
    /// All before this place have finished.
    pub finished: Place,
    end: Place,
    /// The earliest goes first, so that there is soon more to commit.
    ready: BinaryHeap<Reverse<Place>>,
    /// Those that would be ready but for a backoff.
    waiting: BTreeSet<(Moment, Place)>,
    /// The backoffs of those whose turn has not come.
    held: BTreeMap<Place, Moment>,
    /// Without these, each record follows the one before.
    keys: Option<Keys>,
}

#[derive(Default)]
struct Keys {
    /// One for each record from the first that has not finished.
    slots: VecDeque<Slot>,
    /// By hash, the last unfinished record of each key. Keys that collide merely wait for each other.
    last: Map<u64, Place>,
}

struct Slot {
    key: Option<u64>,
    next_of_key: Option<Place>,
    is_finished: bool,
}

impl Schedule {
    pub fn new(order: Order) -> Self {
        Self { keys: (order == Order::Key).then(Keys::default), ..Self::default() }
    }

    /// Keeps a record that is yet to be added from running before `moment`.
    pub fn hold(&mut self, place: Place, moment: Moment) {
        self.held.insert(place, moment);
    }

    /// Adds records, given their keys.
    pub fn extend<'a>(&mut self, keys: impl ExactSizeIterator<Item = Option<&'a [u8]>>) {
        let first = self.end;
        self.end += keys.len() as u64;
        let unblocked = match &mut self.keys {
            None => Vec::from_iter((self.finished == first).then_some(first)),
            Some(known) => {
                let places = (first..).zip(keys);
                places.filter(|&(place, key)| known.add(self.finished, place, key)).map(|(place, _)| place).collect()
            }
        };
        unblocked.into_iter().for_each(|place| self.unblock(place));
    }

    #[inline]
    fn unblock(&mut self, place: Place) {
        match if self.held.is_empty() { None } else { self.held.remove(&place) } {
            Some(moment) => self.put_off(place, moment),
            None => self.ready.push(Reverse(place)),
        }
    }

    #[inline]
    pub fn next(&self) -> Option<Place> {
        self.ready.peek().map(|next| next.0)
    }

    #[inline]
    pub fn start_next(&mut self) {
        self.ready.pop();
    }

    #[inline]
    pub fn finish(&mut self, place: Place) {
        let successor = match &mut self.keys {
            None => {
                self.finished = place + 1;
                (self.finished < self.end).then_some(self.finished)
            }
            Some(keys) => keys.finish(&mut self.finished, place),
        };
        if let Some(successor) = successor {
            self.unblock(successor);
        }
    }

    pub fn put_off(&mut self, place: Place, until: Moment) {
        self.waiting.insert((until, place));
    }

    /// Readies those whose backoff is over. Gives when the next is.
    pub fn wake(&mut self, now: Moment) -> Option<Moment> {
        while self.waiting.first()?.0 <= now {
            self.ready.extend(self.waiting.pop_first().map(|(_, place)| Reverse(place)));
        }
        self.waiting.first().map(|&(moment, _)| moment)
    }

    pub fn first_waiting(&self) -> Option<Place> {
        self.waiting.iter().map(|&(_, place)| place).min()
    }
}

impl Keys {
    /// Gives whether the record has no other to wait for.
    fn add(&mut self, finished: Place, place: Place, key: Option<&[u8]>) -> bool {
        let key = key.map(|key| self.last.hasher().hash_one(key));
        self.slots.push_back(Slot { key, next_of_key: None, is_finished: false });
        let Some(before) = key.and_then(|key| self.last.insert(key, place)) else { return true };
        self.slots[(before - finished) as usize].next_of_key = Some(place);
        false
    }

    /// Moves `finished` on if it can. Gives the record that waited for this one.
    fn finish(&mut self, finished: &mut Place, place: Place) -> Option<Place> {
        let slot = &mut self.slots[(place - *finished) as usize];
        slot.is_finished = true;
        let successor = slot.next_of_key;
        if let (Some(key), None) = (slot.key, successor) {
            self.last.remove(&key);
        }
        while self.slots.front().is_some_and(|slot| slot.is_finished) {
            self.slots.pop_front();
            *finished += 1;
        }
        successor
    }
}
