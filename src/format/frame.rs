//! The journal's header and frames. The frames' payloads, joined, are a stream of entries.

use super::{
    Decoded, JournalPosition,
    checkpoint::JournalMark,
    checksum, ensure, envelope,
    wire::{Cursor, Put},
};
use crate::sys::BLOCK_BYTES;

pub(crate) const HEADER_BYTES: usize = 32;
pub(crate) const ALIGNMENT: usize = 8;

const MAGIC: &[u8; 8] = b"SKIDWAYJ";
const ENDS_BLOCK: u16 = 1;
const OPENS_GENERATION: u16 = 2;
const ENDS_SLOT: u16 = 4;

/// What is fixed when a journal is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Geometry {
    /// Mixed into each frame's checksum, so that a record's payload cannot pass for a frame.
    pub salt: u32,
    /// The journal is reused in slots of this size, a power of two. No frame crosses from one to the next.
    pub slot_bytes: u64,
}

impl Geometry {
    pub fn encode(self) -> Vec<u8> {
        let mut body = self.salt.to_be_bytes().to_vec();
        body.put_varint(self.slot_bytes);
        envelope::seal(MAGIC, envelope::VERSION, &body)
    }

    pub fn decode(bytes: &[u8]) -> Decoded<Self> {
        let (mut body, _) = envelope::open(MAGIC, bytes)?;
        let (salt, slot_bytes) = (body.u32()?, body.varint()?);
        ensure(slot_bytes.is_power_of_two() && (1 << 14..=1 << 24).contains(&slot_bytes), "an impossible slot size")?;
        Ok(Self { salt, slot_bytes })
    }

    /// Whether a checkpoint with this mark can be of this journal.
    pub fn goes_with(self, mark: JournalMark) -> bool {
        let is_aligned = mark.position.0.is_multiple_of(ALIGNMENT as u64);
        self.salt == mark.salt && is_aligned && self.left_in_slot(mark.position) >= HEADER_BYTES
    }

    /// Counts slots in the order that they are filled, not by their place in the file.
    #[inline]
    pub fn slot_number(self, position: JournalPosition) -> u64 {
        position.0 >> self.slot_bytes.trailing_zeros()
    }

    #[inline]
    pub fn within_slot(self, position: JournalPosition) -> usize {
        (position.0 & (self.slot_bytes - 1)) as usize
    }

    #[inline]
    pub fn left_in_slot(self, position: JournalPosition) -> usize {
        self.slot_bytes as usize - self.within_slot(position)
    }

    /// Where the frame after `frame` starts.
    #[inline]
    pub fn next_position(self, frame: &Frame) -> JournalPosition {
        let step = if frame.ends_block { BLOCK_BYTES } else { ALIGNMENT } as u64;
        let step = if frame.ends_slot { self.slot_bytes } else { step };
        let end =
            JournalPosition((frame.position.0 + (HEADER_BYTES + frame.payload_len) as u64 + step - 1) & !(step - 1));
        let left = self.left_in_slot(end);
        if left < HEADER_BYTES { JournalPosition(end.0 + left as u64) } else { end }
    }
}

/// A frame's header.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Frame {
    pub position: JournalPosition,
    pub payload_len: usize,
    /// All frames before this position were synced when this one was written.
    pub synced: JournalPosition,
    /// Rises with each open, so that frames left beyond a cut cannot follow those written after it.
    pub generation: u32,
    /// The file durably had this many slots, which shows whether it has been shortened since.
    pub slots: u16,
    /// The next frame starts a new block, so that writing it cannot tear this one once synced.
    pub ends_block: bool,
    /// The next frame starts a new slot, and the rest of this one is zeros.
    pub ends_slot: bool,
    /// The first frame of its generation. An entry that earlier frames left unfinished is void.
    pub opens_generation: bool,
}

impl Frame {
    /// Fills in the header at the front of `bytes`, which the payload already follows.
    #[inline]
    pub fn write(&self, bytes: &mut [u8], salt: u32) {
        let flags = u16::from(self.ends_block) * ENDS_BLOCK
            + u16::from(self.opens_generation) * OPENS_GENERATION
            + u16::from(self.ends_slot) * ENDS_SLOT;
        let mut header = &mut bytes[4..HEADER_BYTES];
        header.put(&(self.payload_len as u32).to_be_bytes());
        header.put(&self.position.0.to_be_bytes());
        header.put(&self.synced.0.to_be_bytes());
        header.put(&self.generation.to_be_bytes());
        header.put(&self.slots.to_be_bytes());
        header.put(&flags.to_be_bytes());
        let sum = checksum(&bytes[4..HEADER_BYTES + self.payload_len]) ^ salt;
        bytes[..4].copy_from_slice(&sum.to_be_bytes());
    }

    /// The position that a frame at the front of `bytes` would claim. It is cheap, and rules out most places.
    #[inline]
    pub fn claimed_position(bytes: &[u8]) -> Option<JournalPosition> {
        let position = u64::from_be_bytes(*bytes.get(8..)?.first_chunk()?);
        (position <= i64::MAX as u64).then_some(JournalPosition(position))
    }

    /// The intact frame at the front of `bytes`, with its payload.
    pub fn read(bytes: &[u8], salt: u32) -> Option<(Self, &[u8])> {
        let mut cursor = Cursor::new(bytes);
        let (sum, payload_len) = (cursor.u32().ok()?, cursor.u32().ok()? as usize);
        let (position, synced) = (JournalPosition(cursor.u64().ok()?), JournalPosition(cursor.u64().ok()?));
        let (generation, slots, flags) = (cursor.u32().ok()?, cursor.u16().ok()?, cursor.u16().ok()?);
        let payload = cursor.take(payload_len).ok()?;
        let (ends_block, opens_generation) = (flags & ENDS_BLOCK != 0, flags & OPENS_GENERATION != 0);
        let frame = Self {
            position,
            payload_len,
            synced,
            generation,
            slots,
            ends_block,
            ends_slot: flags & ENDS_SLOT != 0,
            opens_generation,
        };
        (generation > 0 && checksum(&bytes[4..HEADER_BYTES + payload_len]) ^ salt == sum).then_some((frame, payload))
    }
}
