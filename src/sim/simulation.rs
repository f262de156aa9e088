//! The handle to a simulated computer.

use super::{Calls, Capabilities, Counters, Fault, Pause};
use crate::{
    Config, Log, Result, Verification,
    engine::Job,
    sys::{
        Disk, Host, System,
        simulated::{Machine, Process, SimulatedHost},
    },
};
use std::{
    fmt, io,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

/// A computer in memory, with a disk and a clock. Clones are handles to the same one.
///
/// Unless it was made [with threads](Self::with_threads), use it and its logs from one thread. Time then passes only
/// when it is [advanced](Self::advance) or a call waits, and background work runs only when it is
/// [stepped](Self::step) or a call waits for it. A wait that nothing could end panics.
///
/// ```
/// use skidway::sim::Simulation;
/// use skidway::{Config, Record, TopicConfig};
/// use std::time::Duration;
///
/// let sim = Simulation::new(7);
/// let log = sim.open("/data", Config::default())?;
/// let orders = log.ensure_topic("orders", TopicConfig::default())?;
///
/// let lingering = orders.send(Record::new("created"))?;
/// sim.advance(Duration::from_millis(5));
/// sim.run_until_idle(&log);
/// assert!(lingering.is_durable());
///
/// orders.send(Record::new("paid"))?;
/// sim.cut_power();
/// let log = sim.open("/data", Config::default())?;
/// assert_eq!(log.topic("orders")?.offsets(0)?.end, 1);
/// # Ok::<(), skidway::Error>(())
/// ```
#[derive(Clone)]
pub struct Simulation {
    machine: Arc<Machine>,
    host: Arc<SimulatedHost>,
    seed: u64,
}

impl Simulation {
    /// A computer with an empty disk and no threads. The same seed and the same calls give the same history.
    pub fn new(seed: u64) -> Self {
        Self { machine: Machine::new(seed).into(), host: SimulatedHost::new(seed).into(), seed }
    }

    /// A computer whose logs run their background work on real threads, in real time plus what is
    /// [advanced](Self::advance). It can be used from any number of threads, and its histories do not replay.
    pub fn with_threads(seed: u64) -> Self {
        Self { machine: Machine::new(seed).into(), host: SimulatedHost::with_threads(seed).into(), seed }
    }

    /// Another computer, in the state that a [kill](Self::kill) would leave this one in, with its own counters and no
    /// faults waiting. It is cheap, so one history can be given many endings.
    #[must_use]
    pub fn fork(&self, seed: u64) -> Self {
        Self { machine: self.machine.fork(seed).into(), host: self.host.fork(seed).into(), seed }
    }

    /// As [`Log::open`], on the simulated disk.
    pub fn open(&self, directory: impl AsRef<Path>, config: Config) -> Result<Log> {
        Log::open_on(self.system(), directory.as_ref(), config)
    }

    /// As [`Log::open_read_only`], on the simulated disk.
    pub fn open_read_only(&self, directory: impl AsRef<Path>) -> Result<Log> {
        Log::open_read_only_on(self.system(), directory.as_ref())
    }

    /// As [`verify`](crate::verify), on the simulated disk.
    pub fn verify(&self, directory: impl AsRef<Path>) -> Result<Verification> {
        crate::tools::verify_on(&self.system(), directory.as_ref(), &mut |_| {})
    }

    #[allow(clippy::let_and_return, reason = "one build wraps it first")]
    pub(super) fn system(&self) -> System {
        let disk = Disk::new(Arc::new(Process::start(self.machine.clone())));
        let system = System { disk, host: self.host.clone() };
        #[cfg(skidway_shuttle)]
        let system = system.interleaved();
        system
    }

    /// Ends the process, as `kill -9` does. Its logs can be opened again at once.
    ///
    /// Their old handles can no longer reach the disk, so dropping them changes nothing. They may still answer from
    /// memory, and even acknowledge a [`Buffered`](crate::Durability::Buffered) write. A real process would not have
    /// lived to hear that, so disregard any answer that comes after [`Counters::crashes`] has risen.
    pub fn kill(&self) {
        self.machine.kill();
    }

    /// As [`kill`](Self::kill), and the disk keeps only a part, chosen by the seed, of what was not synced.
    pub fn cut_power(&self) {
        self.machine.cut_power();
    }

    /// As [`cut_power`](Self::cut_power), but asks `survives` about each unsynced sector, change of length and
    /// directory entry, in a fixed order. It must not call the simulation.
    pub fn cut_power_keeping(&self, survives: impl FnMut() -> bool) {
        self.machine.cut_power_keeping(survives);
    }

    /// Has `fault` strike once, at the first of `calls` that it can. It waits across crashes too.
    pub fn inject(&self, calls: Calls, fault: Fault) {
        self.machine.inject(calls, fault);
    }

    /// Withdraws the faults that have not struck.
    pub fn clear_faults(&self) {
        self.machine.clear_faults();
    }

    /// Blocks each of `calls` until the [`Pause`] is dropped.
    ///
    /// # Panics
    /// If the simulation has no [threads](Self::with_threads), since nobody could then release it.
    pub fn pause(&self, calls: Calls) -> Pause {
        assert!(self.host.has_threads(), "a pause needs Simulation::with_threads");
        Pause { machine: self.machine.clone(), id: self.machine.pause(calls) }
    }

    /// Lets time pass, on both clocks. It does not run the work that falls due.
    pub fn advance(&self, time: Duration) {
        self.host.advance(time);
    }

    /// Makes the wall clock jump, forward or back. Timeouts follow the monotonic clock, which does not.
    pub fn shift_wall_clock(&self, milliseconds: i64) {
        self.host.shift_wall_clock(milliseconds);
    }

    /// The wall clock, in milliseconds since 1970.
    pub fn wall_clock(&self) -> i64 {
        self.host.wall_ms()
    }

    /// Runs one step of the background work that is due in `log`, such as a sync, a checkpoint or the abort of a
    /// transaction that has timed out. The seed chooses which. Gives `false` if none is due, or if threads run them.
    pub fn step(&self, log: &Log) -> bool {
        let mut jobs = Job::ALL;
        self.host.shuffle(&mut jobs);
        !self.host.has_threads() && jobs.into_iter().any(|job| log.engine().step(job))
    }

    /// [Steps](Self::step) until nothing more is due.
    pub fn run_until_idle(&self, log: &Log) {
        while self.step(log) {}
    }

    /// How the disk has been used so far.
    pub fn counters(&self) -> Counters {
        self.machine.counters()
    }

    /// Overrules the seed's choice of what the file system offers. Call it before opening a log.
    pub fn set_capabilities(&self, capabilities: Capabilities) {
        self.machine.set_capabilities(capabilities);
    }

    /// Limits the disk to `bytes`, or lifts the limit. Below [what is used](Self::used_bytes) nothing is lost, but no
    /// file can be made or take another page.
    pub fn set_capacity(&self, bytes: Option<u64>) {
        self.machine.set_capacity(bytes);
    }

    /// The space that is taken, in whole pages of 4 KiB, counting removed files that are still open.
    pub fn used_bytes(&self) -> u64 {
        self.machine.used_bytes()
    }

    /// Every file in or below `directory`, in order. Like the other methods on files, it is not counted as a call and
    /// meets no fault.
    pub fn files(&self, directory: impl AsRef<Path>) -> io::Result<Vec<PathBuf>> {
        self.machine.files(directory.as_ref())
    }

    /// The bytes of a file, as a read would give them.
    pub fn read_file(&self, path: impl AsRef<Path>) -> io::Result<Vec<u8>> {
        self.machine.read_file(path.as_ref())
    }

    /// Makes a file or replaces its bytes, durably, as damage would. Missing directories are made too.
    pub fn write_file(&self, path: impl AsRef<Path>, bytes: &[u8]) -> io::Result<()> {
        self.machine.write_file(path.as_ref(), bytes)
    }

    /// Removes a file, durably.
    pub fn remove_file(&self, path: impl AsRef<Path>) -> io::Result<()> {
        self.machine.remove_file(path.as_ref())
    }
}

impl fmt::Debug for Simulation {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Simulation").field("seed", &self.seed).finish_non_exhaustive()
    }
}
