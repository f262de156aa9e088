//! Faster paths that Linux offers, and the crate's only `unsafe` code.

use super::{
    AlignedBuffer, BLOCK_BYTES,
    device::{DeviceVolume, FileMap, FileView, Pager},
};
use memmap2::{Advice, MmapOptions, MmapRaw, UncheckedAdvice};
use rustix::{fs::FallocateFlags, io::Errno};
use std::{
    fs::{File, OpenOptions},
    io,
    ops::Range,
    os::{
        fd::AsRawFd,
        unix::fs::{FileExt, OpenOptionsExt},
    },
    path::Path,
    sync::Arc,
};

// `f_type` values, from statfs(2).
const EXT4: u32 = 0xEF53;
const XFS: u32 = 0x5846_5342;
const TMPFS: u32 = 0x0102_1994;
const BTRFS: u32 = 0x9123_683E;

fn is_on(file: &File, kinds: &[u32]) -> bool {
    rustix::fs::fstatfs(file).is_ok_and(|stat| kinds.contains(&(stat.f_type as u32)))
}

/// Each append reads the clock, and the standard library's way takes half as long again.
#[inline]
pub(super) fn wall_ms() -> i64 {
    let now = rustix::time::clock_gettime(rustix::time::ClockId::Realtime);
    now.tv_sec * 1000 + i64::from(now.tv_nsec as u32 / 1_000_000)
}

pub(super) fn open_direct(mut options: OpenOptions, path: &Path) -> io::Result<File> {
    let file = options.custom_flags(libc::O_DIRECT).open(path)?;
    // Some file systems take the flag and then want a coarser alignment than ours.
    file.read_exact_at(&mut AlignedBuffer::zeroed(BLOCK_BYTES), 0)?;
    Ok(file)
}

/// Spares each read the check of the file's access time, which only the file's owner may ask for.
pub(super) fn open_without_access_times(options: OpenOptions, path: &Path) -> io::Result<File> {
    match options.clone().custom_flags(libc::O_NOATIME).open(path) {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => options.open(path),
        opened => opened,
    }
}

pub(super) fn allocate(file: &File, range: Range<u64>) -> io::Result<bool> {
    let allocate = || rustix::fs::fallocate(file, FallocateFlags::empty(), range.start, range.end - range.start);
    match rustix::io::retry_on_intr(allocate) {
        Ok(()) => Ok(true),
        Err(Errno::OPNOTSUPP) => Ok(false),
        Err(error) => Err(error.into()),
    }
}

pub(super) fn preallocate(file: &File, range: Range<u64>) {
    // Elsewhere it does not help, and on Btrfs it turns compression off.
    if is_on(file, &[EXT4, XFS]) {
        let _ = rustix::fs::fallocate(file, FallocateFlags::KEEP_SIZE, range.start, range.end - range.start);
    }
}

pub(super) fn start_writeback(file: &File, range: Range<u64>) {
    let (Ok(start), Ok(len)) = (range.start.try_into(), (range.end - range.start).try_into()) else { return };
    // SAFETY: the call takes no pointers, and `file` keeps the descriptor open. Without a flag to wait it does not
    // consume write errors, so the next sync still reports them.
    unsafe { libc::sync_file_range(file.as_raw_fd(), start, len, libc::SYNC_FILE_RANGE_WRITE) };
}

pub(super) fn ask_for_huge_pages<T>(memory: &mut [T]) {
    let skipped = (memory.as_ptr().addr().wrapping_neg() % BLOCK_BYTES).min(size_of_val(memory));
    let (start, len) = (memory.as_mut_ptr().wrapping_byte_add(skipped), size_of_val(memory) - skipped);
    // SAFETY: the memory is the caller's, and this advice changes only how it is backed, never what it holds.
    unsafe { libc::madvise(start.cast(), len - len % BLOCK_BYTES, libc::MADV_HUGEPAGE) };
}

pub(super) fn volume(path: &Path) -> Option<Box<dyn DeviceVolume>> {
    let system = rustix::system::uname();
    let mut numbers = system.release().to_str().ok()?.split(|c: char| !c.is_ascii_digit()).map(str::parse::<u32>);
    // Earlier kernels let syncfs succeed after some failed writes.
    let reports_errors = (numbers.next()?.ok()?, numbers.next()?.ok()?) >= (5, 17);
    let directory = File::open(path).ok()?;
    (reports_errors && is_on(&directory, &[EXT4, XFS, TMPFS, BTRFS])).then(|| Box::new(Volume(directory)) as _)
}

struct Volume(File);

impl DeviceVolume for Volume {
    fn sync(&self) -> io::Result<()> {
        rustix::fs::syncfs(&self.0)?;
        // An ext4 without a journal writes its inodes after the flush that syncfs sends, so send another.
        self.0.sync_all()
    }
}

pub(super) fn map(file: &File, len: u64) -> Option<Box<dyn FileMap>> {
    // A copy-on-write file system needs new space for each overwrite, and a full disk would then raise SIGBUS.
    if !is_on(file, &[EXT4, XFS, TMPFS]) {
        return None;
    }
    Some(Box::new(Map(MmapOptions::new().len(len.try_into().ok()?).map_raw(file).ok()?.into())))
}

pub(super) fn view(file: &File) -> Option<Box<dyn FileView>> {
    let map = MmapOptions::new().map_raw_read_only(file).ok()?;
    // Otherwise each miss of the page cache would read the pages around it too.
    map.advise(Advice::Random).ok()?;
    Some(Box::new(View(map)))
}

struct View(MmapRaw);

impl FileView for View {
    fn read(&self, buffer: &mut [u8], position: u64) -> bool {
        let is_inside = position.saturating_add(buffer.len() as u64) <= self.0.len() as u64;
        if is_inside {
            // SAFETY: the range lies inside the map. No reference into the map is ever made, and callers check the
            // copy, so others who change the file break no aliasing rule. If they shorten it, the copy raises SIGBUS.
            unsafe { self.0.as_ptr().add(position as usize).copy_to_nonoverlapping(buffer.as_mut_ptr(), buffer.len()) };
        }
        is_inside
    }
}

struct Map(Arc<MmapRaw>);

impl FileMap for Map {
    fn write(&mut self, bytes: &[u8], position: u64) {
        assert!(position.saturating_add(bytes.len() as u64) <= self.0.len() as u64, "writes stay inside the map");
        // SAFETY: the range lies inside the map, as just checked. No reference into the map is ever made, so `bytes`
        // cannot overlap it and others who change the file break no aliasing rule. If they shorten it, the copy
        // raises SIGBUS, which is defined.
        unsafe { self.0.as_mut_ptr().add(position as usize).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        super::prefetch_after(self.0.as_ptr().wrapping_add(position as usize), bytes.len());
    }

    fn pager(&self) -> Option<Box<dyn Pager>> {
        Some(Box::new(Map(self.0.clone())))
    }
}

impl Map {
    /// The start and length of the part of `range` that is mapped.
    fn clamp(&self, range: Range<u64>) -> (usize, usize) {
        let [start, end] = [range.start, range.end].map(|bound| bound.min(self.0.len() as u64) as usize);
        (start, end.saturating_sub(start))
    }
}

impl Pager for Map {
    fn fault_in(&self, range: Range<u64>) {
        let (start, len) = self.clamp(range);
        let _ = self.0.advise_range(Advice::PopulateWrite, start, len);
    }

    fn let_go(&self, range: Range<u64>) {
        let (start, len) = self.clamp(range);
        // SAFETY: the range lies inside the map. The map is shared, so what was written stays in the page cache and
        // the next access finds it there.
        let _ = unsafe { self.0.unchecked_advise_range(UncheckedAdvice::DontNeed, start, len) };
    }
}

#[inline(always)]
pub(super) fn prefetch(_address: *const u8) {
    #[cfg(all(target_arch = "x86_64", not(miri)))]
    // SAFETY: the instruction is a hint. It changes no memory and does not fault, whatever the address.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) _address, options(nostack, readonly, preserves_flags));
    }
}
