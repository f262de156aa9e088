//! The real file system, through the standard library. What only Linux offers is in `linux.rs`.

use super::device::{Device, DeviceFile, DeviceVolume, DirectoryLock, Mode};
#[cfg(target_os = "linux")]
use super::{device::FileMap, linux};
#[cfg(target_os = "linux")]
use std::ops::Range;
use std::{fs, io, path::Path};

pub(super) struct OsDevice;

impl Device for OsDevice {
    fn open(&self, path: &Path, mode: Mode) -> io::Result<Box<dyn DeviceFile>> {
        let mut options = fs::File::options();
        options.read(true).write(mode != Mode::Read).create(mode == Mode::Create).truncate(false);
        let file = match mode {
            #[cfg(target_os = "linux")]
            Mode::Direct => linux::open_direct(options, path)?,
            #[cfg(not(target_os = "linux"))]
            Mode::Direct => return Err(io::ErrorKind::Unsupported.into()),
            #[cfg(target_os = "linux")]
            Mode::Read => linux::open_without_access_times(options, path)?,
            _ => options.open(path)?,
        };
        Ok(Box::new(file))
    }

    fn create_dir(&self, path: &Path) -> io::Result<()> {
        fs::create_dir(path)
    }

    fn list(&self, path: &Path) -> io::Result<Vec<String>> {
        fs::read_dir(path)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn free_bytes(&self, _path: &Path) -> Option<u64> {
        // A file system that claims no blocks at all does not keep count.
        #[cfg(unix)]
        return rustix::fs::statvfs(_path)
            .ok()
            .filter(|at| at.f_blocks > 0)
            .map(|at| at.f_bavail.saturating_mul(at.f_frsize));
        #[cfg(not(unix))]
        None
    }

    fn remove_tree(&self, path: &Path) -> io::Result<()> {
        fs::remove_dir_all(path)
    }

    fn sync_dir(&self, path: &Path) -> io::Result<()> {
        // Windows has no call for this: syncing a file there makes its name durable too.
        if cfg!(unix) { fs::File::open(path)?.sync_all() } else { Ok(()) }
    }

    fn try_lock(&self, path: &Path) -> io::Result<Option<DirectoryLock>> {
        let file = fs::File::options().write(true).open(path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Box::new(Unlock(file)))),
            Err(fs::TryLockError::WouldBlock) => Ok(None),
            Err(fs::TryLockError::Error(error)) => Err(error),
        }
    }

    fn is_locked(&self, path: &Path) -> io::Result<bool> {
        let file = fs::File::open(path)?;
        match file.try_lock_shared() {
            Ok(()) => file.unlock().map(|()| false),
            Err(fs::TryLockError::WouldBlock) => Ok(true),
            Err(fs::TryLockError::Error(error)) => Err(error),
        }
    }

    fn link(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::hard_link(from, to)
    }

    fn volume(&self, _path: &Path) -> Option<Box<dyn DeviceVolume>> {
        #[cfg(target_os = "linux")]
        return linux::volume(_path);
        #[cfg(not(target_os = "linux"))]
        None
    }
}

/// Closing is not enough, because a child process may share the descriptor.
struct Unlock(fs::File);

impl Drop for Unlock {
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

impl DeviceFile for fs::File {
    #[cfg(unix)]
    fn read_exact_at(&self, buffer: &mut [u8], position: u64) -> io::Result<()> {
        std::os::unix::fs::FileExt::read_exact_at(self, buffer, position)
    }

    #[cfg(unix)]
    fn write_all_at(&self, bytes: &[u8], position: u64) -> io::Result<()> {
        std::os::unix::fs::FileExt::write_all_at(self, bytes, position)
    }

    #[cfg(windows)]
    fn read_exact_at(&self, buffer: &mut [u8], position: u64) -> io::Result<()> {
        use std::os::windows::fs::FileExt;
        transfer_all(buffer.len(), |done| self.seek_read(&mut buffer[done..], position + done as u64))
    }

    #[cfg(windows)]
    fn write_all_at(&self, bytes: &[u8], position: u64) -> io::Result<()> {
        use std::os::windows::fs::FileExt;
        transfer_all(bytes.len(), |done| self.seek_write(&bytes[done..], position + done as u64))
    }

    fn len(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn set_len(&self, len: u64) -> io::Result<()> {
        fs::File::set_len(self, len)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }

    #[cfg(target_os = "linux")]
    fn allocate(&self, range: Range<u64>) -> io::Result<bool> {
        linux::allocate(self, range)
    }

    #[cfg(target_os = "linux")]
    fn preallocate(&self, range: Range<u64>) {
        linux::preallocate(self, range);
    }

    #[cfg(target_os = "linux")]
    fn start_writeback(&self, range: Range<u64>) {
        linux::start_writeback(self, range);
    }

    #[cfg(target_os = "linux")]
    fn map(&self, len: u64) -> Option<Box<dyn FileMap>> {
        linux::map(self, len)
    }

    #[cfg(target_os = "linux")]
    fn view(&self) -> Option<Box<dyn super::device::FileView>> {
        linux::view(self)
    }
}

#[cfg(windows)]
fn transfer_all(len: usize, mut transfer: impl FnMut(usize) -> io::Result<usize>) -> io::Result<()> {
    let mut done = 0;
    while done < len {
        match transfer(done)? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            moved => done += moved,
        }
    }
    Ok(())
}
