//! Locks and atomics, named in one place so that a model checker can stand in for them.

#[cfg(not(skidway_shuttle))]
use {parking_lot as locks, std::sync::atomic};
#[cfg(skidway_shuttle)]
use {shuttle::sync::atomic, shuttle_parking_lot_impl as locks};

pub(crate) use atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize, Ordering};
pub(crate) use locks::{Mutex, MutexGuard, RwLock};
