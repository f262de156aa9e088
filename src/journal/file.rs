//! The journal's file: a header block, then slots.

use crate::{
    Durability, Error, Result,
    format::frame::Geometry,
    sys::{AlignedBuffer, BLOCK_BYTES, Disk, File, FileMap, Mode, ignore_missing},
};
use std::{
    ops::Range,
    path::{Path, PathBuf},
};

const MAX_SLOT_BYTES: u64 = 256 << 10;
/// What a new journal has, and a closed one keeps so that it opens on a full disk.
pub(super) const MIN_SLOTS: u16 = 3;

pub(crate) struct JournalFile {
    file: File,
    /// The same file, opened past the page cache, which makes a write and its sync faster.
    direct: Option<File>,
    pub geometry: Geometry,
}

impl JournalFile {
    /// Makes an empty journal that may grow to `cap_bytes`, and syncs it. Gives its number of slots.
    pub fn create(disk: &Disk, path: PathBuf, salt: u32, cap_bytes: usize) -> Result<u16> {
        let geometry = Geometry { salt, slot_bytes: MAX_SLOT_BYTES.min(1 << (cap_bytes / 16).ilog2()) };
        let journal = Self { file: disk.open(path, Mode::Create)?, direct: None, geometry };
        journal.file.set_len(0)?;
        let mut header = geometry.encode();
        header.resize(BLOCK_BYTES, 0);
        journal.file.write_at(&header, 0)?;
        journal.prepare(0..MIN_SLOTS, Durability::Synced)?;
        journal.file.sync().map(|()| MIN_SLOTS)
    }

    /// Whether there is a file here that is more than the start of an empty journal.
    pub fn was_used(disk: &Disk, path: PathBuf) -> Result<bool> {
        let Some(file) = ignore_missing(disk.open(path, Mode::Read))? else { return Ok(false) };
        let slots = file.read_from(BLOCK_BYTES as u64, u64::from(MIN_SLOTS) * MAX_SLOT_BYTES)?;
        Ok(slots.iter().any(|&byte| byte != 0))
    }

    pub fn open(disk: &Disk, path: PathBuf, durability: Durability) -> Result<Self> {
        let journal = Self::open_in(disk, path.clone(), Mode::Write)?;
        let direct = (durability == Durability::Synced).then(|| disk.open(path, Mode::Direct).ok()).flatten();
        Ok(Self { direct, ..journal })
    }

    pub fn open_read_only(disk: &Disk, path: PathBuf) -> Result<Self> {
        Self::open_in(disk, path, Mode::Read)
    }

    fn open_in(disk: &Disk, path: PathBuf, mode: Mode) -> Result<Self> {
        let file = ignore_missing(disk.open(path.clone(), mode))?;
        let file = file.ok_or_else(|| Error::corrupt(&path, 0, "the journal is missing"))?;
        let header = file.read_from(0, BLOCK_BYTES as u64)?;
        let geometry = Geometry::decode(&header).map_err(|error| error.in_file(&path, 0))?;
        Ok(Self { file, direct: None, geometry })
    }

    pub fn path(&self) -> &Path {
        self.file.path()
    }

    /// Where a slot starts in the file.
    #[inline]
    pub(super) fn start_of(&self, slot: u16) -> u64 {
        BLOCK_BYTES as u64 + u64::from(slot) * self.geometry.slot_bytes
    }

    /// The whole slots in the file. Part of one is left by growth that was interrupted.
    pub(super) fn slots(&self) -> Result<u16> {
        let slots = self.file.len()?.saturating_sub(BLOCK_BYTES as u64) / self.geometry.slot_bytes;
        Ok(slots.try_into().unwrap_or(u16::MAX))
    }

    pub(super) fn set_slots(&self, slots: u16) -> Result<()> {
        self.file.set_len(self.start_of(slots))
    }

    /// Gives new slots their space on disk. The next sync of the journal makes that durable.
    pub(super) fn prepare(&self, slots: Range<u16>, durability: Durability) -> Result<()> {
        let range = self.start_of(slots.start)..self.start_of(slots.end);
        // Space that is only allocated makes each sync update the file's metadata, which matters if every append syncs.
        if self.file.allocate(range)? && durability == Durability::Buffered {
            return Ok(());
        }
        self.write_zeros(slots)
    }

    pub(super) fn write_zeros(&self, slots: Range<u16>) -> Result<()> {
        let range = self.start_of(slots.start)..self.start_of(slots.end);
        // Only a long stretch is worth a huge page.
        let mut zeros = if slots.len() > usize::from(MIN_SLOTS) { self.buffer() } else { AlignedBuffer::default() };
        zeros.extend_zeroed(self.geometry.slot_bytes as usize);
        range.step_by(zeros.len()).try_for_each(|position| self.write_blocks(&zeros, position))
    }

    /// An empty buffer for [`write_blocks`](Self::write_blocks).
    pub(super) fn buffer(&self) -> AlignedBuffer {
        // A journal that was made for a small cap is for a program that counts its memory.
        let is_worth_it = self.direct.is_some() && self.geometry.slot_bytes == MAX_SLOT_BYTES;
        if is_worth_it { AlignedBuffer::for_direct_writes() } else { AlignedBuffer::default() }
    }

    pub(super) fn read(&self, buffer: &mut [u8], position: u64) -> Result<()> {
        self.file.read_at(buffer, position)
    }

    pub(super) fn write(&self, bytes: &[u8], position: u64) -> Result<()> {
        self.file.write_at(bytes, position)
    }

    /// Writes whole blocks from an aligned buffer.
    pub(super) fn write_blocks(&self, bytes: &[u8], position: u64) -> Result<()> {
        self.direct.as_ref().unwrap_or(&self.file).write_at(bytes, position)
    }

    pub(super) fn sync(&self) -> Result<()> {
        self.file.sync()
    }

    pub(super) fn map(&self, slots: u16) -> Option<Box<dyn FileMap>> {
        self.file.map(self.start_of(slots))
    }
}
