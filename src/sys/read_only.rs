//! A file system that refuses every change, so that a read-only log cannot make one whichever path its code takes.

use super::device::{Device, DeviceFile, DeviceVolume, DirectoryLock, Mode};
use std::{io, path::Path, sync::Arc};

pub(super) struct ReadOnly(pub Arc<dyn Device>);

fn refused<T>() -> io::Result<T> {
    Err(io::ErrorKind::ReadOnlyFilesystem.into())
}

impl Device for ReadOnly {
    fn open(&self, path: &Path, mode: Mode) -> io::Result<Box<dyn DeviceFile>> {
        if mode == Mode::Read { self.0.open(path, mode) } else { refused() }
    }

    fn create_dir(&self, _: &Path) -> io::Result<()> {
        refused()
    }

    fn list(&self, path: &Path) -> io::Result<Vec<String>> {
        self.0.list(path)
    }

    fn remove_file(&self, _: &Path) -> io::Result<()> {
        refused()
    }

    fn rename(&self, _: &Path, _: &Path) -> io::Result<()> {
        refused()
    }

    fn remove_tree(&self, _: &Path) -> io::Result<()> {
        refused()
    }

    fn sync_dir(&self, _: &Path) -> io::Result<()> {
        refused()
    }

    fn try_lock(&self, _: &Path) -> io::Result<Option<DirectoryLock>> {
        refused()
    }

    fn is_locked(&self, path: &Path) -> io::Result<bool> {
        self.0.is_locked(path)
    }

    fn free_bytes(&self, path: &Path) -> Option<u64> {
        self.0.free_bytes(path)
    }

    fn volume(&self, _: &Path) -> Option<Box<dyn DeviceVolume>> {
        None
    }
}
