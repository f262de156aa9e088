//! Prepared writes. Preparing stores a batch's entry as a record of a hidden topic, and committing orders that entry
//! together with the note that it is decided.

mod check_back;
mod decision;
mod ledger;

use super::{
    delayed::Scheduling,
    shelf::{SEGMENT_BYTES, Shelf, until_undisturbed},
};
use crate::{
    Error, Log, Receipt, Result, TopicConfig, WriteBatch,
    api::Draft,
    engine::{Engine, Patience, Write},
    format::{
        batch::Outcome,
        delayed::DelayedId,
        entry::{Entry, EntryBuilder},
        prepared::{Note, Summary},
    },
    names,
    sys::sync::Mutex,
};
use ledger::{BATCHES, Ledger};
use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

const TOPIC: &str = "#prepared";

/// A log's one state for prepared writes. The ledger is loaded when it is first needed.
#[derive(Default)]
struct Preparations(Mutex<Option<Ledger>>);

/// A prepared write that is in doubt, from [`Log::prepared`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PreparedInfo {
    /// The id that it was prepared under.
    pub id: String,
    /// When that was.
    pub prepared_at: SystemTime,
    /// How long ago that was, by the wall clock.
    pub age: Duration,
    /// The producer whose batch it is.
    pub producer: Option<String>,
    /// The topics that it appends to, by name.
    pub topics: Vec<String>,
    /// The records that its commit appends.
    pub records: u64,
    /// The records that its commit schedules.
    pub delayed: u64,
    /// Its size.
    pub bytes: u64,
}

pub(super) fn resume(engine: &Arc<Engine>) -> Result<()> {
    match engine.peek_hidden_topic(TOPIC) {
        Some(topic) if !Shelf::of(&topic, BATCHES)?.offsets().is_empty() => check_back::resume(engine),
        _ => Ok(()),
    }
}

impl WriteBatch {
    /// Stores the batch under `id` without appending it, and blocks until that is **synced**, whatever the configured
    /// durability. No reader sees it or waits for it. It stays, across restarts, until it is
    /// [committed](Log::commit_prepared) or [aborted](Log::abort_prepared), and until then its topics cannot be deleted.
    /// An id is 1 to 249 bytes of text without control characters.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # let log = skidway::Log::open(dir.path(), Default::default())?;
    /// # let orders = log.ensure_topic("orders", Default::default())?;
    /// let mut batch = log.write_batch();
    /// batch.append(&orders, skidway::Record::new("paid"))?;
    /// batch.prepare("payment-9")?;
    /// assert_eq!(orders.offsets(0)?.end, 0);
    /// // Commit the database's transaction here.
    /// log.commit_prepared("payment-9")?;
    /// assert_eq!(orders.offsets(0)?.end, 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// As [`commit`](Self::commit), and [`AlreadyPrepared`](Error::AlreadyPrepared) or
    /// [`AlreadyCommitted`](Error::AlreadyCommitted) if the id is in use. One that was aborted can be used again.
    /// [`CannotPrepare`](Error::CannotPrepare) if the batch has a condition, consumed records, a sequence number or a
    /// cursor, since none of those is sure to hold until the commit.
    pub fn prepare(mut self, id: &str) -> Result<()> {
        names::check_text("id of a prepared write", id)?;
        let engine = self.draft.log.engine().clone();
        engine.check_writable()?;
        let mut summary = self.summarize()?;
        if engine.peek_hidden_topic(TOPIC).is_none() {
            let config = TopicConfig::default().partitions(2).segment_bytes(SEGMENT_BYTES);
            engine.ensure_hidden_topic(TOPIC, &config).map_err(Error::for_bystander)?;
        }
        check_back::start(&engine)?;
        let ordered = self.draft.commit(|batch, topics, check| {
            let batch = batch.finish(summary.prepared_ms);
            check_ids(&engine, batch).and_then(|()| check_room_to_move_keys(&engine, batch))?;
            summary.bytes = batch.bytes.len() as u64;
            with_ledger(&engine, |ledger| {
                let ledger = ledger.ok_or(Error::Closed)?;
                ledger.check_free(&engine, id)?;
                let mut entry = EntryBuilder::with_capacity(batch.bytes.len());
                let note = Note::Prepared(ledger.store(&mut entry, id, batch.bytes), summary);
                ledger.record(&engine, id, note, |note| {
                    note(&mut entry);
                    // Its partitions are checked again at the commit, so no change to a topic comes too late.
                    let (entry, patience, made_at) = (&mut entry, Patience::Wait, u64::MAX);
                    let write =
                        Write { entry, topics, has_records: true, has_ids: false, within: None, patience, made_at };
                    engine.write(write, check, &mut |_| {})
                })
            })
        });
        let (ticket, _) = ordered?;
        check_back::ask_later(&engine);
        // The database is about to rely on it, and a power cut would not take the database's commit back.
        engine.journal.sync_to(ticket)
    }

    /// Fails on what cannot be prepared.
    fn summarize(&self) -> Result<Summary> {
        let Draft { log, topics, progress, conditions, .. } = &self.draft;
        let scheduling = Scheduling::of(&self.draft);
        if conditions.len() > usize::from(scheduling.is_some()) {
            let reason = "expect_end, expect_latest and consume might no longer hold when it is committed";
            return Err(Error::CannotPrepare { reason });
        } else if progress.sequence.is_some() || progress.cursor.is_some() {
            let reason =
                "its producer's sequence number or cursor might be overtaken; the id already guards against repeats";
            return Err(Error::CannotPrepare { reason });
        }
        let mut topics: Vec<_> = topics.iter().map(|topic| topic.name.to_string()).collect();
        topics.sort_unstable();
        Ok(Summary {
            prepared_ms: log.engine().host.wall_ms(),
            producer: progress.producer.as_ref().map(|producer| producer.name.to_string()),
            bytes: 0,
            records: (self.len() - self.delayed) as u64,
            delayed: self.delayed as u64,
            serials: scheduling.and_then(|scheduling| scheduling.serials.clone()).unwrap_or(0..=0),
            topics,
        })
    }
}

/// Fails as a commit would, on a record id that its topic would not remember.
fn check_ids(engine: &Engine, batch: Entry) -> Result<()> {
    batch.own_records().filter(|(_, record)| record.id.is_some()).try_for_each(|(partition, _)| {
        let topic = engine.journal.lock().state.shared_topic(partition.topic).cloned();
        topic.map_or(Ok(()), |topic| engine.check_remembers_ids(&topic))
    })
}

/// By the commit each key may belong in another partition than its neighbour's, which takes a header of its own.
fn check_room_to_move_keys(engine: &Engine, batch: Entry) -> Result<()> {
    const HEADER_BYTES: usize = 16;
    let keyed = batch.own_records().filter(|(_, record)| super::destinations::key_of(record.body).is_some()).count();
    let bytes = batch.bytes.len() + keyed * HEADER_BYTES;
    if bytes <= engine.config.max_entry_bytes() { Ok(()) } else { Err(engine.config.too_large_for_an_entry(bytes)) }
}

/// Gives `work` the ledger, unless nothing was ever prepared. A refusal is reported once what it rests on is durable.
fn with_ledger<T>(engine: &Engine, work: impl FnOnce(Option<&mut Ledger>) -> Result<T>) -> Result<T> {
    let preparations = engine.layer::<Preparations>();
    let outcome = Ledger::loaded(&mut preparations.0.lock(), engine).and_then(work);
    outcome.or_else(|refusal| match refusal {
        Error::AlreadyPrepared { .. } | Error::AlreadyCommitted { .. } | Error::AlreadyAborted { .. } => {
            once_synced(engine, Err(refusal))
        }
        _ if refusal.outcome_unknown() => Err(refusal),
        _ => engine.inspect(|_| Err(refusal)),
    })
}

/// The database acts on what it hears of a write, so even in a `Buffered` log a power cut must not take that back.
fn once_synced<T>(engine: &Engine, answer: Result<T>) -> Result<T> {
    engine.journal.sync_all().map_err(Error::for_bystander).and(answer)
}

impl Log {
    /// Appends the records of a [prepared](WriteBatch::prepare) write and schedules its delayed ones, all at once, and
    /// blocks until that is synced. A repeat succeeds, stores nothing and says
    /// [`already_written`](Receipt::already_written). The log remembers its last 10,000 decisions.
    ///
    /// # Errors
    /// [`AlreadyAborted`](Error::AlreadyAborted) or [`UnknownPrepared`](Error::UnknownPrepared) if the write is not in
    /// doubt. After any other error, such as a full disk, the commit can be tried again: at once, or after a reopen if
    /// the [outcome is unknown](Error::outcome_unknown).
    pub fn commit_prepared(&self, id: &str) -> Result<Receipt> {
        self.decide(id, Outcome::Commit)
    }

    /// Discards a [prepared](WriteBatch::prepare) write, and blocks until that is synced. A repeat succeeds. It works
    /// on a full disk.
    ///
    /// # Errors
    /// [`AlreadyCommitted`](Error::AlreadyCommitted) or [`UnknownPrepared`](Error::UnknownPrepared) if the write is not
    /// in doubt.
    pub fn abort_prepared(&self, id: &str) -> Result<()> {
        self.decide(id, Outcome::Abort).map(drop)
    }

    fn decide(&self, id: &str, outcome: Outcome) -> Result<Receipt> {
        let engine = self.engine();
        engine.check_writable()?;
        let decided = with_ledger(engine, |ledger| {
            // Whatever is listed can be decided, even if damage has given it an id that `prepare` would refuse.
            if ledger.as_ref().is_none_or(|ledger| ledger.find(id).is_none()) {
                names::check_text("id of a prepared write", id)?;
            }
            ledger.ok_or_else(|| Error::UnknownPrepared { id: id.to_owned() })?.decide(
                engine,
                id,
                outcome,
                Patience::Wait,
            )
        })?;
        // The database may now forget the id, so a power cut must not put the write back in doubt.
        match decided {
            Some((ticket, positions)) => {
                engine.journal.sync_to(ticket).map(|()| Receipt { positions, already_written: false })
            }
            None => engine.journal.sync_all().map(|()| Receipt { positions: Vec::new(), already_written: true }),
        }
    }

    /// The prepared writes that are in doubt, oldest first. It blocks until what it says is synced, and works on a
    /// read-only log too.
    pub fn prepared(&self) -> Result<Vec<PreparedInfo>> {
        let engine = self.engine();
        let now_ms = engine.host.wall_ms();
        let describe = |ledger: Option<&mut Ledger>| {
            let in_doubt = ledger.iter().flat_map(|ledger| ledger.in_doubt());
            Ok(in_doubt.map(|write| describe(&write.id, &write.summary, now_ms)).collect::<Vec<_>>())
        };
        let mut listed = if engine.is_read_only() {
            engine.catch_up()?;
            until_undisturbed(|| Ledger::loaded(&mut None, engine).and_then(describe))?
        } else {
            once_synced(engine, engine.check_open().and_then(|()| with_ledger(engine, describe)))?
        };
        listed.sort_by_key(|write| write.prepared_at);
        engine.inspect(|_| Ok(listed))
    }

    /// Runs `delete` unless a prepared write needs the topic, and lets none be prepared meanwhile.
    pub(crate) fn unless_prepared_for(&self, topic: &str, delete: impl FnOnce() -> Result<()>) -> Result<()> {
        self.engine().check_writable()?;
        with_ledger(self.engine(), |ledger| {
            let mut in_doubt = ledger.iter().flat_map(|ledger| ledger.in_doubt());
            match in_doubt.find(|write| write.summary.topics.iter().any(|name| name == topic)) {
                Some(write) => Err(Error::HeldByPrepared { topic: topic.to_owned(), id: write.id.to_string() }),
                None => delete(),
            }
        })
    }

    /// Fails if the delayed record is in a write that is in doubt.
    pub(super) fn check_not_prepared(&self, delayed: DelayedId) -> Result<()> {
        let (engine, key) = (self.engine(), delayed.to_bytes());
        with_ledger(engine, |ledger| {
            let Some(ledger) = ledger else { return Ok(()) };
            for write in ledger.in_doubt().filter(|write| write.summary.serials.contains(&delayed.serial)) {
                let mut is_there = false;
                ledger.each_record(engine, write, |index, _, record| {
                    is_there |=
                        index >= write.summary.records && super::destinations::key_of(record.body) == Some(&key);
                    Ok(())
                })?;
                if is_there {
                    return Err(Error::NotYetScheduled { id: write.id.to_string() });
                }
            }
            Ok(())
        })
    }
}

fn describe(id: &str, summary: &Summary, now_ms: i64) -> PreparedInfo {
    let Summary { prepared_ms, producer, bytes, records, delayed, topics, .. } = summary.clone();
    let millis = |ms: i64| Duration::from_millis(ms.max(0) as u64);
    let (prepared_at, age) = (SystemTime::UNIX_EPOCH + millis(prepared_ms), millis(now_ms.saturating_sub(prepared_ms)));
    PreparedInfo { id: id.to_owned(), prepared_at, age, producer, topics, records, delayed, bytes }
}
