//! Opening a log. Its time follows the size of the journal and the number of segments, not the amount of data.

use super::{Engine, Job, State, adoption, checkpoint::Checkpointer, directory::Directory, quota::Quota};
use crate::{
    Config, Durability, Error, Result,
    error::contain_panic,
    journal::{Journal, JournalFile, Survey, Writer},
    partition::{Change, Store},
    sys::{System, sync::Mutex},
    ticket::{Reached, Ticket},
};
use std::{path::Path, sync::Arc, time::Duration};

/// What [`Log::open`](crate::Log::open) found and did. None of it involves a record that was acknowledged as
/// synced: if one of those were damaged, the open would have failed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Recovery {
    /// The directory held no log, and one was made.
    pub created: bool,
    /// The log is new or had been closed, so there was nothing to recover.
    pub clean: bool,
    /// The writes that were applied again from the journal.
    pub entries_replayed: u64,
    /// The length of the journal since the last checkpoint.
    pub journal_bytes: u64,
    /// At least this much at the journal's end was part of a write that the crash interrupted, and was cut.
    pub torn_bytes: u64,
    /// Segments that were cut back to the checkpoint. Their later records came back from the journal.
    pub segments_cut: u64,
    /// Segments that the checkpoint does not list, removed for the same reason.
    pub segments_removed: u64,
    /// Transactions that were open, and are now aborted.
    pub transactions_aborted: u64,
    /// One copy of the checkpoint was damaged or behind, and was rewritten from the other.
    pub checkpoint_restored: bool,
    /// How long all this took.
    pub duration: Duration,
}

impl Engine {
    pub fn open(system: System, path: &Path, config: Config) -> Result<Arc<Self>> {
        let config = config.resolve()?;
        let engine = Arc::new(contain_panic(|| Self::recover(system, path, config))?);
        if let Err(error) =
            engine.start_threads().and_then(|()| engine.finish_recovery()).and_then(|()| engine.announce())
        {
            engine.journal.fail(error.clone());
            let _ = engine.close();
            return Err(error);
        }
        if !engine.recovery.clean {
            tracing::info!(path = %path.display(), report = ?engine.recovery, "recovered the log");
        }
        Ok(engine)
    }

    fn recover(system: System, path: &Path, config: Config) -> Result<Self> {
        let began = system.host.now();
        let (mut directory, found) = Directory::open(&system, path, &config)?;
        let file = JournalFile::open(&system.disk, directory.journal(), config.durability)?;
        let survey = Survey::take(&file, found.checkpoint.journal)?;

        // The journal is judged, and only now do files change.
        directory.settle(&found)?;
        let mut report = Recovery {
            created: found.was_created,
            clean: found.checkpoint.closed && survey.end == survey.start,
            journal_bytes: survey.end.0 - survey.start.0,
            torn_bytes: survey.torn_bytes,
            checkpoint_restored: !found.is_mirrored,
            ..Recovery::default()
        };
        let published = Arc::new(Reached::default());
        let store = Store::new(system.clone(), directory.topics(), published.clone(), &config);
        if !report.clean {
            let mut topics = adoption::adopted_since(&found.checkpoint, &survey, &store, &system.disk, file.path())?;
            topics.extend_from_slice(&found.checkpoint.topics);
            let swept = store.writer().sweep(&store, &topics)?;
            (report.segments_cut, report.segments_removed) = (swept.segments_cut, swept.segments_removed);
        }
        let (number, closed) = (found.checkpoint.number, found.checkpoint.closed);
        let quota = Quota::new(found.len());
        let mut state = State::restore(found.checkpoint);
        state.space.cut(survey.start);
        for topic in state.all_topics() {
            store.footprint.add(topic.all_partitions().map(|partition| partition.footprint()).sum());
            store.ask_for_upkeep(&topic.settings);
        }
        report.entries_replayed = replay(&survey, &file, &mut state, &store)?;
        state.activity = Default::default();
        report.transactions_aborted = state.transactions.open_count() as u64;

        // After a clean close the first frame is always synced: it is what tells the next open to sweep.
        let is_marked_unclean = !closed || survey.vouched > survey.start;
        let may_defer_sync = config.durability == Durability::Buffered && is_marked_unclean;
        let writer = Writer::resume(file, survey, &config, may_defer_sync)?;
        report.duration = system.host.now() - began;
        let journal = Journal::new(writer, state, published, system.host.clone(), &config);
        let checkpointer = Mutex::new(Some(Checkpointer::new(directory, number)));
        Ok(Self { checkpointer, quota, ..Self::assemble(system, path, config, journal, store, report) })
    }

    /// The part that needs a running engine.
    fn finish_recovery(&self) -> Result<()> {
        if self.recovery.entries_replayed > 0 {
            // Not at once: the caller has the disk first.
            self.alarm(Job::Checkpoint)
                .set(self.host.now() + self.config.checkpoint_interval.min(Duration::from_secs(1)));
        }
        if self.config.drops_oldest() {
            // The cap may be lower than it was.
            self.alarm(Job::Retain).ring();
        }
        let aborted = self.abort_remaining();
        aborted.and_then(|ticket| self.journal.wait_published(ticket)).map_err(|error| match error {
            Error::OutcomeUnknown { cause } | Error::Stopped { cause } => *cause,
            other => other,
        })
    }
}

fn replay(survey: &Survey, file: &JournalFile, state: &mut State, store: &Store) -> Result<u64> {
    let (mut entries, mut can_write_out) = (0, true);
    survey.replay(file, |entry, place| {
        let mut change = Change { store, ticket: Ticket::default(), time_ms: entry.time_ms, wakers: Vec::new() };
        state.apply(entry, &mut change, &mut |_| {}).map_err(|cause| cause.in_file(file.path(), place))?;
        entries += 1;
        if can_write_out && store.buffers.is_short() {
            let mut writer = store.writer();
            // On a full disk the tails stay in memory, where the journal's size bounds them, and the log still opens.
            can_write_out = writer.write_largest_tails(store, store.buffers.budget / 2, || {}).is_ok();
            writer.broken().map_or(Ok(()), Err)?;
        }
        Ok(())
    })?;
    Ok(entries)
}
