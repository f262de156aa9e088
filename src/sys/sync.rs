//! Locks and atomics, named in one place so that a model checker can stand in for them.

#[cfg(not(skidway_shuttle))]
use {parking_lot as locks, std::sync::atomic};
#[cfg(skidway_shuttle)]
use {shuttle::sync::atomic, shuttle_parking_lot_impl as locks};

pub(crate) use atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize, Ordering};
pub(crate) use locks::{Mutex, MutexGuard, RwLock};

/// Takes a lock that many threads want, each for a moment. Once threads sleep on such a lock, every unlock pays for
/// waking one and newcomers sleep too, which makes it thirty times slower. So sleeping is the last resort.
#[inline]
pub(crate) fn lock_crowded<T>(lock: &Mutex<T>) -> MutexGuard<'_, T> {
    #[cold]
    fn wait<T>(lock: &Mutex<T>) -> MutexGuard<'_, T> {
        const SPINS: u32 = 7;
        const YIELDS: u32 = 16;
        let attempt = |number| {
            if number < SPINS {
                (0..2 << number).for_each(|_| std::hint::spin_loop())
            } else {
                super::yield_now()
            }
            lock.try_lock()
        };
        (0..SPINS + YIELDS).find_map(attempt).unwrap_or_else(|| lock.lock())
    }
    if cfg!(skidway_shuttle) { lock.lock() } else { lock.try_lock().unwrap_or_else(|| wait(lock)) }
}
