//! A simulated clock and randomness, with or without threads.

use crate::sys::{Host, Moment};
use fastrand::Rng;
use parking_lot::Mutex;
use std::{
    sync::atomic::{AtomicI64, AtomicU64, Ordering::SeqCst},
    thread::{self, Thread},
    time::{Duration, Instant},
};

const FIRST_WALL_MS: i64 = 1_700_000_000_000;
/// Each look at the clock takes this long, so that a loop which spins until a deadline ends.
const CREEP_NANOS: u64 = 1_000;

pub(crate) struct SimulatedHost {
    /// With threads, real time since then passes on top of the simulated.
    real_origin: Option<Instant>,
    nanos: AtomicU64,
    wall_offset_ms: AtomicI64,
    rng: Mutex<Rng>,
    /// The threads whose deadline a leap in time may pass.
    sleepers: Mutex<Vec<Thread>>,
}

impl SimulatedHost {
    pub fn new(seed: u64) -> Self {
        Self {
            real_origin: None,
            nanos: AtomicU64::new(CREEP_NANOS),
            wall_offset_ms: AtomicI64::new(FIRST_WALL_MS),
            rng: Mutex::new(Rng::with_seed(!seed)),
            sleepers: Mutex::default(),
        }
    }

    pub fn with_threads(seed: u64) -> Self {
        Self { real_origin: Some(Instant::now()), ..Self::new(seed) }
    }

    /// Another host whose clocks start where these are.
    pub fn fork(&self, seed: u64) -> Self {
        let (nanos, wall_offset_ms) = (self.peek().0.into(), self.wall_offset_ms.load(SeqCst).into());
        Self { real_origin: self.real_origin.map(|_| Instant::now()), nanos, wall_offset_ms, ..Self::new(seed) }
    }

    pub fn advance(&self, time: Duration) {
        let _ = self.nanos.fetch_update(SeqCst, SeqCst, |nanos| Some((Moment(nanos) + time).0));
        self.sleepers.lock().iter().for_each(Thread::unpark);
    }

    pub fn shift_wall_clock(&self, milliseconds: i64) {
        self.wall_offset_ms.fetch_add(milliseconds, SeqCst);
    }

    pub fn shuffle<T>(&self, items: &mut [T]) {
        self.rng.lock().shuffle(items);
    }

    fn peek(&self) -> Moment {
        Moment(self.nanos.load(SeqCst)) + self.real_origin.map_or(Duration::ZERO, |origin| origin.elapsed())
    }
}

impl Host for SimulatedHost {
    fn wall_ms(&self) -> i64 {
        self.wall_offset_ms.load(SeqCst) + (self.peek().0 / 1_000_000) as i64
    }

    fn now(&self) -> Moment {
        if self.has_threads() { self.peek() } else { Moment(self.nanos.fetch_add(CREEP_NANOS, SeqCst)) }
    }

    fn random(&self) -> u32 {
        self.rng.lock().u32(..)
    }

    fn park(&self, until: Moment) {
        if !self.has_threads() {
            assert!(until != Moment::NEVER, "deadlock: the simulation's only thread waits, and nothing can wake it");
            self.nanos.fetch_max(until.0, SeqCst);
        } else if until == Moment::NEVER {
            thread::park();
        } else {
            let this = thread::current();
            self.sleepers.lock().push(this.clone());
            thread::park_timeout(until - self.peek());
            self.sleepers.lock().retain(|sleeper| sleeper.id() != this.id());
        }
    }

    fn has_threads(&self) -> bool {
        self.real_origin.is_some()
    }
}
