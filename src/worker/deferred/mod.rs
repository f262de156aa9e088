//! Writes that happen later: delayed records, and prepared writes. Each keeps its state in a hidden topic and changes
//! it only by atomic writes, so what is in memory is a cache that the next open can build again.
//!
//! The queue's lock and the ledger's come before all of the engine's, and neither is taken under the other.

mod delayed;
mod destinations;
mod prepared;
mod shelf;

pub use crate::{config::Decision, format::delayed::DelayedId};
pub use delayed::{DelayedInfo, Undeliverable};
pub use prepared::PreparedInfo;

pub(super) use delayed::after as due_after;

use crate::{
    Log, Result,
    engine::{Engine, Job, Patience},
    sys::sync::{Mutex, MutexGuard},
};
use std::time::Duration;

/// How soon a job that failed is run again.
const RETRY_AFTER: Duration = Duration::from_millis(250);
/// The same for one that found no room, or its state in use.
const BUSY_RETRY_AFTER: Duration = Duration::from_millis(2);

impl Log {
    /// Starts the jobs for what an earlier open left pending, if it left any. It reads no file.
    pub(crate) fn resume_deferred(&self) -> Result<()> {
        delayed::resume(self.engine())?;
        prepared::resume(self.engine())
    }
}

/// Without threads a job runs inside someone's wait, so it must wait neither for a lock nor for room.
fn lock_for<'a, T>(job: Job, engine: &Engine, state: &'a Mutex<T>) -> Option<(MutexGuard<'a, T>, Patience)> {
    if engine.host.has_threads() {
        return Some((state.lock(), Patience::Wait));
    }
    let guard = state.try_lock();
    if guard.is_none() {
        engine.alarm(job).set(engine.host.now() + BUSY_RETRY_AFTER);
    }
    Some((guard?, Patience::Refuse))
}
