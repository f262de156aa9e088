//! The simulated disk as one process sees it. Once that process has crashed, all its calls fail and change nothing.

use super::{Call, Fault, Machine, machine::State, tree::NodeId};
use crate::sys::{
    BLOCK_BYTES,
    device::{Device, DeviceFile, DeviceVolume, DirectoryLock, FileMap, Mode},
};
use std::{
    io::{ErrorKind, Result},
    ops::Range,
    path::{Path, PathBuf},
    sync::Arc,
};

#[derive(Clone)]
pub(crate) struct Process {
    machine: Arc<Machine>,
    crashes_before: u64,
}

impl Process {
    pub fn start(machine: Arc<Machine>) -> Self {
        Self { crashes_before: machine.counters().crashes, machine }
    }

    /// A call that a fault can leave partly done.
    fn call<T>(&self, call: Call, path: &Path, work: impl FnOnce(&mut State, Option<Fault>) -> Result<T>) -> Result<T> {
        self.machine.call(self.crashes_before, call, path, work)
    }

    /// A call that a fault leaves undone.
    fn atomic_call<T>(&self, call: Call, path: &Path, work: impl FnOnce(&mut State) -> Result<T>) -> Result<T> {
        self.call(call, path, |state, fault| if fault.is_some() { Err(ErrorKind::Other.into()) } else { work(state) })
    }

    fn if_alive<T>(&self, work: impl FnOnce(&mut State) -> Option<T>) -> Option<T> {
        let mut state = self.machine.lock();
        if state.counters.crashes == self.crashes_before { work(&mut state) } else { None }
    }

    fn handle(&self, state: &mut State, path: &Path, node: NodeId, mode: Mode) -> Handle {
        state.tree.open(node);
        state.counters.open_files += 1;
        state.counters.peak_open_files = state.counters.peak_open_files.max(state.counters.open_files);
        Handle { process: self.clone(), path: path.to_owned(), node, mode, holds_lock: false }
    }
}

impl Device for Process {
    fn open(&self, path: &Path, mode: Mode) -> Result<Box<dyn DeviceFile>> {
        self.atomic_call(Call::Open, path, |state| {
            let node = match state.tree.find(path) {
                Ok(_) if mode == Mode::Direct && !state.capabilities.direct => Err(ErrorKind::Unsupported.into()),
                Err(_) if mode == Mode::Create => state.tree.create_file(path),
                found => found,
            }?;
            state.tree.file(node)?;
            Ok(Box::new(self.handle(state, path, node, mode)) as _)
        })
    }

    fn create_dir(&self, path: &Path) -> Result<()> {
        self.atomic_call(Call::CreateDirectory, path, |state| state.tree.create_directory(path).map(drop))
    }

    fn list(&self, path: &Path) -> Result<Vec<String>> {
        self.atomic_call(Call::List, path, |state| {
            let mut names = state.tree.list(path)?;
            state.rng.shuffle(&mut names);
            Ok(names)
        })
    }

    fn remove_file(&self, path: &Path) -> Result<()> {
        self.atomic_call(Call::Remove, path, |state| {
            state.tree.file(state.tree.find(path)?)?;
            state.tree.unlink(path)
        })
    }

    fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        self.atomic_call(Call::Rename, from, |state| state.tree.rename(from, to))
    }

    fn link(&self, from: &Path, to: &Path) -> Result<()> {
        self.atomic_call(Call::Link, from, |state| state.tree.link(from, to))
    }

    fn free_bytes(&self, _: &Path) -> Option<u64> {
        self.if_alive(|state| state.tree.capacity.map(|capacity| capacity.saturating_sub(state.tree.used_bytes())))
    }

    fn remove_tree(&self, path: &Path) -> Result<()> {
        self.call(Call::Remove, path, |state, fault| {
            let doomed = state.tree.walk(path)?;
            let count = if fault.is_some() { state.rng.usize(..doomed.len()) } else { doomed.len() };
            doomed[..count].iter().try_for_each(|(path, _)| state.tree.unlink(path))
        })
    }

    fn sync_dir(&self, path: &Path) -> Result<()> {
        self.atomic_call(Call::Sync, path, |state| state.tree.sync_directory(path))
    }

    fn try_lock(&self, path: &Path) -> Result<Option<DirectoryLock>> {
        self.atomic_call(Call::Lock, path, |state| {
            let node = state.tree.find(path)?;
            if state.locked.contains(&node) {
                return Ok(None);
            }
            state.locked.push(node);
            let mut handle = self.handle(state, path, node, Mode::Read);
            handle.holds_lock = true;
            Ok(Some(Box::new(handle) as _))
        })
    }

    fn is_locked(&self, path: &Path) -> Result<bool> {
        self.atomic_call(Call::Lock, path, |state| Ok(state.locked.contains(&state.tree.find(path)?)))
    }

    fn volume(&self, path: &Path) -> Option<Box<dyn DeviceVolume>> {
        self.if_alive(|state| {
            let node = state.tree.find(path).ok().filter(|_| state.capabilities.volume_sync)?;
            Some(Box::new(Volume(self.handle(state, path, node, Mode::Read))) as _)
        })
    }
}

/// A descriptor.
struct Handle {
    process: Process,
    path: PathBuf,
    node: NodeId,
    mode: Mode,
    holds_lock: bool,
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.process.if_alive(|state| {
            state.tree.close(self.node);
            state.counters.open_files -= 1;
            state.locked.retain(|&node| !self.holds_lock || node != self.node);
            Some(())
        });
    }
}

impl Handle {
    fn check_writable(&self) -> Result<()> {
        if self.mode == Mode::Read { Err(ErrorKind::PermissionDenied.into()) } else { Ok(()) }
    }

    fn check_aligned(&self, buffer: &[u8], position: u64) {
        let is_aligned = (buffer.as_ptr().addr() | buffer.len() | position as usize).is_multiple_of(BLOCK_BYTES);
        assert!(self.mode != Mode::Direct || is_aligned, "direct I/O on {:?} is not aligned to blocks", self.path);
    }

    fn resize(&self, state: &mut State, len: usize) -> Result<()> {
        self.check_writable()?;
        if len > state.tree.room_for(self.node)? {
            return Err(ErrorKind::StorageFull.into());
        }
        state.tree.file_mut(self.node).map(|file| file.set_len(len))
    }
}

impl DeviceFile for Handle {
    fn read_exact_at(&self, buffer: &mut [u8], position: u64) -> Result<()> {
        self.check_aligned(buffer, position);
        self.process.atomic_call(Call::Read, &self.path, |state| {
            let file = state.tree.file(self.node)?;
            if !buffer.is_empty() && position.saturating_add(buffer.len() as u64) > file.len() as u64 {
                return Err(ErrorKind::UnexpectedEof.into());
            }
            file.read(buffer, position as usize);
            Ok(())
        })
    }

    fn write_all_at(&self, bytes: &[u8], position: u64) -> Result<()> {
        self.check_writable()?;
        self.check_aligned(bytes, position);
        self.process.call(Call::Write, &self.path, |state, fault| {
            let room = state.tree.room_for(self.node)?.saturating_sub(position as usize);
            let len = written_before(fault, bytes.len(), state).min(room);
            state.tree.file_mut(self.node)?.write(&bytes[..len], position as usize);
            if len < bytes.len() { Err(ErrorKind::StorageFull.into()) } else { Ok(()) }
        })
    }

    fn len(&self) -> Result<u64> {
        self.process.atomic_call(Call::Measure, &self.path, |state| Ok(state.tree.file(self.node)?.len() as u64))
    }

    fn set_len(&self, len: u64) -> Result<()> {
        self.process.atomic_call(Call::Resize, &self.path, |state| self.resize(state, len as usize))
    }

    fn sync(&self) -> Result<()> {
        self.process.call(Call::Sync, &self.path, |state, fault| match fault {
            None => state.tree.file_mut(self.node).map(|file| file.sync()),
            Some(Fault::Kill | Fault::PowerCut | Fault::Panic) => Ok(()),
            Some(Fault::Error | Fault::DiskFull) => {
                let mut survives = state.chance_of_surviving();
                state.tree.file_mut(self.node).map(|file| file.fail_sync(&mut survives))
            }
        })
    }

    fn allocate(&self, range: Range<u64>) -> Result<bool> {
        self.process.atomic_call(Call::Resize, &self.path, |state| {
            if state.capabilities.allocate {
                self.resize(state, state.tree.file(self.node)?.len().max(range.end as usize))?;
            }
            Ok(state.capabilities.allocate)
        })
    }

    fn map(&self, len: u64) -> Option<Box<dyn FileMap>> {
        let map = Map { process: self.process.clone(), path: self.path.clone(), node: self.node, len: len as usize };
        self.process.if_alive(|state| state.capabilities.map.then_some(())).map(|()| Box::new(map) as _)
    }
}

/// How many of a write's bytes get stored.
fn written_before(fault: Option<Fault>, len: usize, state: &mut State) -> usize {
    match fault.map(|_| state.rng.u8(..4)) {
        Some(0) => 0,
        Some(1 | 2) => state.rng.usize(..=len),
        _ => len,
    }
}

struct Map {
    process: Process,
    path: PathBuf,
    node: NodeId,
    len: usize,
}

impl FileMap for Map {
    fn write(&mut self, bytes: &[u8], position: u64) {
        // Its only error is that the process has crashed, and then there is nobody to tell.
        let _ = self.process.call(Call::MappedWrite, &self.path, |state, fault| {
            let (len, position) = (written_before(fault, bytes.len(), state), position as usize);
            let file = state.tree.file_mut(self.node)?;
            assert!(position + bytes.len() <= file.len().min(self.len), "SIGBUS: a write past the end of a map");
            file.write(&bytes[..len], position);
            Ok(())
        });
    }
}

struct Volume(Handle);

impl DeviceVolume for Volume {
    fn sync(&self) -> Result<()> {
        self.0.process.call(Call::Sync, &self.0.path, |state, fault| {
            match fault {
                None => state.tree.sync_all(),
                Some(Fault::Kill | Fault::PowerCut | Fault::Panic) => {}
                Some(Fault::Error | Fault::DiskFull) => {
                    let mut survives = state.chance_of_surviving();
                    state.tree.fail_sync_of_all(&mut survives);
                }
            }
            Ok(())
        })
    }
}
