//! The simulated computer's disk, with the faults and pauses that wait for a call to it.

use super::{
    Call, Calls, Fault,
    tree::{NodeId, Tree},
};
use fastrand::Rng;
use parking_lot::{Condvar, Mutex, MutexGuard};
use std::{
    io::{self, ErrorKind},
    panic,
    path::{Path, PathBuf},
    time::Duration,
};

/// What the simulated file system offers beyond plain reads and writes. The log takes a different path for each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Capabilities {
    /// Taking space for a file without writing it.
    pub allocate: bool,
    /// Writing through a memory map.
    pub map: bool,
    /// Writing past the page cache.
    pub direct: bool,
    /// Syncing the whole file system with one call.
    pub volume_sync: bool,
}

/// How the simulated disk has been used so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    /// Calls of every kind, leaving out those of a process that has crashed.
    pub calls: u64,
    /// The calls that were syncs.
    pub syncs: u64,
    /// The injected faults that have struck.
    pub faults: u64,
    /// Kills and power cuts.
    pub crashes: u64,
    /// The crashes that were power cuts.
    pub power_cuts: u64,
    /// The descriptors that are open now.
    pub open_files: usize,
    /// The most that have been open at once.
    pub peak_open_files: usize,
}

pub(crate) struct Machine {
    state: Mutex<State>,
    pause_changed: Condvar,
}

pub(super) struct State {
    pub tree: Tree,
    pub capabilities: Capabilities,
    pub counters: Counters,
    pub locked: Vec<NodeId>,
    pub rng: Rng,
    faults: Vec<(Calls, Fault)>,
    pauses: Vec<PausePoint>,
}

#[derive(Clone, Copy)]
pub(crate) struct PauseId(usize);

struct PausePoint {
    calls: Calls,
    is_reached: bool,
    is_released: bool,
}

impl Machine {
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let capabilities =
            Capabilities { allocate: rng.bool(), map: rng.bool(), direct: rng.bool(), volume_sync: rng.bool() };
        Self::with(Tree::default(), capabilities, rng)
    }

    fn with(tree: Tree, capabilities: Capabilities, rng: Rng) -> Self {
        let (counters, locked, faults, pauses) = Default::default();
        let state = State { tree, capabilities, counters, locked, rng, faults, pauses };
        Self { state: Mutex::new(state), pause_changed: Condvar::new() }
    }

    /// Another machine with a copy of the disk and its cache, on which nothing runs.
    pub fn fork(&self, seed: u64) -> Self {
        let state = self.lock();
        let mut tree = state.tree.clone();
        tree.close_all();
        Self::with(tree, state.capabilities, Rng::with_seed(seed))
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// Makes a call for the process that began after `crashes` crashes. `work` is told if a fault interrupts it, and
    /// then does the part that got done.
    pub(super) fn call<T>(
        &self,
        crashes: u64,
        call: Call,
        path: &Path,
        work: impl FnOnce(&mut State, Option<Fault>) -> io::Result<T>,
    ) -> io::Result<T> {
        let crashed = || io::Error::other("the simulated process has crashed");
        let mut state = self.lock();
        if state.counters.crashes == crashes {
            self.wait_out_pauses(&mut state, call, path);
        }
        if state.counters.crashes != crashes {
            return Err(crashed());
        }
        state.counters.calls += 1;
        // Otherwise one seed would give a fault the same luck at whichever call it struck.
        state.rng.u64(..);
        state.counters.syncs += u64::from(call == Call::Sync);
        let Some(fault) = state.take_fault(call, path) else { return work(&mut state, None) };
        if fault != Fault::Panic {
            let _ = work(&mut state, Some(fault));
        }
        match fault {
            Fault::Error => return Err(io::Error::other("a simulated I/O error")),
            Fault::DiskFull => return Err(ErrorKind::StorageFull.into()),
            Fault::Kill => state.kill(),
            Fault::PowerCut => state.cut_power(),
            Fault::Panic => panic::resume_unwind(Box::new("a simulated panic")),
        }
        Err(crashed())
    }

    fn wait_out_pauses(&self, state: &mut MutexGuard<State>, call: Call, path: &Path) {
        for index in 0..state.pauses.len() {
            let pause = &mut state.pauses[index];
            if !pause.is_released && pause.calls.see(call, path) {
                pause.is_reached = true;
                self.pause_changed.notify_all();
                self.pause_changed.wait_while(state, |state| !state.pauses[index].is_released);
            }
        }
    }

    pub fn pause(&self, calls: Calls) -> PauseId {
        let pauses = &mut self.lock().pauses;
        pauses.push(PausePoint { calls, is_reached: false, is_released: false });
        PauseId(pauses.len() - 1)
    }

    pub fn wait_until_reached(&self, pause: PauseId, timeout: Duration) -> bool {
        let mut state = self.lock();
        self.pause_changed.wait_while_for(&mut state, |state| !state.pauses[pause.0].is_reached, timeout);
        state.pauses[pause.0].is_reached
    }

    pub fn release(&self, pause: PauseId) {
        self.lock().pauses[pause.0].is_released = true;
        self.pause_changed.notify_all();
    }

    pub fn inject(&self, calls: Calls, fault: Fault) {
        self.lock().faults.push((calls, fault));
    }

    pub fn clear_faults(&self) {
        self.lock().faults.clear();
    }

    pub fn kill(&self) {
        self.lock().kill();
    }

    pub fn cut_power(&self) {
        self.lock().cut_power();
    }

    pub fn cut_power_keeping(&self, mut survives: impl FnMut() -> bool) {
        self.lock().cut_power_keeping(&mut |_| survives());
    }

    pub fn counters(&self) -> Counters {
        self.lock().counters
    }

    pub fn set_capabilities(&self, capabilities: Capabilities) {
        self.lock().capabilities = capabilities;
    }

    pub fn set_capacity(&self, bytes: Option<u64>) {
        self.lock().tree.capacity = bytes;
    }

    pub fn used_bytes(&self) -> u64 {
        self.lock().tree.used_bytes()
    }

    pub fn files(&self, directory: &Path) -> io::Result<Vec<PathBuf>> {
        let tree = &self.lock().tree;
        Ok(tree
            .walk(directory)?
            .into_iter()
            .filter(|(_, node)| tree.file(*node).is_ok())
            .map(|(path, _)| path)
            .collect())
    }

    pub fn read_file(&self, path: &Path) -> io::Result<Vec<u8>> {
        let tree = &self.lock().tree;
        let file = tree.file(tree.find(path)?)?;
        let mut bytes = vec![0; file.len()];
        file.read(&mut bytes, 0);
        Ok(bytes)
    }

    pub fn write_file(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        let tree = &mut self.lock().tree;
        let missing: Vec<_> = path.ancestors().skip(1).filter(|above| tree.find(above).is_err()).collect();
        for directory in missing.into_iter().rev() {
            tree.create_directory(directory)?;
            tree.sync_directory(directory.parent().unwrap_or(directory))?;
        }
        let node = tree.find(path).or_else(|_| tree.create_file(path))?;
        tree.file_mut(node)?.replace(bytes);
        tree.sync_directory(path.parent().unwrap_or(path))
    }

    pub fn remove_file(&self, path: &Path) -> io::Result<()> {
        let tree = &mut self.lock().tree;
        tree.file(tree.find(path)?)?;
        tree.unlink(path)?;
        tree.sync_directory(path.parent().unwrap_or(path))
    }
}

impl State {
    fn take_fault(&mut self, call: Call, path: &Path) -> Option<Fault> {
        let mut due = None;
        for (index, (calls, fault)) in self.faults.iter_mut().enumerate() {
            if calls.see(call, path) && fault.can_strike(call) {
                due.get_or_insert(index);
            }
        }
        let (_, fault) = self.faults.remove(due?);
        self.counters.faults += 1;
        Some(fault)
    }

    fn kill(&mut self) {
        self.counters.crashes += 1;
        self.counters.open_files = 0;
        self.locked.clear();
        self.tree.close_all();
    }

    /// Half the time each file and directory has odds of its own, so that one loses all while the others keep all.
    fn cut_power(&mut self) {
        let mut rng = self.rng.fork();
        let (is_uneven, mut percent, mut current) = (rng.bool(), any_percent(&mut rng), None);
        self.cut_power_keeping(&mut |node| {
            if is_uneven && current.replace(node) != Some(node) {
                percent = [0, 50, 100, 100][rng.usize(..4)];
            }
            rng.u8(..100) < percent
        });
    }

    fn cut_power_keeping(&mut self, survives: &mut dyn FnMut(NodeId) -> bool) {
        self.kill();
        self.counters.power_cuts += 1;
        self.tree.lose_power(survives);
    }

    pub fn chance_of_surviving(&mut self) -> impl FnMut() -> bool + use<> {
        let mut rng = self.rng.fork();
        let percent = any_percent(&mut rng);
        move || rng.u8(..100) < percent
    }
}

/// A fair coin would hardly ever keep a whole frame, or lose all of one, so the odds are drawn first.
fn any_percent(rng: &mut Rng) -> u8 {
    [0, 0, 10, 50, 50, 80, 95, 100][rng.usize(..8)]
}
