//! What a file system must offer. The engine uses it through [`Disk`](super::Disk), which adds paths to errors.

use std::{io, ops::Range, path::Path};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    Read,
    /// Reads and writes a file that exists.
    Write,
    /// As `Write`, making the file if there is none. What it holds is kept.
    Create,
    /// As `Write`, past the page cache: buffers, positions and lengths must be aligned to blocks. Fails where the
    /// file system cannot do that.
    Direct,
}

pub(crate) trait Device: Send + Sync {
    fn open(&self, path: &Path, mode: Mode) -> io::Result<Box<dyn DeviceFile>>;
    fn create_dir(&self, path: &Path) -> io::Result<()>;
    /// The names in a directory, in any order.
    fn list(&self, path: &Path) -> io::Result<Vec<String>>;
    fn remove_file(&self, path: &Path) -> io::Result<()>;
    /// Replaces `to`, in the same directory.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    /// Removes a directory with all that it holds.
    fn remove_tree(&self, path: &Path) -> io::Result<()>;
    /// Makes the directory's entries durable.
    fn sync_dir(&self, path: &Path) -> io::Result<()>;
    /// Locks a file that exists, or gives `None` if it is locked already.
    fn try_lock(&self, path: &Path) -> io::Result<Option<DirectoryLock>>;
    /// Whether someone holds that lock. Looking may itself hold it for an instant, and needs no right to write.
    fn is_locked(&self, path: &Path) -> io::Result<bool>;
    /// Gives a file a second name, where the file system can.
    fn link(&self, _from: &Path, _to: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
    /// The space that this process may still take on the file system of `path`, if that can be told.
    fn free_bytes(&self, path: &Path) -> Option<u64>;
    /// The file system that holds `path`, if it can be synced whole and then reports every failed write since now.
    fn volume(&self, path: &Path) -> Option<Box<dyn DeviceVolume>>;
}

/// Unlocks when dropped.
pub(crate) type DirectoryLock = Box<dyn Send + Sync>;

pub(crate) trait DeviceVolume: Send + Sync {
    fn sync(&self) -> io::Result<()>;
}

pub(crate) trait DeviceFile: Send + Sync {
    /// Fails with `UnexpectedEof` if the file ends first.
    fn read_exact_at(&self, buffer: &mut [u8], position: u64) -> io::Result<()>;
    fn write_all_at(&self, bytes: &[u8], position: u64) -> io::Result<()>;
    fn len(&self) -> io::Result<u64>;
    fn set_len(&self, len: u64) -> io::Result<()>;
    /// Makes the file's bytes and length durable, but not its name.
    fn sync(&self) -> io::Result<()>;

    /// Takes disk space for `range` without writing it, and grows the file to its end. Gives `false` where the file
    /// system cannot.
    fn allocate(&self, _range: Range<u64>) -> io::Result<bool> {
        Ok(false)
    }

    /// A hint that `range` will be written. Any space that it takes beyond the file's end is not part of its length,
    /// and is freed by [`set_len`](Self::set_len).
    fn preallocate(&self, _range: Range<u64>) {}

    /// A hint that `range` is complete, so that the next sync finds less to do.
    fn start_writeback(&self, _range: Range<u64>) {}

    /// Maps the first `len` bytes, which the file may grow into, if writing over allocated space cannot run out of
    /// room and [`sync`](Self::sync) covers the map.
    fn map(&self, _len: u64) -> Option<Box<dyn FileMap>> {
        None
    }

    /// Maps the file as long as it is now, for reads at random.
    fn view(&self) -> Option<Box<dyn FileView>> {
        None
    }
}

/// Reads a file without a system call.
pub(crate) trait FileView: Send + Sync {
    /// Fills `buffer`, or gives `false` if the view does not reach that far.
    fn read(&self, buffer: &mut [u8], position: u64) -> bool;
}

pub(crate) trait FileMap: Send {
    /// Copies `bytes` into space that the file already has.
    fn write(&mut self, bytes: &[u8], position: u64);

    fn pager(&self) -> Option<Box<dyn Pager>> {
        None
    }
}

/// Lets another thread do a map's paging for its writer. Neither call changes what the file holds.
pub(crate) trait Pager: Send {
    /// Takes the page faults for `range` now.
    fn fault_in(&self, range: Range<u64>);
    /// Unmaps the pages of `range` in one go. They then do not count towards the process's memory, and syncing them
    /// does not interrupt the writer's core once for each.
    fn let_go(&self, range: Range<u64>);
}
