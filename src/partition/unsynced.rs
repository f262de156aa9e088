//! The files and directories that the next checkpoint must sync.

use super::paths::SegmentKey;
use crate::{
    Result,
    format::Map,
    sys::{Disk, File, Volume, ignore_missing},
};
use std::{collections::BTreeSet, mem, path::PathBuf, sync::Arc};

/// A file stays open until it is synced: once it is closed, the kernel may forget that writing it failed. Past the
/// limit on descriptors, the whole file system is synced instead where that reports such failures too, so that
/// thousands of partitions cost one sync.
pub(crate) struct Unsynced {
    files: Map<SegmentKey, File>,
    directories: BTreeSet<PathBuf>,
    max_files: usize,
    volume: Option<Arc<Volume>>,
    needs_volume: bool,
}

impl Unsynced {
    pub(super) fn new(max_files: usize, volume: Option<Arc<Volume>>) -> Self {
        Self { files: Map::default(), directories: BTreeSet::new(), max_files, volume, needs_volume: false }
    }

    pub(super) fn file(&self, key: SegmentKey) -> Option<&File> {
        self.files.get(&key)
    }

    /// Makes room for one more file. An error is a failed sync.
    pub(super) fn make_room(&mut self) -> Result<()> {
        if self.files.len() < self.max_files {
            Ok(())
        } else if self.volume.is_some() {
            self.needs_volume = true;
            self.files.clear();
            Ok(())
        } else {
            self.sync_files()
        }
    }

    pub(super) fn add_file(&mut self, key: SegmentKey, file: File) {
        self.files.insert(key, file);
    }

    pub(super) fn forget_file(&mut self, key: SegmentKey) {
        self.files.remove(&key);
    }

    pub(super) fn add_directory(&mut self, directory: PathBuf) {
        self.needs_volume |= self.volume.is_some() && self.directories.len() >= 2 * self.max_files;
        if !self.needs_volume {
            self.directories.insert(directory);
        }
    }

    /// Hands everything over. Files are opened anew for later writes, because a descriptor reports a failure once,
    /// and two threads that shared one could not both learn of it.
    pub(super) fn take(&mut self) -> Self {
        mem::replace(self, Self::new(self.max_files, self.volume.clone()))
    }

    /// After an error, what is left can be synced by calling this again.
    pub fn sync(&mut self, disk: &Disk) -> Result<()> {
        if let Some(volume) = self.volume.as_ref().filter(|_| self.needs_volume) {
            volume.sync()?;
            self.take();
        }
        self.sync_files()?;
        while let Some(directory) = self.directories.last() {
            // That of a deleted topic is gone.
            ignore_missing(disk.sync_dir(directory))?;
            self.directories.pop_last();
        }
        Ok(())
    }

    fn sync_files(&mut self) -> Result<()> {
        self.files.drain().try_for_each(|(_, file)| file.sync())
    }
}
