//! Making a copy of any number of files durable.

use super::{Disk, File, Volume};
use crate::Result;
use std::{cell::Cell, path::Path};

/// Syncing the file system also waits for other programs' writes, so a small copy does without.
const SINGLE_SYNCS: u32 = 64;

/// Syncs the first files and directories one by one, and the rest with their whole file system, where that can be done.
pub(crate) struct BulkSync<'a> {
    pub disk: &'a Disk,
    volume: Option<Volume>,
    asked: Cell<u32>,
}

impl<'a> BulkSync<'a> {
    /// For files below `directory`. It must come before they are written, or it would not learn of writes that fail.
    pub fn new(disk: &'a Disk, directory: &Path) -> Self {
        Self { disk, volume: disk.volume(directory), asked: Cell::new(0) }
    }

    pub fn sync_file(&self, file: &File) -> Result<()> {
        if self.puts_off() { Ok(()) } else { file.sync() }
    }

    pub fn sync_dir(&self, path: &Path) -> Result<()> {
        if self.puts_off() { Ok(()) } else { self.disk.sync_dir(path) }
    }

    /// Only after this is all that was asked for durable.
    pub fn sync(&self) -> Result<()> {
        self.volume.as_ref().filter(|_| self.asked.get() > SINGLE_SYNCS).map_or(Ok(()), Volume::sync)
    }

    fn puts_off(&self) -> bool {
        self.asked.set(self.asked.get().saturating_add(1));
        self.volume.is_some() && self.asked.get() > SINGLE_SYNCS
    }
}
