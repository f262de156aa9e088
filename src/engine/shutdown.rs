//! Closing a log.

use super::{Engine, Job, checkpoint::Occasion};
use crate::{Error, Result, error::contain_panic, sys::sync::Ordering};

impl Engine {
    /// Whatever fails, every waiter is woken, every thread is joined and the directory is unlocked.
    pub fn close(&self) -> Result<()> {
        let result = self.closing.lock().get_or_insert_with(|| self.shut_down()).clone();
        // Outside the lock, because a callback or a check-back may itself be closing the log.
        self.finish_callbacks();
        self.layers.job(Job::CheckBack).finish();
        result
    }

    fn shut_down(&self) -> Result<()> {
        self.is_closed.store(true, Ordering::SeqCst);
        if let Some(follower) = &self.follower {
            self.stop_following(follower);
            return Ok(());
        }
        // An import gives up, and removes its files.
        let _adopting = self.adopting.lock();
        // Any that this misses are aborted by the next open.
        let _ = self.abort_remaining();
        self.journal.close();
        let synced = self.journal.sync_all();
        self.stop_threads();

        let _compacting = self.maintenance.compacting.lock();
        let mut checkpointer = self.checkpointer.lock();
        let result = contain_panic(|| {
            synced?;
            let checkpointer = checkpointer.as_mut().ok_or(Error::Closed)?;
            // On a full disk this may be what makes room.
            self.store.finish_reclaiming();
            // The first may let files be removed, and the last makes that durable.
            self.write_checkpoint(checkpointer, Occasion::Running)?;
            self.store.put_key_indexes_away();
            self.store.finish_reclaiming();
            let mark = self.write_checkpoint(checkpointer, Occasion::Closing)?;
            self.journal.shrink(mark)
        });
        self.store.close();
        self.journal.close_file();
        self.stop_reporting();
        *checkpointer = None;
        result
    }
}
