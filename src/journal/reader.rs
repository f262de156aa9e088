//! Reads on through a journal that another process may be writing, and changes nothing.
//!
//! It stops at the first place where no intact frame follows. Whether that is the end, damage, or a slot that has been
//! used again is for the caller to judge.

use super::JournalFile;
use crate::{
    Error, Result,
    format::{
        Decoded, JournalPosition,
        checkpoint::JournalMark,
        entry::Entry,
        frame::{Frame, HEADER_BYTES},
    },
};
use std::io::ErrorKind;

pub(crate) struct JournalReader {
    pub file: JournalFile,
    position: JournalPosition,
    generation: u32,
    /// The slot that holds the position, once a frame has been found in it.
    slot: Option<u16>,
    /// Payloads that have been read and not yet taken, and how much of that is whole entries.
    stream: Vec<u8>,
    whole: usize,
}

impl JournalReader {
    pub const END: JournalPosition = JournalPosition(u64::MAX);

    pub fn new(file: JournalFile, mark: JournalMark) -> Result<Self> {
        if !file.geometry.goes_with(mark) {
            return Err(Error::corrupt(file.path(), 0, "it is another log's journal; see `skidway repair`"));
        }
        let JournalMark { position, generation, .. } = mark;
        Ok(Self { file, position, generation, slot: None, stream: Vec::new(), whole: 0 })
    }

    pub fn position(&self) -> JournalPosition {
        self.position
    }

    /// The error for a frame that should be at the position.
    pub fn lost_frame(&self) -> Error {
        let detail = format!("a frame that was published, at journal position {}, is lost", self.position.0);
        Error::corrupt(self.file.path(), self.slot.map_or(0, |slot| self.place_in(slot)), detail)
    }

    /// Makes durable all that has been read, whoever wrote it.
    pub fn sync(&self) -> Result<()> {
        self.file.sync()
    }

    pub fn has_more(&self) -> Result<bool> {
        self.find_next().map(|found| found.is_some())
    }

    /// Takes in the frames that start before `limit`.
    pub fn read_until(&mut self, limit: JournalPosition) -> Result<()> {
        while self.position < limit
            && let Some((slot, bytes)) = self.find_next()?
        {
            let start = self.position;
            while self.position < limit
                && let Some((frame, payload)) =
                    bytes.get((self.position.0 - start.0) as usize..).and_then(|rest| self.next_in(rest))
            {
                self.take_in(frame, payload).map_err(|cause| cause.in_file(self.file.path(), self.place_in(slot)))?;
            }
            self.slot = (self.file.geometry.within_slot(self.position) > 0).then_some(slot);
        }
        Ok(())
    }

    /// Gives `apply` each whole entry that has been read, once.
    pub fn drain(&mut self, mut apply: impl FnMut(Entry) -> Decoded<()>) -> Result<()> {
        let mut entries = &self.stream[..self.whole];
        while let Ok(Some(entry)) = Entry::split(entries) {
            entry.check().and_then(|()| apply(entry)).map_err(|cause| cause.in_file(self.file.path(), 0))?;
            entries = &entries[entry.bytes.len()..];
        }
        self.stream = self.stream.split_off(std::mem::take(&mut self.whole));
        Ok(())
    }

    fn take_in(&mut self, frame: Frame, payload: &[u8]) -> Decoded<()> {
        if frame.opens_generation {
            self.stream.truncate(self.whole);
        }
        self.stream.extend_from_slice(payload);
        while let Some(entry) = Entry::split(&self.stream[self.whole..])? {
            self.whole += entry.bytes.len();
        }
        (self.position, self.generation) = (self.file.geometry.next_position(&frame), frame.generation);
        Ok(())
    }

    /// The slot with the next frame, and its bytes from there on. Of two candidates the later generation is right.
    fn find_next(&self) -> Result<Option<(u16, Vec<u8>)>> {
        let slots = match self.slot {
            Some(slot) => slot..slot + 1,
            None => 0..self.file.slots()?,
        };
        let mut best: Option<(u32, u16, Vec<u8>)> = None;
        for slot in slots {
            let Some(bytes) = self.rest_of(slot)? else { continue };
            if let Some((Frame { generation, .. }, _)) = self.next_in(&bytes)
                && best.as_ref().is_none_or(|best| best.0 < generation)
            {
                best = Some((generation, slot, bytes));
            }
        }
        Ok(best.map(|(_, slot, bytes)| (slot, bytes)))
    }

    /// A slot's bytes from the position on, if they claim that position.
    fn rest_of(&self, slot: u16) -> Result<Option<Vec<u8>>> {
        let read = |len| {
            let mut bytes = vec![0; len];
            match self.file.read(&mut bytes, self.place_in(slot)) {
                // A writer that closes gives slots back.
                Err(error) if error.is_io(ErrorKind::UnexpectedEof) => Ok(None),
                read => read.map(|()| Some(bytes)),
            }
        };
        match read(HEADER_BYTES)?.and_then(|header| Frame::claimed_position(&header)) {
            Some(claimed) if claimed == self.position => read(self.file.geometry.left_in_slot(claimed)),
            _ => Ok(None),
        }
    }

    fn next_in<'a>(&self, bytes: &'a [u8]) -> Option<(Frame, &'a [u8])> {
        Frame::read(bytes, self.file.geometry.salt).filter(|(frame, _)| {
            let follows =
                frame.generation == self.generation || frame.generation > self.generation && frame.opens_generation;
            follows && frame.position == self.position
        })
    }

    fn place_in(&self, slot: u16) -> u64 {
        self.file.start_of(slot) + self.file.geometry.within_slot(self.position) as u64
    }
}
