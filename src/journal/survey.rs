//! Reads the journal back: first to judge all of it, changing nothing, and then to replay it.
//!
//! Sectors reach the disk in any order, so a good frame after a bad one proves nothing. What tells damage from a torn
//! write is whether any frame says that the bad one had been synced.

use super::JournalFile;
use crate::{
    Error, Result,
    format::{
        JournalPosition, Map,
        checkpoint::JournalMark,
        entry::Entry,
        frame::{ALIGNMENT, Frame, Geometry, HEADER_BYTES},
    },
};

/// Intact frames of one generation that follow each other in one slot.
#[derive(Clone, Copy, Debug)]
struct Run {
    slot: u16,
    first: Frame,
    last: Frame,
    end: JournalPosition,
}

/// The verdict on a journal.
pub(crate) struct Survey {
    /// The unbroken frames from the checkpoint on.
    chain: Vec<Run>,
    pub start: JournalPosition,
    pub end: JournalPosition,
    /// The journal was written at least this far beyond `end`, and none of that was ever known to be synced.
    pub torn_bytes: u64,
    /// From here on, the page cache may hold what the disk lacks.
    pub vouched: JournalPosition,
    pub(super) next_generation: u32,
    pub(super) total_slots: u16,
    pub(super) synced_slots: u16,
}

impl Survey {
    pub fn take(file: &JournalFile, mark: JournalMark) -> Result<Self> {
        let damaged =
            |place, detail: &str| Error::corrupt(file.path(), place, format!("{detail}; see `skidway repair`"));
        if !file.geometry.goes_with(mark) {
            return Err(damaged(0, "it is another log's journal"));
        }
        let total_slots = file.slots()?;
        let mut bytes = vec![0; file.geometry.slot_bytes as usize];
        let (mut runs, mut torn) = (Vec::new(), Vec::new());
        for slot in 0..total_slots {
            file.read(&mut bytes, file.start_of(slot))?;
            find_runs(file.geometry, slot, &bytes, mark.position, &mut runs, &mut torn);
        }

        let chain = chain(&runs, mark);
        let (end, generation) =
            chain.last().map_or((mark.position, mark.generation), |run| (run.end, run.last.generation));
        let synced_slots = chain.iter().map(|run| run.last.slots).fold(mark.slots, u16::max);
        if synced_slots > total_slots {
            let detail = format!("it has been shortened from {} bytes", file.start_of(synced_slots));
            return Err(damaged(file.start_of(total_slots), &detail));
        }
        let vouched = runs.iter().map(|run| run.last.synced).fold(mark.position, Ord::max);
        if vouched > end {
            let holds_end =
                |run: &&Run| file.geometry.slot_number(run.first.position) == file.geometry.slot_number(end);
            let slot = runs.iter().filter(holds_end).max_by_key(|run| run.first.generation).map(|run| run.slot);
            let place = slot.map_or(0, |slot| file.start_of(slot) + file.geometry.within_slot(end) as u64);
            return Err(damaged(place, &format!("a frame that was synced, at journal position {}, is lost", end.0)));
        }

        let reach = |at: JournalPosition| at.0 + if torn.contains(&at) { HEADER_BYTES as u64 } else { 0 };
        let current = runs.iter().filter(|run| run.last.generation >= generation);
        let written = current.map(|run| reach(run.end)).fold(reach(end), u64::max);
        let newest = runs.iter().map(|run| run.last.generation).fold(mark.generation, u32::max);
        let next_generation = newest.checked_add(1).ok_or_else(|| damaged(0, "it has run out of generations"))?;
        let (start, torn_bytes) = (mark.position, written - end.0);
        Ok(Self { chain, start, end, torn_bytes, vouched, next_generation, total_slots, synced_slots })
    }

    pub(super) fn slots_in_use(&self, geometry: Geometry) -> Vec<u16> {
        let by_slot = self
            .chain
            .chunk_by(|a, b| geometry.slot_number(a.first.position) == geometry.slot_number(b.first.position));
        by_slot.map(|runs| runs[0].slot).collect()
    }

    /// Gives `apply` each whole entry, and the place in the file where it ends. Frames that nothing vouches for are
    /// written again: after a failed sync the cache still shows them, but no later sync would write them.
    pub fn replay(&self, file: &JournalFile, mut apply: impl FnMut(Entry, u64) -> Result<()>) -> Result<()> {
        let (mut bytes, mut stream) = (Vec::new(), Vec::new());
        for run in &self.chain {
            let start = run.first.position;
            let place = file.start_of(run.slot) + file.geometry.within_slot(start) as u64;
            bytes.resize((run.end.0 - start.0) as usize, 0);
            file.read(&mut bytes, place)?;
            if run.first.opens_generation {
                stream.clear();
            }
            let mut at = 0;
            while at < bytes.len() {
                let frame_place = place + at as u64;
                let (frame, payload) = Frame::read(&bytes[at..], file.geometry.salt)
                    .filter(|(frame, _)| frame.position.0 == start.0 + at as u64)
                    .ok_or_else(|| {
                        Error::corrupt(file.path(), frame_place, "a frame changed while it was being read")
                    })?;
                stream.extend_from_slice(payload);
                let mut used = 0;
                while let Some(entry) =
                    Entry::split(&stream[used..]).map_err(|bad| bad.in_file(file.path(), frame_place))?
                {
                    entry.check().map_err(|bad| bad.in_file(file.path(), frame_place))?;
                    apply(entry, frame_place)?;
                    used += entry.bytes.len();
                }
                stream.drain(..used);
                at = (file.geometry.next_position(&frame).0 - start.0) as usize;
            }
            if run.end > self.vouched {
                let skip = self.vouched.0.saturating_sub(start.0);
                file.write(&bytes[skip as usize..], place + skip)?;
            }
        }
        Ok(())
    }
}

/// Finds every intact frame from position `from` on, wherever in the slot it is, and where others were begun.
fn find_runs(
    geometry: Geometry,
    slot: u16,
    bytes: &[u8],
    from: JournalPosition,
    runs: &mut Vec<Run>,
    torn: &mut Vec<JournalPosition>,
) {
    let mut at = 0;
    while at + HEADER_BYTES <= bytes.len() {
        let claimed = Frame::claimed_position(&bytes[at..]);
        let Some(position) = claimed.filter(|&position| geometry.within_slot(position) == at && position >= from)
        else {
            at += ALIGNMENT;
            continue;
        };
        let continued = runs.last_mut().filter(|run| run.slot == slot && run.end == position);
        let Some((frame, _)) = Frame::read(&bytes[at..], geometry.salt) else {
            // Space that was never written claims position 0.
            if (continued.is_some() || at == 0) && bytes[at..at + HEADER_BYTES] != [0; HEADER_BYTES] {
                torn.push(position);
            }
            at += ALIGNMENT;
            continue;
        };
        let end = geometry.next_position(&frame);
        match continued.filter(|run| run.last.generation == frame.generation) {
            Some(run) => (run.last, run.end) = (frame, end),
            None => runs.push(Run { slot, first: frame, last: frame, end }),
        }
        // Not past its padding: a later open may have begun there, in a slot that it took to be free.
        at += (HEADER_BYTES + frame.payload_len).next_multiple_of(ALIGNMENT);
    }
}

/// Follows the runs from the checkpoint for as long as each starts where the last ends.
fn chain(runs: &[Run], mark: JournalMark) -> Vec<Run> {
    let mut by_start: Map<u64, Vec<&Run>> = Map::default();
    runs.iter().for_each(|run| by_start.entry(run.first.position.0).or_default().push(run));
    let mut chain = Vec::new();
    let (mut position, mut generation) = (mark.position, mark.generation);
    while let Some(&&run) = by_start.get(&position.0).and_then(|candidates| {
        let follows =
            |first: Frame| first.generation == generation || first.generation > generation && first.opens_generation;
        candidates.iter().filter(|run| follows(run.first)).max_by_key(|run| run.first.generation)
    }) {
        (position, generation) = (run.end, run.last.generation);
        chain.push(run);
    }
    chain
}
