//! Large writes that leave the disk to callers who are waiting for it.
//!
//! A sync of the journal waits for all that the device was given before it. So while syncs are going on, a large write
//! is handed over in pieces, with time for a sync after each.

use super::Store;
use crate::{
    Result,
    sys::{File, sync::Mutex},
    ticket::Ticket,
};
use std::time::Duration;

const PIECE_BYTES: usize = 128 << 10;
const PAUSE: Duration = Duration::from_micros(200);

pub(super) struct Pacing {
    /// What was published at the last large write. `None` in a log whose callers wait for no sync.
    seen: Mutex<Option<Ticket>>,
}

impl Pacing {
    pub fn new(callers_wait: bool) -> Self {
        Self { seen: Mutex::new(callers_wait.then(Ticket::default)) }
    }
}

impl Store {
    /// Writes `bytes` and starts them on their way to the device.
    pub(super) fn write_large(&self, file: &File, mut bytes: &[u8], mut position: u64) -> Result<()> {
        while !bytes.is_empty() {
            let is_paced = self.should_pace();
            let (piece, rest) = bytes.split_at(if is_paced { bytes.len().min(PIECE_BYTES) } else { bytes.len() });
            file.write_at(piece, position)?;
            file.start_writeback(position..position + piece.len() as u64);
            (bytes, position) = (rest, position + piece.len() as u64);
            if is_paced {
                self.host.park(self.host.now() + PAUSE);
            }
        }
        Ok(())
    }

    /// Once tails pile up, the callers are better served by getting them written.
    fn should_pace(&self) -> bool {
        let published = self.published.get();
        let has_synced =
            self.pacing.seen.lock().as_mut().is_some_and(|seen| std::mem::replace(seen, published) < published);
        has_synced && self.buffers.used() < self.buffers.budget / 16
    }
}
