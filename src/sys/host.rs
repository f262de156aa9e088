//! Clocks, threads and randomness.

use crate::{Error, Result};
use std::{
    hash::{BuildHasher, RandomState},
    ops::{Add, Sub},
    sync::Arc,
    task::{Wake, Waker},
    time::{Duration, Instant},
};

#[cfg(not(skidway_shuttle))]
use std::thread;

#[cfg(skidway_shuttle)]
pub(crate) use interleaved::current_thread_waker;
#[cfg(skidway_shuttle)]
use shuttle::thread;

/// A reading of the monotonic clock, in nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Moment(pub u64);

impl Moment {
    /// A deadline that has always passed.
    pub const AT_ONCE: Self = Self(0);
    pub const NEVER: Self = Self(u64::MAX);
}

impl Add<Duration> for Moment {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(duration.as_nanos().try_into().unwrap_or(u64::MAX)))
    }
}

impl Sub for Moment {
    type Output = Duration;

    fn sub(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}

pub(crate) trait Host: Send + Sync {
    /// Milliseconds since 1970. It may jump either way.
    fn wall_ms(&self) -> i64;
    fn now(&self) -> Moment;
    fn random(&self) -> u32;
    /// Blocks until this thread's [waker](current_thread_waker) is woken or `until`, or for no reason.
    fn park(&self, until: Moment);
    /// Whether background jobs get threads. If not, a caller that must wait for them runs their steps.
    fn has_threads(&self) -> bool;
}

pub(super) struct OsHost {
    origin: Instant,
}

impl OsHost {
    pub fn new() -> Self {
        Self { origin: Instant::now() }
    }
}

impl Host for OsHost {
    // The coarse clock is cheaper, but lags: a record would be stamped earlier than a time its writer read before.
    fn wall_ms(&self) -> i64 {
        #[cfg(target_os = "linux")]
        return super::linux::wall_ms();
        #[cfg(not(target_os = "linux"))]
        std::time::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as i64)
    }

    fn now(&self) -> Moment {
        Moment(0) + self.origin.elapsed()
    }

    fn random(&self) -> u32 {
        RandomState::new().hash_one(()) as u32
    }

    fn park(&self, until: Moment) {
        if until == Moment::NEVER { thread::park() } else { thread::park_timeout(until - self.now()) }
    }

    fn has_threads(&self) -> bool {
        true
    }
}

/// Wakes the calling thread from [`Host::park`].
#[cfg(not(skidway_shuttle))]
pub(crate) fn current_thread_waker() -> Waker {
    struct Unpark(thread::Thread);

    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }

    Arc::new(Unpark(thread::current())).into()
}

pub(crate) fn yield_now() {
    thread::yield_now();
}

pub(crate) struct Thread(thread::JoinHandle<()>);

pub(crate) fn spawn(name: &'static str, work: impl FnOnce() + Send + 'static) -> Result<Thread> {
    let spawned = thread::Builder::new().name(name.to_owned()).spawn(work);
    spawned.map(Thread).map_err(|cause| Error::Io { action: "start thread", path: name.into(), cause: cause.into() })
}

impl Thread {
    /// Waits for the thread to end, unless it is the caller: a callback may drop the last handle to its log.
    pub fn join(self) {
        if self.0.thread().id() != thread::current().id() {
            let _ = self.0.join();
        }
    }
}

/// How this process is described to one that finds the directory locked.
pub(crate) fn process_name() -> String {
    let program = std::env::current_exe().ok().and_then(|path| Some(format!(" ({})", path.file_name()?.display())));
    format!("process {}{}", std::process::id(), program.unwrap_or_default())
}

/// Threads and sleep as the model checker runs them.
#[cfg(skidway_shuttle)]
mod interleaved {
    use super::{Arc, Duration, Host, Moment, Wake, Waker, thread};
    use crate::sys::System;
    use shuttle::sync::{Condvar, Mutex};
    use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

    /// A sleep this short may end at any step. A longer one ends only by a wake-up, so that losing one is a deadlock
    /// rather than a delay.
    const SHORT_SLEEP: Duration = Duration::from_millis(10);

    /// The checker's own `park` wakes for no reason, which would hide a lost wake-up.
    #[derive(Default)]
    struct Sleeper {
        is_woken: Mutex<bool>,
        woken: Condvar,
    }

    shuttle::thread_local! {
        static SLEEPER: Arc<Sleeper> = Arc::default();
    }

    impl Wake for Sleeper {
        fn wake(self: Arc<Self>) {
            *self.is_woken.lock().unwrap() = true;
            self.woken.notify_one();
        }
    }

    pub(crate) fn current_thread_waker() -> Waker {
        SLEEPER.with(Arc::clone).into()
    }

    struct InterleavedHost {
        clocks: Arc<dyn Host>,
        slept_nanos: AtomicU64,
    }

    impl System {
        /// Gives a simulated system without threads the checker's.
        pub fn interleaved(self) -> Self {
            Self { host: Arc::new(InterleavedHost { clocks: self.host, slept_nanos: AtomicU64::new(0) }), ..self }
        }
    }

    impl Host for InterleavedHost {
        fn wall_ms(&self) -> i64 {
            self.clocks.wall_ms()
        }

        fn now(&self) -> Moment {
            self.clocks.now() + Duration::from_nanos(self.slept_nanos.load(SeqCst))
        }

        fn random(&self) -> u32 {
            self.clocks.random()
        }

        fn park(&self, until: Moment) {
            if until - self.now() <= SHORT_SLEEP {
                thread::yield_now();
                self.slept_nanos.fetch_add((until - self.now()).as_nanos() as u64, SeqCst);
            } else {
                let sleeper = SLEEPER.with(Arc::clone);
                *sleeper.woken.wait_while(sleeper.is_woken.lock().unwrap(), |is_woken| !*is_woken).unwrap() = false;
            }
        }

        fn has_threads(&self) -> bool {
            true
        }
    }
}
