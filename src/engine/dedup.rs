//! Deduplication by the caller's id.
//!
//! A topic's window of ids is stored in a hidden partition, a record for each, written by the same entry as the
//! records that they name. Repeats are taken out of an entry before it is ordered, so replay never needs the window,
//! and it is read into memory only when a write does.

use super::{Engine, Position, SharedTopic, State, Write, state::TopicState, turn::Turn};
use crate::{
    Error, Isolation, Result,
    format::{
        Map, PartitionId, TopicId, TransactionId,
        batch::Kind,
        entry::{Entry, EntryBuilder, Op, own},
        record::plain_body,
        wire::{Cursor, Put},
    },
    partition::{self, Change, Fetched, Partition, Want},
    ticket::Ticket,
};
use lru::LruCache;
use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    sync::Arc,
};

/// The most that an id adds to the entry that commits its transaction, beyond its own bytes.
const COMMIT_BYTES_PER_ID: usize = 28;

pub(super) struct IdWindow {
    /// Oldest first. Lookups only peek, so the order is that of storing.
    stored: LruCache<Box<[u8]>, Stored>,
    /// Those of open transactions.
    held: HashMap<Arc<[u8]>, (TransactionId, Position)>,
}

struct Stored {
    position: Position,
    time_ms: i64,
    /// Its offset in the hidden partition.
    place: u64,
}

/// The ids that an open transaction holds, oldest first. More than a window's worth would be forgotten as it commits,
/// so no more are kept.
#[derive(Default)]
pub(super) struct HeldIds {
    by_topic: BTreeMap<TopicId, VecDeque<HeldId>>,
    commit_bytes: usize,
}

type HeldId = (Arc<[u8]>, Position);

impl HeldIds {
    pub fn record_in(&self, entry: &mut EntryBuilder) {
        for (&topic, ids) in &self.by_topic {
            for (id, Position { partition, offset }) in ids {
                entry.push(&Op::RememberId {
                    partition: PartitionId { topic, index: *partition },
                    offset: *offset,
                    id,
                });
            }
        }
    }

    pub fn release(self, topics: &mut Map<TopicId, TopicState>) {
        for (topic, ids) in self.by_topic {
            if let Some(window) = topics.get_mut(&topic).and_then(|topic| topic.window.as_mut()) {
                ids.iter().for_each(|(id, _)| _ = window.held.remove(id));
            }
        }
    }
}

impl TopicState {
    pub(super) fn remember_id(&mut self, id: &[u8], position: Position, change: &mut Change) {
        let Some(partition) = &self.remembered_ids else { return };
        let mut value = Vec::with_capacity(16);
        value.put_varint(position.partition.into());
        value.put_varint(position.offset);
        let place = change.of(partition).push(Kind::Plain, None, &plain_body(id, &value));
        if let Some(window) = &mut self.window {
            window.stored.put(id.into(), Stored { position, time_ms: change.time_ms, place });
        }
        self.trim_window(change);
    }

    pub(super) fn trim_window(&mut self, change: &mut Change) {
        let Some(partition) = &self.remembered_ids else { return };
        let start = change.of(partition).keep_last(self.settings.dedup_window());
        if let Some(window) = &mut self.window {
            window.forget_before(start);
        }
    }
}

impl IdWindow {
    fn forget_before(&mut self, start: u64) {
        while self.stored.peek_lru().is_some_and(|(_, oldest)| oldest.place < start) {
            self.stored.pop_lru();
        }
    }
}

/// What becomes of one record of a write.
#[derive(Clone, Copy)]
enum Fate {
    Stored,
    Repeats(Position),
    /// It repeats the record at this index of the same write.
    RepeatsEarlier(usize),
}

/// What a write of a record id would meet.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum IdStanding {
    NoWindow,
    /// An open transaction has it.
    Held,
    Usable,
}

impl Engine {
    /// It may have changed by the time of the write.
    pub fn id_standing(&self, topic: TopicId, id: &[u8]) -> IdStanding {
        match self.journal.lock().state.topics.get(&topic).filter(|topic| topic.settings.dedup_window() > 0) {
            None => IdStanding::NoWindow,
            Some(TopicState { window: Some(window), .. }) if window.held.contains_key(id) => IdStanding::Held,
            Some(_) => IdStanding::Usable,
        }
    }

    pub fn check_remembers_ids(&self, topic: &SharedTopic) -> Result<()> {
        match self.id_standing(topic.id, &[]) {
            IdStanding::NoWindow => {
                topic.check_exists().and(Err(Error::NoDedupWindow { topic: topic.name.to_string() }))
            }
            _ => Ok(()),
        }
    }

    /// Reads a topic's window into memory, unless it is there. Every write of an id comes through here first, so the
    /// hidden partition gains nothing meanwhile.
    pub(super) fn load_window(&self, topic: &SharedTopic) -> Result<()> {
        let to_load = || {
            let order = self.journal.lock();
            let topic = order.state.topics.get(&topic.id)?;
            topic.remembered_ids.clone().filter(|_| topic.window.is_none())
        };
        if to_load().is_none() {
            return Ok(());
        }
        let _loading = topic.loading_window.lock();
        let Some(partition) = to_load() else { return Ok(()) };
        let mut window = self.read_window(&partition)?;
        if let Some(topic) = self.journal.lock().state.topics.get_mut(&topic.id) {
            window.forget_before(partition.provisional_start());
            topic.window = Some(window);
        }
        Ok(())
    }

    fn read_window(&self, partition: &Partition) -> Result<IdWindow> {
        let mut window = IdWindow { stored: LruCache::unbounded(), held: HashMap::new() };
        let (mut fetched, mut next) = (Fetched::default(), 0);
        loop {
            let want = Want { offsets: next..u64::MAX, isolation: Isolation::ReadUncommitted, max_bytes: 1 << 20 };
            next = match partition.fetch(&self.store, &want, &mut fetched) {
                Ok(_) if fetched.records.is_empty() => return Ok(window),
                Ok(next) => next,
                Err(Error::OffsetOutOfRange { earliest, .. }) => earliest,
                Err(error) => return Err(error),
            };
            for record in &fetched.records {
                let (id, value) = (record.key(fetched.bytes()), record.value(fetched.bytes()));
                let mut value = Cursor::new(value.unwrap_or_default());
                let position = value.narrow().and_then(|partition| Ok(Position { partition, offset: value.varint()? }));
                let position = position.map_err(|cause| cause.in_file(&self.store.directory_of(partition), 0))?;
                let stored = Stored { position, time_ms: record.timestamp, place: record.offset };
                window.stored.put(id.unwrap_or_default().into(), stored);
            }
        }
    }

    /// Orders those records of a write that are not repeats, and tells `placed` a position for every one.
    pub(super) fn commit_without_repeats(
        &self,
        turn: Turn,
        write: Write,
        placed: &mut impl FnMut(Position),
    ) -> Result<Ticket> {
        let entry = write.entry.finish(self.host.wall_ms());
        let (fates, new_ids) = match self.find_repeats(turn.state(), entry, write.within) {
            Ok(found) => found,
            Err(refusal) => return Err(turn.refuse(refusal)),
        };
        let mut filtered =
            fates.iter().any(|fate| !matches!(fate, Fate::Stored)).then(|| without_repeats(entry, &fates));
        // The entry is borrowed again below, so a transaction's ids are copied first.
        let held: Vec<_> = write
            .within
            .iter()
            .flat_map(|_| &new_ids)
            .map(|&(index, topic, id)| (index, topic, Arc::from(id)))
            .collect();
        let entry = filtered.as_mut().unwrap_or(write.entry);

        let mut stored = Vec::with_capacity(fates.len());
        let ticket = if entry.is_empty() {
            turn.pass()
        } else {
            let stored = std::cell::RefCell::new(&mut stored);
            turn.commit_and(entry, &mut |position| stored.borrow_mut().push(position), |state| {
                let Some(transaction) = write.within else { return };
                held.into_iter()
                    .for_each(|(index, topic, id)| state.hold_id(transaction, topic, id, stored.borrow()[index]));
            })?
        };
        let (mut stored, mut positions) = (stored.into_iter(), Vec::with_capacity(fates.len()));
        for fate in fates {
            positions.push(match fate {
                Fate::Stored => stored.next().expect("each record that is stored has a position"),
                Fate::Repeats(position) => position,
                Fate::RepeatsEarlier(index) => positions[index],
            });
        }
        positions.into_iter().for_each(placed);
        Ok(ticket)
    }

    /// Gives each record's fate, and the ids that are new, each with its index among the records that are stored.
    #[allow(clippy::type_complexity)]
    fn find_repeats<'a>(
        &self,
        state: &State,
        entry: Entry<'a>,
        within: Option<TransactionId>,
    ) -> Result<(Vec<Fate>, Vec<(usize, TopicId, &'a [u8])>)> {
        let (mut fates, mut new_ids, mut stored_count) = (Vec::new(), Vec::new(), 0);
        let mut in_this_write = foldhash::HashMap::default();
        for (partition, record) in entry.own_records() {
            let fate = match record.id {
                None => Fate::Stored,
                Some(id) => match state.topics[&partition.topic].find_id(id, within, entry.time_ms)? {
                    Some(position) => Fate::Repeats(position),
                    None => match *in_this_write.entry((partition.topic, id)).or_insert(fates.len()) {
                        first if first < fates.len() => Fate::RepeatsEarlier(first),
                        _ => {
                            new_ids.push((stored_count, partition.topic, id));
                            Fate::Stored
                        }
                    },
                },
            };
            stored_count += usize::from(matches!(fate, Fate::Stored));
            fates.push(fate);
        }
        if let Some(transaction) = within.and_then(|id| state.transactions.get(id)) {
            let more: usize = new_ids.iter().map(|(_, _, id)| id.len() + COMMIT_BYTES_PER_ID).sum();
            self.config.check_write_bytes(transaction.ids.commit_bytes + more)?;
        }
        Ok((fates, new_ids))
    }
}

impl TopicState {
    /// The position of the record that has this id, if the window remembers one.
    fn find_id(&self, id: &[u8], within: Option<TransactionId>, now_ms: i64) -> Result<Option<Position>> {
        let topic = || self.shared.name.to_string();
        let window = self.window.as_ref().filter(|_| self.settings.dedup_window() > 0);
        let window = window.ok_or_else(|| Error::NoDedupWindow { topic: topic() })?;
        match window.held.get(id) {
            Some(&(holder, position)) if Some(holder) == within => Ok(Some(position)),
            Some((holder, _)) => {
                Err(Error::IdInFlight { topic: topic(), id: String::from_utf8_lossy(id).into(), transaction: holder.0 })
            }
            None => {
                let is_fresh = |stored: &&Stored| {
                    self.settings.dedup_age().is_none_or(|age| now_ms < partition::after(stored.time_ms, age))
                };
                Ok(window.stored.peek(id).filter(is_fresh).map(|stored| stored.position))
            }
        }
    }
}

impl State {
    fn hold_id(&mut self, holder: TransactionId, topic: TopicId, id: Arc<[u8]>, position: Position) {
        let (Some(transaction), Some(TopicState { window: Some(window), settings, .. })) =
            (self.transactions.get_mut(holder), self.topics.get_mut(&topic))
        else {
            return;
        };
        let HeldIds { by_topic, commit_bytes } = &mut transaction.ids;
        let ids = by_topic.entry(topic).or_default();
        *commit_bytes += id.len() + COMMIT_BYTES_PER_ID;
        window.held.insert(id.clone(), (holder, position));
        ids.push_back((id, position));
        for (oldest, _) in ids.drain(..ids.len().saturating_sub(settings.dedup_window() as usize)) {
            *commit_bytes -= oldest.len() + COMMIT_BYTES_PER_ID;
            window.held.remove(&oldest);
        }
    }
}

fn without_repeats(entry: Entry, fates: &[Fate]) -> EntryBuilder {
    let (mut filtered, mut fates) = (EntryBuilder::with_capacity(entry.bytes.len()), fates.iter());
    let mut within = None;
    for op in entry.own_ops() {
        match op {
            Op::Append(partition, records) => {
                for (record, _) in records.map(own).zip(&mut fates).filter(|(_, fate)| matches!(fate, Fate::Stored)) {
                    within.take().inspect(|op| filtered.push(op));
                    filtered.push_record(partition, record);
                }
            }
            // Left out with its records, so that an append of nothing but repeats writes no entry.
            Op::Within(_) => within = Some(op),
            other => filtered.push(&other),
        }
    }
    filtered
}
