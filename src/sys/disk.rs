//! Files as the engine uses them: every error names its path and what was being done.

use super::{
    device::{Device, DeviceFile, DeviceVolume, DirectoryLock, FileMap, Mode},
    view::LazyView,
};
use crate::{Error, Result};
use std::{
    io::{self, ErrorKind},
    ops::Range,
    path::{Path, PathBuf},
    sync::Arc,
};

#[derive(Clone)]
pub(crate) struct Disk(Arc<dyn Device>);

impl Disk {
    pub fn new(device: Arc<dyn Device>) -> Self {
        Self(device)
    }

    /// The same files, through a disk that refuses to change them.
    pub fn read_only(&self) -> Self {
        Self(Arc::new(super::read_only::ReadOnly(self.0.clone())))
    }

    pub fn open(&self, path: PathBuf, mode: Mode) -> Result<File> {
        Ok(File { file: self.0.open(&path, mode).map_err(failed("open", &path))?, path, view: None })
    }

    /// Makes a directory and those above it. Gives the directories that gained an entry, which are not yet synced.
    pub fn create_dirs<'a>(&self, path: &'a Path) -> Result<Vec<&'a Path>> {
        let Some(parent) = path.parent() else { return Ok(Vec::new()) };
        let mut changed = Vec::new();
        let mut created = self.0.create_dir(path);
        if created.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound) {
            changed = self.create_dirs(parent)?;
            created = self.0.create_dir(path);
        }
        match created {
            Ok(()) => changed.push(parent),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            Err(error) => return Err(failed("create", path)(error)),
        }
        Ok(changed)
    }

    /// The names in a directory, sorted.
    pub fn list(&self, path: &Path) -> Result<Vec<String>> {
        let mut names = self.0.list(path).map_err(failed("list", path))?;
        names.sort_unstable();
        Ok(names)
    }

    /// Succeeds if the file is gone already.
    pub fn remove_file(&self, path: &Path) -> Result<()> {
        ignore_missing(self.0.remove_file(path).map_err(failed("remove", path))).map(drop)
    }

    /// Succeeds if the directory is gone already.
    pub fn remove_tree(&self, path: &Path) -> Result<()> {
        ignore_missing(self.0.remove_tree(path).map_err(failed("remove", path))).map(drop)
    }

    pub fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        self.0.rename(from, to).map_err(failed("rename", from))
    }

    pub fn free_bytes(&self, path: &Path) -> Option<u64> {
        self.0.free_bytes(path)
    }

    pub fn sync_dir(&self, path: &Path) -> Result<()> {
        self.0.sync_dir(path).map_err(failed("sync", path))
    }

    /// Makes the whole way to `path` durable, since an earlier attempt that failed may have made any part of it.
    pub fn sync_dirs_above(&self, path: &Path) -> Result<()> {
        use ErrorKind::{InvalidInput, PermissionDenied, ReadOnlyFilesystem, Unsupported};
        // A service may have no right to read the directory above its own, and a read-only root or an automounter's
        // cannot be synced. Then the service made nothing there.
        let cannot = |error: &Error| {
            [PermissionDenied, InvalidInput, ReadOnlyFilesystem, Unsupported].iter().any(|&kind| error.is_io(kind))
        };
        let sync = |above| self.sync_dir(above).or_else(|error| if cannot(&error) { Ok(()) } else { Err(error) });
        path.ancestors().skip(1).try_for_each(sync)
    }

    pub fn try_lock(&self, path: &Path) -> Result<Option<DirectoryLock>> {
        self.0.try_lock(path).map_err(failed("lock", path))
    }

    pub fn is_locked(&self, path: &Path) -> Result<bool> {
        self.0.is_locked(path).map_err(failed("lock", path))
    }

    pub fn link(&self, from: &Path, to: &Path) -> Result<()> {
        self.0.link(from, to).map_err(failed("link", from))
    }

    pub fn volume(&self, path: &Path) -> Option<Volume> {
        self.0.volume(path).map(|volume| Volume { volume, path: path.to_owned() })
    }
}

/// A whole file system. See [`Device::volume`].
pub(crate) struct Volume {
    volume: Box<dyn DeviceVolume>,
    path: PathBuf,
}

impl Volume {
    pub fn sync(&self) -> Result<()> {
        self.volume.sync().map_err(failed("sync the file system of", &self.path))
    }
}

/// An open file. See [`DeviceFile`] for what the methods promise.
pub(crate) struct File {
    file: Box<dyn DeviceFile>,
    path: PathBuf,
    view: Option<Box<LazyView>>,
}

impl File {
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The same file, whose small reads go through a memory map where that pays. It must never be cut below a place
    /// that is read.
    pub fn with_mapped_reads(self) -> Self {
        Self { view: Some(Box::default()), ..self }
    }

    #[inline]
    pub fn read_at(&self, buffer: &mut [u8], position: u64) -> Result<()> {
        if self.view.as_ref().is_some_and(|view| view.read(&*self.file, buffer, position)) {
            return Ok(());
        }
        self.file.read_exact_at(buffer, position).map_err(failed("read", &self.path))
    }

    /// Reads from `position` to the end, or `limit` bytes if that is less.
    pub fn read_from(&self, position: u64, limit: u64) -> Result<Vec<u8>> {
        let mut bytes = vec![0; self.len()?.saturating_sub(position).min(limit) as usize];
        self.read_at(&mut bytes, position)?;
        Ok(bytes)
    }

    pub fn write_at(&self, bytes: &[u8], position: u64) -> Result<()> {
        self.file.write_all_at(bytes, position).map_err(failed("write", &self.path))
    }

    pub fn len(&self) -> Result<u64> {
        self.file.len().map_err(failed("measure", &self.path))
    }

    pub fn set_len(&self, len: u64) -> Result<()> {
        self.file.set_len(len).map_err(failed("resize", &self.path))
    }

    pub fn sync(&self) -> Result<()> {
        self.file.sync().map_err(failed("sync", &self.path))
    }

    pub fn allocate(&self, range: Range<u64>) -> Result<bool> {
        self.file.allocate(range).map_err(failed("allocate", &self.path))
    }

    pub fn preallocate(&self, range: Range<u64>) {
        self.file.preallocate(range);
    }

    pub fn start_writeback(&self, range: Range<u64>) {
        // A small write is better left to go to the device with others.
        if range.end - range.start >= 32 << 10 {
            self.file.start_writeback(range);
        }
    }

    pub fn map(&self, len: u64) -> Option<Box<dyn FileMap>> {
        self.file.map(len)
    }
}

/// Turns "no such file" into `None`.
pub(crate) fn ignore_missing<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.is_not_found() => Ok(None),
        other => other.map(Some),
    }
}

fn failed(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |cause| match cause.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => Error::DiskFull { path: path.to_owned() },
        _ => Error::Io { action, path: path.to_owned(), cause: Arc::new(cause) },
    }
}
