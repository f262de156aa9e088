//! Counting what the log does. The counts are plain fields under the order's lock, so an append pays an addition.

use super::{Engine, State};
use crate::{
    Result,
    format::{batch::Outcome, checkpoint::StoredOffset, metrics::WriterMetrics},
    partition::Partition,
};
use std::{sync::Arc, time::Duration};

#[derive(Default)]
pub(super) struct Activity {
    /// Only the counters and histograms are kept up.
    pub counted: WriterMetrics,
    writes_in_syncs: u64,
}

impl Activity {
    pub fn sync_begins(&mut self) {
        let writes = self.counted.writes - std::mem::replace(&mut self.writes_in_syncs, self.counted.writes);
        if writes > 0 {
            self.counted.writes_per_sync.record(writes);
        }
    }

    pub fn sync_took(&mut self, time: Duration) {
        self.counted.sync_micros.record(time.as_micros() as u64);
    }

    pub fn transaction_ended(&mut self, outcome: Outcome, age: Duration) {
        self.counted.transaction_micros.record(age.as_micros() as u64);
        match outcome {
            Outcome::Commit => self.counted.transactions_committed += 1,
            Outcome::Abort => self.counted.transactions_aborted += 1,
        }
    }
}

/// What a snapshot of metrics needs from under the order's lock.
pub(crate) struct Census {
    /// By topic, with the hidden ones.
    pub partitions: Vec<Arc<Partition>>,
    pub groups: Vec<(String, Vec<StoredOffset>)>,
    pub open_transactions: usize,
}

impl Engine {
    /// It waits for no sync of its own log, so it answers while the disk is stalled.
    pub fn census(&self) -> Result<Census> {
        self.check_open()?;
        self.catch_up()?;
        let order = self.journal.lock();
        let state: &State = &order.state;
        Ok(Census {
            partitions: state.all_topics().flat_map(|topic| topic.all_partitions()).cloned().collect(),
            groups: state.offsets.snapshot(),
            open_transactions: state.transactions.open_count(),
        })
    }

    /// The size of the journal and the checkpoints.
    pub fn fixed_disk_bytes(&self) -> u64 {
        super::directory::fixed_bytes(&self.disk, &self.path)
    }
}
