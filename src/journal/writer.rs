//! The end of the journal: its room, its unwritten frames, and what is known to be synced.

use super::{
    JournalFile, Survey,
    file::MIN_SLOTS,
    frames::{Frames, Stamp},
    slots::Slots,
};
use crate::{
    Config, Durability, Error, Result,
    format::{JournalPosition, checkpoint::JournalMark, frame::Geometry},
    sys::{BLOCK_BYTES, FileMap},
    ticket::Ticket,
};
use std::{mem, ops::Range, sync::Arc};

/// From this size a write call is cheaper than the page faults of the map, where those must be taken again.
const MAP_BELOW_BYTES: usize = 4096;

/// How far ahead of a busy writer the map's pages are faulted in.
const PREFAULT_SLOTS: usize = 8;

/// How much of the journal an entry must leave free.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reserve {
    /// Records leave a slot, so that the rest works when appends do not.
    Keep,
    /// Commits and changes to topics leave part of that.
    Use,
    /// Aborts and deletions are the way out of a full disk, and leave only enough to open the log again.
    Rescue,
    /// The aborts at an open or a close leave nothing: no transaction is left to need more, and an open needs none.
    Exhaust,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Usage {
    pub end: JournalPosition,
    pub free_bytes: u64,
    pub file_bytes: u64,
    pub slot_bytes: u64,
    pub can_grow: bool,
}

pub(crate) struct Writer {
    /// `None` once closed.
    file: Option<Arc<JournalFile>>,
    map: Option<Box<dyn FileMap>>,
    /// What has gone through the map since it was last faulted in.
    mapped_bytes: usize,
    mapped_slots: Vec<u16>,
    /// The slots below this keep their pages while the log is busy. The journal returns to them after each checkpoint.
    resident_slots: u16,
    geometry: Geometry,
    durability: Durability,
    slots: Slots,
    max_slots: u16,
    frames: Frames,
    /// The buffer that is not being filled, unless a sync has it.
    spare: Option<Frames>,
    stamp: Stamp,
    latest: Ticket,
    /// As `latest`, leaving out empty frames.
    last_entry: Ticket,
    /// The last ticket that a sync has taken.
    taken: Ticket,
}

/// What one sync covers.
pub(super) struct Group {
    file: Arc<JournalFile>,
    frames: Frames,
    places: Vec<(u64, usize)>,
    stamp: Stamp,
    slots: u16,
    pub ticket: Ticket,
}

impl Writer {
    /// Starts a new generation where the surveyed journal ends, with one frame. Unless `may_defer_sync`, that frame
    /// and all before it are durable on return.
    pub fn resume(file: JournalFile, survey: Survey, config: &Config, may_defer_sync: bool) -> Result<Self> {
        let geometry = file.geometry;
        let cap_slots = config.journal_bytes as u64 / geometry.slot_bytes;
        // The largest write must fit even if the journal was made for a larger cap, and so has large slots.
        let max_slots = cap_slots.max(cap_slots / 2 + 4).try_into().unwrap_or(u16::MAX).max(survey.total_slots);
        let resident_bytes = (config.buffer_bytes / 2).min(config.journal_bytes / 4);
        let mut writer = Self {
            map: (config.durability == Durability::Buffered).then(|| file.map(max_slots)).flatten(),
            frames: Frames::new(&file, survey.end),
            mapped_bytes: 0,
            mapped_slots: Vec::new(),
            resident_slots: (resident_bytes as u64 / geometry.slot_bytes).try_into().unwrap_or(u16::MAX),
            file: Some(Arc::new(file)),
            geometry,
            durability: config.durability,
            slots: Slots::new(geometry.slot_number(survey.start), survey.slots_in_use(geometry), survey.total_slots),
            max_slots,
            spare: None,
            stamp: Stamp { synced: survey.vouched, generation: survey.next_generation, slots: survey.synced_slots },
            latest: Ticket::default(),
            last_entry: Ticket::default(),
            taken: Ticket::default(),
        };
        // On a full disk no checkpoint may ever free the journal, so opens must not use up its reserve. The first
        // entry then opens the generation.
        let starts_free_block = survey.end.0.is_multiple_of(BLOCK_BYTES as u64) && writer.free_bytes() > 0;
        if starts_free_block && !writer.has_room(0, Reserve::Keep) {
            writer.file()?.sync()?;
            (writer.stamp.synced, writer.stamp.slots) = (survey.end, writer.slots.total());
            writer.frames.open().opens_generation = true;
            return Ok(writer);
        }
        if !writer.has_space(0, 0) {
            let slots = writer.slots.total()..writer.slots.total().saturating_add(1);
            writer.file()?.prepare(slots.clone(), config.durability)?;
            // The map does not reach a slot past the cap.
            writer.map.take_if(|_| slots.end > max_slots);
            writer.add_slots(slots);
        }
        writer.frames.open().opens_generation = true;
        writer.frames.end_block();
        writer.write_through()?;
        if may_defer_sync {
            writer.latest = writer.latest.next();
        } else {
            writer.file()?.sync()?;
            (writer.stamp.synced, writer.stamp.slots) = (writer.frames.end(), writer.slots.total());
        }
        Ok(writer)
    }

    /// The end of a journal that has no file and no room, for a read-only log.
    pub fn detached() -> Self {
        let (geometry, start) = (Geometry { salt: 0, slot_bytes: BLOCK_BYTES as u64 }, JournalPosition::default());
        Self {
            file: None,
            map: None,
            mapped_bytes: 0,
            mapped_slots: Vec::new(),
            resident_slots: 0,
            geometry,
            durability: Durability::Synced,
            slots: Slots::new(0, Vec::new(), 0),
            max_slots: 0,
            frames: Frames::detached(geometry, start),
            spare: None,
            stamp: Stamp { synced: start, generation: 0, slots: 0 },
            latest: Ticket::default(),
            last_entry: Ticket::default(),
            taken: Ticket::default(),
        }
    }

    pub fn synced_end(&self) -> JournalPosition {
        self.stamp.synced
    }

    /// Short of the end even when `Buffered`, if an open on a full disk has put its first frame off.
    pub fn written_end(&self) -> JournalPosition {
        self.frames.start()
    }

    pub(super) fn file(&self) -> Result<Arc<JournalFile>> {
        self.file.clone().ok_or(Error::Closed)
    }

    pub fn close_file(&mut self) {
        (self.file, self.map) = (None, None);
        self.free_memory();
    }

    pub fn free_memory(&mut self) {
        self.spare = None;
        self.frames.free_memory();
        if let Some((file, pager)) = self.file.as_ref().zip(self.map.as_ref().and_then(|map| map.pager())) {
            pager.let_go(0..file.start_of(self.resident_slots));
        }
    }

    /// The ticket of the last frame.
    pub(super) fn latest(&self) -> Ticket {
        self.latest
    }

    /// The ticket that the state rests on.
    #[inline]
    pub fn last_entry(&self) -> Ticket {
        self.last_entry
    }

    #[inline]
    pub fn end(&self) -> JournalPosition {
        self.frames.end()
    }

    /// The memory that holds entries which no sync has taken yet.
    #[inline]
    pub fn unwritten_bytes(&self) -> usize {
        self.frames.image().len()
    }

    pub(super) fn has_unsynced(&self) -> bool {
        self.latest > self.taken
    }

    pub fn usage(&self) -> Usage {
        let slot_bytes = self.geometry.slot_bytes;
        Usage {
            end: self.end(),
            free_bytes: self.free_bytes(),
            file_bytes: u64::from(self.slots.total()) * slot_bytes,
            slot_bytes,
            can_grow: self.slots.total() < self.max_slots,
        }
    }

    #[inline]
    fn free_bytes(&self) -> u64 {
        self.slots.limit() * self.geometry.slot_bytes - self.end().0
    }

    #[inline]
    pub fn has_room(&self, entry_bytes: usize, reserve: Reserve) -> bool {
        let leave = match reserve {
            Reserve::Keep => self.geometry.slot_bytes + 2 * BLOCK_BYTES as u64,
            Reserve::Use => self.geometry.slot_bytes / 4 + 2 * BLOCK_BYTES as u64,
            Reserve::Rescue => 2 * BLOCK_BYTES as u64,
            Reserve::Exhaust => 0,
        };
        self.has_space(entry_bytes, leave)
    }

    #[inline]
    fn has_space(&self, entry_bytes: usize, leave: u64) -> bool {
        Frames::space_for(self.geometry, entry_bytes) + leave <= self.free_bytes()
    }

    #[inline]
    pub(super) fn append(&mut self, entry: &[u8]) -> Result<Ticket> {
        self.last_entry = self.push(entry)?;
        Ok(self.last_entry)
    }

    #[inline]
    fn push(&mut self, payload: &[u8]) -> Result<Ticket> {
        self.frames.push(payload);
        match self.durability {
            Durability::Synced => self.latest = self.taken.next(),
            Durability::Buffered => {
                self.latest = self.latest.next();
                self.frames.close();
                self.write_through()?;
            }
        }
        Ok(self.latest)
    }

    /// Puts the closed frames in the page cache.
    #[inline]
    fn write_through(&mut self) -> Result<()> {
        let file = self.file.as_deref().ok_or(Error::Closed)?;
        self.frames.seal(self.stamp);
        let (mut position, mut bytes) = (self.frames.start(), self.frames.image());
        let is_small = bytes.len() < MAP_BELOW_BYTES;
        while !bytes.is_empty() {
            let (place, len) = self.slots.place(file, position, bytes.len());
            match self.map.as_mut().filter(|_| is_small || place + len as u64 <= file.start_of(self.resident_slots)) {
                Some(map) => {
                    map.write(&bytes[..len], place);
                    self.mapped_bytes += len;
                }
                None => file.write(&bytes[..len], place)?,
            }
            (position, bytes) = (JournalPosition(position.0 + len as u64), &bytes[len..]);
        }
        self.frames.restart(position);
        Ok(())
    }

    /// Adds an empty frame, whose only use is to say how far the journal is synced. Gives `None` if it is too full.
    pub(super) fn vouch(&mut self) -> Result<Option<Ticket>> {
        self.has_room(0, Reserve::Use).then(|| self.push(&[])).transpose()
    }

    /// Fills the rest of the slot with zeros. Gives `None` if that would leave too little room.
    pub(super) fn end_slot(&mut self) -> Result<Option<Ticket>> {
        if !self.has_room(self.geometry.left_in_slot(self.end()), Reserve::Use) {
            return Ok(None);
        }
        self.frames.open().ends_slot = true;
        // It counts as an entry, so that no checkpoint frees its slot before it is written.
        let ticket = self.append(&[])?;
        self.frames.close();
        Ok(Some(ticket))
    }

    /// Lends the next free slot that may hold old frames. It fails if the frames so far are about to need it.
    pub(super) fn lend_stale_slot(&mut self, from: u16) -> Result<Option<u16>> {
        let Some(slot) = self.slots.next_stale(from) else { return Ok(None) };
        if !self.has_space(0, self.geometry.slot_bytes) {
            return Err(super::NO_ROOM);
        }
        self.slots.lend(slot);
        Ok(Some(slot))
    }

    pub(super) fn give_slot_back(&mut self, is_zeroed: bool) {
        self.slots.give_back(is_zeroed);
    }

    /// Takes every entry so far for a sync.
    pub(super) fn take_group(&mut self) -> Result<Group> {
        let file = self.file()?;
        self.frames.end_block();
        if self.durability == Durability::Buffered {
            self.write_through()?;
        }
        let mut next = self.spare.take().unwrap_or_else(|| Frames::new(&file, self.end()));
        next.restart(self.end());
        let frames = mem::replace(&mut self.frames, next);
        let (mut places, mut position) = (Vec::new(), frames.start());
        while position < frames.end() {
            let (place, len) = self.slots.place(&file, position, (frames.end().0 - position.0) as usize);
            places.push((place, len));
            position.0 += len as u64;
        }
        self.taken = self.latest;
        Ok(Group { file, frames, places, stamp: self.stamp, slots: self.slots.total(), ticket: self.latest })
    }

    pub(super) fn group_is_synced(&mut self, mut group: Group) {
        (self.stamp.synced, self.stamp.slots) = (group.frames.end(), group.slots);
        group.frames.restart(group.frames.end());
        self.spare = Some(group.frames);
    }

    /// The place for a checkpoint of the state as it is now.
    pub fn mark(&mut self) -> JournalMark {
        self.frames.close();
        let Stamp { generation, slots, .. } = self.stamp;
        JournalMark { salt: self.geometry.salt, position: self.end(), generation, slots }
    }

    /// The place for the last checkpoint. It leaves every slot free, so that most of them can be given back.
    pub fn closing_mark(&mut self) -> JournalMark {
        let mark = self.mark();
        let position = JournalPosition(mark.position.0.next_multiple_of(self.geometry.slot_bytes));
        JournalMark { position, slots: mark.slots.min(MIN_SLOTS), ..mark }
    }

    pub(super) fn release_before(&mut self, position: JournalPosition) {
        self.slots.release_before(self.geometry.slot_number(position));
    }

    pub(super) fn plan_growth(&self, slots: u16) -> Result<(Arc<JournalFile>, Range<u16>)> {
        let total = self.slots.total();
        Ok((self.file()?, total..total.saturating_add(slots).min(self.max_slots).max(total)))
    }

    /// Whether the writer has used up half of what was faulted in for it.
    pub fn wants_paging(&self) -> bool {
        self.mapped_bytes >= PREFAULT_SLOTS / 2 * self.geometry.slot_bytes as usize
    }

    /// The work of moving the mapped pages along with the writer, to be done outside the lock.
    pub(super) fn plan_paging(&mut self) -> Option<impl FnOnce() + use<>> {
        let (file, pager) = (self.file.clone()?, self.map.as_ref().filter(|_| self.wants_paging())?.pager()?);
        let ahead: Vec<_> = self.slots.current_and_next().take(1 + PREFAULT_SLOTS).collect();
        let behind = mem::replace(&mut self.mapped_slots, ahead.clone());
        let resident_slots = self.resident_slots;
        self.mapped_bytes = 0;
        Some(move || {
            let range = |slot: &u16| file.start_of(*slot)..file.start_of(slot + 1);
            ahead.iter().filter(|slot| !behind.contains(slot)).for_each(|slot| pager.fault_in(range(slot)));
            let passed = behind.iter().filter(|slot| !ahead.contains(slot));
            passed.filter(|&&slot| slot >= resident_slots).for_each(|slot| pager.let_go(range(slot)));
        })
    }

    pub(super) fn add_slots(&mut self, slots: Range<u16>) {
        self.slots.add(slots);
    }
}

impl Group {
    pub fn write_and_sync(&mut self) -> Result<()> {
        self.frames.seal(self.stamp);
        let mut bytes = self.frames.image();
        for &(place, len) in &self.places {
            self.file.write_blocks(&bytes[..len], place)?;
            bytes = &bytes[len..];
        }
        self.file.sync()
    }
}
