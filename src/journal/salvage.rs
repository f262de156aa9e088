//! Reads all that is intact in a journal that may be damaged, on both sides of each lost frame. It changes nothing.

use super::{JournalFile, Survey};
use crate::{
    Error, Result,
    format::{
        Decoded, JournalPosition,
        checkpoint::JournalMark,
        entry::Entry,
        frame::{ALIGNMENT, Frame, Geometry, HEADER_BYTES},
    },
    sys::{BLOCK_BYTES, Disk, Mode, ignore_missing},
};
use std::{cmp::Reverse, path::Path};

/// The powers of two that a slot's size can be.
const SLOT_SIZES: std::ops::RangeInclusive<u32> = 14..=18;
/// No record, and no end of a transaction, takes less of the journal.
const LEAST_BYTES_PER_OFFSET: u64 = 3;

#[derive(Default)]
pub(crate) struct Salvage {
    bytes: Vec<u8>,
    chain: Chain,
    /// Why the log would refuse this journal.
    pub damage: Option<Error>,
    /// If its header is intact.
    pub geometry: Option<Geometry>,
    /// Frames may be gone from its end, and nothing says how many.
    pub is_open_ended: bool,
}

/// An intact frame, and where in the file it is.
type Found = (Frame, usize);

#[derive(Default)]
struct Chain {
    /// `None` stands for frames that are lost.
    links: Vec<Option<Found>>,
    lost_bytes: u64,
}

impl Salvage {
    /// The frames that follow a checkpoint.
    pub fn after(disk: &Disk, path: &Path, mark: JournalMark) -> Result<Self> {
        let judged = JournalFile::open_read_only(disk, path.to_owned()).and_then(|file| Survey::take(&file, mark));
        let damage = match judged {
            Ok(_) => None,
            Err(damage @ Error::Corrupt { .. }) => Some(damage),
            Err(other) => return Err(other),
        };
        let mut salvage = Self { damage, ..Self::read(disk, path)? };
        let frames = find_frames(&salvage.bytes, mark);
        let stated = salvage.geometry.filter(|geometry| geometry.salt == mark.salt);
        let geometry = stated.unwrap_or_else(|| infer_geometry(&frames, mark));
        let slots = frames.iter().map(|(frame, _)| frame.slots).fold(mark.slots, u16::max);
        let is_short = (salvage.bytes.len() as u64) < BLOCK_BYTES as u64 + u64::from(slots) * geometry.slot_bytes;
        salvage.is_open_ended = salvage.damage.is_some() && (is_short || stated.is_none() && frames.is_empty());
        salvage.chain = Chain::of(&frames, geometry, mark);
        Ok(salvage)
    }

    /// With no checkpoint, nothing says which entries the segments hold already, so all count as lost. The chain is
    /// what is left of the log's very first frames.
    pub fn without_checkpoint(disk: &Disk, path: &Path) -> Result<Self> {
        let mut salvage = Self { is_open_ended: true, ..Self::read(disk, path)? };
        if let Some(geometry) = salvage.geometry {
            let mark = JournalMark { salt: geometry.salt, ..JournalMark::default() };
            let frames = find_frames(&salvage.bytes, mark);
            let links = Chain::of(&frames, geometry, mark).links.into_iter().take_while(Option::is_some).collect();
            salvage.chain = Chain { links, lost_bytes: frames.iter().map(|(frame, _)| frame.payload_len as u64).sum() };
        }
        Ok(salvage)
    }

    fn read(disk: &Disk, path: &Path) -> Result<Self> {
        let file = ignore_missing(disk.open(path.to_owned(), Mode::Read))?;
        let bytes = file.map(|file| file.read_from(0, u64::MAX)).transpose()?.unwrap_or_default();
        Ok(Self { geometry: Geometry::decode(&bytes).ok(), bytes, ..Self::default() })
    }

    /// Whether any entry may be lost.
    pub fn is_incomplete(&self) -> bool {
        self.is_open_ended || self.chain.links.contains(&None)
    }

    /// The most offsets that the frames known to be lost can have taken in one partition.
    pub fn most_lost_offsets(&self) -> u64 {
        self.chain.lost_bytes.div_ceil(LEAST_BYTES_PER_OFFSET)
    }

    /// Gives `apply` each whole entry in order, and `None` wherever some are lost.
    pub fn replay(&self, mut apply: impl FnMut(Option<Entry>) -> Decoded<()>) -> Decoded<()> {
        let mut stream = Vec::new();
        for link in &self.chain.links {
            if link.is_none_or(|(frame, _)| frame.opens_generation) {
                stream.clear();
            }
            let Some((frame, place)) = link else {
                apply(None)?;
                continue;
            };
            stream.extend_from_slice(&self.bytes[place + HEADER_BYTES..][..frame.payload_len]);
            let mut used = 0;
            while let Some(entry) = Entry::split(&stream[used..])? {
                entry.check().and_then(|()| apply(Some(entry)))?;
                used += entry.bytes.len();
            }
            stream.drain(..used);
        }
        Ok(())
    }
}

impl Chain {
    fn of(frames: &[Found], geometry: Geometry, mark: JournalMark) -> Self {
        let vouched = frames.iter().map(|(frame, _)| frame.synced).fold(mark.position, Ord::max);
        let (mut chain, mut position, mut generation) = (Self::default(), mark.position, mark.generation);
        // The payload of an entry that began before a hole is lost with it.
        let mut last_payload = 0;
        for &(frame, place) in frames {
            let follows = frame.position == position && (frame.generation == generation || frame.opens_generation);
            if !follows {
                // Only a slot's first frame can start inside an entry, and a record's bytes must never pass for one.
                let starts_an_entry = frame.opens_generation || geometry.within_slot(frame.position) > 0;
                if position >= vouched {
                    break;
                } else if frame.position < position || !starts_an_entry {
                    continue;
                }
                chain.lose(position, frame.position, std::mem::take(&mut last_payload));
            }
            let continues = geometry.within_slot(frame.position) == 0;
            last_payload = frame.payload_len as u64 + if continues { last_payload } else { 0 };
            chain.links.push(Some((frame, place)));
            (position, generation) = (geometry.next_position(&frame), frame.generation);
        }
        if position < vouched {
            let end = frames.iter().map(|(frame, _)| geometry.next_position(frame)).fold(vouched, Ord::max);
            chain.lose(position, end, last_payload);
        }
        chain
    }

    fn lose(&mut self, from: JournalPosition, to: JournalPosition, unfinished_bytes: u64) {
        self.links.push(None);
        self.lost_bytes += to.0 - from.0 + unfinished_bytes;
    }
}

/// The intact frames from `mark` on, by position, but not those that a later generation has cut off.
fn find_frames(bytes: &[u8], mark: JournalMark) -> Vec<Found> {
    let at = |place: usize| {
        let claimed = Frame::claimed_position(&bytes[place..])?;
        let is_in_place = claimed >= mark.position && claimed.0 % BLOCK_BYTES as u64 == (place % BLOCK_BYTES) as u64;
        is_in_place.then(|| Frame::read(&bytes[place..], mark.salt))?.map(|(frame, _)| (frame, place))
    };
    let mut frames: Vec<_> = (BLOCK_BYTES..bytes.len()).step_by(ALIGNMENT).filter_map(at).collect();
    frames.sort_by_key(|(frame, _)| (frame.position, Reverse(frame.generation)));
    let mut generation = mark.generation;
    frames.retain(|(frame, _)| {
        generation = generation.max(frame.generation);
        frame.generation == generation
    });
    frames
}

/// For a journal without its header: of the slot sizes that put each frame where it is, the one that loses least.
fn infer_geometry(frames: &[Found], mark: JournalMark) -> Geometry {
    let of_size = |power: u32| Geometry { salt: mark.salt, slot_bytes: 1 << power };
    let fits = |geometry: &Geometry| {
        let within = |place: usize| (place - BLOCK_BYTES) % geometry.slot_bytes as usize;
        frames.iter().all(|(frame, place)| geometry.within_slot(frame.position) == within(*place))
    };
    let best = SLOT_SIZES.map(of_size).filter(fits).min_by_key(|&size| Chain::of(frames, size, mark).lost_bytes);
    best.unwrap_or(of_size(*SLOT_SIZES.start()))
}
