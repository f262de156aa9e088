//! Loading a log that another process may be writing, and keeping up with it. Nothing here changes a file.
//!
//! The status file lags, so it cannot say whether a write that was acknowledged a moment ago is durable. A replica
//! therefore reads every intact frame and syncs the journal itself before it shows them: recovery keeps any such frame.

use super::{
    State,
    directory::{self, Found, Heads},
    status,
};
use crate::{
    Error, Result,
    format::{JournalPosition, batch::Outcome, status::Report},
    journal::{JournalFile, JournalReader, Survey},
    partition::{Change, Store},
    sys::Disk,
    ticket::Ticket,
};
use std::path::{Path, PathBuf};

/// A writer that opens, checkpoints or closes meanwhile can make intact files look damaged, but not this often.
const ATTEMPTS_ON_ERROR: u32 = 4;

/// How far a copy of a log's state has come in that log's files.
pub(super) struct Replica {
    disk: Disk,
    path: PathBuf,
    journal: JournalReader,
    heads: Heads,
    pub has_writer: bool,
    /// Whether no crash can bring an older checkpoint back.
    pub checkpoint_is_durable: bool,
}

impl Replica {
    /// Gives the state as it is published now. With no writer, that is what recovery would make of it.
    pub fn load(disk: &Disk, path: &Path, store: &Store) -> Result<(Self, State)> {
        let mut errors = 0;
        let (mut replica, found) = loop {
            match Self::read(disk, path) {
                Ok(Some(read)) => break read,
                Ok(None) => {}
                Err(_) if errors < ATTEMPTS_ON_ERROR => errors += 1,
                Err(error) => return Err(error),
            }
        };
        let mut state = State::restore(found.checkpoint);
        let mut change = Change { store, ticket: Ticket::default(), time_ms: 0, wakers: Vec::new() };
        replica.apply(&mut state, &mut change)?;
        if !replica.has_writer {
            state.abort_all_in_memory(store);
        }
        state.let_deleted_topics_go(store);
        Ok((replica, state))
    }

    /// Gives `None` if the writer has overtaken it.
    fn read(disk: &Disk, path: &Path) -> Result<Option<(Self, Found)>> {
        let has_writer = status::has_writer(disk, path)?;
        let (found, heads) = Heads::with_checkpoint(disk, path)?;
        let (mark, file) = (found.checkpoint.journal, directory::journal_in(path));
        let mut replica = Self {
            disk: disk.clone(),
            path: path.to_owned(),
            journal: JournalReader::new(JournalFile::open_read_only(disk, file)?, mark)?,
            heads,
            has_writer,
            checkpoint_is_durable: found.is_mirrored,
        };
        if !has_writer {
            let survey = Survey::take(&replica.journal.file, mark)?;
            replica.journal.read_until(survey.end)?;
            if survey.end > survey.vouched {
                // A read-only file system may refuse, and has nothing unsynced.
                let _ = replica.journal.sync();
            }
            return Ok((!replica.is_stale()?).then_some((replica, found)));
        }
        let published = replica.read_published()?;
        if replica.heads.have_changed(disk, path)? {
            // The slots before the newer checkpoint may have been used again, and would look like the end.
            let (newer, _) = Heads::with_checkpoint(disk, path)?;
            if newer.checkpoint.journal.position.max(published) > replica.journal.position() {
                return Ok(None);
            }
        } else if replica.journal.position() < published {
            return Err(replica.journal.lost_frame());
        }
        Ok(Some((replica, found)))
    }

    /// Reads what the writer has added, for [`apply`](Self::apply). Gives `false` if the log must be loaded afresh
    /// instead, as it must after an error.
    pub fn read_on(&mut self) -> Result<bool> {
        if self.journal.has_more()? {
            // Without a writer, the state holds aborts that are not in the journal, so nothing can follow them.
            if !self.has_writer || self.read_published()? > self.journal.position() {
                return Ok(false);
            }
        }
        Ok(!self.is_stale()?)
    }

    /// Makes durable what was read beside a buffered writer. All else was durable before it was shown.
    pub fn sync(&self) -> Result<()> {
        let status = if self.has_writer { status::read(&self.disk, &self.path)? } else { None };
        match status.map(|status| status.report).filter(|report| report.is_buffered) {
            // After the writer's sync has failed, ours proves nothing.
            Some(Report { has_stopped: true, metrics, .. }) => {
                let cause =
                    std::io::Error::other(metrics.failure.unwrap_or_else(|| "its writer has failed".to_owned()));
                Err(Error::Io { action: "sync", path: self.path.clone(), cause: cause.into() })
            }
            Some(_) => self.journal.sync(),
            None => Ok(()),
        }
    }

    pub fn apply(&mut self, state: &mut State, change: &mut Change) -> Result<()> {
        let applied = self.journal.drain(|entry| {
            change.time_ms = entry.time_ms;
            state.apply(entry, change, &mut |_| {})
        });
        change.store.unlist_tails();
        applied
    }

    fn is_stale(&self) -> Result<bool> {
        let (disk, path) = (&self.disk, &self.path);
        Ok(self.heads.have_changed(disk, path)? || status::has_writer(disk, path)? != self.has_writer)
    }

    /// Reads beside a live writer as far as no crash can take back. Gives how far that must at least be.
    fn read_published(&mut self) -> Result<JournalPosition> {
        let report = status::read(&self.disk, &self.path)?.map(|status| status.report);
        let (published, is_buffered, has_stopped) = match report {
            Some(Report { published, is_buffered, has_stopped, .. }) => (published, is_buffered, has_stopped),
            None => Default::default(),
        };
        // After the writer's sync has failed, ours proves nothing. Only Unix lets a reader sync.
        let can_pass_status = is_buffered || !has_stopped && crate::sys::READERS_CAN_SYNC;
        let before = self.journal.position();
        self.journal.read_until(if can_pass_status { JournalReader::END } else { published })?;
        if !is_buffered && self.journal.position() > published.max(before) {
            self.journal.sync()?;
        }
        Ok(published)
    }
}

impl State {
    /// Ends the open transactions as recovery would, but writes nothing.
    pub(super) fn abort_all_in_memory(&mut self, store: &Store) {
        let mut change = Change { store, ticket: Ticket::default(), time_ms: store.wall_ms(), wakers: Vec::new() };
        let open: Vec<_> = self.transactions.iter().map(|(id, _)| id).collect();
        open.into_iter().for_each(|id| self.end_transaction(id, Outcome::Abort, &mut change));
        store.unlist_tails();
    }

    pub(super) fn let_deleted_topics_go(&mut self, store: &Store) {
        for topic in self.deleted.drain(..) {
            topic.all_partitions().for_each(|partition| partition.let_go(store));
        }
    }
}

/// Fails unless the directory holds a log, or what is left of one.
pub(crate) fn check_is_log(disk: &Disk, path: &Path) -> Result<()> {
    if directory::holds_log(disk, path)? { Ok(()) } else { Err(Error::NoLog { path: path.to_owned() }) }
}
