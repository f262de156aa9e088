//! Holding up calls to the simulated disk.

use crate::sys::simulated::{Machine, PauseId};
use std::{fmt, sync::Arc, time::Duration};

/// Blocks some calls to the disk, before they do anything, until it is dropped. It shows what other threads can see
/// and do while one is stalled.
///
/// ```
/// use skidway::sim::{Call, Calls, Simulation};
/// use skidway::{Config, Record, TopicConfig};
/// use std::time::Duration;
///
/// let sim = Simulation::with_threads(1);
/// let orders = sim.open("/data", Config::default())?.ensure_topic("orders", TopicConfig::default())?;
///
/// let stall = sim.pause(Calls::of(Call::Sync));
/// let pending = orders.send(Record::new("paid"))?;
/// assert!(stall.wait_until_reached(Duration::from_secs(60)));
/// assert!(orders.get(0, 0)?.is_none());
///
/// drop(stall);
/// pending.wait()?;
/// assert!(orders.get(0, 0)?.is_some());
/// # Ok::<(), skidway::Error>(())
/// ```
#[must_use = "dropping a pause releases it"]
pub struct Pause {
    pub(super) machine: Arc<Machine>,
    pub(super) id: PauseId,
}

impl Pause {
    /// Blocks until a call is held up, for at most `timeout` of real time. Gives whether one is.
    #[must_use]
    pub fn wait_until_reached(&self, timeout: Duration) -> bool {
        self.machine.wait_until_reached(self.id, timeout)
    }
}

impl Drop for Pause {
    fn drop(&mut self) {
        self.machine.release(self.id);
    }
}

impl fmt::Debug for Pause {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Pause").finish_non_exhaustive()
    }
}
