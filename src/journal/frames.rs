//! Cuts entries into frames, laid out in memory as they will be on disk.

use super::JournalFile;
use crate::{
    format::{
        JournalPosition,
        frame::{ALIGNMENT, Frame, Geometry, HEADER_BYTES},
    },
    sys::{AlignedBuffer, BLOCK_BYTES},
};

/// A buffer that a large write has stretched past this is given back.
const KEEP_BYTES: usize = 16 << 20;

pub(super) struct Frames {
    geometry: Geometry,
    start: JournalPosition,
    image: AlignedBuffer,
    /// Their headers are still blank in the image.
    closed: Vec<Frame>,
    /// The frame that the next entry joins.
    open: Option<Frame>,
}

impl Frames {
    pub fn new(file: &JournalFile, start: JournalPosition) -> Self {
        Self { geometry: file.geometry, start, image: file.buffer(), closed: Vec::new(), open: None }
    }

    /// For a journal that has no file.
    pub fn detached(geometry: Geometry, start: JournalPosition) -> Self {
        Self { geometry, start, image: AlignedBuffer::default(), closed: Vec::new(), open: None }
    }

    /// The most journal space that an entry takes, with the frame that ends its block.
    #[inline]
    pub fn space_for(geometry: Geometry, entry_bytes: usize) -> u64 {
        let frames = geometry.slot_number(JournalPosition(entry_bytes as u64)) * 2 + 3;
        (entry_bytes + BLOCK_BYTES) as u64 + frames * (2 * HEADER_BYTES + ALIGNMENT) as u64
    }

    #[inline]
    pub fn start(&self) -> JournalPosition {
        self.start
    }

    #[inline]
    pub fn end(&self) -> JournalPosition {
        JournalPosition(self.start.0 + self.image.len() as u64)
    }

    #[inline]
    pub fn image(&self) -> &[u8] {
        &self.image
    }

    #[inline]
    pub fn push(&mut self, mut bytes: &[u8]) {
        loop {
            let geometry = self.geometry;
            let frame = self.open();
            let room = geometry.left_in_slot(frame.position) - HEADER_BYTES - frame.payload_len;
            let (fits, rest) = bytes.split_at(room.min(bytes.len()));
            frame.payload_len += fits.len();
            self.image.extend(fits);
            if rest.is_empty() {
                return;
            }
            self.close();
            bytes = rest;
        }
    }

    #[inline]
    pub fn open(&mut self) -> &mut Frame {
        let position = self.end();
        self.open.get_or_insert_with(|| {
            self.image.extend(&[0; HEADER_BYTES]);
            Frame { position, ..Frame::default() }
        })
    }

    #[inline(always)]
    pub fn close(&mut self) {
        if let Some(frame) = self.open.take() {
            match (self.geometry.next_position(&frame).0 - self.end().0) as usize {
                padding @ ..ALIGNMENT => self.image.pad(padding),
                padding => self.image.extend_zeroed(padding),
            }
            self.closed.push(frame);
        }
    }

    /// Makes the next frame start a new block.
    pub fn end_block(&mut self) {
        if self.open.is_some() || !self.end().0.is_multiple_of(BLOCK_BYTES as u64) {
            self.open().ends_block = true;
            self.close();
        }
    }

    /// Writes the headers of the closed frames, with what `stamp` says of the journal as a whole.
    #[inline]
    pub fn seal(&mut self, stamp: Stamp) {
        for frame in self.closed.drain(..) {
            let frame = Frame { synced: stamp.synced, generation: stamp.generation, slots: stamp.slots, ..frame };
            frame.write(&mut self.image[(frame.position.0 - self.start.0) as usize..], self.geometry.salt);
        }
    }

    /// Empties the buffer, for frames from `start` on.
    #[inline]
    pub fn restart(&mut self, start: JournalPosition) {
        self.start = start;
        self.image.clear(KEEP_BYTES);
    }

    pub fn free_memory(&mut self) {
        if self.image.is_empty() {
            self.image.clear(0);
        }
    }
}

/// The fields that every frame repeats. See [`Frame`].
#[derive(Clone, Copy)]
pub(super) struct Stamp {
    pub synced: JournalPosition,
    pub generation: u32,
    pub slots: u16,
}
